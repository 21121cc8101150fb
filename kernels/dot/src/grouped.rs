//! Operands rewritten so that each word holds several steps of the sum, which one instruction multiplies.

use std::ops::Range;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use pjrt_cpu_kernels_base::{Context, OutOfMemory, Scratch};

use crate::Element;
use crate::axes::{Axes, Axis, count, is_dense, make_dense};
use crate::convert::chunk_len;
use crate::problem::Problem;
use crate::subnormals::LeastExponent;

const WORD: usize = 4;
/// A dense run is copied in blocks of so many elements. Its last block goes on into what later runs overwrite.
const BLOCK: usize = 16;

/// What a word holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Grouping {
    /// Two `i16`, from 8-bit integers.
    IntegerPairs,
    /// Four `u8` on the left and four `i8` on the right. A signed left operand has 128 added to it.
    ByteQuads,
    /// Four `i8` on each side.
    SignedQuads,
    /// Four `u8` on each side.
    UnsignedQuads,
    Bf16Pairs,
}

impl Grouping {
    /// The groupings that can multiply these operands.
    pub fn serving(elements: [Element; 2]) -> &'static [Grouping] {
        match elements {
            [Element::S8, Element::S8] => &[Grouping::SignedQuads, Grouping::ByteQuads, Grouping::IntegerPairs],
            [Element::U8, Element::S8] => &[Grouping::ByteQuads, Grouping::IntegerPairs],
            [Element::U8, Element::U8] => &[Grouping::UnsignedQuads, Grouping::IntegerPairs],
            [Element::S8, Element::U8] => &[Grouping::IntegerPairs],
            [Element::Bf16, Element::Bf16] => &[Grouping::Bf16Pairs],
            _ => &[],
        }
    }

    fn steps(self) -> usize {
        if matches!(self, Grouping::IntegerPairs | Grouping::Bf16Pairs) { 2 } else { 4 }
    }
}

/// Makes a dense array of words from one operand, which its loops call the left one.
pub struct Regrouping {
    element: Element,
    grouping: Grouping,
    is_left: bool,
    origin: isize,
    batch: Axes,
    free: Axes,
    depth: Axes,
    /// Whether the new array is `[batch, depth, free]` rather than `[batch, free, depth]`.
    free_is_inner: bool,
}

/// Rewrites a problem for operands in words of several steps each, and says how to make those that are not so yet.
/// The microkernels pair the rows of the side `left_in_rows`, which must be one that [`has_even_rows`].
pub fn regroup(
    problem: &Problem,
    elements: [Element; 2],
    grouping: Grouping,
    left_in_rows: Option<usize>,
) -> (Problem, [Option<Regrouping>; 2]) {
    let mut original = problem.clone().ordered();
    let mut grouped = original.clone();
    grouped.depth = vec![Axis::new(count(&original.depth).div_ceil(grouping.steps()), 0, 0, 0)];
    let regroupings = [0, 1].map(|side| {
        let (element, is_left, stays) = (elements[side], side == 0, left_in_rows == Some(side));
        let step = |axes: &[Axis]| axes.last().map_or(usize::MAX, |axis| axis.stride.lhs.unsigned_abs());
        let free_is_inner = step(&original.rows) < step(&original.depth);
        let regrouping = (!stays && (grouping != Grouping::Bf16Pairs || !is_paired(&original))).then(|| {
            let Problem { batch, rows, depth, origin, .. } = &mut grouped;
            let [inner, outer] = if free_is_inner { [rows, depth] } else { [depth, rows] };
            [inner, outer, batch]
                .into_iter()
                .fold(WORD as isize, |step, axes| make_dense(axes, step, |to| &mut to.lhs));
            origin.lhs = 0;
            let [batch, free, depth] = [&original.batch, &original.rows, &original.depth].map(|axes| {
                Axes::new(&axes.iter().map(|axis| Axis::new(axis.size, axis.stride.lhs, 0, 0)).collect::<Vec<_>>())
            });
            Regrouping { element, grouping, is_left, origin: original.origin.lhs, batch, free, depth, free_is_inner }
        });
        if regrouping.is_none() {
            grouped.depth[0].stride.lhs = 2 * original.depth[original.depth.len() - 1].stride.lhs;
        }
        for problem in [&mut original, &mut grouped] {
            *problem = std::mem::take(problem).swapped_if(true);
        }
        regrouping
    });
    (grouped, regroupings)
}

