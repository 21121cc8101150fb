//! The vectors of x86-64.

use std::arch::x86_64::*;
use std::mem::transmute;

use bytemuck::cast;
use pjrt_cpu_kernels_base::avx512::transposed;
use pjrt_cpu_kernels_base::intrinsics;

use super::{Arithmetic, Picks, Register, RegisterOf, Routine, Source, narrow_source};

intrinsics! {
    fn first_words_mask(count: usize) -> __m256i {
        _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))
    }

    // Sixteen bytes from each of two rows that are `step` apart in `rows`.
    fn load_halves(from: *const u8, rows: &[isize], step: usize) -> __m256 {
        _mm256_loadu2_m128(from.wrapping_offset(rows[step]).cast(), from.wrapping_offset(rows[0]).cast())
    }

    fn join(low: __m256, high: __m256) -> __m512 {
        _mm512_insertf32x8::<1>(_mm512_castps256_ps512(low), high)
    }

    fn join_transposed(low: [__m256; 4], high: [__m256; 4]) -> [__m512; 4] {
        [join(low[0], high[0]), join(low[1], high[1]), join(low[2], high[2]), join(low[3], high[3])]
    }

    fn fold_f32(wide: __m512) -> __m256 {
        _mm256_add_ps(_mm512_castps512_ps256(wide), _mm512_extractf32x8_ps::<1>(wide))
    }

    fn fold_f64(wide: __m512d) -> __m256d {
        _mm256_add_pd(_mm512_castpd512_pd256(wide), _mm512_extractf64x4_pd::<1>(wide))
    }
}

/// Transposes `N` lines of `N` words, with the requirements of [`Register::transpose_square`].
#[inline(always)]
unsafe fn transpose_lines<const N: usize>(from: *const u8, offsets: &[isize], to: *mut u8, step: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        let mut lines = [_mm512_setzero_si512(); N];
        for (index, line) in lines.iter_mut().enumerate() {
            *line = _mm512_loadu_si512(from.wrapping_offset(offsets[index]).cast());
        }
        for (index, &line) in transposed(lines).iter().enumerate() {
            _mm512_storeu_si512(to.add(index * step).cast(), line);
        }
    }
}

impl Register for __m256 {
    const LANES: usize = 8;

    intrinsics! {
        fn splat(from: *const u8) -> Self {
            _mm256_set1_ps(from.cast::<f32>().read())
        }

        fn load_first(from: *const u8, count: usize) -> Self {
            _mm256_maskload_ps(from.cast(), first_words_mask(count))
        }

        fn merge(self, from: *const u8, picks: &Picks) -> Self {
            let sources = _mm256_loadu_si256(picks.sources.as_ptr().cast());
            let loaded = Self::load_first(from, (u16::BITS - picks.read.leading_zeros()) as usize);
            _mm256_blendv_ps(_mm256_permutevar8x32_ps(loaded, sources), self, cast(sources))
        }

        // A masked store is slow on AMD's CPUs.
        fn store_first(self, to: *mut u8, count: usize) {
            if count == 8 {
                return self.store(to);
            }
            let (mut rest, mut to) = (_mm256_castps256_ps128(self), to.cast::<f32>());
            if count & 4 != 0 {
                _mm_storeu_ps(to, rest);
                (rest, to) = (_mm256_extractf128_ps::<1>(self), to.add(4));
            }
            if count & 2 != 0 {
                to.cast::<f64>().write_unaligned(_mm_cvtsd_f64(_mm_castps_pd(rest)));
                (rest, to) = (_mm_movehl_ps(rest, rest), to.add(2));
            }
            if count & 1 != 0 {
                _mm_store_ss(to, rest);
            }
        }

        fn load_transposed(from: *const u8, offsets: &[isize]) -> [Self; 4] {
            let (a, b) = (load_halves(from, offsets, 4), load_halves(from, &offsets[1..], 4));
            let (c, d) = (load_halves(from, &offsets[2..], 4), load_halves(from, &offsets[3..], 4));
            let (ab01, ab23) = (_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
            let (cd01, cd23) = (_mm256_unpacklo_ps(c, d), _mm256_unpackhi_ps(c, d));
            [
                _mm256_shuffle_ps::<0x44>(ab01, cd01),
                _mm256_shuffle_ps::<0xee>(ab01, cd01),
                _mm256_shuffle_ps::<0x44>(ab23, cd23),
                _mm256_shuffle_ps::<0xee>(ab23, cd23),
            ]
        }
    }
}

impl Register for __m256d {
    const LANES: usize = 4;

