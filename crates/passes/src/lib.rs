//! Named rewrites of the IR, under one [`PassManager`].
//!
//! [`optimize`] simplifies the program of one device, and leaves only what code generation serves:
//!
//! - There is no call, map, random number generator or annotation of a sharding.
//! - There is no `mulhi`, `next_after`, `zeta` or `polygamma`, nor any unary function listed after `lgamma`.
//! - Complex numbers are only made, split, added, subtracted, multiplied, negated, selected, converted, tested for
//!   equality, moved, reduced, and given to library routines such as dots.
//! - A value with no elements is a constant, and only custom calls and control flow take one.
//! - The operands of a dot or a convolution have one element type: the result's, or a narrow one that kernels widen.
//! - An iota has one axis. A broadcast has ascending axes, and none of size one.
//!
//! [`prepare`] then gives the forms that fusion takes, and [`dot_route`] decides how each dot runs.
//!
//! No rewrite reassociates or contracts the program's float arithmetic, outside the sums whose order is open.
#![forbid(unsafe_code)]

mod axes;
mod control;
pub mod cost;
pub mod dot_route;
mod emit;
mod expand;
mod fold;
pub mod forms;
mod liveness;
mod manager;
pub mod overwrites;
mod prepare;
mod prune;
mod range;
mod rewriter;
mod simplify;
mod survey;

use pjrt_cpu_ir::{Computation, Headroom, Result};

pub use expand::{BODY_ELEMENTS, NEXT_SEED};
use liveness::{spare_bytes, takes_much_more};
use manager::verify_output;
pub use manager::{Observer, Pass, PassManager, PassSet, Rewrites};
pub use prepare::{NativeControl, prepare};
use rewriter::{Session, Settings, rewrite};
pub use survey::inlined_size;

/// The most rounds of rewriting.
const MAX_ROUNDS: usize = 4;

/// About the most memory that the later stages take for an instruction.
const COMPILED_BYTES: usize = 6 << 10;

/// A simpler computation with the same parameters and results, for one device.
pub fn optimize(source: &Computation, passes: &PassManager) -> Result<Computation> {
    inlined_size(source)?;
    let (mut current, merged_bytes) = simplify(source, passes, false)?;
    // A value that stands for two lives from the first to the last use of either.
    if merged_bytes > spare_bytes(0) && takes_much_more(&current, source) {
        let (apart, _) = simplify(source, passes, true)?;
        if takes_much_more(&current, &apart) {
            current = apart;
        }
    }
    // Later stages trust the limits on sizes.
    verify_output(PassSet::default().with(Pass::Simplify), &current)?;
    Headroom::require(inlined_size(&current).unwrap_or(0) * COMPILED_BYTES)?;
    Ok(current)
}

/// Rewrites a computation in rounds, while that makes it smaller. Also returns the bytes of the large twins that it met.
fn simplify(source: &Computation, passes: &PassManager, keeps_large_twins: bool) -> Result<(Computation, usize)> {
    let (mut current, mut previous_size, mut merged_bytes) = (None, usize::MAX, 0usize);
    for round in 0.. {
        let (settings, mut revisit) = (Settings { target: passes.target(), round, keeps_large_twins }, false);
        let next = passes.run_with_rewrites(Pass::Simplify, |rewrites| {
            let session = Session::new(rewrites, settings);
            let next = rewrite(&session, current.as_ref().unwrap_or(source))?;
            (revisit, merged_bytes) = (session.revisit.get(), merged_bytes.saturating_add(session.merged_bytes.get()));
            Ok((next, session.rewrites.made()))
        })?;
        if !revisit || round + 1 == MAX_ROUNDS {
            return Ok((next, merged_bytes));
        }
        let size = inlined_size(&next)?;
        if size >= std::mem::replace(&mut previous_size, size) {
            return Ok((next, merged_bytes));
        }
        current = Some(next);
    }
    unreachable!("the last round returns")
}
