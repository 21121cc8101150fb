//! Fetches the next block of an operand a little at a time, while the current one is multiplied.

use super::CACHE_LINE;
use crate::simd::prefetch_far;

/// The steps of a sum between two turns.
pub const TURN_STEPS: usize = 32;

/// What is left to fetch of some evenly spaced runs of bytes.
#[derive(Clone, Copy)]
pub struct Lookahead {
    run: *const u8,
    done_in_run: usize,
    run_bytes: usize,
    run_step: isize,
    lines: usize,
    lines_per_turn: usize,
}

impl Lookahead {
    pub const NONE: Lookahead =
        Lookahead { run: std::ptr::null(), done_in_run: 0, run_bytes: 0, run_step: 0, lines: 0, lines_per_turn: 0 };

    /// Spreads `runs` runs over about `turns` turns. The addresses need not be valid.
    pub fn new(start: *const u8, runs: usize, run_step: isize, run_bytes: usize, turns: usize) -> Lookahead {
        /// More would only wait for free miss buffers.
        const MOST_LINES_PER_TURN: usize = 48;
        let run_bytes = run_bytes + (start.addr() | run_step as usize) % CACHE_LINE;
        let lines = runs * run_bytes.div_ceil(CACHE_LINE);
        let lines_per_turn = lines.div_ceil(turns.max(1)).min(MOST_LINES_PER_TURN);
        Lookahead { run: start, done_in_run: 0, run_bytes, run_step, lines, lines_per_turn }
    }

    #[inline(always)]
    pub fn is_done(&self) -> bool {
        self.lines == 0
    }

    #[inline(always)]
    pub fn after_turn(mut self) -> Lookahead {
        let count = self.lines.min(self.lines_per_turn);
        self.lines -= count;
        for _ in 0..count {
            prefetch_far(self.run.wrapping_add(self.done_in_run));
            self.done_in_run += CACHE_LINE;
            if self.done_in_run >= self.run_bytes {
                (self.run, self.done_in_run) = (self.run.wrapping_offset(self.run_step), 0);
            }
        }
        self
    }
}
