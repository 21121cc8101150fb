//! Microkernels for a vector times a matrix, which read each element of the matrix once.

use std::marker::PhantomData;

use super::lookahead::Sweep;
use super::{load_row, store_row};
use crate::axes::{Axis, Pointers};
use crate::simd::{Arithmetic, Native, Register, RegisterOf, Routine, Scalar, Source};

/// A weighted sum of matrix rows, whose elements are consecutive.
pub struct RowSum {
    /// The weights, the matrix and the result.
    pub at: Pointers,
    /// The loop over sums that are alike.
    pub repeat: Axis,
    pub weight_offsets: *const [isize],
    pub row_offsets: *const [isize],
    /// Whether each row starts one element after the last, as under a filter that slides along a signal.
    pub slides: bool,
    /// Only narrow elements are fetched ahead. Words take so few instructions that enough loads are in flight anyway.
    pub sweep: Option<Sweep>,
    pub columns: usize,
    pub accumulate: bool,
}

/// The registers in a whole panel of [`RowSum`]: enough to hide the latency of multiply-add.
pub const ROW_SUM_VECTORS: usize = 8;

pub struct RowSumKernel<S>(PhantomData<S>);

impl<S: Source> Routine for RowSumKernel<S> {
    type Args = RowSum;

    #[inline(always)]
    unsafe fn run(args: &RowSum) {
        for index in 0..args.repeat.size {
            // SAFETY: the caller's promise.
            unsafe { Self::sum(args, args.at + args.repeat.stride * index) };
        }
    }
}

impl<S: Source> RowSumKernel<S> {
    #[inline(always)]
    unsafe fn sum(args: &RowSum, at: Pointers) {
        let lanes = RegisterOf::<S>::LANES;
        let mut done = 0;
        // SAFETY: the panels stay within `columns`, and the caller promises the rest.
        unsafe {
            while args.columns - done >= ROW_SUM_VECTORS * lanes {
                Self::panel::<ROW_SUM_VECTORS, 1, false>(args, at, done, lanes);
                done += ROW_SUM_VECTORS * lanes;
            }
            while done < args.columns {
                let width = (args.columns - done).min(4 * lanes);
                let last_lanes = (width - 1) % lanes + 1;
                match width.div_ceil(lanes) {
                    1 => Self::panel::<1, 4, true>(args, at, done, last_lanes),
                    2 => Self::panel::<2, 4, true>(args, at, done, last_lanes),
                    3 => Self::panel::<3, 2, true>(args, at, done, last_lanes),
                    _ => Self::panel::<4, 2, true>(args, at, done, last_lanes),
                }
                done += width;
            }
        }
    }

    /// Sums `N` registers of columns. A narrow panel keeps several `SETS` of sums, which take turns.
    #[inline(always)]
    unsafe fn panel<const N: usize, const SETS: usize, const PARTIAL: bool>(
        args: &RowSum,
        at: Pointers,
        column: usize,
        last_lanes: usize,
    ) {
        // SAFETY: the caller promises that the panel is in bounds.
        unsafe {
            let matrix = at.rhs.wrapping_add(column * S::SIZE);
            let mut sets = [[RegisterOf::<S>::zero(); N]; SETS];
            let (mut weights, mut rows) = (&*args.weight_offsets, &*args.row_offsets);
            if !PARTIAL && args.slides {
                Self::slide::<N, 4>(at, matrix, &mut weights, &mut rows, &mut sets[0]);
                Self::slide::<N, 2>(at, matrix, &mut weights, &mut rows, &mut sets[0]);
            }
            let (weight_turns, last_weights) = weights.as_chunks::<SETS>();
            let (row_turns, last_rows) = rows.as_chunks::<SETS>();
            for (weights, rows) in weight_turns.iter().zip(row_turns) {
                for (set, sums) in sets.iter_mut().enumerate() {
                    let from = matrix.wrapping_offset(rows[set]);
                    if let Some(sweep) = args.sweep.filter(|_| !PARTIAL && S::SIZE < RegisterOf::<S>::WORD) {
                        sweep.fetch(from, column * S::SIZE, N * S::BYTES);
                    }
                    let row = load_row::<S, N, PARTIAL>(from, last_lanes);
                    Self::add_row(sums, at.lhs.wrapping_offset(weights[set]), row);
                }
            }
            let mut sums = sets[0];
            for (&weight, &row) in last_weights.iter().zip(last_rows) {
                let row = load_row::<S, N, PARTIAL>(matrix.wrapping_offset(row), last_lanes);
                Self::add_row(&mut sums, at.lhs.wrapping_offset(weight), row);
            }
            for set in &sets[1..] {
                for (index, sum) in sums.iter_mut().enumerate() {
                    *sum = S::Math::add(*sum, set[index]);
                }
            }
            let to = at.out.add(column * RegisterOf::<S>::WORD);
            store_row::<S::Math, N, PARTIAL>(sums, to, last_lanes, args.accumulate);
        }
    }

