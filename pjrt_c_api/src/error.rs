//! Errors and events.

use std::ffi::{c_char, c_void};

use crate::*;

/// Makes an error of the plugin from within a callback.
#[expect(non_camel_case_types, reason = "the type keeps its C name")]
pub type PJRT_CallbackError =
    Option<unsafe extern "C" fn(code: PJRT_Error_Code, message: *const c_char, message_size: usize) -> *mut PJRT_Error>;

/// Receives one key-value pair of an error.
#[expect(non_camel_case_types, reason = "the type keeps its C name")]
pub type PJRT_Error_PayloadVisitor = Option<
    unsafe extern "C" fn(
        key: *const c_char,
        key_size: usize,
        value: *const c_char,
        value_size: usize,
        user_arg: *mut c_void,
    ),
>;

/// Receives the outcome of an event, and owns the error.
#[expect(non_camel_case_types, reason = "the type keeps its C name")]
pub type PJRT_Event_OnReadyCallback = Option<unsafe extern "C" fn(error: *mut PJRT_Error, user_arg: *mut c_void)>;

/// The start of every error. A plugin keeps its own data after it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Error {
    /// The functions of this object, or null.
    pub vtable: *const PJRT_Error_FunctionTable,
}

/// Functions that read an error without the table of the plugin that made it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Error_FunctionTable {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The size of the start that all such objects share.
    pub instance_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// Frees the error.
    pub destroy: Option<unsafe extern "C" fn(error: *mut PJRT_Error)>,
    /// Reads the text.
    pub message:
        Option<unsafe extern "C" fn(error: *const PJRT_Error, message: *mut *const c_char, message_size: *mut usize)>,
    /// Reads the kind.
    pub get_code: Option<unsafe extern "C" fn(error: *const PJRT_Error) -> PJRT_Error_Code>,
    /// Visits the attached key-value pairs.
    pub for_each_payload: Option<
        unsafe extern "C" fn(error: *const PJRT_Error, visitor: PJRT_Error_PayloadVisitor, user_arg: *mut c_void),
    >,
}

/// Frees an error, which may be null.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Error_Destroy_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The error.
    pub error: *mut PJRT_Error,
}

/// Reads the text of an error.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Error_Message_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The error.
    pub error: *const PJRT_Error,
    /// Out: the message.
    pub message: *const c_char,
    /// Out: the length of `message`.
    pub message_size: usize,
}

/// Reads the kind of an error.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Error_GetCode_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The error.
    pub error: *const PJRT_Error,
    /// Out: the code.
    pub code: PJRT_Error_Code,
}

/// Visits the key-value pairs attached to an error.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Error_ForEachPayload_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The error.
    pub error: *const PJRT_Error,
    /// The visitor.
    pub visitor: PJRT_Error_PayloadVisitor,
    /// Passed to the callback as it is.
    pub user_arg: *mut c_void,
}

/// Makes an event that the caller completes later.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Event_Create_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// Out: the event.
    pub event: *mut PJRT_Event,
}

/// Completes an event made by the caller.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Event_Set_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The event.
    pub event: *mut PJRT_Event,
    /// The error code.
    pub error_code: PJRT_Error_Code,
    /// The error message.
    pub error_message: *const c_char,
    /// The length of `error_message`.
    pub error_message_size: usize,
}

/// Frees an event. Its callbacks still run.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Event_Destroy_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The event.
    pub event: *mut PJRT_Event,
}

/// Tells whether an event is complete.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Event_IsReady_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The event.
    pub event: *mut PJRT_Event,
    /// Out: whether the event is complete.
    pub is_ready: bool,
}

/// Returns the error of a complete event.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Event_Error_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The event.
    pub event: *mut PJRT_Event,
}

/// Waits for an event and returns its error.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Event_Await_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The event.
    pub event: *mut PJRT_Event,
}

/// Has a function called once an event is complete.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Event_OnReady_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The event.
    pub event: *mut PJRT_Event,
    /// The callback.
    pub callback: PJRT_Event_OnReadyCallback,
    /// Passed to the callback as it is.
    pub user_arg: *mut c_void,
}

sized! {
    PJRT_Error_FunctionTable: for_each_payload,
    PJRT_Error_Destroy_Args: error,
    PJRT_Error_Message_Args: message_size,
    PJRT_Error_GetCode_Args: code,
    PJRT_Error_ForEachPayload_Args: user_arg,
    PJRT_Event_Create_Args: event,
    PJRT_Event_Set_Args: error_message_size,
    PJRT_Event_Destroy_Args: event,
    PJRT_Event_IsReady_Args: is_ready,
    PJRT_Event_Error_Args: event,
    PJRT_Event_Await_Args: event,
    PJRT_Event_OnReady_Args: user_arg,
}
