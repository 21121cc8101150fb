//! Variables, loops and branches.

use pjrt_cpu_kernel_ir::{Comparison, Index, IndexBinary, Statement, Type, Value, Var};
use rustc_hash::FxHashMap;

use super::indices::{IndexValue, Sum};
use super::masks::Reach;
use super::{Active, Lowering, Parts, Scope, Unit};
use crate::analysis::Shape;
use crate::x86::program::{Boundary, Class, Condition, Form, Inst, Origin, Phi, Reg, Region};
use crate::x86::trampoline;

/// A loop that is being written.
struct OpenLoop {
    region: usize,
    /// The variables from outside that it sets.
    vars: Vec<Var>,
    /// One for each of their registers, and then the counter's.
    phis: Vec<Phi>,
    /// Their registers where the loop is left.
    at_exit: Vec<Reg>,
}

impl Lowering<'_> {
    pub(super) fn set(&mut self, var: Var, value: Value) {
        let (at, ty) = (var.0 as usize, self.facts.var_type(var));
        if self.vars[at].is_empty() {
            self.scopes[self.depth].vars.push(var);
        }
        if !self.facts.var_varies(var) {
            let reg = self.operand(if ty.is_float() { Unit::First } else { Unit::General }, value, 0);
            self.vars[at] = Parts::from_elem(reg, 1);
        } else if !self.is_in_lanes {
            let outside = std::mem::replace(&mut self.shape, self.shapes.of_var(var));
            self.vars[at] = self.parts(value);
            self.shape = outside;
        } else if !self.facts.is_outer(var) {
            self.vars[at] = self.parts(value);
        } else {
            for part in 0..self.shape.parts(ty) {
                let (old, new) = (self.vars[at][part], self.part(value, part));
                self.vars[at][part] = match self.reach(ty, None, part) {
                    Reach::First(0) => old,
                    reach => self.mask_of(ty, reach).map_or(new, |mask| self.select(Unit::Lanes, ty, mask, new, old)),
                };
            }
        }
    }

    /// The variables that exist already and that some blocks set.
    fn vars_set_in(&self, blocks: [&[Statement]; 2]) -> Vec<Var> {
        let mut vars = Vec::new();
        for block in blocks {
            Statement::walk(block, &mut |statement| match statement {
                Statement::Set(var, _) => vars.push(*var),
                Statement::FoldLanes { pairs, .. } => vars.extend(pairs.iter().map(|pair| pair.0)),
                _ => {}
            });
        }
        vars.retain(|var| !self.vars[var.0 as usize].is_empty());
        vars.sort_unstable();
        vars.dedup();
        vars
    }

    fn regs_of(&self, vars: &[Var]) -> Vec<Reg> {
        vars.iter().flat_map(|var| self.vars[var.0 as usize].iter().copied()).collect()
    }

    /// Replaces each register of some variables. `new` gets the old one and the bytes that the variable needs.
    fn replace_regs(&mut self, vars: &[Var], new: &mut dyn FnMut(&mut Self, Reg, u8) -> Reg) {
        for &var in vars {
            for part in 0..self.vars[var.0 as usize].len() {
                let old = self.vars[var.0 as usize][part];
                let bytes = match self.class(old) {
                    Class::Vector if self.facts.var_varies(var) => self.shapes.of_var(var).width,
                    Class::Vector => 16,
                    _ => 8,
                };
                self.vars[var.0 as usize][part] = new(self, old, bytes);
            }
        }
    }

    fn new_region(&mut self) -> usize {
        self.program.regions.push(Region::default());
        self.program.regions.len() - 1
    }

    fn open_scope(&mut self) {
        self.scopes.push(Scope::default());
        self.depth += 1;
    }

    fn close_scope(&mut self) -> Vec<Inst> {
        let scope = self.scopes.pop().expect("a scope is open");
        self.depth -= 1;
        scope.vars.iter().for_each(|var| self.vars[var.0 as usize].clear());
        scope.insts
    }

    /// Writes statements into the present scope, and ends the lives of their own variables.
    fn inline(&mut self, body: &[Statement]) {
        let outer = self.scopes[self.depth].vars.len();
        self.block(body);
        self.scopes[self.depth].vars.drain(outer..).for_each(|var| self.vars[var.0 as usize].clear());
    }

    pub(super) fn branch(&mut self, condition: Value, [then, otherwise]: [&[Statement]; 2], is_rare: bool) {
        let (region, vars) = (self.new_region(), self.vars_set_in([then, otherwise]));
        let (before, holds) = (self.regs_of(&vars), self.test_any(condition));
        // The arms may hoist instructions, and none may come between the one that sets the flags and the jump.
        let test = self.scopes[self.depth].insts.pop();
        let (arms, jump) = if is_rare { ([otherwise, then], holds) } else { ([then, otherwise], holds.negated()) };
        let written = arms.map(|arm| {
            let mut old = before.iter();
            self.replace_regs(&vars, &mut |_, _, _| *old.next().expect("the registers are as many as before"));
            self.open_scope();
            self.block(arm);
            (self.close_scope(), self.regs_of(&vars))
        });
        let (mut phis, mut firsts) = (Vec::new(), written[0].1.iter());
        self.replace_regs(&vars, &mut |this, second, bytes| {
            let first = *firsts.next().expect("both arms have as many registers");
            if first == second {
                return first;
            }
            let result = this.new_reg(this.class(first), bytes, Origin::Computed);
            phis.push(Phi { result, inputs: [first, second] });
            result
        });
        self.program.regions[region] = Region { phis, exits: Vec::new(), is_rare };
        self.place_arms(region, test, jump, written.map(|(arm, _)| arm));
    }

    /// The vector of one arm or the other, by the flags that were just set. The second arm is the rare one.
    pub(super) fn either(&mut self, is_rare: Condition, arm: &mut dyn FnMut(&mut Self, bool) -> Reg) -> Reg {
        let (region, test) = (self.new_region(), self.scopes[self.depth].insts.pop());
        let [usual, rare] = [false, true].map(|is_rare| {
            self.open_scope();
            let reg = arm(self, is_rare);
            (self.close_scope(), reg)
        });
        let result = self.new_reg(Class::Vector, self.shape.width, Origin::Computed);
        let phis = vec![Phi { result, inputs: [usual.1, rare.1] }];
        self.program.regions[region] = Region { phis, exits: Vec::new(), is_rare: true };
        self.place_arms(region, test, is_rare, [usual.0, rare.0]);
        result
    }

    fn place_arms(&mut self, region: usize, test: Option<Inst>, jump: Condition, arms: [Vec<Inst>; 2]) {
        let insts = &mut self.scopes[self.depth].insts;
        insts.extend(test);
        for (boundary, arm) in [Boundary::If(jump), Boundary::Else].into_iter().zip(arms) {
            insts.push(Inst::boundary(boundary, region));
            insts.extend(arm);
        }
        insts.push(Inst::boundary(Boundary::Join, region));
    }

    fn enter_loop(&mut self, blocks: [&[Statement]; 2]) -> OpenLoop {
        let (region, vars, mut phis) = (self.new_region(), self.vars_set_in(blocks), Vec::new());
        self.open_scope();
        self.emit(Inst::boundary(Boundary::Loop, region));
        self.replace_regs(&vars, &mut |this, initial, bytes| {
            let result = this.new_reg(this.class(initial), bytes, Origin::Computed);
            phis.push(Phi { result, inputs: [initial, Reg::NONE] });
            result
        });
        OpenLoop { region, vars, phis, at_exit: Vec::new() }
    }

    fn exit_unless(&mut self, open: &mut OpenLoop, goes_on: Condition) {
        self.emit(Inst::boundary(Boundary::Exit(goes_on.negated()), open.region));
        open.at_exit = self.regs_of(&open.vars);
    }

    /// Closes a loop, and returns the name that a register of its test has after it.
    fn leave_loop(&mut self, OpenLoop { region, vars, mut phis, at_exit }: OpenLoop, counter: Reg) -> Reg {
        phis.iter_mut().zip(self.regs_of(&vars)).for_each(|(phi, next)| phi.inputs[1] = next);
        self.emit(Inst::boundary(Boundary::Repeat, region));
        let insts = self.close_scope();
        self.scopes[self.depth].insts.extend(insts);
        let (mut names, mut exits) = (FxHashMap::default(), Vec::new());
        let mut rename = |this: &mut Self, inside: Reg| {
            let info = this.program.regs[inside.at()];
            if info.depth as usize <= this.depth {
                return inside;
            }
            *names.entry(inside).or_insert_with(|| {
                exits.push((this.new_reg(info.class, info.bytes, Origin::Computed), inside));
                exits[exits.len() - 1].0
            })
        };
        let mut at_exit = at_exit.into_iter();
        self.replace_regs(&vars, &mut |this, _, _| {
            rename(this, at_exit.next().expect("as many registers as at the exit"))
        });
        let counter = rename(self, counter);
        self.program.regions[region] = Region { phis, exits, is_rare: false };
        counter
    }

    pub(super) fn repeat(&mut self, test: &[Statement], condition: Value, body: &[Statement]) {
        let mut open = self.enter_loop([test, body]);
        self.block(test);
        let goes_on = self.test_any(condition);
        self.exit_unless(&mut open, goes_on);
        self.block(body);
        self.leave_loop(open, Reg::NONE);
    }

    pub(super) fn poll(&mut self, status: Index) {
        let sum = self.index(status);
        let (status, target) = (self.total(sum), self.pool(&trampoline::poll_address(self.has_avx512).to_le_bytes()));
        self.emit(Inst {
            immediate: target as i32,
            ..Inst::new(Form::Poll, iced_x86::Code::INVALID, 0, status, Reg::NONE)
        });
    }

    /// Runs the body for each counter below `end`, after `prepare`, and returns the first counter that is not.
    fn count(
        &mut self,
        counter: Index,
        (start, end, step): (Sum, Sum, usize),
        prepare: &dyn Fn(&mut Self, Sum),
        body: &[Statement],
    ) -> Sum {
        let step = step as i64;
        let known = start.as_constant().zip(end.as_constant());
        let passes = known.map(|(start, end)| (end.saturating_sub(start).max(0) as u64).div_ceil(step as u64) as i64);
        if let Some(passes @ ..=1) = passes {
            if passes == 1 {
                self.indices[counter.0 as usize] = IndexValue::Sum(start);
                prepare(self, start);
                self.inline(body);
            }
            return start.plus(passes * step);
        }
        let (first, limit) = (self.total(start), self.total(end));
        let mut open = self.enter_loop([body, &[]]);
        let position = self.new_reg(Class::General, 8, Origin::Computed);
        let goes_on = self.compare_general(Comparison::Lt, Type::I64, position, limit);
        self.exit_unless(&mut open, goes_on);
        self.indices[counter.0 as usize] = IndexValue::Sum(Sum(position, 0));
        prepare(self, Sum(position, 0));
        self.block(body);
        let next = self.total(Sum(position, step));
        open.phis.push(Phi { result: position, inputs: [first, next] });
        let last = self.leave_loop(open, position);
        passes.map_or(Sum(last, 0), |passes| start.plus(passes.wrapping_mul(step)))
    }

    pub(super) fn for_each(&mut self, counter: Index, start: Index, end: Index, body: &[Statement]) {
        let (start, end) = (self.index(start), self.index(end));
        self.count(counter, (start, end, 1), &|_, _| {}, body);
    }

    /// Whole passes first. What is left takes one more if its length is known, and otherwise one for each group.
    pub(super) fn for_lanes(&mut self, counter: Index, start: Index, end: Index, body: &[Statement]) {
        let (start, end, shape) = (self.index(start), self.index(end), self.shapes.of_loop(counter));
        let outside = std::mem::replace(&mut self.shape, shape);
        self.is_in_lanes = true;
        let (whole_end, step) = (end.plus(1 - shape.lanes() as i64), shape.lanes());
        self.plan_prefetches(counter, (start, end), body);
        let mut rest = start;
        if let Some(bypass_end) = self.plan_bypass(counter, (start, whole_end), body) {
            rest = self.count(counter, (start, bypass_end, step), &|_, _| {}, body);
            self.traffic.bypassing.clear();
        }
        rest = self.count(counter, (rest, whole_end, step), &|_, _| {}, body);
        if let Some((first, last)) = start.as_constant().zip(end.as_constant()) {
            rest = start.plus(last.saturating_sub(first).max(0) / step as i64 * step as i64);
        }
        if let Some((first, last)) = rest.as_constant().zip(end.as_constant()) {
            let count = last.saturating_sub(first).max(0) as usize;
            (self.shape.groups, self.active) = (count.div_ceil(shape.group_lanes), Active::First(count));
            self.count(counter, (rest, end, shape.lanes()), &|_, _| {}, body);
        } else {
            self.shape.groups = 1;
            self.count(counter, (rest, end, shape.group_lanes), &|this, position| this.activate(position, end), body);
        }
        (self.shape, self.active, self.is_in_lanes) = (outside, Active::All, false);
    }

    /// Makes the lanes of one group inactive from `end` on.
    fn activate(&mut self, position: Sum, end: Sum) {
        let left = self.index_binary(IndexBinary::Sub, end, position);
        let left = self.total(left);
        self.active = Active::Masks([Type::I32, Type::I64].map(|ty| {
            let left = self.broadcast(left, ty);
            [0, 1].map(|part| {
                if part >= self.shape.parts(ty) {
                    return Reg::NONE;
                }
                let numbers = self.lane_numbers(ty, part * self.shape.lanes_in(ty), 1);
                self.compare(Unit::Lanes, Comparison::Lt, ty, numbers, left)
            })
        }));
    }

    /// Halves the lanes that count again and again, until only the first does.
    pub(super) fn fold_lanes(&mut self, pairs: &[(Var, Value)], body: &[Statement]) {
        let pairs: Vec<_> = pairs.iter().copied().filter(|(var, _)| !self.vars[var.0 as usize].is_empty()).collect();
        let Some(&(first, _)) = pairs.first().filter(|_| self.facts.has_lane_loop) else { return };
        let (outside, shape) = (self.shape, self.shapes.of_var(first));
        self.is_in_lanes = true;
        for distance in (0..shape.lanes().ilog2()).rev().map(|power| 1 << power) {
            self.shape = Shape { groups: (distance / shape.group_lanes).max(1), ..shape };
            for &(var, other) in &pairs {
                let ty = self.facts.var_type(var);
                let (own, skipped) = (self.vars[var.0 as usize].clone(), distance / shape.lanes_in(ty));
                let parts: Parts = match skipped {
                    0 => Parts::from_elem(self.move_down(own[0], ty, distance), self.shape.parts(ty)),
                    _ => own[skipped..2 * skipped].iter().copied().cycle().take(self.shape.parts(ty)).collect(),
                };
                self.hold(other, &parts);
            }
            self.inline(body);
        }
        for (var, _) in pairs {
            let outcome = self.broadcast(self.vars[var.0 as usize][0], self.facts.var_type(var));
            self.vars[var.0 as usize].fill(outcome);
        }
        (self.shape, self.is_in_lanes) = (outside, false);
    }
}
