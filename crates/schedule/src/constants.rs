//! The constants of a program, in one block.

use pjrt_cpu_ir::Literal;
use rustc_hash::FxHashMap;

use crate::buffers::CONSTANTS;
use crate::layout::alignment_for;
use crate::library::Packed;
use crate::thunk::{Place, Span};

/// How much of a constant is hashed. Weights can be gigabytes, and mostly differ early.
const HASHED_BYTES: usize = 256;

#[derive(PartialEq, Eq)]
struct Contents<'c>(&'c [u8]);

impl std::hash::Hash for Contents<'_> {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (self.0.len(), &self.0[..self.0.len().min(HASHED_BYTES)]).hash(state);
    }
}

/// A constant's place in the block.
pub struct Constant<'c> {
    /// The bytes before it.
    pub offset: usize,
    /// Its bytes, as the program has them.
    pub contents: &'c [u8],
    /// The routine that packs them, unless they are copied as they are.
    pub packer: Option<usize>,
}

/// The offset of each distinct constant.
#[derive(Default)]
pub(crate) struct Constants<'c> {
    offsets: FxHashMap<(Contents<'c>, Option<usize>), usize>,
    bytes: usize,
}

impl<'c> Constants<'c> {
    pub(crate) fn span_of(&mut self, literal: &'c Literal, packed: Option<Packed>) -> Span {
        let bytes = packed.map_or(literal.bytes().len(), |packed| packed.bytes);
        let key = (Contents(literal.bytes()), packed.map(|packed| packed.packer));
        let offset = *self.offsets.entry(key).or_insert_with(|| {
            let offset = self.bytes.next_multiple_of(alignment_for(bytes));
            self.bytes = offset + bytes;
            offset
        });
        Span { place: Place { base: CONSTANTS, offset }, bytes }
    }

    /// The size of the block, and what is in it.
    pub(crate) fn into_parts(self) -> (usize, Vec<Constant<'c>>) {
        let constant = |((Contents(contents), packer), offset)| Constant { offset, contents, packer };
        (self.bytes, self.offsets.into_iter().map(constant).collect())
    }
}
