//! What each operation means.

use pjrt_cpu_ir::{BinaryOp, CollectiveKind, Error, Op, Result, RngAlgorithm, RngDistribution, UnaryOp, Values};

use super::site::{Site, identity, one};
use super::{
    collective, control, custom_call, dynamic, elementwise, host, linear, movement, normalization, quantized,
    reduction, sharding,
};
use crate::Options;
use crate::generic::{Attr, Operation};

/// Adds the instructions that an operation stands for, and gives its results.
pub type Meaning = fn(&mut Site) -> Result<Values>;

pub fn meaning(op: &Operation, options: &Options) -> Result<Meaning> {
    let meaning = match op.dialect {
        "stablehlo" | "mhlo" | "hlo" => stablehlo(op.name).or_else(|| chlo(op.name)),
        "chlo" => chlo(op.name),
        "sdy" => sdy(op.name),
        "func" if op.name == "call" => stablehlo(op.name),
        "arith" if op.name == "constant" => stablehlo(op.name),
        "builtin" | "func" if op.name == "unrealized_conversion_cast" => Some(identity as Meaning),
        dialect if options.foreign_dialects.iter().any(|kept| kept == dialect) => Some(custom_call::foreign as Meaning),
        _ => None,
    };
    meaning.ok_or_else(|| Error::unimplemented("the operation is unknown"))
}

/// Whether an operation only hands arrays on, so that it does the same whatever their types say about them.
pub fn hands_on(op: &Operation) -> bool {
    let is_call = matches!(op.name, "call" | "composite" | "custom_call" | "async_start" | "async_done")
        && control::wrapped_function(op).is_none();
    let is_control = matches!(op.name, "while" | "case" | "if" | "optimization_barrier" | "unrealized_conversion_cast");
    let is_transfer = matches!(op.name, "infeed" | "outfeed" | "send" | "recv");
    let is_grouping = matches!(op.name, "tuple" | "get_tuple_element" | "copy");
    is_call || is_control || is_transfer || is_grouping || matches!(op.dialect, "sdy" | "check")
}

fn constant(site: &mut Site) -> Result<Values> {
    one(site.attributes.get("value", Attr::dense)?.emit(site.builder))
}

