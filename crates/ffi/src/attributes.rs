//! Attributes in the form that handlers read.

use std::any::Any;
use std::ffi::c_void;

use pjrt_c_api::*;
use pjrt_cpu_ir::{Attribute, Literal, Result};

use crate::data_type::data_type;

/// A table of attributes, with the memory that it points into.
pub(crate) struct Attributes {
    table: XLA_FFI_Attrs,
    _storage: Storage,
}

// SAFETY: the pointers lead only into the storage, which holds plain data that nothing writes.
unsafe impl Send for Attributes {}
// SAFETY: as for `Send`.
unsafe impl Sync for Attributes {}

impl Attributes {
    pub(crate) fn new(attributes: &[(String, Attribute)]) -> Result<Attributes> {
        let mut storage = Storage::default();
        Ok(Attributes { table: storage.table(attributes)?, _storage: storage })
    }

    pub(crate) fn table(&self) -> &XLA_FFI_Attrs {
        &self.table
    }
}

impl Default for Attributes {
    fn default() -> Attributes {
        Attributes { table: Versioned::new(), _storage: Storage::default() }
    }
}

/// Vectors, whose elements stay in place until it is dropped.
#[derive(Default)]
struct Storage(Vec<Box<dyn Any>>);

impl Storage {
    fn keep<T: 'static>(&mut self, mut values: Vec<T>) -> *mut T {
        let start = values.as_mut_ptr();
        self.0.push(Box::new(values));
        start
    }

    /// A copy that is aligned for any element type, and followed by a zero byte.
    fn bytes(&mut self, bytes: &[u8]) -> *mut c_void {
        let mut words = vec![0u128; bytes.len() / 16 + 1];
        for (word, chunk) in words.iter_mut().zip(bytes.chunks(16)) {
            let mut padded = [0; 16];
            padded[..chunk.len()].copy_from_slice(chunk);
            *word = u128::from_ne_bytes(padded);
        }
        self.keep(words).cast()
    }

    fn span(&mut self, bytes: &[u8]) -> *mut XLA_FFI_ByteSpan {
        let span = XLA_FFI_ByteSpan { ptr: self.bytes(bytes).cast(), len: bytes.len() };
        self.keep(vec![span])
    }

    fn elements(&mut self, literal: &Literal) -> Result<(XLA_FFI_DataType, *mut c_void)> {
        Ok((data_type(literal.shape().element)?, self.bytes(literal.bytes())))
    }

    fn value(&mut self, attribute: &Attribute) -> Result<(XLA_FFI_AttrType, *mut c_void)> {
        Ok(match attribute {
            Attribute::Scalar(literal) => {
                let (dtype, value) = self.elements(literal)?;
                (XLA_FFI_AttrType::SCALAR, self.keep(vec![XLA_FFI_Scalar { dtype, value }]).cast())
            }
            Attribute::Array(literal) => {
                let (dtype, data) = self.elements(literal)?;
                let array = XLA_FFI_Array { dtype, size: literal.shape().count(), data };
                (XLA_FFI_AttrType::ARRAY, self.keep(vec![array]).cast())
            }
            Attribute::String(bytes) => (XLA_FFI_AttrType::STRING, self.span(bytes).cast()),
            Attribute::Dictionary(entries) => {
                let table = self.table(entries)?;
                (XLA_FFI_AttrType::DICTIONARY, self.keep(vec![table]).cast())
            }
        })
    }

    fn table(&mut self, attributes: &[(String, Attribute)]) -> Result<XLA_FFI_Attrs> {
        // Handlers search by bisection.
        let mut sorted: Vec<_> = attributes.iter().collect();
        sorted.sort_by_key(|(name, _)| name);
        let names = sorted.iter().map(|(name, _)| self.span(name.as_bytes())).collect();
        let (types, values) = sorted.iter().map(|(_, value)| self.value(value)).collect::<Result<_>>()?;
        let (types, names, attrs) = (self.keep(types), self.keep(names), self.keep(values));
        Ok(XLA_FFI_Attrs { size: sorted.len() as i64, types, names, attrs, ..Versioned::new() })
    }
}
