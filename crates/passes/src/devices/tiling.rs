//! Cuts arrays into shards, and puts them together again.

use pjrt_cpu_ir::{Builder, Dims, PadDim, Result, Shape, Sharding, SliceDim, Value, Values, ensure};

/// The shape of each partition's part of an array.
pub fn shard_shape(shape: &Shape, sharding: &Sharding) -> Shape {
    let mut shard = shape.clone();
    if let Sharding::Tiled { tiles, .. } = sharding {
        shard.dims.iter_mut().zip(tiles).for_each(|(size, &count)| *size = size.div_ceil(count.max(1)));
    }
    shard
}

/// A sharding that is known to fit an array and a number of partitions.
pub struct Tiling {
    pub shard: Shape,
    whole: Dims,
    tiles: Dims,
    /// The partitions in the order of their tiles.
    order: Vec<usize>,
    /// Each partition's place in that order.
    places: Vec<usize>,
}

impl Tiling {
    pub fn new(sharding: &Sharding, shape: &Shape, partition_count: usize) -> Result<Self> {
        let (tiles, order) = match sharding {
            Sharding::Replicated => (Dims::from_elem(1, shape.rank()), (0..partition_count).collect()),
            Sharding::Tiled { tiles, partitions } => (tiles.clone(), partitions.clone()),
        };
        let mut places: Vec<usize> = (0..order.len()).collect();
        places.sort_by_key(|&place| order[place]);
        let lists_all = places.iter().map(|&place| order[place]).eq(0..partition_count);
        ensure!(lists_all, "a sharding lists partitions {order:?}, but the program has {partition_count}");
        let count = tiles.iter().fold(1, |count: usize, &along| count.saturating_mul(along));
        let fits = tiles.len() == shape.rank() && partition_count.is_multiple_of(count);
        ensure!(fits, "{shape} cannot be cut into {tiles:?} tiles for {partition_count} partitions");
        Ok(Self { shard: shard_shape(shape, sharding), whole: shape.dims.clone(), tiles, order, places })
    }

    fn copies(&self) -> usize {
        self.order.len() / self.tiles.iter().product::<usize>()
    }

    /// The partitions that hold one copy of the array together with this one, in the order of their tiles.
    pub fn holders(&self, partition: usize) -> Vec<usize> {
        self.order.iter().copied().skip(self.places[partition] % self.copies()).step_by(self.copies()).collect()
    }

    /// A partition's tile along each axis.
    pub fn coordinates(&self, partition: usize) -> Dims {
        let tile = self.places[partition] / self.copies();
        pjrt_cpu_ir::row_major_strides(&self.tiles)
            .iter()
            .zip(&self.tiles)
            .map(|(stride, count)| tile / stride % count)
            .collect()
    }

    /// The whole array, from its tiles in order.
    pub fn assemble(&self, builder: &mut Builder, parts: &[Value]) -> Value {
        let mut parts = Values::from_slice(parts);
        for (axis, &count) in self.tiles.iter().enumerate().rev().filter(|(_, count)| **count > 1) {
            let join = |row: &[Value]| {
                let joined = builder.concatenate(row, axis);
                builder.slice_axis(joined, axis, 0, self.whole[axis])
            };
            parts = parts.chunks(count).map(join).collect();
        }
        parts[0]
    }

    /// A partition's tile of an array, padded with zeros where the array ends.
    pub fn cut(&self, builder: &mut Builder, value: Value, partition: usize) -> Value {
        if self.shard.dims == self.whole {
            return value;
        }
        let spans = self.coordinates(partition).into_iter().zip(&self.shard.dims).zip(&self.whole);
        let dims: Vec<_> = spans
            .map(|((tile, size), &end)| SliceDim::range((tile * size).min(end), ((tile + 1) * size).min(end)))
            .collect();
        let part = builder.slice(value, &dims);
        if *builder.shape(part) == self.shard {
            return part;
        }
        let missing = |(dim, size): (&SliceDim, &usize)| PadDim {
            high: (size + dim.start - dim.limit) as i64,
            ..PadDim::default()
        };
        let zero = builder.splat(&Shape::scalar(self.shard.element), 0);
        builder.pad(part, zero, &dims.iter().zip(&self.shard.dims).map(missing).collect::<Vec<_>>())
    }
}
