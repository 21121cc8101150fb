//! Fetches or packs what comes next of an operand a little at a time, while the current part is multiplied.
//!
//! The microkernel keeps the multipliers busy and leaves the ports to memory half idle, so this costs next to nothing.

use super::CACHE_LINE;
use crate::simd::{Register, prefetch};

/// The steps of a sum between two turns.
pub const TURN_STEPS: usize = 32;
/// More would only wait for free miss buffers.
const MOST_LINES_PER_TURN: usize = 48;

pub enum Meanwhile {
    Nothing,
    Fetch(Fetcher),
    Pack(Packer),
}

impl Meanwhile {
    /// Does one turn's share. A panel is `N` registers wide, and what a [`Packer`] names must be in bounds.
    #[inline(always)]
    pub unsafe fn take_turn<R: Register, const N: usize>(&mut self) {
        match self {
            Meanwhile::Nothing => {}
            Meanwhile::Fetch(fetcher) => fetcher.take_turn(),
            // SAFETY: the caller's promise.
            Meanwhile::Pack(packer) => unsafe { packer.take_turn::<R, N>() },
        }
    }
}

/// What is left to fetch of some evenly spaced runs of bytes.
pub struct Fetcher {
    run: *const u8,
    done_in_run: usize,
    run_bytes: usize,
    run_step: isize,
    lines: usize,
    lines_per_turn: usize,
}

impl Fetcher {
    /// Spreads `runs` runs over about `turns` turns. The addresses need not be valid.
    pub fn new(start: *const u8, runs: usize, run_step: isize, run_bytes: usize, turns: usize) -> Fetcher {
        let run_bytes = run_bytes + (start.addr() | run_step as usize) % CACHE_LINE;
        let lines = runs * run_bytes.div_ceil(CACHE_LINE);
        let lines_per_turn = lines.div_ceil(turns.max(1)).min(MOST_LINES_PER_TURN);
        Fetcher { run: start, done_in_run: 0, run_bytes, run_step, lines, lines_per_turn }
    }

    #[inline(always)]
    fn take_turn(&mut self) {
        let count = self.lines.min(self.lines_per_turn);
        self.lines -= count;
        for _ in 0..count {
            prefetch(self.run.wrapping_add(self.done_in_run));
            self.done_in_run += CACHE_LINE;
            if self.done_in_run >= self.run_bytes {
                (self.run, self.done_in_run) = (self.run.wrapping_offset(self.run_step), 0);
            }
        }
    }
}

/// What is left to copy of a block whose rows are consecutive words. A *run* is one step of one panel.
pub struct Packer {
    /// The present step's row, and its place in the first panel.
    from: *const u8,
    to: *mut u8,
    from_step: isize,
    panel_step: usize,
    /// From a run to the one that is fetched while it is copied.
    ahead: isize,
    panel: usize,
    panels: usize,
    step: usize,
    steps: usize,
    /// In parts of a run, of which there are `Self::PARTS`.
    credit: usize,
    credit_per_turn: usize,
}

impl Packer {
    const PARTS: usize = 64;
    /// A run is fetched so many turns before it is copied, which outlasts a miss of every cache.
    const LEAD_TURNS: usize = 6;
    /// By then the panels have pushed it out of the first-level cache, so it is fetched again so many steps before.
    const RECALL_STEPS: isize = 2;

    /// Spreads the copy over about `turns` turns. `from` comes with the bytes between steps, `to` with those between panels.
    pub fn new(from: (*const u8, isize), to: (*mut u8, usize), [steps, panels]: [usize; 2], turns: usize) -> Packer {
        let credit_per_turn =
            (steps * panels * Self::PARTS).div_ceil(turns.max(1)).min(MOST_LINES_PER_TURN / 4 * Self::PARTS);
        let lead_steps = (Self::LEAD_TURNS * credit_per_turn).div_ceil(panels * Self::PARTS).max(6);
        let ((from, from_step), (to, panel_step)) = (from, to);
        let ahead = lead_steps as isize * from_step;
        Packer { from, to, from_step, panel_step, ahead, panel: 0, panels, step: 0, steps, credit: 0, credit_per_turn }
    }

    pub fn steps_done(&self) -> usize {
        self.step
    }

    #[inline(always)]
    unsafe fn take_turn<R: Register, const N: usize>(&mut self) {
        let run_bytes = N * R::BYTES;
        self.credit += self.credit_per_turn;
        while self.credit >= Self::PARTS && self.step < self.steps {
            // SAFETY: the caller promises that the block and its panels are in bounds.
            unsafe {
                let (from, to) = (self.from.add(self.panel * run_bytes), self.to.add(self.panel * self.panel_step));
                for offset in (0..N).map(|index| index * R::BYTES) {
                    prefetch(from.wrapping_offset(self.ahead).wrapping_add(offset));
                    prefetch(from.wrapping_offset(Self::RECALL_STEPS * self.from_step).wrapping_add(offset));
                    prefetch(to.wrapping_add(run_bytes + offset));
                    R::load(from.add(offset)).store(to.add(offset));
                }
            }
            (self.credit, self.panel) = (self.credit - Self::PARTS, self.panel + 1);
            if self.panel == self.panels {
                (self.from, self.to) = (self.from.wrapping_offset(self.from_step), self.to.wrapping_add(run_bytes));
                (self.panel, self.step) = (0, self.step + 1);
            }
        }
    }
}

/// A pass along a few rows of a matrix that no near cache holds, after which the next rows follow.
///
/// The hardware's prefetcher stops at the end of each page, and takes a while to start again.
#[derive(Clone, Copy)]
pub struct Sweep {
    /// What is read of each row.
    bytes: usize,
    /// From a row to the one that takes its place in the next pass.
    next: isize,
    lead: usize,
}

impl Sweep {
    /// A pass over `len` elements of `size` bytes.
    #[inline]
    pub fn new(len: usize, size: usize, next: isize) -> Sweep {
        let lead = if size < 4 { 2048 } else { 1024 };
        Sweep { bytes: len * size, next, lead: lead.min(len * size) }
    }

    /// Asks for the `bytes` that are read a little later than those at `from`, which lie `done` bytes into a row.
    #[inline(always)]
    pub fn fetch(self, from: *const u8, done: usize, bytes: usize) {
        let wrap = if done + self.lead >= self.bytes { self.next - self.bytes as isize } else { 0 };
        for line in 0..bytes.div_ceil(CACHE_LINE) {
            prefetch(from.wrapping_offset(wrap + self.lead as isize).wrapping_add(line * CACHE_LINE));
        }
    }
}
