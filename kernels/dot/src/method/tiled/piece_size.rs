//! How much of the right operand is packed at once.
//!
//! Each block of columns reads the left operand again, and each block of steps the results.

use super::{FAR_BYTES, packs_lhs};
use crate::axes::even_block;
use crate::method::{Tools, has_large_cache};
use crate::problem::Problem;

/// An operand of this size likely stays in the cache that the cores share, so reading it again costs little.
const SHARED_CACHE_BYTES: usize = 4 << 20;

/// The bytes of a piece, and the range that its steps are kept in.
struct Room {
    bytes: usize,
    fewest_steps: usize,
    most_steps: usize,
}

const SMALL_CACHE: Room = Room { bytes: 256 << 10, fewest_steps: 256, most_steps: 768 };
const LARGE_CACHE: Room = Room { bytes: 384 << 10, fewest_steps: 384, most_steps: 768 };
/// For a piece that shares the cache with the next one.
const HALF_OF_LARGE_CACHE: Room = Room { bytes: 288 << 10, ..LARGE_CACHE };
/// The same for a piece of few columns, beside which few results pass through.
const DEEP: Room = Room { most_steps: 1024, ..LARGE_CACHE };
const DEEP_COLUMNS: usize = 128;
/// A thread waits while it packs its first piece, so an operand of no more columns gets pieces of half the width.
const FEW_COLUMNS: usize = 1024;

/// The most columns and steps of a piece.
pub(super) fn piece_limits(problem: &Problem, tools: Tools, packs_ahead: bool) -> [usize; 2] {
    let ([_, rows, columns, depth], word) = (problem.sizes(), tools.word());
    let lhs_bytes = (rows * word).saturating_mul(depth);
    let rereads_cheaply = lhs_bytes <= SHARED_CACHE_BYTES && !packs_lhs(problem, tools);
    match (packs_ahead, has_large_cache(tools)) {
        (true, _) if rereads_cheaply && depth > DEEP.fewest_steps => {
            let is_short_job = lhs_bytes <= 2 * FAR_BYTES && columns <= FEW_COLUMNS;
            let columns = if is_short_job { DEEP_COLUMNS / 2 } else { DEEP_COLUMNS };
            [columns, DEEP.steps(columns * word)]
        }
        (true, _) => HALF_OF_LARGE_CACHE.widest(problem, tools),
        (false, true) => LARGE_CACHE.widest(problem, tools),
        (false, false) => SMALL_CACHE.widest(problem, tools),
    }
}

impl Room {
    fn steps(&self, step_bytes: usize) -> usize {
        (self.bytes / step_bytes).clamp(self.fewest_steps, self.most_steps)
    }

    /// As many columns as fit beside the fewest steps, and more steps only if that is all the columns.
    fn widest(&self, problem: &Problem, tools: Tools) -> [usize; 2] {
        /// A shallower piece is not made wider still, for its row of results would outgrow the first-level cache.
        const SHALLOWEST: usize = 64;
        let ([_, _, columns, depth], word) = (problem.sizes(), tools.word());
        let depth_limit = self.steps(columns.next_multiple_of(tools.kernels.panel_width()) * word);
        [self.bytes / (even_block(depth, depth_limit, 1).min(depth).max(SHALLOWEST) * word), depth_limit]
    }
}
