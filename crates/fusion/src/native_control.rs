//! Turns a `while` or a `case` on small arrays into one scalar fusion, and a `while` with a batch into a loop
//! fusion.

use std::sync::Arc;

use pjrt_cpu_ir::{Builder, Computation, ElementType, FusionKind, Instruction, Op, Result, Shape, Value, Values};

use crate::batch;
use crate::classify::scalar_cost;
use crate::scalar::placement::{Placement, placements, residence_within};
use crate::scalar::placement_in_lanes;
use crate::scalar::residence::Residence;
use pjrt_cpu_passes::forms::REGISTER_ELEMENTS;
use pjrt_cpu_target::Target;

/// The most scalar instructions for one operation. Beyond it a vector kernel or a library call is faster.
const OPERATION_COST: usize = 256;
/// The most scalar instructions in all, for compile time grows faster than a function's size.
const TOTAL_COST: usize = 6000;
/// About how many scalar instructions an operation's share of a thunk and its vector loop is worth.
const THUNK_COST: usize = 16;
const LOOP_COST: usize = 100;

/// The members that a vector is taken to hold.
const LANES: usize = 8;
/// A loop that does little to long rows of large arrays is faster row by row, for memory then streams.
const STREAMING_BATCH: usize = 2048;
const STREAMING_COST: usize = 24;

/// What it takes to index a small array that cannot leave the registers.
fn choice_cost(region: &Computation, instruction: &Instruction) -> usize {
    let count = |k: usize| region.shape(instruction.operands[k]).count();
    match instruction.op {
        Op::Gather(_) if count(0) <= REGISTER_ELEMENTS => count(0) * count(1),
        Op::Scatter(_) => 2 * count(0).min(REGISTER_ELEMENTS) * count(instruction.shapes.len()),
        Op::DynamicSlice | Op::DynamicUpdateSlice if count(0) <= REGISTER_ELEMENTS => 2 * count(0),
        _ => 0,
    }
}

/// The scalar instructions that control flow takes, and the number of its operations that compute.
fn cost(instruction: &Instruction, residence: Residence, in_lanes: bool, target: Target) -> Option<(usize, usize)> {
    let (mut total, mut operations) = (0, 0);
    if instruction.shapes.iter().any(|shape| shape.element == ElementType::Token) {
        return None;
    }
    for region in &instruction.regions {
        for inner in region.instructions() {
            let (own, count) = match inner.op {
                Op::While if in_lanes => {
                    cost(inner, residence, true, target).filter(|&(own, _)| !is_better_alone(inner, own, target))?
                }
                Op::While => cost(inner, residence_within(inner, residence), false, target)?,
                Op::Case => cost(inner, residence, in_lanes, target)?,
                Op::DynamicSlice | Op::DynamicUpdateSlice if residence.is_large(region.shape(inner.operands[0])) => {
                    let part =
                        if inner.op == Op::DynamicSlice { inner.shape() } else { region.shape(inner.operands[1]) };
                    (part.count() <= REGISTER_ELEMENTS).then_some((part.count(), part.count().min(1)))?
                }
                _ => {
                    let own = scalar_cost(region, inner, target)?.saturating_add(if in_lanes {
                        choice_cost(region, inner)
                    } else {
                        0
                    });
                    (own <= OPERATION_COST << usize::from(in_lanes)).then_some((own, own.min(1)))?
                }
            };
            (total, operations) = (total + own, operations + count);
            if total > TOTAL_COST {
                return None;
            }
        }
    }
    Some((total + 1, operations))
}

/// Whether an innermost loop in lanes spends nearly all of this cost on choosing among rows, which it could leave in
/// memory as a function of its own.
fn is_better_alone(repeat: &Instruction, nested_cost: usize, target: Target) -> bool {
    let regions = || repeat.regions.iter().map(|region| &**region);
    regions().flat_map(Computation::instructions).all(|own| !matches!(own.op, Op::While | Op::Case))
        && cost(repeat, Residence::fewest(regions()), true, target).is_some_and(|(alone, _)| nested_cost > 8 * alone)
}

