//! Fourier transforms over the trailing axes of an array.
//!
//! Rows are transformed where they lie. Along any other axis, a few columns at a time are copied
//! into rows, transformed and copied back. Many signals whose length has small factors go side by
//! side in strips instead, and a few long ones are cut into short ones.

mod columns;
mod long;
mod strips;

use std::fmt;
use std::sync::{Arc, OnceLock};

use bytemuck::{cast_slice, cast_slice_mut};
use num_complex::Complex;
use pjrt_cpu_kernels_base::{Context, OutOfMemory, Scratch, Target};
use realfft::{ComplexToReal, ComplexToRealEven, ComplexToRealOdd, RealToComplex, RealToComplexEven, RealToComplexOdd};
use rustfft::{FftDirection, FftPlanner};

use self::columns::Columns;
use self::long::Long;
use self::strips::{Float, RowStrips};
use crate::{PlanError, byte_size};

/// The width of a group of columns: four cache lines.
const COLUMN_BYTES: usize = 256;

/// The points that are worth a task, at about two cycles each.
fn task_len(cx: Context<'_>) -> usize {
    cx.target().task_items(2)
}

/// Which transform an [`Fft`] computes. The inverse ones divide by the number of points.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FftKind {
    /// Complex to complex.
    Forward,
    /// Complex to complex.
    Inverse,
    /// Real to complex, keeping the first `n / 2 + 1` entries of the last axis.
    RealForward,
    /// The inverse of that. Imaginary parts that a real signal cannot have are ignored.
    RealInverse,
}

impl FftKind {
    fn is_real(self) -> bool {
        matches!(self, FftKind::RealForward | FftKind::RealInverse)
    }

    fn is_inverse(self) -> bool {
        matches!(self, FftKind::Inverse | FftKind::RealInverse)
    }

    fn direction(self) -> FftDirection {
        if self.is_inverse() { FftDirection::Inverse } else { FftDirection::Forward }
    }
}

/// The type of the real numbers in an [`Fft`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// `f32`
    Single,
    /// `f64`
    Double,
}

/// A batch of Fourier transforms of any lengths. It keeps the instruction set of its first run, and may use AVX2
/// whatever that is.
pub struct Fft {
    kind: FftKind,
    precision: Precision,
    lengths: Vec<usize>,
    /// The number of rows, and how many complex numbers each has.
    rows: usize,
    width: usize,
    /// The tables are as large as the data, so they wait for the first run, when that is known to fit.
    transforms: OnceLock<Box<dyn Run>>,
}

impl fmt::Debug for Fft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fft").field("kind", &self.kind).field("lengths", &self.lengths).finish_non_exhaustive()
    }
}

impl Fft {
    /// Plans `batch` transforms of a signal whose shape is `lengths`.
    pub fn new(kind: FftKind, precision: Precision, batch: usize, lengths: &[usize]) -> Result<Fft, PlanError> {
        let (&last, outer) = lengths.split_last().ok_or(PlanError::Invalid("a transform needs an axis"))?;
        byte_size(&[&[batch], lengths].concat(), 16)?;
        let width = if kind.is_real() && last > 0 { last / 2 + 1 } else { last };
        let rows = batch * outer.iter().product::<usize>();
        Ok(Fft { kind, precision, lengths: lengths.to_vec(), rows, width, transforms: OnceLock::new() })
    }

    /// Transforms `input` into `output`.
    ///
    /// # Panics
    /// If a slice has the wrong length or is misaligned.
    pub fn run(&self, cx: Context<'_>, input: &[u8], output: &mut [u8]) -> Result<(), OutOfMemory> {
        if self.rows * self.width == 0 {
            // The sum of no points.
            output.fill(0);
            return Ok(());
        }
        if self.transforms.get().is_none() {
            self.find_room_for_tables()?;
        }
        let target = cx.target().with_isa(cx.isa.or_narrower());
        let transforms = self.transforms.get_or_init(|| match self.precision {
            Precision::Single => Box::new(Transforms::<f32>::new(self, target)),
            Precision::Double => Box::new(Transforms::<f64>::new(self, target)),
        });
        transforms.run(cx, self.width, input, output)
    }

    /// The planner aborts the process if its tables do not fit, so this reserves their memory first, untouched.
    fn find_room_for_tables(&self) -> Result<(), OutOfMemory> {
        let entries = |&len: &usize| {
            let mut rest = len;
            for prime in [2, 3, 5, 7, 11] {
                while rest.is_multiple_of(prime) {
                    rest /= prime;
                }
            }
            // A large prime factor is transformed as a convolution, which is padded and has tables of its own.
            len.saturating_mul(if rest == 1 { 4 } else { 16 })
        };
        let size = if self.precision == Precision::Single { 8 } else { 16 };
        let bytes = self.lengths.iter().map(entries).fold(0, usize::saturating_add).saturating_mul(size);
        let mut reserve = Vec::<u8>::new();
        reserve.try_reserve_exact(bytes).map_err(|_| OutOfMemory { bytes })?;
        // The optimizer would drop an allocation that nothing uses.
        std::hint::black_box(&reserve);
        Ok(())
    }
}

