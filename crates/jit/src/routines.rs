//! Functions that generated code calls for rare work.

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
        (Routine::Sin, Type::F32) => lane_function!(f32, |x, _| libm::sinf(x)),
        (Routine::Sin, _) => lane_function!(f64, |x, _| libm::sin(x)),
        (Routine::Cos, Type::F32) => lane_function!(f32, |x, _| libm::cosf(x)),
        (Routine::Cos, _) => lane_function!(f64, |x, _| libm::cos(x)),
        (Routine::Tan, Type::F32) => lane_function!(f32, |x, _| libm::tanf(x)),
        (Routine::Tan, _) => lane_function!(f64, |x, _| libm::tan(x)),
        (Routine::Lgamma, Type::F32) => lane_function!(f32, |x, _| libm::lgamma(x.into()) as f32),
        (Routine::Lgamma, _) => lane_function!(f64, |x, _| libm::lgamma(x)),
        (Routine::Remainder, Type::F32) => lane_function!(f32, libm::fmodf),
        (Routine::Remainder, _) => lane_function!(f64, libm::fmod),
    }
}
