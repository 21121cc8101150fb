//! Batched factorizations with LAPACK's conventions, and sparse products.
//!
//! A [`Plan`] is made once from an [`Operation`] and a shape, and then run on the bytes of dense,
//! row-major arrays. Results never depend on the number of threads.
//!
//! ```
//! use bytemuck::{cast_slice, cast_slice_mut};
//! use pjrt_cpu_kernels_base::Context;
//! use pjrt_cpu_kernels_linalg::{Element, Operation, Plan};
//!
//! let plan = Plan::new(Operation::Cholesky { lower: true }, Element::F64, 1, 2, 2)?;
//! let (matrix, mut factor) = ([4.0, 2.0, 2.0, 10.0], [0.0; 4]);
//! plan.run(Context::default(), &[cast_slice(&matrix)], &mut [cast_slice_mut(&mut factor)])?;
//! assert_eq!(factor, [2.0, 0.0, 1.0, 3.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod batch;
mod blas;
mod cholesky;
mod lu;
mod matrix;
mod operation;
mod panels;
mod plan;
mod problem;
mod qr;
mod scalar;
mod sparse;
mod spectral;
mod tiny;
mod tridiagonal;
mod view;

pub use operation::{Array, Element, Operation, Solve};
pub use plan::{Plan, PlanError};
pub use sparse::{BadRowPointers, SparseProduct};

type Result<T = ()> = std::result::Result<T, pjrt_cpu_kernels_base::OutOfMemory>;
