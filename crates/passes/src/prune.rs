//! Removes dead instructions, dead loop state, and dead arguments and results of cases.

use std::sync::Arc;

use pjrt_cpu_ir::{Builder, Computation, Instruction, Op, Region, Result, Value, ValueMap, Values};

/// Which operands and which results of a live instruction stay.
struct Kept {
    operands: Vec<bool>,
    results: Vec<bool>,
}

fn filter<'a, T: Clone>(items: &'a [T], keep: &'a [bool]) -> impl Iterator<Item = T> {
    items.iter().zip(keep).filter(|(_, keep)| **keep).map(|(item, _)| item.clone())
}

/// Marks the parameters of a region that its side effects and these results depend on. With `feedback`, a marked
/// parameter needs the result of the same index too, as in the body of a loop.
fn mark_parameters(region: &Computation, results: &[bool], feedback: bool, parameters: &mut [bool]) {
    let instructions = region.instructions();
    let mut pending: Vec<usize> = filter(region.results(), results).map(Value::instruction).collect();
    pending.extend((0..instructions.len()).filter(|&position| instructions[position].has_side_effect()));
    let mut seen = vec![false; instructions.len()];
    while let Some(position) = pending.pop() {
        if std::mem::replace(&mut seen[position], true) {
            continue;
        }
        pending.extend(instructions[position].operands.iter().map(|operand| operand.instruction()));
        if let Op::Parameter(index) = instructions[position].op {
            parameters[index] = true;
            if feedback {
                pending.push(region.results()[index].instruction());
            }
        }
    }
}

/// What a loop or a case can do without, if anything.
fn narrow(instruction: &Instruction, used: &[bool]) -> Option<Kept> {
    let kept = match instruction.op {
        Op::While => {
            let mut state = used.to_vec();
            mark_parameters(&instruction.regions[0], &[true], false, &mut state);
            mark_parameters(&instruction.regions[1], &state.clone(), true, &mut state);
            Kept { operands: state.clone(), results: state }
        }
        Op::Case => {
            let mut operands = vec![false; instruction.operands.len()];
            operands[0] = true;
            instruction.regions.iter().for_each(|branch| mark_parameters(branch, used, false, &mut operands[1..]));
            Kept { operands, results: used.to_vec() }
        }
        _ => return None,
    };
    (kept.operands.contains(&false) || kept.results.contains(&false)).then_some(kept)
}

fn restrict(region: &Computation, parameters: &[bool], results: &[bool]) -> Result<Region> {
    let instructions: Vec<_> = region.instructions().iter().collect();
    prune(&instructions, parameters, &filter(region.results(), results).collect::<Values>()).map(Arc::new)
}

/// Copies a loop or a case with only what is kept. A dropped result gets a stand-in, which nothing reads.
fn copy_narrowed(builder: &mut Builder, instruction: &Instruction, kept: &Kept, map: &ValueMap) -> Result<Values> {
    let regions = match (&instruction.op, &instruction.regions[..]) {
        (Op::While, [condition, body]) => {
            vec![restrict(condition, &kept.operands, &[true])?, restrict(body, &kept.operands, &kept.results)?]
        }
        (_, branches) => {
            branches.iter().map(|branch| restrict(branch, &kept.operands[1..], &kept.results)).collect::<Result<_>>()?
        }
    };
    let operands: Values = filter(&instruction.operands, &kept.operands).map(|value| map.get(value)).collect();
    let shapes = filter(&instruction.shapes, &kept.results).collect();
    let mut values = builder.copy(&Instruction { regions, shapes, ..instruction.clone() }, &operands).into_iter();
    Ok(kept.results.iter().map(|&keep| keep.then(|| values.next()).flatten().unwrap_or(Value::new(0, 0))).collect())
}

/// The computation that has the marked parameters, and what its results and side effects need.
pub fn prune(instructions: &[&Instruction], parameters: &[bool], results: &[Value]) -> Result<Computation> {
    let mut starts = vec![0];
    for instruction in instructions {
        starts.push(starts[starts.len() - 1] + instruction.shapes.len());
    }
    let slot = |value: Value| starts[value.instruction()] + value.result();
    let mut used = vec![false; starts[instructions.len()]];
    results.iter().for_each(|&value| used[slot(value)] = true);

    // From the last instruction to the first: whether it is live, and if so whether it is narrowed.
    let mut plan: Vec<Option<Option<Kept>>> = Vec::with_capacity(instructions.len());
    for (position, instruction) in instructions.iter().enumerate().rev() {
        let own = &used[starts[position]..starts[position + 1]];
        let live = match instruction.op {
            Op::Parameter(index) => parameters[index],
            _ => own.contains(&true) || instruction.has_side_effect(),
        };
        let step = live.then(|| narrow(instruction, own));
        match &step {
            Some(Some(kept)) => {
                filter(&instruction.operands, &kept.operands).for_each(|value| used[slot(value)] = true)
            }
            Some(None) => instruction.operands.iter().for_each(|&value| used[slot(value)] = true),
            None => {}
        }
        plan.push(step);
    }

    let (mut builder, mut map) = (Builder::new(), ValueMap::default());
    for (instruction, step) in instructions.iter().zip(plan.iter().rev()) {
        let values = match step {
            Some(Some(kept)) => copy_narrowed(&mut builder, instruction, kept, &map)?,
            Some(None) => builder.copy(instruction, &map.all(&instruction.operands)),
            None => Values::new(),
        };
        map.push(&values);
    }
    builder.finish(&map.all(results))
}
