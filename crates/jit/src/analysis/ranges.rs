//! The bounds of loop counters, which make the clamps and the tests of the indices that follow from them vanish.

use pjrt_cpu_kernel_ir::{
    Binary, Comparison, Conversion, Index, IndexBinary, IndexOp, Op, Statement, Type, Value, Var,
};
use rustc_hash::FxHashMap;

use super::Facts;

/// The least and the greatest that a signed integer can be. A truth is zero or one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range(i64, i64);

impl Range {
    const ANY: Range = Range(i64::MIN, i64::MAX);

    pub fn only(number: i64) -> Range {
        Range(number, number)
    }

    pub fn as_constant(self) -> Option<i64> {
        (self.0 == self.1).then_some(self.0)
    }

    fn whole(ty: Type) -> Range {
        if ty.bits() == 32 { Range(i32::MIN.into(), i32::MAX.into()) } else { Range::ANY }
    }

    /// What is left of the range in a type. A number that the type cannot hold wraps to anything.
    fn within(ty: Type, low: i128, high: i128) -> Range {
        let whole = Range::whole(ty);
        if low >= whole.0.into() && high <= whole.1.into() { Range(low as i64, high as i64) } else { whole }
    }

    /// Of a counter that starts in this range, while it is below `limit`.
    fn counting_to(self, limit: Range) -> Range {
        Range(self.0, if self.0 < limit.1 { limit.1 - 1 } else { self.1 })
    }

    /// The outcome of a comparison, if the ranges decide it.
    pub fn compare(self, comparison: Comparison, other: Range) -> Option<bool> {
        let (Range(a_low, a_high), Range(b_low, b_high)) = (self, other);
        let (are_apart, are_equal) = (a_high < b_low || b_high < a_low, a_low == b_high && a_high == b_low);
        let (always, never) = match comparison {
            Comparison::LtUnsigned | Comparison::LeUnsigned if a_low < 0 || b_low < 0 => return None,
            Comparison::Lt | Comparison::LtUnsigned => (a_high < b_low, a_low >= b_high),
            Comparison::Le | Comparison::LeUnsigned => (a_high <= b_low, a_low > b_high),
            Comparison::Eq => (are_equal, are_apart),
            Comparison::Ne => (are_apart, are_equal),
            Comparison::Unordered => return None,
        };
        (always || never).then_some(always)
    }

    /// The range of the result of an operation on integers.
    pub fn after(self, op: Binary, ty: Type, other: Range) -> Range {
        let [a_low, a_high, b_low, b_high] = [self.0, self.1, other.0, other.1].map(i128::from);
        let (low, high) = match op {
            Binary::Add => (a_low + b_low, a_high + b_high),
            Binary::Sub => (a_low - b_high, a_high - b_low),
            Binary::Mul if a_low >= 0 && b_low >= 0 => (a_low * b_low, a_high * b_high),
            Binary::Min => (a_low.min(b_low), a_high.min(b_high)),
            Binary::Max => (a_low.max(b_low), a_high.max(b_high)),
            _ => return Range::whole(ty),
        };
        Range::within(ty, low, high)
    }

    /// Which operand is the result of a minimum or a maximum, if the ranges decide it.
    fn extreme(self, op: Binary, other: Range) -> Option<usize> {
        let comparison = match op {
            Binary::Min | Binary::Max => Comparison::Le,
            Binary::MinUnsigned | Binary::MaxUnsigned => Comparison::LeUnsigned,
            _ => return None,
        };
        let smaller =
            [(self, other), (other, self)].iter().position(|(a, b)| a.compare(comparison, *b) == Some(true))?;
        Some(if matches!(op, Binary::Min | Binary::MinUnsigned) { smaller } else { 1 - smaller })
    }
}

/// What a value or an index turns out to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome<T> {
    /// As the bits of a constant.
    Constant(u64),
    /// One of its operands.
    Same(T),
}

/// The operations that need no instruction, among those whose lanes are all alike.
pub struct Ranges {
    values: FxHashMap<Value, Outcome<Value>>,
    indices: FxHashMap<Index, Outcome<Index>>,
}

