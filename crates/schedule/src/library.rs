//! What the planner has to know about library calls. The routines themselves belong to the runtime.

use pjrt_cpu_codegen::InPlace;
use pjrt_cpu_ir::{Instruction, Result, Shape};

/// An instruction for which a routine is wanted.
pub struct Site<'a> {
    /// The operation, its regions and the shapes of its results.
    pub instruction: &'a Instruction,
    /// The shapes of the operands.
    pub operands: Vec<&'a Shape>,
    /// For each result, whether anything reads it. The others have memory, but need not be computed.
    pub is_read: Vec<bool>,
    /// Whether it will run on one thread, as it does inside most row tiles.
    pub is_serial: bool,
    /// Whether the second operand is a constant that nothing else reads.
    pub owns_weights: bool,
}

/// A prepared routine, and the memory that it needs.
pub struct Needs {
    /// The number by which thunks name it.
    pub routine: usize,
    /// Its working memory.
    pub scratch_bytes: usize,
    /// For each result, which operands may or must share its memory.
    pub in_place: Vec<InPlace>,
    /// Whether it must run on the run's own thread, and at its place in the order of all thunks.
    pub is_ordered: bool,
    /// The form in which it takes the weights that it owns, if not as they are.
    pub packed: Option<Packed>,
}

/// Weights that a routine packs once, in place of the constant itself.
#[derive(Clone, Copy)]
pub struct Packed {
    /// The first routine that packs in this way.
    pub packer: usize,
    /// Their size.
    pub bytes: usize,
}

/// Who prepares routines.
pub trait Library {
    /// Prepares the routine for an instruction.
    fn prepare(&mut self, site: Site<'_>) -> Result<Needs>;
}
