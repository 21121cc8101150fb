//! State that a forked child must not inherit, because its threads are gone and its locks may be held.

use std::ptr::null_mut;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

/// Grows in the child at each fork.
static FORK_DEPTH: AtomicUsize = AtomicUsize::new(0);

/// Tells a process from its ancestors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process(usize);

impl Process {
    /// This process.
    pub fn current() -> Process {
        watch_for_forks();
        Process(FORK_DEPTH.load(Relaxed))
    }

    /// Whether it is this process, and not one from which this was forked.
    #[inline]
    pub fn is_current(self) -> bool {
        self.0 == FORK_DEPTH.load(Relaxed)
    }
}

fn watch_for_forks() {
    #[cfg(unix)]
    {
        use std::sync::atomic::AtomicBool;
        use std::sync::atomic::Ordering::Release;

        extern "C" fn in_child() {
            FORK_DEPTH.fetch_add(1, Relaxed);
        }
        // A `Once` could be left locked by a fork, and registering twice does no harm.
        static WATCHING: AtomicBool = AtomicBool::new(false);
        if !WATCHING.load(Acquire) {
            // SAFETY: the handler only changes an atomic, which is allowed in a forked child.
            unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
            WATCHING.store(true, Release);
        }
    }
}

/// A value that is made at first use, and again in a forked child, which leaks the parent's.
pub struct PerProcess<T: Send + Sync> {
    /// Null, or a box that is freed no earlier than `self`.
    current: AtomicPtr<(Process, T)>,
}

impl<T: Send + Sync> PerProcess<T> {
    /// No value yet.
    pub const fn new() -> Self {
        Self { current: AtomicPtr::new(null_mut()) }
    }

    /// This process's value. Threads that race may each make one, and all but one of those are dropped.
    #[inline]
    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        let stored = self.current.load(Acquire);
        // SAFETY: a stored box lives as long as `self`.
        match unsafe { stored.as_ref() } {
            Some((process, value)) if process.is_current() => value,
            _ => self.replace(stored, (Process::current(), make())),
        }
    }

    /// The value that the parent had, until this process makes its own.
    pub fn inherited(&self) -> Option<&T> {
        // SAFETY: a stored box lives as long as `self`.
        let (process, value) = unsafe { self.current.load(Acquire).as_ref() }?;
        (!process.is_current()).then_some(value)
    }

    #[cold]
    fn replace(&self, stale: *mut (Process, T), fresh: (Process, T)) -> &T {
        let fresh = Box::into_raw(Box::new(fresh));
        // SAFETY: whichever box is stored lives as long as `self`, and the other was never shared.
        unsafe {
            match self.current.compare_exchange(stale, fresh, AcqRel, Acquire) {
                Ok(_) => &(*fresh).1,
                Err(winner) => {
                    drop(Box::from_raw(fresh));
                    &(*winner).1
                }
            }
        }
    }
}

impl<T: Send + Sync> Default for PerProcess<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Send + Sync> Drop for PerProcess<T> {
    fn drop(&mut self) {
        let stored = *self.current.get_mut();
        // SAFETY: the pointer is null or a box that nothing borrows any more.
        unsafe {
            if stored.as_ref().is_some_and(|(process, _)| process.is_current()) {
                drop(Box::from_raw(stored));
            }
        }
    }
}
