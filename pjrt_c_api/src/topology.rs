//! Descriptions of a set of devices, which need not be present.

use std::ffi::c_char;

use crate::*;

/// Makes a topology from its name.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_TopologyDescription_Create_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The topology name.
    pub topology_name: *const c_char,
    /// The length of `topology_name`.
    pub topology_name_size: usize,
    /// The create options.
    pub create_options: *const PJRT_NamedValue,
    /// The number of options.
    pub num_options: usize,
    /// Out: the topology.
    pub topology: *mut PJRT_TopologyDescription,
}

/// Frees a topology that the caller owns.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_TopologyDescription_Destroy_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The topology.
    pub topology: *mut PJRT_TopologyDescription,
}

/// Names the platform of a topology.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_TopologyDescription_PlatformName_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The topology.
    pub topology: *const PJRT_TopologyDescription,
    /// Out: the platform name.
    pub platform_name: *const c_char,
    /// Out: the length of `platform_name`.
    pub platform_name_size: usize,
}

/// Describes the platform version of a topology.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_TopologyDescription_PlatformVersion_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The topology.
    pub topology: *mut PJRT_TopologyDescription,
    /// Out: the platform version.
    pub platform_version: *const c_char,
    /// Out: the length of `platform_version`.
    pub platform_version_size: usize,
}

/// Lists the devices of a topology.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_TopologyDescription_GetDeviceDescriptions_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The topology.
    pub topology: *const PJRT_TopologyDescription,
    /// Out: the descriptions.
    pub descriptions: *const *mut PJRT_DeviceDescription,
    /// Out: the number of descriptions.
    pub num_descriptions: usize,
}

/// Writes a topology as bytes.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_TopologyDescription_Serialize_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The topology.
    pub topology: *mut PJRT_TopologyDescription,
    /// Out: the bytes, valid until their owner is freed.
    pub serialized_bytes: *const c_char,
    /// Out: the length of `serialized_bytes`.
    pub serialized_bytes_size: usize,
    /// Out: the owner of the bytes.
    pub serialized_topology: *mut PJRT_SerializedTopology,
    /// Out: frees `serialized_topology`.
    pub serialized_topology_deleter: Option<unsafe extern "C" fn(serialized_topology: *mut PJRT_SerializedTopology)>,
}

/// Reads a topology from bytes.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_TopologyDescription_Deserialize_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The serialized topology.
    pub serialized_topology: *const c_char,
    /// The length of `serialized_topology`.
    pub serialized_topology_size: usize,
    /// Out: the topology.
    pub topology: *mut PJRT_TopologyDescription,
}

/// Lists facts about a topology.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_TopologyDescription_Attributes_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The topology.
    pub topology: *mut PJRT_TopologyDescription,
    /// Out: the attributes.
    pub attributes: *const PJRT_NamedValue,
    /// Out: the number of attributes.
    pub num_attributes: usize,
}

/// Hashes a topology.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_TopologyDescription_Fingerprint_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The topology.
    pub topology: *mut PJRT_TopologyDescription,
    /// Out: the fingerprint.
    pub fingerprint: u64,
}

/// Gives the shape that an array has in one kind of memory.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_TopologyDescription_MakeCanonicalShapeForMemorySpace_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The topology.
    pub topology: *mut PJRT_TopologyDescription,
    /// The memory space kind id.
    pub memory_space_kind_id: i32,
    /// The size of each dimension.
    pub dims: *const i64,
    /// The rank.
    pub num_dims: usize,
    /// The element type.
    pub element_type: PJRT_Buffer_Type,
    /// The layout.
    pub layout: *mut PJRT_Buffer_MemoryLayout,
    /// Out: the serialized shape.
    pub serialized_shape: *const c_char,
    /// Out: the length of `serialized_shape`.
    pub serialized_shape_size: usize,
    /// Out: frees `serialized_shape_size`.
    pub serialized_shape_deleter: Option<unsafe extern "C" fn(shape: *const c_char)>,
}

/// Lists the kinds of memory of a topology.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_TopologyDescription_GetMemorySpaceKindIds_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The topology.
    pub topology: *mut PJRT_TopologyDescription,
    /// Out: the memory space kind ids.
    pub memory_space_kind_ids: *const i32,
    /// Out: the number of memory space kind ids.
    pub num_memory_space_kind_ids: usize,
}

sized! {
    PJRT_TopologyDescription_Create_Args: topology,
    PJRT_TopologyDescription_Destroy_Args: topology,
    PJRT_TopologyDescription_PlatformName_Args: platform_name_size,
    PJRT_TopologyDescription_PlatformVersion_Args: platform_version_size,
    PJRT_TopologyDescription_GetDeviceDescriptions_Args: num_descriptions,
    PJRT_TopologyDescription_Serialize_Args: serialized_topology_deleter,
    PJRT_TopologyDescription_Deserialize_Args: topology,
    PJRT_TopologyDescription_Attributes_Args: num_attributes,
    PJRT_TopologyDescription_Fingerprint_Args: fingerprint,
    PJRT_TopologyDescription_MakeCanonicalShapeForMemorySpace_Args: serialized_shape_deleter,
    PJRT_TopologyDescription_GetMemorySpaceKindIds_Args: num_memory_space_kind_ids,
}
