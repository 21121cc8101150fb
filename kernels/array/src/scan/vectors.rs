//! Scans within vector registers.

use bytemuck::{Pod, bytes_of, cast_slice, cast_slice_mut, pod_read_unaligned};

use super::monoid::{Element, Monoid};
use super::scan_one_by_one;

/// The shuffles of one kind of register, for lanes of `T`. A value is proof that the CPU has them.
pub(super) trait Shuffles: Copy {
    type Vector: Pod;

    /// Hides a vector's origin from the compiler, which would otherwise follow single lanes through the shuffles.
    fn opaque(self, vector: Self::Vector) -> Self::Vector;
    fn reversed<T>(self, vector: Self::Vector) -> Self::Vector;
    /// The last lane in every lane.
    fn last<T>(self, vector: Self::Vector) -> Self::Vector;
    /// Combines each lane with all before it.
    fn scan<T: Element, M: Monoid>(self, vector: Self::Vector) -> Self::Vector;

    #[inline(always)]
    fn splat<T: Element>(self, value: T) -> Self::Vector {
        pod_read_unaligned(&cast_slice::<T, u8>(&[value; 8])[..size_of::<Self::Vector>()])
    }

    #[inline(always)]
    fn combine<T: Element, M: Monoid>(self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
        let (a, mut b) = ([self.opaque(a)], [self.opaque(b)]);
        for (&a, b) in cast_slice::<_, T>(&a).iter().zip(cast_slice_mut(&mut b)) {
            *b = M::combine(a, *b);
        }
        self.opaque(b[0])
    }
}

#[inline(always)]
pub(super) fn scan_block<S: Shuffles, T: Element, M: Monoid>(
    simd: S,
    reverse: bool,
    offset: T,
    input: &[T],
    output: &mut [T],
) -> T {
    let lanes = size_of::<S::Vector>() / size_of::<T>();
    let split = if reverse { input.len() % lanes } else { input.len() / lanes * lanes };
    let ((input_low, input_high), (output_low, output_high)) = (input.split_at(split), output.split_at_mut(split));
    let (low, high) = ((input_low, output_low), (input_high, output_high));
    let (vectors, rest) = if reverse { (high, low) } else { (low, high) };
    let total = match reverse {
        true => scan_vectors::<S, T, M, true>(simd, offset, vectors.0, vectors.1),
        false => scan_vectors::<S, T, M, false>(simd, offset, vectors.0, vectors.1),
    };
    if rest.0.is_empty() { total } else { scan_one_by_one::<T, M>(reverse, offset, total, rest.0, rest.1) }
}

#[inline(always)]
fn scan_vectors<S: Shuffles, T: Element, M: Monoid, const REVERSE: bool>(
    simd: S,
    offset: T,
    input: &[T],
    output: &mut [T],
) -> T {
    let (bytes, lanes) = (size_of::<S::Vector>(), size_of::<S::Vector>() / size_of::<T>());
    let (offset, mut total, count) = (simd.splat(offset), simd.splat(M::identity::<T>()), input.len() / lanes);
    let (input, output) =
        (&cast_slice::<T, u8>(input)[..count * bytes], &mut cast_slice_mut::<T, u8>(output)[..count * bytes]);
    for step in 0..count {
        let start = bytes * if REVERSE { count - 1 - step } else { step };
        let vector = pod_read_unaligned(&input[start..][..bytes]);
        let sums = simd.scan::<T, M>(if REVERSE { simd.reversed::<T>(vector) } else { vector });
        let results = simd.combine::<T, M>(offset, simd.combine::<T, M>(total, sums));
        output[start..][..bytes].copy_from_slice(bytes_of(&if REVERSE {
            simd.reversed::<T>(results)
        } else {
            results
        }));
        total = simd.combine::<T, M>(total, simd.last::<T>(sums));
    }
    pod_read_unaligned(&bytes_of(&total)[..size_of::<T>()])
}
