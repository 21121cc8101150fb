//! The profiler extension, through which `jax.profiler.trace` gets the time of each thunk.

use std::ptr::null_mut;
use std::sync::Arc;
use std::time::SystemTime;

use pjrt_c_api::*;
use pjrt_cpu::Profile;
use prost::Message;

use crate::boundary::Shared;
use crate::xspace;

/// None of the functions can fail, so those that read errors are never needed.
pub static API: Shared<PLUGIN_Profiler_Api> = Shared(PLUGIN_Profiler_Api {
    struct_size: PLUGIN_Profiler_Api::STRUCT_SIZE,
    reserved: null_mut(),
    error_destroy: Some(ignore),
    error_message: Some(ignore),
    error_get_code: None,
    create: Some(create),
    destroy: Some(destroy),
    start: Some(start),
    stop: Some(stop),
    collect_data: Some(collect_data),
});

#[derive(Default)]
struct Session {
    /// With the time at which it began.
    profile: Option<(Arc<Profile>, SystemTime)>,
    is_started: bool,
    /// What was last collected.
    encoded: Vec<u8>,
}

impl Session {
    fn stop(&mut self) {
        if std::mem::take(&mut self.is_started) {
            Profile::watch_all(None);
        }
    }
}

// XLA leaves `struct_size` unset in the arguments of these functions, so they cannot go through the usual boundary.

extern "C" fn ignore(_: *mut std::ffi::c_void) {}

unsafe extern "C" fn create(args: *mut PLUGIN_Profiler_Create_Args) -> *mut PLUGIN_Profiler_Error {
    // SAFETY: the contract.
    unsafe { (*args).profiler = Box::into_raw(Box::<Session>::default()).cast() };
    null_mut()
}

unsafe extern "C" fn destroy(args: *mut PLUGIN_Profiler_Args) -> *mut PLUGIN_Profiler_Error {
    // SAFETY: by the contract, the caller gives up what `create` made.
    unsafe { Box::from_raw((*args).profiler.cast::<Session>()) }.stop();
    null_mut()
}

unsafe extern "C" fn start(args: *mut PLUGIN_Profiler_Args) -> *mut PLUGIN_Profiler_Error {
    // SAFETY: the contract.
    let session = unsafe { &mut *(*args).profiler.cast::<Session>() };
    let (profile, _) = session.profile.get_or_insert_with(|| (Arc::default(), SystemTime::now()));
    Profile::watch_all(Some(profile.clone()));
    session.is_started = true;
    null_mut()
}

unsafe extern "C" fn stop(args: *mut PLUGIN_Profiler_Args) -> *mut PLUGIN_Profiler_Error {
    // SAFETY: the contract.
    unsafe { &mut *(*args).profiler.cast::<Session>() }.stop();
    null_mut()
}

unsafe extern "C" fn collect_data(args: *mut PLUGIN_Profiler_CollectData_Args) -> *mut PLUGIN_Profiler_Error {
    // SAFETY: the contract, by which a buffer that is given has the size that the last call answered.
    unsafe {
        let session = &mut *(*args).profiler.cast::<Session>();
        if (*args).buffer.is_null() {
            let space = session.profile.as_ref().map(|(profile, start)| xspace::of(profile, *start));
            session.encoded = space.unwrap_or_default().encode_to_vec();
            (*args).buffer = session.encoded.as_mut_ptr();
        } else if (*args).buffer != session.encoded.as_mut_ptr() {
            (*args).buffer.copy_from_nonoverlapping(session.encoded.as_ptr(), session.encoded.len());
        }
        (*args).buffer_size_in_bytes = session.encoded.len();
    }
    null_mut()
}
