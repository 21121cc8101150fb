//! Elementwise operations, on the bits of single elements.

use std::cmp::Ordering;

use pjrt_cpu_ir::{
    BinaryOp, Direction, ElementType, Error, FloatFormat, Literal, Op, Result, Scalar, Shape, Specials, UnaryOp,
};

use crate::index::try_fill;
use crate::{complex, integer, real};

pub fn apply(op: &Op, operands: &[&Literal], shape: &Shape) -> Result<Literal> {
    let element = operands[operands.len() - 1].shape().element;
    try_fill(shape, |position| {
        let bits = |operand: usize| operands[operand].bits(position);
        match *op {
            Op::Unary(op) => unary(op, element, bits(0), shape.element),
            Op::Binary(op) => binary(op, element, bits(0), bits(1)),
            Op::Compare { direction, total_order } => {
                Ok(holds(direction, order(element, total_order, bits(0), bits(1))).into())
            }
            Op::Select => Ok(if bits(0) != 0 { bits(1) } else { bits(2) }),
            Op::Clamp => {
                binary(BinaryOp::Minimum, element, binary(BinaryOp::Maximum, element, bits(1), bits(0))?, bits(2))
            }
            Op::Fma => fused_multiply_add(element, [bits(0), bits(1), bits(2)]),
            Op::Convert => Ok(operands[0].get(position).to_bits(shape.element)),
            Op::ReducePrecision { exponent_bits, mantissa_bits } => {
                Ok(reduce_precision(element, bits(0), exponent_bits, mantissa_bits))
            }
            _ => Err(undefined(op.name(), element)),
        }
    })
}

fn undefined(name: &str, element: ElementType) -> Error {
    Error::unimplemented(format!("{name} is not defined on {element}"))
}

/// The bits of a computed value. Narrow floats pass through `f32`.
fn round(value: Scalar, element: ElementType) -> u128 {
    match value {
        Scalar::Float(value) if element.bits() < 32 => Scalar::Float((value as f32).into()).to_bits(element),
        _ => value.to_bits(element),
    }
}

fn unary(op: UnaryOp, element: ElementType, bits: u128, result: ElementType) -> Result<u128> {
    if let Some(format) = element.float_format().filter(|format| format.specials == Specials::Ieee) {
        // These two keep the payload of a NaN.
        match op {
            UnaryOp::Negate => return Ok(bits ^ u128::from(format.sign_bit())),
            UnaryOp::Abs => return Ok(bits & !u128::from(format.sign_bit())),
            _ => {}
        }
    }
    let value = match Scalar::from_bits(element, bits) {
        Scalar::Int(x) => integer::unary(op, element, x).map(Scalar::Int),
        Scalar::Float(x) => real::unary(op, x).map(Scalar::Float),
        z => complex::unary(op, complex::from_scalar(z)).map(complex::to_scalar),
    };
    value.map(|value| round(value, result)).ok_or_else(|| undefined(op.name(), element))
}

pub fn binary(op: BinaryOp, element: ElementType, a: u128, b: u128) -> Result<u128> {
    let value = match (op, Scalar::from_bits(element, a), Scalar::from_bits(element, b)) {
        (BinaryOp::Complex, ..) => return Ok(a | b << element.bits()),
        (BinaryOp::NextAfter, Scalar::Float(x), Scalar::Float(y)) => return Ok(next_after(element, a, x, y)),
        (_, Scalar::Int(x), Scalar::Int(y)) => integer::binary(op, element, x, y).map(Scalar::Int),
        (_, Scalar::Float(x), Scalar::Float(y)) => real::binary(op, x, y).map(Scalar::Float),
        (_, z, w) => {
            complex::binary(op, element, complex::from_scalar(z), complex::from_scalar(w)).map(complex::to_scalar)
        }
    };
    value.map(|value| round(value, element)).ok_or_else(|| undefined(op.name(), element))
}

fn next_after(element: ElementType, bits: u128, from: f64, toward: f64) -> u128 {
    match from.partial_cmp(&toward) {
        None => Scalar::Float(real::with_payload(f64::NAN, &[from, toward])).to_bits(element),
        Some(Ordering::Equal) => Scalar::Float(toward).to_bits(element),
        _ if from == 0.0 => 1 | u128::from(toward < 0.0) << (element.bits() - 1),
        // Through a value, for some formats have no negative zero.
        Some(_) if from < 0.0 && from < toward && bits - 1 == 1 << (element.bits() - 1) => {
            Scalar::Float(-0.0).to_bits(element)
        }
        Some(order) if (order == Ordering::Less) == (from > 0.0) => bits + 1,
        Some(_) => bits - 1,
    }
}

