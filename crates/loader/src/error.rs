//! What can go wrong.

use std::path::PathBuf;

/// The kind of a failure that a plugin reports.
pub type ErrorCode = pjrt_c_api::PJRT_Error_Code;

/// The result of a call to the loader.
pub type Result<T> = std::result::Result<T, Error>;

/// A failure to find, open or use a plugin.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No plugin for the platform is installed.
    #[error("found no PJRT plugin for `{platform}`. Looked at:\n  {}\n{advice}", .searched.join("\n  "))]
    NotFound {
        /// The name that was asked for.
        platform: String,
        /// The places that were tried, in order.
        searched: Vec<String>,
        /// What to install or set.
        advice: String,
    },
    /// The file is not a plugin that this process can load.
    #[error("cannot open the PJRT plugin {}: {reason}", .path.display())]
    Open {
        /// The file.
        path: PathBuf,
        /// Why not.
        reason: String,
    },
    /// The plugin lacks this function or feature.
    #[error("the plugin does not offer {0}")]
    Unsupported(String),
    /// The plugin refused a request.
    #[error("{message}")]
    Plugin {
        /// The kind of the failure.
        code: ErrorCode,
        /// The plugin's own words.
        message: String,
    },
    /// The caller's data is inconsistent.
    #[error("{0}")]
    InvalidArgument(String),
}
