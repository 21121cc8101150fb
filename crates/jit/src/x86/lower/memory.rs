//! Accesses of one element and of adjacent lanes, and calls, whose operands go through memory.

use iced_x86::Code;
use pjrt_cpu_kernel_ir::{Address, Memory, Routine, Type, Value};

use super::masks::Reach;
use super::registers::Derived;
use super::{Lowering, Parts, Unit, by_width, bytes_of};
use crate::routines;
use crate::x86::program::{Class, Condition, Form, Inst, Mem, Reg};
use crate::x86::{opcodes as op, trampoline};

impl Lowering<'_> {
    /// The place itself if a condition holds, and otherwise one that does no harm.
    pub(super) fn place_if(&mut self, mem: Mem, test: &mut dyn FnMut(&mut Self) -> Condition) -> Mem {
        let sink = Mem::at(Reg::STACK, self.scratch());
        let [wanted, sink] = [mem, sink].map(|mem| self.general(Inst::load(Code::Lea_r64_m, 8, mem)));
        let condition = test(self);
        Mem::at(self.move_if(condition, Type::I64, wanted, sink), 0)
    }

    /// The place of the element that a scalar integer is the offset of.
    pub(super) fn mem_at_offset(&mut self, address: Address, offset: Reg, ty: Type) -> Mem {
        let offset = self.as_index(offset, ty);
        let mem = self.mem(address, offset.1);
        if offset.0.is_some() { self.indexed(mem, offset.0, address.memory.size()) } else { mem }
    }

    /// Loads one element, into a vector if it is a float or is `for_lanes` and wide enough.
    pub(super) fn load_one(&mut self, memory: Memory, mem: Mem, for_lanes: bool) -> Reg {
        let ty = memory.lane_type();
        let code = match memory {
            Memory::S8 => Code::Movsx_r32_rm8,
            Memory::U8 => Code::Movzx_r32_rm8,
            Memory::S16 => Code::Movsx_r32_rm16,
            Memory::U16 => Code::Movzx_r32_rm16,
            Memory::I32 if !for_lanes => Code::Mov_r32_rm32,
            Memory::I64 if !for_lanes => Code::Mov_r64_rm64,
            _ => return self.vector(Inst::load(op::LOAD_ONE[by_width(ty)].at(16), 16, mem)),
        };
        self.general(Inst::load(code, bytes_of(ty), mem))
    }

    pub(super) fn store_one(&mut self, memory: Memory, mem: Mem, reg: Reg) {
        let (ty, size) = (memory.lane_type(), memory.size());
        if size >= 4 && self.class(reg) == Class::Vector {
            return self.emit(Inst::store(op::STORE_ONE[by_width(ty)].at(16), 16, mem, reg));
        }
        let code =
            [Code::Mov_rm8_r8, Code::Mov_rm16_r16, Code::Mov_rm32_r32, Code::Mov_rm64_r64][size.ilog2() as usize];
        let reg = self.in_general(reg, ty);
        self.emit(Inst::store(code, size as u8, mem, reg));
    }

    /// Loads the element that all lanes share, if the mask is set in any.
    pub(super) fn load_uniform(&mut self, address: Address, offset: Option<Value>, mask: Option<Value>) -> Reg {
        let mut mem = match offset {
            Some(offset) => self.mem_at_offset(address, self.scalar(offset), self.facts.type_of(offset)),
            None => self.mem(address, 0),
        };
        if let Some(mask) = mask {
            mem = self.place_if(mem, &mut |this| this.test_any(mask));
        }
        let reg = self.load_one(address.memory, mem, false);
        let (ty, width) = (address.memory.lane_type(), self.shape.width);
        if self.facts.has_lane_loop && address.memory.size() >= 4 {
            // A broadcast from memory needs no shuffle. Whichever form goes unused is dropped.
            let spread = self.vector(Inst::load(op::BROADCAST[by_width(ty)].at(width), width, mem));
            self.derived.insert((Derived::Broadcast(bytes_of(ty), width), reg), spread);
        }
        reg
    }

    pub(super) fn store(&mut self, address: Address, value: Value, mask: Option<Value>) {
        if address.stride != 0 {
            return self.store_lanes(address, value, mask);
        }
        let mut mem = self.mem(address, 0);
        if let Some(mask) = mask {
            mem = self.place_if(mem, &mut |this| this.test(this.scalar(mask)));
        }
        self.store_one(address.memory, mem, self.scalar(value));
    }

    /// The width of the vector that has just these lanes, if there is one. It needs no mask, and a load of what
    /// was stored that way does not have to wait.
    fn exact_width(&self, ty: Type, reach: Reach) -> Option<u8> {
        let Reach::First(count) = reach else { return None };
        Some(count as u8 * bytes_of(ty)).filter(|bytes| bytes.is_power_of_two())
    }

    /// Whether [`Self::load_adjacent`] and [`Self::store_adjacent`] can keep to these lanes.
    pub(super) fn can_access(&self, memory: Memory, reach: Reach) -> bool {
        self.has_avx512 || memory.size() >= 4 || self.exact_width(Type::I32, reach).is_some_and(|width| width >= 16)
    }

    pub(super) fn load_adjacent(&mut self, memory: Memory, mem: Mem, reach: Reach) -> Reg {
        let ty = memory.lane_type();
        let exact = self.exact_width(ty, reach).filter(|&width| width >= 16 || memory.size() >= 4);
        let width = exact.unwrap_or(self.shape.width);
        let family = match memory {
            Memory::S8 => op::S8_TO_32,
            Memory::U8 => op::U8_TO_32,
            Memory::S16 => op::S16_TO_32,
            Memory::U16 => op::U16_TO_32,
            _ if width < 16 => op::LOAD_ONE[usize::from(width == 8)],
            _ if exact.is_some() || self.has_avx512 => op::LOAD[by_width(ty)],
            _ => op::LOAD_BY_LANES[by_width(ty)],
        };
        let mask = if exact.is_some() { None } else { self.mask_of(ty, reach) };
        let reg = self.vector(Inst::load(family.at(width), width, mem).masked(mask.unwrap_or(Reg::NONE)));
        // A narrow load clears the rest of the register.
        self.program.regs[reg.at()].bytes = self.shape.width;
        reg
    }

    pub(super) fn store_adjacent(&mut self, memory: Memory, mem: Mem, reach: Reach, reg: Reg) {
        let (ty, size) = (memory.lane_type(), memory.size());
        let exact = self.exact_width(ty, reach).filter(|&width| width >= 16 || size >= 4);
        let mask = if exact.is_some() { None } else { self.mask_of(ty, reach) };
        let (mut width, mut reg) = (exact.unwrap_or(self.shape.width), reg);
        if size < 4 && !self.has_avx512 {
            (reg, width) = (self.pack(reg, size, width), width / 4 * size as u8);
        }
        let family = match size {
            1 if self.has_avx512 => op::TRUNCATE_TO_8,
            2 if self.has_avx512 => op::TRUNCATE_TO_16,
            _ if width < 16 => op::STORE_ONE[usize::from(width == 8)],
            _ if mask.is_none() || self.has_avx512 => op::STORE[by_width(ty)],
            _ => op::STORE_BY_LANES[by_width(ty)],
        };
        self.emit(Inst::store(family.at(width), width, mem, reg).masked(mask.unwrap_or(Reg::NONE)));
    }

    pub(super) fn call(&mut self, routine: Routine, unit: Unit, operands: [Value; 2]) -> Parts {
        let (ty, width, block) = (self.facts.type_of(operands[0]), self.width(unit), self.scratch());
        let (parts, lanes) = if unit == Unit::Lanes { (self.shape.parts(ty), self.shape.lanes_in(ty)) } else { (1, 1) };
        let place = |offset, part: usize| Mem::at(Reg::STACK, block + offset + part as i32 * i32::from(width));
        for (value, offset) in operands.into_iter().zip(trampoline::OPERANDS) {
            for part in 0..parts {
                let reg = self.operand(unit, value, part);
                self.emit(Inst::store(op::STORE[0].at(width), width, place(offset, part), reg));
            }
        }
        let function = routines::of_floats(routine, ty) as usize;
        for (offset, word) in [(trampoline::FUNCTION, function), (trampoline::COUNT, parts * lanes)] {
            let word = self.immediate(word as u64);
            self.store_one(Memory::I64, place(offset, 0), word);
        }
        let target = self.pool(&trampoline::address(self.has_avx512).to_le_bytes());
        let call = Inst::new(Form::Call, Code::INVALID, 0, Reg::NONE, Reg::NONE);
        self.emit(Inst { immediate: target as i32, displacement: block, ..call });
        let family = if unit == Unit::Lanes { op::LOAD } else { op::LOAD_ONE }[by_width(ty)];
        let result = |part| Inst::load(family.at(width), width, place(trampoline::OPERANDS[0], part));
        (0..parts).map(|part| self.vector(result(part))).collect()
    }
}
