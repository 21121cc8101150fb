//! The method for up to a few hundred rows, whose right operand would take as long to pack as several tiles to multiply.
//!
//! A piece is a stretch of one panel. The first tile reads it where it lies, and packs it on the way for the others.
//! The left rows of a *band* of pieces stay in the second-level cache.

use std::ops::Range;

use pjrt_cpu_kernels_base::{OutOfMemory, Scratch};

use super::depth::{Depth, Steps, Table};
use super::team::claim_granule;
use super::{
    Block, Grain, Grid, Member, Method, Offer, Tools, float_sizes, has_wide_vectors, longest_tile, row_vectors,
};
use crate::axes::{Pointers, blocks, count, even_block, even_suffix, is_dense};
use crate::finish::Finishing;
use crate::micro::Kernel;
use crate::micro::lookahead::{Fetcher, TURN_STEPS};
use crate::micro::pack::Pack;
use crate::micro::tile::{Panels, TILE_ROWS, Tile, TileCalls};
use crate::problem::Problem;

/// Fewer rows wait for a far matrix, whose short runs come slowly.
const HIDING_ROWS: usize = 28;
/// The runs of a matrix with shorter rows come sooner, so that two tiles hide the wait.
const LONG_ROW_BYTES: usize = 8192;
/// Only the last tiles fetch the next piece, lest it leave the cache again.
const FETCHING_TILES: usize = 18;
/// Left steps so far apart share few cache sets, and are better packed.
const CROWDED_LHS_STEP: usize = 2048;

/// The most rows, and the most steps of a piece.
fn limits(problem: &Problem, tools: Tools) -> [usize; 2] {
    if has_wide_vectors(tools) { [300, longest_tile(problem)] } else { [112, 256] }
}

/// Whether the matrix is likely far from the core. With few rows it is taken for one of a model's many weights, which are
/// far however small each is. Fetching a near one costs a few percent.
fn is_far(problem: &Problem, tools: Tools) -> bool {
    let ([batch, rows, columns, depth], l2) = (problem.sizes(), tools.target.caches.l2);
    let near_bytes = if rows < 2 * HIDING_ROWS { l2 / 4 } else { 2 * l2 };
    (batch * columns).saturating_mul(depth) > near_bytes / tools.rhs_size()
}

pub fn offer(problem: &Problem, tools: Tools) -> Option<Offer> {
    tools.source.packing_tile?;
    let (step, [most_rows, piece_depth]) = (problem.depth.last()?.stride, limits(problem, tools));
    let suits = (TILE_ROWS..=most_rows).contains(&count(&problem.rows))
        && count(&problem.columns) >= tools.kernels.panel_width()
        && count(&problem.depth) >= TURN_STEPS
        && step.lhs.unsigned_abs() < CROWDED_LHS_STEP
        && is_dense(&problem.columns, tools.rhs_size(), |stride| stride.rhs)
        && even_suffix(&problem.depth, step.rhs, |stride| stride.rhs) == problem.depth.len();
    if !suits {
        return None;
    }
    let ([batch, rows, _, depth], vectors) = (float_sizes(problem), row_vectors(problem, tools));
    let (panels, bands) = (vectors / tools.kernels.tile_vectors as f64, (depth / piece_depth as f64).ceil());
    let hiding_rows =
        if step.rhs.unsigned_abs() >= LONG_ROW_BYTES || !tools.fetches_ahead() { HIDING_ROWS } else { 2 * TILE_ROWS };
    let reading = if is_far(problem, tools) && count(&problem.rows) < hiding_rows { 4.0 } else { 1.0 };
    let steps = depth * vectors * ((rows / 2.0).ceil() + reading);
    let cycles = batch * (200.0 + steps + bands * (rows * vectors * 0.5 + panels.ceil() * 150.0));
    Some(Offer { problem: problem.clone(), cycles, staged: false, build })
}

