//! The constants of a program, in one block.

use pjrt_cpu_ir::{Literal, Result};
use rustc_hash::FxHashMap;

use super::layout::alignment_for;
use crate::Memory;

/// How much of a constant is hashed. Weights can be gigabytes, and mostly differ early.
const HASHED_BYTES: usize = 256;

#[derive(PartialEq, Eq)]
struct Contents<'c>(&'c [u8]);

impl std::hash::Hash for Contents<'_> {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (self.0.len(), &self.0[..self.0.len().min(HASHED_BYTES)]).hash(state);
    }
}

/// The offset of each distinct constant.
#[derive(Default)]
pub(super) struct Constants<'c> {
    offsets: FxHashMap<Contents<'c>, usize>,
    bytes: usize,
}

impl<'c> Constants<'c> {
    pub(super) fn offset_of(&mut self, literal: &'c Literal) -> usize {
        let contents = literal.bytes();
        *self.offsets.entry(Contents(contents)).or_insert_with(|| {
            let offset = self.bytes.next_multiple_of(alignment_for(contents.len()));
            self.bytes = offset + contents.len();
            offset
        })
    }

    pub(super) fn into_memory(self) -> Result<Memory> {
        let mut memory = Memory::new(self.bytes)?;
        for (Contents(contents), offset) in self.offsets {
            memory[offset..][..contents.len()].copy_from_slice(contents);
        }
        Ok(memory)
    }
}
