//! Fusion, and the lowering of fusions to the kernel IR.
//!
//! [`fuse`] takes a simplified computation and leaves, at every depth of control flow, only these instructions:
//!
//! - `parameter`, `constant` and `after_all`;
//! - views, which need no code: see [`view_offset`]; and `optimization_barrier`, whose results are its operands;
//! - `fusion`, which [`lower`] turns into kernels, or which is a [`DotCall`], or runs its parts side by side;
//! - library calls: `dot_general`, `convolution`, `transpose`, `sort`, `top_k`, `scan`, `fft`, `cholesky`,
//!   `triangular_solve` and `custom_call`;
//! - `while`, `case` and `row_tiles`.
//!
//! Their order is a valid schedule. An instruction that computes has a result with elements, or a side effect.
#![forbid(unsafe_code)]

mod arithmetic;
mod batch;
mod classify;
mod dot_call;
mod fusion;
mod graph;
mod loops;
mod lowered;
mod number;
mod parallel_axes;
mod scalar;

pub use classify::view_offset;
pub use dot_call::{DotCall, Shift, View};
pub use fusion::fuse;
pub use lowered::{InPlace, Lowered, Stage};
use pjrt_cpu_ir::{Computation, Error, FusionKind, Result};
pub use scalar::lower_comparator;

/// The kernels of a fusion that [`fuse`] made, from its kind and its region. Equal regions give equal kernels.
pub fn lower(kind: FusionKind, region: &Computation) -> Result<Lowered> {
    match kind {
        FusionKind::Loop => loops::lower(region),
        FusionKind::Scalar => scalar::lower(region),
        FusionKind::Unset => {
            Ok(Lowered { stages: Vec::new(), scratch_bytes: 0, in_place: vec![InPlace::May(Vec::new())] })
        }
        FusionKind::Dot | FusionKind::SideBySide => {
            Err(Error::internal("this kind of fusion has no kernels of its own"))
        }
    }
}
