//! Short ways to emit common operations, and to recognise common values.

use pjrt_cpu_ir::{
    BinaryOp, Builder, Computation, Dims, Direction, ElementType, Instruction, Literal, Op, Scalar, Shape, Shapes,
    SliceDim, UnaryOp, Value, ValueMap, Values,
};

use crate::axes::squeezed;
use crate::rewriter::Rewriter;

/// Whether a region computes on scalars alone, so that it can be applied to whole arrays instead.
pub fn is_mappable(region: &Computation) -> bool {
    region.instructions().iter().all(|node| {
        (node.op.is_elementwise() || matches!(node.op, Op::Parameter(_) | Op::Constant(_) | Op::Bitcast))
            && node.shape().rank() == 0
    })
}

impl Rewriter {
    pub fn dims(&self, value: Value) -> Dims {
        self.shape(value).dims.clone()
    }

    /// The value of every element, if they are known to be the same.
    pub fn splat_value(&self, mut value: Value) -> Option<Scalar> {
        loop {
            match self.op(value) {
                Op::Constant(literal) => return (literal.shape().count() == 1).then(|| literal.get(0)),
                Op::Broadcast(_) | Op::Reshape => value = self.definition(value).operands[0],
                _ => return None,
            }
        }
    }

    /// The operand of a value that this operation defines.
    pub fn operand_of(&self, value: Value, op: &Op) -> Option<Value> {
        (self.op(value) == op).then(|| self.definition(value).operands[0])
    }

    pub fn constant(&mut self, literal: Literal) -> Value {
        let shape = literal.shape().clone();
        self.emit(Op::Constant(literal), &[], shape)
    }

    pub fn splat(&mut self, shape: &Shape, value: impl Into<Scalar>) -> Value {
        if shape.count() == 0 {
            return self.constant(Literal::from_bits_fn(shape.clone(), |_| 0));
        }
        let scalar = self.constant(Literal::scalar(shape.element, value));
        self.broadcast(scalar, &shape.dims, &[])
    }

    pub fn splat_like(&mut self, like: Value, value: impl Into<Scalar>) -> Value {
        self.splat(&self.shape(like).clone(), value)
    }

    pub fn iota(&mut self, element: ElementType, size: usize) -> Value {
        self.emit(Op::Iota(0), &[], Shape::new(element, &[size]))
    }

    pub fn unary(&mut self, op: UnaryOp, value: Value) -> Value {
        let element = match op {
            UnaryOp::IsFinite => ElementType::Pred,
            UnaryOp::Abs | UnaryOp::Real | UnaryOp::Imag => self.element(value).real(),
            _ => self.element(value),
        };
        self.emit(Op::Unary(op), &[value], self.shape(value).with_element(element))
    }

