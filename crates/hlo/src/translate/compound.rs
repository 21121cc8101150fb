//! The instructions that take several operations of StableHLO.

use hlo_proto::{HloInstructionProto, LiteralProto, PrimitiveType, ShapeProto};
use pjrt_cpu_ir::{ElementType, Error, Result, Shape, ensure};
use pjrt_cpu_stablehlo::internal::{Attr, Dense, Operation, Type, ValueId};

use super::types::{array_shape, literal_bytes, major_to_minor};
use super::{Translator, shape_of, value_type};

fn list(values: impl IntoIterator<Item = usize>) -> Result<Attr<'static>> {
    Attr::int_list(values.into_iter().map(|value| value as i64))
}

impl<'a> Translator<'a> {
    fn array(&self, value: ValueId) -> Result<Shape> {
        match &self.program.types[value] {
            Type::Array(shape) => Ok(shape.clone()),
            other => Err(Error::invalid(format!("takes an array, not {other}"))),
        }
    }

    fn reshape(&mut self, value: ValueId, dims: &[usize]) -> Result<ValueId> {
        let shape = self.array(value)?;
        let result = Type::Array(Shape::new(shape.element, dims));
        Ok(if shape.dims[..] == *dims { value } else { self.emit("reshape", &[value], vec![], result) })
    }

    fn transpose(&mut self, value: ValueId, permutation: &[usize]) -> Result<ValueId> {
        if permutation.is_sorted() {
            return Ok(value);
        }
        let shape = self.array(value)?;
        let result = Type::Array(Shape::new(shape.element, &shape.sizes_of(permutation)));
        Ok(self.emit("transpose", &[value], vec![("permutation", list(permutation.iter().copied())?)], result))
    }

    /// The array of a shape whose elements, in the order of its layout, are those of a value.
    fn lay_out(&mut self, value: ValueId, shape: &ShapeProto) -> Result<ValueId> {
        let order = major_to_minor(shape)?;
        let in_memory = self.reshape(value, &array_shape(shape)?.sizes_of(&order))?;
        let mut inverse = order.clone();
        order.iter().enumerate().for_each(|(position, &axis)| inverse[axis] = position);
        self.transpose(in_memory, &inverse)
    }

    fn dense(&mut self, shape: Shape, bytes: Vec<u8>) -> Result<ValueId> {
        ensure!(bytes.len() == shape.bytes(), "{shape} takes {} bytes, but {} are given", shape.bytes(), bytes.len());
        let value = Dense::from_elements(shape.clone(), bytes)?;
        Ok(self.emit("constant", &[], vec![("value", value.into())], Type::Array(shape)))
    }

    pub(super) fn constant(&mut self, literal: &LiteralProto, shape: &ShapeProto) -> Result<ValueId> {
        if shape.element_type() == PrimitiveType::Tuple {
            let members = literal.tuple_literals.iter().zip(&shape.tuple_shapes);
            let members = members.map(|(member, shape)| self.constant(member, shape)).collect::<Result<Vec<_>>>()?;
            return Ok(self.emit("tuple", &members, vec![], value_type(shape)?));
        }
        let array = array_shape(shape)?;
        let Some(stored) = &literal.shape else { return self.dense(array, literal_bytes(literal)) };
        ensure!(array_shape(stored)? == array, "its value is not {array}");
        let in_memory = Shape::new(array.element, &array.sizes_of(&major_to_minor(stored)?));
        let elements = self.dense(in_memory, literal_bytes(literal))?;
        self.lay_out(elements, stored)
    }

    /// The same memory under another shape and layout.
    pub(super) fn bitcast(&mut self, operand: ValueId, from: &ShapeProto, to: &ShapeProto) -> Result<ValueId> {
        let (source, target) = (array_shape(from)?, array_shape(to)?);
        let mut value = self.transpose(operand, &major_to_minor(from)?)?;
        if source.element != target.element {
            let count = source.count().min(target.count());
            let grouped = |own: &Shape, other: &Shape| match other.element.bits() / own.element.bits().max(1) {
                0 | 1 => Shape::new(own.element, &[count]),
                ratio => Shape::new(own.element, &[count, ratio as usize]),
            };
            value = self.reshape(value, &grouped(&source, &target).dims)?;
            value = self.emit("bitcast_convert", &[value], vec![], Type::Array(grouped(&target, &source)));
        }
        self.lay_out(value, to)
    }

    /// Each branch has an operand of its own, which its region captures.
    pub(super) fn conditional(&mut self, it: &HloInstructionProto, operands: &[ValueId]) -> Result<ValueId> {
        ensure!(
            operands.len() == it.called_computation_ids.len() + 1,
            "takes an index and one operand for each branch"
        );
        let (result, outer) = (value_type(shape_of(it)?)?, std::mem::take(&mut self.operations));
        let mut regions = Vec::new();
        for (&id, &operand) in it.called_computation_ids.iter().zip(&operands[1..]) {
            let value = self.emit("call", &[operand], vec![("callee", self.callee(id)?)], result.clone());
            regions.push(self.block(value..value, value));
        }
        self.operations = outer;
        let name = if self.array(operands[0])?.element == ElementType::Pred { "if" } else { "case" };
        let results = self.program.define([result]);
        self.operations.push(Operation { regions, results: results.clone(), ..self.operation(name, &operands[..1]) });
        Ok(results.start)
    }

    /// The `all-to-all` that has one operand and one result for each member of a group.
    pub(super) fn exchange_tuples(&mut self, it: &'a HloInstructionProto, operands: &[ValueId]) -> Result<ValueId> {
        let part = self.array(*operands.first().ok_or_else(|| Error::invalid("has no operand"))?)?;
        let row = Shape::new(part.element, &[1, part.count()]);
        let matrix = Type::Array(Shape::new(part.element, &[operands.len(), part.count()]));
        let rows = operands.iter().map(|&operand| self.reshape(operand, &row.dims)).collect::<Result<Vec<_>>>()?;
        let sent = self.emit("concatenate", &rows, vec![("dimension", 0.into())], matrix.clone());
        let (name, attributes) = self.name_and_attributes(it)?;
        let received = self.emit(name, &[sent], attributes, matrix);
        let mut parts = Vec::new();
        for member in 0..operands.len() {
            let (starts, limits) = (list([member, 0])?, list([member + 1, part.count()])?);
            let range = vec![("start_indices", starts), ("limit_indices", limits), ("strides", list([1, 1])?)];
            let own = self.emit("slice", &[received], range, Type::Array(row.clone()));
            parts.push(self.reshape(own, &part.dims)?);
        }
        Ok(self.emit("tuple", &parts, vec![], value_type(shape_of(it)?)?))
    }

    /// `rng-get-and-update-state`, into which XLA expands `rng`. Any state that differs from run to run serves.
    pub(super) fn fresh_random_state(&mut self, shape: &ShapeProto) -> Result<ValueId> {
        let word = Shape::scalar(ElementType::U64);
        let bounds = [self.dense(word.clone(), vec![0; 8])?, self.dense(word, vec![u8::MAX; 8])?];
        Ok(self.emit("rng", &bounds, vec![("rng_distribution", "UNIFORM".into())], value_type(shape)?))
    }
}
