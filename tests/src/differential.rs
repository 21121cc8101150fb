//! Comparing the compiled code, the reference evaluator and upstream's plugin.

use pjrt_cpu::Pass;
use pjrt_cpu_eval::evaluate_instruction;
use pjrt_cpu_ir::{BinaryOp, Builder, ElementType, Instruction, Literal, Module, Op, Scalar, UnaryOp, Value};
use pjrt_loader::Program;

use crate::backend::Backend;
use crate::compare::{Limits, expect_identical, parts};
use crate::oracle::{Trace, judge};
use crate::shrink::{shrink, test_file};
use crate::{Case, Outcome, catch_panic, memory, random, replicas, upstream};

/// Checks a case, written as text and read back, on these instruction sets and on 1, 2, 7 and 64 threads. The run on
/// two threads donates its arguments.
fn against_evaluator(case: &Case, instruction_sets: &[[Backend; 3]]) -> Outcome {
    catch_panic(|| {
        let text = pjrt_cpu_stablehlo::write(&Module::new("case", case.computation.clone()))?;
        let module = pjrt_cpu_stablehlo::read_text(&text)?;
        let mut judged = Vec::new();
        for [alone, donating, crowded] in instruction_sets {
            let blame = |backend: &Backend, failure| format!("{failure} ({backend})");
            let results = alone.run(&module, &case.arguments).map_err(|failure| blame(alone, failure))?;
            if results.len() != case.computation.results().len() {
                return Err(format!("there are {} results", results.len()).into());
            }
            if results != judged {
                Trace::judging(case, &results).map_err(|failure| blame(alone, failure))?;
            }
            let expect_same = |backend: &Backend, again: Outcome<Vec<Literal>>| {
                let compare =
                    |again: Vec<Literal>| again.iter().zip(&results).try_for_each(|(a, b)| expect_identical(a, b));
                again
                    .and_then(compare)
                    .map_err(|failure| blame(backend, format!("unlike on one thread: {failure}").into()))
            };
            expect_same(donating, donating.run_donating(&module, &case.arguments))?;
            expect_same(crowded, crowded.run(&module, &case.arguments))?;
            alone.on_many_threads().map(|many| expect_same(many, many.run(&module, &case.arguments))).transpose()?;
            judged = results;
        }
        Ok(())
    })
}

/// How much less accurate than the contract upstream's functions may be.
const UPSTREAM_SLACK: f64 = 16.0;

/// Checks that the evaluator gives each operation of a case the meaning that upstream's plugin gives it.
///
/// Upstream contracts and rewrites chains of arithmetic, so each operation gets arguments of its own. Returns the
/// number of operations compared.
pub fn evaluator_against_upstream(case: &Case) -> Outcome<usize> {
    let trace = Trace::of(case)?;
    let (mut builder, mut results, mut steps) = (Builder::new(), Vec::<Value>::new(), Vec::new());
    for instruction in case.computation.instructions() {
        let operands = trace.operands(instruction);
        if upstream_can_vouch_for(instruction, &operands) {
            let operands: Vec<_> = operands.into_iter().map(|operand| tamed(instruction, operand)).collect();
            let parameters: Vec<_> =
                operands.iter().map(|operand| builder.parameter(operand.shape().clone())).collect();
            results.extend(builder.copy(instruction, &parameters));
            steps.push((instruction, operands));
        }
    }
    if steps.is_empty() {
        return Ok(0);
    }
    let text = pjrt_cpu_stablehlo::write(&Module::new("operations", builder.finish(&results)?))?;
    let arguments: Vec<_> = steps.iter().flat_map(|(_, operands)| operands.iter().cloned()).collect();
    let mut results = upstream::run(upstream::upstream(), Program::Mlir(text.as_bytes()), &arguments)?.into_iter();
    for (instruction, operands) in &steps {
        let operands: Vec<_> = operands.iter().collect();
        for (expected, actual) in evaluate_instruction(instruction, &operands)?.iter().zip(&mut results) {
            // Upstream flushes subnormal results, and does not order the two zeros.
            let flushed = Limits::of(expected.shape().element).map_or(0.0, |limits| limits.smallest_normal);
            let is_alike = |at: usize| {
                let mut pairs = parts(actual.get(at)).into_iter().zip(parts(expected.get(at)));
                flushed > 0.0 && pairs.all(|(a, b)| a == b || (a - b).abs() <= flushed)
            };
            let bits = |at: usize| if is_alike(at) { expected.bits(at) } else { actual.bits(at) };
            let actual = Literal::from_bits_fn(actual.shape().clone(), bits);
            judge(instruction, &operands, &actual, expected, UPSTREAM_SLACK)
                .map_err(|failure| format!("upstream's {failure}, from {operands:?}"))?;
        }
    }
    Ok(steps.len())
}

