//! The name and the attributes that each operation has in StableHLO, CHLO or Shardy.

use pjrt_cpu_ir::{
    BinaryOp, Collective, CollectiveKind, Convolution, CustomCall, Dims, DotDims, Error, GatherDims, GroupMode,
    Instruction, Manual, Op, Result, ScatterDims, Shape, Sharding, UnaryOp, WindowDim,
};

use super::syntax::{array, dense, dictionary, ints, joined, matrix, quoted, shardy_sharding};
use crate::lower::TYPED_FFI;

pub fn describe(instruction: &Instruction, operands: &[&Shape], callees: &[String]) -> Result<(String, String)> {
    use {BinaryOp::*, UnaryOp::*};
    let name = match instruction.op {
        Op::Call | Op::Fusion(_) => "func.call".into(),
        Op::Manual(_) => "sdy.manual_computation".into(),
        Op::Unary(Erf | Lgamma | Acos | Acosh | Asin | Asinh | Atan | Atanh | Cosh | Sinh)
        | Op::Unary(Erfc | ErfInv | Digamma | BesselI1e)
        | Op::Binary(MulHi | NextAfter | Zeta | Polygamma)
        | Op::TopK { .. } => format!("chlo.{}", instruction.op.name()),
        _ => format!("stablehlo.{}", instruction.op.name()),
    };
    Ok((name, attributes(instruction, operands, callees)?))
}

fn attributes(instruction: &Instruction, operands: &[&Shape], callees: &[String]) -> Result<String> {
    Ok(match &instruction.op {
        Op::Constant(literal) => format!("value = {}", dense(literal)),
        Op::Iota(axis) => format!("iota_dimension = {axis}"),
        Op::Compare { direction, total_order } => {
            let is_total = *total_order && operands[0].element.is_float();
            let order = if is_total { ", compare_type = #stablehlo<comparison_type TOTALORDER>" } else { "" };
            format!("comparison_direction = #stablehlo<comparison_direction {}>{order}", direction.name())
        }
        Op::ReducePrecision { exponent_bits, mantissa_bits } => {
            let [exponent, mantissa] = [exponent_bits, mantissa_bits].map(|bits| (*bits).min(i32::MAX as u32));
            format!("exponent_bits = {exponent} : i32, mantissa_bits = {mantissa} : i32")
        }
        Op::Map => format!("dimensions = {}", ints(0..operands[0].rank())),
        Op::Broadcast(axes) => format!("broadcast_dimensions = {}", ints(axes)),
        Op::Transpose(permutation) => format!("permutation = {}", ints(permutation)),
        Op::Reverse(axes) | Op::Reduce(axes) => format!("dimensions = {}", ints(axes)),
        Op::Slice(dims) => format!(
            "start_indices = {}, limit_indices = {}, strides = {}",
            ints(dims.iter().map(|dim| dim.start)),
            ints(dims.iter().map(|dim| dim.limit)),
            ints(dims.iter().map(|dim| dim.stride))
        ),
        Op::Pad(dims) => format!(
            "edge_padding_low = {}, edge_padding_high = {}, interior_padding = {}",
            ints(dims.iter().map(|dim| dim.low)),
            ints(dims.iter().map(|dim| dim.high)),
            ints(dims.iter().map(|dim| dim.interior))
        ),
        Op::Concatenate(axis) => format!("dimension = {axis}"),
        Op::DynamicSlice => format!("slice_sizes = {}", ints(&instruction.shape().dims)),
        Op::Gather(dims) => gather(dims),
        Op::Scatter(dims) => scatter(dims),
        Op::ReduceWindow(window) => {
            format!("{}, {}", pooling(window), dilations(window, ["base_dilations", "window_dilations"]))
        }
        Op::SelectAndScatter(window) if window.iter().all(|dim| dim.window_dilation == 1) => pooling(window),
        Op::Sort(axis) => format!("dimension = {axis}, is_stable = true"),
        Op::TopK { .. } => format!("k = {}", instruction.shape().dims.last().unwrap_or(&0)),
        Op::Dot(dims) => dot(dims),
        Op::Convolution(settings) => convolution(settings),
        Op::Fft(kind, lengths) => {
            format!("fft_type = #stablehlo<fft_type {}>, fft_length = {}", kind.name(), ints(lengths))
        }
        Op::Cholesky { lower } => format!("lower = {lower}"),
        Op::TriangularSolve(solve) => format!(
            "left_side = {}, lower = {}, unit_diagonal = {}, transpose_a = #stablehlo<transpose {}>",
            solve.left_side,
            solve.lower,
            solve.unit_diagonal,
            solve.transpose.name()
        ),
        Op::RngBitGenerator(algorithm) => format!("rng_algorithm = #stablehlo<rng_algorithm {}>", algorithm.name()),
        Op::Rng(distribution) => format!("rng_distribution = #stablehlo<rng_distribution {}>", distribution.name()),
        Op::Call | Op::Fusion(_) => format!("callee = {}", callees[0]),
        Op::CustomCall(call) => custom_call(call, operands, &instruction.shapes, callees),
        Op::Collective(settings) => collective(settings, operands, &instruction.shapes)?,
        Op::Manual(settings) => manual(settings, operands, &instruction.shapes),
        Op::SelectAndScatter(_) | Op::RowTiles(_) => return Err(Error::unimplemented("StableHLO cannot express it")),
        _ => String::new(),
    })
}

