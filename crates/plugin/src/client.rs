//! The plugin's attributes, and clients.

use std::sync::Arc;

use pjrt_c_api::*;
use pjrt_cpu::ir::ensure;
use pjrt_cpu::{Backend, Error, Options, Result};
use pjrt_cpu_cluster::Cluster;

use crate::boundary::{Shared, give, lend, lend_all, list_mut};
use crate::device::{Device, Memory, devices};
use crate::dispatch::Settings;
use crate::string::span;
use crate::topology::{PLATFORM_NAME, PLATFORM_VERSION, Topology, device_count};
use crate::{delegate, job, value};

static ATTRIBUTES: Shared<[PJRT_NamedValue; 3]> = Shared([
    value::integer(c"xla_version", 2),
    // jax 0.12.1 cannot write its `fma` for any earlier version.
    value::integers(c"stablehlo_current_version", &[1, 24, 0]),
    value::integers(c"stablehlo_minimum_version", &[0, 9, 0]),
]);

/// As upstream.
const DEFAULT_IN_FLIGHT: i64 = 32;

pub struct Client {
    pub backend: Backend,
    pub settings: Settings,
    /// If there are several processes.
    pub cluster: Option<Arc<Cluster>>,
    topology: Topology,
    local_devices: Vec<&'static Device>,
    memories: Vec<&'static Memory>,
}

handle!(PJRT_Client, Client);

impl Client {
    pub fn device(&self, id: i64) -> Result<&'static Device> {
        let devices = &self.topology.devices;
        let place = devices.binary_search_by_key(&id, |device| device.id as i64);
        place
            .map(|place| devices[place])
            .map_err(|_| Error::invalid(format!("there is no device {id}: the client has {}", devices.len())))
    }

    /// The device with this number in this process.
    pub fn local_device(&self, number: i64) -> Result<&'static Device> {
        let device = usize::try_from(number).ok().and_then(|number| self.local_devices.get(number).copied());
        device.ok_or_else(|| {
            Error::invalid(format!("there is no device {number}: the client has {}", self.local_devices.len()))
        })
    }

    /// The first devices of the job.
    pub fn first_devices(&self, count: usize) -> Result<&[&'static Device]> {
        let devices = &self.topology.devices;
        devices.get(..count).ok_or_else(|| {
            Error::invalid(format!("there is no device {}: the client has {}", count - 1, devices.len()))
        })
    }
}

function!(PJRT_Plugin_Initialize_Args, |_| delegate::chosen().map(drop));

function!(PJRT_Plugin_Attributes_Args, |args| {
    (args.attributes, args.num_attributes) = (ATTRIBUTES.0.as_ptr(), ATTRIBUTES.0.len());
    Ok(())
});

function!(PJRT_Client_Create_Args, grew_at = kv_try_get_callback, |args| {
    delegate::chosen()?;
    let mut options = Options::from_env()?;
    // SAFETY: the contract.
    let count = unsafe { device_count(args.create_options, args.num_options, &options) }?;
    // SAFETY: the contract.
    let cluster = unsafe { job::join(args, count) }?.map(Arc::new);
    let (mut counts, mut process) = (vec![count], 0);
    if let Some(cluster) = &cluster {
        options.is_distributed = true;
        (counts, process) = (cluster.device_counts().collect(), cluster.process());
        if job::setting("PJRT_RUST_CPU_THREADS").is_none() {
            options.threads = cluster.share_of(options.threads);
        }
    }
    let (backend, topology) = (Backend::new(options), Topology { devices: devices(&counts, process)? });
    let local_devices: Vec<_> = topology.devices.iter().copied().filter(|device| device.process == process).collect();
    let memories = local_devices.iter().flat_map(|device| device.memories()).copied().collect();
    // SAFETY: the contract.
    let option = |name| unsafe { value::integer_option(args.create_options, args.num_options, name) };
    let in_flight = option("max_inflight_computations")?.unwrap_or(DEFAULT_IN_FLIGHT);
    ensure!(in_flight > 0, "the option max_inflight_computations must be positive, not {in_flight}");
    let is_asynchronous = option("asynchronous")? != Some(0);
    let settings = Settings { is_asynchronous, most_in_flight: in_flight as usize, threads: backend.target().threads };
    args.client = give(Client { backend, settings, cluster, topology, local_devices, memories });
    Ok(())
});

destructor!(PJRT_Client_Destroy_Args.client);

getter!(PJRT_Client_PlatformName_Args.client, |_, args| (args.platform_name, args.platform_name_size) =
    span(PLATFORM_NAME));
getter!(PJRT_Client_PlatformVersion_Args.client, |_, args| {
    (args.platform_version, args.platform_version_size) = span(PLATFORM_VERSION)
});
getter!(PJRT_Client_ProcessIndex_Args.client, |client, args| args.process_index =
    client.local_devices[0].process as i32);
getter!(PJRT_Client_TopologyDescription_Args.client, |client, args| args.topology = lend(&client.topology));
getter!(PJRT_Client_Devices_Args.client, |client, args| {
    (args.devices, args.num_devices) = lend_all(&client.topology.devices)
});
getter!(PJRT_Client_AddressableDevices_Args.client, |client, args| {
    (args.addressable_devices, args.num_addressable_devices) = lend_all(&client.local_devices)
});
getter!(PJRT_Client_AddressableMemories_Args.client, |client, args| {
    (args.addressable_memories, args.num_addressable_memories) = lend_all(&client.memories)
});

method!(PJRT_Client_LookupDevice_Args.client, |client, args| {
    args.device = lend(client.device(args.id.into())?);
    Ok(())
});

method!(PJRT_Client_LookupAddressableDevice_Args.client, |client, args| {
    args.addressable_device = lend(client.local_device(args.local_hardware_id.into())?);
    Ok(())
});

method!(PJRT_Client_DefaultDeviceAssignment_Args.client, |client, args| {
    let (replicas, partitions) = (i64::from(args.num_replicas), i64::from(args.num_partitions));
    ensure!(replicas > 0 && partitions > 0, "{replicas} replicas of {partitions} partitions are no devices");
    let devices = client.first_devices((replicas * partitions) as usize)?;
    let (count, room) = (devices.len(), args.default_assignment_size);
    ensure!(room >= count, "the assignment has {count} devices, but there is room for {room}");
    // SAFETY: the contract.
    let assignment = unsafe { list_mut(args.default_assignment, count) }?;
    assignment.iter_mut().zip(devices).for_each(|(slot, device)| *slot = device.id as i32);
    Ok(())
});

method!(PJRT_Client_UpdateGlobalProcessInfo_Args.client, |client, args| {
    // SAFETY: the contract. An error would end the process.
    client.cluster.iter().for_each(|cluster| _ = unsafe { job::note_losses(cluster, args) });
    Ok(())
});

// All host memory can be reached as it is.
method!(PJRT_Client_DmaMap_Args.client, |_, _| Ok(()));
method!(PJRT_Client_DmaUnmap_Args.client, |_, _| Ok(()));
