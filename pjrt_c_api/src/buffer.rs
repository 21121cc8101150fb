//! Questions about a buffer, and its lifetime.

use std::ffi::{c_char, c_void};

use crate::*;

/// Frees a buffer.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Buffer_Destroy_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The buffer.
    pub buffer: *mut PJRT_Buffer,
}

/// Reads the element type.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Buffer_ElementType_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The buffer.
    pub buffer: *mut PJRT_Buffer,
    /// Out: the type.
    pub r#type: PJRT_Buffer_Type,
}

/// Lends the dimensions.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Buffer_Dimensions_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The buffer.
    pub buffer: *mut PJRT_Buffer,
    /// Out: the size of each dimension.
    pub dims: *const i64,
    /// Out: the rank.
    pub num_dims: usize,
}

/// Lends the dimensions without the padding of dynamic ones.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Buffer_UnpaddedDimensions_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The buffer.
    pub buffer: *mut PJRT_Buffer,
    /// Out: the unpadded dims.
    pub unpadded_dims: *const i64,
    /// Out: the rank.
    pub num_dims: usize,
}

/// Tells which dimensions are dynamic.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Buffer_DynamicDimensionIndices_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The buffer.
    pub buffer: *mut PJRT_Buffer,
    /// Out: the dynamic dim indices.
    pub dynamic_dim_indices: *const usize,
    /// Out: the number of dynamic dims.
    pub num_dynamic_dims: usize,
}

/// Describes the layout.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Buffer_GetMemoryLayout_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The buffer.
    pub buffer: *mut PJRT_Buffer,
    /// Out: the layout.
    pub layout: PJRT_Buffer_MemoryLayout,
}

/// Measures the storage.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Buffer_OnDeviceSizeInBytes_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The buffer.
    pub buffer: *mut PJRT_Buffer,
    /// Out: bytes of on device memory.
    pub on_device_size_in_bytes: usize,
}

/// Releases the storage and keeps the handle.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Buffer_Delete_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The buffer.
    pub buffer: *mut PJRT_Buffer,
}

/// Tells whether a buffer was deleted or donated.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Buffer_IsDeleted_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The buffer.
    pub buffer: *mut PJRT_Buffer,
    /// Out: whether it was deleted.
    pub is_deleted: bool,
}

/// Tells whether the host can read the storage.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Buffer_IsOnCpu_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The buffer.
    pub buffer: *mut PJRT_Buffer,
    /// Out: whether the storage is host memory.
    pub is_on_cpu: bool,
}

/// Lends the device of a buffer.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Buffer_Device_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The buffer.
    pub buffer: *mut PJRT_Buffer,
    /// Out: the device.
    pub device: *mut PJRT_Device,
}

/// Lends the memory of a buffer.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Buffer_Memory_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The buffer.
    pub buffer: *mut PJRT_Buffer,
    /// Out: the memory.
    pub memory: *mut PJRT_Memory,
}

/// Gives an event that completes when the contents are there.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Buffer_ReadyEvent_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The buffer.
    pub buffer: *mut PJRT_Buffer,
    /// Out: the event.
    pub event: *mut PJRT_Event,
}

/// Reads the address of the storage.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Buffer_UnsafePointer_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The buffer.
    pub buffer: *mut PJRT_Buffer,
    /// Out: the buffer pointer.
    pub buffer_pointer: usize,
}

/// Keeps the storage alive and in place for an outside user.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Buffer_IncreaseExternalReferenceCount_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The buffer.
    pub buffer: *mut PJRT_Buffer,
}

/// Ends one outside use of the storage.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Buffer_DecreaseExternalReferenceCount_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The buffer.
    pub buffer: *mut PJRT_Buffer,
}

/// Reads the address of storage that has an outside user.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Buffer_OpaqueDeviceMemoryDataPointer_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The buffer.
    pub buffer: *mut PJRT_Buffer,
    /// Out: the device memory ptr.
    pub device_memory_ptr: *mut c_void,
}

/// Gives the storage another shape.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Buffer_Bitcast_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The buffer.
    pub buffer: *mut PJRT_Buffer,
    /// The element type.
    pub element_type: PJRT_Buffer_Type,
    /// The size of each dimension.
    pub dims: *const i64,
    /// The rank.
    pub num_dims: usize,
    /// The layout on the device, or null for the default.
    pub device_layout: *mut PJRT_Buffer_MemoryLayout,
    /// Out: the new buffer.
    pub out_buffer: *mut PJRT_Buffer,
}

/// Moves the storage to a buffer that is ready only when the caller says so.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Buffer_DonateWithControlDependency_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The buffer.
    pub buffer: *mut PJRT_Buffer,
    /// Out: passed to the callback as it is.
    pub callback_data: *mut c_void,
    /// Out: the dependency ready callback.
    pub dependency_ready_callback:
        Option<unsafe extern "C" fn(args: *mut PJRT_Buffer_DonateWithControlDependency_Callback_Args)>,
    /// Out: the new buffer.
    pub out_buffer: *mut PJRT_Buffer,
}

/// Says that the dependency of a donated buffer is met, or failed.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Buffer_DonateWithControlDependency_Callback_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// Passed to the callback as it is.
    pub callback_data: *mut c_void,
    /// The error code.
    pub error_code: PJRT_Error_Code,
    /// The error message.
    pub error_message: *const c_char,
    /// The length of `error_message`.
    pub error_message_size: usize,
}

sized! {
    PJRT_Buffer_Destroy_Args: buffer,
    PJRT_Buffer_ElementType_Args: r#type,
    PJRT_Buffer_Dimensions_Args: num_dims,
    PJRT_Buffer_UnpaddedDimensions_Args: num_dims,
    PJRT_Buffer_DynamicDimensionIndices_Args: num_dynamic_dims,
    PJRT_Buffer_GetMemoryLayout_Args: layout,
    PJRT_Buffer_OnDeviceSizeInBytes_Args: on_device_size_in_bytes,
    PJRT_Buffer_Delete_Args: buffer,
    PJRT_Buffer_IsDeleted_Args: is_deleted,
    PJRT_Buffer_IsOnCpu_Args: is_on_cpu,
    PJRT_Buffer_Device_Args: device,
    PJRT_Buffer_Memory_Args: memory,
    PJRT_Buffer_ReadyEvent_Args: event,
    PJRT_Buffer_UnsafePointer_Args: buffer_pointer,
    PJRT_Buffer_IncreaseExternalReferenceCount_Args: buffer,
    PJRT_Buffer_DecreaseExternalReferenceCount_Args: buffer,
    PJRT_Buffer_OpaqueDeviceMemoryDataPointer_Args: device_memory_ptr,
    PJRT_Buffer_Bitcast_Args: out_buffer,
    PJRT_Buffer_DonateWithControlDependency_Args: out_buffer,
    PJRT_Buffer_DonateWithControlDependency_Callback_Args: error_message_size,
}
