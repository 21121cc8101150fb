//! The one place that decides how each dot runs, and says why. The simplifier, the rewrites that prepare for fusion and
//! fusion itself all ask here.

use pjrt_cpu_ir::{
    BinaryOp, Computation, Convolution, Dims, DotDims, ElementType, Instruction, Op, Shape, UnaryOp, Value,
};
use pjrt_cpu_target::Target;

use crate::forms::{SHORT_ROW, SHUFFLED_BYTES};
use crate::prepare::Ragged;

/// A product with at most this many multiplications is cheaper than a library call.
const INLINE_PRODUCTS: usize = 64;
/// The same for a shallow product of matrices that makes good vector code, and for that of a matrix and a vector.
const INLINE_VECTOR_PRODUCTS: usize = 1024;
const INLINE_MATRIX_ELEMENTS: usize = 8192;
const INLINE_DEPTH: usize = 16;
/// The largest operand of an inner product that is transposed to match the other. The library is slower, but needs no copy.
const MOST_TRANSPOSED_BYTES: usize = 24 << 20;
/// A symmetric product with fewer rows or a shorter sum gains too little to go without the views of other dots.
const FEWEST_MIRRORED_ROWS: usize = 128;
const SHORTEST_MIRRORED_SUM: usize = 128;
/// If an element is in more products, it pays to make it `bf16`, for pairs of those multiply twice as fast.
const MOST_BF16_USES: usize = 16;
/// More complex vectors repay the library's turned copy of the matrix.
const FEW_COMPLEX_VECTORS: usize = 64;
/// The most taps that generated code unrolls.
const MOST_DEPTHWISE_TAPS: usize = 9;

/// How a dot or a convolution runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// As elementwise products, and a reduction if there is a sum.
    Elementwise,
    /// As a reduction that never stores this operand, a matrix.
    Reduction(usize),
    /// As a call that computes one triangle, and copies the other.
    Mirrored,
    /// As dots of the rows that each group's mask leaves.
    Ragged,
    /// As a real product of the parts of a few complex vectors and of this operand, a matrix.
    Parts(usize),
    /// As part of a fusion.
    Generated,
    /// As a call of a tuned routine.
    Library,
}

/// A route and the reason for it.
pub type Decision = (Route, &'static str);

impl std::fmt::Display for Route {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Elementwise => "elementwise work",
            Self::Reduction(_) => "a reduction",
            Self::Mirrored => "a library call for one triangle",
            Self::Ragged => "library calls for the rows of each group",
            Self::Parts(_) => "a library call on real and imaginary parts",
            Self::Generated => "generated code",
            Self::Library => "a library call",
        })
    }
}

/// The route of a dot or a convolution. `uses` has the use counts of its computation.
pub fn route(computation: &Computation, uses: &[usize], product: &Instruction, target: Target) -> Decision {
    let Op::Dot(dims) = &product.op else { return kernel_route(computation, product, target) };
    let [lhs, rhs] = [0, 1].map(|k| computation.shape(product.operands[k]));
    (elementwise_route(dims, rhs, product.shape()))
        .or_else(|| reduction_route(computation, uses, product, dims, target))
        .or_else(|| Ragged::of(computation, product, dims).map(|_| (Route::Ragged, "a mask puts its rows in groups")))
        .or_else(|| mirrored_route(computation, product, dims, target))
        .or_else(|| parts_route(dims, [lhs, rhs], product.shape()))
        .unwrap_or_else(|| kernel_route(computation, product, target))
}

/// Outer and inner products fuse with their neighbours.
pub(crate) fn elementwise_route(dims: &DotDims, rhs: &Shape, result: &Shape) -> Option<Decision> {
    if dims.lhs_contracting.is_empty() {
        return Some((Route::Elementwise, "it has no sum"));
    }
    // A narrow float would be rounded after each product, which a dot does not do.
    let is_exact = result.element.is_integer() || result.element.real().bits() >= 32;
    let is_aligned = (&dims.lhs_batch, &dims.lhs_contracting) == (&dims.rhs_batch, &dims.rhs_contracting);
    let is_cheap = is_aligned || rhs.with_element(result.element).bytes() <= MOST_TRANSPOSED_BYTES;
    let is_inner = result.rank() == dims.lhs_batch.len();
    (is_inner && is_exact && is_cheap).then_some((Route::Elementwise, "each element is in one product only"))
}

