//! One problem, bound to its method and spread over threads.

use std::ops::Range;
use std::sync::OnceLock;

use pjrt_cpu_kernels_base::{Context, OutOfMemory, Scratch, Tasks, Threads};

use crate::axes::{Axes, Axis, Offsets, Pointers};
use crate::convert::{CHUNK, add_words, store_run};
use crate::method::{Block, Grid, Member, Method, Offer, Relay, Team, Tools, cheapest_offer};
use crate::micro::pack::Transposition;
use crate::micro::{Kernel, Kernels};
use crate::partition::{Partition, depth_parts, is_worth_helping, useful_threads};
use crate::problem::Problem;
use crate::{Element, Epilogue};

/// The results of one task when an epilogue follows: they should still be in the second-level cache.
const EPILOGUE_BYTES: usize = 256 << 10;

const CACHED_BYTES: f64 = (768 << 10) as f64;
const FAR_BYTES_PER_CYCLE: f64 = 16.0;

/// The types of a problem's arrays.
#[derive(Clone, Copy, Debug)]
pub struct Types {
    pub lhs: Element,
    pub rhs: Element,
    pub out: Element,
}

/// The method that a problem will get. Making it a [`Product`] costs more than choosing it.
pub struct Choice {
    offer: Offer,
    tools: Tools,
    swapped: bool,
    out: Element,
}

impl Choice {
    /// The cheapest method, with the operands in either order. There is one if both operands are words.
    pub fn new(problem: &Problem, kernels: &'static Kernels, types: Types) -> Option<Choice> {
        let oriented = [(false, types.lhs, types.rhs), (true, types.rhs, types.lhs)];
        let choices = oriented.into_iter().take(1 + usize::from(kernels.commutes)).filter_map(|(swapped, lhs, rhs)| {
            let tools = Tools { kernels, source: kernels.source(rhs).filter(|_| lhs == kernels.element)? };
            let offer = cheapest_offer(&problem.clone().swapped_if(swapped).ordered(), tools, types.out.size())?;
            Some(Choice { offer, tools, swapped, out: types.out })
        });
        choices.min_by(|a, b| a.cycles().total_cmp(&b.cycles()))
    }

    pub fn cycles(&self) -> f64 {
        self.offer.cycles
    }
}

/// Results pass through a dense array of words for each partial sum.
struct Staging {
    depth_parts: usize,
    /// The loops that copy such an array, as their left operand, to the result.
    copy: Axes,
    /// A further loop, consecutive in that array, which goes with the inner one in blocks that are transposed.
    across: Option<(Axis, Kernel<Transposition>)>,
    out_origin: isize,
}

impl Staging {
    fn new(problem: &mut Problem, kernels: &Kernels, out: Element, depth_parts: usize) -> Staging {
        let (out_origin, word) = (problem.origin.out, kernels.word() as isize);
        let mut copy = problem.stage_results(kernels.word());
        let is_dense = out == kernels.element && copy.last().is_some_and(|inner| inner.stride.out == word);
        let across = copy.iter().position(|axis| axis.stride.lhs == word && axis.stride.out != word && axis.size >= 4);
        let across = across.filter(|_| is_dense).map(|index| (copy.remove(index), kernels.transpose));
        Staging { depth_parts, copy: Axes::new(&copy), across, out_origin }
    }
}

pub struct Product {
    method: Box<dyn Method>,
    grid: Grid,
    whole: Block,
    origin: Offsets,
    swapped: bool,
    cycles: f64,
    sum: Element,
    out: Element,
    staging: Option<Staging>,
}

impl From<Choice> for Product {
    fn from(Choice { offer, tools, swapped, out }: Choice) -> Product {
        let Offer { mut problem, cycles, staged, build } = offer;
        let [batch, rows, columns, depth] = problem.sizes();
        // Operands that one core's cache cannot hold are worth more threads than their products alone would be.
        let bytes =
            (batch * depth) as f64 * (rows * tools.kernels.word() + columns * tools.source.element.size()) as f64;
        let cycles = if bytes > CACHED_BYTES { cycles.max(bytes / FAR_BYTES_PER_CYCLE) } else { cycles };
        let (sum, depth_parts) = (tools.kernels.element, depth_parts(problem.result_count(), depth, cycles));
        let staging = (staged || depth_parts > 1 || out != sum)
            .then(|| Staging::new(&mut problem, tools.kernels, out, depth_parts));
        Product {
            method: build(&problem, tools),
            grid: Grid::new(&problem),
            whole: Block { batch: 0..batch, rows: 0..rows, columns: 0..columns, depth: 0..depth },
            origin: problem.origin,
            swapped,
            cycles,
            sum,
            out,
            staging,
        }
    }
}

impl Product {
    /// Computes the results.
    ///
    /// # Safety
    /// `arrays` must be the aligned starts of arrays that hold the problem, and nothing else may use its results.
    #[inline]
    pub unsafe fn run(
        &self,
        cx @ Context { threads, .. }: Context<'_>,
        arrays: Pointers,
        epilogue: Option<&Epilogue<'_>>,
    ) -> Result<(), OutOfMemory> {
        let arrays = arrays.swapped_if(self.swapped);
        // SAFETY: the caller's promise.
        unsafe {
            if let Some(staging) = &self.staging {
                self.run_staged(staging, cx, arrays, epilogue)
            } else if epilogue.is_none() && useful_threads(self.cycles, threads.count()) == 1 {
                self.method.compute(&self.grid, arrays + self.origin, &self.whole)
            } else {
                self.run_tasks(threads, arrays, 1, epilogue)
            }
        }
    }

