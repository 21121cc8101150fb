//! The slots of a kernel's stack frame.

use cranelift_codegen::ir::{self, InstBuilder, StackSlot, StackSlotData, StackSlotKind, types};

use super::translator::Translator;
use crate::{Error, Result};

/// Holds any value of any pass, and the longest stretch of memory that a masked load reads whole.
pub const SCRATCH_BYTES: usize = 512;

/// A slot that each statement may use for itself.
#[derive(Clone, Copy)]
pub enum Scratch {
    /// Takes the accesses of lanes outside a mask.
    Sink,
    First,
    Second,
}

#[derive(Default)]
pub struct Frame {
    bytes: usize,
    scratch: [Option<StackSlot>; 3],
}

impl Frame {
    pub fn check(&self) -> Result<()> {
        Error::check_frame(self.bytes)
    }
}

impl Translator<'_> {
    /// A new slot, aligned to 16 bytes.
    pub fn new_slot(&mut self, bytes: usize) -> StackSlot {
        self.frame.bytes = self.frame.bytes.saturating_add(bytes);
        // A size that does not fit is refused before Cranelift sees it.
        self.b.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, bytes as u32, 4))
    }

    pub fn scratch(&mut self, which: Scratch) -> StackSlot {
        let slot = self.frame.scratch[which as usize].unwrap_or_else(|| self.new_slot(SCRATCH_BYTES));
        *self.frame.scratch[which as usize].insert(slot)
    }

    pub fn scratch_address(&mut self, which: Scratch) -> ir::Value {
        let slot = self.scratch(which);
        self.b.ins().stack_addr(types::I64, slot, 0)
    }
}
