//! A PJRT plugin that runs XLA programs on the CPU.
