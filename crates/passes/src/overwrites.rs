//! Puts the reads of a few elements before the update that overwrites their array. Left behind it, one such read would
//! force a copy of the whole array, on every trip of a loop.

use pjrt_cpu_ir::{Builder, Computation, Instruction, Op, Result, Shape, Value, Values};
use rustc_hash::FxHashMap;

use crate::forms::REGISTER_ELEMENTS;

/// The most instructions that move along with one read.
const MOST_MOVED: usize = 64;

/// How many of an instruction's first operands it updates in place.
pub fn updated_operands(instruction: &Instruction) -> usize {
    if matches!(instruction.op, Op::DynamicUpdateSlice | Op::Scatter(_)) { instruction.shapes.len() } else { 0 }
}

/// The array of which a value is a reshape, or else the value.
pub fn base(computation: &Computation, mut value: Value) -> Value {
    while computation.definition(value).op == Op::Reshape {
        value = computation.definition(value).operands[0];
    }
    value
}

/// The large arrays that an instruction overwrites, or may.
pub fn overwritten<'a>(computation: &'a Computation, instruction: &'a Instruction) -> impl Iterator<Item = Value> + 'a {
    let overwrites = move |&(k, &operand): &(usize, &Value)| {
        let shape = computation.shape(operand);
        shape.count() > REGISTER_ELEMENTS
            && match instruction.op {
                Op::While => !instruction.regions[1].passes_on(k),
                Op::Case | Op::Fusion(_) => instruction.shapes.contains(shape),
                _ => k < updated_operands(instruction),
            }
    };
    instruction.operands.iter().enumerate().filter(overwrites).map(|(_, &operand)| base(computation, operand))
}

/// The array of which an instruction reads a small part.
pub fn read_in_part(computation: &Computation, instruction: &Instruction) -> Option<Value> {
    let is_read = matches!(instruction.op, Op::Slice(_) | Op::DynamicSlice | Op::Gather(_));
    let array = *instruction.operands.first().filter(|_| is_read)?;
    is_small_beside(instruction, computation.shape(array).count()).then(|| base(computation, array))
}

/// Whether an instruction reads either just the box that a `dynamic_update_slice` of these operands and this size writes,
/// or none of it, as one that reads another row does.
pub fn reads_same_box_or_none(read: &Instruction, operands: &[Value], size: &Shape) -> bool {
    let starts = || read.operands[1..].iter().zip(&operands[2..]).zip(&size.dims);
    read.op == Op::DynamicSlice
        && read.operands[0] == operands[0]
        && read.shape() == size
        && starts().all(|((read, written), &length)| read == written || length == 1)
}

fn is_small_beside(instruction: &Instruction, count: usize) -> bool {
    instruction.shapes.iter().all(|shape| shape.count() <= count / 4)
}

/// The computation with such reads moved, or `None` if none has to move.
pub(crate) fn read_first(computation: &Computation) -> Result<Option<Computation>> {
    let instructions = computation.instructions();
    let mut reads: FxHashMap<Value, Vec<usize>> = FxHashMap::default();
    for (position, instruction) in instructions.iter().enumerate() {
        if let Some(array) = read_in_part(computation, instruction) {
            reads.entry(array).or_default().push(position);
        }
    }
    if reads.is_empty() {
        return Ok(None);
    }
    let mut order: Vec<usize> = computation.parameters().iter().map(|parameter| parameter.instruction()).collect();
    let mut is_placed: Vec<bool> = instructions.iter().map(|own| matches!(own.op, Op::Parameter(_))).collect();
    let mut has_moved = false;
    for (position, instruction) in instructions.iter().enumerate() {
        for array in overwritten(computation, instruction) {
            for read in reads.remove(&array).unwrap_or_default() {
                let moved = still_needed(computation, read, &is_placed, computation.shape(array).count());
                for moved in moved.unwrap_or_default() {
                    (is_placed[moved], has_moved) = (true, true);
                    order.push(moved);
                }
            }
        }
        if !std::mem::replace(&mut is_placed[position], true) {
            order.push(position);
        }
    }
    has_moved.then(|| in_order(computation, &order)).transpose()
}

/// A read and all that it needs and that has no place yet, in order, if that is little beside an array of `count` elements.
fn still_needed(computation: &Computation, read: usize, is_placed: &[bool], count: usize) -> Option<Vec<usize>> {
    let (mut pending, mut needed) = (vec![read], Vec::new());
    while let Some(position) = pending.pop() {
        if is_placed[position] || needed.contains(&position) {
            continue;
        }
        let instruction = &computation.instructions()[position];
        let is_light = instruction.op == Op::Reshape || is_small_beside(instruction, count);
        if !is_light || instruction.has_side_effect() || needed.len() == MOST_MOVED {
            return None;
        }
        needed.push(position);
        pending.extend(instruction.operands.iter().map(|operand| operand.instruction()));
    }
    needed.sort_unstable();
    Some(needed)
}

fn in_order(computation: &Computation, order: &[usize]) -> Result<Computation> {
    let (mut builder, mut made) = (Builder::new(), vec![Values::new(); order.len()]);
    let find = |made: &[Values], values: &[Value]| -> Values {
        values.iter().map(|value| made[value.instruction()][value.result()]).collect()
    };
    for &position in order {
        let instruction = &computation.instructions()[position];
        made[position] = builder.copy(instruction, &find(&made, &instruction.operands));
    }
    builder.finish(&find(&made, computation.results()))
}
