//! The IR of pjrt-rust-cpu: types, builder, verifier, printer and parser.
//!
//! A [`Computation`] is a list of [`Instruction`]s in which every value is defined before its use. Operations mean
//! what StableHLO says, with these differences:
//!
//! - There are no tuples. An instruction has any number of results, and each is an array or a token.
//! - There are no layouts. Every array is dense and row-major.
//! - Regions are closed: they see their parameters and nothing else. They are shared, so a call owns its callee.
//! - The operands of an elementwise operation all have the dimensions of its result.
//!
//! Computations never change. A pass reads one and writes another with a [`Builder`].
//!
//! # The text form
//!
//! A computation prints as text and parses from it, with everything but its [`Location`]s. The first region is the
//! computation itself. An instruction takes one line: its name, its shapes, the operation, the operands, the
//! attributes and the regions. `%a#1` is the second result of `%a`. Attributes that have their default are left out,
//! and an element that decimal digits cannot give, such as a NaN with a payload, is written as its bits in hexadecimal.
//!
//! ```
//! let text = "
//! ^main {
//!   %x = f32[2,3] parameter() 0
//!   %zero = f32[] constant() [0.0]
//!   %sums = f32[2] reduce(%x, %zero) [1] ^add  // The printer uses numbers for names.
//!   return %sums
//! }
//! ^add {
//!   %a = f32[] parameter() 0
//!   %b = f32[] parameter() 1
//!   %sum = f32[] add(%a, %b)
//!   return %sum
//! }";
//! let computation: pjrt_cpu_ir::Computation = text.parse()?;
//! assert!(computation.to_string().contains("%2 = f32[2] reduce(%0, %1) [1] ^1"));
//! # Ok::<(), pjrt_cpu_ir::Error>(())
//! ```
#![forbid(unsafe_code)]

mod builder;
mod computation;
mod custom_call;
mod dimensions;
mod element;
mod error;
mod float_format;
mod headroom;
mod infer;
mod literal;
mod module;
mod op;
mod shape;
mod sharding;
mod text;
mod verify;

pub use builder::{Builder, ValueMap};
pub use computation::{Computation, Instruction, Location, Region, Value, Values};
pub use custom_call::{Attribute, CustomCall, Reinterpretation};
pub use dimensions::{Convolution, DotDims, GatherDims, PadDim, ScatterDims, SliceDim, WindowDim};
pub use element::ElementType;
pub use error::{Error, ErrorKind, Result};
pub use float_format::{FloatFormat, Specials};
#[doc(hidden)]
pub use headroom::Headroom;
pub use literal::{Literal, Scalar};
pub use module::{Donation, Module, Port};
pub use op::{
    BinaryOp, Collective, CollectiveKind, Direction, FftKind, FusionKind, GroupMode, Manual, Op, RngAlgorithm,
    RngDistribution, RowTiles, Transposition, TriangularSolve, UnaryOp,
};
pub use shape::{Dims, MAX_RANK, Shape, Shapes, row_major_strides};
pub use sharding::{Constraint, Factors, MeshAxes, Open, Sharding};
pub use verify::verify;
