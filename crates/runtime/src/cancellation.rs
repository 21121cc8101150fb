//! Stopping a run from outside.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::ThreadId;

use pjrt_cpu_ir::{Error, ErrorKind, Result};
use pjrt_cpu_jit::Status;

const CANCELLED: u32 = 1;
const NUDGED: u32 = 2;

/// Stops the runs that were given it, from any thread. Clones are the same cancellation.
///
/// A run stops before its next operation, loop trip or task, and fails with [`ErrorKind::Cancelled`]. A library call that
/// is under way, such as one dot, ends first.
#[derive(Clone, Debug)]
pub struct Cancellation(Arc<State>);

/// What a run's threads and its native loops look at.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct State {
    /// First, so that a pointer to the state is one to the status.
    status: Status,
    /// The thread that answers a nudge, and what it asks whether to stop.
    attendant: Option<(ThreadId, fn() -> bool)>,
}

/// The state of the runs that nobody can cancel.
pub(crate) static NEVER: State = State::new(None);

impl Cancellation {
    /// One that has not been cancelled.
    pub fn new() -> Self {
        Self(Arc::new(State::new(None)))
    }

    /// One for a run on this thread, which pauses after each [nudge](Self::nudge) to call `must_stop`.
    #[doc(hidden)]
    pub fn attended(must_stop: fn() -> bool) -> Self {
        Self(Arc::new(State::new(Some((std::thread::current().id(), must_stop)))))
    }

    /// Stops the runs that are under way, and all later ones.
    pub fn cancel(&self) {
        self.0.status.flags.fetch_or(CANCELLED, Relaxed);
    }

    /// Whether it has been cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.0.status.flags.load(Relaxed) & CANCELLED != 0
    }

    /// See [`Cancellation::attended`].
    #[doc(hidden)]
    pub fn nudge(&self) {
        self.0.status.flags.fetch_or(if self.0.attendant.is_some() { NUDGED } else { 0 }, Relaxed);
    }

    pub(crate) fn state(&self) -> &State {
        &self.0
    }
}

impl Default for Cancellation {
    fn default() -> Self {
        Self::new()
    }
}

impl State {
    const fn new(attendant: Option<(ThreadId, fn() -> bool)>) -> Self {
        unsafe extern "C" fn must_stop(status: *const Status) -> bool {
            // SAFETY: kernels get the address of a whole state, which outlives their run.
            unsafe { &*status.cast::<State>() }.must_stop()
        }
        Self { status: Status { flags: AtomicU32::new(0), must_stop }, attendant }
    }

    #[inline]
    pub(crate) fn is_flagged(&self) -> bool {
        self.status.flags.load(Relaxed) != 0
    }

    #[inline]
    pub(crate) fn must_stop(&self) -> bool {
        self.is_flagged() && self.answer()
    }

    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        if self.must_stop() { Err(cancelled()) } else { Ok(()) }
    }

    #[cold]
    fn answer(&self) -> bool {
        let flags = &self.status.flags;
        if let Some((thread, must_stop)) = self.attendant
            && flags.load(Relaxed) == NUDGED
            && thread == std::thread::current().id()
        {
            flags.fetch_and(!NUDGED, Relaxed);
            flags.fetch_or(if must_stop() { CANCELLED } else { 0 }, Relaxed);
        }
        flags.load(Relaxed) & CANCELLED != 0
    }
}

#[cold]
fn cancelled() -> Error {
    Error::new(ErrorKind::Cancelled, "the run was cancelled")
}
