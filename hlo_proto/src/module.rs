//! Whole programs.

use crate::{DeviceAssignmentProto, FrontendAttributes, HloInstructionProto, OpSharding, ProgramShapeProto};

/// A program.
#[derive(Clone, PartialEq, prost::Message)]
pub struct HloModuleProto {
    /// Its name.
    #[prost(string, tag = "1")]
    pub name: String,
    /// The name of the computation that runs first.
    #[prost(string, tag = "2")]
    pub entry_computation_name: String,
    /// The id of that computation.
    #[prost(int64, tag = "6")]
    pub entry_computation_id: i64,
    /// All computations, each after those that it calls.
    #[prost(message, repeated, tag = "3")]
    pub computations: Vec<HloComputationProto>,
    /// Its signature, with layouts.
    #[prost(message, optional, tag = "4")]
    pub host_program_shape: Option<ProgramShapeProto>,
    /// A number that tells it from other modules.
    #[prost(int64, tag = "5")]
    pub id: i64,
    /// Outputs that reuse the storage of parameters.
    #[prost(message, optional, tag = "8")]
    pub input_output_alias: Option<HloInputOutputAliasProto>,
    /// Parameters whose storage any output may reuse.
    #[prost(message, optional, tag = "18")]
    pub buffer_donor: Option<HloBufferDonorProto>,
    /// Whether it has dynamic shapes.
    #[prost(bool, tag = "11")]
    pub is_dynamic: bool,
    /// The sharding of the result of a partitioned program.
    #[prost(message, optional, tag = "12")]
    pub spmd_output_sharding: Option<OpSharding>,
    /// The shardings of its parameters.
    #[prost(message, repeated, tag = "14")]
    pub spmd_parameters_shardings: Vec<OpSharding>,
    /// Its devices.
    #[prost(message, optional, tag = "15")]
    pub device_assignment: Option<DeviceAssignmentProto>,
    /// The source locations of its instructions.
    #[prost(message, optional, tag = "17")]
    pub stack_frame_index: Option<StackFrameIndexProto>,
    /// Notes of the front end.
    #[prost(message, optional, tag = "19")]
    pub frontend_attributes: Option<FrontendAttributes>,
    /// Bytes that instructions refer to.
    #[prost(bytes = "vec", repeated, tag = "22")]
    pub payloads: Vec<Vec<u8>>,
}

/// A function.
#[derive(Clone, PartialEq, prost::Message)]
pub struct HloComputationProto {
    /// Its name.
    #[prost(string, tag = "1")]
    pub name: String,
    /// Its instructions, each after its operands.
    #[prost(message, repeated, tag = "2")]
    pub instructions: Vec<HloInstructionProto>,
    /// Its signature.
    #[prost(message, optional, tag = "4")]
    pub program_shape: Option<ProgramShapeProto>,
    /// The number that others refer to it by.
    #[prost(int64, tag = "5")]
    pub id: i64,
    /// The instruction that gives its result.
    #[prost(int64, tag = "6")]
    pub root_id: i64,
    /// Whether it is the body of a fusion.
    #[prost(bool, tag = "7")]
    pub is_fusion_computation: bool,
}

/// Outputs that reuse the storage of parameters.
#[derive(Clone, PartialEq, prost::Message)]
pub struct HloInputOutputAliasProto {
    /// The pairs.
    #[prost(message, repeated, tag = "1")]
    pub entries: Vec<AliasEntryProto>,
}

/// One output and the parameter that it reuses.
#[derive(Clone, PartialEq, prost::Message)]
pub struct AliasEntryProto {
    /// The path into the result.
    #[prost(int64, repeated, tag = "1")]
    pub output_shape_index: Vec<i64>,
    /// The parameter.
    #[prost(int64, tag = "2")]
    pub parameter_number: i64,
    /// The path into the parameter.
    #[prost(int64, repeated, tag = "3")]
    pub parameter_shape_index: Vec<i64>,
    /// Whether the caller must donate it.
    #[prost(enumeration = "AliasKind", tag = "4")]
    pub kind: i32,
}

