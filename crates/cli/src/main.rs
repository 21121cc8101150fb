//! Run, time, compare and explain XLA programs.

fn main() {}
