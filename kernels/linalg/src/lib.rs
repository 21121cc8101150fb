//! Batched factorizations with LAPACK's conventions.