/// How binding an alias is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, prost::Enumeration)]
#[repr(i32)]
pub enum AliasKind {
    /// Unset.
    UndefinedAlias = 0,
    /// It holds if the caller donates the argument.
    MayAlias = 1,
    /// The caller must donate the argument.
    MustAlias = 2,
}

/// Parameters whose storage any output may reuse.
#[derive(Clone, PartialEq, prost::Message)]
pub struct HloBufferDonorProto {
    /// The parameters.
    #[prost(message, repeated, tag = "1")]
    pub entries: Vec<BufferDonorEntryProto>,
}

/// One donated parameter.
#[derive(Clone, PartialEq, prost::Message)]
pub struct BufferDonorEntryProto {
    /// The parameter.
    #[prost(int64, tag = "1")]
    pub parameter_number: i64,
    /// The path into it.
    #[prost(int64, repeated, tag = "2")]
    pub parameter_shape_index: Vec<i64>,
}

/// Source locations. Ids count from one.
#[derive(Clone, PartialEq, prost::Message)]
pub struct StackFrameIndexProto {
    /// The files.
    #[prost(string, repeated, tag = "1")]
    pub file_names: Vec<String>,
    /// The functions.
    #[prost(string, repeated, tag = "2")]
    pub function_names: Vec<String>,
    /// The locations.
    #[prost(message, repeated, tag = "3")]
    pub file_locations: Vec<FileLocation>,
    /// The frames.
    #[prost(message, repeated, tag = "4")]
    pub stack_frames: Vec<StackFrame>,
}

/// A place in a source file.
#[derive(Clone, PartialEq, prost::Message)]
pub struct FileLocation {
    /// The file.
    #[prost(int32, tag = "1")]
    pub file_name_id: i32,
    /// The function.
    #[prost(int32, tag = "2")]
    pub function_name_id: i32,
    /// The line.
    #[prost(int32, tag = "3")]
    pub line: i32,
    /// The column.
    #[prost(int32, tag = "4")]
    pub column: i32,
}

/// One call of a stack trace.
#[derive(Clone, PartialEq, prost::Message)]
pub struct StackFrame {
    /// Where it is.
    #[prost(int32, tag = "1")]
    pub file_location_id: i32,
    /// Its caller, or zero.
    #[prost(int32, tag = "2")]
    pub parent_frame_id: i32,
}

/// A module as XLA dumps it.
#[derive(Clone, PartialEq, prost::Message)]
pub struct HloProto {
    /// The module.
    #[prost(message, optional, tag = "1")]
    pub hlo_module: Option<HloModuleProto>,
}

/// A module with its settings: the format `hlo_with_config`.
#[derive(Clone, PartialEq, prost::Message)]
pub struct HloModuleProtoWithConfig {
    /// The module.
    #[prost(message, optional, tag = "1")]
    pub hlo_module: Option<HloModuleProto>,
    /// The settings.
    #[prost(message, optional, tag = "2")]
    pub config: Option<HloModuleConfigProto>,
}

/// The settings that a module is compiled with.
#[derive(Clone, PartialEq, prost::Message)]
pub struct HloModuleConfigProto {
    /// Its signature, with layouts.
    #[prost(message, optional, tag = "1")]
    pub entry_computation_layout: Option<ProgramShapeProto>,
    /// The number of replicas.
    #[prost(int64, tag = "4")]
    pub replica_count: i64,
    /// The number of partitions.
    #[prost(int64, tag = "5")]
    pub num_partitions: i64,
    /// Whether one program describes all partitions.
    #[prost(bool, tag = "7")]
    pub use_spmd_partitioning: bool,
    /// Its devices.
    #[prost(message, optional, tag = "15")]
    pub static_device_assignment: Option<DeviceAssignmentProto>,
}
