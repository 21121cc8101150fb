//! Arrays that are padded to their bounds, and what masks or moves that padding.

use pjrt_cpu_ir::{
    BinaryOp, Builder, Computation, Direction, ElementType, GatherDims, Op, Result, Shape, UnaryOp, Value, Values,
    WindowDim, ensure,
};

use crate::lower::site::Site;

/// An array, and the true size along each axis that is dynamic.
#[derive(Clone)]
pub struct Padded {
    pub array: Value,
    pub sizes: Sizes,
}

pub type Sizes = Vec<Option<Value>>;

pub fn number(builder: &mut Builder, value: i64) -> Value {
    builder.splat(&Shape::scalar(ElementType::S32), value)
}

pub fn clamped(builder: &mut Builder, size: Value, bound: usize) -> Value {
    let [low, high] = [0, bound as i64].map(|limit| number(builder, limit));
    let size = builder.max(size, low);
    builder.min(size, high)
}

pub fn shared_sizes(operands: &[Padded], rank: usize) -> Sizes {
    let alike = || operands.iter().filter(|own| own.sizes.len() == rank);
    (0..rank).map(|axis| alike().find_map(|own| own.sizes[axis])).collect()
}

impl Padded {
    pub fn axis(&self, site: &Site) -> Result<usize> {
        let axis = site.attributes.size("dimension")?;
        ensure!(axis < self.sizes.len(), "{} has no axis {axis}", site.shape(self.array));
        Ok(axis)
    }

    pub fn size(&self, builder: &mut Builder, axis: usize) -> Value {
        let known = self.sizes.get(axis).copied().flatten();
        known.unwrap_or_else(|| number(builder, builder.shape(self.array).dims[axis] as i64))
    }

    /// Whether each element lies before the true end of an axis.
    fn is_inside(&self, builder: &mut Builder, axis: usize) -> Value {
        let (shape, size) = (builder.shape(self.array).with_element(ElementType::S32), self.size(builder, axis));
        let size = builder.broadcast(size, &shape.dims, &[]);
        let places = builder.iota(shape, axis);
        builder.compare(Direction::Lt, places, size)
    }

    /// The array with a scalar in the place of the padding along these axes.
    pub fn masked(&self, builder: &mut Builder, axes: &[usize], filler: Value) -> Value {
        let dims = builder.shape(self.array).dims.clone();
        axes.iter().filter(|&&axis| self.sizes[axis].is_some()).fold(self.array, |array, &axis| {
            let (is_inside, filler) = (self.is_inside(builder, axis), builder.broadcast(filler, &dims, &[]));
            builder.select(is_inside, array, filler)
        })
    }

    pub fn zeroed(&self, builder: &mut Builder, axes: &[usize]) -> Value {
        let zero = builder.splat(&Shape::scalar(builder.shape(self.array).element), 0);
        self.masked(builder, axes, zero)
    }
}

/// The size after dilation and padding.
pub fn padded_size(builder: &mut Builder, size: Value, dilation: usize, padding: i64) -> Value {
    let [zero, step, holes, padding] =
        [0, dilation as i64, dilation as i64 - 1, padding].map(|own| number(builder, own));
    let spread = builder.mul(size, step);
    let dilated = builder.sub(spread, holes);
    let dilated = builder.max(dilated, zero);
    builder.add(dilated, padding)
}

pub fn window_count(builder: &mut Builder, size: Value, dim: &WindowDim, bound: usize) -> Value {
    let reach = (dim.size as i64 - 1) * dim.window_dilation as i64 + 1;
    let room = padded_size(builder, size, dim.base_dilation, dim.low + dim.high - reach + dim.stride as i64);
    let stride = number(builder, dim.stride as i64);
    let count = builder.div(room, stride);
    clamped(builder, count, bound)
}

/// The starts of a box that begins at zero along all axes but one.
fn starts(builder: &mut Builder, rank: usize, axis: usize, start: Value) -> Values {
    let zero = number(builder, 0);
    (0..rank).map(|own| if own == axis { start } else { zero }).collect()
}

