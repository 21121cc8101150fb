//! Operations that move elements by a fixed pattern.

use pjrt_cpu_ir::{Dims, Literal, PadDim, Shape, SliceDim};

use crate::index::{bits_at, place, tabulate, unpad};

pub fn broadcast(axes: &[usize], operand: &Literal, shape: &Shape) -> Literal {
    tabulate(shape, |at| {
        let source = axes.iter().zip(&operand.shape().dims).map(|(&axis, &size)| if size == 1 { 0 } else { at[axis] });
        bits_at(operand, &source.collect::<Dims>())
    })
}

pub fn transpose(permutation: &[usize], operand: &Literal, shape: &Shape) -> Literal {
    tabulate(shape, |at| {
        let mut source = Dims::from_slice(at);
        place(&mut source, permutation, at);
        bits_at(operand, &source)
    })
}

pub fn reverse(axes: &[usize], operand: &Literal) -> Literal {
    tabulate(operand.shape(), |at| {
        let mut source = Dims::from_slice(at);
        for &axis in axes {
            source[axis] = operand.shape().dims[axis] - 1 - at[axis];
        }
        bits_at(operand, &source)
    })
}

pub fn slice(dims: &[SliceDim], operand: &Literal, shape: &Shape) -> Literal {
    tabulate(shape, |at| {
        bits_at(operand, &dims.iter().zip(at).map(|(dim, at)| dim.start + at * dim.stride).collect::<Dims>())
    })
}

pub fn pad(dims: &[PadDim], operand: &Literal, padding: &Literal, shape: &Shape) -> Literal {
    tabulate(shape, |at| {
        let along = |(axis, dim): (usize, &PadDim)| {
            unpad(at[axis] as i128, dim.low, dim.interior.saturating_add(1), operand.shape().dims[axis])
        };
        let source: Option<Dims> = dims.iter().enumerate().map(along).collect();
        source.map_or(padding.bits(0), |source| bits_at(operand, &source))
    })
}

pub fn concatenate(axis: usize, operands: &[&Literal], shape: &Shape) -> Literal {
    tabulate(shape, |at| {
        let (mut source, mut piece) = (Dims::from_slice(at), 0);
        while source[axis] >= operands[piece].shape().dims[axis] {
            source[axis] -= operands[piece].shape().dims[axis];
            piece += 1;
        }
        bits_at(operands[piece], &source)
    })
}
