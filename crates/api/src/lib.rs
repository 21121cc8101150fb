//! Compiles XLA programs and runs them on the CPU, with no C ABI, LLVM or Python.
//!
//! A [`Backend`] turns a [`Program`] into an [`Executable`], which any number of threads may then run at once.
//!
//! ```
//! use pjrt_cpu::{Backend, Program};
//!
//! let program = Program::detect(
//!     "func.func @main(%a: tensor<2x2xf32>, %x: tensor<2xf32>) -> tensor<2xf32> {
//!        %y = stablehlo.dot_general %a, %x, contracting_dims = [1] x [0]
//!            : (tensor<2x2xf32>, tensor<2xf32>) -> tensor<2xf32>
//!        return %y : tensor<2xf32>
//!      }",
//! );
//! let executable = Backend::from_env()?.compile(program)?;
//! let results = executable.run([&[1.0f32, 2.0, 3.0, 4.0][..], &[10.0, 1.0]])?;
//! assert_eq!(results[0].as_slice::<f32>()?, [12.0, 34.0]);
//! # Ok::<(), pjrt_cpu::Error>(())
//! ```
//!
//! A program can also be built, and can write into the caller's memory:
//!
//! ```
//! use pjrt_cpu::{Backend, Builder, ElementType, Shape};
//!
//! let mut builder = Builder::new();
//! let x = builder.parameter(Shape::new(ElementType::F64, &[3]));
//! let square = builder.mul(x, x);
//! let executable = Backend::from_env()?.compile(builder.finish(&[square])?)?;
//!
//! let mut squares = [0.0; 3];
//! executable.run_into([&[1.0, 2.0, 3.0]], [&mut squares])?;
//! assert_eq!(squares, [1.0, 4.0, 9.0]);
//! # Ok::<(), pjrt_cpu::Error>(())
//! ```
//!
//! With the feature `ndarray`, that crate's arrays serve as arguments and outputs too.
//!
//! Items that these pages do not show serve the PJRT plugin and the tests, and may change in any release. The enums of
//! [`ir`] may gain variants, so match them with a wildcard.

mod argument;
mod array;
mod backend;
mod code;
mod cost;
mod devices;
mod dump;
mod dynamic;
mod element;
mod executable;
mod explain;
mod guard;
mod layouts;
#[cfg(feature = "ndarray")]
mod nd;
mod observer;
mod options;
mod profile;
mod program;
mod run;
mod serialize;
mod version_1;

pub use argument::{Argument, Output};
pub use array::Array;
pub use backend::Backend;
#[doc(hidden)]
pub use code::compile_fused;
pub use cost::Cost;
#[doc(hidden)]
pub use devices::{Answer, Partitioner};
pub use element::Element;
pub use executable::{Executable, Port};
pub use explain::Stage;
#[doc(hidden)]
pub use guard::catch_panic;
pub use options::Options;
pub use pjrt_cpu_ffi as ffi;
pub use pjrt_cpu_ffi::{Host, Transfer};
pub use pjrt_cpu_ir as ir;
pub use pjrt_cpu_ir::{Builder, ElementType, Error, ErrorKind, Result, Shape};
#[doc(hidden)]
pub use pjrt_cpu_kernels as kernels;
pub use pjrt_cpu_kernels::base::Isa;
#[doc(hidden)]
pub use pjrt_cpu_partition::Request;
pub use pjrt_cpu_passes::{Pass, PassSet};
pub use pjrt_cpu_runtime::{Cancellation, MemoryStats, Profile, ProfileRow};
#[doc(hidden)]
pub use pjrt_cpu_runtime::{Outlook, Placement, ProfileCall};
pub use pjrt_cpu_stablehlo::{Declared, Signature};
pub use pjrt_cpu_target::Target;
pub use program::{Format, MAX_DEVICES, Program};
