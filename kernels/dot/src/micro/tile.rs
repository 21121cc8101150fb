//! The matrix microkernel: a few rows times panels of columns, summed in registers.
//!
//! A tile has six rows. Two registers a row fill the sixteen of AVX2, and four fill the thirty-two of
//! AVX-512 and Neon. Left elements are found through a table of offsets, which costs no more than a
//! stride does, and lets a convolution read its image in place.

use std::marker::PhantomData;
use std::ops::Range;

use super::feed::{Cursor, Feed, Words};
use super::lookahead::{Fetcher, TURN_STEPS};
use super::{CACHE_LINE, Kernel, Kernels, load_row, row_addresses, store_row};
use crate::axes::{Axis, Offsets, Pointers};
use crate::finish::Finishing;
use crate::simd::{Arithmetic, Native, Register, Routine, Scalar, prefetch};

/// Six rows of two vectors leave room for operands in 16 registers, and of four in 32.
pub const TILE_ROWS: usize = 6;
/// More would save little loop overhead, and make every microkernel longer.
const UNROLLED_STEPS: usize = 4;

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
    /// For the last block of a sum.
    pub finishing: Option<Finishing>,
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
    /// The cache lines of that row, and the rows of the result, that a whole tile asks for in each turn.
    lines_per_turn: usize,
    rows_per_turn: usize,
    /// Null, or what whole tiles fetch in each turn.
    fetcher: *mut Fetcher,
    /// The start of the first panel.
    rhs: Cursor,
    rhs_panel_step: isize,
    panels: usize,
    accumulate: bool,
    finishing: Option<Finishing>,
    /// The bytes from the start of a row of the result to the first panel.
    column_bytes: usize,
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
        let (mut lines_per_turn, mut rows_per_turn) = (0, 0);
        if let Some(ahead) = lhs_ahead {
            let lines = (TURN_STEPS * kernels.word() / CACHE_LINE).div_ceil(whole.max(1));
            lines_per_turn = if ahead == 0 { 0 } else { lines };
            rows_per_turn = TILE_ROWS.div_ceil((lhs_depth.len() / (2 * TURN_STEPS)).max(1));
        }
        let tile = Tile {
            lhs: std::ptr::null(),
            out: std::ptr::null_mut(),
            rows: std::ptr::null(),
            repeat: Axis::ONCE,
            lhs_depth,
            lhs_ahead,
            lines_per_turn,
            rows_per_turn,
            fetcher: std::ptr::null_mut(),
            rhs: Cursor {
                from: panels.start,
                step: panels.depth_step,
                second_row: 0,
                to: std::ptr::null_mut(),
                last_lanes: rest & (lanes - 1),
            },
            rhs_panel_step: panels.panel_step,
            panels: 0,
            accumulate: panels.accumulate,
            finishing: panels.finishing,
            column_bytes: 0,
        };
        TileCalls {
            tile,
            whole: (whole > 0).then(|| stretch(0, whole, width)),
            rest: (rest > 0).then(|| stretch(whole, 1, rest)),
        }
    }

    /// Lets whole tiles use kernels of [`Kernels::regular_tile`], whose demands the operands must meet.
    pub fn use_regular(&mut self, kernels: &'static [Kernel<Tile>; 3]) {
        self.whole.iter_mut().for_each(|whole| whole.kernels = kernels);
    }

    pub fn also_fetch(&mut self, fetcher: &mut Fetcher) {
        self.tile.fetcher = fetcher;
    }

    /// How many tiles one call should take. Two stretches take turns, while the left rows are in cache.
    #[inline(always)]
    pub fn most_repeats(&self) -> usize {
        if self.whole.is_some() && self.rest.is_some() { 2 } else { usize::MAX }
    }

    /// Requires what a microkernel does, and that what was given to `new` and `also_fetch` is still alive.
    #[inline(always)]
    pub unsafe fn multiply(&mut self, lhs: *const u8, out: *mut u8, rows: &Rows, repeat: Axis) {
        let tile = &mut self.tile;
        (tile.lhs, tile.rows, tile.repeat) = (lhs, rows, repeat);
        let mut call = |stretch: &Option<Stretch>| {
            if let Some(stretch) = stretch {
                (tile.rhs.from, tile.panels) = (stretch.rhs, stretch.panels);
                (tile.out, tile.column_bytes) = (out.wrapping_add(stretch.out_offset), stretch.out_offset);
                // SAFETY: the caller's promise.
                unsafe { stretch.kernels[(rows.count - 1) / 2](tile) };
            }
        };
        call(&self.whole);
        call(&self.rest);
    }

    /// As [`TileCalls::multiply`] for one whole tile and one whole panel, which `packing` fills on the way. The source
    /// comes with the bytes between its steps, and those to a step's second row.
    #[inline(always)]
    pub unsafe fn multiply_and_pack(
        &self,
        packing: Kernel<Tile>,
        (from, step, second_row): (*const u8, isize, isize),
        lhs: *const u8,
        out: *mut u8,
        rows: &Rows,
    ) {
        let Some(panel) = &self.whole else { return };
        let rhs = Cursor { from, step, second_row, to: panel.rhs.cast_mut(), last_lanes: 0 };
        let (out, column_bytes) = (out.wrapping_add(panel.out_offset), panel.out_offset);
        // SAFETY: the caller's promise.
        unsafe { packing(&Tile { lhs, out, rows, repeat: Axis::ONCE, rhs, panels: 1, column_bytes, ..self.tile }) };
    }
}

