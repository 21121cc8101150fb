//! Weights that are packed once, for all runs, in the order in which the tiles read them.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use pjrt_cpu_kernels_base::{Target, Threads};

use crate::axes::{Axes, Axis};
use crate::error::require;
use crate::layout::Buffer;
use crate::micro::Kernels;
use crate::{Element, Error, Layout};

/// The last panel is filled up to whole vectors. That may add one column in so many.
const MOST_PADDING: usize = 8;

/// How the right operand of a plan lies in memory once it is packed: in panels of a few vectors of columns, each with
/// all the steps of the sum. Equal packings give equal bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Packing {
    element: Element,
    /// The count and the stride, in the weights as given, of the columns and of the steps, outermost first.
    columns: (usize, isize),
    steps: Vec<(usize, isize)>,
    given_bytes: usize,
    width: usize,
    lanes: usize,
}

impl Packing {
    /// The packing of weights whose dimensions are `columns` and `steps`, outermost first, and their layout within
    /// the first panel. `None` if no kernel reads such panels.
    pub(crate) fn new(
        target: Target,
        weights: &Layout,
        columns: usize,
        steps: Vec<usize>,
    ) -> Option<(Packing, Layout)> {
        let element = Some(weights.element).filter(|own| matches!(own, Element::F32 | Element::F64))?;
        let (kernels, count) = (Kernels::of(target.isa, element)?, weights.sizes[columns]);
        let (width, lanes) = (kernels.panel_width(), kernels.lanes);
        if weights.is_empty() || count.next_multiple_of(lanes) - count > count / MOST_PADDING {
            return None;
        }
        let mut strides = vec![1; weights.sizes.len()];
        steps.iter().rev().fold(width, |stride, &axis| {
            strides[axis] = stride;
            stride.saturating_mul(weights.sizes[axis])
        });
        let run = |axis: usize| (weights.sizes[axis], weights.step(axis));
        let (steps, given_bytes) =
            (steps.iter().map(|&axis| run(axis)).collect(), weights.buffer("weights").ok()?.bytes);
        let packing = Packing { element, columns: run(columns), steps, given_bytes, width, lanes };
        Some((packing, Layout::strided(element, &weights.sizes, &strides)))
    }

    fn depth(&self) -> usize {
        self.steps.iter().map(|step| step.0).product()
    }

    /// The size of the packed weights.
    pub fn bytes(&self) -> usize {
        self.depth() * self.columns.0.next_multiple_of(self.lanes) * self.element.size()
    }

    pub(crate) fn buffer(&self) -> Buffer {
        Buffer { element: self.element, bytes: self.bytes() }
    }

    /// The bytes from one panel to the next.
    pub(crate) fn panel_step(&self) -> usize {
        self.depth() * self.width * self.element.size()
    }

    /// Packs the weights. Each slice holds elements of their type, or their aligned bytes.
    pub fn pack(&self, threads: &Threads, weights: &[impl Pod], packed: &mut [impl Pod]) -> Result<(), Error> {
        let (weights, packed): (&[u8], &mut [u8]) = (cast_slice(weights), cast_slice_mut(packed));
        require!(weights.len() >= self.given_bytes, "the weights need {} bytes", self.given_bytes);
        self.buffer().check("packed operand", packed)?;
        let fill = if self.element == Element::F32 { Self::fill::<4> } else { Self::fill::<8> };
        let step = self.panel_step();
        threads.for_each_chunk(&mut packed[..self.bytes()], step, |panel, to| fill(self, weights, panel, to));
        Ok(())
    }

    fn fill<const WORD: usize>(&self, weights: &[u8], panel: usize, to: &mut [u8]) {
        let steps: Vec<_> = self.steps.iter().map(|&(size, stride)| Axis::new(size, 0, stride, 0)).collect();
        let ((count, stride), steps, words) = (self.columns, Axes::new(&steps), to.as_chunks_mut::<WORD>().0);
        let (first, stride, width) = (panel * self.width, stride as usize, words.len() / steps.len);
        for (step, row) in steps.walk(0..steps.len).zip(words.chunks_exact_mut(width)) {
            let from = &weights[step.rhs as usize + first * stride..];
            let (real, spare) = row.split_at_mut(width.min(count - first));
            if stride == WORD {
                real.copy_from_slice(&from.as_chunks().0[..real.len()]);
            } else {
                real.iter_mut().zip(0..).for_each(|(to, column)| to.copy_from_slice(&from[column * stride..][..WORD]));
            }
            spare.fill([0; WORD]);
        }
    }
}