/// For each axis of a vector, the axis of the matrix that it is paired with.
pub(crate) fn paired_axes(dims: &DotDims, matrix: usize) -> Dims {
    let sides = [[&dims.lhs_batch, &dims.lhs_contracting], [&dims.rhs_batch, &dims.rhs_contracting]];
    let [own, theirs]: [Dims; 2] = [1 - matrix, matrix].map(|k| sides[k].into_iter().flatten().copied().collect());
    let mut targets = Dims::from_elem(0, own.len());
    own.iter().zip(theirs).for_each(|(&own, theirs)| targets[own] = theirs);
    targets
}

fn reduction_route(
    computation: &Computation,
    uses: &[usize],
    dot: &Instruction,
    dims: &DotDims,
    target: Target,
) -> Option<Decision> {
    let paired = dims.lhs_batch.len() + dims.lhs_contracting.len();
    let matrix = 1 - (0..2).find(|&side| computation.shape(dot.operands[side]).rank() == paired)?;
    let (shape, element) = (computation.shape(dot.operands[matrix]), dot.shape().element);
    let (batch, summed) = [(&dims.lhs_batch, &dims.lhs_contracting), (&dims.rhs_batch, &dims.rhs_contracting)][matrix];
    let is_wide = matches!(element, ElementType::F32 | ElementType::F64) && shape.element == element;
    // Only then do the axes keep their order from the vector to the matrix, and from the matrix to the result.
    let is_in_order =
        paired_axes(dims, matrix).is_sorted() && summed.is_sorted() && shape.other_axes(summed).starts_with(batch);
    // A matrix that stays in cache is better left to the library's multiply-adds.
    let is_large = shape.bytes() >= target.caches.l2_tile();
    (is_wide && is_in_order && is_large && is_computed_for_one(computation, uses, dot.operands[matrix]))
        .then_some((Route::Reduction(matrix), "its large matrix is computed for it alone, and need not be stored"))
}

/// Whether a value comes from an elementwise operation that nothing else needs, and that the library cannot do.
fn is_computed_for_one(computation: &Computation, uses: &[usize], mut value: Value) -> bool {
    while uses[value.instruction()] == 1 && computation.definition(value).op == Op::Reshape {
        value = computation.definition(value).operands[0];
    }
    let maker = computation.definition(value);
    uses[value.instruction()] == 1 && maker.op.is_elementwise() && !is_widening(computation, maker)
}

/// The array that is both factors of a dot, one of them perhaps conjugated.
pub fn sole_factor(computation: &Computation, dot: &Instruction) -> Option<Value> {
    let (Op::Dot(_), &[lhs, rhs]) = (&dot.op, &dot.operands[..]) else { return None };
    let inside = |value: Value, op: Op, k: usize| {
        Some(computation.definition(value)).filter(|own| own.op == op).map(|own| own.operands[k])
    };
    let conjugated = |value: Value| {
        let [re, im] = [0, 1].map(|k| inside(value, Op::Binary(BinaryOp::Complex), k));
        let whole = inside(inside(im?, Op::Unary(UnaryOp::Negate), 0)?, Op::Unary(UnaryOp::Imag), 0)?;
        inside(re?, Op::Unary(UnaryOp::Real), 0).filter(|&own| own == whole)
    };
    [(lhs, rhs), (rhs, lhs)]
        .into_iter()
        .find(|&(own, other)| own == other || conjugated(other) == Some(own))
        .map(|own| own.0)
}

fn mirrored_route(computation: &Computation, dot: &Instruction, dims: &DotDims, target: Target) -> Option<Decision> {
    let matrix = computation.shape(sole_factor(computation, dot)?);
    let &[axis] = &dims.lhs_free(matrix)[..] else { return None };
    let is_symmetric = (&dims.lhs_batch, &dims.lhs_contracting) == (&dims.rhs_batch, &dims.rhs_contracting);
    let is_large = depth(computation, dot) >= SHORTEST_MIRRORED_SUM && matrix.dims[axis] >= FEWEST_MIRRORED_ROWS;
    (is_symmetric && is_large && kernel_route(computation, dot, target).0 == Route::Library)
        .then_some((Route::Mirrored, "it multiplies a large matrix by its own transpose"))
}