    /// Adds, and takes from the lists, as many sliding rows as it can in groups of `SHARE` registers' worth.
    /// Rows that start a whole register apart are made of the same registers, so one load serves `SHARE` rows.
    #[inline(always)]
    unsafe fn slide<const N: usize, const SHARE: usize>(
        at: Pointers,
        matrix: *const u8,
        weights: &mut &[isize],
        rows: &mut &[isize],
        sums: &mut [RegisterOf<S>; N],
    ) {
        let lanes = RegisterOf::<S>::LANES;
        while weights.len() >= SHARE * lanes {
            for (first, &row) in rows[..lanes].iter().enumerate() {
                // SAFETY: every load is part of one of the rows, which the caller promises to be in bounds.
                unsafe {
                    let mut shared = [RegisterOf::<S>::zero(); SHARE];
                    for (index, weight) in shared.iter_mut().enumerate() {
                        *weight = RegisterOf::<S>::splat(at.lhs.wrapping_offset(weights[first + index * lanes]));
                    }
                    for (index, sum) in sums.iter_mut().enumerate() {
                        for (later, &weight) in shared.iter().enumerate() {
                            let value = S::load(matrix.wrapping_offset(row).add((index + later) * S::BYTES));
                            *sum = S::Math::add_product(*sum, weight, value);
                        }
                    }
                }
            }
            (*weights, *rows) = (&weights[SHARE * lanes..], &rows[SHARE * lanes..]);
        }
    }

    #[inline(always)]
    unsafe fn add_row<const N: usize>(sums: &mut [RegisterOf<S>; N], weight: *const u8, row: [RegisterOf<S>; N]) {
        // SAFETY: the caller promises that the weight is in bounds.
        unsafe {
            let weight = RegisterOf::<S>::splat(weight);
            for (index, sum) in sums.iter_mut().enumerate() {
                *sum = S::Math::add_product(*sum, weight, row[index]);
            }
        }
    }
}

/// Inner products of a vector of consecutive elements with matrix columns, which are made of runs of such.
pub struct InnerProducts {
    pub vector: *const u8,
    pub matrix: *const u8,
    pub column_step: isize,
    pub columns: usize,
    /// The offset within a column and the length of each run.
    pub runs: *const [(isize, usize)],
    /// As in [`RowSum`].
    pub sweep: Option<Sweep>,
    pub out: *mut u8,
    pub accumulate: bool,
}

/// The columns that [`InnerProducts`] reads side by side, or twice as many if they are short.
pub const INNER_COLUMNS: usize = 4;

pub struct InnerProductsKernel<S>(PhantomData<S>);

type ScalarOf<S> = <<S as Source>::Math as Arithmetic>::Scalar;

impl<S: Source> Routine for InnerProductsKernel<S> {
    type Args = InnerProducts;

