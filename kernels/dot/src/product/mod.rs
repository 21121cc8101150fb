//! One problem, bound to its method and spread over threads.

mod reporter;
mod staging;

use std::sync::OnceLock;

use pjrt_cpu_kernels_base::{Context, OutOfMemory, Target, Tasks, Threads};

use self::staging::Staging;
use crate::Element;
use crate::axes::{Offsets, Pointers};
use crate::finish::{Ending, Finish, Finishing};
use crate::method::{Block, Grid, Member, Method, Offer, Team, Tools, bound_error, cheapest_offer, paneled};
use crate::micro::Kernels;
use crate::partition::{Partition, depth_parts, is_worth_helping, useful_threads};
use crate::problem::Problem;

/// Products that run together each ask for so many times their share of the threads. With just their shares, which are
/// rounded up, the last tasks would start when the first end, and leave most threads idle.
const CROWDING: f64 = 3.0;

/// The results of one task when a pass over them follows: they should still be in the second-level cache.
fn cached_result_bytes(target: Target) -> usize {
    target.caches.l2 / 4
}

/// The cycles to read the operands, if one core's cache cannot hold them. Those are worth more threads than their
/// products alone would be.
fn reading_cycles(problem: &Problem, tools: Tools) -> f64 {
    let bytes = operand_bytes(problem, tools);
    let is_cached = bytes <= (tools.target.caches.l2 / 4 * 3) as f64;
    if is_cached { 0.0 } else { bytes / tools.target.copied_bytes_per_cycle() as f64 }
}

fn operand_bytes(problem: &Problem, tools: Tools) -> f64 {
    let [batch, rows, columns, depth] = problem.sizes();
    batch as f64 * depth as f64 * (rows * tools.kernels.word() + columns * tools.source.element.size()) as f64
}

/// What repays a thread even if it comes from that thread's cache. The weights of a model come from further away.
fn reader_bytes(target: Target) -> usize {
    target.caches.l2 / 4
}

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
    pub fn new(target: Target, problem: &Problem, kernels: &'static Kernels, types: Types) -> Option<Choice> {
        let oriented = [(false, types.lhs, types.rhs), (true, types.rhs, types.lhs)];
        let choices = oriented.into_iter().take(1 + usize::from(kernels.commutes)).filter_map(|(swapped, lhs, rhs)| {
            let source = kernels.source(rhs).filter(|_| lhs == kernels.element)?;
            let tools = Tools { target, kernels, source, panel_step: None };
            let offer = cheapest_offer(&problem.clone().swapped_if(swapped).ordered(), tools, types.out.size())?;
            Some(Choice { offer, tools, swapped, out: types.out })
        });
        let in_panels = paneled::first_panel(problem, kernels)
            .filter(|_| [types.lhs, types.rhs, types.out] == [kernels.element; 3])
            .and_then(|(problem, panel_step)| Self::paneled(target, problem, kernels, panel_step));
        choices.chain(in_panels).min_by(|a, b| a.cycles().total_cmp(&b.cycles()))
    }

    /// For a right operand whose panels are so many bytes apart. The problem has the strides of the first.
    pub fn paneled(target: Target, problem: Problem, kernels: &'static Kernels, panel_step: usize) -> Option<Choice> {
        let tools = Tools { target, kernels, source: kernels.source(kernels.element)?, panel_step: Some(panel_step) };
        Some(Choice { offer: paneled::offer(&problem.ordered(), tools)?, tools, swapped: false, out: kernels.element })
    }

    pub fn cycles(&self) -> f64 {
        self.offer.cycles
    }
}

pub struct Product {
    target: Target,
    method: Box<dyn Method>,
    grid: Grid,
    whole: Block,
    origin: Offsets,
    swapped: bool,
    cycles: f64,
    /// The part of the threads that falls to it.
    share: f64,
    sum: Element,
    out: Element,
    staging: Option<Staging>,
    /// Whether each row starts a whole number of rows into the result.
    has_aligned_rows: bool,
    /// The threads that are worth having just to read its operands.
    readers: usize,
    /// The first run's partition, with its threads and whether it had an epilogue.
    first_partition: OnceLock<((usize, bool), Partition)>,
}

impl Product {
    /// `all_cycles` are those of all the products that run together with it, itself included, or zero if it runs alone.
    pub fn new(Choice { offer, tools, swapped, out }: Choice, all_cycles: f64) -> Product {
        let Offer { mut problem, cycles, staged, build } = offer;
        let share = if cycles < all_cycles { cycles / all_cycles } else { 1.0 };
        let [batch, rows, columns, depth] = problem.sizes();
        let cycles = cycles.max(reading_cycles(&problem, tools));
        let (sum, depth_parts) = (tools.kernels.element, depth_parts(problem.result_count(), depth, cycles));
        let staging =
            (staged || depth_parts > 1 || out != sum).then(|| Staging::new(&mut problem, tools, out, depth_parts));
        let starts = problem.batch.iter().chain(&problem.rows).map(|axis| axis.stride.out).chain([problem.origin.out]);
        Product {
            has_aligned_rows: starts.map(isize::unsigned_abs).all(|start| start.is_multiple_of(columns * out.size())),
            readers: (operand_bytes(&problem, tools) / reader_bytes(tools.target) as f64) as usize,
            target: tools.target,
            method: bound_error(build(&problem, tools), sum, depth.div_ceil(depth_parts)),
            grid: Grid::new(&problem),
            whole: Block { batch: 0..batch, rows: 0..rows, columns: 0..columns, depth: 0..depth },
            origin: problem.origin,
            swapped,
            cycles,
            share,
            sum,
            out,
            staging,
            first_partition: OnceLock::new(),
        }
    }

