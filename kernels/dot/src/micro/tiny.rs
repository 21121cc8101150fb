//! The microkernel for many products whose right operand is at most 4 × 4.

use std::marker::PhantomData;

use crate::axes::{Axis, Pointers};
use crate::simd::{Arithmetic, Routine, Scalar};

pub const TINY_LIMIT: usize = 4;

pub struct Tiny {
    pub at: Pointers,
    pub batch: Axis,
    pub rows: Axis,
    pub lhs_depth: [isize; TINY_LIMIT],
    pub rhs_depth: [isize; TINY_LIMIT],
    pub rhs_column_step: isize,
}

pub struct TinyKernel<M, const DEPTH: usize, const COLUMNS: usize>(PhantomData<M>);

impl<M: Arithmetic, const DEPTH: usize, const COLUMNS: usize> Routine for TinyKernel<M, DEPTH, COLUMNS> {
    type Args = Tiny;

    #[inline(always)]
    unsafe fn run(args: &Tiny) {
        let mut matrix = args.at;
        for _ in 0..args.batch.size {
            // SAFETY: the caller promises that each product is in bounds.
            unsafe {
                let right = Self::load_right(args, matrix.rhs);
                let mut row = matrix;
                for _ in 0..args.rows.size {
                    let mut sums = [M::Scalar::default(); COLUMNS];
                    for (step, right) in right.iter().enumerate() {
                        let left = row.lhs.wrapping_offset(args.lhs_depth[step]).cast::<M::Scalar>().read();
                        for (column, sum) in sums.iter_mut().enumerate() {
                            *sum = sum.plus_product(left, right[column], M::FUSED);
                        }
                    }
                    row.out.cast::<[M::Scalar; COLUMNS]>().write(sums);
                    row = row + args.rows.stride;
                }
            }
            matrix = matrix + args.batch.stride;
        }
    }
}

impl<M: Arithmetic, const DEPTH: usize, const COLUMNS: usize> TinyKernel<M, DEPTH, COLUMNS> {
    #[inline(always)]
    unsafe fn load_right(args: &Tiny, rhs: *const u8) -> [[M::Scalar; COLUMNS]; DEPTH] {
        let mut right = [[M::Scalar::default(); COLUMNS]; DEPTH];
        for (step, row) in right.iter_mut().enumerate() {
            let from = rhs.wrapping_offset(args.rhs_depth[step]);
            // SAFETY: the caller promises that the matrix is in bounds.
            unsafe {
                if args.rhs_column_step == size_of::<M::Scalar>() as isize {
                    *row = from.cast::<[M::Scalar; COLUMNS]>().read();
                } else {
                    for (column, value) in row.iter_mut().enumerate() {
                        *value = from.offset(column as isize * args.rhs_column_step).cast::<M::Scalar>().read();
                    }
                }
            }
        }
        right
    }
}
