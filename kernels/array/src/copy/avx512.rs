//! Transposes tiles in blocks of whole cache lines.
//!
//! Each line is read once and written once, so strides that map many lines to one cache set do little harm.

use std::arch::x86_64::*;

use pjrt_cpu_kernels_base::avx512::transposed;
use pulp::x86::V4;

use super::tile::Tile;

/// Copies the tile if its rows are adjacent in the source and it holds a whole block. If `past_cache`, it does so
/// only if it can write every line without reading it first, and a store fence must follow.
///
/// # Safety
/// As for [`Tile::copy`].
#[inline]
pub(super) unsafe fn try_transpose(_: V4, tile: Tile, past_cache: bool) -> bool {
    let [layers, rows, columns] = tile.axes;
    let offsets = tile.dest.addr() | layers.dest as usize | rows.dest as usize | (columns.len * tile.unit);
    if rows.source != tile.unit as isize
        || rows.len * tile.unit.max(4) < 64
        || columns.len * tile.unit < 64
        || past_cache && !offsets.is_multiple_of(64)
    {
        return false;
    }
    // SAFETY: the token shows that the CPU has AVX-512, and the shape was just checked.
    unsafe {
        match tile.unit {
            1 => transpose::<16, 4>(tile, past_cache),
            2 => transpose::<16, 2>(tile, past_cache),
            4 => transpose::<16, 1>(tile, past_cache),
            8 => transpose::<8, 1>(tile, past_cache),
            16 => transpose::<4, 1>(tile, past_cache),
            _ => return false,
        }
    }
    true
}

/// Covers each layer with blocks of `N` rows and `N * GROUP` columns. The last blocks overlap their neighbours.
///
/// # Safety
/// As for [`try_transpose`]. `N * GROUP` units make a line, and a layer is no smaller than a block.
#[target_feature(enable = "avx512f")]
unsafe fn transpose<const N: usize, const GROUP: usize>(mut tile: Tile, past_cache: bool) {
    let ([layers, rows, columns], side) = (tile.axes, N * GROUP);
    for _ in 0..layers.len {
        for band in (0..rows.len).step_by(side) {
            for column in (0..columns.len).step_by(side) {
                // These blocks share their source lines.
                for row in (band..rows.len.min(band + side)).step_by(N).take(GROUP) {
                    let mut block = tile;
                    block.advance(rows, row.min(rows.len - N) as isize);
                    block.advance(columns, column.min(columns.len - side) as isize);
                    // SAFETY: the block lies within the tile, and is aligned if it goes past the cache.
                    unsafe { transpose_block::<N, GROUP>(block, past_cache) };
                }
            }
        }
        tile.advance(layers, 1);
    }
}

/// # Safety
/// As for [`transpose`], and a whole block starts where the tile does.
#[target_feature(enable = "avx512f")]
#[inline]
unsafe fn transpose_block<const N: usize, const GROUP: usize>(block: Tile, past_cache: bool) {
    let [_, rows, columns] = block.axes;
    let mut lines = [_mm512_setzero_si512(); N];
    // SAFETY: the caller's promise.
    unsafe {
        for (index, line) in lines.iter_mut().enumerate() {
            *line = load_group::<GROUP>(block.source.offset((index * GROUP) as isize * columns.source), columns.source);
        }
        let (lines, dest) = (transposed(lines), |index: usize| block.dest.offset(index as isize * rows.dest).cast());
        if past_cache {
            (0..N).for_each(|index| _mm512_stream_si512(dest(index), lines[index]));
        } else {
            (0..N).for_each(|index| _mm512_storeu_si512(dest(index), lines[index]));
        }
    }
}

/// One line, or words of 32 bits that each take a unit from `GROUP` runs, `step` bytes apart.
///
/// # Safety
/// Each run has `64 / GROUP` bytes.
#[target_feature(enable = "avx512f")]
#[inline]
unsafe fn load_group<const GROUP: usize>(first: *const u8, step: isize) -> __m512i {
    let mut words = _mm512_setzero_si512();
    for run in 0..GROUP {
        // SAFETY: the caller's promise.
        let units = unsafe {
            let from = first.offset(run as isize * step);
            match GROUP {
                1 => _mm512_loadu_si512(from.cast()),
                2 => _mm512_cvtepu16_epi32(_mm256_loadu_si256(from.cast())),
                _ => _mm512_cvtepu8_epi32(_mm_loadu_si128(from.cast())),
            }
        };
        words = _mm512_or_si512(words, _mm512_sllv_epi32(units, _mm512_set1_epi32((run * 32 / GROUP) as i32)));
    }
    words
}
