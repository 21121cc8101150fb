//! Shardings and groups of devices.

/// How a value is spread over devices.
#[derive(Clone, PartialEq, prost::Message)]
pub struct OpSharding {
    /// The kind, which decides the fields that count.
    #[prost(enumeration = "OpShardingType", tag = "1")]
    pub r#type: i32,
    /// The number of tiles along each dimension.
    #[prost(int64, repeated, tag = "3")]
    pub tile_assignment_dimensions: Vec<i64>,
    /// The device of each tile, unless they are given as an iota.
    #[prost(int64, repeated, tag = "4")]
    pub tile_assignment_devices: Vec<i64>,
    /// The shardings of the leaves of a tuple.
    #[prost(message, repeated, tag = "5")]
    pub tuple_shardings: Vec<OpSharding>,
    /// Whether an extra last dimension counts copies.
    #[prost(bool, tag = "6")]
    pub replicate_on_last_tile_dim: bool,
    /// The meaning of each extra last dimension.
    #[prost(enumeration = "OpShardingType", repeated, tag = "8")]
    pub last_tile_dims: Vec<i32>,
    /// The shape that the devices 0, 1, 2 and so on are given.
    #[prost(int64, repeated, tag = "9")]
    pub iota_reshape_dims: Vec<i64>,
    /// The permutation then applied to that shape.
    #[prost(int32, repeated, tag = "10")]
    pub iota_transpose_perm: Vec<i32>,
    /// The same in terms of a mesh.
    #[prost(message, optional, tag = "14")]
    pub named_sharding: Option<NamedShardingProto>,
}

/// The kind of a sharding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, prost::Enumeration)]
#[repr(i32)]
pub enum OpShardingType {
    /// Every device has the whole.
    Replicated = 0,
    /// One device has the whole.
    Maximal = 1,
    /// Each leaf has its own sharding.
    Tuple = 2,
    /// Tiles.
    Other = 3,
    /// The program sees one device's part.
    Manual = 4,
    /// Left to the compiler.
    Unknown = 5,
    /// The value is the sum over the devices.
    Unreduced = 6,
}

/// A sharding in terms of the axes of a mesh.
#[derive(Clone, PartialEq, prost::Message)]
pub struct NamedShardingProto {
    /// The mesh.
    #[prost(message, optional, tag = "2")]
    pub mesh: Option<MeshProto>,
    /// The axes that split each dimension.
    #[prost(message, repeated, tag = "3")]
    pub dim_shardings: Vec<DimensionSharding>,
    /// Axes that must hold copies.
    #[prost(message, repeated, tag = "4")]
    pub replicated_axes: Vec<AxisRefProto>,
    /// Axes whose parts are still to be combined.
    #[prost(message, repeated, tag = "5")]
    pub unreduced_axes: Vec<AxisRefProto>,
    /// Axes of which the program sees one part.
    #[prost(message, repeated, tag = "7")]
    pub manual_axes: Vec<AxisRefProto>,
}

/// How one dimension is split.
#[derive(Clone, PartialEq, prost::Message)]
pub struct DimensionSharding {
    /// The axes, the slowest first.
    #[prost(message, repeated, tag = "1")]
    pub axes: Vec<AxisRefProto>,
    /// Whether the compiler must not add more.
    #[prost(bool, tag = "2")]
    pub is_closed: bool,
}

/// Devices arranged along named axes.
#[derive(Clone, PartialEq, prost::Message)]
pub struct MeshProto {
    /// The axes, the slowest first.
    #[prost(message, repeated, tag = "1")]
    pub axes: Vec<MeshAxis>,
    /// The devices, or nothing for 0, 1, 2 and so on.
    #[prost(int64, repeated, tag = "2")]
    pub device_ids: Vec<i64>,
    /// The devices as a permuted iota.
    #[prost(message, optional, tag = "3")]
    pub iota_transform: Option<IotaTransform>,
}

/// One axis of a mesh.
#[derive(Clone, PartialEq, prost::Message)]
pub struct MeshAxis {
    /// Its name.
    #[prost(string, tag = "1")]
    pub name: String,
    /// Its length.
    #[prost(int64, tag = "2")]
    pub size: i64,
}

/// The numbers 0, 1, 2 and so on, reshaped and transposed.
#[derive(Clone, PartialEq, prost::Message)]
pub struct IotaTransform {
    /// The shape.
    #[prost(int64, repeated, tag = "1")]
    pub reshape_dims: Vec<i64>,
    /// The permutation.
    #[prost(int64, repeated, tag = "2")]
    pub transpose_perm: Vec<i64>,
}

/// An axis of a mesh, or a factor of one.
#[derive(Clone, PartialEq, prost::Message)]
pub struct AxisRefProto {
    /// The axis.
    #[prost(int64, tag = "1")]
    pub mesh_axis_index: i64,
    /// The factor.
    #[prost(message, optional, tag = "2")]
    pub sub_axis_info: Option<SubAxis>,
}

/// A factor of an axis.
#[derive(Clone, PartialEq, prost::Message)]
pub struct SubAxis {
    /// The product of the slower factors.
    #[prost(int64, tag = "1")]
    pub pre_size: i64,
    /// This factor.
    #[prost(int64, tag = "2")]
    pub size: i64,
}

/// Devices that take part in a collective together.
#[derive(Clone, PartialEq, prost::Message)]
pub struct ReplicaGroup {
    /// Their ids.
    #[prost(int64, repeated, tag = "1")]
    pub replica_ids: Vec<i64>,
}

/// Groups given one by one.
#[derive(Clone, PartialEq, prost::Message)]
pub struct CollectiveDeviceListProto {
    /// The groups.
    #[prost(message, repeated, tag = "1")]
    pub replica_groups: Vec<ReplicaGroup>,
}

/// Groups given as the rows of a permuted iota.
#[derive(Clone, PartialEq, prost::Message)]
pub struct IotaReplicaGroupListProto {
    /// The number of rows.
    #[prost(int64, tag = "1")]
    pub num_replica_groups: i64,
    /// The length of a row.
    #[prost(int64, tag = "2")]
    pub num_devices_per_group: i64,
    /// The shape of the iota.
    #[prost(int64, repeated, tag = "3")]
    pub iota_reshape_dims: Vec<i64>,
    /// The permutation applied to it.
    #[prost(int32, repeated, tag = "4")]
    pub iota_transpose_perm: Vec<i32>,
}

/// Groups given as the axes of a mesh that they span.
#[derive(Clone, PartialEq, prost::Message)]
pub struct MeshAxesReplicaGroupListProto {
    /// The mesh.
    #[prost(message, optional, tag = "1")]
    pub mesh: Option<MeshProto>,
    /// The axes.
    #[prost(message, repeated, tag = "2")]
    pub axes: Vec<AxisRefProto>,
}

/// One transfer of a collective permutation.
#[derive(Clone, PartialEq, prost::Message)]
pub struct SourceTarget {
    /// The sender.
    #[prost(int64, tag = "1")]
    pub source: i64,
    /// The receiver.
    #[prost(int64, tag = "2")]
    pub target: i64,
}
