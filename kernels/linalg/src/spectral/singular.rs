//! The singular value decomposition.

use bytemuck::Zeroable;
use num_traits::Float;
use pjrt_cpu_kernels_base::Context;

use super::rotations::Rotated;
use super::sweeps::Diagonals;
use super::{FAILED, ascending_order, bisection, divide, gather_columns, normalize, unit_roundoff};
use crate::matrix::{Matrix, copy, fill, fill_identity};
use crate::scalar::{Real, Scalar, dispatched, vectors, vectors_mut};
use crate::view::{MatMut, MatRef, reborrow};
use crate::{Result, blas, qr};

/// The columns of a step are split into as many parts as hold this many entries, up to `MAX_PARTS`.
const PART_ENTRIES: usize = 16 << 10;
const MAX_PARTS: usize = 16;

/// Writes the descending singular values of `a`, and returns `info`.
pub(crate) fn singular<'a, T: Scalar>(
    cx: Context<'_>,
    a: MatRef<'_, T>,
    values: &mut [T::Real],
    u: Option<MatMut<'a, T>>,
    vh: Option<MatMut<'a, T>>,
) -> Result<i32> {
    // Transposing `a` swaps U with the conjugate of V.
    let v_conj = vh.map(MatMut::transpose_mut);
    let (a, mut u, mut v_conj) = if a.nrows() >= a.ncols() { (a, u, v_conj) } else { (a.transpose(), v_conj, u) };
    if values.is_empty() {
        u.into_iter().for_each(fill_identity);
    } else if decompose_tall(cx, a, values, reborrow(&mut u), reborrow(&mut v_conj))?.is_none() {
        values.fill(Float::nan());
        u.into_iter().chain(v_conj).for_each(|vectors| fill(vectors, T::not_a_number()));
        return Ok(FAILED);
    }
    Ok(0)
}

fn decompose_tall<T: Scalar>(
    cx: Context<'_>,
    a: MatRef<'_, T>,
    values: &mut [T::Real],
    mut u: Option<MatMut<'_, T>>,
    v_conj: Option<MatMut<'_, T>>,
) -> Result<Option<()>> {
    let (rows, columns) = a.shape();
    let mut matrix = Matrix::zeros(rows, columns)?;
    copy(matrix.view_mut(), a, false);
    let Some(scale) = normalize(&mut matrix.data) else { return Ok(None) };
    if 2 * rows < 3 * columns || rows <= 16 {
        return decompose(cx, matrix, scale, values, u, v_conj);
    }
    // Only the triangle of a QR factorization needs the slow steps.
    let mut taus = vec![T::ZERO; columns];
    qr::factor(cx, matrix.view_mut(), &mut taus)?;
    let mut triangle = Matrix::zeros(columns, columns)?;
    (0..columns).for_each(|j| triangle.column_mut(j)[..=j].copy_from_slice(&matrix.column(j)[..=j]));
    reborrow(&mut u).into_iter().for_each(fill_identity);
    let outcome = decompose(
        cx,
        triangle,
        scale,
        values,
        reborrow(&mut u).map(|u| u.submatrix_mut(0, 0, columns, columns)),
        v_conj,
    )?;
    u.map_or(Ok(()), |u| qr::multiply(cx, matrix.view(), &taus, u, false))?;
    Ok(outcome)
}

