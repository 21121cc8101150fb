//! Decides what runs together, and by which route.
//!
//! [`fuse`] takes a simplified computation and leaves, at every depth of control flow, only these instructions:
//!
//! - `parameter`, `constant` and `after_all`;
//! - views, which need no code: see [`view_offset`]; and `optimization_barrier`, whose results are its operands;
//! - `fusion`, which becomes kernels, or which is a [`DotCall`], a [`Finished`] product or a [`Symmetric`] one;
//! - library calls: `dot_general`, `convolution`, `transpose`, `sort`, `top_k`, `scan`, `fft`, `cholesky`,
//!   `triangular_solve` and `custom_call`;
//! - `while`, `case` and `row_tiles`.
//!
//! Their order is a valid schedule. An instruction that computes has a result with elements, or a side effect.
//!
//! After the rewrites that prepare for it, `row_tiles` finds the row programs, and `dot_views` the copies that dots can do
//! without. `grouping` then walks from the results to the parameters and decides, for each instruction, in which `units` it
//! is computed and whether it is written to memory. `outline` builds the computation of those units. `lifetimes`
//! bounds the memory that all this may cost, and `expanded` finds what must never be stored.
#![forbid(unsafe_code)]

mod bands;
pub mod batch;
mod classify;
mod dot_call;
mod dot_views;
mod expanded;
mod finish;
mod grouping;
mod lifetimes;
mod native_control;
mod outline;
mod parallel_axes;
mod recompute;
mod row_tiles;
pub mod scalar;
mod symmetric;
mod units;

use std::borrow::Cow;
use std::sync::Arc;

pub use classify::{is_long_reduction, likely_trips, view_offset};
pub use dot_call::{DotCall, Shift, View};
pub use finish::Finished;
use pjrt_cpu_ir::{Computation, Op, Region, Result};
use pjrt_cpu_passes::{Pass, PassManager, prepare};
use pjrt_cpu_target::Target;
use rustc_hash::FxHashMap;
pub use symmetric::Symmetric;

/// Groups the instructions of a simplified computation into fusions, at every depth of control flow.
pub fn fuse(computation: &Computation, passes: &PassManager) -> Result<Computation> {
    let target = passes.target();
    let prepared =
        prepare(computation, passes, &|builder, control| native_control::try_fuse(builder, control, target))?;
    Fuser { passes, done: FxHashMap::default() }.computation(&prepared, false)
}

/// A step before grouping. It gives `None` where it finds nothing to do.
type Step = fn(&Computation, Target) -> Result<Option<Computation>>;

const STEPS: [(Pass, Step); 7] = [
    (Pass::RecomputeScores, |computation, _| row_tiles::recompute_scores(computation)),
    (Pass::RowTiles, row_tiles::tile),
    (Pass::SkipMaskedColumns, |computation, _| row_tiles::skip_masked_columns(computation)),
    (Pass::ImageBands, bands::cut),
    (Pass::MirrorSymmetricDots, symmetric::absorb),
    (Pass::DotViews, dot_views::absorb),
    (Pass::FinishProducts, finish::absorb),
];

/// Fuses each distinct region once.
struct Fuser<'a> {
    passes: &'a PassManager<'a>,
    /// By the region, and whether it runs within a tile.
    done: FxHashMap<(Region, bool), Region>,
}

impl Fuser<'_> {
    fn computation(&mut self, computation: &Computation, is_in_tile: bool) -> Result<Computation> {
        let target = self.passes.target();
        let mut current = Cow::Borrowed(computation);
        // A band of a band would compute its halos once more.
        for (pass, step) in STEPS.into_iter().filter(|(pass, _)| !(is_in_tile && *pass == Pass::ImageBands)) {
            if let Some(next) = self.passes.try_run(pass, || step(&current, target))? {
                current = Cow::Owned(next);
            }
        }
        let computation = &*current;
        let mut regions = FxHashMap::default();
        let live = computation.instructions().iter().zip(computation.live_instructions()).filter(|(_, live)| *live);
        for (control, _) in live.filter(|(own, _)| matches!(own.op, Op::While | Op::Case | Op::RowTiles(_))) {
            let is_in_tile = is_in_tile || matches!(control.op, Op::RowTiles(_));
            for region in &control.regions {
                regions.insert(Arc::as_ptr(region), self.region(region, is_in_tile)?);
            }
        }
        let fused = |region: &Region| regions[&Arc::as_ptr(region)].clone();
        self.passes.run(Pass::Group, || outline::outline(computation, &grouping::group(computation, target), &fused))
    }

    fn region(&mut self, region: &Region, is_in_tile: bool) -> Result<Region> {
        let key = (region.clone(), is_in_tile);
        if let Some(done) = self.done.get(&key) {
            return Ok(done.clone());
        }
        let fused = Arc::new(self.computation(region, is_in_tile)?);
        self.done.insert(key, fused.clone());
        Ok(fused)
    }
}
