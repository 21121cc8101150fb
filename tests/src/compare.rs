//! Comparing arrays.

use pjrt_cpu_ir::{ElementType, Literal, Scalar};

use crate::Outcome;

/// The real and the imaginary part.
pub fn parts(value: Scalar) -> [f64; 2] {
    match value {
        Scalar::Complex(real, imaginary) => [real, imaginary],
        _ => [value.to_f64(), 0.0],
    }
}

/// The absolute value.
pub fn magnitude(value: Scalar) -> f64 {
    let [real, imaginary] = parts(value);
    real.hypot(imaginary)
}

/// Keeps a bound that is relative to an infinity or to NaN from accepting everything.
pub fn finite_or_zero(size: f64) -> f64 {
    if size.is_finite() { size } else { 0.0 }
}

/// The median of the finite absolute values, or zero.
pub fn typical_magnitude(array: &Literal) -> f64 {
    let mut magnitudes: Vec<f64> = array.values().map(magnitude).filter(|size| size.is_finite()).collect();
    magnitudes.sort_by(f64::total_cmp);
    magnitudes.get(magnitudes.len() / 2).copied().unwrap_or(0.0)
}

/// The range and the precision of a float type, or of the parts of a complex one.
#[derive(Clone, Copy)]
pub struct Limits {
    /// The distance from one to the next number.
    pub epsilon: f64,
    /// The smallest number that has full precision.
    pub smallest_normal: f64,
    /// The largest finite number.
    pub largest: f64,
}

impl Limits {
    /// `None` for an integer type.
    pub fn of(element: ElementType) -> Option<Limits> {
        element.real().float_format().map(|format| Limits {
            epsilon: 0.5f64.powi(format.mantissa_bits as i32),
            smallest_normal: format.decode(1 << format.mantissa_bits),
            largest: format.decode(format.max_finite_bits()),
        })
    }
}

/// Fails at the first position where `accept(position, actual, expected)` is false.
pub fn expect_each(actual: &Literal, expected: &Literal, accept: impl Fn(usize, Scalar, Scalar) -> bool) -> Outcome {
    if actual.shape() != expected.shape() {
        return Err(format!("the shape is {}, not {}", actual.shape(), expected.shape()).into());
    }
    let mut wrong = (0..actual.shape().count()).filter(|&at| !accept(at, actual.get(at), expected.get(at)));
    let Some(at) = wrong.next() else { return Ok(()) };
    let (shape, count) = (actual.shape(), wrong.count() + 1);
    Err(format!("{count} wrong in {shape}: element {at} is {:?}, not {:?}", actual.get(at), expected.get(at)).into())
}

/// Demands the same bits, except that any NaN stands for any other.
pub fn expect_identical(actual: &Literal, expected: &Literal) -> Outcome {
    if actual == expected {
        return Ok(());
    }
    let same = |(a, b): (f64, f64)| a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan());
    expect_each(actual, expected, |_, actual, expected| match actual {
        Scalar::Int(_) => actual == expected,
        _ => parts(actual).into_iter().zip(parts(expected)).all(same),
    })
}

/// Demands that floats differ by at most `bound(position, expected)`, and that integers are equal.
///
/// An infinite bound accepts anything. With a positive one, an infinity counts as the largest finite number.
pub fn expect_within(actual: &Literal, expected: &Literal, bound: impl Fn(usize, Scalar) -> f64) -> Outcome {
    let Some(Limits { largest, .. }) = Limits::of(expected.shape().element) else {
        return expect_identical(actual, expected);
    };
    expect_each(actual, expected, |at, actual, expected| {
        let bound = bound(at, expected);
        let distance = |a: f64, b: f64| (a.clamp(-largest, largest) - b.clamp(-largest, largest)).abs();
        let is_close =
            |(a, b): (f64, f64)| a == b || (a.is_nan() && b.is_nan()) || (bound > 0.0 && distance(a, b) <= bound);
        bound == f64::INFINITY || parts(actual).into_iter().zip(parts(expected)).all(is_close)
    })
}

/// The number of steps between two values of a float type, or the larger such number of their parts. It is
/// `u64::MAX` between a value that is not finite and any other.
pub fn ulps_between(element: ElementType, a: Scalar, b: Scalar) -> u64 {
    let Some(format) = element.real().float_format() else { return if a == b { 0 } else { u64::MAX } };
    let rank = |x: f64| i128::from(format.encode(x.abs())) * if x < 0.0 { -1 } else { 1 };
    let steps = |(a, b): (f64, f64)| match () {
        _ if a == b || (a.is_nan() && b.is_nan()) => 0,
        _ if a.is_finite() && b.is_finite() => rank(a).abs_diff(rank(b)) as u64,
        _ => u64::MAX,
    };
    parts(a).into_iter().zip(parts(b)).map(steps).max().unwrap_or(0)
}
