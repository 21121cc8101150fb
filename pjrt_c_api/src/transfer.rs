//! Copies between the host and devices.

use std::ffi::{c_char, c_void};

use crate::*;

/// Copies a buffer to the host, or gives only the size when `dst` is null.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Buffer_ToHostBuffer_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The buffer to read.
    pub src: *mut PJRT_Buffer,
    /// The layout to write, or null for that of the buffer.
    pub host_layout: *mut PJRT_Buffer_MemoryLayout,
    /// Where to write.
    pub dst: *mut c_void,
    /// The bytes at `dst`.
    pub dst_size: usize,
    /// Out: the event.
    pub event: *mut PJRT_Event,
}

/// Copies a range of bytes to the host.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Buffer_CopyRawToHost_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The buffer.
    pub buffer: *mut PJRT_Buffer,
    /// Where to write.
    pub dst: *mut c_void,
    /// The first byte to copy.
    pub offset: i64,
    /// The number of bytes to copy.
    pub transfer_size: i64,
    /// Out: the event.
    pub event: *mut PJRT_Event,
}

/// Copies a range of bytes to a place that the caller names later.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Buffer_CopyRawToHostFuture_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The buffer.
    pub buffer: *mut PJRT_Buffer,
    /// The first byte to copy.
    pub offset: i64,
    /// The number of bytes to copy.
    pub transfer_size: i64,
    /// Out: the event.
    pub event: *mut PJRT_Event,
    /// Out: passed to the callback as it is.
    pub callback_data: *mut c_void,
    /// Out: the future ready callback.
    pub future_ready_callback: Option<unsafe extern "C" fn(args: *mut PJRT_Buffer_CopyRawToHostFuture_Callback_Args)>,
}

/// Names the place that a deferred copy goes to.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Buffer_CopyRawToHostFuture_Callback_Args {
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
    /// Where to write.
    pub dst: *mut c_void,
}

/// Copies a buffer to another device.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Buffer_CopyToDevice_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The buffer.
    pub buffer: *mut PJRT_Buffer,
    /// The device to copy to.
    pub dst_device: *mut PJRT_Device,
    /// Out: the copy.
    pub dst_buffer: *mut PJRT_Buffer,
}

/// Copies a buffer to another memory.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Buffer_CopyToMemory_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The buffer.
    pub buffer: *mut PJRT_Buffer,
    /// The memory to copy to.
    pub dst_memory: *mut PJRT_Memory,
    /// Out: the copy.
    pub dst_buffer: *mut PJRT_Buffer,
}

/// A piece of a stream, with the means to free it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Chunk {
    /// The data.
    pub data: *mut c_void,
    /// The size in bytes.
    pub size: usize,
    /// Frees the data.
    pub deleter: Option<unsafe extern "C" fn(data: *mut c_void, deleter_arg: *mut c_void)>,
    /// Passed to `deleter` as it is.
    pub deleter_arg: *mut c_void,
}

/// Frees a stream.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_CopyToDeviceStream_Destroy_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The stream.
    pub stream: *mut PJRT_CopyToDeviceStream,
}

/// Appends a piece to a stream.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_CopyToDeviceStream_AddChunk_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The stream.
    pub stream: *mut PJRT_CopyToDeviceStream,
    /// The chunk.
    pub chunk: *mut PJRT_Chunk,
    /// Out: completes when the piece has arrived.
    pub transfer_complete: *mut PJRT_Event,
}

/// Tells how many bytes a stream expects.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_CopyToDeviceStream_TotalBytes_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The stream.
    pub stream: *mut PJRT_CopyToDeviceStream,
    /// Out: the total bytes.
    pub total_bytes: i64,
}

/// Gives the size that every piece must be a multiple of.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_CopyToDeviceStream_GranuleSize_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The stream.
    pub stream: *mut PJRT_CopyToDeviceStream,
    /// Out: bytes of granule memory.
    pub granule_size_in_bytes: i64,
}

/// Tells how many bytes a stream has received.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_CopyToDeviceStream_CurrentBytes_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The stream.
    pub stream: *mut PJRT_CopyToDeviceStream,
    /// Out: the current bytes.
    pub current_bytes: i64,
}

sized! {
    PJRT_Buffer_ToHostBuffer_Args: event,
    PJRT_Buffer_CopyRawToHost_Args: event,
    PJRT_Buffer_CopyRawToHostFuture_Args: future_ready_callback,
    PJRT_Buffer_CopyRawToHostFuture_Callback_Args: dst,
    PJRT_Buffer_CopyToDevice_Args: dst_buffer,
    PJRT_Buffer_CopyToMemory_Args: dst_buffer,
    PJRT_CopyToDeviceStream_Destroy_Args: stream,
    PJRT_CopyToDeviceStream_AddChunk_Args: transfer_complete,
    PJRT_CopyToDeviceStream_TotalBytes_Args: total_bytes,
    PJRT_CopyToDeviceStream_GranuleSize_Args: granule_size_in_bytes,
    PJRT_CopyToDeviceStream_CurrentBytes_Args: current_bytes,
}
