//! Quotients of integers.

use iced_x86::Code;
use pjrt_cpu_kernel_ir::Binary::{self, Add, And, Or, ShiftRight, Sub};
use pjrt_cpu_kernel_ir::{Comparison, Conversion, Type, Unary};

use super::{Lowering, Unit, by_width, bytes_of};
use crate::analysis::Integers;
use crate::x86::opcodes::{self as op, Family};
use crate::x86::program::{Fold, Form, Inst, Reg};

/// Integers of one type in one unit.
pub(super) struct InUnit<'a, 'b>(&'a mut Lowering<'b>, Unit, Type);

impl Integers for InUnit<'_, '_> {
    type Number = Reg;

    fn bits(&self) -> u32 {
        self.2.bits()
    }

    fn all_ones(&mut self) -> Reg {
        self.0.constant(self.1, self.2, u64::MAX)
    }

    fn binary(&mut self, op: Binary, a: Reg, b: Reg) -> Reg {
        self.0.binary(self.1, op, self.2, a, b)
    }

    fn shift_right(&mut self, a: Reg, amount: u32) -> Reg {
        self.0.with(self.1, ShiftRight, self.2, a, amount.into())
    }

    fn sign(&mut self, a: Reg) -> Reg {
        self.0.sign_in_all_bits(self.1, self.2, a)
    }

    fn high_product(&mut self, a: Reg, factor: u64) -> Reg {
        self.0.high_product(self.1, self.2, a, factor)
    }
}

impl<'b> Lowering<'b> {
    pub(super) fn integers(&mut self, unit: Unit, ty: Type) -> InUnit<'_, 'b> {
        InUnit(self, unit, ty)
    }

    pub(super) fn divide(&mut self, unit: Unit, ty: Type, a: Reg, b: Reg, is_signed: bool) -> Reg {
        match self.unsigned_of(b, ty) {
            Some(divisor) => self.integers(unit, ty).divide(a, divisor, is_signed),
            None if unit == Unit::General => self.divide_general(ty, a, b, is_signed),
            None if is_signed && ty == Type::I32 => self.divide_as_doubles(a, b),
            None if self.has_avx512 && ty == Type::I64 => self.divide_by_estimates(a, b, is_signed),
            None if self.has_avx512 => {
                let [a, b] = [a, b].map(|reg| self.convert_parts(Conversion::ZeroExtend, &[reg], ty, Type::I64));
                let quotients = [0, 1].map(|half| self.divide_by_estimates(a[half], b[half], false));
                self.convert_parts(Conversion::Resize, &quotients, Type::I64, ty)[0]
            }
            None => self.by_lanes(ty, &mut |this, lane| {
                let [a, b] = [a, b].map(|reg| this.lane_in_general(reg, ty, lane));
                this.divide_general(ty, a, b, is_signed)
            }),
        }
    }

    /// The upper half of an unsigned product.
    fn high_product(&mut self, unit: Unit, ty: Type, a: Reg, factor: u64) -> Reg {
        const LOW: u64 = 0xffff_ffff;
        if unit == Unit::General {
            let (code, factor) = ([Code::Mul_rm32, Code::Mul_rm64][by_width(ty)], self.immediate(factor));
            return self.general(Inst::new(Form::Accumulator, code, bytes_of(ty), factor, a));
        }
        let wide = Type::I64;
        let halves = [a, self.with(unit, ShiftRight, wide, a, 32)];
        let mut times = |factor| {
            let factor = self.constant(unit, wide, factor);
            halves.map(|half| self.apply(unit, op::MUL_LOW_HALVES, half, factor, Fold::Either))
        };
        let [lowest, middle] = times(factor & LOW);
        if ty == Type::I32 {
            let (even, odd) = (self.with(unit, ShiftRight, wide, lowest, 32), self.with(unit, And, wide, middle, !LOW));
            return self.binary(unit, Or, wide, even, odd);
        }
        let [other_middle, highest] = times(factor >> 32);
        let add_upper = |this: &mut Self, sum, term| {
            let upper = this.with(unit, ShiftRight, wide, term, 32);
            this.binary(unit, Add, wide, sum, upper)
        };
        let middle = add_upper(self, middle, lowest);
        let lower = self.with(unit, And, wide, middle, LOW);
        let other_middle = self.binary(unit, Add, wide, other_middle, lower);
        let highest = add_upper(self, highest, middle);
        add_upper(self, highest, other_middle)
    }

