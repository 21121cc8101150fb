//! Machine instructions on virtual registers, each of which is defined once, in nested loops and branches.

use iced_x86::{Code, OpKind};

/// A virtual register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reg(pub u32);

impl Reg {
    /// An operand that is absent.
    pub const NONE: Self = Self(0);
    /// The stack pointer.
    pub const STACK: Self = Self(1);
    /// The kernel's arguments.
    pub const BUFFERS: Self = Self(2);
    pub const BEGIN: Self = Self(3);
    pub const END: Self = Self(4);

    pub fn at(self) -> usize {
        self.0 as usize
    }

    pub fn is_some(self) -> bool {
        self != Self::NONE
    }
}

/// A file of machine registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    General,
    Vector,
    /// AVX-512's `k` registers.
    Mask,
}

/// Where a register's contents come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Computed,
    Immediate(u64),
    /// This offset in the pool of constants.
    Pool(u32),
    /// Likewise, with all lanes equal.
    Splat(u32),
}

#[derive(Clone, Copy, Debug)]
pub struct RegInfo {
    pub class: Class,
    /// The bytes that it takes on the stack.
    pub bytes: u8,
    /// The number of regions around its definition.
    pub depth: u32,
    pub origin: Origin,
}

/// An instruction's encodings. Either may be invalid, and the plain one is shorter.
#[derive(Clone, Copy, Debug)]
pub struct Opcode {
    pub plain: Code,
    pub evex: Code,
}

impl From<Code> for Opcode {
    fn from(plain: Code) -> Self {
        Self { plain, evex: Code::INVALID }
    }
}

/// A test of the flags, by its number in the encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Condition(pub u8);

impl Condition {
    pub const BELOW: Self = Self(2);
    pub const ABOVE_OR_EQUAL: Self = Self(3);
    pub const EQUAL: Self = Self(4);
    pub const NOT_EQUAL: Self = Self(5);
    pub const BELOW_OR_EQUAL: Self = Self(6);
    pub const ABOVE: Self = Self(7);
    pub const PARITY: Self = Self(10);
    pub const LESS: Self = Self(12);
    pub const GREATER_OR_EQUAL: Self = Self(13);
    pub const LESS_OR_EQUAL: Self = Self(14);
    pub const GREATER: Self = Self(15);

    pub fn negated(self) -> Self {
        Self(self.0 ^ 1)
    }
}

/// How an instruction treats its operands `[a, b, c, mask]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// `result = op(a, b, c)`. With no result, it sets the flags for the next instruction.
    Plain,
    /// `result = a`, and then `result = op(result, b, c)`.
    Tied,
    /// `a * b + c` of this kind and float format in [`super::opcodes::FMA`].
    Fma(u8, u8),
    /// `result = op([b + c * scale + displacement])`.
    Load,
    /// Like `Load`, with a vector for `c`.
    Gather,
    /// `[b + c * scale + displacement] = op(a)`, or with no `a` a prefetch.
    Store,
    /// `op(b)` with `a` in `rax`: the high half of a product, or a quotient.
    Accumulator,
    /// Calls the address at the offset `immediate` in the pool, with `rsp + displacement` in `rax`.
    Call,
    /// If the status that `a` points to has a flag, calls the address at the offset `immediate` in the pool with `a` in
    /// `rax`, and leaves the kernel if that answers true.
    Poll,
    /// A boundary of the region with the number `immediate`.
    Boundary(Boundary),
    /// Nothing.
    Dead,
}

/// A loop is `Loop`, `Exit`, `Repeat`, and a branch is `If`, `Else`, `Join`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Boundary {
    Loop,
    /// Leaves the loop if the condition holds.
    Exit(Condition),
    Repeat,
    /// Goes to the second arm if the condition holds.
    If(Condition),
    Else,
    Join,
}

/// Which operands may be in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    Never,
    /// `b`, or `a` if it is alone.
    Last,
    /// `a` or `b`, which commute.
    Either,
}

#[derive(Clone, Copy, Debug)]
pub struct Inst {
    pub form: Form,
    pub opcode: Opcode,
    pub result: Reg,
    /// A mask in a `k` register zeroes the other lanes of a load, and keeps those of a tied operand.
    pub operands: [Reg; 4],
    /// The bytes of the result, of `a`, and of `b` and `c`, as the instruction names them.
    pub sizes: [u8; 3],
    pub fold: Fold,
    pub reads_flags: bool,
    pub immediate_kind: Option<OpKind>,
    pub immediate: i32,
    pub scale: u8,
    pub displacement: i32,
}

