//! The one form that every dot and convolution is brought to.

use crate::axes::{Axis, Offsets, count, make_dense, order_by};

/// `out[batch, row, column] = Σ lhs[batch, row, depth] · rhs[batch, depth, column]`.
///
/// Each index stands for nested loops, outermost first. Strides may be negative, and those of the operands
/// may overlap. Rows do not move `rhs`, columns do not move `lhs`, and depth does not move `out`. Only the
/// depth may be empty.
#[derive(Clone, Debug, Default)]
pub struct Problem {
    pub origin: Offsets,
    pub batch: Vec<Axis>,
    pub rows: Vec<Axis>,
    pub columns: Vec<Axis>,
    pub depth: Vec<Axis>,
}

impl Problem {
    /// Changes the origin and every stride.
    pub fn map_offsets(&mut self, change: impl Fn(Offsets) -> Offsets) {
        self.origin = change(self.origin);
        for axis in [&mut self.batch, &mut self.rows, &mut self.columns, &mut self.depth].into_iter().flatten() {
            axis.stride = change(axis.stride);
        }
    }

    /// The same results, with the operands exchanged if `swap`.
    pub fn swapped_if(mut self, swap: bool) -> Problem {
        if swap {
            std::mem::swap(&mut self.rows, &mut self.columns);
            self.map_offsets(|Offsets { lhs, rhs, out }| Offsets { lhs: rhs, rhs: lhs, out });
        }
        self
    }

    /// Orders the loops so that results are written, and left rows read, in the order of memory.
    pub fn ordered(mut self) -> Problem {
        for axes in [&mut self.batch, &mut self.rows, &mut self.columns] {
            order_by(axes, |stride| stride.out);
        }
        order_by(&mut self.depth, |stride| stride.lhs);
        self
    }

    /// Keeps the innermost `kept` loops of the columns, and makes the others part of the batch.
    pub fn keep_columns(&mut self, kept: usize) {
        let moved = self.columns.len().saturating_sub(kept);
        self.batch.extend(self.columns.drain(..moved));
    }

    /// Sends the results to a dense array of words instead. Returns the loops that copy that array, as their
    /// left operand, to where the results belong.
    pub fn stage_results(&mut self, word: usize) -> Vec<Axis> {
        let mut copy = [&self.batch[..], &self.rows, &self.columns].concat();
        make_dense(&mut copy, word as isize, |stride| &mut stride.lhs);
        let loops = [&mut self.batch, &mut self.rows, &mut self.columns].into_iter().flatten();
        for (axis, copied) in loops.zip(&mut copy) {
            (axis.stride.out, copied.stride.rhs) = (copied.stride.lhs, 0);
        }
        self.origin.out = 0;
        order_by(&mut copy, |stride| stride.out);
        copy
    }

    /// The steps of the batch, the rows, the columns and the depth.
    pub fn sizes(&self) -> [usize; 4] {
        [&self.batch, &self.rows, &self.columns, &self.depth].map(|axes| count(axes))
    }

    pub fn result_count(&self) -> usize {
        count(&self.batch) * count(&self.rows) * count(&self.columns)
    }
}
