//! Decides what runs together, and by which route.
//!
//! [`fuse`] takes a simplified computation and leaves, at every depth of control flow, only these instructions:
//!
//! - `parameter`, `constant` and `after_all`;
//! - views, which need no code: see [`view_offset`]; and `optimization_barrier`, whose results are its operands;
//! - `fusion`, which becomes kernels, or which is a [`DotCall`] or a [`Finished`] product;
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
mod units;

use std::sync::Arc;

pub use classify::{is_long_reduction, likely_trips, view_offset};
pub use dot_call::{DotCall, Shift, View};
pub use finish::Finished;
use pjrt_cpu_ir::{Computation, Op, Region, Result};
use pjrt_cpu_passes::{Pass, PassManager, prepare};
use rustc_hash::FxHashMap;

/// Groups the instructions of a simplified computation into fusions, at every depth of control flow.
pub fn fuse(computation: &Computation, passes: &PassManager) -> Result<Computation> {
    let target = passes.target();
    let prepared =
        prepare(computation, passes, &|builder, control| native_control::try_fuse(builder, control, target))?;
    Fuser { passes, done: FxHashMap::default() }.computation(&prepared)
}

/// Fuses each distinct region once.
struct Fuser<'a> {
    passes: &'a PassManager<'a>,
    done: FxHashMap<Region, Region>,
}

impl Fuser<'_> {
    fn computation(&mut self, computation: &Computation) -> Result<Computation> {
        let target = self.passes.target();
        let tiled = self.passes.try_run(Pass::RowTiles, || row_tiles::tile(computation, target))?;
        let computation = tiled.as_ref().unwrap_or(computation);
        let viewed = self.passes.try_run(Pass::DotViews, || dot_views::absorb(computation, target))?;
        let computation = viewed.as_ref().unwrap_or(computation);
        let finished = self.passes.try_run(Pass::FinishProducts, || finish::absorb(computation, target))?;
        let computation = finished.as_ref().unwrap_or(computation);
        let mut regions = FxHashMap::default();
        let live = computation.instructions().iter().zip(computation.live_instructions()).filter(|(_, live)| *live);
        for (control, _) in live.filter(|(own, _)| matches!(own.op, Op::While | Op::Case | Op::RowTiles(_))) {
            for region in &control.regions {
                regions.insert(Arc::as_ptr(region), self.region(region)?);
            }
        }
        let fused = |region: &Region| regions[&Arc::as_ptr(region)].clone();
        self.passes.run(Pass::Group, || outline::outline(computation, &grouping::group(computation, target), &fused))
    }

    fn region(&mut self, region: &Region) -> Result<Region> {
        if let Some(done) = self.done.get(region) {
            return Ok(done.clone());
        }
        let fused = Arc::new(self.computation(region)?);
        self.done.insert(region.clone(), fused.clone());
        Ok(fused)
    }
}
