//! Waits that Ctrl-C can end, and what becomes of the runs in flight then.
//!
//! An interrupt does not say whether the user wants a run stopped, or only the Python loop around it, whose state may be
//! the very results in flight. So a run stops once nobody holds its results or it has outlasted its
//! [grace](super::history::History::grace). A second interrupt stops it at once.

use std::sync::atomic::Ordering::Acquire;
use std::time::{Duration, Instant};

use pjrt_cpu::{Cancellation, Result};

use super::queue::{self, ENDED};
use super::watchdog::{self, TICK, Watch};
use crate::interpreter::{self, interrupted};
use crate::promise::Promise;

/// How often a thread that only waits looks for signals.
const WAITING_PERIOD: Duration = Duration::from_millis(25);
/// Likewise for one that runs a program. It needs the interpreter's lock, which a busy thread keeps for 5 ms.
const RUNNING_PERIOD: Duration = Duration::from_millis(100);

/// What lets Python's signal handlers stop a run on this thread.
pub fn cancellation_by_signals() -> Cancellation {
    if interpreter::is_main_thread() {
        Cancellation::attended(interpreter::handler_raises)
    } else {
        Cancellation::new()
    }
}

/// Makes a run with such a cancellation look for signals now and then.
pub fn keep_nudging(cancellation: &Cancellation) -> Watch {
    let (cancellation, period) = (cancellation.clone(), RUNNING_PERIOD.div_duration_f64(TICK) as u32);
    watchdog::watch(move |ticks| {
        if ticks % period == 0 {
            cancellation.nudge();
        }
        true
    })
}

/// Returns when more than so many runs have ended, or after a moment. The thread may do one itself meanwhile.
pub fn await_progress(ended: u64) {
    let mut queues = queue::lock();
    let is_current = ENDED.load(Acquire) == ended;
    match is_current.then(|| queues.take_over(cancellation_by_signals)).flatten() {
        Some((key, started, cancellation)) => {
            drop(queues);
            let _watch = interpreter::is_main_thread().then(|| keep_nudging(&cancellation));
            started.finish(key, &cancellation);
        }
        None => queue::await_end(queues, ended, WAITING_PERIOD),
    }
}

/// Waits until `is_over` says so, which only the end of a run can make it do. Fails if a signal handler raises.
pub fn wait_until(mut is_over: impl FnMut() -> bool) -> Result<()> {
    // An exception that was kept by an earlier call has been raised by now.
    interpreter::take_raised();
    let mut checked = Instant::now();
    loop {
        let ended = ENDED.load(Acquire);
        if is_over() {
            return Ok(());
        }
        await_progress(ended);
        let is_due = checked.elapsed() >= WAITING_PERIOD;
        if interpreter::has_raised() || is_due && interpreter::handler_raises() {
            interrupt();
            return Err(interrupted());
        }
        checked = if is_due { Instant::now() } else { checked };
    }
}

/// The outcome of a promise, unless the wait for it is interrupted.
pub fn wait(promise: &Promise) -> Result<()> {
    if promise.is_ours() {
        wait_until(|| promise.outcome().is_some())?;
    }
    promise.wait()
}

/// Notes that this thread has been interrupted while it waited.
pub fn interrupt() {
    let thread = std::thread::current().id();
    for (_, queue) in queue::lock().all.iter_mut().filter(|(key, _)| key.0.is_none_or(|own| own == thread)) {
        for run in &mut queue.runs {
            if std::mem::replace(&mut run.is_doubted, true) {
                run.abandon();
            }
        }
    }
    // The duty ends itself.
    std::mem::forget(watchdog::watch(|_| judge_doubted_runs()));
}

/// Tells whether any are left.
fn judge_doubted_runs() -> bool {
    let mut queues = queue::lock();
    for queue in queues.all.values_mut() {
        // Those behind an overdue run need its results, or are its like.
        let is_stuck = queue.runs.front().is_some_and(|first| first.is_doubted && first.is_overdue());
        let doubted = queue.runs.iter_mut().filter(|run| run.is_doubted);
        doubted.filter(|run| is_stuck || !run.is_wanted()).for_each(|run| run.abandon());
    }
    queues.runs().any(|run| run.is_doubted)
}
