//! Tuned CPU routines over slices and strides.
//!
//! Nothing here knows about programs or PJRT, so the crate can be used alone. A routine takes a
//! [`base::Context`], which names the instruction set and the threads to use.
#![forbid(unsafe_code)]

pub use pjrt_cpu_kernels_array as array;
pub use pjrt_cpu_kernels_base as base;
pub use pjrt_cpu_kernels_dot as dot;
pub use pjrt_cpu_kernels_linalg as linalg;
