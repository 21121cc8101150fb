//! Locations, reduced to a name and the innermost source position.

use std::fmt::Write;

use pjrt_cpu_ir::{Location, Result};

use super::Parser;
use super::cursor::{Cursor, entry};

const STRING: u64 = 2;
const CALL_SITE: u64 = 10;
const POSITION: u64 = 11;
const FUSED: u64 = 12;
const FUSED_WITH_METADATA: u64 = 13;
const NAMED: u64 = 14;
const RANGE: u64 = 22;

/// How many wrappers are opened in search of a position.
const MAX_WRAPPERS: usize = 16;

/// How much of the end of a name or a path is kept.
const MAX_TEXT_BYTES: usize = 200;

impl<'a> Parser<'a> {
    pub(super) fn location(&mut self, index: usize) -> Result<Location> {
        if let Some(known) = entry(&self.locations, index, "location")? {
            return Ok(known.clone());
        }
        let description = self.describe_location(index)?;
        let location = if description.is_empty() { Location::default() } else { Location::new(description) };
        self.locations[index] = Some(location.clone());
        Ok(location)
    }

    fn describe_location(&self, mut index: usize) -> Result<String> {
        let mut description = String::with_capacity(2 * MAX_TEXT_BYTES);
        for _ in 0..MAX_WRAPPERS {
            let Some((code, mut data)) = self.builtin_entry(index)? else { break };
            match code {
                CALL_SITE => {}
                FUSED | FUSED_WITH_METADATA if data.index()? > 0 => {}
                NAMED => {
                    // JAX wraps an operation's name in that of its primitive, which ends with a colon.
                    let name = self.location_text(&mut data)?;
                    if description.is_empty() && !name.ends_with(':') {
                        description.push_str(&name);
                    }
                }
                POSITION | RANGE => {
                    self.append_position(&mut description, data, code)?;
                    break;
                }
                _ => break,
            }
            index = data.index()?;
        }
        Ok(description)
    }

    fn append_position(&self, description: &mut String, mut data: Cursor<'a>, code: u64) -> Result<()> {
        let (open, close) = if description.is_empty() { ("", "") } else { (" (", ")") };
        description.push_str(open);
        description.push_str(&self.location_text(&mut data)?);
        let numbers = if code == RANGE { data.index()?.min(2) } else { 2 };
        for _ in 0..numbers {
            // Writing to a string cannot fail.
            let _ = write!(description, ":{}", data.varint()?);
        }
        description.push_str(close);
        Ok(())
    }

    fn builtin_entry(&self, index: usize) -> Result<Option<(u64, Cursor<'a>)>> {
        let mut encoded = *entry(&self.tables.attributes, index, "location")?;
        if !encoded.is_binary || encoded.dialect != "builtin" {
            return Ok(None);
        }
        Ok(Some((encoded.data.varint()?, encoded.data)))
    }

    fn location_text(&self, data: &mut Cursor<'a>) -> Result<std::borrow::Cow<'a, str>> {
        let Some((STRING, mut string)) = self.builtin_entry(data.index()?)? else { return Ok("".into()) };
        let bytes = self.tables.string(string.index()?)?;
        Ok(String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(MAX_TEXT_BYTES)..]))
    }
}
