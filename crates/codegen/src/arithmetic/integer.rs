//! Operations on integers of every width, with XLA's answers where StableHLO leaves them open.

use pjrt_cpu_ir::{BinaryOp, ElementType, UnaryOp};
use pjrt_cpu_kernel_ir::{Binary, Builder, Comparison, Unary, Value};

use crate::number::{Variable, is_nonzero, low_bits, wrap};

pub(super) fn unary(b: &mut Builder, op: UnaryOp, element: ElementType, x: Value) -> Option<Value> {
    let ty = b.type_of(x);
    let result = match op {
        UnaryOp::Abs if element.is_unsigned() => x,
        UnaryOp::Abs => b.unary(Unary::Abs, x),
        UnaryOp::Negate => b.unary(Unary::Neg, x),
        UnaryOp::Not => b.unary(Unary::Not, x),
        UnaryOp::Sign => {
            let (minus_one, one) = (b.int(ty, -1), b.int(ty, 1));
            if element.is_unsigned() {
                return Some(b.binary(Binary::MinUnsigned, x, one));
            }
            let raised = b.binary(Binary::Max, x, minus_one);
            b.binary(Binary::Min, raised, one)
        }
        UnaryOp::Popcnt => {
            let bits = low_bits(b, x, element.bits());
            b.unary(Unary::Popcount, bits)
        }
        UnaryOp::CountLeadingZeros => {
            let bits = low_bits(b, x, element.bits());
            let (zeros, unused) = (b.unary(Unary::LeadingZeros, bits), b.int(ty, (ty.bits() - element.bits()).into()));
            b.sub(zeros, unused)
        }
        _ => return None,
    };
    Some(wrap(b, element, result))
}

pub(super) fn binary(b: &mut Builder, op: BinaryOp, element: ElementType, x: Value, y: Value) -> Option<Value> {
    let (ty, signed) = (b.type_of(x), element.is_signed());
    let result = match op {
        BinaryOp::And => return Some(b.and(x, y)),
        BinaryOp::Or => return Some(b.or(x, y)),
        BinaryOp::Xor => return Some(b.xor(x, y)),
        BinaryOp::Maximum => return Some(b.binary(if signed { Binary::Max } else { Binary::MaxUnsigned }, x, y)),
        BinaryOp::Minimum => return Some(b.binary(if signed { Binary::Min } else { Binary::MinUnsigned }, x, y)),
        BinaryOp::Add => b.add(x, y),
        BinaryOp::Subtract => b.sub(x, y),
        BinaryOp::Multiply => b.mul(x, y),
        BinaryOp::Divide => divide(b, signed, x, y),
        // This gives `x` for `x % 0` and zero for `MIN % -1`, as XLA does.
        BinaryOp::Remainder => {
            let quotient = divide(b, signed, x, y);
            let whole = match power_of_two(b, signed, y) {
                Some(exponent) => b.shift(Binary::ShiftLeft, quotient, exponent),
                None => b.mul(quotient, y),
            };
            b.sub(x, whole)
        }
        BinaryOp::Power => power(b, element, x, y),
        BinaryOp::ShiftLeft => b.binary(Binary::ShiftLeft, x, y),
        BinaryOp::ShiftRightLogical => {
            let bits = low_bits(b, x, element.bits());
            b.binary(Binary::ShiftRight, bits, y)
        }
        BinaryOp::ShiftRightArithmetic => {
            let extended = if element.bits() < ty.bits() && !signed {
                wrap(b, ElementType::integer(element.bits(), true)?, x)
            } else {
                x
            };
            b.binary(Binary::ShiftRightSigned, extended, y)
        }
        _ => return None,
    };
    Some(wrap(b, element, result))
}

/// The exponent of a constant that is a positive power of two.
fn power_of_two(b: &Builder, signed: bool, value: Value) -> Option<u32> {
    let exponent = b.as_constant(value).filter(|bits| bits.is_power_of_two())?.trailing_zeros();
    (!signed || exponent + 1 < b.type_of(value).bits()).then_some(exponent)
}

fn divide(b: &mut Builder, signed: bool, x: Value, y: Value) -> Value {
    let width = b.type_of(x).bits();
    match power_of_two(b, signed, y) {
        Some(exponent) if signed => {
            // A shift rounds down, so a negative number first gets the divisor less one.
            let sign = b.shift(Binary::ShiftRightSigned, x, width - 1);
            let bias = low_bits(b, sign, exponent);
            let biased = b.add(x, bias);
            b.shift(Binary::ShiftRightSigned, biased, exponent)
        }
        Some(exponent) => b.shift(Binary::ShiftRight, x, exponent),
        None => b.binary(if signed { Binary::Div } else { Binary::DivUnsigned }, x, y),
    }
}

/// Squares and multiplies. A negative exponent gives zero unless the base is 1 or -1.
fn power(b: &mut Builder, element: ElementType, base: Value, exponent: Value) -> Value {
    let ty = b.type_of(base);
    let (zero, one) = (b.int(ty, 0), b.int(ty, 1));
    let bits = low_bits(b, exponent, element.bits());
    let [product, square, rest] = [one, base, bits].map(|initial| Variable::new(b, initial.into()));
    b.begin_block();
    let [so_far, factor, remaining] = [&product, &square, &rest].map(|variable| variable.get(b).real);
    let unfinished = is_nonzero(b, remaining);
    b.begin_block();
    let low_bit = b.and(remaining, one);
    let (odd, multiplied) = (is_nonzero(b, low_bit), b.mul(so_far, factor));
    let next = [b.select(odd, multiplied, so_far), b.mul(factor, factor), b.shift(Binary::ShiftRight, remaining, 1)];
    [&product, &square, &rest].into_iter().zip(next).for_each(|(variable, value)| variable.set(b, value.into()));
    b.end_while(unfinished);
    let result = product.get(b).real;
    if element.is_unsigned() {
        return result;
    }
    let magnitude = b.unary(Unary::Abs, base);
    let (negative, not_unit) = (b.compare(Comparison::Lt, exponent, zero), b.compare(Comparison::Ne, magnitude, one));
    let vanishes = b.and(negative, not_unit);
    b.select(vanishes, zero, result)
}
