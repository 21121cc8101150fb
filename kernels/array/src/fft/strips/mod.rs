//! Transforms with one signal in each lane of a vector, for lengths with small prime factors.
//!
//! A *strip* holds a vector for each point. No butterfly moves data between lanes, so wide vectors pay in full.

mod columns;
mod rows;
mod stage;
mod vector;

use std::f64::consts::TAU;

use bytemuck::cast_slice_mut;
use num_complex::Complex;
use pjrt_cpu_kernels_base::{Isa, Target};
use pulp::{Simd, WithSimd};

pub use self::rows::RowStrips;
use self::stage::{LARGEST_RADIX, Stage};
pub use self::vector::Float;

/// Longer strips would take much of each thread's memory, however large its cache.
const LONGEST: usize = 4096;

/// `rustfft` spends more on starting a shorter transform than on its butterflies.
const SHORT: usize = 32;

/// Whether strips are faster than `rustfft`, which has vectors of up to 256 bits, and good butterflies for the factors 2
/// and 3.
fn suit(target: Target, len: usize) -> bool {
    match target.isa {
        Isa::Avx512 => true,
        Isa::Portable if !cfg!(target_arch = "aarch64") => false,
        _ => len <= SHORT || !6usize.pow(12).is_multiple_of(len),
    }
}

/// The first of `size` roots of unity, in the transform's direction, to a power.
fn root_of_unity<T: Float>(power: usize, size: usize, is_inverse: bool) -> Complex<T> {
    let (sin, cos) = (if is_inverse { TAU } else { -TAU } * (power % size) as f64 / size as f64).sin_cos();
    let is_on_axis = (4 * power).is_multiple_of(size);
    let [re, im] =
        [cos, sin].map(|part| T::from_f64(if is_on_axis { part.round() } else { part }).unwrap_or(T::zero()));
    Complex { re, im }
}

pub struct Strips<T> {
    isa: Isa,
    /// The signals of a strip.
    lanes: usize,
    len: usize,
    stages: Vec<Stage<T>>,
    /// The points that take all their remaining stages together, in the first-level cache.
    near_len: usize,
    /// Where the stages leave each point of the result.
    places: Vec<u16>,
}

impl<T: Float> Strips<T> {
    /// `None` unless the length suits, and `signals` that lie side by side fill a vector.
    pub fn new(target: Target, len: usize, signals: usize, is_inverse: bool) -> Option<Self> {
        let (Target { isa, caches, .. }, line) = (target, target.vector_bytes());
        // A strip must stay in the second-level cache.
        let (longest, lanes) = (LONGEST.min(caches.l2 / 4 / line), line / size_of::<Complex<T>>());
        if !(2..=longest).contains(&len) || signals < lanes || !suit(target, len) {
            return None;
        }
        let (mut factors, mut rest) = (Vec::new(), len);
        for radix in [4, 2].into_iter().chain((3..=LARGEST_RADIX).step_by(2)) {
            while rest.is_multiple_of(radix) {
                factors.push((radix, rest));
                rest /= radix;
            }
        }
        if rest > 1 {
            return None;
        }
        let stages: Vec<_> = factors.into_iter().map(|(radix, len)| Stage::new(radix, len, is_inverse)).collect();
        let place = |point: usize| {
            let digits = stages
                .iter()
                .map(|stage| point / (len / stage.block_len) % stage.radix * stage.block_len / stage.radix);
            digits.sum::<usize>() as u16
        };
        let places = (0..len).map(place).collect();
        let fits_near = |&block_len: &usize| block_len * line <= caches.l1_tile();
        let near_len = stages.iter().map(|stage| stage.block_len).find(fits_near).unwrap_or(len);
        Some(Strips { isa, lanes, len, stages, near_len, places })
    }

    /// Transforms a strip, or several short ones.
    fn transform(&self, strip: &mut [Complex<T>]) {
        self.isa.dispatch(Transform { plan: self, strip });
    }
}

struct Transform<'a, T> {
    plan: &'a Strips<T>,
    strip: &'a mut [Complex<T>],
}

impl<T: Float> WithSimd for Transform<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        // A constant, which leaves the butterflies out of the code for CPUs without vectors.
        assert!(const { size_of::<T::Vector<S>>() > size_of::<Complex<T>>() || cfg!(target_arch = "aarch64") });
        let (Strips { len, stages, .. }, points) = (self.plan, cast_slice_mut(self.strip));
        let near_len = if points.len() > *len { points.len() } else { self.plan.near_len };
        for first in (0..points.len()).step_by(near_len) {
            for stage in stages.iter().filter(|stage| first % stage.block_len == 0) {
                stage.apply(simd, &mut points[first..][..near_len.max(stage.block_len)]);
            }
        }
    }
}
