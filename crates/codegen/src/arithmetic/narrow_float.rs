//! Floats narrower than `f32`, which are computed in `F32` and rounded after each operation.

use pjrt_cpu_ir::{ElementType, FloatFormat, Specials};
use pjrt_cpu_kernel_ir::{Binary, Builder, Comparison, Conversion, Type, Value};

use crate::number::low_bits;

const F32_MANTISSA_BITS: u32 = 23;
const F32_BIAS: i64 = 127;
/// The bits of 2^-127, which is subnormal in `f32`.
const SMALLEST_E8M0: i64 = 1 << 22;

/// Applies an operation to a value and an integer constant.
fn with(b: &mut Builder, op: Binary, x: Value, constant: i64) -> Value {
    let constant = b.int(b.type_of(x), constant);
    b.binary(op, x, constant)
}

fn is_above(b: &mut Builder, x: Value, limit: i64) -> Value {
    let limit = b.int(b.type_of(x), limit);
    b.compare(Comparison::Lt, limit, x)
}

fn equals(b: &mut Builder, x: Value, constant: i64) -> Value {
    let constant = b.int(b.type_of(x), constant);
    b.compare(Comparison::Eq, x, constant)
}

/// A constant where the mask is set, and `x` elsewhere.
fn replace(b: &mut Builder, mask: Value, constant: i64, x: Value) -> Value {
    let constant = b.int(b.type_of(x), constant);
    b.select(mask, constant, x)
}

/// Adds what makes dropping the low bits round to nearest, with ties to even.
fn add_rounding_bias(b: &mut Builder, bits: Value, dropped: u32) -> Value {
    let kept = b.shift(Binary::ShiftRight, bits, dropped);
    let odd = low_bits(b, kept, 1);
    let nudged = with(b, Binary::Add, bits, (1 << (dropped - 1)) - 1);
    b.add(nudged, odd)
}

fn narrow_format(element: ElementType) -> Option<FloatFormat> {
    element.float_format().filter(|_| element.bits() < 32)
}

/// The value of a narrow float, as `F32`. Any other type is returned as it is.
pub(super) fn decode(b: &mut Builder, element: ElementType, x: Value) -> Value {
    let Some(format) = narrow_format(element) else { return x };
    if let Some(bits) = b.as_constant(x) {
        return b.float(Type::F32, format.decode(bits));
    }
    let bits = match element {
        ElementType::F16 => return b.convert(Conversion::HalfToFloat, x, Type::F32),
        ElementType::BF16 => b.shift(Binary::ShiftLeft, x, 16),
        ElementType::F8E8M0FNU => {
            let power = b.shift(Binary::ShiftLeft, x, F32_MANTISSA_BITS);
            let (power, is_nan) = (with(b, Binary::Max, power, SMALLEST_E8M0), equals(b, x, 0xff));
            replace(b, is_nan, f32::NAN.to_bits().into(), power)
        }
        _ => decode_by_fields(b, format, x),
    };
    b.bitcast(bits, Type::F32)
}

fn decode_by_fields(b: &mut Builder, format: FloatFormat, x: Value) -> Value {
    let width = format.exponent_bits + format.mantissa_bits;
    let magnitude = low_bits(b, x, width);
    let aligned = b.shift(Binary::ShiftLeft, magnitude, F32_MANTISSA_BITS - format.mantissa_bits);
    let normal = with(b, Binary::Add, aligned, (F32_BIAS - i64::from(format.bias)) << F32_MANTISSA_BITS);
    let (count, step) =
        (b.convert(Conversion::SignedToFloat, magnitude, Type::F32), b.float(Type::F32, format.decode(1)));
    let subnormal = b.mul(count, step);
    let (subnormal, is_normal) =
        (b.bitcast(subnormal, Type::I32), is_above(b, magnitude, (1 << format.mantissa_bits) - 1));
    let mut bits = b.select(is_normal, normal, subnormal);

    let largest = format.max_finite_bits() as i64;
    let is_nan = match format.specials {
        Specials::NanNegativeZero => equals(b, x, format.sign_bit() as i64),
        _ => is_above(b, magnitude, largest),
    };
    bits = replace(b, is_nan, f32::NAN.to_bits().into(), bits);
    if format.specials == Specials::Ieee {
        let is_infinite = equals(b, magnitude, largest + 1);
        bits = replace(b, is_infinite, f32::INFINITY.to_bits().into(), bits);
    }
    let sign = b.shift(Binary::ShiftRight, x, width);
    let sign = b.shift(Binary::ShiftLeft, sign, 31);
    b.or(bits, sign)
}

