//! Scans within 256-bit registers.

use std::arch::x86_64::*;

use bytemuck::{cast_slice, cast_slice_mut, pod_read_unaligned};
use pulp::x86::V3;

use super::monoid::{Element, Monoid};
use super::scan_one_by_one;

pub(super) fn scan_block<T: Element, M: Monoid>(_: V3, reverse: bool, offset: T, input: &[T], output: &mut [T]) -> T {
    let lanes = 32 / size_of::<T>();
    let split = if reverse { input.len() % lanes } else { input.len() / lanes * lanes };
    let ((input_low, input_high), (output_low, output_high)) = (input.split_at(split), output.split_at_mut(split));
    let (low, high) = ((input_low, output_low), (input_high, output_high));
    let (vectors, rest) = if reverse { (high, low) } else { (low, high) };
    // SAFETY: the token shows that the CPU has AVX2.
    let total = unsafe {
        (if reverse { scan_vectors::<T, M, true> } else { scan_vectors::<T, M, false> })(offset, vectors.0, vectors.1)
    };
    if rest.0.is_empty() { total } else { scan_one_by_one::<T, M>(reverse, offset, total, rest.0, rest.1) }
}

#[target_feature(enable = "avx2")]
fn scan_vectors<T: Element, M: Monoid, const REVERSE: bool>(offset: T, input: &[T], output: &mut [T]) -> T {
    let is_wide = size_of::<T>() == 8;
    let (backwards, last) = if is_wide {
        (_mm256_setr_epi32(6, 7, 4, 5, 2, 3, 0, 1), _mm256_setr_epi32(6, 7, 6, 7, 6, 7, 6, 7))
    } else {
        (_mm256_setr_epi32(7, 6, 5, 4, 3, 2, 1, 0), _mm256_set1_epi32(7))
    };
    let orient = |vector| if REVERSE { _mm256_permutevar8x32_epi32(vector, backwards) } else { vector };
    let (offset, mut total) = (splat(offset), splat(M::identity::<T>()));
    let input = cast_slice::<T, u8>(input).as_chunks::<32>().0;
    let mut pairs = input.iter().zip(cast_slice_mut::<T, u8>(output).as_chunks_mut::<32>().0);
    while let Some((&input, output)) = if REVERSE { pairs.next_back() } else { pairs.next() } {
        let sums = scan_lanes::<T, M>(orient(bytemuck::cast(input)));
        *output = bytemuck::cast(orient(combine::<T, M>(offset, combine::<T, M>(total, sums))));
        total = combine::<T, M>(total, _mm256_permutevar8x32_epi32(sums, last));
    }
    pod_read_unaligned(&bytemuck::bytes_of(&total)[..size_of::<T>()])
}

/// Each step adds the end of every lower half to its upper half, for halves that double in length.
#[target_feature(enable = "avx2")]
#[inline]
fn scan_lanes<T: Element, M: Monoid>(mut v: __m256i) -> __m256i {
    if size_of::<T>() == 8 {
        v = _mm256_blend_epi32::<0xcc>(v, combine::<T, M>(_mm256_shuffle_epi32::<0x44>(v), v));
        _mm256_blend_epi32::<0xf0>(v, combine::<T, M>(_mm256_permute4x64_epi64::<0x55>(v), v))
    } else {
        v = _mm256_blend_epi32::<0xaa>(v, combine::<T, M>(_mm256_shuffle_epi32::<0xa0>(v), v));
        v = _mm256_blend_epi32::<0xcc>(v, combine::<T, M>(_mm256_shuffle_epi32::<0x55>(v), v));
        let ends = _mm256_shuffle_epi32::<0xff>(v);
        _mm256_blend_epi32::<0xf0>(v, combine::<T, M>(_mm256_permute2x128_si256::<0>(ends, ends), v))
    }
}

#[inline(always)]
fn splat<T: Element>(value: T) -> __m256i {
    pod_read_unaligned(&cast_slice::<T, u8>(&[value; 8])[..32])
}

#[target_feature(enable = "avx2")]
#[inline]
fn combine<T: Element, M: Monoid>(a: __m256i, b: __m256i) -> __m256i {
    let (a, mut b) = ([opaque(a)], [opaque(b)]);
    for (&a, b) in cast_slice::<_, T>(&a).iter().zip(cast_slice_mut(&mut b)) {
        *b = M::combine(a, *b);
    }
    opaque(b[0])
}

/// Hides a vector's origin from the compiler, which would otherwise follow single lanes through the shuffles.
#[target_feature(enable = "avx2")]
#[inline]
fn opaque(mut vector: __m256i) -> __m256i {
    // SAFETY: there is no instruction.
    unsafe { std::arch::asm!("/* {0} */", inout(ymm_reg) vector, options(pure, nomem, nostack, preserves_flags)) };
    vector
}
