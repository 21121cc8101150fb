//! Where the time of compiling and running goes.

use std::fmt::{self, Write};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// How many calls of one thunk a trace shows. Later ones only count in the table.
const MOST_EVENTS: usize = 2000;

/// The time of each compiler pass and of each thunk, for the programs whose [`Options`](crate::Options) name it.
pub struct Profile {
    epoch: Instant,
    timers: Mutex<Timers>,
}

#[derive(Default)]
struct Timers {
    passes: Vec<Arc<Timer>>,
    /// Each program's own timer, followed by those of its thunks.
    thunks: Vec<Arc<Timer>>,
    program_count: usize,
}

/// The total of one pass, program or thunk.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProfileRow {
    /// The pass, or the operation and its shapes.
    pub name: String,
    /// Where the operation came from, with JAX's name for it. Empty if that is not known.
    pub location: String,
    /// Zero for a pass or a program, one for a program's thunks, and one more inside each loop, branch or tile.
    pub depth: usize,
    /// How often it ran.
    pub calls: u64,
    /// The time of all calls, with what is inside them. Tiles that run at once each count in full.
    pub time: Duration,
}

/// Adds up the calls of one thing.
pub(crate) struct Timer {
    name: String,
    location: String,
    depth: usize,
    calls: AtomicU64,
    nanoseconds: AtomicU64,
    events: Mutex<Vec<Event>>,
}

struct Event {
    start: Instant,
    time: Duration,
    thread: usize,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn thread_number() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static NUMBER: usize = NEXT.fetch_add(1, Relaxed));
    NUMBER.with(|&number| number)
}

impl Timer {
    pub(crate) fn new(name: String, location: &str, depth: usize) -> Arc<Self> {
        let (calls, nanoseconds, events) = Default::default();
        Arc::new(Self { name, location: location.to_owned(), depth, calls, nanoseconds, events })
    }

    /// Counts a call that ends now.
    pub(crate) fn record(&self, start: Instant) {
        self.add(start, start.elapsed());
    }

    fn add(&self, start: Instant, time: Duration) {
        self.nanoseconds.fetch_add(time.as_nanos() as u64, Relaxed);
        if self.calls.fetch_add(1, Relaxed) < MOST_EVENTS as u64 {
            lock(&self.events).push(Event { start, time, thread: thread_number() });
        }
    }

    fn row(&self) -> ProfileRow {
        let (calls, time) = (self.calls.load(Relaxed), Duration::from_nanos(self.nanoseconds.load(Relaxed)));
        ProfileRow { name: self.name.clone(), location: self.location.clone(), depth: self.depth, calls, time }
    }
}

impl Profile {
    /// An empty profile.
    pub fn new() -> Self {
        Self { epoch: Instant::now(), timers: Mutex::default() }
    }

    /// Runs a compiler pass, and adds its time to the row of that name.
    pub fn time<R>(&self, name: &str, pass: impl FnOnce() -> R) -> R {
        let timer = self.pass_timer(name);
        let start = Instant::now();
        let result = pass();
        timer.record(start);
        result
    }

    /// Adds a pass that has just ended, having taken this long.
    pub fn record(&self, name: &str, time: Duration) {
        let now = Instant::now();
        self.pass_timer(name).add(now.checked_sub(time).unwrap_or(now), time);
    }

    fn pass_timer(&self, name: &str) -> Arc<Timer> {
        let passes = &mut lock(&self.timers).passes;
        passes.iter().find(|timer| timer.name == name).cloned().unwrap_or_else(|| {
            let timer = Timer::new(name.to_owned(), "", 0);
            passes.push(timer.clone());
            timer
        })
    }

    /// Adds a program's thunks, and returns the timer of its whole runs.
    pub(crate) fn add_program(&self, thunks: Vec<Arc<Timer>>) -> Arc<Timer> {
        let mut timers = lock(&self.timers);
        let program = Timer::new(format!("program {}", timers.program_count), "", 0);
        timers.program_count += 1;
        timers.thunks.push(program.clone());
        timers.thunks.extend(thunks);
        program
    }

    fn timers(&self) -> Vec<Arc<Timer>> {
        let timers = lock(&self.timers);
        timers.passes.iter().chain(&timers.thunks).cloned().collect()
    }

    /// Forgets the times so far, as after a warm-up.
    pub fn clear(&self) {
        for timer in self.timers() {
            timer.calls.store(0, Relaxed);
            timer.nanoseconds.store(0, Relaxed);
            lock(&timer.events).clear();
        }
    }

    /// All that has run: the passes, and then each program followed by its thunks in order.
    pub fn rows(&self) -> Vec<ProfileRow> {
        self.timers().iter().map(|timer| timer.row()).filter(|row| row.calls > 0).collect()
    }

    /// The rows as a table, with each thunk's share of its program's time.
    pub fn table(&self) -> String {
        let mut table =
            format!("{:>11} {:>6} {:>9} {:>11}  pass or operation\n", "total ms", "share", "calls", "us a call");
        let mut whole = Duration::ZERO;
        for row in self.rows() {
            whole = if row.depth == 0 { row.time } else { whole };
            let seconds = row.time.as_secs_f64();
            let share =
                if row.depth == 0 { String::new() } else { format!("{:.1}%", 1e2 * row.time.div_duration_f64(whole)) };
            let (total, each, indent) = (1e3 * seconds, 1e6 * seconds / row.calls as f64, 2 * row.depth);
            let _ = write!(table, "{total:>11.3} {share:>6} {:>9} {each:>11.2}  {:indent$}{}", row.calls, "", row.name);
            let _ = if row.location.is_empty() { writeln!(table) } else { writeln!(table, "  # {}", row.location) };
        }
        table
    }

    /// The calls in Chrome's JSON trace format, which Perfetto opens.
    pub fn trace(&self) -> String {
        let mut events = Vec::new();
        for timer in self.timers() {
            let (name, location) = (json_string(&timer.name), json_string(&timer.location));
            events.extend(lock(&timer.events).iter().map(|event| {
                let [start, time] = [event.start - self.epoch, event.time].map(|time| 1e6 * time.as_secs_f64());
                format!(
                    r#"{{"ph":"X","pid":1,"tid":{},"ts":{start:.3},"dur":{time:.3},"name":{name},"args":{{"location":{location}}}}}"#,
                    event.thread
                )
            }));
        }
        format!("{{\"traceEvents\":[\n{}\n]}}\n", events.join(",\n"))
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

fn json_string(text: &str) -> String {
    let escape = |character| match character {
        '"' | '\\' | '\0'..' ' => format!("\\u{:04x}", u32::from(character)),
        _ => character.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}
