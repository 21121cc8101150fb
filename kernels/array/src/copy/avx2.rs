//! Transposes tiles in 256-bit registers.

use std::arch::x86_64::*;

use pulp::x86::V3;

use super::tile::Tile;

/// Copies the tile if its rows are adjacent in the source and it holds a whole block.
///
/// # Safety
/// As for [`Tile::copy`].
#[inline]
pub(super) unsafe fn try_transpose(_: V3, tile: Tile) -> bool {
    let [_, rows, columns] = tile.axes;
    if rows.source != tile.unit as isize || rows.len * tile.unit < 16 || columns.len * tile.unit < 32 {
        return false;
    }
    // SAFETY: the token shows that the CPU has AVX2, and the shape was just checked.
    unsafe {
        match tile.unit {
            1 => transpose::<16>(tile),
            2 => transpose::<8>(tile),
            4 => transpose::<4>(tile),
            8 => transpose::<2>(tile),
            _ => return false,
        }
    }
    true
}

/// Covers each layer with blocks of `N` rows and `2 * N` columns. The last blocks overlap their neighbours.
///
/// # Safety
/// As for [`Tile::copy`]. `N` units make 16 bytes, and a layer is no smaller than a block.
#[target_feature(enable = "avx2")]
unsafe fn transpose<const N: usize>(mut tile: Tile) {
    let [layers, rows, columns] = tile.axes;
    for _ in 0..layers.len {
        for row in 0..rows.len.div_ceil(N) {
            let mut band = tile;
            band.advance(rows, (row * N).min(rows.len - N) as isize);
            for column in 0..columns.len.div_ceil(2 * N) {
                let mut block = band;
                block.advance(columns, (column * 2 * N).min(columns.len - 2 * N) as isize);
                // SAFETY: the block lies within the tile.
                unsafe { transpose_block::<N>(block.source, columns.source, block.dest, rows.dest) };
            }
        }
        tile.advance(layers, 1);
    }
}

/// # Safety
/// `source` has `2 * N` lines of 16 bytes and `dest` has `N` lines of 32 bytes, at the given strides.
#[target_feature(enable = "avx2")]
#[inline]
unsafe fn transpose_block<const N: usize>(source: *const u8, source_stride: isize, dest: *mut u8, dest_stride: isize) {
    let mut lines = [_mm256_setzero_si256(); N];
    for (index, line) in lines.iter_mut().enumerate() {
        let at = |index: usize| source.wrapping_offset(index as isize * source_stride).cast();
        // SAFETY: the caller's promise.
        *line = unsafe { _mm256_loadu2_m128i(at(index + N), at(index)) };
    }
    // Each perfect shuffle moves one bit of an element's index from the line to the lane.
    for _ in 0..N.ilog2() {
        let before = lines;
        for pair in 0..N / 2 {
            let (a, b) = (before[pair], before[pair + N / 2]);
            (lines[2 * pair], lines[2 * pair + 1]) = match N {
                16 => (_mm256_unpacklo_epi8(a, b), _mm256_unpackhi_epi8(a, b)),
                8 => (_mm256_unpacklo_epi16(a, b), _mm256_unpackhi_epi16(a, b)),
                4 => (_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b)),
                _ => (_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b)),
            };
        }
    }
    for (index, &line) in lines.iter().enumerate() {
        // SAFETY: the caller's promise.
        unsafe { _mm256_storeu_si256(dest.offset(index as isize * dest_stride).cast(), line) };
    }
}
