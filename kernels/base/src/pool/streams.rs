//! Streams: sequences of steps that run at the same time, and wait for each other where they must.
//!
//! A thread holds one stream and takes its steps in order, which keeps their data in its cache. It changes streams only
//! when its own is finished or stuck, and another that nobody holds can go on. So any number of threads will do.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use smallvec::SmallVec;

use super::board::{Board, Waiter};
use super::job::Job;
use super::sync::{AtomicBool, AtomicUsize};

/// A step of another stream that must have ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wait {
    /// The stream.
    pub stream: usize,
    /// The step's position in it.
    pub step: usize,
}

/// The steps of some streams, and what each waits for.
#[derive(Clone, Debug, Default)]
pub struct Streams {
    waits: Vec<Vec<Box<[Wait]>>>,
}

impl Streams {
    /// Adds a step to a stream, and returns what other steps name it by.
    ///
    /// # Panics
    /// If it waits for a step that has not been added, for that could make a cycle.
    pub fn push(&mut self, stream: usize, waits: &[Wait]) -> Wait {
        assert!(waits.iter().all(|wait| wait.step < self.waits[wait.stream].len()), "a step waits for a later one");
        self.waits.resize(self.waits.len().max(stream + 1), Vec::new());
        self.waits[stream].push(waits.into());
        Wait { stream, step: self.waits[stream].len() - 1 }
    }

    /// The number of streams.
    pub fn count(&self) -> usize {
        self.waits.len()
    }

    /// What each step of a stream waits for.
    pub fn steps(&self, stream: usize) -> &[Box<[Wait]>] {
        &self.waits[stream]
    }

    /// Calls `work(stream, step)` for all steps on this thread, in an order that their waits allow.
    pub fn run_alone(&self, mut work: impl FnMut(usize, usize)) {
        let mut done = vec![0; self.count()];
        while self.waits.iter().zip(&done).any(|(steps, &done)| done < steps.len()) {
            for (stream, steps) in self.waits.iter().enumerate() {
                while steps.get(done[stream]).is_some_and(|waits| waits.iter().all(|on| on.step < done[on.stream])) {
                    work(stream, done[stream]);
                    done[stream] += 1;
                }
            }
        }
    }
}

#[repr(align(128))]
struct Progress {
    /// The steps that have ended.
    done: AtomicUsize,
    is_held: AtomicBool,
}

/// One run of some streams.
pub struct Run<'a> {
    streams: &'a Streams,
    progress: SmallVec<[Progress; 2]>,
    /// Set by a panic, after which the other threads must not wait for its stream.
    is_given_up: AtomicBool,
}

struct GiveUp<'a>(&'a AtomicBool);

impl Drop for GiveUp<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

impl<'a> Run<'a> {
    pub fn new(streams: &'a Streams) -> Self {
        let progress =
            (0..streams.count()).map(|_| Progress { done: AtomicUsize::new(0), is_held: AtomicBool::new(false) });
        Self { streams, progress: progress.collect(), is_given_up: AtomicBool::new(false) }
    }

    /// One worker's part, which ends when every stream is finished or held by another. It must be the work of a job.
    pub fn work(&self, board: &Board, seat: usize, step: &dyn Fn(usize, usize), attend: &dyn Fn()) {
        let on_panic = GiveUp(&self.is_given_up);
        let mut held = self.take(seat, |_| true);
        while let Some(stream) = held {
            held = self.follow(stream, Waiter::new(board, Job::current(), attend), step);
        }
        std::mem::forget(on_panic);
    }

    /// Takes the steps of a stream for as long as that is the best use of the thread. Returns the next stream to follow.
    fn follow(&self, stream: usize, mut waiter: Waiter<'_>, step: &dyn Fn(usize, usize)) -> Option<usize> {
        let progress = &self.progress[stream];
        for number in progress.done.load(Relaxed)..self.streams.steps(stream).len() {
            waiter.backoff = Default::default();
            while !self.can_go_on(stream) {
                if self.is_given_up.load(Relaxed) {
                    return None;
                }
                waiter.pause();
                if waiter.backoff.is_restless()
                    && let Some(other) = self.take(stream + 1, |other| self.can_go_on(other))
                {
                    progress.is_held.store(false, Release);
                    return Some(other);
                }
            }
            step(stream, number);
            progress.done.store(number + 1, Release);
        }
        // A finished stream stays held.
        self.take(stream + 1, |other| self.can_go_on(other)).or_else(|| self.take(stream + 1, |_| true))
    }

    fn can_go_on(&self, stream: usize) -> bool {
        let waits = self.streams.steps(stream).get(self.progress[stream].done.load(Relaxed));
        waits.is_some_and(|waits| waits.iter().all(|on| on.step < self.progress[on.stream].done.load(Acquire)))
    }

    /// Takes hold of the first stream from `first` on that nobody holds and that suits.
    fn take(&self, first: usize, suits: impl Fn(usize) -> bool) -> Option<usize> {
        (first..self.progress.len()).chain(0..first).find(|&stream| {
            let is_held = &self.progress[stream].is_held;
            !is_held.load(Relaxed) && suits(stream) && is_held.compare_exchange(false, true, Acquire, Relaxed).is_ok()
        })
    }
}
