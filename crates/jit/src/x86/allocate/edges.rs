//! Moves every value to where the other end of a jump expects it.

use rustc_hash::FxHashMap;

use super::machine::{self, Physical, Place, members};
use super::{Allocator, Assignment};
use crate::x86::liveness::Position;
use crate::x86::program::{Phi, Reg, RegInfo};

/// One of several moves that all read before any writes.
#[derive(Clone, Copy)]
struct Move {
    to: Place,
    from: Place,
    /// Gives the class and the size.
    like: Reg,
}

impl Assignment {
    pub(super) fn find(&self, reg: Reg) -> Option<Physical> {
        members(self.taken).find(|physical| self.holders[physical.at()] == reg)
    }
}

impl Allocator<'_> {
    /// Sets the phis to their inputs on one `side`, fills the registers as in `target`, and saves whatever else
    /// outlives `horizon`. The caller adopts some assignment next.
    pub(super) fn conform(&mut self, target: &Assignment, phis: &[Phi], side: usize, horizon: Position) {
        let (mut moves, mut filled) = (Vec::new(), 0);
        let mut add = |to, from, like| {
            if to != from {
                moves.push(Move { to, from, like });
            }
        };
        for phi in phis {
            let physical = target.find(phi.result);
            filled |= physical.map_or(0, Physical::bit);
            let (to, input) = (physical.map_or_else(|| self.home(phi.result), Place::Register), phi.inputs[side]);
            if !self.states[input.at()].is_saved || self.home(input) != to {
                add(to, self.place(input), phi.result);
            }
        }
        for physical in members(target.taken & !filled) {
            let reg = target.holders[physical.at()];
            add(Place::Register(physical), self.place(reg), reg);
        }
        for physical in members(self.assignment.taken) {
            let reg = self.assignment.holders[physical.at()];
            let stays = target.taken & physical.bit() != 0 && target.holders[physical.at()] == reg;
            if !stays && !self.states[reg.at()].is_saved && self.death(reg) > horizon && target.find(reg).is_none() {
                add(Place::Stack(self.mark_saved(reg)), Place::Register(physical), reg);
            }
        }
        self.move_all(&moves);
    }

    fn move_all(&mut self, moves: &[Move]) {
        // For each destination, the move that writes it and the number of those that have yet to read it.
        let mut writers: FxHashMap<Place, (usize, usize)> =
            moves.iter().enumerate().map(|(at, step)| (step.to, (at, 0))).collect();
        for step in moves {
            writers.entry(step.from).and_modify(|writer| writer.1 += 1);
        }
        let mut is_done = vec![false; moves.len()];
        for (first, step) in moves.iter().enumerate() {
            let mut next = (!is_done[first] && writers[&step.to].1 == 0).then_some(first);
            while let Some(at) = next {
                self.move_one(moves[at]);
                is_done[at] = true;
                next = writers.get_mut(&moves[at].from).and_then(|writer| {
                    writer.1 -= 1;
                    (writer.1 == 0).then_some(writer.0)
                });
            }
        }
        // Only cycles are left.
        for (first, &step) in moves.iter().enumerate() {
            if is_done[first] {
                continue;
            }
            let before = |&at: &usize| Some(writers[&moves[at].from].0).filter(|&writer| writer != first);
            let cycle: Vec<usize> = std::iter::successors(before(&first), before).collect();
            let needs_scratch =
                |&at: &usize| matches!((moves[at].to, moves[at].from), (Place::Stack(_), Place::Stack(_)));
            let aside = if cycle.iter().any(needs_scratch) {
                Place::Stack(*self.spare.get_or_insert_with(|| self.slots.grow(64)))
            } else {
                Place::Register(self.scratch_for(step.like))
            };
            self.move_one(Move { to: aside, ..step });
            for at in cycle {
                self.move_one(moves[at]);
                is_done[at] = true;
            }
            self.move_one(Move { from: aside, ..step });
        }
    }

    fn scratch_for(&self, reg: Reg) -> Physical {
        Physical::scratch(self.info(reg).class, self.program.has_avx512)
    }

    fn move_one(&mut self, Move { to, from, like }: Move) {
        let (RegInfo { class, bytes, .. }, scratch) = (*self.info(like), self.scratch_for(like));
        match (to, from) {
            (Place::Register(to), _) => machine::load(&mut self.assembler, class, bytes, to, from),
            (Place::Stack(to), Place::Register(from)) => machine::store(&mut self.assembler, class, bytes, to, from),
            (Place::Stack(to), _) => {
                machine::load(&mut self.assembler, class, bytes, scratch, from);
                machine::store(&mut self.assembler, class, bytes, to, scratch);
            }
            _ => unreachable!("constants are never written"),
        }
    }
}
