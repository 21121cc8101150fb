//! Benchmarks of kernels and whole programs.
