//! The errors and futures with which a handler tells how it ended.

use std::ffi::CString;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use pjrt_c_api::{PJRT_Error_Code as Code, XLA_FFI_Error, XLA_FFI_Future};
use pjrt_cpu_ir::{Error, ErrorKind, Result};

/// What an `XLA_FFI_Error` points to.
pub(crate) struct Failure {
    pub(crate) code: Code,
    pub(crate) message: CString,
}

impl Failure {
    pub(crate) fn new(code: Code, message: impl Into<Vec<u8>>) -> Failure {
        let mut bytes = message.into();
        bytes.retain(|&byte| byte != 0);
        Failure { code, message: CString::new(bytes).unwrap_or_default() }
    }

    pub(crate) fn into_raw(self) -> *mut XLA_FFI_Error {
        Box::into_raw(Box::new(self)).cast()
    }

    /// Takes over an error, where null and the code `OK` mean success.
    ///
    /// # Safety
    ///
    /// `raw` is null, or comes from [`Failure::into_raw`] and is not used again.
    pub(crate) unsafe fn take(raw: *mut XLA_FFI_Error) -> Result<()> {
        if raw.is_null() {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        let failure = unsafe { Box::from_raw(raw.cast::<Failure>()) };
        match failure.code {
            Code::OK => Ok(()),
            code => Err(Error::new(ErrorKind::Foreign(code.0 as i32), failure.message.to_string_lossy())),
        }
    }
}

/// What an `XLA_FFI_Future` points to. The pointer stands for two references: one for the handler, which completes
/// the future, and one for the host, which waits for it.
#[derive(Default)]
pub(crate) struct Future {
    outcome: Mutex<Option<Result<()>>>,
    completed: Condvar,
}

impl Future {
    pub(crate) fn create() -> *mut XLA_FFI_Future {
        let future = Arc::new(Future::default());
        std::mem::forget(future.clone());
        Arc::into_raw(future).cast_mut().cast()
    }

    /// # Safety
    ///
    /// `raw` comes from [`Future::create`], and is completed only once.
    pub(crate) unsafe fn complete(raw: *mut XLA_FFI_Future, outcome: Result<()>) {
        // SAFETY: this takes the handler's reference.
        let future = unsafe { Arc::from_raw(raw.cast::<Future>()) };
        *future.outcome.lock().unwrap_or_else(PoisonError::into_inner) = Some(outcome);
        future.completed.notify_one();
    }

    /// # Safety
    ///
    /// `raw` comes from [`Future::create`], and is waited for only once.
    pub(crate) unsafe fn wait(raw: *mut XLA_FFI_Future) -> Result<()> {
        // SAFETY: this takes the host's reference.
        let future = unsafe { Arc::from_raw(raw.cast::<Future>()) };
        let mut outcome = future.outcome.lock().unwrap_or_else(PoisonError::into_inner);
        loop {
            match outcome.take() {
                Some(outcome) => return outcome,
                None => outcome = future.completed.wait(outcome).unwrap_or_else(PoisonError::into_inner),
            }
        }
    }
}
