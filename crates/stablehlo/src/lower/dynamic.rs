//! Operations that take sizes as operands, which must be known when the program is read.

use std::collections::{BTreeMap, BTreeSet};

use pjrt_cpu_ir::{Builder, Dims, ElementType, Error, Literal, Op, Result, Value, Values, ensure};

use super::site::{Site, one};
use super::{linear, movement};
use crate::generic::{Attr, Ints};

/// The most instructions that are evaluated to find one constant.
const MAX_FOLDED_INSTRUCTIONS: usize = 1024;

/// The most elements in any of their results.
const MAX_FOLDED_ELEMENTS: usize = 1024;

/// The contents of a small array, if they follow from constants alone.
pub fn fold(builder: &Builder, value: Value) -> Option<Literal> {
    let instructions = builder.instructions();
    let (mut needed, mut pending) = (BTreeSet::new(), vec![value]);
    while let Some(value) = pending.pop() {
        let instruction = &instructions[value.instruction()];
        let is_small = instruction.shapes.iter().all(|shape| shape.count() <= MAX_FOLDED_ELEMENTS);
        let varies = matches!(
            instruction.op,
            Op::Parameter(_) | Op::ReplicaId | Op::PartitionId | Op::Rng(_) | Op::CustomCall(_)
        );
        let is_simple = instruction.regions.is_empty() && !varies;
        if !is_small || !is_simple || needed.len() > MAX_FOLDED_INSTRUCTIONS {
            return None;
        }
        if needed.insert(value.instruction()) {
            pending.extend(&instruction.operands);
        }
    }
    let mut known = BTreeMap::<usize, Vec<Literal>>::new();
    for position in needed {
        let instruction = &instructions[position];
        let operands: Vec<_> = instruction.operands.iter().map(|v| &known[&v.instruction()][v.result()]).collect();
        // An instruction that the builder has refused is still there until it finishes.
        let mut checked = Builder::new();
        let arguments: Values = operands.iter().map(|&literal| checked.constant(literal.clone())).collect();
        checked.try_push(instruction.op.clone(), &arguments, Vec::new(), instruction.shapes.clone()).ok()?;
        known.insert(position, pjrt_cpu_eval::evaluate_instruction(instruction, &operands).ok()?);
    }
    Some(known[&value.instruction()][value.result()].clone())
}

/// The most elements in an array that is taken for a list of sizes.
const MAX_SIZES: usize = 16;

/// The contents of an array that may hold sizes or a test of them, if they follow from constants alone.
pub fn known_size(builder: &Builder, value: Value) -> Option<Literal> {
    let shape = builder.shape(value);
    let is_small = shape.rank() <= 1 && shape.count() <= MAX_SIZES;
    (is_small && (shape.element.is_integer() || shape.element == ElementType::Pred)).then(|| fold(builder, value))?
}

impl Site<'_, '_> {
    pub fn fold(&self, value: Value) -> Option<Literal> {
        fold(self.builder, value)
    }

    pub fn constant_ints(&self, value: Value) -> Result<Ints> {
        let dynamic = || Error::unimplemented("its sizes must follow from constants and the shapes of the arguments");
        Attr::ints_of(&self.fold(value).ok_or_else(dynamic)?)
    }

    pub fn constant_dims(&self, value: Value) -> Result<Dims> {
        self.constant_ints(value)?.into_iter().map(Attr::size_of).collect()
    }

    pub fn pop_operand(&mut self) -> Result<Value> {
        self.operands.pop().ok_or_else(|| Error::invalid("has too few operands"))
    }
}

fn dimension_size(site: &Site, value: Value) -> Result<usize> {
    let (shape, axis) = (site.shape(value), site.attributes.size("dimension")?);
    shape.dims.get(axis).copied().ok_or_else(|| Error::invalid(format!("{shape} has no axis {axis}")))
}

pub fn get_dimension_size(site: &mut Site) -> Result<Values> {
    let [operand] = site.exactly()?;
    let size = dimension_size(site, operand)? as i64;
    one(site.builder.constant(Literal::scalar(ElementType::S32, size)))
}

pub fn set_dimension_size(site: &mut Site) -> Result<Values> {
    let [operand, size] = site.exactly()?;
    if site.constant_dims(size)?[..] != [dimension_size(site, operand)?] {
        return Err(Error::unimplemented("a result without a bound must keep the size of the operand"));
    }
    one(operand)
}

/// An operation whose last operand only repeats the declared dimensions of its result.
pub fn with_static_shape(site: &mut Site, op: Op) -> Result<Values> {
    let (sizes, result) = (site.pop_operand()?, site.result()?);
    if let Ok(sizes) = site.constant_dims(sizes) {
        ensure!(sizes == result.dims, "has the sizes {sizes:?}, but is declared to give {result}");
    }
    site.emit(op)
}

pub fn pad(site: &mut Site) -> Result<Values> {
    let [_, _, low, high, interior] = site.exactly()?;
    site.operands.truncate(2);
    site.emit(movement::pad_op(&site.constant_ints(low)?, &site.constant_ints(high)?, &site.constant_ints(interior)?)?)
}

pub fn gather(site: &mut Site) -> Result<Values> {
    let sizes = site.pop_operand()?;
    movement::gather(site, site.constant_dims(sizes)?)
}

pub fn convolution(site: &mut Site) -> Result<Values> {
    let op = linear::convolution_op(site, &padding(site)?)?;
    site.operands.truncate(2);
    linear::product(site, op)
}

/// The last operand of `dynamic_conv`.
pub fn padding(site: &Site) -> Result<Ints> {
    let [_, _, padding] = site.exactly()?;
    site.constant_ints(padding)
}

/// `real_dynamic_slice`. Its starts may vary if its strides are one, for the result's type gives the sizes.
pub fn slice(site: &mut Site) -> Result<Values> {
    let [_, starts, limits, strides] = site.exactly()?;
    let strides = site.constant_dims(strides)?;
    site.operands.truncate(1);
    if site.fold(starts).is_some() || strides.iter().any(|&stride| stride != 1) {
        return site.emit(movement::slice_op(&site.constant_dims(starts)?, &site.constant_dims(limits)?, &strides)?);
    }
    ensure!(site.shape(starts).dims[..] == [strides.len()], "starts and strides differ in number");
    for axis in 0..strides.len() {
        let start = site.builder.slice_axis(starts, 0, axis, axis + 1);
        site.operands.push(site.builder.reshape(start, &[]));
    }
    site.emit(Op::DynamicSlice)
}
