//! Shardings as lists of axes.
//!
//! An axis gives each partition a coordinate, and has a prime size. So a part of a named axis is an axis too, and meshes
//! of different shapes or orders need no cases of their own.

use std::cell::RefCell;

use pjrt_cpu_ir::{Dims, MeshAxes, Result, Shape, Sharding, ensure, row_major_strides};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Axis(u32);

/// Axes, the slowest first.
pub type Axes = SmallVec<[Axis; 4]>;

/// How an array is spread.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Spec {
    /// The axes that cut each dimension.
    pub dims: Vec<Axes>,
    /// The axes along which the partitions hold terms of a sum.
    pub unreduced: Axes,
}

impl Spec {
    pub fn replicated(rank: usize) -> Self {
        Self { dims: vec![Axes::new(); rank], unreduced: Axes::new() }
    }

    /// The axes that cut any dimension.
    pub fn cutting(&self) -> impl Iterator<Item = Axis> + Clone {
        self.dims.iter().flatten().copied()
    }

    /// The axes along which partitions hold different data.
    pub fn axes(&self) -> impl Iterator<Item = Axis> + Clone {
        self.cutting().chain(self.unreduced.iter().copied())
    }

    pub fn with_unreduced(&self, unreduced: &[Axis]) -> Self {
        Self { dims: self.dims.clone(), unreduced: unreduced.into() }
    }
}

/// The axes that are not among some others.
pub fn without(axes: &[Axis], others: &[Axis]) -> Axes {
    axes.iter().copied().filter(|axis| !others.contains(axis)).collect()
}

