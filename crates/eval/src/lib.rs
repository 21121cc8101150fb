//! The reference evaluator, which gives the IR its meaning.
//!
//! It is plain and slow. It folds small constants and is the oracle of the tests, but is never how a program runs.
//!
//! - Where StableHLO leaves a result open, it does as XLA does.
//! - Floats narrower than `f32` compute in `f32`, and round after each operation.
//! - Float sums, dots and convolutions accumulate in `f64`, and round once.
//! - Complex functions follow the textbook formulas, so they are less accurate than compiled code at the extremes.
#![forbid(unsafe_code)]

mod complex;
mod control;
mod elementwise;
mod fourier;
mod index;
mod indexing;
mod integer;
mod linear;
mod movement;
mod random;
mod real;
mod reduction;

use pjrt_cpu_ir::{Computation, Error, Instruction, Literal, Op, Result, Scalar, Value, ensure};

/// The results of a computation on these arguments. A token is a literal with no bytes.
///
/// Custom calls, collectives, manual regions and `rng` have no value of their own, and give an error.
pub fn evaluate(computation: &Computation, arguments: &[Literal]) -> Result<Vec<Literal>> {
    ensure!(
        arguments.iter().map(Literal::shape).eq(computation.parameter_shapes()),
        "the computation takes {:?}, but is given {:?}",
        computation.parameter_shapes().collect::<Vec<_>>(),
        arguments.iter().map(Literal::shape).collect::<Vec<_>>()
    );
    let mut values: Vec<Vec<Literal>> = Vec::with_capacity(computation.instructions().len());
    for instruction in computation.instructions() {
        let results = match instruction.op {
            Op::Parameter(index) => vec![arguments[index].clone()],
            _ => evaluate_instruction(instruction, &look_up(&values, &instruction.operands))?,
        };
        values.push(results);
    }
    Ok(look_up(&values, computation.results()).into_iter().cloned().collect())
}

fn look_up<'a>(known: &'a [Vec<Literal>], values: &[Value]) -> Vec<&'a Literal> {
    values.iter().map(|value| &known[value.instruction()][value.result()]).collect()
}

/// The results of one verified instruction, on operands of the shapes that it was verified with.
pub fn evaluate_instruction(instruction: &Instruction, operands: &[&Literal]) -> Result<Vec<Literal>> {
    let Instruction { regions, shapes, .. } = instruction;
    let owned = || operands.iter().copied().cloned().collect::<Vec<_>>();
    match &instruction.op {
        Op::Scatter(dims) => indexing::scatter(dims, &regions[0], operands),
        Op::Reduce(axes) => reduction::reduce(axes, &regions[0], operands, shapes),
        Op::ReduceWindow(window) => reduction::reduce_window(window, &regions[0], operands, shapes),
        Op::Sort(axis) => reduction::sort(*axis, &regions[0], operands),
        Op::TopK { largest } => Ok(reduction::top_k(*largest, operands[0], shapes)),
        Op::RngBitGenerator(algorithm) => random::generate(*algorithm, operands[0], &shapes[1]),
        Op::While => control::run_while(&regions[0], &regions[1], owned()),
        Op::Case => control::run_case(regions, &owned()),
        Op::Call | Op::Fusion(_) => evaluate(&regions[0], &owned()),
        Op::RowTiles(tiles) => control::run_tiles(tiles, &regions[0], operands, shapes),
        Op::Barrier | Op::Constraint(_) | Op::ShardingGroup(_) => Ok(owned()),
        Op::Parameter(_) | Op::Rng(_) | Op::CustomCall(_) | Op::Collective(_) | Op::Manual(_) => {
            Err(no_value(instruction))
        }
        _ => Ok(vec![single_result(instruction, operands)?]),
    }
}

fn single_result(instruction: &Instruction, operands: &[&Literal]) -> Result<Literal> {
    let (shape, regions) = (instruction.shape(), &instruction.regions);
    Ok(match &instruction.op {
        Op::Constant(literal) => literal.clone(),
        Op::Iota(axis) => index::tabulate(shape, |at| Scalar::Int(at[*axis] as i128).to_bits(shape.element)),
        op if op.is_elementwise() => elementwise::apply(op, operands, shape)?,
        Op::Bitcast => elementwise::bitcast(operands[0], shape),
        Op::Map => control::map(&regions[0], operands, shape)?,
        Op::Broadcast(axes) => movement::broadcast(axes, operands[0], shape),
        Op::Reshape => operands[0].with_shape(shape.clone())?,
        Op::Transpose(permutation) => movement::transpose(permutation, operands[0], shape),
        Op::Reverse(axes) => movement::reverse(axes, operands[0]),
        Op::Slice(dims) => movement::slice(dims, operands[0], shape),
        Op::Pad(dims) => movement::pad(dims, operands[0], operands[1], shape),
        Op::Concatenate(axis) => movement::concatenate(*axis, operands, shape),
        Op::DynamicSlice => indexing::dynamic_slice(operands[0], &operands[1..], shape),
        Op::DynamicUpdateSlice => indexing::dynamic_update_slice(operands[0], operands[1], &operands[2..]),
        Op::Gather(dims) => indexing::gather(dims, operands[0], operands[1], shape),
        Op::SelectAndScatter(window) => reduction::select_and_scatter(window, regions, operands, shape)?,
        Op::Scan { axis, reverse, combine } => reduction::scan(*axis, *reverse, *combine, operands[0])?,
        Op::Dot(dims) => linear::dot(dims, operands[0], operands[1], shape),
        Op::Convolution(convolution) => linear::convolve(convolution, operands[0], operands[1], shape),
        Op::Fft(kind, lengths) => fourier::transform(*kind, lengths, operands[0], shape),
        Op::Cholesky { lower } => linear::cholesky(*lower, operands[0]),
        Op::TriangularSolve(solve) => linear::triangular_solve(*solve, operands[0], operands[1]),
        Op::AfterAll | Op::ReplicaId | Op::PartitionId => Literal::from_bits_fn(shape.clone(), |_| 0),
        _ => return Err(no_value(instruction)),
    })
}

fn no_value(instruction: &Instruction) -> Error {
    Error::unimplemented(format!("{} cannot be evaluated", instruction.describe()))
}
