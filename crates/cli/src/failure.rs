//! Failures, and the exit codes that tell them apart.

use std::fmt::Display;

/// The exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Success = 0,
    ResultsDiffer = 1,
    Usage = 2,
    BadProgram = 3,
    BadFile = 4,
    NoPlugin = 5,
    RunFailed = 6,
}

#[derive(Debug)]
pub struct Failure {
    pub status: Status,
    pub message: String,
}

pub type Result<T> = std::result::Result<T, Failure>;

impl Status {
    pub fn because(self, message: impl Display) -> Failure {
        Failure { status: self, message: message.to_string() }
    }
}

/// Turns any error into a [`Failure`].
pub trait Blame<T> {
    /// Gives the error an exit code, and puts the file or plugin at fault in front of it.
    fn blame(self, status: Status, culprit: impl Display) -> Result<T>;
}

impl<T, E: Display> Blame<T> for std::result::Result<T, E> {
    fn blame(self, status: Status, culprit: impl Display) -> Result<T> {
        self.map_err(|error| status.because(format_args!("{culprit}: {error}")))
    }
}
