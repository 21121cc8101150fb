//! The operations of a sort in 128-bit vectors: Neon's, or those of SSE4.1.

#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::{uint32x4_t as Vector, *};
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{__m128i as Vector, *};

use bytemuck::cast;
use pjrt_cpu_kernels_base::intrinsics;

use super::vector::{KeyVectors, partition_order};

/// For each mask of the lanes that go right, the order of the bytes that puts those last, and how many they are.
static ORDERS: [([u8; 16], u8); 16] = {
    let (mut orders, mut index) = ([([0; 16], 0); 16], 0);
    while index < 16 * 16 {
        let (mask, byte) = (index / 16, index % 16);
        orders[mask].0[byte] = 4 * partition_order::<4>(mask)[byte / 4] + byte as u8 % 4;
        orders[mask].1 = mask.count_ones() as u8;
        index += 1;
    }
    orders
};

pub(super) struct NarrowWords;

impl NarrowWords {
    pub(super) fn is_available() -> bool {
        #[cfg(target_arch = "x86_64")]
        return is_x86_feature_detected!("sse4.1");
        #[cfg(target_arch = "aarch64")]
        true
    }
}

#[cfg(target_arch = "aarch64")]
intrinsics! {
    fn min_max(a: Vector, b: Vector) -> [Vector; 2] {
        [vminq_u32(a, b), vmaxq_u32(a, b)]
    }

    fn interleave(a: Vector, b: Vector) -> [Vector; 2] {
        [vzip1q_u32(a, b), vzip2q_u32(a, b)]
    }

    fn choose(mask: [u32; 4], on_true: Vector, on_false: Vector) -> Vector {
        vbslq_u32(cast(mask), on_true, on_false)
    }

    fn arrange(keys: Vector, bytes: [u8; 16]) -> Vector {
        cast(vqtbl1q_u8(cast(keys), cast(bytes)))
    }

    fn lanes_above(keys: Vector, pivot: u32) -> usize {
        vaddvq_u32(vandq_u32(vcgtq_u32(keys, vdupq_n_u32(pivot)), cast([1_u32, 2, 4, 8]))) as usize
    }
}

#[cfg(target_arch = "x86_64")]
intrinsics! {
    fn min_max(a: Vector, b: Vector) -> [Vector; 2] {
        [_mm_min_epu32(a, b), _mm_max_epu32(a, b)]
    }

    fn interleave(a: Vector, b: Vector) -> [Vector; 2] {
        [_mm_unpacklo_epi32(a, b), _mm_unpackhi_epi32(a, b)]
    }

    fn choose(mask: [u32; 4], on_true: Vector, on_false: Vector) -> Vector {
        _mm_blendv_epi8(on_false, on_true, cast(mask))
    }

    fn arrange(keys: Vector, bytes: [u8; 16]) -> Vector {
        _mm_shuffle_epi8(keys, cast(bytes))
    }

    fn lanes_above(keys: Vector, pivot: u32) -> usize {
        let signed = _mm_xor_si128(keys, _mm_set1_epi32(i32::MIN));
        _mm_movemask_ps(cast(_mm_cmpgt_epi32(signed, _mm_set1_epi32(pivot as i32 ^ i32::MIN)))) as usize
    }
}

impl KeyVectors for NarrowWords {
    type Key = u32;
    type Vector = Vector;
    const LEN: usize = 4;

    #[cfg_attr(target_arch = "x86_64", target_feature(enable = "sse4.1"))]
    #[inline(never)]
    unsafe fn enabled<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    intrinsics! {
        fn load_first(from: *const u32, count: usize) -> Vector {
            if count == 4 {
                return from.cast::<Vector>().read_unaligned();
            }
            cast([0, 1, 2, 3].map(|lane| if lane < count.min(3) { from.add(lane).read() } else { u32::MAX }))
        }

        fn store_first(keys: Vector, to: *mut u32, count: usize) {
            if count == 4 {
                return to.cast::<Vector>().write_unaligned(keys);
            }
            let keys: [u32; 4] = cast(keys);
            for (lane, &key) in keys[..3].iter().enumerate() {
                if lane < count {
                    to.add(lane).write(key);
                }
            }
        }

        fn min_max(a: Vector, b: Vector) -> [Vector; 2] {
            min_max(a, b)
        }

        fn exchange(keys: Vector, flip: usize) -> Vector {
            arrange(keys, cast(0x0f0e_0d0c_0b0a_0908_0706_0504_0302_0100 ^ (u128::MAX / 255 * 4 * flip as u128)))
        }

        fn blend(a: Vector, b: Vector, bit: usize) -> Vector {
            choose(if bit == 1 { [0, !0, 0, !0] } else { [0, 0, !0, !0] }, b, a)
        }

        fn interleave(a: Vector, b: Vector) -> [Vector; 2] {
            interleave(a, b)
        }

        fn partition(keys: Vector, pivot: u32, low: *mut u32, high: *mut u32) -> usize {
            let (order, count) = ORDERS[lanes_above(keys, pivot) % 16];
            let arranged = arrange(keys, order);
            low.cast::<Vector>().write_unaligned(arranged);
            high.sub(4).cast::<Vector>().write_unaligned(arranged);
            count.into()
        }
    }
}
