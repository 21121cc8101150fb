//! Steps that move elements to fixed places.

use pjrt_cpu_ir::{Dims, Op, PadDim, Shape, SliceDim, Value};

use super::{Generator, any};

pub(super) fn broadcast(g: &mut Generator) -> Value {
    let x = g.pick();
    let shape = g.shape(x);
    let (mut dims, place) = (shape.dims.clone(), g.rng.usize(..=shape.rank()));
    if let Some(size) = dims.iter_mut().find(|size| **size == 1) {
        *size = g.size_beside(shape.count());
    }
    if dims.len() < 6 {
        dims.insert(place, g.size_beside(dims.iter().map(|&size| size.max(1)).product()));
    }
    let added = dims.len() - shape.rank();
    let axes: Dims = (0..shape.rank()).map(|axis| if axis < place { axis } else { axis + added }).collect();
    if g.chance(85) {
        return g.builder.broadcast(x, &dims, &axes);
    }
    let dims: Dims = dims.into_iter().rev().collect();
    g.builder.broadcast(x, &dims, &axes.iter().map(|axis| dims.len() - 1 - axis).collect::<Dims>())
}

pub(super) fn reshape(g: &mut Generator) -> Value {
    let x = g.pick();
    let mut dims = g.shape(x).dims;
    let axis = g.rng.usize(..dims.len().max(1));
    match g.rng.usize(..5) {
        0 | 1 if axis + 1 < dims.len() => dims[axis] *= dims.remove(axis + 1),
        2 if axis < dims.len() => {
            let factor = (2..dims[axis]).find(|&factor| dims[axis].is_multiple_of(factor) && g.chance(60)).unwrap_or(1);
            dims[axis] /= factor;
            dims.insert(axis + g.rng.usize(..2), factor);
        }
        3 => g.rng.shuffle(&mut dims),
        _ if dims.contains(&1) => dims.retain(|size| *size != 1),
        _ => dims.insert(axis, 1),
    }
    g.builder.reshape(x, &dims)
}

pub(super) fn transpose(g: &mut Generator) -> Value {
    let x = g.pick();
    shuffle_axes(g, x).0
}

/// Transposes at random, and tells where each axis went.
pub(super) fn shuffle_axes(g: &mut Generator, x: Value) -> (Value, Dims) {
    let order = g.permutation(g.shape(x).rank());
    (g.builder.transpose(x, &order), inverse(&order))
}

pub(super) fn inverse(order: &[usize]) -> Dims {
    let mut places: Dims = (0..order.len()).collect();
    places.sort_by_key(|&place| order[place]);
    places
}

pub(super) fn reverse(g: &mut Generator) -> Value {
    let x = g.pick();
    let axes = g.subset(g.shape(x).rank());
    g.push(Op::Reverse(axes), &[x], Vec::new())[0]
}

pub(super) fn slice(g: &mut Generator) -> Value {
    let x = g.pick();
    let shape = g.shape(x);
    let part = |size: usize| {
        if size == 0 || g.chance(40) {
            return SliceDim::range(0, size);
        }
        let start = g.rng.usize(..size.div_ceil(2));
        let limit = if g.chance(15) { start + 1 } else { g.rng.usize((start + size).div_ceil(2)..=size) };
        SliceDim { start, limit, stride: g.choose(&[1, 1, 1, 1, 2, 3]) }
    };
    let dims: Vec<_> = shape.dims.into_iter().map(part).collect();
    g.builder.slice(x, &dims)
}

pub(super) fn pad(g: &mut Generator) -> Value {
    let x = g.pick();
    let shape = g.shape(x);
    let mut dims = vec![PadDim::default(); shape.rank()];
    for axis in g.subset(shape.rank()) {
        let least = -(shape.dims[axis].min(4) as i64 / 2);
        dims[axis] =
            PadDim { low: g.rng.i64(least..4), high: g.rng.i64(least..4), interior: g.choose(&[0, 0, 0, 1, 2]) };
    }
    let padding = g.like(&Shape::scalar(shape.element));
    g.builder.pad(x, padding, &dims)
}

pub(super) fn concatenate(g: &mut Generator) -> Value {
    let x = g.pick_filled(any);
    let mut shape = g.shape(x);
    let axis = g.rng.usize(..shape.rank());
    let mut parts = vec![x];
    for _ in 0..g.choose(&[0, 1, 1, 1, 2, 4]) {
        if g.chance(50) {
            shape.dims[axis] = g.rng.usize(..=shape.dims[axis] + 1);
        }
        parts.push(g.like(&shape));
    }
    g.rng.shuffle(&mut parts);
    g.builder.concatenate(&parts, axis)
}
