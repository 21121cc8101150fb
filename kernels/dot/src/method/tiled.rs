//! The general method: tiles of six rows, summed in registers.
//!
//! A block of the right operand is packed to fit the second-level cache, and then every tile of left rows,
//! read where it lies, crosses that block. Each thread packs for itself, so none waits for another.

use std::ops::Range;

use pjrt_cpu_kernels_base::{OutOfMemory, Scratch};

use super::depth::{Depth, Steps, Table};
use super::{Block, Grain, Grid, Method, Offer, Tools, float_sizes, next_rows, row_vectors};
use crate::axes::{Pointers, blocks, count, even_block, even_suffix, is_dense};
use crate::micro::pack::{Pack, pack_tiles};
use crate::micro::tile::{Rows, TILE_ROWS, Tile};
use crate::problem::Problem;

fn knob(name: &str, default: usize) -> usize {
    std::env::var(name).ok().and_then(|v| v.parse().ok()).unwrap_or(default)
}

/// What the first-level cache surely holds.
const NEAR_BYTES: usize = 24 << 10;
/// With so few rows, reading the right operand twice from cache costs less than packing it.
const FEW_ROWS: usize = 2 * TILE_ROWS;
/// The tiles whose left rows are packed together.
const PACKED_TILES: usize = 8;

/// How the microkernel gets at the right operand.
#[derive(Clone, Copy, PartialEq)]
enum RhsAccess {
    /// In place, with these bytes between steps: it stays in cache.
    Resident(isize),
    /// In place, a few steps at a time, so that memory is read in order.
    Streamed(isize),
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
        let span = depth.saturating_mul(step.unsigned_abs().max(columns * tools.word()));
        Some(if tools.rhs_is_narrow() || !is_even {
            RhsAccess::PackedRows
        } else if span <= NEAR_BYTES && rows <= knob("RR", 64) {
            RhsAccess::Resident(step)
        } else if rows <= knob("FEW", FEW_ROWS) {
            RhsAccess::Streamed(step)
        } else {
            RhsAccess::PackedRows
        })
    }

    fn cycles_per_element(self, problem: &Problem, word: usize) -> f64 {
        let word = word as isize;
        let scale = word as f64 / 4.0;
        match self {
            RhsAccess::Resident(_) => 0.0,
            RhsAccess::Streamed(_) => 0.1 * scale,
            RhsAccess::PackedRows => 0.25 * scale,
            RhsAccess::PackedAny => match (problem.columns.last(), problem.depth.last()) {
                (Some(run), _) if run.stride.rhs == word && run.size >= 8 => 0.35 * scale + 6.0 / run.size as f64,
                (_, Some(run)) if run.stride.rhs == word && run.size >= 4 => 0.5 * scale + 2.0 / run.size as f64,
                _ => 1.3,
            },
        }
    }
}

/// Whether each step of a left row lies in another cache line, and many panels would pay for that.
fn packs_lhs(problem: &Problem, tools: Tools) -> bool {
    let step = problem.depth.last().map_or(0, |axis| axis.stride.lhs.unsigned_abs());
    let span = count(&problem.depth).saturating_mul(step);
    step >= 64 && span > NEAR_BYTES && count(&problem.columns) > knob("PL", 4) * tools.kernels.panel_width()
}

pub fn offer(problem: &Problem, tools: Tools) -> Option<Offer> {
    let access = RhsAccess::of(problem, tools)?;
    let [batch, rows, columns, depth] = float_sizes(problem);
    let (vectors, tiles) = (row_vectors(problem, tools), (rows / TILE_ROWS as f64).ceil());
    let panels = (vectors / tools.kernels.tile_vectors as f64).ceil();
    // Two multiply-adds start in each cycle, and each takes four.
    let step = f64::max((rows / 2.0).ceil() * vectors, 4.0 * tiles * panels);
    let overhead = 40.0 + 30.0 * tiles + rows * vectors * 1.5;
    let lhs_packing = if packs_lhs(problem, tools) { 0.5 * rows * (columns / 256.0).ceil() } else { 0.0 };
    let rhs_packing = access.cycles_per_element(problem, tools.word()) * vectors * tools.kernels.lanes as f64;
    let cycles = batch * (overhead + depth * (step + lhs_packing + rhs_packing));
    Some(Offer { problem: problem.clone(), cycles, staged: false, build })
}

