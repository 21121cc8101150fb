//! Operations on tensors with bounded dynamic dimensions.
//!
//! As in XLA, such a tensor is an array of the bounds' sizes with any contents beyond the true ones, and those sizes
//! follow it as scalars. An operation that would read the padding has it masked first.

mod padded;

use pjrt_cpu_ir::{DotDims, ElementType, Error, Op, PadDim, Result, Shape, Values, ensure};

use self::padded::{
    Padded, Sizes, clamped, concatenated, number, padded_size, reshaped, reversed, shared_sizes, sorted, window_count,
};
use super::site::Site;
use super::table::{Meaning, hands_on};
use super::{control, elementwise, quantized, refine};

/// Lowers an operation whatever the types of its operands and results.
pub fn lower(site: &mut Site, meaning: Meaning) -> Result<Values> {
    let (op, types) = (site.op, &site.lowering.program.types);
    let has_sizes = |id: usize| types[id].has_bounds();
    let name = op.attributes().text("call_target_name").ok().or(control::wrapped_function(op)).unwrap_or(op.name);
    if hands_on(op) && !matches!(name, "PadToStatic" | "SliceToDynamic")
        || !op.operands.iter().copied().chain(op.results.clone()).any(has_sizes)
    {
        refine::results(site)?;
        return quantized::lower(site, meaning);
    }
    let (mut arrays, mut operands) = (site.operands.clone().into_iter(), Vec::new());
    for &id in &op.operands {
        for (shape, bounded) in site.lowering.tensors(&types[id..=id])? {
            let mut own = Padded { array: arrays.next().expect("flattened alike"), sizes: vec![None; shape.rank()] };
            bounded.iter().for_each(|&axis| own.sizes[axis] = arrays.next());
            operands.push(own);
        }
    }
    let declared = site.lowering.tensors(&types[op.results.clone()])?;
    let with_sizes = std::mem::replace(&mut site.shapes, declared.iter().map(|own| own.0.clone()).collect());
    let dynamic_axes = declared.first().map_or(&[][..], |own| own.1);
    let results = on_padded(site, name, meaning, &operands, dynamic_axes)?;
    site.check_results(&results.iter().map(|own| own.array).collect::<Values>())?;
    site.shapes = with_sizes;
    let mut values = Values::new();
    for (result, (_, bounded)) in results.iter().zip(declared) {
        values.push(result.array);
        values.extend(bounded.iter().map(|&axis| result.size(site.builder, axis)));
    }
    Ok(values)
}

