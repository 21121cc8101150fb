//! A job: work that its caller does together with any helpers that come.

use std::any::Any;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null;
use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::sync::{AtomicUsize, Mutex, thread_local};
use crate::FloatMode;

/// What each worker calls, with the number of its seat. The caller has seat zero.
pub type Work<'a> = dyn Fn(usize) + Sync + 'a;

thread_local! {
    /// The innermost job that this thread works on.
    #[allow(clippy::missing_const_for_thread_local, reason = "loom's macro has no such form")]
    static CURRENT: Cell<*const Job<'static>> = Cell::new(null());
}

/// Lives on its caller's stack, which waits until no helper is inside.
#[repr(align(128))]
pub struct Job<'a> {
    work: &'a Work<'a>,
    /// The most workers, counting the caller.
    pub seats: usize,
    float_mode: FloatMode,
    /// The job from whose work this one was started, and which outlives it.
    parent: *const Job<'static>,
    /// The helpers that have been invited or have joined, and have not left.
    inside: AtomicUsize,
    /// None is dropped before the job has ended, for dropping one can panic in turn.
    panics: Mutex<Vec<Box<dyn Any + Send>>>,
}

impl<'a> Job<'a> {
    pub fn new(seats: usize, work: &'a Work<'a>) -> Self {
        let (inside, panics) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
        Self { work, seats, float_mode: FloatMode::current(), parent: Job::current(), inside, panics }
    }

    /// The innermost job that this thread works on, or null.
    pub fn current() -> *const Job<'static> {
        CURRENT.with(Cell::get)
    }

    pub fn address(&self) -> *const Job<'static> {
        std::ptr::from_ref(self).cast()
    }

    /// Whether the other job cannot end before this one.
    pub fn is_part_of(&self, other: *const Job<'static>) -> bool {
        // SAFETY: a job's ancestors outlive it.
        let mut ancestors = std::iter::successors(Some(self.parent), |&job| Some(unsafe { job.as_ref() }?.parent));
        ancestors.any(|ancestor| ancestor == other)
    }

    /// Does the work of one seat, in the caller's floating-point mode.
    pub fn work(&self, seat: usize) {
        let _mode = self.float_mode.enter();
        let outer = CURRENT.with(|current| current.replace(self.address()));
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| (self.work)(seat))) {
            self.panics.lock().unwrap_or_else(PoisonError::into_inner).push(panic);
        }
        CURRENT.with(|current| current.set(outer));
    }

    /// Keeps the job alive for so many more helpers.
    pub fn admit(&self, helpers: usize) {
        self.inside.fetch_add(helpers, Relaxed);
    }

    /// Ends one helper's stay.
    ///
    /// # Safety
    /// The helper was admitted. The job may be gone as soon as this has counted it.
    pub unsafe fn leave(job: *const Self) {
        // SAFETY: the job lives until this call.
        unsafe { (*job).inside.fetch_sub(1, Release) };
    }

    pub fn is_deserted(&self) -> bool {
        self.inside.load(Acquire) == 0
    }

    pub fn into_first_panic(self) -> Option<Box<dyn Any + Send>> {
        self.panics.into_inner().unwrap_or_else(PoisonError::into_inner).into_iter().next()
    }
}
