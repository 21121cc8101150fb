//! Operations that move elements by indices which are data.

use pjrt_cpu_ir::{Computation, Dims, GatherDims, Literal, Result, Scalar, ScatterDims, Shape, SliceDim};

use crate::control::call_on_scalars;
use crate::index::{all, bits_at, integer_at, pack, pick, place, ravel, tabulate, unpack};
use crate::movement::slice;

/// Moves a box's start so that the box fits.
fn clamp(starts: &[i128], sizes: &[usize], dims: &[usize]) -> Dims {
    (0..dims.len()).map(|axis| starts[axis].clamp(0, (dims[axis] - sizes[axis]) as i128) as usize).collect()
}

fn scalars(starts: &[&Literal]) -> Vec<i128> {
    starts.iter().map(|start| integer_at(start, 0)).collect()
}

fn add(a: &[usize], b: &[usize]) -> Dims {
    a.iter().zip(b).map(|(a, b)| a + b).collect()
}

pub fn dynamic_slice(operand: &Literal, starts: &[&Literal], shape: &Shape) -> Literal {
    let starts = clamp(&scalars(starts), &shape.dims, &operand.shape().dims);
    let dims: Vec<_> = starts.iter().zip(&shape.dims).map(|(&at, size)| SliceDim::range(at, at + size)).collect();
    slice(&dims, operand, shape)
}

pub fn dynamic_update_slice(operand: &Literal, update: &Literal, starts: &[&Literal]) -> Literal {
    let shape = operand.shape();
    let starts = clamp(&scalars(starts), &update.shape().dims, &shape.dims);
    let mut result = unpack(operand);
    for at in all(&update.shape().dims) {
        result[ravel(&shape.dims, &add(&starts, &at))] = bits_at(update, &at);
    }
    pack(shape, &result)
}

/// How a gather or a scatter finds where its windows start.
struct Starts<'a> {
    indices: &'a Literal,
    index_vector_dim: usize,
    index_map: &'a [usize],
    operand_batching: &'a [usize],
    indices_batching: &'a [usize],
}

impl Starts<'_> {
    fn of_window(&self, batch: &[usize], rank: usize) -> Vec<i128> {
        let shape = self.indices.shape();
        let mut at = Dims::from_elem(0, shape.rank());
        place(&mut at, &shape.other_axes(&[self.index_vector_dim]), batch);
        let mut starts = vec![0; rank];
        for (&axis, &paired) in self.operand_batching.iter().zip(self.indices_batching) {
            starts[axis] = at[paired] as i128;
        }
        for (entry, &axis) in self.index_map.iter().enumerate() {
            if let Some(slot) = at.get_mut(self.index_vector_dim) {
                *slot = entry;
            }
            starts[axis] = integer_at(self.indices, ravel(&shape.dims, &at));
        }
        starts
    }
}

pub fn gather(dims: &GatherDims, operand: &Literal, indices: &Literal, shape: &Shape) -> Literal {
    let source = operand.shape();
    if source.count() == 0 {
        return tabulate(shape, |_| Scalar::Int(0).to_bits(shape.element));
    }
    let starts = Starts {
        indices,
        index_vector_dim: dims.index_vector_dim,
        index_map: &dims.start_index_map,
        operand_batching: &dims.operand_batching_dims,
        indices_batching: &dims.start_indices_batching_dims,
    };
    let window_axes = source.other_axes(&[&dims.collapsed_slice_dims[..], &dims.operand_batching_dims].concat());
    let batch_axes = shape.other_axes(&dims.offset_dims);
    let sizes: Dims = dims.slice_sizes.iter().map(|&size| size.max(1)).collect();
    tabulate(shape, |at| {
        let start = clamp(&starts.of_window(&pick(at, &batch_axes), source.rank()), &sizes, &source.dims);
        let mut offset = Dims::from_elem(0, source.rank());
        place(&mut offset, &window_axes, &pick(at, &dims.offset_dims));
        bits_at(operand, &add(&start, &offset))
    })
}

pub fn scatter(dims: &ScatterDims, region: &Computation, operands: &[&Literal]) -> Result<Vec<Literal>> {
    let count = operands.len() / 2;
    let (inputs, updates) = (&operands[..count], &operands[count + 1..]);
    let (target, update) = (inputs[0].shape(), updates[0].shape());
    let starts = Starts {
        indices: operands[count],
        index_vector_dim: dims.index_vector_dim,
        index_map: &dims.scatter_dims_to_operand_dims,
        operand_batching: &dims.input_batching_dims,
        indices_batching: &dims.scatter_indices_batching_dims,
    };
    let window_axes = target.other_axes(&[&dims.inserted_window_dims[..], &dims.input_batching_dims].concat());
    let batch_axes = update.other_axes(&dims.update_window_dims);
    let mut sizes = Dims::from_elem(1, target.rank());
    place(&mut sizes, &window_axes, &update.sizes_of(&dims.update_window_dims));

    let mut results: Vec<Vec<u128>> = inputs.iter().map(|input| unpack(input)).collect();
    // One window after another, wherever the windows' axes lie in the updates.
    let order = [&batch_axes[..], &dims.update_window_dims].concat();
    for step in all(&update.sizes_of(&order)) {
        let mut at = step.clone();
        place(&mut at, &order, &step);
        let start = starts.of_window(&pick(&at, &batch_axes), target.rank());
        let fits = |axis: usize| start[axis] >= 0 && start[axis] + sizes[axis] as i128 <= target.dims[axis] as i128;
        if !(0..target.rank()).all(fits) {
            continue;
        }
        let mut offset = Dims::from_elem(0, target.rank());
        place(&mut offset, &window_axes, &pick(&at, &dims.update_window_dims));
        let position = ravel(&target.dims, &add(&clamp(&start, &sizes, &target.dims), &offset));
        let old = results.iter().map(|result| result[position]);
        let arguments: Vec<u128> = old.chain(updates.iter().map(|update| bits_at(update, &at))).collect();
        for (result, bits) in results.iter_mut().zip(call_on_scalars(region, &arguments)?) {
            result[position] = bits;
        }
    }
    Ok(inputs.iter().zip(&results).map(|(input, bits)| pack(input.shape(), bits)).collect())
}
