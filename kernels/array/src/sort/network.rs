//! A bitonic sorting network over 8 or 16 vectors of eight keys.
//!
//! Key `i` of the result is in lane `i / ROWS` of row `i % ROWS`, so most steps compare whole rows and need no shuffle.

use std::arch::x86_64::*;

/// The most keys that the network takes.
pub(super) const MAX_LEN: usize = 128;

/// Sorts `keys`, and leaves them at the start of the result.
#[target_feature(enable = "avx2")]
#[inline]
pub(super) fn sort<'a>(keys: &[u32], result: &'a mut [[__m256i; 8]; 2]) -> &'a [u32] {
    let result = result.as_flattened_mut();
    if keys.len() <= MAX_LEN / 2 {
        sort_rows::<8>(keys, result)
    } else {
        sort_rows::<16>(keys, result)
    }
    &bytemuck::cast_slice(result)[..keys.len()]
}

#[target_feature(enable = "avx2")]
#[inline(never)]
fn sort_rows<const ROWS: usize>(keys: &[u32], result: &mut [__m256i]) {
    let mut rows = [_mm256_setzero_si256(); ROWS];
    let mut remaining =
        _mm256_sub_epi32(_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7), _mm256_set1_epi32(keys.len() as i32));
    for (index, row) in rows.iter_mut().enumerate() {
        // SAFETY: only lanes within `keys` have a negative mask.
        let loaded = unsafe { _mm256_maskload_epi32(keys.as_ptr().wrapping_add(8 * index).cast(), remaining) };
        *row = _mm256_or_si256(loaded, _mm256_cmpgt_epi32(remaining, _mm256_set1_epi32(-1)));
        remaining = _mm256_add_epi32(remaining, _mm256_set1_epi32(8));
    }
    // Each lane on its own.
    order_rows::<ROWS, 1>(&mut rows);
    order_rows::<ROWS, 3>(&mut rows);
    finish_rows::<ROWS, 1>(&mut rows);
    order_rows::<ROWS, 7>(&mut rows);
    finish_rows::<ROWS, 2>(&mut rows);
    if ROWS == 16 {
        order_rows::<ROWS, 15>(&mut rows);
        finish_rows::<ROWS, 4>(&mut rows);
    }
    // Two lanes, four and eight.
    order_mirrored::<ROWS, 0xaa>(&mut rows, |v| _mm256_shuffle_epi32::<0xb1>(v));
    finish_rows::<ROWS, 8>(&mut rows);
    order_mirrored::<ROWS, 0xcc>(&mut rows, |v| _mm256_shuffle_epi32::<0x1b>(v));
    order_lanes::<ROWS, 0xb1, 0xaa>(&mut rows);
    finish_rows::<ROWS, 8>(&mut rows);
    order_mirrored::<ROWS, 0xf0>(&mut rows, |v| {
        _mm256_permutevar8x32_epi32(v, _mm256_setr_epi32(7, 6, 5, 4, 3, 2, 1, 0))
    });
    order_lanes::<ROWS, 0x4e, 0xcc>(&mut rows);
    order_lanes::<ROWS, 0xb1, 0xaa>(&mut rows);
    finish_rows::<ROWS, 8>(&mut rows);
    let result = &mut result[..ROWS];
    for half in 0..ROWS / 8 {
        let [low, high] = [0, 4].map(|first| 8 * half + first);
        let (low, high) = (transpose_halves(&rows[low..]), transpose_halves(&rows[high..]));
        for lane in 0..4 {
            result[lane * (ROWS / 8) + half] = _mm256_permute2x128_si256::<0x20>(low[lane], high[lane]);
            result[(lane + 4) * (ROWS / 8) + half] = _mm256_permute2x128_si256::<0x31>(low[lane], high[lane]);
        }
    }
}

/// Orders each row with the one whose index differs in the bits of `FLIP`.
#[target_feature(enable = "avx2")]
#[inline]
fn order_rows<const ROWS: usize, const FLIP: usize>(rows: &mut [__m256i; ROWS]) {
    for row in 0..ROWS {
        if row < row ^ FLIP && row ^ FLIP < ROWS {
            let (a, b) = (rows[row], rows[row ^ FLIP]);
            (rows[row], rows[row ^ FLIP]) = (_mm256_min_epu32(a, b), _mm256_max_epu32(a, b));
        }
    }
}

/// Orders rows `DISTANCE` apart, then half as far apart, and so on.
#[target_feature(enable = "avx2")]
#[inline]
fn finish_rows<const ROWS: usize, const DISTANCE: usize>(rows: &mut [__m256i; ROWS]) {
    if DISTANCE >= 8 {
        order_rows::<ROWS, 8>(rows);
    }
    if DISTANCE >= 4 {
        order_rows::<ROWS, 4>(rows);
    }
    if DISTANCE >= 2 {
        order_rows::<ROWS, 2>(rows);
    }
    order_rows::<ROWS, 1>(rows);
}

/// Orders each key with its mirror image in its group of lanes. The lanes in `UPPER` get the larger.
#[target_feature(enable = "avx2")]
#[inline]
fn order_mirrored<const ROWS: usize, const UPPER: i32>(
    rows: &mut [__m256i; ROWS],
    mirror: impl Fn(__m256i) -> __m256i,
) {
    for row in 0..ROWS / 2 {
        let (a, b) = (rows[row], mirror(rows[ROWS - 1 - row]));
        let (least, most) = (_mm256_min_epu32(a, b), _mm256_max_epu32(a, b));
        rows[row] = _mm256_blend_epi32::<UPPER>(least, most);
        rows[ROWS - 1 - row] = mirror(_mm256_blend_epi32::<UPPER>(most, least));
    }
}

#[target_feature(enable = "avx2")]
#[inline]
fn order_lanes<const ROWS: usize, const PARTNER: i32, const UPPER: i32>(rows: &mut [__m256i; ROWS]) {
    for row in rows {
        let partner = _mm256_shuffle_epi32::<PARTNER>(*row);
        *row = _mm256_blend_epi32::<UPPER>(_mm256_min_epu32(*row, partner), _mm256_max_epu32(*row, partner));
    }
}

/// Transposes the low and the high halves of four rows.
#[target_feature(enable = "avx2")]
#[inline]
fn transpose_halves(rows: &[__m256i]) -> [__m256i; 4] {
    let (a, b) = (_mm256_unpacklo_epi32(rows[0], rows[2]), _mm256_unpackhi_epi32(rows[0], rows[2]));
    let (c, d) = (_mm256_unpacklo_epi32(rows[1], rows[3]), _mm256_unpackhi_epi32(rows[1], rows[3]));
    [_mm256_unpacklo_epi32(a, c), _mm256_unpackhi_epi32(a, c), _mm256_unpacklo_epi32(b, d), _mm256_unpackhi_epi32(b, d)]
}