pub struct TileKernel<M, const ROWS: usize, const N: usize, const PARTIAL: bool, F = Words>(PhantomData<(M, F)>);

impl<M: Arithmetic, const ROWS: usize, const N: usize, const PARTIAL: bool, F: Feed<M>> Routine
    for TileKernel<M, ROWS, N, PARTIAL, F>
{
    type Args = Tile;

    #[inline(always)]
    unsafe fn run(tile: &Tile) {
        let panel_bytes = N * M::Register::BYTES;
        let is_whole = ROWS == TILE_ROWS && N == M::TILE_VECTORS && !PARTIAL;
        let takes_turns = is_whole && (tile.lhs_ahead.is_some() || !tile.fetcher.is_null());
        // SAFETY: the caller promises that the tile is in bounds.
        unsafe {
            let rows = &*tile.rows;
            let mut at = Pointers { lhs: tile.lhs, rhs: tile.rhs.from, out: tile.out };
            for _ in 0..tile.repeat.size {
                let (lhs, mut fetched_steps) = (row_addresses(at.lhs, rows), 0);
                for panel in 0..tile.panels {
                    let out = at.out.add(panel * panel_bytes);
                    let rhs = Cursor { from: at.rhs.wrapping_offset(panel as isize * tile.rhs_panel_step), ..tile.rhs };
                    let mut sums = [[M::Register::zero(); N]; ROWS];
                    if takes_turns {
                        Self::add_in_turns(tile, &mut sums, lhs, rhs, out, &mut fetched_steps);
                    } else {
                        if let Some((ahead, first)) = tile.lhs_ahead.zip((&*tile.lhs_depth).first()) {
                            let next = at.lhs.wrapping_offset(ahead + first).wrapping_add(panel * panel_bytes);
                            Self::prefetch_rows(out, &rows.out[..ROWS]);
                            Self::prefetch_rows(next, &rows.lhs[..ROWS]);
                        }
                        Self::add_steps(&mut sums, lhs, &*tile.lhs_depth, rhs);
                    }
                    if tile.accumulate {
                        Self::add_rows(tile, &mut sums, out, &rows.out);
                    }
                    if M::Scalar::IS_F32
                        && let Some(finishing) = &tile.finishing
                    {
                        Self::finish(tile, finishing, &mut sums, out, tile.column_bytes + panel * panel_bytes);
                    }
                    Self::store(tile, rows, &sums, out);
                }
                at = at + tile.repeat.stride;
            }
        }
    }
}

