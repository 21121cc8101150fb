//! The innermost kernel: a product on a tile that stays in registers.

use std::marker::PhantomData;

use bytemuck::{Zeroable, cast};
use pjrt_cpu_kernels_base::{Isa, as_factor};
use pulp::{Simd, WithSimd};

use crate::scalar::{Scalar, dispatched, lanes};
use crate::view::MatRef;

/// Six rows of two vectors leave room for operands in 16 registers, and of four in 32.
pub(super) const ROWS: usize = 6;
/// The most entries in a row of a tile.
pub(super) const MAX_WIDTH: usize = 64;

/// A lower triangle, negated below the diagonal and inverted on it.
pub(super) type Pivots<T> = [[T; ROWS]; ROWS];

/// The kernel for tiles of one width.
#[derive(Clone, Copy)]
pub(super) struct Kernel<T> {
    isa: Isa,
    pub width: usize,
    element: PhantomData<T>,
}

dispatched! {
    fn width_for<T: Scalar, S>(_simd, columns: usize) -> usize {
        lanes::<T, S>() * if columns <= lanes::<T, S>() { 1 } else { wide_vectors::<T, S>() }
    }
}

/// Whether the real and the imaginary parts of `a` get sums of their own, which spares a shuffle for each product.
const fn sums_parts<T: Scalar, S: Simd>() -> bool {
    T::IS_COMPLEX && size_of::<T::Vector<S>>() == size_of::<<T::Real as Scalar>::Vector<S>>()
}

/// The vectors in a row of a wide tile.
const fn wide_vectors<T: Scalar, S: Simd>() -> usize {
    (if S::REGISTER_COUNT >= 32 { 4 } else { 2 }) / if sums_parts::<T, S>() { 2 } else { 1 }
}

impl<T: Scalar> Kernel<T> {
    /// A kernel that suits a result with this many columns.
    pub fn new(isa: Isa, columns: usize) -> Self {
        Kernel { isa, width: width_for::<T>(isa, columns), element: PhantomData }
    }

    /// Subtracts `a · b` from a tile, and then solves with `pivots`. `b` has contiguous rows of `width` entries.
    ///
    /// Rows of the tile beyond those of `a`, which has at least one, get arbitrary values.
    ///
    /// # Safety
    /// Nothing else uses the `ROWS` rows of `width` entries that start at `tile`, `stride` apart.
    #[inline]
    pub unsafe fn run(self, a: MatRef<'_, T>, b: &[T], tile: *mut T, stride: isize, pivots: Option<&Pivots<T>>) {
        assert!(a.nrows() > 0 && b.len() >= a.ncols() * self.width);
        self.isa.dispatch(&Tile { a, b: b.as_ptr(), tile, stride, width: self.width, pivots });
    }
}

/// The arguments of [`Kernel::run`].
struct Tile<'a, T> {
    a: MatRef<'a, T>,
    b: *const T,
    tile: *mut T,
    stride: isize,
    width: usize,
    pivots: Option<&'a Pivots<T>>,
}

impl<T: Scalar> WithSimd for &Tile<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        if const { wide_vectors::<T, S>() == 1 } || self.width == lanes::<T, S>() {
            self.run::<S, 1>(simd);
        } else if const { wide_vectors::<T, S>() == 4 } {
            self.run::<S, 4>(simd);
        } else {
            self.run::<S, 2>(simd);
        }
    }
}

