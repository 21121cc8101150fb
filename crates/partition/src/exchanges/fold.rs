//! Combines the rows that a device has received, one from each member of its group.

use pjrt_cpu_ir::{Builder, Op, Region, Shape, SliceDim, Value, Values};

use crate::rules::monoid;

/// So many rows are combined one after another, which fuses with what follows. More make a reduction.
const MOST_IN_TURN: usize = 8;

/// Folds the first dimension away. The order is fixed by the shape, and narrow floats are summed in `f32`.
pub fn fold_rows(builder: &mut Builder, rows: Value, region: &Region) -> Value {
    let Shape { element, dims } = builder.shape(rows).clone();
    let Some(op) = monoid(region) else {
        let last = in_pairs(builder, rows, region);
        return builder.reshape(last, &dims[1..]);
    };
    let wide = builder.convert(rows, element.accumulator(op));
    let total = if dims[0] <= MOST_IN_TURN {
        let each: Values = (0..dims[0]).map(|row| builder.slice_axis(wide, 0, row, row + 1)).collect();
        each[1..].iter().fold(each[0], |total, &next| builder.binary(op, total, next))
    } else {
        let scalar = Shape::scalar(element.accumulator(op));
        let identity = builder.splat(&scalar, op.identity(scalar.element));
        builder.reduce(op, wide, identity, &[0])
    };
    let total = builder.reshape(total, &dims[1..]);
    builder.convert(total, element)
}

/// A region that has no known identity combines neighbours, until one row is left.
fn in_pairs(builder: &mut Builder, mut rows: Value, region: &Region) -> Value {
    while let count @ 2.. = builder.shape(rows).dims[0] {
        let mut ranges: Vec<_> = builder.shape(rows).dims.iter().map(|&size| SliceDim::range(0, size)).collect();
        let sides = [0, 1].map(|start| {
            ranges[0] = SliceDim { start, limit: count / 2 * 2, stride: 2 };
            builder.slice(rows, &ranges)
        });
        let shape = builder.shape(sides[0]).clone();
        let paired = builder.push_many(Op::Map, &sides, vec![region.clone()], [shape].into())[0];
        let odd = builder.slice_axis(rows, 0, count / 2 * 2, count);
        rows = builder.concatenate(&[paired, odd], 0);
    }
    rows
}
