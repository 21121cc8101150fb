//! The calls of one pass, program or thunk.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pjrt_cpu_schedule::{Action, Thunk, walk};

use super::{ProfileRow, lock};

/// How many calls a trace shows, of all things together. Later ones only count in the table.
const MOST_EVENTS: usize = 1 << 20;
/// The thunks of a program share a part of those evenly, so that a busy loop leaves room for the rest.
const PROGRAM_EVENTS: usize = MOST_EVENTS / 4;
const FEWEST_EVENTS_EACH: usize = 200;

/// A thread as a trace shows it.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Thread {
    /// The system's number for it.
    pub id: u64,
    /// Its name, which is empty unless Rust started it.
    pub name: String,
}

pub(super) struct Event {
    pub start: Instant,
    pub time: Duration,
    pub thread: Arc<Thread>,
}

/// Adds up the calls of one thing.
pub(super) struct Timer {
    /// With no calls.
    blank: ProfileRow,
    calls: AtomicU64,
    nanoseconds: AtomicU64,
    pub events: Mutex<Vec<Event>>,
    most_events: usize,
    /// The events that its profile has.
    all_events: Arc<AtomicUsize>,
}

fn this_thread() -> Arc<Thread> {
    thread_local!(static THREAD: Arc<Thread> = Arc::new(Thread {
        id: thread_id::get() as u64,
        name: std::thread::current().name().unwrap_or_default().to_owned(),
    }));
    THREAD.with(Arc::clone)
}

impl Timer {
    fn new(blank: ProfileRow, most_events: usize, all_events: &Arc<AtomicUsize>) -> Self {
        let (calls, nanoseconds, events) = Default::default();
        Self { blank, calls, nanoseconds, events, most_events, all_events: all_events.clone() }
    }

    /// For a pass or a program.
    pub fn named(name: String, all_events: &Arc<AtomicUsize>) -> Self {
        Self::new(ProfileRow { name, ..ProfileRow::default() }, PROGRAM_EVENTS, all_events)
    }

    pub fn name(&self) -> &str {
        &self.blank.name
    }

    pub fn add(&self, start: Instant, time: Duration) {
        self.nanoseconds.fetch_add(time.as_nanos() as u64, Relaxed);
        if self.calls.fetch_add(1, Relaxed) < self.most_events as u64
            && self.all_events.fetch_add(1, Relaxed) < MOST_EVENTS
        {
            lock(&self.events).push(Event { start, time, thread: this_thread() });
        }
    }

    pub fn row(&self) -> ProfileRow {
        let (calls, time) = (self.calls.load(Relaxed), Duration::from_nanos(self.nanoseconds.load(Relaxed)));
        ProfileRow { calls, time, ..self.blank.clone() }
    }

    pub fn clear(&self) {
        self.calls.store(0, Relaxed);
        self.nanoseconds.store(0, Relaxed);
        lock(&self.events).clear();
    }
}

/// The timers of one program in one profile.
pub(crate) struct Timers {
    pub(super) program_name: String,
    pub(super) whole: Timer,
    /// By the thunks' numbers.
    pub(super) thunks: Vec<Timer>,
}

impl Timers {
    pub(super) fn new(number: usize, name: &str, main: &[Thunk], all_events: &Arc<AtomicUsize>) -> Self {
        let mut rows = Vec::new();
        walk(main, 1, &mut |Thunk { label, action, .. }, depth| {
            let is_leaf = matches!(action, Action::Kernel(_) | Action::Copy { .. } | Action::Library(_));
            let (name, location) = (label.describe(), label.location.as_str().unwrap_or_default().to_owned());
            let kind = is_leaf.then(|| label.operation.clone());
            rows.push(ProfileRow { name, location, kind, depth, ..ProfileRow::default() });
        });
        let most_events = FEWEST_EVENTS_EACH.max(PROGRAM_EVENTS / rows.len().max(1));
        Self {
            program_name: name.to_owned(),
            whole: Timer::named(format!("program {number} {name}").trim_end().to_owned(), all_events),
            thunks: rows.into_iter().map(|row| Timer::new(row, most_events, all_events)).collect(),
        }
    }

    /// Counts a call of a thunk, or else a whole run.
    pub(crate) fn add(&self, thunk: Option<usize>, start: Instant, time: Duration) {
        thunk.map_or(&self.whole, |number| &self.thunks[number]).add(start, time);
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Timer> {
        std::iter::once(&self.whole).chain(&self.thunks)
    }
}