fn upstream_can_vouch_for(instruction: &Instruction, operands: &[&Literal]) -> bool {
    let mut shapes = operands.iter().map(|operand| operand.shape()).chain(&instruction.shapes);
    let has_usual_types = shapes.all(|shape| shape.element.bits() >= 16 || is_plain_byte(shape.element));
    has_usual_types
        && match instruction.op {
            Op::Parameter(_) | Op::Constant(_) => false,
            // Their bodies are chains.
            Op::While | Op::Case | Op::Map => false,
            // These are newer than that plugin.
            Op::Fma | Op::Unary(UnaryOp::Exp2 | UnaryOp::Log2) | Op::Binary(BinaryOp::MulHi) => false,
            Op::Unary(UnaryOp::Cbrt) => !instruction.shape().element.is_complex(),
            // It drops the initial value of a fold of one element, taking that for the identity.
            Op::Reduce(_) => operands[0].shape().count() != instruction.shape().count(),
            _ => true,
        }
}

fn is_plain_byte(element: ElementType) -> bool {
    matches!(element, ElementType::Pred | ElementType::S8 | ElementType::U8)
}

/// An operand without the values on which the contract differs from upstream on purpose.
fn tamed(instruction: &Instruction, operand: &Literal) -> Literal {
    let Some(limits) = Limits::of(operand.shape().element) else { return operand.clone() };
    let orders = matches!(instruction.op, Op::Clamp | Op::Binary(BinaryOp::Maximum | BinaryOp::Minimum));
    let loses_nan = orders || !instruction.regions.is_empty();
    let tame =
        |x: f64| if (x != 0.0 && x.abs() < limits.smallest_normal) || (loses_nan && x.is_nan()) { 1.0 } else { x };
    Literal::from_fn(operand.shape().clone(), |at| {
        let [real, imaginary] = parts(operand.get(at)).map(tame);
        Scalar::Complex(real, imaginary)
    })
}

/// Checks the programs of a seed: the values of a small one, the memory of a large one, and for one seed in four the
/// values of one for several replicas.
pub fn check_seed(seed: u64) -> Outcome {
    check_case(random::generate(seed))?;
    memory::expect_bounded(&random::generate_large(seed))?;
    if seed % 4 == 1 { replicas::against_evaluator(&random::generate_replicated(seed)) } else { Ok(()) }
}

/// Checks the small program of a seed against the evaluator once for each optional pass, with that pass disabled.
pub fn check_without_each_pass(seed: u64) -> Outcome {
    let (case, mut judged) = (random::generate(seed), Vec::new());
    let module = Module::new("case", case.computation.clone());
    for backend in Pass::ALL.iter().filter(|pass| pass.is_optional()).map(|&pass| Backend::without(pass)) {
        let mut check = || {
            let results = backend.run(&module, &case.arguments)?;
            if !judged.contains(&results) {
                Trace::judging(&case, &results)?;
                judged.push(results);
            }
            Ok(())
        };
        catch_panic(&mut check).map_err(|failure| format!("{failure} ({backend})"))?;
    }
    Ok(())
}

/// Checks a case against the evaluator, on every instruction set and on 1 to 64 threads. A failure is shrunk, and ends
/// with a ready test file.
fn check_case(case: Case) -> Outcome {
    let all = Backend::by_instruction_set();
    let Err(first) = against_evaluator(&case, all) else { return Ok(()) };
    let Some(failing) = all.chunks(1).find(|one| against_evaluator(&case, one).is_err()) else {
        return Err(format!("only now and then: {first}").into());
    };
    let small = shrink(case, |case| against_evaluator(case, failing).is_err());
    let failure = against_evaluator(&small, failing).err().unwrap_or(first);
    let file = catch_panic(|| test_file(&small)).unwrap_or_else(|_| small.computation.to_string());
    Err(format!("{failure}\n{file}").into())
}