fn fused_multiply_add(element: ElementType, bits: [u128; 3]) -> Result<u128> {
    let [a, b, c] = bits.map(|bits| Scalar::from_bits(element, bits).to_f64());
    match element {
        // The `fma` of MinGW rounds twice.
        ElementType::F64 => Ok(libm::fma(a, b, c).to_bits().into()),
        _ if element.is_float() => Ok(Scalar::Float(libm::fmaf(a as f32, b as f32, c as f32).into()).to_bits(element)),
        _ => binary(BinaryOp::Add, element, binary(BinaryOp::Multiply, element, bits[0], bits[1])?, bits[2]),
    }
}

/// An integer that orders elements as IEEE 754's `totalOrder` does.
pub fn total_order_key(element: ElementType, bits: u128) -> i128 {
    match (Scalar::from_bits(element, bits), element.float_format()) {
        (Scalar::Int(value), _) => value,
        // This NaN has the pattern of a negative zero, and is below all numbers.
        (value, Some(format)) if format.specials == Specials::NanNegativeZero && value.to_f64().is_nan() => -1 << 64,
        (_, Some(format)) if bits as u64 & format.sign_bit() != 0 => {
            -1 - i128::from(bits as u64 & (format.sign_bit() - 1))
        }
        _ => bits as i128,
    }
}

fn order(element: ElementType, total_order: bool, a: u128, b: u128) -> Option<Ordering> {
    match (Scalar::from_bits(element, a), Scalar::from_bits(element, b)) {
        (Scalar::Float(x), Scalar::Float(y)) if !total_order => x.partial_cmp(&y),
        (Scalar::Complex(x, y), Scalar::Complex(u, v)) => (x, y).partial_cmp(&(u, v)),
        _ => Some(total_order_key(element, a).cmp(&total_order_key(element, b))),
    }
}

fn holds(direction: Direction, order: Option<Ordering>) -> bool {
    match direction {
        Direction::Eq => order.is_some_and(Ordering::is_eq),
        Direction::Ne => order.is_none_or(Ordering::is_ne),
        Direction::Lt => order.is_some_and(Ordering::is_lt),
        Direction::Le => order.is_some_and(Ordering::is_le),
        Direction::Gt => order.is_some_and(Ordering::is_gt),
        Direction::Ge => order.is_some_and(Ordering::is_ge),
    }
}

fn reduce_precision(element: ElementType, bits: u128, exponent_bits: u32, mantissa_bits: u32) -> u128 {
    let value = Scalar::from_bits(element, bits);
    let working = if matches!(element, ElementType::F16 | ElementType::F64) { element } else { ElementType::F32 };
    match working.float_format() {
        Some(format) if !value.to_f64().is_nan() => {
            let narrowed = narrow(format, value.to_bits(working) as u64, exponent_bits, mantissa_bits);
            Scalar::from_bits(working, narrowed.into()).to_bits(element)
        }
        _ if mantissa_bits == 0 => Scalar::Float(f64::INFINITY).to_bits(element),
        _ => bits,
    }
}

/// Rounds the mantissa to even, then sends what the exponent cannot hold to infinity or zero.
fn narrow(format: FloatFormat, bits: u64, exponent_bits: u32, mantissa_bits: u32) -> u64 {
    let (sign, mut magnitude) = (bits & format.sign_bit(), bits & (format.sign_bit() - 1));
    if mantissa_bits < format.mantissa_bits {
        let dropped = format.mantissa_bits - mantissa_bits;
        magnitude = (magnitude + (1 << (dropped - 1)) - 1 + (magnitude >> dropped & 1)) >> dropped << dropped;
    }
    if exponent_bits < format.exponent_bits {
        let (exponent, limit) =
            ((magnitude >> format.mantissa_bits) as i32 - format.bias, (1 << (exponent_bits - 1)) - 1);
        if exponent > limit {
            magnitude = format.max_finite_bits() + 1;
        } else if exponent <= -limit {
            magnitude = 0;
        }
    }
    sign | magnitude
}

/// Narrow elements are the parts of a wide one, the least significant first.
pub fn bitcast(operand: &Literal, shape: &Shape) -> Literal {
    let (from, to) = (operand.shape().element.bits() as usize, shape.element.bits() as usize);
    let low = |bits: u128, count: usize| bits & (u128::MAX >> (128 - count));
    Literal::from_bits_fn(shape.clone(), |position| {
        if from >= to {
            let parts = from / to;
            low(operand.bits(position / parts) >> (position % parts * to), to)
        } else {
            let parts = to / from;
            (0..parts).map(|part| low(operand.bits(position * parts + part), from) << (part * from)).sum()
        }
    })
}
