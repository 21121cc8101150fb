//! Transposes tiles in the 128-bit registers that every x86-64 and AArch64 CPU has.
//!
//! It also serves rows shorter than a register, such as the channels of an image of bytes, by reading on into the next.

use super::tile::{Axis, Tile};

#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::{uint8x16_t as Line, *};
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{__m128i as Line, *};

/// The units of two lines of `N`, taken in turn.
#[inline(always)]
fn zip<const N: usize>(a: Line, b: Line) -> [Line; 2] {
    // SAFETY: every CPU of the architecture has these instructions.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        match N {
            16 => [_mm_unpacklo_epi8(a, b), _mm_unpackhi_epi8(a, b)],
            8 => [_mm_unpacklo_epi16(a, b), _mm_unpackhi_epi16(a, b)],
            4 => [_mm_unpacklo_epi32(a, b), _mm_unpackhi_epi32(a, b)],
            _ => [_mm_unpacklo_epi64(a, b), _mm_unpackhi_epi64(a, b)],
        }
        #[cfg(target_arch = "aarch64")]
        {
            use bytemuck::cast;
            match N {
                16 => [vzip1q_u8(a, b), vzip2q_u8(a, b)],
                8 => cast([vzip1q_u16(cast(a), cast(b)), vzip2q_u16(cast(a), cast(b))]),
                4 => cast([vzip1q_u32(cast(a), cast(b)), vzip2q_u32(cast(a), cast(b))]),
                _ => cast([vzip1q_u64(cast(a), cast(b)), vzip2q_u64(cast(a), cast(b))]),
            }
        }
    }
}

/// Copies the columns of the tile that make whole blocks, if its rows are adjacent in the source, and returns the rest.
///
/// # Safety
/// As for [`Tile::copy`].
#[inline]
pub(super) unsafe fn transpose_most(mut tile: Tile) -> Tile {
    let ([_, rows, columns], unit) = (tile.axes, tile.unit);
    if rows.source != unit as isize || !matches!(unit, 1 | 2 | 4 | 8) {
        return tile;
    }
    let row_bytes = rows.len * unit;
    let count = match row_bytes {
        16.. => columns.len,
        // A line that starts in one of the last columns would end beyond the tile.
        _ if rows.len > 2 && columns.source == row_bytes as isize => columns.len.saturating_sub(15 / row_bytes),
        _ => 0,
    };
    if count * unit >= 16 {
        let mut most = tile;
        most.axes[2].len = count;
        // SAFETY: the caller's promise, and each line lies within the tile.
        unsafe {
            match (unit, rows.len) {
                (1, ..=4) => transpose::<16, 4>(most),
                (1, ..=8) => transpose::<16, 8>(most),
                (1, _) => transpose::<16, 16>(most),
                (2, _) => transpose::<8, 8>(most),
                (4, _) => transpose::<4, 4>(most),
                _ => transpose::<2, 2>(most),
            }
        }
        tile.advance(columns, count as isize);
        tile.axes[2] = Axis { len: columns.len - count, ..columns };
    }
    tile
}

/// Covers each layer with blocks of `N` columns and up to `ROWS` rows. The last blocks overlap their neighbours.
///
/// # Safety
/// As for [`Tile::copy`]. `N` units make a line, there are at least `N` columns, and a line can be read at each.
unsafe fn transpose<const N: usize, const ROWS: usize>(mut tile: Tile) {
    let [layers, rows, columns] = tile.axes;
    for _ in 0..layers.len {
        for row in (0..rows.len).step_by(N) {
            for column in (0..columns.len).step_by(N) {
                let mut block = tile;
                block.advance(rows, row.min(rows.len.saturating_sub(N)) as isize);
                block.advance(columns, column.min(columns.len - N) as isize);
                // SAFETY: the caller's promise.
                let read = |line: usize| unsafe {
                    block.source.offset(line as isize * columns.source).cast::<Line>().read_unaligned()
                };
                let mut lines: [Line; N] = std::array::from_fn(read);
                // Each perfect shuffle moves one bit of a unit's index from the line to the lane.
                for _ in 0..N.ilog2() {
                    let before = lines;
                    for pair in 0..N / 2 {
                        [lines[2 * pair], lines[2 * pair + 1]] = zip::<N>(before[pair], before[pair + N / 2]);
                    }
                }
                for (index, &line) in lines[..ROWS].iter().enumerate() {
                    if index < rows.len {
                        // SAFETY: this row of the block lies within the tile.
                        unsafe { block.dest.offset(index as isize * rows.dest).cast::<Line>().write_unaligned(line) };
                    }
                }
            }
        }
        tile.advance(layers, 1);
    }
}
