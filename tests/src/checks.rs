//! Programs that state their own results with `check.*` operations.

use pjrt_cpu_ir::{Attribute, Builder, Computation, CustomCall, Literal, Module, Op, Value, ValueMap, Values};
use pjrt_cpu_stablehlo::Options;

use crate::backend::Backend;
use crate::compare::{
    Limits, expect_each, expect_identical, expect_within, finite_or_zero, magnitude, typical_magnitude, ulps_between,
};
use crate::{Outcome, catch_panic};

/// Which constants become arguments. The backend folds none of the rest.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Lift {
    /// All outside regions, so that the compiler knows nothing.
    All,
    /// Those that stand behind an `optimization_barrier`.
    Hidden,
}

/// How closely the results must match.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Strictness {
    /// As StableHLO defines each check.
    AsStated,
    /// As for results recorded from another compiler, whose sums and functions rounded in their own way.
    Recorded,
}

/// The rounding allowed where a check names no bound, in units of epsilon.
const DEFAULT_ERROR: f64 = 16.0;

/// Runs every public function of a program that has no parameters and checks something. Returns the number of checks.
pub fn run_text(text: &str, backend: &Backend, strictness: Strictness) -> Outcome<usize> {
    catch_panic(|| {
        let mut count = 0;
        for entry in pjrt_cpu_stablehlo::function_names(text.as_bytes())? {
            let module = read(text, &entry)?;
            if module.parameters.is_empty() {
                for lift in [Lift::All, Lift::Hidden] {
                    count += run(&module.entry, lift, backend, strictness).map_err(|failure| {
                        crate::corpus::in_context(failure, &format!("@{entry}, lifting {lift:?}"))
                    })?;
                }
            }
        }
        Ok(count / 2)
    })
}

/// Reads one function, with the operations of test dialects as custom calls.
pub fn read(text: &str, entry: &str) -> Outcome<Module> {
    let options = Options {
        entry: Some(entry.to_owned()),
        foreign_dialects: vec!["check".into(), "interpreter".into()],
        ..Options::default()
    };
    Ok(pjrt_cpu_stablehlo::read_with(text.as_bytes(), &options)?)
}

fn run(entry: &Computation, lift: Lift, backend: &Backend, strictness: Strictness) -> Outcome<usize> {
    let mut program = Extraction { lift, builder: Builder::new(), arguments: Vec::new(), checks: Vec::new() };
    program.inline(entry, &[]);
    let Extraction { builder, arguments, checks, .. } = program;
    let checked: Vec<_> = checks.iter().flat_map(|(_, operands)| operands.iter().copied()).collect();
    let results = backend.run(&Module::new("checked", builder.finish(&checked)?), &arguments)?;
    let mut rest = &results[..];
    for (check, operands) in &checks {
        let operands = rest.split_off(..operands.len()).ok_or("results are missing")?;
        verify(check, operands, strictness).map_err(|failure| format!("{}: {failure}", check.target))?;
    }
    Ok(checks.len())
}

/// A program on its way to having arguments for constants and results for checks.
struct Extraction {
    lift: Lift,
    builder: Builder,
    arguments: Vec<Literal>,
    checks: Vec<(CustomCall, Values)>,
}

impl Extraction {
    fn inline(&mut self, computation: &Computation, arguments: &[Value]) -> Values {
        let mut map = ValueMap::default();
        for instruction in computation.instructions() {
            let operands = map.all(&instruction.operands);
            let hidden = operands.first().map(|&first| self.builder.definition(first).op.clone());
            let values = match (&instruction.op, hidden) {
                (Op::Parameter(index), _) => Values::from_slice(&[arguments[*index]]),
                (Op::Call, _) => self.inline(&instruction.regions[0], &operands),
                (Op::Constant(literal), _) if self.lift == Lift::All => self.argument(literal.clone()),
                (Op::Barrier, Some(Op::Constant(literal))) if operands.len() == 1 => self.argument(literal),
                (Op::CustomCall(call), _) if call.target.starts_with("check.") => {
                    self.checks.push(((**call).clone(), operands));
                    instruction.shapes.iter().map(|shape| self.builder.splat(shape, 1)).collect()
                }
                _ => self.builder.copy(instruction, &operands),
            };
            map.push(&values);
        }
        map.all(computation.results())
    }

    fn argument(&mut self, literal: Literal) -> Values {
        let parameter = self.builder.parameter(literal.shape().clone());
        self.arguments.push(literal);
        Values::from_slice(&[parameter])
    }
}

/// Applies a check to the values of its operands.
pub fn verify(check: &CustomCall, operands: &[Literal], strictness: Strictness) -> Outcome {
    let attribute = |name| match check.attribute(name) {
        Some(Attribute::Scalar(literal) | Attribute::Array(literal)) => Some(literal),
        _ => None,
    };
    let actual = operands.first().ok_or("it has no operand")?;
    let expected = operands.get(1).or(attribute("value")).ok_or("it has no expected value")?;
    let ulps = |name| attribute(name).map(|literal| literal.bits(0) as u64);
    match check.target.trim_start_matches("check.").trim_end_matches("_const") {
        "expect_identical" => expect_identical(actual, expected),
        "expect_eq" | "eq" => expect_within(actual, expected, |_, _| 0.0),
        "expect_almost_eq" if strictness == Strictness::Recorded => expect_rounded(actual, expected, 1e-3),
        "expect_almost_eq" => {
            let tolerance = attribute("tolerance").map_or(1e-4, |literal| literal.get(0).to_f64());
            expect_within(actual, expected, |_, _| tolerance)
        }
        "expect_close" => {
            let Some(most) = ulps("max_ulp_difference") else { return expect_rounded(actual, expected, 0.0) };
            let allowed = ulps("min_ulp_difference").unwrap_or(0)..=most;
            expect_each(actual, expected, |_, a, b| allowed.contains(&ulps_between(expected.shape().element, a, b)))
        }
        _ => Err("the runner does not know this check".into()),
    }
}

/// Allows for rounding relative to each element and to a typical one, and for a fixed error on top.
pub fn expect_rounded(actual: &Literal, expected: &Literal, fixed: f64) -> Outcome {
    let relative = Limits::of(expected.shape().element).map_or(0.0, |limits| DEFAULT_ERROR * limits.epsilon);
    let typical = typical_magnitude(expected);
    expect_within(actual, expected, |_, value| relative * (finite_or_zero(magnitude(value)) + typical) + fixed)
}