fn build(problem: &Problem, tools: Tools) -> Box<dyn Method> {
    let access = RhsAccess::of(problem, tools).unwrap_or(RhsAccess::PackedAny);
    let [_, _, columns, depth] = problem.sizes();
    let (width, word) = (tools.kernels.panel_width(), tools.word());
    // CPUs with wider vectors have larger second-level caches.
    let block_bytes = if tools.kernels.lanes * word > 32 { 512 << 10 } else { knob("BB", 256) << 10 };
    let (depth_limit, column_limit) = match access {
        RhsAccess::Resident(_) => (depth.max(1), columns),
        RhsAccess::Streamed(step) => {
            ((NEAR_BYTES / step.unsigned_abs().max(1)).clamp(knob("SK", 16), 512), knob("SN", 8192) / word)
        }
        _ => {
            let deepest = block_bytes / (columns.next_multiple_of(width) * word);
            let depth_limit = deepest.clamp(knob("KC", 256), 768);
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
        ahead: knob("AH", 512) as isize,
        stream_ahead: knob("SA", 128) as isize,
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
    ahead: isize,
    stream_ahead: isize,
}

/// Where one thread packs.
struct Workspace {
    lhs: Scratch<u8>,
    rhs: Scratch<u8>,
    column_offsets: Scratch<isize>,
}

/// A block of the right operand, as the microkernel reads it.
struct Panels {
    start: *const u8,
    depth_step: isize,
    panel_step: isize,
    ahead: isize,
    columns: Range<usize>,
    accumulate: bool,
}

impl Method for Tiled {
    fn grain(&self) -> Grain {
        let Tools { kernels, .. } = self.tools;
        let row_overhead = if self.access == RhsAccess::PackedAny { 2 } else { 1 } * kernels.lanes;
        let column_overhead = if self.packed_depth.is_some() { 2 } else { 1 } * kernels.lanes / 2;
        Grain { columns: kernels.panel_width(), row_overhead, column_overhead }
    }

    unsafe fn compute(&self, grid: &Grid, at: Pointers, block: &Block) -> Result<(), OutOfMemory> {
        let width = self.tools.kernels.panel_width();
        let column_block = even_block(block.columns.len(), self.column_limit, width);
        let depth_block = even_block(block.depth.len(), self.depth_limit, 1);
        let in_place = matches!(self.access, RhsAccess::Resident(_) | RhsAccess::Streamed(_));
        let mut workspace = None;
        if !in_place || self.packed_depth.is_some() {
            workspace =
                Some(self.workspace(column_block.min(block.columns.len()), depth_block.min(block.depth.len()))?);
        }
        let mut spare = Table::default();
        for matrix in grid.batch.walk(block.batch.clone()) {
            for columns in blocks(block.columns.clone(), column_block) {
                for depth in blocks(block.depth.clone(), depth_block) {
                    let accumulate = depth.start > block.depth.start;
                    let steps = self.depth.steps(depth, &mut spare);
                    let at = at + matrix + steps.origin;
                    // SAFETY: the caller's promise covers these parts of the block, and the workspace has room.
                    unsafe {
                        let panels = self.panels(grid, at.rhs, steps, columns.clone(), workspace.as_mut());
                        let panels = Panels { accumulate, ..panels };
                        self.multiply_rows(grid, at, steps, block.rows.clone(), &panels, workspace.as_mut());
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

    fn workspace(&self, columns: usize, depth: usize) -> Result<Workspace, OutOfMemory> {
        let packs_any = self.access == RhsAccess::PackedAny;
        let packs_rhs = packs_any || self.access == RhsAccess::PackedRows;
        let panels = if packs_rhs { columns.div_ceil(self.tools.kernels.panel_width()) } else { 0 };
        let lhs_rows = if self.packed_depth.is_some() { PACKED_TILES * TILE_ROWS } else { 0 };
        Ok(Workspace {
            lhs: Scratch::new(lhs_rows * depth * self.tools.word())?,
            rhs: Scratch::new(panels * self.packed_panel_step(depth))?,
            column_offsets: Scratch::new(if packs_any { columns } else { 0 })?,
        })
    }

    /// Finds or packs a block of the right operand.
    #[inline(always)]
    unsafe fn panels(
        &self,
        grid: &Grid,
        rhs: *const u8,
        steps: Steps<'_>,
        columns: Range<usize>,
        workspace: Option<&mut Workspace>,
    ) -> Panels {
        let panel_bytes = (self.tools.kernels.panel_width() * self.tools.word()) as isize;
        let first_column = rhs.wrapping_add(columns.start * self.tools.rhs_size());
        if let RhsAccess::Resident(depth_step) | RhsAccess::Streamed(depth_step) = self.access {
            let start = first_column.wrapping_offset(steps.rhs.first().copied().unwrap_or(0));
            let ahead = self.stream_ahead * panel_bytes / 64;
            return Panels { start, depth_step, panel_step: panel_bytes, ahead, columns, accumulate: false };
        }
        let workspace = workspace.expect("a method that packs has a workspace");
        let (to, panel_step) = (workspace.rhs.as_mut_ptr(), self.packed_panel_step(steps.rhs.len()));
        let pack =
            Pack { from: first_column, depth: steps.rhs, columns: &[], column_count: columns.len(), to, panel_step };
        // SAFETY: the caller promises that the block is in bounds and fits the workspace.
        unsafe {
            if self.access == RhsAccess::PackedRows {
                (self.tools.source.pack_rows)(&pack);
            } else {
                let offsets = &mut workspace.column_offsets[..columns.len()];
                offsets.iter_mut().zip(grid.columns.walk(columns.clone())).for_each(|(slot, at)| *slot = at.rhs);
                (self.tools.kernels.pack_any)(&Pack { from: rhs, columns: offsets, ..pack });
            }
        }
        let (panel_step, ahead) = (panel_step as isize, self.ahead * panel_bytes / 64);
        Panels { start: to, depth_step: panel_bytes, panel_step, ahead, columns, accumulate: false }
    }

    /// Multiplies left rows by a block of the right operand.
    #[inline(always)]
    unsafe fn multiply_rows(
        &self,
        grid: &Grid,
        at: Pointers,
        steps: Steps<'_>,
        rows: Range<usize>,
        panels: &Panels,
        workspace: Option<&mut Workspace>,
    ) {
        let mut walk = grid.rows.walk(rows);
        let Some((packed_depth, workspace)) = self.packed_depth.as_ref().zip(workspace) else {
            let ahead = grid.rows.inner.stride.lhs * TILE_ROWS as isize + steps.lhs.first().unwrap_or(&0);
            while let Some(rows) = next_rows(&mut walk, at) {
                // SAFETY: the caller's promise.
                unsafe { self.multiply_tile(rows, steps.lhs, ahead, panels) };
            }
            return;
        };
        while let Some(first) = next_rows(&mut walk, at) {
            let (mut tiles, mut count) = ([first; PACKED_TILES], 1);
            while count < PACKED_TILES
                && let Some(rows) = next_rows(&mut walk, at)
            {
                tiles[count] = rows;
                count += 1;
            }
            let pack = if self.tools.word() == 4 { pack_tiles::<u32> } else { pack_tiles::<u64> };
            // SAFETY: the caller's promise, and the workspace has room for `PACKED_TILES`.
            unsafe {
                pack(&mut tiles[..count], steps.lhs, workspace.lhs.as_mut_ptr());
                for &rows in &tiles[..count] {
                    self.multiply_tile(rows, &packed_depth[..steps.lhs.len()], 0, panels);
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn multiply_tile(&self, rows: Rows, lhs_depth: &[isize], lhs_ahead: isize, panels: &Panels) {
        let kernels = self.tools.kernels;
        // Widths are powers of two, and a division would show in the time of a small product.
        let (width, lanes) = (kernels.panel_width(), kernels.lanes);
        let (whole, rest) = (panels.columns.len() >> width.trailing_zeros(), panels.columns.len() & (width - 1));
        let pairs = (rows.count - 1) / 2;
        let mut tile = Tile {
            rows,
            lhs_depth,
            lhs_ahead,
            rhs: panels.start,
            rhs_depth_step: panels.depth_step,
            rhs_panel_step: panels.panel_step,
            rhs_ahead: panels.ahead,
            out_start: panels.columns.start * kernels.word(),
            panels: whole,
            last_lanes: rest & (lanes - 1),
            accumulate: panels.accumulate,
        };
        // SAFETY: the caller promises that the rows and the panels are in bounds.
        unsafe {
            if whole > 0 {
                kernels.tile[kernels.tile_vectors - 1][pairs][0](&tile);
            }
            if rest > 0 {
                tile.rhs = tile.rhs.wrapping_offset(whole as isize * panels.panel_step);
                tile.out_start += whole * width * kernels.word();
                tile.panels = 1;
                kernels.tile[(rest - 1) >> lanes.trailing_zeros()][pairs][usize::from(tile.last_lanes > 0)](&tile);
            }
        }
    }
}
