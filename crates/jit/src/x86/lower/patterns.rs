//! Several operations that one instruction does.

use pjrt_cpu_kernel_ir::{Binary, Comparison, Op, Type, Unary, Value};

use super::{Lowering, Unit, by_width};
use crate::x86::opcodes as op;
use crate::x86::program::{Class, Fold, Inst, Reg};

/// A function of three bits as its table of truth, and the values that it takes.
type Logic = (u8, [Value; 3]);

fn bitwise(op: Binary, a: u8, b: u8) -> Option<u8> {
    match op {
        Binary::And => Some(a & b),
        Binary::Or => Some(a | b),
        Binary::Xor => Some(a ^ b),
        _ => None,
    }
}

impl Lowering<'_> {
    /// The operation as one instruction together with some of those before it, if there is one.
    pub(super) fn combined(&mut self, unit: Unit, op: Op, ty: Type, part: usize) -> Option<Reg> {
        if let Some((source, amount)) = self.facts.as_rotation(op).filter(|_| self.can_rotate(unit)) {
            let source = self.operand(unit, source, part);
            return Some(self.rotate(unit, ty, source, amount));
        } else if unit == Unit::General || !self.has_avx512 {
            return None;
        }
        match op {
            Op::Unary(Unary::Not, a) if ty.is_mask() && unit == Unit::Lanes => {
                let (comparison, negated) = self.as_comparison(unit, a)?;
                Some(self.compare_where(unit, comparison, !negated, None, part))
            }
            Op::Binary(Binary::And, a, b) if ty.is_mask() && unit == Unit::Lanes => {
                let mut orders = [(a, b), (b, a)].into_iter();
                let (mask, (comparison, negated)) =
                    orders.find_map(|(a, b)| Some((a, self.as_comparison(unit, b)?)))?;
                Some(self.compare_where(unit, comparison, negated, Some(mask), part))
            }
            Op::Binary(..) if !ty.is_mask() => {
                self.as_logic(unit, op, None).map(|logic| self.logic(unit, ty, logic, Reg::NONE, part))
            }
            // IEEE 754's maximum and minimum end like this.
            Op::Select(mask, kept, computed) if !ty.is_mask() => {
                let (logic, (comparison, negated)) =
                    (self.as_logic(unit, self.absorbed(unit, computed)?, Some(kept))?, self.as_comparison(unit, mask)?);
                let mask = self.compare_where(unit, comparison, !negated, None, part);
                Some(self.logic(unit, ty, logic, mask, part))
            }
            _ => None,
        }
    }

    /// The operation of a value of this unit that has one use, and that doing here would not move into a loop.
    fn absorbed(&self, unit: Unit, value: Value) -> Option<Op> {
        let info = self.program.regs[self.scalar(value).at()];
        let is_of_unit = if unit == Unit::Lanes { self.facts.varies(value) } else { info.class != Class::General };
        let is_local = info.depth as usize == self.depth;
        self.facts.definition(value).copied().filter(|_| is_local && is_of_unit && self.needed.is_used_once(value))
    }

    /// The comparison that a mask is, and whether it is negated.
    fn as_comparison(&self, unit: Unit, mask: Value) -> Option<((Comparison, Value, Value), bool)> {
        match self.absorbed(unit, mask)? {
            Op::Compare(comparison, a, b) => Some(((comparison, a, b), false)),
            Op::Unary(Unary::Not, a) => match self.absorbed(unit, a)? {
                Op::Compare(comparison, a, b) => Some(((comparison, a, b), true)),
                _ => None,
            },
            _ => None,
        }
    }

    fn compare_where(
        &mut self,
        unit: Unit,
        (comparison, a, b): (Comparison, Value, Value),
        negated: bool,
        mask: Option<Value>,
        part: usize,
    ) -> Reg {
        let (ty, mask) = (self.facts.type_of(a), mask.map_or(Reg::NONE, |mask| self.operand(unit, mask, part)));
        let [a, b] = [a, b].map(|value| self.operand(unit, value, part));
        let inst = self.comparison(unit, comparison, ty, a, b).masked(mask);
        self.define(Class::Mask, if negated { inst.negated() } else { inst })
    }

    /// Two bitwise operations as one, with `first` as its first operand if that is given.
    fn as_logic(&self, unit: Unit, op: Op, first: Option<Value>) -> Option<Logic> {
        let Op::Binary(outer, a, b) = op else { return None };
        bitwise(outer, 0, 0)?;
        [(a, b), (b, a)].into_iter().find_map(|(inner, other)| {
            let inner = self.absorbed(unit, inner)?;
            let (x, y) = match inner {
                Op::Binary(_, x, y) if self.facts.as_rotation(inner).is_none() => (x, y),
                Op::Unary(Unary::Not, x) => (x, x),
                _ => return None,
            };
            // The first operand is overwritten and the last may be in memory.
            let mut operands = [x, y, other];
            operands.sort_by_key(|&value| {
                (
                    Some(value) != first,
                    self.program.regs[self.scalar(value).at()].depth as usize != self.depth,
                    !self.needed.is_used_once(value),
                )
            });
            let column =
                |value| [0xf0, 0xcc, 0xaa][operands.iter().position(|&at| at == value).expect("it is one of them")];
            let table = if let Op::Binary(op, ..) = inner { bitwise(op, column(x), column(y))? } else { !column(x) };
            first.is_none_or(|first| first == operands[0]).then_some((bitwise(outer, table, column(other))?, operands))
        })
    }

    fn logic(&mut self, unit: Unit, ty: Type, (table, operands): Logic, mask: Reg, part: usize) -> Reg {
        let ([a, b, c], width) = (operands.map(|value| self.operand(unit, value, part)), self.width(unit));
        let inst = Inst::tied(op::LOGIC[by_width(ty)].at(width), width, a, b).third(c);
        self.vector(inst.masked(mask).byte(table).folding(Fold::Last))
    }

    /// The kind of multiply-add in [`op::FMA`] that takes in a negation, and its operands.
    pub(super) fn as_fma(&self, operands @ [a, b, c]: [Value; 3]) -> (u8, [Value; 3]) {
        let negated =
            |value| if let Some(&Op::Unary(Unary::Neg, a)) = self.facts.definition(value) { Some(a) } else { None };
        match operands.map(negated) {
            [Some(a), ..] => (2, [a, b, c]),
            [_, Some(b), _] => (2, [a, b, c]),
            [.., Some(c)] => (1, [a, b, c]),
            _ => (0, operands),
        }
    }
}
