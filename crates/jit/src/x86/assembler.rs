//! Collects machine instructions and labels, and encodes them behind the constants.

use iced_x86::{Code, Encoder, Instruction, OpKind, Register};

use super::opcodes::following;
use super::program::Condition;
use crate::code::Function;
use crate::{Error, Result};

/// An explicit operand.
#[derive(Clone, Copy, Debug)]
pub enum Operand {
    Register(Register),
    /// A base, an index, its scale and a displacement.
    Memory(Register, Register, u8, i32),
    /// An offset in the pool of constants.
    Pool(u32),
    Immediate(OpKind, i64),
}

impl Operand {
    pub fn stack(offset: i32) -> Self {
        Self::Memory(Register::RSP, Register::None, 1, offset)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Label(usize);

#[derive(Clone, Copy)]
pub enum Item {
    Instruction(Instruction),
    Bind(Label),
    Jump(Option<Condition>, Label),
    /// The top of a loop that has none inside it.
    Align,
}

#[derive(Default)]
pub struct Assembler {
    /// The stream being written.
    pub items: Vec<Item>,
    /// The other stream. That of rare arms comes after the return.
    other: Vec<Item>,
    pub is_in_rare_stream: bool,
    label_count: usize,
}

pub fn instruction(code: Code, operands: &[Operand]) -> Instruction {
    let mut instruction = Instruction::default();
    instruction.set_code(code);
    for (at, operand) in (0..).zip(operands) {
        let (base, index, scale, displacement) = match *operand {
            Operand::Register(register) => {
                instruction.set_op_register(at, register);
                continue;
            }
            Operand::Immediate(kind, value) => {
                instruction.set_op_kind(at, kind);
                instruction.set_immediate_i64(at, value);
                continue;
            }
            Operand::Memory(base, index, scale, displacement) => (base, index, scale, displacement),
            Operand::Pool(offset) => (Register::RIP, Register::None, 1, offset as i32),
        };
        instruction.set_op_kind(at, OpKind::Memory);
        instruction.set_memory_base(base);
        instruction.set_memory_index(index);
        instruction.set_memory_index_scale(scale.into());
        instruction.set_memory_displacement64(i64::from(displacement) as u64);
        // The encoder widens a one-byte displacement that does not fit.
        instruction.set_memory_displ_size(if base == Register::RIP { 8 } else { u32::from(displacement != 0) });
    }
    instruction
}

/// The recommended instructions that do nothing, by length.
const NOPS: [&[u8]; 9] = [
    &[],
    &[0x90],
    &[0x66, 0x90],
    &[0x0f, 0x1f, 0x00],
    &[0x0f, 0x1f, 0x40, 0x00],
    &[0x0f, 0x1f, 0x44, 0x00, 0x00],
    &[0x66, 0x0f, 0x1f, 0x44, 0x00, 0x00],
    &[0x0f, 0x1f, 0x80, 0x00, 0x00, 0x00, 0x00],
    &[0x0f, 0x1f, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00],
];
const LOOP_ALIGNMENT: usize = 32;

impl Assembler {
    pub fn emit(&mut self, code: Code, operands: &[Operand]) {
        self.items.push(Item::Instruction(instruction(code, operands)));
    }

    pub fn new_label(&mut self) -> Label {
        self.label_count += 1;
        Label(self.label_count - 1)
    }

    pub fn switch_stream(&mut self) {
        std::mem::swap(&mut self.items, &mut self.other);
        self.is_in_rare_stream ^= true;
    }

    /// Encodes the pool, a prologue and both streams.
    pub fn finish(self, pool: &[u8], prologue: &[Item]) -> Result<Function> {
        let entry = pool.len().next_multiple_of(LOOP_ALIGNMENT);
        let mut bytes = Vec::with_capacity(entry + 8 * (prologue.len() + self.items.len() + self.other.len()));
        bytes.extend_from_slice(pool);
        bytes.resize(entry, 0);
        let mut encoder = Encoder::new(64);
        encoder.set_buffer(bytes);
        let (mut at, mut labels, mut jumps) = (entry, vec![0; self.label_count], Vec::new());
        let encode = |encoder: &mut Encoder, instruction: &Instruction, at: usize| {
            let refuse = |error| Error::Backend(format!("{:?}: {error}", instruction.code()));
            encoder.encode(instruction, at as u64).map_err(refuse)
        };
        for item in [prologue, &self.items, &self.other].into_iter().flatten() {
            match *item {
                Item::Instruction(ref instruction) => at += encode(&mut encoder, instruction, at)?,
                Item::Bind(label) => labels[label.0] = at,
                Item::Jump(condition, label) => {
                    let mut jump = Instruction::default();
                    jump.set_code(match condition {
                        Some(condition) => following(Code::Jo_rel32_64, 3 * usize::from(condition.0)),
                        None => Code::Jmp_rel32_64,
                    });
                    jump.set_op0_kind(OpKind::NearBranch64);
                    at += encode(&mut encoder, &jump, at)?;
                    jumps.push((at, label));
                }
                Item::Align => {
                    while !at.is_multiple_of(LOOP_ALIGNMENT) {
                        let nop = NOPS[(at.wrapping_neg() % LOOP_ALIGNMENT).min(NOPS.len() - 1)];
                        nop.iter().for_each(|&byte| encoder.write_u8(byte));
                        at += nop.len();
                    }
                }
            }
        }
        let mut bytes = encoder.take_buffer();
        for (end, label) in jumps {
            bytes[end - 4..end].copy_from_slice(&(labels[label.0].wrapping_sub(end) as i32).to_le_bytes());
        }
        Ok(Function { bytes, entry })
    }
}
