//! The order in which a thread takes the tasks of a job: its own share from the front, then others' from the back.
//!
//! So a thread gets the same part of an array from one job to the next, and a fast core relieves a slow one.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::sync::AtomicU64;

/// So many shares are searched one by one. Among more, a thread skips those that another has found empty.
const FEW_SHARES: usize = 4;

/// One worker's unclaimed tasks: the start in the low half and the end in the high half.
#[repr(align(128))]
struct Share(AtomicU64);

impl Share {
    fn claim(&self, shrink: impl Fn(u64) -> u64) -> Option<u64> {
        let mut bits = self.0.load(Relaxed);
        while u64::from(bits as u32) < bits >> 32 {
            match self.0.compare_exchange(bits, shrink(bits), Relaxed, Relaxed) {
                Ok(_) => return Some(bits),
                Err(changed) => bits = changed,
            }
        }
        None
    }

    fn take_first(&self) -> Option<usize> {
        self.claim(|bits| bits + 1).map(|bits| bits as u32 as usize)
    }

    fn take_last(&self) -> Option<usize> {
        self.claim(|bits| bits - (1 << 32)).map(|bits| (bits >> 32) as usize - 1)
    }

    fn unclaimed(&self) -> Range<usize> {
        let bits = self.0.load(Relaxed);
        bits as u32 as usize..(bits >> 32) as usize
    }
}

/// The tasks of a job, dealt out to its workers.
pub struct Shares {
    list: SmallVec<[Share; 2]>,
    /// A bit for each share that is known to be empty. None at all if the shares are few.
    emptied: SmallVec<[AtomicU64; 2]>,
}

impl Shares {
    /// The most tasks of a job.
    pub const MAX_TASKS: usize = u32::MAX as usize;

    pub fn new(tasks: usize, workers: usize) -> Self {
        let boundary = |worker: usize| (tasks as u64 * worker as u64).div_ceil(workers as u64);
        let list = (0..workers).map(|worker| Share(AtomicU64::new(boundary(worker + 1) << 32 | boundary(worker))));
        let words = if workers > FEW_SHARES { workers.div_ceil(64) } else { 0 };
        Self { list: list.collect(), emptied: (0..words).map(|_| AtomicU64::new(0)).collect() }
    }

    /// The tasks that fall to one worker.
    pub fn tasks(&self, worker: usize) -> Tasks<'_> {
        Tasks { shares: Some(self), worker, ..Tasks::alone(0) }
    }

    /// Notes that a share is empty, and returns how far on the next is that may not be.
    fn pass(&self, share: usize) -> usize {
        let Some(word) = self.emptied.get(share / 64) else { return 1 };
        let own = 1 << (share % 64);
        let known = word.load(Relaxed);
        if known & own == 0 {
            word.fetch_or(own, Relaxed);
        }
        ((known | own) >> (share % 64)).trailing_ones() as usize
    }
}

/// The tasks that fall to one thread. Each step of the iterator claims one.
pub struct Tasks<'a> {
    /// All the tasks, if the thread works alone.
    alone: Range<usize>,
    /// Called as each of those starts.
    on_start: Option<&'a dyn Fn()>,
    shares: Option<&'a Shares>,
    worker: usize,
    /// How many shares are behind it, starting with the thread's own.
    passed: usize,
}

impl<'a> Tasks<'a> {
    #[inline]
    pub(crate) fn alone(count: usize) -> Self {
        Tasks { alone: 0..count, on_start: None, shares: None, worker: 0, passed: 0 }
    }

    pub(crate) fn observed(count: usize, on_start: &'a dyn Fn()) -> Self {
        Tasks { on_start: Some(on_start), ..Tasks::alone(count) }
    }

    /// The number of the thread within the job.
    #[inline]
    pub fn worker(&self) -> usize {
        self.worker
    }

    /// The task that comes next, unless another thread claims it first.
    pub fn likely_next(&self) -> Option<usize> {
        match self.current().map(|(shares, share)| shares.list[share].unclaimed()) {
            Some(mut others) if self.passed > 0 => others.next_back(),
            own => own.unwrap_or(self.alone.clone()).next(),
        }
    }

    #[inline]
    fn current(&self) -> Option<(&'a Shares, usize)> {
        let shares = self.shares.filter(|shares| self.passed < shares.list.len())?;
        let share = self.worker + self.passed;
        Some((shares, share.checked_sub(shares.list.len()).unwrap_or(share)))
    }
}

impl Iterator for Tasks<'_> {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        while let Some((shares, number)) = self.current() {
            let share = &shares.list[number];
            if let Some(task) = if self.passed == 0 { share.take_first() } else { share.take_last() } {
                return Some(task);
            }
            self.passed += shares.pass(number);
        }
        self.alone.next().inspect(|_| self.on_start.into_iter().for_each(|notify| notify()))
    }
}
