//! AArch64's 128-bit vectors.

use std::arch::aarch64::*;
use std::arch::asm;

use bytemuck::cast;
use pjrt_cpu_kernels_base::{as_factor, intrinsics};

use super::{Arithmetic, Register, RegisterOf, Routine, Source, narrow_source};

impl Register for float32x4_t {
    const LANES: usize = 4;

    intrinsics! {
        fn splat(from: *const u8) -> Self {
            vdupq_n_f32(as_factor(from.cast::<f32>().read()))
        }

        fn load_transposed(from: *const u8, offsets: &[isize]) -> [Self; 4] {
            let [a, b, c, d] = [0, 1, 2, 3].map(|row| Self::load(from.wrapping_offset(offsets[row])));
            let (ac01, ac23, bd01, bd23) = (vzip1q_f32(a, c), vzip2q_f32(a, c), vzip1q_f32(b, d), vzip2q_f32(b, d));
            [vzip1q_f32(ac01, bd01), vzip2q_f32(ac01, bd01), vzip1q_f32(ac23, bd23), vzip2q_f32(ac23, bd23)]
        }
    }
}

impl Register for float64x2_t {
    const LANES: usize = 2;

    intrinsics! {
        fn splat(from: *const u8) -> Self {
            vdupq_n_f64(as_factor(from.cast::<f64>().read()))
        }

        fn load_transposed(from: *const u8, offsets: &[isize]) -> [Self; 4] {
            let [[a01, a23], [b01, b23]] =
                [0, 1].map(|row| from.wrapping_offset(offsets[row]).cast::<[Self; 2]>().read_unaligned());
            [vzip1q_f64(a01, b01), vzip2q_f64(a01, b01), vzip1q_f64(a23, b23), vzip2q_f64(a23, b23)]
        }
    }
}

macro_rules! arithmetic {
    (
        $(#[$doc:meta])* $name:ident: $scalar:ty, $register:ty, $features:literal, $add:ident,
        |$sum:ident, $a:ident, $b:ident| $add_product:expr, $($extra:tt)*
    ) => {
        $(#[$doc])*
        pub struct $name;

        impl Arithmetic for $name {
            type Scalar = $scalar;
            type Register = $register;
            const TILE_VECTORS: usize = 4;

            #[target_feature(enable = $features)]
            unsafe fn call<R: Routine>(args: &R::Args) {
                // SAFETY: the caller's promise.
                unsafe { R::run(args) }
            }

            intrinsics! {
                fn add(a: $register, b: $register) -> $register {
                    cast($add(cast(a), cast(b)))
                }

                fn add_product($sum: $register, $a: $register, $b: $register) -> $register {
                    $add_product
                }

                $($extra)*
            }
        }
    };
}

arithmetic!(
    NeonF32: f32, float32x4_t, "neon", vaddq_f32, |sum, a, b| vfmaq_f32(sum, a, b),
    fn totals([a, b, c, d]: [float32x4_t; 4]) -> [f32; 4] {
        cast(vpaddq_f32(vpaddq_f32(a, b), vpaddq_f32(c, d)))
    }
    fn rectify(sums: float32x4_t, ceiling: float32x4_t) -> float32x4_t {
        vminq_f32(vmaxq_f32(sums, vdupq_n_f32(0.0)), ceiling)
    }
);
arithmetic!(
    NeonF64: f64, float64x2_t, "neon", vaddq_f64, |sum, a, b| vfmaq_f64(sum, a, b),
    fn totals([a, b, c, d]: [float64x2_t; 4]) -> [f64; 4] {
        cast([vpaddq_f64(a, b), vpaddq_f64(c, d)])
    }
);
arithmetic!(NeonI32: i32, float32x4_t, "neon", vaddq_s32, |sum, a, b| cast(vmlaq_s32(cast(sum), cast(a), cast(b))),);

/// An operand's word is four bytes, and a product is the sum of four. The instruction reads only the first lane of
/// the left operand. It is written out, for Rust's intrinsics are not stable.
macro_rules! quads {
    ($(#[$doc:meta])* $name:ident: $instruction:literal, $feature:literal) => {
        arithmetic!(
            $(#[$doc])* $name: i32, float32x4_t, $feature, vaddq_s32,
            |sum, a, b| {
                #[target_feature(enable = $feature)]
                #[inline]
                fn multiply(mut sum: float32x4_t, a: f32, b: float32x4_t) -> float32x4_t {
                    // SAFETY: the function has the instruction, which touches only these registers.
                    unsafe {
                        asm!(
                            concat!($instruction, " {:v}.4s, {:v}.16b, {:v}.4b[0]"),
                            inout(vreg) sum, in(vreg) b, in(vreg) a,
                            options(pure, nomem, nostack, preserves_flags)
                        );
                    }
                    sum
                }
                multiply(sum, vgetq_lane_f32::<0>(a), b)
            },
        );
    };
}
quads!(
    /// `i8` on both sides.
    NeonSignedQuads: "sdot", "dotprod"
);
quads!(
    /// `u8` on both sides.
    NeonUnsignedQuads: "udot", "dotprod"
);
quads!(
    /// `u8` on the left and `i8` on the right.
    NeonMixedQuads: "sudot", "i8mm"
);

intrinsics! {
    fn widen_bytes(bytes: u32) -> int32x4_t {
        vmovl_s16(vget_low_s16(vmovl_s8(vcreate_s8(bytes.into()))))
    }

    // Every AArch64 CPU has the instruction, but Rust's intrinsic is not stable.
    fn widen_halves(halves: uint16x4_t) -> float32x4_t {
        let floats;
        asm!("fcvtl {:v}.4s, {:v}.4h", lateout(vreg) floats, in(vreg) halves, options(pure, nomem, nostack, preserves_flags));
        floats
    }
}

narrow_source!(NeonBf16: 2 bytes to NeonF32, |raw| vshll_n_u16::<16>(raw));
narrow_source!(NeonF16: 2 bytes to NeonF32, |raw| widen_halves(raw));
narrow_source!(NeonI8: 1 bytes to NeonI32, |raw| widen_bytes(raw));
narrow_source!(NeonI8ToF32: 1 bytes to NeonF32, |raw| vcvtq_f32_s32(widen_bytes(raw)));
