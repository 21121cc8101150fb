//! Keeps panics and deep recursion away from the host.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::{Error, Result};

/// What the compiler needs at most, for programs at the readers' limits on nesting.
const NEEDED_STACK: usize = 4 << 20;
const OWN_STACK: usize = 32 << 20;

/// Runs `work`, and turns a panic into an [`ErrorKind::Internal`](crate::ErrorKind::Internal).
#[inline]
pub fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::internal(format!("a bug in pjrt-rust-cpu: {}", message.unwrap_or("it panicked"))))
    })
}

/// As [`catch_panic`], on a thread of its own if the caller has little stack left.
pub(crate) fn with_room<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    if remaining_stack().is_some_and(|bytes| bytes >= NEEDED_STACK) {
        return catch_panic(work);
    }
    std::thread::scope(|scope| {
        let builder = std::thread::Builder::new().name("pjrt-compile".into()).stack_size(OWN_STACK);
        let thread = builder
            .spawn_scoped(scope, || catch_panic(work))
            .map_err(|error| Error::exhausted(format!("cannot start a thread to compile on: {error}")))?;
        thread.join().unwrap_or_else(|_| Err(Error::internal("the compiling thread died")))
    })
}

/// `None` also on a stack that is not the thread's own, such as a coroutine's.
fn remaining_stack() -> Option<usize> {
    thread_local! {
        static STACK: Option<(usize, usize)> = thread_stack();
    }
    let (lowest, size) = STACK.try_with(|stack| *stack).ok()??;
    let here = std::hint::black_box(&raw const size).addr();
    here.checked_sub(lowest).filter(|&remaining| remaining <= size)
}

/// The lowest address and the size of the calling thread's stack.
#[cfg(target_os = "linux")]
fn thread_stack() -> Option<(usize, usize)> {
    let mut attributes = std::mem::MaybeUninit::uninit();
    let (mut lowest, mut size) = (std::ptr::null_mut(), 0);
    // SAFETY: the attributes are read and destroyed only after they have been filled.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) != 0 {
            return None;
        }
        let status = libc::pthread_attr_getstack(attributes.as_ptr(), &mut lowest, &mut size);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
        (status == 0).then_some((lowest.addr(), size))
    }
}

#[cfg(target_os = "macos")]
fn thread_stack() -> Option<(usize, usize)> {
    // SAFETY: the calls only read the calling thread's own record.
    let (highest, size) = unsafe {
        (libc::pthread_get_stackaddr_np(libc::pthread_self()), libc::pthread_get_stacksize_np(libc::pthread_self()))
    };
    Some((highest.addr().checked_sub(size)?, size))
}

#[cfg(windows)]
fn thread_stack() -> Option<(usize, usize)> {
    let (mut lowest, mut highest) = (0, 0);
    // SAFETY: the call only writes the two numbers.
    unsafe { windows_sys::Win32::System::Threading::GetCurrentThreadStackLimits(&mut lowest, &mut highest) };
    Some((lowest, highest.checked_sub(lowest)?))
}

#[cfg(not(any(target_os = "linux", target_os = "macos", windows)))]
fn thread_stack() -> Option<(usize, usize)> {
    None
}
