//! How long work takes, and how to split it over threads.

use pjrt_cpu_ir::{Computation, Instruction, Op};

/// The least work that is worth a task of its own, in cycles.
const TASK_CYCLES: u64 = 16_000;
/// More tasks than threads let the others make up for one that starts late or is slowed down.
const TASKS_PER_THREAD: usize = 8;
/// What a loop is taken to repeat.
pub(super) const USUAL_ITERATIONS: u64 = 16;
const COPIED_BYTES_PER_CYCLE: u64 = 16;
const PRODUCTS_PER_CYCLE: u64 = 16;

/// How many of `items` make one task, a multiple of `alignment` unless it is all of them. Never zero.
pub(super) fn task_size(items: usize, alignment: usize, cycles: u64, threads: usize) -> usize {
    let worthwhile = usize::try_from(cycles / TASK_CYCLES).unwrap_or(usize::MAX).min(threads * TASKS_PER_THREAD);
    let tasks = if worthwhile > threads { worthwhile - worthwhile % threads } else { worthwhile };
    if threads == 1 || tasks < 2 { items } else { items.div_ceil(tasks).next_multiple_of(alignment.max(1)) }.max(1)
}

pub(super) fn copy_cycles(bytes: usize) -> u64 {
    bytes as u64 / COPIED_BYTES_PER_CYCLE
}

/// A low guess for a library call.
pub(super) fn library_cycles(computation: &Computation, instruction: &Instruction) -> u64 {
    if let (Op::Fusion(_), [region]) = (&instruction.op, &instruction.regions[..]) {
        let dots = region.instructions().iter().filter(|inner| matches!(inner.op, Op::Dot(_)));
        return dots.map(|dot| library_cycles(region, dot)).sum();
    }
    let operand = |index: usize| computation.shape(instruction.operands[index]);
    let products =
        |depth: usize| (instruction.shape().count() as u64).saturating_mul(depth as u64) / PRODUCTS_PER_CYCLE;
    let arithmetic = match &instruction.op {
        Op::Dot(dims) => products(operand(0).sizes_of(&dims.lhs_contracting).iter().product()),
        Op::Convolution(convolution) => {
            products(operand(1).count() / operand(1).dims[convolution.kernel_output_feature].max(1))
        }
        _ => 0,
    };
    let elements = (0..instruction.operands.len()).map(|index| operand(index).count() as u64);
    elements.fold(arithmetic, u64::saturating_add)
}
