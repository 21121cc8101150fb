//! The bounds of loop counters, which make the clamps and the tests of the indices that follow from them vanish.

use pjrt_cpu_kernel_ir::{Binary, Comparison, Op, Statement, Type, Value, Var};

use super::Lowering;
use crate::x86::program::Reg;

/// The least and the greatest that a signed integer can be.
pub type Range = (i64, i64);

fn whole(ty: Type) -> Range {
    if ty.bits() == 32 { (i32::MIN.into(), i32::MAX.into()) } else { (i64::MIN, i64::MAX) }
}

/// The range, if the type holds all of it.
fn fitting(ty: Type, (low, high): (i128, i128)) -> Option<Range> {
    let (least, greatest) = whole(ty);
    (low >= least.into() && high <= greatest.into()).then_some((low as i64, high as i64))
}

impl Lowering<'_> {
    pub(super) fn range_of(&self, reg: Reg, ty: Type) -> Range {
        if let Some(value) = self.signed_of(reg, ty) {
            return (value, value);
        }
        self.ranges.get(&reg).and_then(|&(low, high)| fitting(ty, (low.into(), high.into()))).unwrap_or(whole(ty))
    }

    /// Notes that a register of the innermost loop counts up from `first`, and is below `limit` in what follows.
    pub(super) fn bound_counter(&mut self, counter: Reg, ty: Type, first: Reg, limit: Reg) {
        let (low, high) = (self.range_of(first, ty).0, self.range_of(limit, ty).1);
        if low < high && self.program.regs[counter.at()].depth as usize == self.depth {
            self.ranges.insert(counter, (low, high - 1));
        }
    }

    /// The outcome of a comparison of scalar integers, if their ranges decide it.
    pub(super) fn decide(&self, comparison: Comparison, ty: Type, a: Reg, b: Reg) -> Option<bool> {
        let ((a_low, a_high), (b_low, b_high)) = (self.range_of(a, ty), self.range_of(b, ty));
        let are_apart = a_high < b_low || b_high < a_low;
        let (always, never) = match comparison {
            Comparison::LtUnsigned | Comparison::LeUnsigned if a_low < 0 || b_low < 0 => return None,
            Comparison::Lt | Comparison::LtUnsigned => (a_high < b_low, a_low >= b_high),
            Comparison::Le | Comparison::LeUnsigned => (a_high <= b_low, a_low > b_high),
            Comparison::Eq => (a_low == b_high && a_high == b_low, are_apart),
            Comparison::Ne => (are_apart, a_low == b_high && a_high == b_low),
            Comparison::Unordered => return None,
        };
        (always || never).then_some(always)
    }

    /// The operand that is the result of a minimum or a maximum, if their ranges decide it.
    pub(super) fn decide_extreme(&self, op: Binary, ty: Type, a: Reg, b: Reg) -> Option<Reg> {
        let comparison = match op {
            Binary::Min | Binary::Max => Comparison::Le,
            Binary::MinUnsigned | Binary::MaxUnsigned => Comparison::LeUnsigned,
            _ => return None,
        };
        let (smaller, larger) =
            [(a, b), (b, a)].into_iter().find(|&(a, b)| self.decide(comparison, ty, a, b) == Some(true))?;
        Some(if matches!(op, Binary::Min | Binary::MinUnsigned) { smaller } else { larger })
    }

    /// The range of the result of an operation on scalar integers, if it is narrower than the type's.
    pub(super) fn range_after(&self, op: Binary, ty: Type, a: Reg, b: Reg) -> Option<Range> {
        let [(a_low, a_high), (b_low, b_high)] =
            [a, b].map(|reg| self.range_of(reg, ty)).map(|(low, high)| (i128::from(low), i128::from(high)));
        let range = match op {
            Binary::Add => (a_low + b_low, a_high + b_high),
            Binary::Sub => (a_low - b_high, a_high - b_low),
            Binary::Mul if a_low >= 0 && b_low >= 0 => (a_low * b_low, a_high * b_high),
            Binary::Min => (a_low.min(b_low), a_high.min(b_high)),
            Binary::Max => (a_low.max(b_low), a_high.max(b_high)),
            _ => return None,
        };
        fitting(ty, range).filter(|&range| range != whole(ty))
    }

    /// If a loop goes on while a variable is less than something, and only ever adds one to it: that variable, the
    /// value that the test reads from it, and the limit.
    pub(super) fn counter_of(
        &self,
        test: &[Statement],
        condition: Value,
        body: &[Statement],
    ) -> Option<(Var, Value, Value)> {
        let Op::Compare(Comparison::Lt, count, limit) = *self.facts.definition(condition)? else { return None };
        let Op::Get(var) = *self.facts.definition(count)? else { return None };
        let is_read_in_test =
            test.iter().any(|statement| matches!(*statement, Statement::Let(value, _) if value == count));
        let mut counts_up = is_read_in_test && !self.facts.varies(condition) && !self.facts.var_varies(var);
        for (block, may_set) in [(test, false), (body, true)] {
            Statement::walk(block, &mut |statement| {
                if let Statement::Set(own, next) = *statement
                    && own == var
                {
                    counts_up &= may_set
                        && matches!(self.facts.definition(next), Some(&Op::Binary(Binary::Add, a, b)) if a == count && self.facts.constant(b) == Some(1));
                }
            });
        }
        (counts_up && !self.facts.type_of(count).is_float()).then_some((var, count, limit))
    }
}
