//! The matrix microkernel: a few rows times panels of columns, summed in registers.
//!
//! A tile has six rows. Two registers a row fill the sixteen of AVX2, and four fill the thirty-two of
//! AVX-512 and Neon. Left elements are found through a table of offsets, which costs no more than a
//! stride does, and lets a convolution read its image in place.

use std::marker::PhantomData;

use super::{load_row, store_row};
use crate::simd::{Arithmetic, Native, Register, Routine, prefetch};

pub const TILE_ROWS: usize = 6;
const CACHE_LINE: usize = 64;

/// Up to six rows of the left operand and the result. Spare left entries repeat a real row.
#[derive(Clone, Copy)]
pub struct Rows {
    pub count: usize,
    pub lhs: [*const u8; TILE_ROWS],
    pub out: [*mut u8; TILE_ROWS],
}

pub struct Tile {
    pub rows: Rows,
    /// The offset within a left row of each step of the sum.
    pub lhs_depth: *const [isize],
    /// From a left row to the one that the next call reads.
    pub lhs_ahead: isize,
    pub rhs: *const u8,
    pub rhs_depth_step: isize,
    pub rhs_panel_step: isize,
    /// How far ahead to prefetch the right operand.
    pub rhs_ahead: isize,
    /// The offset of the first panel within a result row.
    pub out_start: usize,
    pub panels: usize,
    /// The lanes in use in a partial panel's last register.
    pub last_lanes: usize,
    pub accumulate: bool,
}

pub struct TileKernel<M, const ROWS: usize, const N: usize, const PARTIAL: bool>(PhantomData<M>);

impl<M: Arithmetic, const ROWS: usize, const N: usize, const PARTIAL: bool> Routine
    for TileKernel<M, ROWS, N, PARTIAL>
{
    type Args = Tile;

    #[inline(always)]
    unsafe fn run(tile: &Tile) {
        let panel_bytes = N * M::Register::BYTES;
        for panel in 0..tile.panels {
            let out_offset = tile.out_start + panel * panel_bytes;
            for row in 0..ROWS {
                for line in 0..panel_bytes.div_ceil(CACHE_LINE) {
                    prefetch(tile.rows.out[row].wrapping_add(out_offset + line * CACHE_LINE));
                    let next = tile.rows.lhs[row].wrapping_offset(tile.lhs_ahead);
                    prefetch(next.wrapping_add(panel * panel_bytes + line * CACHE_LINE));
                }
            }
            // SAFETY: the caller promises that the tile is in bounds.
            unsafe {
                let sums = Self::multiply(tile, tile.rhs.wrapping_offset(panel as isize * tile.rhs_panel_step));
                for (row, &sums) in sums.iter().enumerate() {
                    // Only the last row can be spare, for there is a kernel for each even count.
                    if row + 1 < ROWS || tile.rows.count == ROWS {
                        let to = tile.rows.out[row].add(out_offset);
                        store_row::<M, N, PARTIAL>(sums, to, tile.last_lanes, tile.accumulate);
                    }
                }
            }
        }
    }
}

impl<M: Arithmetic, const ROWS: usize, const N: usize, const PARTIAL: bool> TileKernel<M, ROWS, N, PARTIAL> {
    #[inline(always)]
    unsafe fn multiply(tile: &Tile, mut rhs: *const u8) -> [[M::Register; N]; ROWS] {
        // SAFETY: the caller promises that the tile is in bounds.
        unsafe {
            let mut sums = [[M::Register::zero(); N]; ROWS];
            for &offset in &*tile.lhs_depth {
                for line in 0..N * M::Register::BYTES / CACHE_LINE {
                    prefetch(rhs.wrapping_offset(tile.rhs_ahead).wrapping_add(line * CACHE_LINE));
                }
                let right = load_row::<Native<M>, N, PARTIAL>(rhs, tile.last_lanes);
                for (row, sums) in sums.iter_mut().enumerate() {
                    let left = M::Register::splat(tile.rows.lhs[row].wrapping_offset(offset));
                    for (index, sum) in sums.iter_mut().enumerate() {
                        *sum = M::add_product(*sum, left, right[index]);
                    }
                }
                rhs = rhs.wrapping_offset(tile.rhs_depth_step);
            }
            sums
        }
    }
}
