//! The exponential and the functions built on it.

use std::f64::consts::{LN_2, LOG2_E};

use super::coefficients as c;
use super::emit::{ByType, Emit, formula};
use crate::{Builder, Value};

/// `e^x`, within 1.5 ULPs.
pub fn exp(b: &mut Builder, x: Value) -> Value {
    formula(b, &[x], |e| exp_of_clamped(e, clamp_exponent(e, x, LN_2)))
}

/// `2^x`, within 1.5 ULPs, and exact for integers.
pub fn exp2(b: &mut Builder, x: Value) -> Value {
    formula(b, &[x], |e| exp2_of(e, x))
}

/// `e^x - 1`, within 2.5 ULPs.
pub fn expm1(b: &mut Builder, x: Value) -> Value {
    formula(b, &[x], |e| {
        // Half of the power of two stays finite for as long as the result does.
        let clamped = e.clamp(x, -40.0, (e.bias() + 1) as f64 * LN_2 + 0.1);
        let (half_power, fraction) = split_expm1(e, clamped, e.bias() - 1);
        let half = e.fma(half_power, fraction, e.sub(half_power, 0.5));
        e.select(e.lt(e.abs(x), 1e-20), x, e.add(half, half))
    })
}

/// `1 / (1 + e^-x)`, within 3 ULPs.
pub fn logistic(b: &mut Builder, x: Value) -> Value {
    formula(b, &[x], |e| {
        let small = exp_of_clamped(e, e.max(lowest_exponent(e) * LN_2, e.or(x, -0.0)));
        e.div(e.select(e.has_sign_bit(x), small, 1.0), e.add(small, 1.0))
    })
}

/// The hyperbolic tangent, within 5.5 ULPs for `F32` and 3 for `F64`, and never beyond ±1.
pub fn tanh(b: &mut Builder, x: Value) -> Value {
    formula(b, &[x], |e| {
        if e.is_single() {
            return saturating_ratio(e, x, 8.06136, c::TANH, c::TANH_DENOMINATOR);
        }
        let magnitude = e.min(20.0, e.abs(x));
        let (power, fraction) = split_expm1(e, e.add(magnitude, magnitude), e.bias());
        let grown = e.fma(power, fraction, e.sub(power, 1.0));
        e.with_sign_of(e.div(grown, e.add(grown, 2.0)), x)
    })
}

/// `x p(x²) / q(x²)`, which stays at its value from `limit` on: the first number at which it rounds to one.
pub(super) fn saturating_ratio(e: &Emit, x: Value, limit: f64, p: &[f64], q: &[f64]) -> Value {
    let x = e.clamp(x, -limit, limit);
    let square = e.mul(x, x);
    e.div(e.mul(x, e.polynomial(square, p)), e.polynomial(square, q))
}

pub(super) fn exp2_of(e: &Emit, x: Value) -> Value {
    let x = clamp_exponent(e, x, 1.0);
    let whole = e.sub(e.add(x, e.rounder()), e.rounder());
    let rest = e.sub(x, whole);
    e.scale(e.fma(e.polynomial(rest, e.pick(c::EXP2)), rest, 1.0), whole)
}

/// The exponential of a number that [`clamp_exponent`] would not change.
pub(super) fn exp_of_clamped(e: &Emit, x: Value) -> Value {
    let Reduced { multiple, rest, .. } = reduce(e, x, 0);
    let rest = e.fma(multiple, -e.pick(c::LN_2)[1], rest);
    let slope = e.fma(e.polynomial(rest, e.pick(c::EXP)), rest, 1.0);
    e.scale(e.fma(slope, rest, 1.0), multiple)
}

/// `e^(high + low)`, with little more error than that of the last rounding.
pub(super) fn exp_of_sum(e: &Emit, high: Value, low: Value) -> Value {
    let clamped = clamp_exponent(e, high, LN_2);
    let Reduced { multiple, rest, .. } = reduce(e, clamped, 0);
    let low = e.fma(multiple, -e.pick(c::LN_2)[1], e.select(e.eq(clamped, high), low, 0.0));
    let curve = e.mul(e.mul(rest, rest), e.polynomial(rest, e.pick(c::EXP)));
    let (line, line_error) = e.exact_sum(1.0, rest);
    let tail = e.fma(low, e.add(line, curve), e.add(line_error, curve));
    e.scale(e.add(line, tail), multiple)
}

/// The lowest power of two to scale by. Some CPUs underflow slowly, and two factors of zero are no underflow.
fn lowest_exponent(e: &Emit) -> f64 {
    (-2 * e.bias()) as f64
}

/// Clamps to exponents that give zero and infinity. `unit` is the exponent that doubles.
fn clamp_exponent(e: &Emit, x: Value, unit: f64) -> Value {
    e.clamp(x, lowest_exponent(e) * unit, e.pick(ByType(130.0, 1026.0)) * unit)
}

/// A number as a multiple of `ln(2)`'s first term and an exact rest.
struct Reduced {
    /// A float whose low bits hold the multiple plus a bias.
    biased: Value,
    multiple: Value,
    rest: Value,
}

fn reduce(e: &Emit, x: Value, bias: i64) -> Reduced {
    let rounder = e.rounder() + bias as f64;
    let biased = e.fma(x, LOG2_E, rounder);
    let multiple = e.sub(biased, rounder);
    Reduced { biased, multiple, rest: e.fma(multiple, -e.pick(c::LN_2)[0], x) }
}

/// `(p, f)` such that `e^x` is `p (1 + f)`, if `bias` is the type's. A bias of one less halves `p`.
fn split_expm1(e: &Emit, x: Value, bias: i64) -> (Value, Value) {
    let Reduced { biased, multiple, rest } = reduce(e, x, bias);
    let rest = e.fma(multiple, -e.pick(c::LN_2)[1], rest);
    let fraction = e.fma(e.mul(rest, rest), e.polynomial(rest, e.pick(c::EXP)), rest);
    (e.float(e.shl(e.bits(biased), e.mantissa_bits())), fraction)
}