fn on_padded(
    site: &mut Site,
    name: &str,
    meaning: Meaning,
    operands: &[Padded],
    dynamic_axes: &[usize],
) -> Result<Vec<Padded>> {
    match (name, operands) {
        // XLA's own form of the two, in programs that it has optimized.
        ("PadToStatic", [operand]) => {
            let sizes = (0..operand.sizes.len()).map(|axis| operand.size(site.builder, axis));
            return Ok([operand.array]
                .into_iter()
                .chain(sizes)
                .map(|array| Padded { array, sizes: Vec::new() })
                .collect());
        }
        ("SliceToDynamic", [operand, sizes @ ..]) => {
            let (dims, builder) = (site.shape(operand.array).dims, &mut *site.builder);
            let sizes = sizes.iter().zip(dims).map(|(size, bound)| Some(clamped(builder, size.array, bound)));
            return Ok(vec![Padded { array: operand.array, sizes: sizes.collect() }]);
        }
        ("get_dimension_size", [operand]) => {
            let axis = operand.axis(site)?;
            return Ok(vec![Padded { array: operand.size(site.builder, axis), sizes: Vec::new() }]);
        }
        ("set_dimension_size", [operand, size]) => {
            let (axis, mut result) = (operand.axis(site)?, operand.clone());
            ensure!(site.shape(size.array) == Shape::scalar(ElementType::S32), "the size must be s32[]");
            let bound = site.shape(operand.array).dims[axis];
            result.sizes[axis] = Some(clamped(site.builder, size.array, bound));
            return Ok(vec![result]);
        }
        ("dynamic_reshape", [operand, sizes @ ..]) => {
            let (result, builder) = (site.result()?, &mut *site.builder);
            result.check()?;
            let size = |axis: usize| {
                let own = match sizes {
                    [list] if builder.shape(list.array).rank() == 1 => {
                        builder.slice_axis(list.array, 0, axis, axis + 1)
                    }
                    _ => sizes.get(axis)?.array,
                };
                let own = builder.reshape(own, &[]);
                let own = builder.convert(own, ElementType::S32);
                Some(clamped(builder, own, result.dims[axis]))
            };
            let sizes = (0..result.rank()).map(size).collect();
            return Ok(vec![reshaped(builder, operand, &result, sizes)?]);
        }
        _ => {}
    }
    // The operation on whole arrays checks the attributes, and the IR's form of it is what the rules below read.
    site.operands = operands.iter().map(|own| own.array).collect();
    refine::results(site)?;
    let start = site.builder.instructions().len();
    let plain = quantized::lower(site, meaning)?;
    let Some(&first) = plain.first() else { return Ok(Vec::new()) };
    let (node, shape) = (site.builder.definition(first).clone(), site.shape(first));
    let is_direct = first.instruction() >= start && node.operands == site.operands;
    let is_elementwise = elementwise::is_elementwise(name);
    let builder = &mut *site.builder;
    let mut arrays = node.operands.clone();
    let sizes: Sizes = match (&node.op, operands) {
        _ if is_elementwise => shared_sizes(operands, shape.rank()),
        _ if operands.iter().flat_map(|own| &own.sizes).all(Option::is_none) => vec![None; shape.rank()],
        _ if !is_direct => return Err(unsupported()),
        (Op::Bitcast, [operand]) => (0..shape.rank()).map(|axis| operand.sizes.get(axis).copied().flatten()).collect(),
        (Op::Transpose(permutation), [operand]) => permutation.iter().map(|&axis| operand.sizes[axis]).collect(),
        (Op::Broadcast(axes), [operand]) => {
            let from = |axis| axes.iter().position(|&own| own == axis).and_then(|own| operand.sizes[own]);
            (0..shape.rank()).map(from).collect()
        }
        (Op::Reshape, [operand]) => {
            let &[axis] = dynamic_axes else { return Err(unsupported()) };
            let mut count = number(builder, 1);
            for own in 0..operand.sizes.len() {
                let size = operand.size(builder, own);
                count = builder.mul(count, size);
            }
            let others =
                number(builder, shape.sizes_of(&shape.other_axes(&[axis])).iter().product::<usize>().max(1) as i64);
            let size = builder.div(count, others);
            let sizes = (0..shape.rank()).map(|own| (own == axis).then_some(size)).collect();
            return Ok(vec![reshaped(builder, operand, &shape, sizes)?]);
        }
        (Op::Slice(_) | Op::DynamicSlice, [operand, ..]) => {
            let whole = builder.shape(operand.array).dims.iter().zip(&shape.dims).map(|(from, to)| from == to);
            whole.zip(&operand.sizes).map(|(is_whole, size)| size.filter(|_| is_whole)).collect()
        }
        (Op::DynamicUpdateSlice, [operand, update, ..]) if update.sizes.iter().all(Option::is_none) => {
            operand.sizes.clone()
        }
        (Op::Pad(pads), [operand, padding]) => {
            arrays[0] = operand.masked(builder, &shape.other_axes(&[]), padding.array);
            let size = |(axis, pad): (usize, &PadDim)| {
                let size = padded_size(builder, operand.sizes[axis]?, pad.interior + 1, pad.low + pad.high);
                Some(clamped(builder, size, shape.dims[axis]))
            };
            pads.iter().enumerate().map(size).collect()
        }
        (&Op::Concatenate(axis), _) => return Ok(vec![concatenated(builder, operands, axis, &shape)]),
        (Op::Reverse(axes), [operand]) => return Ok(vec![reversed(builder, operand, first, axes)]),
        (Op::Reduce(axes), _) => {
            let (inputs, initials) = operands.split_at(operands.len() / 2);
            let sizes = shared_sizes(inputs, inputs[0].sizes.len());
            for (array, initial) in arrays.iter_mut().zip(initials) {
                *array = Padded { array: *array, sizes: sizes.clone() }.masked(builder, axes, initial.array);
            }
            sizes.iter().enumerate().filter(|(axis, _)| !axes.contains(axis)).map(|(_, &size)| size).collect()
        }
        (Op::ReduceWindow(window), _) => {
            let (inputs, initials) = operands.split_at(operands.len() / 2);
            for ((array, input), initial) in arrays.iter_mut().zip(inputs).zip(initials) {
                *array = input.masked(builder, &shape.other_axes(&[]), initial.array);
            }
            let count = |(axis, dim)| Some(window_count(builder, inputs[0].sizes[axis]?, dim, shape.dims[axis]));
            window.iter().enumerate().map(count).collect()
        }
        (Op::Dot(dims), [lhs, rhs]) => {
            let DotDims { lhs_batch, rhs_batch, lhs_contracting, rhs_contracting } = &**dims;
            let (mut lhs, mut rhs) = (lhs.clone(), rhs.clone());
            for (&left, &right) in lhs_batch.iter().zip(rhs_batch).chain(lhs_contracting.iter().zip(rhs_contracting)) {
                lhs.sizes[left] = lhs.sizes[left].or(rhs.sizes[right]);
                rhs.sizes[right] = lhs.sizes[left];
            }
            (arrays[0], arrays[1]) = (lhs.zeroed(builder, lhs_contracting), rhs.zeroed(builder, rhs_contracting));
            let (left, right) = (dims.lhs_free(builder.shape(lhs.array)), dims.rhs_free(builder.shape(rhs.array)));
            let left = lhs_batch.iter().chain(&left).map(|&axis| lhs.sizes[axis]);
            left.chain(right.iter().map(|&axis| rhs.sizes[axis])).collect()
        }
        (Op::Convolution(conv), [input, kernel])
            if conv.batch_groups == 1 && kernel.sizes.iter().all(Option::is_none) =>
        {
            arrays[0] = input.zeroed(builder, &[&[conv.input_feature], &conv.input_spatial[..]].concat());
            let mut sizes = vec![None; shape.rank()];
            sizes[conv.output_batch] = input.sizes[conv.input_batch];
            for ((dim, &from), &to) in conv.window.iter().zip(&conv.input_spatial).zip(&conv.output_spatial) {
                sizes[to] = input.sizes[from].map(|size| window_count(builder, size, dim, shape.dims[to]));
            }
            sizes
        }
        (&Op::TopK { largest }, [operand]) => {
            let (axis, mut sizes) = (shape.rank() - 1, operand.sizes.clone());
            let infinity = builder
                .splat(&Shape::scalar(ElementType::F64), if largest { f64::NEG_INFINITY } else { f64::INFINITY });
            let last = builder.convert(infinity, shape.element);
            arrays[0] = operand.masked(builder, &[axis], last);
            sizes[axis] = sizes[axis].map(|size| clamped(builder, size, shape.dims[axis]));
            sizes
        }
        (&Op::Sort(axis), _) => return sorted(builder, operands, axis, &node.regions[0]),
        (Op::Gather(dims), [operand, indices]) => {
            let kept = builder
                .shape(operand.array)
                .other_axes(&[&dims.collapsed_slice_dims[..], &dims.operand_batching_dims].concat());
            let listed = indices.sizes.iter().enumerate().filter(|(axis, _)| *axis != dims.index_vector_dim);
            let mut sizes: Sizes = listed.map(|(_, &size)| size).collect();
            for (&place, &axis) in dims.offset_dims.iter().zip(&kept) {
                let is_whole = dims.slice_sizes[axis] == builder.shape(operand.array).dims[axis];
                sizes.insert(place, operand.sizes[axis].filter(|_| is_whole));
            }
            sizes
        }
        (Op::Scatter(dims), _) => {
            // An index that is padding goes out of range, which drops its update.
            let (count, indices) = (operands.len() / 2, &operands[operands.len() / 2]);
            let wide = Padded { array: builder.convert(indices.array, ElementType::S64), sizes: indices.sizes.clone() };
            let outside = builder.splat(&Shape::scalar(ElementType::S64), -1);
            arrays[count] =
                wide.masked(builder, &builder.shape(wide.array).other_axes(&[dims.index_vector_dim]), outside);
            operands[0].sizes.clone()
        }
        _ => return Err(unsupported()),
    };
    let results =
        if arrays == node.operands { plain } else { builder.try_push(node.op, &arrays, node.regions, node.shapes)? };
    Ok(results.into_iter().map(|array| Padded { array, sizes: sizes.clone() }).collect())
}

fn unsupported() -> Error {
    Error::unimplemented("it cannot take these bounded dynamic dimensions")
}
