//! The host of XLA FFI handlers.
