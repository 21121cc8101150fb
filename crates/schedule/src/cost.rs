//! How long thunks take.

use std::ops::Add;

use pjrt_cpu_ir::{Computation, Instruction, Op};
use pjrt_cpu_passes::dot_route;
use pjrt_cpu_target::Target;

use crate::thunk::Thunk;

/// What taking any thunk costs, and what a routine adds by checking its slices and finding its working memory.
const THUNK_CYCLES: u64 = 20;
const ROUTINE_CYCLES: u64 = 300;
/// A factorization keeps a thread busy for each so many columns.
const COLUMNS_PER_THREAD: usize = 64;

/// A rough count of cycles.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Estimate {
    /// On one thread.
    pub work: u64,
    /// On the target's threads, if it has them to itself.
    pub span: u64,
}

impl Estimate {
    /// For one thunk whose work is cut into so many tasks.
    pub(crate) fn in_tasks(cycles: u64, tasks: usize, target: Target) -> Self {
        let work = cycles.saturating_add(THUNK_CYCLES);
        match tasks.min(target.threads) {
            0 | 1 => Self { work, span: work },
            threads => Self { work, span: work / threads as u64 + target.job_cycles() },
        }
    }

    /// For thunks that run in turn.
    pub fn of(thunks: &[Thunk]) -> Self {
        thunks.iter().map(|thunk| thunk.estimate).fold(Self::default(), Self::add)
    }

    pub(crate) fn times(self, count: u64) -> Self {
        Self { work: self.work.saturating_mul(count), span: self.span.saturating_mul(count) }
    }
}

impl Add for Estimate {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { work: self.work.saturating_add(other.work), span: self.span.saturating_add(other.span) }
    }
}

/// A guess for a library call.
pub(crate) fn library(computation: &Computation, instruction: &Instruction, target: Target) -> Estimate {
    if let (Op::Fusion(_), [region]) = (&instruction.op, &instruction.regions[..]) {
        let dots = region.instructions().iter().filter(|inner| matches!(inner.op, Op::Dot(_) | Op::Convolution(_)));
        return dots.map(|dot| library(region, dot, target)).fold(Estimate::default(), Estimate::add);
    }
    let shapes = || instruction.operands.iter().map(|&operand| computation.shape(operand));
    let elements = shapes().map(|shape| shape.count() as u64).fold(0, u64::saturating_add);
    let bytes = shapes().chain(&instruction.shapes).map(|shape| shape.bytes()).fold(0, usize::saturating_add);
    let (dims, element) = shapes().next().map_or((&[][..], None), |first| (&first.dims[..], Some(first.element)));
    // A product of wider or of complex numbers is several of single precision.
    let weight = element.map_or(1, |own| own.size().div_ceil(4) as u64 * if own.is_complex() { 2 } else { 1 });
    let passes = |len: usize| u64::from(len.max(2).ilog2());

    let factorization = |steps: u64| {
        let (batch, matrix) = dims.split_at(dims.len().saturating_sub(2));
        let order = matrix.iter().copied().min().unwrap_or(1);
        // The last operand is the matrix, or the right-hand side of a solve.
        let solved = shapes().map(|shape| shape.count() as u64).next_back().unwrap_or(0);
        let products = solved.saturating_mul(order as u64 * weight * steps);
        let width = batch.iter().product::<usize>().max(order / COLUMNS_PER_THREAD);
        (target.product_cycles(products).saturating_add(elements.saturating_mul(2 * steps)), width)
    };
    let (cycles, width) = match &instruction.op {
        Op::Dot(_) | Op::Convolution(_) => {
            let products = instruction.shape().count().saturating_mul(dot_route::depth(computation, instruction));
            (target.product_cycles((products as u64).saturating_mul(weight)), usize::MAX)
        }
        Op::Sort(axis) => (elements.saturating_mul(passes(dims[*axis])), usize::MAX),
        Op::Fft(_, lengths) => (elements.saturating_mul(passes(lengths.iter().product())) / 2, usize::MAX),
        Op::Cholesky { .. } | Op::TriangularSolve(_) => factorization(1),
        Op::CustomCall(call) => match call.lapack_routine() {
            Some((_, "potrf" | "getrf" | "trsm" | "gtsv")) => factorization(1),
            Some((_, "geqrf" | "orgqr" | "ungqr")) => factorization(3),
            Some(_) => factorization(30),
            None => (elements, 1),
        },
        _ => (elements / 2, usize::MAX),
    };
    let cycles = cycles.saturating_add(target.copy_cycles(bytes) / 2).saturating_add(ROUTINE_CYCLES);
    Estimate::in_tasks(cycles, target.task_count(cycles / 2).min(width), target)
}
