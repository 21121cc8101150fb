//! Multiplies a few complex vectors by a large matrix as one real product, which reads the matrix once and in order.

use pjrt_cpu_ir::{BinaryOp, Builder, DotDims, Shape, Value};

/// The vectors' real and imaginary parts are rows of their own, and the matrix's are columns. `matrix` is its side.
pub(super) fn multiply(
    builder: &mut Builder,
    dims: &DotDims,
    operands: &[Value],
    matrix: usize,
    result: &Shape,
) -> Value {
    let mut dims = dims.clone();
    if matrix == 0 {
        std::mem::swap(&mut dims.lhs_batch, &mut dims.rhs_batch);
        std::mem::swap(&mut dims.lhs_contracting, &mut dims.rhs_contracting);
    }
    let shape = builder.shape(operands[matrix]);
    let (columns, real) = (shape.sizes_of(&dims.rhs_free(shape)).iter().product::<usize>(), result.element.real());
    let [vectors, matrix] = [1 - matrix, matrix].map(|side| builder.bitcast(operands[side], real));
    let sums = builder.dot(vectors, matrix, dims, real);
    let sums = builder.reshape(sums, &[result.count() / columns, 2, columns, 2]);
    let [rr, ri, ir, ii] = [(0, 0), (0, 1), (1, 0), (1, 1)].map(|(of_vector, of_matrix)| {
        let rows = builder.slice_axis(sums, 1, of_vector, of_vector + 1);
        let part = builder.slice_axis(rows, 3, of_matrix, of_matrix + 1);
        builder.reshape(part, &result.dims)
    });
    let (re, im) = (builder.binary(BinaryOp::Subtract, rr, ii), builder.binary(BinaryOp::Add, ri, ir));
    builder.binary(BinaryOp::Complex, re, im)
}
