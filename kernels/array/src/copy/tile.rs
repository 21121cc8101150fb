//! Copies one tile, which fits in the first-level cache.

use std::ptr::copy_nonoverlapping;

use pjrt_cpu_kernels_base::Isa;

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
        if crate::avx2(isa).is_some_and(|simd| unsafe { super::avx2::try_transpose(simd, self) }) {
            return;
        }
        #[cfg(not(target_arch = "x86_64"))]
        let _ = isa;
        // SAFETY: the caller's promise, and each arm moves exactly `unit` bytes.
        unsafe {
            match self.unit {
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
