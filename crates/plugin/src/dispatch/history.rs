//! How long an executable's runs have taken.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// What any run may take after an interrupt.
const LEAST_GRACE: Duration = Duration::from_millis(100);
/// An executable that has run so often is a step of something, such as training, whose state would be lost with a run.
const RUNS_OF_A_STEP: u64 = 3;
/// What the run of any other may take at most.
const MOST_GRACE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct History {
    runs: AtomicU64,
    nanoseconds: AtomicU64,
}

impl History {
    /// The time of the last run, or a fading memory of a longer one before it.
    pub fn usual(&self) -> Option<Duration> {
        Some(self.nanoseconds.load(Relaxed)).filter(|&time| time > 0).map(Duration::from_nanos)
    }

    /// Notes a run that has ended.
    pub fn record(&self, time: Duration) {
        self.runs.store(self.runs.load(Relaxed) + 1, Relaxed);
        self.record_at_least(time);
    }

    /// Notes a run that has been given up after so long.
    pub fn record_at_least(&self, time: Duration) {
        let faded = self.nanoseconds.load(Relaxed) / 4 * 3;
        self.nanoseconds.store(faded.max(time.as_nanos() as u64).max(1), Relaxed);
    }

    /// For how long, from its start, a run is let go on although it has been interrupted.
    /// One that has no loop or branch is sure to end, and is given longer.
    pub fn grace(&self, is_variable: bool) -> Duration {
        let twice = 2 * self.usual().unwrap_or_default();
        let least = if is_variable { LEAST_GRACE } else { MOST_GRACE };
        least.max(if self.runs.load(Relaxed) >= RUNS_OF_A_STEP { twice } else { twice.min(MOST_GRACE) })
    }
}
