//! Shape inference, which is also the check of each operation's operands, regions and attributes.

mod control;
mod elementwise;
mod indexing;
mod linear;
mod movement;
mod reduction;

use crate::{Computation, ElementType, Error, Op, Region, Result, Shape, Shapes, ensure};

/// What inference knows of an instruction.
#[derive(Clone, Copy)]
struct Signature<'a> {
    operands: &'a [&'a Shape],
    regions: &'a [Region],
    /// The declared results, from which only what the operation leaves open is read.
    declared: &'a [Shape],
}

/// The shapes of an operation's results, or why it is malformed.
pub(crate) fn infer(op: &Op, operands: &[&Shape], regions: &[Region], declared: &[Shape]) -> Result<Shapes> {
    let signature = Signature { operands, regions, declared };
    let shapes = match op {
        Op::While => control::while_loop(signature)?,
        Op::Case => control::case(signature)?,
        Op::Call | Op::Fusion(_) => control::call(signature)?,
        Op::Barrier => signature.without_regions()?.operands.iter().copied().cloned().collect(),
        Op::Constraint(_) | Op::ShardingGroup(_) => control::annotation(signature.without_regions()?, op)?,
        Op::AfterAll => control::after_all(signature.without_regions()?)?,
        Op::CustomCall(call) => control::custom_call(signature, call)?,
        Op::Manual(manual) => control::manual(signature, manual)?,
        Op::RowTiles(tiles) => control::row_tiles(signature, tiles)?,
        Op::Parameter(_) => Shapes::from_buf([signature.without_regions()?.declared_alone()?.clone()]),
        _ => infer_arrays(op, signature)?,
    };
    shapes.iter().try_for_each(Shape::check)?;
    Ok(shapes)
}

impl Op {
    /// Whether the dimensions of its results are declared, and do not follow from its operands and attributes.
    pub fn needs_declared_sizes(&self) -> bool {
        use Op::*;
        let is_movement = matches!(self, Iota(_) | Broadcast(_) | Reshape | DynamicSlice | TopK { .. });
        let is_source = matches!(self, Parameter(_) | Rng(_) | RngBitGenerator(_));
        is_movement || is_source || matches!(self, CustomCall(_) | Collective(_) | Manual(_) | RowTiles(_))
    }
}

/// The operations that neither take nor give tokens.
fn infer_arrays(op: &Op, signature: Signature) -> Result<Shapes> {
    let is_array = |shape: &Shape| shape.element != ElementType::Token;
    const MISPLACED: &str = "a token stands where an array must";
    ensure!(signature.operands.iter().copied().chain(signature.declared).all(is_array), "{MISPLACED}");
    let shapes = match op {
        Op::Map => Shapes::from_buf([elementwise::map(signature)?]),
        Op::Scatter(dims) => indexing::scatter(signature, dims)?,
        Op::Reduce(axes) => reduction::reduce(signature, axes)?,
        Op::ReduceWindow(window) => reduction::reduce_window(signature, window)?,
        Op::SelectAndScatter(window) => Shapes::from_buf([reduction::select_and_scatter(signature, window)?]),
        Op::Sort(axis) => reduction::sort(signature, *axis)?,
        Op::TopK { .. } => reduction::top_k(signature.without_regions()?)?,
        Op::RngBitGenerator(algorithm) => elementwise::rng_bit_generator(signature.without_regions()?, *algorithm)?,
        Op::Collective(collective) => control::collective(signature, collective)?,
        _ => Shapes::from_buf([infer_single(op, signature.without_regions()?)?]),
    };
    ensure!(shapes.iter().all(is_array), "{MISPLACED}");
    Ok(shapes)
}