/// The nearest narrow float to an `F32`. For any other type the value is returned as it is.
pub(super) fn encode(b: &mut Builder, element: ElementType, x: Value) -> Value {
    let Some(format) = narrow_format(element) else { return x };
    let bits = b.bitcast(x, Type::I32);
    match element {
        ElementType::F16 => b.convert(Conversion::FloatToHalf, x, Type::I32),
        ElementType::BF16 => {
            let (rounded, quiet) = (add_rounding_bias(b, bits, 16), with(b, Binary::Or, bits, 1 << 22));
            let is_nan = b.compare(Comparison::Unordered, x, x);
            let high = b.select(is_nan, quiet, rounded);
            b.shift(Binary::ShiftRight, high, 16)
        }
        ElementType::F8E8M0FNU => {
            let nudged = with(b, Binary::Add, bits, SMALLEST_E8M0);
            let exponent = b.shift(Binary::ShiftRight, nudged, F32_MANTISSA_BITS);
            let exponent = with(b, Binary::Min, exponent, 0xff);
            let is_smallest = equals(b, bits, SMALLEST_E8M0);
            let (exponent, is_positive) = (replace(b, is_smallest, 0, exponent), is_above(b, bits, 0));
            let nan = b.int(Type::I32, 0xff);
            b.select(is_positive, exponent, nan)
        }
        _ => encode_by_fields(b, format, x, bits),
    }
}

fn encode_by_fields(b: &mut Builder, format: FloatFormat, x: Value, bits: Value) -> Value {
    let dropped = F32_MANTISSA_BITS - format.mantissa_bits;
    let rebias = F32_BIAS - i64::from(format.bias);
    let absolute = low_bits(b, bits, 31);
    let rounded = add_rounding_bias(b, absolute, dropped);
    let normal = b.shift(Binary::ShiftRight, rounded, dropped);
    let normal = with(b, Binary::Sub, normal, rebias << format.mantissa_bits);
    // Adding a number whose last place is the smallest subnormal leaves the rounded count of those in the low bits.
    let anchor = b.float(Type::F32, format.decode(1) * f64::from(1u32 << F32_MANTISSA_BITS));
    let magnitude = b.bitcast(absolute, Type::F32);
    let sum = b.add(magnitude, anchor);
    let (sum, anchor) = (b.bitcast(sum, Type::I32), b.bitcast(anchor, Type::I32));
    let subnormal = b.sub(sum, anchor);
    let is_normal = is_above(b, absolute, (rebias + 1) << F32_MANTISSA_BITS);
    let finite = b.select(is_normal, normal, subnormal);

    let (largest, nan, sign_bit) =
        (format.max_finite_bits() as i64, format.nan_bits() as i64, format.sign_bit() as i64);
    let mut result = with(b, Binary::Min, finite, largest + i64::from(format.specials != Specials::None));
    let is_nan = b.compare(Comparison::Unordered, x, x);
    result = replace(b, is_nan, nan, result);
    let sign = b.shift(Binary::ShiftRightSigned, bits, 31);
    let mut sign = with(b, Binary::And, sign, sign_bit);
    if format.specials == Specials::NanNegativeZero {
        let is_zero = equals(b, result, 0);
        sign = replace(b, is_zero, 0, sign);
    }
    if format.specials == Specials::None { b.xor(result, sign) } else { b.or(result, sign) }
}

/// Rounds a float to fewer bits, keeping its type. What would be subnormal becomes zero, as in XLA.
pub(super) fn reduce_precision(b: &mut Builder, element: ElementType, x: Value, exponent: u32, mantissa: u32) -> Value {
    let Some(format) = element.float_format().filter(|format| format.specials == Specials::Ieee) else {
        let wide = decode(b, element, x);
        let reduced = reduce_precision(b, ElementType::F32, wide, exponent, mantissa);
        return encode(b, element, reduced);
    };
    let ty = b.type_of(x);
    let original = b.bitcast(x, ty.integer());
    let width = format.exponent_bits + format.mantissa_bits;
    let magnitude = with(b, Binary::And, original, (format.sign_bit() - 1) as i64);
    let infinity = format.max_finite_bits() as i64 + 1;
    let mut reduced = magnitude;
    if let Some(dropped @ 1..) = format.mantissa_bits.checked_sub(mantissa) {
        let rounded = add_rounding_bias(b, reduced, dropped);
        reduced = with(b, Binary::And, rounded, -1 << dropped);
    }
    if exponent < format.exponent_bits {
        let reach = (1i64 << (exponent - 1)) - 1;
        let below = |field: i64| (field << format.mantissa_bits) - 1;
        let overflows = is_above(b, reduced, below(i64::from(format.bias) + reach + 1));
        let survives = is_above(b, reduced, below(i64::from(format.bias) - reach + 1));
        let (capped, zero) = (replace(b, overflows, infinity, reduced), b.int(ty.integer(), 0));
        reduced = b.select(survives, capped, zero);
    }
    let sign = with(b, Binary::And, original, 1 << width);
    let (signed, is_nan) = (b.or(reduced, sign), is_above(b, magnitude, infinity));
    let result = if mantissa == 0 { replace(b, is_nan, infinity, signed) } else { b.select(is_nan, original, signed) };
    b.bitcast(result, ty)
}