    fn divide_general(&mut self, ty: Type, a: Reg, b: Reg, is_signed: bool) -> Reg {
        let [zero, one, ones] = [0, 1, u64::MAX].map(|bits| self.constant(Unit::General, ty, bits));
        let mut replace = |number, usual, special| {
            let is_special = self.compare_general(Comparison::Eq, ty, b, number);
            self.move_if(is_special, ty, special, usual)
        };
        let mut divisor = replace(zero, b, one);
        if is_signed {
            divisor = replace(ones, divisor, one);
        }
        let codes = if is_signed { [Code::Idiv_rm32, Code::Idiv_rm64] } else { [Code::Div_rm32, Code::Div_rm64] };
        let mut quotient = self.general(Inst::new(Form::Accumulator, codes[by_width(ty)], bytes_of(ty), a, divisor));
        if is_signed {
            let negated = self.general_unary(Unary::Neg, ty, a);
            let negates = self.compare_general(Comparison::Eq, ty, b, ones);
            quotient = self.move_if(negates, ty, negated, quotient);
        }
        let is_zero = self.compare_general(Comparison::Eq, ty, b, zero);
        self.move_if(is_zero, ty, ones, quotient)
    }

    /// Divides `I64` lanes with a reciprocal that is a little too small. The first estimate lacks less than 2^15, and
    /// with the estimate of that it lacks at most one.
    fn divide_by_estimates(&mut self, a: Reg, b: Reg, is_signed: bool) -> Reg {
        let (unit, ty, double) = (Unit::Lanes, Type::I64, Type::F64);
        let [mut rest, divisor] = [a, b].map(|reg| if is_signed { self.unary(unit, Unary::Abs, ty, reg) } else { reg });
        let convert =
            |this: &mut Self, family: [Family; 2], reg| this.apply(unit, family[1], reg, Reg::NONE, Fold::Last);
        let (almost_one, rounded) =
            (self.float(unit, double, 1.0 - 4.0 * f64::EPSILON), convert(self, op::UNSIGNED_TO_FLOAT, divisor));
        let reciprocal = self.binary(unit, Binary::Div, double, almost_one, rounded);
        let [zero, ones] = [0, u64::MAX].map(|bits| self.constant(unit, ty, bits));
        let mut quotient = zero;
        for _ in 0..2 {
            let rounded = convert(self, op::UNSIGNED_TO_FLOAT, rest);
            let estimate = self.binary(unit, Binary::Mul, double, rounded, reciprocal);
            let estimate = convert(self, op::FLOAT_TO_UNSIGNED, estimate);
            let product = self.binary(unit, Binary::Mul, ty, estimate, divisor);
            (quotient, rest) =
                (self.binary(unit, Add, ty, quotient, estimate), self.binary(unit, Sub, ty, rest, product));
        }
        let (is_short, next) =
            (self.compare(unit, Comparison::LeUnsigned, ty, divisor, rest), self.binary(unit, Sub, ty, quotient, ones));
        quotient = self.select(unit, ty, is_short, next, quotient);
        if is_signed {
            let signs = self.binary(unit, Binary::Xor, ty, a, b);
            let sign = self.sign_in_all_bits(unit, ty, signs);
            quotient = self.integers(unit, ty).negate_if(quotient, sign);
        }
        let is_zero = self.compare(unit, Comparison::Eq, ty, b, zero);
        self.select(unit, ty, is_zero, ones, quotient)
    }

    /// Doubles hold every quotient of `I32`s closely enough, and the one that overflows converts to `MIN`.
    fn divide_as_doubles(&mut self, a: Reg, b: Reg) -> Reg {
        let (unit, ty) = (Unit::Lanes, Type::I32);
        let [dividends, divisors] =
            [a, b].map(|reg| self.convert_parts(Conversion::SignedToFloat, &[reg], ty, Type::F64));
        let [low, high] = [0, 1].map(|half| {
            let quotient = self.binary(unit, Binary::Div, Type::F64, dividends[half], divisors[half]);
            self.narrowing(op::F64_TO_S32, quotient)
        });
        let quotient = self.join(low, high, self.shape.width);
        let [zero, ones] = [0, u64::MAX].map(|bits| self.constant(unit, ty, bits));
        let is_zero = self.compare(unit, Comparison::Eq, ty, b, zero);
        self.select(unit, ty, is_zero, ones, quotient)
    }
}