/// The lists that are not empty, as `name = [..], `.
fn fields(lists: &[(&str, &Dims)]) -> String {
    lists.iter().filter(|(_, list)| !list.is_empty()).map(|(name, list)| format!("{name} = {list:?}, ")).collect()
}

fn sorted(axes: &Dims) -> Dims {
    let mut axes = axes.clone();
    axes.sort_unstable();
    axes
}

/// Pairs of batching axes, in the order of the array's, as StableHLO demands.
fn sorted_pairs(array: &Dims, indices: &Dims) -> (Dims, Dims) {
    let mut pairs: Vec<_> = array.iter().copied().zip(indices.iter().copied()).collect();
    pairs.sort_unstable();
    pairs.into_iter().unzip()
}

fn gather(dims: &GatherDims) -> String {
    let (operand_batch, indices_batch) = sorted_pairs(&dims.operand_batching_dims, &dims.start_indices_batching_dims);
    let lists = fields(&[
        ("offset_dims", &dims.offset_dims),
        ("collapsed_slice_dims", &sorted(&dims.collapsed_slice_dims)),
        ("operand_batching_dims", &operand_batch),
        ("start_indices_batching_dims", &indices_batch),
        ("start_index_map", &dims.start_index_map),
    ]);
    let (axis, sizes) = (dims.index_vector_dim, ints(&dims.slice_sizes));
    format!("dimension_numbers = #stablehlo.gather<{lists}index_vector_dim = {axis}>, slice_sizes = {sizes}")
}

fn scatter(dims: &ScatterDims) -> String {
    let (input_batch, indices_batch) = sorted_pairs(&dims.input_batching_dims, &dims.scatter_indices_batching_dims);
    let lists = fields(&[
        ("update_window_dims", &dims.update_window_dims),
        ("inserted_window_dims", &sorted(&dims.inserted_window_dims)),
        ("input_batching_dims", &input_batch),
        ("scatter_indices_batching_dims", &indices_batch),
        ("scatter_dims_to_operand_dims", &dims.scatter_dims_to_operand_dims),
    ]);
    format!("scatter_dimension_numbers = #stablehlo.scatter<{lists}index_vector_dim = {}>", dims.index_vector_dim)
}

fn dot(dims: &DotDims) -> String {
    let lists = fields(&[
        ("lhs_batching_dimensions", &dims.lhs_batch),
        ("rhs_batching_dimensions", &dims.rhs_batch),
        ("lhs_contracting_dimensions", &dims.lhs_contracting),
        ("rhs_contracting_dimensions", &dims.rhs_contracting),
    ]);
    format!("dot_dimension_numbers = #stablehlo.dot<{}>", lists.trim_end_matches(", "))
}

fn strides_and_padding(window: &[WindowDim]) -> String {
    let padding: Vec<_> = window.iter().map(|dim| vec![dim.low, dim.high]).collect();
    format!("window_strides = {}, padding = {}", ints(window.iter().map(|dim| dim.stride)), matrix(&padding, 2))
}

fn pooling(window: &[WindowDim]) -> String {
    format!("window_dimensions = {}, {}", ints(window.iter().map(|dim| dim.size)), strides_and_padding(window))
}

fn dilations(window: &[WindowDim], [base, taps]: [&str; 2]) -> String {
    let (bases, windows) = (window.iter().map(|dim| dim.base_dilation), window.iter().map(|dim| dim.window_dilation));
    format!("{base} = {}, {taps} = {}", ints(bases), ints(windows))
}

fn convolution(settings: &Convolution) -> String {
    let labels = |letters: [(&str, usize); 2], spatial: &Dims| {
        let mut labels = vec![String::new(); spatial.len() + 2];
        letters.into_iter().for_each(|(letter, axis)| labels[axis] = letter.into());
        spatial.iter().enumerate().for_each(|(digit, &axis)| labels[axis] = digit.to_string());
        labels.join(", ")
    };
    format!(
        "dimension_numbers = #stablehlo.conv<[{}]x[{}]->[{}]>, {}, {}, window_reversal = {}, \
         feature_group_count = {}, batch_group_count = {}",
        labels([("b", settings.input_batch), ("f", settings.input_feature)], &settings.input_spatial),
        labels([("i", settings.kernel_input_feature), ("o", settings.kernel_output_feature)], &settings.kernel_spatial),
        labels([("b", settings.output_batch), ("f", settings.output_feature)], &settings.output_spatial),
        strides_and_padding(&settings.window),
        dilations(&settings.window, ["lhs_dilation", "rhs_dilation"]),
        array("i1", settings.window.iter().map(|dim| dim.reversed)),
        settings.feature_groups,
        settings.batch_groups
    )
}

