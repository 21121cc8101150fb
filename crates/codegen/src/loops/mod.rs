//! Lowers a loop fusion to nests of vector loops.
//!
//! The region ends in one of these:
//!
//! - an update in place: `dynamic_update_slice` or `scatter`;
//! - a `scan`;
//! - a `while` that has a [batch](crate::batch);
//! - a `concatenate`, which gets a nest for each operand;
//! - any number of results, each with as many elements as the inputs of the region's long reductions, or as their
//!   results. Those reductions all have the same dimensions and axes.

mod cost;
mod nest;
mod pack;
mod reduction;
mod schedule;
mod update;

use nest::{FEWEST_ROWS, Nest, Role};
use pjrt_cpu_ir::{BinaryOp, Computation, Instruction, Op, Result, Shape};

use crate::classify::SHORT_ROW;
use crate::graph::{Affine, Index, Node, Store};
use crate::{InPlace, Lowered};

/// The most elements of a concatenation whose operands are all copied by one kernel, on one thread.
const ONE_KERNEL_ELEMENTS: usize = 1 << 15;
const SCRATCH_ALIGNMENT: usize = 64;

pub(crate) fn lower(region: &Computation) -> Result<Lowered> {
    let root = region.definition(region.results()[0]);
    let (nests, in_place) = match root.op {
        Op::DynamicUpdateSlice | Op::Scatter(_) => {
            let updated = root.operands[..root.shapes.len()].iter();
            let parameter = |value| region.parameters().iter().position(|parameter| parameter == value);
            (vec![update::nest(region, root)?], updated.filter_map(parameter).map(InPlace::Must).collect())
        }
        Op::Scan { axis, reverse, combine } => {
            (vec![scan(region, root, axis, reverse, combine)?], vec![InPlace::May(Vec::new())])
        }
        Op::Concatenate(axis) if region.results().len() == 1 && !joins_short_rows(root.shape(), axis) => {
            (concatenation(region, root, axis)?, vec![InPlace::May(Vec::new())])
        }
        Op::While => return crate::scalar::lanes::lower(region),
        _ => return reduction::lower(region),
    };
    let group_size = if root.shape().count() <= ONE_KERNEL_ELEMENTS { nests.len() } else { 1 };
    let stages = nests.chunks(group_size).map(|nests| schedule::stage(nests, buffer_count(region)));
    Ok(Lowered { stages: stages.collect::<Result<_>>()?, scratch_bytes: 0, in_place })
}

/// Whether a concatenation is best done by one nest, which writes each row whole.
fn joins_short_rows(result: &Shape, axis: usize) -> bool {
    result.strides()[axis] == 1 && result.dims[axis] <= SHORT_ROW && result.count() >= FEWEST_ROWS * result.dims[axis]
}

/// The operands, the results and the scratch.
fn buffer_count(region: &Computation) -> usize {
    region.parameters().len() + region.results().len() + 1
}

fn scan(region: &Computation, root: &Instruction, axis: usize, reverse: bool, combine: BinaryOp) -> Result<Nest> {
    let (shape, buffer) = (root.shape(), region.parameters().len());
    let mut roles = vec![Role::Free; shape.rank()];
    roles[axis] = Role::Ordered;
    Nest::trace(region, &shape.dims, &roles, |tracer, steps, _| {
        let mut index: Index = steps.iter().cloned().collect();
        let mut back = -(shape.strides()[axis] as i64);
        if reverse {
            (index[axis], back) = (steps[axis].scaled(-1).shifted(shape.dims[axis] as i64 - 1), -back);
        }
        let (position, element) =
            (Affine::flatten(&index, &shape.dims), tracer.element(root.operands[0], &index, None)?);
        let graph = &mut tracer.graph;
        let guard = graph.within(&steps[axis].shifted(-1), shape.dims[axis]);
        let previous = graph
            .add(Node::Load { buffer, position: position.shifted(back), count: shape.count(), guard }, shape.element);
        let combined = graph.binary(combine, previous, element);
        Ok(vec![Store { buffer, position, value: graph.guarded(guard, combined, element) }])
    })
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
