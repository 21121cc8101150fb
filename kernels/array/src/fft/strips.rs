//! Transforms of a power-of-two length, with one signal in each lane of a vector.
//!
//! A *strip* holds a cache line for each point. No butterfly moves data between lanes, so wide vectors pay in full.

use std::f64::consts::TAU;

use bytemuck::{Pod, cast_slice_mut};
use num_complex::Complex;
use pjrt_cpu_kernels_base::{Context, Isa, OutOfMemory, Scratch, SharedSlice};
use pulp::{Simd, WithSimd};
use rustfft::FftNum;

use super::TASK_LEN;
use crate::copy::transpose_matrix;

const LINE: usize = 64;
/// A longer strip would not stay in the second-level cache.
const LONGEST: usize = 4096;
/// The points that take all their remaining stages together, in the first-level cache.
const NEAR_LEN: usize = 256;
/// The strips whose columns are read side by side, so that rows are read in longer runs.
const COLUMN_STRIPS: usize = 4;

pub(super) trait Float: FftNum + Pod {
    type Vector<S: Simd>: Pod;

    fn sum_and_difference<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> [Self::Vector<S>; 2];
    fn times<S: Simd>(simd: S, a: Self::Vector<S>, factor: Complex<Self>) -> Self::Vector<S>;
    fn times_minus_i<S: Simd>(simd: S, a: Self::Vector<S>) -> Self::Vector<S>;
}

macro_rules! impl_float {
    ($real:ty, $vector:ident, $add:ident, $sub:ident, $mul:ident, $splat:ident, $conj:ident, $swap:ident) => {
        impl Float for $real {
            type Vector<S: Simd> = S::$vector;

            #[inline(always)]
            fn sum_and_difference<S: Simd>(simd: S, a: S::$vector, b: S::$vector) -> [S::$vector; 2] {
                [simd.$add(a, b), simd.$sub(a, b)]
            }

            #[inline(always)]
            fn times<S: Simd>(simd: S, a: S::$vector, factor: Complex<$real>) -> S::$vector {
                simd.$mul(simd.$splat(factor), a)
            }

            #[inline(always)]
            fn times_minus_i<S: Simd>(simd: S, a: S::$vector) -> S::$vector {
                simd.$conj(simd.$swap(a))
            }
        }
    };
}
impl_float!(f32, c32s, add_c32s, sub_c32s, mul_e_c32s, splat_c32s, conj_c32s, swap_re_im_c32s);
impl_float!(f64, c64s, add_c64s, sub_c64s, mul_e_c64s, splat_c64s, conj_c64s, swap_re_im_c64s);

pub(super) struct Strips<T> {
    len: usize,
    is_inverse: bool,
    /// For each stage, the first three powers of the root of unity of each butterfly.
    twiddles: Vec<Vec<[Complex<T>; 3]>>,
    /// Where the stages leave each point of the result.
    places: Vec<u16>,
}

impl<T: Float> Strips<T> {
    const LANES: usize = LINE / size_of::<Complex<T>>();

    /// `None` unless the length suits, and `signals` that lie side by side fill a vector.
    pub fn new(len: usize, signals: usize, is_inverse: bool) -> Option<Self> {
        if !(len.is_power_of_two() && (2..=LONGEST).contains(&len) && signals >= Self::LANES) {
            return None;
        }
        let root = |step: usize, size: usize| {
            let (sin, cos) = (if is_inverse { TAU } else { -TAU } * step as f64 / size as f64).sin_cos();
            let [re, im] = [cos, sin].map(|part| T::from_f64(part).unwrap_or(T::zero()));
            Complex { re, im }
        };
        let stage = |size: usize| (0..size / 4).map(|step| [1, 2, 3].map(|power| root(power * step, size))).collect();
        let twiddles = (0..len.ilog2() / 2).map(|index| stage(len >> (2 * index))).collect();
        let places = (0..len as u16).map(|index| index.reverse_bits() >> (u16::BITS - len.ilog2())).collect();
        Some(Strips { len, is_inverse, twiddles, places })
    }

    /// Whether a vector is a whole line. With narrower ones `rustfft` does as well.
    pub fn suit(isa: Isa) -> bool {
        isa.or_narrower() == Isa::Avx512
    }

    /// Transforms each row of `input`, and multiplies by `scale`.
    pub fn transform_rows(
        &self,
        cx: Context<'_>,
        input: &[Complex<T>],
        output: &mut [Complex<T>],
        scale: Option<T>,
    ) -> Result<(), OutOfMemory> {
        let (len, lanes) = (self.len, Self::LANES);
        let task_len = TASK_LEN.next_multiple_of(lanes * len);
        cx.threads.try_for_each_chunk(output, task_len, |task, output| {
            let mut strip = Scratch::<Complex<T>>::new(lanes * len)?;
            let input = &input[task * task_len..][..output.len()];
            for (from, to) in input.chunks(lanes * len).zip(output.chunks_mut(lanes * len)) {
                let rows = from.len() / len;
                if rows < lanes {
                    bytemuck::fill_zeroes(&mut strip);
                }
                // SAFETY: both sides hold `rows` rows.
                unsafe { transpose_matrix(cx.isa, [rows, len], (from.as_ptr(), len), (strip.as_mut_ptr(), lanes)) };
                cx.isa.dispatch(Transform { plan: self, strip: &mut strip, sorts: true });
                if let Some(scale) = scale {
                    let parts = cast_slice_mut::<_, T>(&mut strip);
                    cx.isa.vectorize(
                        #[inline(always)]
                        move || parts.iter_mut().for_each(|part| *part = *part * scale),
                    );
                }
                // SAFETY: as above.
                unsafe { transpose_matrix(cx.isa, [len, rows], (strip.as_ptr(), lanes), (to.as_mut_ptr(), len)) };
            }
            Ok(())
        })
    }

