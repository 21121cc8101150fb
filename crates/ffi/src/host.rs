//! The other end of a program's `infeed`, `outfeed`, `send` and `recv`.

use std::fmt;

use pjrt_cpu_ir::{Result, Shape};

/// Where a transfer takes place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Transfer {
    /// The channel of a `send` or a `recv`. `infeed` and `outfeed` have none.
    pub channel: Option<i64>,
    /// The device's position among the program's devices.
    pub device: usize,
}

impl Transfer {
    /// A transfer on this channel and device.
    pub fn new(channel: Option<i64>, device: usize) -> Self {
        Self { channel, device }
    }
}

/// Serves the transfers of a run, one array at a time and in the order of each device's program.
///
/// The calls may come from any of the backend's threads. The run waits for each, and fails with its error.
pub trait Host: Send + Sync {
    /// Takes the row-major bytes of an array from `send` or `outfeed`.
    fn take(&self, transfer: Transfer, shape: &Shape, bytes: &[u8]) -> Result<()>;

    /// Overwrites the row-major bytes of an array for `recv` or `infeed`.
    fn give(&self, transfer: Transfer, shape: &Shape, bytes: &mut [u8]) -> Result<()>;
}

impl fmt::Debug for dyn Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Host")
    }
}
