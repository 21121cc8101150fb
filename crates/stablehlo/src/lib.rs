//! Readers of StableHLO text and bytecode.