    pub fn cycles(&self) -> f64 {
        self.cycles
    }

    /// Computes the results.
    ///
    /// # Safety
    /// `arrays` must be the aligned starts of arrays that hold the problem, and nothing else may use its results.
    #[inline]
    pub unsafe fn run(
        &self,
        cx @ Context { threads, .. }: Context<'_>,
        arrays: Pointers,
        ending: Option<&Ending<'_>>,
    ) -> Result<(), OutOfMemory> {
        let arrays = arrays.swapped_if(self.swapped);
        // SAFETY: the caller's promise.
        unsafe {
            if let Some(staging) = &self.staging {
                match staging.strip_rows {
                    Some(rows) => self.run_in_strips(staging, rows, cx, arrays, ending),
                    None => self.run_staged(staging, cx, arrays, ending),
                }
            } else if let Some(finish) = ending.and_then(|ending| ending.finish).filter(|own| self.can_finish(own)) {
                self.run_tasks(threads, arrays, 1, None, Some(Finishing::new(finish, arrays.out)))
            } else if ending.is_none() && self.useful_threads(threads) == 1 {
                self.method.compute(&self.grid, arrays + self.origin, &self.whole)
            } else {
                self.run_tasks(threads, arrays, 1, ending, None)
            }
        }
    }

    fn can_finish(&self, finish: &Finish<'_>) -> bool {
        let is_row = |bias: &[f32]| self.has_aligned_rows && bias.len() == self.whole.columns.len();
        self.method.can_finish() && finish.bias.is_none_or(is_row)
    }

    #[inline]
    fn useful_threads(&self, threads: &Threads) -> usize {
        let all = threads.count();
        let own = if all == 1 { 1 } else { all.min((CROWDING * self.share * all as f64).ceil() as usize) };
        useful_threads(self.target.with_threads(own), self.cycles).max(own.min(self.readers))
    }

    /// How `count` threads share the product, and whether those that run out of tasks help the others.
    fn partition(&self, count: usize, depth_parts: usize, has_epilogue: bool) -> (Partition, bool) {
        let (target, mut grain) = (self.target.with_threads(count), self.method.grain());
        let fewest_tasks = if has_epilogue { self.sum_bytes().div_ceil(cached_result_bytes(target)) } else { 1 };
        // An epilogue needs the whole of a block, so it rules out helpers.
        if has_epilogue || !is_worth_helping(target, self.cycles) {
            grain.stage_columns = None;
        }
        let search = || Partition::new(&self.whole, depth_parts, grain, self.cycles, target, fewest_tasks);
        // Searched for outside the cell, lest a fork leave that locked.
        let fresh = self.first_partition.get().is_none().then(search);
        let &(conditions, first) =
            self.first_partition.get_or_init(|| ((count, has_epilogue), fresh.unwrap_or_else(search)));
        let partition = if conditions == (count, has_epilogue) { first } else { search() };
        (partition, grain.stage_columns.is_some())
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
        ending: Option<&Ending<'_>>,
        finishing: Option<Finishing>,
    ) -> Result<(), OutOfMemory> {
        let count = self.useful_threads(threads);
        let (partition, has_helpers) = self.partition(count, depth_parts, ending.is_some());
        let threads = if count == 1 { threads.serial() } else { threads };
        let team = has_helpers.then(|| Team::new(partition.tasks(), threads.count()));
        let finishing = &finishing;
        let compute = |task: usize, upcoming: Option<&Block>, member: Member<'_>| {
            let (part, block) = partition.block(task);
            let partial_sum = Offsets { out: (part * self.sum_bytes()) as isize, ..Offsets::default() };
            // SAFETY: the caller's promise, and no two tasks have the same results.
            unsafe {
                self.method.compute_in_team(
                    &self.grid,
                    arrays + self.origin + partial_sum,
                    &block,
                    upcoming,
                    member,
                    *finishing,
                )?;
                if let Some(ending) = ending {
                    self.report_block(self.reporter(arrays, ending.epilogue), &block);
                }
            }
            Ok(())
        };
        let work = |mut tasks: Tasks<'_>| {
            let worker = tasks.worker();
            while let Some(task) = tasks.next() {
                let upcoming = tasks.likely_next().map(|task| partition.block(task).1);
                compute(task, upcoming.as_ref(), team.as_ref().map_or(Member::ALONE, |team| team.own(worker, task)))?;
            }
            let mut others = team.iter().flat_map(|team| team.help(worker));
            others.try_for_each(|(task, member)| compute(task, None, member))
        };
        let failure = OnceLock::new();
        threads.share(partition.tasks(), &|tasks| _ = work(tasks).map_err(|error| failure.set(error)));
        failure.into_inner().map_or(Ok(()), Err)
    }
}
