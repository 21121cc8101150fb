//! Arithmetic on vectors of complex numbers of either precision.

use bytemuck::{Pod, cast};
use num_complex::Complex;
use pulp::Simd;
use rustfft::FftNum;

pub trait Float: FftNum + Pod {
    type Vector<S: Simd>: Pod;

    fn sum_and_difference<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> [Self::Vector<S>; 2];
    fn times<S: Simd>(simd: S, a: Self::Vector<S>, factor: Complex<Self>) -> Self::Vector<S>;
    fn scaled<S: Simd>(simd: S, a: Self::Vector<S>, factor: Self) -> Self::Vector<S>;
    /// `sum + a * factor`.
    fn add_scaled<S: Simd>(simd: S, sum: Self::Vector<S>, a: Self::Vector<S>, factor: Self) -> Self::Vector<S>;
    fn conjugate<S: Simd>(simd: S, a: Self::Vector<S>) -> Self::Vector<S>;
    fn times_minus_i<S: Simd>(simd: S, a: Self::Vector<S>) -> Self::Vector<S>;
}

macro_rules! impl_float {
    (
        $real:ty: $splat_real:ident, $mul_real:ident, $mul_add:ident;
        $vector:ident: $add:ident, $sub:ident, $mul:ident, $splat:ident, $conj:ident, $swap:ident
    ) => {
        impl Float for $real {
            type Vector<S: Simd> = S::$vector;

            #[inline(always)]
            fn sum_and_difference<S: Simd>(simd: S, a: S::$vector, b: S::$vector) -> [S::$vector; 2] {
                [simd.$add(a, b), simd.$sub(a, b)]
            }

            #[inline(always)]
            fn times<S: Simd>(simd: S, a: S::$vector, factor: Complex<$real>) -> S::$vector {
                simd.$mul(simd.$splat(factor), a)
            }

            #[inline(always)]
            fn scaled<S: Simd>(simd: S, a: S::$vector, factor: $real) -> S::$vector {
                cast(simd.$mul_real(cast(a), simd.$splat_real(factor)))
            }

            #[inline(always)]
            fn add_scaled<S: Simd>(simd: S, sum: S::$vector, a: S::$vector, factor: $real) -> S::$vector {
                cast(simd.$mul_add(cast(a), simd.$splat_real(factor), cast(sum)))
            }

            #[inline(always)]
            fn conjugate<S: Simd>(simd: S, a: S::$vector) -> S::$vector {
                simd.$conj(a)
            }

            #[inline(always)]
            fn times_minus_i<S: Simd>(simd: S, a: S::$vector) -> S::$vector {
                simd.$conj(simd.$swap(a))
            }
        }
    };
}
impl_float!(
    f32: splat_f32s, mul_f32s, mul_add_e_f32s;
    c32s: add_c32s, sub_c32s, mul_e_c32s, splat_c32s, conj_c32s, swap_re_im_c32s
);
impl_float!(
    f64: splat_f64s, mul_f64s, mul_add_e_f64s;
    c64s: add_c64s, sub_c64s, mul_e_c64s, splat_c64s, conj_c64s, swap_re_im_c64s
);