/// The operations with one result and no region.
fn infer_single(op: &Op, signature: Signature) -> Result<Shape> {
    match op {
        Op::Constant(literal) => signature.exactly::<0>().map(|_| literal.shape().clone()),
        Op::ReplicaId | Op::PartitionId => signature.exactly::<0>().map(|_| Shape::scalar(ElementType::U32)),
        Op::Iota(axis) => movement::iota(signature, *axis),
        Op::Bitcast => elementwise::bitcast(signature),
        Op::Rng(_) => elementwise::rng(signature),
        Op::Broadcast(axes) => movement::broadcast(signature, axes),
        Op::Reshape => movement::reshape(signature),
        Op::Transpose(permutation) => movement::transpose(signature, permutation),
        Op::Reverse(axes) => movement::reverse(signature, axes),
        Op::Slice(dims) => movement::slice(signature, dims),
        Op::Pad(dims) => movement::pad(signature, dims),
        Op::Concatenate(axis) => movement::concatenate(signature, *axis),
        Op::DynamicSlice => indexing::dynamic_slice(signature),
        Op::DynamicUpdateSlice => indexing::dynamic_update_slice(signature),
        Op::Gather(dims) => indexing::gather(signature, dims),
        Op::Scan { axis, combine, .. } => reduction::scan(signature, *axis, *combine),
        Op::Dot(dims) => linear::dot(signature, dims),
        Op::Convolution(convolution) => linear::convolution(signature, convolution),
        Op::Fft(kind, lengths) => linear::fft(signature, *kind, lengths),
        Op::Cholesky { .. } => linear::cholesky(signature),
        Op::TriangularSolve(solve) => linear::triangular_solve(signature, *solve),
        _ => elementwise::elementwise(signature, op),
    }
}

impl<'a> Signature<'a> {
    fn exactly<const N: usize>(self) -> Result<[&'a Shape; N]> {
        let count = self.operands.len();
        self.operands.try_into().map_err(|_| Error::invalid(format!("takes {N} operands, but has {count}")))
    }

    fn regions<const N: usize>(self) -> Result<&'a [Region; N]> {
        let count = self.regions.len();
        self.regions.try_into().map_err(|_| Error::invalid(format!("takes {N} regions, but has {count}")))
    }

    fn without_regions(self) -> Result<Self> {
        self.regions::<0>().map(|_| self)
    }

    fn declared(self) -> Result<&'a Shape> {
        let shape = self.declared.first().ok_or_else(|| Error::invalid("has no result"))?;
        shape.check().map(|()| shape)
    }

    /// The declared result of an operation without operands.
    fn declared_alone(self) -> Result<&'a Shape> {
        self.exactly::<0>()?;
        self.declared()
    }
}

/// Checks that the axes are distinct and below the rank.
fn check_axes(what: &str, axes: &[usize], rank: usize) -> Result<()> {
    for (position, axis) in axes.iter().enumerate() {
        ensure!(*axis < rank, "{what} {axes:?} must be below the rank, {rank}");
        ensure!(!axes[..position].contains(axis), "{what} {axes:?} name axis {axis} twice");
    }
    Ok(())
}

/// The dimensions that all the shapes have. There must be at least one.
fn common_dims<'a>(shapes: &[&'a Shape]) -> Result<&'a [usize]> {
    ensure!(!shapes.is_empty(), "has no operand");
    ensure!(shapes.iter().all(|shape| shape.dims == shapes[0].dims), "operands {shapes:?} differ in dimensions");
    Ok(&shapes[0].dims)
}

/// Checks a region's parameters and results.
fn check_region<'a>(
    what: &str,
    region: &'a Computation,
    parameters: impl Iterator<Item = &'a Shape> + Clone,
    results: impl Iterator<Item = &'a Shape> + Clone,
) -> Result<()> {
    ensure!(
        region.parameter_shapes().eq(parameters.clone()) && region.result_shapes().eq(results.clone()),
        "{what} must map {:?} to {:?}, but maps {:?} to {:?}",
        parameters.collect::<Vec<_>>(),
        results.collect::<Vec<_>>(),
        region.parameter_shapes().collect::<Vec<_>>(),
        region.result_shapes().collect::<Vec<_>>()
    );
    Ok(())
}

/// Checks that a region combines two lists of scalars, of the arrays' element types, into one.
fn check_combiner(region: &Computation, arrays: &[&Shape]) -> Result<()> {
    let scalars: Shapes = arrays.iter().map(|shape| Shape::scalar(shape.element)).collect();
    check_region("the body", region, scalars.iter().chain(&scalars), scalars.iter())
}

/// A size that came out of arithmetic on attributes.
fn checked_size(size: i128) -> Result<usize> {
    usize::try_from(size).map_err(|_| Error::invalid(format!("a dimension would have size {size}")))
}

/// Checks that an attribute is small enough for a few sums and products with sizes to fit in an `i128`.
fn bounded(what: &str, value: impl Into<i128>) -> Result<i128> {
    let value = value.into();
    ensure!(value.abs() <= 1 << 56, "{what} {value} is above the limit of 2^56");
    Ok(value)
}
