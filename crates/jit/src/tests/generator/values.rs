//! Random numbers and operations.

use pjrt_cpu_kernel_ir::{Binary, Comparison, Conversion, Routine, Type, Unary, Value};

use super::Generator;

fn float_of(ty: Type) -> Type {
    if ty.bits() == 32 { Type::F32 } else { Type::F64 }
}

impl Generator {
    /// A number that is often small, or at an edge.
    pub(super) fn bits(&mut self, ty: Type) -> u64 {
        let power = 1_u64 << self.rng.u32(..ty.bits());
        if ty.is_mask() {
            return self.rng.u64(..2);
        } else if !ty.is_float() {
            let near_power = power.wrapping_add_signed(self.rng.i64(-1..2));
            let options = [
                self.rng.i64(-3..70) as u64,
                near_power,
                near_power.wrapping_neg(),
                self.rng.u64(..),
                self.rng.u64(..=power),
            ];
            return self.choose(&options);
        }
        let edge = 2_f64.powi(self.choose(&[-140, -25, -24, -14, 15, 16, 24, 31, 32, 52, 53, 63, 64]));
        let magnitude = match self.rng.u8(..8) {
            0 => self.choose(&[0.0, 1.0, f64::INFINITY, f64::NAN, f64::MIN_POSITIVE / 8.0]),
            1 => edge * self.choose(&[1.0, 1.0 - 6e-8, 1.0 - 2e-16, 1.5]),
            2 => edge * self.rng.f64(),
            3 => f64::from(self.rng.u8(..20)) / 2.0,
            _ => self.rng.f64() * 10.0,
        };
        let number = if self.rng.bool() { magnitude } else { -magnitude };
        if ty == Type::F32 { (number as f32).to_bits().into() } else { number.to_bits() }
    }

    /// A value that exists, or a new one.
    pub(super) fn pick(&mut self, ty: Type) -> Value {
        let known: Vec<_> = self.pool.iter().copied().filter(|&value| self.b.type_of(value) == ty).collect();
        match self.rng.u8(..10) {
            0..=3 if !known.is_empty() => self.choose(&known[known.len().saturating_sub(3)..]),
            4..=5 if !known.is_empty() => self.choose(&known),
            6 => {
                let bits = self.bits(ty);
                self.b.constant(ty, bits)
            }
            _ if ty.is_mask() => self.comparison(ty),
            _ => self.load(ty),
        }
    }

    /// A value that is not NaN, whose bits differ between CPUs.
    fn pick_number(&mut self, ty: Type) -> Value {
        let value = self.pick(ty);
        if !ty.is_float() {
            return value;
        }
        let (is_nan, one) = (self.b.compare(Comparison::Unordered, value, value), self.b.float(ty, 1.0));
        self.b.select(is_nan, one, value)
    }

    pub(super) fn operation(&mut self) {
        let ty = self.any_type();
        let value = match self.rng.u8(..10) {
            0 => {
                let mask = self.any_type().mask();
                let [mask, a, b] = [mask, ty, ty].map(|ty| self.pick(ty));
                self.b.select(mask, a, b)
            }
            1 => {
                let [a, b] = [ty; 2].map(|ty| self.pick_number(ty));
                let b = if !ty.is_float() && self.rng.bool() { self.b.unary(Unary::Not, b) } else { b };
                let op = self.choose(&[Binary::And, Binary::Or, Binary::Xor]);
                let mut value = self.b.binary(op, a, b);
                if !ty.is_float() && self.rng.bool() {
                    let op = self.choose(&[Binary::And, Binary::Or, Binary::Xor]);
                    let c = self.pick(ty);
                    value = self.b.binary(op, c, value);
                    if self.rng.bool() {
                        let mask = self.comparison(ty.mask());
                        value = self.b.select(mask, a, value);
                    }
                }
                value
            }
            2 | 3 => self.conversion(ty),
            _ if ty.is_mask() => self.comparison(ty),
            _ if ty.is_float() => self.float_operation(ty),
            _ => self.integer_operation(ty),
        };
        self.pool.push(value);
    }