pub fn common_prefix(a: &[Axis], b: &[Axis]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

struct Digit {
    size: usize,
    coordinates: Vec<usize>,
}

/// All the axes that a program uses.
pub struct Mesh {
    pub partitions: usize,
    digits: Vec<Digit>,
    /// The parts of each axis that the program has named.
    named: Vec<Axes>,
    specs: FxHashMap<Sharding, Spec>,
    independent: RefCell<FxHashMap<Axes, bool>>,
}

impl Mesh {
    pub fn new(partitions: usize, meshes: &[MeshAxes]) -> Self {
        let (digits, named, specs, independent) = Default::default();
        let mut mesh = Self { partitions, digits, named, specs, independent };
        for axes in meshes {
            let own = mesh.parts(axes).unwrap_or_default().dims;
            mesh.named.extend(own.into_iter().filter(|parts| !parts.is_empty()));
        }
        mesh
    }

    pub fn size(&self, axis: Axis) -> usize {
        self.digits[axis.0 as usize].size
    }

    /// The number of tiles that some axes make.
    pub fn count(&self, axes: &[Axis]) -> usize {
        axes.iter().map(|&axis| self.size(axis)).product()
    }

    /// Which of those tiles a partition has.
    pub fn index(&self, axes: &[Axis], partition: usize) -> usize {
        let digits = axes.iter().map(|axis| &self.digits[axis.0 as usize]);
        digits.fold(0, |index, digit| index * digit.size + digit.coordinates[partition])
    }

    /// The size of a dimension's shards. The last ones may reach beyond its end.
    pub fn shard_size(&self, size: usize, axes: &[Axis]) -> usize {
        size.div_ceil(self.count(axes))
    }

    pub fn shard_shape(&self, shape: &Shape, spec: &Spec) -> Shape {
        let dims = shape.dims.iter().zip(&spec.dims).map(|(&size, axes)| self.shard_size(size, axes)).collect();
        Shape { element: shape.element, dims }
    }

    /// Whether a dimension's shards under the first axes are made of whole shards under the second.
    pub fn leads_to(&self, size: usize, few: &[Axis], more: &[Axis]) -> bool {
        let span = |axes| self.shard_size(size, axes) * self.count(axes);
        few.is_empty() || more.starts_with(few) && span(few) == span(more)
    }

    /// Whether each combination of coordinates along these axes is that of equally many partitions.
    pub fn are_independent(&self, axes: impl IntoIterator<Item = Axis>) -> bool {
        let mut axes: Axes = axes.into_iter().collect();
        axes.sort_unstable();
        if axes.len() < 2 {
            return true;
        }
        *self.independent.borrow_mut().entry(axes).or_insert_with_key(|axes| {
            let tiles = axes.iter().fold(1usize, |tiles, &axis| tiles.saturating_mul(self.size(axis)));
            self.partitions.is_multiple_of(tiles) && {
                let mut holders = vec![0; tiles];
                (0..self.partitions).for_each(|partition| holders[self.index(axes, partition)] += 1);
                holders.iter().all(|&count| count == self.partitions / tiles)
            }
        })
    }

    /// The groups of partitions that agree along `kept`, each with one member for each index along `spanned`.
    pub fn groups(&self, kept: &[Axis], spanned: &[Axis]) -> Vec<Vec<usize>> {
        let (keys, members) = (self.count(kept), self.count(spanned));
        let copies = self.partitions / (keys * members);
        let (mut groups, mut seen) = (vec![vec![0; members]; keys * copies], vec![0; keys * members]);
        for partition in 0..self.partitions {
            let (key, member) = (self.index(kept, partition), self.index(spanned, partition));
            let copy = &mut seen[key * members + member];
            groups[key * copies + *copy][member] = partition;
            *copy += 1;
        }
        groups
    }

    /// For each index along some axes, the partitions that have it.
    pub fn holders(&self, axes: &[Axis]) -> Vec<Vec<usize>> {
        let mut holders = vec![Vec::new(); self.count(axes)];
        (0..self.partitions).for_each(|partition| holders[self.index(axes, partition)].push(partition));
        holders
    }

    /// The longest start of a dimension's axes that a client can name: no part of a named axis, and equal shards.
    pub fn nameable(&self, size: usize, axes: &[Axis]) -> usize {
        let mut length = 0;
        while let Some(first) = axes.get(length) {
            let whole = self.named.iter().filter(|parts| axes[length..].starts_with(parts)).map(|parts| parts.len());
            let is_unnamed = !self.named.iter().any(|parts| parts.contains(first));
            match whole.min().or(is_unnamed.then_some(1)) {
                Some(step) if size.is_multiple_of(self.count(&axes[..length + step])) => length += step,
                _ => break,
            }
        }
        length
    }

    pub fn sharding(&self, spec: &Spec) -> Sharding {
        if spec.axes().next().is_none() {
            return Sharding::Replicated;
        }
        let partitions = self.groups(&spec.cutting().collect::<Axes>(), &spec.unreduced).concat();
        let tiles = spec.dims.iter().map(|axes| self.count(axes)).collect();
        Sharding::Tiled { tiles, partitions, terms: self.count(&spec.unreduced) }
    }

    pub fn spec(&mut self, sharding: &Sharding, shape: &Shape) -> Result<Spec> {
        let Sharding::Tiled { tiles, .. } = sharding else { return Ok(Spec::replicated(shape.rank())) };
        ensure!(tiles.len() == shape.rank(), "{shape} cannot be cut into {tiles:?} tiles");
        self.parts(sharding)
    }

    /// The parts of some axes of a mesh.
    pub fn axes(&mut self, axes: &MeshAxes) -> Result<Axes> {
        Ok(self.parts(axes)?.cutting().collect())
    }

    fn parts(&mut self, sharding: &Sharding) -> Result<Spec> {
        let Sharding::Tiled { tiles, partitions: order, terms } = sharding else { return Ok(Spec::default()) };
        if let Some(spec) = self.specs.get(sharding) {
            return Ok(spec.clone());
        }
        let mut places: Vec<usize> = (0..order.len()).collect();
        places.sort_unstable_by_key(|&place| order[place]);
        let count = self.partitions;
        let lists_all = places.iter().map(|&place| order[place]).eq(0..count);
        ensure!(lists_all, "a sharding lists partitions {order:?}, but the program has {count}");
        let parts = tiles.iter().fold(*terms, |parts: usize, &along| parts.saturating_mul(along));
        ensure!(count.is_multiple_of(parts), "{count} partitions cannot share {tiles:?} tiles");
        let run = count / (parts / terms);
        let mut along =
            |stride: usize, size: usize| self.split(places.iter().map(|place| place / stride % size).collect(), size);
        let strides: Dims = row_major_strides(tiles);
        let dims = tiles.iter().zip(strides).map(|(&size, stride)| along(run * stride, size)).collect();
        let spec = Spec { dims, unreduced: along(1, *terms) };
        self.specs.insert(sharding.clone(), spec.clone());
        Ok(spec)
    }

    /// The axes that give each partition its index among so many tiles, known ones where they do.
    fn split(&mut self, mut indices: Vec<usize>, mut tiles: usize) -> Axes {
        let mut axes = Axes::new();
        while tiles > 1 {
            let is_slowest = |own: &Axes| {
                let rest = tiles / self.count(own);
                tiles.is_multiple_of(self.count(own))
                    && indices.iter().enumerate().all(|(partition, index)| self.index(own, partition) == index / rest)
            };
            let single = (0..self.digits.len() as u32).map(|number| Axes::from_elem(Axis(number), 1));
            let slowest = self.named.iter().cloned().chain(single).find(is_slowest).unwrap_or_else(|| {
                let size = (2..tiles).find(|&size| tiles.is_multiple_of(size)).unwrap_or(tiles);
                let coordinates = indices.iter().map(|index| index / (tiles / size)).collect();
                self.digits.push(Digit { size, coordinates });
                Axes::from_elem(Axis(self.digits.len() as u32 - 1), 1)
            });
            tiles /= self.count(&slowest);
            indices.iter_mut().for_each(|index| *index %= tiles);
            axes.extend(slowest);
        }
        axes
    }
}
