//! What Cranelift lacks, in integer arithmetic: conversions of IEEE halves, and scaling.

use pjrt_cpu_kernel_ir::Binary::{Add, And, Min, Mul, Or, Scale, ShiftLeft, ShiftRight, Sub};
use pjrt_cpu_kernel_ir::{Conversion, Op, Type, Value};

use crate::analysis::{Rewriter, Scaling};

/// The difference of the two exponent biases, in the place of a float's exponent.
const REBIAS: u64 = (127 - 15) << 23;
const HALF_INFINITY: u64 = 0x7c00;
const FLOAT_INFINITY: u64 = 0x7f80_0000;

pub fn expand(r: &mut Rewriter, op: Op, ty: Type) -> Option<Value> {
    match op {
        Op::Convert(Conversion::HalfToFloat, half) => Some(widen(r, half)),
        Op::Convert(Conversion::FloatToHalf, float) => Some(narrow(r, float)),
        Op::Binary(Scale, a, exponent) => Some(scale(r, ty, a, exponent)),
        _ => None,
    }
}

fn scale(r: &mut Rewriter, ty: Type, a: Value, exponent: Value) -> Value {
    let Scaling { rounder, mantissa_bits } = Scaling::of(ty);
    let biased = r.with(Add, exponent, rounder);
    let biased = r.bitcast(biased, ty.integer());
    let half = r.with(ShiftRight, biased, 1);
    [half, r.binary(Sub, biased, half)].into_iter().fold(a, |product, exponent| {
        let power = r.with(ShiftLeft, exponent, mantissa_bits);
        let power = r.bitcast(power, ty);
        r.binary(Mul, product, power)
    })
}

fn widen(r: &mut Rewriter, half: Value) -> Value {
    let magnitude = r.with(And, half, 0x7fff);
    let shifted = r.with(ShiftLeft, magnitude, 13);
    let (normal, special) = (r.with(Add, shifted, REBIAS), r.with(Or, shifted, FLOAT_INFINITY));
    let units = r.convert(Conversion::SignedToFloat, magnitude, Type::F32);
    let subnormal = r.with(Mul, units, (1.0 / 16_777_216_f32).to_bits().into());
    let subnormal = r.bitcast(subnormal, Type::I32);
    let (is_finite, is_subnormal) = (r.is_below(magnitude, HALF_INFINITY), r.is_below(magnitude, 0x400));
    let bits = r.select(is_finite, normal, special);
    let bits = r.select(is_subnormal, subnormal, bits);
    let sign = r.binary(Sub, half, magnitude);
    let sign = r.with(ShiftLeft, sign, 16);
    let bits = r.binary(Or, bits, sign);
    r.bitcast(bits, Type::F32)
}

fn narrow(r: &mut Rewriter, float: Value) -> Value {
    let bits = r.bitcast(float, Type::I32);
    let magnitude = r.with(And, bits, 0x7fff_ffff);
    let truncated = r.with(ShiftRight, magnitude, 13);
    let odd = r.with(And, truncated, 1);
    let rounded = r.with(Sub, magnitude, REBIAS - 0xfff);
    let rounded = r.binary(Add, rounded, odd);
    let normal = r.with(ShiftRight, rounded, 13);
    let normal = r.with(Min, normal, HALF_INFINITY);

    // The last place of a float near one half is that of a subnormal half.
    let one_half = 0.5_f32.to_bits().into();
    let sum = r.bitcast(magnitude, Type::F32);
    let sum = r.with(Add, sum, one_half);
    let sum = r.bitcast(sum, Type::I32);
    let subnormal = r.with(Sub, sum, one_half);

    let payload = r.with(And, truncated, 0x3ff);
    let nan = r.with(Or, payload, 0x7e00);
    let (is_number, is_subnormal) =
        (r.is_below(magnitude, FLOAT_INFINITY + 1), r.is_below(magnitude, REBIAS + (1 << 23)));
    let half = r.select(is_number, normal, nan);
    let half = r.select(is_subnormal, subnormal, half);
    let sign = r.binary(Sub, bits, magnitude);
    let sign = r.with(ShiftRight, sign, 16);
    r.binary(Or, half, sign)
}
