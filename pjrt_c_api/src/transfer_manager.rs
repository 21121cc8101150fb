//! Buffers that are handed out first and filled later.

use std::ffi::{c_char, c_void};

use crate::*;

/// The shape of an array.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_ShapeSpec {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The size of each dimension.
    pub dims: *const i64,
    /// The rank.
    pub num_dims: usize,
    /// The element type.
    pub element_type: PJRT_Buffer_Type,
}

/// Makes empty buffers and the manager that fills them.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Client_CreateBuffersForAsyncHostToDevice_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The client.
    pub client: *mut PJRT_Client,
    /// The shape specs.
    pub shape_specs: *mut PJRT_ShapeSpec,
    /// The number of shape specs.
    pub num_shape_specs: usize,
    /// The device layouts.
    pub device_layouts: *mut *mut PJRT_Buffer_MemoryLayout,
    /// The number of device layouts.
    pub num_device_layouts: usize,
    /// The memory.
    pub memory: *mut PJRT_Memory,
    /// Out: the transfer manager.
    pub transfer_manager: *mut PJRT_AsyncHostToDeviceTransferManager,
}

/// Frees a transfer manager.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_AsyncHostToDeviceTransferManager_Destroy_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The transfer manager.
    pub transfer_manager: *mut PJRT_AsyncHostToDeviceTransferManager,
}

/// Fills a range of bytes of a buffer.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_AsyncHostToDeviceTransferManager_TransferData_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The transfer manager.
    pub transfer_manager: *mut PJRT_AsyncHostToDeviceTransferManager,
    /// The buffer index.
    pub buffer_index: i32,
    /// The data.
    pub data: *const c_void,
    /// The first byte to copy.
    pub offset: i64,
    /// The number of bytes to copy.
    pub transfer_size: i64,
    /// Whether the buffer is complete after this copy.
    pub is_last_transfer: bool,
    /// Out: completes when the caller may change or free `data`.
    pub done_with_h2d_transfer: *mut PJRT_Event,
}

/// Fills a whole buffer from an array.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_AsyncHostToDeviceTransferManager_TransferLiteral_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The transfer manager.
    pub transfer_manager: *mut PJRT_AsyncHostToDeviceTransferManager,
    /// The buffer index.
    pub buffer_index: i32,
    /// The data.
    pub data: *const c_void,
    /// The size of each dimension.
    pub shape_dims: *const i64,
    /// The rank.
    pub shape_num_dims: usize,
    /// The shape element type.
    pub shape_element_type: PJRT_Buffer_Type,
    /// The shape layout.
    pub shape_layout: *mut PJRT_Buffer_MemoryLayout,
    /// Out: completes when the caller may change or free `data`.
    pub done_with_h2d_transfer: *mut PJRT_Event,
}

/// Takes one buffer from a transfer manager.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_AsyncHostToDeviceTransferManager_RetrieveBuffer_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The transfer manager.
    pub transfer_manager: *mut PJRT_AsyncHostToDeviceTransferManager,
    /// The buffer index.
    pub buffer_index: i32,
    /// Out: the buffer.
    pub buffer_out: *mut PJRT_Buffer,
}

/// Lends the device that the buffers are on.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_AsyncHostToDeviceTransferManager_Device_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The transfer manager.
    pub transfer_manager: *mut PJRT_AsyncHostToDeviceTransferManager,
    /// Out: the device.
    pub device_out: *mut PJRT_Device,
}

/// Counts the buffers of a transfer manager.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_AsyncHostToDeviceTransferManager_BufferCount_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The transfer manager.
    pub transfer_manager: *mut PJRT_AsyncHostToDeviceTransferManager,
    /// Out: the buffer count.
    pub buffer_count: usize,
}

/// Measures one buffer of a transfer manager.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_AsyncHostToDeviceTransferManager_BufferSize_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The transfer manager.
    pub transfer_manager: *mut PJRT_AsyncHostToDeviceTransferManager,
    /// The buffer index.
    pub buffer_index: i32,
    /// Out: the size in bytes.
    pub buffer_size: usize,
}

/// Makes one buffer of a transfer manager fail.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_AsyncHostToDeviceTransferManager_SetBufferError_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The transfer manager.
    pub transfer_manager: *mut PJRT_AsyncHostToDeviceTransferManager,
    /// The buffer index.
    pub buffer_index: i32,
    /// The error code.
    pub error_code: PJRT_Error_Code,
    /// The error message.
    pub error_message: *const c_char,
    /// The length of `error_message`.
    pub error_message_size: usize,
}

/// Attaches facts to a transfer, for profilers.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_AsyncHostToDeviceTransferManager_AddMetadata_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The transfer manager.
    pub transfer_manager: *mut PJRT_AsyncHostToDeviceTransferManager,
    /// The transfer metadata.
    pub transfer_metadata: *const PJRT_NamedValue,
    /// The number of metadata.
    pub num_metadata: usize,
}

sized! {
    PJRT_ShapeSpec: element_type,
    PJRT_Client_CreateBuffersForAsyncHostToDevice_Args: transfer_manager,
    PJRT_AsyncHostToDeviceTransferManager_Destroy_Args: transfer_manager,
    PJRT_AsyncHostToDeviceTransferManager_TransferData_Args: done_with_h2d_transfer,
    PJRT_AsyncHostToDeviceTransferManager_TransferLiteral_Args: done_with_h2d_transfer,
    PJRT_AsyncHostToDeviceTransferManager_RetrieveBuffer_Args: buffer_out,
    PJRT_AsyncHostToDeviceTransferManager_Device_Args: device_out,
    PJRT_AsyncHostToDeviceTransferManager_BufferCount_Args: buffer_count,
    PJRT_AsyncHostToDeviceTransferManager_BufferSize_Args: buffer_size,
    PJRT_AsyncHostToDeviceTransferManager_SetBufferError_Args: error_message_size,
    PJRT_AsyncHostToDeviceTransferManager_AddMetadata_Args: num_metadata,
}
