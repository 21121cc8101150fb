//! The public face of the thread pool.

use std::fmt;
use std::sync::OnceLock;

use crate::pool::{Board, Pool, Run, Shares};
use crate::rehearsal::{self, Listener};
use crate::{FloatMode, PerProcess, SharedSlice, Streams, Target, Tasks};

/// More than any machine has, and few enough that a mistaken count does not exhaust the system.
const MAX_THREADS: usize = 1024;

/// The number of threads that can run at once, given the affinity mask and the cgroup quota.
pub fn default_thread_count() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// A set of threads, the caller's among them, that run numbered tasks.
///
/// The other threads start at first use, and again in a forked child. After a job they watch for
/// the next one for a moment, and then sleep.
pub struct Threads {
    count: usize,
    pool: PerProcess<Pool>,
    /// Takes the place of the pool in a rehearsal.
    listener: Option<Box<Listener>>,
    /// `None` for the host.
    target: Option<Target>,
    /// The caller alone on the same target, unless that is the host or this set is no larger.
    serial: Option<Box<Threads>>,
}

impl Threads {
    /// A set of `count` threads, counting the caller. The count is clamped to `1..=1024`.
    pub fn new(count: usize) -> Threads {
        Threads::of(count.clamp(1, MAX_THREADS))
    }

    const fn of(count: usize) -> Threads {
        Threads { count, pool: PerProcess::new(), listener: None, target: None, serial: None }
    }

    /// As many threads as `target` has. Kernels that run on them choose their blocks and tasks as they would there.
    pub fn for_target(target: Target) -> Threads {
        let mut threads = Threads::new(target.threads);
        threads.target = Some(target.with_threads(threads.count));
        threads.serial = (threads.count > 1).then(|| Box::new(Threads::for_target(target.with_threads(1))));
        threads
    }

    /// Cuts work as `count` threads would, but does it all on the calling thread, and tells `listener` where each job
    /// and task begins.
    #[doc(hidden)]
    pub fn rehearsing(count: usize, listener: Box<Listener>) -> Threads {
        Threads { listener: Some(listener), ..Threads::new(count) }
    }

