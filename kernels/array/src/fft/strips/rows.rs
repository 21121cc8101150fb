//! Rows, complex or real, which are transposed into a strip and back.
//!
//! A real signal of even length is transformed as a complex one of half the length. Two signals never share a lane,
//! which would pass the rounding errors and NaNs of one to the other.

use bytemuck::{cast_slice, cast_slice_mut, fill_zeroes};
use num_complex::Complex;
use pjrt_cpu_kernels_base::{Context, OutOfMemory, Scratch, Target};
use pulp::{Simd, WithSimd};

use super::{Float, Strips, root_of_unity};
use crate::copy::{transpose_each, transpose_matrix};
use crate::fft::{FftKind, task_len};

/// Short strips go together until they have about so many points, which spares each its own calls.
const BATCH_POINTS: usize = 128;

pub struct RowStrips<T> {
    strips: Strips<T>,
    kind: FftKind,
    /// The length of a signal.
    len: usize,
    /// For a real signal of even length, what each point's difference from its mirror image is multiplied by.
    twists: Vec<Complex<T>>,
    scale: Option<T>,
}

impl<T: Float> RowStrips<T> {
    /// The results are multiplied by `scale`.
    pub fn new(target: Target, kind: FftKind, len: usize, rows: usize, scale: Option<T>) -> Option<Self> {
        let is_halved = kind.is_real() && len.is_multiple_of(2) && len > 2;
        let strips = Strips::new(target, if is_halved { len / 2 } else { len }, rows, kind.is_inverse())?;
        // A quarter turn more than the point's own root.
        let twist = |point: usize| root_of_unity(4 * point + len, 4 * len, kind.is_inverse());
        let twists = if is_halved { (0..=len / 2).map(twist).collect() } else { Vec::new() };
        Some(RowStrips { strips, kind, len, twists, scale })
    }

    pub fn transform(&self, cx: Context<'_>, input: &[T], output: &mut [T]) -> Result<(), OutOfMemory> {
        let (len, lanes, spectrum) = (self.len, self.strips.lanes, 2 * (self.len / 2 + 1));
        let [read, written] = match self.kind {
            FftKind::RealForward => [len, spectrum],
            FftKind::RealInverse => [spectrum, len],
            _ => [2 * len; 2],
        };
        let batch_rows = lanes * (BATCH_POINTS / self.strips.len).max(1);
        let task_rows = (task_len(cx) / self.strips.len).max(1).next_multiple_of(batch_rows);
        cx.threads.try_for_each_chunk(output, task_rows * written, |task, output| {
            let strip_len = batch_rows * (self.strips.len + 1);
            let mut memory = Scratch::<Complex<T>>::new(2 * strip_len)?;
            let (strips, spare) = memory.split_at_mut(strip_len);
            let input = &input[task * task_rows * read..][..output.len() / written * read];
            for (from, to) in input.chunks(batch_rows * read).zip(output.chunks_mut(batch_rows * written)) {
                self.transform_batch(from.len() / read, from, to, [strips, spare]);
            }
            Ok(())
        })
    }

    fn transform_batch(&self, rows: usize, from: &[T], to: &mut [T], [strips, spare]: [&mut [Complex<T>]; 2]) {
        let (&Strips { isa, lanes, len, .. }, is_odd_real) =
            (&self.strips, self.kind.is_real() && self.twists.is_empty());
        let (strips, spectrum) = (&mut strips[..rows.next_multiple_of(lanes) * len], self.len / 2 + 1);
        match self.kind {
            FftKind::RealInverse => {
                self.load(rows, cast_slice(from), spare);
                for strip in spare.chunks_exact_mut(lanes * spectrum).take(rows.div_ceil(lanes)) {
                    for point in [0, if is_odd_real { 0 } else { self.len / 2 }] {
                        strip[point * lanes..][..lanes].iter_mut().for_each(|value| value.im = T::zero());
                    }
                }
                isa.dispatch(Pass { plan: self, is_before: true, from: spare, to: strips });
            }
            _ if is_odd_real => {
                let widened = &mut spare[..from.len()];
                widened.iter_mut().zip(from).for_each(|(to, &re)| *to = Complex { re, im: T::zero() });
                self.load(rows, widened, strips);
            }
            _ => self.load(rows, cast_slice(from), strips),
        }
        self.strips.transform(strips);
        isa.dispatch(Pass { plan: self, is_before: false, from: strips, to: spare });
        if is_odd_real && self.kind == FftKind::RealInverse {
            self.store(rows, spare, &mut strips[..to.len()]);
            to.iter_mut().zip(&*strips).for_each(|(to, from)| *to = from.re);
        } else {
            self.store(rows, spare, cast_slice_mut(to));
        }
    }

