//! Conversions between element types.

use pjrt_cpu_ir::ElementType;
use pjrt_cpu_kernel_ir::{Binary, Builder, Comparison, Conversion, Type, Unary, Value};

use super::narrow_float::{decode, encode};
use crate::number::{Number, indicator, is_nonzero, lane_type, wrap};

pub(super) fn convert(b: &mut Builder, from: ElementType, to: ElementType, x: Number) -> Number {
    let real = convert_real(b, from.real(), to.real(), x.real);
    if !to.is_complex() {
        return real.into();
    }
    let imaginary = x.imaginary.map(|part| convert_real(b, from.real(), to.real(), part));
    Number::complex(real, imaginary.unwrap_or_else(|| b.constant(lane_type(to), 0)))
}

/// The same bits as another type of the same width.
pub(super) fn bitcast(b: &mut Builder, to: ElementType, x: Value) -> Value {
    match to.bits() {
        1 => x,
        32.. => b.bitcast(x, lane_type(to)),
        _ => wrap(b, to, x),
    }
}

fn convert_real(b: &mut Builder, from: ElementType, to: ElementType, x: Value) -> Value {
    if from == to {
        return x;
    }
    let x = decode(b, from, x);
    if to == ElementType::Pred {
        return is_nonzero(b, x);
    }
    if to.is_float() {
        let ty = if to == ElementType::F64 { Type::F64 } else { Type::F32 };
        let float = match from {
            ElementType::Pred => indicator(b, x, ty),
            ElementType::F64 if to.bits() < 32 => round_to_odd(b, x),
            ElementType::U32 | ElementType::U64 => b.convert(Conversion::UnsignedToFloat, x, ty),
            _ if from.is_integer() => b.convert(Conversion::SignedToFloat, x, ty),
            _ => b.convert(Conversion::Resize, x, ty),
        };
        return encode(b, to, float);
    }
    let ty = lane_type(to);
    if from == ElementType::Pred {
        return indicator(b, x, ty);
    }
    if from.is_float() {
        return saturate(b, to, x);
    }
    let widens_unsigned = from.is_unsigned() && ty == Type::I64;
    let resized = b.convert(if widens_unsigned { Conversion::ZeroExtend } else { Conversion::Resize }, x, ty);
    let ((from_low, from_high), (to_low, to_high)) = (from.integer_range(), to.integer_range());
    if to_low <= from_low && from_high <= to_high { resized } else { wrap(b, to, resized) }
}

fn saturate(b: &mut Builder, to: ElementType, x: Value) -> Value {
    let ty = lane_type(to);
    if to.bits() >= 32 {
        return b.convert(if to.is_signed() { Conversion::FloatToSigned } else { Conversion::FloatToUnsigned }, x, ty);
    }
    let (low, high) = to.integer_range();
    let (low, high) = (b.int(ty, low as i64), b.int(ty, high as i64));
    let wide = b.convert(Conversion::FloatToSigned, x, ty);
    let raised = b.binary(Binary::Max, wide, low);
    b.binary(Binary::Min, raised, high)
}

/// Narrows to `F32` so that rounding once more gives what rounding once would: an inexact result is made odd.
fn round_to_odd(b: &mut Builder, x: Value) -> Value {
    let nearest = b.convert(Conversion::Resize, x, Type::F32);
    let back = b.convert(Conversion::Resize, nearest, Type::F64);
    let (exact, rounded) = (b.unary(Unary::Abs, x), b.unary(Unary::Abs, back));
    let (went_up, went_down) = (b.compare(Comparison::Lt, exact, rounded), b.compare(Comparison::Lt, rounded, exact));
    let inexact = b.or(went_up, went_down);
    let (excess, sticky) = (indicator(b, went_up, Type::I32), indicator(b, inexact, Type::I32));
    let bits = b.bitcast(nearest, Type::I32);
    let truncated = b.sub(bits, excess);
    let odd = b.or(truncated, sticky);
    b.bitcast(odd, Type::F32)
}
