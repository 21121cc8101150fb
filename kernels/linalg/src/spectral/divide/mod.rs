//! Divide and conquer for the vectors of a real tridiagonal or bidiagonal matrix.
//!
//! The matrix is torn into small blocks, which sweeps solve. Two solved neighbours differ from their union by a matrix
//! of rank one. So the union's values are the roots of a [secular equation](secular), and its vectors are products of
//! matrices, which run far faster than the rotations of sweeps.

mod merge;
mod secular;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use pjrt_cpu_kernels_base::Context;

use super::rotations::Rotated;
use super::sweeps::Diagonals;
use super::unit_roundoff;
use crate::Result;
use crate::matrix::{Matrix, fill_identity};
use crate::scalar::Real;
use crate::view::MatMut;

/// The order of the blocks that sweeps solve.
const LEAF: usize = 24;

/// Whether a matrix is large enough to gain.
pub(super) fn pays(order: usize) -> bool {
    order > 2 * LEAF
}

/// The values, in no order, and for each side a matrix with the vector of each in a column.
pub(super) struct Solution<R, const SIDES: usize> {
    pub values: Vec<f64>,
    pub vectors: [Matrix<R>; SIDES],
}

/// A square on the diagonal of a solution.
struct Block<'a, R, const SIDES: usize> {
    span: Range<usize>,
    /// Where its second half starts, within it.
    middle: usize,
    values: &'a mut [f64],
    vectors: [MatMut<'a, R>; SIDES],
}

type Step<'a, R, const SIDES: usize> = &'a (dyn Fn(Context<'_>, &mut Block<'_, R, SIDES>) -> Result<Option<()>> + Sync);

/// The eigenvalues and eigenvectors of a symmetric matrix, unless the sweeps do not converge.
pub(super) fn eigenvectors<R: Real>(cx: Context<'_>, whole: &Diagonals) -> Result<Option<Solution<R, 1>>> {
    let leaf: Step<R, 1> = &|cx, Block { span, values, vectors: [vectors], .. }| {
        let mut part = whole.part(span.clone());
        // What is torn off is a multiple of a matrix of four ones, up to the sign of those beside the diagonal.
        let torn = |at: Option<usize>| at.and_then(|at| whole.beside.get(at)).map_or(0.0, |entry| entry.abs());
        part.main[0] -= torn(span.start.checked_sub(1));
        part.main[span.len() - 1] -= torn(Some(span.end - 1));
        let mut rotated = Rotated::new(cx, vectors.rb())?;
        let Some(columns) = part.eigenvalues(unit_roundoff::<R>(), &mut rotated) else { return Ok(None) };
        rotated.finish(vectors.rb_mut(), &columns, |_, entry| entry);
        values.copy_from_slice(&part.main);
        Ok(Some(()))
    };
    solve(cx, whole.main.len(), leaf, &|cx, block| {
        merge::symmetric(cx, block, whole.beside[block.span.start + block.middle - 1]).map(Some)
    })
}

/// The singular values and the left and right vectors of an upper bidiagonal matrix, unless the sweeps do not converge.
///
/// Every block but the last leaves its last row to the merge. So its last value is zero, and that right vector is null.
pub(super) fn singular_vectors<R: Real>(cx: Context<'_>, whole: &Diagonals) -> Result<Option<Solution<R, 2>>> {
    let order = whole.main.len();
    let leaf: Step<R, 2> = &|cx, Block { span, values, vectors: [u, v], .. }| {
        let mut part = whole.part(span.clone());
        if span.end < order {
            part.main[span.len() - 1] = 0.0;
        }
        let (mut left, mut right) = (Rotated::new(cx, u.rb())?, Rotated::new(cx, v.rb())?);
        let Some(()) = part.singular_values(unit_roundoff::<R>(), &mut left, &mut right) else { return Ok(None) };
        let columns: Vec<_> = (0..span.len()).collect();
        left.finish(u.rb_mut(), &columns, |_, entry| entry);
        right.finish(v.rb_mut(), &columns, |column, entry| if part.main[column] < 0.0 { -entry } else { entry });
        values.iter_mut().zip(&part.main).for_each(|(value, signed)| *value = signed.abs());
        Ok(Some(()))
    };
    solve(cx, order, leaf, &|cx, block| {
        let row = block.span.start + block.middle - 1;
        merge::bidiagonal(cx, block, [whole.main[row], whole.beside[row]], block.span.end < order).map(Some)
    })
}

/// Solves the leaves, and then merges the blocks of one level after another.
fn solve<R: Real, const SIDES: usize>(
    cx: Context<'_>,
    order: usize,
    leaf: Step<'_, R, SIDES>,
    merge: Step<'_, R, SIDES>,
) -> Result<Option<Solution<R, SIDES>>> {
    let mut matrices = (0..SIDES).map(|_| Matrix::new(order, order)).collect::<Result<Vec<_>>>()?;
    let mut solution = Solution { values: vec![0.0; order], vectors: std::array::from_fn(|_| matrices.remove(0)) };
    solution.vectors.iter_mut().for_each(|vectors| fill_identity(vectors.view_mut()));
    let (leaves, has_failed) = (order.div_ceil(LEAF).next_power_of_two(), AtomicBool::new(false));
    for count in (0..=leaves.ilog2()).rev().map(|level| 1 << level) {
        let (step, mut blocks) = (if count == leaves { leaf } else { merge }, solution.blocks(count));
        // A few large blocks each take all the threads.
        let (outer, inner) = if count < cx.threads.count() { (cx.serial(), cx) } else { (cx, cx.serial()) };
        outer.threads.try_for_each_chunk(&mut blocks, 1, |_, block| {
            step(inner, &mut block[0]).map(|outcome| _ = has_failed.fetch_or(outcome.is_none(), Ordering::Relaxed))
        })?;
        if has_failed.load(Ordering::Relaxed) {
            return Ok(None);
        }
    }
    Ok(Some(solution))
}

impl<R: Real, const SIDES: usize> Solution<R, SIDES> {
    fn blocks(&mut self, count: usize) -> Vec<Block<'_, R, SIDES>> {
        let (order, mut values) = (self.values.len(), &mut self.values[..]);
        let mut rests = self.vectors.each_mut().map(|vectors| Some(vectors.view_mut()));
        let block = |index: usize| {
            let [start, middle, end] = [0, 1, 2].map(|half| (2 * index + half) * order / (2 * count));
            let vectors = rests.each_mut().map(|rest| {
                let (columns, later) = rest.take().expect("it is put back").split_at_col_mut(end - start);
                *rest = Some(later);
                columns.subrows_mut(start, end - start)
            });
            let values = values.split_off_mut(..end - start).expect("the blocks cover the values");
            Block { span: start..end, middle: middle - start, values, vectors }
        };
        (0..count).map(block).collect()
    }
}

impl Diagonals {
    fn part(&self, span: Range<usize>) -> Diagonals {
        Diagonals { main: self.main[span.clone()].to_vec(), beside: self.beside[span.start..span.end - 1].to_vec() }
    }
}
