//! Bodies that generated code cannot run on scalars. They go into ordinary loops, which take one element at a time.

use pjrt_cpu_ir::{BinaryOp, Builder, Computation, Instruction, Op, Result, Shape, Value, Values};

use crate::rewriter::Rewriter;

/// The most elements of an array that is computed in the body of a reduction, a scatter or a sort.
pub const BODY_ELEMENTS: usize = 4096;

/// Whether a body calls a library, or computes an array that is too large for registers and the stack.
pub(super) fn is_heavy(body: &Computation) -> bool {
    body.instructions().iter().any(|node| match node.op {
        Op::Sort(_)
        | Op::TopK { .. }
        | Op::Fft(..)
        | Op::Cholesky { .. }
        | Op::TriangularSolve(_)
        | Op::CustomCall(_) => true,
        Op::Parameter(_) | Op::Constant(_) | Op::Reshape | Op::Barrier => false,
        Op::While | Op::Case => node.regions.iter().any(|region| is_heavy(region)),
        _ => node.shapes.iter().any(|shape| shape.count() > BODY_ELEMENTS),
    })
}

fn element_at(builder: &mut Builder, line: Value, index: Value) -> Value {
    let part = builder.dynamic_slice(line, &[index], &[1]);
    builder.reshape(part, &[])
}

impl Rewriter {
    /// A `map`, or a `reduce` over these axes, which folds its elements in their order.
    pub(super) fn in_a_loop(&mut self, node: &Instruction, reduced: Option<&[usize]>) -> Result<Values> {
        let mut builder = Builder::new();
        let operands: Values = node.operands.iter().map(|&own| builder.parameter(self.shape(own).clone())).collect();
        let (inputs, initials) = operands.split_at(if reduced.is_some() { operands.len() / 2 } else { operands.len() });
        let (shape, axes) = (builder.shape(inputs[0]).clone(), reduced.unwrap_or_default());
        let (order, terms) = ([&shape.other_axes(axes), axes].concat(), shape.sizes_of(axes).iter().product());
        let mut state = Values::new();
        for (index, result) in node.shapes.iter().enumerate() {
            let start =
                initials.get(index).copied().unwrap_or_else(|| builder.splat(&Shape::scalar(result.element), 0));
            state.push(builder.broadcast(start, &[result.count()], &[]));
        }
        for &input in inputs {
            let ordered = builder.transpose(input, &order);
            state.push(builder.reshape(ordered, &[shape.count()]));
        }
        let range = [builder.index(0), builder.index(shape.count())];
        let lines = builder.repeat(range, 1, &state, |builder, index, state| {
            let ((results, inputs), terms) = (state.split_at(node.shapes.len()), builder.index(terms));
            let place = builder.binary(BinaryOp::Divide, index, terms);
            let read =
                results[..initials.len()].iter().map(|&own| (own, place)).chain(inputs.iter().map(|&own| (own, index)));
            let arguments: Values = read.map(|(line, at)| element_at(builder, line, at)).collect();
            let mut next = Values::from_slice(state);
            for (line, element) in next.iter_mut().zip(builder.inline(&node.regions[0], &arguments)) {
                let update = builder.reshape(element, &[1]);
                *line = builder.dynamic_update_slice(*line, update, &[place]);
            }
            Ok(next)
        })?;
        let results: Values =
            lines.iter().zip(&node.shapes).map(|(&line, own)| builder.reshape(line, &own.dims)).collect();
        self.inline(&builder.finish(&results)?, &node.operands)
    }
}
