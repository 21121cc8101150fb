//! Blocks, loops and branches.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, InstBuilder, types};
use pjrt_cpu_kernel_ir::{Statement, Type, Value};

use super::VECTOR_BYTES;
use super::indices::Sum;
use super::translator::{Translator, vector_type};

impl Translator<'_> {
    pub fn block(&mut self, block: &[Statement]) {
        for statement in block {
            if !self.waiting.lets_pass(statement) {
                self.flush_stores();
            }
            match *statement {
                Statement::Let(value, op) => self.define(value, op),
                Statement::LetIndex(index, op) => self.define_index(index, op),
                Statement::Set(var, value) => self.set(var, value),
                Statement::Store(address, value, mask) => self.store(address, value, mask),
                Statement::For { counter, start, end, ref body } => {
                    self.count(self.index(start), self.index(end), 1, &mut |this, position| {
                        this.indices[counter.0 as usize] = position;
                        this.block(body);
                    });
                }
                Statement::ForLanes { counter, start, end, ref body } => self.for_lanes(counter, start, end, body),
                Statement::FoldLanes { ref pairs, ref body } => self.fold_lanes(pairs, body),
                Statement::If { condition, ref then, ref otherwise, rare } => {
                    let condition = self.any(condition);
                    self.branch(condition, rare, &mut |this, holds| this.block(if holds { then } else { otherwise }));
                }
                Statement::While { ref test, condition, ref body } => self.repeat(test, condition, body),
                Statement::Poll(status) => self.poll(status),
            }
        }
        self.flush_stores();
    }

    /// The mask of the lanes in use in the last vector of a value, unless that is full.
    pub fn active_in_last(&mut self, ty: Type) -> Option<ir::Value> {
        let active_bytes = self.pass.last_lanes(ty)? * ty.bits() as usize / 8;
        let bytes: [u8; VECTOR_BYTES] = std::array::from_fn(|byte| if byte < active_bytes { u8::MAX } else { 0 });
        Some(self.literal(vector_type(ty.mask()), &bytes))
    }

    /// Whether a mask is set in any lane.
    pub fn any(&mut self, mask: Value) -> ir::Value {
        if !self.is_in_vectors(mask) {
            return self.lane(mask, 0);
        }
        let mut parts = self.vectors(mask);
        if let Some((last, active)) = parts.last_mut().zip(self.active_in_last(self.facts.type_of(mask))) {
            *last = self.b.ins().band(*last, active);
        }
        let union = parts[1..].iter().fold(parts[0], |union, &part| self.b.ins().bor(union, part));
        self.b.ins().vany_true(union)
    }

    /// Whether a mask is set in every lane, and in what is left of its last vector.
    pub fn all(&mut self, mask: Value) -> ir::Value {
        if !self.is_in_vectors(mask) {
            return self.lane(mask, 0);
        }
        let parts = self.vectors(mask);
        let common = parts[1..].iter().fold(parts[0], |common, &part| self.b.ins().band(common, part));
        self.b.ins().vall_true(common)
    }

    /// Goes on in a block whose predecessors are all written.
    pub fn enter(&mut self, block: ir::Block) {
        self.b.switch_to_block(block);
        self.b.seal_block(block);
    }

    /// Writes `body` for each counter below `end`, and returns the first one that is not.
    pub fn count(&mut self, start: Sum, end: Sum, step: usize, body: &mut dyn FnMut(&mut Self, Sum)) -> Sum {
        let known = start.as_constant().zip(end.as_constant());
        let passes = known.map(|(start, end)| (end.saturating_sub(start).max(0) as u64).div_ceil(step as u64) as i64);
        let after = |passes: i64| start.plus(passes.wrapping_mul(step as i64));
        if let Some(passes @ ..=1) = passes {
            (0..passes).for_each(|_| body(self, start));
            return after(passes);
        }
        let [top, exit] = [(); 2].map(|()| self.b.create_block());
        let [position, last] = [top, exit].map(|block| self.b.append_block_param(block, types::I64));
        let (first, end) = (self.total(start), self.total(end));
        let test = |this: &mut Self, next: ir::Value| {
            let goes_on = this.b.ins().icmp(IntCC::SignedLessThan, next, end);
            this.b.ins().brif(goes_on, top, &[next.into()], exit, &[next.into()]);
        };
        match passes {
            Some(_) => _ = self.b.ins().jump(top, &[first.into()]),
            None => test(self, first),
        }
        self.b.switch_to_block(top);
        self.deeper(|this| body(this, Sum::of(position)));
        let next = self.b.ins().iadd_imm_s(position, step as i64);
        test(self, next);
        self.b.seal_block(top);
        self.enter(exit);
        passes.map_or(Sum::of(last), after)
    }

    /// Writes the inside of a loop.
    fn deeper(&mut self, write: impl FnOnce(&mut Self)) {
        self.depth += 1;
        write(self);
        self.depth -= 1;
    }

    /// Writes `arm` for a condition that holds, which may be rare, and for one that does not.
    pub fn branch(&mut self, condition: ir::Value, is_rare: bool, arm: &mut dyn FnMut(&mut Self, bool)) {
        let [then, otherwise, join] = [(); 3].map(|()| self.b.create_block());
        self.b.ins().brif(condition, then, &[], otherwise, &[]);
        for (block, holds) in [(then, true), (otherwise, false)] {
            self.enter(block);
            arm(self, holds);
            self.b.ins().jump(join, &[]);
            if is_rare && holds {
                let mut next = Some(then);
                while let Some(block) = next {
                    self.b.set_cold_block(block);
                    next = self.b.func.layout.next_block(block);
                }
            }
        }
        self.enter(join);
    }

    fn repeat(&mut self, test: &[Statement], condition: Value, body: &[Statement]) {
        let [top, inside, exit] = [(); 3].map(|()| self.b.create_block());
        self.b.ins().jump(top, &[]);
        self.b.switch_to_block(top);
        self.deeper(|this| {
            this.block(test);
            let condition = this.any(condition);
            this.b.ins().brif(condition, inside, &[], exit, &[]);
            this.enter(inside);
            this.block(body);
        });
        self.b.ins().jump(top, &[]);
        self.b.seal_block(top);
        self.enter(exit);
    }
}
