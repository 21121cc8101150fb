//! General dot products.

use bytemuck::Pod;
use pjrt_cpu_kernels_base::{Target, Threads};

use crate::axes::Axis;
use crate::contraction::Lowering;
use crate::error::require;
use crate::layout::Buffer;
use crate::operation::Operation;
use crate::pieces::{Dimension, Plan, Whole};
use crate::problem::Problem;
use crate::{Conjugate, Epilogue, Error, Finish, Layout, Packing};

const NAMES: [&str; 3] = ["left operand", "right operand", "result"];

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
pub struct Dot(Operation);

impl Dot {
    /// Plans a product for a machine, or for this one with instructions no wider than an `Isa`.
    pub fn new(
        target: impl Into<Target>,
        lhs: &Layout,
        rhs: &Layout,
        result: &Layout,
        dimensions: &DotDimensions,
    ) -> Result<Dot, Error> {
        let arrays = [lhs, rhs, result];
        Product::new(target.into(), arrays, dimensions, Conjugate::Neither)?.plan(arrays).map(Dot)
    }

    /// As [`Dot::new`], for a right operand that stays the same in many runs. If the plan has a [`Dot::packing`], its runs
    /// take that operand packed.
    pub fn for_weights(
        target: impl Into<Target>,
        lhs: &Layout,
        rhs: &Layout,
        result: &Layout,
        dimensions: &DotDimensions,
    ) -> Result<Dot, Error> {
        let (target, arrays) = (target.into(), [lhs, rhs, result]);
        let product = Product::new(target, arrays, dimensions, Conjugate::Neither)?;
        let mut operation = product.plan(arrays)?;
        if let ([], &[[_, Some(columns), _]]) = (dimensions.batch[1], &product.kinds[2][..])
            && let Some((packing, panel)) = Packing::new(target, rhs, columns, lhs.order_of(dimensions.contracting))
            && let Some(problem) = product.problem([lhs, &panel, result])
            && let Some(lowering) = Lowering::paneled(target, operation.buffers, &packing, &[problem])
        {
            operation.prefer_packed(packing, lowering.into());
        }
        Ok(Dot(operation))
    }

    /// How the right operand must be packed, if at all.
    pub fn packing(&self) -> Option<&Packing> {
        self.0.packing.as_ref()
    }

    /// Computes the product. Each slice holds its array as elements of its type, or as their aligned bytes.
    pub fn run(
        &self,
        threads: &Threads,
        lhs: &[impl Pod],
        rhs: &[impl Pod],
        result: &mut [impl Pod],
    ) -> Result<(), Error> {
        self.0.run(threads, (lhs, rhs), result, None)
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
        self.0.run(threads, (lhs, rhs), result, Some(epilogue))
    }

    /// As [`Dot::run`], and finishes the results, where it can while they are still in registers.
    pub fn run_and_finish(
        &self,
        threads: &Threads,
        lhs: &[impl Pod],
        rhs: &[impl Pod],
        result: &mut [impl Pod],
        finish: Finish<'_>,
    ) -> Result<(), Error> {
        self.0.run_and_finish(threads, (lhs, rhs), result, finish)
    }
}

fn buffers([lhs, rhs, result]: [&Layout; 3]) -> Result<[Buffer; 3], Error> {
    Ok([lhs.buffer(NAMES[0])?, rhs.buffer(NAMES[1])?, result.result_buffer()?])
}

/// A dot whose dimensions have been checked.
pub(crate) struct Product {
    target: Target,
    /// The dimensions of the batch, the rows, the columns and the sum.
    kinds: [Vec<Dimension>; 4],
    conjugate: Conjugate,
}

impl Product {
    pub fn new(
        target: Target,
        arrays @ [lhs, rhs, result]: [&Layout; 3],
        dimensions: &DotDimensions,
        conjugate: Conjugate,
    ) -> Result<Product, Error> {
        buffers(arrays)?;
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

        let paired = |[left, right]: [&[usize]; 2]| -> Vec<Dimension> {
            left.iter().zip(right).map(|(&left, &right)| [Some(left), Some(right), None]).collect()
        };
        let rows = lhs_free.iter().map(|&axis| [Some(axis), None, None]).collect();
        let columns = rhs_free.iter().map(|&axis| [None, Some(axis), None]).collect();
        let mut kinds = [paired(batch), rows, columns, paired(contracting)];
        kinds[..3].iter_mut().flatten().enumerate().for_each(|(axis, dimension)| dimension[2] = Some(axis));
        Ok(Product { target, kinds, conjugate })
    }

    pub fn plan(&self, arrays: [&Layout; 3]) -> Result<Operation, Error> {
        let planner = |parts: &[Layout; 3]| {
            let parts = parts.each_ref();
            Lowering::new(self.target, buffers(parts)?, self.problem(parts).as_slice(), self.conjugate).map(Whole::from)
        };
        let buffers = buffers(arrays)?;
        let plan = Plan::new(arrays, buffers, &self.kinds.concat(), &planner)?;
        Ok(Operation { isa: self.target.isa, names: NAMES, buffers, plan, packing: None })
    }

    /// `None` if there are no results.
    pub fn problem(&self, arrays: [&Layout; 3]) -> Option<Problem> {
        let axis = |places: &Dimension| {
            let size = (0..3).find_map(|array| Some(arrays[array].sizes[places[array]?])).unwrap_or(1);
            let [lhs, rhs, out] = [0, 1, 2].map(|array| places[array].map_or(0, |axis| arrays[array].step(axis)));
            Axis::new(size, lhs, rhs, out)
        };
        let [batch, rows, columns, depth] = self.kinds.each_ref().map(|kind| kind.iter().map(axis).collect());
        let depth = if arrays[0].is_empty() { vec![Axis::new(0, 0, 0, 0)] } else { depth };
        (!arrays[2].is_empty()).then(|| Problem { batch, rows, columns, depth, ..Problem::default() })
    }
}
