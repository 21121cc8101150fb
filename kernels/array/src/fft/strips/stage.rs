//! One step of decimation in frequency, in place.

use bytemuck::Zeroable;
use num_complex::Complex;
use pulp::Simd;

use super::{Float, root_of_unity};

/// A butterfly's work for each point grows with its radix. Beyond this, `rustfft`'s convolutions cost less.
pub const LARGEST_RADIX: usize = 251;
/// The pairs of an odd butterfly's results that are summed together, so that their multiply-adds overlap.
const MOST_AT_ONCE: usize = 4;

/// Turns each block into `radix` shorter ones. Transformed, part `k` gives every `radix`th point from `k` on.
pub struct Stage<T> {
    pub radix: usize,
    pub block_len: usize,
    is_inverse: bool,
    /// For each butterfly, the factors of its results after the first.
    twiddles: Vec<Complex<T>>,
    /// For an odd radix, its root of unity to the power `j * k`, for both from 1 to half the radix: by group of
    /// `k`, then by `j`, then by `k`.
    roots: Vec<Complex<T>>,
}

impl<T: Float> Stage<T> {
    pub fn new(radix: usize, block_len: usize, is_inverse: bool) -> Self {
        let powers = |base: usize| (1..radix).map(move |power| root_of_unity(base * power, block_len, is_inverse));
        let twiddles = (0..block_len / radix).flat_map(powers).collect();
        let half = if radix % 2 == 1 { radix / 2 } else { 0 };
        let (group, mut roots) = (half.clamp(1, MOST_AT_ONCE), Vec::new());
        let circle: Vec<_> = (0..radix).map(|power| root_of_unity(power, radix, is_inverse)).collect();
        for first in (1..=half).step_by(group) {
            (1..=half).for_each(|j| roots.extend((first..first + group).map(|k| circle[j * k % radix])));
        }
        Stage { radix, block_len, is_inverse, twiddles, roots }
    }

    #[inline(always)]
    pub fn apply<S: Simd>(&self, simd: S, points: &mut [T::Vector<S>]) {
        // With a constant radix, a butterfly stays in registers.
        match self.radix {
            2 => self.halve(simd, points),
            4 => self.quarter(simd, points),
            3 => self.divide_by_odd::<S, 1, 1>(simd, points, 1),
            5 => self.divide_by_odd::<S, 2, 2>(simd, points, 2),
            7 => self.divide_by_odd::<S, 3, 3>(simd, points, 3),
            radix => self.divide_by_odd::<S, { LARGEST_RADIX / 2 }, MOST_AT_ONCE>(simd, points, radix / 2),
        }
    }

    #[inline(always)]
    fn halve<S: Simd>(&self, simd: S, points: &mut [T::Vector<S>]) {
        let half = self.twiddles.len();
        for block in points.chunks_exact_mut(2 * half) {
            let (low, high) = block.split_at_mut(half);
            for (step, &twiddle) in self.twiddles.iter().enumerate() {
                let [sum, difference] = T::sum_and_difference(simd, low[step], high[step]);
                (low[step], high[step]) =
                    (sum, if step > 0 { T::times(simd, difference, twiddle) } else { difference });
            }
        }
    }

    #[inline(always)]
    fn quarter<S: Simd>(&self, simd: S, points: &mut [T::Vector<S>]) {
        let twiddles = self.twiddles.as_chunks::<3>().0;
        let quarter = twiddles.len();
        for block in points.chunks_exact_mut(4 * quarter) {
            let (low, high) = block.split_at_mut(2 * quarter);
            let ((first, second), (third, fourth)) = (low.split_at_mut(quarter), high.split_at_mut(quarter));
            for (step, &[once, twice, thrice]) in twiddles.iter().enumerate() {
                let [a, b] = T::sum_and_difference(simd, first[step], third[step]);
                let [c, d] = if self.is_inverse {
                    T::sum_and_difference(simd, fourth[step], second[step])
                } else {
                    T::sum_and_difference(simd, second[step], fourth[step])
                };
                let [w, mut y] = T::sum_and_difference(simd, a, c);
                let [mut x, mut z] = T::sum_and_difference(simd, b, T::times_minus_i(simd, d));
                if step > 0 {
                    (x, y, z) = (T::times(simd, x, once), T::times(simd, y, twice), T::times(simd, z, thrice));
                }
                (first[step], second[step], third[step], fourth[step]) = (w, x, y, z);
            }
        }
    }

    /// Points `j` and `radix - j` meet conjugate roots, so their sum and difference need only real factors.
    #[inline(always)]
    fn divide_by_odd<S: Simd, const ROOM: usize, const GROUP: usize>(
        &self,
        simd: S,
        points: &mut [T::Vector<S>],
        half: usize,
    ) {
        let (radix, roots) = (2 * half + 1, &self.roots.as_chunks::<GROUP>().0[..half * half.div_ceil(GROUP)]);
        let (part, mut pairs) = (self.block_len / radix, [[T::Vector::<S>::zeroed(); 2]; ROOM]);
        let pairs = &mut pairs[..half];
        for block in points.chunks_exact_mut(self.block_len) {
            for (step, twiddles) in self.twiddles.chunks_exact(radix - 1).enumerate() {
                let (first, mut total) = (block[step], block[step]);
                for (pair, j) in pairs.iter_mut().zip(1..) {
                    *pair = T::sum_and_difference(simd, block[step + j * part], block[step + (radix - j) * part]);
                    total = T::sum_and_difference(simd, total, pair[0])[0];
                }
                block[step] = total;
                for (group, roots) in roots.chunks_exact(half).enumerate() {
                    let mut sums = [[first; 2]; GROUP];
                    for (sums, root) in sums.iter_mut().zip(&roots[0]) {
                        *sums =
                            [T::add_scaled(simd, first, pairs[0][0], root.re), T::scaled(simd, pairs[0][1], root.im)];
                    }
                    for (&[sum, difference], roots) in pairs[1..].iter().zip(&roots[1..]) {
                        for ([even, odd], root) in sums.iter_mut().zip(roots) {
                            *even = T::add_scaled(simd, *even, sum, root.re);
                            *odd = T::add_scaled(simd, *odd, difference, root.im);
                        }
                    }
                    for (&[even, odd], k) in sums.iter().zip(group * GROUP + 1..half + 1) {
                        let [mut late, mut early] = T::sum_and_difference(simd, even, T::times_minus_i(simd, odd));
                        if step > 0 {
                            early = T::times(simd, early, twiddles[k - 1]);
                            late = T::times(simd, late, twiddles[radix - k - 1]);
                        }
                        (block[step + k * part], block[step + (radix - k) * part]) = (early, late);
                    }
                }
            }
        }
    }
}
