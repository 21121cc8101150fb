//! The PJRT C ABI at version 0.114, its FFI, Layouts, Profiler and Shardings extensions, and the XLA FFI at version 0.6.
//!
//! Types and fields keep their C names. Every function takes one pointer to a struct, `X_Args` for the function `X`,
//! which holds both its inputs and its outputs. Structs only ever grow at the end, and their first field says how much
//! of them the maker knows: see [`Versioned`].
//!
//! ```
//! use pjrt_c_api::{PJRT_Client_Create_Args, Versioned};
//!
//! let args = PJRT_Client_Create_Args { num_options: 0, ..Versioned::new() };
//! assert_eq!(args.struct_size, PJRT_Client_Create_Args::STRUCT_SIZE);
//! ```

#[macro_use]
mod versioned;

mod api;
mod buffer;
mod buffer_create;
mod client;
mod compile;
mod device;
mod enums;
mod error;
mod executable;
mod execute;
mod extensions;
mod handles;
mod plugin;
mod profiler;
mod topology;
mod transfer;
mod transfer_manager;
mod xla_ffi;

pub use api::*;
pub use buffer::*;
pub use buffer_create::*;
pub use client::*;
pub use compile::*;
pub use device::*;
pub use enums::*;
pub use error::*;
pub use executable::*;
pub use execute::*;
pub use extensions::*;
pub use handles::*;
pub use plugin::*;
pub use profiler::*;
pub use topology::*;
pub use transfer::*;
pub use transfer_manager::*;
pub use versioned::Versioned;
pub use xla_ffi::*;
