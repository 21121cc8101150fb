//! The shuffles of a scan in 256-bit registers.

use std::arch::x86_64::*;

use pulp::x86::V3;

use super::monoid::{Element, Monoid};
use super::vectors::Shuffles;

#[target_feature(enable = "avx2")]
#[inline]
fn opaque(mut vector: __m256i) -> __m256i {
    // SAFETY: there is no instruction.
    unsafe { std::arch::asm!("/* {0} */", inout(ymm_reg) vector, options(pure, nomem, nostack, preserves_flags)) };
    vector
}

impl Shuffles for V3 {
    type Vector = __m256i;

    #[inline(always)]
    fn opaque(self, vector: __m256i) -> __m256i {
        // SAFETY: the token shows that the CPU has AVX2.
        unsafe { opaque(vector) }
    }

    #[inline(always)]
    fn reversed<T>(self, vector: __m256i) -> __m256i {
        let words = if size_of::<T>() == 8 { [6, 7, 4, 5, 2, 3, 0, 1] } else { [7, 6, 5, 4, 3, 2, 1, 0_u32] };
        self.avx2._mm256_permutevar8x32_epi32(vector, bytemuck::cast(words))
    }

    #[inline(always)]
    fn last<T>(self, vector: __m256i) -> __m256i {
        let words = if size_of::<T>() == 8 { [6, 7, 6, 7, 6, 7, 6, 7] } else { [7_u32; 8] };
        self.avx2._mm256_permutevar8x32_epi32(vector, bytemuck::cast(words))
    }

    /// Each step adds the end of every lower half to its upper half, for halves that double in length.
    #[inline(always)]
    fn scan<T: Element, M: Monoid>(self, mut v: __m256i) -> __m256i {
        // SAFETY: the token shows that the CPU has AVX2.
        unsafe {
            if size_of::<T>() == 8 {
                v = _mm256_blend_epi32::<0xcc>(v, self.combine::<T, M>(_mm256_shuffle_epi32::<0x44>(v), v));
                _mm256_blend_epi32::<0xf0>(v, self.combine::<T, M>(_mm256_permute4x64_epi64::<0x55>(v), v))
            } else {
                v = _mm256_blend_epi32::<0xaa>(v, self.combine::<T, M>(_mm256_shuffle_epi32::<0xa0>(v), v));
                v = _mm256_blend_epi32::<0xcc>(v, self.combine::<T, M>(_mm256_shuffle_epi32::<0x55>(v), v));
                let ends = _mm256_shuffle_epi32::<0xff>(v);
                _mm256_blend_epi32::<0xf0>(v, self.combine::<T, M>(_mm256_permute2x128_si256::<0>(ends, ends), v))
            }
        }
    }
}
