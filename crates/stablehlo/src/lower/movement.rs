//! Operations that only move elements.

use pjrt_cpu_ir::{Dims, GatherDims, Op, PadDim, Result, SliceDim, Values, ensure};

use super::site::Site;
use crate::generic::Attr;

/// `broadcast`, which adds axes in front.
pub fn broadcast(site: &mut Site) -> Result<Values> {
    let ([operand], added) = (site.exactly()?, site.attributes.dims("broadcast_sizes")?);
    ensure!(site.result()?.dims.starts_with(&added), "{} does not start with the sizes {added:?}", site.shapes[0]);
    site.emit(Op::Broadcast((added.len()..added.len() + site.shape(operand).rank()).collect()))
}

pub fn slice(site: &mut Site) -> Result<Values> {
    let [starts, limits, strides] =
        ["start_indices", "limit_indices", "strides"].map(|name| site.attributes.dims(name));
    site.emit(slice_op(&starts?, &limits?, &strides?)?)
}

pub fn slice_op(starts: &[usize], limits: &[usize], strides: &[usize]) -> Result<Op> {
    ensure!(
        starts.len() == limits.len() && starts.len() == strides.len(),
        "starts, limits and strides differ in number"
    );
    let dimension = |axis: usize| SliceDim { start: starts[axis], limit: limits[axis], stride: strides[axis] };
    Ok(Op::Slice((0..starts.len()).map(dimension).collect()))
}

pub fn pad(site: &mut Site) -> Result<Values> {
    let [low, high, interior] =
        ["edge_padding_low", "edge_padding_high", "interior_padding"].map(|name| site.attributes.ints(name));
    site.emit(pad_op(&low?, &high?, &interior?)?)
}

pub fn pad_op(low: &[i64], high: &[i64], interior: &[i64]) -> Result<Op> {
    ensure!(low.len() == high.len() && low.len() == interior.len(), "low, high and interior paddings differ in number");
    let dimension =
        |axis: usize| Ok(PadDim { low: low[axis], high: high[axis], interior: Attr::size_of(interior[axis])? });
    (0..low.len()).map(dimension).collect::<Result<_>>().map(Op::Pad)
}

pub fn dynamic_slice(site: &mut Site) -> Result<Values> {
    let (sizes, result) = (site.attributes.dims("slice_sizes")?, site.result()?);
    ensure!(sizes == result.dims, "has the sizes {sizes:?}, but is declared to give {result}");
    site.emit(Op::DynamicSlice)
}

pub fn gather(site: &mut Site, slice_sizes: Dims) -> Result<Values> {
    let attributes = site.attributes;
    site.emit(Op::Gather(Box::new(GatherDims {
        offset_dims: attributes.dims("offset_dims")?,
        collapsed_slice_dims: attributes.dims("collapsed_slice_dims")?,
        operand_batching_dims: attributes.dims("operand_batching_dims")?,
        start_indices_batching_dims: attributes.dims("start_indices_batching_dims")?,
        start_index_map: attributes.dims("start_index_map")?,
        index_vector_dim: attributes.size_or("index_vector_dim", 0)?,
        slice_sizes,
    })))
}

/// Takes the entries along axis `dim` that the indices name. The first `batch_dims` axes of both are paired.
pub fn torch_index_select(site: &mut Site) -> Result<Values> {
    let [operand, indices] = site.exactly()?.map(|value| site.shape(value));
    let (axis, batch) = (site.axis("dim", operand.rank())?, site.axis("batch_dims", indices.rank())?);
    ensure!(axis < operand.rank() && batch <= axis.min(indices.rank()), "`dim` or `batch_dims` is out of range");
    let size = |(at, &size): (usize, &usize)| if at < batch || at == axis { size.min(1) } else { size };
    let after_indices = axis + indices.rank() - batch;
    site.emit(Op::Gather(Box::new(GatherDims {
        offset_dims: (batch..axis).chain(after_indices..after_indices + operand.rank() - axis - 1).collect(),
        collapsed_slice_dims: Dims::from_slice(&[axis]),
        operand_batching_dims: (0..batch).collect(),
        start_indices_batching_dims: (0..batch).collect(),
        start_index_map: Dims::from_slice(&[axis]),
        index_vector_dim: indices.rank(),
        slice_sizes: operand.dims.iter().enumerate().map(size).collect(),
    })))
}

impl Site<'_, '_> {
    /// An axis that counts from the end if it is negative, and is the last if it is absent.
    pub fn axis(&self, name: &str, rank: usize) -> Result<usize> {
        let axis = self.attributes.optional(name, Attr::int)?.unwrap_or(-1);
        ensure!(axis >= -(rank as i64), "attribute `{name}`: rank {rank} has no axis {axis}");
        Ok(if axis < 0 { axis + rank as i64 } else { axis } as usize)
    }
}
