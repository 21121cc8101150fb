//! The method for a few dozen rows times a large matrix, whose packing would take as long as several tiles.
//!
//! A piece is a short stretch of one panel. The first tile reads it where it lies, and packs it on the way for the others.

use std::ops::Range;

use pjrt_cpu_kernels_base::{OutOfMemory, Scratch};

use super::depth::{Depth, Steps, Table};
use super::{Block, Grain, Grid, Method, Offer, Tools, float_sizes, has_large_cache, row_vectors};
use crate::axes::{Pointers, blocks, count, even_block, even_suffix, is_dense};
use crate::micro::Kernel;
use crate::micro::lookahead::{Fetcher, Meanwhile};
use crate::micro::pack::Pack;
use crate::micro::tile::{Panels, TILE_ROWS, Tile, TileCalls};
use crate::problem::Problem;

/// More rows hide the packing of the tiled method, whose deeper pieces pass over the results less often.
const MOST_ROWS: usize = 112;
/// The results of one block of columns, which must stay in the second-level cache.
const RESULT_BYTES: usize = 256 << 10;
/// A larger matrix is likely far from the core. Fetching a smaller one ahead costs more than it saves.
const NEAR_BYTES: usize = 2 << 20;
/// The steps between two shares of that fetching.
const TURN_STEPS: usize = 16;
/// A shorter sum does not repay the calls for each panel.
const FEWEST_STEPS: usize = 32;

fn is_far(problem: &Problem, tools: Tools) -> bool {
    let [batch, _, columns, depth] = problem.sizes();
    (batch * columns).saturating_mul(depth) > NEAR_BYTES / tools.rhs_size()
}

/// A piece that stays in the first-level cache leaves the way to the second free for fetching the next.
fn piece_depth(problem: &Problem, tools: Tools) -> usize {
    if is_far(problem, tools) && has_large_cache(tools) { 128 } else { 256 }
}

pub fn offer(problem: &Problem, tools: Tools) -> Option<Offer> {
    tools.source.packing_tile?;
    let step = problem.depth.last()?.stride;
    let suits = (TILE_ROWS..=MOST_ROWS).contains(&count(&problem.rows))
        && count(&problem.columns) >= tools.kernels.panel_width()
        && count(&problem.depth) >= FEWEST_STEPS
        && is_dense(&problem.columns, tools.rhs_size(), |stride| stride.rhs)
        && even_suffix(&problem.depth, step.rhs, |stride| stride.rhs) == problem.depth.len();
    suits.then_some(())?;
    let ([batch, rows, _, depth], vectors) = (float_sizes(problem), row_vectors(problem, tools));
    let (panels, pieces) =
        (vectors / tools.kernels.tile_vectors as f64, (depth / piece_depth(problem, tools) as f64).ceil());
    let reading = if is_far(problem, tools) { 2.5 } else { 1.0 };
    let steps = depth * vectors * ((rows / 2.0).ceil() + reading);
    let cycles = batch * (200.0 + steps + pieces * (rows * vectors * 0.5 + panels.ceil() * 150.0));
    Some(Offer { problem: problem.clone(), cycles, staged: false, build })
}

fn build(problem: &Problem, tools: Tools) -> Box<dyn Method> {
    Box::new(Streamed {
        tools,
        packing_tile: tools.source.packing_tile.expect("the offer found the kernel"),
        depth: Depth::new(&problem.depth, piece_depth(problem, tools)),
        piece_depth: piece_depth(problem, tools),
        step: problem.depth.last().map_or(0, |axis| axis.stride.rhs),
        second_row: tools.second_row(problem),
        is_far: is_far(problem, tools),
    })
}

struct Streamed {
    tools: Tools,
    packing_tile: Kernel<Tile>,
    depth: Depth,
    piece_depth: usize,
    /// The bytes between the steps of the right operand.
    step: isize,
    second_row: isize,
    is_far: bool,
}

impl Method for Streamed {
    fn grain(&self) -> Grain {
        let columns = self.tools.kernels.panel_width();
        Grain { columns, row_overhead: 2 * TILE_ROWS, column_overhead: columns / 4, stage_columns: None }
    }