impl<T: Scalar> Tile<'_, T> {
    #[inline(always)]
    fn run<S: Simd, const N: usize>(&self, simd: S) {
        let (tile, stride) = (self.tile, self.stride);
        let row_at = |row: usize| tile.wrapping_offset(row as isize * stride).cast::<[T::Vector<S>; N]>();
        for row in 0..ROWS {
            prefetch(row_at(row), 1);
        }
        let mut rows = self.product::<S, N>(simd);
        for (row, sums) in rows.iter_mut().enumerate() {
            // SAFETY: the row is in the tile.
            let old = unsafe { row_at(row).read_unaligned() };
            for (sum, old) in sums.iter_mut().zip(old) {
                *sum = T::vector_sub(simd, old, *sum);
            }
        }
        if let Some(pivots) = self.pivots {
            substitute::<T, S, N>(simd, pivots, &mut rows);
        }
        for (row, &values) in rows.iter().enumerate() {
            // SAFETY: as above.
            unsafe { row_at(row).write_unaligned(values) };
        }
    }

    #[inline(always)]
    fn product<S: Simd, const N: usize>(&self, simd: S) -> [[T::Vector<S>; N]; ROWS] {
        let mut a = [self.a.ptr_at(0, 0); ROWS];
        for (row, start) in a.iter_mut().enumerate() {
            *start = start.wrapping_offset(row.min(self.a.nrows() - 1) as isize * self.a.row_stride());
        }
        let (b, step) = (self.b.cast::<[T::Vector<S>; N]>(), self.a.col_stride());
        let mut sums = [[T::Vector::<S>::zeroed(); N]; ROWS];
        let mut imaginary = sums;
        for k in 0..self.a.ncols() {
            // SAFETY: `b` has a row of `N` vectors for each column of `a`.
            let b = unsafe { b.add(k).read_unaligned() };
            for row in 0..ROWS {
                // SAFETY: the row and the column are within `a`.
                let a = unsafe { *a[row].offset(k as isize * step) };
                for part in 0..N {
                    if const { sums_parts::<T, S>() } {
                        sums[row][part] = add_real_multiple::<T, S>(simd, a.re(), b[part], sums[row][part]);
                        imaginary[row][part] = add_real_multiple::<T, S>(simd, a.im(), b[part], imaginary[row][part]);
                    } else {
                        let factor = if T::IS_COMPLEX { a } else { as_factor(a) };
                        sums[row][part] = T::vector_mul_add(simd, factor.splat(simd), b[part], sums[row][part]);
                    }
                }
            }
        }
        if const { sums_parts::<T, S>() } {
            let unit = T::new(Scalar::ZERO, Scalar::ONE).splat(simd);
            for row in 0..ROWS {
                for part in 0..N {
                    sums[row][part] = T::vector_mul_add(simd, unit, imaginary[row][part], sums[row][part]);
                }
            }
        }
        sums
    }
}

#[inline(always)]
fn add_real_multiple<T: Scalar, S: Simd>(simd: S, factor: T::Real, b: T::Vector<S>, sum: T::Vector<S>) -> T::Vector<S> {
    cast(T::Real::vector_mul_add(simd, as_factor(factor).splat(simd), cast(b), cast(sum)))
}

#[inline(always)]
fn substitute<T: Scalar, S: Simd, const N: usize>(simd: S, pivots: &Pivots<T>, rows: &mut [[T::Vector<S>; N]; ROWS]) {
    for row in 0..ROWS {
        let mut sums = rows[row];
        // A fixed count of turns lets the loops unroll.
        for (earlier, known) in rows.iter().enumerate() {
            if earlier < row {
                let factor = pivots[row][earlier].splat(simd);
                for (sum, &known) in sums.iter_mut().zip(known) {
                    *sum = T::vector_mul_add(simd, factor, known, *sum);
                }
            }
        }
        for (entry, sum) in rows[row].iter_mut().zip(sums) {
            *entry = T::vector_mul(simd, pivots[row][row].splat(simd), sum);
        }
    }
}

/// Starts to load every cache line of `count` values, of which there is at least one.
#[inline(always)]
pub(crate) fn prefetch<V>(start: *const V, count: usize) {
    let bytes = count * size_of::<V>();
    for line in 0..=bytes.div_ceil(64) {
        pjrt_cpu_kernels_base::prefetch(start.wrapping_byte_add((64 * line).min(bytes - 1)).cast());
    }
}
