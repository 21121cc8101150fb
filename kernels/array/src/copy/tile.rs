//! Copies one tile, which fits in cache.

use std::ptr::copy_nonoverlapping;

use pjrt_cpu_kernels_base::{Isa, Scratch};

/// A loop, with its steps in bytes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Axis {
    pub len: usize,
    pub source: isize,
    pub dest: isize,
}

impl Axis {
    pub const SINGLE: Axis = Axis { len: 1, source: isize::MAX, dest: 0 };

    /// The loop over every `step`th index. Its strides wrap only if it has a single turn.
    pub fn in_steps_of(self, step: usize) -> Axis {
        let scale = |stride: isize| stride.wrapping_mul(step as isize);
        Axis { len: self.len.div_ceil(step), source: scale(self.source), dest: scale(self.dest) }
    }
}

/// Layers of rows of columns of `unit` bytes. The columns are adjacent in the destination.
#[derive(Clone, Copy)]
pub(super) struct Tile {
    pub source: *const u8,
    pub dest: *mut u8,
    pub axes: [Axis; 3],
    pub unit: usize,
}

impl Tile {
    #[inline(always)]
    pub fn advance(&mut self, axis: Axis, steps: isize) {
        self.source = self.source.wrapping_offset(axis.source.wrapping_mul(steps));
        self.dest = self.dest.wrapping_offset(axis.dest.wrapping_mul(steps));
    }

    /// # Safety
    /// Every unit of the tile can be read at the source and written at the destination, and the two are apart.
    #[inline]
    pub unsafe fn copy(self, isa: Isa) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: the caller's promise.
        if unsafe {
            crate::avx512(isa).is_some_and(|simd| super::avx512::try_transpose(simd, self, false))
                || crate::avx2(isa).is_some_and(|simd| super::avx2::try_transpose(simd, self))
        } {
            return;
        }
        #[cfg(not(target_arch = "x86_64"))]
        let _ = isa;
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        // SAFETY: the caller's promise.
        return unsafe { super::narrow::transpose_most(self).copy_units() };
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        // SAFETY: the caller's promise.
        unsafe {
            self.copy_units()
        };
    }

    /// # Safety
    /// As for [`Tile::copy`].
    unsafe fn copy_units(self) {
        // SAFETY: the caller's promise, and each arm moves exactly `unit` bytes.
        unsafe {
            match self.unit {
                _ if self.axes[2].len == 0 => {}
                1 => self.for_each_unit(|from, to| copy_nonoverlapping(from, to, 1)),
                2 => self.for_each_unit(|from, to| copy_nonoverlapping(from, to, 2)),
                4 => self.for_each_unit(|from, to| copy_nonoverlapping(from, to, 4)),
                8 => self.for_each_unit(|from, to| copy_nonoverlapping(from, to, 8)),
                16 => self.for_each_unit(|from, to| copy_nonoverlapping(from, to, 16)),
                3 => self.copy_both_ends::<2>(),
                5..8 => self.copy_both_ends::<4>(),
                9..16 => self.copy_both_ends::<8>(),
                17..=32 => self.copy_both_ends::<16>(),
                33..=64 => self.copy_both_ends::<32>(),
                unit => self.for_each_unit(|from, to| copy_nonoverlapping(from, to, unit)),
            }
        }
    }

    /// Transposes a tile of one layer, and writes it past the cache. A store fence must follow.
    ///
    /// # Safety
    /// As for [`Tile::copy`].
    pub unsafe fn stream(self, isa: Isa) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: the caller's promise.
        if crate::avx512(isa).is_some_and(|simd| unsafe { super::avx512::try_transpose(simd, self, true) }) {
            return;
        }
        // Lines are put together in a buffer, from a few source rows at a time.
        const BAND: usize = 16;
        let [layers, rows, columns] = self.axes;
        let (run, stride) = (columns.len * self.unit, (columns.len * self.unit).next_multiple_of(128) + 64);
        let Ok(mut buffer) = Scratch::<u8>::new(rows.len * stride) else {
            // SAFETY: the caller's promise.
            return unsafe { self.copy(isa) };
        };
        let mut band = Tile { dest: buffer.as_mut_ptr(), ..self };
        for first in (0..columns.len).step_by(BAND) {
            band.axes = [
                layers,
                Axis { dest: stride as isize, ..rows },
                Axis { len: BAND.min(columns.len - first), ..columns },
            ];
            // SAFETY: the band is part of the tile, and the buffer has room for the tile.
            unsafe { band.copy(isa) };
            band.advance(columns, BAND as isize);
        }
        for (row, line) in buffer.chunks_exact(stride).enumerate() {
            // SAFETY: this is one row of the tile.
            write_uncached(&line[..run], unsafe {
                std::slice::from_raw_parts_mut(self.dest.offset(row as isize * rows.dest), run)
            });
        }
    }

    /// # Safety
    /// As for [`Tile::copy`], and the unit is of `N` to `2 * N` bytes.
    unsafe fn copy_both_ends<const N: usize>(self) {
        let tail = self.unit - N;
        // SAFETY: both moves lie within the unit.
        self.for_each_unit(|from, to| unsafe {
            copy_nonoverlapping(from, to, N);
            copy_nonoverlapping(from.add(tail), to.add(tail), N);
        });
    }

    fn for_each_unit(mut self, visit: impl Fn(*const u8, *mut u8)) {
        // A short innermost loop costs more than scattered writes within the cache.
        for other in [1, 0] {
            if self.axes[2].len < 8 && self.axes[other].len > self.axes[2].len {
                self.axes.swap(other, 2);
            }
        }
        // Lines a page apart share a cache set, so a loop across many would lose each before its next unit is read.
        let crowds = |axis: Axis| axis.len > 8 && axis.source % 1024 == 0 && axis.source != 0;
        if let Some(other) = (0..2).rev().find(|&other| crowds(self.axes[2]) && self.axes[other].len >= 8) {
            self.axes.swap(other, 2);
        }
        let [outer, middle, inner] = self.axes;
        for _ in 0..outer.len {
            let mut line = self;
            for _ in 0..middle.len {
                let mut unit = line;
                for _ in 0..inner.len {
                    visit(unit.source, unit.dest);
                    unit.advance(inner, 1);
                }
                line.advance(middle, 1);
            }
            self.advance(outer, 1);
        }
    }
}

/// Copies whole cache lines without reading them first. A store fence must follow.
#[cfg(target_arch = "x86_64")]
fn write_uncached(source: &[u8], dest: &mut [u8]) {
    use std::arch::x86_64::{__m128i, _mm_stream_si128};
    let head = dest.as_ptr().align_offset(64).min(dest.len());
    let end = head + (dest.len() - head) / 64 * 64;
    dest[..head].copy_from_slice(&source[..head]);
    for (dest, &source) in dest[head..end].as_chunks_mut::<16>().0.iter_mut().zip(source[head..].as_chunks::<16>().0) {
        // SAFETY: the destination is 16 aligned bytes.
        unsafe { _mm_stream_si128(dest.as_mut_ptr().cast(), bytemuck::cast::<_, __m128i>(source)) };
    }
    dest[end..].copy_from_slice(&source[end..]);
}

#[cfg(not(target_arch = "x86_64"))]
fn write_uncached(source: &[u8], dest: &mut [u8]) {
    dest.copy_from_slice(source);
}

/// Orders earlier writes that went past the cache before later ones.
pub(super) fn store_fence() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has the instruction.
    unsafe {
        std::arch::x86_64::_mm_sfence()
    };
}
