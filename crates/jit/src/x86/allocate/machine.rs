//! The machine's registers, moves between places, and the stack frame.

use iced_x86::{Code, OpKind, Register};

use crate::x86::assembler::{Assembler, Item, Operand, instruction};
use crate::x86::opcodes::{MOVE, STORE, XOR};
use crate::x86::program::{Class, Opcode};

/// A machine register: 16 general ones, 32 vectors and 8 masks, numbered in that order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Physical(pub u8);

/// A bit for each [`Physical`].
pub type Set = u64;

pub const PHYSICAL_COUNT: usize = 56;
const FIRST_VECTOR: u8 = 16;
const FIRST_MASK: u8 = 48;
/// `rbx`, `rbp` and `r12` to `r15`.
pub const CALLEE_SAVED: Set = 0xf028;
/// The stack grows by less than a page at a time, which leaves room for aligning it.
const STACK_STEP: i32 = 4096 - 64;

impl Physical {
    pub const RAX: Self = Self(0);
    pub const RDX: Self = Self(2);
    pub const RSP: Self = Self(4);
    pub const RSI: Self = Self(6);
    pub const RDI: Self = Self(7);

    /// The register of a class that is never given out.
    pub fn scratch(class: Class, has_avx512: bool) -> Self {
        match class {
            Class::General => Self::RAX,
            Class::Vector => Self(FIRST_VECTOR + if has_avx512 { 31 } else { 15 }),
            Class::Mask => Self(FIRST_MASK),
        }
    }

    pub fn bit(self) -> Set {
        1 << self.0
    }

    pub fn at(self) -> usize {
        self.0.into()
    }

    /// Whether only EVEX can name it in a vector instruction.
    pub fn needs_evex(self) -> bool {
        self.0 >= FIRST_VECTOR + 16
    }

    /// Its name in an operand of so many bytes.
    pub fn register(self, size: u8) -> Register {
        let (first, number) = match (self.0, size) {
            (FIRST_MASK.., _) => (Register::K0, self.0 - FIRST_MASK),
            (FIRST_VECTOR.., 64) => (Register::ZMM0, self.0 - FIRST_VECTOR),
            (FIRST_VECTOR.., 32) => (Register::YMM0, self.0 - FIRST_VECTOR),
            (FIRST_VECTOR.., _) => (Register::XMM0, self.0 - FIRST_VECTOR),
            (..4, 1) => (Register::AL, self.0),
            (_, 1) => (Register::SPL, self.0 - 4),
            (_, 2) => (Register::AX, self.0),
            (_, 4) => (Register::EAX, self.0),
            _ => (Register::RAX, self.0),
        };
        first + u32::from(number)
    }

    pub fn sized(self, size: u8) -> Operand {
        Operand::Register(self.register(size))
    }
}

/// The registers that are given out, by class.
pub fn allocatable(has_avx512: bool) -> [Set; 3] {
    let vectors = if has_avx512 { 0x7fff_ffff } else { 0x7fff };
    [0xffee, vectors << FIRST_VECTOR, 0xfe << FIRST_MASK]
}

pub fn members(mut set: Set) -> impl Iterator<Item = Physical> {
    std::iter::from_fn(move || {
        let first = (set != 0).then(|| Physical(set.trailing_zeros() as u8));
        set &= set.wrapping_sub(1);
        first
    })
}

pub fn choose(opcode: Opcode, needs_evex: bool) -> Code {
    if opcode.plain == Code::INVALID || (needs_evex && opcode.evex != Code::INVALID) {
        opcode.evex
    } else {
        opcode.plain
    }
}

/// Where a value is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    Register(Physical),
    /// An offset in the frame.
    Stack(i32),
    Pool(u32),
    Immediate(u64),
    /// A vector of zeros.
    Zero,
}

