//! Gathers and scatters whose indices are single, or evenly spaced.

use pjrt_cpu_ir::{
    BinaryOp, Dims, Direction, ElementType, GatherDims, Instruction, Op, Scalar, ScatterDims, Shape, Value, Values,
};

use super::slice::stepped;
use crate::axes::pick;
use crate::emit::is_mappable;
use crate::range::Range;
use crate::rewriter::Rewriter;

impl Rewriter {
    /// A scalar start for each of so many axes, from the one index vector that there is.
    fn scalar_starts(&mut self, indices: Value, index_map: &[usize], rank: usize) -> Values {
        let zero = self.splat(&Shape::scalar(self.element(indices)), 0);
        let mut starts = Values::from_elem(zero, rank);
        for (entry, &axis) in index_map.iter().enumerate() {
            starts[axis] = self.element_at(indices, entry);
        }
        starts
    }

    /// The first element and the step of a vector of evenly spaced integers.
    fn progression(&self, vector: Value) -> Option<(i128, i128)> {
        let node = self.definition(vector);
        let integer = |value| if let Scalar::Int(value) = value { Some(value) } else { None };
        let (first, step) = match &node.op {
            Op::Iota(_) => (0, 1),
            Op::Constant(literal) => {
                let first = integer(literal.get(0))?;
                let step = integer(literal.values().nth(1)?)? - first;
                literal
                    .values()
                    .zip(0..)
                    .all(|(value, at)| value == Scalar::Int(first + at * step))
                    .then_some((first, step))?
            }
            // Only a short chain is followed: an iota, perhaps scaled, perhaps shifted.
            Op::Binary(op @ (BinaryOp::Add | BinaryOp::Multiply)) => {
                let (source, constant) = (node.operands[0], integer(self.splat_value(node.operands[1])?)?);
                match (op, self.op(source)) {
                    (BinaryOp::Multiply, Op::Iota(_)) => (0, constant),
                    (BinaryOp::Add, Op::Iota(_) | Op::Binary(BinaryOp::Multiply)) => {
                        (constant, self.progression(source)?.1)
                    }
                    _ => return None,
                }
            }
            _ => return None,
        };
        let last = first + step * (node.shape().count() as i128 - 1);
        Range::new(first.min(last), first.max(last))
            .within(Range::of_type(node.shape().element))
            .then_some((first, step))
    }

    pub(super) fn simplify_gather(
        &mut self,
        dims: &GatherDims,
        operand: Value,
        indices: Value,
        shape: &Shape,
    ) -> Option<Value> {
        if dims.slice_sizes.contains(&0) {
            return None;
        }
        if self.splat_value(operand).is_some() {
            let scalar = self.element_at(operand, 0);
            return Some(self.broadcast(scalar, &shape.dims, &[]));
        }
        let from = self.dims(operand);
        if self.shape(indices).count() == dims.start_index_map.len() {
            let starts = self.scalar_starts(indices, &dims.start_index_map, from.len());
            let part = self.dynamic_slice(operand, &starts, &dims.slice_sizes);
            return Some(self.reshape(part, &shape.dims));
        }

        let &[axis] = &dims.start_index_map[..] else { return None };
        let listing: Dims = shape.other_axes(&dims.offset_dims).into_iter().filter(|&at| shape.dims[at] > 1).collect();
        let &[listing] = &listing[..] else { return None };
        if dims.slice_sizes[axis] != 1 || !dims.operand_batching_dims.is_empty() {
            return None;
        }
        let (vector, count) = (self.squeeze(indices), shape.dims[listing]);
        let (first, step) = self.progression(vector)?;
        let last = first + step * (count as i128 - 1);
        if step == 0 || first.min(last) < 0 || first.max(last) >= from[axis] as i128 {
            return None;
        }
        let mut box_dims: Vec<_> = dims.slice_sizes.iter().map(|&size| stepped(0, size, 1)).collect();
        box_dims[axis] = stepped(first.min(last) as usize, count, step.unsigned_abs() as usize);
        let part = self.slice(operand, &box_dims);
        let part = self.reverse(part, if step < 0 { Dims::from_slice(&[axis]) } else { Dims::new() });
        // The window's axes keep their order, and the indexed axis goes to where the indices are listed.
        let window = self.shape(operand).other_axes(&dims.collapsed_slice_dims);
        let mut targets: Vec<Option<usize>> = vec![None; from.len()];
        window.iter().zip(&dims.offset_dims).for_each(|(&source, &target)| targets[source] = Some(target));
        targets[axis] = Some(listing);
        let kept: Dims = (0..from.len()).filter(|&source| targets[source].is_some()).collect();
        let part = self.keep_axes(part, &kept);
        Some(self.broadcast(part, &shape.dims, &targets.into_iter().flatten().collect::<Dims>()))
    }

    /// A scatter of one window is an update of one box.
    pub(super) fn simplify_scatter(&mut self, dims: &ScatterDims, node: &Instruction) -> Option<Values> {
        let count = node.shapes.len();
        let (inputs, indices, updates) = (&node.operands[..count], node.operands[count], &node.operands[count + 1..]);
        let (shape, index_map) = (node.shape(), &dims.scatter_dims_to_operand_dims);
        if self.shape(indices).count() != index_map.len() || !is_mappable(&node.regions[0]) {
            return None;
        }
        let mut sizes = Dims::from_elem(1, shape.rank());
        let window = shape.other_axes(&[&dims.inserted_window_dims[..], &dims.input_batching_dims].concat());
        let extents: Dims = pick(&self.dims(updates[0]), &dims.update_window_dims);
        window.into_iter().zip(extents).for_each(|(axis, size)| sizes[axis] = size);

        let starts = self.scalar_starts(indices, index_map, shape.rank());
        let mut fits = self.splat(&Shape::scalar(ElementType::Pred), 1);
        for &axis in index_map {
            let (start, room) = (starts[axis], (shape.dims[axis] - sizes[axis]) as i128);
            let limit = Scalar::Int(room.min(Range::of_type(self.element(start)).high));
            for (direction, bound) in [(Direction::Ge, Scalar::Int(0)), (Direction::Le, limit)] {
                let bound = self.splat_like(start, bound);
                let holds = self.compare(direction, start, bound);
                fits = self.binary(BinaryOp::And, fits, holds);
            }
        }
        if self.range(fits).point() == Some(0) {
            return Some(inputs.into());
        }
        let mut arguments: Values = inputs.iter().map(|&input| self.dynamic_slice(input, &starts, &sizes)).collect();
        arguments.extend(self.reshape_all(updates, &sizes));
        let combined = self.map(&node.regions[0], &arguments);
        let store = |index: usize| {
            let update = self.select(fits, combined[index], arguments[index]);
            self.dynamic_update_slice(inputs[index], update, &starts)
        };
        Some((0..count).map(store).collect())
    }
}