fn layouts<'a>(given: &[Dims], shapes: impl Iterator<Item = &'a Shape>) -> String {
    joined(shapes.enumerate(), |(index, shape)| {
        let order = given.get(index).cloned().unwrap_or_else(|| (0..shape.rank()).rev().collect());
        let listed = if order.is_empty() { String::new() } else { format!("{order:?}") };
        format!("dense<{listed}> : tensor<{}xindex>", order.len())
    })
}

fn custom_call(call: &CustomCall, operands: &[&Shape], results: &[Shape], callees: &[String]) -> String {
    let mut attributes = vec![
        format!("call_target_name = {}", quoted(call.target.as_bytes())),
        format!("api_version = {} : i32", call.api_version),
        format!("has_side_effect = {}", call.has_side_effect),
    ];
    if call.api_version == TYPED_FFI {
        attributes.push(format!("backend_config = {}", dictionary(&call.attributes)));
    } else if !call.opaque.is_empty() {
        attributes.push(format!("backend_config = {}", quoted(&call.opaque)));
    }
    if !callees.is_empty() {
        attributes.push(format!("called_computations = [{}]", callees.join(", ")));
    }
    if !call.operand_layouts.is_empty() || !call.result_layouts.is_empty() {
        attributes.push(format!("operand_layouts = [{}]", layouts(&call.operand_layouts, operands.iter().copied())));
        attributes.push(format!("result_layouts = [{}]", layouts(&call.result_layouts, results.iter())));
    }
    if !call.aliases.is_empty() {
        let aliases = joined(&call.aliases, |(operand, result)| {
            let path = if results.len() == 1 { String::new() } else { result.to_string() };
            let fields =
                format!("output_tuple_indices = [{path}], operand_index = {operand}, operand_tuple_indices = []");
            format!("#stablehlo.output_operand_alias<{fields}>")
        });
        attributes.push(format!("output_operand_aliases = [{aliases}]"));
    }
    attributes.join(", ")
}

fn collective(settings: &Collective, operands: &[&Shape], results: &[Shape]) -> Result<String> {
    use CollectiveKind::*;
    const CHANNEL: &str = ", channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>";
    let rows: Vec<_> = settings.groups.iter().map(|group| group.iter().map(|&id| id as i64).collect()).collect();
    let groups = format!("replica_groups = {}", matrix(&rows, 0));
    let attributes = match settings.kind {
        AllReduce | Broadcast => groups,
        AllGather(axis) => format!("all_gather_dim = {axis}, {groups}"),
        ReduceScatter(axis) => format!("scatter_dimension = {axis}, {groups}"),
        AllToAll { split, concat } => {
            let ratio = operands.first().and_then(|operand| operand.dims[split].checked_div(results[0].dims[split]));
            let count = rows.first().map(Vec::len).or(ratio).unwrap_or(1);
            format!("split_dimension = {split}, concat_dimension = {concat}, split_count = {count}, {groups}")
        }
        Permute => format!("source_target_pairs = {}", matrix(&rows, 2)),
    };
    let only_moves = matches!(settings.kind, AllToAll { .. } | Permute | Broadcast);
    match (settings.mode, only_moves) {
        (GroupMode::CrossReplica, _) => Ok(attributes),
        (GroupMode::CrossPartition, true) | (GroupMode::CrossReplicaAndPartition, false) => Ok(attributes + CHANNEL),
        (GroupMode::FlattenedIds, false) => Ok(attributes + CHANNEL + ", use_global_device_ids"),
        (mode, _) => Err(Error::unimplemented(format!("StableHLO cannot express its groups in the mode {mode:?}"))),
    }
}

fn manual(settings: &Manual, operands: &[&Shape], results: &[Shape]) -> String {
    let list = |shardings: &[Sharding], ranks: &[usize]| {
        let each = joined(shardings.iter().zip(ranks), |(sharding, &rank)| shardy_sharding(sharding, rank));
        format!("#sdy.sharding_per_value<[{each}]>")
    };
    let ranks: Vec<usize> = operands.iter().copied().chain(results).map(Shape::rank).collect();
    let axes: String = (0..ranks.iter().copied().max().unwrap_or(0)).map(|axis| format!("\"{axis}\", ")).collect();
    format!(
        "in_shardings = {}, out_shardings = {}, manual_axes = #sdy<manual_axes{{{axes}\"copies\", \"terms\"}}>",
        list(&settings.operands, &ranks),
        list(&settings.results, &ranks[operands.len()..])
    )
}
