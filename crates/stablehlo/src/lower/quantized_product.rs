//! Dots and convolutions of two quantized tensors, as exact sums of integers.

use pjrt_cpu_ir::{BinaryOp, Builder, Convolution, Dims, DotDims, ElementType, Op, PadDim, Result, Shape, Value};

use super::quantized::{centred, rescaled, scaled, spread, working_type};
use super::site::Site;
use super::{dynamic, linear};
use crate::generic::Quantization;

/// An operand as signed bytes, and their zero points.
struct Bytes {
    value: Value,
    zero_points: Vec<f64>,
}

/// The result, or `None` if the scales differ within one sum or the sums need more than 64 bits.
pub fn lower(site: &mut Site, [lhs, rhs]: [&Quantization; 2], result: Option<&Quantization>) -> Result<Option<Value>> {
    let op = match site.op.name {
        "dot" => linear::matrix_product(site)?,
        "dot_general" => linear::general_product(site)?,
        "convolution" => linear::convolution_op(site, &site.attributes.ints("padding")?)?,
        _ => linear::convolution_op(site, &dynamic::padding(site)?)?,
    };
    let (operands, declared) = ([site.operands[0], site.operands[1]], site.result()?);
    // All that follows relies on the operands fitting one another.
    let plain = site.push(op.clone(), &operands, declared.with_element(ElementType::S32))?;
    let (shape, weights) = (site.shape(plain), site.shape(operands[1]));
    let (summed, kept, places) = axes_of_weights(&op, &weights, shape.rank());
    let axis = rhs.axis.and_then(|axis| Some(places[kept.iter().position(|&own| own == axis)?]));
    let is_crossed = axis.is_some() && result.is_some_and(|own| own.axis.is_some() && own.axis != axis);
    let terms: usize = weights.sizes_of(&summed).iter().product();
    let reach = u128::from(lhs.reach()) * u128::from(rhs.reach()) * terms.max(1) as u128;
    let is_real = result.is_some() || declared.element.is_float();
    if lhs.axis.is_some() || axis.is_some() != rhs.axis.is_some() || is_crossed || reach >= 1 << 62 || !is_real {
        return Ok(None);
    }
    let builder = &mut *site.builder;
    let element = if reach <= i32::MAX as u128 { ElementType::S32 } else { ElementType::S64 };
    let are_bytes = element == ElementType::S32 && lhs.storage.bits().max(rhs.storage.bits()) <= 8;
    let (input, kernel) = (Bytes::new(builder, operands[0], lhs), Bytes::new(builder, operands[1], rhs));
    let sums = match op {
        Op::Dot(dims) if are_bytes => {
            let sums = builder.dot(input.value, kernel.value, DotDims::clone(&dims), element);
            let sums = less_weights(builder, sums, &input, (operands[1], rhs), &summed, &kept, &places);
            less_inputs(builder, sums, &input, &kernel, &dims, axis)
        }
        Op::Convolution(mut conv) if are_bytes && kernel.is_centred() => {
            let padded = padded_with_zero_point(builder, &input, &mut conv);
            let sums = builder.push(Op::Convolution(conv), &[padded, kernel.value], shape);
            less_weights(builder, sums, &input, (operands[1], rhs), &summed, &kept, &places)
        }
        op => {
            let wide = [centred(builder, operands[0], lhs, element), centred(builder, operands[1], rhs, element)];
            builder.push(op, &wide, shape.with_element(element))
        }
    };
    let scales: Vec<f64> = rhs.scales.iter().map(|scale| scale * lhs.scales[0]).collect();
    Ok(Some(match result {
        Some(result) => rescaled(builder, sums, axis, &scales, result),
        None => {
            let real = scaled(builder, sums, working_type(declared.element), axis, &scales);
            builder.convert(real, declared.element)
        }
    }))
}

