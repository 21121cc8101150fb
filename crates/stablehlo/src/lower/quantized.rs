//! Operations on quantized tensors, which the IR holds as their stored integers.
//!
//! An operation that only moves elements runs on those integers, and so do [products](super::quantized_product). Any
//! other dequantizes its operands and quantizes its results, which is how StableHLO defines it.

use pjrt_cpu_ir::{Builder, ElementType, Error, Literal, Op, Result, Shape, UnaryOp, Value, Values, ensure};

use super::quantized_product;
use super::site::{Site, one};
use super::table::{Meaning, hands_on};
use crate::generic::Quantization;

/// For each operand or result, its quantization if it has one.
type Quantizations<'a> = Vec<Option<&'a Quantization>>;

/// Lowers an operation that may have quantized operands or results.
pub fn lower(site: &mut Site, meaning: Meaning) -> Result<Values> {
    let (op, types) = (site.op, &site.lowering.program.types);
    let operands: Quantizations = op.operands.iter().map(|&id| types[id].quantization()).collect();
    let results: Quantizations = op.results.clone().map(|id| types[id].quantization()).collect();
    let Some(first) = operands.iter().chain(&results).flatten().next() else { return meaning(site) };
    let mut others = operands.iter().chain(&results).flatten();
    let are_alike = others.all(|own| (&own.scales, &own.zero_points) == (&first.scales, &first.zero_points));
    if hands_on(op) || matches!(op.name, "constant" | "bitcast_convert" | "sort" | "map" | "get_dimension_size") {
        return meaning(site);
    }
    ensure!(operands.len() == site.operands.len() && results.len() == site.shapes.len(), "cannot take or give a tuple");
    match op.name {
        "reshape" | "dynamic_reshape" | "transpose" | "broadcast_in_dim" | "dynamic_broadcast_in_dim" if are_alike => {
            meaning(site)
        }
        name if are_alike && first.axis.is_none() && moves_elements(name) => meaning(site),
        "uniform_quantize" if let ([Some(from)], [Some(to)]) = (&operands[..], &results[..]) => {
            one(requantize(site.builder, site.operands[0], from, to))
        }
        _ if !op.regions.is_empty() => with_quantized_body(site, meaning, &operands, &results),
        "dot" | "dot_general" | "convolution" | "dynamic_conv"
            if let ([Some(lhs), Some(rhs), ..], &[result]) = (&operands[..], &results[..])
                && let Some(value) = quantized_product::lower(site, [lhs, rhs], result)? =>
        {
            one(value)
        }
        _ => on_real_numbers(site, meaning, &operands, &results),
    }
}

fn moves_elements(name: &str) -> bool {
    let name = name.trim_start_matches("real_").trim_start_matches("dynamic_");
    matches!(name, "slice" | "update_slice" | "gather" | "pad" | "concatenate" | "reverse" | "select" | "broadcast")
}

/// `uniform_quantize` and `uniform_dequantize`, to which their types do all that there is to do.
pub fn conversion(site: &mut Site) -> Result<Values> {
    let types = &site.lowering.program.types;
    let mut values = site.op.operands.iter().copied().chain(site.op.results.clone());
    ensure!(values.any(|id| types[id].quantization().is_some()), "has no quantized type");
    let ([operand], result) = (site.exactly()?, site.result()?);
    ensure!(site.element(operand).is_float(), "takes floats or a quantized type, not {}", site.shape(operand));
    one(site.builder.convert(operand, result.element))
}

fn on_real_numbers(
    site: &mut Site,
    meaning: Meaning,
    operands: &Quantizations,
    results: &Quantizations,
) -> Result<Values> {
    for (value, own) in site.operands.iter_mut().zip(operands) {
        *value = own.map_or(*value, |own| dequantize(site.builder, *value, own));
    }
    let stored = site.shapes.clone();
    for (shape, own) in site.shapes.iter_mut().zip(results) {
        shape.element = own.map_or(shape.element, |own| own.expressed);
    }
    let mut values = meaning(site)?;
    site.check_results(&values)?;
    site.shapes = stored;
    for (value, own) in values.iter_mut().zip(results) {
        *value = own.map_or(*value, |own| quantize(site.builder, *value, own));
    }
    Ok(values)
}

/// A reduction or a scatter. Its body works in the types of its results, which may be wider than the operands'.
fn with_quantized_body(
    site: &mut Site,
    meaning: Meaning,
    operands: &Quantizations,
    results: &Quantizations,
) -> Result<Values> {
    let apart = match site.op.name {
        "scatter" => Some(results.len()),
        "select_and_scatter" => Some(0),
        _ => None,
    };
    for (position, to) in (0..operands.len()).filter(|&position| Some(position) != apart).zip(results.iter().cycle()) {
        match (operands[position], to) {
            (Some(from), Some(to)) => {
                site.operands[position] = requantize(site.builder, site.operands[position], from, to)
            }
            (None, None) => {}
            _ => return Err(Error::invalid(format!("operand {position} and its result must both be quantized"))),
        }
    }
    meaning(site)
}

