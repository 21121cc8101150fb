//! Questions about a compiled program.

use std::ffi::c_char;

use crate::*;

/// Frees an executable.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Executable_Destroy_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The executable.
    pub executable: *mut PJRT_Executable,
}

/// Names an executable.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Executable_Name_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The executable.
    pub executable: *mut PJRT_Executable,
    /// Out: the executable name.
    pub executable_name: *const c_char,
    /// Out: the length of `executable_name`.
    pub executable_name_size: usize,
}

/// Counts the replicas.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Executable_NumReplicas_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The executable.
    pub executable: *mut PJRT_Executable,
    /// Out: the number of replicas.
    pub num_replicas: usize,
}

/// Counts the partitions.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Executable_NumPartitions_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The executable.
    pub executable: *mut PJRT_Executable,
    /// Out: the number of partitions.
    pub num_partitions: usize,
}

/// Counts the outputs of one device.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Executable_NumOutputs_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The executable.
    pub executable: *mut PJRT_Executable,
    /// Out: the number of outputs.
    pub num_outputs: usize,
}

/// Writes the optimized program, or only its size when its `code` is null.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Executable_OptimizedProgram_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The executable.
    pub executable: *mut PJRT_Executable,
    /// The program.
    pub program: *mut PJRT_Program,
}

/// Measures the machine code.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Executable_SizeOfGeneratedCodeInBytes_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The executable.
    pub executable: *mut PJRT_Executable,
    /// Out: the size in bytes.
    pub size_in_bytes: i64,
}

/// Gives a string that equal compilations share.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Executable_Fingerprint_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The executable.
    pub executable: *mut PJRT_Executable,
    /// Out: the executable fingerprint.
    pub executable_fingerprint: *const c_char,
    /// Out: the length of `executable_fingerprint`.
    pub executable_fingerprint_size: usize,
}

/// Estimates the work of one run.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Executable_GetCostAnalysis_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The executable.
    pub executable: *mut PJRT_Executable,
    /// Out: the number of properties.
    pub num_properties: usize,
    /// Out: the properties.
    pub properties: *const PJRT_NamedValue,
}

/// Tells how much memory one run needs.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Executable_GetCompiledMemoryStats_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The executable.
    pub executable: *mut PJRT_Executable,
    /// Out: bytes of generated code memory.
    pub generated_code_size_in_bytes: i64,
    /// Out: bytes of argument memory.
    pub argument_size_in_bytes: i64,
    /// Out: bytes of output memory.
    pub output_size_in_bytes: i64,
    /// Out: bytes of alias memory.
    pub alias_size_in_bytes: i64,
    /// Out: bytes of scratch memory.
    pub temp_size_in_bytes: i64,
    /// Out: bytes of host generated code memory.
    pub host_generated_code_size_in_bytes: i64,
    /// Out: bytes of host argument memory.
    pub host_argument_size_in_bytes: i64,
    /// Out: bytes of host output memory.
    pub host_output_size_in_bytes: i64,
    /// Out: bytes of host alias memory.
    pub host_alias_size_in_bytes: i64,
    /// Out: bytes of host scratch memory.
    pub host_temp_size_in_bytes: i64,
    /// Out: the peak memory in bytes.
    pub peak_memory_in_bytes: i64,
    /// Out: bytes of total memory.
    pub total_size_in_bytes: i64,
    /// Out: the total allocation bytes.
    pub total_allocation_bytes: i64,
    /// Out: the indefinite allocations.
    pub indefinite_allocations: i64,
    /// Out: the peak unpadded heap bytes.
    pub peak_unpadded_heap_bytes: i64,
}

/// Lists the element type of each output.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Executable_OutputElementTypes_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The executable.
    pub executable: *mut PJRT_Executable,
    /// Out: the output types.
    pub output_types: *mut PJRT_Buffer_Type,
    /// Out: the number of output types.
    pub num_output_types: usize,
}

/// Lists the dimensions of all outputs, one after another.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Executable_OutputDimensions_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The executable.
    pub executable: *mut PJRT_Executable,
    /// Out: the number of outputs.
    pub num_outputs: usize,
    /// Out: the size of each dimension.
    pub dims: *const i64,
    /// Out: the rank of each output.
    pub dim_sizes: *const usize,
}

/// Lists the kind of memory of each output.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Executable_OutputMemoryKinds_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The executable.
    pub executable: *mut PJRT_Executable,
    /// Out: the number of outputs.
    pub num_outputs: usize,
    /// Out: the memory kinds.
    pub memory_kinds: *const *const c_char,
    /// Out: the length of each name.
    pub memory_kind_sizes: *const usize,
}

/// Lists the kind of memory of each parameter.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Executable_ParameterMemoryKinds_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The executable.
    pub executable: *mut PJRT_Executable,
    /// Out: the number of parameters.
    pub num_parameters: usize,
    /// Out: the memory kinds.
    pub memory_kinds: *const *const c_char,
    /// Out: the length of each name.
    pub memory_kind_sizes: *const usize,
}

sized! {
    PJRT_Executable_Destroy_Args: executable,
    PJRT_Executable_Name_Args: executable_name_size,
    PJRT_Executable_NumReplicas_Args: num_replicas,
    PJRT_Executable_NumPartitions_Args: num_partitions,
    PJRT_Executable_NumOutputs_Args: num_outputs,
    PJRT_Executable_OptimizedProgram_Args: program,
    PJRT_Executable_SizeOfGeneratedCodeInBytes_Args: size_in_bytes,
    PJRT_Executable_Fingerprint_Args: executable_fingerprint_size,
    PJRT_Executable_GetCostAnalysis_Args: properties,
    PJRT_Executable_GetCompiledMemoryStats_Args: peak_unpadded_heap_bytes,
    PJRT_Executable_OutputElementTypes_Args: num_output_types,
    PJRT_Executable_OutputDimensions_Args: dim_sizes,
    PJRT_Executable_OutputMemoryKinds_Args: memory_kind_sizes,
    PJRT_Executable_ParameterMemoryKinds_Args: memory_kind_sizes,
}
