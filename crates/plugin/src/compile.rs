//! Compiling and deserializing programs, and placing them on devices.

use std::ffi::c_char;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use hlo_proto::{CompileOptionsProto, ComputationDevice, DeviceAssignmentProto, OptionOverrideProto};
use pjrt_c_api::*;
use pjrt_cpu::ir::ensure;
use pjrt_cpu::{Backend, Error, Format, Program, Result};
use pjrt_cpu_cluster::{Cluster, Route};
use prost::Message;

use crate::boundary::{borrow, bytes, give, lend_all};
use crate::client::Client;
use crate::device::Device;
use crate::dispatch::Settings;
use crate::executable::Compiled;
use crate::partitioner;
use crate::sharded::Sharded;
use crate::string::{Terminated, give_bytes};

/// A compiled program on its devices.
pub struct Loaded {
    pub compiled: Arc<Compiled>,
    /// In the order in which the program numbers them. None at all if each run names its device.
    pub devices: Vec<&'static Device>,
    /// Those of this process, and their numbers in the program.
    pub local_devices: Vec<&'static Device>,
    pub numbers: Arc<[u32]>,
    /// If its runs exchange anything with other processes.
    pub route: Option<(Arc<Cluster>, Arc<Route>)>,
    pub settings: Settings,
    pub sharded: Sharded,
    logical_ids: Vec<PJRT_LogicalDeviceIds>,
    is_deleted: AtomicBool,
}

handle!(PJRT_LoadedExecutable, Loaded);
handle!(PJRT_DeviceAssignmentSerialized, Terminated);

impl Loaded {
    /// Places a program as these compile options say, or if there are none, as its own say.
    fn give(client: &Client, compiled: Arc<Compiled>, options: &[u8]) -> Result<*mut PJRT_LoadedExecutable> {
        let program = compiled.executable.program();
        let options = decode_options(if options.is_empty() { program.metadata() } else { options })?;
        let (replicas, partitions) = (program.replicas(), program.partitions());
        let devices = assigned_devices(client, options, replicas, partitions)?;
        let is_local = |&number: &u32| devices.get(number as usize).is_none_or(|device| device.local_number.is_some());
        let numbers: Arc<[u32]> = (0..devices.len().max(1) as u32).filter(is_local).collect();
        let local = || numbers.iter().filter_map(|&number| Some((number as usize, *devices.get(number as usize)?)));
        let logical =
            |(n, _)| PJRT_LogicalDeviceIds { replica: (n / partitions) as i32, partition: (n % partitions) as i32 };
        let (logical_ids, local_devices) = (local().map(logical).collect(), local().map(|own| own.1).collect());
        let executable = &compiled.executable;
        let crosses = executable.outlook().communicates && numbers.len() < devices.len();
        let route = client.cluster.clone().filter(|_| crosses).map(|cluster| {
            let homes = devices.iter().map(|device| device.process);
            let signature =
                devices.iter().fold(executable.signature(), |hash, device| hash.wrapping_mul(31) ^ device.id as u64);
            (cluster, Arc::new(Route::new(homes, signature, executable.name())))
        });
        let (settings, is_deleted) = (client.settings, AtomicBool::new(false));
        Ok(give(Self {
            compiled,
            devices,
            local_devices,
            numbers,
            route,
            settings,
            sharded: Sharded::default(),
            logical_ids,
            is_deleted,
        }))
    }

    /// Where a device is among the local ones.
    pub fn place_of(&self, device: &Device) -> Result<usize> {
        let place = self.local_devices.iter().position(|own| own.id == device.id);
        place.ok_or_else(|| {
            Error::invalid(format!("device {} is not among the executable's in this process", device.id))
        })
    }

    /// What runs this code on one of the local devices.
    pub fn only(&self, place: usize, compiled: Arc<Compiled>) -> Self {
        Self {
            compiled,
            devices: self.devices.clone(),
            local_devices: vec![self.local_devices[place]],
            numbers: [self.numbers[place]].into(),
            route: None,
            settings: self.settings,
            sharded: Sharded::default(),
            logical_ids: Vec::new(),
            is_deleted: false.into(),
        }
    }

