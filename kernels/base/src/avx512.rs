//! AVX-512 code that several kernels share.

use std::arch::x86_64::{__m512i, _mm512_permutex2var_epi32};

/// Transposes `N` lines of `N` equal units, where `N` is a power of two up to 16.
///
/// # Safety
/// The CPU must have AVX-512.
#[target_feature(enable = "avx512f")]
#[inline]
pub fn transposed<const N: usize>(mut lines: [__m512i; N]) -> [__m512i; N] {
    // The words that take the units of two lines in turn.
    let order = const {
        let (mut order, mut word, width) = ([0u32; 32], 0, 16 / N);
        while word < 32 {
            order[word] = (word / width / 2 * width + word % width + word / width % 2 * 16) as u32;
            word += 1;
        }
        order
    };
    let [low, high]: [__m512i; 2] = bytemuck::cast(order);
    // Each perfect shuffle moves one bit of a unit's index from the line to the lane.
    for _ in 0..N.ilog2() {
        let before = lines;
        for pair in 0..N / 2 {
            lines[2 * pair] = _mm512_permutex2var_epi32(before[pair], low, before[pair + N / 2]);
            lines[2 * pair + 1] = _mm512_permutex2var_epi32(before[pair], high, before[pair + N / 2]);
        }
    }
    lines
}
