//! Results that are summed in one array, and then copied to their places.

use std::ops::Range;

use pjrt_cpu_kernels_base::{Context, OutOfMemory, Scratch};

use super::reporter::Reporter;
use super::{Product, cached_result_bytes};
use crate::Element;
use crate::axes::{Axes, Axis, Offsets, Pointers, even_block};
use crate::convert::{add_words, chunk_len, store_run};
use crate::finish::Ending;
use crate::method::{Block, Tools};
use crate::micro::Kernel;
use crate::micro::pack::Transposition;
use crate::micro::tile::TILE_ROWS;
use crate::problem::Problem;

/// Results pass through a dense array of words for each partial sum.
pub struct Staging {
    depth_parts: usize,
    /// The loops that copy such an array, as their left operand, to the result.
    copy: Axes,
    /// A further loop, consecutive in that array, which goes with the inner one in blocks that are transposed.
    across: Option<(Axis, Kernel<Transposition>)>,
    /// All the loops over the result, in the order of its memory.
    results: Axes,
    out_origin: isize,
    /// The most rows that are staged at once, if not all.
    pub(super) strip_rows: Option<usize>,
}

impl Staging {
    pub fn new(problem: &mut Problem, tools: Tools, out: Element, depth_parts: usize) -> Staging {
        let kernels = tools.kernels;
        let (out_origin, word) = (problem.origin.out, kernels.word() as isize);
        let mut copy = problem.stage_results(kernels.word());
        let results: Vec<_> = copy.iter().map(|axis| Axis::new(axis.size, 0, 0, axis.stride.out)).collect();
        let is_dense = out == kernels.element && copy.last().is_some_and(|inner| inner.stride.out == word);
        let across = copy.iter().position(|axis| axis.stride.lhs == word && axis.stride.out != word && axis.size >= 4);
        let across = across.filter(|_| is_dense).map(|index| (copy.remove(index), kernels.transpose));
        let copy = Axes::new(&copy);
        let in_order = Offsets { lhs: word, rhs: 0, out: out.size() as isize };
        let is_in_order = across.is_none() && copy.is_single() && copy.inner.stride == in_order;
        let strip_rows = strip_rows(problem, tools).filter(|_| is_in_order && depth_parts == 1);
        Staging { depth_parts, copy, across, results: Axes::new(&results), out_origin, strip_rows }
    }
}

/// The rows that the cache holds, if all the sums would leave it, and are too short to make up for that.
fn strip_rows(problem: &Problem, tools: Tools) -> Option<usize> {
    let cached_results = cached_result_bytes(tools.target) / tools.kernels.word();
    let [_, rows, columns, depth] = problem.sizes();
    let cached = cached_results / columns.max(1);
    let suits = cached >= rows || (cached >= 2 * TILE_ROWS && depth <= cached.max(64));
    (suits && problem.result_count() > 2 * cached_results).then_some(cached)
}

impl Product {
    /// The size of the staging arrays, unless they hold only a strip.
    pub fn staged_bytes(&self) -> usize {
        let staging = self.staging.as_ref().filter(|staging| staging.strip_rows.is_none());
        staging.map_or(0, |staging| self.sum_bytes().saturating_mul(staging.depth_parts))
    }

