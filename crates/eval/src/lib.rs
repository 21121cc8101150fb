//! The reference evaluator that gives the IR its meaning.
