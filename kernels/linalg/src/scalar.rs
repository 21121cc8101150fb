//! The four element types, one at a time and in vectors.

use std::ops::{Add, Mul, Neg, Sub};

use bytemuck::Pod;
use num_complex::Complex;
use num_traits::Float;
use pulp::Simd;

pub(crate) trait Scalar:
    Pod + Send + Sync + PartialEq + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Neg<Output = Self>
{
    type Real: Real;
    type Vector<S: Simd>: Pod;

    const IS_COMPLEX: bool = size_of::<Self>() > size_of::<Self::Real>();
    const ZERO: Self;
    const ONE: Self;

    /// A real type drops `im`.
    fn new(re: Self::Real, im: Self::Real) -> Self;
    fn re(self) -> Self::Real;
    fn im(self) -> Self::Real;

    fn splat<S: Simd>(self, simd: S) -> Self::Vector<S>;
    fn vector_sub<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    fn vector_mul<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    /// `a · b + c`
    fn vector_mul_add<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>, c: Self::Vector<S>) -> Self::Vector<S>;
    /// `conj(a) · b + c`
    fn vector_dot<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>, c: Self::Vector<S>) -> Self::Vector<S>;
    fn vector_sum<S: Simd>(simd: S, a: Self::Vector<S>) -> Self;

    #[inline(always)]
    fn from_real(re: Self::Real) -> Self {
        Self::new(re, Self::Real::ZERO)
    }

    #[inline(always)]
    fn not_a_number() -> Self {
        Self::new(Float::nan(), Float::nan())
    }

    #[inline(always)]
    fn conj(self) -> Self {
        Self::new(self.re(), -self.im())
    }

    #[inline(always)]
    fn conj_if(self, conjugate: bool) -> Self {
        if conjugate { self.conj() } else { self }
    }

    #[inline(always)]
    fn scale(self, factor: Self::Real) -> Self {
        Self::new(self.re() * factor, self.im() * factor)
    }

    /// `|re| + |im|`, by which LAPACK picks pivots.
    #[inline(always)]
    fn magnitude(self) -> Self::Real {
        if Self::IS_COMPLEX { self.re().abs() + self.im().abs() } else { self.re().abs() }
    }

    /// Division that does not overflow on the way, by Smith's method.
    #[inline(always)]
    fn over(self, divisor: Self) -> Self {
        let (a, b, c, d) = (self.re(), self.im(), divisor.re(), divisor.im());
        if !Self::IS_COMPLEX || d == Self::Real::ZERO {
            return Self::new(a / c, b / c);
        }
        let (a, b, c, d) = if c.abs() >= d.abs() { (a, b, c, d) } else { (b, -a, d, -c) };
        let ratio = d / c;
        Self::new((a + b * ratio) / (c + d * ratio), (b - a * ratio) / (c + d * ratio))
    }
}

pub(crate) trait Real: Scalar<Real = Self> + Float + Into<f64> {
    fn from_f64(value: f64) -> Self;
}

macro_rules! vector_operations {
    ($vector:ident, $splat:ident, $sub:ident, $mul:ident, $mul_add:ident, $dot:ident, $sum:ident) => {
        type Vector<S: Simd> = S::$vector;

        #[inline(always)]
        fn splat<S: Simd>(self, simd: S) -> S::$vector {
            simd.$splat(self)
        }

        #[inline(always)]
        fn vector_sum<S: Simd>(simd: S, a: S::$vector) -> Self {
            simd.$sum(a)
        }

        vector_operations!(@ $vector, vector_sub = $sub(a, b));
        vector_operations!(@ $vector, vector_mul = $mul(a, b));
        vector_operations!(@ $vector, vector_mul_add = $mul_add(a, b, c));
        vector_operations!(@ $vector, vector_dot = $dot(a, b, c));
    };
    (@ $vector:ident, $name:ident = $method:ident($($argument:ident),*)) => {
        #[inline(always)]
        fn $name<S: Simd>(simd: S, $($argument: S::$vector),*) -> S::$vector {
            simd.$method($($argument),*)
        }
    };
}

