//! The passes of a lane loop.
//!
//! Each operation is written for several groups of lanes side by side, which hides its latency. Cranelift's spills are
//! dear, so those are mostly no more groups than the registers hold. The accumulators of further groups take turns.

use pjrt_cpu_kernel_ir::{Index, Statement};
use rustc_hash::FxHashSet;

use super::MACHINE;
use super::indices::Sum;
use super::translator::{Pass, Translator};
use crate::analysis::Shape;

/// A long chain of operations waits for their latency, so this many groups pay even if they spill.
const GROUPS_OF_A_LONG_CHAIN: usize = 4;

struct Plan {
    /// The lanes that run side by side.
    together: usize,
    /// How many such passes one trip of the loop has.
    rounds: usize,
    free_registers: usize,
}

impl Translator<'_> {
    fn plan(&self, counter: Index, length: Option<i64>, body: &[Statement]) -> Plan {
        let (shape, load) = (self.shapes.of_loop(counter), self.shapes.load_of(counter));
        let (mut accumulators, mut has_inner_loop) = (FxHashSet::default(), false);
        Statement::walk(body, &mut |statement| match *statement {
            Statement::Set(var, _) if self.facts.is_outer(var) => _ = accumulators.insert(var),
            Statement::For { .. } | Statement::While { .. } => has_inner_loop = true,
            _ => {}
        });
        let carried: usize =
            accumulators.iter().map(|&var| Shape { groups: 1, ..shape }.parts(self.facts.var_type(var))).sum();
        let registers = |groups: usize| groups * load.registers + (shape.groups - groups) * carried;
        // A short loop mostly has a round length.
        let divides = |groups: usize| {
            shape.groups.is_multiple_of(groups) || (carried == 0 && length.is_none_or(|length| length > 256))
        };
        let is_long_chain = load.instructions >= MACHINE.long_chain * load.registers.max(1);
        let fits = |groups: usize| {
            registers(groups) <= MACHINE.registers
                || has_inner_loop
                || (is_long_chain && groups <= GROUPS_OF_A_LONG_CHAIN)
        };
        let groups = (2..=shape.groups).rev().find(|&groups| divides(groups) && fits(groups)).unwrap_or(1);
        Plan {
            together: groups * shape.group_lanes,
            rounds: if carried == 0 { 1 } else { shape.groups / groups },
            free_registers: MACHINE.registers.saturating_sub(registers(groups)),
        }
    }

    /// Whole trips first. What is left takes partial passes if its length is known, and otherwise goes a group at a
    /// time and then a position at a time.
    pub fn for_lanes(&mut self, counter: Index, start: Index, end: Index, body: &[Statement]) {
        let (start, end, outside) = (self.index(start), self.index(end), self.pass);
        let length = |start: Sum| Some(end.as_constant()?.saturating_sub(start.as_constant()?));
        let Plan { together, rounds, free_registers } = self.plan(counter, length(start), body);
        let passes = |this: &mut Self, first: Sum, positions: usize| {
            for skipped in (0..positions).step_by(together) {
                let lanes = together.min(positions - skipped);
                this.pass = if lanes == 1 { Pass::of(1) } else { Pass { skipped, lanes } };
                this.indices[counter.0 as usize] = first.plus(skipped as i64);
                this.block(body);
            }
        };
        let trips = |this: &mut Self, start: Sum, step: usize| {
            this.count(start, end.plus(1 - step as i64), step, &mut |this, first| passes(this, first, step))
        };
        let (step, group) = (together * rounds, self.shapes.of_loop(counter).group_lanes);
        self.is_in_lanes = true;
        if length(start).is_none_or(|length| length >= 2 * step as i64) {
            self.hoist_invariants(body, free_registers);
        }
        let mut rest = trips(self, start, step);
        self.release_invariants();
        if let Some(positions) = length(rest) {
            passes(self, rest, positions.max(0) as usize);
        } else {
            if step > group {
                rest = trips(self, rest, group);
            }
            trips(self, rest, 1);
        }
        (self.pass, self.is_in_lanes) = (outside, false);
    }
}
