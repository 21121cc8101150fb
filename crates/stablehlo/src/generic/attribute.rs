//! Attributes, and typed access to them.

use std::rc::Rc;

use pjrt_cpu_ir::{Dims, ElementType, Error, Literal, Result, Scalar};
use smallvec::SmallVec;

use super::nested::{Extent, Nested};
use super::{Dense, Type};

/// A list of integers.
pub type Ints = SmallVec<[i64; 4]>;

/// An attribute and its name.
pub type Entry<'a> = (&'a str, Attr<'a>);

/// An attribute. The structured attributes of dialects are dictionaries.
#[derive(Clone, Debug)]
pub enum Attr<'a> {
    /// A boolean, an integer or a float, by its bits.
    Number(ElementType, u64),
    /// A string, a symbol or a case of an enumeration.
    Text(&'a str),
    /// A string that is not in the input as it stands, or is not UTF-8.
    Bytes(Rc<[u8]>),
    /// A list.
    List(Nested<Attr<'a>>),
    /// Named attributes.
    Dictionary(Nested<Entry<'a>>),
    /// A constant tensor or array.
    Dense(Rc<Dense>),
    /// A type.
    Type(Rc<Type>),
    /// Something that has no bearing on what a program computes.
    Opaque,
}

impl From<i64> for Attr<'_> {
    fn from(value: i64) -> Self {
        Self::Number(ElementType::S64, value as u64)
    }
}

impl From<f64> for Attr<'_> {
    fn from(value: f64) -> Self {
        Self::Number(ElementType::F64, value.to_bits())
    }
}

impl From<bool> for Attr<'_> {
    fn from(value: bool) -> Self {
        Self::Number(ElementType::Pred, value.into())
    }
}

impl<'a> From<&'a str> for Attr<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text)
    }
}

impl From<Dense> for Attr<'_> {
    fn from(dense: Dense) -> Self {
        Self::Dense(Rc::new(dense))
    }
}

impl From<Type> for Attr<'_> {
    fn from(value: Type) -> Self {
        Self::Type(Rc::new(value))
    }
}

impl<'a> Attr<'a> {
    /// A list.
    pub fn list(items: Vec<Self>) -> Result<Self> {
        Nested::new(items, Self::extent).map(Self::List)
    }

    /// A list of integers.
    pub fn int_list(values: impl IntoIterator<Item = i64>) -> Result<Self> {
        Self::list(values.into_iter().map(Self::from).collect())
    }

    /// A dictionary.
    pub fn dictionary(entries: Vec<Entry<'a>>) -> Result<Self> {
        Nested::new(entries, |(_, value)| value.extent()).map(Self::Dictionary)
    }

    fn extent(&self) -> Extent {
        match self {
            Self::List(items) => items.extent,
            Self::Dictionary(entries) => entries.extent,
            _ => Extent::LEAF,
        }
    }

    pub(crate) fn scalar(&self) -> Result<Scalar> {
        match *self {
            Self::Number(element, bits) => Ok(Scalar::from_bits(element, bits.into())),
            _ => Err(expected("a number")),
        }
    }

    /// Its value, if it is an integer or a boolean.
    pub fn int(&self) -> Result<i64> {
        integer(self.scalar()?)
    }

    /// Its value, if it is a number.
    pub fn float(&self) -> Result<f64> {
        self.scalar().map(Scalar::to_f64)
    }

    /// Its bytes, if it is a string.
    pub fn bytes(&self) -> Result<&[u8]> {
        match self {
            Self::Text(text) => Ok(text.as_bytes()),
            Self::Bytes(bytes) => Ok(bytes),
            _ => Err(expected("a string")),
        }
    }

    /// Its text, if it is a string, a symbol or a case of an enumeration.
    pub fn text(&self) -> Result<&str> {
        match self {
            Self::Text(text) => Ok(text),
            _ => str::from_utf8(self.bytes()?).map_err(|_| expected("UTF-8")),
        }
    }

    /// Its items, if it is a list.
    pub fn items(&self) -> Result<&[Self]> {
        if let Self::List(items) = self { Ok(items) } else { Err(expected("a list")) }
    }

