//! One operation as it is being lowered.

use pjrt_cpu_ir::{Builder, ElementType, Error, Op, Region, Result, Shape, Shapes, Value, Values, ensure};

use super::Lowering;
use crate::generic::{Attributes, Operation, is_open};

/// An operation, with its tuples flattened.
pub struct Site<'s, 'a> {
    pub lowering: &'s mut Lowering<'a>,
    pub builder: &'s mut Builder,
    pub op: &'a Operation<'a>,
    pub attributes: Attributes<'a>,
    pub operands: Values,
    /// The declared shapes of the results.
    pub shapes: Shapes,
}

pub fn one(value: Value) -> Result<Values> {
    Ok(Values::from_slice(&[value]))
}

impl Site<'_, '_> {
    /// Adds an instruction with the operation's operands and declared shapes.
    pub fn emit(&mut self, op: Op) -> Result<Values> {
        self.emit_with(op, Vec::new())
    }

    pub fn emit_with(&mut self, op: Op, regions: Vec<Region>) -> Result<Values> {
        push(self.builder, op, &self.operands, regions, self.shapes.clone())
    }

    /// Adds an instruction with one result.
    pub fn push(&mut self, op: Op, operands: &[Value], shape: Shape) -> Result<Value> {
        Ok(push(self.builder, op, operands, Vec::new(), Shapes::from_buf([shape]))?[0])
    }

    pub fn exactly<const N: usize>(&self) -> Result<[Value; N]> {
        let count = self.operands.len();
        self.operands[..].try_into().map_err(|_| Error::invalid(format!("takes {N} operands, but has {count}")))
    }

    /// The declared shape of the only result.
    pub fn result(&self) -> Result<Shape> {
        ensure!(self.shapes.len() == 1, "gives one result, but is declared to give {}", self.shapes.len());
        Ok(self.shapes[0].clone())
    }

    pub fn shape(&self, value: Value) -> Shape {
        self.builder.shape(value).clone()
    }

    pub fn element(&self, value: Value) -> ElementType {
        self.builder.shape(value).element
    }

    /// The value with other dimensions. `axes` gives the result's axis for each of its own.
    pub fn broadcast(&mut self, value: Value, dims: &[usize], axes: impl IntoIterator<Item = usize>) -> Result<Value> {
        self.push(Op::Broadcast(axes.into_iter().collect()), &[value], Shape::new(self.element(value), dims))
    }

    pub fn check_results(&self, results: &[Value]) -> Result<()> {
        super::check_shapes("gives", results.iter().map(|&value| self.builder.shape(value)), "give", &self.shapes)
    }
}

/// Adds an instruction. If its shapes have open sizes, the IR infers them.
fn push(builder: &mut Builder, op: Op, operands: &[Value], regions: Vec<Region>, shapes: Shapes) -> Result<Values> {
    if !shapes.iter().any(is_open) {
        return builder.try_push(op, operands, regions, shapes);
    }
    if op.needs_declared_sizes() {
        return Err(Error::unimplemented("the sizes of its results do not follow from the shapes of the arguments"));
    }
    let elements: Shapes = shapes.iter().map(|shape| Shape::scalar(shape.element)).collect();
    builder.try_push_inferred(op, operands, regions, &elements)
}

pub fn identity(site: &mut Site) -> Result<Values> {
    Ok(site.operands.clone())
}
