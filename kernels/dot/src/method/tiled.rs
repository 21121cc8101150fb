//! The general method: tiles of six rows, summed in registers.
//!
//! A block of the right operand is packed to fit the second-level cache, and then every tile of left rows,
//! read where it lies, crosses that block. Each thread packs for itself, so none waits for another.

use std::ops::Range;

use pjrt_cpu_kernels_base::{OutOfMemory, Scratch};

use super::depth::{Depth, Steps, Table};
use super::{Block, Grain, Grid, Method, Offer, Tools, float_sizes, row_vectors};
use crate::axes::{Axis, Offsets, Pointers, blocks, count, even_block, even_suffix, is_dense};
use crate::micro::lookahead::{Lookahead, TURN_STEPS};
use crate::micro::pack::{Pack, pack_tiles};
use crate::micro::tile::{Panels, Rows, TILE_ROWS, TileCalls};
use crate::problem::Problem;

/// What the first-level cache surely holds.
const NEAR_BYTES: usize = 24 << 10;
/// The fewest steps that are worth a pass over the results.
const SHORTEST_BLOCK: usize = 48;
/// The tiles whose left rows are packed together.
const PACKED_TILES: usize = 8;

/// A right operand of this size is likely not in the second-level cache.
const FAR_BYTES: usize = 256 << 10;
/// With more rows, packing is too small a part of the time for fetching ahead to pay.
const LOOKAHEAD_ROWS: usize = 64;

/// How the microkernel gets at the right operand.
#[derive(Clone, Copy, PartialEq)]
enum RhsAccess {
    /// Where it lies, with these bytes between steps.
    InPlace(isize),
    PackedRows,
    PackedAny,
}

impl RhsAccess {
    fn of(problem: &Problem, tools: Tools) -> Option<RhsAccess> {
        if !is_dense(&problem.columns, tools.rhs_size(), |stride| stride.rhs) {
            return (!tools.rhs_is_narrow()).then_some(RhsAccess::PackedAny);
        }
        let [_, rows, columns, depth] = problem.sizes();
        let step = problem.depth.last().map_or(0, |axis| axis.stride.rhs);
        let is_even = even_suffix(&problem.depth, step, |stride| stride.rhs) == problem.depth.len();
        let steps_in_cache = NEAR_BYTES / step.unsigned_abs().max(columns * tools.word());
        // Packing pays when it makes blocks deeper for many rows, or keeps loads from straddling cache lines.
        let most_rows = if depth <= steps_in_cache {
            64
        } else if steps_in_cache >= SHORTEST_BLOCK {
            32
        } else {
            0
        };
        let is_in_place = is_even && !tools.rhs_is_narrow() && rows <= most_rows;
        Some(if is_in_place { RhsAccess::InPlace(step) } else { RhsAccess::PackedRows })
    }

    /// The cycles to pack one register.
    fn cycles(self, problem: &Problem, tools: Tools) -> f64 {
        let (word, lanes) = (tools.word() as isize, tools.kernels.lanes as f64);
        let writing = lanes * word as f64 / 20.0;
        let (Some(run), RhsAccess::PackedAny) = (problem.columns.last(), self) else {
            return if matches!(self, RhsAccess::InPlace(_)) { 0.0 } else { writing };
        };
        let loads = (run.stride.rhs / word) as f64 + lanes / run.size as f64;
        match problem.depth.last() {
            _ if run.stride.rhs > 0 && loads <= lanes / 3.0 => writing + 1.5 * loads,
            Some(run) if run.stride.rhs == word && run.size >= 4 => writing + lanes * (0.12 + 2.0 / run.size as f64),
            _ => 1.3 * lanes,
        }
    }
}

/// Whether each step of a left row lies in another cache line, and many panels would pay for that.
fn packs_lhs(problem: &Problem, tools: Tools) -> bool {
    let step = problem.depth.last().map_or(0, |axis| axis.stride.lhs.unsigned_abs());
    let span = count(&problem.depth).saturating_mul(step);
    step >= 64 && span > NEAR_BYTES && count(&problem.columns) > 4 * tools.kernels.panel_width()
}

