//! Arithmetic on one register of each operand.

use pjrt_cpu_kernel_ir::Binary::{self, Add, And, Mul, Or, ShiftLeft, ShiftRight, Sub, Xor};
use pjrt_cpu_kernel_ir::{Comparison, Type, Unary};

use super::{Lowering, Unit, by_width, sign_bit};
use crate::analysis::Integers;
use crate::analysis::Scaling;
use crate::x86::opcodes::{self as op, Family};
use crate::x86::program::{Class, Fold, Form, Inst, Reg};

/// The place of a type in the tables of float instructions.
pub fn float_format(unit: Unit, ty: Type) -> usize {
    by_width(ty) + if unit == Unit::Lanes { 0 } else { 2 }
}

impl Lowering<'_> {
    pub(super) fn has(&self, family: Family) -> bool {
        self.has_avx512 || family.has_vex()
    }

    pub(super) fn apply(&mut self, unit: Unit, family: Family, a: Reg, b: Reg, fold: Fold) -> Reg {
        let width = self.width(unit);
        self.vector(Inst::binary(family.at(width), width, a, b).folding(fold))
    }

    /// A function of a register and a constant of its type.
    pub(super) fn with(&mut self, unit: Unit, op: Binary, ty: Type, a: Reg, bits: u64) -> Reg {
        let b = self.constant(unit, ty, bits);
        self.binary(unit, op, ty, a, b)
    }

    pub(super) fn unary(&mut self, unit: Unit, op: Unary, ty: Type, a: Reg) -> Reg {
        match op {
            _ if unit == Unit::General => self.general_unary(op, ty, a),
            Unary::Not if ty.is_mask() => self.with(unit, Xor, ty, a, 1),
            Unary::Not => self.with(unit, Xor, ty, a, u64::MAX),
            Unary::Neg if ty.is_float() => self.with(unit, Xor, ty, a, sign_bit(ty)),
            Unary::Abs if ty.is_float() => self.with(unit, And, ty, a, !sign_bit(ty)),
            Unary::Neg => {
                let zero = self.constant(unit, ty, 0);
                self.binary(unit, Sub, ty, zero, a)
            }
            Unary::Abs if self.has(op::ABS[by_width(ty)]) => {
                self.apply(unit, op::ABS[by_width(ty)], a, Reg::NONE, Fold::Last)
            }
            Unary::Abs => {
                let sign = self.sign_in_all_bits(unit, ty, a);
                self.integers(unit, ty).negate_if(a, sign)
            }
            Unary::Popcount => self.popcount(unit, ty, a),
            Unary::LeadingZeros if self.has_avx512 => {
                self.apply(unit, op::LEADING_ZEROS[by_width(ty)], a, Reg::NONE, Fold::Last)
            }
            Unary::LeadingZeros => {
                let smeared = (0..ty.bits().ilog2()).fold(a, |bits, step| {
                    let shifted = self.with(unit, ShiftRight, ty, bits, 1 << step);
                    self.binary(unit, Or, ty, bits, shifted)
                });
                let leading = self.unary(unit, Unary::Not, ty, smeared);
                self.popcount(unit, ty, leading)
            }
            Unary::Sqrt | Unary::RoundEven | Unary::Floor | Unary::Ceil | Unary::Trunc => {
                let (width, format) = (self.width(unit), float_format(unit, ty));
                // A scalar form copies its upper lanes from an operand of its own.
                let again = if unit == Unit::First { a } else { Reg::NONE };
                let modes = [Unary::RoundEven, Unary::Floor, Unary::Ceil, Unary::Trunc];
                self.vector(match modes.iter().position(|&mode| mode == op) {
                    Some(mode) => Inst::binary(op::FROUND[format].at(width), width, a, again).byte(8 | mode as u8),
                    None => Inst::binary(op::FSQRT[format].at(width), width, a, again),
                })
            }
        }
    }

    fn popcount(&mut self, unit: Unit, ty: Type, a: Reg) -> Reg {
        let fields = [0x5555_5555_5555_5555, 0x3333_3333_3333_3333, 0x0f0f_0f0f_0f0f_0f0f];
        let sum = (0..ty.bits().ilog2() as usize).fold(a, |sum, step| {
            let mut halves = [sum, self.with(unit, ShiftRight, ty, sum, 1 << step)];
            if let Some(&field) = fields.get(step) {
                halves = halves.map(|half| self.with(unit, And, ty, half, field));
            }
            self.binary(unit, Add, ty, halves[0], halves[1])
        });
        self.with(unit, And, ty, sum, 0x7f)
    }

    pub(super) fn sign_in_all_bits(&mut self, unit: Unit, ty: Type, a: Reg) -> Reg {
        if unit != Unit::General && !self.has_avx512 {
            let zero = self.constant(unit, ty, 0);
            return self.compare(unit, Comparison::Lt, ty, a, zero);
        }
        self.with(unit, Binary::ShiftRightSigned, ty, a, u64::from(ty.bits()) - 1)
    }

    pub(super) fn binary(&mut self, unit: Unit, op: Binary, ty: Type, a: Reg, b: Reg) -> Reg {
        let (width, format) = (by_width(ty), float_format(unit, ty));
        let (family, fold) = match (op, ty.is_float()) {
            _ if unit == Unit::General => return self.general_binary(op, ty, a, b),
            _ if ty.is_mask() && self.has_avx512 => return self.combine_masks(op, a, b),
            (Add | Sub | Or | Xor, false) if self.bits_of(b) == Some(0) => return a,
            (Add | Or | Xor, false) if self.bits_of(a) == Some(0) => return b,
            (Binary::Scale, _) if self.has_avx512 && self.target.vendor.has_slow_underflow() => {
                return self.scale_or_zero(unit, ty, a, b);
            }
            (Binary::Scale, _) if self.has_avx512 => (op::FSCALE[format], Fold::Last),
            (Binary::Scale, _) => return self.scale(unit, ty, a, b),
            (And, _) => (op::AND, Fold::Either),
            (Or, _) => (op::OR, Fold::Either),
            (Xor, _) => (op::XOR, Fold::Either),
            (Add, true) => (op::FADD[format], Fold::Either),
            (Sub, true) => (op::FSUB[format], Fold::Last),
            (Mul, true) => (op::FMUL[format], Fold::Either),
            (Binary::Div, true) => (op::FDIV[format], Fold::Last),
            (Binary::Min, true) => (op::FMIN[format], Fold::Last),
            (Binary::Max, true) => (op::FMAX[format], Fold::Last),
            (Add, _) => (op::ADD[width], Fold::Either),
            (Sub, _) => (op::SUB[width], Fold::Last),
            (Mul, _) => (op::MUL[width], Fold::Either),
            (Binary::Min, _) => (op::MIN[width], Fold::Either),
            (Binary::Max, _) => (op::MAX[width], Fold::Either),
            (Binary::MinUnsigned, _) => (op::MIN_UNSIGNED[width], Fold::Either),
            (Binary::MaxUnsigned, _) => (op::MAX_UNSIGNED[width], Fold::Either),
            (Binary::Div | Binary::DivUnsigned, _) => return self.divide(unit, ty, a, b, op == Binary::Div),
            (ShiftLeft | ShiftRight | Binary::ShiftRightSigned, _) => return self.shift(unit, op, ty, a, b),
        };
        if self.has(family) {
            return self.apply(unit, family, a, b, fold);
        } else if op == Mul {
            return self.multiply_by_halves(unit, a, b);
        }
        let less = if matches!(op, Binary::Min | Binary::Max) { Comparison::Lt } else { Comparison::LtUnsigned };
        let is_less = self.compare(unit, less, ty, a, b);
        let (on_true, on_false) = if matches!(op, Binary::Min | Binary::MinUnsigned) { (a, b) } else { (b, a) };
        self.select(unit, ty, is_less, on_true, on_false)
    }

    fn scale(&mut self, unit: Unit, ty: Type, a: Reg, exponent: Reg) -> Reg {
        let Scaling { rounder, mantissa_bits } = Scaling::of(ty);
        let (biased, integer) = (self.with(unit, Add, ty, exponent, rounder), ty.integer());
        let half = self.with(unit, ShiftRight, integer, biased, 1);
        [half, self.binary(unit, Sub, integer, biased, half)].into_iter().fold(a, |product, exponent| {
            let power = self.with(unit, ShiftLeft, integer, exponent, mantissa_bits);
            self.binary(unit, Mul, ty, product, power)
        })
    }

    /// Masks out the lanes that would round to zero, as the masked scores of a softmax do. Intel's CPUs need microcode
    /// for a result that underflows.
    fn scale_or_zero(&mut self, unit: Unit, ty: Type, a: Reg, exponent: Reg) -> Reg {
        let vanishing = self.float(unit, ty, if ty == Type::F32 { -151.0 } else { -1076.0 });
        let is_kept =
            self.define(Class::Mask, self.comparison(unit, Comparison::Le, ty, exponent, vanishing).negated());
        let (zero, width) = (self.constant(unit, ty, 0), self.width(unit));
        let scale = Inst::tied(op::FSCALE[float_format(unit, ty)].at(width), width, zero, a);
        self.vector(scale.third(exponent).masked(is_kept))
    }

    fn multiply_by_halves(&mut self, unit: Unit, a: Reg, b: Reg) -> Reg {
        let ty = Type::I64;
        let [a_high, b_high] = [a, b].map(|reg| self.with(unit, ShiftRight, ty, reg, 32));
        let [low, first, second] =
            [(a, b), (a_high, b), (a, b_high)].map(|(a, b)| self.apply(unit, op::MUL_LOW_HALVES, a, b, Fold::Either));
        let cross = self.binary(unit, Add, ty, first, second);
        let cross = self.with(unit, ShiftLeft, ty, cross, 32);
        self.binary(unit, Add, ty, low, cross)
    }

    fn shift(&mut self, unit: Unit, op: Binary, ty: Type, a: Reg, amount: Reg) -> Reg {
        let [by_lanes, by_immediate] = match op {
            ShiftLeft => [op::SHL, op::SHL_BY],
            ShiftRight => [op::SHR, op::SHR_BY],
            _ => [op::SAR, op::SAR_BY],
        }
        .map(|families| families[by_width(ty)]);
        if !self.has(by_lanes) {
            let sign = self.sign_in_all_bits(unit, ty, a);
            let flipped = self.binary(unit, Xor, ty, a, sign);
            let shifted = self.shift(unit, ShiftRight, ty, flipped, amount);
            return self.binary(unit, Xor, ty, shifted, sign);
        }
        let width = self.width(unit);
        match self.unsigned_of(amount, ty) {
            Some(0) => a,
            Some(amount) => self.vector(Inst::unary(by_immediate.at(width), width, a).byte(amount.min(64) as u8)),
            None => self.apply(unit, by_lanes, a, amount, Fold::Last),
        }
    }

    pub(super) fn can_rotate(&self, unit: Unit) -> bool {
        self.has_avx512 || unit == Unit::General
    }

    pub(super) fn rotate(&mut self, unit: Unit, ty: Type, a: Reg, left: u8) -> Reg {
        if unit == Unit::General {
            return self.general_rotate(ty, a, left);
        }
        let width = self.width(unit);
        self.vector(Inst::unary(op::ROTATE_BY[by_width(ty)].at(width), width, a).byte(left))
    }

    /// `kind` is a place in [`op::FMA`].
    pub(super) fn fma(&mut self, unit: Unit, kind: u8, ty: Type, [a, b, c]: [Reg; 3]) -> Reg {
        let form = Form::Fma(kind, float_format(unit, ty) as u8);
        self.vector(Inst::new(form, iced_x86::Code::INVALID, self.width(unit), a, b).third(c))
    }
}
