//! Which piece of the right operand a thread needs next, and what the microkernel does about it meanwhile.

use std::ops::Range;

use pjrt_cpu_kernels_base::{OutOfMemory, Scratch};

use super::Tiled;
use crate::axes::even_block;
use crate::method::{Block, Grid};
use crate::micro::lookahead::{Fetcher, Meanwhile, Packer, TURN_STEPS};
use crate::micro::tile::TILE_ROWS;

/// As much of the right operand as is packed at once.
#[derive(Clone, PartialEq)]
pub struct Piece {
    pub matrix: usize,
    pub columns: Range<usize>,
    pub depth: Range<usize>,
}

/// What a thread carries from one block of a product to its next.
#[derive(Default)]
pub struct Relay {
    /// The block that is likely to follow the present one.
    pub upcoming: Option<Block>,
    memory: Option<Scratch<u8>>,
    /// A piece that was packed ahead, into which half of the memory, and how many of its steps.
    packed: Option<(Piece, usize, usize)>,
}

impl Relay {
    /// The same memory at each call, which must ask for the same size.
    #[inline(always)]
    pub(super) fn memory(&mut self, bytes: usize) -> Result<*mut u8, OutOfMemory> {
        if self.memory.is_none() {
            self.memory = Some(Scratch::new(bytes)?);
        }
        Ok(self.memory.as_mut().map_or(std::ptr::null_mut(), |memory| memory.as_mut_ptr()))
    }

    /// The half that `piece` belongs in, and the steps that are there already.
    #[inline(always)]
    pub(super) fn take_packed(&mut self, piece: &Piece) -> (usize, usize) {
        self.packed.take().filter(|packed| packed.0 == *piece).map_or((0, 0), |(_, half, steps)| (half, steps))
    }

    pub(super) fn leave_packed(&mut self, piece: Piece, half: usize, steps: usize) {
        self.packed = Some((piece, half, steps));
    }
}

impl Tiled {
    #[inline(always)]
    fn columns_from(&self, start: usize, block: &Block) -> Range<usize> {
        let width = self.tools.kernels.panel_width();
        start..block.columns.end.min(start + even_block(block.columns.len(), self.column_limit, width))
    }

    #[inline(always)]
    fn depth_from(&self, start: usize, block: &Block) -> Range<usize> {
        start..block.depth.end.min(start + even_block(block.depth.len(), self.depth_limit, 1))
    }

    /// An empty depth gives an empty piece, so that an empty sum is stored.
    #[inline(always)]
    pub(super) fn first_piece(&self, block: &Block, matrix: usize) -> Piece {
        let (columns, depth) =
            (self.columns_from(block.columns.start, block), self.depth_from(block.depth.start, block));
        Piece { matrix, columns, depth }
    }

    #[inline(always)]
    pub(super) fn piece_after(&self, piece: &Piece, block: &Block) -> Option<Piece> {
        if piece.depth.end < block.depth.end {
            Some(Piece { depth: self.depth_from(piece.depth.end, block), ..piece.clone() })
        } else if piece.columns.end < block.columns.end {
            Some(Piece {
                columns: self.columns_from(piece.columns.end, block),
                ..self.first_piece(block, piece.matrix)
            })
        } else {
            (piece.matrix + 1 < block.batch.end).then(|| self.first_piece(block, piece.matrix + 1))
        }
    }

    /// The work on the piece `next` of the operand at `rhs` while `rows` cross the present one. It may pack into `to`.
    pub(super) fn meanwhile(
        &self,
        grid: &Grid,
        rhs: *const u8,
        [present, next]: [&Piece; 2],
        rows: usize,
        to: *mut u8,
    ) -> Meanwhile {
        let Some([depth_step, column_step]) = self.far_matrix else { return Meanwhile::Nothing };
        let (width, Piece { columns, depth, .. }) = (self.tools.kernels.panel_width(), next);
        let within = columns.start as isize * column_step + depth.start as isize * depth_step;
        let start = rhs.wrapping_offset(grid.batch.locate(next.matrix).0.rhs + within);
        let turns =
            rows / TILE_ROWS * (present.columns.len() / width) * present.depth.len().div_ceil(TURN_STEPS) * 3 / 4;
        if self.packs_ahead && columns.len() >= width {
            let (panels, panel_step) = (columns.len() / width, self.packed_panel_step(depth.len()));
            Meanwhile::Pack(Packer::new((start, depth_step), (to, panel_step), [depth.len(), panels], turns))
        } else if column_step == self.tools.rhs_size() as isize {
            let (runs, step) = if self.tools.source.pairs_rows {
                (2 * depth.len(), self.second_row)
            } else {
                (depth.len(), depth_step)
            };
            Meanwhile::Fetch(Fetcher::new(start, runs, step, columns.len() * column_step as usize, turns))
        } else {
            Meanwhile::Fetch(Fetcher::new(start, columns.len(), column_step, depth.len() * depth_step as usize, turns))
        }
    }
}
