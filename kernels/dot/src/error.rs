//! What can go wrong.

use pjrt_cpu_kernels_base::OutOfMemory;

/// Why a product could not be planned or run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Sizes, strides, dimension numbers or slices do not fit together.
    #[error("{0}")]
    Invalid(String),
    /// The request has a meaning, but no kernel serves it.
    #[error("{0} is not supported")]
    Unsupported(String),
    /// Working memory could not be allocated.
    #[error(transparent)]
    OutOfMemory(#[from] OutOfMemory),
}

/// Fails with [`Error::Invalid`] unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::Error::Invalid(format!($($message)+)));
        }
    };
}
pub(crate) use require;
