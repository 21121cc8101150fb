//! Decides what is in registers at the top of a loop and after a branch.

use super::machine::{Set, members};
use super::{Allocator, Assignment};
use crate::x86::assembler::{Item, Label};
use crate::x86::liveness::Position;
use crate::x86::program::{Boundary, Condition, Phi, Reg};

/// The most instructions of a loop's test that are repeated at its bottom, to spare a jump.
const SHORT_TEST: usize = 6;

/// A loop or a branch that is being written.
pub(super) struct Open {
    /// A loop's top, or the end of a branch.
    meeting: Label,
    at_meeting: Assignment,
    /// A loop's exit, or a branch's second arm.
    fork: Label,
    at_fork: Assignment,
    /// The length of the trail at the fork.
    trail: usize,
    /// What a branch's first arm saved.
    first_saved: Vec<Reg>,
    /// The index of the item that starts a loop's test, or a branch's second arm.
    first_item: usize,
    /// A loop's short test, the condition on which it goes on, and where.
    short_test: Option<(Vec<Item>, Condition, Label)>,
    outer_carried: Set,
    is_out_of_line: bool,
}

impl Allocator<'_> {
    pub(super) fn boundary(&mut self, boundary: Boundary, region: usize) {
        let mut open = match boundary {
            Boundary::Loop | Boundary::If(_) => Open {
                meeting: self.assembler.new_label(),
                at_meeting: Assignment::EMPTY,
                fork: self.assembler.new_label(),
                at_fork: self.assignment,
                trail: self.trail.len(),
                first_saved: Vec::new(),
                first_item: 0,
                short_test: None,
                outer_carried: self.carried,
                is_out_of_line: self.program.regions[region].is_rare && !self.assembler.is_in_rare_stream,
            },
            _ => self.open.pop().expect("a region is open"),
        };
        match boundary {
            Boundary::Loop => self.enter_loop(&mut open, region),
            Boundary::Exit(condition) => self.exit_loop(&mut open, region, condition),
            Boundary::Repeat => return self.repeat_loop(open, region),
            Boundary::If(condition) => self.assembler.items.push(Item::Jump(Some(condition), open.fork)),
            Boundary::Else => self.end_first_arm(&mut open, region),
            Boundary::Join => return self.end_second_arm(open, region),
        }
        self.open.push(open);
    }

    /// Forgets what was saved since the trail had this length, and returns it.
    fn unsave(&mut self, trail: usize) -> Vec<Reg> {
        let saved = self.trail.split_off(trail);
        saved.iter().for_each(|reg| self.states[reg.at()].is_saved = false);
        saved
    }

    /// Gives a phi the register of its first input, if the target has no other use for that.
    fn inherit_register(&self, target: &mut Assignment, phi: &Phi) -> bool {
        let physical = self.physical(phi.inputs[0]).filter(|physical| target.taken & physical.bit() == 0);
        physical.inspect(|&physical| target.put(physical, phi.result)).is_some()
    }

    fn add_to(&self, target: &mut Assignment, reg: Reg) -> bool {
        let free = self.file_of(reg) & !target.taken;
        if free != 0 {
            target.put(self.best_of(free), reg);
        }
        free != 0
    }

    /// Gives a phi the slot of its first input, if that dies by `horizon`.
    fn inherit_slot(&mut self, phi: &Phi, horizon: Position) -> bool {
        let (input, bytes, death) =
            (self.states[phi.inputs[0].at()], self.info(phi.result).bytes, self.death(phi.result));
        let Some(number) = input.slot.filter(|_| input.is_saved) else { return false };
        let slot = &mut self.slots.all[number as usize];
        let fits = slot.held_until <= horizon && slot.bytes == bytes;
        if fits {
            slot.held_until = death;
            (self.states[phi.result.at()].slot, self.states[phi.result.at()].is_saved) = (Some(number), true);
        }
        fits
    }

    fn enter_loop(&mut self, open: &mut Open, region: usize) {
        let (phis, now) = (&self.program.regions[region].phis, self.position);
        let (end, pressure) = (self.liveness.regions[region].end, self.liveness.regions[region].pressure);
        let sizes = self.allocatable.map(Set::count_ones);
        let class_of = |this: &Self, reg| this.info(reg).class as usize;

        // What the loop's own values leave free goes to those that it uses from outside, and then to those that
        // happen to be in registers.
        let mut room = [0, 1, 2].map(|class| sizes[class].saturating_sub(pressure[class]));
        let (mut target, mut to_load) = (Assignment::EMPTY, Vec::new());
        let invariants = std::mem::take(&mut self.liveness.regions[region].invariants);
        let present = members(self.assignment.taken).map(|physical| self.assignment.holders[physical.at()]);
        for reg in invariants.into_iter().rev().chain(present.filter(|&reg| self.death(reg) > now)) {
            let room = &mut room[class_of(self, reg)];
            match self.physical(reg) {
                _ if *room == 0 => continue,
                Some(physical) if target.taken & physical.bit() == 0 => target.put(physical, reg),
                None if !to_load.contains(&reg) => to_load.push(reg),
                _ => continue,
            }
            *room -= 1;
        }

        let mut by_need: Vec<_> = phis.iter().map(|phi| (self.liveness.next_use(phi.result, now), phi)).collect();
        by_need.sort_by_key(|need| need.0);
        let mut room =
            [0, 1, 2].map(|class| sizes[class] - if pressure[class] > sizes[class] { sizes[class] / 4 } else { 0 });
        for (_, phi) in by_need {
            let room = &mut room[class_of(self, phi.result)];
            if *room > 0 {
                *room -= 1;
                if !self.inherit_register(&mut target, phi) {
                    to_load.push(phi.result);
                }
                continue;
            }
            if !self.inherit_slot(phi, now) {
                self.mark_saved(phi.result);
            }
            let slot = &mut self.slots.all[self.states[phi.result.at()].slot.expect("it has one") as usize];
            (slot.reserved_until, slot.reserved_for) = (slot.reserved_until.max(end), phi.result);
        }
        for reg in to_load {
            assert!(self.add_to(&mut target, reg), "the pressure counts every phi");
        }
        self.conform(&target, phis, 0, now);
        self.adopt(&target);

        self.carried = 0;
        for phi in phis {
            let physical = self.physical(phi.result);
            self.carried |= physical.map_or(0, |physical| physical.bit());
            if self.info(phi.inputs[1]).depth == self.info(phi.result).depth {
                let next = &mut self.states[phi.inputs[1].at()];
                (next.wish, next.becomes) = (physical, if physical.is_none() { phi.result } else { Reg::NONE });
            }
        }
        self.assembler.items.push(Item::Bind(open.meeting));
        (open.at_meeting, open.first_item) = (target, self.assembler.items.len());
    }

    fn exit_loop(&mut self, open: &mut Open, region: usize, condition: Condition) {
        (open.at_fork, open.trail) = (self.assignment, self.trail.len());
        for &(outside, inside) in &self.program.regions[region].exits {
            let (state, death) = (self.states[inside.at()], self.death(outside));
            if let Some(physical) = state.physical {
                open.at_fork.put(physical, outside);
            }
            if let Some(number) = state.slot.filter(|_| state.is_saved) {
                let slot = &mut self.slots.all[number as usize];
                slot.reserved_until = slot.reserved_until.max(death);
                (self.states[outside.at()].slot, self.states[outside.at()].is_saved) = (Some(number), true);
            }
        }
        let test = &self.assembler.items[open.first_item..];
        let is_short = test.len() <= SHORT_TEST && test.iter().all(|item| matches!(item, Item::Instruction(_)));
        let test = is_short.then(|| test.to_vec());
        self.assembler.items.push(Item::Jump(Some(condition), open.fork));
        if let Some(test) = test {
            let body = self.assembler.new_label();
            if self.liveness.regions[region].is_innermost {
                self.assembler.items.push(Item::Align);
            }
            self.assembler.items.push(Item::Bind(body));
            open.short_test = Some((test, condition.negated(), body));
        }
        self.release_dead();
    }

    fn repeat_loop(&mut self, open: Open, region: usize) {
        let region = &self.program.regions[region];
        self.conform(&open.at_meeting, &region.phis, 1, self.position);
        if let Some((test, condition, body)) = open.short_test {
            self.assembler.items.extend(test);
            self.assembler.items.push(Item::Jump(Some(condition), body));
        } else {
            self.assembler.items.push(Item::Jump(None, open.meeting));
        }
        self.assembler.items.push(Item::Bind(open.fork));
        self.unsave(open.trail);
        self.adopt(&open.at_fork);
        self.carried = open.outer_carried;
        for &(outside, _) in &region.exits {
            if let Some(number) = self.states[outside.at()].slot {
                self.slots.all[number as usize].held_until = self.death(outside);
            }
        }
    }

    fn end_first_arm(&mut self, open: &mut Open, region: usize) {
        let (phis, end) = (&self.program.regions[region].phis, self.liveness.regions[region].end);
        let mut target = Assignment::EMPTY;
        for physical in members(self.assignment.taken) {
            let reg = self.assignment.holders[physical.at()];
            if self.death(reg) > end {
                target.put(physical, reg);
            }
        }
        let homeless: Vec<_> = phis.iter().filter(|phi| !self.inherit_register(&mut target, phi)).collect();
        for phi in homeless {
            let is_placed = self.physical(phi.inputs[0]).is_none() && self.inherit_slot(phi, end);
            if !is_placed && !self.add_to(&mut target, phi.result) {
                self.states[phi.result.at()].becomes = Reg::NONE;
                self.mark_saved(phi.result);
            }
        }
        self.conform(&target, phis, 0, end);
        (open.at_meeting, open.first_saved) = (target, self.unsave(open.trail));
        if open.is_out_of_line {
            self.assembler.switch_stream();
        } else {
            self.assembler.items.push(Item::Jump(None, open.meeting));
        }
        self.assembler.items.push(Item::Bind(open.fork));
        open.first_item = self.assembler.items.len();
        self.adopt(&open.at_fork);
    }

    fn end_second_arm(&mut self, open: Open, region: usize) {
        self.conform(&open.at_meeting, &self.program.regions[region].phis, 1, self.position);
        if open.is_out_of_line {
            self.assembler.items.push(Item::Jump(None, open.meeting));
            self.assembler.switch_stream();
        } else if self.assembler.items.len() == open.first_item {
            self.assembler.items.swap_remove(open.first_item - 2);
        }
        self.assembler.items.push(Item::Bind(open.meeting));
        self.adopt(&open.at_meeting);
        // What is in no register now was saved by both arms.
        for reg in self.unsave(open.trail).into_iter().chain(open.first_saved) {
            if self.physical(reg).is_none() && self.death(reg) > self.position && !self.states[reg.at()].is_saved {
                self.states[reg.at()].is_saved = true;
                self.trail.push(reg);
            }
        }
    }
}