    #[inline(always)]
    unsafe fn run(args: &InnerProducts) {
        // SAFETY: the columns are in range, and the caller promises the rest.
        unsafe {
            // Short columns gain by sharing the loop's upkeep. Long ones stream better if fewer are read at once.
            let is_short = matches!(*args.runs, [(_, len)] if len <= 8 * RegisterOf::<S>::LANES);
            let paired = if is_short { args.columns - args.columns % (2 * INNER_COLUMNS) } else { 0 };
            for column in (0..paired).step_by(2 * INNER_COLUMNS) {
                let [a, b, c, d, e, f, g, h] = Self::sums::<{ 2 * INNER_COLUMNS }, 1>(args, column);
                Self::store(args, column, S::Math::totals([a, b, c, d]));
                Self::store(args, column + INNER_COLUMNS, S::Math::totals([e, f, g, h]));
            }
            let grouped = args.columns - args.columns % INNER_COLUMNS;
            for column in (paired..grouped).step_by(INNER_COLUMNS) {
                Self::store(args, column, S::Math::totals(Self::sums::<INNER_COLUMNS, 2>(args, column)));
            }
            for column in grouped..args.columns {
                let [sum] = Self::sums::<1, 4>(args, column);
                Self::store(args, column, [S::Math::totals([sum; 4])[0]]);
            }
        }
    }
}

impl<S: Source> InnerProductsKernel<S> {
    /// For each of `COLUMNS` columns, a register whose lanes add up to its inner product.
    #[inline(always)]
    unsafe fn sums<const COLUMNS: usize, const SETS: usize>(
        args: &InnerProducts,
        column: usize,
    ) -> [RegisterOf<S>; COLUMNS] {
        let lanes = RegisterOf::<S>::LANES;
        let (first, mut vector) = (args.matrix.wrapping_offset(column as isize * args.column_step), args.vector);
        // SAFETY: the steps stay within their runs, and the caller promises the rest.
        unsafe {
            let mut sets = [[RegisterOf::<S>::zero(); COLUMNS]; SETS];
            for &(offset, len) in &*args.runs {
                let (at, mut done) = ((vector, first.wrapping_offset(offset)), 0);
                while len - done >= SETS * lanes {
                    if let Some(sweep) = args.sweep.filter(|_| S::SIZE < RegisterOf::<S>::WORD) {
                        for index in 0..COLUMNS as isize {
                            let from = at.1.wrapping_offset(index * args.column_step).wrapping_add(done * S::SIZE);
                            sweep.fetch(from, done * S::SIZE, SETS * S::BYTES);
                        }
                    }
                    for sums in &mut sets {
                        Self::step::<COLUMNS, false>(args, at, done, lanes, sums);
                        done += lanes;
                    }
                }
                while done < len {
                    Self::step::<COLUMNS, true>(args, at, done, lanes.min(len - done), &mut sets[0]);
                    done += lanes;
                }
                vector = vector.wrapping_add(len * RegisterOf::<S>::WORD);
            }
            let mut sums = sets[0];
            for set in &sets[1..] {
                for (index, sum) in sums.iter_mut().enumerate() {
                    *sum = S::Math::add(*sum, set[index]);
                }
            }
            sums
        }
    }

    #[inline(always)]
    unsafe fn step<const COLUMNS: usize, const PARTIAL: bool>(
        args: &InnerProducts,
        (vector, matrix): (*const u8, *const u8),
        done: usize,
        lanes: usize,
        sums: &mut [RegisterOf<S>; COLUMNS],
    ) {
        // SAFETY: the caller promises that `lanes` elements from `done` on are in bounds.
        unsafe {
            let [left] = load_row::<Native<S::Math>, 1, PARTIAL>(vector.add(done * RegisterOf::<S>::WORD), lanes);
            for (index, sum) in sums.iter_mut().enumerate() {
                let from = matrix.offset(index as isize * args.column_step).add(done * S::SIZE);
                *sum = S::Math::add_product(*sum, left, load_row::<S, 1, PARTIAL>(from, lanes)[0]);
            }
        }
    }

    #[inline(always)]
    unsafe fn store<const COLUMNS: usize>(args: &InnerProducts, column: usize, mut totals: [ScalarOf<S>; COLUMNS]) {
        // SAFETY: the caller promises that the results are in bounds.
        unsafe {
            let to = args.out.cast::<ScalarOf<S>>().add(column).cast::<[ScalarOf<S>; COLUMNS]>();
            if args.accumulate {
                for (index, total) in totals.iter_mut().enumerate() {
                    *total = (*to)[index].plus(*total);
                }
            }
            to.write(totals);
        }
    }
}
