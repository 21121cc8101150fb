//! Topologies, which on CPUs are only a number of devices for each process.

use std::ffi::CStr;
use std::ptr::null;

use pjrt_c_api::*;
use pjrt_cpu::{Error, Options, Result};

use crate::boundary::{bytes, give, lend_all};
use crate::device::{Device, devices};
use crate::string::{Terminated, give_bytes, span};
use crate::value::integer_option;

pub const PLATFORM_NAME: &CStr = c"cpu";
/// JAX's persistent cache has this in its keys, which keeps our entries apart from upstream's.
pub const PLATFORM_VERSION: &CStr =
    match CStr::from_bytes_with_nul(concat!("pjrt-rust-cpu ", env!("CARGO_PKG_VERSION"), "\0").as_bytes()) {
        Ok(version) => version,
        Err(_) => panic!("a version holds no NUL"),
    };

/// As upstream's plugin has when its client does not say.
const DEFAULT_DEVICE_COUNT: usize = 4;
const SERIALIZED_PREFIX: &str = "pjrt-rust-cpu devices=";

pub struct Topology {
    pub devices: Vec<&'static Device>,
}

handle!(PJRT_TopologyDescription, Topology);
handle!(PJRT_SerializedTopology, Terminated);

/// The number of devices that a client's options ask for.
///
/// # Safety
///
/// The options keep to the contract.
pub unsafe fn device_count(options: *const PJRT_NamedValue, count: usize, settings: &Options) -> Result<usize> {
    // SAFETY: the caller's promise.
    let Some(asked) = unsafe { integer_option(options, count, "cpu_device_count") }? else {
        return Ok(settings.device_count.unwrap_or(DEFAULT_DEVICE_COUNT));
    };
    asked.try_into().map_err(|_| Error::invalid(format!("the number of CPU devices must be positive, not {asked}")))
}

impl Topology {
    fn counts(&self) -> impl Iterator<Item = usize> {
        self.devices.chunk_by(|a, b| a.process == b.process).map(<[_]>::len)
    }
}

function!(PJRT_TopologyDescription_Create_Args, |args| {
    // SAFETY: the contract.
    let count = unsafe { device_count(args.create_options, args.num_options, &Options::from_env()?) }?;
    args.topology = give(Topology { devices: devices(&[count], 0)? });
    Ok(())
});

function!(PJRT_TopologyDescription_Deserialize_Args, |args| {
    // SAFETY: the contract.
    let serialized = unsafe { bytes(args.serialized_topology, args.serialized_topology_size) }?;
    let listed = str::from_utf8(serialized).ok().and_then(|text| text.strip_prefix(SERIALIZED_PREFIX));
    let counts: Option<Vec<usize>> = listed.and_then(|list| list.split(',').map(|count| count.parse().ok()).collect());
    let counts = counts.ok_or_else(|| Error::invalid("these bytes are not a topology serialized by pjrt-rust-cpu"))?;
    args.topology = give(Topology { devices: devices(&counts, 0)? });
    Ok(())
});

destructor!(PJRT_TopologyDescription_Destroy_Args.topology);

getter!(PJRT_TopologyDescription_Serialize_Args.topology, |topology, args| {
    (args.serialized_bytes, args.serialized_bytes_size, args.serialized_topology, args.serialized_topology_deleter) =
        give_bytes(
            format!(
                "{SERIALIZED_PREFIX}{}",
                topology.counts().map(|count| count.to_string()).collect::<Vec<_>>().join(",")
            )
            .into_bytes(),
        )
});
getter!(PJRT_TopologyDescription_PlatformName_Args.topology, |_, args| {
    (args.platform_name, args.platform_name_size) = span(PLATFORM_NAME)
});
getter!(PJRT_TopologyDescription_PlatformVersion_Args.topology, |_, args| {
    (args.platform_version, args.platform_version_size) = span(PLATFORM_VERSION)
});
getter!(PJRT_TopologyDescription_GetDeviceDescriptions_Args.topology, |topology, args| {
    (args.descriptions, args.num_descriptions) = lend_all(&topology.devices)
});
getter!(PJRT_TopologyDescription_Attributes_Args.topology, |_, args| (args.attributes, args.num_attributes) =
    (null(), 0));
getter!(PJRT_TopologyDescription_Fingerprint_Args.topology, |topology, args| {
    let counts = topology.counts().fold(0, |hash: u64, count| hash.wrapping_mul(8191).wrapping_add(count as u64));
    args.fingerprint = u64::from_be_bytes(*b"rustcpu\0") ^ counts
});
getter!(PJRT_TopologyDescription_GetMemorySpaceKindIds_Args.topology, |_, args| {
    static IDS: [i32; crate::device::MEMORY_KINDS.len()] = [0, 1, 2];
    (args.memory_space_kind_ids, args.num_memory_space_kind_ids) = (IDS.as_ptr(), IDS.len())
});
