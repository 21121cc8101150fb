//! The name and the attributes that each instruction has in StableHLO.

use hlo_proto::{HloInstructionProto, ReplicaGroup, ShapeProto, WindowDimension};
use pjrt_cpu_ir::{Error, Result, ensure};
use pjrt_cpu_stablehlo::internal::{Attr, Entry, transposed_iota};

use super::types::{leaves, major_to_minor, sizes};
use super::{Translator, precision, shape_of, shardings};

fn ints(values: &[i64]) -> Result<Attr<'static>> {
    Attr::int_list(values.iter().copied())
}

/// One number of each item.
fn column<T>(items: &[T], number: fn(&T) -> i64) -> Result<Attr<'static>> {
    Attr::int_list(items.iter().map(number))
}

fn lists<'a>(named: &[(&'a str, &Vec<i64>)]) -> Result<Vec<Entry<'a>>> {
    named.iter().map(|&(name, values)| Ok((name, ints(values)?))).collect()
}

/// The name of an enumeration's case.
fn case(names: &[&'static str], number: i32) -> Attr<'static> {
    Attr::Text(names.get(number as usize).unwrap_or(&"unknown"))
}

impl<'a> Translator<'a> {
    pub(super) fn name_and_attributes(&self, it: &'a HloInstructionProto) -> Result<(&'a str, Vec<Entry<'a>>)> {
        let mut callees = it.called_computation_ids.iter().map(|&id| self.callee(id)).collect::<Result<Vec<_>>>()?;
        let name = match &it.opcode[..] {
            "fusion" | "call" => {
                ensure!(callees.len() == 1, "must call one computation");
                return Ok(("call", vec![("callee", callees.remove(0))]));
            }
            "while" => {
                // HLO has the body first.
                callees.reverse();
                "while"
            }
            "broadcast" => "broadcast_in_dim",
            "dot" => "dot_general",
            "opt_barrier" => "optimization_barrier",
            name => name,
        };
        let mut attributes = if name == "custom_call" { self.custom_call(it)? } else { attributes(it)? };
        attributes.extend(precision::attributes(it)?);
        if !callees.is_empty() {
            attributes.push(("called_computations", Attr::list(callees)?));
        }
        Ok((name, attributes))
    }

    fn custom_call(&self, it: &'a HloInstructionProto) -> Result<Vec<Entry<'a>>> {
        let payload = it.backend_config_payload.as_ref();
        let shared = payload.and_then(|payload| self.module.payloads.get(payload.id? as usize));
        let config = payload.and_then(|payload| payload.value.as_ref()).or(shared).unwrap_or(&it.backend_config);
        let aliases = it.output_operand_aliasing.iter().map(|alias| {
            let paths = [
                ("output_tuple_indices", &alias.output_shape_index),
                ("operand_tuple_indices", &alias.operand_shape_index),
            ];
            Attr::dictionary([lists(&paths)?, vec![("operand_index", alias.operand_index.into())]].concat())
        });
        let mut attributes = vec![
            ("call_target_name", Attr::Text(&it.custom_call_target)),
            ("api_version", i64::from(it.custom_call_api_version.max(1)).into()),
            ("has_side_effect", it.custom_call_has_side_effect.into()),
            ("backend_config", Attr::Bytes(config[..].into())),
            ("output_operand_aliases", Attr::list(aliases.collect::<Result<_>>()?)?),
        ];
        let frontend = it.frontend_attributes.iter().flat_map(|own| &own.map);
        let frontend = Attr::dictionary(frontend.map(|(name, text)| (&name[..], Attr::Text(text))).collect())?;
        attributes.push(("mhlo.frontend_attributes", frontend));
        if it.constrain_layout {
            attributes.push(("operand_layouts", layouts(&it.operand_shapes_with_layout)?));
            attributes.push(("result_layouts", layouts(std::slice::from_ref(shape_of(it)?))?));
        }
        Ok(attributes)
    }
}

fn layouts(shapes: &[ShapeProto]) -> Result<Attr<'static>> {
    let layout = |shape| Attr::int_list(major_to_minor(shape)?.into_iter().rev().map(|axis| axis as i64));
    Attr::list(shapes.iter().flat_map(leaves).map(layout).collect::<Result<_>>()?)
}

fn attributes(it: &HloInstructionProto) -> Result<Vec<Entry<'_>>> {
    let axis = |name| match it.dimensions[..] {
        [axis] => Ok(vec![(name, axis.into())]),
        _ => Err(Error::invalid(format!("must have one dimension, but has {:?}", it.dimensions))),
    };
    Ok(match &it.opcode[..] {
        "iota" => axis("iota_dimension")?,
        "concatenate" | "sort" | "get_dimension_size" | "set_dimension_size" => axis("dimension")?,
        "broadcast" => lists(&[("broadcast_dimensions", &it.dimensions)])?,
        "transpose" => lists(&[("permutation", &it.dimensions)])?,
        "reverse" | "reduce" => lists(&[("dimensions", &it.dimensions)])?,
        "dynamic_slice" => lists(&[("slice_sizes", &it.dynamic_slice_sizes)])?,
        "send" | "recv" => vec![("channel_id", it.channel_id.into()), ("is_host_transfer", it.is_host_transfer.into())],
        "get_tuple_element" => vec![("index", it.tuple_index.into())],
        "compare" => {
            let order = if it.comparison_order.starts_with("TOTAL") { "TOTALORDER" } else { &it.comparison_type };
            vec![("comparison_direction", Attr::Text(&it.comparison_direction)), ("compare_type", order.into())]
        }
        "reduce_precision" => {
            vec![
                ("exponent_bits", i64::from(it.exponent_bits).into()),
                ("mantissa_bits", i64::from(it.mantissa_bits).into()),
            ]
        }
        "slice" => vec![
            ("start_indices", column(&it.slice_dimensions, |range| range.start)?),
            ("limit_indices", column(&it.slice_dimensions, |range| range.limit)?),
            ("strides", column(&it.slice_dimensions, |range| range.stride)?),
        ],
        "pad" => {
            let pads = it.padding_config.as_ref().map_or(&[][..], |config| &config.dimensions);
            vec![
                ("edge_padding_low", column(pads, |pad| pad.edge_padding_low)?),
                ("edge_padding_high", column(pads, |pad| pad.edge_padding_high)?),
                ("interior_padding", column(pads, |pad| pad.interior_padding)?),
            ]
        }
        "gather" => gather(it)?,
        "scatter" => scatter(it)?,
        "reduce_window" | "select_and_scatter" => window(it, ["base_dilations", "window_dilations"])?,
        "topk" => vec![("k", it.k.into()), ("largest", it.largest.into())],
        "dot" => dot(it)?,
        "convolution" => [window(it, ["lhs_dilation", "rhs_dilation"])?, convolution(it)?].concat(),
        "fft" => vec![
            ("fft_type", case(&["FFT", "IFFT", "RFFT", "IRFFT"], it.fft_type)),
            ("fft_length", ints(&it.fft_length)?),
        ],
        "cholesky" => vec![("lower", it.cholesky_options.as_ref().is_some_and(|options| options.lower).into())],
        "triangular_solve" => {
            let options = it.triangular_solve_options.clone().unwrap_or_default();
            vec![
                ("left_side", options.left_side.into()),
                ("lower", options.lower.into()),
                ("unit_diagonal", options.unit_diagonal.into()),
                ("transpose_a", case(&["NO_TRANSPOSE", "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"], options.transpose_a)),
            ]
        }
        "batch_norm_inference" | "batch_norm_training" | "batch_norm_grad" => {
            vec![("epsilon", f64::from(it.epsilon).into()), ("feature_index", it.feature_index.into())]
        }
        "rng" => vec![("rng_distribution", case(&["unset", "UNIFORM", "NORMAL"], it.distribution))],
        "rng_bit_generator" => vec![("rng_algorithm", case(&["DEFAULT", "THREE_FRY", "PHILOX"], it.rng_algorithm))],
        "all_reduce" | "collective_permute" | "collective_broadcast" => collective(it)?,
        "all_gather" => [axis("all_gather_dim")?, collective(it)?].concat(),
        "reduce_scatter" => [axis("scatter_dimension")?, collective(it)?].concat(),
        "all_to_all" => {
            let axis = it.dimensions.first().copied().unwrap_or(0);
            [vec![("split_dimension", axis.into()), ("concat_dimension", axis.into())], collective(it)?].concat()
        }
        _ => Vec::new(),
    })
}

fn gather(it: &HloInstructionProto) -> Result<Vec<Entry<'static>>> {
    let numbers = it.gather_dimension_numbers.clone().unwrap_or_default();
    let mut attributes = lists(&[
        ("offset_dims", &numbers.offset_dims),
        ("collapsed_slice_dims", &numbers.collapsed_slice_dims),
        ("operand_batching_dims", &numbers.operand_batching_dims),
        ("start_indices_batching_dims", &numbers.start_indices_batching_dims),
        ("start_index_map", &numbers.start_index_map),
        ("slice_sizes", &it.gather_slice_sizes),
    ])?;
    attributes.push(("index_vector_dim", numbers.index_vector_dim.into()));
    Ok(attributes)
}

