//! The sections of a file, cut into entries that are decoded when they are needed.

use pjrt_cpu_ir::{Error, Result};

use super::cursor::{Cursor, entry, malformed};
use super::{MAGIC, properties, version};

/// An attribute or a type, still encoded.
#[derive(Clone, Copy)]
pub struct Encoded<'a> {
    pub dialect: &'a str,
    /// Whether the dialect's own encoding is used, rather than text.
    pub is_binary: bool,
    pub data: Cursor<'a>,
}

/// What is known about all operations of one name.
#[derive(Clone, Copy)]
pub struct OperationKind<'a> {
    pub dialect: &'a str,
    pub name: &'a str,
    pub properties: properties::Names,
}

#[derive(Default)]
pub struct Tables<'a> {
    pub version: u64,
    pub strings: Vec<&'a [u8]>,
    pub operation_kinds: Vec<OperationKind<'a>>,
    pub attributes: Vec<Encoded<'a>>,
    pub types: Vec<Encoded<'a>>,
    pub properties: Vec<Cursor<'a>>,
    pub operations: Cursor<'a>,
}

impl<'a> Tables<'a> {
    pub fn read(file: &'a [u8]) -> Result<Self> {
        let mut cursor = Cursor::new(file);
        if cursor.take(MAGIC.len())?.rest() != MAGIC {
            return Err(malformed("it does not start with MLIR's magic number"));
        }
        let version = cursor.varint()?;
        let producer = cursor.terminated_text()?;
        if version > version::LATEST {
            return Err(Error::unimplemented(format!(
                "{producer} wrote MLIR bytecode version {version}, and the latest supported is {}",
                version::LATEST
            )));
        }
        let mut sections = [Cursor::default(); 9];
        while !cursor.is_empty() {
            let (id, data) = cursor.section()?;
            *sections.get_mut(usize::from(id)).ok_or_else(|| malformed(format_args!("unknown section {id}")))? = data;
        }
        let [strings, mut dialects, entries, entry_sizes, operations, _, _, _, mut properties] = sections;
        let mut tables = Self { version, strings: read_strings(strings)?, operations, ..Self::default() };
        let dialect_names = dialects.list(|cursor| tables.read_dialect(cursor))?;
        tables.read_operation_kinds(dialects, &dialect_names)?;
        tables.read_entries(entry_sizes, entries, &dialect_names)?;
        if !properties.is_empty() {
            tables.properties = properties.list(Cursor::blob)?;
        }
        Ok(tables)
    }

    pub fn string(&self, index: usize) -> Result<&'a [u8]> {
        entry(&self.strings, index, "string").copied()
    }

    pub fn text(&self, index: usize) -> Result<&'a str> {
        str::from_utf8(self.string(index)?).map_err(malformed)
    }

    /// An index that has a flag from this version on.
    pub fn flagged_since(&self, version: u64, cursor: &mut Cursor, default: bool) -> Result<(usize, bool)> {
        if self.version >= version { cursor.flagged() } else { Ok((cursor.index()?, default)) }
    }

    fn read_dialect(&self, cursor: &mut Cursor<'a>) -> Result<&'a str> {
        let (name, has_version) = self.flagged_since(version::DIALECT_VERSIONS, cursor, false)?;
        if has_version {
            cursor.section()?;
        }
        self.text(name)
    }

    fn read_operation_kinds(&mut self, mut cursor: Cursor<'a>, dialects: &[&'a str]) -> Result<()> {
        if self.version >= version::OPTIONAL_ARGUMENT_LOCATIONS {
            self.operation_kinds.reserve(cursor.count()?);
        }
        while !cursor.is_empty() {
            let dialect = *entry(dialects, cursor.index()?, "dialect")?;
            for _ in 0..cursor.count()? {
                let name = self.text(self.flagged_since(version::PROPERTIES, &mut cursor, false)?.0)?;
                let properties = properties::names(dialect, name);
                self.operation_kinds.push(match (dialect, name.rsplit_once("_v")) {
                    ("vhlo", Some((name, _))) => OperationKind { dialect: "stablehlo", name, properties },
                    _ => OperationKind { dialect, name, properties },
                });
            }
        }
        Ok(())
    }

    fn read_entries(&mut self, mut sizes: Cursor<'a>, mut data: Cursor<'a>, dialects: &[&'a str]) -> Result<()> {
        let (attribute_count, type_count) = (sizes.count()?, sizes.count()?);
        let mut entries = Vec::with_capacity(attribute_count + type_count);
        while !sizes.is_empty() {
            let dialect = *entry(dialects, sizes.index()?, "dialect")?;
            for _ in 0..sizes.count()? {
                let (size, is_binary) = sizes.flagged()?;
                entries.push(Encoded { dialect, is_binary, data: data.take(size)? });
            }
        }
        if entries.len() != attribute_count + type_count {
            return Err(malformed("the number of attributes and types is not the declared one"));
        }
        self.types = entries.split_off(attribute_count);
        self.attributes = entries;
        Ok(())
    }
}

/// The lengths come last to first, and each counts a terminating zero.
fn read_strings(mut cursor: Cursor<'_>) -> Result<Vec<&[u8]>> {
    let lengths = cursor.list(Cursor::index)?;
    let string = |&length| Ok(cursor.take(length)?.rest().split_last().map_or(&[][..], |(_, text)| text));
    lengths.iter().rev().map(string).collect()
}
