//! How two results differ.

use pjrt_cpu::ir::{Literal, Scalar};

use crate::arguments::Tolerance;

#[derive(Debug, Default, PartialEq)]
pub struct Difference {
    /// The number of elements that are outside the tolerance.
    pub mismatches: usize,
    /// The largest absolute difference. It is infinite if only one side is NaN.
    pub largest: f64,
}

fn parts(value: Scalar) -> (f64, f64) {
    if let Scalar::Complex(real, imaginary) = value { (real, imaginary) } else { (value.to_f64(), 0.0) }
}

/// The absolute value, or zero if it is not finite.
fn size(value: Scalar) -> f64 {
    let (real, imaginary) = parts(value);
    Some(real.hypot(imaginary)).filter(|size| size.is_finite()).unwrap_or(0.0)
}

fn distance(a: Scalar, b: Scalar) -> f64 {
    if let (Scalar::Int(a), Scalar::Int(b)) = (a, b) {
        return a.abs_diff(b) as f64;
    }
    let between = |a: f64, b: f64| match (a.is_nan(), b.is_nan()) {
        (false, false) if a != b => (a - b).abs(),
        (true, false) | (false, true) => f64::INFINITY,
        _ => 0.0,
    };
    between(parts(a).0, parts(b).0).hypot(between(parts(a).1, parts(b).1))
}

impl Difference {
    /// Compares two arrays of one shape. Integers must be equal.
    pub fn between(actual: &Literal, reference: &Literal, tolerance: Tolerance) -> Difference {
        let (relative, absolute) = reference.shape().element.real().float_format().map_or((0.0, 0.0), |format| {
            let relative = tolerance.rtol.unwrap_or(0.5f64.powi(format.mantissa_bits as i32).sqrt());
            let mean = || reference.values().map(|value| size(value) / reference.shape().count() as f64).sum::<f64>();
            (relative, tolerance.atol.unwrap_or_else(|| relative * mean()))
        });
        let mut difference = Difference::default();
        for (actual, reference) in actual.values().zip(reference.values()) {
            let distance = distance(actual, reference);
            difference.mismatches += usize::from(distance > absolute + relative * size(reference));
            difference.largest = difference.largest.max(distance);
        }
        difference
    }
}

#[cfg(test)]
mod tests {
    use pjrt_cpu::ElementType;

    use super::*;

    fn mismatches(element: ElementType, a: Scalar, b: Scalar) -> usize {
        let [a, b] = [a, b].map(|value| Literal::scalar(element, value));
        Difference::between(&a, &b, Tolerance { rtol: None, atol: None }).mismatches
    }

    #[test]
    fn only_equal_infinities_and_nans_match() {
        let (nan, infinity) = (f64::NAN, f64::INFINITY);
        for (a, b, expected) in
            [(nan, nan, 0), (infinity, infinity, 0), (1.0, nan, 1), (nan, 1.0, 1), (1.0, infinity, 1)]
        {
            assert_eq!(mismatches(ElementType::F32, a.into(), b.into()), expected, "{a} {b}");
        }
    }

    #[test]
    fn the_default_tolerance_follows_the_type() {
        assert_eq!(mismatches(ElementType::F32, 1.00001.into(), 1.0.into()), 0);
        assert_eq!(mismatches(ElementType::F64, 1.00001.into(), 1.0.into()), 1);
        assert_eq!(mismatches(ElementType::S64, i64::MAX.into(), (i64::MAX - 1).into()), 1);
    }
}
