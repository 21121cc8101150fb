//! Operations on contiguous vectors.

use bytemuck::Zeroable;
use pjrt_cpu_kernels_base::Isa;

use crate::scalar::{Scalar, dispatched, vectors, vectors_mut};

/// Shorter vectors are not worth a call.
const SHORT: usize = 8;

/// `conj(x) · y`
#[inline]
pub(crate) fn dot<T: Scalar>(isa: Isa, x: &[T], y: &[T]) -> T {
    if x.len() < SHORT { dot_one_by_one(T::ZERO, x, y) } else { dot_in_vectors(isa, x, &y[..x.len()]) }
}

#[inline(always)]
fn dot_one_by_one<T: Scalar>(start: T, x: &[T], y: &[T]) -> T {
    x.iter().zip(y).fold(start, |sum, (&x, &y)| sum + x.conj() * y)
}

dispatched! {
    fn dot_in_vectors<T: Scalar, S>(simd, x: &'a [T], y: &'a [T]) -> T {
        let ((x, x_tail), (y, y_tail)) = (vectors::<T, S>(x), vectors::<T, S>(y));
        let ((x, x_rest), (y, y_rest)) = (x.as_chunks::<4>(), y.as_chunks::<4>());
        let mut sums = [T::Vector::<S>::zeroed(); 4];
        for (x, y) in x.iter().zip(y) {
            for part in 0..4 {
                sums[part] = T::vector_dot(simd, x[part], y[part], sums[part]);
            }
        }
        for (&x, &y) in x_rest.iter().zip(y_rest) {
            sums[0] = T::vector_dot(simd, x, y, sums[0]);
        }
        let [a, b, c, d] = sums;
        let negated = T::vector_sub(simd, T::vector_sub(simd, Zeroable::zeroed(), b), c);
        let sum = T::vector_sub(simd, a, T::vector_sub(simd, negated, d));
        dot_one_by_one(T::ZERO, x_tail, y_tail) + T::vector_sum(simd, sum)
    }
}

/// `y += factor · x`
#[inline]
pub(crate) fn add_scaled<T: Scalar>(isa: Isa, y: &mut [T], factor: T, x: &[T]) {
    if y.len() < SHORT {
        add_scaled_one_by_one(y, factor, x)
    } else {
        add_scaled_in_vectors(isa, factor, &x[..y.len()], y)
    }
}

#[inline(always)]
fn add_scaled_one_by_one<T: Scalar>(y: &mut [T], factor: T, x: &[T]) {
    y.iter_mut().zip(x).for_each(|(y, &x)| *y = *y + factor * x);
}

dispatched! {
    fn add_scaled_in_vectors<T: Scalar, S>(simd, factor: T, x: &'a [T], y: &'a mut [T]) -> () {
        let ((x, x_tail), (y, y_tail), factors) = (vectors::<T, S>(x), vectors_mut::<T, S>(y), factor.splat(simd));
        for (y, &x) in y.iter_mut().zip(x) {
            *y = T::vector_mul_add(simd, factors, x, *y);
        }
        add_scaled_one_by_one(y_tail, factor, x_tail);
    }
}

dispatched! {
    /// `x *= factor`
    pub(crate) fn scale<T: Scalar, S>(_simd, x: &'a mut [T], factor: T) -> () {
        for x in x {
            *x = *x * factor;
        }
    }
}

dispatched! {
    /// The index of the first entry of the largest magnitude. NaNs do not count.
    pub(crate) fn largest<T: Scalar, S>(_simd, x: &'a [T]) -> usize {
        const BLOCK: usize = 32;
        let (mut best, mut start) = (T::Real::ZERO, 0);
        for (index, block) in x.chunks(BLOCK).enumerate() {
            let mut has_better = false;
            for entry in block {
                has_better |= entry.magnitude() > best;
            }
            if has_better {
                start = index * BLOCK;
                best = block.iter().fold(best, |best, entry| if entry.magnitude() > best { entry.magnitude() } else { best });
            }
        }
        x[start..].iter().position(|entry| entry.magnitude() == best).map_or(0, |offset| start + offset)
    }
}
