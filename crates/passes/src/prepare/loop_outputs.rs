//! Spares a loop the filling of the arrays that it overwrites row by row, such as the stacked outputs of a scan.

use std::sync::Arc;

use pjrt_cpu_ir::{
    BinaryOp, Builder, Computation, Direction, FusionKind, Instruction, Op, Result, Scalar, Value, Values,
};

use crate::forms::REGISTER_ELEMENTS;

/// The operands of a loop, with those whose contents cannot matter left unset, if there are any.
pub(super) fn leave_unset(builder: &mut Builder, repeat: &Instruction, given: &[Value]) -> Result<Option<Values>> {
    let mut operands = Values::from_slice(given);
    let Some(count) = Count::of(builder, repeat, &operands) else { return Ok(None) };
    let [tested, read] = [0, 1].map(|region| parameter_uses(&repeat.regions[region]));
    for (slot, shape) in repeat.shapes.iter().enumerate() {
        if shape.count() > REGISTER_ELEMENTS && (tested[slot], read[slot]) == (0, 1) && count.overwrites(slot) {
            let mut region = Builder::new();
            let any = region.splat(shape, 0);
            let regions = vec![Arc::new(region.finish(&[any])?)];
            operands[slot] = builder.push_inferred(Op::Fusion(FusionKind::Unset), &[], regions, &[])[0];
        }
    }
    Ok((operands[..] != *given).then_some(operands))
}

/// The trips of a loop that counts from zero to a constant.
pub(super) fn known_trips(builder: &Builder, repeat: &Instruction, operands: &[Value]) -> Option<i128> {
    Count::of(builder, repeat, operands).map(|count| count.trips)
}

fn parameter_uses(region: &Computation) -> Vec<usize> {
    let mut uses = vec![0; region.parameters().len()];
    for &value in region.instructions().iter().flat_map(|instruction| &instruction.operands).chain(region.results()) {
        if let Op::Parameter(slot) = region.definition(value).op {
            uses[slot] += 1;
        }
    }
    uses
}

fn integer(instruction: &Instruction) -> Option<i128> {
    let Op::Constant(literal) = &instruction.op else { return None };
    if let Scalar::Int(value) = literal.get(0) { Some(value) } else { None }
}

/// A loop that counts from zero to a constant, by one.
struct Count<'a> {
    body: &'a Computation,
    counter: Value,
    trips: i128,
}

impl<'a> Count<'a> {
    fn of(builder: &Builder, repeat: &'a Instruction, operands: &[Value]) -> Option<Self> {
        let (condition, body) = (&repeat.regions[0], &*repeat.regions[1]);
        let test = condition.definition(condition.results()[0]);
        let Op::Compare { direction: Direction::Lt, .. } = test.op else { return None };
        let Op::Parameter(slot) = condition.definition(test.operands[0]).op else { return None };
        let count =
            Self { body, counter: body.parameters()[slot], trips: integer(condition.definition(test.operands[1]))? };
        (integer(builder.definition(operands[slot]))? == 0 && count.line(body.results()[slot], 0)? == (1, 1))
            .then_some(count)
    }

    /// A scalar of the body as `factor * counter + constant`, if no step on the way to it wraps.
    fn line(&self, value: Value, depth: usize) -> Option<(i128, i128)> {
        let instruction = self.body.definition(value);
        let operand = |k: usize| self.line(instruction.operands[k], Some(depth + 1).filter(|&depth| depth < 5)?);
        let (factor, constant) = match instruction.op {
            _ if value == self.counter => (1, 0),
            Op::Convert => operand(0)?,
            Op::Binary(op @ (BinaryOp::Add | BinaryOp::Subtract)) => {
                let (a, b, sign) = (operand(0)?, operand(1)?, if op == BinaryOp::Add { 1 } else { -1 });
                (a.0 + sign * b.0, a.1 + sign * b.1)
            }
            _ => (0, integer(instruction)?),
        };
        let element = Some(self.body.shape(value).element).filter(|element| element.is_integer())?;
        let (smallest, largest) = element.integer_range();
        let ends = [constant, constant + factor * (self.trips - 1)];
        ends.iter().all(|end| (smallest..=largest).contains(end)).then_some((factor, constant))
    }

    /// Whether the trips write every row of a part of the state, whose only reader is that update.
    fn overwrites(&self, slot: usize) -> bool {
        let next = self.body.results()[slot];
        let update = self.body.definition(next);
        if update.op != Op::DynamicUpdateSlice || update.operands[0] != self.body.parameters()[slot] {
            return false;
        }
        let (whole, part) = (&update.shape().dims, &self.body.shape(update.operands[1]).dims);
        let mut cut = (0..whole.len()).filter(|&axis| part[axis] != whole[axis]);
        let (Some(axis), None) = (cut.next(), cut.next()) else { return false };
        let is_read = self.body.instructions().iter().any(|instruction| instruction.operands.contains(&next));
        !is_read
            && self.body.results().iter().filter(|&&result| result == next).count() == 1
            && (part[axis], whole[axis] as i128) == (1, self.trips)
            && self
                .line(update.operands[2 + axis], 0)
                .is_some_and(|line| line == (1, 0) || line == (-1, self.trips - 1))
    }
}
