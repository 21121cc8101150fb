//! The thread pool and instruction set choice that pjrt-rust-cpu's kernels share.
