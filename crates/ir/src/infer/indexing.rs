//! Operations that take positions from arrays.

use super::{Signature, check_axes, check_combiner, common_dims};
use crate::{Dims, Error, GatherDims, Result, ScatterDims, Shape, Shapes, ensure};

fn check_box(operand: &Shape, sizes: &[usize]) -> Result<()> {
    let fits = sizes.len() == operand.rank() && sizes.iter().zip(&operand.dims).all(|(size, limit)| size <= limit);
    ensure!(fits, "a box of {sizes:?} does not fit in {operand}");
    Ok(())
}

fn check_starts(operand: &Shape, starts: &[&Shape]) -> Result<()> {
    ensure!(starts.len() == operand.rank(), "has {} start indices for {operand}", starts.len());
    let scalars = starts.iter().all(|start| start.rank() == 0 && start.element.is_integer());
    ensure!(scalars, "the start indices {starts:?} must be scalar integers");
    Ok(())
}

pub(super) fn dynamic_slice(signature: Signature) -> Result<Shape> {
    let [operand, starts @ ..] = signature.operands else { return Err(Error::invalid("has no operand")) };
    let result = signature.declared()?;
    check_starts(operand, starts)?;
    check_box(operand, &result.dims)?;
    Ok(result.with_element(operand.element))
}

pub(super) fn dynamic_update_slice(signature: Signature) -> Result<Shape> {
    let [operand, update, starts @ ..] = signature.operands else { return Err(Error::invalid("has no update")) };
    ensure!(operand.element == update.element, "cannot update {operand} with {update}");
    check_starts(operand, starts)?;
    check_box(operand, &update.dims)?;
    Ok((*operand).clone())
}

/// How gather and scatter alike relate an array to its indices.
struct Indexed<'a> {
    array: &'a Shape,
    indices: &'a Shape,
    index_vector_dim: usize,
    index_map: &'a [usize],
    dropped: &'a [usize],
    array_batching: &'a [usize],
    indices_batching: &'a [usize],
}

impl Indexed<'_> {
    /// The sizes of the axes that list the index vectors, and the array's axes that a window keeps.
    fn check(&self) -> Result<(Dims, Dims)> {
        let &Self { array, indices, index_vector_dim, index_map, dropped, array_batching, indices_batching } = self;
        ensure!(indices.element.is_integer(), "the indices are {indices}, not integers");
        ensure!(index_vector_dim <= indices.rank(), "index_vector_dim {index_vector_dim} is no axis of {indices}");
        let length = indices.dims.get(index_vector_dim).copied().unwrap_or(1);
        ensure!(index_map.len() == length, "index vectors have {length} entries, but they map to {index_map:?}");
        check_axes("the indexed and batching axes", &[index_map, array_batching].concat(), array.rank())?;
        let not_in_window = [dropped, array_batching].concat();
        check_axes("the dropped and batching axes", &not_in_window, array.rank())?;
        check_axes("the batching axes of the indices", indices_batching, indices.rank())?;
        ensure!(!indices_batching.contains(&index_vector_dim), "index_vector_dim is a batching axis");
        let paired = array.sizes_of(array_batching) == indices.sizes_of(indices_batching);
        ensure!(paired, "the batching axes of {array} and {indices} differ in size");
        Ok((indices.sizes_of(&indices.other_axes(&[index_vector_dim])), array.other_axes(&not_in_window)))
    }
}

fn check_window_axes(axes: &[usize], kept: &[usize], rank: usize) -> Result<()> {
    ensure!(axes.len() == kept.len(), "the window has {} axes, but {axes:?} are given for it", kept.len());
    ensure!(axes.is_sorted(), "the window's axes {axes:?} are not sorted");
    check_axes("the window's axes", axes, rank)
}

pub(super) fn gather(signature: Signature, dims: &GatherDims) -> Result<Shape> {
    let [array, indices] = signature.exactly()?;
    let indexed = Indexed {
        array,
        indices,
        index_vector_dim: dims.index_vector_dim,
        index_map: &dims.start_index_map,
        dropped: &dims.collapsed_slice_dims,
        array_batching: &dims.operand_batching_dims,
        indices_batching: &dims.start_indices_batching_dims,
    };
    let (mut sizes, kept) = indexed.check()?;
    check_box(array, &dims.slice_sizes)?;
    let thin = array.other_axes(&kept).iter().all(|&axis| dims.slice_sizes[axis] <= 1);
    ensure!(thin, "slice sizes {:?} must be at most 1 on collapsed and batching axes", dims.slice_sizes);
    check_window_axes(&dims.offset_dims, &kept, sizes.len() + kept.len())?;
    for (&position, &axis) in dims.offset_dims.iter().zip(&kept) {
        sizes.insert(position, dims.slice_sizes[axis]);
    }
    Ok(Shape { element: array.element, dims: sizes })
}

pub(super) fn scatter(signature: Signature, dims: &ScatterDims) -> Result<Shapes> {
    let [body] = signature.regions()?;
    let count = signature.operands.len() / 2;
    ensure!(count > 0 && signature.operands.len() % 2 == 1, "takes inputs, indices and as many updates as inputs");
    let (inputs, updates) = (&signature.operands[..count], &signature.operands[count + 1..]);
    common_dims(inputs).and(common_dims(updates))?;
    let alike = inputs.iter().zip(updates).all(|(input, update)| input.element == update.element);
    ensure!(alike, "inputs {inputs:?} and updates {updates:?} differ in element type");
    check_combiner(body, inputs)?;
    let indexed = Indexed {
        array: inputs[0],
        indices: signature.operands[count],
        index_vector_dim: dims.index_vector_dim,
        index_map: &dims.scatter_dims_to_operand_dims,
        dropped: &dims.inserted_window_dims,
        array_batching: &dims.input_batching_dims,
        indices_batching: &dims.scatter_indices_batching_dims,
    };
    let (listed, kept) = indexed.check()?;
    let (update, window) = (updates[0], &dims.update_window_dims);
    check_window_axes(window, &kept, update.rank())?;
    let matching = update.sizes_of(&update.other_axes(window)) == listed;
    ensure!(matching, "updates {update} do not match indices {}", indexed.indices);
    let fits = window.iter().zip(&kept).all(|(&from, &to)| update.dims[from] <= inputs[0].dims[to]);
    ensure!(fits, "the windows of {update} do not fit in {}", inputs[0]);
    Ok(inputs.iter().copied().cloned().collect())
}