    /// Its entries, if it is a dictionary.
    pub fn fields(&self) -> Result<Attributes<'_>> {
        if let Self::Dictionary(entries) = self { Ok(Attributes(entries)) } else { Err(expected("a dictionary")) }
    }

    /// Its tensor, if it is one.
    pub fn dense(&self) -> Result<&Dense> {
        if let Self::Dense(dense) = self { Ok(dense) } else { Err(expected("a dense tensor")) }
    }

    /// Its integers in row-major order, if it is a tensor or nested lists of them.
    pub fn ints(&self) -> Result<Ints> {
        match self {
            Self::Dense(dense) => Self::ints_of(&dense.to_literal()?),
            Self::List(items) => items.iter().try_fold(Ints::new(), |mut all, item| {
                match item {
                    Self::List(_) => all.extend(item.ints()?),
                    _ => all.push(item.int()?),
                }
                Ok(all)
            }),
            _ => Err(expected("a list of integers")),
        }
    }

    /// Like [`Attr::ints`], for sizes and axes.
    pub fn dims(&self) -> Result<Dims> {
        self.ints()?.into_iter().map(Self::size_of).collect()
    }

    pub(crate) fn ints_of(literal: &Literal) -> Result<Ints> {
        literal.values().map(integer).collect()
    }

    pub(crate) fn size_of(value: i64) -> Result<usize> {
        usize::try_from(value).map_err(|_| Error::invalid(format!("{value} is negative")))
    }
}

fn integer(scalar: Scalar) -> Result<i64> {
    match scalar {
        Scalar::Int(value) => i64::try_from(value).map_err(|_| expected("an integer below 2^63")),
        _ => Err(expected("an integer")),
    }
}

fn expected(what: &str) -> Error {
    Error::invalid(format!("expected {what}"))
}

/// Named attributes. An error names the attribute.
#[derive(Clone, Copy, Debug, Default)]
pub struct Attributes<'a>(pub &'a [Entry<'a>]);

impl<'a> Attributes<'a> {
    /// The attribute with this name. A later one hides an earlier one.
    pub fn find(self, name: &str) -> Option<&'a Attr<'a>> {
        self.0.iter().rev().find(|(key, _)| *key == name).map(|(_, value)| value)
    }

    /// Reads an attribute that may be absent.
    pub fn optional<T>(self, name: &str, read: impl FnOnce(&'a Attr<'a>) -> Result<T>) -> Result<Option<T>> {
        self.find(name).map(read).transpose().map_err(|error| error.context(format_args!("attribute `{name}`")))
    }

    /// Reads an attribute that must be present.
    pub fn get<T>(self, name: &str, read: impl FnOnce(&'a Attr<'a>) -> Result<T>) -> Result<T> {
        self.optional(name, read)?.ok_or_else(|| Error::invalid(format!("attribute `{name}` is missing")))
    }

    /// A size or an axis.
    pub fn size(self, name: &str) -> Result<usize> {
        self.get(name, |value| Attr::size_of(value.int()?))
    }

    /// A size or an axis, with a default.
    pub fn size_or(self, name: &str, default: usize) -> Result<usize> {
        if self.find(name).is_some() { self.size(name) } else { Ok(default) }
    }

    /// A boolean, which is false if absent.
    pub fn flag(self, name: &str) -> Result<bool> {
        Ok(self.optional(name, Attr::int)?.is_some_and(|value| value != 0))
    }

    /// A string or a symbol.
    pub fn text(self, name: &str) -> Result<&'a str> {
        self.get(name, Attr::text)
    }

    /// A case of an enumeration.
    pub fn case<T>(self, name: &str, from_name: fn(&str) -> Option<T>) -> Result<T> {
        self.get(name, |value| {
            let text = value.text()?;
            from_name(text).ok_or_else(|| Error::invalid(format!("`{text}` is not one of its values")))
        })
    }

    /// Integers, of which there are none if it is absent.
    pub fn ints(self, name: &str) -> Result<Ints> {
        self.optional(name, Attr::ints).map(Option::unwrap_or_default)
    }

    /// Sizes or axes, of which there are none if it is absent.
    pub fn dims(self, name: &str) -> Result<Dims> {
        self.optional(name, Attr::dims).map(Option::unwrap_or_default)
    }

    /// A list, which is empty if absent.
    pub fn items(self, name: &str) -> Result<&'a [Attr<'a>]> {
        self.optional(name, Attr::items).map(Option::unwrap_or_default)
    }
}
