//! The host of XLA FFI handlers, the foreign routines behind custom calls, for FFI versions 0.2 to 0.6.
//!
//! Handlers are registered once for the whole process with [`register_handler`]. Compiling a custom call gives a
//! [`Call`], which then runs any number of times, from any thread. Layouts, aliasing and [`Packing`] are up to the
//! caller.

mod api;
mod attributes;
mod call;
mod context;
mod data_type;
mod frame;
mod host;
mod outcome;
mod packing;
mod registry;

pub use api::api;
pub use call::Call;
pub use context::{Environment, UserData};
pub use host::{Host, Transfer};
pub use packing::Packing;
pub use registry::{Deleter, Handlers, is_registered, register_handler, register_type};
