//! Shifts, quotients and counts of bits, for which vectors have few instructions.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, InstBuilder, types};
use pjrt_cpu_kernel_ir::{Binary, Conversion, Type, Value};

use super::translator::{Parts, Translator, scalar_type};
use crate::analysis::Integers;

/// Scalars or vectors of a type. Vectors of `I64` have no product.
pub struct InRegisters<'a, 'b> {
    translator: &'a mut Translator<'b>,
    ty: Type,
    is_vector: bool,
}

impl<'a, 'b> InRegisters<'a, 'b> {
    pub fn scalars(translator: &'a mut Translator<'b>, ty: Type) -> Self {
        Self { translator, ty, is_vector: false }
    }

    fn constant(&mut self, bits: u64) -> ir::Value {
        match self.is_vector {
            true => self.translator.vector_constant(self.ty, bits),
            false => self.translator.scalar_constant(self.ty, bits),
        }
    }
}

impl Integers for InRegisters<'_, '_> {
    type Number = ir::Value;

    fn bits(&self) -> u32 {
        self.ty.bits()
    }

    fn all_ones(&mut self) -> ir::Value {
        self.constant(u64::MAX)
    }

    fn binary(&mut self, op: Binary, a: ir::Value, b: ir::Value) -> ir::Value {
        self.translator.binary(op, a, b, self.ty)
    }

    fn shift_right(&mut self, a: ir::Value, amount: u32) -> ir::Value {
        self.translator.shift_by(Binary::ShiftRight, a, amount.into())
    }

    fn sign(&mut self, a: ir::Value) -> ir::Value {
        self.translator.shift_by(Binary::ShiftRightSigned, a, u64::MAX)
    }

    fn high_product(&mut self, a: ir::Value, factor: u64) -> ir::Value {
        let (factor, this) = (self.constant(factor), &mut *self.translator);
        if !self.is_vector {
            return this.b.ins().umulhi(a, factor);
        }
        let [a, factor] = [a, factor].map(|vector| this.widen(vector, false));
        let [low, high] = [0, 1].map(|half| this.b.ins().imul(a[half], factor[half]));
        let upper_halves = this.shuffle(low, high, 4, &|lane| 2 * lane + 1);
        this.bitcast(upper_halves, types::I32X4)
    }
}