impl Ranges {
    pub fn of(facts: &Facts) -> Self {
        let kernel = facts.kernel;
        let mut walk = Walk {
            facts,
            values: kernel.value_types.iter().map(|&ty| Range::whole(ty)).collect(),
            indices: vec![Range::ANY; kernel.index_count],
            vars: kernel.var_types.iter().map(|&ty| Range::whole(ty)).collect(),
            found: Ranges { values: FxHashMap::default(), indices: FxHashMap::default() },
        };
        walk.block(&kernel.body);
        walk.found
    }

    pub fn value(&self, value: Value) -> Option<Outcome<Value>> {
        self.values.get(&value).copied()
    }

    pub fn index(&self, index: Index) -> Option<Outcome<Index>> {
        self.indices.get(&index).copied()
    }
}

struct Walk<'a> {
    facts: &'a Facts<'a>,
    values: Vec<Range>,
    indices: Vec<Range>,
    /// At the present statement.
    vars: Vec<Range>,
    found: Ranges,
}

impl Walk<'_> {
    fn value(&self, value: Value) -> Range {
        self.values[value.0 as usize]
    }

    fn index(&self, index: Index) -> Range {
        self.indices[index.0 as usize]
    }

    fn block(&mut self, block: &[Statement]) {
        for statement in block {
            match *statement {
                Statement::Let(value, op) => self.define(value, op),
                Statement::LetIndex(index, op) => self.define_index(index, op),
                Statement::Set(var, value) => self.vars[var.0 as usize] = self.value(value),
                Statement::Store(..) | Statement::Poll(_) => {}
                _ => self.compound(statement),
            }
        }
    }

    fn compound(&mut self, statement: &Statement) {
        let mut counted = None;
        match *statement {
            Statement::For { counter, start, end, .. } | Statement::ForLanes { counter, start, end, .. } => {
                self.indices[counter.0 as usize] = self.index(start).counting_to(self.index(end));
            }
            Statement::While { ref test, condition, ref body } => {
                let counter = self.counter_of(test, condition, body);
                counted = counter.map(|(var, count, limit)| (count, self.vars[var.0 as usize], limit));
            }
            _ => {}
        }
        let [first, second] = statement.blocks();
        self.forget_vars(statement);
        self.block(first);
        self.forget_vars(statement);
        // What the test has read is below its limit in the body alone.
        if let Some((count, start, limit)) = counted {
            self.values[count.0 as usize] = start.counting_to(self.value(limit));
        }
        self.block(second);
        self.forget_vars(statement);
    }

    /// A block may run again or not at all.
    fn forget_vars(&mut self, statement: &Statement) {
        for block in statement.blocks() {
            Statement::walk(block, &mut |inner| {
                if let Statement::Set(var, _) = *inner {
                    self.vars[var.0 as usize] = Range::whole(self.facts.var_type(var));
                }
            });
        }
    }

    fn define(&mut self, value: Value, op: Op) {
        let ty = self.facts.type_of(value);
        if ty.is_float() || self.facts.varies(value) {
            return;
        }
        let fitted = |range: Range| Range::within(ty, range.0.into(), range.1.into());
        let is_integer = |value| !self.facts.type_of(value).is_float();
        let range = match op {
            Op::Const(bits) => {
                let number = if ty.bits() == 32 { (bits as i32).into() } else { bits as i64 };
                return self.values[value.0 as usize] = Range::only(number);
            }
            Op::Splat(index) => fitted(self.index(index)),
            Op::Get(var) if !self.facts.var_varies(var) => self.vars[var.0 as usize],
            Op::Convert(Conversion::Resize, a) => fitted(self.value(a)),
            Op::Compare(comparison, a, b) if is_integer(a) => match self.value(a).compare(comparison, self.value(b)) {
                Some(holds) => Range::only(holds.into()),
                None => return,
            },
            Op::Select(mask, a, b) => match self.value(mask).as_constant() {
                Some(truth) => return self.equate(value, if truth == 0 { b } else { a }),
                None => return,
            },
            Op::Binary(op, a, b) if !ty.is_mask() => match self.value(a).extreme(op, self.value(b)) {
                Some(side) => return self.equate(value, [a, b][side]),
                None => self.value(a).after(op, ty, self.value(b)),
            },
            _ => return,
        };
        self.values[value.0 as usize] = range;
        let bits = range.as_constant().map(|number| number as u64 & (u64::MAX >> (64 - ty.bits())));
        self.found.values.extend(bits.map(|bits| (value, Outcome::Constant(bits))));
    }

    fn equate(&mut self, value: Value, operand: Value) {
        self.values[value.0 as usize] = self.value(operand);
        self.found.values.insert(value, Outcome::Same(operand));
    }

    fn define_index(&mut self, index: Index, op: IndexOp) {
        self.indices[index.0 as usize] = match op {
            IndexOp::Const(number) => Range::only(number),
            IndexOp::FirstLane(value) => self.value(value),
            IndexOp::Binary(op, a, b) => {
                let op = match op {
                    IndexBinary::Add => Binary::Add,
                    IndexBinary::Sub => Binary::Sub,
                    IndexBinary::Mul => Binary::Mul,
                    IndexBinary::Div => Binary::Div,
                    IndexBinary::Min => Binary::Min,
                    IndexBinary::Max => Binary::Max,
                };
                let range = self.index(a).after(op, Type::I64, self.index(b));
                let same = self.index(a).extreme(op, self.index(b)).map(|side| Outcome::Same([a, b][side]));
                let outcome = range.as_constant().map(|number| Outcome::Constant(number as u64)).or(same);
                self.found.indices.extend(outcome.map(|outcome| (index, outcome)));
                range
            }
            _ => Range::ANY,
        };
    }

    /// If a loop goes on while a variable is less than something, and only ever adds one to it: that variable, the
    /// value that the test reads from it, and the limit.
    fn counter_of(&self, test: &[Statement], condition: Value, body: &[Statement]) -> Option<(Var, Value, Value)> {
        let facts = self.facts;
        let Op::Compare(Comparison::Lt, count, limit) = *facts.definition(condition)? else { return None };
        let Op::Get(var) = *facts.definition(count)? else { return None };
        let is_next = |next| matches!(facts.definition(next), Some(&Op::Binary(Binary::Add, a, b)) if a == count && facts.constant(b) == Some(1));
        let is_read_in_test =
            test.iter().any(|statement| matches!(*statement, Statement::Let(value, _) if value == count));
        let mut counts_up = is_read_in_test && !facts.varies(condition) && !facts.var_varies(var);
        for (block, may_set) in [(test, false), (body, true)] {
            Statement::walk(block, &mut |statement| match *statement {
                Statement::Set(own, next) if own == var => counts_up &= may_set && is_next(next),
                _ => {}
            });
        }
        (counts_up && !facts.type_of(count).is_float()).then_some((var, count, limit))
    }
}

