//! Lowers a loop fusion to nests of vector loops.
//!
//! The region ends in one of these:
//!
//! - an update in place: `dynamic_update_slice` or `scatter`;
//! - a `scan`;
//! - a `while` that has a [batch](pjrt_cpu_fusion::batch);
//! - a `concatenate`, which gets a nest for each operand;
//! - any number of results, each with as many elements as the inputs of the region's long reductions, or as their
//!   results. Those reductions all have the same dimensions and axes.

mod blocks;
mod cost;
mod jam;
mod nest;
mod pack;
mod reduction;
mod scan;
mod schedule;
mod segments;
mod update;

use nest::{FEWEST_ROWS, Nest};
use pjrt_cpu_ir::{Computation, ElementType, Instruction, Op, Result, Shape, Value, ensure};
use segments::Segments;

use crate::graph::{Affine, Store};
use crate::{InPlace, Lowered};
use pjrt_cpu_fusion::is_long_reduction;
use pjrt_cpu_passes::forms::SHORT_ROW;
use pjrt_cpu_target::Target;

/// The most elements of a concatenation whose operands are all copied by one kernel, on one thread.
const ONE_KERNEL_ELEMENTS: usize = 1 << 15;
const SCRATCH_ALIGNMENT: usize = 64;

pub(crate) fn lower(region: &Computation, target: Target) -> Result<Lowered> {
    ensure!(!region.results().is_empty(), "a loop fusion has no result");
    let root = region.definition(region.results()[0]);
    check_results(region)?;
    let mut scratch_bytes = 0;
    let (nests, in_place) = match root.op {
        Op::DynamicUpdateSlice | Op::Scatter(_) => {
            let updated = root.operands[..root.shapes.len()].iter();
            let parameter = |value| region.parameters().iter().position(|parameter| parameter == value);
            (vec![update::nest(region, root)?], updated.filter_map(parameter).map(InPlace::Must).collect())
        }
        Op::Scan { axis, reverse, combine } => (
            vec![scan::nest(region, root, (axis, reverse, combine), &mut scratch_bytes)?],
            vec![InPlace::May(Vec::new())],
        ),
        Op::Concatenate(axis) if region.results().len() == 1 && !joins_short_rows(root.shape(), axis) => {
            (concatenation(region, root, axis)?, vec![InPlace::May(Vec::new())])
        }
        Op::While => return crate::scalar::lanes::lower(region),
        _ => return reduction::lower(region, target),
    };
    if let (Op::Scatter(_), [nest]) = (&root.op, &nests[..])
        && let Some(stages) =
            Segments::stages(nest, root.shape().count(), buffer_count(region), &mut scratch_bytes, target)?
    {
        return Ok(Lowered { stages, scratch_bytes, in_place });
    }
    let group_size = if root.shape().count() <= ONE_KERNEL_ELEMENTS { nests.len() } else { 1 };
    let stages = nests.chunks(group_size).map(|nests| schedule::stage(nests, buffer_count(region), target));
    Ok(Lowered { stages: stages.collect::<Result<_>>()?, scratch_bytes, in_place })
}

/// Kernels write without bounds checks, so a region must have one of the forms above.
fn check_results(region: &Computation) -> Result<()> {
    let (first, instructions) = (region.results()[0], region.instructions());
    let root = region.definition(first);
    let mut long = instructions.iter().filter(|instruction| is_long_reduction(region, instruction));
    let is_valid = match root.op {
        Op::While => region.results().iter().all(|result| result.instruction() == first.instruction()),
        Op::DynamicUpdateSlice | Op::Scatter(_) | Op::Scan { .. } => {
            let is_given = |target: &Value| matches!(region.definition(*target).op, Op::Parameter(_));
            region.results().iter().copied().eq((0..root.shapes.len()).map(|k| Value::new(first.instruction(), k)))
                && (matches!(root.op, Op::Scan { .. }) || root.operands[..root.shapes.len()].iter().all(is_given))
        }
        _ if let Some(model) = long.next() => {
            let domain = |reduction: &Instruction| {
                let Op::Reduce(axes) = &reduction.op else { return None };
                let input = region.shape(reduction.operands[0]);
                Some((&input.dims, input.other_axes(axes)))
            };
            let counts = [region.shape(model.operands[0]).count(), model.shape().count()];
            long.all(|other| domain(other) == domain(model))
                && region.result_shapes().all(|shape| counts.contains(&shape.count()))
        }
        _ => region.result_shapes().all(|shape| shape.count() == region.shape(first).count()),
    };
    ensure!(is_valid, "the results of a loop fusion do not fit one nest");
    Ok(())
}

/// Whether a concatenation is best done by one nest, which writes each row whole.
fn joins_short_rows(result: &Shape, axis: usize) -> bool {
    result.strides()[axis] == 1 && result.dims[axis] <= SHORT_ROW && result.count() >= FEWEST_ROWS * result.dims[axis]
}

/// The operands, the results and the scratch.
fn buffer_count(region: &Computation) -> usize {
    region.parameters().len() + region.results().len() + 1
}

/// Adds room for so many elements to the scratch, and returns the position of the first.
fn reserve(scratch_bytes: &mut usize, count: usize, element: ElementType) -> i64 {
    let start = *scratch_bytes / element.size();
    *scratch_bytes += (count * element.size()).next_multiple_of(SCRATCH_ALIGNMENT);
    start as i64
}

fn concatenation(region: &Computation, root: &Instruction, axis: usize) -> Result<Vec<Nest>> {
    let (shape, buffer) = (root.shape(), region.parameters().len());
    let mut start = 0;
    let part = |&operand| {
        let dims = &region.shape(operand).dims;
        let offset = (start * shape.strides()[axis]) as i64;
        start += dims[axis];
        Nest::trace_free(region, dims, |tracer, index| {
            let position = Affine::flatten(index, &shape.dims).shifted(offset);
            Ok(vec![Store { buffer, position, value: tracer.element(operand, index, None)? }])
        })
    };
    root.operands.iter().map(part).collect()
}