    unsafe fn compute(&self, grid: &Grid, at: Pointers, block: &Block) -> Result<(), OutOfMemory> {
        let (word, width) = (self.tools.word(), self.tools.kernels.panel_width());
        let column_limit = (RESULT_BYTES / (block.rows.len() * word)).next_multiple_of(width);
        let column_block = even_block(block.columns.len(), column_limit, width);
        let depth_block = even_block(block.depth.len(), self.piece_depth, 1);
        let (mut packed, mut spare) = (Scratch::<u8>::new(depth_block * width * word)?, Table::default());
        for matrix in grid.batch.walk(block.batch.clone()) {
            for columns in blocks(block.columns.clone(), column_block) {
                for depth in blocks(block.depth.clone(), depth_block) {
                    let (accumulate, later_steps) = (depth.start > block.depth.start, block.depth.end - depth.end);
                    let steps = self.depth.steps(depth, &mut spare);
                    let (at, rows) = (at + matrix + steps.origin, &block.rows);
                    let band = Band { at, steps, rows, columns: &columns, accumulate, later_steps };
                    // SAFETY: the caller's promise covers the band, and `packed` has room for a piece of it.
                    unsafe { self.multiply_band(grid, band, packed.as_mut_ptr()) };
                }
            }
        }
        Ok(())
    }
}

/// The pieces that lie side by side.
struct Band<'a> {
    at: Pointers,
    steps: Steps<'a>,
    rows: &'a Range<usize>,
    columns: &'a Range<usize>,
    accumulate: bool,
    /// The steps of the bands that follow.
    later_steps: usize,
}

impl Streamed {
    unsafe fn multiply_band(&self, grid: &Grid, band: Band<'_>, packed: *mut u8) {
        let Band { at, steps, rows, accumulate, .. } = band;
        let (kernels, size) = (self.tools.kernels, self.tools.rhs_size());
        let (width, depth) = (kernels.panel_width(), steps.rhs.len());
        let place = |column: usize, step: usize| {
            at.rhs.wrapping_add(column * size).wrapping_offset(steps.rhs[0] + step as isize * self.step)
        };
        let turns = (rows.len() / TILE_ROWS) * depth.div_ceil(TURN_STEPS);
        for columns in blocks(band.columns.clone(), width) {
            let (next, next_depth) = match columns.end < band.columns.end {
                true => (place(columns.end, 0), depth),
                false => (place(band.columns.start, depth), depth.min(band.later_steps)),
            };
            let (runs, run_step) =
                if self.second_row == 0 { (next_depth, self.step) } else { (2 * next_depth, self.second_row) };
            let fetch = || Meanwhile::Fetch(Fetcher::new(next, runs, run_step, width * size, turns));
            let mut meanwhile = if self.is_far { fetch() } else { Meanwhile::Nothing };
            let (first_column, column_count) = (columns.start, columns.len());
            let depth_step = (width * kernels.word()) as isize;
            let panels = Panels { start: packed, depth_step, panel_step: 0, columns, accumulate };
            let mut calls = TileCalls::new(kernels, &panels, steps.lhs, Some(0));
            calls.also_do(&mut meanwhile);
            if self.is_far {
                calls.shorten_turns(TURN_STEPS);
            }
            let mut tiles = grid.row_tiles(rows.clone());
            // SAFETY: the caller's promise.
            unsafe {
                if column_count == width
                    && let Some((tile, rows)) = tiles.next_whole()
                {
                    let source = (place(first_column, 0), self.step, self.second_row);
                    calls.multiply_and_pack(self.packing_tile, source, (at + tile).lhs, (at + tile).out, rows);
                } else {
                    let from = at.rhs.wrapping_add(first_column * size);
                    (self.tools.source.pack_rows)(&Pack::rows(from, steps.rhs, self.second_row, column_count, packed));
                }
                while let Some((tile, rows, repeat)) = tiles.next(usize::MAX) {
                    calls.multiply((at + tile).lhs, (at + tile).out, rows, repeat);
                }
            }
        }
    }
}
