//! Decides where a run takes place: on the calling thread, which has the lowest latency, or in a [queue].
//!
//! | run | place |
//! | --- | --- |
//! | has a Python callback or a handler with side effects, or the client is synchronous | the calling thread |
//! | exchanges anything with other processes | one queue for all such runs, which keeps them in the order of their calls |
//! | has an argument that is still being computed, has callbacks for `send` or `recv`, or is expected to be long | the queue |
//! | is expected to be short, and has no loop or branch | the calling thread |
//! | is expected to be short, but its data may make it long | the calling thread for a moment, and then anew in the queue |
//! | the same, but it could not start anew, for it overwrites an argument or calls a handler | the queue |

mod history;
mod queue;
mod waiting;
mod watchdog;

use std::sync::Arc;
use std::time::{Duration, Instant};

use pjrt_c_api::PJRT_Error_Code;
use pjrt_cpu::ffi::UserData;
use pjrt_cpu::{Argument, Array, Cancellation, Error, ErrorKind, Placement, Result};
use pjrt_cpu_cluster::Launch;
use smallvec::SmallVec;

use crate::compile::Loaded;
use crate::executable::Compiled;
use crate::interpreter::{self, interrupted};
use crate::promise::{Content, Future, Promise};
pub use history::History;
use queue::{Run, Work};
pub use queue::{await_all, fail_inherited, note_progress};
pub use waiting::{await_progress, interrupt, wait};

/// A shorter run would gain less from overlapping with its caller than it loses in the queue.
const SHORT_TIME: Duration = Duration::from_millis(1);
/// The same for a first run, by the plan's estimate.
const SHORT_CYCLES: u64 = 3_000_000;
/// A run of fewer cycles is surely short, and not worth reading the clock.
const TINY_CYCLES: u64 = 30_000;
/// A run that was taken for short leaves the calling thread after so many of the watchdog's ticks.
const TRIAL_TICKS: u32 = 2;
/// For a run that needs more memory, the call itself finds out whether there is that much, and fails if not.
const PROBED_BYTES: usize = 64 << 20;

/// Long enough that most runs allocate only their results.
pub type List<T> = SmallVec<[T; 8]>;

/// What a client's options say.
#[derive(Clone, Copy)]
pub struct Settings {
    pub is_asynchronous: bool,
    /// For each queue.
    pub most_in_flight: usize,
    /// So many devices have queues of their own, and further ones share those.
    pub threads: usize,
}

/// One call of an executable.
pub struct Call<'a> {
    pub loaded: &'a Loaded,
    /// The first device that it runs on.
    pub device: usize,
    pub user_data: &'a UserData,
    pub donates: bool,
    /// After a failure, those that are intact.
    pub arguments: List<Option<Content>>,
}

pub enum Results {
    Ready(Vec<Array>),
    Later(Arc<Promise>, Vec<Arc<Future>>),
}

fn explain_cancellation(error: Error) -> Error {
    let is_callbacks =
        error.kind() == ErrorKind::Foreign(PJRT_Error_Code::CANCELLED.0 as i32) && interpreter::has_raised();
    if error.kind() == ErrorKind::Cancelled || is_callbacks { interrupted() } else { error }
}

/// Runs a program on the devices of this process, by their numbers in it.
///
/// # Safety
///
/// As for [`Call::dispatch`]. The arguments own their memory.
#[inline]
unsafe fn run(
    compiled: &Compiled,
    devices: &[u32],
    launch: Option<Launch>,
    arguments: &mut [Argument],
    user_data: &UserData,
    cancellation: Option<&Cancellation>,
) -> Result<Vec<Array>> {
    let placement = Placement { devices, network: launch.as_ref().map(|launch| launch as _) };
    // SAFETY: the caller's promise.
    let outcome = unsafe { compiled.executable.run_placed(placement, arguments, user_data, cancellation) };
    launch.into_iter().for_each(|launch| launch.end(outcome.as_ref().err()));
    outcome
}