    fn comparison(&mut self, mask: Type) -> Value {
        use Comparison::{Eq, Le, LeUnsigned, Lt, LtUnsigned, Ne, Unordered};
        let (ty, comparison) = if self.rng.bool() {
            (float_of(mask), self.choose(&[Eq, Ne, Lt, Le, Unordered]))
        } else {
            (mask.integer(), self.choose(&[Eq, Ne, Lt, Le, LtUnsigned, LeUnsigned]))
        };
        let [a, b] = [ty; 2].map(|ty| self.pick(ty));
        self.b.compare(comparison, a, b)
    }

    fn float_operation(&mut self, ty: Type) -> Value {
        use Binary::{Add, Div, Max, Min, Mul, Sub};
        use Unary::{Abs, Ceil, Floor, Neg, RoundEven, Sqrt, Trunc};
        let [a, b, c] = [ty; 3].map(|ty| {
            let value = self.pick(ty);
            if self.rng.u8(..6) == 0 { self.b.unary(Neg, value) } else { value }
        });
        let (unary, binary) = (
            self.choose(&[Neg, Abs, Sqrt, Floor, Ceil, Trunc, RoundEven]),
            self.choose(&[Add, Sub, Mul, Div, Min, Max]),
        );
        match self.rng.u8(..40) {
            0 => self.b.routine(Routine::Remainder, a, b),
            1..10 => self.b.unary(unary, a),
            10..20 => self.b.fma(a, b, c),
            _ => self.b.binary(binary, a, b),
        }
    }

    fn integer_operation(&mut self, ty: Type) -> Value {
        use Binary::{
            Add, Div, DivUnsigned, Max, MaxUnsigned, Min, MinUnsigned, Mul, ShiftLeft, ShiftRight, ShiftRightSigned,
            Sub,
        };
        let [a, b] = [ty; 2].map(|ty| self.pick(ty));
        let shifts = [ShiftLeft, ShiftRight, ShiftRightSigned];
        match self.rng.u8(..12) {
            0 | 1 => {
                let op = self.choose(&[Unary::Neg, Unary::Abs, Unary::Not, Unary::Popcount, Unary::LeadingZeros]);
                self.b.unary(op, a)
            }
            2 => {
                let index = self.any_index();
                self.b.splat(ty, index)
            }
            3 => {
                let amount = self.rng.u32(..=ty.bits());
                let (left, right) =
                    (self.b.shift(ShiftLeft, a, amount), self.b.shift(ShiftRight, a, ty.bits() - amount));
                self.b.or(left, right)
            }
            4 => {
                let op = self.choose(&shifts);
                self.b.shift(op, a, self.rng.u32(..70))
            }
            5 => {
                let op = self.choose(&shifts);
                self.b.binary(op, a, b)
            }
            6 => {
                let (op, bits) = (self.choose(&[Div, DivUnsigned, Mul]), self.bits(ty));
                let constant = self.b.constant(ty, bits);
                self.b.binary(op, a, constant)
            }
            _ => {
                let op = self.choose(&[Add, Sub, Mul, Div, DivUnsigned, Min, Max, MinUnsigned, MaxUnsigned]);
                self.b.binary(op, a, b)
            }
        }
    }

    fn conversion(&mut self, to: Type) -> Value {
        use Conversion::{
            Bitcast, FloatToHalf, FloatToSigned, FloatToUnsigned, HalfToFloat, Resize, SignedToFloat, UnsignedToFloat,
            ZeroExtend,
        };
        let other = self.any_type();
        let (conversion, from) = match self.rng.u8(..6) {
            _ if to.is_mask() => (Resize, other.mask()),
            0 if to.is_float() => (Bitcast, to.integer()),
            0 => (Bitcast, float_of(to)),
            1 | 2 if to.is_float() => (self.choose(&[SignedToFloat, UnsignedToFloat]), other.integer()),
            1 | 2 => (self.choose(&[FloatToSigned, FloatToUnsigned]), float_of(other)),
            3 if to == Type::F32 => (HalfToFloat, Type::I32),
            3 if to == Type::I32 => (FloatToHalf, Type::F32),
            3 if to == Type::I64 => (ZeroExtend, other.integer()),
            _ => (Resize, if to.is_float() { float_of(other) } else { other.integer() }),
        };
        let mut value =
            if matches!(conversion, Bitcast | FloatToHalf) { self.pick_number(from) } else { self.pick(from) };
        if conversion == HalfToFloat {
            value = self.b.shift(Binary::ShiftRight, value, 16);
        }
        self.b.convert(conversion, value, to)
    }
}