fn parts_route(dims: &DotDims, operands: [&Shape; 2], result: &Shape) -> Option<Decision> {
    let free = [dims.lhs_free(operands[0]), dims.rhs_free(operands[1])];
    let matrix = usize::from(!free[1].is_empty());
    let count = |side: usize, axes: &[usize]| operands[side].sizes_of(axes).iter().product::<usize>();
    let (shape, vectors) = (operands[matrix], count(1 - matrix, &free[1 - matrix]));
    let has_long_rows = free[matrix].last().is_some_and(|&axis| axis + 1 == shape.rank() && shape.dims[axis] >= 16);
    // The real sums then take a small part of the matrix's memory.
    let is_deep = (1..=FEW_COMPLEX_VECTORS).contains(&vectors) && count(1, &dims.rhs_contracting) >= 16 * vectors;
    let is_complex = result.element.is_complex() && operands.iter().all(|own| own.element == result.element);
    (is_complex && has_long_rows && is_deep && shape.count() >= INLINE_MATRIX_ELEMENTS)
        .then_some((Route::Parts(matrix), "a few complex vectors meet the rows of a large matrix"))
}

/// Whether each feature of a convolution has a few taps of its own, and the features can fill the lanes.
fn is_depthwise(convolution: &Convolution, [input, kernel, result]: [&Shape; 3]) -> bool {
    let features = convolution.feature_groups;
    let axes = [convolution.input_feature, convolution.kernel_output_feature, convolution.output_feature];
    let is_last = |(shape, axis): (&Shape, usize)| shape.dims[axis] == features && shape.strides()[axis] == 1;
    matches!(input.element, ElementType::F32 | ElementType::F64)
        && features >= 16
        && [input, kernel, result].into_iter().zip(axes).all(is_last)
        && kernel.count() <= MOST_DEPTHWISE_TAPS * features
        && convolution.window.iter().all(|dim| dim.base_dilation == 1)
}

/// The multiplications for each element of the result.
pub fn depth(computation: &Computation, product: &Instruction) -> usize {
    let rhs = computation.shape(product.operands[1]);
    match &product.op {
        Op::Dot(dims) => rhs.sizes_of(&dims.rhs_contracting).iter().product(),
        Op::Convolution(convolution) => rhs.count() / rhs.dims[convolution.kernel_output_feature].max(1),
        _ => 0,
    }
}

/// The route of a product that stays one: [`Route::Generated`] or [`Route::Library`].
pub fn kernel_route(computation: &Computation, product: &Instruction, target: Target) -> Decision {
    use ElementType::{BF16, C64, C128, F16, F32, F64, S32, U32};
    let ([lhs, rhs], result) = ([0, 1].map(|k| computation.shape(product.operands[k])), product.shape());
    let is_plain =
        lhs.element == result.element && matches!(lhs.element, F16 | BF16 | F32 | F64 | C64 | C128 | S32 | U32);
    if lhs.element != rhs.element || !(is_plain || library_widens(lhs.element, result.element)) {
        return (Route::Generated, "the library has no routine for its types");
    }
    let products = depth(computation, product).saturating_mul(result.count());
    let limit = match &product.op {
        Op::Dot(dims) if matches!(rhs.element, F32 | F64) => {
            if is_shallow(dims, lhs, rhs) {
                return (Route::Generated, "its sums are so short that loads and stores take all its time");
            }
            vector_code_limit(dims, lhs, rhs, result)
        }
        // Cranelift's code is slower than the library's.
        Op::Convolution(convolution) if target.vector_bytes() > 16 && is_depthwise(convolution, [lhs, rhs, result]) => {
            return (Route::Generated, "it is depthwise, so loads and stores take all its time");
        }
        _ => INLINE_PRODUCTS,
    };
    match products <= limit {
        true => (Route::Generated, "it has too few products to repay a call"),
        false => (Route::Library, "it has products enough to repay a call"),
    }
}