/// The address `base + index * scale + displacement`.
#[derive(Clone, Copy, Debug)]
pub struct Mem {
    pub base: Reg,
    pub index: Reg,
    pub scale: u8,
    pub displacement: i32,
}

impl Mem {
    pub fn at(base: Reg, displacement: i32) -> Self {
        Self { base, index: Reg::NONE, scale: 1, displacement }
    }
}

impl Inst {
    /// An instruction whose registers all have this size.
    pub fn new(form: Form, opcode: impl Into<Opcode>, size: u8, a: Reg, b: Reg) -> Self {
        Self {
            form,
            opcode: opcode.into(),
            result: Reg::NONE,
            operands: [a, b, Reg::NONE, Reg::NONE],
            sizes: [size; 3],
            fold: Fold::Never,
            reads_flags: false,
            immediate_kind: None,
            immediate: 0,
            scale: 1,
            displacement: 0,
        }
    }

    pub fn unary(opcode: impl Into<Opcode>, size: u8, a: Reg) -> Self {
        Self::new(Form::Plain, opcode, size, a, Reg::NONE)
    }

    pub fn binary(opcode: impl Into<Opcode>, size: u8, a: Reg, b: Reg) -> Self {
        Self::new(Form::Plain, opcode, size, a, b)
    }

    pub fn tied(opcode: impl Into<Opcode>, size: u8, a: Reg, b: Reg) -> Self {
        Self::new(Form::Tied, opcode, size, a, b)
    }

    pub fn load(opcode: impl Into<Opcode>, size: u8, mem: Mem) -> Self {
        Self { form: Form::Load, ..Self::store(opcode, size, mem, Reg::NONE) }
    }

    pub fn store(opcode: impl Into<Opcode>, size: u8, mem: Mem, value: Reg) -> Self {
        let inst = Self::new(Form::Store, opcode, size, value, mem.base).third(mem.index);
        Self { scale: mem.scale, displacement: mem.displacement, ..inst }
    }

    pub fn boundary(boundary: Boundary, region: usize) -> Self {
        let inst = Self::new(Form::Boundary(boundary), Code::INVALID, 0, Reg::NONE, Reg::NONE);
        Self { immediate: region as i32, ..inst }
    }

    pub fn third(mut self, c: Reg) -> Self {
        self.operands[2] = c;
        self
    }

    pub fn masked(mut self, mask: Reg) -> Self {
        self.operands[3] = mask;
        self
    }

    pub fn byte(self, immediate: u8) -> Self {
        Self { immediate_kind: Some(OpKind::Immediate8), immediate: immediate.into(), ..self }
    }

    /// The opposite of a comparison of vectors, whose predicates come in pairs.
    pub fn negated(self) -> Self {
        Self { immediate: self.immediate ^ 4, ..self }
    }

    /// With an immediate that is sign-extended to the size of the operands.
    pub fn word(self, immediate: i32) -> Self {
        let kind = if self.sizes[1] == 8 { OpKind::Immediate32to64 } else { OpKind::Immediate32 };
        Self { immediate_kind: Some(kind), immediate, ..self }
    }

    pub fn folding(self, fold: Fold) -> Self {
        Self { fold, ..self }
    }

    pub fn result_size(mut self, size: u8) -> Self {
        self.sizes[0] = size;
        self
    }

    pub fn second_size(mut self, size: u8) -> Self {
        self.sizes[2] = size;
        self
    }
}

/// A register that takes one of two others: on entering and repeating a loop, or after each arm of a branch.
#[derive(Clone, Copy, Debug)]
pub struct Phi {
    pub result: Reg,
    pub inputs: [Reg; 2],
}

/// A loop or a branch.
#[derive(Debug, Default)]
pub struct Region {
    pub phis: Vec<Phi>,
    /// The name after a loop, and the name inside it, of each register that leaves it.
    pub exits: Vec<(Reg, Reg)>,
    /// Whether a branch's second arm is seldom run.
    pub is_rare: bool,
}

pub struct Program {
    pub has_avx512: bool,
    pub insts: Vec<Inst>,
    pub regs: Vec<RegInfo>,
    pub regions: Vec<Region>,
    /// The constants, which stand before the code.
    pub pool: Vec<u8>,
    /// The bytes at the bottom of the stack frame that the instructions address themselves.
    pub local_bytes: usize,
    /// Whether it has non-temporal stores, which other threads may otherwise see late.
    pub needs_fence: bool,
}
