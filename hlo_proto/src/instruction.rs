//! One operation of a computation.

use crate::{
    CholeskyOptions, CollectiveDeviceListProto, ConvolutionDimensionNumbers, CustomCallApiVersion, DotDimensionNumbers,
    FftType, FrontendAttributes, GatherDimensionNumbers, IotaReplicaGroupListProto, LiteralProto,
    MeshAxesReplicaGroupListProto, OpMetadata, OpSharding, OutputOperandAliasing, PaddingConfig, Payload,
    PrecisionConfig, RandomAlgorithm, RandomDistribution, ReplicaGroup, ResultAccuracy, ScatterDimensionNumbers,
    ShapeProto, SliceDimensions, SourceTarget, TriangularSolveOptions, Window,
};

/// An instruction. Its opcode decides which fields count.
#[derive(Clone, PartialEq, prost::Message)]
pub struct HloInstructionProto {
    /// Its name.
    #[prost(string, tag = "1")]
    pub name: String,
    /// The operation, spelled as in HLO text.
    #[prost(string, tag = "2")]
    pub opcode: String,
    /// The type of its result.
    #[prost(message, optional, tag = "3")]
    pub shape: Option<ShapeProto>,
    /// The number that others refer to it by.
    #[prost(int64, tag = "35")]
    pub id: i64,
    /// Its operands.
    #[prost(int64, repeated, tag = "36")]
    pub operand_ids: Vec<i64>,
    /// Instructions that must run first.
    #[prost(int64, repeated, tag = "37")]
    pub control_predecessor_ids: Vec<i64>,
    /// The computations that it calls.
    #[prost(int64, repeated, tag = "38")]
    pub called_computation_ids: Vec<i64>,
    /// Where it comes from.
    #[prost(message, optional, tag = "7")]
    pub metadata: Option<OpMetadata>,
    /// How its result is spread over devices.
    #[prost(message, optional, tag = "40")]
    pub sharding: Option<OpSharding>,
    /// Notes of the front end.
    #[prost(message, optional, tag = "68")]
    pub frontend_attributes: Option<FrontendAttributes>,
    /// The value of a constant.
    #[prost(message, optional, tag = "8")]
    pub literal: Option<LiteralProto>,
    /// The position of a parameter.
    #[prost(int64, tag = "9")]
    pub parameter_number: i64,
    /// The kind of a fusion.
    #[prost(string, tag = "11")]
    pub fusion_kind: String,
    /// The member that `get-tuple-element` takes.
    #[prost(int64, tag = "13")]
    pub tuple_index: i64,
    /// The dimensions that it works along.
    #[prost(int64, repeated, tag = "14")]
    pub dimensions: Vec<i64>,
    /// Its sliding window.
    #[prost(message, optional, tag = "15")]
    pub window: Option<Window>,
    /// The dimensions of a convolution.
    #[prost(message, optional, tag = "16")]
    pub convolution_dimension_numbers: Option<ConvolutionDimensionNumbers>,
    /// The feature groups of a convolution.
    #[prost(int64, tag = "50")]
    pub feature_group_count: i64,
    /// The batch groups of a convolution.
    #[prost(int64, tag = "58")]
    pub batch_group_count: i64,
    /// The ranges of a slice.
    #[prost(message, repeated, tag = "17")]
    pub slice_dimensions: Vec<SliceDimensions>,
    /// The exponent bits that `reduce-precision` keeps.
    #[prost(int32, tag = "18")]
    pub exponent_bits: i32,
    /// The mantissa bits that `reduce-precision` keeps.
    #[prost(int32, tag = "19")]
    pub mantissa_bits: i32,
    /// The size of a dynamic slice.
    #[prost(int64, repeated, tag = "20")]
    pub dynamic_slice_sizes: Vec<i64>,
    /// The padding of `pad`.
    #[prost(message, optional, tag = "21")]
    pub padding_config: Option<PaddingConfig>,
    /// The distribution of `rng`.
    #[prost(enumeration = "RandomDistribution", tag = "23")]
    pub distribution: i32,
    /// The generator of `rng-bit-generator`.
    #[prost(enumeration = "RandomAlgorithm", tag = "70")]
    pub rng_algorithm: i32,
    /// How far `rng-get-and-update-state` advances.
    #[prost(int64, tag = "66")]
    pub delta: i64,
    /// What batch normalization adds to the variance.
    #[prost(float, tag = "24")]
    pub epsilon: f32,
    /// The feature dimension of batch normalization.
    #[prost(int64, tag = "25")]
    pub feature_index: i64,
    /// The dimensions of a dot.
    #[prost(message, optional, tag = "30")]
    pub dot_dimension_numbers: Option<DotDimensionNumbers>,
    /// How precisely a dot or a convolution multiplies and sums.
    #[prost(message, optional, tag = "51")]
    pub precision_config: Option<PrecisionConfig>,
    /// How accurate a math function must be.
    #[prost(message, optional, tag = "91")]
    pub result_accuracy: Option<ResultAccuracy>,
    /// The sparse operands of a dot, in older modules, each as an encoded message.
    #[prost(bytes = "vec", repeated, tag = "86")]
    pub dot_sparsity: Vec<Vec<u8>>,
    /// The sparse operands of a dot or a convolution, as an encoded message.
    #[prost(bytes = "vec", tag = "98")]
    pub sparsity_config: Vec<u8>,
    /// The scales of blocks of their operands, as an encoded message.
    #[prost(bytes = "vec", tag = "101")]
    pub block_scaling_config: Vec<u8>,
    /// Which pass of training a convolution is, or zero.
    #[prost(int32, tag = "97")]
    pub conv_kind: i32,
    /// The kind of a Fourier transform.
    #[prost(enumeration = "FftType", tag = "31")]
    pub fft_type: i32,
    /// Its lengths.
    #[prost(int64, repeated, tag = "32")]
    pub fft_length: Vec<i64>,
    /// `EQ`, `NE`, `LT`, `LE`, `GT` or `GE`.
    #[prost(string, tag = "63")]
    pub comparison_direction: String,
    /// `FLOAT`, `TOTALORDER`, `SIGNED` or `UNSIGNED`.
    #[prost(string, tag = "72")]
    pub comparison_type: String,
    /// Whether the order is total or partial, in newer modules.
    #[prost(string, tag = "102")]
    pub comparison_order: String,
    /// The dimensions of a gather.
    #[prost(message, optional, tag = "33")]
    pub gather_dimension_numbers: Option<GatherDimensionNumbers>,
    /// The size of its slices.
    #[prost(int64, repeated, tag = "34")]
    pub gather_slice_sizes: Vec<i64>,
    /// The dimensions of a scatter.
    #[prost(message, optional, tag = "48")]
    pub scatter_dimension_numbers: Option<ScatterDimensionNumbers>,
    /// A promise that the indices ascend.
    #[prost(bool, tag = "67")]
    pub indices_are_sorted: bool,
    /// A promise that no index repeats.
    #[prost(bool, tag = "69")]
    pub unique_indices: bool,
    /// Whether a sort keeps equal elements in order.
    #[prost(bool, tag = "60")]
    pub is_stable: bool,
    /// How many elements `topk` takes.
    #[prost(int64, tag = "81")]
    pub k: i64,
    /// Whether it takes the largest.
    #[prost(bool, tag = "85")]
    pub largest: bool,
    /// Whether `scan` runs backwards.
    #[prost(bool, tag = "94")]
    pub is_reverse: bool,
    /// The number of values that `scan` carries.
    #[prost(int64, tag = "95")]
    pub num_carries: i64,
    /// The form of a triangular system.
    #[prost(message, optional, tag = "59")]
    pub triangular_solve_options: Option<TriangularSolveOptions>,
    /// The form of a Cholesky factor.
    #[prost(message, optional, tag = "62")]
    pub cholesky_options: Option<CholeskyOptions>,
    /// Whether a call is a composite.
    #[prost(bool, tag = "89")]
    pub is_composite: bool,
    /// The name of a custom call.
    #[prost(string, tag = "28")]
    pub custom_call_target: String,
    /// How it is called.
    #[prost(enumeration = "CustomCallApiVersion", tag = "77")]
    pub custom_call_api_version: i32,
    /// Whether it must run even if its result is unused.
    #[prost(bool, tag = "65")]
    pub custom_call_has_side_effect: bool,
    /// Its attributes, or the settings of a backend.
    #[prost(bytes = "vec", tag = "43")]
    pub backend_config: Vec<u8>,
    /// The same, in newer modules.
    #[prost(message, optional, tag = "99")]
    pub backend_config_payload: Option<Payload>,
    /// Whether the layouts of its operands and results are fixed.
    #[prost(bool, tag = "56")]
    pub constrain_layout: bool,
    /// Those layouts of the operands.
    #[prost(message, repeated, tag = "57")]
    pub operand_shapes_with_layout: Vec<ShapeProto>,
    /// Results that reuse the storage of operands.
    #[prost(message, repeated, tag = "74")]
    pub output_operand_aliasing: Vec<OutputOperandAliasing>,
    /// Whether a `send` or a `recv` is with the host.
    #[prost(bool, tag = "47")]
    pub is_host_transfer: bool,
    /// The channel of a collective or a transfer, or zero.
    #[prost(int64, tag = "26")]
    pub channel_id: i64,
    /// The same, in older modules.
    #[prost(int64, tag = "45")]
    pub all_reduce_id: i64,
    /// Whether the last operand of a broadcast chooses the roots.
    #[prost(bool, tag = "100")]
    pub has_dynamic_root: bool,
    /// Whether groups count over replicas and partitions together.
    #[prost(bool, tag = "71")]
    pub use_global_device_ids: bool,
    /// The groups of a collective, in older modules.
    #[prost(message, repeated, tag = "49")]
    pub replica_groups: Vec<ReplicaGroup>,
    /// The groups, one by one.
    #[prost(message, optional, tag = "87")]
    pub collective_device_list: Option<CollectiveDeviceListProto>,
    /// The groups, as an iota.
    #[prost(message, optional, tag = "92")]
    pub iota_collective_device_list: Option<IotaReplicaGroupListProto>,
    /// The groups, as axes of a mesh.
    #[prost(message, optional, tag = "93")]
    pub mesh_axes_replica_group_list: Option<MeshAxesReplicaGroupListProto>,
    /// The transfers of a collective permutation.
    #[prost(message, repeated, tag = "52")]
    pub source_target_pairs: Vec<SourceTarget>,
}
