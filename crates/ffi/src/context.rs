//! What handlers can reach while they run.

use std::ffi::c_void;
use std::sync::{Arc, OnceLock};

use pjrt_c_api::XLA_FFI_ExecutionStage as Stage;
use pjrt_cpu_kernels_base::Threads;

use crate::{Deleter, Host};

/// What a client passes to the handlers of one run: values by type id, which it keeps alive, and the devices' numbers.
#[derive(Clone, Debug, Default)]
pub struct UserData {
    values: Vec<(i64, usize)>,
    device_ordinals: Vec<i32>,
    /// The replicas and the partitions, if there are several devices.
    grid: Option<(usize, usize)>,
    host: Option<Arc<dyn Host>>,
}

impl UserData {
    /// No values.
    pub const fn new() -> UserData {
        UserData { values: Vec::new(), device_ordinals: Vec::new(), grid: None, host: None }
    }

    /// Says who serves the program's `infeed`, `outfeed`, `send` and `recv`.
    pub fn set_host(&mut self, host: Arc<dyn Host>) {
        self.host = Some(host);
    }

    /// What [`UserData::set_host`] was given.
    pub fn host(&self) -> Option<&dyn Host> {
        self.host.as_deref()
    }

    /// Adds a value, in the place of any earlier one of its type.
    pub fn insert(&mut self, type_id: i64, data: *mut c_void) {
        self.values.retain(|&(id, _)| id != type_id);
        self.values.push((type_id, data.expose_provenance()));
    }

    /// The value of this type.
    pub fn get(&self, type_id: i64) -> Option<*mut c_void> {
        self.values
            .iter()
            .find(|&&(id, _)| id == type_id)
            .map(|&(_, address)| std::ptr::with_exposed_provenance_mut(address))
    }

    /// The same values, for a run on the devices with these ordinals, in the order of the program's devices.
    pub fn on_devices(&self, ordinals: impl IntoIterator<Item = i32>) -> UserData {
        UserData { device_ordinals: ordinals.into_iter().collect(), ..self.clone() }
    }

    /// The same, for a program with so many replicas and partitions.
    pub fn in_grid(&self, replicas: usize, partitions: usize) -> UserData {
        UserData { grid: Some((replicas, partitions.max(1))), ..self.clone() }
    }

    pub(crate) fn grid(&self) -> (usize, usize) {
        self.grid.unwrap_or((1, 1))
    }

    /// The ordinal of one of the program's devices. Unless the client has said otherwise, it is the device's position.
    pub fn device_ordinal(&self, device: usize) -> i32 {
        self.device_ordinals.get(device).copied().unwrap_or(device as i32)
    }
}

/// The run that a call is part of.
#[derive(Clone, Copy, Debug)]
pub struct Environment<'a> {
    /// What the client passed.
    pub user_data: &'a UserData,
    /// The threads that take the handler's tasks.
    pub threads: &'a Threads,
    /// The number of the device that runs the call.
    pub device_ordinal: i32,
    /// Its position among the program's devices, replica by replica. None outside a run.
    pub device: Option<usize>,
    /// A number that all calls of one run share.
    pub run_id: i64,
}

impl Default for Environment<'_> {
    /// No user data, on the calling thread of device 0.
    fn default() -> Self {
        static EMPTY: UserData = UserData::new();
        Environment { user_data: &EMPTY, threads: Threads::single(), device_ordinal: 0, device: None, run_id: 0 }
    }
}

/// An object that one stage of a handler made for the later ones.
pub(crate) struct State {
    pub(crate) type_id: i64,
    pub(crate) object: *mut c_void,
    pub(crate) deleter: Deleter,
}

// SAFETY: the FFI lets a host use and free state on any thread.
unsafe impl Send for State {}
// SAFETY: the host only hands the pointer out. Handlers that change their state must lock it.
unsafe impl Sync for State {}

impl Drop for State {
    fn drop(&mut self) {
        if let Some(deleter) = self.deleter {
            // SAFETY: the handler gave the object up, and this is the deleter of its type.
            unsafe { deleter(self.object) }
        }
    }
}

/// What an `XLA_FFI_InvokeContext` points to.
pub(crate) struct Context<'a> {
    pub(crate) environment: Environment<'a>,
    /// The minor version of the FFI that the handler was built for.
    pub(crate) version: i32,
    instantiated: &'a OnceLock<State>,
    prepared: OnceLock<State>,
    initialized: OnceLock<State>,
}

impl<'a> Context<'a> {
    pub(crate) fn new(environment: Environment<'a>, version: i32, instantiated: &'a OnceLock<State>) -> Self {
        Context { environment, version, instantiated, prepared: OnceLock::new(), initialized: OnceLock::new() }
    }

    /// Where the state of a stage is kept, if that stage can have one.
    pub(crate) fn state(&self, stage: Stage) -> Option<&OnceLock<State>> {
        match stage {
            Stage::INSTANTIATE => Some(self.instantiated),
            Stage::PREPARE => Some(&self.prepared),
            Stage::INITIALIZE => Some(&self.initialized),
            _ => None,
        }
    }
}
