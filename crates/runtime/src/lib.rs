//! Buffers, memory planning, thunks and the executor.