impl Place {
    pub fn operand(self, size: u8) -> Operand {
        match self {
            Self::Register(physical) => physical.sized(size),
            Self::Stack(offset) => Operand::stack(offset),
            Self::Pool(offset) => Operand::Pool(offset),
            Self::Immediate(_) | Self::Zero => unreachable!("such a constant is loaded first"),
        }
    }
}

/// Sets a register, and leaves the flags alone.
pub fn load(assembler: &mut Assembler, class: Class, bytes: u8, to: Physical, from: Place) {
    let needs_evex = to.needs_evex() || matches!(from, Place::Register(from) if from.needs_evex());
    match (class, from) {
        (_, Place::Immediate(bits)) => {
            let (code, size, kind) = match bits as i64 {
                0..=0xffff_ffff => (Code::Mov_r32_imm32, 4, OpKind::Immediate32),
                -0x8000_0000..0 => (Code::Mov_rm64_imm32, 8, OpKind::Immediate32to64),
                _ => (Code::Mov_r64_imm64, 8, OpKind::Immediate64),
            };
            assembler.emit(code, &[to.sized(size), Operand::Immediate(kind, bits as i64)]);
        }
        (_, Place::Zero) => assembler.emit(choose(XOR.at(16), needs_evex), &[to.sized(16); 3]),
        (Class::General, _) => assembler.emit(Code::Mov_r64_rm64, &[to.sized(8), from.operand(8)]),
        (Class::Mask, _) => assembler.emit(Code::VEX_Kmovw_kr_km16, &[to.sized(8), from.operand(8)]),
        (Class::Vector, _) => {
            assembler.emit(choose(MOVE.at(bytes), needs_evex), &[to.sized(bytes), from.operand(bytes)])
        }
    }
}

pub fn store(assembler: &mut Assembler, class: Class, bytes: u8, offset: i32, from: Physical) {
    let code = match class {
        Class::General => Code::Mov_rm64_r64,
        Class::Mask => Code::VEX_Kmovw_m16_kr,
        Class::Vector => choose(STORE[0].at(bytes), from.needs_evex()),
    };
    assembler.emit(code, &[Operand::stack(offset), from.sized(bytes)]);
}

/// Writes the epilogue of a function with so many bytes of stack that has `used` these registers, and returns its
/// prologue.
pub fn frame(assembler: &mut Assembler, bytes: i32, used: Set) -> Vec<Item> {
    let mut prologue = Vec::new();
    let mut enter = |code, operands: &[Operand]| prologue.push(Item::Instruction(instruction(code, operands)));
    let (rax, rsp) = (Physical::RAX.sized(8), Physical::RSP.sized(8));
    let saved: Vec<_> = members(used & CALLEE_SAVED).map(|physical| physical.sized(8)).collect();
    saved.iter().for_each(|&register| enter(Code::Push_r64, &[register]));
    if bytes > 0 {
        let number = |value: i32| Operand::Immediate(OpKind::Immediate32to64, value.into());
        let total = bytes + 8;
        enter(Code::Mov_r64_rm64, &[rax, rsp]);
        enter(Code::And_rm64_imm32, &[rsp, number(-64)]);
        // Touching each page in turn keeps a large frame from stepping over the stack's guard page.
        let mut left = (total + 63) & -64;
        while left > 0 {
            enter(Code::Sub_rm64_imm32, &[rsp, number(left.min(STACK_STEP))]);
            if total > STACK_STEP / 4 {
                enter(Code::Test_rm64_r64, &[Operand::stack(0), rax]);
            }
            left -= STACK_STEP;
        }
        enter(Code::Mov_rm64_r64, &[Operand::stack(bytes), rax]);
        assembler.emit(Code::Mov_r64_rm64, &[rsp, Operand::stack(bytes)]);
    }
    saved.iter().rev().for_each(|&register| assembler.emit(Code::Pop_r64, &[register]));
    assembler.emit(Code::VEX_Vzeroupper, &[]);
    assembler.emit(Code::Retnq, &[]);
    prologue
}
