//! Tables of the offsets that a sum steps through.

use std::ops::Range;

use crate::axes::{Axes, Axis, Offsets};

/// Nested loops with more steps than this get their tables block by block, at run time.
const PLANNED_STEPS: usize = 4096;

#[derive(Default)]
pub struct Table {
    lhs: Vec<isize>,
    rhs: Vec<isize>,
}

impl Table {
    fn fill(&mut self, axes: &Axes, range: Range<usize>) {
        self.lhs.clear();
        self.rhs.clear();
        for (start, run) in axes.runs(range) {
            self.lhs.extend((0..run.size as isize).map(|step| start.lhs + step * run.stride.lhs));
            self.rhs.extend((0..run.size as isize).map(|step| start.rhs + step * run.stride.rhs));
        }
    }
}

/// Some steps of a sum: the offsets of each from a common origin.
#[derive(Clone, Copy)]
pub struct Steps<'a> {
    pub origin: Offsets,
    pub lhs: &'a [isize],
    pub rhs: &'a [isize],
}

pub struct Depth {
    axes: Axes,
    planned: Table,
}

impl Depth {
    /// Plans for blocks of up to `longest_block` steps.
    pub fn new(axes: &[Axis], longest_block: usize) -> Depth {
        let (axes, mut planned) = (Axes::new(axes), Table::default());
        if axes.is_single() {
            planned.fill(&axes, 0..axes.len.min(longest_block));
        } else if axes.len <= PLANNED_STEPS {
            planned.fill(&axes, 0..axes.len);
        }
        Depth { axes, planned }
    }

    /// The steps in `range`. They are written to `spare` if the plan lacks them.
    #[inline]
    pub fn steps<'a>(&'a self, range: Range<usize>, spare: &'a mut Table) -> Steps<'a> {
        let (origin, table, range) = if self.axes.is_single() {
            (self.axes.inner.stride * range.start, &self.planned, 0..range.len())
        } else if self.axes.len <= PLANNED_STEPS {
            (Offsets::default(), &self.planned, range)
        } else {
            spare.fill(&self.axes, range.clone());
            (Offsets::default(), &*spare, 0..range.len())
        };
        Steps { origin, lhs: &table.lhs[range.clone()], rhs: &table.rhs[range] }
    }
}
