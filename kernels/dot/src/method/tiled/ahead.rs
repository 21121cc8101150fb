//! Which piece of the right operand a thread needs next, and how it is fetched meanwhile.

use std::ops::Range;

use super::Tiled;
use crate::axes::even_block;
use crate::method::{Block, Grid};
use crate::micro::lookahead::{Fetcher, TURN_STEPS};
use crate::micro::tile::TILE_ROWS;

/// As much of the right operand as is packed at once.
#[derive(Clone)]
pub struct Piece {
    pub matrix: usize,
    pub columns: Range<usize>,
    pub depth: Range<usize>,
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

    /// What fetches the piece `next` of the operand at `rhs` while `rows` cross the present one.
    pub(super) fn fetcher(
        &self,
        grid: &Grid,
        rhs: *const u8,
        [present, next]: [&Piece; 2],
        rows: usize,
    ) -> Option<Fetcher> {
        let [depth_step, column_step] = self.far_matrix?;
        let (width, Piece { columns, depth, .. }) = (self.tools.kernels.panel_width(), next);
        let within = columns.start as isize * column_step + depth.start as isize * depth_step;
        let start = rhs.wrapping_offset(grid.batch.locate(next.matrix).0.rhs + within);
        let turns =
            rows / TILE_ROWS * (present.columns.len() / width) * present.depth.len().div_ceil(TURN_STEPS) * 3 / 4;
        if column_step != self.tools.rhs_size() as isize {
            return Some(Fetcher::new(start, columns.len(), column_step, depth.len() * depth_step as usize, turns));
        }
        let (runs, step) =
            if self.tools.source.pairs_rows { (2 * depth.len(), self.second_row) } else { (depth.len(), depth_step) };
        Some(Fetcher::new(start, runs, step, columns.len() * column_step as usize, turns))
    }
}
