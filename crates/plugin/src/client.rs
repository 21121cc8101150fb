//! The plugin's attributes, and clients.

use pjrt_c_api::*;
use pjrt_cpu::ir::ensure;
use pjrt_cpu::{Backend, Error, Result};

use crate::boundary::{Shared, give, lend, lend_all, list_mut};
use crate::device::{Device, Memory};
use crate::dispatch::Settings;
use crate::string::span;
use crate::topology::{PLATFORM_NAME, PLATFORM_VERSION, Topology};
use crate::{delegate, value};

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
    topology: Topology,
    memories: Vec<&'static Memory>,
}

handle!(PJRT_Client, Client);

impl Client {
    pub fn device(&self, id: i64) -> Result<&'static Device> {
        let devices = &self.topology.devices;
        let device = usize::try_from(id).ok().and_then(|id| devices.get(id).copied());
        device.ok_or_else(|| Error::invalid(format!("there is no device {id}: the client has {}", devices.len())))
    }
}

function!(PJRT_Plugin_Initialize_Args, |_| delegate::chosen().map(drop));

function!(PJRT_Plugin_Attributes_Args, |args| {
    (args.attributes, args.num_attributes) = (ATTRIBUTES.0.as_ptr(), ATTRIBUTES.0.len());
    Ok(())
});

function!(PJRT_Client_Create_Args, grew_at = kv_try_get_callback, |args| {
    delegate::chosen()?;
    let backend = Backend::from_env()?;
    // SAFETY: the contract.
    let topology = unsafe { Topology::new(args.create_options, args.num_options, backend.options()) }?;
    let memories = topology.devices.iter().flat_map(|device| device.memories()).copied().collect();
    // SAFETY: the contract.
    let option = |name| unsafe { value::integer_option(args.create_options, args.num_options, name) };
    let in_flight = option("max_inflight_computations")?.unwrap_or(DEFAULT_IN_FLIGHT);
    ensure!(in_flight > 0, "the option max_inflight_computations must be positive, not {in_flight}");
    let is_asynchronous = option("asynchronous")? != Some(0);
    let settings = Settings { is_asynchronous, most_in_flight: in_flight as usize, threads: backend.target().threads };
    args.client = give(Client { backend, settings, topology, memories });
    Ok(())
});

destructor!(PJRT_Client_Destroy_Args.client);

getter!(PJRT_Client_PlatformName_Args.client, |_, args| (args.platform_name, args.platform_name_size) =
    span(PLATFORM_NAME));
getter!(PJRT_Client_PlatformVersion_Args.client, |_, args| {
    (args.platform_version, args.platform_version_size) = span(PLATFORM_VERSION)
});
getter!(PJRT_Client_ProcessIndex_Args.client, |_, args| args.process_index = 0);
getter!(PJRT_Client_TopologyDescription_Args.client, |client, args| args.topology = lend(&client.topology));
getter!(PJRT_Client_Devices_Args.client, |client, args| {
    (args.devices, args.num_devices) = lend_all(&client.topology.devices)
});
getter!(PJRT_Client_AddressableDevices_Args.client, |client, args| {
    (args.addressable_devices, args.num_addressable_devices) = lend_all(&client.topology.devices)
});
getter!(PJRT_Client_AddressableMemories_Args.client, |client, args| {
    (args.addressable_memories, args.num_addressable_memories) = lend_all(&client.memories)
});

method!(PJRT_Client_LookupDevice_Args.client, |client, args| {
    args.device = lend(client.device(args.id.into())?);
    Ok(())
});

method!(PJRT_Client_LookupAddressableDevice_Args.client, |client, args| {
    args.addressable_device = lend(client.device(args.local_hardware_id.into())?);
    Ok(())
});

method!(PJRT_Client_DefaultDeviceAssignment_Args.client, |client, args| {
    let (replicas, partitions) = (i64::from(args.num_replicas), i64::from(args.num_partitions));
    ensure!(replicas > 0 && partitions > 0, "{replicas} replicas of {partitions} partitions are no devices");
    let count = client.device(replicas * partitions - 1)?.id + 1;
    let room = args.default_assignment_size;
    ensure!(room >= count, "the assignment has {count} devices, but there is room for {room}");
    // SAFETY: the contract.
    let assignment = unsafe { list_mut(args.default_assignment, count) }?;
    assignment.iter_mut().zip(0..).for_each(|(slot, id)| *slot = id);
    Ok(())
});

// There are no other processes to hear about, and all host memory can be reached as it is.
method!(PJRT_Client_UpdateGlobalProcessInfo_Args.client, |_, _| Ok(()));
method!(PJRT_Client_DmaMap_Args.client, |_, _| Ok(()));
method!(PJRT_Client_DmaUnmap_Args.client, |_, _| Ok(()));
