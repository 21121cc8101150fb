//! Functions that generated code calls for rare work.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2};

use pjrt_cpu_kernel_ir::{Routine, Type};

/// Replaces each of `count` elements of `a` by a function of it and that of `b`. The arrays are aligned and distinct.
pub type LaneFunction = unsafe extern "C" fn(a: *mut u8, b: *const u8, count: usize);

macro_rules! lane_function {
    ($element:ty, $function:expr) => {{
        unsafe extern "C" fn each(a: *mut u8, b: *const u8, count: usize) {
            // SAFETY: the caller passes two such arrays.
            let (a, b) = unsafe {
                (std::slice::from_raw_parts_mut(a.cast(), count), std::slice::from_raw_parts(b.cast(), count))
            };
            let function: fn($element, $element) -> $element = $function;
            a.iter_mut().zip(b).for_each(|(a, b)| *a = function(*a, *b));
        }
        each
    }};
}

/// The function of a routine for `F32` or `F64`.
pub fn of_floats(routine: Routine, ty: Type) -> LaneFunction {
    match (routine, ty) {
        (Routine::Sin, Type::F32) => lane_function!(f32, |x, _| turned_sine(x, 0).unwrap_or_else(|| libm::sinf(x))),
        (Routine::Sin, _) => lane_function!(f64, |x, _| libm::sin(x)),
        (Routine::Cos, Type::F32) => lane_function!(f32, |x, _| turned_sine(x, 1).unwrap_or_else(|| libm::cosf(x))),
        (Routine::Cos, _) => lane_function!(f64, |x, _| libm::cos(x)),
        (Routine::Tan, Type::F32) => lane_function!(f32, |x, _| libm::tanf(x)),
        (Routine::Tan, _) => lane_function!(f64, |x, _| libm::tan(x)),
        (Routine::Lgamma, Type::F32) => lane_function!(f32, |x, _| libm::lgamma(x.into()) as f32),
        (Routine::Lgamma, _) => lane_function!(f64, |x, _| libm::lgamma(x)),
        (Routine::Remainder, Type::F32) => lane_function!(f32, libm::fmodf),
        (Routine::Remainder, _) => lane_function!(f64, libm::fmod),
    }
}

/// The sine of `x` plus some quarter turns, for as long as neighbouring floats are less than a turn apart. Phases reach
/// that range, and having no branch on the quadrant makes this several times as fast as `libm`.
#[inline]
fn turned_sine(x: f32, quarters: u64) -> Option<f32> {
    const ROUNDER: f64 = (3_i64 << 51) as f64;
    /// The first two terms are short enough for their multiples to be exact.
    const HEAD: f64 = f64::from_bits(FRAC_PI_2.to_bits() >> 26 << 26);
    const HALF_PI: [f64; 3] = [HEAD, FRAC_PI_2 - HEAD, 6.123233995736766e-17];
    const TAYLOR: [[f64; 4]; 2] =
        [[1.0 / 362880.0, -1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0], [1.0 / 40320.0, -1.0 / 720.0, 1.0 / 24.0, -0.5]];
    (x.abs() < (1 << 26) as f32).then(|| {
        let rounded = f64::from(x) * FRAC_2_PI + ROUNDER;
        let rest = HALF_PI.iter().fold(f64::from(x), |rest, term| rest - (rounded - ROUNDER) * term);
        let quadrant = rounded.to_bits().wrapping_add(quarters) as usize;
        let series = TAYLOR[quadrant % 2].iter().fold(0.0, |sum, term| (sum + term) * (rest * rest)) + 1.0;
        (series * [rest, 1.0, -rest, -1.0][quadrant % 4]) as f32
    })
}
