//! The matrix microkernel: a few rows times panels of columns, summed in registers.
//!
//! A tile has six rows. Two registers a row fill the sixteen of AVX2, and four fill the thirty-two of
//! AVX-512 and Neon. Left elements are found through a table of offsets, which costs no more than a
//! stride does, and lets a convolution read its image in place.

use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::Range;

use super::lookahead::{Lookahead, TURN_STEPS};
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
    /// The bytes of that row that each panel asks for.
    lhs_share: usize,
    /// Taken on by the kernel for whole tiles.
    lookahead: Cell<Lookahead>,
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
        let (row_bytes, panel_bytes) = (lhs_depth.len() * kernels.word(), width * kernels.word());
        let is_short = lhs_ahead.is_some_and(|ahead| ahead != 0) && whole > 1 && whole * panel_bytes < row_bytes;
        let lhs_share =
            if is_short { (row_bytes / whole).next_multiple_of(CACHE_LINE).min(3 * panel_bytes) } else { panel_bytes };
        let tile = Tile {
            lhs: std::ptr::null(),
            out: std::ptr::null_mut(),
            rows: std::ptr::null(),
            repeat: Axis::ONCE,
            lhs_depth,
            lhs_ahead,
            lhs_share,
            lookahead: Cell::new(Lookahead::NONE),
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

    pub fn fetch_meanwhile(&mut self, lookahead: Lookahead) {
        self.tile.lookahead.set(lookahead);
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
                        let next = at.lhs.wrapping_offset(ahead).wrapping_add(panel * tile.lhs_share);
                        Self::prefetch_rows(out, &rows.out, panel_bytes);
                        let is_whole = N == M::TILE_VECTORS && !PARTIAL;
                        Self::prefetch_rows(next, &rows.lhs, if is_whole { tile.lhs_share } else { panel_bytes });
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
    fn prefetch_rows(start: *const u8, rows: &[isize; TILE_ROWS], bytes: usize) {
        for line in 0..bytes.div_ceil(CACHE_LINE) {
            rows[..ROWS].iter().for_each(|&row| prefetch(start.wrapping_offset(row).wrapping_add(line * CACHE_LINE)));
        }
    }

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
        let is_whole = ROWS == TILE_ROWS && N == M::TILE_VECTORS && !PARTIAL;
        // SAFETY: the caller promises that the tile is in bounds.
        unsafe {
            let (mut sums, mut depth) = ([[M::Register::zero(); N]; ROWS], &*tile.lhs_depth);
            while is_whole && !depth.is_empty() && !tile.lookahead.get().is_done() {
                tile.lookahead.set(tile.lookahead.get().after_turn());
                let turn;
                (turn, depth) = depth.split_at(TURN_STEPS.min(depth.len()));
                rhs = Self::add_steps(tile, &mut sums, lhs, turn, rhs);
            }
            Self::add_steps(tile, &mut sums, lhs, depth, rhs);
            sums
        }
    }

    /// Returns where the right operand goes on.
    #[inline(always)]
    unsafe fn add_steps(
        tile: &Tile,
        sums: &mut [[M::Register; N]; ROWS],
        lhs: [*const u8; ROWS],
        depth: &[isize],
        mut rhs: *const u8,
    ) -> *const u8 {
        let step = tile.rhs_depth_step;
        for &offset in depth {
            for line in 0..N * M::Register::BYTES / CACHE_LINE {
                prefetch(rhs.wrapping_offset(PREFETCH_STEPS * step).wrapping_add(line * CACHE_LINE));
            }
            // SAFETY: the caller promises that the tile is in bounds.
            unsafe {
                let right = load_row::<Native<M>, N, PARTIAL>(rhs, tile.last_lanes);
                for (row, sums) in sums.iter_mut().enumerate() {
                    let left = M::Register::splat(lhs[row].wrapping_offset(offset));
                    for (index, sum) in sums.iter_mut().enumerate() {
                        *sum = M::add_product(*sum, left, right[index]);
                    }
                }
            }
            rhs = rhs.wrapping_offset(step);
        }
        rhs
    }
}