    /// The calling thread alone.
    #[inline]
    pub fn single() -> &'static Threads {
        static SINGLE: Threads = Threads::of(1);
        &SINGLE
    }

    /// The calling thread alone, on the same target.
    #[inline]
    pub fn serial(&self) -> &Threads {
        if self.count == 1 { self } else { self.serial.as_deref().unwrap_or(Threads::single()) }
    }

    /// The machine to tune for, with this number of threads. It is the host unless [`Threads::for_target`] named another.
    #[inline]
    pub fn target(&self) -> Target {
        self.target.unwrap_or_else(|| Target::host().with_threads(self.count))
    }

    /// The number of threads, counting the caller.
    #[inline]
    pub fn count(&self) -> usize {
        self.count
    }

    /// Calls `work(task, worker)` once for each `task` in `0..tasks`, and waits for them all.
    ///
    /// `worker` is below both [`count`](Self::count) and `tasks`, and no two tasks of this call have
    /// the same one at the same time. Each thread starts on its own consecutive share of the tasks,
    /// in the caller's floating-point mode. Calls may overlap and nest, and then share the threads.
    /// A task's panic reaches the caller.
    #[inline]
    pub fn run(&self, tasks: usize, work: &(dyn Fn(usize, usize) + Sync)) {
        self.run_attending(tasks, work, &|| ());
    }

    /// As [`run`](Self::run) for tasks that may take long. The caller calls `attend` now and then while it waits.
    #[inline]
    pub fn run_attending(&self, tasks: usize, work: &(dyn Fn(usize, usize) + Sync), attend: &dyn Fn()) {
        let each = move |own: Tasks<'_>| {
            let worker = own.worker();
            own.for_each(|task| work(task, worker));
        };
        self.share_attending(tasks, &each, attend);
    }

    /// As [`run`](Self::run), with one call for each thread that takes part, so that it can keep state between its
    /// tasks. A task that no call takes from its iterator is not done.
    #[inline]
    pub fn share(&self, tasks: usize, work: &(dyn Fn(Tasks<'_>) + Sync)) {
        self.share_attending(tasks, work, &|| ());
    }

    #[inline]
    fn share_attending(&self, tasks: usize, work: &(dyn Fn(Tasks<'_>) + Sync), attend: &dyn Fn()) {
        if self.count > 1 && (2..=Shares::MAX_TASKS).contains(&tasks) {
            self.share_out(tasks, work, attend);
        } else {
            work(Tasks::alone(tasks));
        }
    }

    fn share_out(&self, tasks: usize, work: &(dyn Fn(Tasks<'_>) + Sync), attend: &dyn Fn()) {
        if let Some(listener) = &self.listener {
            return rehearsal::share(listener, tasks, work);
        }
        let seats = tasks.min(self.count);
        let shares = Shares::new(tasks, seats);
        self.board().run(seats, &|seat| work(shares.tasks(seat)), attend);
    }

    /// Calls `work(stream, step)` once for each step, after the earlier ones of its stream and those that it waits for.
    /// A thread calls `attend` now and then while it waits.
    pub fn run_streams(&self, streams: &Streams, work: &(dyn Fn(usize, usize) + Sync), attend: &(dyn Fn() + Sync)) {
        let seats = streams.count().min(self.count);
        if seats <= 1 {
            streams.run_alone(work);
        } else if let Some(listener) = &self.listener {
            rehearsal::streams(listener, streams, work);
        } else {
            let (board, run) = (self.board(), Run::new(streams));
            board.run(seats, &|seat| run.work(board, seat, work, attend), attend);
        }
    }

    /// Starts `work` on a thread that is idle, and does not wait for it. If there is none, the caller does the work.
    pub fn spawn(&self, work: impl FnOnce() + Send + 'static) {
        if self.count == 1 || self.listener.is_some() {
            return work();
        }
        let mode = FloatMode::current();
        let errand = Box::new(move || {
            let _mode = mode.enter();
            work();
        });
        self.board().try_send(errand).unwrap_or_else(|errand| errand());
    }

    /// As [`run`](Self::run) for tasks that can fail. Tasks that start after a failure are skipped.
    pub fn try_run<E: Send + Sync>(
        &self,
        tasks: usize,
        work: &(dyn Fn(usize, usize) -> Result<(), E> + Sync),
    ) -> Result<(), E> {
        let failure = OnceLock::new();
        self.run(tasks, &|task, worker| {
            if failure.get().is_none()
                && let Err(error) = work(task, worker)
            {
                failure.get_or_init(|| error);
            }
        });
        failure.into_inner().map_or(Ok(()), Err)
    }

    /// Calls `work(index, chunk)` for each chunk of `chunk_len` elements. The last may be shorter.
    pub fn for_each_chunk<T: Send>(&self, data: &mut [T], chunk_len: usize, work: impl Fn(usize, &mut [T]) + Sync) {
        let Ok(()) = self.try_for_each_chunk(data, chunk_len, |index, chunk| {
            work(index, chunk);
            Ok::<_, std::convert::Infallible>(())
        });
    }

    /// As [`for_each_chunk`](Self::for_each_chunk) for work that can fail.
    pub fn try_for_each_chunk<T: Send, E: Send + Sync>(
        &self,
        data: &mut [T],
        chunk_len: usize,
        work: impl Fn(usize, &mut [T]) -> Result<(), E> + Sync,
    ) -> Result<(), E> {
        let (len, chunk_len) = (data.len(), chunk_len.max(1));
        let shared = SharedSlice::new(data);
        self.try_run(len.div_ceil(chunk_len), &|index, _| {
            let start = index * chunk_len;
            // SAFETY: each index runs once, and the chunks do not overlap.
            work(index, unsafe { shared.part(start..start + chunk_len.min(len - start)) })
        })
    }

    fn board(&self) -> &Board {
        &self.pool.get_or_init(|| Pool::new(self.count - 1)).board
    }
}

impl Default for Threads {
    /// A set of [`default_thread_count`] threads.
    fn default() -> Threads {
        Threads::new(default_thread_count())
    }
}

impl fmt::Debug for Threads {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Threads").field("count", &self.count).finish_non_exhaustive()
    }
}