impl Translator<'_> {
    /// A shift by a scalar, modulo the width.
    fn wrapping_shift(&mut self, op: Binary, a: ir::Value, amount: ir::Value) -> ir::Value {
        match op {
            Binary::ShiftLeft => self.b.ins().ishl(a, amount),
            Binary::ShiftRight => self.b.ins().ushr(a, amount),
            _ => self.b.ins().sshr(a, amount),
        }
    }

    /// A shift of a scalar or a vector by a constant.
    pub fn shift_by(&mut self, op: Binary, a: ir::Value, amount: u64) -> ir::Value {
        let most = u64::from(self.type_in_ir(a).lane_bits()) - 1;
        if amount > most && op != Binary::ShiftRightSigned {
            return self.b.ins().bxor(a, a);
        }
        let amount = self.int(types::I32, amount.min(most) as i64);
        self.wrapping_shift(op, a, amount)
    }

    /// A shift of a scalar or a vector by a scalar.
    pub fn shift(&mut self, op: Binary, a: ir::Value, amount: ir::Value, ty: Type) -> ir::Value {
        let mut fits = self.b.ins().icmp_imm_u(IntCC::UnsignedLessThan, amount, i64::from(ty.bits()));
        if self.type_in_ir(a).is_vector() {
            fits = self.splat(fits, ty.mask());
        }
        let (shifted, beyond) = (self.wrapping_shift(op, a, amount), self.shift_by(op, a, u64::MAX));
        self.select(fits, shifted, beyond)
    }

    pub fn shift_vectors(&mut self, op: Binary, a: Value, amount: Value, ty: Type) -> Option<Parts> {
        Some(match self.constant_of(amount) {
            Some(amount) => self.each([a], |this, [a]| this.shift_by(op, a, amount)),
            None if !self.facts.varies(amount) => {
                let amount = self.lane(amount, 0);
                self.each([a], |this, [a]| this.shift(op, a, amount, ty))
            }
            None if ty == Type::I64 => return None,
            None => self.each([a, amount], |this, [a, amount]| this.shift_bit_by_bit(op, a, amount)),
        })
    }

    /// Shifts each `I32` lane by each power of two that its amount has.
    fn shift_bit_by_bit(&mut self, op: Binary, a: ir::Value, amounts: ir::Value) -> ir::Value {
        let (width, zero) = (self.vector_constant(Type::I32, 32), self.vector_constant(Type::I32, 0));
        let amounts = self.b.ins().umin(amounts, width);
        (0..=5).fold(a, |a, bit| {
            let as_sign = self.shift_by(Binary::ShiftLeft, amounts, 31 - bit);
            let (is_set, shifted) =
                (self.b.ins().icmp(IntCC::SignedLessThan, as_sign, zero), self.shift_by(op, a, 1 << bit));
            self.select(is_set, shifted, a)
        })
    }

    pub fn quotient(&mut self, a: ir::Value, b: ir::Value, is_signed: bool, ty: Type) -> ir::Value {
        let [zero, one, minus_one] = [0, 1, -1].map(|value| self.int(scalar_type(ty), value));
        let is_zero = self.b.ins().icmp(IntCC::Equal, b, zero);
        let divisor = self.b.ins().select(is_zero, one, b);
        let quotient = if is_signed {
            let negates = self.b.ins().icmp(IntCC::Equal, b, minus_one);
            let divisor = self.b.ins().select(negates, one, divisor);
            let (quotient, negated) = (self.b.ins().sdiv(a, divisor), self.b.ins().ineg(a));
            self.b.ins().select(negates, negated, quotient)
        } else {
            self.b.ins().udiv(a, divisor)
        };
        self.b.ins().select(is_zero, minus_one, quotient)
    }

    /// Vectors have no product of 64 bits, so those lanes go one by one.
    pub fn divide_vectors(&mut self, a: Value, b: Value, is_signed: bool, ty: Type) -> Option<Parts> {
        Some(match self.constant_of(b) {
            Some(divisor) if ty == Type::I32 || divisor.is_power_of_two() => self.each([a], |translator, [a]| {
                InRegisters { translator, ty, is_vector: true }.divide(a, divisor, is_signed)
            }),
            None if ty == Type::I32 && self.target.has_round() => {
                self.each([a, b], |this, [a, b]| this.divide_as_doubles(a, b, is_signed))
            }
            _ => return None,
        })
    }

    /// Doubles hold every quotient of `I32`s closely enough. Adding a rounder leaves it in the low bits, where it wraps.
    fn divide_as_doubles(&mut self, a: ir::Value, b: ir::Value, is_signed: bool) -> ir::Value {
        let conversion = if is_signed { Conversion::SignedToFloat } else { Conversion::UnsignedToFloat };
        let [dividends, divisors] = [a, b].map(|vector| self.words_to_doubles(conversion, vector));
        let rounder = self.vector_constant(Type::F64, ((3_i64 << 51) as f64).to_bits());
        let halves = [0, 1].map(|half| {
            let quotient = self.b.ins().fdiv(dividends[half], divisors[half]);
            let quotient = self.b.ins().trunc(quotient);
            self.b.ins().fadd(quotient, rounder)
        });
        let (quotient, zero) = (self.lower_halves(&halves, 4)[0], self.vector_constant(Type::I32, 0));
        let (quotient, is_zero) = (self.bitcast(quotient, types::I32X4), self.b.ins().icmp(IntCC::Equal, b, zero));
        self.b.ins().bor(quotient, is_zero)
    }

    /// Counts the bits of each byte, and adds those up.
    pub fn popcount_vector(&mut self, a: ir::Value, ty: Type) -> ir::Value {
        let (lanes, bytes) = (self.type_in_ir(a), self.bitcast(a, types::I8X16));
        let counts = self.b.ins().popcnt(bytes);
        let sums = (3..ty.bits().ilog2()).fold(self.bitcast(counts, lanes), |sums, power| {
            let shifted = self.shift_by(Binary::ShiftLeft, sums, 1 << power);
            self.b.ins().iadd(sums, shifted)
        });
        self.shift_by(Binary::ShiftRight, sums, u64::from(ty.bits()) - 8)
    }

    /// Copies the highest bit into all below it, and counts the others.
    pub fn leading_zeros_vector(&mut self, a: ir::Value, ty: Type) -> ir::Value {
        let filled = (0..ty.bits().ilog2()).fold(a, |a, power| {
            let shifted = self.shift_by(Binary::ShiftRight, a, 1 << power);
            self.b.ins().bor(a, shifted)
        });
        let zeros = self.b.ins().bnot(filled);
        self.popcount_vector(zeros, ty)
    }
}
