//! Functions of integers and predicates. The caller wraps each result to its type.

use pjrt_cpu_ir::{BinaryOp, ElementType, UnaryOp};

fn unsigned(element: ElementType, x: i128) -> i128 {
    x & ((1 << element.bits()) - 1)
}

pub fn unary(op: UnaryOp, element: ElementType, x: i128) -> Option<i128> {
    Some(match op {
        UnaryOp::Abs => x.abs(),
        UnaryOp::Negate => -x,
        UnaryOp::Sign => x.signum(),
        UnaryOp::Not => unsigned(element, !x),
        UnaryOp::Popcnt => unsigned(element, x).count_ones().into(),
        UnaryOp::CountLeadingZeros => (unsigned(element, x).leading_zeros() - (128 - element.bits())).into(),
        _ => return None,
    })
}

pub fn binary(op: BinaryOp, element: ElementType, x: i128, y: i128) -> Option<i128> {
    let bits = element.bits();
    let shift = unsigned(element, y).min(bits.into());
    Some(match op {
        BinaryOp::Add => x + y,
        BinaryOp::Subtract => x - y,
        BinaryOp::Multiply => x.wrapping_mul(y),
        BinaryOp::Divide => x.checked_div(y).unwrap_or(-1),
        BinaryOp::Remainder => x.checked_rem(y).unwrap_or(x),
        BinaryOp::Maximum => x.max(y),
        BinaryOp::Minimum => x.min(y),
        BinaryOp::Power => power(x, y),
        BinaryOp::And => x & y,
        BinaryOp::Or => x | y,
        BinaryOp::Xor => x ^ y,
        BinaryOp::ShiftLeft => x << shift,
        BinaryOp::ShiftRightLogical => unsigned(element, x) >> shift,
        BinaryOp::ShiftRightArithmetic => x << (128 - bits) >> (128 - bits) >> shift,
        BinaryOp::MulHi => x.wrapping_mul(y) >> bits,
        _ => return None,
    })
}

fn power(base: i128, exponent: i128) -> i128 {
    if exponent < 0 && base.abs() != 1 {
        return 0;
    }
    let step = |result: i128, bit: u32| {
        let factor = if exponent.unsigned_abs() >> bit & 1 == 1 { base } else { 1 };
        result.wrapping_mul(result).wrapping_mul(factor)
    };
    (0..64).rev().fold(1, step)
}
