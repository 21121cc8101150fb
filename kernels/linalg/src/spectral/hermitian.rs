//! The eigenvalues and eigenvectors of a Hermitian matrix.

use std::ops::Range;

use bytemuck::Zeroable;
use num_traits::Float;
use pjrt_cpu_kernels_base::Context;

use super::rotations::Rotated;
use super::sweeps::Diagonals;
use super::{FAILED, ascending_order, bisection, divide, gather_columns, normalize, unit_roundoff};
use crate::matrix::{Matrix, copy, fill, fill_identity};
use crate::scalar::{Real, Scalar, dispatched, lanes, vectors, vectors_mut};
use crate::view::{MatMut, MatRef, reborrow};
use crate::{Result, blas, qr};

/// Diagonal blocks of this many bytes a column are kept whole, so that every vector is.
const BLOCK_BYTES: usize = 64;
/// The columns of a step are split into as many parts as hold this many entries, up to `MAX_PARTS`.
const PART_ENTRIES: usize = 16 << 10;
const MAX_PARTS: usize = 16;

/// Writes the ascending eigenvalues of the matrix that one triangle of `a` stands for, and returns `info`.
pub(crate) fn hermitian<T: Scalar>(
    cx: Context<'_>,
    a: MatRef<'_, T>,
    lower: bool,
    values: &mut [T::Real],
    mut vectors: Option<MatMut<'_, T>>,
) -> Result<i32> {
    if values.is_empty() || decompose(cx, lower_triangle(a, lower)?, values, reborrow(&mut vectors))?.is_some() {
        return Ok(0);
    }
    values.fill(Float::nan());
    vectors.into_iter().for_each(|vectors| fill(vectors, T::not_a_number()));
    Ok(FAILED)
}

/// The lower triangle and whole diagonal blocks, padded with zeros to whole blocks.
fn lower_triangle<T: Scalar>(a: MatRef<'_, T>, lower: bool) -> Result<Matrix<T>> {
    let (order, block) = (a.nrows(), BLOCK_BYTES / size_of::<T>());
    let mut matrix = Matrix::zeros(order.next_multiple_of(block), order.next_multiple_of(2))?;
    copy(matrix.view_mut().submatrix_mut(0, 0, order, order), if lower { a } else { a.transpose() }, !lower);
    for j in 0..order {
        matrix.column_mut(j)[..j].fill(T::ZERO);
        matrix.column_mut(j)[j] = T::from_real(matrix.column(j)[j].re());
        for i in j / block * block..j {
            matrix.column_mut(j)[i] = matrix.column(i)[j].conj();
        }
    }
    Ok(matrix)
}

fn decompose<T: Scalar>(
    cx: Context<'_>,
    mut matrix: Matrix<T>,
    values: &mut [T::Real],
    mut vectors: Option<MatMut<'_, T>>,
) -> Result<Option<()>> {
    let order = values.len();
    let Some(scale) = normalize(&mut matrix.data) else { return Ok(None) };
    let (mut diagonals, taus) = tridiagonalize(cx, &mut matrix, order)?;
    if vectors.is_none() && bisection::pays(cx.isa, order) {
        let mut found = vec![0.0; order];
        bisection::largest_eigenvalues(cx, &diagonals.main, &diagonals.beside, unit_roundoff::<T>(), &mut found);
        values.iter_mut().zip(found).for_each(|(value, found)| *value = Real::from_f64(found * scale));
        return Ok(Some(()));
    }
    let reflections = matrix.view().submatrix(1, 0, order - 1, order - 1);
    if let Some(mut q) = reborrow(&mut vectors).filter(|_| divide::pays(order)) {
        let Some(found) = divide::eigenvectors(cx, &diagonals)? else { return Ok(None) };
        let columns = ascending_order(&found.values);
        values
            .iter_mut()
            .zip(&columns)
            .for_each(|(value, &column)| *value = Real::from_f64(found.values[column] * scale));
        gather_columns(q.rb_mut(), &found.vectors[0], &columns);
        return qr::multiply(cx, reflections, &taus, q.subrows_mut(1, order - 1), false).map(Some);
    }
    let mut rotated = None;
    if let Some(mut q) = reborrow(&mut vectors) {
        fill_identity(q.rb_mut());
        qr::multiply(cx, reflections, &taus, q.rb_mut().submatrix_mut(1, 1, order - 1, order - 1), true)?;
        rotated = Some(Rotated::new(cx, q.rb())?);
    }
    let Some(columns) = diagonals.eigenvalues(unit_roundoff::<T>(), &mut rotated) else { return Ok(None) };
    let mut found = vec![0.0; order];
    columns.into_iter().zip(diagonals.main).for_each(|(column, value)| found[column] = value);
    let columns = ascending_order(&found);
    values.iter_mut().zip(&columns).for_each(|(value, &column)| *value = Real::from_f64(found[column] * scale));
    if let (Some(rotated), Some(vectors)) = (rotated, vectors) {
        rotated.finish(vectors, &columns, |_, entry| entry);
    }
    Ok(Some(()))
}

