//! The runs in flight.
//!
//! Each of the client's threads has a queue for each device that it uses, so what runs at once when it is called
//! synchronously still does. A queue has a thread that takes its runs in order, and ends with that when it has been idle.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use pjrt_cpu::ffi::UserData;
use pjrt_cpu::kernels::base::{PerProcess, STACK_BYTES};
use pjrt_cpu::{Argument, Array, Cancellation, Result, catch_panic};
use pjrt_cpu_cluster::Launch;

use super::history::History;
use crate::executable::Compiled;
use crate::interpreter::interrupted;
use crate::promise::{Content, Future, Promise};

/// The arguments that may wait in a queue, beyond those of its first waiting run.
const WAITING_BYTES: usize = 256 << 20;
const IDLE_TIME: Duration = Duration::from_secs(1);
/// A thread that waits for a run of less than this takes it itself, if it has not started. That spares two wake-ups.
const TAKEOVER_TIME: Duration = Duration::from_millis(40);
/// The queue's thread leaves such a run alone for so long, in case its caller is about to wait for it.
const HEAD_START: Duration = Duration::from_micros(150);
/// How often a run that waits for another queue's results looks whether it has been cancelled.
const PATIENCE: Duration = Duration::from_millis(25);

/// The number of runs in flight and of those that have ended, which the Python package reads.
#[unsafe(export_name = "pjrt_rust_cpu_runs_in_flight")]
static IN_FLIGHT: AtomicU64 = AtomicU64::new(0);
#[unsafe(export_name = "pjrt_rust_cpu_runs_ended")]
pub static ENDED: AtomicU64 = AtomicU64::new(0);
/// Set once the process has begun to exit. The client may be gone, so nothing calls it any more.
static IS_EXITING: AtomicBool = AtomicBool::new(false);

/// The client's thread, and a device. The runs that cross processes have one queue for all threads.
pub type Key = (Option<ThreadId>, usize);

/// What a run needs.
pub struct Work {
    pub compiled: Arc<Compiled>,
    pub devices: Arc<[u32]>,
    pub launch: Option<Launch>,
    pub arguments: Vec<Content>,
    pub user_data: UserData,
}

pub struct Run {
    /// `None` once it has started.
    work: Option<Work>,
    arrival: Instant,
    /// When it started, and what stops it.
    started: Option<(Instant, Cancellation)>,
    promise: Arc<Promise>,
    results: Arc<[Weak<Future>]>,
    history: Arc<History>,
    is_variable: bool,
    bytes: usize,
    /// Whether it was in flight when its thread was interrupted.
    pub is_doubted: bool,
    is_abandoned: bool,
}

impl Run {
    /// The run, and its results.
    pub fn new(work: Work, promise: &Arc<Promise>, result_count: usize) -> (Self, Vec<Arc<Future>>) {
        let futures: Vec<_> = (0..result_count).map(|_| Future::new(promise)).collect();
        let run = Self {
            arrival: Instant::now(),
            started: None,
            promise: promise.clone(),
            results: futures.iter().map(Arc::downgrade).collect(),
            history: work.compiled.history.clone(),
            is_variable: work.compiled.executable.outlook().is_variable,
            bytes: ready_bytes(&work.arguments),
            work: Some(work),
            is_doubted: false,
            is_abandoned: false,
        };
        (run, futures)
    }

    pub fn abandon(&mut self) {
        self.is_abandoned = true;
        self.started.iter().for_each(|(_, cancellation)| cancellation.cancel());
    }

    pub fn is_overdue(&self) -> bool {
        self.started.as_ref().is_some_and(|(start, _)| start.elapsed() > self.history.grace(self.is_variable))
    }

    /// Whether a buffer or a later run has one of its results.
    pub fn is_wanted(&self) -> bool {
        self.results.iter().any(|result| result.strong_count() > 0)
    }

    fn may_be_taken_over(&self) -> bool {
        // A client may supply an argument from the very thread that would take the run.
        let has_arguments =
            |work: &Work| work.arguments.iter().filter_map(Content::promise).all(|own| own.outcome().is_some());
        self.work.as_ref().is_some_and(|work| has_arguments(work) && work.user_data.host().is_none())
            && self.history.usual().is_some_and(|time| time < TAKEOVER_TIME)
    }

