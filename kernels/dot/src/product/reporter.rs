//! Hands finished results to an epilogue.

use std::ops::Range;

use super::Product;
use crate::Epilogue;
use crate::axes::Pointers;
use crate::method::Block;

impl Product {
    pub(super) fn reporter<'a>(&self, arrays: Pointers, epilogue: &'a Epilogue<'a>) -> Reporter<'a> {
        Reporter { out: arrays.out, size: self.out.size(), pending: 0..0, epilogue }
    }

    pub(super) unsafe fn report_block(&self, mut reporter: Reporter<'_>, block: &Block) {
        let first_column = self.origin.out + (block.columns.start * self.out.size()) as isize;
        // SAFETY: the caller has the block's results to itself.
        unsafe {
            for matrix in self.grid.batch.walk(block.batch.clone()) {
                for row in self.grid.rows.walk(block.rows.clone()) {
                    reporter.push(first_column + matrix.out + row.out, block.columns.len());
                }
            }
            reporter.flush();
        }
    }
}

/// Joins neighbouring runs of results before it gives them to an epilogue.
///
/// Its user must have the results that it pushes to itself until it has flushed.
pub struct Reporter<'a> {
    out: *mut u8,
    size: usize,
    pending: Range<usize>,
    epilogue: &'a Epilogue<'a>,
}

impl Reporter<'_> {
    pub unsafe fn push(&mut self, offset: isize, count: usize) {
        let start = offset as usize;
        if start != self.pending.end {
            // SAFETY: the caller's promise.
            unsafe { self.flush() };
            self.pending.start = start;
        }
        self.pending.end = start + count * self.size;
    }

    pub unsafe fn flush(&mut self) {
        let bytes = std::mem::take(&mut self.pending);
        if !bytes.is_empty() {
            // SAFETY: the caller's promise.
            let run = unsafe { std::slice::from_raw_parts_mut(self.out.add(bytes.start), bytes.len()) };
            (self.epilogue)(bytes.start / self.size, run);
        }
    }
}
