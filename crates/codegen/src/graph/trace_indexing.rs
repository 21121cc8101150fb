//! Traces the operations that take positions from arrays.

use pjrt_cpu_ir::{Direction, ElementType, GatherDims, Instruction, Op, Result, ScatterDims, Value};

use super::{Affine, Guard, Index, Node, NodeId, Nodes, Store, Tracer};

/// The positions of an index that are not on the given axes.
fn without(index: &[Affine], axes: &[usize]) -> Index {
    index.iter().enumerate().filter(|(axis, _)| !axes.contains(axis)).map(|(_, position)| position.clone()).collect()
}

/// What becomes of a window that does not fit its array.
#[derive(Clone, Copy, PartialEq)]
enum Misfit {
    Clamped,
    ClampedAndTested,
    /// It stays out of bounds, so its positions are only of use behind a branch.
    Tested,
}

/// Where a window of a gather or a scatter lies.
struct Window<'a> {
    indices: Value,
    index_vector_dim: usize,
    index_map: &'a [usize],
    array_batching: &'a [usize],
    indices_batching: &'a [usize],
    /// How far the window can move along each axis of the array.
    slack: Vec<usize>,
    misfit: Misfit,
}

impl Tracer<'_> {
    /// The clamped corner of a box of these sizes, from the scalar operands that start at `first`.
    pub(super) fn starts(&mut self, instruction: &Instruction, first: usize, sizes: &[usize]) -> Result<Index> {
        let limits = self.dims(instruction.operands[0]).iter().zip(sizes);
        let start = |(&start, (limit, size))| {
            let start = self.element(start, &[], None)?;
            Ok(self.graph.clamped(start, limit - size).1)
        };
        instruction.operands[first..].iter().zip(limits).map(start).collect()
    }

    /// An element of a `dynamic_update_slice` that is not done in place.
    pub(super) fn updated(&mut self, instruction: &Instruction, index: &[Affine], guard: Guard) -> Result<NodeId> {
        let (operand, update) = (instruction.operands[0], instruction.operands[1]);
        let starts = self.starts(instruction, 2, self.dims(update))?;
        let source: Index =
            index.iter().zip(&starts).map(|(position, start)| position.clone().plus(start, -1)).collect();
        let mut inside = None;
        for (position, &size) in source.iter().zip(self.dims(update)) {
            let here = self.graph.within(position, size);
            inside = self.graph.both(inside, here);
        }
        let old = self.element(operand, index, guard)?;
        Ok(self.element_or(update, &source, (guard, inside), Some(old))?.unwrap_or(old))
    }

    /// The corner of the window of one index vector, and whether it fits, if that is tested.
    fn corner(&mut self, window: &Window, vector: &[Affine], guard: Guard) -> Result<(Index, Guard)> {
        let mut corner = Index::from_elem(Affine::default(), window.slack.len());
        let mut at: Index = vector.iter().cloned().collect();
        let has_vector_axis = window.index_vector_dim < self.dims(window.indices).len();
        if has_vector_axis {
            at.insert(window.index_vector_dim, Affine::default());
        }
        let mut fits = None;
        for (entry, &axis) in window.index_map.iter().enumerate() {
            if has_vector_axis {
                at[window.index_vector_dim] = Affine::constant(entry as i64);
            }
            let start = self.element(window.indices, &at, guard)?;
            let here;
            (here, corner[axis]) = if window.misfit == Misfit::Tested && self.graph.as_constant(start).is_none() {
                self.graph.tested(start, window.slack[axis])
            } else {
                let (clamped, position) = self.graph.clamped(start, window.slack[axis]);
                let equal = Op::Compare { direction: Direction::Eq, total_order: false };
                let is_tested = window.misfit != Misfit::Clamped && clamped != start;
                (is_tested.then(|| self.graph.apply(equal, &[start, clamped], ElementType::Pred)), position)
            };
            fits = self.graph.both(fits, here);
        }
        for (&axis, &paired) in window.array_batching.iter().zip(window.indices_batching) {
            corner[axis] = at[paired].clone();
        }
        Ok((corner, fits))
    }

    /// The index in the operand of an element of a gather.
    pub(super) fn gathered_index(
        &mut self,
        instruction: &Instruction,
        dims: &GatherDims,
        index: &[Affine],
        guard: Guard,
    ) -> Result<Index> {
        let operand = self.computation.shape(instruction.operands[0]);
        let window = Window {
            indices: instruction.operands[1],
            index_vector_dim: dims.index_vector_dim,
            index_map: &dims.start_index_map,
            array_batching: &dims.operand_batching_dims,
            indices_batching: &dims.start_indices_batching_dims,
            slack: operand.dims.iter().zip(&dims.slice_sizes).map(|(size, slice)| size - slice.max(&1)).collect(),
            misfit: Misfit::Clamped,
        };
        let (mut source, _) = self.corner(&window, &without(index, &dims.offset_dims), guard)?;
        let kept = operand.other_axes(&[&dims.collapsed_slice_dims[..], &dims.operand_batching_dims].concat());
        for (&axis, &offset) in kept.iter().zip(&dims.offset_dims) {
            source[axis] = index[offset].clone().plus(&source[axis], 1);
        }
        Ok(source)
    }

    /// What one element of the updates of a scatter or a `dynamic_update_slice` writes. The results, which hold the
    /// arrays to be updated, are the buffers from `first_result` on. `counters` are those of all the loops around it.
    pub fn update_stores(
        &mut self,
        instruction: &Instruction,
        index: &[Affine],
        first_result: usize,
        counters: &[NodeId],
    ) -> Result<Vec<Store>> {
        let dims = &instruction.shape().dims;
        let Op::Scatter(scatter) = &instruction.op else {
            let update = instruction.operands[1];
            let starts = self.starts(instruction, 2, self.dims(update))?;
            let position = Affine::flatten(&starts, dims).plus(&Affine::flatten(index, dims), 1);
            let (position, _) = self.in_buffer(first_result, position);
            return Ok(vec![Store { buffer: first_result, position, value: self.element(update, index, None)? }]);
        };
        let (target, fits) = self.scattered_index(instruction, scatter, index, Misfit::ClampedAndTested)?;
        self.combined_stores(instruction, [index, &target], fits, first_result, counters)
    }

    /// As [`Tracer::update_stores`] for a scatter. The stores, and what they read, are in bounds only if the guard holds.
    pub fn unclamped_stores(
        &mut self,
        instruction: &Instruction,
        dims: &ScatterDims,
        index: &[Affine],
        first_result: usize,
        counters: &[NodeId],
    ) -> Result<(Vec<Store>, Guard)> {
        let (target, fits) = self.scattered_index(instruction, dims, index, Misfit::Tested)?;
        Ok((self.combined_stores(instruction, [index, &target], None, first_result, counters)?, fits))
    }

    /// Combines the updates at an index with what the results hold at a target.
    fn combined_stores(
        &mut self,
        instruction: &Instruction,
        [index, target]: [&[Affine]; 2],
        fits: Guard,
        first_result: usize,
        counters: &[NodeId],
    ) -> Result<Vec<Store>> {
        let (position, count) = (Affine::flatten(target, &instruction.shape().dims), instruction.shape().count());
        let mut arguments = Nodes::new();
        for (buffer, shape) in (first_result..).zip(&instruction.shapes) {
            // Earlier updates may have changed it, so this load is neither shared nor hoisted.
            let load = Node::Load { buffer, position: position.clone(), count, guard: None };
            arguments.push(self.graph.fresh(load, shape.element, counters));
        }
        arguments.extend(self.elements(&instruction.operands[instruction.shapes.len() + 1..], index, None)?);
        let combined = self.graph.call(&instruction.regions[0], &arguments);
        // A window that does not fit has been clamped, and writes back what it found.
        let store = |(k, (&new, &old))| Store {
            buffer: first_result + k,
            position: position.clone(),
            value: self.graph.guarded(fits, new, old),
        };
        Ok(combined.iter().zip(&arguments).enumerate().map(store).collect())
    }

    /// The index in the inputs that an element of the updates goes to, and whether its window fits.
    fn scattered_index(
        &mut self,
        instruction: &Instruction,
        dims: &ScatterDims,
        index: &[Affine],
        misfit: Misfit,
    ) -> Result<(Index, Guard)> {
        let (input, count) = (instruction.shape(), instruction.shapes.len());
        let kept = input.other_axes(&[&dims.inserted_window_dims[..], &dims.input_batching_dims].concat());
        let mut slack: Vec<usize> = input.dims.iter().map(|size| size - 1).collect();
        for (&axis, &from) in kept.iter().zip(&dims.update_window_dims) {
            slack[axis] = input.dims[axis] - self.dims(instruction.operands[count + 1])[from];
        }
        let window = Window {
            indices: instruction.operands[count],
            index_vector_dim: dims.index_vector_dim,
            index_map: &dims.scatter_dims_to_operand_dims,
            array_batching: &dims.input_batching_dims,
            indices_batching: &dims.scatter_indices_batching_dims,
            slack,
            misfit,
        };
        let (mut target, fits) = self.corner(&window, &without(index, &dims.update_window_dims), None)?;
        for (&axis, &from) in kept.iter().zip(&dims.update_window_dims) {
            target[axis] = index[from].clone().plus(&target[axis], 1);
        }
        Ok((target, fits))
    }
}