/// The vectors of a step, as long as the padded columns and zero above the step's rows.
struct Step<'a, T> {
    /// The last reflection is yet to subtract `v · wᴴ + w · vᴴ` from the matrix.
    v: &'a [T],
    w: &'a [T],
    /// The vector of this step's reflection.
    next: &'a [T],
}

/// Leaves the reflections below the diagonal, and returns their factors.
///
/// A step reads the matrix once: it applies the last reflection, and multiplies by the vector of the next.
fn tridiagonalize<T: Scalar>(cx: Context<'_>, matrix: &mut Matrix<T>, order: usize) -> Result<(Diagonals, Vec<T>)> {
    let mut diagonals = Diagonals { main: Vec::with_capacity(order), beside: Vec::with_capacity(order) };
    let (mut taus, rows) = (Vec::with_capacity(order), matrix.rows);
    let mut work = Matrix::<T>::zeros(rows, 3 + part_count(order))?;
    let (own, products) = work.data.split_at_mut(3 * work.stride);
    let (mut v, own) = own.split_at_mut(work.stride);
    let (w, mut next) = own.split_at_mut(work.stride);
    for k in 0..order {
        let column = &mut matrix.column_mut(k)[k..order];
        blas::add_scaled(cx.isa, column, -w[k].conj(), &v[k..]);
        blas::add_scaled(cx.isa, column, -v[k].conj(), &w[k..]);
        diagonals.main.push(column[0].re().into());
        if k + 1 == order {
            break;
        }
        let tau = qr::reflect(cx.isa, &mut column[1..]);
        diagonals.beside.push(column[1].re().into());
        taus.push(tau);
        next[k..order].copy_from_slice(column);
        (v[k], w[k], next[k], next[k + 1]) = (T::ZERO, T::ZERO, T::ZERO, T::ONE);
        let product = update_and_multiply(cx, matrix, k + 1, &Step { v, w, next }, products, work.stride);
        let (w, tail) = (&mut w[k + 1..order], &next[k + 1..order]);
        w.iter_mut().zip(&product[k + 1..]).for_each(|(w, &product)| *w = tau * product);
        let half = (tau * blas::dot(cx.isa, w, tail)).scale(Real::from_f64(-0.5));
        blas::add_scaled(cx.isa, w, half, tail);
        (v, next) = (next, v);
    }
    Ok((diagonals, taus))
}

fn part_count(order: usize) -> usize {
    1 << (order * order / 2 / PART_ENTRIES).clamp(1, MAX_PARTS).ilog2()
}