/// Whether one side's operand of 2-byte elements is an even number of dense rows, one for each step of the sum.
/// A single pair would have no loop to tell how far apart its rows are.
pub fn has_even_rows(problem: &Problem, side: usize) -> bool {
    let problem = problem.clone().ordered().swapped_if(side == 1);
    matches!(problem.depth[..], [steps] if steps.size.is_multiple_of(2) && steps.size > 2)
        && problem.rows.last().is_some_and(|axis| axis.stride.lhs == 2)
}

/// Whether a left operand of 2-byte elements that starts on a word has two steps of the sum in each word.
fn is_paired(problem: &Problem) -> bool {
    let strides = problem.batch.iter().chain(&problem.rows).map(|axis| axis.stride.lhs);
    is_dense(&problem.depth, 2, |stride| stride.lhs)
        && count(&problem.depth).is_multiple_of(2)
        && strides.chain([problem.origin.lhs]).all(|bytes| bytes % WORD as isize == 0)
}

impl Regrouping {
    /// About how long it takes to make the new array.
    pub fn cycles(&self) -> f64 {
        const RUN_CYCLES: f64 = 12.0;
        let (runs, steps) = if self.free_is_inner { (&self.free, self.grouping.steps()) } else { (&self.depth, 1) };
        let (size, is_dense) = (runs.inner.size, runs.inner.stride.lhs == self.element.size() as isize);
        let run = if is_dense { 0.12 * size.next_multiple_of(BLOCK) as f64 } else { 1.5 * size as f64 };
        let elements = self.batch.len as f64 * self.free.len as f64 * self.depth.len as f64;
        elements * (run + RUN_CYCLES / steps as f64) / size as f64
    }

    /// The size of the new array.
    pub fn bytes(&self) -> usize {
        let steps = self.depth.len.div_ceil(self.grouping.steps());
        [self.batch.len, self.free.len, steps].into_iter().fold(WORD, usize::saturating_mul)
    }

    /// The new array. `least` learns of every `bf16` in it.
    pub fn words(&self, cx: Context<'_>, from: &[u8], least: &LeastExponent) -> Result<Scratch<u8>, OutOfMemory> {
        let sign = if self.element == Element::S8 { 0x80 } else { 0 };
        match self.grouping {
            Grouping::IntegerPairs => {
                self.apply::<u8, i16, 2>(cx, from, move |byte| i16::from(byte ^ sign) - i16::from(sign), None)
            }
            Grouping::ByteQuads | Grouping::SignedQuads | Grouping::UnsignedQuads => {
                let flip = if self.is_left && self.grouping == Grouping::ByteQuads { sign } else { 0 };
                self.apply::<u8, u8, 4>(cx, from, move |byte| byte ^ flip, None)
            }
            Grouping::Bf16Pairs => self.apply::<u16, u16, 2>(cx, from, |bits| bits, Some(least)),
        }
    }

    /// Steps past the end of the sum become zero.
    fn apply<From: Pod + Sync, To: Pod, const GROUP: usize>(
        &self,
        cx: Context<'_>,
        from: &[u8],
        convert: impl Fn(From) -> To + Sync + Copy,
        least: Option<&LeastExponent>,
    ) -> Result<Scratch<u8>, OutOfMemory> {
        let groups = self.depth.len.div_ceil(GROUP);
        let (lines, line_len) = if self.free_is_inner { (groups, self.free.len) } else { (self.free.len, groups) };
        let mut words = Scratch::new([self.batch.len, lines, line_len].into_iter().fold(WORD, usize::saturating_mul))?;
        let (from, chunk_lines) = (cast_slice::<u8, From>(from), chunk_len(cx.threads).div_ceil(line_len.max(1)));
        cx.threads.for_each_chunk(&mut words, chunk_lines * line_len * WORD, |chunk, to| {
            cx.isa.vectorize(
                #[inline(always)]
                || {
                    let (mut to, mut index) = (cast_slice_mut::<u8, To>(to), chunk * chunk_lines);
                    while !to.is_empty() {
                        let (matrix, first) = (self.origin + self.batch.locate(index / lines).0.lhs, index % lines);
                        let own = first..lines.min(first + to.len() / (line_len * GROUP));
                        match self.free_is_inner {
                            true => self.interleave::<_, _, GROUP>(from, matrix, own.clone(), to, convert),
                            false => self.copy_rows(from, matrix, own.clone(), to, line_len * GROUP, convert),
                        }
                        (to, index) = (&mut to[own.len() * line_len * GROUP..], index + own.len());
                    }
                },
            );
            least.inspect(|least| least.include(cx.isa, to));
        });
        Ok(words)
    }