impl<M: Arithmetic, const ROWS: usize, const N: usize, const PARTIAL: bool, F: Feed<M>>
    TileKernel<M, ROWS, N, PARTIAL, F>
{
    #[inline(always)]
    fn prefetch_rows(start: *const u8, rows: &[isize]) {
        for &row in rows {
            for line in 0..(N * M::Register::BYTES).div_ceil(CACHE_LINE) {
                prefetch(start.wrapping_offset(row).wrapping_add(line * CACHE_LINE));
            }
        }
    }

    #[inline(always)]
    unsafe fn store(tile: &Tile, rows: &Rows, sums: &[[M::Register; N]; ROWS], out: *mut u8) {
        for (row, &sums) in sums.iter().enumerate() {
            // Only the last row can be spare, for there is a kernel for each even count.
            if row + 1 < ROWS || rows.count == ROWS {
                // SAFETY: the caller promises that the tile is in bounds.
                unsafe { store_row::<M, N, PARTIAL>(sums, out.offset(rows.out[row]), tile.rhs.last_lanes, false) };
            }
        }
    }

    /// The panel starts so many bytes into its rows. Each step has a short loop of its own: a long one would not be
    /// unrolled, and the sums would then live in memory.
    #[inline(always)]
    unsafe fn finish(
        tile: &Tile,
        finishing: &Finishing,
        sums: &mut [[M::Register; N]; ROWS],
        out: *const u8,
        column_bytes: usize,
    ) {
        // SAFETY: the caller promises that the tile is in bounds, in the bias and the residual too.
        unsafe {
            if let Some(bias) = finishing.bias {
                Self::add_rows(tile, sums, bias.add(column_bytes), &[0; TILE_ROWS]);
            }
            if let Some(residual) = finishing.residual {
                Self::add_rows(tile, sums, residual.wrapping_add(out.addr()), &(*tile.rows).out);
            }
            if let Some(ceiling) = &finishing.ceiling {
                let ceiling = M::Register::splat(std::ptr::from_ref(ceiling).cast());
                for row in sums {
                    for sum in row {
                        *sum = M::rectify(*sum, ceiling);
                    }
                }
            }
        }
    }

    /// A spare row has the offset of the first.
    #[inline(always)]
    unsafe fn add_rows(tile: &Tile, sums: &mut [[M::Register; N]; ROWS], from: *const u8, rows: &[isize; TILE_ROWS]) {
        for (row, sums) in sums.iter_mut().enumerate() {
            // SAFETY: the caller promises that the rows are in bounds.
            unsafe {
                let terms = load_row::<Native<M>, N, PARTIAL>(from.offset(rows[row]), tile.rhs.last_lanes);
                for (index, sum) in sums.iter_mut().enumerate() {
                    *sum = M::add(terms[index], *sum);
                }
            }
        }
    }

    /// Asks in each turn for a little of what comes next: asking for it all at once would stall the multipliers.
    #[inline(always)]
    unsafe fn add_in_turns(
        tile: &Tile,
        sums: &mut [[M::Register; N]; ROWS],
        lhs: [*const u8; ROWS],
        mut rhs: Cursor,
        out: *const u8,
        fetched_steps: &mut usize,
    ) {
        // SAFETY: the caller promises that the tile is in bounds, and that the fetcher is alive.
        unsafe {
            let (depth, mut out_rows) = (&*tile.lhs_depth, &(&*tile.rows).out[..]);
            for turn in depth.chunks(TURN_STEPS) {
                if !out_rows.is_empty() {
                    let now;
                    (now, out_rows) = out_rows.split_at(tile.rows_per_turn.min(out_rows.len()));
                    Self::prefetch_rows(out, now);
                }
                for _ in 0..tile.lines_per_turn {
                    let Some((offset, ahead)) = depth.get(*fetched_steps).zip(tile.lhs_ahead) else { break };
                    lhs.iter().for_each(|row| prefetch(row.wrapping_offset(ahead + offset)));
                    *fetched_steps += CACHE_LINE / M::Register::WORD;
                }
                if let Some(fetcher) = tile.fetcher.as_mut() {
                    fetcher.take_turn();
                }
                rhs = Self::add_steps(sums, lhs, turn, rhs);
            }
        }
    }

    /// Returns where the right operand goes on.
    #[inline(always)]
    unsafe fn add_steps(
        sums: &mut [[M::Register; N]; ROWS],
        lhs: [*const u8; ROWS],
        depth: &[isize],
        mut rhs: Cursor,
    ) -> Cursor {
        let mut rest = depth;
        // SAFETY: the caller promises that the tile is in bounds.
        unsafe {
            if let Some(words) = F::LHS_STEP {
                let groups;
                (groups, rest) = depth.as_chunks::<UNROLLED_STEPS>();
                for group in groups {
                    for step in 0..UNROLLED_STEPS {
                        Self::add_step(sums, lhs, group[0] + (step * words * M::Register::WORD) as isize, &mut rhs);
                    }
                }
            }
            for &offset in rest {
                Self::add_step(sums, lhs, offset, &mut rhs);
            }
        }
        rhs
    }

    #[inline(always)]
    unsafe fn add_step(sums: &mut [[M::Register; N]; ROWS], lhs: [*const u8; ROWS], offset: isize, rhs: &mut Cursor) {
        // SAFETY: the caller promises that the step is in bounds.
        unsafe {
            let right = F::next::<N, PARTIAL>(rhs);
            for (row, sums) in sums.iter_mut().enumerate() {
                let left = M::Register::splat(lhs[row].wrapping_offset(offset));
                for (index, sum) in sums.iter_mut().enumerate() {
                    *sum = M::add_product(*sum, left, right[index]);
                }
            }
        }
    }
}
