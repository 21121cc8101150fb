//! The functions that a host offers to handlers.

use std::ffi::{c_char, c_void};

use crate::*;

/// The major version of the FFI.
pub const XLA_FFI_API_MAJOR: i32 = 0;
/// The minor version of the FFI.
pub const XLA_FFI_API_MINOR: i32 = 6;

/// A function that returns null, or an error that the caller owns.
#[expect(non_camel_case_types, reason = "the type keeps its C name")]
pub type XLA_FFI_Function<A> = Option<unsafe extern "C" fn(args: *mut A) -> *mut XLA_FFI_Error>;

/// A function that cannot fail.
#[expect(non_camel_case_types, reason = "the type keeps its C name")]
pub type XLA_FFI_VoidFunction<A> = Option<unsafe extern "C" fn(args: *mut A)>;

/// The version of the FFI that one side was built for.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct XLA_FFI_Api_Version {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut XLA_FFI_InternalExtension,
    /// The major version.
    pub major_version: i32,
    /// The minor version.
    pub minor_version: i32,
}

/// The table of the host. Version 0.5 lacks its last function, and earlier ones the last three.
#[repr(C)]
#[derive(Clone, Copy)]
#[expect(non_snake_case, reason = "the functions keep their C names")]
pub struct XLA_FFI_Api {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut XLA_FFI_InternalExtension,
    /// The version.
    pub api_version: XLA_FFI_Api_Version,
    /// XLA's C++ interface, or null.
    pub internal_api: *const XLA_FFI_InternalApi,
    /// Makes an error, which is the result of this function.
    pub XLA_FFI_Error_Create: XLA_FFI_Function<XLA_FFI_Error_Create_Args>,
    /// Reads an error. Before version 0.5 there is no `errc`.
    pub XLA_FFI_Error_GetDetails: XLA_FFI_VoidFunction<XLA_FFI_Error_GetDetails_Args>,
    /// Frees an error.
    pub XLA_FFI_Error_Destroy: XLA_FFI_VoidFunction<XLA_FFI_Error_Destroy_Args>,
    /// Registers the handlers of a target.
    pub XLA_FFI_Handler_Register: XLA_FFI_Function<XLA_FFI_Handler_Register_Args>,
    /// Lends the stream of an accelerator.
    pub XLA_FFI_Stream_Get: XLA_FFI_Function<XLA_FFI_Stream_Get_Args>,
    /// Registers a type, and chooses its id if that is zero.
    pub XLA_FFI_Type_Register: XLA_FFI_Function<XLA_FFI_Type_Register_Args>,
    /// Finds the user data of a type.
    pub XLA_FFI_InvokeContext_Get: XLA_FFI_Function<XLA_FFI_InvokeContext_Get_Args>,
    /// Hands the state of a stage to the host.
    pub XLA_FFI_State_Set: XLA_FFI_Function<XLA_FFI_State_Set_Args>,
    /// Lends the state of a stage.
    pub XLA_FFI_State_Get: XLA_FFI_Function<XLA_FFI_State_Get_Args>,
    /// Allocates scratch memory.
    pub XLA_FFI_DeviceMemory_Allocate: XLA_FFI_Function<XLA_FFI_DeviceMemory_Allocate_Args>,
    /// Frees scratch memory.
    pub XLA_FFI_DeviceMemory_Free: XLA_FFI_Function<XLA_FFI_DeviceMemory_Free_Args>,
    /// Has a task run on the threads of the host.
    pub XLA_FFI_ThreadPool_Schedule: XLA_FFI_Function<XLA_FFI_ThreadPool_Schedule_Args>,
    /// Counts the threads of the host.
    pub XLA_FFI_ThreadPool_NumThreads: XLA_FFI_Function<XLA_FFI_ThreadPool_NumThreads_Args>,
    /// Makes a future, with which a handler can finish after it returns.
    pub XLA_FFI_Future_Create: XLA_FFI_Function<XLA_FFI_Future_Create_Args>,
    /// Completes a future.
    pub XLA_FFI_Future_SetAvailable: XLA_FFI_Function<XLA_FFI_Future_SetAvailable_Args>,
    /// Makes a future fail, and takes over the error.
    pub XLA_FFI_Future_SetError: XLA_FFI_Function<XLA_FFI_Future_SetError_Args>,
    /// Gives a number that identifies this run.
    pub XLA_FFI_RunId_Get: XLA_FFI_Function<XLA_FFI_RunId_Get_Args>,
    /// Gives the number of the device that runs the call.
    pub XLA_FFI_DeviceOrdinal_Get: XLA_FFI_Function<XLA_FFI_DeviceOrdinal_Get_Args>,
    /// Finds an extension of the host, or null.
    pub XLA_FFI_InvokeContext_FindExtension: XLA_FFI_Function<XLA_FFI_InvokeContext_FindExtension_Args>,
    /// Lends the options of this run.
    pub XLA_FFI_CustomOptions_Get: XLA_FFI_Function<XLA_FFI_CustomOptions_Get_Args>,
    /// Gives the replica and the partition that run the call.
    pub XLA_FFI_LogicalDeviceInfo_Get: XLA_FFI_Function<XLA_FFI_LogicalDeviceInfo_Get_Args>,
}

