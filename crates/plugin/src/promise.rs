//! Outcomes and arrays that may not be there yet.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use pjrt_c_api::PJRT_Error_Code;
use pjrt_cpu::kernels::base::Process;
use pjrt_cpu::{Array, Error, Result};

use crate::error::with_code;

type Callback = Box<dyn FnOnce(Result<()>) + Send>;

/// How some work ends.
#[derive(Default)]
pub struct Promise {
    outcome: OnceLock<Result<()>>,
    /// Locked while the outcome is set, so that no callback is missed.
    callbacks: Mutex<Vec<Callback>>,
    /// For the work of a thread of ours, the process that has that thread.
    keeper: Option<Process>,
}

pub fn lost_in_fork() -> Error {
    let message = "the run was under way when this process was forked, and goes on in the parent alone";
    with_code(PJRT_Error_Code::FAILED_PRECONDITION, message)
}

impl Promise {
    /// One that a thread of this process is to settle.
    pub fn of_this_process() -> Arc<Self> {
        Arc::new(Self { keeper: Some(Process::current()), ..Self::default() })
    }

    pub fn failed(error: Error) -> Arc<Self> {
        Arc::new(Self { outcome: Err(error).into(), ..Self::default() })
    }

    /// Whether the backend settles it, and not the client.
    pub fn is_ours(&self) -> bool {
        self.keeper.is_some()
    }

    pub fn outcome(&self) -> Option<Result<()>> {
        let is_orphan = || self.keeper.is_some_and(|keeper| !keeper.is_current());
        self.outcome.get().cloned().or_else(|| is_orphan().then(|| Err(lost_in_fork())))
    }

    /// Blocks with no regard for signals.
    pub fn wait(&self) -> Result<()> {
        self.outcome().unwrap_or_else(|| self.outcome.wait().clone())
    }

    /// Returns whether this was the first outcome.
    pub fn settle(&self, outcome: Result<()>) -> bool {
        let mut waiting = self.callbacks.lock().unwrap_or_else(PoisonError::into_inner);
        let is_first = self.outcome.set(outcome.clone()).is_ok();
        let callbacks = std::mem::take(&mut *waiting);
        drop(waiting);
        callbacks.into_iter().for_each(|callback| callback(outcome.clone()));
        is_first
    }

    /// Tells the callbacks that a forked child has inherited, unless the fork came as the parent was telling them.
    pub fn settle_in_child(&self) {
        if self.callbacks.try_lock().is_ok() {
            self.settle(Err(lost_in_fork()));
        }
    }

    /// Calls `callback` at once, or on the thread that settles the promise.
    pub fn on_ready(&self, callback: impl FnOnce(Result<()>) + Send + 'static) {
        if let Some(outcome) = self.outcome() {
            return callback(outcome);
        }
        let mut waiting = self.callbacks.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(outcome) = self.outcome() else { return waiting.push(Box::new(callback)) };
        drop(waiting);
        callback(outcome);
    }
}

/// An array that is there once its promise has succeeded.
pub struct Future {
    pub promise: Arc<Promise>,
    pub array: OnceLock<Array>,
}

impl Future {
    pub fn new(promise: &Arc<Promise>) -> Arc<Self> {
        Arc::new(Self { promise: promise.clone(), array: OnceLock::new() })
    }
}

/// The duty to supply an array outside any run. Those who wait for it get an error if this is dropped.
pub struct Pledge(Arc<Future>);

impl Pledge {
    pub fn new() -> Self {
        Self(Future::new(&Promise::of_this_process()))
    }

    pub fn content(&self) -> Content {
        Content::Later(self.0.clone())
    }

    pub fn fulfil(self, array: Result<Array>) {
        self.0.promise.settle(array.map(|array| _ = self.0.array.set(array)));
    }
}

impl Drop for Pledge {
    fn drop(&mut self) {
        if self.0.promise.outcome().is_none() {
            self.0.promise.settle(Err(Error::invalid("the buffer was given up before it got its contents")));
        }
        crate::dispatch::note_progress();
    }
}

/// What a buffer holds.
#[derive(Clone)]
pub enum Content {
    Ready(Array),
    /// It is still being computed, or that has failed, or nobody has looked since.
    Later(Arc<Future>),
}

impl Content {
    /// What to wait for, if anything.
    pub fn promise(&self) -> Option<&Arc<Promise>> {
        match self {
            Content::Ready(_) => None,
            Content::Later(future) => Some(&future.promise),
        }
    }

    /// Becomes [`Content::Ready`] if it can. The array is then exclusive unless another holds the future or the array.
    #[inline]
    pub fn refresh(&mut self) {
        if let Content::Later(future) = self
            && future.promise.outcome() == Some(Ok(()))
            && let Some(array) = future.array.get()
        {
            *self = Content::Ready(array.clone());
        }
    }

    /// The array, or the reason why there is none. Its promise has been settled.
    pub fn into_array(mut self) -> Result<Array> {
        self.refresh();
        match self {
            Content::Ready(array) => Ok(array),
            Content::Later(future) => future.promise.wait().and(Err(Error::internal("a run has left out a result"))),
        }
    }

    /// What `change` makes of the array, at once or when that is there.
    pub fn map(self, change: impl FnOnce(Array) -> Result<Array> + Send + 'static) -> Result<Self> {
        if let Content::Ready(array) = self {
            return change(array).map(Content::Ready);
        }
        let pledge = Pledge::new();
        let changed = pledge.content();
        self.then(|array| pledge.fulfil(array.and_then(change)));
        Ok(changed)
    }

    /// Calls `work` with the array or the error: at once, or on the thread that computes it.
    pub fn then(self, work: impl FnOnce(Result<Array>) + Send + 'static) {
        match self.promise().cloned() {
            Some(promise) => promise.on_ready(move |_| work(self.into_array())),
            None => work(self.into_array()),
        }
    }
}
