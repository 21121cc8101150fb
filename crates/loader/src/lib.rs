//! A safe client of any PJRT plugin: this project's, or upstream's for CPUs, GPUs and TPUs.
//!
//! A plugin is native code that runs with the rights of the process, so open only those that you trust.
//!
//! ```no_run
//! use pjrt_loader::{HostArray, Plugin, Program};
//!
//! let text = "func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
//!     %y = stablehlo.multiply %x, %x : tensor<2xf32>
//!     return %y : tensor<2xf32>
//! }";
//! let client = Plugin::load("xla-cpu")?.create_client(&[])?;
//! let executable = client.default_device()?.compile(Program::Mlir(text.as_bytes()))?;
//! let results = executable.run(&[HostArray::from_slice(&[2], &[3.0f32, 4.0])?])?;
//! assert_eq!(results[0].to_vec::<f32>()?, [9.0, 16.0]);
//! # Ok::<(), pjrt_loader::Error>(())
//! ```

#[macro_use]
mod api;

mod buffer;
mod client;
mod element_type;
mod error;
mod executable;
mod host_array;
mod plugin;
mod search;
mod value;

pub use buffer::Buffer;
pub use client::{Client, Device};
pub use element_type::{Element, ElementType};
pub use error::{Error, ErrorCode, Result};
pub use executable::{Executable, Program};
pub use host_array::HostArray;
pub use plugin::Plugin;
pub use search::{Search, find_plugin};
pub use value::Value;
