//! Devices and their memories.

use std::ffi::{c_char, c_void};

use crate::*;

/// Frees data that a caller attached.
#[expect(non_camel_case_types, reason = "the type keeps its C name")]
pub type PJRT_Deleter = Option<unsafe extern "C" fn(data: *mut c_void)>;

/// Reads the global id of a device.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_DeviceDescription_Id_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The device description.
    pub device_description: *mut PJRT_DeviceDescription,
    /// Out: the id.
    pub id: i32,
}

/// Tells which process has a device.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_DeviceDescription_ProcessIndex_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The device description.
    pub device_description: *mut PJRT_DeviceDescription,
    /// Out: the process index.
    pub process_index: i32,
}

/// Lists facts about a device.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_DeviceDescription_Attributes_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The device description.
    pub device_description: *mut PJRT_DeviceDescription,
    /// Out: the number of attributes.
    pub num_attributes: usize,
    /// Out: the attributes.
    pub attributes: *const PJRT_NamedValue,
}

/// Names the model of a device.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_DeviceDescription_Kind_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The device description.
    pub device_description: *mut PJRT_DeviceDescription,
    /// Out: the device kind.
    pub device_kind: *const c_char,
    /// Out: the length of `device_kind`.
    pub device_kind_size: usize,
}

/// Describes a device for logs.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_DeviceDescription_DebugString_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The device description.
    pub device_description: *mut PJRT_DeviceDescription,
    /// Out: the debug string.
    pub debug_string: *const c_char,
    /// Out: the length of `debug_string`.
    pub debug_string_size: usize,
}

/// Describes a device for users.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_DeviceDescription_ToString_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The device description.
    pub device_description: *mut PJRT_DeviceDescription,
    /// Out: the description.
    pub to_string: *const c_char,
    /// Out: the length of `to_string`.
    pub to_string_size: usize,
}

/// Lends the description of a device.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Device_GetDescription_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The device.
    pub device: *mut PJRT_Device,
    /// Out: the device description.
    pub device_description: *mut PJRT_DeviceDescription,
}

/// Lists facts about a device, in storage that the caller frees.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Device_GetAttributes_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The device.
    pub device: *mut PJRT_Device,
    /// Out: the attributes.
    pub attributes: *const PJRT_NamedValue,
    /// Out: the number of attributes.
    pub num_attributes: usize,
    /// Out: the owner of the attributes.
    pub device_attributes: *mut PJRT_Device_Attributes,
    /// Out: frees `device_attributes`.
    pub attributes_deleter: Option<unsafe extern "C" fn(attributes: *mut PJRT_Device_Attributes)>,
}

/// Tells whether this process can use a device.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Device_IsAddressable_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The device.
    pub device: *mut PJRT_Device,
    /// Out: whether the device belongs to this process.
    pub is_addressable: bool,
}

/// Reads the number of a device on its host.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Device_LocalHardwareId_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The device.
    pub device: *mut PJRT_Device,
    /// Out: the local hardware id.
    pub local_hardware_id: i32,
}

/// Lists the memories that a device can reach.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Device_AddressableMemories_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The device.
    pub device: *mut PJRT_Device,
    /// Out: the memories.
    pub memories: *const *mut PJRT_Memory,
    /// Out: the number of memories.
    pub num_memories: usize,
}

/// Lends the memory that a device uses unless told otherwise.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Device_DefaultMemory_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The device.
    pub device: *mut PJRT_Device,
    /// Out: the memory.
    pub memory: *mut PJRT_Memory,
}

/// Reads the statistics of the allocator of a device.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Device_MemoryStats_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The device.
    pub device: *mut PJRT_Device,
    /// Out: the bytes in use.
    pub bytes_in_use: i64,
    /// Out: the peak bytes in use.
    pub peak_bytes_in_use: i64,
    /// Out: whether `peak_bytes_in_use` has a value.
    pub peak_bytes_in_use_is_set: bool,
    /// Out: the number of allocations.
    pub num_allocs: i64,
    /// Out: whether `num_allocs` has a value.
    pub num_allocs_is_set: bool,
    /// Out: the largest alloc size.
    pub largest_alloc_size: i64,
    /// Out: whether `largest_alloc_size` has a value.
    pub largest_alloc_size_is_set: bool,
    /// Out: the bytes limit.
    pub bytes_limit: i64,
    /// Out: whether `bytes_limit` has a value.
    pub bytes_limit_is_set: bool,
    /// Out: the bytes reserved.
    pub bytes_reserved: i64,
    /// Out: whether `bytes_reserved` has a value.
    pub bytes_reserved_is_set: bool,
    /// Out: the peak bytes reserved.
    pub peak_bytes_reserved: i64,
    /// Out: whether `peak_bytes_reserved` has a value.
    pub peak_bytes_reserved_is_set: bool,
    /// Out: the bytes reservable limit.
    pub bytes_reservable_limit: i64,
    /// Out: whether `bytes_reservable_limit` has a value.
    pub bytes_reservable_limit_is_set: bool,
    /// Out: the largest free block bytes.
    pub largest_free_block_bytes: i64,
    /// Out: whether `largest_free_block_bytes` has a value.
    pub largest_free_block_bytes_is_set: bool,
    /// Out: the pool bytes.
    pub pool_bytes: i64,
    /// Out: whether `pool_bytes` has a value.
    pub pool_bytes_is_set: bool,
    /// Out: the peak pool bytes.
    pub peak_pool_bytes: i64,
    /// Out: whether `peak_pool_bytes` has a value.
    pub peak_pool_bytes_is_set: bool,
    /// Out: the peak allocated bytes.
    pub peak_allocated_bytes: i64,
    /// Out: whether `peak_allocated_bytes` has a value.
    pub peak_allocated_bytes_is_set: bool,
}

