//! Identities of binary operations.

use pjrt_cpu_ir::{BinaryOp, Direction, ElementType, Literal, Op, Scalar, UnaryOp, Value};

use crate::range::is_discrete;
use crate::rewriter::Rewriter;

/// The largest exponent that becomes multiplications of floats. Each one adds a rounding error.
const MAX_FLOAT_EXPONENT: f64 = 4.0;

/// Whether `op(x, value)` is `x` for every `x`.
pub fn is_right_identity(op: BinaryOp, element: ElementType, value: Scalar) -> bool {
    use BinaryOp::*;
    match value {
        Scalar::Int(value) => {
            let (low, high) = element.integer_range();
            match op {
                Add | Subtract | Or | Xor | ShiftLeft | ShiftRightArithmetic | ShiftRightLogical => value == 0,
                Multiply | Divide | Power => value == 1,
                And => value == if element.is_signed() { -1 } else { high },
                Maximum => value == low,
                Minimum => value == high,
                _ => false,
            }
        }
        Scalar::Float(value) => match op {
            // The sum of -0 and +0 is +0.
            Add => value == 0.0 && value.is_sign_negative(),
            Subtract => value == 0.0 && value.is_sign_positive(),
            Multiply | Divide | Power => value == 1.0,
            Maximum => value == f64::NEG_INFINITY,
            Minimum => value == f64::INFINITY,
            _ => false,
        },
        Scalar::Complex(..) => false,
    }
}

impl Rewriter {
    pub(super) fn simplify_binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Option<Value> {
        let (element, constant) = (self.element(a), self.splat_value(b));
        if constant.is_some_and(|value| is_right_identity(op, element, value)) {
            return Some(a);
        }
        match (op, constant) {
            (BinaryOp::Maximum | BinaryOp::Minimum | BinaryOp::And | BinaryOp::Or, _) if a == b => Some(a),
            (BinaryOp::Maximum | BinaryOp::Minimum, _) if is_discrete(element) => {
                let a_is_less = self.range(a).compare(Direction::Le, self.range(b));
                let a_is_less = a_is_less.or_else(|| self.range(a).compare(Direction::Lt, self.range(b)))?;
                Some(if a_is_less == (op == BinaryOp::Minimum) { a } else { b })
            }
            (BinaryOp::Complex, _) => {
                let whole = self.operand_of(a, &Op::Unary(UnaryOp::Real));
                whole.filter(|_| whole == self.operand_of(b, &Op::Unary(UnaryOp::Imag)))
            }
            (_, Some(Scalar::Int(value))) => self.simplify_with_integer(op, a, b, value),
            (BinaryOp::Divide, Some(Scalar::Float(divisor))) => {
                let inverse = Literal::scalar(element, divisor.recip()).get(0).to_f64();
                let is_power_of_two = divisor.is_normal() && divisor.to_bits() << 12 == 0;
                (is_power_of_two && inverse * divisor == 1.0).then(|| self.binary_with(BinaryOp::Multiply, a, inverse))
            }
            (BinaryOp::Power, Some(Scalar::Float(exponent))) => self.constant_power(a, exponent),
            _ => None,
        }
    }

    fn simplify_with_integer(&mut self, op: BinaryOp, a: Value, b: Value, value: i128) -> Option<Value> {
        let (range, inner) = (self.range(a), self.definition(a));
        let is_mask = |mask: i128| mask >= 0 && mask & (mask + 1) == 0 && range.low >= 0;
        match op {
            BinaryOp::Multiply | BinaryOp::And if value == 0 => Some(b),
            BinaryOp::Or if is_right_identity(BinaryOp::And, self.element(a), Scalar::Int(value)) => Some(b),
            BinaryOp::And if is_mask(value) && range.high <= value => Some(a),
            BinaryOp::Remainder if range.low >= 0 && range.high < value => Some(a),
            BinaryOp::Remainder if is_mask(value - 1) => {
                Some(self.binary_with(BinaryOp::And, a, Scalar::Int(value - 1)))
            }
            BinaryOp::Divide if is_mask(value - 1) => {
                Some(self.binary_with(BinaryOp::ShiftRightLogical, a, i64::from(value.trailing_zeros())))
            }
            BinaryOp::Power if value == 0 => Some(self.splat_like(a, 1)),
            BinaryOp::Power if (2..=64).contains(&value) => Some(self.repeated_product(a, value as u32)),
            BinaryOp::Add if inner.op == Op::Binary(op) && self.element(a).is_integer() => {
                let Scalar::Int(first) = self.splat_value(inner.operands[1])? else { return None };
                Some(self.binary_with(op, inner.operands[0], Scalar::Int(first + value)))
            }
            _ => None,
        }
    }

    fn repeated_product(&mut self, base: Value, exponent: u32) -> Value {
        if exponent == 1 {
            return base;
        }
        let half = self.repeated_product(base, exponent / 2);
        let even = self.binary(BinaryOp::Multiply, half, half);
        if exponent % 2 == 1 { self.binary(BinaryOp::Multiply, even, base) } else { even }
    }

    /// Small whole and half powers, to within three units in the last place.
    fn constant_power(&mut self, base: Value, exponent: f64) -> Option<Value> {
        if exponent == 0.0 {
            return Some(self.splat_like(base, 1));
        }
        // An error in the reciprocal grows with the exponent, so negative ones stop sooner.
        let is_small = (-MAX_FLOAT_EXPONENT / 2.0..=MAX_FLOAT_EXPONENT).contains(&exponent);
        let element = self.element(base);
        if !is_small || (exponent * 2.0).fract() != 0.0 {
            return None;
        }
        let mut x = self.convert(base, if element == ElementType::F64 { element } else { ElementType::F32 });
        let one = self.splat_like(x, 1);
        // The reciprocal comes first, so that nothing overflows unless the result does.
        if exponent <= -1.0 {
            x = self.binary(BinaryOp::Divide, one, x);
        }
        let whole = exponent.abs() as u32;
        let value = if exponent.fract() == 0.0 {
            self.repeated_product(x, whole)
        } else if whole > 0 {
            let (magnitude, root) = (self.unary(UnaryOp::Abs, x), self.half_power(x, base));
            let product = self.repeated_product(magnitude, whole);
            self.binary(BinaryOp::Multiply, product, root)
        } else {
            let root = self.half_power(x, base);
            if exponent < 0.0 { self.binary(BinaryOp::Divide, one, root) } else { root }
        };
        Some(self.convert(value, element))
    }

    /// The square root of `x`, which is `base` or its reciprocal, with the signs that `pow` gives for -0 and -∞.
    fn half_power(&mut self, x: Value, base: Value) -> Value {
        self.formula(&[x, base], &|v| v[0].unless(v[1].eq(f64::NEG_INFINITY) | v[1].eq(0.0), v[0].abs()).sqrt())
    }
}
