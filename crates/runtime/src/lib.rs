//! Buffers, memory planning, thunks and the executor.
//!
//! [`Program::compile`] takes a computation that [`pjrt_cpu_codegen::fuse`] has produced. It orders the instructions,
//! gives every value a place in memory and turns each instruction into a *thunk*: a step that knows the addresses of
//! its arrays up to a few base pointers. [`Program::run`] takes those steps on the calling thread.

mod error;
mod library;
mod memory;
mod plan;
mod profile;
mod program;
mod thunk;

pub use memory::Memory;
pub use profile::{Profile, ProfileRow};
pub use program::{MemoryStats, Options, Program};
