//! What the pool's protocol needs of the system. `tests/protocol` puts `loom`'s models in its place.

pub use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize, fence};
pub use std::sync::{Condvar, Mutex};
pub use std::thread_local;
use std::time::{Duration, Instant};

/// Spins between offers of the core to other threads, which matter when cores are scarce.
const SPINS_PER_YIELD: usize = 512;
/// About a microsecond, in which a thread that is awake answers.
const SPINS_FOR_AN_ANSWER: usize = 48;
/// A thread that spins takes up work at once, but takes a core from other processes meanwhile.
const WATCH_TIME: Duration = Duration::from_micros(500);
/// A longer wait is spent in naps, each of which adds this share of it at most.
const NAP_SHARE: u32 = 32;
const SPIN_TIME: Duration = Duration::from_millis(4);
const LONGEST_NAP: Duration = Duration::from_millis(2);

/// The pauses of a thread that waits for another: spins, then yields, then naps.
#[derive(Default)]
pub struct Backoff {
    spins: usize,
    /// Set by the first yield, so that short waits never read the clock.
    since: Option<Instant>,
    waited: Duration,
}

impl Backoff {
    /// Lets a moment pass.
    #[inline]
    pub fn pause(&mut self) {
        self.spins += 1;
        if self.spins.is_multiple_of(SPINS_PER_YIELD) || self.waited > SPIN_TIME {
            self.leave_core();
        }
        std::hint::spin_loop();
    }

    #[cold]
    fn leave_core(&mut self) {
        self.waited = self.since.get_or_insert_with(Instant::now).elapsed();
        if self.waited > SPIN_TIME {
            std::thread::sleep(LONGEST_NAP.min(self.waited / NAP_SHARE));
        } else {
            std::thread::yield_now();
        }
    }

    /// True about once a microsecond: the time to look for something else to do.
    #[inline]
    pub fn is_restless(&self) -> bool {
        self.spins.is_multiple_of(SPINS_FOR_AN_ANSWER) || self.waited > SPIN_TIME
    }

    /// Whether it has waited so long that a system call costs nothing beside that.
    #[inline]
    pub fn is_tired(&self) -> bool {
        self.waited > WATCH_TIME
    }
}