/// Makes an error, which is the result of this function.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct XLA_FFI_Error_Create_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut XLA_FFI_InternalExtension,
    /// The message.
    pub message: *const c_char,
    /// The kind of the error.
    pub errc: XLA_FFI_Error_Code,
}

/// Reads an error. Before version 0.5 there is no `errc`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct XLA_FFI_Error_GetDetails_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut XLA_FFI_InternalExtension,
    /// The error.
    pub error: *mut XLA_FFI_Error,
    /// Out: the message.
    pub message: *const c_char,
    /// Out: the kind of the error.
    pub errc: XLA_FFI_Error_Code,
}

/// Frees an error.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct XLA_FFI_Error_Destroy_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut XLA_FFI_InternalExtension,
    /// The error.
    pub error: *mut XLA_FFI_Error,
}

/// Registers the handlers of a target.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct XLA_FFI_Handler_Register_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut XLA_FFI_InternalExtension,
    /// The name.
    pub name: XLA_FFI_ByteSpan,
    /// The platform.
    pub platform: XLA_FFI_ByteSpan,
    /// The bundle.
    pub bundle: XLA_FFI_Handler_Bundle,
    /// Flags that only matter to accelerators.
    pub traits: u32,
}

/// Registers a type, and chooses its id if that is zero.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct XLA_FFI_Type_Register_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut XLA_FFI_InternalExtension,
    /// The name.
    pub name: XLA_FFI_ByteSpan,
    /// The type id.
    pub type_id: *mut XLA_FFI_TypeId,
    /// The type info.
    pub type_info: *const XLA_FFI_TypeInfo,
}

/// Finds the user data of a type.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct XLA_FFI_InvokeContext_Get_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut XLA_FFI_InternalExtension,
    /// The context from the call frame.
    pub ctx: *mut XLA_FFI_InvokeContext,
    /// The type id.
    pub type_id: *mut XLA_FFI_TypeId,
    /// Out: the data.
    pub data: *mut c_void,
}

/// Finds an extension of the host, or null.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct XLA_FFI_InvokeContext_FindExtension_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut XLA_FFI_InternalExtension,
    /// The context from the call frame.
    pub ctx: *mut XLA_FFI_InvokeContext,
    /// The extension type.
    pub extension_type: i64,
    /// Out: the extension.
    pub extension: *const XLA_FFI_Extension,
}

/// Lends the options of this run.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct XLA_FFI_CustomOptions_Get_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut XLA_FFI_InternalExtension,
    /// The context from the call frame.
    pub ctx: *mut XLA_FFI_InvokeContext,
    /// Out: the attributes.
    pub attrs: *const XLA_FFI_Attrs,
}

/// Hands the state of a stage to the host.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct XLA_FFI_State_Set_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut XLA_FFI_InternalExtension,
    /// The context from the call frame.
    pub ctx: *mut XLA_FFI_InvokeContext,
    /// The stage.
    pub stage: XLA_FFI_ExecutionStage,
    /// The type id.
    pub type_id: *mut XLA_FFI_TypeId,
    /// The state.
    pub state: *mut c_void,
}

/// Lends the state of a stage.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct XLA_FFI_State_Get_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut XLA_FFI_InternalExtension,
    /// The context from the call frame.
    pub ctx: *mut XLA_FFI_InvokeContext,
    /// The stage.
    pub stage: XLA_FFI_ExecutionStage,
    /// The type id.
    pub type_id: *mut XLA_FFI_TypeId,
    /// Out: the state.
    pub state: *mut c_void,
}

/// Lends the stream of an accelerator.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct XLA_FFI_Stream_Get_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut XLA_FFI_InternalExtension,
    /// The context from the call frame.
    pub ctx: *mut XLA_FFI_InvokeContext,
    /// Out: the stream.
    pub stream: *mut c_void,
}

/// Allocates scratch memory.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct XLA_FFI_DeviceMemory_Allocate_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut XLA_FFI_InternalExtension,
    /// The context from the call frame.
    pub ctx: *mut XLA_FFI_InvokeContext,
    /// The size in bytes.
    pub size: usize,
    /// The alignment.
    pub alignment: usize,
    /// Out: the data.
    pub data: *mut c_void,
}