    fn start(&mut self, cancellation: &Cancellation) -> Option<Started> {
        let work = self.work.take()?;
        self.started = Some((Instant::now(), cancellation.clone()));
        if self.is_abandoned {
            cancellation.cancel();
        }
        Some(Started { work, promise: self.promise.clone(), results: self.results.clone() })
    }
}

/// The memory that these keep alive already.
pub fn ready_bytes<'a>(arguments: impl IntoIterator<Item = &'a Content>) -> usize {
    let bytes = |content: &Content| if let Content::Ready(array) = content { array.shape().bytes() } else { 0 };
    arguments.into_iter().map(bytes).fold(0, usize::saturating_add)
}

/// A run that a thread has taken from the front of its queue.
pub struct Started {
    work: Work,
    promise: Arc<Promise>,
    results: Arc<[Weak<Future>]>,
}

impl Started {
    /// Does the run, tells the client, and lets the next one start.
    pub fn finish(self, key: Key, cancellation: &Cancellation) {
        let outcome = catch_panic(|| compute(self.work, cancellation)).map(|arrays| {
            let wanted = self.results.iter().zip(arrays).filter_map(|(future, array)| Some((future.upgrade()?, array)));
            wanted.for_each(|(future, array)| _ = future.array.set(array));
        });
        if !IS_EXITING.load(Relaxed) {
            self.promise.settle(outcome);
        }
        let mut queues = lock();
        let ended = queues.all.get_mut(&key).and_then(|queue| {
            let ended = queue.runs.pop_front();
            if !queue.runs.is_empty() {
                queue.arrival.notify_one();
            }
            ended
        });
        ENDED.fetch_add(1, Release);
        queues.publish();
        drop(queues);
        shared().progress.notify_all();
        drop(ended);
    }
}

/// The arguments are dropped on return, so that whoever learns of the end has them to itself again.
fn compute(work: Work, cancellation: &Cancellation) -> Result<Vec<Array>> {
    let Work { compiled, devices, launch, arguments, user_data } = work;
    for promise in arguments.iter().filter_map(Content::promise) {
        while promise.outcome().is_none() && !cancellation.is_cancelled() {
            let ended = ENDED.load(Acquire);
            if promise.outcome().is_none() {
                await_end(lock(), ended, PATIENCE);
            }
        }
    }
    if cancellation.is_cancelled() {
        return Err(interrupted());
    }
    let arguments = arguments.into_iter().map(|content| content.into_array().map(Argument::flat));
    let (mut arguments, start) = (arguments.collect::<Result<Vec<_>>>()?, Instant::now());
    // SAFETY: by the contract, the user data lives until the run's event completes.
    let outcome = unsafe { super::run(&compiled, &devices, launch, &mut arguments, &user_data, Some(cancellation)) };
    if IS_EXITING.load(Relaxed) {
        std::mem::forget((arguments, compiled));
        return Err(interrupted());
    }
    outcome.inspect(|_| compiled.history.record(start.elapsed())).map_err(super::explain_cancellation)
}

pub struct Queue {
    /// Only the first may have started.
    pub runs: VecDeque<Run>,
    arrival: Arc<Condvar>,
}

#[derive(Default)]
pub struct Queues {
    pub all: HashMap<Key, Queue>,
}

#[derive(Default)]
struct Shared {
    queues: Mutex<Queues>,
    /// Told of each run that ends.
    progress: Condvar,
}

static SHARED: PerProcess<Shared> = PerProcess::new();

fn shared() -> &'static Shared {
    SHARED.get_or_init(Shared::default)
}

pub fn lock() -> MutexGuard<'static, Queues> {
    shared().queues.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Waits for a while, unless more than so many runs have ended.
pub fn await_end(queues: MutexGuard<'static, Queues>, ended: u64, most: Duration) {
    drop(shared().progress.wait_timeout_while(queues, most, |_| ENDED.load(Relaxed) == ended));
}

/// Wakes those who wait, for a promise has been settled outside any run.
pub fn note_progress() {
    let queues = lock();
    ENDED.fetch_add(1, Release);
    drop(queues);
    shared().progress.notify_all();
}

/// Waits until no run is in flight, or for so long.
pub fn await_all(most: Duration) {
    drop(shared().progress.wait_timeout_while(lock(), most, |queues| queues.runs().next().is_some()));
}

