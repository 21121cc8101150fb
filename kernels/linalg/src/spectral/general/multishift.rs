//! Large eigenproblems by `faer`, which has multishift sweeps and aggressive early deflation.
//!
//! It runs on one thread, for its sums would otherwise follow the number of threads. Its answers are checked, because
//! it does not report a failure to converge, and its eigenvectors can overflow or be inaccurate where values repeat.

use faer::diag::DiagMut;
use faer::dyn_stack::{MemBuffer, MemStack, StackReq};
use faer::linalg::evd::{ComputeEigenvectors, EvdError, EvdParams, evd_cplx, evd_real, evd_scratch};
use faer::{MatMut, MatRef, Par, Spec};
use num_complex::Complex64;
use pjrt_cpu_kernels_base::memory::release_unused;
use pjrt_cpu_kernels_base::{Context, Isa, OutOfMemory};

use super::Decomposition;
use super::residuals::{self, unpack, widened};
use crate::Result;
use crate::matrix::Matrix;
use crate::scalar::Scalar;

/// The left and the right eigenvectors, where they are wanted.
type Vectors<'a, T> = [Option<MatMut<'a, T>>; 2];
type Values = std::result::Result<Vec<Complex64>, EvdError>;

/// The types in which the work is done.
pub(super) trait Double: Scalar<Real = f64> + faer::traits::ComplexField {
    /// The order from which `faer` is the faster.
    const LEAST_ORDER: usize;

    /// The vectors are left as [`unpack`] reads them.
    fn solve(a: MatRef<'_, Self>, vectors: Vectors<'_, Self>, stack: &mut MemStack) -> Values;
}

impl Double for f64 {
    const LEAST_ORDER: usize = 300;

    fn solve(a: MatRef<'_, f64>, [left, right]: Vectors<'_, f64>, stack: &mut MemStack) -> Values {
        let (mut real, mut imaginary) = (vec![f64::NAN; a.nrows()], vec![f64::NAN; a.nrows()]);
        let (re, im) = (DiagMut::from_slice_mut(&mut real), DiagMut::from_slice_mut(&mut imaginary));
        evd_real(a, re, im, left, right, Par::Seq, stack, settings())?;
        Ok(real.into_iter().zip(imaginary).map(|(re, im)| Complex64::new(re, im)).collect())
    }
}

impl Double for Complex64 {
    const LEAST_ORDER: usize = 100;

    fn solve(a: MatRef<'_, Self>, [left, right]: Vectors<'_, Self>, stack: &mut MemStack) -> Values {
        let mut values = vec![Complex64::not_a_number(); a.nrows()];
        evd_cplx(a, DiagMut::from_slice_mut(&mut values), left, right, Par::Seq, stack, settings())?;
        Ok(values)
    }
}

/// `faer`'s own numbers of shifts are LAPACK's. About half as many take a quarter less time, from order 300 to 1,000.
fn settings<T: faer::traits::ComplexField>() -> Spec<EvdParams, T> {
    extern "C" fn shifts(order: usize, _: usize) -> usize {
        2 * (order / 80).clamp(if order < 150 { 4 } else { 8 }, 128)
    }
    extern "C" fn window(order: usize, active: usize) -> usize {
        shifts(order, active) / 2 * 3
    }
    let mut settings = Spec::<EvdParams, T>::default();
    (settings.schur.recommended_shift_count, settings.schur.recommended_deflation_window) = (shifts, window);
    settings
}

/// Decomposes a finite matrix whose entries are at most about one. `None` unless the results pass the checks.
pub(super) fn decompose<T: Double>(
    cx: Context<'_>,
    a: &Matrix<T>,
    wanted: [bool; 2],
    roundoff: f64,
) -> Result<Option<Decomposition>> {
    let order = a.rows;
    let [left, right] = wanted.map(|is_wanted| Matrix::<T>::new(order, if is_wanted { order } else { 0 }));
    let mut packed = [left?, right?];
    let [left, right] =
        wanted.map(|is_wanted| if is_wanted { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No });
    let mut memory = allocate(evd_scratch::<T>(order, left, right, Par::Seq, settings()))?;
    let views = packed.each_mut().map(|matrix| (matrix.columns > 0).then(|| view_mut(matrix)));
    let values = T::solve(view(a), views, MemStack::new(&mut memory));
    drop(memory);

    let Some(values) = values.ok().filter(|values| have_the_traces(cx.isa, a, values)) else { return Ok(None) };
    let tolerance = residuals::tolerance(cx.isa, a, roundoff);
    let mut vectors = [Matrix::new(order, 0)?, Matrix::new(order, 0)?];
    for (side, packed) in packed.into_iter().enumerate().filter(|&(side, _)| wanted[side]) {
        if !residuals::of_vectors(cx, a, &values, &packed, side == 0)?.iter().all(|&residual| residual <= tolerance) {
            return Ok(None);
        }
        vectors[side] = Matrix::new(order, order)?;
        (0..order).for_each(|j| unpack(&packed, &values, j, vectors[side].column_mut(j)));
    }
    Ok(Some(Decomposition { values, vectors }))
}

fn allocate(request: StackReq) -> Result<MemBuffer> {
    let memory = MemBuffer::try_new(request).or_else(|_| {
        release_unused();
        MemBuffer::try_new(request)
    });
    memory.map_err(|_| OutOfMemory { bytes: request.size_bytes() })
}

fn view<T>(matrix: &Matrix<T>) -> MatRef<'_, T> {
    MatRef::from_column_major_slice_with_stride(&matrix.data, matrix.rows, matrix.columns, matrix.stride)
}

fn view_mut<T>(matrix: &mut Matrix<T>) -> MatMut<'_, T> {
    MatMut::from_column_major_slice_with_stride_mut(&mut matrix.data, matrix.rows, matrix.columns, matrix.stride)
}

/// Whether the values and their squares add up to the traces of `a` and `a²`, as those of any nearby matrix do however
/// sensitive they are, and whether a real matrix has them in conjugate pairs, the upper first.
fn have_the_traces<T: Scalar<Real = f64>>(isa: Isa, a: &Matrix<T>, values: &[Complex64]) -> bool {
    let (order, norm, a) = (a.rows, residuals::frobenius_norm(isa, a), a.view());
    let tolerance = 16.0 * order as f64 * f64::EPSILON * norm;
    let (mut first, mut second) = (Complex64::ZERO, Complex64::ZERO);
    for (i, value) in values.iter().enumerate() {
        first += widened(a[(i, i)]) - value;
        second += (0..order).map(|j| widened(a[(i, j)] * a[(j, i)])).sum::<Complex64>() - value * value;
    }
    let is_paired = |(i, value): (usize, &Complex64)| {
        let partner = if value.im > 0.0 { i + 1 } else { i.wrapping_sub(1) };
        value.im == 0.0 || values.get(partner) == Some(&value.conj())
    };
    first.norm() <= tolerance
        && second.norm() <= tolerance * norm
        && (T::IS_COMPLEX || values.iter().enumerate().all(is_paired))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The checks would hide a misreading of `faer`'s results behind the slower method.
    #[test]
    fn an_ordinary_matrix_passes_the_checks() {
        fn passes<T: Double>() -> bool {
            let (mut rng, mut a) = (fastrand::Rng::with_seed(0), Matrix::<T>::new(90, 90).unwrap());
            a.data.fill_with(|| T::new(rng.f64() - 0.5, rng.f64() - 0.5));
            decompose(Context::default(), &a, [true; 2], f64::EPSILON).unwrap().is_some()
        }
        assert!(passes::<f64>() && passes::<Complex64>());
    }
}
