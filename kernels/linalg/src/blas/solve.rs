//! Triangular solves.

use pjrt_cpu_kernels_base::{Context, Isa, Scratch};

use super::tile::{Kernel, Pivots, ROWS};
use super::update::pack;
use super::{Factor, Part, for_column_blocks, shared_width, subtract_product};
use crate::Result;
use crate::matrix::copy;
use crate::scalar::Scalar;
use crate::view::{MatMut, MatRef};

/// The largest triangle that is solved without splitting it.
const BLOCK: usize = 12 * ROWS;

/// One triangle of a square matrix.
#[derive(Clone, Copy)]
pub(crate) struct Triangle<'a, T> {
    pub matrix: MatRef<'a, T>,
    pub lower: bool,
    pub unit_diagonal: bool,
    pub conjugate: bool,
}

/// Replaces `b` by the solution of `a · x = b`.
pub(crate) fn solve_in_place<T: Scalar>(cx: Context<'_>, a: Triangle<'_, T>, b: MatMut<'_, T>) -> Result {
    let (order, columns) = b.shape();
    if order == 0 || columns == 0 {
        return Ok(());
    }
    let a = Triangle { conjugate: a.conjugate && T::IS_COMPLEX, ..a };
    for_column_blocks(cx, b, shared_width(cx, columns, order * order / 2), &|cx, _, b| solve_by_halves(cx, a, b))
}

fn solve_by_halves<T: Scalar>(cx: Context<'_>, a: Triangle<'_, T>, b: MatMut<'_, T>) -> Result {
    if b.nrows() <= BLOCK {
        // Reversing the order of the unknowns makes an upper triangle a lower one.
        let (matrix, b) = if a.lower {
            (a.matrix, b)
        } else {
            (a.matrix.reverse_rows().transpose().reverse_rows().transpose(), b.reverse_rows_mut())
        };
        return solve_lower_block(cx.isa, Triangle { matrix, lower: true, ..a }, b);
    }
    let half = (b.nrows() / 2).next_multiple_of(4 * ROWS);
    let (upper, lower) = a.matrix.split_at_row(half);
    let ((top_left, top_right), (bottom_left, bottom_right)) = (upper.split_at_col(half), lower.split_at_col(half));
    let (top, bottom) = b.split_at_row_mut(half);
    let ((first, mut known), coupling, (second, mut rest)) = if a.lower {
        ((top_left, top), bottom_left, (bottom_right, bottom))
    } else {
        ((bottom_right, bottom), top_right, (top_left, top))
    };
    solve_by_halves(cx, Triangle { matrix: first, ..a }, known.rb_mut())?;
    let coupling = Factor { matrix: coupling, conjugate: a.conjugate };
    subtract_product(cx, rest.rb_mut(), Part::All, coupling, Factor::plain(known.rb()))?;
    solve_by_halves(cx, Triangle { matrix: second, ..a }, rest)
}

/// Packs a strip of `b` at a time, and solves it from the top, a tile at a time.
fn solve_lower_block<T: Scalar>(isa: Isa, a: Triangle<'_, T>, mut b: MatMut<'_, T>) -> Result {
    let (order, columns) = b.shape();
    let (kernel, tiles) = (Kernel::new(isa, columns), order.div_ceil(ROWS));
    let width = kernel.width;
    let mut pivots = Scratch::<Pivots<T>>::new(tiles)?;
    pivots.iter_mut().enumerate().for_each(|(tile, pivots)| *pivots = diagonal_tile(a, tile * ROWS));
    let mut strip = Scratch::<T>::new(tiles * ROWS * width)?;
    strip[order * width..].fill(T::ZERO);
    for first in (0..columns).step_by(width) {
        let b = b.rb_mut().subcols_mut(first, width.min(columns - first));
        // `conj(a) · x = b` is `a · conj(x) = conj(b)`.
        pack(&mut strip, width, Factor { matrix: b.rb(), conjugate: a.conjugate });
        for (row, pivots) in (0..order).step_by(ROWS).zip(&*pivots) {
            let (known, tile) = strip.split_at_mut(row * width);
            let left = a.matrix.submatrix(row, 0, ROWS.min(order - row), row);
            // SAFETY: the strip is padded to whole tiles.
            unsafe { kernel.run(left, known, tile.as_mut_ptr(), width as isize, Some(pivots)) };
        }
        let solved = MatRef::row_major(&strip[..order * width], order, width).subcols(0, b.ncols());
        copy(b, solved, a.conjugate);
    }
    Ok(())
}

fn diagonal_tile<T: Scalar>(a: Triangle<'_, T>, first: usize) -> Pivots<T> {
    let mut pivots = [[T::ZERO; ROWS]; ROWS];
    for (row, pivots) in (first..a.matrix.nrows()).zip(&mut pivots) {
        for column in first..row {
            pivots[column - first] = -a.matrix[(row, column)];
        }
        pivots[row - first] = if a.unit_diagonal { T::ONE } else { T::ONE.over(a.matrix[(row, row)]) };
    }
    pivots
}
