//! The error function and the logarithm of the gamma function.

use super::coefficients as c;
use super::emit::formula;
use super::exponential::{exp_of_clamped, saturating_ratio};
use super::logarithm::log_of;
use crate::{Builder, Routine, Value};

/// The error function, within 6 ULPs for `F32` and 2 for `F64`, and never beyond ±1.
pub fn erf(b: &mut Builder, x: Value) -> Value {
    formula(b, &[x], |e| {
        if e.is_single() {
            return saturating_ratio(e, x, 3.6185486, c::ERF, c::ERF_DENOMINATOR);
        }
        let magnitude = e.min(6.0, e.abs(x));
        let square = e.mul(magnitude, magnitude);
        let small = e.fma(magnitude, e.polynomial(square, c::ERF_SMALL), magnitude);
        let excess = e.sub(magnitude, 1.0);
        let ratio = e.div(e.polynomial(excess, c::ERFC), e.polynomial(excess, c::ERFC_DENOMINATOR));
        let large = e.fma(e.neg(ratio), exp_of_clamped(e, e.neg(square)), 1.0);
        e.with_sign_of(e.select(e.lt(magnitude, 1.0), small, large), x)
    })
}

/// `log |Γ(x)|`, within 7 ULPs. For negative `x` the ULPs are those of one where the result is smaller.
pub fn lgamma(b: &mut Builder, x: Value) -> Value {
    /// `(log(2π) - 1) / 2`.
    const STIRLING_CONSTANT: f64 = 0.4189385332046727;
    formula(b, &[x], |e| {
        let log = log_of(e, x);
        // Below a half, use Γ(x) = Γ(x + 1) / x.
        let is_tiny = e.lt(x, 0.5);
        let is_large = e.le(8.0, x);
        let offset = e.add(x, e.select(is_tiny, 0.5, -0.5));
        let zeros = e.mul(e.sub(x, 1.0), e.select(is_tiny, x, e.sub(x, 2.0)));
        let quotient = e.div(
            e.select(is_large, 1.0, e.polynomial(offset, e.pick(c::LGAMMA))),
            e.select(is_large, x, e.polynomial(offset, e.pick(c::LGAMMA_DENOMINATOR))),
        );
        let small = e.fma(zeros, quotient, e.select(is_tiny, e.neg(log), 0.0));
        let tail = e.fma(quotient, e.polynomial(e.mul(quotient, quotient), e.pick(c::STIRLING)), STIRLING_CONSTANT);
        let usual = e.select(is_large, e.fma(offset, e.sub(log, 1.0), tail), small);
        let is_negative = e.lt(x, 0.0);
        e.except([usual], is_negative, || [e.routine_where(is_negative, Routine::Lgamma, x)])[0]
    })
}
