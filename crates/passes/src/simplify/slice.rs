//! Slices, pads and concatenations.

use pjrt_cpu_ir::{BinaryOp, Dims, Instruction, Op, PadDim, Shape, SliceDim, Value, Values};

use super::is_pointwise;
use crate::axes::{argsort, long_axes, pick, positions_in};
use crate::rewriter::Rewriter;

/// The most pieces that a slice looks through, or that a concatenation takes over from another.
const MAX_PIECES: usize = 64;
/// The most pieces that one concatenation joins. The time to compile it grows with their square.
const MAX_JOINED: usize = 256;

fn length(dim: &SliceDim) -> usize {
    (dim.limit - dim.start).div_ceil(dim.stride)
}

fn last(dim: &SliceDim) -> usize {
    dim.start + (length(dim) - 1) * dim.stride
}

/// So many indices from `start`, in the one form that equal slices share.
pub fn stepped(start: usize, count: usize, stride: usize) -> SliceDim {
    let stride = if count == 1 { 1 } else { stride };
    SliceDim { start, limit: start + (count - 1) * stride + 1, stride }
}

/// Where a slice falls relative to a box.
enum Overlap {
    /// Within it, at this place.
    Inside(Vec<SliceDim>),
    Outside,
    Partly,
}

fn overlap(dims: &[SliceDim], starts: &[i128], sizes: &[usize]) -> Overlap {
    let spans = || {
        dims.iter()
            .zip(starts)
            .zip(sizes)
            .map(|((dim, at), &size)| (dim.start as i128 - at, last(dim) as i128 - at, size as i128))
    };
    if spans().any(|(first, last, size)| last < 0 || first >= size) {
        Overlap::Outside
    } else if spans().all(|(first, last, size)| first >= 0 && last < size) {
        Overlap::Inside(
            spans().zip(dims).map(|((first, ..), dim)| stepped(first as usize, length(dim), dim.stride)).collect(),
        )
    } else {
        Overlap::Partly
    }
}

impl Rewriter {
    pub(super) fn simplify_slice(&mut self, dims: &[SliceDim], operand: Value, sizes: &[usize]) -> Option<Value> {
        let (inner, from) = (self.definition(operand), self.dims(operand));
        if from[..] == *sizes {
            return Some(operand);
        }
        let tight: Vec<_> = dims.iter().map(|dim| stepped(dim.start, length(dim), dim.stride)).collect();
        if tight != dims {
            return Some(self.slice(operand, &tight));
        }
        let source = inner.operands.first().copied().unwrap_or(operand);
        let part = match &inner.op {
            Op::Slice(first) => {
                let compose = |(a, b): (&SliceDim, &SliceDim)| {
                    stepped(a.start + b.start * a.stride, length(b), a.stride * b.stride)
                };
                self.slice(source, &first.iter().zip(dims).map(compose).collect::<Vec<_>>())
            }
            Op::Reshape
                if long_axes(&from)
                    .iter()
                    .map(|&axis| from[axis])
                    .eq(self.dims(source).into_iter().filter(|&size| size != 1)) =>
            {
                let mut outer = self.whole(source);
                long_axes(&self.dims(source))
                    .into_iter()
                    .zip(long_axes(&from))
                    .for_each(|(to, axis)| outer[to] = dims[axis]);
                self.slice(source, &outer)
            }
            Op::Broadcast(axes) => {
                let part = self.slice(source, &pick::<_, Vec<_>>(dims, axes));
                self.broadcast(part, sizes, axes)
            }
            Op::Transpose(permutation) => {
                let part = self.slice(source, &pick::<_, Vec<_>>(dims, &argsort(permutation)));
                self.transpose(part, permutation)
            }
            Op::Iota(_) if inner.shape().element.is_integer() => {
                let index = self.iota(inner.shape().element, sizes[0]);
                let scaled = self.binary_with(BinaryOp::Multiply, index, dims[0].stride as i64);
                self.binary_with(BinaryOp::Add, scaled, dims[0].start as i64)
            }
            Op::Concatenate(axis) => self.slice_pieces(dims, *axis, &inner.operands)?,
            Op::Pad(padding) if padding.iter().all(|dim| dim.interior == 0) => {
                let starts: Vec<i128> = padding.iter().map(|dim| dim.low.into()).collect();
                match overlap(dims, &starts, &self.dims(source)) {
                    Overlap::Inside(dims) => self.slice(source, &dims),
                    Overlap::Outside => self.broadcast(inner.operands[1], sizes, &[]),
                    Overlap::Partly => return None,
                }
            }
            Op::DynamicUpdateSlice => {
                let (update, extent) = (inner.operands[1], self.dims(inner.operands[1]));
                let starts = self.known_starts(&inner.operands[2..], &from, &extent)?;
                match overlap(dims, &starts.iter().map(|&at| at as i128).collect::<Vec<_>>(), &extent) {
                    Overlap::Inside(dims) => self.slice(update, &dims),
                    // Reading the old array would keep the update from happening in place.
                    Overlap::Outside if self.has_one_use(operand) => self.slice(source, dims),
                    _ => return None,
                }
            }
            Op::Sort(axis) => self.head_of_sort(dims, *axis, &inner, operand.result())?,
            _ if is_pointwise(&inner, Some(self.shape(source))) && self.has_one_use(operand) => {
                let operands: Values = inner.operands.iter().map(|&value| self.slice(value, dims)).collect();
                self.emit_resized(&inner, &operands)
            }
            _ => return None,
        };
        Some(self.reshape(part, sizes))
    }

