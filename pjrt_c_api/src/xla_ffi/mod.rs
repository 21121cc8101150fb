//! The XLA FFI: the interface between a runtime and the handlers of custom calls.

mod api;
mod enums;
mod frame;

pub use api::*;
pub use enums::*;
pub use frame::*;
