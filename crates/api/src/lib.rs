//! Compile and run XLA programs on the CPU, in safe Rust.
