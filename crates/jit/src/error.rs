//! Why kernels could not be compiled.

/// The result of compiling.
pub type Result<T> = std::result::Result<T, Error>;

/// Why kernels could not be compiled.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The system gave no executable memory.
    #[error("cannot map {bytes} bytes of machine code: {source}")]
    Memory {
        /// The size asked for.
        bytes: usize,
        /// What the system said.
        source: std::io::Error,
    },
    /// A back end refused a kernel or this CPU.
    #[error("cannot generate machine code: {0}")]
    Backend(String),
}
