//! Blocks, loops and branches.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, InstBuilder, types};
use pjrt_cpu_kernel_ir::{Index, Statement, Value, Var};

use super::translator::{Translated, Translator, lanes_per_vector};

impl Translator<'_> {
    pub fn block(&mut self, block: &[Statement]) {
        for statement in block {
            match *statement {
                Statement::Let(value, op) => self.define(value, op),
                Statement::LetIndex(index, op) => self.define_index(index, op),
                Statement::Set(var, value) => self.set(var, value),
                Statement::Store(address, value, mask) => self.store(address, value, mask),
                Statement::For { counter, start, end, ref body } => {
                    self.count(counter, self.index(start), self.index(end), 1, body);
                }
                Statement::ForLanes { counter, start, end, ref body } => self.for_lanes(counter, start, end, body),
                Statement::FoldLanes { ref pairs, ref body } => self.fold_lanes(pairs, body),
                Statement::If { condition, ref then, ref otherwise, rare } => {
                    self.branch(condition, [then, otherwise], rare)
                }
                Statement::While { ref test, condition, ref body } => self.repeat(test, condition, body),
                Statement::Poll(status) => self.poll(self.index(status)),
            }
        }
    }

    /// Whether a mask is set in any lane.
    pub fn any(&mut self, mask: Value) -> ir::Value {
        if self.lanes == 1 || !self.facts.varies(mask) {
            return self.lane(mask, 0);
        }
        let parts = self.vectors(mask);
        let union = parts[1..].iter().fold(parts[0], |union, &part| self.b.ins().bor(union, part));
        self.b.ins().vany_true(union)
    }

    /// Goes on in a block whose predecessors are all written.
    fn enter(&mut self, block: ir::Block) {
        self.b.switch_to_block(block);
        self.b.seal_block(block);
    }

    /// Runs the body for counters below `end`, and returns the first one that is not.
    fn count(&mut self, counter: Index, start: ir::Value, end: ir::Value, step: i64, body: &[Statement]) -> ir::Value {
        let [top, exit] = [(); 2].map(|()| self.b.create_block());
        let [position, last] = [top, exit].map(|block| self.b.append_block_param(block, types::I64));
        let test = |this: &mut Self, next: ir::Value| {
            let goes_on = this.b.ins().icmp(IntCC::SignedLessThan, next, end);
            this.b.ins().brif(goes_on, top, &[next.into()], exit, &[next.into()]);
        };
        test(self, start);
        self.b.switch_to_block(top);
        self.indices[counter.0 as usize] = Some(position);
        self.block(body);
        let next = self.offset(position, step);
        test(self, next);
        self.b.seal_block(top);
        self.enter(exit);
        last
    }

    /// Whole vectors first, and then what is left, one position at a time in the first lane.
    fn for_lanes(&mut self, counter: Index, start: Index, end: Index, body: &[Statement]) {
        let lanes = self.lanes as i64;
        let [first, last] = [start, end].map(|index| self.index_constants[index.0 as usize]);
        let length = first.zip(last).map(|(first, last)| last.saturating_sub(first));
        let (mut start, end) = (self.index(start), self.index(end));
        if length.is_none_or(|length| length >= lanes) {
            let whole_end = self.offset(end, 1 - lanes);
            start = self.count(counter, start, whole_end, lanes, body);
        }
        if lanes > 1 && length.is_none_or(|length| length % lanes != 0) {
            self.lanes = 1;
            self.count(counter, start, end, 1, body);
            self.lanes = lanes as usize;
        }
    }

    fn fold_lanes(&mut self, pairs: &[(Var, Value)], body: &[Statement]) {
        let lanes = self.lanes;
        if lanes == 1 {
            return;
        }
        while self.lanes > self.unit {
            self.lanes /= 2;
            for &(var, other) in pairs {
                let upper = self.lanes / lanes_per_vector(self.facts.var_type(var));
                self.values[other.0 as usize] = Some(Translated::Vectors(self.get_vectors(var)[upper..].into()));
            }
            self.block(body);
        }
        self.lanes = 1;
        let vectors: Vec<_> = pairs.iter().map(|&(var, _)| self.get_vectors(var)).collect();
        for lane in 1..self.unit {
            for (&(var, other), parts) in pairs.iter().zip(&vectors) {
                self.values[other.0 as usize] =
                    Some(Translated::Scalar(self.extract(parts, self.facts.var_type(var), lane)));
            }
            self.block(body);
        }
        self.lanes = lanes;
        for &(var, _) in pairs {
            let outcome = self.get_first_lane(var);
            let outcome = self.splat(outcome, self.facts.var_type(var));
            self.set_vectors(var, std::iter::repeat(outcome));
        }
    }

    fn branch(&mut self, condition: Value, arms: [&[Statement]; 2], rare: bool) {
        let join = self.b.create_block();
        let targets = arms.map(|arm| if arm.is_empty() { join } else { self.b.create_block() });
        if rare && targets[0] != join {
            self.b.set_cold_block(targets[0]);
        }
        let condition = self.any(condition);
        self.b.ins().brif(condition, targets[0], &[], targets[1], &[]);
        for (arm, target) in arms.into_iter().zip(targets).filter(|&(_, target)| target != join) {
            self.enter(target);
            self.block(arm);
            self.b.ins().jump(join, &[]);
        }
        self.enter(join);
    }

    fn poll(&mut self, status: ir::Value) {
        let [flagged, stop, next] = [(); 3].map(|()| self.b.create_block());
        [flagged, stop].into_iter().for_each(|block| self.b.set_cold_block(block));
        let flags = self.b.ins().load(ir::types::I32, ir::MemFlagsData::trusted(), status, 0);
        self.b.ins().brif(flags, flagged, &[], next, &[]);
        self.enter(flagged);
        let mut signature = ir::Signature::new(self.b.func.signature.call_conv);
        signature.params.push(ir::AbiParam::new(ir::types::I64));
        signature.returns.push(ir::AbiParam::new(ir::types::I8));
        let signature = self.b.import_signature(signature);
        let function = self.b.ins().load(ir::types::I64, ir::MemFlagsData::trusted(), status, crate::Status::MUST_STOP);
        let call = self.b.ins().call_indirect(signature, function, &[status]);
        let must_stop = self.b.inst_results(call)[0];
        self.b.ins().brif(must_stop, stop, &[], next, &[]);
        self.enter(stop);
        self.b.ins().return_(&[]);
        self.enter(next);
    }

    fn repeat(&mut self, test: &[Statement], condition: Value, body: &[Statement]) {
        let [top, inside, exit] = [(); 3].map(|()| self.b.create_block());
        self.b.ins().jump(top, &[]);
        self.b.switch_to_block(top);
        self.block(test);
        let condition = self.any(condition);
        self.b.ins().brif(condition, inside, &[], exit, &[]);
        self.enter(inside);
        self.block(body);
        self.b.ins().jump(top, &[]);
        self.b.seal_block(top);
        self.enter(exit);
    }
}
