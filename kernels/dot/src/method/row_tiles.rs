//! Cuts rows into the tiles that microkernels take.

use std::ops::Range;

use crate::axes::{Axes, Offsets, Walk};
use crate::micro::tile::{Rows, TILE_ROWS};

pub struct RowTiles<'a> {
    walk: Walk<'a>,
    /// Six steps of the inner loop, which is what most tiles are.
    even: &'a Rows,
    other: Rows,
}

impl<'a> RowTiles<'a> {
    #[inline(always)]
    pub fn new(rows: &'a Axes, even: &'a Rows, range: Range<usize>) -> Self {
        RowTiles { walk: rows.walk(range), even, other: Rows::default() }
    }

    /// The offsets of the next tile, and those of its rows from there.
    #[inline(always)]
    pub fn next(&mut self) -> Option<(Offsets, &Rows)> {
        // A last tile of one or two rows would wait on its own sums, so share the rows with the one before.
        let count = if matches!(self.walk.len(), 7 | 8) { 4 } else { self.walk.len().min(TILE_ROWS) };
        let first = self.walk.next()?;
        if count == TILE_ROWS && self.walk.skip_within_run(TILE_ROWS - 1) {
            return Some((first, self.even));
        }
        self.other.count = count;
        for index in 1..TILE_ROWS {
            let row = if index < count { self.walk.next()? } else { first };
            (self.other.lhs[index], self.other.out[index]) = (row.lhs - first.lhs, row.out - first.out);
        }
        Some((first, &self.other))
    }
}
