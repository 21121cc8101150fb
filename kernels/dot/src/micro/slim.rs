//! The microkernel for a tile of rows times a few columns. Its lanes run along the sum, and are added up at the end.

use std::marker::PhantomData;

use super::tile::{Rows, TILE_ROWS};
use super::{load_row, row_addresses};
use crate::simd::{Arithmetic, Native, Register, Routine, Scalar};

/// Up to a register's worth of steps that are consecutive in the left operand.
#[derive(Clone, Copy)]
pub struct Chunk {
    /// The offset within a left row.
    pub lhs: isize,
    /// The offset within a packed column.
    pub rhs: usize,
    pub steps: usize,
}

pub struct Slim {
    pub lhs: *const u8,
    pub rows: *const Rows,
    /// The first packed column. The others follow at the distance of a panel's steps.
    pub rhs: *const u8,
    /// The chunks that fill a register, and those that do not.
    pub chunks: [*const [Chunk]; 2],
    pub out: *mut u8,
    pub accumulate: bool,
}

pub struct SlimKernel<M, const COLUMNS: usize>(PhantomData<M>);

impl<M: Arithmetic, const COLUMNS: usize> Routine for SlimKernel<M, COLUMNS> {
    type Args = Slim;

    #[inline(always)]
    unsafe fn run(args: &Slim) {
        // SAFETY: the caller promises that the rows, the chunks and the results are in bounds.
        unsafe {
            let (rows, mut sums) = (&*args.rows, [[M::Register::zero(); COLUMNS]; TILE_ROWS]);
            let lhs = row_addresses(args.lhs, rows);
            for &chunk in &*args.chunks[0] {
                Self::add_chunk::<false>(&mut sums, lhs, args.rhs, chunk);
            }
            for &chunk in &*args.chunks[1] {
                Self::add_chunk::<true>(&mut sums, lhs, args.rhs, chunk);
            }
            let mut totals = [[M::Scalar::default(); COLUMNS]; TILE_ROWS];
            let (sums, flat_totals) = (sums.as_flattened(), totals.as_flattened_mut());
            for first in (0..sums.len()).step_by(4) {
                let count = (sums.len() - first).min(4);
                let four = [sums[first], sums[first + 1], sums[first + count - 2], sums[first + count - 1]];
                flat_totals[first..][..count].copy_from_slice(&M::totals(four)[..count]);
            }
            for (&offset, mut totals) in rows.out.iter().zip(totals).take(rows.count) {
                let to = args.out.offset(offset).cast::<[M::Scalar; COLUMNS]>();
                if args.accumulate {
                    for (index, total) in totals.iter_mut().enumerate() {
                        *total = (*to)[index].plus(*total);
                    }
                }
                to.write(totals);
            }
        }
    }
}

impl<M: Arithmetic, const COLUMNS: usize> SlimKernel<M, COLUMNS> {
    #[inline(always)]
    unsafe fn add_chunk<const PARTIAL: bool>(
        sums: &mut [[M::Register; COLUMNS]; TILE_ROWS],
        lhs: [*const u8; TILE_ROWS],
        rhs: *const u8,
        chunk: Chunk,
    ) {
        // SAFETY: the caller promises that the chunk is in bounds.
        unsafe {
            let mut right = [M::Register::zero(); COLUMNS];
            for (column, value) in right.iter_mut().enumerate() {
                let from = rhs.add(chunk.rhs + column * M::TILE_VECTORS * M::Register::BYTES);
                // Spare lanes are zero on both sides, for zero times an infinity would be NaN.
                [*value] = load_row::<Native<M>, 1, PARTIAL>(from, chunk.steps);
            }
            for (row, sums) in sums.iter_mut().enumerate() {
                let [left] = load_row::<Native<M>, 1, PARTIAL>(lhs[row].wrapping_offset(chunk.lhs), chunk.steps);
                for (column, sum) in sums.iter_mut().enumerate() {
                    *sum = M::add_product(*sum, left, right[column]);
                }
            }
        }
    }
}
