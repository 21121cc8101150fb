//! The QR factorization by Householder reflections.
//!
//! A reflection is `I - tau · v · vᴴ`. Its vector starts with a one, which is not stored.

use num_traits::Float;
use pjrt_cpu_kernels_base::{Context, Isa};

use crate::Result;
use crate::blas::{self, Factor, Part, TALL, for_column_blocks, shared_width, subtract_product};
use crate::matrix::{Matrix, copy, fill_identity};
use crate::panels::{self, Factorization};
use crate::scalar::Scalar;
use crate::view::{MatMut, MatRef};

/// The number of reflections that are applied as one.
const WIDTH: usize = 32;

/// Replaces `x` by `beta` and the tail of `v`, where `beta` is real and `Hᴴ · x = (beta, 0, ...)`. Returns `tau`.
pub(crate) fn reflect<T: Scalar>(isa: Isa, x: &mut [T]) -> T {
    let alpha = x[0];
    if alpha.im() == T::Real::ZERO && x[1..].iter().all(|&entry| entry == T::ZERO) {
        return T::ZERO;
    }
    let (squares, least) = (blas::dot(isa, x, x).re(), <T::Real as Float>::min_positive_value());
    let is_finite = |entry: &T| entry.re().is_finite() && entry.im().is_finite();
    if squares < least / Float::epsilon() || squares.is_infinite() && x.iter().all(is_finite) {
        let factor = if squares.is_infinite() { least.sqrt() } else { least.sqrt().recip() };
        blas::scale(isa, x, T::from_real(factor));
        let tau = reflect(isa, x);
        x[0] = x[0].scale(factor.recip());
        return tau;
    }
    let beta = T::from_real(-squares.sqrt().copysign(alpha.re()));
    blas::scale(isa, &mut x[1..], T::ONE.over(alpha - beta));
    x[0] = beta;
    (beta - alpha).over(beta)
}

/// `x -= tau · v · (vᴴ · x)`, where `v` is a one followed by `tail`.
#[inline]
pub(crate) fn apply_reflection<T: Scalar>(isa: Isa, tau: T, tail: &[T], x: &mut [T]) {
    if tau != T::ZERO {
        let factor = -tau * (x[0] + blas::dot(isa, tail, &x[1..]));
        x[0] = x[0] + factor;
        blas::add_scaled(isa, &mut x[1..], factor, tail);
    }
}

/// Factors `a` in place.
pub(crate) fn factor<T: Scalar>(cx: Context<'_>, a: MatMut<'_, T>, taus: &mut [T]) -> Result {
    if a.ncols() <= WIDTH {
        return factor_columns(cx, a, taus).map(drop);
    }
    let outcomes = panels::factor(cx, &Qr, a, WIDTH)?;
    taus.iter_mut().zip(outcomes.iter().flat_map(|panel| &panel.taus)).for_each(|(tau, &found)| *tau = found);
    Ok(())
}

/// Factors `a` in place a column at a time, and returns a copy.
fn factor_columns<T: Scalar>(cx: Context<'_>, a: MatMut<'_, T>, taus: &mut [T]) -> Result<Matrix<T>> {
    let mut columns = shared_copy_of(cx, a.rb())?;
    for (k, tau) in taus.iter_mut().enumerate() {
        let (column, rest) = columns.column_and_rest(k, k);
        *tau = reflect(cx.isa, column);
        let (tau, tail) = (tau.conj(), &column[1..]);
        for_columns(cx, rest, tail.len(), |_, other| apply_reflection(cx.isa, tau, tail, other));
    }
    shared_copy(cx, a, columns.view())?;
    Ok(columns)
}

/// Copies a matrix, on all threads if it is tall.
fn shared_copy<T: Scalar>(cx: Context<'_>, dest: MatMut<'_, T>, source: MatRef<'_, T>) -> Result {
    for_column_blocks(cx, dest.transpose_mut(), TALL / 4, &|_, first, block| {
        let rows = source.subrows(first, block.ncols());
        copy(block.transpose_mut(), rows, false);
        Ok(())
    })
}

fn shared_copy_of<T: Scalar>(cx: Context<'_>, source: MatRef<'_, T>) -> Result<Matrix<T>> {
    let mut matrix = Matrix::new(source.nrows(), source.ncols())?;
    shared_copy(cx, matrix.view_mut(), source)?;
    Ok(matrix)
}

/// Calls `work(index, column)` for each column, on all threads if each has enough to do. `cost` counts its elements.
#[inline]
fn for_columns<'a, T: Scalar>(
    cx: Context<'_>,
    columns: impl Iterator<Item = &'a mut [T]>,
    cost: usize,
    work: impl Fn(usize, &mut [T]) + Sync,
) {
    if cx.threads.count() == 1 || cost < TALL {
        return columns.enumerate().for_each(|(index, column)| work(index, column));
    }
    cx.threads.for_each_chunk(&mut columns.collect::<Vec<_>>(), 1, |index, column| work(index, column[0]));
}

/// Writes the first columns of Q, of which there are at least as many as reflections.
pub(crate) fn form_q<T: Scalar>(cx: Context<'_>, vectors: MatRef<'_, T>, taus: &[T], mut q: MatMut<'_, T>) -> Result {
    fill_identity(q.rb_mut());
    multiply(cx, vectors, taus, q, true)
}