/// Each operand is written over the padding of those before it.
pub fn concatenated(builder: &mut Builder, operands: &[Padded], axis: usize, shape: &Shape) -> Padded {
    let (mut array, mut end) = (builder.splat(shape, 0), number(builder, 0));
    for operand in operands {
        let (starts, size) = (starts(builder, shape.rank(), axis, end), operand.size(builder, axis));
        array = builder.dynamic_update_slice(array, operand.array, &starts);
        end = builder.add(end, size);
    }
    let mut sizes = shared_sizes(operands, shape.rank());
    sizes[axis] = Some(end);
    Padded { array, sizes }
}

/// Reversing the whole array has put the padding first, so each dynamic axis is rotated.
pub fn reversed(builder: &mut Builder, operand: &Padded, mut array: Value, axes: &[usize]) -> Padded {
    let dims = builder.shape(array).dims.clone();
    for (axis, size) in axes.iter().filter_map(|&axis| Some((axis, operand.sizes[axis]?))) {
        let (twice, bound) = (builder.concatenate(&[array, array], axis), number(builder, dims[axis] as i64));
        let padding = builder.sub(bound, size);
        let starts = starts(builder, dims.len(), axis, padding);
        array = builder.dynamic_slice(twice, &starts, &dims);
    }
    Padded { array, sizes: operand.sizes.clone() }
}

/// One more key keeps the padding last.
pub fn sorted(
    builder: &mut Builder,
    operands: &[Padded],
    axis: usize,
    comparator: &Computation,
) -> Result<Vec<Padded>> {
    let sizes = shared_sizes(operands, operands[0].sizes.len());
    let is_inside = Padded { array: operands[0].array, sizes: sizes.clone() }.is_inside(builder, axis);
    let mut inner = Builder::new();
    let keys: Values = comparator.parameter_shapes().map(|shape| inner.parameter(shape.clone())).collect();
    let [first, second] = [(); 2].map(|()| inner.parameter(Shape::scalar(ElementType::Pred)));
    let (is_before, is_padding) = (inner.inline(comparator, &keys)[0], inner.unary(UnaryOp::Not, second));
    let precedes = inner.or(is_before, is_padding);
    let precedes = inner.and(first, precedes);
    let arrays: Values = operands.iter().map(|own| own.array).chain([is_inside]).collect();
    let results = builder.try_push_inferred(Op::Sort(axis), &arrays, vec![inner.finish(&[precedes])?.into()], &[])?;
    Ok(results[..operands.len()].iter().map(|&array| Padded { array, sizes: sizes.clone() }).collect())
}

/// Each element is fetched from the place that its row-major number has among the operand's true elements.
pub fn reshaped(builder: &mut Builder, operand: &Padded, shape: &Shape, sizes: Sizes) -> Result<Padded> {
    let (from, places) = (builder.shape(operand.array).clone(), shape.with_element(ElementType::S32));
    ensure!(from.count().max(shape.count()) <= i32::MAX as usize, "has over 2^31 elements in bounded dimensions");
    let mut result = Padded { array: builder.splat(shape, 0), sizes };
    if from.count() == 0 {
        return Ok(result);
    }
    let mut rest = builder.splat(&places, 0);
    for axis in 0..shape.rank() {
        let size = result.size(builder, axis);
        let (size, index) = (builder.broadcast(size, &shape.dims, &[]), builder.iota(places.clone(), axis));
        let before = builder.mul(rest, size);
        rest = builder.add(before, index);
    }
    let mut offset = builder.splat(&places, 0);
    for (axis, stride) in from.strides().into_iter().enumerate().rev() {
        let size = operand.size(builder, axis);
        let (size, stride) = (builder.broadcast(size, &shape.dims, &[]), builder.splat(&places, stride as i64));
        let index = builder.binary(BinaryOp::Remainder, rest, size);
        let step = builder.mul(index, stride);
        (offset, rest) = (builder.add(offset, step), builder.div(rest, size));
    }
    let (axis, flat) = ([0][..].into(), builder.reshape(operand.array, &[from.count()]));
    let dims = GatherDims {
        collapsed_slice_dims: [0][..].into(),
        start_index_map: axis,
        index_vector_dim: shape.rank(),
        slice_sizes: [1][..].into(),
        ..GatherDims::default()
    };
    result.array = builder.push(Op::Gather(Box::new(dims)), &[flat, offset], shape.clone());
    Ok(result)
}
