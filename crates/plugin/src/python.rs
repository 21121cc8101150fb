//! What the Python package needs beyond the C API: a handler's other stages, Python callbacks, Ctrl-C and forks.
//!
//! A function that can fail returns 1, and writes a C string into the `capacity` bytes at `message`.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::time::Duration;

use pjrt_c_api::*;
use pjrt_cpu::ffi::{self, Handlers};
use pjrt_cpu::{Error, Result, catch_panic};

use crate::boundary::list_mut;
use crate::extension::ffi::FIRST_USER_DATA;
use crate::interpreter::{self, Interpreter, Object};
use crate::string::span;
use crate::{delegate, dispatch};

/// A fork waits so long for the runs in flight, so that the child has their results.
const FORK_PATIENCE: Duration = Duration::from_secs(2);

/// The Python functions that serve as handlers.
static FUNCTIONS: [AtomicPtr<c_void>; 6] = [const { AtomicPtr::new(null_mut()) }; 6];

/// Names the interpreter and its main thread, at the start and in a forked child.
///
/// # Safety
///
/// As for [`interpreter::attach`].
#[unsafe(no_mangle)]
unsafe extern "C" fn pjrt_rust_cpu_attach(interpreter: &Interpreter, main_thread: u64) {
    // SAFETY: the caller's promise.
    unsafe { interpreter::attach(*interpreter, main_thread) };
    dispatch::fail_inherited();
}

#[unsafe(no_mangle)]
extern "C" fn pjrt_rust_cpu_before_fork() {
    dispatch::await_all(FORK_PATIENCE);
}

/// See [`pjrt_cpu_cluster::leave`].
#[unsafe(no_mangle)]
extern "C" fn pjrt_rust_cpu_leave_job() {
    pjrt_cpu_cluster::leave();
}

/// See [`dispatch::await_progress`].
#[unsafe(no_mangle)]
extern "C" fn pjrt_rust_cpu_await_progress(ended: u64) {
    dispatch::await_progress(ended);
}

/// See [`dispatch::interrupt`].
#[unsafe(no_mangle)]
extern "C" fn pjrt_rust_cpu_interrupt() {
    dispatch::interrupt();
}

/// A handler that calls a Python function with the address of its frame, for the address of an error. Null if there are
/// too many. A callback of `ctypes` would not do: a signal's exception can come before its first line, and is swallowed.
///
/// # Safety
///
/// As for [`interpreter::call`], for good.
#[unsafe(no_mangle)]
unsafe extern "C" fn pjrt_rust_cpu_python_handler(function: Object) -> Option<XLA_FFI_Handler> {
    unsafe extern "C" fn handler<const NUMBER: usize>(frame: *mut XLA_FFI_CallFrame) -> *mut XLA_FFI_Error {
        // SAFETY: the promise of whoever gave the function, and the frame is our host's.
        unsafe {
            interpreter::call(FUNCTIONS[NUMBER].load(Ordering::Acquire), frame.cast())
                .map_or_else(|| interruption(frame), <*mut _>::cast)
        }
    }
    let claim = |slot: &AtomicPtr<c_void>| {
        slot.compare_exchange(null_mut(), function, Ordering::Release, Ordering::Relaxed).is_ok()
    };
    let handlers: [XLA_FFI_Handler; 6] =
        [handler::<0>, handler::<1>, handler::<2>, handler::<3>, handler::<4>, handler::<5>];
    FUNCTIONS.iter().position(claim).map(|number| handlers[number])
}

/// # Safety
///
/// The frame is that of a handler which is running.
unsafe fn interruption(frame: *mut XLA_FFI_CallFrame) -> *mut XLA_FFI_Error {
    let message = c"a Python callback was interrupted".as_ptr();
    let mut args = XLA_FFI_Error_Create_Args { message, errc: PJRT_Error_Code::CANCELLED, ..Versioned::new() };
    // SAFETY: the caller's promise.
    unsafe { (*(*frame).api).XLA_FFI_Error_Create.map_or(null_mut(), |create| create(&raw mut args)) }
}

/// Registers the instantiate, prepare, initialize and execute stages of a target. Only the last is required.
///
/// # Safety
///
/// `name` is a C string, the handlers keep to the XLA FFI and stay loaded, and `message` has `capacity` bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn pjrt_rust_cpu_register_handler(
    name: *const c_char,
    &[instantiate, prepare, initialize, execute]: &[Option<XLA_FFI_Handler>; 4],
    message: *mut u8,
    capacity: usize,
) -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        report(message, capacity, || {
            let name = CStr::from_ptr(name).to_string_lossy();
            let execute = execute.ok_or_else(|| Error::invalid("it has no execute stage"))?;
            if let Some(plugin) = delegate::chosen()? {
                offer_to_delegate(&*plugin.raw_api(), &name, execute);
                return Ok(());
            }
            ffi::register_handler(&name, "cpu", Handlers { instantiate, prepare, initialize, execute })
        })
    }
}

