//! The eigenvalues and eigenvectors of any square matrix.
//!
//! The matrix is widened to double precision, balanced and brought to its Schur form. Eigenvectors come from
//! the complex triangular form by substitution.

use num_complex::Complex64;
use num_traits::Float;
use pjrt_cpu_kernels_base::{Context, Isa};

use super::{FAILED, normalize, schur};
use crate::Result;
use crate::blas::{self, Factor, Part, subtract_product};
use crate::matrix::Matrix;
use crate::scalar::{Real, Scalar};
use crate::view::MatRef;

/// Writes the eigenvalues, as real and imaginary parts if `T` is real, and the row-major left and right
/// eigenvectors that are wanted. Returns `info`.
pub(crate) fn general<T: Scalar>(
    cx: Context<'_>,
    a: MatRef<'_, T>,
    [values, imaginary]: [&mut [T]; 2],
    vectors: [Option<&mut [T::Real]>; 2],
) -> Result<i32> {
    let (order, wanted) = (a.nrows(), vectors.each_ref().map(Option::is_some));
    if order == 0 {
        return Ok(0);
    }
    let entry = |i: usize, j: usize| Complex64::new(a[(i, j)].re().into(), a[(i, j)].im().into());
    let found = if T::IS_COMPLEX {
        decompose::<Complex64>(cx, order, &entry, wanted)?
    } else {
        decompose::<f64>(cx, order, &entry, wanted)?
    };
    let narrow = |z: Option<Complex64>| z.map_or([Float::nan(); 2], |z| [z.re, z.im].map(T::Real::from_f64));
    for (index, value) in values.iter_mut().enumerate() {
        let [re, im] = narrow(found.as_ref().map(|found| found.values[index]));
        *value = T::new(re, im);
        if let Some(imaginary) = imaginary.get_mut(index) {
            *imaginary = T::from_real(im);
        }
    }
    for (side, dest) in vectors.into_iter().enumerate() {
        for (index, dest) in dest.unwrap_or_default().as_chunks_mut().0.iter_mut().enumerate() {
            *dest = narrow(found.as_ref().map(|found| found.vectors[side].column(index % order)[index / order]));
        }
    }
    Ok(if found.is_some() { 0 } else { FAILED })
}

struct Decomposition {
    values: Vec<Complex64>,
    /// The left and the right ones. Those that are not wanted have no columns.
    vectors: [Matrix<Complex64>; 2],
}

fn decompose<W: Scalar<Real = f64>>(
    cx: Context<'_>,
    order: usize,
    entry: &dyn Fn(usize, usize) -> Complex64,
    wanted: [bool; 2],
) -> Result<Option<Decomposition>> {
    let (sources, mut a) = (isolating_order(order, entry), Matrix::<W>::zeros(order, order)?);
    for (j, &column) in sources.iter().enumerate() {
        for (dest, &row) in a.column_mut(j).iter_mut().zip(&sources) {
            let Complex64 { re, im } = entry(row, column);
            *dest = W::new(re, im);
        }
    }
    let Some(scale) = normalize(&mut a.data) else { return Ok(None) };
    let weights = balance(&mut a);
    let Some(rescale) = normalize(&mut a.data) else { return Ok(None) };
    let Some(form) = schur::decompose(cx, a, wanted.contains(&true))? else { return Ok(None) };
    let values: Vec<_> = (0..order).map(|index| form.triangle.column(index)[index] * rescale * scale).collect();
    let mut vectors = [Matrix::zeros(order, 0)?, Matrix::zeros(order, 0)?];
    for side in (0..2).filter(|&side| wanted[side]) {
        let (mut found, negated) = (Matrix::zeros(order, order)?, negated_vectors(cx.isa, &form.triangle, side == 0)?);
        subtract_product(
            cx,
            found.view_mut(),
            Part::All,
            Factor::plain(form.basis.view()),
            Factor::plain(negated.view()),
        )?;
        vectors[side] = negated;
        for j in 0..order {
            for ((&row, &weight), entry) in sources.iter().zip(&weights).zip(found.column(j)) {
                vectors[side].column_mut(j)[row] = if side == 0 { entry / weight } else { entry * weight };
            }
        }
        standardize(&mut vectors[side], &values, !W::IS_COMPLEX);
    }
    Ok(Some(Decomposition { values, vectors }))
}

