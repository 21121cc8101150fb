//! Estimates of a program's work.

use pjrt_cpu_ir::{BinaryOp, Computation, Instruction, Op, UnaryOp, WindowDim};

/// The work of one run before fusion. As in XLA, a loop counts once and a `case` counts its dearest branch.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Cost {
    /// Arithmetic operations, of which a multiply-add is two.
    pub flops: f64,
    /// Evaluations of functions such as `exp`.
    pub transcendentals: f64,
    /// The sizes of all operands and results.
    pub bytes_accessed: f64,
}

impl Cost {
    pub(crate) fn of(computation: &Computation) -> Self {
        let costs = computation.instructions().iter().map(|instruction| Self::of_instruction(computation, instruction));
        costs.fold(Self::default(), |total, cost| total.combine(cost, |a, b| a + b))
    }

    fn of_instruction(computation: &Computation, instruction: &Instruction) -> Self {
        let regions = || instruction.regions.iter().map(|region| Self::of(region));
        let in_turn = || regions().fold(Self::default(), |total, cost| total.combine(cost, |a, b| a + b));
        match instruction.op {
            Op::Parameter(_) | Op::Constant(_) | Op::Reshape | Op::Barrier => return Self::default(),
            Op::Case => return regions().fold(Self::default(), |most, cost| most.combine(cost, f64::max)),
            Op::While | Op::Call => return in_turn(),
            _ => {}
        }
        let each = match &instruction.op {
            _ if !instruction.regions.is_empty() => in_turn(),
            op if is_transcendental(op) => Self { transcendentals: 1.0, ..Self::default() },
            _ => Self { flops: 1.0, ..Self::default() },
        };
        let steps = steps(computation, instruction);
        let shapes = instruction.operands.iter().map(|&value| computation.shape(value)).chain(&instruction.shapes);
        let bytes_accessed = shapes.map(|shape| shape.bytes() as f64).sum();
        Self { flops: each.flops * steps, transcendentals: each.transcendentals * steps, bytes_accessed }
    }

    pub(crate) fn times(self, count: usize) -> Self {
        let count = count as f64;
        self.combine(Self { flops: count, transcendentals: count, bytes_accessed: count }, |a, b| a * b)
    }

    fn combine(self, other: Self, op: fn(f64, f64) -> f64) -> Self {
        Self {
            flops: op(self.flops, other.flops),
            transcendentals: op(self.transcendentals, other.transcendentals),
            bytes_accessed: op(self.bytes_accessed, other.bytes_accessed),
        }
    }
}

/// How often the instruction applies its scalar operation or its regions.
fn steps(computation: &Computation, instruction: &Instruction) -> f64 {
    let operand = |index: usize| computation.shape(instruction.operands[index]);
    let count = |index: usize| operand(index).count() as f64;
    let last_size = |index: usize| operand(index).dims.last().map_or(1.0, |&size| size as f64);
    let window_size = |window: &[WindowDim]| window.iter().map(|dim| dim.size as f64).product::<f64>();
    let results = instruction.shapes.first().map_or(0.0, |shape| shape.count() as f64);
    match &instruction.op {
        Op::Dot(dims) => 2.0 * results * operand(0).sizes_of(&dims.lhs_contracting).iter().product::<usize>() as f64,
        Op::Convolution(conv) => 2.0 * results * count(1) / operand(1).dims[conv.kernel_output_feature].max(1) as f64,
        Op::Reduce(_) => (count(0) - results).max(0.0),
        Op::ReduceWindow(window) => results * (window_size(window) - 1.0),
        Op::SelectAndScatter(window) => count(1) * window_size(window),
        Op::Scatter(_) => count(instruction.operands.len() - 1),
        Op::Sort(axis) => results * (operand(0).dims[*axis].max(1) as f64).log2(),
        Op::Fft(_, lengths) => 5.0 * results * (lengths.iter().product::<usize>().max(1) as f64).log2(),
        Op::Cholesky { .. } => results * last_size(0) / 3.0,
        Op::TriangularSolve(_) => results * last_size(0),
        Op::TopK { .. } => count(0),
        Op::Fma => 2.0 * results,
        op if op.is_elementwise() || matches!(op, Op::Scan { .. } | Op::Map) => results,
        _ => 0.0,
    }
}

fn is_transcendental(op: &Op) -> bool {
    use UnaryOp::{Abs, Ceil, CountLeadingZeros, Floor, Imag, IsFinite, Negate, Not, Popcnt, Real, Sign};
    match op {
        Op::Unary(Abs | Negate | Sign | Not | Popcnt | CountLeadingZeros | Floor | Ceil | IsFinite | Real | Imag) => {
            false
        }
        Op::Unary(op) => !matches!(op, UnaryOp::RoundAway | UnaryOp::RoundEven),
        Op::Binary(op) => matches!(op, BinaryOp::Power | BinaryOp::Atan2),
        _ => false,
    }
}
