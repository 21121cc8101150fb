//! Short sequences of operations that several rewrites build.

use std::sync::Arc;

use super::Builder;
use crate::{BinaryOp, Direction, ElementType, Op, Region, Reinterpretation, Result, Shape, UnaryOp, Value, Values};

impl Builder {
    /// A scalar `s64`.
    pub fn index(&mut self, number: usize) -> Value {
        self.splat(&Shape::scalar(ElementType::S64), number as i64)
    }

    /// A region that takes values of the shapes that these have.
    pub fn region(&self, like: &[Value], body: impl FnOnce(&mut Self, &[Value]) -> Result<Values>) -> Result<Region> {
        let mut region = Self { location: self.location.clone(), ..Self::new() };
        let parameters: Values = like.iter().map(|&value| region.parameter(self.shape(value).clone())).collect();
        let results = body(&mut region, &parameters)?;
        region.finish(&results).map(Arc::new)
    }

    /// A loop whose counter goes from one `s64` up to another. The body gets it and the state, and gives the next state.
    pub fn repeat(
        &mut self,
        range: [Value; 2],
        step: usize,
        state: &[Value],
        body: impl FnOnce(&mut Self, Value, &[Value]) -> Result<Values>,
    ) -> Result<Values> {
        let state = [&range, state].concat();
        let test = |builder: &mut Self, own: &[Value]| Ok([builder.compare(Direction::Lt, own[0], own[1])][..].into());
        let advance = |builder: &mut Self, own: &[Value]| {
            let (next, step) = (body(builder, own[0], &own[2..])?, builder.index(step));
            Ok([builder.add(own[0], step), own[1]].into_iter().chain(next).collect())
        };
        let regions = vec![self.region(&state, test)?, self.region(&state, advance)?];
        Ok(self.push_inferred(Op::While, &state, regions, &[]).into_iter().skip(2).collect())
    }

    /// The array that is read from the memory of another.
    pub fn reinterpret(&mut self, value: Value, steps: &Reinterpretation) -> Value {
        let value = self.transpose(value, &steps.to_memory);
        let value = self.reshape(value, &steps.dims);
        self.transpose(value, &steps.from_memory)
    }

    /// Whether every element of a predicate is true.
    pub fn all(&mut self, predicate: Value) -> Value {
        let (truth, axes) = (self.splat(&Shape::scalar(ElementType::Pred), 1), self.shape(predicate).other_axes(&[]));
        if axes.is_empty() { predicate } else { self.reduce(BinaryOp::And, predicate, truth, &axes) }
    }

    /// Whether every element of a real array is finite.
    pub fn all_finite(&mut self, array: Value) -> Value {
        let are_finite = self.unary(UnaryOp::IsFinite, array);
        self.all(are_finite)
    }

    /// For each row of a predicate, as `s32`, its first true place and the one after its last. A row with none has its
    /// length and zero.
    pub fn true_range(&mut self, predicate: Value) -> [Value; 2] {
        let shape = self.shape(predicate).with_element(ElementType::S32);
        let (axis, scalar) = (shape.rank() - 1, Shape::scalar(ElementType::S32));
        let places = self.iota(Shape::new(ElementType::S32, &shape.dims[axis..]), 0);
        let one = self.splat_like(places, 1);
        let ends = self.add(places, one);
        [(BinaryOp::Minimum, places, shape.dims[axis] as i64), (BinaryOp::Maximum, ends, 0)].map(|(op, own, none)| {
            let (own, others) = (self.broadcast(own, &shape.dims, &[axis]), self.splat(&shape, none));
            let (chosen, none) = (self.select(predicate, own, others), self.splat(&scalar, none));
            self.reduce(op, chosen, none, &[axis])
        })
    }
}
