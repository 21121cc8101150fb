//! Operations that move elements to places known at compile time.

use super::{Signature, bounded, check_axes, checked_size};
use crate::{Dims, PadDim, Result, Shape, SliceDim, ensure};

pub(super) fn iota(signature: Signature, axis: usize) -> Result<Shape> {
    let result = signature.declared_alone()?;
    check_axes("the axes", &[axis], result.rank())?;
    Ok(result.clone())
}

pub(super) fn broadcast(signature: Signature, axes: &[usize]) -> Result<Shape> {
    let [operand] = signature.exactly()?;
    let result = signature.declared()?;
    ensure!(axes.len() == operand.rank(), "has {} broadcast dimensions for {operand}", axes.len());
    check_axes("the broadcast dimensions", axes, result.rank())?;
    let fits = operand.dims.iter().zip(axes).all(|(&size, &axis)| size == 1 || size == result.dims[axis]);
    ensure!(fits, "{operand} does not fit axes {axes:?} of {result}");
    Ok(result.with_element(operand.element))
}

pub(super) fn reshape(signature: Signature) -> Result<Shape> {
    let [operand] = signature.exactly()?;
    let result = signature.declared()?;
    ensure!(operand.count() == result.count(), "{operand} and {result} differ in their number of elements");
    Ok(result.with_element(operand.element))
}

pub(super) fn transpose(signature: Signature, permutation: &[usize]) -> Result<Shape> {
    let [operand] = signature.exactly()?;
    ensure!(permutation.len() == operand.rank(), "{permutation:?} does not permute the axes of {operand}");
    check_axes("the permuted axes", permutation, operand.rank())?;
    Ok(Shape::new(operand.element, &operand.sizes_of(permutation)))
}

pub(super) fn reverse(signature: Signature, axes: &[usize]) -> Result<Shape> {
    let [operand] = signature.exactly()?;
    check_axes("the reversed axes", axes, operand.rank())?;
    Ok(operand.clone())
}

pub(super) fn slice(signature: Signature, ranges: &[SliceDim]) -> Result<Shape> {
    let [operand] = signature.exactly()?;
    ensure!(ranges.len() == operand.rank(), "has {} ranges for {operand}", ranges.len());
    let size = |(&SliceDim { start, limit, stride }, &size)| {
        ensure!(start <= limit && limit <= size && stride > 0, "{start}:{limit}:{stride} is no range of {operand}");
        Ok((limit - start).div_ceil(stride))
    };
    Ok(Shape { element: operand.element, dims: ranges.iter().zip(&operand.dims).map(size).collect::<Result<_>>()? })
}

pub(super) fn pad(signature: Signature, pads: &[PadDim]) -> Result<Shape> {
    let [operand, padding] = signature.exactly()?;
    ensure!(*padding == Shape::scalar(operand.element), "cannot pad {operand} with {padding}");
    ensure!(pads.len() == operand.rank(), "has {} paddings for {operand}", pads.len());
    let size = |(pad, &size): (&PadDim, &usize)| {
        let holes = bounded("interior padding", pad.interior as u64)? * size.saturating_sub(1) as i128;
        checked_size(bounded("padding", pad.low)? + bounded("padding", pad.high)? + size as i128 + holes)
    };
    Ok(Shape { element: operand.element, dims: pads.iter().zip(&operand.dims).map(size).collect::<Result<_>>()? })
}

pub(super) fn concatenate(signature: Signature, axis: usize) -> Result<Shape> {
    ensure!(!signature.operands.is_empty(), "has no operand");
    let first = signature.operands[0];
    check_axes("the joined axes", &[axis], first.rank())?;
    let others = first.other_axes(&[axis]);
    let mut dims = Dims::from_slice(&first.dims);
    for operand in &signature.operands[1..] {
        let alike = operand.element == first.element && operand.rank() == first.rank();
        ensure!(alike && operand.sizes_of(&others) == first.sizes_of(&others), "cannot join {first} and {operand}");
        dims[axis] = dims[axis].saturating_add(operand.dims[axis]);
    }
    Ok(Shape { element: first.element, dims })
}
