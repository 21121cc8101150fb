//! Making buffers.

use std::ffi::{c_char, c_void};

use crate::*;

/// The two forms of a [`PJRT_Buffer_MemoryLayout`].
#[repr(C)]
#[derive(Clone, Copy)]
pub union PJRT_Buffer_MemoryLayout_Value {
    /// An order of dimensions.
    pub tiled: PJRT_Buffer_MemoryLayout_Tiled,
    /// Strides.
    pub strides: PJRT_Buffer_MemoryLayout_Strides,
}

/// A layout given as an order of dimensions, with optional tiles.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Buffer_MemoryLayout_Tiled {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The dimensions, the fastest first.
    pub minor_to_major: *const i64,
    /// The length of `minor_to_major`.
    pub minor_to_major_size: usize,
    /// The dimensions of all tiles, one after another.
    pub tile_dims: *const i64,
    /// The rank of each tile.
    pub tile_dim_sizes: *const usize,
    /// The number of tiles.
    pub num_tiles: usize,
}

/// A layout given as strides.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Buffer_MemoryLayout_Strides {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The bytes between neighbours along each dimension; none means row-major.
    pub byte_strides: *const i64,
    /// The number of byte strides.
    pub num_byte_strides: usize,
}

/// How the elements of an array lie in memory.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Buffer_MemoryLayout {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The value.
    pub value: PJRT_Buffer_MemoryLayout_Value,
    /// Which member of `value` is in use.
    pub r#type: PJRT_Buffer_MemoryLayout_Type,
}

/// Makes a buffer from host memory.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Client_BufferFromHostBuffer_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The client.
    pub client: *mut PJRT_Client,
    /// The data.
    pub data: *const c_void,
    /// The type.
    pub r#type: PJRT_Buffer_Type,
    /// The size of each dimension.
    pub dims: *const i64,
    /// The rank.
    pub num_dims: usize,
    /// The bytes between neighbours along each dimension; none means row-major.
    pub byte_strides: *const i64,
    /// The number of byte strides.
    pub num_byte_strides: usize,
    /// The host buffer semantics.
    pub host_buffer_semantics: PJRT_HostBufferSemantics,
    /// The device.
    pub device: *mut PJRT_Device,
    /// The memory.
    pub memory: *mut PJRT_Memory,
    /// The layout on the device, or null for the default.
    pub device_layout: *mut PJRT_Buffer_MemoryLayout,
    /// Out: completes when the caller may change or free `data`.
    pub done_with_host_buffer: *mut PJRT_Event,
    /// Out: the buffer.
    pub buffer: *mut PJRT_Buffer,
}

/// Wraps device memory that the caller owns.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Client_CreateViewOfDeviceBuffer_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The client.
    pub client: *mut PJRT_Client,
    /// The device buffer ptr.
    pub device_buffer_ptr: *mut c_void,
    /// The size of each dimension.
    pub dims: *const i64,
    /// The rank.
    pub num_dims: usize,
    /// The element type.
    pub element_type: PJRT_Buffer_Type,
    /// The layout.
    pub layout: *mut PJRT_Buffer_MemoryLayout,
    /// The device.
    pub device: *mut PJRT_Device,
    /// Called when the plugin no longer uses the memory.
    pub on_delete_callback: Option<unsafe extern "C" fn(device_buffer_ptr: *mut c_void, user_arg: *mut c_void)>,
    /// Passed to the callback as it is.
    pub on_delete_callback_arg: *mut c_void,
    /// The stream.
    pub stream: isize,
    /// Out: the buffer.
    pub buffer: *mut PJRT_Buffer,
    /// The memory.
    pub memory: *mut PJRT_Memory,
}

/// Allocates a buffer.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Client_CreateUninitializedBuffer_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The client.
    pub client: *mut PJRT_Client,
    /// The size of each dimension.
    pub shape_dims: *const i64,
    /// The rank.
    pub shape_num_dims: usize,
    /// The shape element type.
    pub shape_element_type: PJRT_Buffer_Type,
    /// The shape layout.
    pub shape_layout: *mut PJRT_Buffer_MemoryLayout,
    /// The device.
    pub device: *mut PJRT_Device,
    /// The memory.
    pub memory: *mut PJRT_Memory,
    /// Out: the buffer.
    pub buffer: *mut PJRT_Buffer,
}

/// Makes a buffer that holds a failure.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Client_CreateErrorBuffer_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The client.
    pub client: *mut PJRT_Client,
    /// The error code.
    pub error_code: PJRT_Error_Code,
    /// The error message.
    pub error_message: *const c_char,
    /// The length of `error_message`.
    pub error_message_size: usize,
    /// The size of each dimension.
    pub shape_dims: *const i64,
    /// The rank.
    pub shape_num_dims: usize,
    /// The shape element type.
    pub shape_element_type: PJRT_Buffer_Type,
    /// The shape layout.
    pub shape_layout: *mut PJRT_Buffer_MemoryLayout,
    /// The memory.
    pub memory: *mut PJRT_Memory,
    /// Out: the buffer.
    pub buffer: *mut PJRT_Buffer,
    /// The payload.
    pub payload: *const PJRT_NamedValue,
    /// The number of payload.
    pub num_payload: usize,
}

/// Makes a buffer whose contents come later.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Client_CreateAliasBuffer_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The client.
    pub client: *mut PJRT_Client,
    /// The memory.
    pub memory: *mut PJRT_Memory,
    /// The size of each dimension.
    pub shape_dims: *const i64,
    /// The rank.
    pub shape_num_dims: usize,
    /// The shape element type.
    pub shape_element_type: PJRT_Buffer_Type,
    /// The shape layout.
    pub shape_layout: *mut PJRT_Buffer_MemoryLayout,
    /// Out: the alias buffer.
    pub alias_buffer: *mut PJRT_Buffer,
    /// Out: the ticket that ties the alias buffer to its contents.
    pub fulfill_alias_buffer_cb: *mut PJRT_FulfillAliasBufferCallback,
}

/// Supplies the contents of an alias buffer.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Client_FulfillAliasBuffer_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The client.
    pub client: *mut PJRT_Client,
    /// The buffer.
    pub buffer: *mut PJRT_Buffer,
    /// The status code.
    pub status_code: PJRT_Error_Code,
    /// The error message.
    pub error_message: *const c_char,
    /// The length of `error_message`.
    pub error_message_size: usize,
    /// The ticket that ties the alias buffer to its contents.
    pub fulfill_alias_buffer_cb: *mut PJRT_FulfillAliasBufferCallback,
}

sized! {
    PJRT_Buffer_MemoryLayout_Tiled: num_tiles,
    PJRT_Buffer_MemoryLayout_Strides: num_byte_strides,
    PJRT_Buffer_MemoryLayout: r#type,
    PJRT_Client_BufferFromHostBuffer_Args: buffer,
    PJRT_Client_CreateViewOfDeviceBuffer_Args: memory,
    PJRT_Client_CreateUninitializedBuffer_Args: buffer,
    PJRT_Client_CreateErrorBuffer_Args: num_payload,
    PJRT_Client_CreateAliasBuffer_Args: fulfill_alias_buffer_cb,
    PJRT_Client_FulfillAliasBuffer_Args: fulfill_alias_buffer_cb,
}
