//! The microkernel whose lanes are independent products, as a depthwise convolution's channels are.

use std::marker::PhantomData;

use super::tile::Rows;
use super::{load_row, store_row};
use crate::simd::{Arithmetic, Native, Register, Routine};

pub struct Lanewise {
    pub rows: Rows,
    pub lhs_depth: *const [isize],
    pub rhs: *const u8,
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
            let mut sums = [[M::Register::zero(); N]; ROWS];
            for (&lhs_offset, &rhs_offset) in (*args.lhs_depth).iter().zip(&*args.rhs_depth) {
                let (lhs_offset, rhs_offset) = (lhs_offset + start as isize, rhs_offset + start as isize);
                let right = load_row::<Native<M>, N, PARTIAL>(args.rhs.wrapping_offset(rhs_offset), last_lanes);
                for (row, sums) in sums.iter_mut().enumerate() {
                    let from = args.rows.lhs[row].wrapping_offset(lhs_offset);
                    let left = load_row::<Native<M>, N, PARTIAL>(from, last_lanes);
                    for (index, sum) in sums.iter_mut().enumerate() {
                        *sum = M::add_product(*sum, left[index], right[index]);
                    }
                }
            }
            for (row, &sums) in sums.iter().enumerate() {
                if row + 1 < ROWS || args.rows.count == ROWS {
                    store_row::<M, N, PARTIAL>(sums, args.rows.out[row].add(start), last_lanes, args.accumulate);
                }
            }
        }
    }
}
