//! Dots, convolutions, Fourier transforms and factorizations.

use super::reduction::window_counts;
use super::{Signature, check_axes};
use crate::{Convolution, Dims, DotDims, Error, FftKind, Result, Shape, TriangularSolve, ensure};

pub(super) fn dot(signature: Signature, dims: &DotDims) -> Result<Shape> {
    let [lhs, rhs] = signature.exactly()?;
    check_axes("the left's axes", &[&dims.lhs_batch[..], &dims.lhs_contracting].concat(), lhs.rank())?;
    check_axes("the right's axes", &[&dims.rhs_batch[..], &dims.rhs_contracting].concat(), rhs.rank())?;
    let mut sizes = lhs.sizes_of(&dims.lhs_batch);
    ensure!(sizes == rhs.sizes_of(&dims.rhs_batch), "the batch dimensions of {lhs} and {rhs} differ");
    let paired = lhs.sizes_of(&dims.lhs_contracting) == rhs.sizes_of(&dims.rhs_contracting);
    ensure!(paired, "the contracting dimensions of {lhs} and {rhs} differ");
    sizes.extend(lhs.sizes_of(&dims.lhs_free(lhs)));
    sizes.extend(rhs.sizes_of(&dims.rhs_free(rhs)));
    Ok(Shape { element: signature.declared()?.element, dims: sizes })
}

pub(super) fn convolution(signature: Signature, conv: &Convolution) -> Result<Shape> {
    let [input, kernel] = signature.exactly()?;
    let rank = conv.window.len() + 2;
    ensure!(input.rank() == rank && kernel.rank() == rank, "{input} and {kernel} must both have rank {rank}");
    for (what, first, second, spatial) in [
        ("the input's axes", conv.input_batch, conv.input_feature, &conv.input_spatial),
        ("the kernel's axes", conv.kernel_input_feature, conv.kernel_output_feature, &conv.kernel_spatial),
        ("the result's axes", conv.output_batch, conv.output_feature, &conv.output_spatial),
    ] {
        ensure!(spatial.len() == conv.window.len(), "{what} {spatial:?} do not match the window");
        check_axes(what, &[&[first, second], &spatial[..]].concat(), rank)?;
    }
    let taps = conv.window.iter().map(|dim| dim.size);
    ensure!(taps.eq(kernel.sizes_of(&conv.kernel_spatial)), "the window's size is not that of the kernel {kernel}");

    let (feature_groups, batch_groups) = (conv.feature_groups, conv.batch_groups);
    ensure!(
        feature_groups.min(batch_groups) == 1,
        "cannot have {feature_groups} feature and {batch_groups} batch groups"
    );
    let (batch, outputs) = (input.dims[conv.input_batch], kernel.dims[conv.kernel_output_feature]);
    let features = kernel.dims[conv.kernel_input_feature].checked_mul(feature_groups);
    ensure!(features == Some(input.dims[conv.input_feature]), "the features of {input} and {kernel} do not match");
    let divides = batch.is_multiple_of(batch_groups) && outputs.is_multiple_of(feature_groups.max(batch_groups));
    ensure!(divides, "the groups do not divide the batch of {input} or the features of {kernel}");

    let mut dims = Dims::from_elem(0, rank);
    dims[conv.output_batch] = batch / batch_groups;
    dims[conv.output_feature] = outputs;
    let counts = window_counts(&input.sizes_of(&conv.input_spatial), &conv.window)?;
    for (&axis, count) in conv.output_spatial.iter().zip(counts) {
        dims[axis] = count;
    }
    Ok(Shape { element: signature.declared()?.element, dims })
}

pub(super) fn fft(signature: Signature, kind: FftKind, lengths: &[usize]) -> Result<Shape> {
    let [operand] = signature.exactly()?;
    ensure!((1..=operand.rank().min(3)).contains(&lengths.len()), "cannot transform {operand} over {lengths:?}");
    let full = [&operand.dims[..operand.rank() - lengths.len()], lengths].concat();
    let mut half = full.clone();
    if let Some(last) = half.last_mut().filter(|last| **last > 0) {
        *last = *last / 2 + 1;
    }
    let real = operand.element.real();
    let complex = real.complex().ok_or_else(|| Error::invalid(format!("is not defined for {}", operand.element)))?;
    let (from, to) = match kind {
        FftKind::Fft | FftKind::Ifft => (Shape::new(complex, &full), Shape::new(complex, &full)),
        FftKind::Rfft => (Shape::new(real, &full), Shape::new(complex, &half)),
        FftKind::Irfft => (Shape::new(complex, &half), Shape::new(real, &full)),
    };
    ensure!(*operand == from, "{} of lengths {lengths:?} takes {from}, not {operand}", kind.name());
    Ok(to)
}

/// The batch dimensions and the order of a batch of square matrices.
fn square(matrices: &Shape) -> Result<(&[usize], usize)> {
    ensure!(matrices.element.real().is_float(), "is not defined for {}", matrices.element);
    match &matrices.dims[..] {
        [batch @ .., rows, columns] if rows == columns => Ok((batch, *rows)),
        _ => Err(Error::invalid(format!("{matrices} does not hold square matrices"))),
    }
}

pub(super) fn cholesky(signature: Signature) -> Result<Shape> {
    let [operand] = signature.exactly()?;
    square(operand).map(|_| operand.clone())
}

pub(super) fn triangular_solve(signature: Signature, solve: TriangularSolve) -> Result<Shape> {
    let [a, b] = signature.exactly()?;
    let (batch, order) = square(a)?;
    let alike = a.element == b.element && a.rank() == b.rank() && b.dims.starts_with(batch);
    ensure!(alike && b.dims[batch.len() + usize::from(!solve.left_side)] == order, "cannot solve {a} for {b}");
    Ok(b.clone())
}
