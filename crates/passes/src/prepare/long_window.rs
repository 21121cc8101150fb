//! Folds a long sliding window in linear time, as van Herk and Gil and Werman do.
//!
//! The axis is cut into blocks of one element less than the window. Each window is then the end of one block and the start
//! of the next, which two scans give. Nothing is subtracted, so a sum sees only its own terms.

use pjrt_cpu_ir::{BinaryOp, Builder, ElementType, Instruction, Op, PadDim, Scalar, Shape, SliceDim, Value, WindowDim};

use super::scan::Scan;
use crate::forms::monoid;

/// The taps for each element of the input from which scans are faster: along rows, and across them.
const FEWEST_TAPS_ALONG: usize = 192;
const FEWEST_TAPS_ACROSS: usize = 32;
/// A scan across shorter rows waits for each in turn, and is no faster than one along a row.
const SHORTEST_ROW: usize = 64;
/// The largest padded input. It is held three times.
const MOST_BYTES: usize = 8 << 20;

/// The result of a `reduce_window`, if it has a long axis.
pub(super) fn by_scans(
    builder: &mut Builder,
    reduction: &Instruction,
    window: &[WindowDim],
    operands: &[Value],
) -> Option<Value> {
    let &[mut input, initial] = operands else { return None };
    let (combine, element) = (monoid(&reduction.regions[0], 0)?, reduction.shape().element);
    let Op::Constant(literal) = &builder.definition(initial).op else { return None };
    // Padding holds the initial value, which must not count.
    let is_idle = match combine {
        BinaryOp::Add => matches!(literal.get(0), Scalar::Int(0) | Scalar::Float(0.0)),
        BinaryOp::Maximum | BinaryOp::Minimum => literal.bits(0) == combine.identity(element).to_bits(element),
        _ => false,
    };
    let rounds_twice = combine == BinaryOp::Add && element.is_float() && element.bits() < 32;
    if !is_idle || rounds_twice || element.is_complex() || element == ElementType::Pred {
        return None;
    }
    let mut rest = window.to_vec();
    for (axis, dim) in rest.iter_mut().enumerate() {
        let outputs = reduction.shape().dims[axis];
        if let Some(folded) = fold_axis(builder, (input, initial), combine, (axis, *dim), outputs) {
            (input, *dim) = (folded, WindowDim::UNIT);
        }
    }
    let rest = (input != operands[0]).then(|| Op::ReduceWindow(rest))?;
    Some(builder.push_inferred(rest, &[input, initial], reduction.regions.clone(), &[])[0])
}

fn fold_axis(
    builder: &mut Builder,
    (input, initial): (Value, Value),
    combine: BinaryOp,
    (axis, dim): (usize, WindowDim),
    outputs: usize,
) -> Option<Value> {
    let shape = builder.shape(input).clone();
    let fewest = if shape.strides()[axis] < SHORTEST_ROW { FEWEST_TAPS_ALONG } else { FEWEST_TAPS_ACROSS };
    let last_start = outputs.checked_sub(1)?.checked_mul(dim.stride)?;
    let is_plain = dim.base_dilation == 1 && dim.window_dilation == 1 && dim.low.unsigned_abs() <= MOST_BYTES as u64;
    let block = dim.size.checked_sub(1).filter(|&block| is_plain && block >= fewest - 1)?;
    let blocks = last_start.checked_add(dim.size)?.div_ceil(block);
    let length = blocks.checked_mul(block)?;
    let bytes =
        (shape.count() / shape.dims[axis].max(1)).checked_mul(length)?.checked_mul(shape.element.size().max(4))?;
    if bytes == 0 || bytes > MOST_BYTES || outputs.checked_mul(dim.size)? < fewest * length.min(last_start + dim.size) {
        return None;
    }

    let mut pads = vec![PadDim { low: 0, high: 0, interior: 0 }; shape.rank()];
    (pads[axis].low, pads[axis].high) = (dim.low, length as i64 - dim.low - shape.dims[axis] as i64);
    let padded = builder.pad(input, initial, &pads);
    let Shape { dims, .. } = builder.shape(padded).clone();
    let cut = builder.reshape(padded, &[&dims[..axis], &[blocks, block], &dims[axis + 1..]].concat());
    let [ends, starts] = [(true, 0), (false, block)].map(|(reverse, first)| {
        let scanned = Scan { axis: axis + 1, reverse, combine }.add(builder, cut, true);
        let mut ranges: Vec<_> = dims.iter().map(|&limit| SliceDim { start: 0, limit, stride: 1 }).collect();
        ranges[axis] = SliceDim { start: first, limit: first + last_start + 1, stride: dim.stride };
        let joined = builder.reshape(scanned, &dims);
        builder.slice(joined, &ranges)
    });
    Some(builder.binary(combine, ends, starts))
}
