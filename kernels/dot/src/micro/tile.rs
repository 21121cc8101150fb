//! The matrix microkernel: a few rows times panels of columns, summed in registers.
//!
//! A tile has six rows. Two registers a row fill the sixteen of AVX2, and four fill the thirty-two of
//! AVX-512 and Neon. Left elements are found through a table of offsets, which costs no more than a
//! stride does, and lets a convolution read its image in place.

use std::marker::PhantomData;
use std::ops::Range;

use super::{CACHE_LINE, Kernel, Kernels, load_row, row_addresses, store_row};
use crate::axes::{Axis, Offsets, Pointers};
use crate::simd::{Arithmetic, Native, Register, Routine, prefetch};

pub const TILE_ROWS: usize = 6;
/// How many steps ahead the right operand is prefetched.
const PREFETCH_STEPS: isize = 8;

/// The offsets of up to six rows of the left operand and the result. Spare left entries repeat a real row.
#[derive(Clone, Copy, Default)]
pub struct Rows {
    pub count: usize,
    pub lhs: [isize; TILE_ROWS],
    pub out: [isize; TILE_ROWS],
}

impl Rows {
    pub fn even(count: usize, stride: Offsets) -> Rows {
        let offsets = |step: isize| std::array::from_fn(|row| if row < count { row as isize * step } else { 0 });
        Rows { count, lhs: offsets(stride.lhs), out: offsets(stride.out) }
    }
}

/// A block of the right operand, cut into panels as wide as a tile.
pub struct Panels {
    pub start: *const u8,
    pub depth_step: isize,
    pub panel_step: isize,
    /// The columns of the result that it gives.
    pub columns: Range<usize>,
    pub accumulate: bool,
}

pub struct Tile {
    lhs: *const u8,
    out: *mut u8,
    rows: *const Rows,
    /// The loop over tiles that are alike.
    repeat: Axis,
    /// The offset within a left row of each step of the sum.
    lhs_depth: *const [isize],
    /// From a left row to the one that the next call reads, unless that and the result are in cache.
    lhs_ahead: Option<isize>,
    rhs: *const u8,
    rhs_depth_step: isize,
    rhs_panel_step: isize,
    panels: usize,
    /// The lanes in use in a partial panel's last register.
    last_lanes: usize,
    accumulate: bool,
}

/// The calls that take a tile across a block: one for the whole panels, and one for a last, narrower panel.
pub struct TileCalls {
    tile: Tile,
    whole: Option<Stretch>,
    rest: Option<Stretch>,
}

struct Stretch {
    /// Indexed by pairs of rows less one.
    kernels: &'static [Kernel<Tile>; 3],
    rhs: *const u8,
    out_offset: usize,
    panels: usize,
}

impl TileCalls {
    #[inline(always)]
    pub fn new(kernels: &'static Kernels, panels: &Panels, lhs_depth: &[isize], lhs_ahead: Option<isize>) -> TileCalls {
        // Widths are powers of two, and a division would show in the time of a small product.
        let (width, lanes) = (kernels.panel_width(), kernels.lanes);
        let (whole, rest) = (panels.columns.len() >> width.trailing_zeros(), panels.columns.len() & (width - 1));
        let stretch = |first: usize, count: usize, columns: usize| Stretch {
            kernels: &kernels.tile[(columns - 1) >> lanes.trailing_zeros()][usize::from(columns & (lanes - 1) > 0)],
            rhs: panels.start.wrapping_offset(first as isize * panels.panel_step),
            out_offset: (panels.columns.start + first * width) * kernels.word(),
            panels: count,
        };
        let tile = Tile {
            lhs: std::ptr::null(),
            out: std::ptr::null_mut(),
            rows: std::ptr::null(),
            repeat: Axis::ONCE,
            lhs_depth,
            lhs_ahead,
            rhs: panels.start,
            rhs_depth_step: panels.depth_step,
            rhs_panel_step: panels.panel_step,
            panels: 0,
            last_lanes: rest & (lanes - 1),
            accumulate: panels.accumulate,
        };
        TileCalls {
            tile,
            whole: (whole > 0).then(|| stretch(0, whole, width)),
            rest: (rest > 0).then(|| stretch(whole, 1, rest)),
        }
    }

