//! The FFI, Layouts and Shardings extensions.

use std::ffi::{c_char, c_void};

use crate::*;

/// Registers custom calls and the data that they use.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_FFI_Extension {
    /// The link in the chain of extensions.
    pub base: PJRT_Extension_Base,
    /// Registers a type.
    pub type_register: PJRT_Function<PJRT_FFI_Type_Register_Args>,
    /// Adds a value to an execute context.
    pub user_data_add: PJRT_Function<PJRT_FFI_UserData_Add_Args>,
    /// Registers a custom call.
    pub register_handler: PJRT_Function<PJRT_FFI_Register_Handler_Args>,
}

/// How to handle the values of a registered type.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_FFI_Type_Info {
    /// Frees the data.
    pub deleter: Option<unsafe extern "C" fn(object: *mut c_void)>,
    /// Reserved.
    pub serialize: Option<unsafe extern "C" fn()>,
    /// Reserved.
    pub deserialize: Option<unsafe extern "C" fn()>,
}

/// Registers a type of user data or state.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_FFI_Type_Register_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The type name.
    pub type_name: *const c_char,
    /// The length of `type_name`.
    pub type_name_size: usize,
    /// The id to use, or zero to have one chosen and stored here.
    pub type_id: i64,
    /// The type info.
    pub type_info: *mut PJRT_FFI_Type_Info,
}

/// A value for custom calls, which the caller keeps alive.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_FFI_UserData {
    /// The type id.
    pub type_id: i64,
    /// The data.
    pub data: *mut c_void,
}

/// Adds a value to an execute context.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_FFI_UserData_Add_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The context.
    pub context: *mut PJRT_ExecuteContext,
    /// The user data.
    pub user_data: PJRT_FFI_UserData,
}

/// Registers the execute stage of a custom call.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_FFI_Register_Handler_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The target name.
    pub target_name: *const c_char,
    /// The length of `target_name`.
    pub target_name_size: usize,
    /// An [`XLA_FFI_Handler`].
    pub handler: *mut c_void,
    /// The platform name.
    pub platform_name: *const c_char,
    /// The length of `platform_name`.
    pub platform_name_size: usize,
    /// Flags that only matter to accelerators.
    pub traits: u32,
}

/// Reports layouts in XLA's text form.
#[repr(C)]
#[derive(Clone, Copy)]
#[expect(non_snake_case, reason = "the functions keep their C names")]
pub struct PJRT_Layouts_Extension {
    /// The link in the chain of extensions.
    pub base: PJRT_Extension_Base,
    /// Frees a layout that the caller owns.
    pub PJRT_Layouts_MemoryLayout_Destroy: PJRT_Function<PJRT_Layouts_MemoryLayout_Destroy_Args>,
    /// Writes a layout as text, such as `{1,0}`.
    pub PJRT_Layouts_MemoryLayout_Serialize: PJRT_Function<PJRT_Layouts_MemoryLayout_Serialize_Args>,
    /// Gives the layout that a client chooses for a shape.
    pub PJRT_Layouts_PJRT_Client_GetDefaultLayout: PJRT_Function<PJRT_Layouts_PJRT_Client_GetDefaultLayout_Args>,
    /// Gives the layout of a buffer.
    pub PJRT_Layouts_PJRT_Buffer_MemoryLayout: PJRT_Function<PJRT_Layouts_PJRT_Buffer_MemoryLayout_Args>,
    /// Gives the layout that a topology chooses for a shape.
    pub PJRT_Layouts_PJRT_Topology_GetDefaultLayout: PJRT_Function<PJRT_Layouts_PJRT_Topology_GetDefaultLayout_Args>,
    /// Lends the layouts of the outputs.
    pub PJRT_Layouts_PJRT_Executable_GetOutputLayouts:
        PJRT_Function<PJRT_Layouts_PJRT_Executable_GetOutputLayouts_Args>,
    /// Lends the layouts of the parameters.
    pub PJRT_Layouts_PJRT_Executable_GetParameterLayouts:
        PJRT_Function<PJRT_Layouts_PJRT_Executable_GetParameterLayouts_Args>,
}

/// Frees a layout that the caller owns.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Layouts_MemoryLayout_Destroy_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The layout.
    pub layout: *mut PJRT_Layouts_MemoryLayout,
}

/// Writes a layout as text, such as `{1,0}`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Layouts_MemoryLayout_Serialize_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The layout.
    pub layout: *mut PJRT_Layouts_MemoryLayout,
    /// Out: the bytes, valid until their owner is freed.
    pub serialized_bytes: *const c_char,
    /// Out: the length of `serialized_bytes`.
    pub serialized_bytes_size: usize,
    /// Out: the owner of the bytes.
    pub serialized_layout: *mut PJRT_Layouts_SerializedLayout,
    /// Out: frees `serialized_layout`.
    pub serialized_layout_deleter: Option<unsafe extern "C" fn(layout: *mut PJRT_Layouts_SerializedLayout)>,
}

