//! Steps that work element by element.

use pjrt_cpu_ir::{BinaryOp, Builder, Direction, ElementType, Op, Shape, UnaryOp, Value};

use super::{Generator, any};

/// The verifier knows which functions are defined for which types.
fn is_defined(op: &Op, arity: usize, element: ElementType) -> bool {
    let mut builder = Builder::new();
    let x = builder.parameter(Shape::scalar(element));
    let results = builder.push_inferred(op.clone(), &vec![x; arity], Vec::new(), &[]);
    builder.finish(&results).is_ok()
}

pub(super) fn unary(g: &mut Generator) -> Value {
    use UnaryOp::*;
    let x = g.pick();
    let element = g.element_of(x);
    let op =
        std::iter::repeat_with(
            || if g.chance(25) { g.choose(&[Negate, Abs, Exp, Tanh]) } else { g.choose(UnaryOp::ALL) },
        )
        // StableHLO has no absolute value or sign of an unsigned integer.
        .find(|&op| is_defined(&Op::Unary(op), 1, element) && !(element.is_unsigned() && matches!(op, Abs | Sign)))
        .expect("the search does not end until one is found");
    let y = g.builder.unary(op, x);
    g.expose_or(y, x)
}

pub(super) fn binary(g: &mut Generator) -> Value {
    use BinaryOp::*;
    let x = g.pick();
    let element = g.element_of(x);
    let usual = [Add, Add, Subtract, Multiply, Multiply, Divide, Maximum];
    let op = std::iter::repeat_with(|| if g.chance(50) { g.choose(&usual) } else { g.choose(BinaryOp::ALL) })
        // These two are too ill-conditioned for a bound on random arguments. The corpus covers them.
        .find(|&op| is_defined(&Op::Binary(op), 2, element) && !matches!(op, Zeta | Polygamma))
        .expect("the search does not end until one is found");
    let y = g.like_value(x);
    let z = if g.chance(70) { g.builder.binary(op, x, y) } else { g.builder.binary(op, y, x) };
    g.expose_or(z, x)
}

pub(super) fn compare(g: &mut Generator, x: Value) -> Value {
    let (y, element) = (g.like_value(x), g.element_of(x));
    let direction = g.choose(if element.is_complex() { &[Direction::Eq, Direction::Ne] } else { Direction::ALL });
    let total_order = element.is_float() && g.chance(15);
    let operands = if total_order { [g.tidy_nan(x), g.tidy_nan(y)] } else { [x, y] };
    g.push(Op::Compare { direction, total_order }, &operands, Vec::new())[0]
}

pub(super) fn select(g: &mut Generator) -> Value {
    let x = g.pick();
    let predicate = compare(g, x);
    if g.chance(20) {
        return predicate;
    }
    let element = g.element();
    let on_true = if g.chance(60) { x } else { g.like(&g.shape(x).with_element(element)) };
    let on_false = g.like_value(on_true);
    g.builder.select(predicate, on_true, on_false)
}

pub(super) fn clamp_or_fma(g: &mut Generator) -> Value {
    let x = g.pick_as(|element| !element.is_complex());
    let op = if g.element_of(x).is_float() && g.chance(40) { Op::Fma } else { Op::Clamp };
    let operands = [g.like_value(x), x, g.like_value(x)];
    let y = g.push(op, &operands, Vec::new())[0];
    g.expose_or(y, x)
}

pub(super) fn convert(g: &mut Generator) -> Value {
    let (x, element) = (g.pick_as(any), g.element());
    g.convert(x, element)
}

/// A bitcast or a `reduce_precision`.
pub(super) fn bits(g: &mut Generator) -> Value {
    let has_plain_bits = |element: ElementType| element.bits() >= 8 && !element.is_complex();
    let x = g.pick_as(has_plain_bits);
    let shape = g.shape(x);
    if shape.element.is_float() && shape.element.bits() >= 16 && g.chance(30) {
        let op = Op::ReducePrecision { exponent_bits: g.rng.u32(2..=11), mantissa_bits: g.rng.u32(1..=24) };
        return g.push(op, &[x], Vec::new())[0];
    }
    let fits = |to: &ElementType| {
        let ratio = (to.bits() / shape.element.bits()) as usize;
        has_plain_bits(*to) && (ratio <= 1 || shape.dims.last() == Some(&ratio))
    };
    let element = std::iter::repeat_with(|| g.element()).find(fits).expect("the type itself fits");
    let x = g.tidy_nan(x);
    g.builder.bitcast(x, element)
}