/// The cycles that a step of a tile waits for a left operand that it reads across the rows of a large matrix.
fn lhs_stalls(problem: &Problem) -> f64 {
    let step = problem.depth.last().map_or(0, |axis| axis.stride.lhs.unsigned_abs());
    if step >= 2048 && count(&problem.depth).saturating_mul(step) > 2 * FAR_BYTES { 10.0 } else { 0.0 }
}

fn small_group(problem: &Problem, tools: Tools) -> Option<usize> {
    let [batch, rows, columns, depth] = problem.sizes();
    let columns = columns.next_multiple_of(tools.kernels.lanes);
    let words = (rows + columns).saturating_mul(depth).saturating_add(rows * columns);
    Some(NEAR_BYTES / tools.word() / words).filter(|&group| group.min(batch) >= 3)
}

/// The right operand's steps along the depth and the columns, if it is a large matrix that is packed.
fn far_matrix(problem: &Problem, access: RhsAccess, size: usize) -> Option<[isize; 2]> {
    let step = |axes: &[Axis]| {
        axes.last()
            .map(|axis| axis.stride.rhs)
            .filter(|&step| even_suffix(axes, step, |stride| stride.rhs) == axes.len())
    };
    let (steps, [batch, _, columns, depth]) = ([step(&problem.depth)?, step(&problem.columns)?], problem.sizes());
    let is_far = (batch * columns).saturating_mul(depth) > FAR_BYTES / size;
    (is_far && steps.contains(&(size as isize)) && !matches!(access, RhsAccess::InPlace(_))).then_some(steps)
}

pub fn offer(problem: &Problem, tools: Tools) -> Option<Offer> {
    let access = RhsAccess::of(problem, tools)?;
    let [batch, rows, columns, depth] = float_sizes(problem);
    let (vectors, tiles) = (row_vectors(problem, tools), (rows / TILE_ROWS as f64).ceil());
    let panels = (vectors / tools.kernels.tile_vectors as f64).ceil();
    // Two multiply-adds start in each cycle, and each takes four.
    let step = f64::max((rows / 2.0).ceil() * vectors, 4.0 * tiles * panels);
    let calls = if small_group(problem, tools).is_some() { 25.0 * tiles } else { 60.0 + 25.0 * tiles };
    let overhead = calls + rows * vectors;
    let lhs_packing =
        if packs_lhs(problem, tools) { 0.7 * rows * (columns / 256.0).ceil() } else { lhs_stalls(problem) * tiles };
    let rhs_packing = access.cycles(problem, tools) * vectors;
    let cycles = batch * (overhead + depth * (step + lhs_packing + rhs_packing));
    Some(Offer { problem: problem.clone(), cycles, staged: false, build })
}

fn build(problem: &Problem, tools: Tools) -> Box<dyn Method> {
    let access = RhsAccess::of(problem, tools).unwrap_or(RhsAccess::PackedAny);
    let [batch, rows, columns, depth] = problem.sizes();
    let (width, word) = (tools.kernels.panel_width(), tools.word());
    // CPUs with wider vectors have larger second-level caches.
    let (block_bytes, depth_floor) = if tools.kernels.lanes * word > 32 { (384 << 10, 384) } else { (256 << 10, 256) };
    let (depth_limit, column_limit) = match access {
        RhsAccess::InPlace(step) => ((NEAR_BYTES / step.unsigned_abs().max(columns * word)).max(1), columns),
        _ => {
            let deepest = block_bytes / (columns.next_multiple_of(width) * word);
            let depth_limit = deepest.clamp(depth_floor, 768);
            let steps = even_block(depth, depth_limit, 1).min(depth).max(64);
            (depth_limit, block_bytes / (steps * word))
        }
    };
    let packed_depth = packs_lhs(problem, tools)
        .then(|| (0..depth_limit.min(depth)).map(|step| (step * TILE_ROWS * word) as isize).collect());
    Box::new(Tiled {
        tools,
        access,
        depth: Depth::new(&problem.depth, depth_limit),
        depth_limit,
        column_limit: column_limit.next_multiple_of(width),
        packed_depth,
        is_small: (batch * rows).saturating_mul(columns + depth) <= NEAR_BYTES / word,
        far_matrix: far_matrix(problem, access, tools.rhs_size()).filter(|_| rows <= LOOKAHEAD_ROWS),
        small_group: small_group(problem, tools).filter(|_| depth <= depth_limit),
    })
}

