//! The encodings of the types of the `vhlo` and `builtin` dialects.

use pjrt_cpu_ir::{ElementType, Result, Shape};

use super::Parser;
use super::cursor::{Cursor, entry};
use super::tables::Encoded;
use crate::generic::{Quantization, Type};
use crate::text;

const UNKNOWN: Type = Type::Unsupported("types other than tensors of numbers, tokens and tuples");

impl<'a> Parser<'a> {
    pub(super) fn type_at(&mut self, index: usize) -> Result<Type> {
        if let Some(known) = entry(&self.types, index, "type")? {
            return Ok(known.clone());
        }
        let Encoded { dialect, is_binary, mut data } = self.tables.types[index];
        let decoded = self.nested(|parser| match dialect {
            _ if !is_binary => text::parse_type(data.terminated_text()?),
            "vhlo" => parser.vhlo_type(&mut data),
            "builtin" => parser.builtin_type(&mut data),
            // A token keeps its own dialect where it enters one of Shardy's operations.
            "stablehlo" if data.varint()? == 0 => Ok(Type::Array(Shape::token())),
            _ => Ok(UNKNOWN),
        })?;
        self.types[index] = Some(decoded.clone());
        Ok(decoded)
    }

    pub(super) fn next_type(&mut self, data: &mut Cursor<'a>) -> Result<Type> {
        self.type_at(data.index()?)
    }

    fn vhlo_type(&mut self, data: &mut Cursor<'a>) -> Result<Type> {
        match data.varint()? {
            1 => Ok(Type::complex(&self.next_type(data)?)),
            8 => self.function_type(data),
            20 | 41 => self.tensor_type(data, &[]),
            21 => self.encoded_tensor_type(data),
            22 => Ok(Type::Array(Shape::token())),
            23 => Type::tuple(data.list(|data| self.next_type(data))?),
            code @ (24 | 30) => self.quantized_type(data, code == 30),
            25 => Ok(Type::UNRANKED),
            33 => Ok(Type::NONE),
            34 => Ok(Type::TF32),
            // A future is the value that it will hold, for execution is synchronous.
            42 => Type::tuple(data.list(|data| self.next_type(data))?),
            code => Ok(vhlo_element(code).map_or(UNKNOWN, Type::Element)),
        }
    }

    fn builtin_type(&mut self, data: &mut Cursor<'a>) -> Result<Type> {
        const UNSIGNED: u64 = 2;
        match data.varint()? {
            0 => data.varint().map(|packed| Type::integer(packed >> 2, packed & 3 != UNSIGNED)),
            2 => self.function_type(data),
            9 => Ok(Type::complex(&self.next_type(data)?)),
            10 | 13 => self.tensor_type(data, &[]),
            14 => self.encoded_tensor_type(data),
            15 => Type::tuple(data.list(|data| self.next_type(data))?),
            18 => Ok(Type::UNRANKED),
            code => Ok(builtin_element(code).map_or(UNKNOWN, Type::Element)),
        }
    }

    fn tensor_type(&mut self, data: &mut Cursor<'a>, bounds: &[i64]) -> Result<Type> {
        Type::tensor(&data.list(Cursor::signed)?, bounds, &self.next_type(data)?)
    }

    fn encoded_tensor_type(&mut self, data: &mut Cursor<'a>) -> Result<Type> {
        let bounds = self.attribute(data)?.ints().unwrap_or_default();
        self.tensor_type(data, &bounds)
    }

    fn quantized_type(&mut self, data: &mut Cursor<'a>, has_axis: bool) -> Result<Type> {
        const SIGNED: u64 = 1;
        let is_signed = data.varint()? & SIGNED != 0;
        let mut own = Quantization::new(&self.next_type(data)?, is_signed, &self.next_type(data)?)?;
        let scale = |data: &mut Cursor| data.bits(64).map(f64::from_bits);
        if has_axis {
            (own.axis, own.range) = (Some(data.index()?), data.signed()?..=data.signed()?);
            (own.scales, own.zero_points) = (data.list(scale)?, data.list(Cursor::signed)?);
        } else {
            (own.scales, own.zero_points) = (vec![scale(data)?], vec![data.signed()?]);
            own.range = data.signed()?..=data.signed()?;
        }
        own.into_type()
    }

    fn function_type(&mut self, data: &mut Cursor<'a>) -> Result<Type> {
        data.list(Cursor::index)?;
        Type::function(data.list(|data| self.next_type(data))?)
    }
}

fn vhlo_element(code: u64) -> Option<ElementType> {
    use ElementType::*;
    Some(match code {
        0 => Pred,
        2..=7 => [BF16, F16, F32, F64, F8E4M3FN, F8E5M2][code as usize - 2],
        // The first is `index`.
        9..=19 => [S64, S4, S8, S16, S32, S64, U4, U8, U16, U32, U64][code as usize - 9],
        27..=29 => [F8E4M3FNUZ, F8E5M2FNUZ, F8E4M3B11FNUZ][code as usize - 27],
        31 => S2,
        32 => U2,
        35..=40 => [F8E4M3, F8E3M4, F4E2M1FN, F6E2M3FN, F6E3M2FN, F8E8M0FNU][code as usize - 35],
        _ => return None,
    })
}

fn builtin_element(code: u64) -> Option<ElementType> {
    use ElementType::*;
    Some(match code {
        1 => S64,
        3..=6 => [BF16, F16, F32, F64][code as usize - 3],
        _ => return None,
    })
}
