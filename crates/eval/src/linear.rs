//! Dots, convolutions and the triangular routines.

use num_complex::Complex64;
use pjrt_cpu_ir::{Convolution, Dims, DotDims, ElementType, Literal, Scalar, Shape, Transposition, TriangularSolve};

use crate::complex::{from_scalar, to_scalar};
use crate::index::{all, pick, place, ravel, tabulate, taps};

/// A sum that is not rounded to an element type.
pub fn wide_sum(a: Scalar, b: Scalar) -> Scalar {
    match (a, b) {
        (Scalar::Int(a), Scalar::Int(b)) => Scalar::Int(a.wrapping_add(b)),
        (Scalar::Float(a), Scalar::Float(b)) => Scalar::Float(a + b),
        _ => to_scalar(from_scalar(a) + from_scalar(b)),
    }
}

fn wide_product(a: Scalar, b: Scalar) -> Scalar {
    match (a, b) {
        (Scalar::Int(a), Scalar::Int(b)) => Scalar::Int(a.wrapping_mul(b)),
        (Scalar::Float(a), Scalar::Float(b)) => Scalar::Float(a * b),
        _ => to_scalar(from_scalar(a) * from_scalar(b)),
    }
}

/// An operand, converted to the result's element type.
struct Factor<'a> {
    dims: &'a [usize],
    values: Vec<Scalar>,
    index: Dims,
}

impl<'a> Factor<'a> {
    fn new(operand: &'a Literal, element: ElementType) -> Self {
        let values = operand.values().map(|value| Scalar::from_bits(element, value.to_bits(element))).collect();
        Self { dims: &operand.shape().dims, values, index: Dims::from_elem(0, operand.shape().rank()) }
    }

    fn go_to(&mut self, axes: &[usize], entries: &[usize]) {
        place(&mut self.index, axes, entries);
    }

    fn times(&self, other: &Self) -> Scalar {
        wide_product(self.values[ravel(self.dims, &self.index)], other.values[ravel(other.dims, &other.index)])
    }
}

fn zero(element: ElementType) -> Scalar {
    if element.real().is_float() { Scalar::Float(0.0) } else { Scalar::Int(0) }
}

pub fn dot(dims: &DotDims, lhs: &Literal, rhs: &Literal, shape: &Shape) -> Literal {
    let (lhs_free, rhs_free) = (dims.lhs_free(lhs.shape()), dims.rhs_free(rhs.shape()));
    let summed: Vec<Dims> = all(&lhs.shape().sizes_of(&dims.lhs_contracting)).collect();
    let (mut a, mut b) = (Factor::new(lhs, shape.element), Factor::new(rhs, shape.element));
    tabulate(shape, |at| {
        let (batch, free) = at.split_at(dims.lhs_batch.len());
        a.go_to(&dims.lhs_batch, batch);
        b.go_to(&dims.rhs_batch, batch);
        a.go_to(&lhs_free, &free[..lhs_free.len()]);
        b.go_to(&rhs_free, &free[lhs_free.len()..]);
        let terms = summed.iter().map(|inner| {
            a.go_to(&dims.lhs_contracting, inner);
            b.go_to(&dims.rhs_contracting, inner);
            a.times(&b)
        });
        terms.fold(zero(shape.element), wide_sum).to_bits(shape.element)
    })
}

pub fn convolve(conv: &Convolution, input: &Literal, kernel: &Literal, shape: &Shape) -> Literal {
    let spatial = input.shape().sizes_of(&conv.input_spatial);
    let depth = kernel.shape().dims[conv.kernel_input_feature];
    let (batches, features) = (shape.dims[conv.output_batch], shape.dims[conv.output_feature]);
    let (mut a, mut b) = (Factor::new(input, shape.element), Factor::new(kernel, shape.element));
    tabulate(shape, |at| {
        let feature = at[conv.output_feature];
        let first_channel = feature / (features / conv.feature_groups) * depth;
        a.index[conv.input_batch] = feature / (features / conv.batch_groups) * batches + at[conv.output_batch];
        b.index[conv.kernel_output_feature] = feature;
        let mut sum = zero(shape.element);
        for (tap, source) in taps(&conv.window, &spatial, &pick(at, &conv.output_spatial)) {
            let tap = tap.iter().zip(&conv.window).map(|(&at, dim)| if dim.reversed { dim.size - 1 - at } else { at });
            a.go_to(&conv.input_spatial, &source);
            b.go_to(&conv.kernel_spatial, &tap.collect::<Dims>());
            for channel in 0..depth {
                a.index[conv.input_feature] = first_channel + channel;
                b.index[conv.kernel_input_feature] = channel;
                sum = wide_sum(sum, a.times(&b));
            }
        }
        sum.to_bits(shape.element)
    })
}