    /// How many tiles one call should take. Two stretches take turns, while the left rows are in cache.
    #[inline(always)]
    pub fn most_repeats(&self) -> usize {
        if self.whole.is_some() && self.rest.is_some() { 2 } else { usize::MAX }
    }

    /// Requires what a microkernel does, and that the depth given to `new` is still alive.
    #[inline(always)]
    pub unsafe fn multiply(&mut self, lhs: *const u8, out: *mut u8, rows: &Rows, repeat: Axis) {
        let tile = &mut self.tile;
        (tile.lhs, tile.rows, tile.repeat) = (lhs, rows, repeat);
        let mut call = |stretch: &Option<Stretch>| {
            if let Some(stretch) = stretch {
                (tile.rhs, tile.out, tile.panels) = (stretch.rhs, out.wrapping_add(stretch.out_offset), stretch.panels);
                // SAFETY: the caller's promise.
                unsafe { stretch.kernels[(rows.count - 1) / 2](tile) };
            }
        };
        call(&self.whole);
        call(&self.rest);
    }
}

pub struct TileKernel<M, const ROWS: usize, const N: usize, const PARTIAL: bool>(PhantomData<M>);

impl<M: Arithmetic, const ROWS: usize, const N: usize, const PARTIAL: bool> Routine
    for TileKernel<M, ROWS, N, PARTIAL>
{
    type Args = Tile;

    #[inline(always)]
    unsafe fn run(tile: &Tile) {
        let panel_bytes = N * M::Register::BYTES;
        // SAFETY: the caller promises that the tile is in bounds.
        unsafe {
            let rows = &*tile.rows;
            let mut at = Pointers { lhs: tile.lhs, rhs: tile.rhs, out: tile.out };
            for _ in 0..tile.repeat.size {
                for panel in 0..tile.panels {
                    let out = at.out.add(panel * panel_bytes);
                    if let Some(ahead) = tile.lhs_ahead {
                        let next = at.lhs.wrapping_offset(ahead).wrapping_add(panel * panel_bytes);
                        for row in 0..ROWS {
                            for line in 0..panel_bytes.div_ceil(CACHE_LINE) {
                                prefetch(out.wrapping_offset(rows.out[row]).wrapping_add(line * CACHE_LINE));
                                prefetch(next.wrapping_offset(rows.lhs[row]).wrapping_add(line * CACHE_LINE));
                            }
                        }
                    }
                    let rhs = at.rhs.wrapping_offset(panel as isize * tile.rhs_panel_step);
                    let sums = Self::multiply(tile, row_addresses(at.lhs, rows), rhs);
                    if tile.accumulate {
                        Self::store::<true>(tile, rows, &sums, out);
                    } else {
                        Self::store::<false>(tile, rows, &sums, out);
                    }
                }
                at = at + tile.repeat.stride;
            }
        }
    }
}

impl<M: Arithmetic, const ROWS: usize, const N: usize, const PARTIAL: bool> TileKernel<M, ROWS, N, PARTIAL> {
    #[inline(always)]
    unsafe fn store<const ACCUMULATE: bool>(tile: &Tile, rows: &Rows, sums: &[[M::Register; N]; ROWS], out: *mut u8) {
        for (row, &sums) in sums.iter().enumerate() {
            // Only the last row can be spare, for there is a kernel for each even count.
            if row + 1 < ROWS || rows.count == ROWS {
                // SAFETY: the caller promises that the tile is in bounds.
                unsafe { store_row::<M, N, PARTIAL>(sums, out.offset(rows.out[row]), tile.last_lanes, ACCUMULATE) };
            }
        }
    }

    #[inline(always)]
    unsafe fn multiply(tile: &Tile, lhs: [*const u8; ROWS], mut rhs: *const u8) -> [[M::Register; N]; ROWS] {
        // SAFETY: the caller promises that the tile is in bounds.
        unsafe {
            let mut sums = [[M::Register::zero(); N]; ROWS];
            for &offset in &*tile.lhs_depth {
                for line in 0..N * M::Register::BYTES / CACHE_LINE {
                    prefetch(rhs.wrapping_offset(PREFETCH_STEPS * tile.rhs_depth_step).wrapping_add(line * CACHE_LINE));
                }
                let right = load_row::<Native<M>, N, PARTIAL>(rhs, tile.last_lanes);
                for (row, sums) in sums.iter_mut().enumerate() {
                    let left = M::Register::splat(lhs[row].wrapping_offset(offset));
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
