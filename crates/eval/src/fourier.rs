//! Fourier transforms, by their definition.

use std::f64::consts::TAU;

use num_complex::Complex64;
use pjrt_cpu_ir::{Dims, ElementType, FftKind, Literal, Scalar, Shape};

use crate::complex::{from_scalar, to_scalar};
use crate::index::{ravel, tabulate};

/// A transform of this length along one axis, of which `outputs` are kept. Inputs past the end of the axis are the
/// conjugates of their mirror images.
fn along_axis(operand: &Literal, axis: usize, length: usize, outputs: usize, inverse: bool) -> Literal {
    let dims = &operand.shape().dims;
    let mut shape = operand.shape().with_element(ElementType::C128);
    shape.dims[axis] = outputs;
    let turn = if inverse { TAU } else { -TAU } / length as f64;
    let roots: Vec<_> = (0..length).map(|step| Complex64::cis(turn * step as f64)).collect();
    tabulate(&shape, |at| {
        let mut source = Dims::from_slice(at);
        let term = |step: usize| {
            let mirrored = step >= dims[axis];
            source[axis] = if mirrored { length - step } else { step };
            let value = from_scalar(operand.get(ravel(dims, &source)));
            (if mirrored { value.conj() } else { value }) * roots[step * at[axis] % length]
        };
        let sum: Complex64 = (0..length).map(term).sum();
        to_scalar(if inverse { sum / length as f64 } else { sum }).to_bits(ElementType::C128)
    })
}

pub fn transform(kind: FftKind, lengths: &[usize], operand: &Literal, shape: &Shape) -> Literal {
    if operand.shape().count() == 0 {
        return tabulate(shape, |_| Scalar::Int(0).to_bits(shape.element));
    }
    let inverse = matches!(kind, FftKind::Ifft | FftKind::Irfft);
    let axes = shape.rank() - lengths.len()..shape.rank();
    let wide = axes
        .zip(lengths)
        .fold(operand.clone(), |data, (axis, &length)| along_axis(&data, axis, length, shape.dims[axis], inverse));
    Literal::from_fn(shape.clone(), |position| wide.get(position))
}
