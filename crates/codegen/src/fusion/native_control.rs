//! Turns a `while` or a `case` on small arrays into one scalar fusion.

use std::sync::Arc;

use pjrt_cpu_ir::{Builder, Computation, ElementType, FusionKind, Instruction, Op, Result, Value, Values};

use crate::classify::scalar_cost;
use crate::scalar::storage::result_owners;

/// The most scalar instructions for one operation. Beyond it a vector kernel or a library call is faster.
const OPERATION_COST: usize = 256;
/// The most scalar instructions in all, for compile time grows faster than a function's size.
const TOTAL_COST: usize = 6000;
/// About how many scalar instructions an operation's share of a thunk and its vector loop is worth.
const THUNK_COST: usize = 16;
const LOOP_COST: usize = 100;

/// The scalar instructions that control flow takes, and the number of its operations that compute.
fn cost(instruction: &Instruction) -> Option<(usize, usize)> {
    let (mut total, mut operations) = (0, 0);
    if instruction.shapes.iter().any(|shape| shape.element == ElementType::Token) {
        return None;
    }
    for region in &instruction.regions {
        for inner in region.instructions() {
            let (own, count) = match inner.op {
                Op::While | Op::Case => cost(inner)?,
                _ => {
                    scalar_cost(region, inner).filter(|&cost| cost <= OPERATION_COST).map(|cost| (cost, cost.min(1)))?
                }
            };
            (total, operations) = (total + own, operations + count);
            (total <= TOTAL_COST).then_some(())?;
        }
    }
    Some((total + 1, operations))
}

/// The computation that runs the instruction on its parameters and returns some of its results.
fn wrap(builder: &Builder, instruction: &Instruction, operands: &[Value], returned: &[usize]) -> Result<Computation> {
    let mut inner = Builder::new();
    let parameters: Values = operands.iter().map(|&operand| inner.parameter(builder.shape(operand).clone())).collect();
    let results = inner.copy(instruction, &parameters);
    inner.finish(&returned.iter().map(|&k| results[k]).collect::<Values>())
}

/// Adds the fusion and returns the instruction's results, or returns `None` if it does not qualify.
pub(super) fn try_fuse(builder: &mut Builder, instruction: &Instruction, operands: &[Value]) -> Result<Option<Values>> {
    if cost(instruction).is_none_or(|(total, operations)| total > LOOP_COST + THUNK_COST * operations) {
        return Ok(None);
    }
    let body = &instruction.regions[instruction.regions.len() - 1];
    let is_invariant = |k: usize| instruction.op == Op::While && body.results()[k] == body.parameters()[k];
    let changed: Vec<usize> = (0..instruction.shapes.len()).filter(|&k| !is_invariant(k)).collect();
    let region = wrap(builder, instruction, operands, &changed)?;
    if changed.is_empty() || result_owners(&region).is_none() {
        return Ok(None);
    }
    let mut fused =
        builder.push_inferred(Op::Fusion(FusionKind::Scalar), operands, vec![Arc::new(region)], &[]).into_iter();
    Ok((0..instruction.shapes.len()).map(|k| if is_invariant(k) { Some(operands[k]) } else { fused.next() }).collect())
}
