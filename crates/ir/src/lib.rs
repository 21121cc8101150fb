//! The IR of pjrt-rust-cpu: types, builder, verifier and printer.
