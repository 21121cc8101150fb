//! The operations of a sort in the vectors of AVX2 and AVX-512.

use std::arch::x86_64::*;

use bytemuck::cast;
use pjrt_cpu_kernels_base::intrinsics;

use super::vector::{KeyVectors, partition_order};

macro_rules! avx512 {
    (
        $name:ident: [$key:ty; $len:literal], $splat:ident, $load:ident, $store:ident, $min:ident, $max:ident,
        $permute:ident, $permute_two:ident, $blend:ident, $greater:ident, $compress:ident, $numbers:expr
    ) => {
        pub(super) struct $name;

        impl KeyVectors for $name {
            type Key = $key;
            type Vector = __m512i;
            const LEN: usize = $len;

            #[target_feature(enable = "avx512f,avx512dq,avx512bw,avx512vl,bmi2,popcnt")]
            #[inline(never)]
            unsafe fn enabled<R>(work: impl FnOnce() -> R) -> R {
                work()
            }

            intrinsics! {
                fn load_first(from: *const $key, count: usize) -> __m512i {
                    $load($splat(-1), _bzhi_u32(!0, count as u32) as _, from.cast())
                }

                fn store_first(keys: __m512i, to: *mut $key, count: usize) {
                    $store(to.cast(), _bzhi_u32(!0, count as u32) as _, keys)
                }

                fn min_max(a: __m512i, b: __m512i) -> [__m512i; 2] {
                    [$min(a, b), $max(a, b)]
                }

                fn exchange(keys: __m512i, flip: usize) -> __m512i {
                    $permute(_mm512_xor_si512(cast::<[$key; $len], _>($numbers), $splat(flip as _)), keys)
                }

                fn blend(a: __m512i, b: __m512i, bit: usize) -> __m512i {
                    $blend([0xaaaa, 0xcccc, 0xf0f0, 0xff00u16][bit.ilog2() as usize] as _, a, b)
                }

                fn interleave(a: __m512i, b: __m512i) -> [__m512i; 2] {
                    const ORDER: [$key; 2 * $len] = {
                        let (mut order, mut lane) = ([0; 2 * $len], 0);
                        while lane < 2 * $len {
                            order[lane] = (lane / 2 + lane % 2 * $len) as $key;
                            lane += 1;
                        }
                        order
                    };
                    let [low, high]: [__m512i; 2] = cast(ORDER);
                    [$permute_two(a, low, b), $permute_two(a, high, b)]
                }

                fn partition(keys: __m512i, pivot: $key, low: *mut $key, high: *mut $key) -> usize {
                    let above = $greater(keys, $splat(pivot as _));
                    let count = above.count_ones() as usize;
                    _mm512_storeu_si512(low.cast(), $compress(keys, !above, keys));
                    Self::store_first($compress(keys, above, keys), high.sub(count), count);
                    count
                }
            }
        }
    };
}

avx512!(
    Avx512Words: [u32; 16], _mm512_set1_epi32, _mm512_mask_loadu_epi32, _mm512_mask_storeu_epi32, _mm512_min_epu32,
    _mm512_max_epu32, _mm512_permutexvar_epi32, _mm512_permutex2var_epi32, _mm512_mask_blend_epi32,
    _mm512_cmpgt_epu32_mask, _mm512_mask_compress_epi32, [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]
);
avx512!(
    Avx512Pairs: [u64; 8], _mm512_set1_epi64, _mm512_mask_loadu_epi64, _mm512_mask_storeu_epi64, _mm512_min_epu64,
    _mm512_max_epu64, _mm512_permutexvar_epi64, _mm512_permutex2var_epi64, _mm512_mask_blend_epi64,
    _mm512_cmpgt_epu64_mask, _mm512_mask_compress_epi64, [0, 1, 2, 3, 4, 5, 6, 7]
);

/// For each mask of the lanes that go right, the order of the lanes that puts those last.
static ORDERS: [[u8; 8]; 256] = {
    let (mut orders, mut mask) = ([[0; 8]; 256], 0);
    while mask < 256 {
        orders[mask] = partition_order(mask);
        mask += 1;
    }
    orders
};

pub(super) struct Avx2Words;

impl Avx2Words {
    intrinsics! {
        fn numbers() -> __m256i {
            _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)
        }

        fn first(count: usize) -> __m256i {
            _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), Self::numbers())
        }
    }
}

impl KeyVectors for Avx2Words {
    type Key = u32;
    type Vector = __m256i;
    const LEN: usize = 8;

    #[target_feature(enable = "avx2,popcnt")]
    #[inline(never)]
    unsafe fn enabled<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    intrinsics! {
        fn load_first(from: *const u32, count: usize) -> __m256i {
            let padding = _mm256_xor_si256(Self::first(count), _mm256_set1_epi32(-1));
            _mm256_or_si256(_mm256_maskload_epi32(from.cast(), Self::first(count)), padding)
        }

        // A masked store is slow on AMD's CPUs.
        fn store_first(keys: __m256i, to: *mut u32, count: usize) {
            if count == 8 {
                _mm256_storeu_si256(to.cast(), keys);
            } else if count > 0 {
                _mm256_maskstore_epi32(to.cast(), Self::first(count), keys);
            }
        }

        fn min_max(a: __m256i, b: __m256i) -> [__m256i; 2] {
            [_mm256_min_epu32(a, b), _mm256_max_epu32(a, b)]
        }

        fn exchange(keys: __m256i, flip: usize) -> __m256i {
            _mm256_permutevar8x32_epi32(keys, _mm256_xor_si256(Self::numbers(), _mm256_set1_epi32(flip as i32)))
        }

        fn blend(a: __m256i, b: __m256i, bit: usize) -> __m256i {
            match bit {
                1 => _mm256_blend_epi32::<0xaa>(a, b),
                2 => _mm256_blend_epi32::<0xcc>(a, b),
                _ => _mm256_blend_epi32::<0xf0>(a, b),
            }
        }

        fn interleave(a: __m256i, b: __m256i) -> [__m256i; 2] {
            let (low, high) = (_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
            [_mm256_permute2x128_si256::<0x20>(low, high), _mm256_permute2x128_si256::<0x31>(low, high)]
        }

        fn partition(keys: __m256i, pivot: u32, low: *mut u32, high: *mut u32) -> usize {
            let signed = _mm256_xor_si256(keys, _mm256_set1_epi32(i32::MIN));
            let above = _mm256_cmpgt_epi32(signed, _mm256_set1_epi32(pivot as i32 ^ i32::MIN));
            let mask = _mm256_movemask_ps(_mm256_castsi256_ps(above)) as u8;
            let order = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(cast(ORDERS[usize::from(mask)])));
            let arranged = _mm256_permutevar8x32_epi32(keys, order);
            _mm256_storeu_si256(low.cast(), arranged);
            _mm256_storeu_si256(high.sub(8).cast(), arranged);
            mask.count_ones() as usize
        }
    }
}
