//! Rewrites the updates that would be slow in place.

use pjrt_cpu_ir::{Builder, Dims, ElementType, Instruction, Literal, Op, PadDim, Scalar, ScatterDims, Shape, Value};
use rustc_hash::FxHashSet;

use crate::forms::REGISTER_ELEMENTS;
use crate::forms::monoid;
use crate::overwrites::reads_same_box_or_none;

/// How many operations behind an update are searched for its target.
const SEARCH_LIMIT: usize = 128;
/// A scatter of fewer elements than this is not worth threads.
const LARGE_SCATTER: usize = 1 << 18;
/// Each part of a scatter has about this many elements for each of its own copy of the target.
const UPDATES_PER_ELEMENT: usize = 8;
const MOST_PARTS: usize = 16;
const MANY_ROWS: usize = 4;

/// A `dynamic_update_slice` whose update comes from elsewhere in its target cannot be one loop in place. If it covers
/// most of the target, it becomes one loop into a new array. Otherwise the update is computed whole, first.
pub(super) fn slice_from_target(builder: &mut Builder, instruction: &Instruction, operands: &[Value]) -> Option<Value> {
    let (target, update, shape) = (operands[0], operands[1], instruction.shape());
    let part = builder.shape(update).clone();
    let reads_elsewhere = |_, own: &Instruction| {
        own.operands.contains(&target) && fuses(own) && !reads_same_box_or_none(own, operands, &part)
    };
    if part.count() <= REGISTER_ELEMENTS || !reaches(builder, update, reads_elsewhere) {
        return None;
    }
    let pad = |axis: usize| {
        let Op::Constant(start) = &builder.definition(operands[2 + axis]).op else { return None };
        let (Scalar::Int(start), slack) = (start.get(0), (shape.dims[axis] - part.dims[axis]) as i64) else {
            return None;
        };
        let low = start.clamp(0, slack.into()) as i64;
        Some(PadDim { low, high: slack - low, interior: 0 })
    };
    let pads: Option<Vec<_>> = (0..shape.rank()).map(pad).collect();
    let Some(pads) = pads.filter(|_| 2 * part.count() >= shape.count()) else {
        let mut operands = operands.to_vec();
        operands[1] = builder.push_inferred(Op::Barrier, &[update], Vec::new(), &[])[0];
        return Some(builder.copy(instruction, &operands)[0]);
    };
    let inside = builder.splat(&part.with_element(ElementType::Pred), 1);
    let [mask, padded] = [inside, update].map(|value| {
        let zero = builder.constant(Literal::from_bits_fn(Shape::scalar(builder.shape(value).element), |_| 0));
        builder.pad(value, zero, &pads)
    });
    Some(builder.select(mask, padded, target))
}

fn fuses(instruction: &Instruction) -> bool {
    use Op::{Broadcast, DynamicSlice, Pad, Reshape, Reverse, Slice};
    instruction.op.is_elementwise()
        || matches!(instruction.op, Slice(_) | DynamicSlice | Reshape | Broadcast(_) | Pad(_) | Reverse(_))
}

/// Whether a value is made from one that `is_wanted`, by operations that would fuse.
fn reaches(builder: &Builder, value: Value, is_wanted: impl Fn(Value, &Instruction) -> bool) -> bool {
    let (mut pending, mut seen) = (vec![value], FxHashSet::default());
    while let Some(value) = pending.pop().filter(|_| seen.len() < SEARCH_LIMIT) {
        let instruction = builder.definition(value);
        if is_wanted(value, instruction) {
            return true;
        } else if fuses(instruction) && seen.insert(value) {
            pending.extend(&instruction.operands);
        }
    }
    false
}

/// The operands of a scatter with its indices computed whole, first, if each of many rows would compute them again.
/// Those that follow from counters alone stay, for they become positions.
pub(super) fn indices_first(
    builder: &mut Builder,
    scatter: &Instruction,
    dims: &ScatterDims,
    operands: &[Value],
) -> Option<Vec<Value>> {
    let (at, first_indexed) = (scatter.shapes.len(), *dims.scatter_dims_to_operand_dims.iter().min()?);
    let leading = (0..first_indexed).filter(|axis| !dims.input_batching_dims.contains(axis));
    let rows: usize = leading.map(|axis| scatter.shape().dims[axis]).product();
    let is_data = |_, instruction: &Instruction| {
        !fuses(instruction) && !matches!(instruction.op, Op::Iota(_) | Op::Constant(_) | Op::Concatenate(_))
    };
    let is_large = builder.shape(operands[at]).count() > REGISTER_ELEMENTS;
    if rows < MANY_ROWS || !is_large || !reaches(builder, operands[at], is_data) {
        return None;
    }
    let mut operands = operands.to_vec();
    operands[at] = builder.push_inferred(Op::Barrier, &[operands[at]], Vec::new(), &[])[0];
    Some(operands)
}

/// Splits a scatter that folds many updates into a small array, so that threads can each fold a part into a copy.
/// The number of parts follows from the shapes alone.
pub(super) fn scatter_in_parts(
    builder: &mut Builder,
    scatter: &Instruction,
    dims: &ScatterDims,
    operands: &[Value],
) -> Option<Value> {
    let (&[input, indices, updates], shape) = (operands, scatter.shape()) else { return None };
    let (op, count) = (monoid(&scatter.regions[0], 0)?, builder.shape(updates).count());
    let leads =
        dims.index_vector_dim > 0 && !dims.update_window_dims.contains(&0) && dims.input_batching_dims.is_empty();
    if !(leads && count >= LARGE_SCATTER && shape.element.bits() >= 32) {
        return None;
    }
    let most = (2 * count / (UPDATES_PER_ELEMENT * shape.count().max(1))).min(2 * MOST_PARTS).checked_ilog2()?;
    let parts = 1 << (most - u32::from(most > 1)).min(builder.shape(updates).dims[0].trailing_zeros());
    if parts <= 1 {
        return None;
    }

    let [indices, updates] = [indices, updates].map(|value| {
        let dims = builder.shape(value).dims.clone();
        builder.reshape(value, &[&[parts, dims[0] / parts], &dims[1..]].concat())
    });
    let shifted = |axes: &Dims| axes.iter().map(|axis| axis + 1).collect();
    let dims = ScatterDims {
        update_window_dims: shifted(&dims.update_window_dims),
        inserted_window_dims: shifted(&dims.inserted_window_dims),
        input_batching_dims: Dims::from_slice(&[0]),
        scatter_indices_batching_dims: Dims::from_slice(&[0]),
        scatter_dims_to_operand_dims: shifted(&dims.scatter_dims_to_operand_dims),
        index_vector_dim: dims.index_vector_dim + 1,
    };
    let neutral = builder.splat(&Shape::scalar(shape.element), op.identity(shape.element));
    let copies = builder.broadcast(neutral, &[&[parts], &shape.dims[..]].concat(), &[]);
    let op_in_parts = Op::Scatter(Box::new(dims));
    let folded = builder.push_inferred(op_in_parts, &[copies, indices, updates], scatter.regions.clone(), &[])[0];
    let total = builder.reduce(op, folded, neutral, &[0]);
    Some(builder.binary(op, input, total))
}
