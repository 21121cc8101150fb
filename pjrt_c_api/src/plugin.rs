//! Setting up a plugin, and the options and services that a client is made with.

use std::ffi::{c_char, c_void};

use crate::*;

/// The value of a [`PJRT_NamedValue`].
#[repr(C)]
#[derive(Clone, Copy)]
pub union PJRT_NamedValue_Value {
    /// A string.
    pub string_value: *const c_char,
    /// An integer.
    pub int64_value: i64,
    /// A list of integers.
    pub int64_array_value: *const i64,
    /// A float.
    pub float_value: f32,
    /// A boolean.
    pub bool_value: bool,
}

/// An option or an attribute.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_NamedValue {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The name.
    pub name: *const c_char,
    /// The length of `name`.
    pub name_size: usize,
    /// Which member of `value` is in use.
    pub r#type: PJRT_NamedValue_Type,
    /// The value.
    pub value: PJRT_NamedValue_Value,
    /// The length of a string or a list.
    pub value_size: usize,
}

/// Prepares the plugin. It may be called more than once.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Plugin_Initialize_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
}

/// Lists facts about the plugin, which live as long as the process.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Plugin_Attributes_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// Out: the attributes.
    pub attributes: *const PJRT_NamedValue,
    /// Out: the number of attributes.
    pub num_attributes: usize,
}

/// Waits for a key in the store that the processes share.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_KeyValueGetCallback_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The key.
    pub key: *const c_char,
    /// The length of `key`.
    pub key_size: usize,
    /// The timeout in ms.
    pub timeout_in_ms: i32,
    /// Makes the error that the callback returns.
    pub callback_error: *mut PJRT_CallbackError,
    /// Passed to the callback as it is.
    pub user_arg: *mut c_void,
    /// Out: the value.
    pub value: *mut c_char,
    /// Out: the length of `value`.
    pub value_size: usize,
    /// Out: frees `value`.
    pub value_deleter_callback: Option<unsafe extern "C" fn(value: *mut c_char)>,
}

/// Reads a key of the shared store without waiting.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_KeyValueTryGetCallback_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The key.
    pub key: *const c_char,
    /// The length of `key`.
    pub key_size: usize,
    /// Makes the error that the callback returns.
    pub callback_error: *mut PJRT_CallbackError,
    /// Passed to the callback as it is.
    pub user_arg: *mut c_void,
    /// Out: the value.
    pub value: *mut c_char,
    /// Out: the length of `value`.
    pub value_size: usize,
    /// Out: frees `value`.
    pub value_deleter_callback: Option<unsafe extern "C" fn(value: *mut c_char)>,
}

/// Writes a key of the shared store.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_KeyValuePutCallback_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The key.
    pub key: *const c_char,
    /// The length of `key`.
    pub key_size: usize,
    /// The value.
    pub value: *const c_char,
    /// The length of `value`.
    pub value_size: usize,
    /// Makes the error that the callback returns.
    pub callback_error: *mut PJRT_CallbackError,
    /// Passed to the callback as it is.
    pub user_arg: *mut c_void,
}

/// The state of one process of a distributed job.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_ProcessInfo {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The task id.
    pub task_id: i32,
    /// The incarnation id.
    pub incarnation_id: u64,
    /// The state.
    pub state: PJRT_ProcessState,
    /// The error code.
    pub error_code: i32,
    /// The error message.
    pub error_message: *const c_char,
    /// The length of `error_message`.
    pub error_message_size: usize,
}

sized! {
    PJRT_NamedValue: value_size,
    PJRT_Plugin_Initialize_Args: extension_start,
    PJRT_Plugin_Attributes_Args: num_attributes,
    PJRT_KeyValueGetCallback_Args: value_deleter_callback,
    PJRT_KeyValueTryGetCallback_Args: value_deleter_callback,
    PJRT_KeyValuePutCallback_Args: user_arg,
    PJRT_ProcessInfo: error_message_size,
}
