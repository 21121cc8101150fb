//! Makes a failing case small, and writes it as a test file.

use pjrt_cpu_ir::{Builder, CustomCall, Literal, Module, Op, Shapes, Value, ValueMap};

use crate::oracle::{Trace, may_round};
use crate::{Case, Outcome};

/// The smallest case found for which `fails` still holds.
pub fn shrink(mut case: Case, fails: impl Fn(&Case) -> bool) -> Case {
    loop {
        let Ok(trace) = Trace::of(&case) else { return case };
        let smaller = candidates(&case, &trace).find(|other| size(other) < size(&case) && fails(other));
        match smaller {
            Some(smaller) => case = smaller,
            None => return case,
        }
    }
}

fn size(case: &Case) -> (usize, usize) {
    let operations = case.computation.instructions().iter().filter(|i| !matches!(i.op, Op::Parameter(_)));
    (operations.count(), case.computation.results().len())
}

/// Cases with one value as the only result, with one result fewer, or with one instruction turned into arguments.
fn candidates<'a>(case: &'a Case, trace: &'a Trace) -> impl Iterator<Item = Case> + 'a {
    let (instructions, results) = (case.computation.instructions(), case.computation.results());
    let operands = instructions.iter().flat_map(|instruction| &instruction.operands);
    let alone = results.iter().chain(operands).map(|&value| (vec![value], None));
    let fewer = (0..results.len()).map(|index| ([&results[..index], &results[index + 1..]].concat(), None));
    let cut = (0..instructions.len()).rev().map(|position| (results.to_vec(), Some(position)));
    alone.chain(fewer).chain(cut).filter_map(|(results, cut)| rebuild(case, trace, results, cut))
}

fn rounds(case: &Case, value: Value) -> bool {
    let instruction = case.computation.definition(value);
    instruction.operands.first().is_some_and(|&first| may_round(instruction, case.computation.shape(first).element))
}

/// Keeps only what the results need.
fn rebuild(case: &Case, trace: &Trace, mut results: Vec<Value>, cut: Option<usize>) -> Option<Case> {
    let instructions = case.computation.instructions();
    let mut live = vec![false; instructions.len()];
    results.iter().for_each(|value| live[value.instruction()] = true);
    for (position, instruction) in instructions.iter().enumerate().rev() {
        if live[position] && cut != Some(position) {
            instruction.operands.iter().for_each(|value| live[value.instruction()] = true);
        }
    }
    // The oracle must go on seeing the rounded values.
    for &value in case.computation.results() {
        if live[value.instruction()] && rounds(case, value) && !results.contains(&value) {
            results.push(value);
        }
    }
    let (mut builder, mut map, mut arguments) = (Builder::new(), ValueMap::default(), Vec::new());
    for (position, instruction) in instructions.iter().enumerate() {
        if !live[position] {
            map.push(&[]);
        } else if cut == Some(position) || matches!(instruction.op, Op::Parameter(_)) {
            arguments
                .extend((0..instruction.shapes.len()).map(|result| trace.get(Value::new(position, result)).clone()));
            map.push(&instruction.shapes.iter().map(|shape| builder.parameter(shape.clone())).collect::<Vec<_>>());
        } else {
            map.push(&builder.copy(instruction, &map.all(&instruction.operands)));
        }
    }
    Some(Case { computation: builder.finish(&map.all(&results)).ok()?, arguments })
}

/// The case as a file for `tests/programs`, with the evaluator's results as the expected ones.
pub fn test_file(case: &Case) -> Outcome<String> {
    let (trace, mut builder) = (Trace::of(case)?, Builder::new());
    let mut argument = |literal: &Literal| {
        let constant = builder.constant(literal.clone());
        builder.push(Op::Barrier, &[constant], literal.shape().clone())
    };
    let arguments: Vec<_> = case.arguments.iter().map(&mut argument).collect();
    let results = builder.inline(&case.computation, &arguments);
    let is_exact = !case.computation.results().iter().any(|&value| rounds(case, value));
    let target = if is_exact { "check.expect_identical" } else { "check.expect_close" };
    for (&actual, &value) in results.iter().zip(case.computation.results()) {
        let call = CustomCall { target: target.into(), has_side_effect: true, api_version: 1, ..Default::default() };
        let expected = builder.constant(trace.get(value).clone());
        builder.push_many(Op::CustomCall(Box::new(call)), &[actual, expected], Vec::new(), Shapes::new());
    }
    Ok(pjrt_cpu_stablehlo::write(&Module::new("case", builder.finish(&[])?))?)
}
