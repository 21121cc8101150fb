//! The microkernel whose lanes are independent products, as a depthwise convolution's channels are.

use std::marker::PhantomData;

use super::tile::Rows;
use super::{CACHE_LINE, load_row, row_addresses, store_row};
use crate::axes::{Offsets, Pointers};
use crate::simd::{Arithmetic, Native, Register, Routine, prefetch};

pub struct Lanewise {
    pub at: Pointers,
    pub rows: *const Rows,
    /// From a left row to memory that the next call will be the first to read, and likewise in the result.
    pub ahead: Offsets,
    pub lhs_depth: *const [isize],

    pub rhs_depth: *const [isize],
    /// The length of every row.
    pub lanes: usize,
    pub accumulate: bool,
}

pub struct LanewiseKernel<M, const ROWS: usize>(PhantomData<M>);

impl<M: Arithmetic, const ROWS: usize> Routine for LanewiseKernel<M, ROWS> {
    type Args = Lanewise;

    #[inline(always)]
    unsafe fn run(args: &Lanewise) {
        let width = M::Register::LANES;
        let mut done = 0;
        // SAFETY: the panels stay within `lanes`, and the caller promises the rest.
        unsafe {
            while args.lanes - done >= 2 * width {
                Self::panel::<2, false>(args, done * M::Register::WORD, width);
                done += 2 * width;
            }
            while done < args.lanes {
                Self::panel::<1, true>(args, done * M::Register::WORD, width.min(args.lanes - done));
                done += width;
            }
        }
    }
}

impl<M: Arithmetic, const ROWS: usize> LanewiseKernel<M, ROWS> {
    #[inline(always)]
    unsafe fn panel<const N: usize, const PARTIAL: bool>(args: &Lanewise, start: usize, last_lanes: usize) {
        // SAFETY: the caller promises that the panel is in bounds.
        unsafe {
            let (rows, start) = (&*args.rows, start as isize);
            let at = args.at + Offsets { lhs: start, rhs: start, out: start };
            let (lhs, next) = (row_addresses::<ROWS>(at.lhs, rows), at + args.ahead);
            for row in 0..ROWS {
                for line in 0..N * M::Register::BYTES / CACHE_LINE {
                    prefetch(next.lhs.wrapping_offset(rows.lhs[row]).wrapping_add(line * CACHE_LINE));
                    prefetch(next.out.wrapping_offset(rows.out[row]).wrapping_add(line * CACHE_LINE));
                }
            }
            let mut sums = [[M::Register::zero(); N]; ROWS];
            for (&lhs_offset, &rhs_offset) in (*args.lhs_depth).iter().zip(&*args.rhs_depth) {
                let right = load_row::<Native<M>, N, PARTIAL>(at.rhs.wrapping_offset(rhs_offset), last_lanes);
                for (row, sums) in sums.iter_mut().enumerate() {
                    let from = lhs[row].wrapping_offset(lhs_offset);
                    let left = load_row::<Native<M>, N, PARTIAL>(from, last_lanes);
                    for (index, sum) in sums.iter_mut().enumerate() {
                        *sum = M::add_product(*sum, left[index], right[index]);
                    }
                }
            }
            for (row, &sums) in sums.iter().enumerate() {
                if row + 1 < ROWS || rows.count == ROWS {
                    store_row::<M, N, PARTIAL>(sums, at.out.offset(rows.out[row]), last_lanes, args.accumulate);
                }
            }
        }
    }
}