/// Replaces `c` by `Q · c`. Columns of the identity are known to be untouched by later reflections.
pub(crate) fn multiply<T: Scalar>(
    cx: Context<'_>,
    vectors: MatRef<'_, T>,
    taus: &[T],
    mut c: MatMut<'_, T>,
    is_identity: bool,
) -> Result {
    let (rows, columns) = c.shape();
    let first_column = |reflection: usize| if is_identity { reflection } else { 0 };
    if columns <= WIDTH {
        let (vectors, mut product) = (shared_copy_of(cx, vectors.subcols(0, taus.len()))?, shared_copy_of(cx, c.rb())?);
        let all = product.data.chunks_exact_mut(product.stride).map(|column| &mut column[..rows]);
        for_columns(cx, all, rows, |index, column| {
            for (k, &tau) in taus.iter().enumerate().rev().filter(|&(k, _)| first_column(k) <= index) {
                apply_reflection(cx.isa, tau, &vectors.column(k)[k + 1..], &mut column[k..]);
            }
        });
        return shared_copy(cx, c, product.view());
    }
    for (index, taus) in taus.chunks(WIDTH).enumerate().rev() {
        let (k, first) = (index * WIDTH, first_column(index * WIDTH));
        let reflector = Reflector::new(cx, shared_copy_of(cx, vectors.submatrix(k, k, rows - k, taus.len()))?, taus)?;
        let width = shared_width(cx, columns - first, (rows - k) * WIDTH).min(128);
        let c = c.rb_mut().submatrix_mut(k, first, rows - k, columns - first);
        for_column_blocks(cx, c, width, &|cx, _, block| reflector.apply(cx, false, block))?;
    }
    Ok(())
}

/// The product of several reflections, as `I - v · t · vᴴ`.
struct Reflector<T> {
    v: Matrix<T>,
    t: Matrix<T>,
}

impl<T: Scalar> Reflector<T> {
    fn new(cx: Context<'_>, mut v: Matrix<T>, taus: &[T]) -> Result<Self> {
        for k in 0..taus.len() {
            v.column_mut(k)[..k].fill(T::ZERO);
            v.column_mut(k)[k] = T::ONE;
        }
        let (mut overlaps, mut t) = (Matrix::zeros(taus.len(), taus.len())?, Matrix::zeros(taus.len(), taus.len())?);
        subtract_inner_products(cx, overlaps.view_mut(), Part::Upper, v.view(), v.view())?;
        for (k, &tau) in taus.iter().enumerate() {
            let (earlier, column) = t.data.split_at_mut(k * t.stride);
            for (earlier, &overlap) in earlier.chunks_exact(t.stride).zip(overlaps.column(k)) {
                blas::add_scaled(cx.isa, &mut column[..taus.len()], tau * overlap, earlier);
            }
            column[k] = tau;
        }
        Ok(Reflector { v, t })
    }

    fn apply(&self, cx: Context<'_>, adjoint: bool, c: MatMut<'_, T>) -> Result {
        let (v, t) =
            (self.v.view(), if adjoint { Factor::adjoint(self.t.view()) } else { Factor::plain(self.t.view()) });
        let mut work = Matrix::zeros(c.ncols(), 2 * v.ncols())?;
        let (mut negated, mut weights) = work.view_mut().transpose_mut().split_at_row_mut(v.ncols());
        subtract_inner_products(cx, negated.rb_mut(), Part::All, v, c.rb())?;
        subtract_product(cx, weights.rb_mut(), Part::All, t, Factor::plain(negated.rb()))?;
        subtract_product(cx, c, Part::All, Factor::plain(v), Factor::plain(weights.rb()))
    }
}

/// `c -= aᴴ · b`, in short sums. The columns of a matrix of low rank make terms that are alike, whose errors add up.
fn subtract_inner_products<T: Scalar>(
    cx: Context<'_>,
    mut c: MatMut<'_, T>,
    part: Part,
    a: MatRef<'_, T>,
    b: MatRef<'_, T>,
) -> Result {
    let len = (2 * a.nrows().isqrt()).next_multiple_of(16).max(16);
    (0..a.nrows()).step_by(len).try_for_each(|first| {
        let [a, b] = [a, b].map(|matrix| matrix.subrows(first, len.min(matrix.nrows() - first)));
        subtract_product(cx, c.rb_mut(), part, Factor::adjoint(a), Factor::plain(b))
    })
}

struct Qr;

struct Outcome<T> {
    taus: Vec<T>,
    /// Absent for the last panel.
    reflector: Option<Reflector<T>>,
}

impl<T: Scalar> Factorization<T> for Qr {
    type Outcome = Outcome<T>;

    fn factor(&self, cx: Context<'_>, panel: MatMut<'_, T>, is_last: bool) -> Result<Outcome<T>> {
        let mut taus = vec![T::ZERO; panel.ncols()];
        let vectors = factor_columns(cx, panel, &mut taus)?;
        Ok(Outcome { reflector: (!is_last).then(|| Reflector::new(cx, vectors, &taus)).transpose()?, taus })
    }

    fn apply(
        &self,
        cx: Context<'_>,
        (_, outcome): (MatRef<'_, T>, &Outcome<T>),
        _: usize,
        block: MatMut<'_, T>,
    ) -> Result {
        outcome.reflector.as_ref().map_or(Ok(()), |reflector| reflector.apply(cx, true, block))
    }
}