    /// A slice of a concatenation, if it leaves a piece out.
    fn slice_pieces(&mut self, dims: &[SliceDim], axis: usize, pieces: &[Value]) -> Option<Value> {
        let (wanted, mut offset, mut parts) = (dims[axis], 0, Vec::new());
        for &piece in pieces.iter().take(MAX_PIECES) {
            let end = offset + self.shape(piece).dims[axis];
            let first = wanted.start + offset.saturating_sub(wanted.start).next_multiple_of(wanted.stride);
            if first < end.min(wanted.limit) {
                parts
                    .push((piece, SliceDim { start: first - offset, limit: end.min(wanted.limit) - offset, ..wanted }));
            }
            offset = end;
        }
        if offset < wanted.limit || parts.len() == pieces.len() {
            return None;
        }
        let cut = |(piece, range): (Value, SliceDim)| {
            self.slice(piece, &[&dims[..axis], &[range], &dims[axis + 1..]].concat())
        };
        let parts: Values = parts.into_iter().map(cut).collect();
        Some(self.concatenate(&parts, axis))
    }

    pub(super) fn simplify_pad(
        &mut self,
        dims: &[PadDim],
        operand: Value,
        fill: Value,
        shape: &Shape,
    ) -> Option<Value> {
        let (inner, from) = (self.definition(operand), self.dims(operand));
        let grows = |dims: &[PadDim]| dims.iter().all(|dim| dim.interior == 0 && dim.low >= 0 && dim.high >= 0);
        if dims.iter().all(|dim| dim.interior == 0 && dim.low <= 0 && dim.high <= 0) {
            let kept = |(dim, &size): (&PadDim, &usize)| stepped(dim.low.unsigned_abs() as usize, size, 1);
            return Some(self.slice(operand, &dims.iter().zip(&shape.dims).map(kept).collect::<Vec<_>>()));
        }
        let needed: Dims = (0..dims.len()).filter(|&axis| from[axis] != 1 || dims[axis] != PadDim::default()).collect();
        if needed.len() < dims.len() {
            let operand = self.keep_axes(operand, &needed);
            let padded = self.emit(
                Op::Pad(pick(dims, &needed)),
                &[operand, fill],
                Shape::new(shape.element, &shape.sizes_of(&needed)),
            );
            return Some(self.reshape(padded, &shape.dims));
        }
        match &inner.op {
            Op::Broadcast(_) if inner.operands[0] == fill => Some(self.broadcast(fill, &shape.dims, &[])),
            Op::Pad(first) if inner.operands[1] == fill && grows(first) && grows(dims) => {
                let both =
                    |(a, b): (&PadDim, &PadDim)| PadDim { low: a.low + b.low, high: a.high + b.high, interior: 0 };
                Some(self.emit(Op::Pad(first.iter().zip(dims).map(both).collect()), &inner.operands, shape.clone()))
            }
            _ => None,
        }
    }

    pub(super) fn simplify_concatenate(&mut self, axis: usize, pieces: &[Value], dims: &[usize]) -> Option<Value> {
        if let [only] = pieces {
            return Some(*only);
        }
        if dims.contains(&1) {
            let kept = long_axes(dims);
            let pieces: Values = pieces.iter().map(|&piece| self.keep_axes(piece, &kept)).collect();
            let joined = self.concatenate(&pieces, positions_in(&[axis], &kept)[0]);
            return Some(self.reshape(joined, dims));
        }
        if self.shape(pieces[0]).dims[axis] == 1 && pieces.iter().all(|&piece| piece == pieces[0]) {
            return Some(self.broadcast(pieces[0], dims, &(0..dims.len()).collect::<Dims>()));
        }
        let mut merged = Values::new();
        for &piece in pieces {
            let inner = self.definition(piece);
            if inner.op == Op::Concatenate(axis) && inner.operands.len() < MAX_PIECES && self.has_one_use(piece) {
                merged.extend_from_slice(&inner.operands);
            } else if let Some(joined) = merged.last().and_then(|&before| self.rejoin(before, &inner, axis)) {
                merged.pop();
                merged.push(joined);
            } else {
                merged.push(piece);
            }
        }
        if merged.len() > MAX_JOINED {
            merged = merged.chunks(MAX_JOINED).map(|chunk| self.concatenate(chunk, axis)).collect();
        }
        (merged[..] != *pieces).then(|| self.concatenate(&merged, axis))
    }

    /// One slice in place of two that are neighbours along an axis.
    fn rejoin(&mut self, before: Value, after: &Instruction, axis: usize) -> Option<Value> {
        let before = self.definition(before);
        let (Op::Slice(a), Op::Slice(b)) = (&before.op, &after.op) else { return None };
        let touch = a[axis].limit == b[axis].start && a[axis].stride == 1 && b[axis].stride == 1;
        let aligned = (0..a.len()).all(|other| other == axis || a[other] == b[other]);
        let mut both = a.clone();
        both[axis].limit = b[axis].limit;
        (before.operands == after.operands && touch && aligned).then(|| self.slice(before.operands[0], &both))
    }
}
