//! Lowers a fusion to the kernel IR: to nests of vector loops, or to scalar code.
#![forbid(unsafe_code)]

mod arithmetic;
mod graph;
mod loops;
mod lowered;
mod number;
mod scalar;

pub use lowered::{InPlace, Lowered, Stage};
use pjrt_cpu_ir::{Computation, Error, FusionKind, Result};
use pjrt_cpu_target::Target;
pub use scalar::lower_comparator;

/// The kernels of a fusion that [`pjrt_cpu_fusion::fuse`] made, from its kind and its region. The number of threads decides
/// how their work is divided, and no bit of their results.
pub fn lower(kind: FusionKind, region: &Computation, target: Target) -> Result<Lowered> {
    match kind {
        FusionKind::Loop => loops::lower(region, target),
        FusionKind::Scalar => scalar::lower(region),
        FusionKind::Unset => {
            Ok(Lowered { stages: Vec::new(), scratch_bytes: 0, in_place: vec![InPlace::May(Vec::new())] })
        }
        FusionKind::Dot => Err(Error::internal("this kind of fusion has no kernels of its own")),
    }
}
