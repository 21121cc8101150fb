//! Slices, pads, reversals and concatenations along dimensions that are cut.

use pjrt_cpu_ir::{CollectiveKind, Op, PadDim, SliceDim};

use super::halo::Stretch;
use super::{Local, Shard, Writer};

/// The dimensions of a shard that are cut.
pub(super) fn cut_dims(shard: &Shard) -> impl Iterator<Item = usize> {
    (0..shard.spec.dims.len()).filter(|&dim| !shard.spec.dims[dim].is_empty())
}

impl Writer<'_> {
    pub(super) fn slice(&mut self, local: &Local, ranges: &[SliceDim]) -> Vec<Shard> {
        let (operand, sizes) = (&local.operands[0], self.shard_shapes(local).remove(0).dims);
        let is_cut = |dim: usize| !operand.spec.dims[dim].is_empty();
        let own = self.frame.builder.shape(operand.value).dims.clone();
        // First what needs no neighbour, so that less is sent.
        let near: Vec<_> =
            (0..own.len()).map(|dim| if is_cut(dim) { SliceDim::range(0, own[dim]) } else { ranges[dim] }).collect();
        let mut value = self.frame.builder.slice(operand.value, &near);
        let mut strided: Vec<_> = sizes.iter().map(|&size| SliceDim::range(0, size)).collect();
        for dim in cut_dims(operand) {
            let SliceDim { start, limit, stride } = ranges[dim];
            let stride = stride.min(limit);
            let (step, length) = (sizes[dim] * stride, (sizes[dim] - 1) * stride + 1);
            value = self.fetch(operand, value, dim, Stretch { offset: start as i64, step, length, end: limit });
            strided[dim] = SliceDim { start: 0, limit: length, stride };
        }
        vec![local.result(0, self.frame.builder.slice(value, &strided))]
    }

    pub(super) fn pad(&mut self, local: &Local, pads: &[PadDim]) -> Vec<Shard> {
        let (operand, sizes) = (&local.operands[0], self.shard_shapes(local).remove(0).dims);
        let (mut value, padding, mut left) = (operand.value, local.operands[1].value, pads.to_vec());
        for dim in cut_dims(operand).filter(|&dim| pads[dim] != PadDim::default()) {
            let PadDim { low, interior, .. } = std::mem::take(&mut left[dim]);
            let stretch = Stretch::tiles(-low, sizes[dim], operand.shape.dims[dim]);
            value = self.fetch_padded(operand, value, dim, (interior, padding), stretch);
        }
        vec![local.result(0, self.frame.builder.pad(value, padding, &left))]
    }

    pub(super) fn reverse(&mut self, local: &Local, dims: &[usize]) -> Vec<Shard> {
        let operand = &local.operands[0];
        let mut value = self.as_it_is(local, Op::Reverse(dims.into()), &[operand.value])[0].value;
        for dim in cut_dims(operand).filter(|dim| dims.contains(dim)) {
            let (axes, size) = (&operand.spec.dims[dim], self.frame.builder.shape(value).dims[dim]);
            let groups = self.groups(&operand.spec, axes);
            let pairs = groups.iter().flat_map(|group| group.iter().zip(group.iter().rev()).map(|(&a, &b)| vec![a, b]));
            value = self.exchange(CollectiveKind::Permute, pairs.collect(), value, None);
            // The padding has come to the front.
            let span = size * self.graph.mesh.count(axes);
            value =
                self.fetch(operand, value, dim, Stretch::tiles((span - operand.shape.dims[dim]) as i64, size, span));
        }
        vec![local.result(0, value)]
    }

    pub(super) fn concatenate(&mut self, local: &Local, dim: usize) -> Vec<Shard> {
        let (size, mut before, mut joined) = (self.shard_shapes(local)[0].dims[dim], 0, None);
        for operand in &local.operands {
            let stretch = Stretch::tiles(-(before as i64), size, operand.shape.dims[dim]);
            let own = self.fetch(operand, operand.value, dim, stretch);
            let axes = &operand.spec.dims[dim];
            joined = Some(joined.map_or(own, |earlier| self.where_existing(axes, dim, stretch, own, earlier)));
            before += operand.shape.dims[dim];
        }
        joined.into_iter().map(|value| local.result(0, value)).collect()
    }
}