/// Resets the statistics of the allocator of a device.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Device_ClearMemoryStats_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The device.
    pub device: *mut PJRT_Device,
}

/// Makes an unfinished execution fail.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Device_PoisonExecution_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The device.
    pub device: *mut PJRT_Device,
    /// A number that the processes of one collective run share.
    pub launch_id: i32,
    /// The error code.
    pub error_code: PJRT_Error_Code,
    /// The error message.
    pub error_message: *const c_char,
    /// The length of `error_message`.
    pub error_message_size: usize,
    /// Out: whether the execution was still unfinished.
    pub poisoned: bool,
    /// The payload.
    pub payload: *const PJRT_NamedValue,
    /// The number of payload.
    pub num_payload: usize,
}

/// Marks the start of outside work on a device, for profilers.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Device_CreateAsyncTrackingEvent_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The device.
    pub device: *mut PJRT_Device,
    /// The description.
    pub description: *const c_char,
    /// The length of `description`.
    pub description_size: usize,
    /// Out: the event.
    pub event: *mut PJRT_AsyncTrackingEvent,
}

/// Marks the end of outside work on a device.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_AsyncTrackingEvent_Destroy_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The event.
    pub event: *mut PJRT_AsyncTrackingEvent,
}

/// The start of every memory. A plugin keeps its own data after it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Memory {
    /// The functions of this object, or null.
    pub vtable: *const PJRT_Memory_FunctionTable,
}

/// Functions that attach a caller's data to a memory.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Memory_FunctionTable {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The size of the start that all such objects share.
    pub instance_struct_size: usize,
    /// Finds the data under a key, or null.
    pub get_user_data: Option<unsafe extern "C" fn(memory: *mut PJRT_Memory, key: *const c_void) -> *mut c_void>,
    /// Keeps data under a key until the memory is freed.
    pub set_user_data: Option<
        unsafe extern "C" fn(memory: *mut PJRT_Memory, key: *const c_void, data: *mut c_void, deleter: PJRT_Deleter),
    >,
}

/// Reads the id of a memory.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Memory_Id_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The memory.
    pub memory: *mut PJRT_Memory,
    /// Out: the id.
    pub id: i32,
}

/// Names the kind of a memory, such as `device`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Memory_Kind_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The memory.
    pub memory: *mut PJRT_Memory,
    /// Out: the kind.
    pub kind: *const c_char,
    /// Out: the length of `kind`.
    pub kind_size: usize,
}

/// Reads the number of the kind of a memory.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Memory_Kind_Id_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The memory.
    pub memory: *mut PJRT_Memory,
    /// Out: the kind id.
    pub kind_id: i32,
}

/// Describes a memory for logs.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Memory_DebugString_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The memory.
    pub memory: *mut PJRT_Memory,
    /// Out: the debug string.
    pub debug_string: *const c_char,
    /// Out: the length of `debug_string`.
    pub debug_string_size: usize,
}

/// Describes a memory for users.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Memory_ToString_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The memory.
    pub memory: *mut PJRT_Memory,
    /// Out: the description.
    pub to_string: *const c_char,
    /// Out: the length of `to_string`.
    pub to_string_size: usize,
}

/// Lists the devices that can reach a memory.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Memory_AddressableByDevices_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The memory.
    pub memory: *mut PJRT_Memory,
    /// Out: the devices.
    pub devices: *const *mut PJRT_Device,
    /// Out: the number of devices.
    pub num_devices: usize,
}

sized! {
    PJRT_DeviceDescription_Id_Args: id,
    PJRT_DeviceDescription_ProcessIndex_Args: process_index,
    PJRT_DeviceDescription_Attributes_Args: attributes,
    PJRT_DeviceDescription_Kind_Args: device_kind_size,
    PJRT_DeviceDescription_DebugString_Args: debug_string_size,
    PJRT_DeviceDescription_ToString_Args: to_string_size,
    PJRT_Device_GetDescription_Args: device_description,
    PJRT_Device_GetAttributes_Args: attributes_deleter,
    PJRT_Device_IsAddressable_Args: is_addressable,
    PJRT_Device_LocalHardwareId_Args: local_hardware_id,
    PJRT_Device_AddressableMemories_Args: num_memories,
    PJRT_Device_DefaultMemory_Args: memory,
    PJRT_Device_MemoryStats_Args: peak_allocated_bytes_is_set,
    PJRT_Device_ClearMemoryStats_Args: device,
    PJRT_Device_PoisonExecution_Args: num_payload,
    PJRT_Device_CreateAsyncTrackingEvent_Args: event,
    PJRT_AsyncTrackingEvent_Destroy_Args: event,
    PJRT_Memory_FunctionTable: set_user_data,
    PJRT_Memory_Id_Args: id,
    PJRT_Memory_Kind_Args: kind_size,
    PJRT_Memory_Kind_Id_Args: kind_id,
    PJRT_Memory_DebugString_Args: debug_string_size,
    PJRT_Memory_ToString_Args: to_string_size,
    PJRT_Memory_AddressableByDevices_Args: num_devices,
}
