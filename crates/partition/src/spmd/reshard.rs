//! Brings an array from one sharding to another, with the cheapest collectives that do it.

use pjrt_cpu_ir::{BinaryOp, Collective, CollectiveKind, GroupMode, Op, PadDim, Shape, Value, Values};

use super::{Shard, Writer};
use crate::mesh::{Axes, Axis, Spec, common_prefix, without};

impl Writer<'_> {
    pub(super) fn reshard(&mut self, mut shard: Shard, to: &Spec) -> Shard {
        if shard.spec == *to {
            return shard;
        }
        if shard.shape.count() == 0 {
            let value = self.zeros(&self.graph.mesh.shard_shape(&shard.shape, to));
            return Shard { value, shape: shard.shape, spec: to.clone() };
        }
        let summed = without(&shard.spec.unreduced, &to.unreduced);
        shard = self.combine(shard, &summed, BinaryOp::Add, to);
        self.spread_into_terms(&mut shard, to);
        loop {
            self.slice_towards(&mut shard, to);
            if shard.spec.dims == to.dims {
                break;
            }
            if !self.permute_to(&mut shard, to) && !self.move_axes(&mut shard, to) {
                self.gather_axes(&mut shard, to);
            }
        }
        let added = without(&to.unreduced, &shard.spec.unreduced);
        if !added.is_empty() {
            let zero = self.zero(shard.shape.element);
            shard.value = self.on_first(&added, shard.value, zero);
        }
        Shard { spec: to.clone(), ..shard }
    }

    /// Whether a partition has all that it needs for another form.
    pub(super) fn only_slices(&self, shard: &Shard, to: &Spec) -> bool {
        shard.spec.unreduced == to.unreduced && (0..to.dims.len()).all(|dim| self.missing(shard, to, dim).is_some())
    }

    /// The axes that a dimension lacks, if it has none that it must lose first.
    fn missing<'s>(&self, shard: &Shard, to: &'s Spec, dim: usize) -> Option<&'s [Axis]> {
        let (own, wanted) = (&shard.spec.dims[dim], &to.dims[dim]);
        self.graph.mesh.leads_to(shard.shape.dims[dim], own, wanted).then(|| &wanted[own.len()..])
    }

    /// The next axes of a dimension that pass a test together, if its shards are then on the way to those wanted.
    fn next_axes(&self, shard: &Shard, to: &Spec, dim: usize, passes: impl Fn(&[Axis]) -> bool) -> Option<Axes> {
        let (missing, had) = (self.missing(shard, to, dim)?, shard.spec.dims[dim].len());
        let is_on_the_way =
            |count: usize| self.graph.mesh.leads_to(shard.shape.dims[dim], &to.dims[dim][..had + count], &to.dims[dim]);
        let count = (1..=missing.len()).rfind(|&count| passes(&missing[..count]) && is_on_the_way(count))?;
        Some(missing[..count].into())
    }

    /// The axes that a dimension must lose.
    fn surplus(&self, shard: &Shard, to: &Spec, dim: usize) -> Axes {
        let (own, wanted, size) = (&shard.spec.dims[dim], &to.dims[dim], shard.shape.dims[dim]);
        if self.missing(shard, to, dim).is_some() {
            return Axes::new();
        }
        let kept = &own[..common_prefix(own, wanted)];
        let can_stay = self.graph.mesh.leads_to(size, kept, own) && self.graph.mesh.leads_to(size, kept, wanted);
        own[if can_stay { kept.len() } else { 0 }..].into()
    }

    /// Pads or crops a value along one dimension.
    pub(super) fn with_edges(&mut self, value: Value, dim: usize, low: i64, high: i64) -> Value {
        let shape = self.frame.builder.shape(value).clone();
        if (low, high) == (0, 0) {
            return value;
        }
        if low <= 0 && high <= 0 {
            return self.frame.builder.slice_axis(value, dim, -low as usize, shape.dims[dim] - -high as usize);
        }
        let (zero, mut pads) = (self.zero(shape.element), vec![PadDim::default(); shape.rank()]);
        pads[dim] = PadDim { low, high, interior: 0 };
        self.frame.builder.pad(value, zero, &pads)
    }

    fn resize(&mut self, value: Value, dim: usize, size: usize) -> Value {
        self.with_edges(value, dim, 0, size as i64 - self.frame.builder.shape(value).dims[dim] as i64)
    }

    /// Notes that a dimension is about to be cut further, and pads it for that. Returns the size of the new shards.
    fn prepare_cut(&mut self, shard: &mut Shard, dim: usize, axes: &[Axis]) -> usize {
        shard.spec.dims[dim].extend_from_slice(axes);
        let size = self.graph.mesh.shard_size(shard.shape.dims[dim], &shard.spec.dims[dim]);
        shard.value = self.resize(shard.value, dim, size * self.graph.mesh.count(axes));
        size
    }

    /// Notes that a dimension's last axes have been joined, and drops the padding that this leaves.
    fn finish_join(&mut self, shard: &mut Shard, dim: usize, count: usize) {
        let axes = &mut shard.spec.dims[dim];
        axes.truncate(axes.len() - count);
        let size = self.graph.mesh.shard_size(shard.shape.dims[dim], axes);
        shard.value = self.resize(shard.value, dim, size);
    }

    /// The starts of a box that begins at one place along one dimension.
    pub(super) fn starts(&mut self, rank: usize, dim: usize, start: Value) -> Values {
        let mut starts = Values::from_elem(self.frame.builder.index(0), rank);
        starts[dim] = start;
        starts
    }

    /// So many elements along one dimension, from an `s64` on.
    pub(super) fn slice_at(&mut self, value: Value, dim: usize, start: Value, size: usize) -> Value {
        let mut sizes = self.frame.builder.shape(value).dims.clone();
        sizes[dim] = size;
        let starts = self.starts(sizes.len(), dim, start);
        self.frame.builder.dynamic_slice(value, &starts, &sizes)
    }

    fn slice_towards(&mut self, shard: &mut Shard, to: &Spec) {
        for dim in 0..to.dims.len() {
            let used = || shard.spec.axes().chain(self.scope.manual.iter().copied());
            let are_free = |axes: &[Axis]| self.graph.mesh.are_independent(used().chain(axes.iter().copied()));
            if let Some(axes) = self.next_axes(shard, to, dim, are_free) {
                let size = self.prepare_cut(shard, dim, &axes);
                let start = self.own(&axes, |tile| (tile * size) as i64);
                shard.value = self.slice_at(shard.value, dim, start, size);
            }
        }
    }

    /// The groups that span some of an array's axes, and agree on its others.
    pub(super) fn groups(&self, spec: &Spec, spanned: &[Axis]) -> Vec<Vec<usize>> {
        let all: Axes = self.scope.manual.iter().copied().chain(spec.axes()).collect();
        self.graph.mesh.groups(&without(&all, spanned), spanned)
    }

    /// A collective among the partitions of each replica.
    pub(super) fn exchange(
        &mut self,
        kind: CollectiveKind,
        mut groups: Vec<Vec<usize>>,
        value: Value,
        combiner: Option<BinaryOp>,
    ) -> Value {
        let (builder, count) = (&mut self.frame.builder, groups.first().map_or(1, Vec::len));
        let (mut shape, mut mode): (Shape, _) = (builder.shape(value).clone(), GroupMode::FlattenedIds);
        match kind {
            CollectiveKind::AllReduce => {}
            CollectiveKind::AllGather(dim) => shape.dims[dim] *= count,
            CollectiveKind::ReduceScatter(dim) => shape.dims[dim] /= count,
            CollectiveKind::AllToAll { split, concat } => {
                shape.dims[split] /= count;
                shape.dims[concat] *= count;
                mode = GroupMode::CrossPartition;
            }
            CollectiveKind::Permute | CollectiveKind::Broadcast => mode = GroupMode::CrossPartition,
        }
        if mode == GroupMode::FlattenedIds {
            groups = self.grid.in_each_replica(&groups);
        }
        let regions = combiner.and_then(|op| builder.binary_region(op, shape.element)).into_iter().collect();
        builder.push_many(
            Op::Collective(Box::new(Collective { kind, groups, mode })),
            &[value],
            regions,
            [shape].into(),
        )[0]
    }

    /// Combines the parts that lie along some of the unreduced axes. Each partition gets no more of that than it needs.
    pub(super) fn combine(&mut self, mut shard: Shard, axes: &[Axis], op: BinaryOp, to: &Spec) -> Shard {
        if axes.is_empty() {
            return shard;
        }
        self.slice_towards(&mut shard, to);
        let mut left = Axes::from_slice(axes);
        for dim in 0..to.dims.len() {
            if let Some(dealt) = self.next_axes(&shard, to, dim, |next| without(next, &left).is_empty()) {
                let groups = self.groups(&shard.spec, &dealt);
                self.prepare_cut(&mut shard, dim, &dealt);
                shard.value = self.exchange(CollectiveKind::ReduceScatter(dim), groups, shard.value, Some(op));
                (left, shard.spec.unreduced) = (without(&left, &dealt), without(&shard.spec.unreduced, &dealt));
            }
        }
        if !left.is_empty() {
            shard.value =
                self.exchange(CollectiveKind::AllReduce, self.groups(&shard.spec, &left), shard.value, Some(op));
            shard.spec.unreduced = without(&shard.spec.unreduced, &left);
        }
        shard
    }

    /// A shard with zeros around it is a term of the whole.
    fn spread_into_terms(&mut self, shard: &mut Shard, to: &Spec) {
        for dim in 0..to.dims.len() {
            let own = shard.spec.dims[dim].clone();
            let (kept, axes) =
                own.split_at(own.iter().rposition(|axis| !to.unreduced.contains(axis)).map_or(0, |at| at + 1));
            if axes.is_empty() || !self.graph.mesh.leads_to(shard.shape.dims[dim], kept, &own) {
                continue;
            }
            let mut shape = self.frame.builder.shape(shard.value).clone();
            let size = shape.dims[dim];
            shape.dims[dim] *= self.graph.mesh.count(axes);
            let (zeros, start) = (self.zeros(&shape), self.own(axes, |tile| (tile * size) as i64));
            let starts = self.starts(shape.rank(), dim, start);
            shard.value = self.frame.builder.dynamic_update_slice(zeros, shard.value, &starts);
            self.finish_join(shard, dim, axes.len());
            shard.spec.unreduced.extend_from_slice(axes);
        }
    }

    /// If the tiles are the same and only their holders differ, each goes where it is wanted.
    fn permute_to(&mut self, shard: &mut Shard, to: &Spec) -> bool {
        let mesh = &self.graph.mesh;
        if shard.spec.dims.iter().zip(&to.dims).any(|(own, wanted)| mesh.count(own) != mesh.count(wanted)) {
            return false;
        }
        let kept = self.scope.manual.iter().chain(&shard.spec.unreduced).copied();
        let [holders, needers] =
            [&shard.spec, to].map(|spec| mesh.holders(&kept.clone().chain(spec.cutting()).collect::<Axes>()));
        let mut pairs = Vec::new();
        for (holders, needers) in holders.iter().zip(&needers) {
            let mut others = holders.iter().filter(|holder| needers.binary_search(holder).is_err());
            for needer in needers {
                let source = if holders.binary_search(needer).is_ok() { Some(needer) } else { others.next() };
                pairs.extend(source.map(|&source| vec![source, *needer]));
            }
        }
        shard.value = self.exchange(CollectiveKind::Permute, pairs, shard.value, None);
        shard.spec.dims.clone_from(&to.dims);
        true
    }

    /// Moves the last axes of one dimension to another that needs them next.
    fn move_axes(&mut self, shard: &mut Shard, to: &Spec) -> bool {
        let dims = || 0..to.dims.len();
        let movable = |(concat, split): (usize, usize)| {
            let (surplus, own) = (self.surplus(shard, to, concat), &shard.spec.dims[concat]);
            let can_leave = |axes: &[Axis]| {
                surplus.ends_with(axes)
                    && self.graph.mesh.leads_to(shard.shape.dims[concat], &own[..own.len() - axes.len()], own)
            };
            Some((concat, split, self.next_axes(shard, to, split, can_leave)?))
        };
        let Some((concat, split, axes)) =
            dims().flat_map(|from| dims().map(move |into| (from, into))).find_map(movable)
        else {
            return false;
        };
        let groups = self.groups(&shard.spec, &axes);
        self.prepare_cut(shard, split, &axes);
        shard.value = self.exchange(CollectiveKind::AllToAll { split, concat }, groups, shard.value, None);
        self.finish_join(shard, concat, axes.len());
        true
    }

    /// Joins the surplus of one dimension, by preference one that no other dimension is waiting for.
    fn gather_axes(&mut self, shard: &mut Shard, to: &Spec) {
        let candidates =
            (0..to.dims.len()).map(|dim| (dim, self.surplus(shard, to, dim))).filter(|own| !own.1.is_empty());
        let (dim, axes) = candidates
            .min_by_key(|(_, axes)| to.cutting().any(|axis| axes.contains(&axis)))
            .expect("a shard that has no surplus can be sliced to any form");
        let is_in_first = self.frame.builder.shape(shard.value).dims[dim] >= shard.shape.dims[dim];
        let kind = if is_in_first { CollectiveKind::Broadcast } else { CollectiveKind::AllGather(dim) };
        shard.value = self.exchange(kind, self.groups(&shard.spec, &axes), shard.value, None);
        self.finish_join(shard, dim, axes.len());
    }
}