    fn load(&self, rows: usize, from: &[Complex<T>], strips: &mut [Complex<T>]) {
        let (&Strips { isa, lanes, .. }, width) = (&self.strips, from.len() / rows);
        transpose_each(isa, rows / lanes, [lanes, width], from, strips);
        if let (whole, rest @ 1..) = (rows / lanes * lanes * width, rows % lanes) {
            let (from, strip) = (&from[whole..], &mut strips[whole..][..lanes * width]);
            fill_zeroes(strip);
            // SAFETY: `from` has `rest` rows, and the strip a line for each of their points.
            unsafe { transpose_matrix(isa, [rest, width], (from.as_ptr(), width), (strip.as_mut_ptr(), lanes)) };
        }
    }

    fn store(&self, rows: usize, strips: &[Complex<T>], to: &mut [Complex<T>]) {
        let (&Strips { isa, lanes, .. }, width) = (&self.strips, to.len() / rows);
        transpose_each(isa, rows / lanes, [width, lanes], strips, to);
        if let (whole, rest @ 1..) = (rows / lanes * lanes * width, rows % lanes) {
            let (strip, to) = (&strips[whole..][..lanes * width], &mut to[whole..]);
            // SAFETY: as in `load`.
            unsafe { transpose_matrix(isa, [width, rest], (strip.as_ptr(), lanes), (to.as_mut_ptr(), width)) };
        }
    }
}

/// A copy from some strips to others. Before the stages it completes a real signal's spectrum, and after them it puts the
/// points in order.
struct Pass<'a, T> {
    plan: &'a RowStrips<T>,
    is_before: bool,
    from: &'a [Complex<T>],
    to: &'a mut [Complex<T>],
}

/// Goes between a real signal's spectrum and that of its even and odd points as one complex signal, times two.
#[inline(always)]
fn mix<T: Float, S: Simd>(simd: S, point: T::Vector<S>, mirror: T::Vector<S>, twist: Complex<T>) -> T::Vector<S> {
    let [sum, difference] = T::sum_and_difference(simd, point, T::conjugate(simd, mirror));
    T::sum_and_difference(simd, sum, T::times(simd, difference, twist))[0]
}

impl<T: Float> WithSimd for Pass<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (from, to) = (cast_slice::<_, T::Vector<S>>(self.from), cast_slice_mut::<_, T::Vector<S>>(self.to));
        let (len, spectrum) = (self.plan.strips.len, self.plan.len / 2 + 1);
        let read = if self.is_before { spectrum } else { len };
        let written = if !self.is_before && self.plan.kind == FftKind::RealForward { spectrum } else { len };
        for (from, to) in from.chunks_exact(read).zip(to.chunks_exact_mut(written)) {
            self.plan.copy_strip(simd, self.is_before, from, to);
        }
    }
}

impl<T: Float> RowStrips<T> {
    #[inline(always)]
    fn copy_strip<S: Simd>(&self, simd: S, is_before: bool, from: &[T::Vector<S>], to: &mut [T::Vector<S>]) {
        let RowStrips { strips: Strips { len, places, .. }, kind, twists, scale, .. } = self;
        if is_before && twists.is_empty() {
            for (point, to) in to[..*len].iter_mut().enumerate() {
                *to = if 2 * point < *len { from[point] } else { T::conjugate(simd, from[len - point]) };
            }
        } else if is_before {
            for (point, to) in to[..*len].iter_mut().enumerate() {
                *to = mix(simd, from[point], from[len - point], twists[point]);
            }
        } else if *kind == FftKind::RealForward && !twists.is_empty() {
            let half = T::one() / (T::one() + T::one());
            let result = |point: usize| from[usize::from(places.get(point).copied().unwrap_or(0))];
            for (point, (to, &twist)) in to.iter_mut().zip(twists).enumerate() {
                *to = T::scaled(simd, mix(simd, result(point), result(len - point), twist), half);
            }
        } else {
            let scale = scale.unwrap_or(T::one());
            for (to, &place) in to.iter_mut().zip(places) {
                *to = T::scaled(simd, from[usize::from(place)], scale);
            }
        }
    }
}
