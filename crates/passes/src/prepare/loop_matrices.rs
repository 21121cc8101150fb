//! Rearranges, once before a loop, the matrices that its dots would pack or read against the grain on every trip.

use std::sync::Arc;

use pjrt_cpu_ir::{Builder, Computation, DotDims, ElementType, Instruction, Op, Result, Value, ValueMap, Values};
use pjrt_cpu_target::Target;

use super::loop_outputs::known_trips;

/// The bytes of all the copies for one loop.
const SPARE_BYTES: usize = 8 << 20;
/// Rows shorter than this waste much of each vector, and many folds of lanes.
const FEWEST_COLUMNS: usize = 32;
/// The rows for which packing is much of a dot's time, and the trips that repay doing it apart.
const PACKING_ROWS: std::ops::RangeInclusive<usize> = 2..=64;
const PACKING_TRIPS: i128 = 16;

/// How a copy has a matrix.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Form {
    Transposed,
    /// In panels of so many columns, as the library's tiles read it. This axis of the matrix is the summed one.
    Panels {
        width: usize,
        summed: usize,
    },
}

impl Form {
    fn copy(self, builder: &mut Builder, matrix: Value) -> Value {
        let Form::Panels { width, summed } = self else { return builder.transpose(matrix, &[1, 0]) };
        let mut dims = builder.shape(matrix).dims.clone();
        dims[1 - summed] /= width;
        dims.insert(2 - summed, width);
        let split = builder.reshape(matrix, &dims);
        builder.transpose(split, if summed == 0 { &[1, 0, 2] } else { &[0, 2, 1] })
    }

    /// Changes the attributes of a dot for a copy in place of operand `k`.
    fn adapt(self, dims: &mut DotDims, k: usize) {
        let summed = &mut (if k == 0 { &mut dims.lhs_contracting } else { &mut dims.rhs_contracting })[0];
        *summed = if self == Form::Transposed { *summed ^ 1 } else { 1 };
    }
}

/// The slot of a dot's right operand and its form, if it is a matrix that never changes and is better packed.
fn better_packed(body: &Computation, dot: &Instruction, target: Target) -> Option<(usize, Form)> {
    let Op::Dot(dims) = &dot.op else { return None };
    let (&Op::Parameter(slot), shape) = (&body.definition(dot.operands[1]).op, body.shape(dot.operands[1])) else {
        return None;
    };
    let (&[summed], [], 2) = (&dims.rhs_contracting[..], &dims.rhs_batch[..], shape.rank()) else { return None };
    let (columns, width) = (shape.dims[1 - summed], target.panel_bytes() / shape.element.size());
    let suits = matches!(shape.element, ElementType::F32 | ElementType::F64)
        && dot.shape().element == shape.element
        && columns > width
        && columns.is_multiple_of(width)
        && PACKING_ROWS.contains(&(dot.shape().count() / columns))
        // A smaller matrix is read where it lies.
        && shape.bytes() > 2 * target.caches.l1;
    (suits && body.passes_on(slot)).then_some((slot, Form::Panels { width, summed }))
}

/// The slot of a dot's operand, if it is a matrix that never changes and is better transposed.
fn better_transposed(body: &Computation, dot: &Instruction, k: usize, target: Target) -> Option<usize> {
    let (Op::Dot(dims), operand) = (&dot.op, *dot.operands.get(k)?) else { return None };
    let (&Op::Parameter(slot), shape) = (&body.definition(operand).op, body.shape(operand)) else { return None };
    let (&[rows, columns], &[summed]) = (&shape.dims[..], &[&dims.lhs_contracting, &dims.rhs_contracting][k][..])
    else {
        return None;
    };
    let is_better = if dot.shape().rank() == 1 {
        columns < FEWEST_COLUMNS && (rows >= 2 * columns || summed == 1 && 2 * rows > columns)
    } else {
        k == 1 && summed == 1 && 2 * rows > columns.min(FEWEST_COLUMNS)
    };
    // A larger copy would push the matrix itself out of the cache.
    let is_cached = shape.bytes() <= 2 * target.caches.l2_tile();
    (is_better && dims.lhs_batch.is_empty() && body.passes_on(slot) && is_cached).then_some(slot)
}

/// The loop with the copies as more state, after the rest, if it has any.
pub(super) fn rearrange_once(
    builder: &mut Builder,
    repeat: &Instruction,
    operands: &[Value],
    target: Target,
) -> Result<Option<Instruction>> {
    let body = &repeat.regions[1];
    let packs = known_trips(builder, repeat, operands).is_some_and(|trips| trips >= PACKING_TRIPS);
    let wish = |dot: &Instruction, k: usize| match packs.then(|| better_packed(body, dot, target)).flatten() {
        Some(packed) => (k == 1).then_some(packed),
        None => Some((better_transposed(body, dot, k, target)?, Form::Transposed)),
    };
    let mut wanted: Vec<_> =
        body.instructions().iter().flat_map(|dot| [0, 1].map(|k| wish(dot, k))).flatten().collect();
    wanted.sort_unstable();
    wanted.dedup();
    let mut bytes = 0;
    wanted.retain(|&(slot, _)| {
        bytes += repeat.shapes[slot].bytes();
        bytes <= SPARE_BYTES
    });
    if wanted.is_empty() {
        return Ok(None);
    }
    let mut extended = Instruction { operands: operands.into(), ..repeat.clone() };
    extended.operands.extend(wanted.iter().map(|&(slot, form)| form.copy(builder, operands[slot])));
    extended.shapes = extended.operands.iter().map(|&operand| builder.shape(operand).clone()).collect();
    let [(mut test, tested), (mut step, state)] = [(); 2].map(|()| {
        let mut region = Builder::new();
        let state: Values = extended.shapes.iter().map(|shape| region.parameter(shape.clone())).collect();
        (region, state)
    });
    let (goes_on, copies) = (test.inline(&repeat.regions[0], &tested), &state[operands.len()..]);
    let mut map = ValueMap::default();
    for instruction in body.instructions() {
        if let Op::Parameter(slot) = instruction.op {
            map.push(&[state[slot]]);
            continue;
        }
        let mut own = Instruction { operands: map.all(&instruction.operands), ..instruction.clone() };
        let mut is_changed = false;
        for k in 0..2 {
            if let (Some(wish), Op::Dot(dims)) = (wish(instruction, k), &mut own.op)
                && let Ok(copy) = wanted.binary_search(&wish)
            {
                (own.operands[k], is_changed) = (copies[copy], true);
                wish.1.adapt(dims, k);
            }
        }
        if is_changed {
            step.set_location(own.location.clone());
            let product = step.push_inferred(own.op, &own.operands, Vec::new(), &own.shapes)[0];
            map.push(&[step.reshape(product, &instruction.shape().dims)]);
        } else {
            map.push(&step.copy(&own, &own.operands));
        }
    }
    let next = [&map.all(body.results())[..], copies].concat();
    extended.regions = vec![Arc::new(test.finish(&goes_on)?), Arc::new(step.finish(&next)?)];
    Ok(Some(extended))
}
