//! Calls through a plugin's table, and the C conventions around them.

use std::ffi::c_char;

use pjrt_c_api::*;

use crate::{Error, ErrorCode, Result};

/// Calls a function of the plugin with the given fields, the rest zero, and returns the filled-in arguments.
///
/// It must stand in an `unsafe` block, whose author vouches for the pointers among the fields.
macro_rules! call {
    ($api:expr, $function:ident, $args:ident { $($field:ident $(: $value:expr)?),* $(,)? }) => {
        $api.call(
            stringify!($function),
            $api.table().$function,
            pjrt_c_api::$args { $($field $(: $value)?,)* ..pjrt_c_api::Versioned::new() },
        )
    };
}

/// A copy of a plugin's table, in which the functions that an older plugin lacks are null.
pub(crate) struct Api(PJRT_Api);

// SAFETY: the table never changes, and PJRT's functions may be called from any thread.
unsafe impl Send for Api {}
// SAFETY: as for `Send`.
unsafe impl Sync for Api {}

impl Api {
    /// # Safety
    ///
    /// `raw` points to the table of a plugin that stays loaded for good.
    pub(crate) unsafe fn copy_from(raw: *const PJRT_Api) -> Api {
        let mut table = PJRT_Api::new();
        // SAFETY: the plugin's table has `struct_size` bytes, and ours has `STRUCT_SIZE`.
        unsafe {
            let size = raw.cast::<usize>().read().min(PJRT_Api::STRUCT_SIZE);
            raw.cast::<u8>().copy_to_nonoverlapping((&raw mut table).cast(), size);
        }
        Api(table)
    }

    pub(crate) fn table(&self) -> &PJRT_Api {
        &self.0
    }

    /// # Safety
    ///
    /// `function` comes from this table, and `args` meets its requirements.
    pub(crate) unsafe fn call<A>(&self, name: &str, function: PJRT_Function<A>, mut args: A) -> Result<A> {
        let function = function.ok_or_else(|| Error::Unsupported(name.to_owned()))?;
        // SAFETY: the caller vouches for the arguments, and the error is ours.
        unsafe {
            let error = function(&mut args);
            if error.is_null() { Ok(args) } else { Err(self.take_error(error)) }
        }
    }

    /// Waits for an event, if there is one, and destroys it.
    ///
    /// # Safety
    ///
    /// `event` is null or an event of this plugin that the caller owns.
    pub(crate) unsafe fn finish(&self, event: *mut PJRT_Event) -> Result<()> {
        if event.is_null() {
            return Ok(());
        }
        // SAFETY: the event lives until the second call.
        unsafe {
            let outcome = call!(self, PJRT_Event_Await, PJRT_Event_Await_Args { event });
            let destroyed = call!(self, PJRT_Event_Destroy, PJRT_Event_Destroy_Args { event });
            outcome.and(destroyed).map(drop)
        }
    }

    unsafe fn take_error(&self, error: *mut PJRT_Error) -> Error {
        let mut text = PJRT_Error_Message_Args { error, ..Versioned::new() };
        let mut kind = PJRT_Error_GetCode_Args { error, code: ErrorCode::UNKNOWN, ..Versioned::new() };
        // SAFETY: the error is this plugin's, and its text is copied before it is destroyed.
        unsafe {
            if let Some(read) = self.0.PJRT_Error_Message {
                read(&mut text);
            }
            let message = string(text.message, text.message_size);
            let nested = self.0.PJRT_Error_GetCode.map_or(std::ptr::null_mut(), |read| read(&mut kind));
            if let Some(destroy) = self.0.PJRT_Error_Destroy {
                for error in [error, nested].into_iter().filter(|error| !error.is_null()) {
                    destroy(&mut PJRT_Error_Destroy_Args { error, ..Versioned::new() });
                }
            }
            Error::Plugin { code: kind.code, message }
        }
    }
}

/// # Safety
///
/// `data` is null, or points to `len` values that outlive the slice.
pub(crate) unsafe fn slice<'a, T>(data: *const T, len: usize) -> &'a [T] {
    // SAFETY: the caller's promise.
    if data.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(data, len) } }
}

/// # Safety
///
/// `data` is null, or points to `len` bytes.
pub(crate) unsafe fn string(data: *const c_char, len: usize) -> String {
    // SAFETY: the caller's promise.
    String::from_utf8_lossy(unsafe { slice(data.cast(), len) }).into_owned()
}

/// A pointer to an object of a plugin.
pub(crate) struct Handle<T>(pub(crate) *mut T);

// SAFETY: PJRT's clients, devices, buffers and executables may be used from several threads at once.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as for `Send`.
unsafe impl<T> Sync for Handle<T> {}