/// Gives the layout that a client chooses for a shape.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Layouts_PJRT_Client_GetDefaultLayout_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The client.
    pub client: *mut PJRT_Client,
    /// The type.
    pub r#type: PJRT_Buffer_Type,
    /// The size of each dimension.
    pub dims: *const i64,
    /// The rank.
    pub num_dims: usize,
    /// Out: the layout.
    pub layout: *mut PJRT_Layouts_MemoryLayout,
}

/// Gives the layout of a buffer.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Layouts_PJRT_Buffer_MemoryLayout_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The buffer.
    pub buffer: *mut PJRT_Buffer,
    /// Out: the layout.
    pub layout: *mut PJRT_Layouts_MemoryLayout,
}

/// Gives the layout that a topology chooses for a shape.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Layouts_PJRT_Topology_GetDefaultLayout_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The topology description.
    pub topology_description: *mut PJRT_TopologyDescription,
    /// The type.
    pub r#type: PJRT_Buffer_Type,
    /// The size of each dimension.
    pub dims: *const i64,
    /// The rank.
    pub num_dims: usize,
    /// Out: the layout.
    pub layout: *mut PJRT_Layouts_MemoryLayout,
}

/// Lends the layouts of the outputs.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Layouts_PJRT_Executable_GetOutputLayouts_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The executable.
    pub executable: *mut PJRT_Executable,
    /// Out: the number of outputs.
    pub num_outputs: usize,
    /// Out: the layouts.
    pub layouts: *mut *mut PJRT_Layouts_MemoryLayout,
}

/// Lends the layouts of the parameters.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Layouts_PJRT_Executable_GetParameterLayouts_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The executable.
    pub executable: *mut PJRT_Executable,
    /// Out: the number of parameters.
    pub num_parameters: usize,
    /// Out: the layouts.
    pub layouts: *mut *mut PJRT_Layouts_MemoryLayout,
}

/// Reports how arrays are spread over devices.
#[repr(C)]
#[derive(Clone, Copy)]
#[expect(non_snake_case, reason = "the functions keep their C names")]
pub struct PJRT_Shardings_Extension {
    /// The link in the chain of extensions.
    pub base: PJRT_Extension_Base,
    /// Lends the sharding of each parameter.
    pub PJRT_Shardings_PJRT_Executable_ParameterShardings:
        PJRT_Function<PJRT_Shardings_PJRT_Executable_ParameterShardings_Args>,
    /// Lends the sharding of each output.
    pub PJRT_Shardings_PJRT_Executable_OutputShardings:
        PJRT_Function<PJRT_Shardings_PJRT_Executable_OutputShardings_Args>,
}

/// Lends the sharding of each parameter.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Shardings_PJRT_Executable_ParameterShardings_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The executable.
    pub executable: *mut PJRT_Executable,
    /// Out: the number of parameters.
    pub num_parameters: usize,
    /// Out: serialized `OpSharding` messages, or null if there are none.
    pub shardings: *const *const c_char,
    /// Out: the length of each message.
    pub sharding_sizes: *const usize,
}

/// Lends the sharding of each output.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Shardings_PJRT_Executable_OutputShardings_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The executable.
    pub executable: *mut PJRT_Executable,
    /// Out: the number of outputs.
    pub num_outputs: usize,
    /// Out: serialized `OpSharding` messages, or null if there are none.
    pub shardings: *const *const c_char,
    /// Out: the length of each message.
    pub sharding_sizes: *const usize,
}

sized! {
    PJRT_FFI_Type_Register_Args: type_info,
    PJRT_FFI_UserData_Add_Args: user_data,
    PJRT_FFI_Register_Handler_Args: traits,
    PJRT_Layouts_MemoryLayout_Destroy_Args: layout,
    PJRT_Layouts_MemoryLayout_Serialize_Args: serialized_layout_deleter,
    PJRT_Layouts_PJRT_Client_GetDefaultLayout_Args: layout,
    PJRT_Layouts_PJRT_Buffer_MemoryLayout_Args: layout,
    PJRT_Layouts_PJRT_Topology_GetDefaultLayout_Args: layout,
    PJRT_Layouts_PJRT_Executable_GetOutputLayouts_Args: layouts,
    PJRT_Layouts_PJRT_Executable_GetParameterLayouts_Args: layouts,
    PJRT_Shardings_PJRT_Executable_ParameterShardings_Args: sharding_sizes,
    PJRT_Shardings_PJRT_Executable_OutputShardings_Args: sharding_sizes,
}
