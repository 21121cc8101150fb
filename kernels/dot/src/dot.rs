//! General dot products.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use pjrt_cpu_kernels_base::{Isa, Threads};

use crate::axes::Axis;
use crate::contraction::{Contraction, Lowering};
use crate::error::require;
use crate::problem::Problem;
use crate::{Epilogue, Error, Layout};

/// Which dimensions of the operands a [`Dot`] pairs.
///
/// The result has the batch dimensions, then the left operand's other dimensions, then the right's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DotDimensions<'a> {
    /// The batch dimensions of the left operand and of the right.
    pub batch: [&'a [usize]; 2],
    /// The summed dimensions of the left operand and of the right.
    pub contracting: [&'a [usize]; 2],
}

impl DotDimensions<'_> {
    /// A matrix times a matrix or a vector.
    pub const MATRIX_PRODUCT: Self = DotDimensions { batch: [&[], &[]], contracting: [&[1], &[0]] };
}

/// The plan of a dot product with any batch and summed dimensions. Many threads may run one at once.
pub struct Dot(Contraction);

impl Dot {
    /// Plans a product for instructions no wider than `isa`.
    pub fn new(
        isa: Isa,
        lhs: &Layout,
        rhs: &Layout,
        result: &Layout,
        dimensions: &DotDimensions,
    ) -> Result<Dot, Error> {
        let buffers = [lhs.buffer("left operand")?, rhs.buffer("right operand")?, result.result_buffer()?];
        let DotDimensions { batch, contracting } = *dimensions;
        let lhs_free = lhs.other_axes("left operand", &[batch[0], contracting[0]])?;
        let rhs_free = rhs.other_axes("right operand", &[batch[1], contracting[1]])?;
        let sizes = |layout: &Layout, axes: &[usize]| axes.iter().map(|&axis| layout.sizes[axis]).collect::<Vec<_>>();
        for (kind, [left, right]) in [("batch", batch), ("contracting", contracting)] {
            let (left, right) = (sizes(lhs, left), sizes(rhs, right));
            require!(left == right, "the operands' {kind} dimensions have sizes {left:?} and {right:?}");
        }
        let expected = [sizes(lhs, batch[0]), sizes(lhs, &lhs_free), sizes(rhs, &rhs_free)].concat();
        require!(result.sizes == expected, "the result has sizes {:?}, not {expected:?}", result.sizes);

        let paired = |[left, right]: [&[usize]; 2]| {
            left.iter().zip(right).map(|(&l, &r)| Axis::new(lhs.sizes[l], lhs.step(l), rhs.step(r), 0)).collect()
        };
        let mut problem = Problem {
            batch: paired(batch),
            rows: lhs_free.iter().map(|&axis| Axis::new(lhs.sizes[axis], lhs.step(axis), 0, 0)).collect(),
            columns: rhs_free.iter().map(|&axis| Axis::new(rhs.sizes[axis], 0, rhs.step(axis), 0)).collect(),
            depth: if lhs.is_empty() { vec![Axis::new(0, 0, 0, 0)] } else { paired(contracting) },
            ..Problem::default()
        };
        let result_axes = [&mut problem.batch, &mut problem.rows, &mut problem.columns].into_iter().flatten();
        result_axes.enumerate().for_each(|(index, axis)| axis.stride.out = result.step(index));
        let problem = (!result.is_empty()).then_some(problem);
        Ok(Dot(Lowering::new(isa, buffers, problem.as_slice())?.into()))
    }

    /// Computes the product. Each slice holds its array as elements of its type, or as their aligned bytes.
    pub fn run(
        &self,
        threads: &Threads,
        lhs: &[impl Pod],
        rhs: &[impl Pod],
        result: &mut [impl Pod],
    ) -> Result<(), Error> {
        self.0.run(threads, [cast_slice(lhs), cast_slice(rhs)], cast_slice_mut(result), None)
    }

    /// As [`Dot::run`], and hands the results, which must be real floats, to `epilogue` as they are finished.
    pub fn run_with_epilogue(
        &self,
        threads: &Threads,
        lhs: &[impl Pod],
        rhs: &[impl Pod],
        result: &mut [impl Pod],
        epilogue: &Epilogue<'_>,
    ) -> Result<(), Error> {
        self.0.run(threads, [cast_slice(lhs), cast_slice(rhs)], cast_slice_mut(result), Some(epilogue))
    }
}