    pub fn is_deleted(&self) -> bool {
        self.is_deleted.load(Ordering::Relaxed)
    }

    fn assignment(&self) -> DeviceAssignmentProto {
        if self.devices.is_empty() {
            return DeviceAssignmentProto::default();
        }
        let program = self.compiled.executable.program();
        let of_partition = |partition| {
            let devices = self.devices.iter().skip(partition).step_by(program.partitions());
            ComputationDevice { replica_device_ids: devices.map(|device| device.id as i64).collect() }
        };
        DeviceAssignmentProto {
            replica_count: program.replicas() as i32,
            computation_count: program.partitions() as i32,
            computation_devices: (0..program.partitions()).map(of_partition).collect(),
        }
    }
}

fn decode_options(bytes: &[u8]) -> Result<CompileOptionsProto> {
    Message::decode(bytes).map_err(|error| Error::invalid(format!("cannot read the compile options: {error}")))
}

fn as_text(value: OptionOverrideProto) -> String {
    let OptionOverrideProto { string_field, bool_field, int_field, double_field } = value;
    let number = int_field.map(|int| int.to_string()).or(double_field.map(|double| double.to_string()));
    string_field.or(bool_field.map(|flag| flag.to_string())).or(number).unwrap_or_default()
}

fn with_flags(backend: &Backend, flags: impl IntoIterator<Item = (String, OptionOverrideProto)>) -> Result<Backend> {
    flags.into_iter().try_fold(backend.clone(), |backend, (name, value)| backend.with_xla_flag(&name, &as_text(value)))
}

fn assigned_devices(
    client: &Client,
    options: CompileOptionsProto,
    replicas: usize,
    partitions: usize,
) -> Result<Vec<&'static Device>> {
    let count = replicas * partitions;
    if options.compile_portable_executable {
        ensure!(count == 1, "a portable executable runs on one device, not on {count}");
        return Ok(Vec::new());
    }
    let build = options.executable_build_options.unwrap_or_default();
    let Some(assignment) = build.device_assignment else {
        return Ok(if count == 1 {
            vec![client.local_device(build.device_ordinal.max(0))?]
        } else {
            client.first_devices(count)?.to_vec()
        });
    };
    let columns = assignment.computation_devices;
    ensure!(
        columns.len() == partitions && columns.iter().all(|column| column.replica_device_ids.len() == replicas),
        "the device assignment does not have {replicas} replicas of {partitions} partitions"
    );
    (0..count).map(|n| client.device(columns[n % partitions].replica_device_ids[n / partitions])).collect()
}

fn format_of(name: &[u8], code: &[u8]) -> Result<Format> {
    Ok(match (name, Format::detect(code)) {
        (b"mlir", Format::StableHloBytecode) => Format::StableHloBytecode,
        (b"mlir", _) => Format::StableHloText,
        (b"hlo", Format::HloText) | (b"hlo_text", _) => Format::HloText,
        (b"hlo", _) => Format::HloProto,
        (b"hlo_with_config", _) => Format::HloProtoWithConfig,
        _ => {
            let name = String::from_utf8_lossy(name);
            return Err(Error::invalid(format!("the format {name:?} is not mlir, hlo, hlo_text or hlo_with_config")));
        }
    })
}

