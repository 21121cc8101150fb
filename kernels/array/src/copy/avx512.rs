//! Transposes tiles in blocks of whole cache lines.
//!
//! Each line is read once and written once, so strides that map many lines to one cache set do little harm.

use std::arch::x86_64::*;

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
        || rows.len.min(columns.len) * tile.unit < 64
        || past_cache && !offsets.is_multiple_of(64)
    {
        return false;
    }
    // SAFETY: the token shows that the CPU has AVX-512, and the shape was just checked.
    unsafe {
        match tile.unit {
            4 => transpose::<16>(tile, past_cache),
            8 => transpose::<8>(tile, past_cache),
            16 => transpose::<4>(tile, past_cache),
            _ => return false,
        }
    }
    true
}

/// Covers each layer with square blocks. The last blocks overlap their neighbours.
///
/// # Safety
/// As for [`try_transpose`]. `N` units make a line, and a layer is no smaller than a block.
#[target_feature(enable = "avx512f")]
unsafe fn transpose<const N: usize>(mut tile: Tile, past_cache: bool) {
    let [layers, rows, columns] = tile.axes;
    for _ in 0..layers.len {
        for row in 0..rows.len.div_ceil(N) {
            let mut band = tile;
            band.advance(rows, (row * N).min(rows.len - N) as isize);
            for column in 0..columns.len.div_ceil(N) {
                let mut block = band;
                block.advance(columns, (column * N).min(columns.len - N) as isize);
                // SAFETY: the block lies within the tile, and is aligned if it goes past the cache.
                unsafe {
                    let lines = transposed::<N>(block.source, columns.source);
                    let dest = |index: usize| block.dest.offset(index as isize * rows.dest).cast();
                    if past_cache {
                        (0..N).for_each(|index| _mm512_stream_si512(dest(index), lines[index]));
                    } else {
                        (0..N).for_each(|index| _mm512_storeu_si512(dest(index), lines[index]));
                    }
                }
            }
        }
        tile.advance(layers, 1);
    }
}

/// # Safety
/// `source` has `N` lines, `stride` bytes apart.
#[target_feature(enable = "avx512f")]
#[inline]
unsafe fn transposed<const N: usize>(source: *const u8, stride: isize) -> [__m512i; N] {
    // The words that take the units of two lines in turn.
    let order = const {
        let (mut order, mut word, width) = ([0u32; 32], 0, 16 / N);
        while word < 32 {
            order[word] = (word / width / 2 * width + word % width + word / width % 2 * 16) as u32;
            word += 1;
        }
        order
    };
    let ([low, high], mut lines) = (bytemuck::cast::<_, [__m512i; 2]>(order), [_mm512_setzero_si512(); N]);
    for (index, line) in lines.iter_mut().enumerate() {
        // SAFETY: the caller's promise.
        *line = unsafe { _mm512_loadu_si512(source.offset(index as isize * stride).cast()) };
    }
    // Each perfect shuffle moves one bit of an element's index from the line to the lane.
    for _ in 0..N.ilog2() {
        let before = lines;
        for pair in 0..N / 2 {
            lines[2 * pair] = _mm512_permutex2var_epi32(before[pair], low, before[pair + N / 2]);
            lines[2 * pair + 1] = _mm512_permutex2var_epi32(before[pair], high, before[pair + N / 2]);
        }
    }
    lines
}
