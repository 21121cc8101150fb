//! The loops of the tiled method.

use std::ops::Range;

use pjrt_cpu_kernels_base::{OutOfMemory, Scratch};

use super::{RhsAccess, Tiled};
use crate::axes::{Axis, Offsets, Pointers, blocks};
use crate::finish::Finishing;
use crate::method::depth::{Steps, Table};
use crate::method::{Block, Grain, Grid, Member, Method, Tools};
use crate::micro::lookahead::Fetcher;
use crate::micro::pack::{PACKED_TILES, Pack, pack_tiles};
use crate::micro::tile::{Panels, Rows, TILE_ROWS, TileCalls};

/// Where one thread packs the right operand.
#[derive(Clone, Copy)]
struct Workspace {
    rhs: *mut u8,
    column_offsets: *mut isize,
    /// The matrices that are packed together, as for [`Pack::repeat`].
    matrices: Axis,
}

impl Method for Tiled {
    fn grain(&self) -> Grain {
        let Tools { kernels, .. } = self.tools;
        let row_overhead = if self.access == RhsAccess::PackedAny { 2 } else { 1 } * kernels.lanes;
        let column_overhead = if self.packed_depth.is_some() { 8 } else { 1 } * kernels.lanes / 2;
        let stage_columns = self.small_group.is_none().then_some(self.column_limit);
        Grain { columns: kernels.panel_width(), row_overhead, column_overhead, stage_columns }
    }

    fn depth_block(&self) -> usize {
        self.depth_limit
    }

    fn can_finish(&self) -> bool {
        self.small_group.is_none()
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
        if let Some(group) = self.small_group {
            // SAFETY: the caller's promise.
            return unsafe { self.multiply_small(grid, at, block, group) };
        }
        let [rhs_bytes, lhs_bytes, offset_bytes] = self.workspace_sizes(self.largest_piece[0], self.largest_piece[1]);
        let mut memory = Scratch::<u8>::new(rhs_bytes + lhs_bytes + offset_bytes)?;
        let rhs = memory.as_mut_ptr();
        let lhs = rhs.wrapping_add(rhs_bytes);
        let workspace = Workspace { rhs, column_offsets: lhs.wrapping_add(lhs_bytes).cast(), matrices: Axis::ONCE };
        let (mut spare, mut current) = (Table::default(), Some(self.first_piece(block, block.batch.start)));
        while let Some(piece) = current {
            current = self.piece_after(&piece, block);
            let Some(stage) = member.next_stage(&block.rows, self.row_granule) else { continue };
            let upcoming = || upcoming.map(|block| self.first_piece(block, block.batch.start));
            let next = self.far_matrix.and_then(|_| current.clone().or_else(upcoming));
            let mut fetcher = next.and_then(|next| self.fetcher(grid, at.rhs, [&piece, &next], block.rows.len()));
            let accumulate = piece.depth.start > block.depth.start;
            let finishing = finishing.filter(|_| piece.depth.end == block.depth.end);
            let steps = self.depth.steps(piece.depth, &mut spare);
            let at = at + grid.batch.locate(piece.matrix).0 + steps.origin;
            // SAFETY: the caller's promise covers the piece, and the workspace has room.
            unsafe {
                let (start, depth_step, panel_step) = self.find_panels(grid, at.rhs, steps, &piece.columns, workspace);
                let panels = Panels { start, depth_step, panel_step, columns: piece.columns, accumulate, finishing };
                for rows in stage {
                    match &self.packed_depth {
                        None => self.multiply_in_place(grid, at, steps, &rows, &panels, fetcher.as_mut()),
                        Some(_) => self.multiply_packed(grid, at, steps, &rows, &panels, fetcher.as_mut(), lhs),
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
        let (depth, second_row, column_count, repeat) = (steps.rhs, self.second_row, columns.len(), workspace.matrices);
        let mut pack = Pack { from, depth, second_row, columns: offsets, column_count, to, panel_step, repeat };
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
        fetcher: Option<&mut Fetcher>,
    ) {
        let ahead = grid.rows.inner.stride.lhs * TILE_ROWS as isize;
        let mut calls = TileCalls::new(self.tools.kernels, panels, steps.lhs, (!self.is_small).then_some(ahead));
        if self.is_regular {
            calls.use_regular(&self.tools.kernels.regular_tile.dense);
        }
        fetcher.into_iter().for_each(|fetcher| calls.also_fetch(fetcher));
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
            let matrices = Axis::new(run.size, 0, run.stride.rhs, sizes[0] as isize);
            let workspace = Workspace { rhs: packed, column_offsets, matrices };
            // SAFETY: the caller promises that the matrices are in bounds, and the workspace has room for a group.
            let (start, depth_step, panel_step) =
                unsafe { self.find_panels(grid, at.rhs, steps, &block.columns, workspace) };
            if sizes[0] > 0 {
                run.stride.rhs = sizes[0] as isize;
            }
            let panels = Panels {
                start,
                depth_step,
                panel_step,
                columns: block.columns.clone(),
                accumulate: false,
                finishing: None,
            };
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
        fetcher: Option<&mut Fetcher>,
        buffer: *mut u8,
    ) {
        let (word, depth) = (self.tools.word(), &self.packed_depth.as_deref().unwrap_or_default()[..steps.lhs.len()]);
        let pack = if word == 4 { pack_tiles::<u32> } else { pack_tiles::<u64> };
        let packed_rows = Rows::even(TILE_ROWS, Offsets { lhs: word as isize, ..Offsets::default() }).lhs;
        let mut calls = TileCalls::new(self.tools.kernels, panels, depth, Some(0));
        if self.is_regular {
            calls.use_regular(&self.tools.kernels.regular_tile.packed);
        }
        fetcher.into_iter().for_each(|fetcher| calls.also_fetch(fetcher));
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
