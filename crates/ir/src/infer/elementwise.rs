//! Elementwise operations and random numbers.

use super::{Signature, check_region, common_dims};
use crate::{BinaryOp, ElementType, Error, Op, Result, RngAlgorithm, Shape, Shapes, UnaryOp, ensure};

pub(super) fn elementwise(signature: Signature, op: &Op) -> Result<Shape> {
    let dims = common_dims(signature.operands)?;
    let element = match op {
        Op::Unary(op) => unary(*op, same_element::<1>(signature)?)?,
        Op::Binary(op) => binary(*op, same_element::<2>(signature)?)?,
        Op::Compare { .. } => same_element::<2>(signature).map(|_| ElementType::Pred)?,
        Op::Clamp => same_element::<3>(signature)?,
        Op::Fma => only_floats(same_element::<3>(signature)?)?,
        Op::Convert => signature.exactly::<1>().and(signature.declared())?.element,
        Op::ReducePrecision { exponent_bits, .. } => {
            ensure!(*exponent_bits >= 1, "needs at least one exponent bit");
            only_floats(same_element::<1>(signature)?)?
        }
        Op::Select => {
            let [predicate, on_true, on_false] = signature.exactly()?;
            ensure!(predicate.element == ElementType::Pred, "the predicate is {predicate}, not pred");
            ensure!(on_true == on_false, "the choices {on_true} and {on_false} differ");
            on_true.element
        }
        _ => return Err(Error::internal("no shape rule")),
    };
    Ok(Shape::new(element, dims))
}

fn same_element<const N: usize>(signature: Signature) -> Result<ElementType> {
    let operands = signature.exactly::<N>()?;
    let element = operands[0].element;
    ensure!(operands.iter().all(|shape| shape.element == element), "operands {operands:?} differ in element type");
    Ok(element)
}

fn only_floats(element: ElementType) -> Result<ElementType> {
    ensure!(element.is_float(), "is not defined for {element}");
    Ok(element)
}

fn unary(op: UnaryOp, element: ElementType) -> Result<ElementType> {
    use UnaryOp::*;
    let defined = match op {
        Abs | Negate | Sign => element != ElementType::Pred,
        Not => element.is_integer() || element == ElementType::Pred,
        Popcnt | CountLeadingZeros => element.is_integer(),
        Floor | Ceil | RoundAway | RoundEven | IsFinite | Erf | Erfc | ErfInv | Lgamma | Digamma | BesselI1e => {
            element.is_float()
        }
        _ => element.real().is_float(),
    };
    ensure!(defined, "is not defined for {element}");
    Ok(match op {
        IsFinite => ElementType::Pred,
        Abs | Real | Imag => element.real(),
        _ => element,
    })
}

fn binary(op: BinaryOp, element: ElementType) -> Result<ElementType> {
    use BinaryOp::*;
    let defined = match op {
        Add | Multiply | Maximum | Minimum => true,
        Subtract | Divide | Power => element != ElementType::Pred,
        Remainder => element.is_integer() || element.is_float(),
        Atan2 => element.real().is_float(),
        Complex => element.complex().is_some(),
        And | Or | Xor => element.is_integer() || element == ElementType::Pred,
        ShiftLeft | ShiftRightArithmetic | ShiftRightLogical | MulHi => element.is_integer(),
        NextAfter | Zeta | Polygamma => element.is_float(),
    };
    ensure!(defined, "is not defined for {element}");
    Ok(element.complex().filter(|_| op == Complex).unwrap_or(element))
}

pub(super) fn bitcast(signature: Signature) -> Result<Shape> {
    let [operand] = signature.exactly()?;
    let mut result = operand.with_element(signature.declared()?.element);
    let (from, to) = (operand.element.bits() as usize, result.element.bits() as usize);
    ensure!(from.max(to) % from.min(to) == 0, "{} and {} do not divide one another", operand.element, result.element);
    if from > to {
        result.dims.push(from / to);
    } else if from < to {
        let ratio = to / from;
        ensure!(result.dims.pop() == Some(ratio), "the last dimension of {operand} must be {ratio}");
    }
    Ok(result)
}

pub(super) fn map(signature: Signature) -> Result<Shape> {
    let [body] = signature.regions()?;
    let dims = common_dims(signature.operands)?;
    let element = body.result_shapes().next().map_or(ElementType::Token, |shape| shape.element);
    let scalars: Shapes = signature.operands.iter().map(|shape| Shape::scalar(shape.element)).collect();
    check_region("the body", body, scalars.iter(), [&Shape::scalar(element)].into_iter())?;
    Ok(Shape::new(element, dims))
}

pub(super) fn rng(signature: Signature) -> Result<Shape> {
    let [a, b] = signature.exactly()?;
    let result = signature.declared()?;
    let scalar = Shape::scalar(result.element);
    ensure!(*a == scalar && *b == scalar, "the bounds must be {scalar}, but are {a} and {b}");
    Ok(result.clone())
}

pub(super) fn rng_bit_generator(signature: Signature, algorithm: RngAlgorithm) -> Result<Shapes> {
    let [state] = signature.exactly()?;
    let [_, output] = signature.declared else { return Err(Error::invalid("must have two results")) };
    let words = state.bytes() / 8;
    let fits = state.rank() == 1 && state.element.is_integer() && state.element.bits() >= 32 && state.bytes() % 8 == 0;
    ensure!(fits && (2..=3).contains(&words), "{state} is not a state of {}", algorithm.name());
    ensure!(output.element.is_integer() || output.element.is_float(), "cannot give {}", output.element);
    Ok([state.clone(), output.clone()].into_iter().collect())
}