fn build(problem: &Problem, tools: Tools) -> Box<dyn Method> {
    let ([_, piece_depth], step) =
        (limits(problem, tools), problem.depth.last().map(|axis| axis.stride).unwrap_or_default());
    let tile_cycles = TILE_ROWS / 2 * tools.kernels.tile_vectors * piece_depth.min(count(&problem.depth));
    Box::new(Streamed {
        tools,
        packing_tile: tools.source.packing_tile.expect("the offer found the kernel"),
        depth: Depth::new(&problem.depth, piece_depth),
        piece_depth,
        row_granule: claim_granule(tools.target, tile_cycles),
        step: step.rhs,
        second_row: tools.second_row(problem),
        // A transposed left operand needs the miss buffers for itself.
        fetches: tools.fetches_ahead() && is_far(problem, tools) && step.lhs == tools.word() as isize,
        is_regular: is_dense(&problem.depth, tools.word(), |stride| stride.lhs),
    })
}

struct Streamed {
    tools: Tools,
    packing_tile: Kernel<Tile>,
    depth: Depth,
    piece_depth: usize,
    row_granule: usize,
    /// The bytes between the steps of the right operand.
    step: isize,
    second_row: isize,
    /// Whether each piece is fetched during the one before.
    fetches: bool,
    /// Whether the steps of the left operand are consecutive.
    is_regular: bool,
}

/// The pieces that lie side by side in a block.
struct Band<'a> {
    grid: &'a Grid,
    block: &'a Block,
    at: Pointers,
    steps: Steps<'a>,
    accumulate: bool,
    finishing: Option<Finishing>,
    /// The start and the steps of the band that is likely to follow.
    next: Option<(*const u8, usize)>,
    /// Room for one piece.
    packed: *mut u8,
}

impl Method for Streamed {
    fn grain(&self) -> Grain {
        let columns = self.tools.kernels.panel_width();
        Grain { columns, row_overhead: 2 * TILE_ROWS, column_overhead: columns / 2, stage_columns: Some(usize::MAX) }
    }

    fn depth_block(&self) -> usize {
        self.piece_depth
    }

    fn can_finish(&self) -> bool {
        true
    }

    unsafe fn compute(&self, grid: &Grid, at: Pointers, block: &Block) -> Result<(), OutOfMemory> {
        // SAFETY: the caller's promise.
        unsafe { self.compute_in_team(grid, at, block, None, Member::ALONE, None) }
    }

    unsafe fn compute_in_team(
        &self,
        grid: &Grid,
        at: Pointers,
        block: &Block,
        upcoming: Option<&Block>,
        mut member: Member<'_>,
        finishing: Option<Finishing>,
    ) -> Result<(), OutOfMemory> {
        let (width, band_depth) =
            (self.tools.kernels.panel_width(), even_block(block.depth.len(), self.piece_depth, 1));
        let mut packed = Scratch::<u8>::new(band_depth.min(block.depth.len()) * width * self.tools.word())?;
        let mut spare = Table::default();
        let start_of = |block: &Block, matrix: usize, step: usize| {
            let within = (block.columns.start * self.tools.rhs_size()) as isize + step as isize * self.step;
            let start = at.rhs.wrapping_offset(grid.batch.locate(matrix).0.rhs + within);
            (start, band_depth.min(block.depth.end - step))
        };
        for (matrix, number) in grid.batch.walk(block.batch.clone()).zip(block.batch.clone()) {
            for depth in blocks(block.depth.clone(), band_depth) {
                let next = if depth.end < block.depth.end {
                    Some(start_of(block, number, depth.end))
                } else if number + 1 < block.batch.end {
                    Some(start_of(block, number + 1, block.depth.start))
                } else {
                    upcoming.map(|block| start_of(block, block.batch.start, block.depth.start))
                };
                let finishing = finishing.filter(|_| depth.end == block.depth.end);
                let (accumulate, steps) = (depth.start > block.depth.start, self.depth.steps(depth, &mut spare));
                let (at, packed) = (at + matrix + steps.origin, packed.as_mut_ptr());
                let band = Band { grid, block, at, steps, accumulate, finishing, next, packed };
                for columns in blocks(block.columns.clone(), width) {
                    if let Some(claims) = member.next_stage(&block.rows, self.row_granule) {
                        // SAFETY: the caller's promise covers the piece, and `packed` has room for it.
                        unsafe { self.multiply_piece(&band, columns, claims) };
                    }
                }
            }
        }
        Ok(())
    }
}

