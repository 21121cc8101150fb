//! Reductions, windows and sorting.

use super::{Signature, bounded, check_axes, check_combiner, check_region, checked_size, common_dims};
use crate::{BinaryOp, Computation, Dims, ElementType, Result, Shape, Shapes, WindowDim, ensure};

/// Checks the operands and the region of a variadic reduction, and returns its inputs.
fn inputs<'a>(signature: Signature<'a>) -> Result<&'a [&'a Shape]> {
    let [body] = signature.regions()?;
    ensure!(signature.operands.len().is_multiple_of(2), "takes one initial value for each input");
    let (inputs, initials) = signature.operands.split_at(signature.operands.len() / 2);
    common_dims(inputs)?;
    for (input, initial) in inputs.iter().zip(initials) {
        ensure!(**initial == Shape::scalar(input.element), "{initial} is no initial value for {input}");
    }
    check_combiner(body, inputs)?;
    Ok(inputs)
}

pub(super) fn reduce(signature: Signature, axes: &[usize]) -> Result<Shapes> {
    let inputs = inputs(signature)?;
    check_axes("the reduced axes", axes, inputs[0].rank())?;
    let dims = inputs[0].sizes_of(&inputs[0].other_axes(axes));
    Ok(inputs.iter().map(|input| Shape::new(input.element, &dims)).collect())
}

/// The number of windows along each dimension.
pub(super) fn window_counts(sizes: &[usize], window: &[WindowDim]) -> Result<Dims> {
    ensure!(window.len() == sizes.len(), "the window has {} dimensions, not {}", window.len(), sizes.len());
    let count = |(dim, &size): (&WindowDim, &usize)| {
        ensure!(dim.stride > 0 && dim.base_dilation > 0 && dim.window_dilation > 0, "a stride or dilation is zero");
        let dilate = |size: usize, dilation: usize| {
            let gaps = bounded("size", size as u64)? - 1;
            bounded("dilated size", (gaps * bounded("dilation", dilation as u64)? + 1).max(0))
        };
        let padded = bounded("padding", dim.low)? + dilate(size, dim.base_dilation)? + bounded("padding", dim.high)?;
        let reach = dilate(dim.size, dim.window_dilation)?;
        let stride = bounded("stride", dim.stride as u64)?;
        checked_size(if padded <= 0 || reach > padded { 0 } else { (padded - reach) / stride + 1 })
    };
    window.iter().zip(sizes).map(count).collect()
}

fn pooled_dims(input: &Shape, window: &[WindowDim]) -> Result<Dims> {
    ensure!(window.iter().all(|dim| dim.size > 0), "the window is empty");
    Shape { element: input.element, dims: window.iter().map(|dim| dim.size).collect() }.check()?;
    window_counts(&input.dims, window)
}

pub(super) fn reduce_window(signature: Signature, window: &[WindowDim]) -> Result<Shapes> {
    let inputs = inputs(signature)?;
    let dims = pooled_dims(inputs[0], window)?;
    Ok(inputs.iter().map(|input| Shape::new(input.element, &dims)).collect())
}

fn check_comparator(region: &Computation, arrays: &[&Shape]) -> Result<()> {
    let pairs: Shapes = arrays.iter().flat_map(|shape| [shape.element; 2]).map(Shape::scalar).collect();
    check_region("the comparator", region, pairs.iter(), [&Shape::scalar(ElementType::Pred)].into_iter())
}

pub(super) fn select_and_scatter(signature: Signature, window: &[WindowDim]) -> Result<Shape> {
    let [operand, source, initial] = signature.exactly()?;
    let [select, scatter] = signature.regions()?;
    ensure!(window.iter().all(|dim| dim.base_dilation == 1), "the operand cannot be dilated");
    let dims = pooled_dims(operand, window)?;
    ensure!(source.dims == dims, "the source is {source}, but there are {dims:?} windows");
    ensure!(*initial == Shape::scalar(source.element), "{initial} is no initial value for {source}");
    check_comparator(select, &[operand])?;
    check_combiner(scatter, &[source])?;
    Ok(operand.with_element(source.element))
}

pub(super) fn scan(signature: Signature, axis: usize, combine: BinaryOp) -> Result<Shape> {
    let [operand] = signature.exactly()?;
    check_axes("the scanned axes", &[axis], operand.rank())?;
    let defined = match combine {
        BinaryOp::Add | BinaryOp::Multiply => true,
        BinaryOp::Maximum | BinaryOp::Minimum => !operand.element.is_complex(),
        _ => false,
    };
    ensure!(defined, "cannot scan {operand} with {}", combine.name());
    Ok(operand.clone())
}

pub(super) fn sort(signature: Signature, axis: usize) -> Result<Shapes> {
    let [comparator] = signature.regions()?;
    check_axes("the sorted axes", &[axis], common_dims(signature.operands)?.len())?;
    check_comparator(comparator, signature.operands)?;
    Ok(signature.operands.iter().copied().cloned().collect())
}

pub(super) fn top_k(signature: Signature) -> Result<Shapes> {
    let [operand] = signature.exactly()?;
    ensure!(!operand.element.is_complex(), "is not defined for {}", operand.element);
    let mut values = operand.clone();
    let k = signature.declared()?.dims.last().copied().unwrap_or(usize::MAX);
    let fits = values.dims.pop().is_some_and(|length| k <= length && length <= i32::MAX as usize);
    ensure!(fits, "cannot take {k} values along the last axis of {operand}");
    values.dims.push(k);
    let indices = values.with_element(ElementType::S32);
    Ok([values, indices].into_iter().collect())
}