/// An array of this shape that has one number for each index along an axis, or the same number everywhere.
pub fn spread(builder: &mut Builder, shape: &Shape, axis: Option<usize>, numbers: &[f64]) -> Value {
    let Some(axis) = axis.filter(|_| numbers.len() > 1) else { return builder.splat(shape, numbers[0]) };
    let list = Literal::from_fn(Shape::new(shape.element, &[numbers.len()]), |index| numbers[index].into());
    let list = builder.constant(list);
    builder.broadcast(list, &shape.dims, &[axis])
}

pub fn zero_points(own: &Quantization) -> Vec<f64> {
    own.zero_points.iter().map(|&zero| zero as f64).collect()
}

/// The type that scales are applied in.
pub fn working_type(expressed: ElementType) -> ElementType {
    if expressed == ElementType::F64 { expressed } else { ElementType::F32 }
}

/// The stored values less their zero points, as integers of this type.
pub fn centred(builder: &mut Builder, stored: Value, own: &Quantization, element: ElementType) -> Value {
    let wide = builder.convert(stored, element);
    let zeros = spread(builder, &builder.shape(wide).clone(), own.axis, &zero_points(own));
    builder.sub(wide, zeros)
}

/// An array as floats of this type, times a factor for each index along an axis.
pub fn scaled(builder: &mut Builder, value: Value, element: ElementType, axis: Option<usize>, by: &[f64]) -> Value {
    let real = builder.convert(value, element);
    let factors = spread(builder, &builder.shape(real).clone(), axis, by);
    builder.mul(real, factors)
}

fn exact_type(own: &Quantization) -> ElementType {
    if own.reach() <= i32::MAX as u64 { ElementType::S32 } else { ElementType::S64 }
}

fn dequantize(builder: &mut Builder, stored: Value, own: &Quantization) -> Value {
    let steps = if own.zero_points.iter().all(|&zero| zero == 0) {
        stored
    } else {
        centred(builder, stored, own, exact_type(own))
    };
    let real = scaled(builder, steps, working_type(own.expressed), own.axis, &own.scales);
    builder.convert(real, own.expressed)
}

fn quantize(builder: &mut Builder, real: Value, own: &Quantization) -> Value {
    let real = builder.convert(real, working_type(own.expressed));
    let scales = spread(builder, &builder.shape(real).clone(), own.axis, &own.scales);
    let steps = builder.div(real, scales);
    stored_from(builder, steps, own)
}

/// The stored integers that are nearest to so many steps from the zero point.
pub fn stored_from(builder: &mut Builder, steps: Value, own: &Quantization) -> Value {
    let shape = builder.shape(steps).clone();
    let zeros = spread(builder, &shape, own.axis, &zero_points(own));
    let shifted = builder.add(steps, zeros);
    let rounded = builder.unary(UnaryOp::RoundEven, shifted);
    let stored = builder.convert(rounded, own.storage);
    within_range(builder, stored, own)
}

/// Conversion from floats saturates at the limits of the storage, but the range may be narrower.
pub fn within_range(builder: &mut Builder, integers: Value, own: &Quantization) -> Value {
    let [low, high] = [own.range.start(), own.range.end()].map(|&limit| builder.splat_like(integers, limit));
    let clamped = builder.push(Op::Clamp, &[low, integers, high], builder.shape(integers).clone());
    builder.convert(clamped, own.storage)
}

fn requantize(builder: &mut Builder, stored: Value, from: &Quantization, to: &Quantization) -> Value {
    if from == to {
        return stored;
    }
    if from.axis.is_some() && to.axis.is_some() && from.axis != to.axis {
        let real = dequantize(builder, stored, from);
        return quantize(builder, real, to);
    }
    let steps = centred(builder, stored, from, exact_type(from));
    rescaled(builder, steps, from.axis, &from.scales, to)
}

/// Quantizes integers that count steps of these scales. If both have an axis, it is the same.
pub fn rescaled(builder: &mut Builder, steps: Value, axis: Option<usize>, scales: &[f64], to: &Quantization) -> Value {
    let pairs = scales.iter().cycle().zip(to.scales.iter().cycle()).take(scales.len().max(to.scales.len()));
    let ratios: Vec<f64> = pairs.map(|(from, to)| from / to).collect();
    // Scales are written as rounded numbers. Where they agree, no float stands between the integers.
    let precision = if to.expressed == ElementType::F64 { f64::EPSILON } else { f32::EPSILON.into() };
    if ratios.iter().all(|ratio| (ratio - 1.0).abs() <= 2.0 * precision) {
        let is_narrow = to.storage.bits() < 32 || to.storage.is_signed();
        let has_zeros = to.zero_points.iter().any(|&zero| zero != 0);
        let wide = if is_narrow && !has_zeros { steps } else { builder.convert(steps, ElementType::S64) };
        let zeros = spread(builder, &builder.shape(wide).clone(), to.axis, &zero_points(to));
        let shifted = builder.add(wide, zeros);
        return within_range(builder, shifted, to);
    }
    let steps = scaled(builder, steps, working_type(to.expressed), axis.or(to.axis), &ratios);
    stored_from(builder, steps, to)
}
