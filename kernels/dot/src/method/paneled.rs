//! The method for a right operand that comes in panels, as [packed weights](crate::Packing) do.
//!
//! A piece is a stretch of one panel, or of a few shallow ones. It lies in one run of memory, which is fetched while the
//! tiles cross the piece before. The left rows of a *band* of pieces stay in the second-level cache.

use std::ops::Range;

use pjrt_cpu_kernels_base::OutOfMemory;

use super::depth::{Depth, Table};
use super::team::claim_granule;
use super::{Block, Grain, Grid, Member, Method, Offer, Tools, float_sizes, longest_tile, row_vectors};
use crate::axes::{Axes, Axis, Pointers, blocks, count, even_block, even_suffix, is_dense};
use crate::finish::Finishing;
use crate::micro::Kernels;
use crate::micro::lookahead::{Fetcher, TURN_STEPS};
use crate::micro::tile::{Panels, TILE_ROWS, TileCalls};
use crate::problem::Problem;

/// Only the last tiles fetch the next piece, lest it leave the cache again.
const FETCHING_TILES: usize = 18;
/// Left steps so far apart share few cache sets, and need a method that packs them.
const CROWDED_LHS_STEP: usize = 2048;
/// The cycles in which a core gets a vector of weights from afar, if it has nothing else to do.
const READING_CYCLES: f64 = 3.0;

/// The steps of the sum that follow one another in a panel. A border of an image leaves some taps out.
fn run_steps(problem: &Problem, tools: Tools) -> usize {
    let step = (tools.kernels.panel_width() * tools.word()) as isize;
    count(&problem.depth[problem.depth.len() - even_suffix(&problem.depth, step, |stride| stride.rhs)..])
}

fn band_steps(problem: &Problem, tools: Tools) -> usize {
    let run = run_steps(problem, tools);
    even_block(run, longest_tile(problem), 1).min(run).max(1)
}

/// If the columns of a problem are whole panels, the problem with the strides of the first, and the bytes between them.
pub fn first_panel(problem: &Problem, kernels: &Kernels) -> Option<(Problem, usize)> {
    let ([outer, inner], word) = (problem.columns[..].try_into().ok()?, kernels.word() as isize);
    let Axis { size, stride } = inner;
    let is_panel = size == kernels.panel_width() && [stride.rhs, stride.out] == [word; 2];
    let panel_step = usize::try_from(outer.stride.rhs).ok().filter(|_| outer.stride.out == word * size as isize)?;
    is_panel
        .then(|| (Problem { columns: vec![Axis { size: outer.size * size, stride }], ..problem.clone() }, panel_step))
}

/// The problem's right operand has the strides of its first panel.
pub fn offer(problem: &Problem, tools: Tools) -> Option<Offer> {
    let suits = count(&problem.batch) == 1
        && problem.depth.last().is_none_or(|axis| axis.stride.lhs.unsigned_abs() < CROWDED_LHS_STEP)
        && is_dense(&problem.columns, tools.word(), |stride| stride.rhs)
        && is_dense(&problem.columns, tools.word(), |stride| stride.out);
    let ([_, rows, _, depth], vectors) = (float_sizes(problem), row_vectors(problem, tools));
    let (panels, tiles) = ((vectors / tools.kernels.tile_vectors as f64).ceil(), (rows / TILE_ROWS as f64).ceil());
    let step = f64::max(f64::max((rows / 2.0).ceil(), READING_CYCLES) * vectors, 4.0 * tiles * panels);
    let bands = (depth / band_steps(problem, tools) as f64).ceil();
    let cycles = 50.0 + depth * step + bands * (rows * vectors * 0.5 + panels * 60.0);
    suits.then(|| Offer { problem: problem.clone(), cycles, staged: false, build })
}

fn build(problem: &Problem, tools: Tools) -> Box<dyn Method> {
    let (steps, width, caches) = (band_steps(problem, tools), tools.kernels.panel_width(), tools.target.caches);
    let panels = (2 * caches.l1_tile() / (steps * width * tools.word())).max(1);
    let panel_step = tools.panel_step.expect("the offer was made for panels");
    Box::new(Paneled {
        tools,
        depth: Depth::new(&problem.depth, steps),
        depth_axes: Axes::new(&problem.depth),
        run_steps: run_steps(problem, tools).max(1),
        band_steps: steps,
        band_rows: (caches.l2 / 2 / (steps * tools.word())).next_multiple_of(TILE_ROWS).max(TILE_ROWS),
        piece_columns: panels * width,
        row_granule: claim_granule(tools.target, TILE_ROWS / 2 * tools.kernels.tile_vectors * panels * steps),
        columns: count(&problem.columns),
        origin: problem.origin.rhs,
        panel_step,
        is_regular: is_dense(&problem.depth, tools.word(), |stride| stride.lhs),
    })
}

struct Paneled {
    tools: Tools,
    depth: Depth,
    depth_axes: Axes,
    run_steps: usize,
    band_steps: usize,
    band_rows: usize,
    /// A whole number of panels.
    piece_columns: usize,
    row_granule: usize,
    columns: usize,
    /// The problem's own offset within a whole panel.
    origin: isize,
    panel_step: usize,
    /// Whether the steps of the left operand are consecutive.
    is_regular: bool,
}

