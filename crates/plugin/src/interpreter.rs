//! Python's signal handlers, which run only when its main thread asks. A call that keeps that thread must ask for it.
//!
//! What a handler raises cannot cross the C API. It is kept, and Python raises it as soon as the call has returned. The
//! package gives the addresses of the interpreter's functions, so that the library itself needs no Python.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_ulong, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use pjrt_cpu::kernels::base::FloatMode;
use pjrt_cpu::{Error, ErrorKind};

pub type Object = *mut c_void;

/// The functions of Python's stable ABI, in the order of `_library.py`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Interpreter {
    thread_ident: unsafe extern "C" fn() -> c_ulong,
    take_lock: unsafe extern "C" fn() -> c_int,
    release_lock: unsafe extern "C" fn(c_int),
    check_signals: unsafe extern "C" fn() -> c_int,
    fetch_error: unsafe extern "C" fn(*mut Object, *mut Object, *mut Object),
    restore_error: unsafe extern "C" fn(Object, Object, Object),
    add_pending_call: unsafe extern "C" fn(unsafe extern "C" fn(*mut c_void) -> c_int, *mut c_void) -> c_int,
    call: unsafe extern "C" fn(Object, *const c_char, ...) -> Object,
    as_pointer: unsafe extern "C" fn(Object) -> *mut c_void,
    release: unsafe extern "C" fn(Object),
}

static INTERPRETER: OnceLock<Interpreter> = OnceLock::new();
static MAIN_THREAD: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// Whether an exception has been kept that the present call has not yet given way to.
    static HAS_RAISED: Cell<bool> = const { Cell::new(false) };
}

/// # Safety
///
/// The functions are those of the interpreter in this process.
pub unsafe fn attach(interpreter: Interpreter, main_thread: u64) {
    INTERPRETER.get_or_init(|| interpreter);
    MAIN_THREAD.store(main_thread as usize, Ordering::Relaxed);
}

/// The interpreter, if this is its main thread.
fn on_main_thread() -> Option<&'static Interpreter> {
    // SAFETY: the function needs no lock.
    INTERPRETER
        .get()
        .filter(|python| unsafe { (python.thread_ident)() } as usize == MAIN_THREAD.load(Ordering::Relaxed))
}

pub fn is_main_thread() -> bool {
    on_main_thread().is_some()
}

/// Runs the handlers of the signals that have come, and tells whether one has raised an exception.
pub fn handler_raises() -> bool {
    let Some(python) = on_main_thread() else { return false };
    let _mode = FloatMode::IEEE.enter();
    // SAFETY: the thread holds the interpreter's lock for both calls.
    unsafe {
        let state = (python.take_lock)();
        let raises = (python.check_signals)() != 0;
        if raises {
            python.keep_exception();
        }
        (python.release_lock)(state);
        raises
    }
}

/// Whether an exception has been kept during the present call.
pub fn has_raised() -> bool {
    HAS_RAISED.get()
}

/// As [`has_raised`], at the end of the call.
pub fn take_raised() -> bool {
    HAS_RAISED.take()
}

pub fn interrupted() -> Error {
    Error::new(ErrorKind::Cancelled, "the run was interrupted, as by Ctrl-C, and its results are lost")
}

/// Calls a Python function from an address to an address. `None` if it has raised an exception, which is kept.
///
/// # Safety
///
/// The function is alive, and raises only on the main thread.
pub unsafe fn call(function: Object, argument: *mut c_void) -> Option<*mut c_void> {
    let python = INTERPRETER.get()?;
    // SAFETY: the thread holds the interpreter's lock, and `n` stands for an argument of a pointer's size.
    unsafe {
        let state = (python.take_lock)();
        let result = (python.call)(function, c"n".as_ptr(), argument);
        let address = (!result.is_null()).then(|| (python.as_pointer)(result));
        if address.is_some() {
            (python.release)(result)
        } else {
            python.keep_exception()
        }
        (python.release_lock)(state);
        address
    }
}

impl Interpreter {
    /// # Safety
    ///
    /// The thread holds the interpreter's lock, and an exception is set.
    unsafe fn keep_exception(&self) {
        unsafe extern "C" fn raise(kept: *mut c_void) -> c_int {
            // SAFETY: the box below, in a call that Python makes once and with its lock held.
            unsafe {
                let (python, [kind, value, traceback]) = *Box::from_raw(kept.cast::<(Interpreter, [Object; 3])>());
                (python.restore_error)(kind, value, traceback);
            }
            -1
        }
        let [mut kind, mut value, mut traceback] = [null_mut(); 3];
        // SAFETY: the caller's promise.
        unsafe {
            (self.fetch_error)(&mut kind, &mut value, &mut traceback);
            let is_kept =
                (self.add_pending_call)(raise, Box::into_raw(Box::new((*self, [kind, value, traceback]))).cast()) == 0;
            HAS_RAISED.set(is_kept);
        }
    }
}
