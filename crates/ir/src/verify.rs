//! The verifier. It checks that:
//!
//! - every operand is defined before its use;
//! - every shape is within the limits of rank and size, and regions within that of nesting;
//! - each operation's operands, regions and attributes fit one another, and give the declared shapes;
//! - parameters are numbered in order.
//!
//! The builder makes these checks as it goes, except on the instructions that it copies.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::infer::infer;
use crate::{Computation, Error, Instruction, Op, Result, Shape, ensure};

/// How deeply regions may nest. Comparing and dropping a computation recurse into them.
const MAX_DEPTH: usize = 512;

/// Checks a computation and all its regions.
pub fn verify(computation: &Computation) -> Result<()> {
    let mut seen = FxHashSet::default();
    let mut pending = vec![computation];
    while let Some(computation) = pending.pop() {
        let instructions = computation.instructions();
        for (position, instruction) in instructions.iter().enumerate() {
            check_instruction(instruction, &instructions[..position])?;
            let regions = instruction.regions.iter().map(|region| &**region);
            pending.extend(regions.filter(|&region| seen.insert(std::ptr::from_ref(region))));
        }
        let numbered = computation.parameters().iter().map(|&value| &computation.definition(value).op);
        let declared = instructions.iter().filter(|instruction| matches!(instruction.op, Op::Parameter(_))).count();
        let in_order = numbered.enumerate().all(|(index, op)| *op == Op::Parameter(index));
        ensure!(in_order && declared == computation.parameters().len(), "the parameters are not numbered in order");
    }
    Ok(())
}

/// Checks one instruction against those before it. The error names the operation and its place.
pub(crate) fn check_instruction(instruction: &Instruction, earlier: &[Instruction]) -> Result<()> {
    let check = || {
        if instruction.regions.iter().any(|region| region.depth() >= MAX_DEPTH) {
            return Err(Error::exhausted(format!("regions and calls nest more than {MAX_DEPTH} deep")));
        }
        let shape = |value: &crate::Value| {
            let shape = earlier.get(value.instruction()).and_then(|defined| defined.shapes.get(value.result()));
            shape.ok_or_else(|| Error::invalid(format!("operand {value:?} is not defined")))
        };
        let operands = instruction.operands.iter().map(shape).collect::<Result<SmallVec<[&Shape; 4]>>>()?;
        let declared = &instruction.shapes;
        let inferred = infer(&instruction.op, &operands, &instruction.regions, declared)?;
        ensure!(inferred == *declared, "gives {inferred:?} for {operands:?}, but is declared to give {declared:?}");
        Ok(())
    };
    check().map_err(|error: Error| error.context(instruction.describe()))
}
