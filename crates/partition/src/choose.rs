//! Chooses how an operation's factors are cut while it runs, where its arrays' shardings disagree.

use std::cmp::Reverse;

use pjrt_cpu_ir::Shape;

use crate::mesh::{Axes, Axis, Mesh, Spec};
use crate::rule::{Kind, Rule};

/// So many of the largest arrays each get a try at having their way.
const MOST_LEADS: usize = 4;
/// How many multiply-adds take as long as sending a byte, and how many bytes of other work.
const PRODUCTS_PER_BYTE: f64 = 16.0;
const LOCAL_BYTES_PER_BYTE: f64 = 4.0;

/// An operation, with its operands as they are spread and its results as they are wanted.
pub struct Choice<'a> {
    pub mesh: &'a Mesh,
    pub rule: &'a Rule,
    pub arrays: Vec<(&'a Shape, &'a Spec)>,
    pub operand_count: usize,
    /// The axes that no factor may take.
    pub taken: Axes,
    pub is_product: bool,
}

impl Choice<'_> {
    /// The axes of each factor that move the fewest bytes and repeat the least work.
    pub fn best(&self) -> Vec<Axes> {
        let mut order: Vec<usize> = (0..self.arrays.len()).rev().collect();
        order.sort_by_key(|&array| (array < self.operand_count, Reverse(self.arrays[array].0.bytes())));
        let first = self.follow(&order);
        if self.moved_bytes(&first) == 0.0 {
            return first;
        }
        let mut candidates = vec![self.follow(&order[..self.arrays.len() - self.operand_count])];
        for &lead in order.iter().take(MOST_LEADS) {
            candidates.push(self.follow(&[&[lead], &order[..]].concat()));
        }
        candidates.push(self.with_idle_axes(first));
        let priced = candidates.into_iter().map(|cuts| (self.moved_bytes(&cuts) + self.work(&cuts), cuts));
        priced.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, cuts)| cuts).unwrap_or_default()
    }

    fn fits(&self, cuts: &[Axes], factor: usize, axis: Axis) -> bool {
        let used = cuts.iter().flatten().chain(&self.taken).copied();
        let own = &self.rule.factors[factor];
        own.kind != Kind::Whole
            && own.takes(self.mesh, &cuts[factor], axis)
            && self.mesh.are_independent(used.chain([axis]))
    }

    /// Gives each factor the axes that these arrays have for it, the earlier ones first.
    fn follow(&self, order: &[usize]) -> Vec<Axes> {
        let mut cuts = vec![Axes::new(); self.rule.factors.len()];
        for &array in order {
            for (factor, _, axes) in self.rule.project(self.mesh, array, self.arrays[array].1) {
                for &axis in axes.strip_prefix(&cuts[factor][..]).unwrap_or_default() {
                    if !self.fits(&cuts, factor, axis) {
                        break;
                    }
                    cuts[factor].push(axis);
                }
            }
        }
        self.expressible(cuts)
    }

    /// Gives the axes that only cut whole factors to another factor, which takes an all-to-all in place of a gather.
    fn with_idle_axes(&self, mut cuts: Vec<Axes>) -> Vec<Axes> {
        for axis in self.arrays[0].1.cutting() {
            let has_room = |&factor: &usize| {
                let own = &self.rule.factors[factor];
                let divides = own.size.is_multiple_of(self.mesh.count(&cuts[factor]) * self.mesh.size(axis));
                own.kind == Kind::Parallel && divides && self.fits(&cuts, factor, axis)
            };
            if let Some(factor) = self.rule.arrays[0].iter().flatten().copied().find(has_room) {
                cuts[factor].push(axis);
            }
        }
        self.expressible(cuts)
    }

    /// In a dimension, a factor can only be cut if the slower ones are cut to single elements.
    fn expressible(&self, mut cuts: Vec<Axes>) -> Vec<Axes> {
        let pairs = || {
            self.rule.arrays.iter().flatten().flat_map(|factors| {
                (0..factors.len()).flat_map(move |fast| (0..fast).map(move |slow| (factors[slow], factors[fast])))
            })
        };
        while let Some((_, fast)) = pairs().find(|&(slow, fast)| {
            !cuts[fast].is_empty() && self.mesh.count(&cuts[slow]) != self.rule.factors[slow].size
        }) {
            cuts[fast].clear();
        }
        cuts
    }

    fn tiles(&self, axes: impl Iterator<Item = Axis>) -> f64 {
        axes.map(|axis| self.mesh.size(axis) as f64).product()
    }

    /// About the bytes that a partition receives.
    fn moved_bytes(&self, cuts: &[Axes]) -> f64 {
        let reduced = self.rule.reduced(cuts);
        let for_array = |(array, &(shape, spec)): (usize, &(&Shape, &Spec))| {
            let own = self.rule.spec(array, cuts);
            if array < self.operand_count {
                return self.resharded_bytes(shape, spec, &own);
            }
            let passes = |axis: &Axis| match () {
                () if spec.unreduced.contains(axis) => 0,
                () if spec.cutting().any(|other| other == *axis) => 1,
                () => 2,
            };
            let summed = f64::from(reduced.iter().map(passes).max().unwrap_or(0));
            summed * shape.bytes() as f64 / self.tiles(own.cutting()) + self.resharded_bytes(shape, &own, spec)
        };
        self.arrays.iter().enumerate().map(for_array).sum()
    }

    fn resharded_bytes(&self, shape: &Shape, from: &Spec, to: &Spec) -> f64 {
        let dims = || from.dims.iter().zip(&to.dims).zip(&shape.dims);
        if dims().all(|((from, to), &size)| self.mesh.leads_to(size, from, to)) {
            return 0.0;
        }
        shape.bytes() as f64 / self.tiles(from.cutting()).min(self.tiles(to.cutting()))
    }

    fn work(&self, cuts: &[Axes]) -> f64 {
        let whole = if self.is_product {
            self.rule.factors.iter().map(|factor| factor.size as f64).product::<f64>() / PRODUCTS_PER_BYTE
        } else {
            self.arrays.iter().map(|own| own.0.bytes()).max().unwrap_or(0) as f64 / LOCAL_BYTES_PER_BYTE
        };
        whole / self.tiles(cuts.iter().flatten().copied())
    }
}
