//! Sorts, transposes, scans and Fourier transforms.
//!
//! Each routine is a plan that is made once from shapes and then run on the bytes of dense,
//! row-major arrays. Results never depend on the number of threads.
//!
//! ```
//! use pjrt_cpu_kernels_array::StridedCopy;
//! use pjrt_cpu_kernels_base::Context;
//!
//! let transpose = StridedCopy::transpose(&[2, 3], &[1, 0], 1)?;
//! let mut result = [0; 6];
//! transpose.run(Context::default(), &[1, 2, 3, 4, 5, 6], &mut result);
//! assert_eq!(result, [1, 4, 2, 5, 3, 6]);
//! # Ok::<(), pjrt_cpu_kernels_array::PlanError>(())
//! ```

mod copy;
mod fft;
mod ordering;
mod scan;
mod sort;
mod top_k;

pub use copy::StridedCopy;
pub use fft::{Fft, FftKind, Precision};
pub use ordering::Number;
pub use scan::{Scan, ScanOp, ScanType};
pub use sort::{KeySort, Sort, SortKey};
pub use top_k::TopK;

/// Why a plan could not be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PlanError {
    /// A size does not fit in the address space, or an axis is too long for its indices.
    #[error("the array is too large")]
    TooLarge,
    /// The arguments contradict one another.
    #[error("{0}")]
    Invalid(&'static str),
}

/// The size of a dense array, which is at most `isize::MAX` even with its empty axes left out.
fn byte_size(dims: &[usize], element_size: usize) -> Result<usize, PlanError> {
    let bound = dims.iter().try_fold(element_size, |size, &dim| size.checked_mul(dim.max(1)));
    let bound = bound.filter(|&size| isize::try_from(size).is_ok()).ok_or(PlanError::TooLarge)?;
    Ok(if dims.contains(&0) { 0 } else { bound })
}

/// The proof that AVX2 is both present and allowed by `isa`.
#[cfg(target_arch = "x86_64")]
#[inline]
fn avx2(isa: pjrt_cpu_kernels_base::Isa) -> Option<pulp::x86::V3> {
    pulp::x86::V3::try_new().filter(|_| isa >= pjrt_cpu_kernels_base::Isa::Avx2)
}

/// As [`avx2`] for AVX-512.
#[cfg(target_arch = "x86_64")]
#[inline]
fn avx512(isa: pjrt_cpu_kernels_base::Isa) -> Option<pulp::x86::V4> {
    pulp::x86::V4::try_new().filter(|_| isa >= pjrt_cpu_kernels_base::Isa::Avx512)
}