trait Run: Send + Sync {
    fn run(&self, cx: Context<'_>, width: usize, input: &[u8], output: &mut [u8]) -> Result<(), OutOfMemory>;
}

enum RowTransform<T> {
    Complex(Arc<dyn rustfft::Fft<T>>),
    FromReal(Box<dyn RealToComplex<T>>),
    ToReal(Box<dyn ComplexToReal<T>>),
    Long(Box<Long<T>>),
}

type TransformRows<'a, T> = &'a (dyn Fn(&mut [T], &mut [T], &mut [Complex<T>]) + Sync);

struct Transforms<T> {
    rows: RowTransform<T>,
    /// For the other axes, innermost first.
    columns: Vec<Columns<T>>,
    row_strips: Option<RowStrips<T>>,
    kind: FftKind,
    scale: Option<T>,
}

impl<T: Float> Transforms<T> {
    fn new(fft: &Fft, target: Target) -> Self {
        let (mut planner, kind, len) = (FftPlanner::new(), fft.kind, fft.lengths[fft.lengths.len() - 1]);
        let points = fft.lengths.iter().product::<usize>() as f64;
        let scale = T::from_f64(points.recip()).filter(|_| kind.is_inverse());
        let rows = match (kind, len % 2) {
            _ if let Some(long) = Long::new(&mut planner, target, kind, len, fft.rows, scale) => {
                RowTransform::Long(Box::new(long))
            }
            (FftKind::Forward | FftKind::Inverse, _) => RowTransform::Complex(planner.plan_fft(len, kind.direction())),
            (FftKind::RealForward, 0) => RowTransform::FromReal(Box::new(RealToComplexEven::new(len, &mut planner))),
            (FftKind::RealForward, _) => RowTransform::FromReal(Box::new(RealToComplexOdd::new(len, &mut planner))),
            (FftKind::RealInverse, 0) => RowTransform::ToReal(Box::new(ComplexToRealEven::new(len, &mut planner))),
            (FftKind::RealInverse, _) => RowTransform::ToReal(Box::new(ComplexToRealOdd::new(len, &mut planner))),
        };
        let mut width = fft.width;
        let columns = |&len: &usize| {
            width *= len;
            Columns::new(&mut planner, target, kind, len, width / len)
        };
        let columns = fft.lengths.iter().rev().skip(1).map(columns).collect();
        Transforms { rows, columns, row_strips: RowStrips::new(target, kind, len, fft.rows, scale), kind, scale }
    }

    /// Calls `transform(input, output, scratch)` on copies of a few rows at a time, and scales what it writes.
    fn for_rows(
        &self,
        cx: Context<'_>,
        (input, input_width): (&[T], usize),
        (output, output_width): (&mut [T], usize),
        scratch_len: usize,
        transform: TransformRows<'_, T>,
    ) -> Result<(), OutOfMemory> {
        let task_rows = task_len(cx).div_ceil(output_width);
        cx.threads.try_for_each_chunk(output, task_rows * output_width, |task, output| {
            let mut copy = Scratch::new(output.len() / output_width * input_width)?;
            let len = copy.len();
            copy.copy_from_slice(&input[task * task_rows * input_width..][..len]);
            transform(&mut copy, output, &mut Scratch::new(scratch_len)?);
            if let Some(scale) = self.scale {
                output.iter_mut().for_each(|value| *value = *value * scale);
            }
            Ok(())
        })
    }

    fn transform_rows(&self, cx: Context<'_>, width: usize, input: &[T], output: &mut [T]) -> Result<(), OutOfMemory> {
        const LENGTHS_MATCH: &str = "the buffers have the planned lengths";
        if let Some(strips) = &self.row_strips {
            return strips.transform(cx, input, output);
        }
        let reals = 2 * width;
        match &self.rows {
            RowTransform::Long(long) => long.transform(cx, input, output),
            RowTransform::Complex(fft) => self.for_rows(
                cx,
                (input, reals),
                (output, reals),
                fft.get_outofplace_scratch_len(),
                &|from, to, scratch| {
                    fft.process_outofplace_with_scratch(cast_slice_mut(from), cast_slice_mut(to), scratch);
                },
            ),
            RowTransform::FromReal(fft) => {
                self.for_rows(cx, (input, fft.len()), (output, reals), fft.get_scratch_len(), &|from, to, scratch| {
                    for (from, to) in from.chunks_mut(fft.len()).zip(to.chunks_mut(reals)) {
                        fft.process_with_scratch(from, cast_slice_mut(to), scratch).expect(LENGTHS_MATCH);
                    }
                })
            }
            RowTransform::ToReal(fft) => {
                self.for_rows(cx, (input, reals), (output, fft.len()), fft.get_scratch_len(), &|from, to, scratch| {
                    for (from, to) in from.chunks_mut(reals).zip(to.chunks_mut(fft.len())) {
                        from[1] = T::zero();
                        if to.len() % 2 == 0 {
                            from[reals - 1] = T::zero();
                        }
                        fft.process_with_scratch(cast_slice_mut(from), to, scratch).expect(LENGTHS_MATCH);
                    }
                })
            }
        }
    }

    fn transform_columns(&self, cx: Context<'_>, data: &mut [T]) -> Result<(), OutOfMemory> {
        self.columns.iter().try_for_each(|columns| columns.transform(cx, cast_slice_mut(data)))
    }
}

impl<T: Float> Run for Transforms<T> {
    fn run(&self, cx: Context<'_>, width: usize, input: &[u8], output: &mut [u8]) -> Result<(), OutOfMemory> {
        let (input, output) = (cast_slice::<u8, T>(input), cast_slice_mut::<u8, T>(output));
        if self.columns.is_empty() {
            self.transform_rows(cx, width, input, output)
        } else if self.kind == FftKind::RealInverse {
            let mut spectrum = Scratch::new(input.len())?;
            let task_len = 4 * task_len(cx);
            cx.threads.for_each_chunk(&mut spectrum, task_len, |task, part| {
                part.copy_from_slice(&input[task * task_len..][..part.len()])
            });
            self.transform_columns(cx, &mut spectrum)?;
            self.transform_rows(cx, width, &spectrum, output)
        } else {
            self.transform_rows(cx, width, input, output)?;
            self.transform_columns(cx, output)
        }
    }
}
