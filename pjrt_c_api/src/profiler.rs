//! The profiler extension.
#![expect(non_camel_case_types, reason = "the types keep their C names")]

use std::ffi::{c_char, c_void};

use crate::*;

/// Lets a client's profiler collect the plugin's events.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Profiler_Extension {
    /// The link in the chain of extensions.
    pub base: PJRT_Extension_Base,
    /// The profiler's functions.
    pub profiler_api: *mut PLUGIN_Profiler_Api,
    /// Only used where the extension is attached to a call's arguments.
    pub traceme_context_id: i64,
}

/// A profiling session.
pub struct PLUGIN_Profiler {
    _private: [u8; 0],
}

/// A failure of the profiler.
pub struct PLUGIN_Profiler_Error {
    _private: [u8; 0],
}

/// A function of the profiler. Callers may leave the `struct_size` of its arguments unset.
pub type PLUGIN_Profiler_Function<A> = Option<unsafe extern "C" fn(args: *mut A) -> *mut PLUGIN_Profiler_Error>;

/// The profiler's functions, up to those that every client uses. Older clients demand exactly this size.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PLUGIN_Profiler_Api {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// Null.
    pub reserved: *mut c_void,
    /// Frees an error.
    pub error_destroy: Option<unsafe extern "C" fn(args: *mut c_void)>,
    /// Gives an error's message.
    pub error_message: Option<unsafe extern "C" fn(args: *mut c_void)>,
    /// Gives an error's code.
    pub error_get_code: PLUGIN_Profiler_Function<c_void>,
    /// Makes a session.
    pub create: PLUGIN_Profiler_Function<PLUGIN_Profiler_Create_Args>,
    /// Frees a session.
    pub destroy: PLUGIN_Profiler_Function<PLUGIN_Profiler_Args>,
    /// Begins to record.
    pub start: PLUGIN_Profiler_Function<PLUGIN_Profiler_Args>,
    /// Ends that.
    pub stop: PLUGIN_Profiler_Function<PLUGIN_Profiler_Args>,
    /// Gives what was recorded, as a serialized `XSpace`.
    pub collect_data: PLUGIN_Profiler_Function<PLUGIN_Profiler_CollectData_Args>,
}

/// Makes a profiling session.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PLUGIN_Profiler_Create_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// A serialized `ProfileOptions`.
    pub options: *const c_char,
    /// The length of `options`.
    pub options_size: usize,
    /// Out: the session.
    pub profiler: *mut PLUGIN_Profiler,
}

/// Starts, stops or frees a profiling session.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PLUGIN_Profiler_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The session.
    pub profiler: *mut PLUGIN_Profiler,
}

/// Gives what a session has recorded.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PLUGIN_Profiler_CollectData_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The session.
    pub profiler: *mut PLUGIN_Profiler,
    /// If null, it is set to bytes that the session owns. Otherwise they are copied here.
    pub buffer: *mut u8,
    /// Out: the number of those bytes.
    pub buffer_size_in_bytes: usize,
}

sized! {
    PLUGIN_Profiler_Api: collect_data,
}