/// The axes of the second operand that are summed, those that are kept, and the result's axis for each of those.
fn axes_of_weights(op: &Op, weights: &Shape, rank: usize) -> (Dims, Dims, Dims) {
    let (kept, places): (Dims, Dims) = match op {
        Op::Convolution(conv) => ([conv.kernel_output_feature][..].into(), [conv.output_feature][..].into()),
        Op::Dot(dims) => {
            let free = dims.rhs_free(weights);
            let places = (0..dims.rhs_batch.len()).chain(rank - free.len()..rank).collect();
            (dims.rhs_batch.iter().copied().chain(free).collect(), places)
        }
        _ => Default::default(),
    };
    (weights.other_axes(&kept), kept, places)
}

impl Bytes {
    /// The kernels are for signed bytes, so unsigned ones move down by 128, and their zero points with them.
    fn new(builder: &mut Builder, stored: Value, own: &Quantization) -> Self {
        let shift = if own.storage == ElementType::U8 { 128 } else { 0 };
        let top_bit = builder.splat_like(stored, shift);
        let moved = if shift == 0 { stored } else { builder.binary(BinaryOp::Xor, stored, top_bit) };
        let zero_points = own.zero_points.iter().map(|zero| (zero - shift) as f64).collect();
        Self { value: builder.convert(moved, ElementType::S8), zero_points }
    }

    fn is_centred(&self) -> bool {
        self.zero_points.iter().all(|&zero| zero == 0.0)
    }
}

/// The sums of an array over all but these axes, repeated to a shape in which those axes have these places.
fn totals(
    builder: &mut Builder,
    value: Value,
    summed: &[usize],
    kept: &[usize],
    places: &[usize],
    to: &Shape,
) -> Value {
    let zero = builder.splat(&Shape::scalar(to.element), 0);
    let totals = builder.reduce(BinaryOp::Add, value, zero, summed);
    let mut order: Vec<_> = kept.iter().zip(places).collect();
    order.sort_unstable();
    builder.broadcast(totals, &to.dims, &order.into_iter().map(|(_, &place)| place).collect::<Dims>())
}

/// Takes the input's zero point out of the sums: it has met every weight once.
fn less_weights(
    builder: &mut Builder,
    sums: Value,
    input: &Bytes,
    (weights, own): (Value, &Quantization),
    summed: &[usize],
    kept: &[usize],
    places: &[usize],
) -> Value {
    if input.is_centred() {
        return sums;
    }
    let shape = builder.shape(sums).clone();
    let weights = centred(builder, weights, own, shape.element);
    let zero_point = builder.splat_like(weights, input.zero_points[0]);
    let terms = builder.mul(weights, zero_point);
    let excess = totals(builder, terms, summed, kept, places, &shape);
    builder.sub(sums, excess)
}

/// Takes the weights' zero points, which lie along an axis of the result, out of the sums of a dot.
fn less_inputs(
    builder: &mut Builder,
    sums: Value,
    input: &Bytes,
    weights: &Bytes,
    dims: &DotDims,
    axis: Option<usize>,
) -> Value {
    if weights.is_centred() {
        return sums;
    }
    let shape = builder.shape(sums).clone();
    let kept = [&dims.lhs_batch[..], &dims.lhs_free(builder.shape(input.value))].concat();
    let wide = builder.convert(input.value, shape.element);
    let inputs = totals(builder, wide, &dims.lhs_contracting, &kept, &(0..kept.len()).collect::<Dims>(), &shape);
    let zero_points = spread(builder, &shape, axis, &weights.zero_points);
    let excess = builder.mul(inputs, zero_points);
    builder.sub(sums, excess)
}

/// Padding and holes stand for zero, which is stored as the zero point. The window is left without either.
fn padded_with_zero_point(builder: &mut Builder, input: &Bytes, conv: &mut Convolution) -> Value {
    if input.is_centred() {
        return input.value;
    }
    let mut pads = vec![PadDim { low: 0, high: 0, interior: 0 }; conv.window.len() + 2];
    for (dim, &axis) in conv.window.iter_mut().zip(&conv.input_spatial) {
        pads[axis] = PadDim { low: dim.low, high: dim.high, interior: dim.base_dilation - 1 };
        (dim.low, dim.high, dim.base_dilation) = (0, 0, 1);
    }
    let zero_point = builder.splat(&Shape::scalar(ElementType::S8), input.zero_points[0]);
    builder.pad(input.value, zero_point, &pads)
}