struct Tiled {
    tools: Tools,
    access: RhsAccess,
    depth: Depth,
    depth_limit: usize,
    /// A whole number of panels.
    column_limit: usize,
    /// The offsets within a packed left tile, if left tiles are packed.
    packed_depth: Option<Vec<isize>>,
    /// Whether the left operand and the result are too small to be worth prefetching.
    is_small: bool,
    /// How many products of a batch fit the first-level cache together, if several do.
    small_group: Option<usize>,
    far_matrix: Option<[isize; 2]>,
}

/// Where one thread packs.
#[derive(Clone, Copy)]
struct Workspace {
    lhs: *mut u8,
    rhs: *mut u8,
    column_offsets: *mut isize,
}

impl Method for Tiled {
    fn grain(&self) -> Grain {
        let Tools { kernels, .. } = self.tools;
        let row_overhead = if self.access == RhsAccess::PackedAny { 2 } else { 1 } * kernels.lanes;
        let column_overhead = if self.packed_depth.is_some() { 8 } else { 1 } * kernels.lanes / 2;
        Grain { columns: kernels.panel_width(), row_overhead, column_overhead }
    }

    unsafe fn compute(&self, grid: &Grid, at: Pointers, block: &Block) -> Result<(), OutOfMemory> {
        if let Some(group) = self.small_group {
            // SAFETY: the caller's promise.
            return unsafe { self.multiply_small(grid, at, block, group) };
        }
        let width = self.tools.kernels.panel_width();
        let column_block = even_block(block.columns.len(), self.column_limit, width);
        let depth_block = even_block(block.depth.len(), self.depth_limit, 1);
        let sizes = self.workspace_sizes(column_block.min(block.columns.len()), depth_block.min(block.depth.len()));
        let mut memory = if sizes == [0; 3] { None } else { Some(Scratch::<u8>::new(sizes.iter().sum())?) };
        let rhs = memory.as_mut().map_or(std::ptr::null_mut(), |memory| memory.as_mut_ptr());
        let lhs = rhs.wrapping_add(sizes[0]);
        let workspace = Workspace { rhs, lhs, column_offsets: lhs.wrapping_add(sizes[1]).cast() };
        let mut spare = Table::default();
        for matrix in grid.batch.walk(block.batch.clone()) {
            for columns in blocks(block.columns.clone(), column_block) {
                for depth in blocks(block.depth.clone(), depth_block) {
                    let accumulate = depth.start > block.depth.start;
                    let next = self.lookahead(grid, (at + matrix).rhs, block, &columns, &depth);
                    let steps = self.depth.steps(depth, &mut spare);
                    let at = at + matrix + steps.origin;
                    // SAFETY: the caller's promise covers these parts of the block, and the workspace has room.
                    unsafe {
                        let (start, depth_step, panel_step) =
                            self.find_panels(grid, at.rhs, steps, &columns, workspace);
                        let panels = Panels { start, depth_step, panel_step, columns: columns.clone(), accumulate };
                        match &self.packed_depth {
                            None => self.multiply_in_place(grid, at, steps, &block.rows, &panels, next),
                            Some(_) => self.multiply_packed(grid, at, steps, &block.rows, &panels, next, workspace.lhs),
                        }
                    }
                }
            }
        }
        Ok(())
    }
}

impl Tiled {
    /// The bytes between packed panels. The spare cache line keeps them from sharing cache sets.
    fn packed_panel_step(&self, depth: usize) -> usize {
        depth * self.tools.kernels.panel_width() * self.tools.word() + 64
    }

    /// The bytes for the right operand, the left one and the offsets of columns. Each is a multiple of eight.
    #[inline(always)]
    fn workspace_sizes(&self, columns: usize, depth: usize) -> [usize; 3] {
        let panels = || columns.div_ceil(self.tools.kernels.panel_width()) * self.packed_panel_step(depth);
        let lhs = if self.packed_depth.is_some() { PACKED_TILES * TILE_ROWS * depth * self.tools.word() } else { 0 };
        match self.access {
            RhsAccess::InPlace(_) => [0, lhs, 0],
            RhsAccess::PackedRows => [panels(), lhs, 0],
            RhsAccess::PackedAny => [panels(), lhs, (columns * size_of::<isize>()).next_multiple_of(64)],
        }
    }