impl Streamed {
    /// Where a column of a band starts.
    fn place(&self, band: &Band<'_>, column: usize) -> *const u8 {
        band.at.rhs.wrapping_offset(band.steps.rhs[0]).wrapping_add(column * self.tools.rhs_size())
    }

    /// Fetches the piece after the one that ends at a column, in the time of so many tiles.
    fn fetcher(&self, band: &Band<'_>, end: usize, tiles: usize) -> Fetcher {
        let steps = band.steps.rhs.len();
        let (next, next_steps) = match end < band.block.columns.end {
            true => (self.place(band, end), steps),
            false => band.next.unwrap_or((std::ptr::null(), 0)),
        };
        let (runs, run_step) = match self.tools.source.pairs_rows {
            true => (2 * next_steps, self.second_row),
            false => (next_steps, self.step),
        };
        let run_bytes = self.tools.kernels.panel_width() * self.tools.rhs_size();
        Fetcher::new(next, runs, run_step, run_bytes, tiles * steps.div_ceil(TURN_STEPS))
    }

    unsafe fn multiply_piece(
        &self,
        band: &Band<'_>,
        columns: Range<usize>,
        claims: impl Iterator<Item = Range<usize>>,
    ) {
        let (&Band { grid, block, at, steps, accumulate, finishing, packed, .. }, kernels) = (band, self.tools.kernels);
        let all_tiles = block.rows.len() / TILE_ROWS;
        let fetching_tiles = all_tiles.min(FETCHING_TILES);
        let mut fetcher = self.fetcher(band, columns.end, fetching_tiles);
        let fetch_from =
            if self.fetches { block.rows.start + (all_tiles - fetching_tiles) * TILE_ROWS } else { block.rows.end };

        let (source, width) = (self.place(band, columns.start), kernels.panel_width());
        let depth_step = (width * kernels.word()) as isize;
        let panels = Panels { start: packed, depth_step, panel_step: 0, columns, accumulate, finishing };
        let mut calls = TileCalls::new(kernels, &panels, steps.lhs, Some(0));
        if self.is_regular {
            calls.use_regular(&kernels.regular_tile.dense);
        }
        let parts =
            claims.flat_map(|rows| [rows.start..rows.end.min(fetch_from), rows.start.max(fetch_from)..rows.end]);
        for (index, rows) in parts.filter(|rows| !rows.is_empty()).enumerate() {
            if rows.start >= fetch_from {
                calls.also_fetch(&mut fetcher);
            }
            let mut tiles = grid.row_tiles(rows);
            // SAFETY: the caller's promise.
            unsafe {
                if index == 0 {
                    if let Some((tile, rows)) = (panels.columns.len() == width).then(|| tiles.next_whole()).flatten() {
                        let source = (source, self.step, self.second_row);
                        calls.multiply_and_pack(self.packing_tile, source, (at + tile).lhs, (at + tile).out, rows);
                    } else {
                        let from = source.wrapping_offset(-steps.rhs[0]);
                        let pack = Pack::rows(from, steps.rhs, self.second_row, panels.columns.len(), packed);
                        (self.tools.source.pack_rows)(&pack);
                    }
                }
                while let Some((tile, rows, repeat)) = tiles.next(usize::MAX) {
                    calls.multiply((at + tile).lhs, (at + tile).out, rows, repeat);
                }
            }
        }
    }
}
