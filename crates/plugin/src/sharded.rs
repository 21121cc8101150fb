//! `ExecuteSharded`: a program for several devices, called for one device at a time.
//!
//! A device that exchanges nothing runs by itself. Otherwise each call returns buffers at once, and the call that
//! completes a round starts the run. The calls for one device join the rounds in their order.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use pjrt_cpu::ffi::UserData;
use pjrt_cpu::{Error, Result};

use crate::compile::Loaded;
use crate::device::Device;
use crate::dispatch::{self, Call, List, Results};
use crate::executable::Compiled;
use crate::host_callbacks::Callbacks;
use crate::promise::{Content, Future, Promise};

/// What a loaded executable keeps for such calls.
#[derive(Default)]
pub struct Sharded {
    /// Code that serves all devices at once cannot run for one.
    unmerged: OnceLock<Result<Arc<Compiled>>>,
    rounds: Mutex<VecDeque<Round>>,
}

/// The calls so far for one run, by local device.
struct Round {
    shares: Vec<Option<Share>>,
    callbacks: Callbacks,
}

struct Share {
    arguments: List<Option<Content>>,
    outcome: Outcome,
}

/// The results that a call has given out.
struct Outcome(Arc<Promise>, Vec<Arc<Future>>);

impl Drop for Outcome {
    fn drop(&mut self) {
        self.0.settle(Err(Error::invalid("the executable was destroyed before it was called on all its devices")));
        dispatch::note_progress();
    }
}

impl Outcome {
    fn settle(self, arrays: Result<Vec<pjrt_cpu::Array>>) {
        let set = |arrays: Vec<_>| self.1.iter().zip(arrays).for_each(|(future, array)| _ = future.array.set(array));
        self.0.settle(arrays.map(set));
    }
}

/// The executable of one of a program's devices, if that needs no other.
pub fn alone(loaded: &Loaded, device: &'static Device) -> Result<Option<Loaded>> {
    let compile = || loaded.compiled.executable.unmerged()?.map_or(Ok(loaded.compiled.clone()), Compiled::new);
    let compiled = loaded.sharded.unmerged.get_or_init(compile).clone()?;
    let place = loaded.place_of(device)?;
    Ok((!compiled.executable.outlook().communicates).then(|| loaded.only(place, compiled)))
}

/// Adds a device's call to the first round that lacks one.
///
/// # Safety
///
/// As for [`Call::dispatch`].
pub unsafe fn join(
    loaded: &Loaded,
    place: usize,
    arguments: List<Option<Content>>,
    user_data: &UserData,
    callbacks: Callbacks,
) -> Results {
    let (promise, count) = (Promise::of_this_process(), loaded.compiled.executable.results().len());
    let futures: Vec<_> = (0..count).map(|_| Future::new(&promise)).collect();
    let mut rounds = loaded.sharded.rounds.lock().unwrap_or_else(PoisonError::into_inner);
    let position = rounds.iter().position(|round| round.shares[place].is_none()).unwrap_or(rounds.len());
    if position == rounds.len() {
        rounds.push_back(Round {
            shares: loaded.numbers.iter().map(|_| None).collect(),
            callbacks: Callbacks::default(),
        });
    }
    rounds[position].callbacks.extend(callbacks);
    rounds[position].shares[place] = Some(Share { arguments, outcome: Outcome(promise.clone(), futures.clone()) });
    let complete = rounds.pop_front_if(|round| round.shares.iter().all(Option::is_some));
    drop(rounds);
    if let Some(round) = complete {
        // SAFETY: the caller's promise.
        unsafe { start(loaded, round, user_data.clone()) };
    }
    Results::Later(promise, futures)
}

unsafe fn start(loaded: &Loaded, round: Round, mut user_data: UserData) {
    let (arguments, outcomes): (Vec<_>, Vec<_>) =
        round.shares.into_iter().flatten().map(|share| (share.arguments, share.outcome)).unzip();
    if !round.callbacks.is_empty() {
        user_data.set_host(Arc::new(round.callbacks));
    }
    let (arguments, device) = (arguments.into_iter().flatten().collect(), loaded.local_devices[0].id);
    let mut call = Call { loaded, device, user_data: &user_data, donates: true, arguments };
    let settle = |arrays: Result<Vec<pjrt_cpu::Array>>| {
        let mut arrays = arrays.map(Vec::into_iter);
        for outcome in outcomes {
            let own = arrays.as_mut().map(|arrays| arrays.take(outcome.1.len()).collect());
            outcome.settle(own.map_err(|error| error.clone()));
        }
    };
    // SAFETY: the caller's promise.
    match unsafe { call.dispatch(|_| Ok(())) } {
        Ok(Results::Ready(arrays)) => settle(Ok(arrays)),
        Ok(Results::Later(promise, futures)) => promise.on_ready(|outcome| {
            settle(outcome.and_then(|()| futures.into_iter().map(|own| Content::Later(own).into_array()).collect()))
        }),
        Err(error) => settle(Err(error)),
    }
}
