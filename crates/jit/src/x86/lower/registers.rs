//! New registers, constants, and the other forms of a register's contents.

use iced_x86::Code;
use pjrt_cpu_kernel_ir::{Binary, Type, Unary};

use smallvec::SmallVec;

use super::{Lowering, Unit, by_width, bytes_of};
use crate::x86::opcodes as op;
use crate::x86::program::{Class, Inst, Origin, Reg, RegInfo};
use crate::x86::trampoline;

/// A form of a register's contents. Sizes are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Derived {
    /// A number of this size in a general register.
    General(u8),
    /// A truth as zero or one in a general register.
    Truth,
    /// A number of this size in the first lane of a vector.
    FirstLane(u8),
    /// A number of the first size in all lanes of a vector of the second. A truth has size zero.
    Broadcast(u8, u8),
    /// What it is a broadcast of.
    Source,
    /// This 128-bit block of it.
    Block(u8),
    Plus(i64),
    /// The pointer with this number in the array that it points to.
    Buffer(usize),
}

impl Lowering<'_> {
    pub(super) fn new_reg(&mut self, class: Class, bytes: u8, origin: Origin) -> Reg {
        let depth = if origin == Origin::Computed { self.depth as u32 } else { 0 };
        self.program.regs.push(RegInfo { class, bytes, depth, origin });
        Reg(self.program.regs.len() as u32 - 1)
    }

    pub(super) fn class(&self, reg: Reg) -> Class {
        self.program.regs[reg.at()].class
    }

    pub(super) fn emit(&mut self, inst: Inst) {
        self.scopes[self.depth].insts.push(inst);
    }

    pub(super) fn define(&mut self, class: Class, inst: Inst) -> Reg {
        let result =
            self.new_reg(class, if class == Class::Vector { inst.sizes[0].max(16) } else { 8 }, Origin::Computed);
        self.emit(Inst { result, ..inst });
        result
    }

    pub(super) fn general(&mut self, inst: Inst) -> Reg {
        self.define(Class::General, inst)
    }

    pub(super) fn vector(&mut self, inst: Inst) -> Reg {
        self.define(Class::Vector, inst)
    }

    /// The bytes of a unit's vectors.
    pub(super) fn width(&self, unit: Unit) -> u8 {
        if unit == Unit::Lanes { self.shape.width } else { 16 }
    }

    /// The frame offset of so many new bytes. It is wrong if the frame is too large, which is refused later.
    pub(super) fn local(&mut self, bytes: usize) -> i32 {
        let offset = self.program.local_bytes;
        self.program.local_bytes = offset.saturating_add(bytes).saturating_add(63) & !63;
        offset as i32
    }

    pub(super) fn scratch(&mut self) -> i32 {
        let offset = self.scratch.unwrap_or_else(|| self.local(trampoline::BLOCK_BYTES));
        *self.scratch.insert(offset)
    }

    pub(super) fn immediate(&mut self, bits: u64) -> Reg {
        if let Some(&reg) = self.constants.get(&(bits, 0)) {
            return reg;
        }
        let reg = self.new_reg(Class::General, 8, Origin::Immediate(bits));
        self.constants.insert((bits, 0), reg);
        reg
    }

    /// Adds bytes to the pool, aligned to their number.
    pub(super) fn pool(&mut self, bytes: &[u8]) -> u32 {
        let pool = &mut self.program.pool;
        pool.resize(pool.len().next_multiple_of(bytes.len()), 0);
        pool.extend_from_slice(bytes);
        (pool.len() - bytes.len()) as u32
    }

    /// Eight bytes over and over in a vector, or two bytes in a mask.
    fn repeated(&mut self, pattern: u64, class: Class, bytes: u8) -> Reg {
        if let Some(&reg) = self.constants.get(&(pattern, bytes)) {
            return reg;
        }
        let offset = self.pool(&[pattern.to_le_bytes(); 8].as_flattened()[..bytes.into()]);
        let origin = if class == Class::Vector { Origin::Splat(offset) } else { Origin::Pool(offset) };
        let reg = self.new_reg(class, bytes, origin);
        self.constants.insert((pattern, bytes), reg);
        reg
    }

    /// A constant `k` register.
    pub(super) fn mask_bits(&mut self, bits: u16) -> Reg {
        self.repeated(bits.into(), Class::Mask, 8)
    }

    pub(super) fn constant(&mut self, unit: Unit, ty: Type, bits: u64) -> Reg {
        let bits = bits & (u64::MAX >> (64 - ty.bits()));
        match (unit, ty.is_mask()) {
            (Unit::General, _) => self.immediate(bits),
            (_, true) if self.has_avx512 => self.mask_bits(if bits == 0 { 0 } else { u16::MAX }),
            (_, true) => self.repeated(if bits == 0 { 0 } else { u64::MAX }, Class::Vector, self.width(unit)),
            _ => self.repeated(if ty.bits() == 32 { bits << 32 | bits } else { bits }, Class::Vector, self.width(unit)),
        }
    }

    pub(super) fn float(&mut self, unit: Unit, ty: Type, number: f64) -> Reg {
        self.constant(unit, ty, if ty == Type::F32 { (number as f32).to_bits().into() } else { number.to_bits() })
    }

    /// A constant vector of the present width, with lanes of so many bytes.
    pub(super) fn table(&mut self, size: u8, lane: &dyn Fn(usize) -> i64) -> Reg {
        let lanes = 0..usize::from(self.shape.width / size);
        let bytes: SmallVec<[u8; 64]> =
            lanes.flat_map(|at| lane(at).to_le_bytes().into_iter().take(size.into())).collect();
        if let Some(&reg) = self.tables.get(&bytes) {
            return reg;
        }
        let offset = self.pool(&bytes);
        let reg = self.new_reg(Class::Vector, self.shape.width, Origin::Pool(offset));
        self.tables.insert(bytes, reg);
        reg
    }

    /// `step * (first + l)` in each lane `l`.
    pub(super) fn lane_numbers(&mut self, ty: Type, first: usize, step: i64) -> Reg {
        self.table(bytes_of(ty), &|lane| (first + lane) as i64 * step)
    }

    /// The low 64 bits of a constant whose lanes are equal.
    pub(super) fn bits_of(&self, reg: Reg) -> Option<u64> {
        match self.program.regs[reg.at()].origin {
            Origin::Immediate(bits) => Some(bits),
            Origin::Splat(offset) => self.program.pool[offset as usize..].first_chunk().map(|&b| u64::from_le_bytes(b)),
            _ => None,
        }
    }

    /// Such a constant as an unsigned number of the type.
    pub(super) fn unsigned_of(&self, reg: Reg, ty: Type) -> Option<u64> {
        self.bits_of(reg).map(|bits| bits & (u64::MAX >> (64 - ty.bits())))
    }

    /// Such a constant as a signed number of the type.
    pub(super) fn signed_of(&self, reg: Reg, ty: Type) -> Option<i64> {
        self.bits_of(reg).map(|bits| if ty.bits() == 32 { (bits as i32).into() } else { bits as i64 })
    }

    /// Writes a form of a register once, into the scope that defines it. `write` reads only it and constants.
    pub(super) fn derive(&mut self, form: Derived, source: Reg, write: &mut dyn FnMut(&mut Self) -> Reg) -> Reg {
        if let Some(&reg) = self.derived.get(&(form, source)) {
            return reg;
        }
        let depth = std::mem::replace(&mut self.depth, self.program.regs[source.at()].depth as usize);
        let reg = write(self);
        self.depth = depth;
        self.derived.insert((form, source), reg);
        reg
    }

    pub(super) fn in_general(&mut self, reg: Reg, ty: Type) -> Reg {
        let size = bytes_of(ty);
        if self.class(reg) == Class::General {
            return reg;
        } else if ty.is_mask() {
            return self.derive(Derived::Truth, reg, &mut |this| {
                let opcode = if this.has_avx512 { Code::VEX_Kmovw_r32_kr.into() } else { op::TO_GENERAL[0].at(16) };
                let bits = this.general(Inst::unary(opcode, 16, reg).result_size(4));
                this.with(Unit::General, Binary::And, Type::I32, bits, 1)
            });
        } else if let Some(bits) = self.unsigned_of(reg, ty) {
            return self.immediate(bits);
        }
        self.derive(Derived::General(size), reg, &mut |this| {
            let moved = this.general(Inst::unary(op::TO_GENERAL[by_width(ty)].at(16), 16, reg).result_size(size));
            this.derived.insert((Derived::FirstLane(size), moved), reg);
            moved
        })
    }

    pub(super) fn in_first_lane(&mut self, reg: Reg, ty: Type) -> Reg {
        let size = bytes_of(ty);
        if self.class(reg) != Class::General {
            return reg;
        } else if let Some(bits) = self.bits_of(reg) {
            return self.constant(Unit::First, ty, bits);
        } else if ty.is_mask() {
            return self.spread_truth(reg, 16);
        }
        self.derive(Derived::FirstLane(size), reg, &mut |this| {
            let moved = this.vector(Inst::unary(op::FROM_GENERAL[by_width(ty)].at(16), size, reg).result_size(16));
            this.derived.insert((Derived::General(size), moved), reg);
            moved
        })
    }

    /// A truth in a general register as a mask for all lanes of a vector.
    fn spread_truth(&mut self, reg: Reg, width: u8) -> Reg {
        self.derive(Derived::Broadcast(0, if self.has_avx512 { 0 } else { width }), reg, &mut |this| {
            let ones = this.unary(Unit::General, Unary::Neg, Type::I32, reg);
            if this.has_avx512 {
                return this.define(Class::Mask, Inst::unary(Code::VEX_Kmovw_kr_r32, 4, ones));
            }
            let first = this.in_first_lane(ones, Type::I32);
            this.vector(Inst::unary(op::BROADCAST[0].at(width), 16, first).result_size(width))
        })
    }

    /// The first lane of a register in all lanes.
    pub(super) fn broadcast(&mut self, reg: Reg, ty: Type) -> Reg {
        let (size, width) = (bytes_of(ty), self.shape.width);
        if let Some(bits) = self.bits_of(reg) {
            return self.constant(Unit::Lanes, ty, bits);
        } else if ty.is_mask() {
            let truth = self.in_general(reg, ty);
            return self.spread_truth(truth, width);
        }
        self.derive(Derived::Broadcast(size, width), reg, &mut |this| {
            let inst = if this.has_avx512 && this.class(reg) == Class::General {
                Inst::unary(op::BROADCAST_GENERAL[by_width(ty)].at(width), size, reg)
            } else {
                Inst::unary(op::BROADCAST[by_width(ty)].at(width), 16, this.in_first_lane(reg, ty))
            };
            let spread = this.vector(inst.result_size(width));
            this.derived.insert((Derived::Source, spread), reg);
            spread
        })
    }

    /// A register whose first lane is that of a variable's.
    pub(super) fn first_lane_of(&self, reg: Reg, ty: Type) -> Reg {
        if ty.is_mask() { reg } else { self.derived.get(&(Derived::Source, reg)).copied().unwrap_or(reg) }
    }
}
