//! The PJRT C ABI, its extensions and the XLA FFI as Rust types.
