//! Functions that stand in for the instructions that StableHLO lacks, or allows on fewer types than the IR does.

use std::sync::Arc;

use pjrt_cpu_ir::{
    BinaryOp, Builder, Computation, Direction, ElementType, Instruction, Literal, Op, Region, Result, Shape, UnaryOp,
    Value, Values, WindowDim,
};

/// A call that gives the same results as an instruction, if it cannot be written as it is.
pub fn call_in_place_of(instruction: &Instruction, operands: &[&Shape]) -> Result<Option<Instruction>> {
    let mut builder = Builder::new();
    let x: Values = operands.iter().map(|&shape| builder.parameter(shape.clone())).collect();
    let Some(results) = equivalent(&mut builder, instruction, operands, &x)? else { return Ok(None) };
    let regions = vec![Arc::new(builder.finish(&results)?)];
    Ok(Some(Instruction { op: Op::Call, regions, ..instruction.clone() }))
}

/// A computation that does nothing but call another.
pub fn calling(callee: &Region) -> Result<Computation> {
    let mut builder = Builder::new();
    let arguments: Values = callee.parameter_shapes().map(|shape| builder.parameter(shape.clone())).collect();
    let results = builder.push_inferred(Op::Call, &arguments, vec![callee.clone()], &[]);
    builder.finish(&results)
}

fn equivalent(builder: &mut Builder, node: &Instruction, operands: &[&Shape], x: &[Value]) -> Result<Option<Values>> {
    let result = match node.op {
        Op::Constraint(_) | Op::ShardingGroup(_) => x[0],
        Op::Unary(UnaryOp::Abs) if operands[0].element.is_unsigned() => x[0],
        Op::Unary(UnaryOp::Sign) if operands[0].element.is_unsigned() => {
            let one = builder.splat_like(x[0], 1);
            builder.min(x[0], one)
        }
        Op::Iota(axis) if node.shape().element == ElementType::Pred => {
            let indices = builder.iota(node.shape().with_element(ElementType::S64), axis);
            builder.convert(indices, ElementType::Pred)
        }
        Op::Dot(_) | Op::Convolution(_) if !converts_alike(operands, node.shape().element) => {
            let converted = [x[0], x[1]].map(|value| builder.convert(value, node.shape().element));
            builder.push(node.op.clone(), &converted, node.shape().clone())
        }
        Op::DynamicSlice | Op::DynamicUpdateSlice => {
            let first_start = operands.len() - operands[0].rank();
            if operands[first_start..].windows(2).all(|pair| pair[0] == pair[1]) {
                return Ok(None);
            }
            let starts: Values = x[first_start..].iter().map(|&start| signed_start(builder, start)).collect();
            builder.push(node.op.clone(), &[&x[..first_start], &starts].concat(), node.shape().clone())
        }
        Op::Scan { axis, reverse, combine } => scan(builder, x[0], axis, reverse, combine),
        Op::TopK { largest: false } => return smallest(builder, x[0], node.shape()).map(Some),
        _ => return Ok(None),
    };
    Ok(Some(Values::from_slice(&[result])))
}

/// Whether XLA too computes a product of these operands as if they were first converted to the result's type.
fn converts_alike(operands: &[&Shape], result: ElementType) -> bool {
    let kind = |element: ElementType| (element.is_signed(), element.is_unsigned(), element.is_float());
    let operand = operands[0].element;
    let widens = kind(operand) == kind(result) && operand.bits() < result.bits() && operand != ElementType::Pred;
    operand == operands[1].element && (operand == result || widens)
}

fn signed_start(builder: &mut Builder, mut start: Value) -> Value {
    if builder.shape(start).element == ElementType::U64 {
        let highest = builder.splat_like(start, i64::MAX);
        start = builder.min(start, highest);
    }
    builder.convert(start, ElementType::S64)
}

/// A running fold, as windows that reach back to the start.
fn scan(builder: &mut Builder, input: Value, axis: usize, reverse: bool, combine: BinaryOp) -> Value {
    let shape = builder.shape(input).clone();
    if shape.count() == 0 {
        return input;
    }
    let mut window = vec![WindowDim::UNIT; shape.rank()];
    window[axis].size = shape.dims[axis];
    *(if reverse { &mut window[axis].high } else { &mut window[axis].low }) = shape.dims[axis] as i64 - 1;
    let initial = builder.constant(Literal::scalar(shape.element, combine.identity(shape.element)));
    let regions = builder.binary_region(combine, shape.element).into_iter().collect();
    builder.push_inferred(Op::ReduceWindow(window), &[input, initial], regions, &[])[0]
}

/// The smallest values along the last axis and their indices, as the start of a stable sort.
fn smallest(builder: &mut Builder, input: Value, result: &Shape) -> Result<Values> {
    let mut comparator = Builder::new();
    let [a, b, ..] = [result.element, result.element, ElementType::S32, ElementType::S32]
        .map(|element| comparator.parameter(Shape::scalar(element)));
    let compare = Op::Compare { direction: Direction::Lt, total_order: result.element.is_float() };
    let is_less = comparator.push(compare, &[a, b], Shape::scalar(ElementType::Pred));
    let (axis, regions) = (result.rank() - 1, vec![Arc::new(comparator.finish(&[is_less])?)]);
    let indices = builder.iota(builder.shape(input).with_element(ElementType::S32), axis);
    let sorted = builder.push_inferred(Op::Sort(axis), &[input, indices], regions, &[]);
    Ok(sorted.into_iter().map(|value| builder.slice_axis(value, axis, 0, result.dims[axis])).collect())
}
