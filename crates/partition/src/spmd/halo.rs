//! Gives each partition a stretch of a cut dimension that is not its own shard.

use pjrt_cpu_ir::{CollectiveKind, Direction, ElementType, PadDim, Shape, Value, Values};

use super::{Shard, Writer};
use crate::mesh::Axis;

/// A stretch that lies in more shards than this comes from a gather, so that the program does not grow with the mesh.
const MOST_PIECES: i64 = 4;

/// The elements from `offset + tile * step` on, so many of them, of which those from zero up to `end` exist.
#[derive(Clone, Copy)]
pub(super) struct Stretch {
    pub offset: i64,
    pub step: usize,
    pub length: usize,
    pub end: usize,
}

impl Stretch {
    /// Shards of this size, side by side from an offset on.
    pub fn tiles(offset: i64, size: usize, end: usize) -> Self {
        Self { offset, step: size, length: size, end }
    }

    fn start(self, tile: usize) -> i64 {
        self.offset + (tile * self.step) as i64
    }

    /// The part of a tile's stretch that exists.
    fn existing(self, tile: usize) -> std::ops::Range<i64> {
        self.start(tile).max(0)..(self.start(tile) + self.length as i64).min(self.end as i64)
    }
}

impl Writer<'_> {
    /// Each partition's stretch of a dimension. Where that does not exist, it holds anything.
    pub(super) fn fetch(&mut self, shard: &Shard, value: Value, dim: usize, stretch: Stretch) -> Value {
        let (axes, mut shape) = (&shard.spec.dims[dim], self.frame.builder.shape(value).clone());
        let size = std::mem::replace(&mut shape.dims[dim], stretch.length) as i64;
        let count = self.graph.mesh.count(axes);
        let needers = || (0..count).filter(|&tile| !stretch.existing(tile).is_empty());
        // What any partition needs, counted from the start of its own shard.
        let low = needers().map(|tile| stretch.existing(tile).start - tile as i64 * size).min();
        let high = needers().map(|tile| stretch.existing(tile).end - tile as i64 * size).max();
        let Some((low, high)) = low.zip(high) else { return self.zeros(&shape) };
        let (shifts, groups) = (low.div_euclid(size)..=(high - 1).div_euclid(size), self.groups(&shard.spec, axes));
        let is_near = shifts.end() - shifts.start() < MOST_PIECES;
        let held = if is_near {
            let piece = |shift: i64| {
                let (from, to) = ((low - shift * size).max(0), (high - shift * size).min(size));
                let piece = self.frame.builder.slice_axis(value, dim, from as usize, to as usize);
                let sources = needers().map(|tile| (tile as i64 + shift, tile)).filter(|&(source, tile)| {
                    stretch.existing(tile).start < (source + 1) * size && source * size < stretch.existing(tile).end
                });
                let pairs = sources.flat_map(|(source, tile)| {
                    groups.iter().map(move |group| vec![group[source as usize], group[tile]])
                });
                if shift == 0 { piece } else { self.exchange(CollectiveKind::Permute, pairs.collect(), piece, None) }
            };
            let pieces: Values = shifts.map(piece).collect();
            self.frame.builder.concatenate(&pieces, dim)
        } else {
            self.exchange(CollectiveKind::AllGather(dim), groups, value, None)
        };
        let start = |tile: usize| stretch.start(tile) - if is_near { tile as i64 * size + low } else { 0 };
        let (first, last) = needers().map(start).fold((i64::MAX, i64::MIN), |(a, b), own| (a.min(own), b.max(own)));
        let held_size = self.frame.builder.shape(held).dims[dim] as i64;
        let covering = self.with_edges(held, dim, -first, last + stretch.length as i64 - held_size);
        if first == last {
            return covering;
        }
        let own = self.own(axes, |tile| start(tile).clamp(first, last) - first);
        self.slice_at(covering, dim, own, stretch.length)
    }

    /// As [`Writer::fetch`], after `holes` scalars have been put behind each element, and with that scalar where nothing
    /// exists. The stretch counts the holes, and its end is that of the array without them.
    pub(super) fn fetch_padded(
        &mut self,
        shard: &Shard,
        mut value: Value,
        dim: usize,
        (holes, padding): (usize, Value),
        mut stretch: Stretch,
    ) -> Value {
        if holes > 0 {
            let mut pads = vec![PadDim::default(); shard.shape.rank()];
            pads[dim] = PadDim { low: 0, high: holes as i64, interior: holes };
            value = self.frame.builder.pad(value, padding, &pads);
            stretch.end += (stretch.end - 1) * holes;
        }
        let fetched = self.fetch(shard, value, dim, stretch);
        self.where_existing(&shard.spec.dims[dim], dim, stretch, fetched, padding)
    }

    /// A shard with a scalar in the padding of the dimensions whose axes pass a test.
    pub(super) fn fill_padding(&mut self, shard: &Shard, passes: impl Fn(&Axis) -> bool, fill: Value) -> Value {
        let mut value = shard.value;
        for (dim, axes) in shard.spec.dims.iter().enumerate().filter(|(_, axes)| axes.iter().any(&passes)) {
            let stretch = Stretch::tiles(0, self.frame.builder.shape(value).dims[dim], shard.shape.dims[dim]);
            value = self.where_existing(axes, dim, stretch, value, fill);
        }
        value
    }

    /// A value where the partition's stretch exists, and elsewhere a scalar or another value.
    pub(super) fn where_existing(
        &mut self,
        axes: &[Axis],
        dim: usize,
        stretch: Stretch,
        value: Value,
        other: Value,
    ) -> Value {
        let length = stretch.length as i64;
        let bounds = |tile: usize| [0, stretch.end as i64].map(|bound| (bound - stretch.start(tile)).clamp(0, length));
        if (0..self.graph.mesh.count(axes)).all(|tile| bounds(tile) == [0, length]) {
            return value;
        }
        let [low, high] = [0, 1].map(|side| self.own(axes, |tile| bounds(tile)[side]));
        self.where_between(dim, [low, high], value, other)
    }

    /// A value where the index along a dimension is from one `s64` up to another, and elsewhere a scalar or another value.
    pub(super) fn where_between(&mut self, dim: usize, bounds: [Value; 2], value: Value, mut other: Value) -> Value {
        let builder = &mut self.frame.builder;
        let dims = builder.shape(value).dims.clone();
        // Narrow indices leave the loop its lanes.
        let element = if dims[dim] <= i32::MAX as usize { ElementType::S32 } else { ElementType::S64 };
        let (places, limits) =
            (builder.iota(Shape::new(element, &[dims[dim]]), 0), [0, dims[dim]].map(|at| builder.index(at)));
        let [low, high] = bounds.map(|bound| {
            let bound = builder.max(bound, limits[0]);
            let bound = builder.min(bound, limits[1]);
            let bound = builder.convert(bound, element);
            builder.broadcast(bound, &[dims[dim]], &[])
        });
        let (after, before) =
            (builder.compare(Direction::Ge, places, low), builder.compare(Direction::Lt, places, high));
        let inside = builder.and(after, before);
        let inside = builder.broadcast(inside, &dims, &[dim]);
        if builder.shape(other).rank() == 0 {
            other = builder.broadcast(other, &dims, &[]);
        }
        builder.select(inside, value, other)
    }
}
