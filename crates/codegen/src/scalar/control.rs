//! `while` and `case` as native control flow.

use pjrt_cpu_ir::{ElementType, Instruction, Result, Shape};
use pjrt_cpu_kernel_ir::{Builder, Comparison, IndexOp, Type};

use super::{Mode, Storages, elements, run};
use crate::graph::Storage;
use crate::number::{Number, Variable};
use pjrt_cpu_fusion::scalar::placement::residence_within;

/// An array that crosses the edge of a loop or a branch.
enum Carried {
    /// One that stays where it is: it is large, or never changes.
    Fixed(Storage),
    Variables(Vec<Variable>),
}

impl Carried {
    fn variables(b: &mut Builder, initial: Vec<Number>) -> Self {
        Self::Variables(initial.into_iter().map(|number| Variable::new(b, number)).collect())
    }

    fn read_all(b: &mut Builder, carried: &[Self]) -> Storages {
        let read = |carried: &Self| match carried {
            Self::Fixed(storage) => storage.clone(),
            Self::Variables(variables) => {
                Storage::Registers(variables.iter().map(|variable| variable.get(b)).collect())
            }
        };
        carried.iter().map(read).collect()
    }

    fn write(&self, b: &mut Builder, storage: &Storage, shape: &Shape) {
        if let Self::Variables(variables) = self {
            variables.iter().zip(elements(b, storage, shape)).for_each(|(variable, number)| variable.set(b, number));
        }
    }
}

pub(super) fn while_loop(
    b: &mut Builder,
    instruction: &Instruction,
    operands: &[Storage],
    mode: Mode,
) -> Result<Storages> {
    let (condition, body) = (&instruction.regions[0], &instruction.regions[1]);
    // Lanes cannot put their registers on the stack.
    let outer = mode.residence;
    let mode =
        if mode.lanes.is_none() { Mode { residence: residence_within(instruction, outer), ..mode } } else { mode };
    let carry = |(k, (operand, shape)): (usize, (&Storage, &Shape))| {
        if mode.residence.is_large(shape) && !outer.is_large(shape) {
            let own = if body.passes_on(k) {
                operand.clone()
            } else {
                Storage::Registers(elements(b, operand, shape).into())
            };
            return Carried::Fixed(Storage::Memory(own.pointer(b, shape.element)));
        }
        let stays = mode.residence.is_large(shape) && !matches!(operand, Storage::Registers(_));
        if stays || body.passes_on(k) {
            return Carried::Fixed(operand.clone());
        }
        let initial = elements(b, operand, shape);
        Carried::variables(b, initial)
    };
    let state: Vec<Carried> = operands.iter().zip(&instruction.shapes).enumerate().map(carry).collect();
    b.begin_block();
    let current = Carried::read_all(b, &state);
    let goes_on = run(b, condition, &current, mode)?[0].get(b, ElementType::Pred, 0);
    b.begin_block();
    if let Some(buffer) = mode.status {
        let status = b.index(IndexOp::Buffer(buffer));
        b.poll(status);
    }
    let next = run(b, body, &current, mode)?;
    state.iter().zip(&next).zip(&instruction.shapes).for_each(|((carried, next), shape)| carried.write(b, next, shape));
    b.end_while(goes_on.real);
    Ok(Carried::read_all(b, &state))
}

pub(super) fn case(b: &mut Builder, instruction: &Instruction, operands: &[Storage], mode: Mode) -> Result<Storages> {
    let chosen = operands[0].get(b, ElementType::S32, 0).real;
    let zeros = |shape: &Shape| {
        let zeros = (0..shape.count())
            .take_while(|_| !mode.residence.is_large(shape))
            .map(|_| Number::constant(b, shape.element, 0))
            .collect();
        Carried::variables(b, zeros)
    };
    let mut results: Vec<Carried> = instruction.shapes.iter().map(zeros).collect();
    // The branches stand side by side, each with its own test, so that their number does not deepen the nesting.
    let last = instruction.regions.len() - 1;
    for (number, branch) in instruction.regions.iter().enumerate() {
        let own = b.int(Type::I32, number as i64);
        let taken = b.compare(if number == last { Comparison::LeUnsigned } else { Comparison::Eq }, own, chosen);
        let arm = b.begin_arm();
        for ((result, storage), shape) in
            results.iter_mut().zip(run(b, branch, &operands[1..], mode)?).zip(&instruction.shapes)
        {
            if mode.residence.is_large(shape) {
                *result = Carried::Fixed(storage);
            } else {
                result.write(b, &storage, shape);
            }
        }
        let then = b.end_arm(arm);
        b.branch(taken, then, Vec::new());
    }
    Ok(Carried::read_all(b, &results))
}