    pub fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        let element = self.element(a).complex().filter(|_| op == BinaryOp::Complex).unwrap_or(self.element(a));
        self.emit(Op::Binary(op), &[a, b], self.shape(a).with_element(element))
    }

    /// A binary operation with a constant on the right.
    pub fn binary_with(&mut self, op: BinaryOp, a: Value, b: impl Into<Scalar>) -> Value {
        let b = self.splat_like(a, b);
        self.binary(op, a, b)
    }

    pub fn compare(&mut self, direction: Direction, a: Value, b: Value) -> Value {
        self.emit(Op::Compare { direction, total_order: false }, &[a, b], self.shape(a).with_element(ElementType::Pred))
    }

    /// A choice by a predicate that is a scalar, or has the dimensions of the choices.
    pub fn select(&mut self, mut predicate: Value, on_true: Value, on_false: Value) -> Value {
        if self.shape(predicate).rank() == 0 {
            predicate = self.broadcast(predicate, &self.dims(on_true), &[]);
        }
        self.emit(Op::Select, &[predicate, on_true, on_false], self.shape(on_true).clone())
    }

    pub fn convert(&mut self, value: Value, element: ElementType) -> Value {
        if self.element(value) == element {
            return value;
        }
        self.emit(Op::Convert, &[value], self.shape(value).with_element(element))
    }

    /// The same bits as another type of the same width.
    pub fn bitcast(&mut self, value: Value, element: ElementType) -> Value {
        self.emit(Op::Bitcast, &[value], self.shape(value).with_element(element))
    }

    pub fn broadcast(&mut self, value: Value, dims: &[usize], axes: &[usize]) -> Value {
        if self.shape(value).dims[..] == *dims && axes.is_sorted() {
            return value;
        }
        self.emit(Op::Broadcast(Dims::from_slice(axes)), &[value], Shape::new(self.element(value), dims))
    }

    pub fn reshape(&mut self, value: Value, dims: &[usize]) -> Value {
        if self.shape(value).dims[..] == *dims {
            return value;
        }
        self.emit(Op::Reshape, &[value], Shape::new(self.element(value), dims))
    }

    /// The array without its axes of size one.
    pub fn squeeze(&mut self, value: Value) -> Value {
        self.reshape(value, &squeezed(&self.shape(value).dims))
    }

    /// The array with only these axes. The others must have size one.
    pub fn keep_axes(&mut self, value: Value, axes: &[usize]) -> Value {
        self.reshape(value, &self.shape(value).sizes_of(axes))
    }

    pub fn transpose(&mut self, value: Value, permutation: &[usize]) -> Value {
        if permutation.is_sorted() {
            return value;
        }
        let shape = Shape::new(self.element(value), &self.shape(value).sizes_of(permutation));
        self.emit(Op::Transpose(Dims::from_slice(permutation)), &[value], shape)
    }

    pub fn slice(&mut self, value: Value, dims: &[SliceDim]) -> Value {
        let sizes: Dims = dims.iter().map(|dim| (dim.limit - dim.start).div_ceil(dim.stride)).collect();
        self.emit(Op::Slice(dims.into()), &[value], Shape::new(self.element(value), &sizes))
    }

    /// The slice that takes a whole array.
    pub fn whole(&self, value: Value) -> Vec<SliceDim> {
        self.shape(value).dims.iter().map(|&size| SliceDim::range(0, size)).collect()
    }

    pub fn slice_axis(&mut self, value: Value, axis: usize, start: usize, limit: usize) -> Value {
        let mut dims = self.whole(value);
        dims[axis] = SliceDim::range(start, limit);
        self.slice(value, &dims)
    }

    /// One element of an array, by its row-major position, as a scalar.
    pub fn element_at(&mut self, value: Value, position: usize) -> Value {
        let flat = self.reshape(value, &[self.shape(value).count()]);
        let element = self.slice_axis(flat, 0, position, position + 1);
        self.reshape(element, &[])
    }

    pub fn concatenate(&mut self, values: &[Value], axis: usize) -> Value {
        let mut shape = self.shape(values[0]).clone();
        shape.dims[axis] = values.iter().map(|&value| self.shape(value).dims[axis]).sum();
        self.emit(Op::Concatenate(axis), values, shape)
    }

    pub fn dynamic_slice(&mut self, value: Value, starts: &[Value], sizes: &[usize]) -> Value {
        self.emit(Op::DynamicSlice, &[&[value], starts].concat(), Shape::new(self.element(value), sizes))
    }

    pub fn dynamic_update_slice(&mut self, value: Value, update: Value, starts: &[Value]) -> Value {
        self.emit(Op::DynamicUpdateSlice, &[&[value, update], starts].concat(), self.shape(value).clone())
    }

    /// Sums over these axes.
    pub fn sum(&mut self, value: Value, axes: &[usize]) -> Option<Value> {
        self.reduce(BinaryOp::Add, value, 0.into(), axes)
    }

    /// Folds these axes, if the function is defined for the type.
    pub fn reduce(&mut self, op: BinaryOp, value: Value, initial: Scalar, axes: &[usize]) -> Option<Value> {
        let shape = self.shape(value).clone();
        let region = Builder::new().binary_region(op, shape.element)?;
        let initial = self.splat(&Shape::scalar(shape.element), initial);
        let shapes = Shapes::from_buf([Shape::new(shape.element, &shape.sizes_of(&shape.other_axes(axes)))]);
        Some(self.emit_many(Op::Reduce(Dims::from_slice(axes)), &[value, initial], vec![region], shapes)[0])
    }

    /// Emits a pointwise instruction again, on operands of other dimensions.
    pub fn emit_resized(&mut self, node: &Instruction, operands: &[Value]) -> Value {
        self.emit(node.op.clone(), operands, self.shape(operands[0]).with_element(node.shape().element))
    }

    /// Applies a region that [`is_mappable`] to arrays of the same dimensions.
    pub fn map(&mut self, region: &Computation, arguments: &[Value]) -> Values {
        let mut map = ValueMap::default();
        for node in region.instructions() {
            let value = match &node.op {
                Op::Parameter(index) => arguments[*index],
                Op::Constant(literal) => {
                    let scalar = self.constant(literal.clone());
                    self.broadcast(scalar, &self.dims(arguments[0]), &[])
                }
                _ => self.emit_resized(node, &map.all(&node.operands)),
            };
            map.push(&[value]);
        }
        map.all(region.results())
    }
}
