//! Operands rewritten so that each word holds several steps of the sum, which one instruction multiplies.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use pjrt_cpu_kernels_base::{OutOfMemory, Scratch, Threads};

use crate::Element;
use crate::axes::{Axes, Axis, Offsets, count, make_dense};
use crate::convert::CHUNK;
use crate::problem::Problem;

const WORD: usize = 4;

/// Makes a dense array of words from one operand, which its loops call the left one.
pub struct Regrouping {
    element: Element,
    origin: isize,
    batch: Axes,
    free: Axes,
    depth: Axes,
    /// Whether the new array is `[batch, depth, free]` rather than `[batch, free, depth]`.
    free_is_inner: bool,
}

/// Rewrites a problem for operands in words of `group` steps each, and says how to make those operands.
pub fn regroup(problem: &Problem, elements: [Element; 2], group: usize) -> (Problem, [Regrouping; 2]) {
    let mut original = problem.clone().ordered();
    let mut grouped = original.clone();
    grouped.depth = vec![Axis::new(count(&original.depth).div_ceil(group), 0, 0, 0)];
    let regroupings = elements.map(|element| {
        let is_inner = |axes: &[Axis]| axes.last().is_some_and(|axis| axis.stride.lhs == element.size() as isize);
        let free_is_inner = is_inner(&original.rows) && !is_inner(&original.depth);
        let Problem { batch, rows, depth, origin, .. } = &mut grouped;
        let [inner, outer] = if free_is_inner { [rows, depth] } else { [depth, rows] };
        [inner, outer, batch].into_iter().fold(WORD as isize, |step, axes| make_dense(axes, step, |to| &mut to.lhs));
        origin.lhs = 0;
        let [batch, free, depth] = [&original.batch, &original.rows, &original.depth].map(|axes| {
            Axes::new(&axes.iter().map(|axis| Axis::new(axis.size, axis.stride.lhs, 0, 0)).collect::<Vec<_>>())
        });
        let regrouping = Regrouping { element, origin: original.origin.lhs, batch, free, depth, free_is_inner };
        for problem in [&mut original, &mut grouped] {
            *problem = std::mem::take(problem).swapped_if(true);
        }
        regrouping
    });
    (grouped, regroupings)
}

impl Regrouping {
    /// Words of two `i16`, from 8-bit integers.
    pub fn integer_pairs(&self, threads: &Threads, from: &[u8]) -> Result<Scratch<u8>, OutOfMemory> {
        match self.element {
            Element::S8 => self.apply::<i8, i16, 2>(threads, from, i16::from),
            _ => self.apply::<u8, i16, 2>(threads, from, i16::from),
        }
    }

    /// Steps past the end of the sum become zero.
    fn apply<From: Pod + Sync, To: Pod, const GROUP: usize>(
        &self,
        threads: &Threads,
        from: &[u8],
        convert: impl Fn(From) -> To + Sync + Copy,
    ) -> Result<Scratch<u8>, OutOfMemory> {
        let groups = self.depth.len.div_ceil(GROUP);
        let (lines, line_len) = if self.free_is_inner { (groups, self.free.len) } else { (self.free.len, groups) };
        let mut words = Scratch::new([self.batch.len, lines, line_len].into_iter().fold(WORD, usize::saturating_mul))?;
        let (from, chunk_lines) = (cast_slice::<u8, From>(from), CHUNK.div_ceil(line_len.max(1)));
        threads.for_each_chunk(&mut words, chunk_lines * line_len * WORD, |chunk, to| {
            for (index, line) in (chunk * chunk_lines..).zip(cast_slice_mut::<u8, To>(to).chunks_mut(line_len * GROUP))
            {
                let matrix = self.origin + self.batch.locate(index / lines).0.lhs;
                if self.free_is_inner {
                    self.interleave::<_, _, GROUP>(from, matrix, index % lines, line, convert);
                } else {
                    let (steps, padding) = line.split_at_mut(self.depth.len);
                    gather(from, matrix + self.free.locate(index % lines).0.lhs, &self.depth, steps, convert);
                    padding.fill(To::zeroed());
                }
            }
        });
        Ok(words)
    }

    /// Fills `line` with one group of steps for each free index.
    fn interleave<From: Pod, To: Pod, const GROUP: usize>(
        &self,
        from: &[From],
        matrix: isize,
        group: usize,
        line: &mut [To],
        convert: impl Fn(From) -> To,
    ) {
        let real_steps = GROUP.min(self.depth.len - group * GROUP);
        let steps: [Offsets; GROUP] =
            std::array::from_fn(|step| self.depth.locate(group * GROUP + step.min(real_steps - 1)).0);
        let mut words = line.as_chunks_mut::<GROUP>().0;
        for (start, run) in self.free.runs(0..self.free.len) {
            let rows =
                steps.map(|step| &from[(matrix + start.lhs + step.lhs) as usize / size_of::<From>()..][..run.size]);
            let (now, later) = words.split_at_mut(run.size);
            for index in 0..run.size {
                for step in 0..GROUP {
                    now[index][step] = convert(rows[step][index]);
                }
            }
            if real_steps < GROUP {
                now.iter_mut().for_each(|word| word[real_steps..].fill(To::zeroed()));
            }
            words = later;
        }
    }
}

/// Fills `to` with the elements that `axes` walk from the offset `origin`.
fn gather<From: Pod, To>(from: &[From], origin: isize, axes: &Axes, mut to: &mut [To], convert: impl Fn(From) -> To) {
    let index = |offset: isize| offset as usize / size_of::<From>();
    for (start, run) in axes.runs(0..axes.len) {
        let (now, later) = to.split_at_mut(run.size);
        let start = origin + start.lhs;
        if run.stride.lhs == size_of::<From>() as isize {
            now.iter_mut().zip(&from[index(start)..]).for_each(|(to, &from)| *to = convert(from));
        } else {
            now.iter_mut().zip(0..).for_each(|(to, step)| *to = convert(from[index(start + step * run.stride.lhs)]));
        }
        to = later;
    }
}
