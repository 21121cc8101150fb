//! Events. Those that are complete from the start are one static object.

use std::ptr::null_mut;
use std::sync::Arc;

use pjrt_c_api::*;
use pjrt_cpu::{Error, Result};

use crate::boundary::{Shared, give, lend, release};
use crate::dispatch;
use crate::error::{export, outcome_of, with_code};
use crate::promise::Promise;

/// `None` has succeeded already.
pub struct Event(Option<Arc<Promise>>);

handle!(PJRT_Event, Event);

static READY: Event = Event(None);

/// An event that has succeeded.
pub fn ready() -> *mut PJRT_Event {
    lend(&READY)
}

/// An event that has failed.
pub fn failed(error: Error) -> *mut PJRT_Event {
    of(Promise::failed(error))
}

/// An event that ends as a promise does.
pub fn of(promise: Arc<Promise>) -> *mut PJRT_Event {
    give(Event(Some(promise)))
}

/// Makes an event succeed when it is dropped.
#[derive(Default)]
pub struct Trigger(Arc<Promise>);

impl Trigger {
    pub fn event(&self) -> Event {
        Event(Some(self.0.clone()))
    }
}

impl Drop for Trigger {
    fn drop(&mut self) {
        self.0.settle(Ok(()));
    }
}

impl Event {
    fn wait(&self) -> Result<()> {
        self.0.as_ref().map_or(Ok(()), |promise| dispatch::wait(promise))
    }
}

function!(PJRT_Event_Create_Args, |args| {
    args.event = give(Event(Some(Arc::default())));
    Ok(())
});

method!(PJRT_Event_Set_Args.event, |event, args| {
    // SAFETY: the contract.
    let outcome = unsafe { outcome_of(args.error_code, args.error_message, args.error_message_size) };
    // A callback or a waiter may destroy the event, so keep the promise alive.
    if event.0.clone().is_some_and(|promise| promise.settle(outcome)) {
        return Ok(());
    }
    Err(with_code(PJRT_Error_Code::FAILED_PRECONDITION, "the event is already complete"))
});

function!(PJRT_Event_Destroy_Args, |args| {
    if args.event != ready() {
        // SAFETY: every other event is boxed, and the caller gives it up.
        unsafe { release(args.event) };
    }
    Ok(())
});

getter!(PJRT_Event_IsReady_Args.event, |event, args| {
    args.is_ready = event.0.as_ref().is_none_or(|promise| promise.outcome().is_some())
});
method!(PJRT_Event_Error_Args.event, |event, _| event.wait());
method!(PJRT_Event_Await_Args.event, |event, _| event.wait());

method!(PJRT_Event_OnReady_Args.event, |event, args| {
    let callback = Shared((args.callback.ok_or_else(|| Error::invalid("the callback is null"))?, args.user_arg));
    let notify = move |outcome: Result<()>| {
        let (function, user_arg) = callback.into_inner();
        // SAFETY: the client gave us this function to call once, with this argument.
        unsafe { function(outcome.map_or_else(export, |()| null_mut()), user_arg) }
    };
    match event.0.clone() {
        Some(promise) => promise.on_ready(notify),
        None => notify(Ok(())),
    }
    Ok(())
});
