//! What an operation's dimensions have in common.
//!
//! A factor is like a letter of an einsum. To cut it is to cut every dimension that has it in the same way. A dimension
//! with several factors is their product, and one with none is never cut while the operation runs.

use pjrt_cpu_ir::{Dims, Shape};

use crate::mesh::{Axes, Axis, Mesh, Spec};

/// What it takes to run an operation along a factor that is cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Nothing: the shards are independent.
    Parallel,
    /// Each partition needs elements of its neighbours.
    Shifted,
    /// The partitions' results are combined.
    Reduced,
    /// It cannot be done. Shardings still propagate along the factor.
    Whole,
}

#[derive(Clone, Copy, Debug)]
pub struct Factor {
    pub size: usize,
    pub kind: Kind,
    /// Whether all its shards must be full.
    pub must_divide: bool,
}

impl Factor {
    /// Whether it can be cut along one more axis.
    pub fn takes(&self, mesh: &Mesh, axes: &[Axis], next: Axis) -> bool {
        !self.must_divide || self.size.is_multiple_of(mesh.count(axes) * mesh.size(next))
    }
}

/// An array, counted through the operands and then the results, and one of its dimensions.
pub type Place = (usize, usize);

#[derive(Clone, Debug)]
pub struct Rule {
    pub factors: Vec<Factor>,
    /// For each operand and then each result, the factors of each dimension, the slowest first.
    pub arrays: Vec<Vec<Dims>>,
}

impl Rule {
    /// A rule with no factors yet.
    pub fn new(shapes: &[&Shape]) -> Self {
        Self { factors: Vec::new(), arrays: shapes.iter().map(|shape| vec![Dims::new(); shape.rank()]).collect() }
    }

    /// The rule of arrays that are cut alike.
    pub fn elementwise(shapes: &[&Shape]) -> Self {
        let mut rule = Self::new(shapes);
        for (dim, &size) in shapes[0].dims.iter().enumerate() {
            rule.add_to_all(size, Kind::Parallel, dim);
        }
        rule
    }

    /// Adds a factor to some dimensions, after those that they have.
    pub fn add(&mut self, size: usize, kind: Kind, places: impl IntoIterator<Item = Place>) -> &mut Factor {
        let number = self.factors.len();
        self.factors.push(Factor { size, kind, must_divide: false });
        for (array, dim) in places {
            let own = &mut self.arrays[array][dim];
            own.push(number);
            if own.len() > 1 {
                own.iter().for_each(|&factor| self.factors[factor].must_divide = true);
            }
        }
        &mut self.factors[number]
    }

    /// Adds a factor to one dimension of every array that has so many.
    pub fn add_to_all(&mut self, size: usize, kind: Kind, dim: usize) -> &mut Factor {
        let places: Vec<Place> =
            (0..self.arrays.len()).filter(|&array| dim < self.arrays[array].len()).map(|array| (array, dim)).collect();
        self.add(size, kind, places)
    }

    /// Each factor of an array, with its dimension and with its share of that dimension's axes.
    pub fn project<'s>(&self, mesh: &Mesh, array: usize, spec: &'s Spec) -> Vec<(usize, usize, &'s [Axis])> {
        let mut shares = Vec::new();
        for (dim, (factors, axes)) in self.arrays[array].iter().zip(&spec.dims).enumerate() {
            let mut rest = &axes[..];
            for &number in factors {
                let factor = &self.factors[number];
                let length = (0..rest.len()).take_while(|&at| factor.takes(mesh, &rest[..at], rest[at])).count();
                shares.push((number, dim, &rest[..length]));
                let is_used_up = mesh.count(&rest[..length]) == factor.size;
                rest = if is_used_up { &rest[length..] } else { &[] };
            }
        }
        shares
    }

    /// The spec of an array whose factors are cut along these axes.
    pub fn spec(&self, array: usize, cuts: &[Axes]) -> Spec {
        let joined = |factors: &Dims| factors.iter().flat_map(|&factor| &cuts[factor]).copied().collect();
        Spec { dims: self.arrays[array].iter().map(joined).collect(), unreduced: Axes::new() }
    }

    /// The axes along which the partitions' results must be combined.
    pub fn reduced(&self, cuts: &[Axes]) -> Axes {
        let reduced = self.factors.iter().zip(cuts).filter(|(factor, _)| factor.kind == Kind::Reduced);
        reduced.flat_map(|(_, axes)| axes).copied().collect()
    }
}
