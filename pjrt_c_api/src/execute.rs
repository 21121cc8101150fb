//! Running a program that is loaded onto devices.

use std::ffi::{c_char, c_void};

use crate::*;

/// Receives one piece of what a program sends to the host.
#[expect(non_camel_case_types, reason = "the type keeps its C name")]
pub type PJRT_SendCallback = Option<
    unsafe extern "C" fn(
        chunk: *mut PJRT_Chunk,
        callback_error: *mut PJRT_CallbackError,
        total_size_in_bytes: usize,
        done: bool,
        user_arg: *mut c_void,
    ) -> *mut PJRT_Error,
>;

/// Supplies what a program receives from the host.
#[expect(non_camel_case_types, reason = "the type keeps its C name")]
pub type PJRT_RecvCallback = Option<unsafe extern "C" fn(stream: *mut PJRT_CopyToDeviceStream, user_arg: *mut c_void)>;

/// Frees a loaded executable.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_LoadedExecutable_Destroy_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The executable.
    pub executable: *mut PJRT_LoadedExecutable,
}

/// Gives the compiled program, which the caller destroys.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_LoadedExecutable_GetExecutable_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The loaded executable.
    pub loaded_executable: *mut PJRT_LoadedExecutable,
    /// Out: the executable.
    pub executable: *mut PJRT_Executable,
}

/// Writes the `DeviceAssignmentProto`, or nothing for a portable executable.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_LoadedExecutable_GetDeviceAssignment_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The executable.
    pub executable: *mut PJRT_LoadedExecutable,
    /// Out: the bytes, valid until their owner is freed.
    pub serialized_bytes: *const c_char,
    /// Out: the length of `serialized_bytes`.
    pub serialized_bytes_size: usize,
    /// Out: the owner of the bytes.
    pub serialized_device_assignment: *mut PJRT_DeviceAssignmentSerialized,
    /// Out: frees `serialized_device_assignment`.
    pub serialized_device_assignment_deleter: Option<unsafe extern "C" fn(da: *mut PJRT_DeviceAssignmentSerialized)>,
}

/// Lists the devices of this process that run a program.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_LoadedExecutable_AddressableDevices_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The executable.
    pub executable: *mut PJRT_LoadedExecutable,
    /// Out: the addressable devices.
    pub addressable_devices: *const *mut PJRT_Device,
    /// Out: the number of addressable devices.
    pub num_addressable_devices: usize,
}

/// The place of one device in a program.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_LogicalDeviceIds {
    /// The replica.
    pub replica: i32,
    /// The partition.
    pub partition: i32,
}

/// Lists the replica and partition of each addressable device.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_LoadedExecutable_AddressableDeviceLogicalIds_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The executable.
    pub executable: *mut PJRT_LoadedExecutable,
    /// Out: the addressable device logical ids.
    pub addressable_device_logical_ids: *mut PJRT_LogicalDeviceIds,
    /// Out: the number of addressable device logical ids.
    pub num_addressable_device_logical_ids: usize,
}

/// Releases the resources of a loaded executable and keeps the handle.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_LoadedExecutable_Delete_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The executable.
    pub executable: *mut PJRT_LoadedExecutable,
}

/// Tells whether a loaded executable was deleted.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_LoadedExecutable_IsDeleted_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The executable.
    pub executable: *mut PJRT_LoadedExecutable,
    /// Out: whether it was deleted.
    pub is_deleted: bool,
}

/// The older form of [`PJRT_Executable_Fingerprint_Args`].
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_LoadedExecutable_Fingerprint_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The executable.
    pub executable: *mut PJRT_LoadedExecutable,
    /// Out: the executable fingerprint.
    pub executable_fingerprint: *const c_char,
    /// Out: the length of `executable_fingerprint`.
    pub executable_fingerprint_size: usize,
}

/// Makes a context, which carries data to custom calls.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_ExecuteContext_Create_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// Out: the context.
    pub context: *mut PJRT_ExecuteContext,
}

