//! Matrix products and convolutions.
//!
//! A [`Dot`] or a [`Convolution`] is planned once, from sizes and strides, and then run on slices.
//! Results have the same bits on any number of threads. The error of each is within 512 epsilons of the sum of its own
//! terms' magnitudes, or twice that where the CPU multiplies pairs of `bf16`.
//!
//! ```
//! use pjrt_cpu_kernels_base::{Isa, Threads};
//! use pjrt_cpu_kernels_dot::{Dot, DotDimensions, Element, Layout};
//!
//! let matrix = Layout::dense(Element::F32, &[2, 2]);
//! let dot = Dot::new(Isa::best(), &matrix, &matrix, &matrix, &DotDimensions::MATRIX_PRODUCT)?;
//! let mut product = [0f32; 4];
//! dot.run(Threads::single(), &[1f32, 2., 3., 4.], &[5f32, 6., 7., 8.], &mut product)?;
//! assert_eq!(product, [19., 22., 43., 50.]);
//! # Ok::<(), pjrt_cpu_kernels_dot::Error>(())
//! ```
//!
//! Inside, both become one or more *problems*: sums of products over strided axes. A *contraction*
//! brings their operands to a type that the CPU multiplies, and makes each problem a *product*, which
//! picks the cheapest *method* and splits its work over threads. Methods drive *microkernels*.

mod axes;
mod contraction;
mod conv;
mod convert;
mod dot;
mod error;
mod finish;
mod gram;
mod grouped;
mod layout;
mod method;
mod micro;
mod operation;
mod packing;
mod padding;
mod partition;
mod pieces;
mod problem;
mod product;
mod sign_correction;
mod simd;
mod subnormals;
#[cfg(test)]
mod tests;

pub use conv::{Convolution, ConvolutionDimensions, Window};
pub use dot::{Dot, DotDimensions};
pub use error::Error;
pub use finish::Finish;
pub use gram::{Conjugate, Gram};
pub use layout::{Element, Layout};
pub use packing::Packing;

/// Receives each finished run of consecutive results, on the thread that computed it and while it is in
/// that thread's cache: the index of its first element, and its bytes. Each result is in exactly one run.
pub type Epilogue<'a> = dyn Fn(usize, &mut [u8]) + Sync + 'a;