    /// Writes a line for each of some groups of steps, with that group for each free index.
    #[inline(always)]
    fn interleave<From: Pod, To: Pod, const GROUP: usize>(
        &self,
        from: &[From],
        matrix: isize,
        groups: Range<usize>,
        to: &mut [To],
        convert: impl Fn(From) -> To + Copy,
    ) {
        let (mut words, mut depth) =
            (to.as_chunks_mut::<GROUP>().0, self.depth.walk(groups.start * GROUP..self.depth.len));
        for _ in groups {
            let (real_steps, mut steps) = (GROUP.min(depth.len()), [matrix; GROUP]);
            for step in &mut steps {
                *step += depth.next().map_or(0, |step| step.lhs);
            }
            for (start, run) in self.free.runs(0..self.free.len) {
                copy_run(from, steps.map(|step| step + start.lhs), run, words, convert);
                let now;
                (now, words) = words.split_at_mut(run.size);
                if real_steps < GROUP {
                    now.iter_mut().for_each(|word| word[real_steps..].fill(To::zeroed()));
                }
            }
        }
    }

    /// Writes a line of `len` elements for each of some free indices, with all their steps.
    #[inline(always)]
    fn copy_rows<From: Pod, To: Pod>(
        &self,
        from: &[From],
        matrix: isize,
        rows: Range<usize>,
        mut to: &mut [To],
        len: usize,
        convert: impl Fn(From) -> To + Copy,
    ) {
        for row in self.free.walk(rows) {
            for (start, run) in self.depth.runs(0..self.depth.len) {
                copy_run(from, [matrix + row.lhs + start.lhs], run, to.as_chunks_mut().0, convert);
                to = &mut to[run.size..];
            }
            let padding;
            (padding, to) = to.split_at_mut(len - self.depth.len);
            padding.iter_mut().for_each(|step| *step = To::zeroed());
        }
    }
}

/// Fills the start of `to` with the elements of runs that have these offsets, side by side. What follows gets any contents.
#[inline(always)]
fn copy_run<From: Pod, To, const RUNS: usize>(
    from: &[From],
    starts: [isize; RUNS],
    run: Axis,
    to: &mut [[To; RUNS]],
    convert: impl Fn(From) -> To,
) {
    let (index, mut done) = (|offset: isize| offset as usize / size_of::<From>(), 0);
    if run.stride.lhs == size_of::<From>() as isize {
        let mut rows = [&[][..]; RUNS];
        for (row, start) in rows.iter_mut().zip(starts) {
            *row = from[index(start)..].as_chunks::<BLOCK>().0;
        }
        let blocks = to.as_chunks_mut::<BLOCK>().0;
        let count = rows.iter().fold(blocks.len().min(run.size.div_ceil(BLOCK)), |count, row| count.min(row.len()));
        for (at, block) in blocks[..count].iter_mut().enumerate() {
            let mut sources = [[From::zeroed(); BLOCK]; RUNS];
            for (source, row) in sources.iter_mut().zip(rows) {
                *source = row[at];
            }
            for (lane, word) in block.iter_mut().enumerate() {
                for step in 0..RUNS {
                    word[step] = convert(sources[step][lane]);
                }
            }
        }
        done = run.size.min(count * BLOCK);
    }
    for (word, at) in to[done..run.size].iter_mut().zip(done as isize..) {
        for step in 0..RUNS {
            word[step] = convert(from[index(starts[step] + at * run.stride.lhs)]);
        }
    }
}
