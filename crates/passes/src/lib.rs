//! Passes that expand and simplify the IR.
