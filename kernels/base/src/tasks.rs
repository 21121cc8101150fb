//! The order in which a thread takes the tasks of a job: its own share from the front, then others' from the back.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// One worker's unclaimed tasks: the start in the low half and the end in the high half.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Share(AtomicU64);

impl Share {
    pub(crate) fn set(&self, start: u64, end: u64) {
        self.0.store(end << 32 | start, Relaxed);
    }

    fn claim(&self, shrink: impl Fn(u64) -> u64) -> Option<u64> {
        self.0.try_update(Relaxed, Relaxed, |bits| (u64::from(bits as u32) < bits >> 32).then(|| shrink(bits))).ok()
    }

    fn take_first(&self) -> Option<usize> {
        self.claim(|bits| bits + 1).map(|bits| bits as u32 as usize)
    }

    fn unclaimed(&self) -> Range<usize> {
        let bits = self.0.load(Relaxed);
        bits as u32 as usize..(bits >> 32) as usize
    }

    fn take_last(&self) -> Option<usize> {
        self.claim(|bits| bits - (1 << 32)).map(|bits| (bits >> 32) as usize - 1)
    }
}

/// The tasks that fall to one thread. Each step of the iterator claims one.
pub struct Tasks<'a> {
    /// All the tasks, if the thread works alone.
    alone: Range<usize>,
    shares: &'a [Share],
    worker: usize,
    /// How many shares have been found empty, starting with the thread's own.
    emptied: usize,
}

impl<'a> Tasks<'a> {
    #[inline]
    pub(crate) fn alone(count: usize) -> Self {
        Tasks { alone: 0..count, shares: &[], worker: 0, emptied: 0 }
    }

    pub(crate) fn shared(shares: &'a [Share], worker: usize) -> Self {
        Tasks { alone: 0..0, shares, worker, emptied: 0 }
    }

    /// The number of the thread within the job.
    #[inline]
    pub fn worker(&self) -> usize {
        self.worker
    }

    /// The task that comes next, unless another thread claims it first.
    pub fn likely_next(&self) -> Option<usize> {
        match self.current_share().map(Share::unclaimed) {
            Some(mut others) if self.emptied > 0 => others.next_back(),
            own => own.unwrap_or(self.alone.clone()).next(),
        }
    }

    #[inline]
    fn current_share(&self) -> Option<&'a Share> {
        let (earlier, later) = self.shares.split_at(self.worker);
        later.get(self.emptied).or_else(|| earlier.get(self.emptied - later.len()))
    }
}

impl Iterator for Tasks<'_> {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        while let Some(share) = self.current_share() {
            if let Some(task) = if self.emptied == 0 { share.take_first() } else { share.take_last() } {
                return Some(task);
            }
            self.emptied += 1;
        }
        self.alone.next()
    }
}
