//! Trigonometric functions.

use std::f64::consts::{FRAC_1_PI, FRAC_2_PI, FRAC_PI_2, FRAC_PI_4, PI};

use super::coefficients as c;
use super::emit::{ByType, Emit, formula};
use crate::{Builder, Conversion, Routine, Type, Value};

/// The largest angles that can be reduced with a few terms of `π`.
const LARGEST_ANGLE: ByType<f64> = ByType(131_072.0, 1e12);
/// Taylor's series of `sin(x) / x` in `x²`. Up to a quarter turn, the next term is below 10⁻¹¹.
const SINE_SERIES: [f64; 8] = [
    1.0,
    -1.0 / 6.0,
    1.0 / 120.0,
    -1.0 / 5040.0,
    1.0 / 362_880.0,
    -1.0 / 39_916_800.0,
    1.0 / 6_227_020_800.0,
    -1.0 / 1_307_674_368_000.0,
];

/// The sine, within 1 ULP in `f32` and 2.5 in `f64`.
pub fn sin(b: &mut Builder, x: Value) -> Value {
    if b.type_of(x) == Type::F32 {
        return in_double(b, x, Routine::Sin);
    }
    formula(b, &[x], |e| {
        let angle = Angle::of(e, x);
        let magnitude = e.select(angle.is_odd, angle.cos, angle.sin);
        except_huge(e, x, negate_in_lower_half(e, magnitude, angle.quarters), Routine::Sin)
    })
}

/// The cosine, within 1 ULP in `f32` and 2.5 in `f64`.
pub fn cos(b: &mut Builder, x: Value) -> Value {
    if b.type_of(x) == Type::F32 {
        return in_double(b, x, Routine::Cos);
    }
    formula(b, &[x], |e| {
        let angle = Angle::of(e, x);
        let magnitude = e.select(angle.is_odd, angle.sin, angle.cos);
        except_huge(e, x, negate_in_lower_half(e, magnitude, e.add(angle.quarters, 1)), Routine::Cos)
    })
}

/// The sine or cosine of an `F32`. Computing in `F64` nearly always gives the nearest float, which is XLA's answer.
fn in_double(b: &mut Builder, x: Value, function: Routine) -> Value {
    let wide = b.convert(Conversion::Resize, x, Type::F64);
    let precise = formula(b, &[wide], |e| {
        // The cosine is the sine of a quarter turn more.
        let is_cosine = function == Routine::Cos;
        let rounded = if is_cosine {
            e.add(e.fma(wide, FRAC_1_PI, 0.5), e.rounder())
        } else {
            e.fma(wide, FRAC_1_PI, e.rounder())
        };
        let halves = e.sub(rounded, e.rounder());
        let multiple = if is_cosine { e.sub(halves, 0.5) } else { halves };
        let rest = e.pick(c::HALF_PI)[..2].iter().fold(wide, |rest, &term| e.fma(multiple, -2.0 * term, rest));
        let sine = e.mul(rest, e.polynomial(e.mul(rest, rest), &SINE_SERIES));
        e.xor(sine, e.float(e.shl(e.bits(rounded), 63)))
    });
    let usual = b.convert(Conversion::Resize, precise, Type::F32);
    formula(b, &[usual], |e| except_beyond(e, LARGEST_ANGLE.1, x, usual, function))
}

/// The tangent, within 4 ULPs.
pub fn tan(b: &mut Builder, x: Value) -> Value {
    formula(b, &[x], |e| {
        let Angle { is_odd, sin, cos, .. } = Angle::of(e, x);
        except_huge(e, x, e.div(e.select(is_odd, e.neg(cos), sin), e.select(is_odd, sin, cos)), Routine::Tan)
    })
}

/// The angle of the point `(x, y)` with C's special cases, within 2.5 ULPs.
pub fn atan2(b: &mut Builder, y: Value, x: Value) -> Value {
    formula(b, &[y, x], |e| {
        let (rise, run) = (e.abs(y), e.abs(x));
        let is_steep = e.lt(run, rise);
        let slope = e.div(e.select(is_steep, run, rise), e.select(is_steep, rise, run));
        let square = e.mul(slope, slope);
        let angle = e.fma(e.mul(square, e.polynomial(square, e.pick(c::ATAN))), slope, slope);
        let angle = e.select(e.eq(rise, run), e.select(e.ne(run, 0.0), FRAC_PI_4, 0.0), angle);
        let angle = e.select(is_steep, e.sub(FRAC_PI_2, angle), angle);
        e.with_sign_of(e.select(e.has_sign_bit(x), e.sub(PI, angle), angle), y)
    })
}

/// An angle as a number of quarter turns, and the sine and cosine of the rest. The functions of one angle share it.
struct Angle {
    /// An integer whose low bits are that number's.
    quarters: Value,
    is_odd: Value,
    sin: Value,
    cos: Value,
}

impl Angle {
    fn of(e: &Emit, x: Value) -> Self {
        let rounded = e.fma(x, FRAC_2_PI, e.rounder());
        let multiple = e.sub(rounded, e.rounder());
        let rest = e.pick(c::HALF_PI).iter().fold(x, |rest, &term| e.fma(multiple, -term, rest));
        let square = e.mul(rest, rest);
        // Adding zero keeps the sign of sin(-0).
        let sin = e.fma(e.fma(square, e.polynomial(square, e.pick(c::SIN)), 0.0), rest, rest);
        let cos = e.fma(square, e.polynomial(square, e.pick(c::COS)), 1.0);
        let quarters = e.bits(rounded);
        Self { quarters, is_odd: e.lt(e.shl(quarters, e.pick(ByType(31, 63))), 0), sin, cos }
    }
}

fn negate_in_lower_half(e: &Emit, value: Value, quarters: Value) -> Value {
    e.xor(value, e.and(e.float(e.shl(quarters, e.pick(ByType(30, 62)))), -0.0))
}

/// Leaves to a routine the angles for which three terms of `π/2` are too few.
fn except_huge(e: &Emit, x: Value, usual: Value, routine: Routine) -> Value {
    except_beyond(e, e.pick(LARGEST_ANGLE), x, usual, routine)
}

fn except_beyond(e: &Emit, limit: f64, x: Value, usual: Value, routine: Routine) -> Value {
    let is_huge = e.lt(limit, e.abs(x));
    e.except([usual], is_huge, || [e.routine_where(is_huge, routine, x)])[0]
}