/// An order of the rows and columns that puts each eigenvalue which needs no arithmetic into a triangular corner.
fn isolating_order(order: usize, entry: &dyn Fn(usize, usize) -> Complex64) -> Vec<usize> {
    let mut sources: Vec<usize> = (0..order).collect();
    let (mut start, mut end) = (0, order);
    loop {
        let is_alone = |at: usize, entry: &dyn Fn(usize, usize) -> Complex64| {
            (start..end).all(|other| other == at || entry(sources[at], sources[other]) == Complex64::ZERO)
        };
        if let Some(row) = (start..end).rev().find(|&row| is_alone(row, entry)) {
            end -= 1;
            sources.swap(row, end);
        } else if let Some(column) = (start..end).find(|&column| is_alone(column, &|j, i| entry(i, j))) {
            sources.swap(column, start);
            start += 1;
        } else {
            return sources;
        }
    }
}

/// The left or right eigenvectors of an upper triangle whose entries are at most about one, each with -1 as its own entry.
fn negated_vectors(isa: Isa, triangle: &Matrix<Complex64>, is_left: bool) -> Result<Matrix<Complex64>> {
    const LARGE: f64 = 1e100;
    let order = triangle.rows;
    let mut vectors = Matrix::zeros(order, order)?;
    for k in 0..order {
        let (value, x) = (triangle.column(k)[k], vectors.column_mut(k));
        // A repeated eigenvalue is moved by a rounding error.
        let least = (f64::EPSILON * value.magnitude()).max(LARGE.recip());
        let gap = |j: usize| {
            Some(value - triangle.column(j)[j]).filter(|gap| gap.magnitude() >= least).unwrap_or(least.into())
        };
        let keep_small = |x: &mut [Complex64], j: usize| {
            let size = x[j].magnitude();
            if size > LARGE {
                blas::scale(isa, x, size.recip().into());
            }
        };
        x[k] = -Complex64::ONE;
        if is_left {
            for j in k + 1..order {
                x[j] = Scalar::conj(blas::dot(isa, &x[k..j], &triangle.column(j)[k..]).over(gap(j)));
                keep_small(x, j);
            }
            continue;
        }
        for j in (0..=k).rev() {
            if j < k {
                x[j] = x[j].over(gap(j));
                keep_small(x, j);
            }
            let (above, solved) = x.split_at_mut(j);
            blas::add_scaled(isa, above, solved[0], triangle.column(j));
        }
    }
    Ok(vectors)
}

/// Replaces `a` by `d⁻¹ · a · d`, whose rows and columns have like norms, and returns the powers of two in `d`.
fn balance<T: Scalar<Real = f64>>(a: &mut Matrix<T>) -> Vec<f64> {
    const MAX_ROUNDS: usize = 100;
    let mut weights = vec![1.0; a.rows];
    let mut a = a.view_mut();
    for _ in 0..MAX_ROUNDS {
        let mut is_balanced = true;
        for (i, weight) in weights.iter_mut().enumerate() {
            let norms = (0..a.nrows()).map(|j| (a[(i, j)].magnitude(), a[(j, i)].magnitude()));
            let (row, column) = norms.fold((0.0, 0.0), |sums, norms| (sums.0 + norms.0, sums.1 + norms.1));
            let factor = ((row / column).log2() / 2.0).round().exp2();
            if (1e-100..1e100).contains(&(*weight * factor)) && column * factor + row / factor < 0.95 * (column + row) {
                for j in (0..a.nrows()).filter(|&j| j != i) {
                    (a[(i, j)], a[(j, i)]) = (a[(i, j)].scale(factor.recip()), a[(j, i)].scale(factor));
                }
                (*weight, is_balanced) = (*weight * factor, false);
            }
        }
        if is_balanced {
            break;
        }
    }
    weights
}

/// Gives each vector length one and, if it is complex, a real largest entry. Those of a real matrix become
/// exactly real, or exactly conjugate in pairs.
fn standardize(vectors: &mut Matrix<Complex64>, values: &[Complex64], is_real: bool) {
    let mut j = 0;
    while j < values.len() {
        let is_pair = is_real && values[j].im != 0.0;
        let (vector, mut rest) = vectors.column_and_rest(j, 0);
        if is_real && !is_pair {
            vector.iter_mut().for_each(|entry| entry.im = 0.0);
        }
        normalize(vector);
        let length = vector.iter().map(Complex64::norm_sqr).sum::<f64>().sqrt();
        let largest =
            (0..vector.len()).rev().max_by(|&a, &b| vector[a].norm_sqr().total_cmp(&vector[b].norm_sqr())).unwrap_or(0);
        let phase =
            if is_pair || !is_real { Scalar::conj(vector[largest]) / vector[largest].norm() } else { Complex64::ONE };
        vector.iter_mut().for_each(|entry| *entry = *entry * phase / length);
        vector[largest].im = 0.0;
        if let Some(mirror) = rest.next().filter(|_| is_pair) {
            mirror.iter_mut().zip(vector).for_each(|(mirror, entry)| *mirror = Scalar::conj(*entry));
        }
        j += 1 + usize::from(is_pair);
    }
}