impl Queues {
    pub fn runs(&mut self) -> impl Iterator<Item = &mut Run> {
        self.all.values_mut().flat_map(|queue| &mut queue.runs)
    }

    fn publish(&self) {
        IN_FLIGHT.store(self.all.values().map(|queue| queue.runs.len() as u64).sum(), Relaxed);
    }

    /// Whether a queue has room for a run whose arguments have so many bytes.
    pub fn admits(&self, key: Key, bytes: usize, most_runs: usize) -> bool {
        self.all.get(&key).is_none_or(|Queue { runs, .. }| {
            let waiting = runs.iter().skip(1).map(|run| run.bytes).fold(bytes, usize::saturating_add);
            runs.len() < most_runs && (runs.len() <= 1 || waiting <= WAITING_BYTES)
        })
    }

    /// Makes a queue and starts its thread, unless it has them.
    pub fn open(&mut self, key: Key) -> std::io::Result<()> {
        if let Entry::Vacant(place) = self.all.entry(key) {
            stop_at_exit();
            let builder = std::thread::Builder::new().name(format!("pjrt-run-{}", key.1)).stack_size(STACK_BYTES);
            builder.spawn(move || serve(key))?;
            place.insert(Queue { runs: VecDeque::new(), arrival: Arc::default() });
        }
        Ok(())
    }

    /// Adds a run to a queue that is open. The queue's thread is to be told through the result, with the lock released.
    pub fn push(&mut self, key: Key, run: Run) -> Option<Arc<Condvar>> {
        let queue = self.all.get_mut(&key)?;
        queue.runs.push_back(run);
        let arrival = (queue.runs.len() == 1).then(|| queue.arrival.clone());
        self.publish();
        arrival
    }

    /// The next run, for a thread that waits for one in flight, if it is short and surely comes before that one.
    pub fn take_over(&mut self, cancellation: impl FnOnce() -> Cancellation) -> Option<(Key, Started, Cancellation)> {
        let mut busy = self.all.iter_mut().filter(|(_, queue)| !queue.runs.is_empty());
        let ((&key, queue), None) = (busy.next()?, busy.next()) else { return None };
        let run = queue.runs.front_mut().filter(|run| run.may_be_taken_over())?;
        let cancellation = cancellation();
        Some((key, run.start(&cancellation)?, cancellation))
    }
}

/// The life of a queue's thread.
fn serve(key: Key) {
    let mut queues = lock();
    while let Some(queue) = queues.all.get_mut(&key) {
        let cancellation = Cancellation::new();
        let reserved = queue.runs.front().filter(|run| run.may_be_taken_over());
        let pause = reserved.and_then(|run| HEAD_START.checked_sub(run.arrival.elapsed()));
        if pause.is_none()
            && let Some(started) = queue.runs.front_mut().and_then(|run| run.start(&cancellation))
        {
            drop(queues);
            started.finish(key, &cancellation);
            queues = lock();
            continue;
        }
        let arrival = queue.arrival.clone();
        let waited;
        (queues, waited) =
            arrival.wait_timeout(queues, pause.unwrap_or(IDLE_TIME)).unwrap_or_else(PoisonError::into_inner);
        queues
            .all
            .retain(|own, queue| !(waited.timed_out() && pause.is_none() && *own == key && queue.runs.is_empty()));
    }
}

/// Fails the runs that a forked child has inherited. Those that nobody has asked about fail by themselves.
pub fn fail_inherited() {
    IN_FLIGHT.store(0, Relaxed);
    let inherited = SHARED.inherited().and_then(|shared| shared.queues.try_lock().ok());
    inherited.into_iter().for_each(|mut queues| queues.runs().for_each(|run| run.promise.settle_in_child()));
}

/// Nobody can use a result after the exit, and the libraries of handlers are about to be torn down. Windows
/// has ended the other threads by then, perhaps with a lock held, so there is nothing to wait for.
fn stop_at_exit() {
    extern "C" fn stop() {
        IS_EXITING.store(true, Relaxed);
        lock().runs().for_each(Run::abandon);
        await_all(IDLE_TIME);
    }
    static IS_REGISTERED: AtomicBool = AtomicBool::new(false);
    if cfg!(unix) && !IS_REGISTERED.swap(true, Relaxed) {
        // SAFETY: `stop` does not unwind, and may run on any thread.
        unsafe { libc::atexit(stop) };
    }
}