    intrinsics! {
        fn splat(from: *const u8) -> Self {
            _mm256_set1_pd(from.cast::<f64>().read())
        }

        fn load_first(from: *const u8, count: usize) -> Self {
            cast(__m256::load_first(from, 2 * count))
        }

        fn merge(self, from: *const u8, picks: &Picks) -> Self {
            cast(_mm256_castpd_ps(self).merge(from, picks))
        }

        fn store_first(self, to: *mut u8, count: usize) {
            _mm256_castpd_ps(self).store_first(to, 2 * count)
        }

        fn load_transposed(from: *const u8, offsets: &[isize]) -> [Self; 4] {
            let later = from.wrapping_add(16);
            let [a, b]: [Self; 2] = cast([load_halves(from, offsets, 2), load_halves(from, &offsets[1..], 2)]);
            let [c, d]: [Self; 2] = cast([load_halves(later, offsets, 2), load_halves(later, &offsets[1..], 2)]);
            [_mm256_unpacklo_pd(a, b), _mm256_unpackhi_pd(a, b), _mm256_unpacklo_pd(c, d), _mm256_unpackhi_pd(c, d)]
        }
    }
}

macro_rules! wide_register {
    ($register:ty, $half:ty, $splat:ident, $load:ident, $store:ident) => {
        impl Register for $register {
            const LANES: usize = 2 * <$half>::LANES;

            intrinsics! {
                fn splat(from: *const u8) -> Self {
                    $splat(std::ptr::read(from.cast()))
                }

                fn load_first(from: *const u8, count: usize) -> Self {
                    $load(((1u32 << count) - 1) as _, from.cast())
                }

                fn load_bytes(from: *const u8, bytes: usize) -> Self {
                    cast(_mm512_maskz_loadu_epi8(u64::MAX >> (64 - bytes), from.cast()))
                }

                fn store_first(self, to: *mut u8, count: usize) {
                    $store(to.cast(), ((1u32 << count) - 1) as _, self)
                }

                fn transpose_square(from: *const u8, offsets: &[isize], to: *mut u8, step: usize) {
                    transpose_lines::<{ Self::LANES }>(from, offsets, to, step)
                }

                fn merge(self, from: *const u8, picks: &Picks) -> Self {
                    let loaded = _mm512_maskz_loadu_ps(picks.read, from.cast());
                    cast(_mm512_mask_permutexvar_ps(cast(self), picks.written, cast(picks.sources), loaded))
                }

                fn load_transposed(from: *const u8, offsets: &[isize]) -> [Self; 4] {
                    let low = <$half>::load_transposed(from, offsets);
                    let high = <$half>::load_transposed(from, &offsets[<$half>::LANES..]);
                    cast(join_transposed(cast(low), cast(high)))
                }
            }
        }
    };
}
wide_register!(__m512, __m256, _mm512_set1_ps, _mm512_maskz_loadu_ps, _mm512_mask_storeu_ps);
wide_register!(__m512d, __m256d, _mm512_set1_pd, _mm512_maskz_loadu_pd, _mm512_mask_storeu_pd);

macro_rules! arithmetic {
    (
        $(#[$doc:meta])* $name:ident: $scalar:ty, $register:ty, $features:literal, $add:ident,
        |$sum:ident, $a:ident, $b:ident| $add_product:expr $(, $($extra:tt)*)?
    ) => {
        $(#[$doc])*
        pub struct $name;

        impl Arithmetic for $name {
            type Scalar = $scalar;
            type Register = $register;
            // AVX-512 has twice as many registers.
            const TILE_VECTORS: usize = size_of::<$register>() / 16;

            #[target_feature(enable = "avx2,fma,f16c")]
            #[target_feature(enable = $features)]
            unsafe fn call<R: Routine>(args: &R::Args) {
                // SAFETY: the caller's promise.
                unsafe { R::run(args) }
            }

            intrinsics! {
                fn add(a: $register, b: $register) -> $register {
                    cast($add(cast(a), cast(b)))
                }

                fn add_product(sum: $register, a: $register, b: $register) -> $register {
                    let ($sum, $a, $b) = (cast(sum), cast(a), cast(b));
                    cast($add_product)
                }

                $($($extra)*)?
            }
        }
    };
}

arithmetic!(
    Avx2F32: f32, __m256, "avx2", _mm256_add_ps, |sum, a, b| _mm256_fmadd_ps(a, b, sum),
    fn rectify(sums: __m256, ceiling: __m256) -> __m256 {
        _mm256_min_ps(ceiling, _mm256_add_ps(_mm256_max_ps(_mm256_setzero_ps(), sums), _mm256_setzero_ps()))
    }
    fn totals([a, b, c, d]: [__m256; 4]) -> [f32; 4] {
        let halves = _mm256_hadd_ps(_mm256_hadd_ps(a, b), _mm256_hadd_ps(c, d));
        cast(_mm_add_ps(_mm256_castps256_ps128(halves), _mm256_extractf128_ps::<1>(halves)))
    }
);
arithmetic!(
    Avx2F64: f64, __m256d, "avx2", _mm256_add_pd, |sum, a, b| _mm256_fmadd_pd(a, b, sum),
    fn totals([a, b, c, d]: [__m256d; 4]) -> [f64; 4] {
        let (ab, cd) = (_mm256_hadd_pd(a, b), _mm256_hadd_pd(c, d));
        cast(_mm256_add_pd(_mm256_blend_pd::<0b1100>(ab, cd), _mm256_permute2f128_pd::<0x21>(ab, cd)))
    }
);
arithmetic!(
    Avx2I32: i32, __m256, "avx2", _mm256_add_epi32, |sum, a, b| _mm256_add_epi32(sum, _mm256_mullo_epi32(a, b))
);
arithmetic!(
    /// An operand's word is two `i16`, and a product is the sum of two.
    Avx2Pairs: i32, __m256, "avx2", _mm256_add_epi32, |sum, a, b| _mm256_add_epi32(sum, _mm256_madd_epi16(a, b))
);
arithmetic!(
    Avx512F32: f32, __m512, "avx512f,avx512dq,avx512bw,avx512vl", _mm512_add_ps,
    |sum, a, b| _mm512_fmadd_ps(a, b, sum),
    fn rectify(sums: __m512, ceiling: __m512) -> __m512 {
        _mm512_min_ps(ceiling, _mm512_add_ps(_mm512_max_ps(_mm512_setzero_ps(), sums), _mm512_setzero_ps()))
    }
    fn totals([a, b, c, d]: [__m512; 4]) -> [f32; 4] {
        Avx2F32::totals([fold_f32(a), fold_f32(b), fold_f32(c), fold_f32(d)])
    }
);
arithmetic!(
    Avx512F64: f64, __m512d, "avx512f,avx512dq,avx512bw,avx512vl", _mm512_add_pd,
    |sum, a, b| _mm512_fmadd_pd(a, b, sum),
    fn totals([a, b, c, d]: [__m512d; 4]) -> [f64; 4] {
        Avx2F64::totals([fold_f64(a), fold_f64(b), fold_f64(c), fold_f64(d)])
    }
);
arithmetic!(
    Avx512I32: i32, __m512, "avx512f,avx512dq,avx512bw,avx512vl", _mm512_add_epi32,
    |sum, a, b| _mm512_add_epi32(sum, _mm512_mullo_epi32(a, b))
);
arithmetic!(
    /// As [`Avx2Pairs`].
    Avx512Pairs: i32, __m512, "avx512f,avx512dq,avx512bw,avx512vl", _mm512_add_epi32,
    |sum, a, b| _mm512_add_epi32(sum, _mm512_madd_epi16(a, b))
);
arithmetic!(
    /// A left word is four `u8` and a right word four `i8`. A product is the sum of four.
    Avx512Quads: i32, __m512, "avx512f,avx512dq,avx512bw,avx512vl,avx512vnni", _mm512_add_epi32,
    |sum, a, b| _mm512_dpbusd_epi32(sum, a, b)
);
arithmetic!(
    /// An operand's word is two `bf16`. The instruction takes subnormal operands and sums for zero.
    Avx512Bf16Pairs: f32, __m512, "avx512f,avx512dq,avx512bw,avx512vl,avx512bf16", _mm512_add_ps,
    |sum, a, b| _mm512_dpbf16_ps(sum, transmute::<__m512, __m512bh>(a), transmute::<__m512, __m512bh>(b))
);

/// As [`Avx2Pairs`], in the registers of the portable kernels.
pub struct Sse2Pairs;

impl Arithmetic for Sse2Pairs {
    type Scalar = i32;
    type Register = [f32; 4];
    const TILE_VECTORS: usize = 2;

    unsafe fn call<R: Routine>(args: &R::Args) {
        // SAFETY: the caller's promise.
        unsafe { R::run(args) }
    }

    intrinsics! {
        fn add(a: [f32; 4], b: [f32; 4]) -> [f32; 4] {
            cast(_mm_add_epi32(cast(a), cast(b)))
        }

        fn add_product(sum: [f32; 4], a: [f32; 4], b: [f32; 4]) -> [f32; 4] {
            cast(_mm_add_epi32(cast(sum), _mm_madd_epi16(cast(a), cast(b))))
        }
    }
}

narrow_source!(Avx2Bf16: 2 bytes to Avx2F32, |raw| _mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(raw)));
narrow_source!(Avx2F16: 2 bytes to Avx2F32, |raw| _mm256_cvtph_ps(raw));
narrow_source!(Avx2I8: 1 bytes to Avx2I32, |raw| _mm256_cvtepi8_epi32(_mm_cvtsi64_si128(raw)));
narrow_source!(Avx512Bf16: 2 bytes to Avx512F32, |raw| _mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(raw)));
narrow_source!(Avx512F16: 2 bytes to Avx512F32, |raw| _mm512_cvtph_ps(raw));
narrow_source!(Avx512I8: 1 bytes to Avx512I32, |raw| _mm512_cvtepi8_epi32(raw));
narrow_source!(Avx2I8ToF32: 1 bytes to Avx2F32, |raw| _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(raw))));
narrow_source!(Avx512I8ToF32: 1 bytes to Avx512F32, |raw| _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(raw)));

/// Makes pairs from two rows of `bf16` as it reads them.
pub struct Avx512Bf16Rows;

impl Source for Avx512Bf16Rows {
    type Math = Avx512Bf16Pairs;
    const SIZE: usize = 2;
    const PAIRS_ROWS: bool = true;

    intrinsics! {
        fn load(from: *const u8) -> __m512 {
            cast(_mm512_zextsi256_si512(_mm256_loadu_si256(from.cast())))
        }

        fn pair(first: __m512, second: __m512) -> __m512 {
            // Lane `i` takes half-word `i` of the first, and `i` of the second, whose numbers start at 32.
            let lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
            let picks = _mm512_add_epi32(_mm512_mullo_epi32(lanes, _mm512_set1_epi32(0x1_0001)), _mm512_set1_epi32(32 << 16));
            cast(_mm512_permutex2var_epi16(cast(first), picks, cast(second)))
        }
    }
}
