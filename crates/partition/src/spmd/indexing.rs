//! Reads and writes at indices that only the run knows, along dimensions that are cut.
//!
//! Each partition writes what falls into its shard. For a read it gives what it has and zeros for the rest, and the
//! parts are joined bit by bit, which keeps the sign of a zero and the payload of a NaN.

use pjrt_cpu_ir::{BinaryOp, Direction, ElementType, GatherDims, Op, ScatterDims, Shape, Value, Values};

use super::movement::cut_dims;
use super::{Local, Shard, Writer};
use crate::rules::{bits_of, monoid};

impl Writer<'_> {
    /// Indices of any type as `s64`, within two bounds.
    fn bounded(&mut self, mut indices: Value, low: i64, high: usize) -> Value {
        let builder = &mut self.frame.builder;
        if builder.shape(indices).element == ElementType::U64 {
            let high = builder.splat_like(indices, high as i64);
            indices = builder.min(indices, high);
        }
        let indices = builder.convert(indices, ElementType::S64);
        let [low, high] = [low, high as i64].map(|bound| builder.splat_like(indices, bound));
        let indices = builder.max(indices, low);
        builder.min(indices, high)
    }

    /// Indices along a dimension of an array, counted from the start of the partition's shard.
    fn within_shard(&mut self, array: &Shard, dim: usize, indices: Value) -> Value {
        let size = self.frame.builder.shape(array.value).dims[dim];
        let first = self.own(&array.spec.dims[dim], |tile| (tile * size) as i64);
        let builder = &mut self.frame.builder;
        let first = builder.broadcast(first, &builder.shape(indices).dims.clone(), &[]);
        builder.sub(indices, first)
    }

    fn plus(&mut self, index: Value, addend: usize) -> Value {
        let addend = self.frame.builder.index(addend);
        self.frame.builder.add(index, addend)
    }

    /// Where a box of these sizes meets the partition's shard of an array.
    fn meet(&mut self, array: &Shard, starts: &[Shard], sizes: &[usize]) -> Meeting {
        let own = self.frame.builder.shape(array.value).dims.clone();
        let mut meeting = Meeting { starts: Values::new(), sizes: Vec::new(), partial: Vec::new() };
        for (dim, (start, &size)) in starts.iter().zip(sizes).enumerate() {
            let (mut start, common) = (self.bounded(start.value, 0, array.shape.dims[dim] - size), size.min(own[dim]));
            if size < array.shape.dims[dim] && !array.spec.dims[dim].is_empty() {
                let wanted = self.within_shard(array, dim, start);
                start = self.bounded(wanted, 0, own[dim] - common);
                meeting.partial.push((dim, self.frame.builder.sub(wanted, start)));
            }
            meeting.starts.push(start);
            meeting.sizes.push(common);
        }
        meeting
    }

    /// So many elements of a value along a dimension from an `s64` on, and `other` where that leaves the value.
    fn shifted(&mut self, value: Value, dim: usize, start: Value, size: usize, other: Value) -> Value {
        let had = self.frame.builder.shape(value).dims[dim];
        let (padded, first) = (self.with_edges(value, dim, size as i64, size as i64), self.plus(start, size));
        let taken = self.slice_at(padded, dim, first, size);
        let low = self.frame.builder.unary(pjrt_cpu_ir::UnaryOp::Negate, start);
        let high = self.plus(low, had);
        self.where_between(dim, [low, high], taken, other)
    }

    /// Joins a result of which each element is on one partition, and has no bits set on the others.
    fn join_bits(&mut self, local: &Local, value: Value) -> Vec<Shard> {
        let element = local.operands[0].shape.element;
        let bits = bits_of(element).unwrap_or(element);
        let retype = |writer: &mut Self, value: Value, to: ElementType| {
            if bits == element { value } else { writer.frame.builder.bitcast(value, to) }
        };
        let own = retype(self, value, bits);
        let mut joined = self.combine_result(local, own, BinaryOp::Or);
        (joined.value, joined.shape.element) = (retype(self, joined.value, element), element);
        vec![joined]
    }

    pub(super) fn dynamic_slice(&mut self, local: &Local) -> Vec<Shard> {
        if local.reduced.is_empty() {
            return self.as_it_is(local, Op::DynamicSlice, &local.values());
        }
        let (array, sizes) = (&local.operands[0], &local.node.instruction.shape().dims);
        let meeting = self.meet(array, &local.operands[1..], sizes);
        let mut value = self.frame.builder.dynamic_slice(array.value, &meeting.starts, &meeting.sizes);
        let zero = self.zero(array.shape.element);
        for &(dim, shift) in &meeting.partial {
            value = self.shifted(value, dim, shift, sizes[dim], zero);
        }
        self.join_bits(local, value)
    }

    pub(super) fn dynamic_update_slice(&mut self, local: &Local) -> Vec<Shard> {
        let (array, update) = (&local.operands[0], &local.operands[1]);
        if cut_dims(array).all(|dim| update.shape.dims[dim] == array.shape.dims[dim]) {
            return self.as_it_is(local, Op::DynamicUpdateSlice, &local.values());
        }
        let meeting = self.meet(array, &local.operands[2..], &update.shape.dims);
        let old = self.frame.builder.dynamic_slice(array.value, &meeting.starts, &meeting.sizes);
        let (mut new, zero) = (update.value, self.zero(array.shape.element));
        for &(dim, shift) in &meeting.partial {
            let start = self.frame.builder.unary(pjrt_cpu_ir::UnaryOp::Negate, shift);
            new = self.shifted(new, dim, start, meeting.sizes[dim], zero);
        }
        for &(dim, shift) in &meeting.partial {
            let end = self.plus(shift, update.shape.dims[dim]);
            new = self.where_between(dim, [shift, end], new, old);
        }
        vec![local.result(0, self.frame.builder.dynamic_update_slice(array.value, new, &meeting.starts))]
    }

    /// Index vectors as `s64`, after a change to each of their entries.
    fn change_entries(
        &mut self,
        mut indices: Value,
        vector_dim: usize,
        mut change: impl FnMut(&mut Self, usize, Value) -> Value,
    ) -> Value {
        let mut dims = self.frame.builder.shape(indices).dims.clone();
        if vector_dim == dims.len() {
            dims.push(1);
            indices = self.frame.builder.reshape(indices, &dims);
        }
        let changed = |entry: usize| {
            let own = self.frame.builder.slice_axis(indices, vector_dim, entry, entry + 1);
            change(self, entry, own)
        };
        let entries: Values = (0..dims[vector_dim]).map(changed).collect();
        self.frame.builder.concatenate(&entries, vector_dim)
    }

    pub(super) fn gather(&mut self, local: &Local, numbers: &GatherDims) -> Vec<Shard> {
        let (array, mut numbers) = (&local.operands[0], numbers.clone());
        let own = self.frame.builder.shape(array.value).dims.clone();
        numbers.slice_sizes.iter_mut().zip(&own).for_each(|(size, &own)| *size = own.min(*size));
        if local.reduced.is_empty() {
            return self.as_it_is(local, Op::Gather(Box::new(numbers)), &local.values());
        }
        let mut tests = Values::new();
        let indices =
            self.change_entries(local.operands[1].value, numbers.index_vector_dim, |writer, entry, indices| {
                let dim = numbers.start_index_map[entry];
                let indices = writer.bounded(indices, 0, array.shape.dims[dim] - 1);
                if !array.spec.dims[dim].iter().any(|axis| local.reduced.contains(axis)) {
                    return indices;
                }
                let wanted = writer.within_shard(array, dim, indices);
                let read = writer.bounded(wanted, 0, own[dim] - 1);
                tests.push(writer.frame.builder.compare(Direction::Eq, wanted, read));
                read
            });
        let shape: Shape = self.shard_shapes(local).remove(0);
        let (listing, zeros) = (shape.other_axes(&numbers.offset_dims), self.zeros(&shape));
        let builder = &mut self.frame.builder;
        let mut value = builder.push(Op::Gather(Box::new(numbers)), &[array.value, indices], shape.clone());
        for is_own in tests {
            let is_own = builder.reshape(is_own, &shape.sizes_of(&listing));
            let is_own = builder.broadcast(is_own, &shape.dims, &listing);
            value = builder.select(is_own, value, zeros);
        }
        self.join_bits(local, value)
    }

    pub(super) fn scatter(&mut self, local: &Local, numbers: &ScatterDims) -> Vec<Shard> {
        let (count, array, mut operands) = (local.results.len(), &local.operands[0], local.values());
        let update = &local.operands[count + 1];
        // A window that spans a dimension is cut with it, and must start at zero on every partition.
        let is_indexed =
            |dim: usize| !array.spec.dims[dim].is_empty() && !update.spec.dims.contains(&array.spec.dims[dim]);
        let indexed = &numbers.scatter_dims_to_operand_dims;
        if indexed.iter().any(|&dim| is_indexed(dim)) {
            operands[count] =
                self.change_entries(operands[count], numbers.index_vector_dim, |writer, entry, indices| {
                    let dim = indexed[entry];
                    let indices = writer.bounded(indices, -1, array.shape.dims[dim]);
                    if is_indexed(dim) { writer.within_shard(array, dim, indices) } else { indices }
                });
        }
        let op = Op::Scatter(Box::new(numbers.clone()));
        let Some(combiner) = monoid(&local.node.instruction.regions[0]).filter(|_| !local.reduced.is_empty()) else {
            return self.as_it_is(local, op, &operands);
        };
        let element = array.shape.element.accumulator(combiner);
        let [initial, updates] = [operands[0], operands[2]].map(|value| self.frame.builder.convert(value, element));
        let identity = self.identity(combiner, element);
        let initial = self.on_first(&local.reduced, initial, identity);
        let regions = self.frame.builder.binary_region(combiner, element).into_iter().collect();
        let part = self.frame.builder.push_inferred(op, &[initial, operands[1], updates], regions, &[])[0];
        vec![self.finish_result(local, part, combiner)]
    }
}

/// The box of a partition's shard that holds all that it has of another box.
struct Meeting {
    starts: Values,
    sizes: Vec<usize>,
    /// The dimensions along which the two differ, and where the other one starts, counted from this one's start.
    partial: Vec<(usize, Value)>,
}
