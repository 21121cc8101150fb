//! Keeps programs that are rightly slow from looking like hangs.

use std::collections::HashMap;
use std::sync::Arc;

use pjrt_cpu::ir::{Computation, Direction, Instruction, Op, Region, Value, ValueMap, Values};
use pjrt_cpu::{Builder, ElementType, Result, Shape};

/// The most turns that a shortened loop takes.
const TURNS: usize = 5;

/// Upper bounds for a program whose loops are short.
#[derive(Clone, Copy, Default)]
pub struct Work {
    instructions: f64,
    steps: f64,
    pub has_loop: bool,
}

/// An empty array counts as if its empty dimensions had size one.
fn extent(shape: &Shape) -> f64 {
    shape.dims.iter().map(|&size| size.max(1) as f64).product()
}

impl Work {
    pub fn of(computation: &Computation) -> Self {
        Self::of_region(computation, &mut HashMap::new())
    }

    fn of_region(region: &Computation, known: &mut HashMap<*const Computation, Self>) -> Self {
        if let Some(&work) = known.get(&std::ptr::from_ref(region)) {
            return work;
        }
        let mut total = Self::default();
        for instruction in region.instructions() {
            let (mut steps, repeats) = (1.0, repeats(region, instruction));
            for inner in instruction.regions.iter().map(|inner| Self::of_region(inner, known)) {
                total.instructions += inner.instructions;
                total.has_loop |= inner.has_loop;
                steps += inner.steps;
            }
            total.instructions += 1.0;
            total.steps += steps * repeats;
            total.has_loop |= instruction.op == Op::While;
        }
        known.insert(region, total);
        total
    }

    pub fn is_quick_to_compile(self) -> bool {
        self.instructions < 2e3
    }

    pub fn is_quick_to_run(self) -> bool {
        self.steps < 2e5
    }
}

/// About how often an instruction does its innermost step, or runs its regions.
fn repeats(region: &Computation, instruction: &Instruction) -> f64 {
    let operands = || instruction.operands.iter().map(|&value| region.shape(value));
    let largest = operands().chain(&instruction.shapes).map(extent).fold(1.0, f64::max);
    match &instruction.op {
        Op::While => TURNS as f64 + 1.0,
        Op::Call | Op::Case | Op::Manual(_) => 1.0,
        Op::ReduceWindow(window) | Op::SelectAndScatter(window) => {
            largest * window.iter().map(|dim| dim.size as f64).product::<f64>()
        }
        Op::Dot(_) | Op::Convolution(_) => {
            largest * operands().map(extent).fold(f64::MAX, f64::min).max(largest.sqrt())
        }
        Op::Sort(_) | Op::Fft(..) | Op::Cholesky { .. } | Op::TriangularSolve(_) | Op::CustomCall(_) => {
            largest.powf(1.5)
        }
        _ => largest,
    }
}

/// The same computation, but that each loop also counts its turns, and stops after a few.
pub fn with_short_loops(computation: &Computation) -> Result<Computation> {
    let (mut builder, mut map) = (Builder::new(), ValueMap::default());
    for instruction in computation.instructions() {
        let mut operands = map.all(&instruction.operands);
        let regions = instruction.regions.iter().map(|region| with_short_loops(region).map(Arc::new));
        let regions = regions.collect::<Result<Vec<_>>>()?;
        if instruction.op != Op::While {
            map.push(&builder.copy(&Instruction { regions, ..instruction.clone() }, &operands));
            continue;
        }
        let condition = counting(&regions[0], |builder, results, turn| {
            let limit = builder.splat_like(turn, TURNS as i64);
            let is_early = builder.compare(Direction::Lt, turn, limit);
            results[0] = builder.and(results[0], is_early);
        })?;
        let body = counting(&regions[1], |builder, results, turn| {
            let one = builder.splat_like(turn, 1);
            results.push(builder.add(turn, one));
        })?;
        operands.push(builder.splat(&Shape::scalar(ElementType::S32), 0));
        map.push(&builder.push_inferred(Op::While, &operands, vec![condition, body], &[]));
    }
    builder.finish(&map.all(computation.results()))
}

/// A region with the turn as one more parameter, and results that depend on it.
fn counting(region: &Computation, change: fn(&mut Builder, &mut Values, Value)) -> Result<Region> {
    let mut builder = Builder::new();
    let state: Values = region.parameter_shapes().map(|shape| builder.parameter(shape.clone())).collect();
    let turn = builder.parameter(Shape::scalar(ElementType::S32));
    let mut results = builder.inline(region, &state);
    change(&mut builder, &mut results, turn);
    builder.finish(&results).map(Arc::new)
}