type Matrix = Vec<Vec<Complex64>>;

/// The matrices in the last two dimensions of an array that has elements.
fn matrices(literal: &Literal) -> Vec<Matrix> {
    let (dims, rank) = (&literal.shape().dims, literal.shape().rank());
    let values: Vec<_> = literal.values().map(from_scalar).collect();
    let rows: Vec<_> = values.chunks(dims[rank - 1]).map(<[_]>::to_vec).collect();
    rows.chunks(dims[rank - 2]).map(<[_]>::to_vec).collect()
}

fn from_matrices(shape: &Shape, matrices: impl Iterator<Item = Matrix>) -> Literal {
    let values: Vec<_> = matrices.flatten().flatten().collect();
    Literal::from_fn(shape.clone(), |position| to_scalar(values[position]))
}

fn transposed_if(transpose: bool, matrix: Matrix) -> Matrix {
    if !transpose {
        return matrix;
    }
    (0..matrix[0].len()).map(|column| matrix.iter().map(|row| row[column]).collect()).collect()
}

fn lower_factor(a: &Matrix, failure: Complex64) -> Matrix {
    let n = a.len();
    let mut factor = vec![vec![Complex64::ZERO; n]; n];
    for (row, column) in (0..n).flat_map(|row| (0..=row).map(move |column| (row, column))) {
        let rest = a[row][column] - (0..column).map(|k| factor[row][k] * factor[column][k].conj()).sum::<Complex64>();
        factor[row][column] = if row != column {
            rest / factor[column][column].re
        } else if rest.re > 0.0 {
            rest.re.sqrt().into()
        } else {
            return vec![vec![failure; n]; n];
        };
    }
    factor
}

pub fn cholesky(lower: bool, operand: &Literal) -> Literal {
    if operand.shape().count() == 0 {
        return operand.clone();
    }
    let failure = Complex64::new(f64::NAN, f64::NAN);
    let factor = |a| transposed_if(!lower, lower_factor(&transposed_if(!lower, a), failure));
    from_matrices(operand.shape(), matrices(operand).into_iter().map(factor))
}

/// Turns `b` into the `x` of `a · x = b`.
fn substitute(a: &Matrix, mut b: Matrix, lower: bool, solve: TriangularSolve) -> Matrix {
    let entry = |i: usize, j: usize| if solve.transpose == Transposition::Adjoint { a[i][j].conj() } else { a[i][j] };
    let order: Vec<usize> = if lower { (0..a.len()).collect() } else { (0..a.len()).rev().collect() };
    for column in 0..b[0].len() {
        for (done, &row) in order.iter().enumerate() {
            let rest = b[row][column] - order[..done].iter().map(|&k| entry(row, k) * b[k][column]).sum::<Complex64>();
            b[row][column] = if solve.unit_diagonal { rest } else { crate::complex::divide(rest, entry(row, row)) };
        }
    }
    b
}

pub fn triangular_solve(solve: TriangularSolve, a: &Literal, b: &Literal) -> Literal {
    if b.shape().count() == 0 {
        return b.clone();
    }
    // x · a = b is aᵀ · xᵀ = bᵀ.
    let right = !solve.left_side;
    let flip = (solve.transpose != Transposition::None) != right;
    let solved = matrices(a).into_iter().zip(matrices(b)).map(|(a, b)| {
        transposed_if(right, substitute(&transposed_if(flip, a), transposed_if(right, b), solve.lower != flip, solve))
    });
    from_matrices(b.shape(), solved)
}