    /// Stages a few matrices, or a few rows of one, at a time.
    pub(super) unsafe fn run_in_strips(
        &self,
        staging: &Staging,
        most_rows: usize,
        Context { isa, threads }: Context<'_>,
        arrays: Pointers,
        ending: Option<&Ending<'_>>,
    ) -> Result<(), OutOfMemory> {
        let [batch, rows, columns] = [&self.whole.batch, &self.whole.rows, &self.whole.columns].map(Range::len);
        let word = self.sum.size();
        let (matrices, strip_rows) = ((most_rows / rows).max(1), even_block(rows, most_rows, TILE_ROWS).min(rows));
        let (strips, arrays) = (rows.div_ceil(strip_rows), &arrays);
        threads.try_run(batch.div_ceil(matrices) * strips, &|task, _| {
            let (matrix, row) = (task / strips * matrices, task % strips * strip_rows);
            let (batch, own_rows) = (matrix..batch.min(matrix + matrices), row..rows.min(row + strip_rows));
            let (first, len) = ((matrix * rows + row) * columns, batch.len() * own_rows.len() * columns);
            let (block, mut sums) = (Block { batch, rows: own_rows, ..self.whole.clone() }, Scratch::new(len * word)?);
            let (arrays, sums): (_, *mut u8) = (*arrays, sums.as_mut_ptr());
            let place = staging.out_origin + (first * self.out.size()) as isize;
            // SAFETY: the caller's promise. The block's sums are consecutive, so they fit, and no other task has its results.
            unsafe {
                let staged = Pointers { out: sums.wrapping_sub(first * word), ..arrays };
                self.method.compute(&self.grid, staged + self.origin, &block)?;
                let at = Pointers { lhs: sums, out: arrays.out.wrapping_offset(place), ..arrays };
                isa.vectorize(
                    #[inline(always)]
                    || store_run(self.out, at, Axis { size: len, ..staging.copy.inner }),
                );
                if let Some(ending) = ending {
                    let mut reporter = self.reporter(arrays, ending.epilogue);
                    reporter.push(place, len);
                    reporter.flush();
                }
            }
            Ok(())
        })
    }

    pub(super) unsafe fn run_staged(
        &self,
        staging: &Staging,
        Context { isa, threads }: Context<'_>,
        arrays: Pointers,
        ending: Option<&Ending<'_>>,
    ) -> Result<(), OutOfMemory> {
        let mut sums = Scratch::<u8>::new(self.staged_bytes())?;
        // SAFETY: the caller's promise, and the staged problem's results fit each part of `sums`.
        unsafe {
            self.run_tasks(threads, Pointers { out: sums.as_mut_ptr(), ..arrays }, staging.depth_parts, None, None)?
        };
        let (total, parts) = sums.split_at_mut(self.sum_bytes());
        if !parts.is_empty() {
            add_words(threads, self.sum, total, parts);
        }
        let at = Pointers { lhs: total.as_ptr(), out: arrays.out.wrapping_offset(staging.out_origin), ..arrays };
        let across = staging.across.map_or(Axis::ONCE, |across| across.0);
        let chunk_len = (chunk_len(threads) / across.size).max(1).next_multiple_of(16);
        // SAFETY: the loops read `total` and write each result once, and the chunks do not overlap.
        threads.run(staging.copy.len.div_ceil(chunk_len), &|index, _| unsafe {
            let chunk = index * chunk_len..staging.copy.len.min((index + 1) * chunk_len);
            for (start, run) in staging.copy.runs(chunk.clone()) {
                let at = at + start;
                let (along, lines) = ((run.size, run.stride.lhs), (across.size, across.stride.out));
                match staging.across {
                    Some((_, transpose)) => {
                        transpose(&Transposition { from: at.lhs, to: at.out, along, across: lines })
                    }
                    None => isa.vectorize(
                        #[inline(always)]
                        move || store_run(self.out, at, run),
                    ),
                }
            }
            if let Some(ending) = ending.filter(|_| staging.across.is_none()) {
                self.report_copied(staging, self.reporter(arrays, ending.epilogue), chunk);
            }
        });
        // A transposed chunk is a few results of many rows, so whole rows get a pass of their own.
        if let Some(ending) = ending.filter(|_| staging.across.is_some()) {
            let (len, chunk_len) = (across.size * staging.copy.len, crate::convert::chunk_len(threads));
            let arrays = &arrays;
            // SAFETY: the caller's promise, and the chunks do not overlap.
            threads.run(len.div_ceil(chunk_len), &|index, _| unsafe {
                let chunk = index * chunk_len..len.min((index + 1) * chunk_len);
                self.report_copied(staging, self.reporter(*arrays, ending.epilogue), chunk);
            });
        }
        Ok(())
    }

    /// Reports some of the staged results, numbered in the order of memory.
    unsafe fn report_copied(&self, staging: &Staging, mut reporter: Reporter<'_>, results: Range<usize>) {
        // SAFETY: the caller has these results to itself.
        unsafe {
            for (start, run) in staging.results.runs(results) {
                let first = staging.out_origin + start.out;
                match run.stride.out == self.out.size() as isize {
                    true => reporter.push(first, run.size),
                    false => (0..run.size).for_each(|index| reporter.push(first + (run.stride * index).out, 1)),
                }
            }
            reporter.flush();
        }
    }
}