    /// The part of the matrix at `rhs` that is packed after the one at `columns` and `depth`. Beyond the block, that is
    /// a guess at this thread's next task.
    #[inline(always)]
    fn lookahead(
        &self,
        grid: &Grid,
        rhs: *const u8,
        block: &Block,
        columns: &Range<usize>,
        depth: &Range<usize>,
    ) -> Lookahead {
        let Some([depth_step, column_step]) = self.far_matrix else { return Lookahead::NONE };
        let is_matrix_done = columns.end == block.columns.end && block.batch.len() > 1;
        let (rhs, next_column, next_step) = if depth.end < block.depth.end {
            (rhs, columns.start, depth.end)
        } else if columns.end < grid.columns.len && !is_matrix_done {
            (rhs, columns.end, block.depth.start)
        } else if grid.batch.len > 1 {
            (rhs.wrapping_offset(grid.batch.inner.stride.rhs), block.columns.start, block.depth.start)
        } else {
            return Lookahead::NONE;
        };
        let start = rhs.wrapping_offset(next_column as isize * column_step + next_step as isize * depth_step);
        let panels = columns.len() / self.tools.kernels.panel_width();
        let turns = block.rows.len() / TILE_ROWS * panels * depth.len().div_ceil(TURN_STEPS) * 3 / 4;
        if column_step == self.tools.rhs_size() as isize {
            Lookahead::new(start, depth.len(), depth_step, columns.len() * column_step as usize, turns)
        } else {
            Lookahead::new(start, columns.len(), column_step, depth.len() * depth_step as usize, turns)
        }
    }

    /// Finds or packs a block of the right operand. Returns its start, and the bytes between steps and panels.
    #[inline(always)]
    unsafe fn find_panels(
        &self,
        grid: &Grid,
        rhs: *const u8,
        steps: Steps<'_>,
        columns: &Range<usize>,
        workspace: Workspace,
    ) -> (*const u8, isize, isize) {
        let panel_bytes = (self.tools.kernels.panel_width() * self.tools.word()) as isize;
        let from = rhs.wrapping_add(columns.start * self.tools.rhs_size());
        if let RhsAccess::InPlace(depth_step) = self.access {
            return (from.wrapping_offset(steps.rhs.first().copied().unwrap_or(0)), depth_step, panel_bytes);
        }
        let (to, panel_step) = (workspace.rhs, self.packed_panel_step(steps.rhs.len()));
        let offsets = std::ptr::slice_from_raw_parts_mut(workspace.column_offsets, columns.len());
        let mut pack = Pack { from, depth: steps.rhs, columns: offsets, column_count: columns.len(), to, panel_step };
        // SAFETY: the caller promises that the block is in bounds and fits the workspace.
        unsafe {
            if self.access == RhsAccess::PackedRows {
                (self.tools.source.pack_rows)(&pack);
            } else {
                let mut slots = &mut *offsets;
                for (start, run) in grid.columns.runs(columns.clone()) {
                    let now;
                    (now, slots) = slots.split_at_mut(run.size);
                    now.iter_mut().zip(0..).for_each(|(slot, index)| *slot = start.rhs + index * run.stride.rhs);
                }
                pack.from = rhs;
                (self.tools.kernels.pack_any)(&pack);
            }
        }
        (to, panel_bytes, panel_step as isize)
    }

    /// Multiplies left rows by a block of the right operand.
    #[inline(always)]
    unsafe fn multiply_in_place(
        &self,
        grid: &Grid,
        at: Pointers,
        steps: Steps<'_>,
        rows: &Range<usize>,
        panels: &Panels,
        next: Lookahead,
    ) {
        let ahead = grid.rows.inner.stride.lhs * TILE_ROWS as isize + steps.lhs.first().unwrap_or(&0);
        let mut calls = TileCalls::new(self.tools.kernels, panels, steps.lhs, (!self.is_small).then_some(ahead));
        calls.fetch_meanwhile(next);
        let mut tiles = grid.row_tiles(rows.clone());
        while let Some((tile, rows, repeat)) = tiles.next(calls.most_repeats()) {
            // SAFETY: the caller's promise.
            unsafe { calls.multiply((at + tile).lhs, (at + tile).out, rows, repeat) };
        }
    }