/// Frees a context.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_ExecuteContext_Destroy_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The context.
    pub context: *mut PJRT_ExecuteContext,
}

/// The host's end of a `send` channel.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_SendCallbackInfo {
    /// The channel id.
    pub channel_id: i64,
    /// Passed to the callback as it is.
    pub user_arg: *mut c_void,
    /// The send callback.
    pub send_callback: PJRT_SendCallback,
}

/// The host's end of a `recv` channel.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_RecvCallbackInfo {
    /// The channel id.
    pub channel_id: i64,
    /// Passed to the callback as it is.
    pub user_arg: *mut c_void,
    /// The recv callback.
    pub recv_callback: PJRT_RecvCallback,
}

/// The options of one run.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_ExecuteOptions {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The send callbacks.
    pub send_callbacks: *mut *mut PJRT_SendCallbackInfo,
    /// The recv callbacks.
    pub recv_callbacks: *mut *mut PJRT_RecvCallbackInfo,
    /// The number of send ops.
    pub num_send_ops: usize,
    /// The number of recv ops.
    pub num_recv_ops: usize,
    /// A number that the processes of one collective run share.
    pub launch_id: i32,
    /// The arguments that must stay intact even if the program donates them.
    pub non_donatable_input_indices: *const i64,
    /// The number of non donatable input indices.
    pub num_non_donatable_input_indices: usize,
    /// The context.
    pub context: *mut PJRT_ExecuteContext,
    /// The call location.
    pub call_location: *const c_char,
    /// The number of tasks.
    pub num_tasks: usize,
    /// The task ids.
    pub task_ids: *mut i32,
    /// The incarnation ids.
    pub incarnation_ids: *mut i64,
    /// The multi slice config.
    pub multi_slice_config: *mut PJRT_MultiSlice_Config,
    /// Whether host callbacks see row-major data.
    pub use_major_to_minor_data_layout_for_callbacks: bool,
    /// The hlo output callbacks.
    pub hlo_output_callbacks: *mut c_void,
    /// The number of hlo output callbacks.
    pub num_hlo_output_callbacks: usize,
}

/// Runs a program.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_LoadedExecutable_Execute_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The executable.
    pub executable: *mut PJRT_LoadedExecutable,
    /// The options.
    pub options: *mut PJRT_ExecuteOptions,
    /// For each device, its arguments.
    pub argument_lists: *const *const *mut PJRT_Buffer,
    /// The number of devices.
    pub num_devices: usize,
    /// The number of arguments of one device.
    pub num_args: usize,
    /// Out: for each device, room that the caller provides for its outputs.
    pub output_lists: *const *mut *mut PJRT_Buffer,
    /// Out: for each device, an event that completes with the run; null if unwanted.
    pub device_complete_events: *mut *mut PJRT_Event,
    /// The one device to run on, or null for those chosen when compiling.
    pub execute_device: *mut PJRT_Device,
}

sized! {
    PJRT_LoadedExecutable_Destroy_Args: executable,
    PJRT_LoadedExecutable_GetExecutable_Args: executable,
    PJRT_LoadedExecutable_GetDeviceAssignment_Args: serialized_device_assignment_deleter,
    PJRT_LoadedExecutable_AddressableDevices_Args: num_addressable_devices,
    PJRT_LoadedExecutable_AddressableDeviceLogicalIds_Args: num_addressable_device_logical_ids,
    PJRT_LoadedExecutable_Delete_Args: executable,
    PJRT_LoadedExecutable_IsDeleted_Args: is_deleted,
    PJRT_LoadedExecutable_Fingerprint_Args: executable_fingerprint_size,
    PJRT_ExecuteContext_Create_Args: context,
    PJRT_ExecuteContext_Destroy_Args: context,
    PJRT_ExecuteOptions: num_hlo_output_callbacks,
    PJRT_LoadedExecutable_Execute_Args: execute_device,
}