#[derive(Clone)]
struct Piece {
    rows: Range<usize>,
    depth: Range<usize>,
    columns: Range<usize>,
}

impl Paneled {
    /// A band stays within a run. An empty depth gives one band, so that an empty sum is stored.
    fn bands(&self, depth: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let from = move |start: usize| {
            let within = start % self.run_steps;
            start..depth.end.min(start - within + self.run_steps.min((within + 1).next_multiple_of(self.band_steps)))
        };
        std::iter::successors(Some(from(depth.start)), move |last| (last.end < depth.end).then(|| from(last.end)))
    }

    /// The narrow last panel has shorter steps, so it is a piece of its own.
    fn pieces(&self, block: &Block) -> impl Iterator<Item = Piece> {
        let Range { start, end } = block.columns;
        let whole = end - end % self.tools.kernels.panel_width();
        let columns = move || blocks(start..whole, self.piece_columns).chain(std::iter::once(whole..end));
        blocks(block.rows.clone(), even_block(block.rows.len(), self.band_rows, TILE_ROWS)).flat_map(move |rows| {
            self.bands(block.depth.clone()).flat_map(move |depth| {
                let rows = rows.clone();
                let piece = move |columns| Piece { rows: rows.clone(), depth: depth.clone(), columns };
                columns().filter(|own| !own.is_empty()).map(piece)
            })
        })
    }

    /// Where a piece starts, and the bytes between its steps.
    fn place(&self, rhs: *const u8, piece: &Piece) -> (*const u8, isize) {
        let (width, word) = (self.tools.kernels.panel_width(), self.tools.word());
        let own_width = width.min((self.columns - piece.columns.start).next_multiple_of(self.tools.kernels.lanes));
        let within = if piece.depth.is_empty() { 0 } else { self.depth_axes.locate(piece.depth.start).0.rhs };
        let offset = within - (self.origin + within) / width as isize * (width - own_width) as isize;
        let start = rhs.wrapping_add(piece.columns.start / width * self.panel_step).wrapping_offset(offset);
        (start, (own_width * word) as isize)
    }

    /// Fetches `next` while so many tiles cross `piece`.
    fn fetcher(&self, rhs: *const u8, [piece, next]: [&Piece; 2], tiles: usize) -> Fetcher {
        let (width, (start, step)) = (self.tools.kernels.panel_width(), self.place(rhs, next));
        let turns = tiles * (piece.columns.len() / width) * piece.depth.len().div_ceil(TURN_STEPS);
        let (runs, run_bytes) = (next.columns.len().div_ceil(width), next.depth.len() * step as usize);
        Fetcher::new(start, runs, self.panel_step as isize, run_bytes, turns)
    }
}

impl Method for Paneled {
    fn grain(&self) -> Grain {
        let columns = self.tools.kernels.panel_width();
        Grain { columns, row_overhead: TILE_ROWS, column_overhead: columns / 2, stage_columns: Some(usize::MAX) }
    }

    fn depth_block(&self) -> usize {
        // The last band of a run may be short.
        self.band_steps.div_ceil(2)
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
        let (kernels, mut spare, mut pieces) = (self.tools.kernels, Table::default(), self.pieces(block).peekable());
        while let Some(piece) = pieces.next() {
            let Some(claims) = member.next_stage(&piece.rows, self.row_granule) else { continue };
            let next = pieces.peek().cloned().or_else(|| self.pieces(upcoming?).next());
            let all_tiles = piece.rows.len() / TILE_ROWS;
            let fetching_tiles = all_tiles.min(FETCHING_TILES);
            let fetch_from = piece.rows.start + (all_tiles - fetching_tiles) * TILE_ROWS;
            let next = next.filter(|_| self.tools.fetches_ahead());
            let mut fetcher = next.map(|next| self.fetcher(at.rhs, [&piece, &next], fetching_tiles));

            let ((start, depth_step), steps) =
                (self.place(at.rhs, &piece), self.depth.steps(piece.depth.clone(), &mut spare));
            let panels = Panels {
                start,
                depth_step,
                panel_step: self.panel_step as isize,
                columns: piece.columns,
                accumulate: piece.depth.start > block.depth.start,
                finishing: finishing.filter(|_| piece.depth.end == block.depth.end),
            };
            let mut calls = TileCalls::new(kernels, &panels, steps.lhs, Some(0));
            if self.is_regular {
                calls.use_regular(&kernels.regular_tile.dense);
            }
            let parts =
                |rows: Range<usize>| [rows.start..rows.end.min(fetch_from), rows.start.max(fetch_from)..rows.end];
            for rows in claims.flat_map(parts).filter(|rows| !rows.is_empty()) {
                if let Some(fetcher) = fetcher.as_mut().filter(|_| rows.start >= fetch_from) {
                    calls.also_fetch(fetcher);
                }
                let mut tiles = grid.row_tiles(rows);
                while let Some((tile, rows, repeat)) = tiles.next(usize::MAX) {
                    let at = at + steps.origin + tile;
                    // SAFETY: the caller's promise covers the piece.
                    unsafe { calls.multiply(at.lhs, at.out, rows, repeat) };
                }
            }
        }
        Ok(())
    }
}