/// Whether an operand is built into the code. A counter's known start lets the bounds checks on it fold.
fn is_built_in(builder: &Builder, operand: Value) -> bool {
    matches!(&builder.definition(operand).op, Op::Constant(literal) if literal.shape().rank() == 0)
}

/// The computation that runs the instruction on its other operands, and returns some of its results.
fn wrap(builder: &Builder, instruction: &Instruction, returned: &[usize]) -> Result<Computation> {
    let mut inner = Builder::new();
    let argument = |&operand: &Value| match is_built_in(builder, operand) {
        true => inner.copy(builder.definition(operand), &[])[0],
        false => inner.parameter(builder.shape(operand).clone()),
    };
    let arguments: Values = instruction.operands.iter().map(argument).collect();
    let results = inner.copy(instruction, &arguments);
    inner.finish(&returned.iter().map(|&k| results[k]).collect::<Values>())
}

/// Whether a wrapped loop is best run with a member of its batch in each lane.
fn suits_lanes(region: &Computation, target: Target) -> bool {
    let Some(batch) = batch::find(region) else { return false };
    let Some(Placement { residence, .. }) = placement_in_lanes(&batch) else { return false };
    let Some((total, operations)) = cost(batch.member.definition(batch.member.results()[0]), residence, true, target)
    else {
        return false;
    };
    let is_stream = |(shape, stride): &(&Shape, &Option<usize>)| residence.is_large(shape) && stride.is_some();
    let streams = batch.member.parameter_shapes().zip(&batch.strides).filter(is_stream).count();
    let repeat = batch.member.definition(batch.member.results()[0]);
    let streaming_batch = if reads_back(repeat, residence) { REGISTER_ELEMENTS + 1 } else { STREAMING_BATCH };
    total * LANES.saturating_sub(batch.size) <= LANES * LANES * operations
        && (batch.size < streaming_batch || total > STREAMING_COST * streams)
}

/// Whether a loop reads rows of a large array that other trips update. Its state is then in memory, with lanes or without.
fn reads_back(repeat: &Instruction, residence: Residence) -> bool {
    let body = &repeat.regions[1];
    body.instructions().iter().filter(|own| own.op == Op::DynamicSlice).any(|read| {
        let array = body.definition(read.operands[0]);
        let is_elsewhere = |slot: usize| {
            let update = body.definition(body.results()[slot]);
            update.op != Op::DynamicUpdateSlice || update.operands[2..] != read.operands[1..]
        };
        matches!(array.op, Op::Parameter(slot) if !body.passes_on(slot) && is_elsewhere(slot))
            && residence.is_large(array.shape())
    })
}

fn suits_scalars(region: &Computation, target: Target) -> bool {
    placements(region)
        .next()
        .and_then(|placement| cost(region.definition(region.results()[0]), placement.residence, false, target))
        .is_some_and(|(total, operations)| total <= LOOP_COST + THUNK_COST * operations)
}

/// Adds the fusion and returns the instruction's results, or returns `None` if it does not qualify.
pub(crate) fn try_fuse(builder: &mut Builder, instruction: &Instruction, target: Target) -> Result<Option<Values>> {
    let (body, operands) = (&instruction.regions[instruction.regions.len() - 1], &instruction.operands);
    let is_invariant = |k: usize| instruction.op == Op::While && body.passes_on(k);
    let changed: Vec<usize> = (0..instruction.shapes.len()).filter(|&k| !is_invariant(k)).collect();
    if changed.is_empty() || instruction.has_side_effect() {
        return Ok(None);
    }
    let region = wrap(builder, instruction, &changed)?;
    let kind = match instruction.op {
        Op::While if suits_lanes(&region, target) => FusionKind::Loop,
        _ if suits_scalars(&region, target) => FusionKind::Scalar,
        _ => return Ok(None),
    };
    let passed: Values = operands.iter().copied().filter(|&operand| !is_built_in(builder, operand)).collect();
    let mut fused = builder.push_inferred(Op::Fusion(kind), &passed, vec![Arc::new(region)], &[]).into_iter();
    Ok((0..instruction.shapes.len()).map(|k| if is_invariant(k) { Some(operands[k]) } else { fused.next() }).collect())
}