/// The operand and its axis along which the rows of the result run.
fn row_axis<'a>(dims: &DotDims, lhs: &'a Shape, rhs: &'a Shape) -> Option<(&'a Shape, usize)> {
    let last_free = |shape: &'a Shape, free: Dims| free.last().map(|&axis| (shape, axis));
    last_free(rhs, dims.rhs_free(rhs)).or_else(|| last_free(lhs, dims.lhs_free(lhs)))
}

/// Whether a dot takes as long as its loads and stores, which a fusion with its neighbours may not even need.
fn is_shallow(dims: &DotDims, lhs: &Shape, rhs: &Shape) -> bool {
    let depth: usize = rhs.sizes_of(&dims.rhs_contracting).iter().product();
    let has_short_rows = rhs.sizes_of(&dims.rhs_free(rhs)).iter().product::<usize>() <= SHORT_ROW;
    let rows_fill_lanes = row_axis(dims, lhs, rhs).is_some_and(|(matrix, axis)| fills_lanes(matrix, axis));
    let columns_fill_lanes = dims.lhs_free(lhs).last().is_some_and(|&axis| fills_lanes(lhs, axis));
    depth <= SHORT_ROW && rows_fill_lanes || depth <= 2 * SHORT_ROW && has_short_rows && columns_fill_lanes
}

/// Whether an axis is long enough for the widest vector, and has its elements near enough for shuffles.
fn fills_lanes(shape: &Shape, axis: usize) -> bool {
    shape.dims[axis] >= 16 && shape.strides()[axis] <= SHUFFLED_BYTES / shape.element.size()
}

/// The most products of a dot that is faster as code of its own. That is good vector code if the lanes run along the rows
/// of the result and of one operand, and the sums are short or many enough to overlap one another.
fn vector_code_limit(dims: &DotDims, lhs: &Shape, rhs: &Shape, result: &Shape) -> usize {
    let Some((matrix, axis)) = row_axis(dims, lhs, rhs) else { return INLINE_PRODUCTS };
    let (columns, depth) = (matrix.dims[axis], rhs.sizes_of(&dims.rhs_contracting).iter().product::<usize>());
    if axis + 1 != matrix.rank() || columns < 3 {
        INLINE_PRODUCTS
    } else if result.count() == columns && (depth <= INLINE_DEPTH || columns >= 32) {
        INLINE_MATRIX_ELEMENTS
    } else if depth <= INLINE_DEPTH {
        INLINE_VECTOR_PRODUCTS
    } else {
        INLINE_PRODUCTS
    }
}

/// Whether the library reads two operands of type `from` and gives `to`.
pub(crate) fn library_widens(from: ElementType, to: ElementType) -> bool {
    use ElementType::{BF16, F16, F32, S8, S32, U8};
    matches!((from, to), (BF16 | F16, F32) | (S8 | U8, S32))
}

/// Whether an instruction is a widening of one operand that the library can do as it reads.
pub fn is_widening(computation: &Computation, instruction: &Instruction) -> bool {
    use ElementType::{BF16, F16, F32, S8};
    instruction.op == Op::Convert
        && matches!(
            (computation.shape(instruction.operands[0]).element, instruction.shape().element),
            (BF16 | F16, F32) | (S8, BF16 | F16 | F32)
        )
}

/// Whether an instruction is a dot for which the library should do the widening of operand `k`, if that has one. It does
/// so for the larger operand.
pub fn reads_narrow(computation: &Computation, instruction: &Instruction, k: usize) -> bool {
    let Op::Dot(dims) = &instruction.op else { return false };
    let [lhs, rhs] = [0, 1].map(|k| computation.shape(instruction.operands[k]));
    let (other, free) = if k == 0 { (rhs, dims.rhs_free(rhs)) } else { (lhs, dims.lhs_free(lhs)) };
    let products: usize = other.sizes_of(&free).iter().product();
    k == usize::from(rhs.count() >= lhs.count()) && (other.element != ElementType::BF16 || products <= MOST_BF16_USES)
}
