//! Making executables: compiling, saving and loading.

use std::ffi::c_char;

use crate::*;

/// The source of a program.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Program {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The code.
    pub code: *mut c_char,
    /// The length of `code`.
    pub code_size: usize,
    /// `mlir`, `hlo` or `hlo_with_config`.
    pub format: *const c_char,
    /// The length of `format`.
    pub format_size: usize,
}

/// Compiles a program for the devices of a client.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Client_Compile_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The client.
    pub client: *mut PJRT_Client,
    /// The program.
    pub program: *const PJRT_Program,
    /// A serialized `CompileOptionsProto`.
    pub compile_options: *const c_char,
    /// The length of `compile_options`.
    pub compile_options_size: usize,
    /// Out: the executable.
    pub executable: *mut PJRT_LoadedExecutable,
}

/// Compiles a program for a topology.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Compile_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The topology.
    pub topology: *const PJRT_TopologyDescription,
    /// The program.
    pub program: *const PJRT_Program,
    /// A serialized `CompileOptionsProto`.
    pub compile_options: *const c_char,
    /// The length of `compile_options`.
    pub compile_options_size: usize,
    /// The client.
    pub client: *mut PJRT_Client,
    /// Out: the executable.
    pub executable: *mut PJRT_Executable,
}

/// Where to load an executable.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_LoadOptions {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The computation origin.
    pub computation_origin: *const i32,
    /// The length of `computation_origin`.
    pub computation_origin_size: usize,
    /// The multi slice config.
    pub multi_slice_config: *mut PJRT_MultiSlice_Config,
}

/// Loads a compiled program onto the devices of a client.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Client_Load_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The client.
    pub client: *mut PJRT_Client,
    /// The executable.
    pub executable: *mut PJRT_Executable,
    /// A serialized `CompileOptionsProto`.
    pub compile_options: *const c_char,
    /// The length of `compile_options`.
    pub compile_options_size: usize,
    /// Out: the loaded executable.
    pub loaded_executable: *mut PJRT_LoadedExecutable,
}

/// Writes an executable as bytes.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Executable_Serialize_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The executable.
    pub executable: *const PJRT_Executable,
    /// Out: the bytes, valid until their owner is freed.
    pub serialized_bytes: *const c_char,
    /// Out: the length of `serialized_bytes`.
    pub serialized_bytes_size: usize,
    /// Out: the owner of the bytes.
    pub serialized_executable: *mut PJRT_SerializedExecutable,
    /// Out: frees `serialized_executable`.
    pub serialized_executable_deleter: Option<unsafe extern "C" fn(exec: *mut PJRT_SerializedExecutable)>,
}

/// Loads an executable from bytes.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Executable_DeserializeAndLoad_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The client.
    pub client: *mut PJRT_Client,
    /// The serialized executable.
    pub serialized_executable: *const c_char,
    /// The length of `serialized_executable`.
    pub serialized_executable_size: usize,
    /// Out: the loaded executable.
    pub loaded_executable: *mut PJRT_LoadedExecutable,
    /// A serialized `CompileOptionsProto` that replaces the saved one, or null.
    pub overridden_serialized_compile_options: *const c_char,
    /// The length of `overridden_serialized_compile_options`.
    pub overridden_serialized_compile_options_size: usize,
    /// The load options.
    pub load_options: *mut PJRT_LoadOptions,
}

/// Writes the `CompileOptionsProto` that an executable was made with.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Executable_GetCompileOptions_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The executable.
    pub executable: *mut PJRT_Executable,
    /// Out: the bytes, valid until their owner is freed.
    pub serialized_bytes: *const c_char,
    /// Out: the length of `serialized_bytes`.
    pub serialized_bytes_size: usize,
    /// Out: the owner of the bytes.
    pub serialized_compile_options: *mut PJRT_SerializedCompileOptions,
    /// Out: frees `serialized_compile_options`.
    pub serialized_compile_options_deleter: Option<unsafe extern "C" fn(options: *mut PJRT_SerializedCompileOptions)>,
}

sized! {
    PJRT_Program: format_size,
    PJRT_Client_Compile_Args: executable,
    PJRT_Compile_Args: executable,
    PJRT_LoadOptions: multi_slice_config,
    PJRT_Client_Load_Args: loaded_executable,
    PJRT_Executable_Serialize_Args: serialized_executable_deleter,
    PJRT_Executable_DeserializeAndLoad_Args: load_options,
    PJRT_Executable_GetCompileOptions_Args: serialized_compile_options_deleter,
}
