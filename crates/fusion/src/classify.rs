//! The one place that decides how each instruction runs: as a view, a library call, vector loops or scalar code.

use pjrt_cpu_ir::{Computation, ElementType, Instruction, Op, Shape, Value};

use pjrt_cpu_passes::cost::operation_cost;
use pjrt_cpu_passes::dot_route::{self, Route};
use pjrt_cpu_passes::forms::{REGISTER_ELEMENTS, SHORT_ROW, SHUFFLED_BYTES, SHUFFLED_ROW, library_scans};
use pjrt_cpu_target::Target;

/// A reduction of more elements than this for each result gets a loop nest of its own.
const LONG_REDUCTION: usize = 16;
/// A transpose of at most this many elements stays in cache, so strided loads serve.
const INLINE_TRANSPOSE: usize = 1024;
/// The most elements, and the most scalar instructions, of an operation that gains nothing from vector loops.
const TINY_ELEMENTS: usize = 16;
const TINY_COST: usize = 128;
/// What a loop with no constant limit is taken to repeat.
const USUAL_TRIPS: u64 = 128;

/// How an instruction can take part in a loop fusion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    /// Not at all: it is a parameter, a large constant, a library call or control flow.
    Opaque,
    /// It only changes where elements are read, or makes them up.
    Free,
    /// It computes each element with about this many instructions.
    Compute(usize),
    /// It decides the nest's loops.
    LongReduction,
    /// It joins its operands, either with a nest for each or with guarded loads.
    Concatenate,
    /// It can only end a fusion: it updates an array in place, or reads its own result.
    Root,
}

pub(crate) fn classify(computation: &Computation, instruction: &Instruction, target: Target) -> Class {
    let operand = || computation.shape(instruction.operands[0]);
    match &instruction.op {
        Op::Constant(literal) if literal.shape().count() == 1 && literal.shape().bytes() > 0 => Class::Free,
        Op::Bitcast if operand().element.bits() != instruction.shape().element.bits() => Class::Opaque,
        Op::Transpose(permutation)
            if moves_rows(instruction.shape(), permutation)
                || moves_short_rows(instruction.shape(), permutation, target) =>
        {
            Class::Opaque
        }
        Op::Iota(_) | Op::Broadcast(_) | Op::Reshape | Op::Transpose(_) | Op::Reverse(_) | Op::Slice(_) => Class::Free,
        Op::Pad(_) | Op::DynamicSlice | Op::Bitcast => Class::Free,
        Op::Concatenate(_) => Class::Concatenate,
        Op::Scan { axis, .. } if library_scans(instruction.shape(), *axis) => Class::Opaque,
        Op::DynamicUpdateSlice | Op::Scatter(_) | Op::Scan { .. } => Class::Root,
        Op::Reduce(_) if is_long_reduction(computation, instruction) => Class::LongReduction,
        Op::Dot(_) | Op::Convolution(_)
            if dot_route::kernel_route(computation, instruction, target).0 == Route::Library =>
        {
            Class::Opaque
        }
        _ => element_cost(computation, instruction, target).map_or(Class::Opaque, Class::Compute),
    }
}

/// About how many instructions one element of a result takes, for the operations that compute.
fn element_cost(computation: &Computation, instruction: &Instruction, target: Target) -> Option<usize> {
    let body = || instruction.regions[0].instructions().len() - instruction.regions[0].parameters().len();
    let operand = |k: usize| computation.shape(instruction.operands[k]);
    Some(match &instruction.op {
        op if op.is_elementwise() => {
            operation_cost(op, operand(instruction.operands.len() - 1).element, target) as usize
        }
        Op::Gather(_) => 10,
        Op::Reduce(axes) => operand(0).sizes_of(axes).iter().product::<usize>().saturating_mul(body()),
        Op::ReduceWindow(window) => window.iter().map(|dim| dim.size).product::<usize>().saturating_mul(body()),
        Op::Dot(_) | Op::Convolution(_) => dot_route::depth(computation, instruction),
        _ => return None,
    })
}

/// Whether an instruction is a reduction that gets a loop nest of its own.
pub fn is_long_reduction(computation: &Computation, instruction: &Instruction) -> bool {
    matches!(instruction.op, Op::Reduce(_))
        && computation.shape(instruction.operands[0]).count() > LONG_REDUCTION * instruction.shape().count()
}

/// Whether a transpose is large and changes the contiguous axis, so that it has to go block by block.
fn moves_rows(result: &Shape, permutation: &[usize]) -> bool {
    let real_axes = permutation.iter().zip(&result.dims).filter(|(_, size)| **size > 1);
    let (Some(read), Some(written)) = (real_axes.clone().max(), real_axes.clone().next_back()) else { return false };
    // Shuffles take apart or join short rows, if the next axis is the other side's contiguous one.
    // Generated code widens bytes first, so the library is faster on all but their shortest rows.
    let longest_split = if result.element.size() == 1 { SHORT_ROW } else { SHUFFLED_ROW };
    let is_split = *read.1 <= longest_split && real_axes.clone().filter(|&axis| axis != read).max() == Some(written);
    let is_joined = *written.1 <= SHUFFLED_ROW && real_axes.clone().nth_back(1) == Some(read);
    result.count() > INLINE_TRANSPOSE && read != written && !is_split && !is_joined
}