    /// Multiplies a batch of products that are each one block, with the loop over the batch in the microkernel.
    #[inline(always)]
    unsafe fn multiply_small(&self, grid: &Grid, at: Pointers, block: &Block, group: usize) -> Result<(), OutOfMemory> {
        let sizes = self.workspace_sizes(block.columns.len(), block.depth.len());
        let mut memory = Scratch::<u8>::new(group.min(block.batch.len()) * sizes[0] + sizes[2])?;
        let (column_offsets, packed) = memory.split_at_mut(sizes[2]);
        let (column_offsets, packed) = (column_offsets.as_mut_ptr().cast(), packed.as_mut_ptr());
        let mut spare = Table::default();
        let steps = self.depth.steps(block.depth.clone(), &mut spare);
        for (first, mut run) in blocks(block.batch.clone(), group).flat_map(|batch| grid.batch.runs(batch)) {
            let at = at + first + steps.origin;
            let find = |matrix: usize| {
                let workspace = Workspace { lhs: packed, rhs: packed.wrapping_add(matrix * sizes[0]), column_offsets };
                // SAFETY: the caller promises that the matrix is in bounds, and the workspace has room for a group.
                unsafe { self.find_panels(grid, (at + run.stride * matrix).rhs, steps, &block.columns, workspace) }
            };
            let (start, depth_step, panel_step) = find(0);
            if sizes[0] > 0 {
                (1..run.size).for_each(|matrix| _ = find(matrix));
                run.stride.rhs = sizes[0] as isize;
            }
            let panels = Panels { start, depth_step, panel_step, columns: block.columns.clone(), accumulate: false };
            let mut calls = TileCalls::new(self.tools.kernels, &panels, steps.lhs, None);
            let mut tiles = grid.row_tiles(block.rows.clone());
            while let Some((tile, rows, _)) = tiles.next(1) {
                // SAFETY: the caller's promise.
                unsafe { calls.multiply((at + tile).lhs, (at + tile).out, rows, run) };
            }
        }
        Ok(())
    }

    /// As [`Tiled::multiply_in_place`], through `buffer`, which must have room for `PACKED_TILES`.
    #[inline(never)]
    #[expect(clippy::too_many_arguments)]
    unsafe fn multiply_packed(
        &self,
        grid: &Grid,
        at: Pointers,
        steps: Steps<'_>,
        rows: &Range<usize>,
        panels: &Panels,
        next: Lookahead,
        buffer: *mut u8,
    ) {
        let (word, depth) = (self.tools.word(), &self.packed_depth.as_deref().unwrap_or_default()[..steps.lhs.len()]);
        let pack = if word == 4 { pack_tiles::<u32> } else { pack_tiles::<u64> };
        let packed_rows = Rows::even(TILE_ROWS, Offsets { lhs: word as isize, ..Offsets::default() }).lhs;
        let mut calls = TileCalls::new(self.tools.kernels, panels, depth, Some(0));
        calls.fetch_meanwhile(next);
        let (mut tiles, mut group) = (grid.row_tiles(rows.clone()), [Default::default(); PACKED_TILES]);
        loop {
            let count =
                group.iter_mut().map_while(|slot| tiles.next(1).map(|(tile, &rows, _)| *slot = (tile, rows))).count();
            if count == 0 {
                return;
            }
            // SAFETY: the caller's promise.
            unsafe {
                pack(at.lhs, &group[..count], steps.lhs, buffer);
                for (index, &(tile, rows)) in group[..count].iter().enumerate() {
                    let lhs = buffer.add(index * depth.len() * TILE_ROWS * word);
                    calls.multiply(lhs, (at + tile).out, &Rows { lhs: packed_rows, ..rows }, Axis::ONCE);
                }
            }
        }
    }
}
