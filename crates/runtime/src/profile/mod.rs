//! Where the time of compiling and running goes.

mod report;
mod timer;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use pjrt_cpu_schedule::Thunk;

pub use timer::Thread;
use timer::Timer;
pub(crate) use timer::Timers;

/// The time of each compiler pass and of each thunk, for the programs whose [`Options`](crate::Options) name it.
pub struct Profile {
    epoch: Instant,
    passes: Mutex<Vec<Arc<Timer>>>,
    /// By the programs' serial numbers.
    programs: Mutex<BTreeMap<u64, Arc<Timers>>>,
    events: Arc<AtomicUsize>,
}

/// The total of one pass, program or thunk.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProfileRow {
    /// The pass, or the operation and its shapes.
    pub name: String,
    /// Where the operation came from, with JAX's name for it. Empty if that is not known.
    pub location: String,
    /// The operation alone, such as `fusion` or `dot_general`, for a thunk that has no others inside it.
    pub kind: Option<String>,
    /// Zero for a pass or a program, one for a program's thunks, and one more inside each loop, branch or tile.
    pub depth: usize,
    /// How often it ran.
    pub calls: u64,
    /// The time of all calls, with what is inside them. Thunks that run at once each count in full.
    pub time: Duration,
}

/// One call of a pass, program or thunk.
#[derive(Debug)]
pub struct ProfileCall<'a> {
    /// The time from the making of the profile.
    pub start: Duration,
    /// How long it took.
    pub time: Duration,
    /// The thread that took it.
    pub thread: &'a Thread,
}

/// The profile that watches all programs. The flag spares runs the lock while there is none.
static WATCHER: Mutex<Option<Arc<Profile>>> = Mutex::new(None);
static IS_WATCHED: AtomicBool = AtomicBool::new(false);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[inline]
pub(crate) fn watcher() -> Option<Arc<Profile>> {
    IS_WATCHED.load(Relaxed).then(|| lock(&WATCHER).clone()).flatten()
}

impl Profile {
    /// An empty profile.
    pub fn new() -> Self {
        let (passes, programs, events) = Default::default();
        Self { epoch: Instant::now(), passes, programs, events }
    }

    /// Makes a profile time the runs that start from now on, of all programs in the process, or ends that.
    #[doc(hidden)]
    pub fn watch_all(profile: Option<Arc<Profile>>) {
        let mut watcher = lock(&WATCHER);
        IS_WATCHED.store(profile.is_some(), Relaxed);
        *watcher = profile;
    }

    /// Runs a compiler pass, and adds its time to the row of that name.
    pub fn time<R>(&self, name: &str, pass: impl FnOnce() -> R) -> R {
        let timer = self.pass_timer(name);
        let start = Instant::now();
        let result = pass();
        timer.add(start, start.elapsed());
        result
    }

    /// Adds a pass that has just ended, having taken this long.
    pub fn record(&self, name: &str, time: Duration) {
        let now = Instant::now();
        self.pass_timer(name).add(now.checked_sub(time).unwrap_or(now), time);
    }

    fn pass_timer(&self, name: &str) -> Arc<Timer> {
        let mut passes = lock(&self.passes);
        passes.iter().find(|timer| timer.name() == name).cloned().unwrap_or_else(|| {
            let timer = Arc::new(Timer::named(name.to_owned(), &self.events));
            passes.push(timer.clone());
            timer
        })
    }

    /// The timers of a program, which are made when it first asks.
    pub(crate) fn timers(&self, serial: u64, name: &str, main: &[Thunk]) -> Arc<Timers> {
        let mut programs = lock(&self.programs);
        let number = programs.len();
        programs.entry(serial).or_insert_with(|| Arc::new(Timers::new(number, name, main, &self.events))).clone()
    }

    /// Visits the passes, and then each program and its thunks in order, with the name of the program.
    fn for_each_timer(&self, visit: &mut dyn FnMut(&str, &Timer)) {
        let (passes, programs) = (lock(&self.passes).clone(), lock(&self.programs).clone());
        passes.iter().for_each(|timer| visit("", timer));
        programs.values().for_each(|timers| timers.all().for_each(|timer| visit(&timers.program_name, timer)));
    }

    /// Visits the rows, each with the name of its program and with as many of its calls as a trace has room for.
    #[doc(hidden)]
    pub fn for_each_timeline(&self, visit: &mut dyn FnMut(&str, &ProfileRow, &[ProfileCall<'_>])) {
        self.for_each_timer(&mut |program, timer| {
            let events = lock(&timer.events);
            let calls = events.iter().map(|own| ProfileCall {
                start: own.start - self.epoch,
                time: own.time,
                thread: &own.thread,
            });
            if !events.is_empty() {
                visit(program, &timer.row(), &calls.collect::<Vec<_>>());
            }
        });
    }

    /// Forgets the times so far, as after a warm-up.
    pub fn clear(&self) {
        self.for_each_timer(&mut |_, timer| timer.clear());
        self.events.store(0, Relaxed);
    }

    /// All that has run: the passes, and then each program followed by its thunks in order.
    pub fn rows(&self) -> Vec<ProfileRow> {
        let mut rows = Vec::new();
        self.for_each_timer(&mut |_, timer| rows.extend(Some(timer.row()).filter(|row| row.calls > 0)));
        rows
    }
}

impl Default for Profile {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Profile").finish_non_exhaustive()
    }
}
