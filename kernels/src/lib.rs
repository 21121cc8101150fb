//! Tuned CPU routines over slices and strides.
//!
//! Nothing here knows about programs or PJRT, so the crate can be used alone. A routine takes a
//! [`base::Context`], which names the instruction set and the threads to use.
//!
//! A product of two matrices, and then the order of its entries:
//!
//! ```
//! use pjrt_cpu_kernels::array::{Number, TopK};
//! use pjrt_cpu_kernels::base::{Context, Isa, Threads};
//! use pjrt_cpu_kernels::dot::{Dot, DotDimensions, Element, Layout};
//!
//! let threads = Threads::default();
//! let context = Context { isa: Isa::best(), threads: &threads };
//!
//! // The right operand is read transposed, where it lies.
//! let (plain, transposed) = (Layout::dense(Element::F32, &[2, 2]), Layout::strided(Element::F32, &[2, 2], &[1, 2]));
//! let dot = Dot::new(context.isa, &plain, &transposed, &plain, &DotDimensions::MATRIX_PRODUCT)?;
//! let mut product = [0f32; 4];
//! dot.run(&threads, &[1f32, 2., 3., 4.], &[5f32, 6., 7., 8.], &mut product)?;
//! assert_eq!(product, [17., 23., 39., 53.]);
//!
//! // Routines that only move or compare values take bytes.
//! let largest = TopK::new(1, 4, 2, &Number::TotalOrder(4), true)?;
//! let (mut values, mut indices) = ([0f32; 2], [0i32; 2]);
//! let (to_values, to_indices) = (bytemuck::cast_slice_mut(&mut values), bytemuck::cast_slice_mut(&mut indices));
//! largest.run(context, bytemuck::cast_slice(&product), to_values, to_indices)?;
//! assert_eq!((values, indices), ([53., 39.], [3, 2]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![forbid(unsafe_code)]

pub use pjrt_cpu_kernels_array as array;
pub use pjrt_cpu_kernels_base as base;
pub use pjrt_cpu_kernels_dot as dot;
pub use pjrt_cpu_kernels_linalg as linalg;
