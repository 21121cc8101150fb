//! The ways to compute a problem, and the one place that chooses among them.
//!
//! Each method estimates its cost in cycles from the problem's shape alone, and the cheapest wins. All of
//! them write a row's columns as consecutive words; other results pass through a staging array.

mod depth;
mod lanewise;
pub mod paneled;
mod row_tiles;
mod segmented;
mod skinny;
mod slim;
mod streamed;
mod team;
mod tiled;
mod tiny;
mod vector;

use std::ops::Range;

use pjrt_cpu_kernels_base::{OutOfMemory, Target};

use self::row_tiles::RowTiles;
pub use self::segmented::bound_error;
pub use self::team::{Member, Team};
use crate::axes::{Axes, Pointers, count, even_suffix, order_by};
use crate::finish::Finishing;
use crate::micro::tile::{Rows, TILE_ROWS};
use crate::micro::{Kernels, SourceKernels, VectorKernels};
use crate::problem::Problem;

/// Cycles to copy a staged result to its place, in the order of memory and otherwise.
const STAGING_CYCLES: [f64; 2] = [0.5, 1.0];
/// What that takes more if the staged results outgrow the second-level cache.
const UNCACHED_STAGING_CYCLES: f64 = 1.0;
/// Cycles to start on a run of results that are neighbours on both sides of that copy.
const STAGED_RUN_CYCLES: f64 = 12.0;

/// The most products that any method adds one after another, before it adds their sum to a result.
const LONGEST_CHAIN: usize = 800;

/// A box within a problem's four indices.
#[derive(Clone, Debug)]
pub struct Block {
    pub batch: Range<usize>,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    pub depth: Range<usize>,
}

/// The loops over a problem's results.
pub struct Grid {
    pub batch: Axes,
    pub rows: Axes,
    pub columns: Axes,
    even_rows: Rows,
}

impl Grid {
    pub fn new(problem: &Problem) -> Grid {
        let [batch, rows, columns] = [&problem.batch, &problem.rows, &problem.columns].map(|axes| Axes::new(axes));
        Grid { even_rows: Rows::even(TILE_ROWS, rows.inner.stride), batch, rows, columns }
    }

    #[inline(always)]
    fn row_tiles(&self, range: Range<usize>) -> RowTiles<'_> {
        RowTiles::new(&self.rows, &self.even_rows, range)
    }
}

/// How a method's work may be cut, and what cutting costs.
#[derive(Clone, Copy)]
pub struct Grain {
    /// Blocks of columns start at multiples of this, so that cutting changes no sum.
    pub columns: usize,
    /// Work that every block of rows repeats, as a number of rows.
    pub row_overhead: usize,
    /// Work that every block of columns repeats, as a number of columns.
    pub column_overhead: usize,
    /// `Some` if the members of a [`Team`] can share a block, with the most columns that it takes in one stage.
    pub stage_columns: Option<usize>,
}

pub trait Method: Send + Sync {
    fn grain(&self) -> Grain;

    /// The steps of a long sum that are taken for each addition to a result.
    fn depth_block(&self) -> usize;

    /// Whether [`Method::compute_in_team`] may be given a [`Finishing`].
    fn can_finish(&self) -> bool {
        false
    }

    /// Stores the block's results, summed over its depth. The order of each sum depends only on that depth.
    ///
    /// # Safety
    /// `at` must be the origin of arrays that hold the problem, and the caller must have the block's results
    /// to itself. `grid` must be that of the problem.
    unsafe fn compute(&self, grid: &Grid, at: Pointers, block: &Block) -> Result<(), OutOfMemory>;

    /// As [`Method::compute`], for one of several blocks that a thread takes in turn, given the likely next one.
    ///
    /// # Safety
    /// As for `compute`, except that a method which shares blocks leaves the results to all the task's members.
    unsafe fn compute_in_team(
        &self,
        grid: &Grid,
        at: Pointers,
        block: &Block,
        _: Option<&Block>,
        _: Member<'_>,
        _: Option<Finishing>,
    ) -> Result<(), OutOfMemory> {
        // SAFETY: the caller's promise.
        unsafe { self.compute(grid, at, block) }
    }
}

/// The machine and the microkernels for a problem: its left operand is made of words, and `source` reads its right one.
#[derive(Clone, Copy)]
pub struct Tools {
    pub target: Target,
    pub kernels: &'static Kernels,
    pub source: &'static SourceKernels,
    /// The bytes between the panels of a right operand that comes in panels.
    pub panel_step: Option<usize>,
}

impl Tools {
    fn word(self) -> usize {
        self.kernels.word()
    }

