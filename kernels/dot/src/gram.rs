//! Products of a matrix with its own transpose, of which half is computed and half copied.

use bytemuck::{Pod, cast_slice_mut};
use num_traits::Float;
use pjrt_cpu_kernels_base::{Target, Threads};

use crate::axes::{Offsets, blocks};
use crate::contraction::Lowering;
use crate::dot::Product;
use crate::operation::Operation;
use crate::pieces::Whole;
use crate::problem::Problem;
use crate::{DotDimensions, Element, Error, Layout};

/// More strips waste less above the diagonal, but each reads the rows again.
const STRIP_COUNTS: [usize; 5] = [2, 3, 5, 8, 16];
/// Strips are whole panels wide.
const STRIP_STEP: usize = 64;
/// The cycles to copy a result across the diagonal, and the side of the squares in which that is done.
const MIRROR_CYCLES: f64 = 2.0;
const SQUARE: usize = 16;

/// Which factor of a [`Gram`] product is conjugated, if its elements are complex.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conjugate {
    /// The product is symmetric.
    Neither,
    /// The product is Hermitian, as `AᴴA` is.
    Left,
    /// The product is Hermitian, as `AAᴴ` is.
    Right,
}

/// The plan of a symmetric or Hermitian product, or of a batch of them. Many threads may run one at once.
pub struct Gram {
    operation: Operation,
    mirror: Option<Mirror>,
}

impl Gram {
    /// Plans the product of `matrix` with itself. One dimension must be neither in `batch` nor `contracting`. The result
    /// is dense, with the batch dimensions and then that one twice.
    pub fn new(
        target: impl Into<Target>,
        matrix: &Layout,
        result: Element,
        [batch, contracting]: [&[usize]; 2],
        conjugate: Conjugate,
    ) -> Result<Gram, Error> {
        let (target, free) = (target.into(), matrix.other_axes("matrix", &[batch, contracting])?);
        let &[axis] = &free[..] else {
            return Err(Error::Invalid(format!("the matrix has {} dimensions that are not paired, not 1", free.len())));
        };
        let (order, sizes) =
            (matrix.sizes[axis], batch.iter().chain(&[axis; 2]).map(|&axis| matrix.sizes[axis]).collect::<Vec<_>>());
        let (result, dimensions) =
            (Layout::dense(result, &sizes), DotDimensions { batch: [batch; 2], contracting: [contracting; 2] });
        let arrays = [matrix, matrix, &result];
        let product = Product::new(target, arrays, &dimensions, conjugate)?;
        let (mut operation, mut mirror) = (product.plan(arrays)?, None);
        let Some(problem) = product.problem(arrays) else { return Ok(Gram { operation, mirror }) };
        let mut widths = STRIP_COUNTS.map(|count| order.div_ceil(count).next_multiple_of(STRIP_STEP)).to_vec();
        widths.dedup();
        for width in widths.into_iter().filter(|&width| width < order) {
            let mut whole = Whole::from(Lowering::new(target, operation.buffers, &strips(&problem, width), conjugate)?);
            whole.cycles += MIRROR_CYCLES * problem.result_count() as f64 / 2.0;
            if operation.prefer(whole) {
                let is_hermitian = conjugate != Conjugate::Neither;
                mirror = Some(Mirror { element: result.element, order, width, is_hermitian });
            }
        }
        Ok(Gram { operation, mirror })
    }

    /// Computes the product. Each slice holds its array as elements of its type, or as their aligned bytes.
    pub fn run(&self, threads: &Threads, matrix: &[impl Pod], result: &mut [impl Pod]) -> Result<(), Error> {
        self.operation.run(threads, (matrix, matrix), result, None)?;
        let result = &mut cast_slice_mut(result)[..self.operation.buffers[2].bytes];
        self.mirror.iter().for_each(|mirror| mirror.run(threads, result));
        Ok(())
    }
}

/// Strips of columns, each from the diagonal down.
fn strips(problem: &Problem, width: usize) -> Vec<Problem> {
    let (rows, columns) = (problem.rows[0], problem.columns[0]);
    let strip = |range: std::ops::Range<usize>| {
        let origin: Offsets = problem.origin + (rows.stride + columns.stride) * range.start;
        let mut strip = Problem { origin, ..problem.clone() };
        (strip.rows[0].size, strip.columns[0].size) = (rows.size - range.start, range.len());
        strip
    };
    blocks(0..columns.size, width).map(strip).collect()
}

/// Fills in what the strips leave out.
struct Mirror {
    element: Element,
    order: usize,
    width: usize,
    is_hermitian: bool,
}

impl Mirror {
    fn run(&self, threads: &Threads, result: &mut [u8]) {
        /// A sum that cancels gives a positive zero on both sides of the diagonal.
        fn conjugate<T: Float>([re, im]: [T; 2]) -> [T; 2] {
            [re, T::zero() - im]
        }
        match (self.element, self.element.size()) {
            (Element::C64, _) if self.is_hermitian => self.copy(threads, cast_slice_mut(result), conjugate::<f32>),
            (Element::C128, _) if self.is_hermitian => self.copy(threads, cast_slice_mut(result), conjugate::<f64>),
            (_, 2) => self.copy(threads, cast_slice_mut(result), |bytes: [u8; 2]| bytes),
            (_, 4) => self.copy(threads, cast_slice_mut(result), |bytes: [u8; 4]| bytes),
            (_, 8) => self.copy(threads, cast_slice_mut(result), |bytes: [u8; 8]| bytes),
            _ => self.copy(threads, cast_slice_mut(result), |bytes: [u8; 16]| bytes),
        }
    }

    fn copy<T: Copy + Send + Sync>(&self, threads: &Threads, result: &mut [T], map: impl Fn(T) -> T + Sync) {
        let Mirror { order, width, .. } = *self;
        threads.for_each_chunk(result, order * order, |_, matrix| {
            for end in (width..order).step_by(width) {
                let (above, below) = matrix.split_at_mut(end * order);
                threads.for_each_chunk(&mut above[(end - width) * order..], SQUARE * order, |band, rows| {
                    let first = end - width + band * SQUARE;
                    for (square, from) in below.chunks(SQUARE * order).enumerate() {
                        for (column, row) in (first..).zip(rows.chunks_exact_mut(order)) {
                            let to = row[end + square * SQUARE..].iter_mut();
                            to.zip(from.chunks_exact(order)).for_each(|(to, from)| *to = map(from[column]));
                        }
                    }
                });
            }
        });
    }
}