    /// Transforms the columns of each matrix of `width` columns in `data`.
    pub fn transform_columns(&self, cx: Context<'_>, width: usize, data: &mut [Complex<T>]) -> Result<(), OutOfMemory> {
        let (len, lanes, matrices) = (self.len, Self::LANES, data.len() / (self.len * width));
        let group_width = lanes * if len > 1024 { 2 } else { COLUMN_STRIPS * (256 / len).max(1) };
        let (groups, data) = (width.div_ceil(group_width), SharedSlice::new(data));
        cx.threads.try_run(matrices * groups, &|task, _| {
            let (corner, first) = (task / groups * len * width, task % groups * group_width);
            let count = group_width.min(width - first);
            // The spare line keeps the strips from sharing cache sets.
            let strip_len = len + 1;
            let mut strips = Scratch::<[u8; LINE]>::new(count.div_ceil(lanes) * strip_len)?;
            strips[count / lanes * strip_len..].fill([0; LINE]);
            let row = |index: usize| {
                let start = corner + index * width + first;
                // SAFETY: no other task has these columns of this matrix.
                cast_slice_mut::<_, u8>(unsafe { data.part(start..start + count) }).as_chunks_mut::<LINE>()
            };
            cx.isa.vectorize(
                #[inline(always)]
                || {
                    for index in 0..len {
                        let (lines, rest) = row(index);
                        lines.iter().enumerate().for_each(|(strip, line)| strips[strip * strip_len + index] = *line);
                        if !rest.is_empty() {
                            strips[lines.len() * strip_len + index][..rest.len()].copy_from_slice(rest);
                        }
                    }
                },
            );
            for strip in strips.chunks_exact_mut(strip_len) {
                cx.isa.dispatch(Transform { plan: self, strip: cast_slice_mut(&mut strip[..len]), sorts: false });
            }
            cx.isa.vectorize(
                #[inline(always)]
                || {
                    for (index, &place) in self.places.iter().enumerate() {
                        let ((lines, rest), points) = (row(index), &strips[usize::from(place)..]);
                        lines.iter_mut().enumerate().for_each(|(strip, line)| *line = points[strip * strip_len]);
                        if !rest.is_empty() {
                            rest.copy_from_slice(&points[lines.len() * strip_len][..rest.len()]);
                        }
                    }
                },
            );
            Ok(())
        })
    }
}

struct Transform<'a, T> {
    plan: &'a Strips<T>,
    strip: &'a mut [Complex<T>],
    /// Whether to put the points in order.
    sorts: bool,
}

impl<T: Float> WithSimd for Transform<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        assert_eq!(size_of::<T::Vector<S>>(), LINE);
        let (Strips { len, is_inverse, twiddles, places }, points) = (self.plan, cast_slice_mut(self.strip));
        let near_len = NEAR_LEN.min(*len);
        for first in (0..*len).step_by(near_len) {
            for twiddles in twiddles.iter().filter(|twiddles| first % (4 * twiddles.len()) == 0) {
                let points = &mut points[first..][..near_len.max(4 * twiddles.len())];
                stage::<T, S>(simd, points, twiddles, *is_inverse);
            }
            if len.ilog2() % 2 == 1 {
                for pair in points[first..][..near_len].as_chunks_mut().0 {
                    *pair = T::sum_and_difference(simd, pair[0], pair[1]);
                }
            }
        }
        for (index, &place) in places.iter().enumerate().filter(|_| self.sorts) {
            if index < place.into() {
                points.swap(index, place.into());
            }
        }
    }
}

/// Two steps of decimation in frequency, on each block of four times as many points as twiddles.
#[inline(always)]
fn stage<T: Float, S: Simd>(simd: S, points: &mut [T::Vector<S>], twiddles: &[[Complex<T>; 3]], is_inverse: bool) {
    let quarter = twiddles.len();
    for block in points.chunks_exact_mut(4 * quarter) {
        let (low, high) = block.split_at_mut(2 * quarter);
        let ((first, second), (third, fourth)) = (low.split_at_mut(quarter), high.split_at_mut(quarter));
        for (step, &[once, twice, thrice]) in twiddles.iter().enumerate() {
            let [a, b] = T::sum_and_difference(simd, first[step], third[step]);
            let [c, d] = if is_inverse {
                T::sum_and_difference(simd, fourth[step], second[step])
            } else {
                T::sum_and_difference(simd, second[step], fourth[step])
            };
            let [w, mut x] = T::sum_and_difference(simd, a, c);
            let [mut y, mut z] = T::sum_and_difference(simd, b, T::times_minus_i(simd, d));
            if step > 0 {
                (x, y, z) = (T::times(simd, x, twice), T::times(simd, y, once), T::times(simd, z, thrice));
            }
            (first[step], second[step], third[step], fourth[step]) = (w, x, y, z);
        }
    }
}
