//! Clients: the devices of one platform.

use std::ffi::{c_char, c_void};

use crate::*;

/// Makes a client.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Client_Create_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The create options.
    pub create_options: *const PJRT_NamedValue,
    /// The number of options.
    pub num_options: usize,
    /// Waits for a key of the shared store.
    pub kv_get_callback: PJRT_Function<PJRT_KeyValueGetCallback_Args>,
    /// Passed to `kv_get_callback`.
    pub kv_get_user_arg: *mut c_void,
    /// Writes a key of the shared store.
    pub kv_put_callback: PJRT_Function<PJRT_KeyValuePutCallback_Args>,
    /// Passed to `kv_put_callback`.
    pub kv_put_user_arg: *mut c_void,
    /// Out: the client.
    pub client: *mut PJRT_Client,
    /// Reads a key of the shared store.
    pub kv_try_get_callback: PJRT_Function<PJRT_KeyValueTryGetCallback_Args>,
    /// Passed to `kv_try_get_callback`.
    pub kv_try_get_user_arg: *mut c_void,
}

/// Frees a client.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Client_Destroy_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The client.
    pub client: *mut PJRT_Client,
}

/// Names the platform, such as `cpu`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Client_PlatformName_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The client.
    pub client: *mut PJRT_Client,
    /// Out: the platform name.
    pub platform_name: *const c_char,
    /// Out: the length of `platform_name`.
    pub platform_name_size: usize,
}

/// Tells which process of the job this is.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Client_ProcessIndex_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The client.
    pub client: *mut PJRT_Client,
    /// Out: the process index.
    pub process_index: i32,
}

/// Describes the version of the platform.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Client_PlatformVersion_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The client.
    pub client: *mut PJRT_Client,
    /// Out: the platform version.
    pub platform_version: *const c_char,
    /// Out: the length of `platform_version`.
    pub platform_version_size: usize,
}

/// Lends the topology of a client.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Client_TopologyDescription_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The client.
    pub client: *mut PJRT_Client,
    /// Out: the topology.
    pub topology: *mut PJRT_TopologyDescription,
}

/// Lists the devices of all processes.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Client_Devices_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The client.
    pub client: *mut PJRT_Client,
    /// Out: the devices.
    pub devices: *const *mut PJRT_Device,
    /// Out: the number of devices.
    pub num_devices: usize,
}

/// Lists the devices of this process.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Client_AddressableDevices_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The client.
    pub client: *mut PJRT_Client,
    /// Out: the addressable devices.
    pub addressable_devices: *const *mut PJRT_Device,
    /// Out: the number of addressable devices.
    pub num_addressable_devices: usize,
}

/// Finds a device by its global id.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Client_LookupDevice_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The client.
    pub client: *mut PJRT_Client,
    /// The id.
    pub id: i32,
    /// Out: the device.
    pub device: *mut PJRT_Device,
}

/// Finds a device of this process by its hardware id.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Client_LookupAddressableDevice_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The client.
    pub client: *mut PJRT_Client,
    /// The local hardware id.
    pub local_hardware_id: i32,
    /// Out: the addressable device.
    pub addressable_device: *mut PJRT_Device,
}

/// Lists the memories of this process.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Client_AddressableMemories_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The client.
    pub client: *mut PJRT_Client,
    /// Out: the addressable memories.
    pub addressable_memories: *const *mut PJRT_Memory,
    /// Out: the number of addressable memories.
    pub num_addressable_memories: usize,
}

/// Reports the state of the other processes.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Client_UpdateGlobalProcessInfo_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The client.
    pub client: *mut PJRT_Client,
    /// The process infos.
    pub process_infos: *mut PJRT_ProcessInfo,
    /// The number of process infos.
    pub num_process_infos: usize,
}

/// Chooses a device for each replica and partition.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Client_DefaultDeviceAssignment_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The client.
    pub client: *mut PJRT_Client,
    /// The number of replicas.
    pub num_replicas: i32,
    /// The number of partitions.
    pub num_partitions: i32,
    /// The room at `default_assignment`.
    pub default_assignment_size: usize,
    /// Out: the default assignment.
    pub default_assignment: *mut i32,
}

/// Registers host memory for direct transfers.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Client_DmaMap_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The client.
    pub client: *mut PJRT_Client,
    /// The data.
    pub data: *mut c_void,
    /// The size in bytes.
    pub size: usize,
}

/// Withdraws host memory from direct transfers.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Client_DmaUnmap_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The client.
    pub client: *mut PJRT_Client,
    /// The data.
    pub data: *mut c_void,
}

sized! {
    PJRT_Client_Create_Args: kv_try_get_user_arg,
    PJRT_Client_Destroy_Args: client,
    PJRT_Client_PlatformName_Args: platform_name_size,
    PJRT_Client_ProcessIndex_Args: process_index,
    PJRT_Client_PlatformVersion_Args: platform_version_size,
    PJRT_Client_TopologyDescription_Args: topology,
    PJRT_Client_Devices_Args: num_devices,
    PJRT_Client_AddressableDevices_Args: num_addressable_devices,
    PJRT_Client_LookupDevice_Args: device,
    PJRT_Client_LookupAddressableDevice_Args: addressable_device,
    PJRT_Client_AddressableMemories_Args: num_addressable_memories,
    PJRT_Client_UpdateGlobalProcessInfo_Args: num_process_infos,
    PJRT_Client_DefaultDeviceAssignment_Args: default_assignment,
    PJRT_Client_DmaMap_Args: size,
    PJRT_Client_DmaUnmap_Args: data,
}
