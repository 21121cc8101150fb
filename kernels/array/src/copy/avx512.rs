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
                    let mut lines = [_mm512_setzero_si512(); N];
                    for (index, line) in lines.iter_mut().enumerate() {
                        *line = _mm512_loadu_si512(block.source.offset(index as isize * columns.source).cast());
                    }
                    let lines = transposed(lines);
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
