//! Multi-dimensional indices.

use pjrt_cpu_ir::{Dims, Literal, Result, Scalar, Shape, WindowDim};

/// The index at a row-major position.
pub fn unravel(dims: &[usize], mut position: usize) -> Dims {
    let mut index = Dims::from_elem(0, dims.len());
    for (at, size) in index.iter_mut().zip(dims).rev() {
        (*at, position) = (position % size, position / size);
    }
    index
}

/// The row-major position of an index.
pub fn ravel(dims: &[usize], index: &[usize]) -> usize {
    dims.iter().zip(index).fold(0, |position, (size, at)| position * size + at)
}

/// Every index, in row-major order.
pub fn all(dims: &[usize]) -> impl Iterator<Item = Dims> {
    (0..dims.iter().product()).map(move |position| unravel(dims, position))
}

/// The entries of an index at these axes.
pub fn pick(index: &[usize], axes: &[usize]) -> Dims {
    axes.iter().map(|&axis| index[axis]).collect()
}

/// Sets the entries of an index at these axes.
pub fn place(index: &mut [usize], axes: &[usize], entries: &[usize]) {
    for (&axis, &entry) in axes.iter().zip(entries) {
        index[axis] = entry;
    }
}

/// The bits of the element at an index.
pub fn bits_at(literal: &Literal, index: &[usize]) -> u128 {
    literal.bits(ravel(&literal.shape().dims, index))
}

/// The element at a position of an array of integers.
pub fn integer_at(literal: &Literal, position: usize) -> i128 {
    match literal.get(position) {
        Scalar::Int(value) => value,
        other => other.to_f64() as i128,
    }
}

/// The array whose bits the function gives for each index.
pub fn tabulate(shape: &Shape, mut bits: impl FnMut(&[usize]) -> u128) -> Literal {
    Literal::from_bits_fn(shape.clone(), |position| bits(&unravel(&shape.dims, position)))
}

/// The array whose bits the function gives for each position, or the first error.
pub fn try_fill(shape: &Shape, bits: impl FnMut(usize) -> Result<u128>) -> Result<Literal> {
    Ok(pack(shape, &(0..shape.count()).map(bits).collect::<Result<Vec<_>>>()?))
}

/// The array with these bits.
pub fn pack(shape: &Shape, bits: &[u128]) -> Literal {
    Literal::from_bits_fn(shape.clone(), |position| bits[position])
}

/// The bits of every element.
pub fn unpack(literal: &Literal) -> Vec<u128> {
    (0..literal.shape().count()).map(|position| literal.bits(position)).collect()
}

/// The element that lies at `padded` once an axis is dilated and has `low` padding, unless that is padding or a hole.
pub fn unpad(padded: i128, low: i64, dilation: usize, size: usize) -> Option<usize> {
    let (offset, dilation) = (padded - i128::from(low), dilation as i128);
    (offset >= 0 && offset % dilation == 0 && offset / dilation < size as i128).then(|| (offset / dilation) as usize)
}

/// The taps of the window at `output` that fall on elements, each with the index of its element.
pub fn taps(window: &[WindowDim], input: &[usize], output: &[usize]) -> Vec<(Dims, Dims)> {
    let sizes: Dims = window.iter().map(|dim| dim.size).collect();
    let element = |tap: &[usize]| -> Option<Dims> {
        let along = |(axis, dim): (usize, &WindowDim)| {
            let padded = output[axis] as i128 * dim.stride as i128 + tap[axis] as i128 * dim.window_dilation as i128;
            unpad(padded, dim.low, dim.base_dilation, input[axis])
        };
        window.iter().enumerate().map(along).collect()
    };
    all(&sizes).filter_map(|tap| element(&tap).map(|at| (tap, at))).collect()
}

/// The positions along each line of an array that runs along an axis.
pub fn lines(shape: &Shape, axis: usize) -> Vec<Vec<usize>> {
    let (size, stride) = (shape.dims[axis], shape.strides()[axis]);
    let starts = (0..shape.count()).filter(|position| (position / stride).is_multiple_of(size));
    starts.map(|start| (0..size).map(|step| start + step * stride).collect()).collect()
}
