//! The syntax of types.

use pjrt_cpu_ir::{ElementType, Error, Result, Shape};

use super::dense::number_bits;
use super::{Parser, Scan, Types};
use crate::generic::{Attr, Ints, Quantization, Type};

impl Parser<'_> {
    pub(super) fn parse_type(&mut self) -> Result<Type> {
        self.nested(Self::any_type)
    }

    /// `(types)`
    pub(super) fn type_list(&mut self) -> Result<Types> {
        let mut types = Types::new();
        self.each("(", ")", |parser| parser.parse_type().map(|item| types.push(item)))?;
        Ok(types)
    }

    /// One type, or any number in parentheses.
    pub(super) fn result_types(&mut self) -> Result<Types> {
        if self.text.sees("(") { self.type_list() } else { Ok(Types::from_iter([self.parse_type()?])) }
    }

    fn any_type(&mut self) -> Result<Type> {
        let start = self.text.offset();
        let parsed = match self.text.peek() {
            Some(b'!') => return self.dialect_type(),
            Some(b'(') => {
                self.type_list()?;
                self.text.expect("->")?;
                Type::function(self.result_types()?.into_vec())
            }
            Some(b'a'..=b'z') => match self.text.word()? {
                "tensor" | "memref" => return self.tensor_type(),
                "tuple" => Type::tuple(self.list("<", ">", Self::parse_type)?),
                "complex" => {
                    self.text.expect("<")?;
                    let part = self.parse_type()?;
                    self.text.expect(">")?;
                    Ok(Type::complex(&part))
                }
                name => element_type(name).ok_or_else(|| Error::invalid(format!("`{name}` is not a type"))),
            },
            _ => return Err(self.text.expected("a type")),
        };
        parsed.map_err(|error| self.text.error_at(start, error))
    }

    /// `<2x?x3xf32, encoding>`
    fn tensor_type(&mut self) -> Result<Type> {
        let start = self.text.offset();
        self.text.expect("<")?;
        let mut sizes = Ints::new();
        let is_unranked = self.text.eat("*") && self.text.eat("x");
        while let Some(b'0'..=b'9' | b'?') = self.text.peek() {
            sizes.push(self.dynamic_size()?);
            self.text.expect("x")?;
        }
        let (element, mut bounds) = (self.parse_type()?, Vec::new());
        while self.text.eat(",") {
            if self.text.eat("#stablehlo.bounds") {
                bounds = self.list("<", ">", Self::dynamic_size)?;
            } else if self.text.eat("#stablehlo.type_extensions") || self.text.eat("#mhlo.type_extensions") {
                self.expect_all(&["<", "bounds", "="])?;
                bounds = self.list("[", "]", Self::dynamic_size)?;
                self.text.expect(">")?;
            } else {
                self.attribute()?;
            }
        }
        self.text.expect(">")?;
        if is_unranked {
            return Ok(Type::UNRANKED);
        }
        Type::tensor(&sizes, &bounds, &element).map_err(|error| self.text.error_at(start, error))
    }

    /// A size, which is negative for `?`.
    fn dynamic_size(&mut self) -> Result<i64> {
        if self.text.eat("?") { Ok(-1) } else { self.text.integer() }
    }

    /// `<i8<-127:127>:f32, scale:zero point>`, or `<i8:f32:axis, {scale:zero point, ...}>`
    fn quantized_type(&mut self) -> Result<Type> {
        let start = self.text.offset();
        self.text.expect("<")?;
        let name = self.text.word()?;
        let bits = name.trim_start_matches(['s', 'u', 'i']).parse().ok();
        let storage =
            bits.map_or(Type::Unsupported("quantized types that store floats"), |bits| Type::integer(bits, true));
        let mut range = None;
        if self.text.eat("<") {
            let low = self.text.integer()?;
            self.text.expect(":")?;
            range = Some(low..=self.text.integer()?);
            self.text.expect(">")?;
        }
        self.text.expect(":")?;
        let own = Quantization::new(&storage, !name.starts_with('u'), &self.parse_type()?);
        let mut own = own.map_err(|error| self.text.error_at(start, error))?;
        own.range = range.unwrap_or(own.range);
        if self.text.eat(":") {
            if self.text.sees("{") {
                return self.here(Err(Error::unimplemented("StableHLO has no types that are quantized by blocks")));
            }
            own.axis = Some(Attr::size_of(self.text.integer()?)?);
        }
        self.text.expect(",")?;
        let pairs = if own.axis.is_some() { self.list("{", "}", Self::scale)? } else { vec![self.scale()?] };
        (own.scales, own.zero_points) = pairs.into_iter().unzip();
        self.text.expect(">")?;
        own.into_type().map_err(|error| self.text.error_at(start, error))
    }

    /// `scale:zero point`, or a scale alone.
    fn scale(&mut self) -> Result<(f64, i64)> {
        let bits = number_bits(self.text.numeral(), ElementType::F64);
        Ok((f64::from_bits(self.here(bits)?), if self.text.eat(":") { self.text.integer()? } else { 0 }))
    }

    fn dialect_type(&mut self) -> Result<Type> {
        let start = self.text.offset();
        self.text.expect("!")?;
        let name = self.text.word()?;
        match name.split_once('.') {
            Some(("stablehlo" | "mhlo", "token")) => Ok(Type::Array(Shape::token())),
            Some(("stablehlo", "future")) => Type::tuple(self.list("<", ">", Self::parse_type)?),
            Some(("quant", "uniform")) => self.quantized_type(),
            Some(_) => {
                if self.text.touches(b'<') {
                    self.text.skip_group()?;
                }
                Ok(Type::Unsupported("types of other dialects"))
            }
            None => {
                let undefined = || self.text.error_at(start, Error::invalid(format!("!{name} is not defined")));
                self.type_aliases.get(name).cloned().ok_or_else(undefined)
            }
        }
    }
}

pub(super) fn element_type(name: &str) -> Option<Type> {
    let integer = |prefix, signed| Some(Type::integer(name.strip_prefix(prefix)?.parse().ok()?, signed));
    let is_named = |element: &&ElementType| element.name().eq_ignore_ascii_case(name) && element.is_float();
    match name {
        "f32" => Some(Type::Element(ElementType::F32)),
        "f64" => Some(Type::Element(ElementType::F64)),
        "i32" => Some(Type::Element(ElementType::S32)),
        "index" => Some(Type::Element(ElementType::S64)),
        "tf32" => Some(Type::TF32),
        "f80" | "f128" | "f8E5M3FNU" => Some(Type::Unsupported("f80, f128 and f8E5M3FNU")),
        _ => integer("i", true)
            .or_else(|| integer("ui", false))
            .or_else(|| integer("si", true))
            .or_else(|| ElementType::ALL.iter().find(is_named).copied().map(Type::Element)),
    }
}
