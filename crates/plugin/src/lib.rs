//! The PJRT plugin: the C API as a thin shell over the safe API of [`pjrt_cpu`].
//!
//! Each C function is defined beside the object that it serves, by a macro of [`boundary`] that names its struct of
//! arguments. The caller's side of the C API's contract is taken on trust: a pointer that is not null points to what
//! the header says, for as long as it says. The `SAFETY` comments call that *the contract*.
//!
//! Only runs, and copies of their results, can outlast the function that starts them: see [`dispatch`].

#[macro_use]
mod boundary;

mod buffer;
mod client;
mod compile;
mod deferred;
mod delegate;
mod device;
mod dispatch;
mod error;
mod event;
mod executable;
mod execute;
mod extension;
mod host_callbacks;
mod interpreter;
mod job;
mod layout;
mod own_library;
mod partitioner;
mod promise;
mod python;
mod shape;
mod sharded;
mod string;
mod table;
mod topology;
mod transfer;
mod unsupported;
mod value;
mod xspace;

use pjrt_c_api::PJRT_Api;

/// The table of this plugin's functions, or of the plugin that `PJRT_RUST_CPU_DELEGATE` names.
#[unsafe(no_mangle)]
pub extern "C" fn GetPjrtApi() -> *const PJRT_Api {
    #[cfg(windows)]
    own_library::pin();
    match delegate::chosen() {
        Ok(Some(plugin)) => plugin.raw_api(),
        // Our own table reports a failure to delegate as soon as it is used.
        Ok(None) | Err(_) => table::api(),
    }
}