fn stablehlo(name: &str) -> Option<Meaning> {
    Some(match name {
        "constant" => constant,
        "iota" => |site| site.emit(Op::Iota(site.attributes.size("iota_dimension")?)),

        "compare" => elementwise::compare,
        "select" => |site| elementwise::with_scalars(site, Op::Select, &[0]),
        "clamp" => |site| elementwise::with_scalars(site, Op::Clamp, &[0, 2]),
        "fma" => |site| site.emit(Op::Fma),
        "convert" => |site| site.emit(Op::Convert),
        "bitcast_convert" => |site| site.emit(Op::Bitcast),
        "uniform_quantize" | "uniform_dequantize" => quantized::conversion,
        "reduce_precision" => elementwise::reduce_precision,
        "map" => |site| site.scalar_regions().and_then(|regions| site.emit_with(Op::Map, regions)),

        "broadcast_in_dim" => |site| site.emit(Op::Broadcast(site.attributes.dims("broadcast_dimensions")?)),
        "broadcast" => movement::broadcast,
        "reshape" => |site| site.emit(Op::Reshape),
        "transpose" => |site| site.emit(Op::Transpose(site.attributes.dims("permutation")?)),
        "reverse" => |site| site.emit(Op::Reverse(site.attributes.dims("dimensions")?)),
        "slice" => movement::slice,
        "pad" => movement::pad,
        "concatenate" => |site| site.emit(Op::Concatenate(site.attributes.size("dimension")?)),
        "dynamic_slice" => movement::dynamic_slice,
        "dynamic_update_slice" => |site| site.emit(Op::DynamicUpdateSlice),
        "gather" => |site| movement::gather(site, site.attributes.dims("slice_sizes")?),
        "torch_index_select" => movement::torch_index_select,
        "scatter" => reduction::scatter,

        "reduce" => reduction::reduce,
        "reduce_window" => reduction::reduce_window,
        "select_and_scatter" => reduction::select_and_scatter,
        "sort" => reduction::sort,

        "dot_general" => |site| linear::product(site, linear::general_product(site)?),
        "dot" => |site| linear::product(site, linear::matrix_product(site)?),
        "einsum" | "unary_einsum" => linear::einsum,
        "convolution" => |site| linear::product(site, linear::convolution_op(site, &site.attributes.ints("padding")?)?),
        "fft" => linear::fft,
        "cholesky" => |site| site.emit(Op::Cholesky { lower: site.attributes.flag("lower")? }),
        "triangular_solve" => linear::triangular_solve,
        "batch_norm_inference" => normalization::inference,
        "batch_norm_training" => normalization::training,
        "batch_norm_grad" => normalization::gradient,

        "rng_bit_generator" => {
            |site| site.emit(Op::RngBitGenerator(site.attributes.case("rng_algorithm", RngAlgorithm::from_name)?))
        }
        "rng" => |site| {
            site.operands.truncate(2);
            site.emit(Op::Rng(site.attributes.case("rng_distribution", RngDistribution::from_name)?))
        },

        "get_dimension_size" => dynamic::get_dimension_size,
        "set_dimension_size" => dynamic::set_dimension_size,
        "dynamic_iota" => |site| dynamic::with_static_shape(site, Op::Iota(site.attributes.size("iota_dimension")?)),
        "dynamic_reshape" => |site| dynamic::with_static_shape(site, Op::Reshape),
        "dynamic_broadcast_in_dim" => {
            |site| dynamic::with_static_shape(site, Op::Broadcast(site.attributes.dims("broadcast_dimensions")?))
        }
        "dynamic_pad" => dynamic::pad,
        "dynamic_gather" => dynamic::gather,
        "dynamic_conv" => dynamic::convolution,
        "real_dynamic_slice" => dynamic::slice,

        "tuple" | "copy" | "async_done" => identity,
        "get_tuple_element" => control::get_tuple_element,
        "while" => control::while_loop,
        "case" => control::case,
        "if" => control::if_else,
        "call" => |site| control::call(site, "callee"),
        "composite" => control::composite,
        "async_start" => |site| control::run_region(site, Op::Call),
        "optimization_barrier" => |site| site.emit(Op::Barrier),
        "after_all" | "create_token" => |site| site.emit(Op::AfterAll),
        "custom_call" => custom_call::custom_call,
        "infeed" | "outfeed" | "send" | "recv" => host::transfer,

        "replica_id" => |site| site.emit(Op::ReplicaId),
        "partition_id" => |site| site.emit(Op::PartitionId),
        "all_reduce" => |site| collective::lower(site, CollectiveKind::AllReduce),
        "all_gather" => {
            |site| collective::lower(site, CollectiveKind::AllGather(site.attributes.size("all_gather_dim")?))
        }
        "reduce_scatter" => {
            |site| collective::lower(site, CollectiveKind::ReduceScatter(site.attributes.size("scatter_dimension")?))
        }
        "all_to_all" => collective::all_to_all,
        "collective_reduce" => collective::reduce_to_root,
        "collective_permute" => |site| collective::lower(site, CollectiveKind::Permute),
        "collective_broadcast" => |site| collective::lower(site, CollectiveKind::Broadcast),
        _ => return None,
    })
}

/// CHLO, and the elementwise functions that it has in common with StableHLO.
pub fn chlo(name: &str) -> Option<Meaning> {
    Some(match name {
        _ if UnaryOp::from_name(name).is_some() || BinaryOp::from_name(name).is_some() => {
            |site| elementwise::function(site, site.op.name)
        }
        _ if name.starts_with("broadcast_") => elementwise::broadcasting,
        "constant" => constant,
        "constant_like" => elementwise::constant_like,
        "conj" => elementwise::conjugate,
        "square" => elementwise::square,
        "is_inf" | "is_pos_inf" | "is_neg_inf" => elementwise::is_infinite,
        "top_k" | "topk" => |site| reduction::top_k(site, site.attributes),
        _ => return None,
    })
}

/// Shardy's own collectives leave a global array as it is, and the partitioner chooses them anew.
fn sdy(name: &str) -> Option<Meaning> {
    Some(match name {
        "manual_computation" => sharding::manual_computation,
        "named_computation" => |site| control::run_region(site, Op::Call),
        "constant" => constant,
        "sharding_group" => sharding::group,
        "sharding_constraint" | "reshard" => sharding::constraint,
        "propagation_barrier"
        | "data_flow_edge"
        | "func_data_flow_edge"
        | "all_gather"
        | "all_reduce"
        | "all_slice"
        | "all_to_all"
        | "collective_permute"
        | "reduce_scatter"
        | "replicated_to_unreduced"
        | "sharded_to_unreduced" => identity,
        _ => return None,
    })
}