    fn sum_bytes(&self) -> usize {
        self.whole.batch.len() * self.whole.rows.len() * self.whole.columns.len() * self.sum.size()
    }

    /// Each partial sum goes to its own array, one after the other.
    unsafe fn run_tasks(
        &self,
        threads: &Threads,
        arrays: Pointers,
        depth_parts: usize,
        epilogue: Option<&Epilogue<'_>>,
    ) -> Result<(), OutOfMemory> {
        let count = useful_threads(self.cycles, threads.count());
        let fewest_tasks = if epilogue.is_some() { self.sum_bytes().div_ceil(EPILOGUE_BYTES) } else { 1 };
        let mut grain = self.method.grain();
        // An epilogue needs the whole of a block, so it rules out helpers.
        grain.stage_columns.take_if(|_| !is_worth_helping(self.cycles, count) || epilogue.is_some());
        let partition = Partition::new(&self.whole, depth_parts, grain, self.cycles, count, fewest_tasks);
        let threads = if count == 1 { Threads::single() } else { threads };
        let team = grain.stage_columns.map(|_| Team::new(partition.tasks(), threads.count()));
        let compute = |task: usize, relay: &mut Relay, member: Member<'_>| {
            let (part, block) = partition.block(task);
            let partial_sum = Offsets { out: (part * self.sum_bytes()) as isize, ..Offsets::default() };
            // SAFETY: the caller's promise, no two tasks have the same results, and the relay serves this run alone.
            unsafe {
                self.method.compute_in_relay(&self.grid, arrays + self.origin + partial_sum, &block, relay, member)?;
                if let Some(epilogue) = epilogue {
                    self.report_block(self.reporter(arrays, epilogue), &block);
                }
            }
            Ok(())
        };
        let work = |mut tasks: Tasks<'_>| {
            let (mut relay, worker) = (Relay::default(), tasks.worker());
            while let Some(task) = tasks.next() {
                relay.upcoming = tasks.likely_next().map(|task| partition.block(task).1);
                compute(task, &mut relay, team.as_ref().map_or(Member::ALONE, |team| team.own(worker, task)))?;
            }
            relay.upcoming = None;
            let mut others = team.iter().flat_map(|team| team.help(worker));
            others.try_for_each(|(task, member)| compute(task, &mut relay, member))
        };
        let failure = OnceLock::new();
        threads.share(partition.tasks(), &|tasks| _ = work(tasks).map_err(|error| failure.set(error)));
        failure.into_inner().map_or(Ok(()), Err)
    }

    fn reporter<'a>(&self, arrays: Pointers, epilogue: &'a Epilogue<'a>) -> Reporter<'a> {
        Reporter { out: arrays.out, size: self.out.size(), pending: 0..0, epilogue }
    }

    unsafe fn report_block(&self, mut reporter: Reporter<'_>, block: &Block) {
        let first_column = self.origin.out + (block.columns.start * self.out.size()) as isize;
        // SAFETY: the caller has the block's results to itself.
        unsafe {
            for matrix in self.grid.batch.walk(block.batch.clone()) {
                for row in self.grid.rows.walk(block.rows.clone()) {
                    reporter.push(first_column + matrix.out + row.out, block.columns.len());
                }
            }
            reporter.flush();
        }
    }

    unsafe fn run_staged(
        &self,
        staging: &Staging,
        Context { isa, threads }: Context<'_>,
        arrays: Pointers,
        epilogue: Option<&Epilogue<'_>>,
    ) -> Result<(), OutOfMemory> {
        let mut sums = Scratch::<u8>::new(self.sum_bytes().saturating_mul(staging.depth_parts))?;
        // SAFETY: the caller's promise, and the staged problem's results fit each part of `sums`.
        unsafe { self.run_tasks(threads, Pointers { out: sums.as_mut_ptr(), ..arrays }, staging.depth_parts, None)? };
        let (total, parts) = sums.split_at_mut(self.sum_bytes());
        if !parts.is_empty() {
            add_words(threads, self.sum, total, parts);
        }
        let at = Pointers { lhs: total.as_ptr(), out: arrays.out.wrapping_offset(staging.out_origin), ..arrays };
        let across = staging.across.map_or(Axis::ONCE, |across| across.0);
        let chunk_len = (CHUNK / across.size).max(1).next_multiple_of(16);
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
            if let Some(epilogue) = epilogue {
                let mut reporter = self.reporter(arrays, epilogue);
                for line in (0..across.size).map(|line| staging.out_origin + (across.stride * line).out) {
                    staging.copy.walk(chunk.clone()).for_each(|result| reporter.push(line + result.out, 1));
                }
                reporter.flush();
            }
        });
        Ok(())
    }
}

/// Joins neighbouring runs of results before it gives them to an epilogue.
///
/// Its user must have the results that it pushes to itself until it has flushed.
struct Reporter<'a> {
    out: *mut u8,
    size: usize,
    pending: Range<usize>,
    epilogue: &'a Epilogue<'a>,
}

impl Reporter<'_> {
    unsafe fn push(&mut self, offset: isize, count: usize) {
        let start = offset as usize;
        if start != self.pending.end {
            // SAFETY: the caller's promise.
            unsafe { self.flush() };
            self.pending.start = start;
        }
        self.pending.end = start + count * self.size;
    }

    unsafe fn flush(&mut self) {
        let bytes = std::mem::take(&mut self.pending);
        if !bytes.is_empty() {
            // SAFETY: the caller's promise.
            let run = unsafe { std::slice::from_raw_parts_mut(self.out.add(bytes.start), bytes.len()) };
            (self.epilogue)(bytes.start / self.size, run);
        }
    }
}