/// Frees scratch memory.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct XLA_FFI_DeviceMemory_Free_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut XLA_FFI_InternalExtension,
    /// The context from the call frame.
    pub ctx: *mut XLA_FFI_InvokeContext,
    /// The size in bytes.
    pub size: usize,
    /// The data.
    pub data: *mut c_void,
}

/// Has a task run on the threads of the host.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct XLA_FFI_ThreadPool_Schedule_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut XLA_FFI_InternalExtension,
    /// The context from the call frame.
    pub ctx: *mut XLA_FFI_InvokeContext,
    /// The task.
    pub task: Option<unsafe extern "C" fn(data: *mut c_void)>,
    /// The data.
    pub data: *mut c_void,
}

/// Counts the threads of the host.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct XLA_FFI_ThreadPool_NumThreads_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut XLA_FFI_InternalExtension,
    /// The context from the call frame.
    pub ctx: *mut XLA_FFI_InvokeContext,
    /// Out: the number of threads.
    pub num_threads: *mut i64,
}

/// Makes a future, with which a handler can finish after it returns.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct XLA_FFI_Future_Create_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut XLA_FFI_InternalExtension,
    /// Out: the future.
    pub future: *mut XLA_FFI_Future,
}

/// Completes a future.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct XLA_FFI_Future_SetAvailable_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut XLA_FFI_InternalExtension,
    /// The future.
    pub future: *mut XLA_FFI_Future,
}

/// Makes a future fail, and takes over the error.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct XLA_FFI_Future_SetError_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut XLA_FFI_InternalExtension,
    /// The future.
    pub future: *mut XLA_FFI_Future,
    /// The error.
    pub error: *mut XLA_FFI_Error,
}

/// Gives a number that identifies this run.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct XLA_FFI_RunId_Get_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut XLA_FFI_InternalExtension,
    /// The context from the call frame.
    pub ctx: *mut XLA_FFI_InvokeContext,
    /// Out: the run id.
    pub run_id: i64,
}

/// Gives the number of the device that runs the call.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct XLA_FFI_DeviceOrdinal_Get_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut XLA_FFI_InternalExtension,
    /// The context from the call frame.
    pub ctx: *mut XLA_FFI_InvokeContext,
    /// Out: the device ordinal.
    pub device_ordinal: i32,
}

/// Gives the replica and the partition that run the call.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct XLA_FFI_LogicalDeviceInfo_Get_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut XLA_FFI_InternalExtension,
    /// The context from the call frame.
    pub ctx: *mut XLA_FFI_InvokeContext,
    /// Out: the replica.
    pub replica_id: i32,
    /// Out: the partition.
    pub partition_id: i32,
    /// Out: how many replicas the program has.
    pub replica_count: i32,
    /// Out: how many partitions each of them has.
    pub partition_count: i32,
}

/// The kind and version of an extension of the host.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct XLA_FFI_ExtensionId {
    /// The extension type.
    pub extension_type: i64,
    /// The major version.
    pub major_version: i32,
    /// The minor version.
    pub minor_version: i32,
}

/// The start of every extension of the host.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct XLA_FFI_Extension {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The id.
    pub id: XLA_FFI_ExtensionId,
    /// The next extension, or null.
    pub next: *const XLA_FFI_Extension,
}

sized! {
    XLA_FFI_Api_Version: minor_version,
    XLA_FFI_Api: XLA_FFI_LogicalDeviceInfo_Get,
    XLA_FFI_Error_Create_Args: errc,
    XLA_FFI_Error_GetDetails_Args: errc,
    XLA_FFI_Error_Destroy_Args: error,
    XLA_FFI_Handler_Register_Args: traits,
    XLA_FFI_Type_Register_Args: type_info,
    XLA_FFI_InvokeContext_Get_Args: data,
    XLA_FFI_InvokeContext_FindExtension_Args: extension,
    XLA_FFI_CustomOptions_Get_Args: attrs,
    XLA_FFI_State_Set_Args: state,
    XLA_FFI_State_Get_Args: state,
    XLA_FFI_Stream_Get_Args: stream,
    XLA_FFI_DeviceMemory_Allocate_Args: data,
    XLA_FFI_DeviceMemory_Free_Args: data,
    XLA_FFI_ThreadPool_Schedule_Args: data,
    XLA_FFI_ThreadPool_NumThreads_Args: num_threads,
    XLA_FFI_Future_Create_Args: future,
    XLA_FFI_Future_SetAvailable_Args: future,
    XLA_FFI_Future_SetError_Args: error,
    XLA_FFI_RunId_Get_Args: run_id,
    XLA_FFI_DeviceOrdinal_Get_Args: device_ordinal,
    XLA_FFI_LogicalDeviceInfo_Get_Args: partition_count,
    XLA_FFI_Extension: next,
}
