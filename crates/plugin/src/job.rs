//! Joining a job of several processes, through the client's key-value store.

use std::ffi::{c_char, c_void};
use std::ptr::null_mut;
use std::sync::Arc;
use std::time::Duration;

use pjrt_c_api::*;
use pjrt_cpu::{Error, Result};
use pjrt_cpu_cluster::{Cluster, Settings, Store};

use crate::boundary::{bytes, list};
use crate::error;
use crate::value::{integer_option, text_option};

const DEFAULT_PEER_TIMEOUT: Duration = Duration::from_secs(30);
/// No wait for a peer can be shorter than a millisecond or longer than a week.
const PEER_SECONDS: std::ops::RangeInclusive<f64> = 1e-3..=604_800.0;

/// An environment variable, unless it is empty.
pub fn setting(name: &str) -> Option<std::ffi::OsString> {
    std::env::var_os(name).filter(|value| !value.to_string_lossy().trim().is_empty())
}

fn peer_timeout() -> Result<Duration> {
    const NAME: &str = "PJRT_RUST_CPU_PEER_TIMEOUT";
    let Some(value) = setting(NAME) else { return Ok(DEFAULT_PEER_TIMEOUT) };
    let seconds = value.to_string_lossy().trim().parse().ok().filter(|seconds| PEER_SECONDS.contains(seconds));
    seconds
        .map(Duration::from_secs_f64)
        .ok_or_else(|| Error::invalid(format!("{NAME} must be a number of seconds up to a week, not {value:?}")))
}

/// The job of a new client with so many devices, if it has several processes.
///
/// # Safety
///
/// The contract.
pub unsafe fn join(args: &PJRT_Client_Create_Args, devices: usize) -> Result<Option<Cluster>> {
    // SAFETY: the caller's promise.
    let option = |name| unsafe { integer_option(args.create_options, args.num_options, name) };
    // With one process, XLA's client leaves the store's fields uninitialized.
    let Some(processes @ 2..) = option("num_nodes")? else { return Ok(None) };
    let process = option("node_id")?.and_then(|id| usize::try_from(id).ok());
    let (Some(process), Some(get), Some(put)) = (process, args.kv_get_callback, args.kv_put_callback) else {
        return Err(Error::invalid(format!("a job of {processes} processes needs a node_id and a key-value store")));
    };
    let settings = Settings {
        process,
        processes: processes as usize,
        devices,
        named_mpi: setting("PJRT_RUST_CPU_MPI").map(Into::into),
        // SAFETY: the caller's promise.
        packaged_mpi: unsafe { text_option(args.create_options, args.num_options, "mpi_library") }?.map(Into::into),
        peer_timeout: peer_timeout()?,
    };
    Cluster::join(Arc::new(Callbacks { get: (get, args.kv_get_user_arg), put: (put, args.kv_put_user_arg) }), &settings)
        .map(Some)
}

/// # Safety
///
/// The contract.
pub unsafe fn note_losses(cluster: &Cluster, args: &PJRT_Client_UpdateGlobalProcessInfo_Args) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        for info in list(args.process_infos, args.num_process_infos)?
            .iter()
            .filter(|info| info.state == PJRT_ProcessState::ERROR)
        {
            let reason = String::from_utf8_lossy(bytes(info.error_message, info.error_message_size)?);
            cluster.report_loss(info.task_id as usize, &reason);
        }
    }
    Ok(())
}

type Callback<Args> = (unsafe extern "C" fn(*mut Args) -> *mut PJRT_Error, *mut c_void);

/// They live as long as the client, and so for all of [`Cluster::join`].
struct Callbacks {
    get: Callback<PJRT_KeyValueGetCallback_Args>,
    put: Callback<PJRT_KeyValuePutCallback_Args>,
}

// SAFETY: by the contract, any thread may call them.
unsafe impl Send for Callbacks {}
// SAFETY: as above.
unsafe impl Sync for Callbacks {}

unsafe extern "C" fn make_error(code: PJRT_Error_Code, message: *const c_char, size: usize) -> *mut PJRT_Error {
    // SAFETY: the contract.
    let message = String::from_utf8_lossy(unsafe { bytes(message, size) }.unwrap_or_default());
    error::export(error::with_code(code, message))
}

impl Store for Callbacks {
    fn put(&self, key: &str, value: &[u8]) -> Result<()> {
        let mut on_error: PJRT_CallbackError = Some(make_error);
        let mut args = PJRT_KeyValuePutCallback_Args {
            callback_error: &raw mut on_error,
            user_arg: self.put.1,
            ..Versioned::new()
        };
        (args.key, args.key_size, args.value, args.value_size) =
            (key.as_ptr().cast(), key.len(), value.as_ptr().cast(), value.len());
        // SAFETY: the contract, by which an error is one that `make_error` has made.
        unsafe { error::import((self.put.0)(&raw mut args)) }
    }

    fn get(&self, key: &str, timeout: Duration) -> Result<Vec<u8>> {
        let mut on_error: PJRT_CallbackError = Some(make_error);
        let mut args = PJRT_KeyValueGetCallback_Args {
            callback_error: &raw mut on_error,
            user_arg: self.get.1,
            value: null_mut(),
            ..Versioned::new()
        };
        (args.key, args.key_size, args.timeout_in_ms) = (key.as_ptr().cast(), key.len(), timeout.as_millis() as i32);
        // SAFETY: as in `put`. The value is the client's, and is copied before its deleter gets it.
        unsafe {
            error::import((self.get.0)(&raw mut args))?;
            let value = bytes(args.value, args.value_size)?.to_vec();
            args.value_deleter_callback.into_iter().for_each(|delete| delete(args.value));
            Ok(value)
        }
    }
}
