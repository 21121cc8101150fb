//! `loom`'s models of what `src/pool/sync.rs` provides.

pub use loom::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize, fence};
pub use loom::sync::{Condvar, Mutex};
pub use loom::thread_local;

/// Is tired after one pause, so that helpers try to sleep at every chance.
#[derive(Default)]
pub struct Backoff {
    has_paused: bool,
}

impl Backoff {
    pub fn pause(&mut self) {
        self.has_paused = true;
        loom::thread::yield_now();
    }

    pub fn is_restless(&self) -> bool {
        true
    }

    pub fn is_tired(&self) -> bool {
        self.has_paused
    }
}
