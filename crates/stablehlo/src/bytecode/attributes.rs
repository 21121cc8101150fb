//! The encodings of the attributes of the `vhlo`, `builtin` and `sdy` dialects.

use pjrt_cpu_ir::Result;

use super::Parser;
use super::cursor::{Cursor, entry, malformed};
use super::tables::Encoded;
use crate::generic::{Attr, Dense, Type};
use crate::text;

impl<'a> Parser<'a> {
    pub(super) fn attribute(&mut self, data: &mut Cursor<'a>) -> Result<Attr<'a>> {
        self.attribute_at(data.index()?)
    }

    pub(super) fn optional_attribute(&mut self, data: &mut Cursor<'a>) -> Result<Option<Attr<'a>>> {
        let (index, is_present) = data.flagged()?;
        is_present.then(|| self.attribute_at(index)).transpose()
    }

    fn attribute_at(&mut self, index: usize) -> Result<Attr<'a>> {
        if let Some(known) = entry(&self.attributes, index, "attribute")? {
            return Ok(known.clone());
        }
        let Encoded { dialect, is_binary, mut data } = self.tables.attributes[index];
        let decoded = self.nested(|parser| match dialect {
            _ if !is_binary => text::parse_attribute(data.terminated_text()?),
            "vhlo" => parser.vhlo_attribute(&mut data),
            "builtin" => parser.builtin_attribute(&mut data),
            "sdy" => parser.sdy_attribute(&mut data),
            _ => Ok(Attr::Opaque),
        })?;
        self.attributes[index] = Some(decoded.clone());
        Ok(decoded)
    }

    fn vhlo_attribute(&mut self, data: &mut Cursor<'a>) -> Result<Attr<'a>> {
        match data.varint()? {
            1 => self.list(data),
            2 => Ok((data.varint()? != 0).into()),
            3 => case(data, &["EQ", "NE", "GE", "GT", "LE", "LT"]),
            4 => case(data, &["NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED"]),
            5 => Ok((data.varint()? as i64).into()),
            6 => self.dictionary(data),
            7 => case(data, &["FFT", "IFFT", "RFFT", "IRFFT"]),
            8 | 9 => self.number(data),
            10 => Attr::dictionary(vec![
                ("output_tuple_indices", ints(data)?),
                ("operand_index", data.signed()?.into()),
                ("operand_tuple_indices", ints(data)?),
            ]),
            11 => case(data, &["DEFAULT", "HIGH", "HIGHEST", "PACKED_NIBBLE"]),
            12 => case(data, &["DEFAULT", "THREE_FRY", "PHILOX"]),
            13 => case(data, &["", "UNIFORM", "NORMAL"]),
            14 => self.string(data),
            15 => self.tensor(data),
            16 => case(data, &["TRANSPOSE_INVALID", "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"]),
            17 => self.next_type(data).map(Attr::from),
            18 => ints(data),
            19 => case(data, &["DEFAULT", "HIGHEST", "TOLERANCE"]),
            20 => Attr::dictionary(vec![
                ("atol", f64::from_bits(data.bits(64)?).into()),
                ("rtol", f64::from_bits(data.bits(64)?).into()),
                ("ulps", data.signed()?.into()),
                ("mode", self.attribute(data)?),
            ]),
            21 => sub_axis(data),
            22 => {
                let name = self.attribute(data)?;
                let sub_axis = (data.varint()? != 0).then(|| self.attribute(data)).transpose()?;
                Attr::axis_reference(name, sub_axis)
            }
            23 => Attr::dictionary(vec![("mesh", self.attribute(data)?), ("axes", self.attribute(data)?)]),
            24 => Attr::mesh_axis(self.attribute(data)?, data.signed()?),
            25 => Attr::mesh(self.attribute(data)?, self.optional_attribute(data)?),
            _ => Ok(Attr::Opaque),
        }
    }

    fn builtin_attribute(&mut self, data: &mut Cursor<'a>) -> Result<Attr<'a>> {
        match data.varint()? {
            0 => self.list(data),
            1 => self.dictionary(data),
            2 | 3 => self.string(data),
            4 => self.attribute(data),
            6 => self.next_type(data).map(Attr::from),
            7 => Ok(true.into()),
            8 | 9 => self.number(data),
            17 => {
                let (element, length) = (self.next_type(data)?, data.varint()? as i64);
                let Type::Array(shape) = Type::tensor(&[length], &[], &element)? else { return Ok(Attr::Opaque) };
                Dense::from_elements(shape, data.blob()?.rest().to_vec()).map(Attr::from)
            }
            18 => self.tensor(data),
            _ => Ok(Attr::Opaque),
        }
    }

    fn sdy_attribute(&mut self, data: &mut Cursor<'a>) -> Result<Attr<'a>> {
        match data.varint()? {
            0 | 7 | 9 | 16 => self.list(data),
            8 => ints(data),
            10 => {
                let (sizes, operands, results, _reduced) =
                    (ints(data)?, self.list(data)?, self.list(data)?, ints(data)?);
                Attr::sharding_rule(sizes, operands, results, ints(data)?)
            }
            1 => Attr::mesh_axis(self.string(data)?, data.signed()?),
            2 => Attr::mesh(self.list(data)?, Some(ints(data)?)),
            3 => sub_axis(data),
            4 => Attr::axis_reference(self.string(data)?, self.optional_attribute(data)?),
            5 => Attr::dimension_sharding(self.list(data)?, data.byte()? == 0),
            17 => Err(pjrt_cpu_ir::Error::unimplemented("an unreduced array must be a sum")),
            code @ (6 | 15) => {
                let (mesh, dimensions, replicated) = (self.attribute(data)?, self.list(data)?, self.list(data)?);
                Attr::tensor_sharding(mesh, dimensions, replicated, (code != 6).then(|| self.list(data)).transpose()?)
            }
            _ => Ok(Attr::Opaque),
        }
    }

    fn list(&mut self, data: &mut Cursor<'a>) -> Result<Attr<'a>> {
        Attr::list(data.list(|data| self.attribute(data))?)
    }

    fn dictionary(&mut self, data: &mut Cursor<'a>) -> Result<Attr<'a>> {
        Attr::dictionary(data.list(|data| match self.attribute(data)? {
            Attr::Text(name) => Ok((name, self.attribute(data)?)),
            _ => Err(malformed("the name of an attribute is not text")),
        })?)
    }

    fn string(&mut self, data: &mut Cursor<'a>) -> Result<Attr<'a>> {
        let bytes = self.tables.string(data.index()?)?;
        if let Ok(text) = str::from_utf8(bytes) {
            return Ok(Attr::Text(text));
        }
        self.expand(bytes.len() / size_of::<Attr>())?;
        Ok(Attr::Bytes(bytes.into()))
    }

    fn number(&mut self, data: &mut Cursor<'a>) -> Result<Attr<'a>> {
        match self.next_type(data)? {
            Type::Element(element) if element.bits() <= 64 => {
                Ok(Attr::Number(element, data.bits(element.bits())? & u64::MAX >> (64 - element.bits())))
            }
            _ => Ok(Attr::Opaque),
        }
    }

    fn tensor(&mut self, data: &mut Cursor<'a>) -> Result<Attr<'a>> {
        let Some(shape) = self.next_type(data)?.stored_shape().cloned() else { return Ok(Attr::Opaque) };
        Dense::from_raw(shape, data.blob()?.rest()).map(Attr::from)
    }
}

fn case(data: &mut Cursor, names: &[&'static str]) -> Result<Attr<'static>> {
    entry(names, data.index()?, "case of an enumeration numbered").map(|&name| name.into())
}

fn ints(data: &mut Cursor) -> Result<Attr<'static>> {
    Attr::int_list(data.list(Cursor::signed)?)
}

fn sub_axis(data: &mut Cursor) -> Result<Attr<'static>> {
    Attr::sub_axis(data.signed()?, data.signed()?)
}
