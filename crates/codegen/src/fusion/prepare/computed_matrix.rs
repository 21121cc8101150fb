//! Turns the product of a vector and a matrix that is computed for it alone into a reduction, which never stores the matrix.

use pjrt_cpu_ir::{BinaryOp, Builder, Computation, Dims, DotDims, ElementType, Instruction, Op, Shape, Value};

/// A smaller matrix stays in cache, where the library's multiply-adds are faster.
const SMALLEST_MATRIX: usize = 256 << 10;

/// Whether a large value comes from an elementwise operation that nothing else needs, and that the kernels cannot do.
fn is_computed_for_one(computation: &Computation, uses: &[usize], mut value: Value) -> bool {
    let is_large = computation.shape(value).bytes() >= SMALLEST_MATRIX;
    while uses[value.instruction()] == 1 && computation.definition(value).op == Op::Reshape {
        value = computation.definition(value).operands[0];
    }
    let maker = computation.definition(value);
    is_large && uses[value.instruction()] == 1 && maker.op.is_elementwise() && !computation.is_widening_for_dots(maker)
}

/// The result of `dot`, an instruction of `computation`, if it is such a product.
pub(super) fn reduce(
    builder: &mut Builder,
    (computation, uses): (&Computation, &[usize]),
    (dot, dims): (&Instruction, &DotDims),
    operands: &[Value],
) -> Option<Value> {
    let element = dot.shape().element;
    let paired = [[&dims.lhs_batch, &dims.lhs_contracting], [&dims.rhs_batch, &dims.rhs_contracting]];
    let paired: [Dims; 2] = paired.map(|axes| axes.into_iter().flatten().copied().collect());
    let vector = (0..2).find(|&side| computation.shape(dot.operands[side]).rank() == paired[side].len())?;
    let (matrix, shape) = (1 - vector, computation.shape(dot.operands[1 - vector]));
    let is_wide = matches!(element, ElementType::F32 | ElementType::F64) && shape.element == element;
    // Only then do the axes keep their order from the vector to the matrix, and from the matrix to the result.
    let (batch, summed) = paired[matrix].split_at(dims.lhs_batch.len());
    let mut targets = Dims::from_elem(0, paired[vector].len());
    paired[vector].iter().zip(&paired[matrix]).for_each(|(&own, &theirs)| targets[own] = theirs);
    let is_in_order = targets.is_sorted() && summed.is_sorted() && shape.other_axes(summed).starts_with(batch);
    (is_wide && is_in_order && is_computed_for_one(computation, uses, dot.operands[matrix])).then_some(())?;
    let spread = builder.broadcast(operands[vector], &shape.dims, &targets);
    let products = builder.binary(BinaryOp::Multiply, operands[matrix], spread);
    let zero = builder.splat(&Shape::scalar(element), 0);
    Some(builder.reduce(BinaryOp::Add, products, zero, summed))
}
