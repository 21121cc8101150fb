//! One long transform as many short ones, which threads can share and which stay in cache.
//!
//! The signal is read as a matrix. Its columns are transformed into the rows of the output and multiplied by roots of
//! unity, and the output's columns are then transformed in place. A real signal is a complex one of half the length.

use std::f64::consts::TAU;
use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
use num_complex::Complex;
use pjrt_cpu_kernels_base::{Context, Isa, OutOfMemory, Scratch, Target};
use rustfft::FftPlanner;

use super::columns::Columns;
use super::strips::Float;
use super::{COLUMN_BYTES, FftKind, task_len};
use crate::copy::transpose_matrix;

/// The fewest complex points that are cut up. `rustfft` is faster on what fits one core's cache.
const SHORTEST: usize = 1 << 17;
/// More signals than this give the threads tasks enough.
const MOST_SIGNALS: usize = 8;
/// Neither side of the matrix is shorter.
const SHORTEST_SIDE: usize = 64;
/// A run of so many roots is one root times a table.
const RUN: usize = 64;

/// The powers of a root of unity, each a product of two entries, so that the tables are small.
struct Roots {
    fine: Vec<Complex<f64>>,
    coarse: Vec<Complex<f64>>,
}

impl Roots {
    fn new(order: usize, is_inverse: bool) -> Self {
        let (step, turn) = (order.isqrt().next_power_of_two(), if is_inverse { TAU } else { -TAU });
        // Angles within half a turn of zero have the least error.
        let signed = |power: usize| power as f64 - if 2 * power > order { order as f64 } else { 0.0 };
        let root = |power: usize| Complex::cis(turn * (signed(power) / order as f64));
        Self { fine: (0..step).map(root).collect(), coarse: (0..order).step_by(step).map(root).collect() }
    }

    /// The power is below the order.
    fn get<T: Float>(&self, power: usize) -> Complex<T> {
        let root = self.coarse[power >> self.fine.len().ilog2()] * self.fine[power & (self.fine.len() - 1)];
        let narrow = |part| T::from_f64(part).unwrap_or(T::zero());
        Complex::new(narrow(root.re), narrow(root.im))
    }

    /// The first powers of one power.
    fn run<T: Float>(&self, power: usize) -> [Complex<T>; RUN] {
        std::array::from_fn(|index| self.get(index * power))
    }
}

pub(super) struct Long<T> {
    kind: FftKind,
    /// The complex points.
    len: usize,
    rows: Arc<dyn rustfft::Fft<T>>,
    columns: Columns<T>,
    /// Of twice the order `len`.
    roots: Roots,
    scale: T,
}

impl<T: Float> Long<T> {
    /// `None` unless the signals are few and long, and their length has suitable factors.
    pub fn new(
        planner: &mut FftPlanner<T>,
        target: Target,
        kind: FftKind,
        points: usize,
        signals: usize,
        scale: Option<T>,
    ) -> Option<Self> {
        let len = if kind.is_real() { points / 2 } else { points };
        if len < SHORTEST || signals > MOST_SIGNALS || kind.is_real() && points % 2 == 1 {
            return None;
        }
        let height = (SHORTEST_SIDE..=len.isqrt()).rev().find(|&side| len.is_multiple_of(side))?;
        Some(Self {
            kind,
            len,
            rows: planner.plan_fft(len / height, kind.direction()),
            columns: Columns::new(planner, target, kind, height, len / height),
            roots: Roots::new(2 * len, kind.is_inverse()),
            scale: scale.unwrap_or(T::one()),
        })
    }

    pub fn transform(&self, cx: Context<'_>, input: &[T], output: &mut [T]) -> Result<(), OutOfMemory> {
        let (input, output): (&[Complex<T>], &mut [Complex<T>]) = (cast_slice(input), cast_slice_mut(output));
        let len = self.len;
        let input_len = len + usize::from(self.kind == FftKind::RealInverse);
        let output_len = len + usize::from(self.kind == FftKind::RealForward);
        input.chunks(input_len).zip(output.chunks_mut(output_len)).try_for_each(|(input, output)| match self.kind {
            FftKind::Forward | FftKind::Inverse => self.complex(cx, input, output),
            FftKind::RealForward => self.complex(cx, input, &mut output[..len]).map(|()| self.untangle(cx, output)),
            FftKind::RealInverse => self.complex(cx, &self.tangled(cx, input)?, output),
        })
    }