macro_rules! impl_scalars {
    ($real:ty, [$($real_operations:ident),*], [$($complex_operations:ident),*]) => {
        impl Real for $real {
            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as Self
            }
        }

        impl_scalars!(@ $real, $real, [0.0, 1.0], |re, _im| re, |x| (x, 0.0), [$($real_operations),*]);
        impl_scalars!(
            @ Complex<$real>, $real, [Complex::new(0.0, 0.0), Complex::new(1.0, 0.0)],
            |re, im| Complex { re, im }, |z| (z.re, z.im), [$($complex_operations),*]
        );
    };
    (
        @ $type:ty, $real:ty, [$zero:expr, $one:expr],
        |$re:ident, $im:ident| $new:expr, |$value:ident| $parts:expr, [$($operations:ident),*]
    ) => {
        impl Scalar for $type {
            type Real = $real;

            const ZERO: Self = $zero;
            const ONE: Self = $one;

            #[inline(always)]
            fn new($re: $real, $im: $real) -> Self {
                $new
            }

            #[inline(always)]
            fn re(self) -> $real {
                let $value = self;
                $parts.0
            }

            #[inline(always)]
            fn im(self) -> $real {
                let $value = self;
                $parts.1
            }

            vector_operations!($($operations),*);
        }
    };
}

impl_scalars!(
    f32,
    [f32s, splat_f32s, sub_f32s, mul_f32s, mul_add_e_f32s, mul_add_e_f32s, reduce_sum_f32s],
    [c32s, splat_c32s, sub_c32s, mul_e_c32s, mul_add_e_c32s, conj_mul_add_e_c32s, reduce_sum_c32s]
);
impl_scalars!(
    f64,
    [f64s, splat_f64s, sub_f64s, mul_f64s, mul_add_e_f64s, mul_add_e_f64s, reduce_sum_f64s],
    [c64s, splat_c64s, sub_c64s, mul_e_c64s, mul_add_e_c64s, conj_mul_add_e_c64s, reduce_sum_c64s]
);

/// The number of `T` in a vector.
#[inline(always)]
pub(crate) const fn lanes<T: Scalar, S: Simd>() -> usize {
    size_of::<T::Vector<S>>() / size_of::<T>()
}

/// The whole vectors at the start of a slice, and the rest.
#[inline(always)]
pub(crate) fn vectors<T: Scalar, S: Simd>(slice: &[T]) -> (&[T::Vector<S>], &[T]) {
    let (head, tail) = slice.split_at(slice.len() - slice.len() % lanes::<T, S>());
    (bytemuck::cast_slice(head), tail)
}

#[inline(always)]
pub(crate) fn vectors_mut<T: Scalar, S: Simd>(slice: &mut [T]) -> (&mut [T::Vector<S>], &mut [T]) {
    let (head, tail) = slice.split_at_mut(slice.len() - slice.len() % lanes::<T, S>());
    (bytemuck::cast_slice_mut(head), tail)
}

/// Defines a function whose body is compiled for each instruction set. Callers pass an `Isa` in place of `simd`.
macro_rules! dispatched {
    (
        $(#[$doc:meta])*
        $visibility:vis fn $name:ident<$t:ident: $bound:ident, $s:ident>($simd:ident $(, $argument:ident: $type:ty)* $(,)?)
        -> $output:ty $body:block
    ) => {
        $(#[$doc])*
        #[inline(never)]
        $visibility fn $name<'a, $t: $bound>(isa: pjrt_cpu_kernels_base::Isa $(, $argument: $type)*) -> $output {
            struct Arguments<'a, $t: $bound>(($($type,)*), std::marker::PhantomData<&'a $t>);

            impl<'a, $t: $bound> pulp::WithSimd for Arguments<'a, $t> {
                type Output = $output;

                #[inline(always)]
                fn with_simd<$s: pulp::Simd>(self, $simd: $s) -> $output {
                    let ($($argument,)*) = self.0;
                    $body
                }
            }

            isa.dispatch(Arguments::<'a, $t>(($($argument,)*), std::marker::PhantomData))
        }
    };
}
pub(crate) use dispatched;