#[cfg(test)]
mod tests {
    use pjrt_cpu_kernel_ir::Kernel;

    use super::*;

    #[test]
    fn a_counter_decides_the_clamps_that_it_cannot_reach() {
        let kernel: Kernel = "kernel {
              i0 = const 0
              i1 = const 10
              v0: i32 = const 0
              v1: i32 = const 9
              v2: i32 = const 8
              for i2 from i0 to i1 {
                v3: i32 = splat i2
                v4: i32 = max v3, v0
                v5: i32 = min v4, v1
                v6: i32 = min v4, v2
                v7: mask32 = compare lt v3, v0
                v8: mask32 = compare lt v3, v1
              }
            }"
        .parse()
        .unwrap();
        let ranges = Ranges::of(&Facts::of(&kernel));
        let expected =
            [Some(Outcome::Same(Value(3))), Some(Outcome::Same(Value(4))), None, Some(Outcome::Constant(0)), None];
        assert_eq!([4, 5, 6, 7, 8].map(|value| ranges.value(Value(value))), expected);
    }

    #[test]
    fn a_sum_that_may_wrap_is_anything() {
        let (nearly_all, one) = (Range(0, i32::MAX.into()), Range::only(1));
        assert_eq!(nearly_all.after(Binary::Add, Type::I32, one), Range::whole(Type::I32));
        assert_eq!(nearly_all.after(Binary::Add, Type::I64, one), Range(1, 1 << 31));
    }
}
