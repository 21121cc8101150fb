//! Elementwise operations.

use pjrt_cpu_ir::{BinaryOp, Dims, Direction, Error, Op, Result, Shape, UnaryOp, Values, ensure};

use super::accuracy::working_type;
use super::site::{Site, one};
use crate::generic::Attr;

/// The elementwise function with this name.
pub fn function_named(name: &str) -> Option<Op> {
    BinaryOp::from_name(name).map(Op::Binary).or_else(|| UnaryOp::from_name(name).map(Op::Unary))
}

/// Whether each element of an operation's result follows from the elements at the same place.
pub fn is_elementwise(name: &str) -> bool {
    const OTHERS: [&str; 13] = [
        "compare",
        "select",
        "clamp",
        "fma",
        "convert",
        "reduce_precision",
        "map",
        "constant_like",
        "conj",
        "square",
        "is_inf",
        "is_pos_inf",
        "is_neg_inf",
    ];
    function_named(name).is_some() || name.starts_with("uniform_") || OTHERS.contains(&name)
}

pub fn function(site: &mut Site, name: &str) -> Result<Values> {
    let op = function_named(name).ok_or_else(|| Error::unimplemented("the operation is unknown"))?;
    if let (&Op::Unary(function), &[x]) = (&op, &site.operands[..]) {
        let working = working_type(site.attributes, function, site.element(x), site.lowering.options.settles_for_best)?;
        if working != site.element(x) {
            let (wide, result) = (site.builder.convert(x, working), site.result()?);
            let value = site.push(op, &[wide], result.with_element(working))?;
            return one(site.builder.convert(value, site.element(x)));
        }
    }
    site.emit(op)
}

pub fn compare(site: &mut Site) -> Result<Values> {
    let [lhs, _] = site.exactly()?;
    let direction = site.attributes.case("comparison_direction", Direction::from_name)?;
    let total_order = site.attributes.optional("compare_type", Attr::text)? == Some("TOTALORDER");
    site.emit(Op::Compare { direction, total_order: total_order && site.element(lhs).is_float() })
}

/// An operation of three operands, of which those at these positions may be scalars.
pub fn with_scalars(site: &mut Site, op: Op, positions: &[usize]) -> Result<Values> {
    let (operands, result) = (site.exactly::<3>()?, site.result()?);
    for &position in positions {
        if site.builder.shape(operands[position]).rank() == 0 && result.rank() > 0 {
            site.operands[position] = site.broadcast(operands[position], &result.dims, [])?;
        }
    }
    site.emit(op)
}

pub fn reduce_precision(site: &mut Site) -> Result<Values> {
    let bits = |name| site.attributes.size(name).map(|bits| u32::try_from(bits).unwrap_or(u32::MAX));
    site.emit(Op::ReducePrecision { exponent_bits: bits("exponent_bits")?, mantissa_bits: bits("mantissa_bits")? })
}

/// CHLO's `broadcast_*`, which align their operands' last axes unless `broadcast_dimensions` says otherwise.
pub fn broadcasting(site: &mut Site) -> Result<Values> {
    let result = site.result()?;
    let given_axes = site.attributes.optional("broadcast_dimensions", Attr::dims)?;
    for position in 0..site.operands.len() {
        let shape = site.shape(site.operands[position]);
        let axes = aligned_axes(&shape, result.rank(), given_axes.as_ref())?;
        if shape.dims != result.dims {
            site.operands[position] = site.broadcast(site.operands[position], &result.dims, axes)?;
        }
    }
    match &site.op.name["broadcast_".len()..] {
        "compare" => compare(site),
        "select" => site.emit(Op::Select),
        name => function(site, name),
    }
}

/// The result's axis for each axis of an operand of CHLO's `broadcast_*`.
pub fn aligned_axes(shape: &Shape, rank: usize, given: Option<&Dims>) -> Result<Dims> {
    ensure!(shape.rank() <= rank, "{shape} cannot be broadcast to rank {rank}");
    let given = given.filter(|axes| axes.len() == shape.rank() && shape.rank() < rank);
    Ok(given.cloned().unwrap_or_else(|| (rank - shape.rank()..rank).collect()))
}

pub fn constant_like(site: &mut Site) -> Result<Values> {
    let value = site.attributes.get("value", Attr::scalar)?;
    one(site.builder.splat(&site.result()?, value))
}

pub fn conjugate(site: &mut Site) -> Result<Values> {
    let [z] = site.exactly()?;
    if !site.element(z).is_complex() {
        return one(z);
    }
    let builder = &mut *site.builder;
    let (real, imaginary) = (builder.unary(UnaryOp::Real, z), builder.unary(UnaryOp::Imag, z));
    let negated = builder.unary(UnaryOp::Negate, imaginary);
    one(builder.binary(BinaryOp::Complex, real, negated))
}

pub fn square(site: &mut Site) -> Result<Values> {
    let [z] = site.exactly()?;
    if !site.element(z).is_complex() {
        return one(site.push(Op::Binary(BinaryOp::Multiply), &[z, z], site.shape(z))?);
    }
    // (x - y)(x + y) neither cancels nor overflows as x² - y² does, and is zero wherever |x| = |y| is finite.
    let builder = &mut *site.builder;
    let (x, y) = (builder.unary(UnaryOp::Real, z), builder.unary(UnaryOp::Imag, z));
    let (difference, sum) = (builder.sub(x, y), builder.add(x, y));
    let real = builder.mul(difference, sum);
    let (x_size, y_size) = (builder.unary(UnaryOp::Abs, x), builder.unary(UnaryOp::Abs, y));
    let (is_finite, is_diagonal) =
        (builder.unary(UnaryOp::IsFinite, x), builder.compare(Direction::Eq, x_size, y_size));
    let (is_zero, zero) = (builder.and(is_finite, is_diagonal), builder.splat_like(x, 0.0));
    let real = builder.select(is_zero, zero, real);
    let product = builder.mul(x, y);
    let imaginary = builder.add(product, product);
    one(builder.binary(BinaryOp::Complex, real, imaginary))
}

pub fn is_infinite(site: &mut Site) -> Result<Values> {
    let [x] = site.exactly()?;
    ensure!(site.element(x).is_float(), "takes floats, not {}", site.shape(x));
    let builder = &mut *site.builder;
    let tested = if site.op.name == "is_inf" { builder.unary(UnaryOp::Abs, x) } else { x };
    // A narrow type may have no infinity to compare with.
    let element = builder.shape(x).element.max(pjrt_cpu_ir::ElementType::F32);
    let tested = builder.convert(tested, element);
    let infinity =
        builder.splat_like(tested, if site.op.name == "is_neg_inf" { f64::NEG_INFINITY } else { f64::INFINITY });
    one(builder.compare(Direction::Eq, tested, infinity))
}