/// # Safety
///
/// The contract.
unsafe fn compile(
    backend: &Backend,
    program: *const PJRT_Program,
    options: *const c_char,
    options_size: usize,
) -> Result<Arc<Compiled>> {
    // SAFETY: the caller's promise.
    let (format, code, options) = unsafe {
        let program = program.as_ref().ok_or_else(|| Error::invalid("the program is null"))?;
        (
            bytes(program.format, program.format_size)?,
            bytes(program.code, program.code_size)?,
            bytes(options, options_size)?,
        )
    };
    let CompileOptionsProto { executable_build_options, env_option_overrides, .. } = decode_options(options)?;
    let backend = with_flags(backend, env_option_overrides)?;
    let build = executable_build_options.unwrap_or_default();
    let (replicas, partitions) = (build.num_replicas.max(1) as usize, build.num_partitions.max(1) as usize);
    let program = Program::new(format_of(format, code)?, code).with_devices(replicas, partitions)?;
    let program = program.with_open_parameters(build.allow_spmd_sharding_propagation_to_parameters);
    let program = program.with_partitioner(partitioner::partition).with_metadata(options);
    let executable = backend.compile(program.clone().with_layouts())?;
    // The ports of a dynamic program have no layouts, so its specializations must not have any.
    Compiled::new(if executable.is_dynamic() { backend.compile(program)? } else { executable })
}

method!(PJRT_Client_Compile_Args.client, |client, args| {
    // SAFETY: the contract.
    let compiled = unsafe { compile(&client.backend, args.program, args.compile_options, args.compile_options_size) }?;
    args.executable = Loaded::give(client, compiled, &[])?;
    Ok(())
});

function!(PJRT_Compile_Args, |args| {
    // SAFETY: the contract.
    args.executable = give(unsafe {
        let backend = if args.client.is_null() { Backend::from_env()? } else { borrow(args.client)?.backend.clone() };
        compile(&backend, args.program, args.compile_options, args.compile_options_size)?
    });
    Ok(())
});

method!(PJRT_Client_Load_Args.client, |client, args| {
    // SAFETY: the contract.
    let (compiled, options) =
        unsafe { (borrow(args.executable)?, bytes(args.compile_options, args.compile_options_size)?) };
    args.loaded_executable = Loaded::give(client, compiled.clone(), options)?;
    Ok(())
});

method!(
    PJRT_Executable_DeserializeAndLoad_Args.client,
    grew_at = overridden_serialized_compile_options,
    |client, args| {
        // SAFETY: the contract.
        let (serialized, options) = unsafe {
            (
                bytes(args.serialized_executable, args.serialized_executable_size)?,
                bytes(args.overridden_serialized_compile_options, args.overridden_serialized_compile_options_size)?,
            )
        };
        let backend = with_flags(&client.backend, decode_options(options)?.env_option_overrides)?;
        args.loaded_executable = Loaded::give(client, Compiled::new(backend.load(serialized)?)?, options)?;
        Ok(())
    }
);

destructor!(PJRT_LoadedExecutable_Destroy_Args.executable);

getter!(PJRT_LoadedExecutable_Delete_Args.executable, |loaded, _| loaded.is_deleted.store(true, Ordering::Relaxed));
getter!(PJRT_LoadedExecutable_IsDeleted_Args.executable, |loaded, args| args.is_deleted = loaded.is_deleted());
getter!(PJRT_LoadedExecutable_GetExecutable_Args.loaded_executable, |loaded, args| {
    args.executable = give(loaded.compiled.clone())
});
getter!(PJRT_LoadedExecutable_AddressableDevices_Args.executable, |loaded, args| {
    (args.addressable_devices, args.num_addressable_devices) = lend_all(&loaded.local_devices)
});
getter!(PJRT_LoadedExecutable_AddressableDeviceLogicalIds_Args.executable, |loaded, args| {
    args.addressable_device_logical_ids = loaded.logical_ids.as_ptr().cast_mut();
    args.num_addressable_device_logical_ids = loaded.logical_ids.len()
});
getter!(PJRT_LoadedExecutable_GetDeviceAssignment_Args.executable, |loaded, args| {
    (
        args.serialized_bytes,
        args.serialized_bytes_size,
        args.serialized_device_assignment,
        args.serialized_device_assignment_deleter,
    ) = give_bytes(loaded.assignment().encode_to_vec())
});

method!(PJRT_LoadedExecutable_Fingerprint_Args.executable, |loaded, args| {
    (args.executable_fingerprint, args.executable_fingerprint_size) = loaded.compiled.fingerprint()?;
    Ok(())
});
