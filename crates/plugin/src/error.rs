//! Errors as the C API sees them.

use std::ffi::{c_char, c_void};
use std::ptr::null_mut;

use pjrt_c_api::*;
use pjrt_cpu::{Error, ErrorKind};

use crate::boundary::{Shared, borrow, give, release};
use crate::string::{Terminated, span};

/// Newer clients read an error through the table that it starts with.
#[repr(C)]
pub struct Failure {
    table: &'static Shared<PJRT_Error_FunctionTable>,
    code: PJRT_Error_Code,
    message: Terminated,
}

handle!(PJRT_Error, Failure);

static TABLE: Shared<PJRT_Error_FunctionTable> = Shared(PJRT_Error_FunctionTable {
    struct_size: PJRT_Error_FunctionTable::STRUCT_SIZE,
    instance_size: size_of::<PJRT_Error>(),
    extension_start: null_mut(),
    destroy: Some(release),
    message: Some(message_of),
    get_code: Some(code_of),
    for_each_payload: Some(visit_no_payload),
});

/// An error for the caller to destroy.
#[cold]
pub fn export(error: Error) -> *mut PJRT_Error {
    give(Failure { table: &TABLE, code: code(&error), message: Terminated::new(error.message()) })
}

/// What a call has returned that is null or comes from [`export`].
///
/// # Safety
///
/// Nothing else destroys the error.
pub unsafe fn import(error: *mut PJRT_Error) -> Result<(), Error> {
    // SAFETY: the caller's promise.
    unsafe {
        let Ok(failure) = borrow(error) else { return Ok(()) };
        let (start, size) = failure.message.span();
        let imported = with_code(failure.code, String::from_utf8_lossy(crate::boundary::bytes(start, size)?));
        release(error);
        Err(imported)
    }
}

/// An error with a code that [`ErrorKind`] has no name for.
pub fn with_code(code: PJRT_Error_Code, message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Foreign(code.0 as i32), message)
}

/// What a client reports by a code and a message.
///
/// # Safety
///
/// The message has so many bytes.
pub unsafe fn outcome_of(code: PJRT_Error_Code, message: *const c_char, size: usize) -> Result<(), Error> {
    // SAFETY: the caller's promise.
    let message = || unsafe { crate::boundary::text(message, size) };
    if code == PJRT_Error_Code::OK { Ok(()) } else { Err(with_code(code, message()?)) }
}

fn code(error: &Error) -> PJRT_Error_Code {
    match error.kind() {
        ErrorKind::InvalidArgument => PJRT_Error_Code::INVALID_ARGUMENT,
        ErrorKind::Unimplemented => PJRT_Error_Code::UNIMPLEMENTED,
        ErrorKind::ResourceExhausted => PJRT_Error_Code::RESOURCE_EXHAUSTED,
        ErrorKind::Cancelled => PJRT_Error_Code::CANCELLED,
        ErrorKind::NotFound => PJRT_Error_Code::NOT_FOUND,
        ErrorKind::Foreign(code @ 1..=16) => PJRT_Error_Code(code as u32),
        // XLA's client aborts on a code that it does not know.
        ErrorKind::Foreign(_) => PJRT_Error_Code::UNKNOWN,
        _ => PJRT_Error_Code::INTERNAL,
    }
}

unsafe extern "C" fn message_of(error: *const PJRT_Error, start: *mut *const c_char, len: *mut usize) {
    // SAFETY: the contract.
    unsafe { (*start, *len) = borrow(error).map_or(span(c""), |failure| failure.message.span()) }
}

unsafe extern "C" fn code_of(error: *const PJRT_Error) -> PJRT_Error_Code {
    // SAFETY: the contract.
    unsafe { borrow(error) }.map_or(PJRT_Error_Code::OK, |failure| failure.code)
}

extern "C" fn visit_no_payload(_: *const PJRT_Error, _: PJRT_Error_PayloadVisitor, _: *mut c_void) {}

destructor!(PJRT_Error_Destroy_Args.error);
getter!(PJRT_Error_Message_Args.error, |failure, args| { (args.message, args.message_size) = failure.message.span() });
getter!(PJRT_Error_GetCode_Args.error, |failure, args| args.code = failure.code);
function!(PJRT_Error_ForEachPayload_Args, |_| Ok(()));
