//! The primitive encodings of MLIR bytecode.

use pjrt_cpu_ir::{Error, Result};

/// The bytes that are still to be read.
#[derive(Clone, Copy, Default)]
pub struct Cursor<'a> {
    bytes: &'a [u8],
    /// Where they start in the file, for alignment.
    position: usize,
}

pub fn malformed(reason: impl std::fmt::Display) -> Error {
    Error::invalid(format!("malformed MLIR bytecode: {reason}"))
}

/// The entry of a table that an index in the file refers to.
pub fn entry<'t, T>(table: &'t [T], index: usize, what: &str) -> Result<&'t T> {
    table.get(index).ok_or_else(|| malformed(format_args!("there is no {what} {index}")))
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub fn rest(&self) -> &'a [u8] {
        self.bytes
    }

    /// Splits off the next bytes.
    pub fn take(&mut self, length: usize) -> Result<Self> {
        let Some((bytes, rest)) = self.bytes.split_at_checked(length) else {
            return Err(malformed(format_args!("the data at byte {} is cut short", self.position)));
        };
        let taken = Self { bytes, position: self.position };
        *self = Self { bytes: rest, position: self.position + length };
        Ok(taken)
    }

    pub fn byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?.bytes[0])
    }

    /// An integer whose first byte has one trailing zero for each byte that follows.
    pub fn varint(&mut self) -> Result<u64> {
        let first = self.byte()?;
        if first & 1 == 1 {
            return Ok(u64::from(first >> 1));
        }
        let length = first.trailing_zeros();
        let rest = self.take(length as usize)?.bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
        Ok(if first == 0 { rest } else { (rest << 8 | u64::from(first)) >> (length + 1) })
    }

    pub fn signed(&mut self) -> Result<i64> {
        let zigzag = self.varint()?;
        Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    pub fn index(&mut self) -> Result<usize> {
        usize::try_from(self.varint()?).map_err(malformed)
    }

    /// An index with a flag in its lowest bit.
    pub fn flagged(&mut self) -> Result<(usize, bool)> {
        self.index().map(|value| (value >> 1, value & 1 == 1))
    }

    /// The length of a list whose items take a byte or more each.
    pub fn count(&mut self) -> Result<usize> {
        let count = self.index()?;
        self.clone().take(count)?;
        Ok(count)
    }

    /// A list that starts with its length.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..self.count()?).map(|_| item(self)).collect()
    }

    /// Bytes that start with their length.
    pub fn blob(&mut self) -> Result<Self> {
        let length = self.index()?;
        self.take(length)
    }

    /// The bits of a number of this width.
    pub fn bits(&mut self, width: u32) -> Result<u64> {
        if width <= 8 { self.byte().map(u64::from) } else { self.signed().map(|value| value as u64) }
    }

    /// Text that ends with a zero byte.
    pub fn terminated_text(&mut self) -> Result<&'a str> {
        let length = self.bytes.iter().position(|&byte| byte == 0).unwrap_or(self.bytes.len());
        str::from_utf8(&self.take(length + 1)?.bytes[..length]).map_err(malformed)
    }

    /// A section's identifier and contents.
    pub fn section(&mut self) -> Result<(u8, Self)> {
        const ALIGNED: u8 = 0x80;
        let header = self.byte()?;
        let length = self.index()?;
        if header & ALIGNED != 0 {
            let aligned = self.index().map(|alignment| self.position.checked_next_multiple_of(alignment))?;
            self.take(aligned.ok_or_else(|| malformed("a section has an impossible alignment"))? - self.position)?;
        }
        Ok((header & !ALIGNED, self.take(length)?))
    }
}
