//! The eigenvalues and eigenvectors of any square matrix, by faer.
//!
//! Every matrix is widened to double precision, which halves the code that faer adds to the build.

use faer::dyn_stack::MemStack;
use faer::linalg::evd::{self, ComputeEigenvectors};
use faer::{MatRef, Par};
use num_complex::{Complex, Complex64};
use num_traits::Float;
use pjrt_cpu_kernels_base::Scratch;

use super::{FAILED, normalize};
use crate::Result;
use crate::matrix::Matrix;
use crate::scalar::{Real, Scalar};

/// Writes the eigenvalues, as real and imaginary parts if `T` is real, and the row-major left and right
/// eigenvectors that are wanted. Returns `info`.
pub(crate) fn general<T: Scalar>(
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
        decompose::<Complex64>(order, &entry, wanted)?
    } else {
        decompose::<f64>(order, &entry, wanted)?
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

/// A type for which faer is instantiated.
trait Wide: Scalar<Real = f64> + faer::traits::ComplexField {
    /// A real type gives the two parts of a pair of conjugate vectors in their two columns.
    fn evd(a: &Matrix<Self>, vectors: &mut [Matrix<Self>; 2], stack: &mut MemStack) -> Option<Vec<Complex64>>;
}

fn views<T: Scalar>(vectors: &mut [Matrix<T>; 2]) -> [Option<faer::MatMut<'_, T>>; 2] {
    vectors.each_mut().map(|matrix| (matrix.columns > 0).then(|| matrix.view_mut()))
}

fn diagonal<T>(values: &mut [T]) -> faer::diag::DiagMut<'_, T> {
    faer::ColMut::from_slice_mut(values).as_diagonal_mut()
}

impl Wide for f64 {
    fn evd(a: &Matrix<f64>, vectors: &mut [Matrix<f64>; 2], stack: &mut MemStack) -> Option<Vec<Complex64>> {
        let (mut re, mut im, [left, right]) = (vec![0.0; a.rows], vec![0.0; a.rows], views(vectors));
        evd::evd_real(a.view(), diagonal(&mut re), diagonal(&mut im), left, right, Par::Seq, stack, Default::default())
            .ok()?;
        Some(re.into_iter().zip(im).map(|(re, im)| Complex { re, im }).collect())
    }
}

impl Wide for Complex64 {
    fn evd(a: &Matrix<Self>, vectors: &mut [Matrix<Self>; 2], stack: &mut MemStack) -> Option<Vec<Self>> {
        let (mut values, [left, right]) = (vec![Complex64::ZERO; a.rows], views(vectors));
        evd::evd_cplx(a.view(), diagonal(&mut values), left, right, Par::Seq, stack, Default::default()).ok()?;
        Some(values)
    }
}

fn decompose<W: Wide>(
    order: usize,
    entry: &dyn Fn(usize, usize) -> Complex64,
    wanted: [bool; 2],
) -> Result<Option<Decomposition>> {
    let mut a = Matrix::<W>::zeros(order, order)?;
    for j in 0..order {
        a.column_mut(j).iter_mut().enumerate().for_each(|(i, dest)| *dest = W::new(entry(i, j).re, entry(i, j).im));
    }
    let Some(scale) = normalize(&mut a.data) else { return Ok(None) };
    let weights = balance(&mut a);
    let Some(rescale) = normalize(&mut a.data) else { return Ok(None) };
    let [left, right] = wanted.map(|wanted| if wanted { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No });
    let bytes = evd::evd_scratch::<W>(order, left, right, Par::Seq, Default::default()).unaligned_bytes_required();
    let mut memory = Scratch::<u8>::new(bytes)?;
    // SAFETY: faer stores only plain numbers, and `Scratch` of any type may hold any bytes.
    let stack = MemStack::new(unsafe { std::slice::from_raw_parts_mut(memory.as_mut_ptr().cast(), bytes) });
    let [left, right] = wanted.map(|wanted| Matrix::zeros(order, order * usize::from(wanted)));
    let mut packed = [left?, right?];
    let Some(values) = W::evd(&a, &mut packed, stack) else { return Ok(None) };
    let vectors = [unpack(&packed[0], &values, |i| weights[i].recip())?, unpack(&packed[1], &values, |i| weights[i])?];
    Ok(Some(Decomposition { values: values.iter().map(|value| value * rescale * scale).collect(), vectors }))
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

/// Undoes the balancing, and gives each vector length one and, if it is complex, a real largest entry.
fn unpack<T: Scalar<Real = f64>>(
    packed: &Matrix<T>,
    values: &[Complex64],
    weight: impl Fn(usize) -> f64,
) -> Result<Matrix<Complex64>> {
    let mut vectors = Matrix::<Complex64>::new(packed.rows, packed.columns)?;
    let mut j = 0;
    while j < packed.columns {
        let is_pair = !T::IS_COMPLEX && values[j].im != 0.0 && j + 1 < packed.columns;
        let (vector, mut rest) = vectors.column_and_rest(j, 0);
        for (i, entry) in vector.iter_mut().enumerate() {
            let own = packed.column(j)[i];
            *entry =
                Complex64::new(own.re(), if is_pair { packed.column(j + 1)[i].re() } else { own.im() }) * weight(i);
        }
        normalize(vector);
        let length = vector.iter().map(Complex64::norm_sqr).sum::<f64>().sqrt();
        let largest =
            (0..vector.len()).rev().max_by(|&a, &b| vector[a].norm_sqr().total_cmp(&vector[b].norm_sqr())).unwrap_or(0);
        let phase = if is_pair || T::IS_COMPLEX {
            Scalar::conj(vector[largest]) / vector[largest].norm()
        } else {
            Complex64::ONE
        };
        vector.iter_mut().for_each(|entry| *entry = *entry * phase / length);
        vector[largest].im = 0.0;
        if let Some(mirror) = rest.next().filter(|_| is_pair) {
            mirror.iter_mut().zip(vector).for_each(|(mirror, entry)| *mirror = Scalar::conj(*entry));
        }
        j += 1 + usize::from(is_pair);
    }
    Ok(vectors)
}
