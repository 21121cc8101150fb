//! What a client asks of the compiler.

use crate::ShapeProto;

/// The options of one compilation.
#[derive(Clone, PartialEq, prost::Message)]
pub struct CompileOptionsProto {
    /// The layouts that arguments will have.
    #[prost(message, repeated, tag = "1")]
    pub argument_layouts: Vec<ShapeProto>,
    /// Whether the only parameter is a tuple of the arguments.
    #[prost(bool, tag = "2")]
    pub parameter_is_tupled_arguments: bool,
    /// The devices and the partitioning.
    #[prost(message, optional, tag = "3")]
    pub executable_build_options: Option<ExecutableBuildOptionsProto>,
    /// Whether the device is chosen only when running.
    #[prost(bool, tag = "4")]
    pub compile_portable_executable: bool,
    /// Flags for this compilation alone, named as in `XLA_FLAGS` but without the dashes.
    #[prost(btree_map = "string, message", tag = "7")]
    pub env_option_overrides: std::collections::BTreeMap<String, OptionOverrideProto>,
}

/// The value of a flag. One field is set.
#[derive(Clone, PartialEq, prost::Message)]
pub struct OptionOverrideProto {
    /// A string.
    #[prost(string, optional, tag = "1")]
    pub string_field: Option<String>,
    /// A boolean.
    #[prost(bool, optional, tag = "2")]
    pub bool_field: Option<bool>,
    /// An integer.
    #[prost(int64, optional, tag = "3")]
    pub int_field: Option<i64>,
    /// A real number.
    #[prost(double, optional, tag = "4")]
    pub double_field: Option<f64>,
}

/// The devices and the partitioning of a program.
#[derive(Clone, PartialEq, prost::Message)]
pub struct ExecutableBuildOptionsProto {
    /// The device, or -1 for any.
    #[prost(int64, tag = "1")]
    pub device_ordinal: i64,
    /// The layout that the result must have.
    #[prost(message, optional, tag = "2")]
    pub result_layout: Option<ShapeProto>,
    /// The number of replicas.
    #[prost(int64, tag = "4")]
    pub num_replicas: i64,
    /// The number of partitions.
    #[prost(int64, tag = "5")]
    pub num_partitions: i64,
    /// Whether one program describes all partitions.
    #[prost(bool, tag = "6")]
    pub use_spmd_partitioning: bool,
    /// Whether the compiler should search for shardings.
    #[prost(bool, tag = "7")]
    pub use_auto_spmd_partitioning: bool,
    /// The device of each replica and partition.
    #[prost(message, optional, tag = "9")]
    pub device_assignment: Option<DeviceAssignmentProto>,
    /// Whether the compiler may choose the sharding, for all parameters or each.
    #[prost(bool, repeated, tag = "18")]
    pub allow_spmd_sharding_propagation_to_parameters: Vec<bool>,
    /// Whether the compiler may choose the sharding, for all outputs or each.
    #[prost(bool, repeated, tag = "12")]
    pub allow_spmd_sharding_propagation_to_output: Vec<bool>,
    /// Whether shardings are written in Shardy's dialect.
    #[prost(bool, tag = "19")]
    pub use_shardy_partitioner: bool,
}

/// The device of each replica and partition.
#[derive(Clone, PartialEq, prost::Message)]
pub struct DeviceAssignmentProto {
    /// The number of replicas.
    #[prost(int32, tag = "1")]
    pub replica_count: i32,
    /// The number of partitions.
    #[prost(int32, tag = "2")]
    pub computation_count: i32,
    /// The devices of each partition.
    #[prost(message, repeated, tag = "3")]
    pub computation_devices: Vec<ComputationDevice>,
}

/// The devices of one partition.
#[derive(Clone, PartialEq, prost::Message)]
pub struct ComputationDevice {
    /// The id of the device of each replica.
    #[prost(int64, repeated, tag = "1")]
    pub replica_device_ids: Vec<i64>,
}