fn scatter(it: &HloInstructionProto) -> Result<Vec<Entry<'static>>> {
    let numbers = it.scatter_dimension_numbers.clone().unwrap_or_default();
    let mut attributes = lists(&[
        ("update_window_dims", &numbers.update_window_dims),
        ("inserted_window_dims", &numbers.inserted_window_dims),
        ("input_batching_dims", &numbers.input_batching_dims),
        ("scatter_indices_batching_dims", &numbers.scatter_indices_batching_dims),
        ("scatter_dims_to_operand_dims", &numbers.scatter_dims_to_operand_dims),
    ])?;
    attributes.push(("index_vector_dim", numbers.index_vector_dim.into()));
    Ok(attributes)
}

fn dot(it: &HloInstructionProto) -> Result<Vec<Entry<'static>>> {
    let numbers = it.dot_dimension_numbers.clone().unwrap_or_default();
    lists(&[
        ("lhs_batching_dimensions", &numbers.lhs_batch_dimensions),
        ("rhs_batching_dimensions", &numbers.rhs_batch_dimensions),
        ("lhs_contracting_dimensions", &numbers.lhs_contracting_dimensions),
        ("rhs_contracting_dimensions", &numbers.rhs_contracting_dimensions),
    ])
}

/// The two names are those of the dilations of the base and of the window.
fn window(it: &HloInstructionProto, [base, taps]: [&'static str; 2]) -> Result<Vec<Entry<'static>>> {
    let dims: &[WindowDimension] = it.window.as_ref().map_or(&[], |window| &window.dimensions);
    Ok(vec![
        ("window_dimensions", column(dims, |dim| dim.size)?),
        ("window_strides", column(dims, |dim| dim.stride)?),
        ("padding", Attr::int_list(dims.iter().flat_map(|dim| [dim.padding_low, dim.padding_high]))?),
        (base, column(dims, |dim| dim.base_dilation)?),
        (taps, column(dims, |dim| dim.window_dilation)?),
        ("window_reversal", column(dims, |dim| dim.window_reversal.into())?),
    ])
}

fn convolution(it: &HloInstructionProto) -> Result<Vec<Entry<'static>>> {
    let numbers = it.convolution_dimension_numbers.clone().unwrap_or_default();
    Ok(vec![
        ("input_batch_dimension", numbers.input_batch_dimension.into()),
        ("input_feature_dimension", numbers.input_feature_dimension.into()),
        ("input_spatial_dimensions", ints(&numbers.input_spatial_dimensions)?),
        ("kernel_input_feature_dimension", numbers.kernel_input_feature_dimension.into()),
        ("kernel_output_feature_dimension", numbers.kernel_output_feature_dimension.into()),
        ("kernel_spatial_dimensions", ints(&numbers.kernel_spatial_dimensions)?),
        ("output_batch_dimension", numbers.output_batch_dimension.into()),
        ("output_feature_dimension", numbers.output_feature_dimension.into()),
        ("output_spatial_dimensions", ints(&numbers.output_spatial_dimensions)?),
        ("feature_group_count", it.feature_group_count.max(1).into()),
        ("batch_group_count", it.batch_group_count.max(1).into()),
    ])
}

fn collective(it: &HloInstructionProto) -> Result<Vec<Entry<'_>>> {
    let pairs = it.source_target_pairs.iter().map(|pair| ints(&[pair.source, pair.target]));
    Ok(vec![
        ("replica_groups", groups(it)?),
        ("source_target_pairs", Attr::list(pairs.collect::<Result<_>>()?)?),
        ("channel_id", it.channel_id.max(it.all_reduce_id).into()),
        ("has_dynamic_root", it.has_dynamic_root.into()),
        ("use_global_device_ids", it.use_global_device_ids.into()),
    ])
}

fn groups(it: &HloInstructionProto) -> Result<Attr<'_>> {
    if let Some(spanned) = &it.mesh_axes_replica_group_list {
        let mesh = spanned.mesh.as_ref();
        return Attr::dictionary(vec![
            ("mesh", shardings::mesh(mesh)?),
            ("axes", shardings::axes(mesh, &spanned.axes)?),
        ]);
    }
    let Some(iota) = &it.iota_collective_device_list else {
        let listed = it.collective_device_list.as_ref().map_or(&it.replica_groups, |list| &list.replica_groups);
        return Attr::list(listed.iter().map(|group: &ReplicaGroup| ints(&group.replica_ids)).collect::<Result<_>>()?);
    };
    let permutation: Vec<usize> = iota.iota_transpose_perm.iter().map(|&axis| axis as usize).collect();
    let devices = transposed_iota(&sizes(&iota.iota_reshape_dims)?, &permutation)?;
    let groups = devices.chunks(iota.num_devices_per_group.max(1) as usize);
    Attr::list(groups.map(|group| column(group, |&id| id as i64)).collect::<Result<_>>()?)
}