fn decompose<T: Scalar>(
    cx: Context<'_>,
    mut matrix: Matrix<T>,
    scale: f64,
    values: &mut [T::Real],
    mut u: Option<MatMut<'_, T>>,
    mut v_conj: Option<MatMut<'_, T>>,
) -> Result<Option<()>> {
    let order = values.len();
    let Reduction { mut diagonals, left_taus, right_taus, right_vectors } = bidiagonalize(cx, &mut matrix)?;
    if u.is_none() && v_conj.is_none() && bisection::pays(cx.isa, order) {
        // The values and their negatives are the eigenvalues of a matrix with both diagonals, in turn, beside zeros.
        let beside = diagonals.main.iter().zip(diagonals.beside.iter().chain(&[0.0])).flat_map(|(&d, &e)| [d, e]);
        let (zeros, beside, mut found) = (vec![0.0; 2 * order], beside.collect::<Vec<_>>(), vec![0.0; order]);
        bisection::largest_eigenvalues(cx, &zeros, &beside, unit_roundoff::<T>(), &mut found);
        values.iter_mut().rev().zip(found).for_each(|(value, found)| *value = Real::from_f64(found.abs() * scale));
        return Ok(Some(()));
    }
    if let (Some(mut u), Some(mut v), true) = (reborrow(&mut u), reborrow(&mut v_conj), divide::pays(order)) {
        let Some(found) = divide::singular_vectors(cx, &diagonals)? else { return Ok(None) };
        let columns = ascending_order(&found.values.iter().map(|value| -value).collect::<Vec<_>>());
        values
            .iter_mut()
            .zip(&columns)
            .for_each(|(value, &column)| *value = Real::from_f64(found.values[column] * scale));
        fill_identity(u.rb_mut());
        gather_columns(u.rb_mut(), &found.vectors[0], &columns);
        qr::multiply(cx, matrix.view(), &left_taus, u, false)?;
        let mut right = Matrix::new(order, order)?;
        gather_columns(right.view_mut(), &found.vectors[1], &columns);
        qr::multiply(cx, right_vectors.view(), &right_taus, right.view_mut().subrows_mut(1, order - 1), false)?;
        copy(v.rb_mut(), right.view(), true);
        return Ok(Some(()));
    }
    let (mut left, mut right) = (None, None);
    if let Some(mut u) = reborrow(&mut u) {
        qr::form_q(cx, matrix.view(), &left_taus, u.rb_mut())?;
        left = Some(Rotated::new(cx, u.rb().subcols(0, order))?);
    }
    if let Some(mut v) = reborrow(&mut v_conj) {
        fill_identity(v.rb_mut());
        qr::multiply(
            cx,
            right_vectors.view(),
            &right_taus,
            v.rb_mut().submatrix_mut(1, 1, order - 1, order - 1),
            true,
        )?;
        right = Some(Rotated::new(cx, v.rb())?);
    }
    let Some(()) = diagonals.singular_values(unit_roundoff::<T>(), &mut left, &mut right) else { return Ok(None) };
    let signed = diagonals.main;
    let columns = ascending_order(&signed.iter().map(|value| -value.abs()).collect::<Vec<_>>());
    values.iter_mut().zip(&columns).for_each(|(value, &column)| *value = Real::from_f64(signed[column].abs() * scale));
    if let (Some(left), Some(u)) = (left, u) {
        left.finish(u, &columns, |_, entry| entry);
    }
    if let (Some(right), Some(v_conj)) = (right, v_conj) {
        right.finish(v_conj, &columns, |column, entry| if signed[column] < 0.0 { -entry.conj() } else { entry.conj() });
    }
    Ok(Some(()))
}

/// A bidiagonal matrix and the reflections that led to it. The left vectors stay in the reduced matrix.
struct Reduction<T> {
    diagonals: Diagonals,
    left_taus: Vec<T>,
    right_taus: Vec<T>,
    /// They act on the columns after the first.
    right_vectors: Matrix<T>,
}

/// A step reads the matrix once. It applies the last right reflection and its own left one to a column,
/// and adds that to the product with the new top row, which is the next right vector but for its scale.
fn bidiagonalize<T: Scalar>(cx: Context<'_>, matrix: &mut Matrix<T>) -> Result<Reduction<T>> {
    let (rows, columns, stride) = (matrix.rows, matrix.columns, matrix.stride);
    let mut diagonals = Diagonals { main: Vec::with_capacity(columns), beside: Vec::with_capacity(columns) };
    let (mut left_taus, mut right_taus) = (Vec::with_capacity(columns), Vec::with_capacity(columns));
    let mut right_vectors = Matrix::zeros(columns - 1, columns - 1)?;
    let part_count = |k: usize| 1 << ((rows - k) * (columns - k) / PART_ENTRIES).clamp(1, MAX_PARTS).ilog2();
    // The last right reflection is yet to add `pending` times each column's conjugated weight.
    let mut work = Matrix::<T>::zeros(rows, 2 + part_count(0))?;
    let (pending, products) = work.data.split_at_mut(stride);
    let (vector, products) = products.split_at_mut(stride);
    let mut weights = vec![T::ZERO; columns];
    for k in 0..columns {
        let (column, rest) = matrix.data[k * stride..].split_at_mut(stride);
        let column = &mut column[k..rows];
        blas::add_scaled(cx.isa, column, weights[k].conj(), &pending[k..]);
        let tau = qr::reflect(cx.isa, column);
        left_taus.push(tau);
        diagonals.main.push(column[0].re().into());
        if k + 1 == columns {
            break;
        }
        vector[k..rows].copy_from_slice(column);
        (vector[k.saturating_sub(1)], vector[k]) = (T::ZERO, T::ONE);
        pending[..k].last_mut().into_iter().for_each(|entry| *entry = T::ZERO);
        let step = Step { row: k, rows, tau: tau.conj(), vector, pending };
        let width = (columns - k - 1).div_ceil(part_count(k));
        let parts = rest.chunks_mut(width * stride).zip(weights[k + 1..].chunks_mut(width));
        let mut parts: Vec<_> = parts.zip(products.chunks_mut(work.stride)).collect();
        cx.threads.for_each_chunk(&mut parts, 1, |index, part| {
            let ((others, weights), product) = &mut part[0];
            update_columns(cx.isa, &step, others, weights, product, index == 0);
        });
        let (count, row) = (parts.len(), &mut weights[k + 1..]);
        let (tau, factor, beside) = reflect_row(cx, row);
        right_taus.push(tau);
        diagonals.beside.push(beside);
        right_vectors.column_mut(k)[k..].copy_from_slice(row);
        let pending = &mut pending[k + 1..rows];
        pending.iter_mut().zip(&rest[k + 1..]).for_each(|(pending, &entry)| *pending = -tau * entry);
        for product in products.chunks(work.stride).take(count) {
            blas::add_scaled(cx.isa, pending, -tau * factor, &product[k + 1..]);
        }
    }
    Ok(Reduction { diagonals, left_taus, right_taus, right_vectors })
}