    fn complex(&self, cx: Context<'_>, input: &[Complex<T>], output: &mut [Complex<T>]) -> Result<(), OutOfMemory> {
        let width = self.rows.len();
        let (height, group) = (self.len / width, COLUMN_BYTES / size_of::<Complex<T>>() / 2);
        assert!(input.len() == self.len && output.len() == self.len);
        cx.threads.try_for_each_chunk(output, group * width, |task, rows| {
            let (first, mut copy) = (task * group, Scratch::<Complex<T>>::new(rows.len())?);
            let dims = [width, rows.len() / width];
            // SAFETY: the input has `width` rows of `height` points, and these columns of it fill the copy.
            unsafe { transpose_matrix(cx.isa, dims, (input[first..].as_ptr(), height), (copy.as_mut_ptr(), width)) };
            let mut scratch = Scratch::new(self.rows.get_outofplace_scratch_len())?;
            for ((from, to), number) in copy.chunks_mut(width).zip(rows.chunks_mut(width)).zip(first..) {
                self.rows.process_outofplace_with_scratch(from, to, &mut scratch);
                self.twist(cx.isa, 2 * number, to);
            }
            Ok(())
        })?;
        self.columns.transform(cx, output)
    }

    /// Multiplies a row by the successive powers of a root, and by the scale.
    fn twist(&self, isa: Isa, power: usize, row: &mut [Complex<T>]) {
        let fine = self.roots.run::<T>(power);
        isa.vectorize(
            #[inline(always)]
            || {
                for (number, run) in row.chunks_mut(RUN).enumerate() {
                    let coarse = self.roots.get::<T>(number * RUN * power) * self.scale;
                    run.iter_mut().zip(&fine).for_each(|(point, &fine)| *point = *point * (coarse * fine));
                }
            },
        );
    }

    /// Calls `work(root, low, high)` on each frequency from 1 that is below the middle, and on its mirror image.
    fn for_pairs(
        &self,
        cx: Context<'_>,
        spectrum: &mut [Complex<T>],
        work: impl Fn(usize, Complex<T>, &mut Complex<T>, &mut Complex<T>) + Sync,
    ) {
        let (pairs, task_len, fine) = ((self.len - 1) / 2, task_len(cx), self.roots.run::<T>(1));
        let (lower, upper) = spectrum[1..self.len].split_at_mut(pairs);
        let mut tasks: Vec<_> = lower.chunks_mut(task_len).zip(upper.rchunks_mut(task_len)).collect();
        cx.threads.for_each_chunk(&mut tasks, 1, |task, pair| {
            let (lower, upper) = &mut pair[0];
            let runs = lower.chunks_mut(RUN).zip(upper.rchunks_mut(RUN)).zip((1 + task * task_len..).step_by(RUN));
            cx.isa.vectorize(
                #[inline(always)]
                || {
                    for ((lower, upper), first) in runs {
                        let coarse = self.roots.get::<T>(first);
                        for (index, ((low, high), &fine)) in
                            lower.iter_mut().zip(upper.iter_mut().rev()).zip(&fine).enumerate()
                        {
                            work(first + index, coarse * fine, low, high);
                        }
                    }
                },
            );
        });
    }

    /// Turns the transform of the pairs of a real signal into that of the signal, which has one more frequency.
    fn untangle(&self, cx: Context<'_>, spectrum: &mut [Complex<T>]) {
        let half = T::one() / (T::one() + T::one());
        self.for_pairs(
            cx,
            spectrum,
            #[inline(always)]
            |_, root, low, high| {
                let (even, odd) = ((*low + high.conj()) * half, times_i((high.conj() - *low) * half) * root);
                (*low, *high) = (even + odd, (even - odd).conj());
            },
        );
        let Complex { re, im } = spectrum[0];
        (spectrum[0], spectrum[self.len]) = ((re + im).into(), (re - im).into());
        if self.len.is_multiple_of(2) {
            spectrum[self.len / 2] = spectrum[self.len / 2].conj();
        }
    }

    /// The inverse of that, times two.
    fn tangled(&self, cx: Context<'_>, spectrum: &[Complex<T>]) -> Result<Scratch<Complex<T>>, OutOfMemory> {
        let (len, mut tangled) = (self.len, Scratch::new(self.len)?);
        self.for_pairs(
            cx,
            &mut tangled,
            #[inline(always)]
            |index, root, low, high| {
                let (own, mirrored) = (spectrum[index], spectrum[len - index].conj());
                let (even, odd) = (own + mirrored, times_i(own - mirrored) * root);
                (*low, *high) = (even + odd, (even - odd).conj());
            },
        );
        tangled[0] = Complex::new(spectrum[0].re + spectrum[len].re, spectrum[0].re - spectrum[len].re);
        if len.is_multiple_of(2) {
            tangled[len / 2] = (spectrum[len / 2] + spectrum[len / 2]).conj();
        }
        Ok(tangled)
    }
}

#[inline(always)]
fn times_i<T: Float>(value: Complex<T>) -> Complex<T> {
    Complex::new(-value.im, value.re)
}