/// Whether a transpose is large and keeps rows too short for a vector, which the library moves as single elements.
fn moves_short_rows(result: &Shape, permutation: &[usize], target: Target) -> bool {
    let mut real_axes = permutation.iter().zip(&result.dims).filter(|(_, size)| **size > 1);
    let Some((row_axis, &row)) = real_axes.next_back() else { return false };
    let (Some(read), Some(written)) = (real_axes.clone().max(), real_axes.next_back()) else { return false };
    // A transpose that waits for memory repays a pass of its own only for the shortest rows.
    let longest_row = if result.bytes() <= target.caches.l3_tile() { SHUFFLED_BYTES } else { size_of::<u64>() };
    row_axis > read.0
        && read != written
        && row * result.element.size() <= longest_row
        && *read.1.min(written.1) > SHUFFLED_ROW
        && result.count() > row * INLINE_TRANSPOSE
}

/// About how many instructions an operation takes as scalar code, if it can be that. Control flow is left out.
pub(crate) fn scalar_cost(computation: &Computation, instruction: &Instruction, target: Target) -> Option<usize> {
    if instruction.shapes.iter().any(|shape| shape.element == ElementType::Token) {
        return None;
    }
    let count_of = |k: usize| computation.shape(instruction.operands[k]).count();
    let copied = |count: usize| if count <= REGISTER_ELEMENTS { count } else { 0 };
    match &instruction.op {
        Op::Parameter(_) | Op::Reshape | Op::Barrier => Some(0),
        Op::DynamicUpdateSlice => (count_of(1) <= REGISTER_ELEMENTS).then(|| count_of(1) + copied(count_of(0))),
        Op::Scatter(_) => {
            let updates = count_of(instruction.shapes.len() + 1);
            (updates <= REGISTER_ELEMENTS).then(|| 6 * updates + copied(count_of(0)))
        }
        _ if instruction.shapes.first()?.count() > REGISTER_ELEMENTS => None,
        Op::Constant(_) | Op::Concatenate(_) => Some(0),
        Op::DynamicSlice => Some(instruction.shape().count()),
        Op::Gather(_) => Some(2 * instruction.shape().count()),
        _ if classify(computation, instruction, target) == Class::Free => Some(0),
        _ => {
            element_cost(computation, instruction, target).map(|cost| cost.saturating_mul(instruction.shape().count()))
        }
    }
}

/// The scalar cost of an operation on so little data that it belongs in a scalar fusion with its like.
pub(crate) fn tiny_cost(computation: &Computation, instruction: &Instruction, target: Target) -> Option<usize> {
    let computes = !matches!(instruction.op, Op::Parameter(_) | Op::Barrier);
    let small = instruction.shapes.first().is_some_and(|shape| (1..=TINY_ELEMENTS).contains(&shape.count()));
    let short = !is_long_reduction(computation, instruction);
    (computes && small && short)
        .then(|| scalar_cost(computation, instruction, target))?
        .filter(|&cost| cost <= TINY_COST)
}

/// A guess at how often a loop repeats, from the integer constants of the test that ends it.
pub fn likely_trips(repeat: &Instruction) -> u64 {
    let [condition, body] = [0, 1].map(|k| &*repeat.regions[k]);
    // The test may have moved to the end of the body, and be part of a fusion there.
    let mut tester = (condition, condition.results()[0]);
    if let Op::Parameter(slot) = condition.definition(tester.1).op {
        tester = (body, body.results()[slot]);
    }
    if let Instruction { op: Op::Fusion(_), regions, .. } = tester.0.definition(tester.1) {
        tester = (&regions[0], regions[0].results()[tester.1.result()]);
    }
    let limit = |&operand: &Value| match &tester.0.definition(operand).op {
        Op::Constant(literal) if literal.shape().element.is_integer() => u32::try_from(literal.bits(0)).ok(),
        _ => None,
    };
    let limits = tester.0.definition(tester.1).operands.iter().filter_map(limit);
    limits.max().filter(|&limit| limit > 1).map_or(USUAL_TRIPS, u64::from)
}

/// The byte offset in the first operand at which an instruction's result already lies, if it is a reshape, a
/// contiguous slice or a bitcast that needs no code.
pub fn view_offset(computation: &Computation, instruction: &Instruction) -> Option<usize> {
    let operand = computation.shape(*instruction.operands.first()?);
    match &instruction.op {
        Op::Reshape => Some(0),
        Op::Bitcast => {
            let (from, to) = (operand.element, instruction.shape().element);
            (to.bits() >= 8 && to.bits() <= from.bits()).then_some(0)
        }
        Op::Slice(ranges) => {
            let dims = &instruction.shape().dims;
            let first = dims.iter().position(|&size| size > 1).unwrap_or(dims.len());
            let whole_rows = (first..dims.len()).all(|axis| {
                (ranges[axis].stride == 1 || dims[axis] == 1) && (axis == first || dims[axis] == operand.dims[axis])
            });
            let start: usize = ranges.iter().zip(operand.strides()).map(|(range, stride)| range.start * stride).sum();
            whole_rows.then_some(start * operand.element.size())
        }
        _ => None,
    }
}