/// A left reflection and what the last right one has yet to add, both as long as padded columns and zero above `row`.
struct Step<'a, T> {
    row: usize,
    rows: usize,
    tau: T,
    vector: &'a [T],
    pending: &'a [T],
}

dispatched! {
    /// Brings the columns up to date, replaces their weights by their top entries' conjugates, and sets `product` to
    /// their weighted sum.
    fn update_columns<T: Scalar, S>(
        simd,
        step: &'a Step<'a, T>,
        columns: &'a mut [T],
        weights: &'a mut [T],
        product: &'a mut [T],
        skips_first: bool,
    ) -> () {
        let line = 64 / size_of::<T>();
        let span = step.row / line * line..step.rows.next_multiple_of(line);
        let (vector, pending) = (vectors::<T, S>(&step.vector[span.clone()]).0, vectors::<T, S>(&step.pending[span.clone()]).0);
        let sums = vectors_mut::<T, S>(&mut product[span.clone()]).0;
        sums.fill(Zeroable::zeroed());
        for (index, (column, weight)) in columns.chunks_exact_mut(step.vector.len()).zip(weights).enumerate() {
            let (factor, mut dots) = (weight.conj().splat(simd), [T::Vector::<S>::zeroed(); 2]);
            for ((entry, &pending), &vector) in vectors_mut::<T, S>(&mut column[span.clone()]).0.iter_mut().zip(pending).zip(vector) {
                *entry = T::vector_mul_add(simd, factor, pending, *entry);
                dots = [dots[1], T::vector_dot(simd, vector, *entry, dots[0])];
            }
            let factor = -step.tau * (T::vector_sum(simd, dots[0]) + T::vector_sum(simd, dots[1]));
            *weight = (column[step.row] + factor).conj();
            let (factor, share) = (factor.splat(simd), if skips_first && index == 0 { T::ZERO } else { *weight }.splat(simd));
            for ((entry, sum), &vector) in vectors_mut::<T, S>(&mut column[span.clone()]).0.iter_mut().zip(&mut *sums).zip(vector) {
                *entry = T::vector_mul_add(simd, factor, vector, *entry);
                *sum = T::vector_mul_add(simd, share, *entry, *sum);
            }
        }
    }
}

/// Replaces `row` by its reflection's vector. Returns `tau`, the factor that scaled the tail, and `beta`.
fn reflect_row<T: Scalar>(cx: Context<'_>, row: &mut [T]) -> (T, T, f64) {
    // Products with a row this small may have underflowed, and it is far below the rounding errors.
    let least = <T::Real as Float>::min_positive_value().sqrt();
    if row.iter().all(|entry| entry.magnitude() < least) {
        row.fill(T::ZERO);
    }
    let alpha = row[0];
    let tau = qr::reflect(cx.isa, row);
    let beta = std::mem::replace(&mut row[0], T::ONE);
    (tau, if tau == T::ZERO { T::ZERO } else { T::ONE.over(alpha - beta) }, beta.re().into())
}
