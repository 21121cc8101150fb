//! From bytes to messages.

use hlo_proto::{HloInstructionProto, HloModuleProto};
use pjrt_cpu_ir::{Error, Headroom, Result, ensure};
use pjrt_cpu_stablehlo::limits;
use prost::Message;

use crate::MAX_INSTRUCTIONS;

/// The most bytes that protocol buffers allow in a message.
const MAX_BYTES: usize = 1 << 31;

/// The fewest bytes that an instruction with an opcode and a shape takes.
const SMALLEST_INSTRUCTION: usize = 8;

/// Only the lengths of a module's lists. It takes no memory for an instruction, where decoding one takes kilobytes.
#[derive(Message)]
struct Outline {
    #[prost(message, repeated, tag = "3")]
    computations: Vec<ComputationOutline>,
}

#[derive(Message)]
struct ComputationOutline {
    #[prost(message, repeated, tag = "2")]
    instructions: Vec<()>,
}

impl Outline {
    fn instruction_count(&self) -> usize {
        self.computations.iter().map(|computation| computation.instructions.len()).sum()
    }
}

/// The module that is the first field of a message. A module's own first field is its name, which holds no instruction.
pub fn wrapped_module(bytes: &[u8]) -> Option<&[u8]> {
    const FIRST_FIELD: u8 = 1 << 3 | 2;
    let mut rest = bytes.strip_prefix(&[FIRST_FIELD])?;
    let length = prost::decode_length_delimiter(&mut rest).ok()?;
    rest.get(..length).filter(|module| Outline::decode(*module).is_ok_and(|outline| outline.instruction_count() > 0))
}

pub fn decode(bytes: &[u8]) -> Result<HloModuleProto> {
    limits::check("the size of an HLO proto", bytes.len(), MAX_BYTES)?;
    let malformed = |error| Error::invalid(format!("malformed HloModuleProto: {error}"));
    let outline = Outline::decode(bytes).map_err(malformed)?;
    let count = outline.instruction_count().max(outline.computations.len());
    limits::check("the number of instructions", count, MAX_INSTRUCTIONS)?;
    ensure!(count <= bytes.len() / SMALLEST_INSTRUCTION, "malformed HloModuleProto: its instructions are empty");
    Headroom::default().take(count * size_of::<HloInstructionProto>())?;
    HloModuleProto::decode(bytes).map_err(malformed)
}