impl Call<'_> {
    /// Does the run or starts it. `before_queueing` may check and replace the arguments.
    ///
    /// # Safety
    ///
    /// The user data is what the program's handlers expect, and lives until the run has ended.
    pub unsafe fn dispatch(
        &mut self,
        before_queueing: impl FnOnce(&mut [Option<Content>]) -> Result<()>,
    ) -> Result<Results> {
        let (outlook, history) = (self.loaded.compiled.executable.outlook(), &self.loaded.compiled.history);
        let is_ready = self.arguments.iter().all(|argument| matches!(argument, Some(Content::Ready(_))));
        let is_predictable = !outlook.is_variable && !outlook.has_effects;
        // SAFETY: the caller's promise.
        unsafe {
            let crosses = self.loaded.route.is_some();
            if is_ready && is_predictable && !crosses && outlook.cycles < TINY_CYCLES {
                return self.run_here(None).map(Results::Ready);
            }
            if outlook.needs_caller || !self.loaded.settings.is_asynchronous {
                return self.run_attended();
            }
            // The client may answer a `recv` only after this call has returned.
            let may_stay = is_ready && !crosses && self.user_data.host().is_none();
            if may_stay && history.usual().map_or(outlook.cycles < SHORT_CYCLES, |time| time < SHORT_TIME) {
                if !outlook.is_variable {
                    return self.run_timed(None);
                }
                if let Some(outcome) = (!self.donates && !outlook.has_effects).then(|| self.try_here()).flatten() {
                    return outcome;
                }
            }
            before_queueing(&mut self.arguments)?;
            match self.has_memory().then(|| self.enqueue()).transpose()?.flatten() {
                Some(results) => Ok(results),
                None => self.run_attended(),
            }
        }
    }

    fn queue(&self) -> queue::Key {
        let own = (Some(std::thread::current().id()), self.device % self.loaded.settings.threads);
        if self.loaded.route.is_some() { (None, 0) } else { own }
    }

    fn launch(&self) -> Result<Option<Launch>> {
        self.loaded.route.as_ref().map(|(cluster, route)| cluster.launch(route)).transpose()
    }

    /// Runs it to its end on this thread, unless a signal handler raises.
    unsafe fn run_attended(&mut self) -> Result<Results> {
        for argument in self.arguments.iter_mut().flatten() {
            argument.promise().map(|promise| wait(promise)).transpose()?;
            argument.refresh();
        }
        if self.loaded.route.is_some() {
            let key = self.queue();
            waiting::wait_until(|| queue::lock().all.get(&key).is_none_or(|queue| queue.runs.is_empty()))?;
        }
        let cancellation = interpreter::is_main_thread().then(waiting::cancellation_by_signals);
        let _watch = cancellation.as_ref().map(waiting::keep_nudging);
        // SAFETY: as for `dispatch`.
        unsafe { self.run_timed(cancellation.as_ref()) }.map_err(explain_cancellation)
    }

    /// `None` if it has turned out to be long.
    unsafe fn try_here(&mut self) -> Option<Result<Results>> {
        let cancellation = Cancellation::new();
        let own = cancellation.clone();
        let _watch = watchdog::watch(move |ticks| {
            if ticks == TRIAL_TICKS {
                own.cancel();
            }
            true
        });
        // SAFETY: as for `dispatch`.
        let outcome = unsafe { self.run_timed(Some(&cancellation)) };
        Some(outcome).filter(|outcome| !outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Cancelled))
    }

    unsafe fn run_timed(&mut self, cancellation: Option<&Cancellation>) -> Result<Results> {
        let start = Instant::now();
        // SAFETY: as for `dispatch`.
        let outcome = unsafe { self.run_here(cancellation) };
        let history = &self.loaded.compiled.history;
        if outcome.is_ok() {
            history.record(start.elapsed())
        } else {
            history.record_at_least(start.elapsed())
        }
        outcome.map(Results::Ready)
    }

    /// The arguments are all ready.
    #[inline]
    unsafe fn run_here(&mut self, cancellation: Option<&Cancellation>) -> Result<Vec<Array>> {
        let (launch, mut arguments) = (self.launch()?, List::with_capacity(self.arguments.len()));
        for content in self.arguments.iter_mut().filter_map(Option::take) {
            // Some clients describe every argument as having one dimension.
            arguments.push(Argument::flat(content.into_array()?));
        }
        // SAFETY: as for `dispatch`.
        let outcome = unsafe {
            run(&self.loaded.compiled, &self.loaded.numbers, launch, &mut arguments, self.user_data, cancellation)
        };
        if outcome.is_err() {
            self.arguments = arguments.into_iter().map(|argument| argument.into_array().map(Content::Ready)).collect();
        }
        outcome
    }

    /// A client can make room and call again only if the call itself fails, with its donated arguments intact.
    fn has_memory(&self) -> bool {
        let stats = self.loaded.compiled.executable.memory_stats();
        let bytes = stats.result_bytes.saturating_sub(stats.alias_bytes).saturating_add(stats.temporary_bytes);
        let bytes = bytes / self.loaded.compiled.executable.device_count() * self.loaded.numbers.len();
        let mut untouched = Vec::<u8>::new();
        let fits = bytes < PROBED_BYTES || untouched.try_reserve_exact(bytes).is_ok();
        // The optimizer would drop an allocation that nothing uses.
        std::hint::black_box(&untouched);
        fits
    }

    /// `None` if the system will not start a thread for the queue.
    fn enqueue(&mut self) -> Result<Option<Results>> {
        let executable = &self.loaded.compiled.executable;
        let (key, devices) = (self.queue(), self.loaded.numbers.clone());
        let bytes = queue::ready_bytes(self.arguments.iter().flatten());
        // Only this thread adds to the queue, so the room stays.
        waiting::wait_until(|| queue::lock().admits(key, bytes, self.loaded.settings.most_in_flight))?;
        let mut queues = queue::lock();
        if queues.open(key).is_err() {
            return Ok(None);
        }
        let (launch, count) = (self.launch()?, executable.results().len() * devices.len());
        let arguments = self.arguments.iter_mut().filter_map(Option::take).collect();
        let work = Work {
            compiled: self.loaded.compiled.clone(),
            devices,
            launch,
            arguments,
            user_data: self.user_data.clone(),
        };
        let promise = Promise::of_this_process();
        let (run, futures) = Run::new(work, &promise, count);
        let arrival = queues.push(key, run);
        drop(queues);
        arrival.iter().for_each(|arrival| arrival.notify_one());
        Ok(Some(Results::Later(promise, futures)))
    }
}
