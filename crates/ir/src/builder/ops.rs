//! One short method for each common operation.

use std::sync::Arc;

use crate::{
    BinaryOp, Builder, Dims, Direction, DotDims, ElementType, Literal, Op, PadDim, Region, Scalar, Shape, SliceDim,
    UnaryOp, Value,
};

macro_rules! binary_shorthands {
    ($($method:ident $op:ident,)*) => {$(
        #[doc = concat!("[`BinaryOp::", stringify!($op), "`] of two arrays of one shape.")]
        pub fn $method(&mut self, a: Value, b: Value) -> Value {
            self.binary(BinaryOp::$op, a, b)
        }
    )*};
}

impl Builder {
    fn simple(&mut self, op: Op, operands: &[Value]) -> Value {
        self.push_inferred(op, operands, Vec::new(), &[])[0]
    }

    fn element(&self, value: Value) -> ElementType {
        self.shape(value).element
    }

    /// A known array.
    pub fn constant(&mut self, literal: Literal) -> Value {
        self.simple(Op::Constant(literal), &[])
    }

    /// An array that repeats one value, converted to the shape's element type.
    pub fn splat(&mut self, shape: &Shape, value: impl Into<Scalar>) -> Value {
        let scalar = self.constant(Literal::scalar(shape.element, value));
        self.broadcast(scalar, &shape.dims, &[])
    }

    /// An array of another value's shape that repeats one value.
    pub fn splat_like(&mut self, like: Value, value: impl Into<Scalar>) -> Value {
        self.splat(&self.shape(like).clone(), value)
    }

    /// Each element's index along an axis.
    pub fn iota(&mut self, shape: Shape, axis: usize) -> Value {
        self.push(Op::Iota(axis), &[], shape)
    }

    /// An elementwise function of one array.
    pub fn unary(&mut self, op: UnaryOp, value: Value) -> Value {
        self.simple(Op::Unary(op), &[value])
    }

    /// An elementwise function of two arrays of one shape.
    pub fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        self.simple(Op::Binary(op), &[a, b])
    }

    binary_shorthands! { add Add, sub Subtract, mul Multiply, div Divide, max Maximum, min Minimum, and And, or Or, }

    /// An elementwise comparison, false for NaN unless it tests inequality.
    pub fn compare(&mut self, direction: Direction, a: Value, b: Value) -> Value {
        self.simple(Op::Compare { direction, total_order: false }, &[a, b])
    }

    /// An elementwise choice.
    pub fn select(&mut self, predicate: Value, on_true: Value, on_false: Value) -> Value {
        self.simple(Op::Select, &[predicate, on_true, on_false])
    }

    /// The array with another element type, or the array itself if it has that type.
    pub fn convert(&mut self, value: Value, element: ElementType) -> Value {
        if self.element(value) == element {
            return value;
        }
        self.push(Op::Convert, &[value], self.shape(value).with_element(element))
    }

    /// The same bits as another element type.
    pub fn bitcast(&mut self, value: Value, element: ElementType) -> Value {
        self.push_inferred(Op::Bitcast, &[value], Vec::new(), &[Shape::scalar(element)])[0]
    }

    /// Repeats an array to fill `dims`. `axes` gives the result's axis for each of its own.
    pub fn broadcast(&mut self, value: Value, dims: &[usize], axes: &[usize]) -> Value {
        if self.shape(value).dims[..] == *dims && axes.iter().copied().eq(0..dims.len()) {
            return value;
        }
        self.push(Op::Broadcast(Dims::from_slice(axes)), &[value], Shape::new(self.element(value), dims))
    }

    /// The same elements under other dimensions.
    pub fn reshape(&mut self, value: Value, dims: &[usize]) -> Value {
        if self.shape(value).dims[..] == *dims {
            return value;
        }
        self.push(Op::Reshape, &[value], Shape::new(self.element(value), dims))
    }

    /// Permutes the axes. `permutation` gives the operand's axis for each axis of the result.
    pub fn transpose(&mut self, value: Value, permutation: &[usize]) -> Value {
        if permutation.iter().copied().eq(0..self.shape(value).rank()) {
            return value;
        }
        self.simple(Op::Transpose(Dims::from_slice(permutation)), &[value])
    }

    /// A strided box of an array.
    pub fn slice(&mut self, value: Value, dims: &[SliceDim]) -> Value {
        self.simple(Op::Slice(dims.into()), &[value])
    }

    /// The indices from `start` up to `limit` along one axis, and all along the others.
    pub fn slice_axis(&mut self, value: Value, axis: usize, start: usize, limit: usize) -> Value {
        let range = |(at, &size)| if at == axis { SliceDim::range(start, limit) } else { SliceDim::range(0, size) };
        let dims = self.shape(value).dims.iter().enumerate().map(range).collect();
        self.simple(Op::Slice(dims), &[value])
    }

    /// Surrounds and interleaves an array with a scalar.
    pub fn pad(&mut self, value: Value, padding: Value, dims: &[PadDim]) -> Value {
        self.simple(Op::Pad(dims.into()), &[value, padding])
    }

    /// Joins arrays along an axis.
    pub fn concatenate(&mut self, values: &[Value], axis: usize) -> Value {
        self.simple(Op::Concatenate(axis), values)
    }

    /// A box of these sizes at scalar starts.
    pub fn dynamic_slice(&mut self, value: Value, starts: &[Value], sizes: &[usize]) -> Value {
        self.push(Op::DynamicSlice, &[&[value], starts].concat(), Shape::new(self.element(value), sizes))
    }

    /// The array with a box replaced at scalar starts.
    pub fn dynamic_update_slice(&mut self, value: Value, update: Value, starts: &[Value]) -> Value {
        self.simple(Op::DynamicUpdateSlice, &[&[value, update], starts].concat())
    }

    /// A product of two arrays, with a result of this element type.
    pub fn dot(&mut self, lhs: Value, rhs: Value, dims: DotDims, element: ElementType) -> Value {
        self.push_inferred(Op::Dot(Box::new(dims)), &[lhs, rhs], Vec::new(), &[Shape::scalar(element)])[0]
    }

    /// The product of two matrices, or of a matrix and a vector: the last axis of `lhs` with the first of `rhs`.
    pub fn matmul(&mut self, lhs: Value, rhs: Value) -> Value {
        let lhs_contracting = Dims::from_slice(&[self.shape(lhs).rank().saturating_sub(1)]);
        let dims = DotDims { lhs_contracting, rhs_contracting: Dims::from_slice(&[0]), ..DotDims::default() };
        self.dot(lhs, rhs, dims, self.element(lhs))
    }

    /// Folds axes away with a binary function, starting from a scalar.
    pub fn reduce(&mut self, op: BinaryOp, value: Value, initial: Value, axes: &[usize]) -> Value {
        let regions = self.binary_region(op, self.element(value)).into_iter().collect();
        self.push_inferred(Op::Reduce(Dims::from_slice(axes)), &[value, initial], regions, &[])[0]
    }

    /// The region that applies a binary function to two scalars, or `None` after an error.
    pub fn binary_region(&mut self, op: BinaryOp, element: ElementType) -> Option<Region> {
        let mut body = Builder::new();
        let (a, b) = (body.parameter(Shape::scalar(element)), body.parameter(Shape::scalar(element)));
        let result = body.binary(op, a, b);
        body.finish(&[result]).map(Arc::new).map_err(|error| self.error.get_or_insert(error)).ok()
    }
}
