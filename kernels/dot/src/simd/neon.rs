//! AArch64's 128-bit vectors.

use std::arch::aarch64::*;

use super::{Arithmetic, Register, Routine};

macro_rules! neon {
    ($name:ident: [$scalar:ty; $lanes:literal] in $register:ty, $splat:ident, $add:ident, $fma:ident, $sum:ident) => {
        pub struct $name;

        impl Register for $register {
            const LANES: usize = $lanes;

            #[inline(always)]
            unsafe fn splat(from: *const u8) -> Self {
                // SAFETY: the caller's promise.
                unsafe { $splat(from.cast()) }
            }
        }

        impl Arithmetic for $name {
            type Scalar = $scalar;
            type Register = $register;
            const TILE_VECTORS: usize = 4;

            unsafe fn call<R: Routine>(args: &R::Args) {
                // SAFETY: the caller's promise.
                unsafe { R::run(args) }
            }

            #[inline(always)]
            unsafe fn add(a: $register, b: $register) -> $register {
                // SAFETY: every AArch64 CPU has Neon.
                unsafe { $add(a, b) }
            }

            #[inline(always)]
            unsafe fn add_product(sum: $register, a: $register, b: $register) -> $register {
                // SAFETY: every AArch64 CPU has Neon.
                unsafe { $fma(sum, a, b) }
            }

            #[inline(always)]
            unsafe fn totals([a, b, c, d]: [$register; 4]) -> [$scalar; 4] {
                // SAFETY: every AArch64 CPU has Neon.
                unsafe { [$sum(a), $sum(b), $sum(c), $sum(d)] }
            }
        }
    };
}

neon!(NeonF32: [f32; 4] in float32x4_t, vld1q_dup_f32, vaddq_f32, vfmaq_f32, vaddvq_f32);
neon!(NeonF64: [f64; 2] in float64x2_t, vld1q_dup_f64, vaddq_f64, vfmaq_f64, vaddvq_f64);
