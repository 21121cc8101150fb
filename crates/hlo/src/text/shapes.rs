//! The syntax of shapes and constants.

use hlo_proto::{LayoutProto, LiteralProto, PrimitiveType, ShapeProto, TileProto};
use pjrt_cpu_ir::Result;
use pjrt_cpu_stablehlo::internal::{Scan, Scanner, Type};
use pjrt_cpu_stablehlo::limits::{self, MAX_ATTRIBUTE_NESTING};

use super::Parser;
use crate::translate::{primitive_type, value_type};

impl Parser<'_> {
    /// `f32[2,3]{1,0}` or `(shape, ...)`
    pub(super) fn shape(&mut self) -> Result<ShapeProto> {
        self.nested_shape(0)
    }

    fn nested_shape(&mut self, depth: usize) -> Result<ShapeProto> {
        let (start, mut shape) = (self.text.offset(), ShapeProto::default());
        if self.text.sees("(") {
            let within_limit = limits::check("the nesting of a tuple", depth, MAX_ATTRIBUTE_NESTING);
            within_limit.map_err(|error| self.text.error_at(start, error))?;
            shape.set_element_type(PrimitiveType::Tuple);
            shape.tuple_shapes = self.list("(", ")", |parser| parser.nested_shape(depth + 1))?;
            return Ok(shape);
        }
        shape.set_element_type(primitive_type(self.text.peek_word()).ok_or_else(|| self.text.expected("a shape"))?);
        self.text.word()?;
        let size = |text: &mut Scanner| match (text.eat("?"), text.eat("<=")) {
            (true, _) => Ok((i64::MIN, true)),
            (false, is_bounded) => Ok((text.integer()?, is_bounded)),
        };
        (shape.dimensions, shape.is_dynamic_dimension) = self.text.list("[", "]", size)?.into_iter().unzip();
        // A computation's body may follow its result's shape, and starts with a name.
        let mut inside = self.text.clone();
        if inside.eat("{") && matches!(inside.peek(), Some(b'0'..=b'9' | b':' | b'}')) {
            self.text = inside;
            shape.layout = Some(self.layout()?);
        }
        Ok(shape)
    }

    /// `1,0:T(8,128)E(4)}`
    fn layout(&mut self) -> Result<LayoutProto> {
        let mut layout = LayoutProto::default();
        while !self.text.sees(":") && !self.text.sees("}") {
            layout.minor_to_major.push(self.text.integer()?);
            self.text.eat(",");
        }
        while !self.text.eat("}") {
            if self.text.skip_group()? == "T" {
                layout.tiles = vec![TileProto::default()];
            }
        }
        Ok(layout)
    }

    /// The elements of any type go into `u8s`, as their bytes in row-major order.
    pub(super) fn literal(&mut self, shape: &ShapeProto) -> Result<LiteralProto> {
        let start = self.text.offset();
        let mut literal = LiteralProto::default();
        if let Type::Array(array) = value_type(shape).map_err(|error| self.text.error_at(start, error))? {
            if self.text.sees("{...}") {
                let advice = "the constant's elements were left out: dump with --xla_dump_large_constants=true";
                return Err(self.invalid_at(start, advice.into()));
            }
            literal.u8s = self.text.nested_elements(&array, "{", "}")?;
            return Ok(literal);
        }
        self.text.expect("(")?;
        for (index, member) in shape.tuple_shapes.iter().enumerate() {
            self.text.expect(if index == 0 { "" } else { "," })?;
            literal.tuple_literals.push(self.literal(member)?);
        }
        self.text.expect(")").map(|()| literal)
    }
}