    fn rhs_size(self) -> usize {
        self.source.element.size()
    }

    /// Whether it pays to fetch the next piece of an operand while the microkernel works on the current one.
    fn fetches_ahead(self) -> bool {
        self.target.vendor.has_spare_miss_buffers()
    }

    fn vector(self) -> VectorKernels {
        self.source.vector.expect("the offer found the kernels")
    }

    /// The bytes from a step's first row to its second, or zero if it has only one.
    fn second_row(self, problem: &Problem) -> isize {
        problem.depth.last().filter(|_| self.source.pairs_rows).map_or(0, |axis| axis.stride.rhs / 2)
    }

    fn rhs_is_narrow(self) -> bool {
        self.rhs_size() < self.word()
    }
}

/// A method's price for a problem whose loops it has rearranged.
pub struct Offer {
    pub problem: Problem,
    pub cycles: f64,
    /// Whether the results must be staged because of their strides.
    pub staged: bool,
    pub build: fn(&Problem, Tools) -> Box<dyn Method>,
}

/// The cheapest offer for an ordered problem, with the operands as they are.
pub fn cheapest_offer(problem: &Problem, tools: Tools, out_size: usize) -> Option<Offer> {
    let mut offers = vec![lanewise::offer(problem, tools, out_size)];
    let mut collect = |problem: &Problem, staged: bool| {
        let matrix_offers = [tiled::offer, streamed::offer, skinny::offer, tiny::offer, slim::offer];
        for offer in matrix_offers.into_iter().chain([vector::row_sum_offer, vector::inner_products_offer]) {
            offers.push(offer(problem, tools).map(|offer| Offer { staged, ..offer }));
        }
    };
    let mut direct = problem.clone();
    direct.keep_columns(even_suffix(&problem.columns, out_size as isize, |stride| stride.out));
    collect(&direct, false);
    // Staging also lets the columns follow the right operand's order, where the result has another.
    let follows_rhs = problem.columns.is_sorted_by_key(|axis| std::cmp::Reverse(axis.stride.rhs.abs()));
    if direct.columns.len() < problem.columns.len() || !follows_rhs {
        let mut staged = problem.clone();
        order_by(&mut staged.columns, |stride| stride.rhs);
        collect(&staged, true);
    }
    let priced = offers.into_iter().flatten().map(|mut offer| {
        if offer.staged {
            offer.cycles += staging_cycles(&offer.problem, tools, out_size);
        }
        offer
    });
    priced.min_by(|a, b| a.cycles.total_cmp(&b.cycles))
}

/// The cycles to copy a problem's staged results to their places.
fn staging_cycles(problem: &Problem, tools: Tools, out_size: usize) -> f64 {
    let mut each = match problem.columns.last() {
        Some(run) if run.stride.out == out_size as isize => STAGING_CYCLES[0] + STAGED_RUN_CYCLES / run.size as f64,
        _ => STAGING_CYCLES[1],
    };
    if problem.result_count() > tools.target.caches.l2 / tools.word() {
        each += UNCACHED_STAGING_CYCLES;
    }
    200.0 + problem.result_count() as f64 * each
}

/// The most steps of a tile. A sum over several loops, as of a convolution, gets shorter ones, which round less.
fn longest_tile(problem: &Problem) -> usize {
    if problem.depth.len() > 1 { 512 } else { LONGEST_CHAIN }
}

/// Whether a panel is wide enough to need deep blocks, which repay its passes over the results.
fn has_wide_vectors(tools: Tools) -> bool {
    tools.kernels.lanes * tools.word() > 32
}

/// The sizes of a problem, for estimates.
fn float_sizes(problem: &Problem) -> [f64; 4] {
    problem.sizes().map(|size| size as f64)
}

/// The registers that hold one row of results.
fn row_vectors(problem: &Problem, tools: Tools) -> f64 {
    count(&problem.columns).div_ceil(tools.kernels.lanes) as f64
}

/// Copies the words of four or eight bytes at `offsets` to consecutive places. Both sides must be in bounds.
#[inline(always)]
unsafe fn gather_words(word: usize, from: *const u8, offsets: &[isize], to: *mut u8) {
    for (index, &offset) in offsets.iter().enumerate() {
        // SAFETY: the caller's promise.
        unsafe {
            match word {
                4 => to.cast::<u32>().add(index).write(from.wrapping_offset(offset).cast::<u32>().read()),
                _ => to.cast::<u64>().add(index).write(from.wrapping_offset(offset).cast::<u64>().read()),
            }
        }
    }
}
