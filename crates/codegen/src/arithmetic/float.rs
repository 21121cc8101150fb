//! Operations on `F32` and `F64` lanes.

use pjrt_cpu_ir::{BinaryOp, UnaryOp};
use pjrt_cpu_kernel_ir::{Binary, Builder, Comparison, Type, Unary, Value, math};

pub(super) fn unary(b: &mut Builder, op: UnaryOp, x: Value) -> Option<Value> {
    let ty = b.type_of(x);
    Some(match op {
        UnaryOp::Abs => b.unary(Unary::Abs, x),
        UnaryOp::Negate => b.unary(Unary::Neg, x),
        UnaryOp::Floor => b.unary(Unary::Floor, x),
        UnaryOp::Ceil => b.unary(Unary::Ceil, x),
        UnaryOp::RoundEven => b.unary(Unary::RoundEven, x),
        UnaryOp::Sqrt => b.unary(Unary::Sqrt, x),
        UnaryOp::Real => x,
        UnaryOp::Imag => b.float(ty, 0.0),
        UnaryOp::RoundAway => {
            // Adding one half exactly would round the float just below it up to one.
            let below_half = if ty == Type::F32 { 0.5f32.next_down().into() } else { 0.5f64.next_down() };
            let nudge = with_sign_of(b, below_half, x);
            let nudged = b.add(x, nudge);
            b.unary(Unary::Trunc, nudged)
        }
        UnaryOp::Sign => {
            let (zero, magnitude) = (b.float(ty, 0.0), b.unary(Unary::Abs, x));
            let (has_sign, unit) = (b.compare(Comparison::Lt, zero, magnitude), with_sign_of(b, 1.0, x));
            b.select(has_sign, unit, x)
        }
        UnaryOp::IsFinite => {
            let (magnitude, infinity) = (b.unary(Unary::Abs, x), b.float(ty, f64::INFINITY));
            b.compare(Comparison::Lt, magnitude, infinity)
        }
        UnaryOp::Rsqrt => math::rsqrt(b, x),
        UnaryOp::Cbrt => math::cbrt(b, x),
        UnaryOp::Exp => math::exp(b, x),
        UnaryOp::Expm1 => math::expm1(b, x),
        UnaryOp::Exp2 => math::exp2(b, x),
        UnaryOp::Log => math::log(b, x),
        UnaryOp::Log1p => math::log1p(b, x),
        UnaryOp::Log2 => math::log2(b, x),
        UnaryOp::Logistic => math::logistic(b, x),
        UnaryOp::Tanh => math::tanh(b, x),
        UnaryOp::Sin => math::sin(b, x),
        UnaryOp::Cos => math::cos(b, x),
        UnaryOp::Tan => math::tan(b, x),
        UnaryOp::Erf => math::erf(b, x),
        UnaryOp::Lgamma => math::lgamma(b, x),
        _ => return None,
    })
}

pub(super) fn binary(b: &mut Builder, op: BinaryOp, x: Value, y: Value) -> Option<Value> {
    Some(match op {
        BinaryOp::Add => b.add(x, y),
        BinaryOp::Subtract => b.sub(x, y),
        BinaryOp::Multiply => b.mul(x, y),
        BinaryOp::Divide => b.div(x, y),
        BinaryOp::Maximum => extreme(b, Binary::Max, x, y),
        BinaryOp::Minimum => extreme(b, Binary::Min, x, y),
        BinaryOp::Remainder => math::remainder(b, x, y),
        BinaryOp::Power => math::pow(b, x, y),
        BinaryOp::Atan2 => math::atan2(b, x, y),
        _ => return None,
    })
}

/// A positive constant with the sign of `x`.
fn with_sign_of(b: &mut Builder, magnitude: f64, x: Value) -> Value {
    let ty = b.type_of(x);
    let (sign_bit, magnitude) = (b.float(ty, -0.0), b.float(ty, magnitude));
    let sign = b.and(x, sign_bit);
    b.or(sign, magnitude)
}

fn as_number(b: &Builder, value: Value) -> Option<f64> {
    let bits = b.as_constant(value)?;
    let number = if b.type_of(value) == Type::F32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) };
    (!number.is_nan()).then_some(number)
}

/// IEEE 754's `maximum` or `minimum`: a NaN survives with its payload, and -0 is below +0.
fn extreme(b: &mut Builder, op: Binary, x: Value, y: Value) -> Value {
    let (x, y) = if as_number(b, x).is_some() { (y, x) } else { (x, y) };
    let ty = b.type_of(x);
    // This is `x` for a tie or a NaN, so only the sign and the NaN of `y` are still to be seen to.
    let mut result = b.binary(op, y, x);
    let known = as_number(b, y);
    if known.is_none_or(|y| y == 0.0) {
        result = if op == Binary::Max {
            let all_but_sign = b.constant(ty, u64::MAX >> (65 - ty.bits()));
            let keep = b.or(y, all_but_sign);
            b.and(result, keep)
        } else {
            let sign_bit = b.float(ty, -0.0);
            let sign = b.and(y, sign_bit);
            b.or(result, sign)
        };
    }
    if known.is_some() {
        return result;
    }
    let is_nan = b.compare(Comparison::Unordered, y, y);
    b.select(is_nan, y, result)
}

/// The signed integer whose order is the float's total order.
pub(super) fn order_key(b: &mut Builder, x: Value) -> Value {
    let ty = b.type_of(x).integer();
    let bits = b.bitcast(x, ty);
    let sign = b.shift(Binary::ShiftRightSigned, bits, ty.bits() - 1);
    let flip = b.shift(Binary::ShiftRight, sign, 1);
    b.xor(bits, flip)
}