/// Updates the columns from `first`, and returns their product with `step.next`. The split depends on the shape alone.
fn update_and_multiply<'a, T: Scalar>(
    cx: Context<'_>,
    matrix: &mut Matrix<T>,
    first: usize,
    step: &Step<'_, T>,
    products: &'a mut [T],
    product_stride: usize,
) -> &'a [T] {
    let (rows, columns, stride) = (matrix.rows, matrix.columns, matrix.stride);
    let (count, mut start) = (part_count(columns - 1 - first).min(products.len() / product_stride), first / 2 * 2);
    let mut rest = &mut matrix.data[start * stride..];
    if count == 1 {
        products[start..rows].fill(T::ZERO);
        update_columns(cx.isa, rest, stride, start..columns, step, &mut products[..rows]);
        return products;
    }
    let mut parts = Vec::with_capacity(count);
    for (index, product) in products.chunks_exact_mut(product_stride).take(count).enumerate() {
        // Equal areas of a triangle.
        let left = ((count - 1 - index) as f64 / count as f64).sqrt() * (columns - first) as f64;
        let end = (columns - left as usize).next_multiple_of(2);
        let part;
        (part, rest) = rest.split_at_mut((end - start) * stride);
        parts.push((part, start..end, &mut product[..rows]));
        start = end;
    }
    cx.threads.for_each_chunk(&mut parts, 1, |_, part| {
        let (part, columns, product) = &mut part[0];
        product[first - 1..].fill(T::ZERO);
        update_columns(cx.isa, part, stride, columns.clone(), step, product);
    });
    let (total, others) = products.split_at_mut(product_stride);
    for other in others.chunks_exact(product_stride).take(count - 1) {
        blas::add_scaled(cx.isa, &mut total[first..rows], T::ONE, &other[first..]);
    }
    total
}

dispatched! {
    /// Takes two columns at a time. Entries below the diagonal block also stand for their mirror images.
    fn update_columns<T: Scalar, S>(
        simd,
        data: &'a mut [T],
        stride: usize,
        columns: Range<usize>,
        step: &'a Step<'a, T>,
        product: &'a mut [T],
    ) -> () {
        let (rows, block) = (product.len(), BLOCK_BYTES / size_of::<T>());
        for (pair, j) in data.chunks_exact_mut(2 * stride).zip(columns.step_by(2)) {
            let (top, (left, right)) = (j / block * block, pair.split_at_mut(stride));
            let (left, right) = (vectors_mut::<T, S>(&mut left[top..rows]).0, vectors_mut::<T, S>(&mut right[top..rows]).0);
            let (v, w) = (vectors::<T, S>(&step.v[top..rows]).0, vectors::<T, S>(&step.w[top..rows]).0);
            let (next, sums) = (vectors::<T, S>(&step.next[top..rows]).0, vectors_mut::<T, S>(&mut product[top..rows]).0);
            let by_v = [(-step.w[j].conj()).splat(simd), (-step.w[j + 1].conj()).splat(simd)];
            let by_w = [(-step.v[j].conj()).splat(simd), (-step.v[j + 1].conj()).splat(simd)];
            let weights = [step.next[j].splat(simd), step.next[j + 1].splat(simd)];
            let mut dots = [T::Vector::<S>::zeroed(); 2];
            for i in 0..left.len() {
                let (v, w, next, mut sum) = (v[i], w[i], next[i], sums[i]);
                for (side, entry) in [&mut left[i], &mut right[i]].into_iter().enumerate() {
                    *entry = T::vector_mul_add(simd, by_v[side], v, T::vector_mul_add(simd, by_w[side], w, *entry));
                    dots[side] = T::vector_dot(simd, *entry, next, dots[side]);
                    sum = T::vector_mul_add(simd, weights[side], *entry, sum);
                }
                if i >= block / lanes::<T, S>() {
                    sums[i] = sum;
                }
            }
            product[j] = product[j] + T::vector_sum(simd, dots[0]);
            product[j + 1] = product[j + 1] + T::vector_sum(simd, dots[1]);
        }
    }
}