/// Registers a type of state, and writes its id if that is still zero.
///
/// # Safety
///
/// `name` is a C string, the type's deleter stays loaded, and `message` has `capacity` bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn pjrt_rust_cpu_register_type(
    name: *const c_char,
    id: &mut XLA_FFI_TypeId,
    info: Option<&XLA_FFI_TypeInfo>,
    message: *mut u8,
    capacity: usize,
) -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        report(message, capacity, || {
            let deleter = info.and_then(|info| info.deleter);
            id.type_id = ffi::register_type(&CStr::from_ptr(name).to_string_lossy(), id.type_id, deleter);
            Ok(())
        })
    }
}

/// Names a folder of Python packages, in which `PJRT_RUST_CPU_DELEGATE` may find a wheel.
///
/// # Safety
///
/// `folder` is a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn pjrt_rust_cpu_search_in(folder: *const c_char) {
    // SAFETY: the caller's promise.
    delegate::search_in(unsafe { CStr::from_ptr(folder) }.to_string_lossy().into_owned().into());
}

/// Sets whether this thread's views of host memory are copies instead.
#[unsafe(no_mangle)]
extern "C" fn pjrt_rust_cpu_copy_views(copies: bool) {
    crate::transfer::COPIES_VIEWS.set(copies);
}

/// The first user data of the run that made this frame, or null.
///
/// # Safety
///
/// The frame is that of a handler which is running.
#[unsafe(no_mangle)]
unsafe extern "C" fn pjrt_rust_cpu_first_user_data(frame: &XLA_FFI_CallFrame) -> *mut c_void {
    let api = ffi::api();
    let (Some(get), Some(destroy)) = (api.XLA_FFI_InvokeContext_Get, api.XLA_FFI_Error_Destroy) else {
        return null_mut();
    };
    if !std::ptr::eq(frame.api, api) {
        return null_mut();
    }
    let mut id = XLA_FFI_TypeId { type_id: FIRST_USER_DATA };
    let mut args = XLA_FFI_InvokeContext_Get_Args { ctx: frame.ctx, type_id: &raw mut id, ..Versioned::new() };
    // SAFETY: the context is our host's, and alive.
    unsafe {
        let error = get(&raw mut args);
        if !error.is_null() {
            destroy(&mut XLA_FFI_Error_Destroy_Args { error, ..Versioned::new() });
        }
    }
    args.data
}

/// If the delegate will not have the handler, that shows when a program calls it, and other programs still run.
unsafe fn offer_to_delegate(api: &PJRT_Api, name: &str, execute: XLA_FFI_Handler) {
    let mut args = PJRT_FFI_Register_Handler_Args { handler: execute as *mut c_void, ..Versioned::new() };
    (args.target_name, args.target_name_size) = (name.as_ptr().cast(), name.len());
    (args.platform_name, args.platform_name_size) = span(c"Host");
    // SAFETY: the chain and the functions are those of a loaded plugin, and sizes are checked before fields are read.
    unsafe {
        let mut chain = std::iter::successors(api.extension_start.as_ref(), |link| link.next.as_ref());
        let found = chain.find(|link| link.r#type == PJRT_Extension_Type::FFI);
        let whole = found.filter(|link| link.struct_size >= size_of::<PJRT_FFI_Extension>());
        let register = whole.and_then(|link| (*std::ptr::from_ref(link).cast::<PJRT_FFI_Extension>()).register_handler);
        if let (Some(register), Some(destroy)) = (register, api.PJRT_Error_Destroy) {
            destroy(&mut PJRT_Error_Destroy_Args { error: register(&raw mut args), ..Versioned::new() });
        }
    }
}

unsafe fn report(message: *mut u8, capacity: usize, work: impl FnOnce() -> Result<()>) -> c_int {
    let Err(error) = catch_panic(work) else { return 0 };
    // SAFETY: `message` has `capacity` bytes.
    if let Ok([room @ .., last]) = unsafe { list_mut(message, capacity) } {
        room.iter_mut().zip(error.message().bytes().chain([0])).for_each(|(slot, byte)| *slot = byte);
        *last = 0;
    }
    1
}
