//! How arrays are cut into tiles, and which part of each operand a tile of a result needs.

use pjrt_cpu_ir::{Computation, Dims, Instruction, Op, PadDim, Shape, SliceDim};
use smallvec::SmallVec;

/// The dimensions of one of `tiles` equal, contiguous boxes of an array, if it can be cut so.
pub(super) fn tile_dims(dims: &[usize], tiles: usize) -> Option<Dims> {
    let (mut tile, mut left) = (Dims::from_slice(dims), tiles);
    for size in &mut tile {
        let parts = left.min(*size).max(1);
        (left.is_multiple_of(parts) && size.is_multiple_of(parts)).then_some(())?;
        (*size, left) = (*size / parts, left / parts);
    }
    (left == 1).then_some(tile)
}

/// Along one axis, tile `i` starts at `i / period % parts * length`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct AxisCut {
    pub period: usize,
    pub parts: usize,
    pub length: usize,
}

impl AxisCut {
    fn whole(length: usize) -> Self {
        Self { period: 1, parts: 1, length }
    }
}

/// The box of an array that each tile takes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Cut(pub SmallVec<[AxisCut; 4]>);

impl Cut {
    /// The cut into contiguous boxes.
    pub fn contiguous(dims: &[usize], tiles: usize) -> Option<Self> {
        let mut period = tiles;
        let axis = |(size, length): (&usize, usize)| {
            let parts = size.checked_div(length).unwrap_or(1);
            period /= parts;
            if parts == 1 { AxisCut::whole(length) } else { AxisCut { period, parts, length } }
        };
        Some(Self(dims.iter().zip(tile_dims(dims, tiles)?).map(axis).collect()))
    }

    pub fn is_contiguous(&self, dims: &[usize], tiles: usize) -> bool {
        Self::contiguous(dims, tiles).as_ref() == Some(self)
    }

    /// Whether every tile takes the whole array.
    pub fn is_whole(&self) -> bool {
        self.0.iter().all(|axis| axis.parts == 1)
    }

    pub fn dims(&self) -> Dims {
        self.0.iter().map(|axis| axis.length).collect()
    }
}

/// The part of each operand that a tile of the results needs, if the instruction can run tile by tile.
pub(super) fn operand_cuts(computation: &Computation, instruction: &Instruction, tiles: usize) -> Option<Vec<Cut>> {
    let result = Cut::contiguous(&instruction.shapes.first()?.dims, tiles)?;
    let is_uncut = |axis: usize| result.0[axis].parts == 1;
    let operand = |k: usize| computation.shape(instruction.operands[k]);
    let in_step = |shape: &Shape| following(shape, &result, (0..shape.rank()).zip(0..));
    let all_in_step = || Some(instruction.operands.iter().map(|&value| in_step(computation.shape(value))).collect());
    match &instruction.op {
        op if op.is_elementwise() => all_in_step(),
        Op::Bitcast if operand(0).dims == instruction.shape().dims => all_in_step(),
        Op::Iota(axis) | Op::Concatenate(axis) | Op::Scan { axis, .. } if is_uncut(*axis) => all_in_step(),
        Op::Reverse(axes) if axes.iter().all(|&axis| is_uncut(axis)) => all_in_step(),
        Op::Pad(pads) if (0..pads.len()).all(|axis| is_uncut(axis) || pads[axis] == PadDim::default()) => all_in_step(),
        Op::Slice(ranges) => {
            let is_kept = |axis: usize| ranges[axis] == SliceDim::range(0, operand(0).dims[axis]);
            (0..ranges.len()).all(|axis| is_uncut(axis) || is_kept(axis)).then(all_in_step)?
        }
        Op::Reshape => Some(vec![Cut::contiguous(&operand(0).dims, tiles)?]),
        Op::Broadcast(axes) => {
            let pairs = axes.iter().copied().enumerate().filter(|&(axis, _)| operand(0).dims[axis] > 1);
            Some(vec![following(operand(0), &result, pairs)])
        }
        Op::Transpose(permutation) => Some(vec![following(operand(0), &result, permutation.iter().copied().zip(0..))]),
        Op::Reduce(axes) => {
            let cut = |shape: &Shape| following(shape, &result, shape.other_axes(axes).into_iter().zip(0..));
            Some((0..instruction.operands.len()).map(|k| cut(operand(k))).collect())
        }
        Op::Dot(dims) => {
            let (lhs_free, rhs_free) = (dims.lhs_free(operand(0)), dims.rhs_free(operand(1)));
            let lhs = dims.lhs_batch.iter().chain(&lhs_free).copied().zip(0..);
            let columns = rhs_free.iter().copied().zip(dims.lhs_batch.len() + lhs_free.len()..);
            let rhs = dims.rhs_batch.iter().copied().zip(0..).chain(columns);
            Some(vec![following(operand(0), &result, lhs), following(operand(1), &result, rhs)])
        }
        _ => None,
    }
}

/// The cut of an operand, given pairs of one of its axes and the result's axis that runs in step with it.
fn following(operand: &Shape, result: &Cut, pairs: impl Iterator<Item = (usize, usize)>) -> Cut {
    let mut cut = Cut(operand.dims.iter().map(|&size| AxisCut::whole(size)).collect());
    pairs.filter(|pair| result.0[pair.1].parts > 1).for_each(|(own, theirs)| cut.0[own] = result.0[theirs]);
    cut
}

/// The operation that makes a tile of these dimensions from the tiles of the operands.
pub(super) fn on_tile(instruction: &Instruction, dims: &[usize]) -> Op {
    let mut op = instruction.op.clone();
    if let Op::Slice(ranges) = &mut op {
        let cut = ranges.iter_mut().zip(dims).zip(&instruction.shape().dims).filter(|((_, tile), size)| tile != size);
        cut.for_each(|((range, &length), _)| *range = SliceDim::range(0, length));
    }
    op
}
