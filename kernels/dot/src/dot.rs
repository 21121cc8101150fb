//! General dot products.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use pjrt_cpu_kernels_base::{Isa, Target, Threads};

use crate::axes::Axis;
use crate::contraction::Lowering;
use crate::error::require;
use crate::finish::Ending;
use crate::layout::Buffer;
use crate::pieces::{Dimension, Plan, Whole};
use crate::problem::Problem;
use crate::{Epilogue, Error, Finish, Layout};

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
pub struct Dot {
    isa: Isa,
    buffers: [Buffer; 3],
    plan: Plan,
}

impl Dot {
    /// Plans a product for a machine, or for this one with instructions no wider than an `Isa`.
    pub fn new(
        target: impl Into<Target>,
        lhs: &Layout,
        rhs: &Layout,
        result: &Layout,
        dimensions: &DotDimensions,
    ) -> Result<Dot, Error> {
        let target = target.into();
        let buffers = buffers([lhs, rhs, result])?;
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
        let plan =
            Plan::new([lhs, rhs, result], buffers, &kinds.concat(), &|arrays| plan_whole(target, arrays, &kinds))?;
        Ok(Dot { isa: target.isa, buffers, plan })
    }

    /// Computes the product. Each slice holds its array as elements of its type, or as their aligned bytes.
    pub fn run(
        &self,
        threads: &Threads,
        lhs: &[impl Pod],
        rhs: &[impl Pod],
        result: &mut [impl Pod],
    ) -> Result<(), Error> {
        self.run_bytes(threads, [cast_slice(lhs), cast_slice(rhs)], cast_slice_mut(result), None)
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
        self.run_bytes(
            threads,
            [cast_slice(lhs), cast_slice(rhs)],
            cast_slice_mut(result),
            Some(&Ending { epilogue, finish: None }),
        )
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
        let result = cast_slice_mut(result);
        finish.end(self.isa, self.buffers[2], |ending| {
            self.run_bytes(threads, [cast_slice(lhs), cast_slice(rhs)], result, Some(ending))
        })
    }

    fn run_bytes(
        &self,
        threads: &Threads,
        operands: [&[u8]; 2],
        result: &mut [u8],
        ending: Option<&Ending<'_>>,
    ) -> Result<(), Error> {
        self.buffers[0].check("left operand", operands[0])?;
        self.buffers[1].check("right operand", operands[1])?;
        self.buffers[2].check("result", result)?;
        self.plan.run(threads, operands, result, ending)
    }
}

fn buffers([lhs, rhs, result]: [&Layout; 3]) -> Result<[Buffer; 3], Error> {
    Ok([lhs.buffer("left operand")?, rhs.buffer("right operand")?, result.result_buffer()?])
}

/// `kinds` holds the dimensions of the batch, the rows, the columns and the sum.
fn plan_whole(target: Target, arrays: &[Layout; 3], kinds: &[Vec<Dimension>; 4]) -> Result<Whole, Error> {
    let axis = |places: &Dimension| {
        let size = (0..3).find_map(|array| Some(arrays[array].sizes[places[array]?])).unwrap_or(1);
        let [lhs, rhs, out] = [0, 1, 2].map(|array| places[array].map_or(0, |axis| arrays[array].step(axis)));
        Axis::new(size, lhs, rhs, out)
    };
    let [batch, rows, columns, depth] = kinds.each_ref().map(|kind| kind.iter().map(axis).collect());
    let depth = if arrays[0].is_empty() { vec![Axis::new(0, 0, 0, 0)] } else { depth };
    let problem = (!arrays[2].is_empty()).then(|| Problem { batch, rows, columns, depth, ..Problem::default() });
    let lowering = Lowering::new(target, buffers(arrays.each_ref())?, problem.as_slice())?;
    Ok(Whole { padding: None, contraction: lowering.into() })
}
