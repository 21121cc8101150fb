//! Finds the operands of one instruction their places, and emits it.

use iced_x86::{Code, OpKind, Register};

use super::Allocator;
use super::machine::{Physical, Place, choose};
use crate::x86::assembler::{Item, Operand, instruction};
use crate::x86::opcodes::{FMA, XOR};
use crate::x86::program::{Class, Condition, Fold, Form, Inst, Opcode, Origin, Reg};

/// An operand in memory is loaded into a free register if it is used again within so many instructions.
const NEAR: u32 = 64;

/// The explicit operands of an instruction.
struct Operands {
    list: [Operand; 5],
    count: usize,
    needs_evex: bool,
}

impl Operands {
    fn new() -> Self {
        Self { list: [Operand::Pool(0); 5], count: 0, needs_evex: false }
    }

    fn push(&mut self, operand: Operand) {
        self.list[self.count] = operand;
        self.count += 1;
    }

    fn register(&mut self, physical: Physical, size: u8) {
        self.needs_evex |= physical.needs_evex();
        self.push(physical.sized(size));
    }

    fn place(&mut self, place: Place, size: u8) {
        match place {
            Place::Register(physical) => self.register(physical, size),
            _ => self.push(place.operand(size)),
        }
    }
}

impl Allocator<'_> {
    pub(super) fn instruction(&mut self, inst: &Inst) {
        if inst.form == Form::Accumulator {
            if self.assignment.taken & Physical::RDX.bit() != 0 {
                self.evict(Physical::RDX);
            }
            self.locked = Physical::RDX.bit();
        }
        for reg in inst.operands {
            self.locked |= self.physical(reg).map_or(0, Physical::bit);
        }
        match inst.form {
            Form::Plain => self.plain(inst),
            Form::Tied => self.tied(inst),
            Form::Fma(kind, format) => self.fma(inst, kind.into(), format.into()),
            Form::Load | Form::Store => self.access(inst),
            Form::Gather => self.gather(inst),
            Form::Accumulator => self.accumulator(inst),
            Form::Poll => self.poll(inst),
            _ => {
                self.assembler.emit(Code::Lea_r64_m, &[Physical::RAX.sized(8), Operand::stack(inst.displacement)]);
                self.assembler.emit(Code::Call_rm64, &[Operand::Pool(inst.immediate as u32)]);
            }
        }
    }

    /// Takes no register: a status that is not in one comes through `rax`.
    fn poll(&mut self, inst: &Inst) {
        let status = self.physical(inst.operands[0]).unwrap_or_else(|| {
            self.copy(Physical::RAX, inst.operands[0]);
            Physical::RAX
        });
        let assembler = &mut self.assembler;
        let (flagged, next) = (assembler.new_label(), assembler.new_label());
        let flags = Operand::Memory(status.register(8), Register::None, 1, 0);
        assembler.emit(Code::Cmp_rm32_imm8, &[flags, Operand::Immediate(OpKind::Immediate8to32, 0)]);
        let is_out_of_line = !assembler.is_in_rare_stream;
        if is_out_of_line {
            assembler.items.push(Item::Jump(Some(Condition::NOT_EQUAL), flagged));
            assembler.switch_stream();
        } else {
            assembler.items.push(Item::Jump(Some(Condition::EQUAL), next));
        }
        assembler.items.push(Item::Bind(flagged));
        assembler.emit(Code::Mov_r64_rm64, &[Physical::RAX.sized(8), status.sized(8)]);
        assembler.emit(Code::Call_rm64, &[Operand::Pool(inst.immediate as u32)]);
        assembler.emit(Code::Test_rm8_r8, &[Physical::RAX.sized(1); 2]);
        assembler.items.extend([Item::Jump(Some(Condition::EQUAL), next), Item::Jump(None, self.exit)]);
        if is_out_of_line {
            assembler.switch_stream();
        }
        assembler.items.push(Item::Bind(next));
        self.release_operands(inst);
    }

    fn dies_here(&self, reg: Reg) -> bool {
        self.death(reg) == self.position && self.physical(reg).is_some()
    }

    fn release_operands(&mut self, inst: &Inst) {
        for reg in inst.operands {
            if let Some(physical) = self.physical(reg).filter(|_| self.death(reg) == self.position) {
                self.release(physical);
                self.locked &= !physical.bit();
            }
        }
    }

    /// The place of an operand that may be in memory.
    fn fetch_or_fold(&mut self, reg: Reg) -> Place {
        if self.physical(reg).is_none() && !matches!(self.info(reg).origin, Origin::Immediate(_)) {
            let has_room = (self.file_of(reg) & !self.assignment.taken & !self.locked).count_ones() > 1;
            if !has_room || self.liveness.next_use(reg, self.position).is_none_or(|next| next > self.position + NEAR) {
                return self.home(reg);
            }
        }
        Place::Register(self.fetch(reg))
    }

    fn fetch_last(&mut self, reg: Reg, fold: Fold) -> Place {
        if fold == Fold::Never { Place::Register(self.fetch(reg)) } else { self.fetch_or_fold(reg) }
    }

    fn fetch_mask(&mut self, inst: &Inst) -> Option<Physical> {
        inst.operands[3].is_some().then(|| self.fetch(inst.operands[3]))
    }

    /// A register with an operand in it that the instruction may overwrite. The other operands are in place.
    fn overwritable(&mut self, reg: Reg, result: Reg) -> Physical {
        match self.physical(reg) {
            Some(physical) if self.dies_here(reg) => physical,
            _ => {
                let physical = self.find_room(result);
                self.copy(physical, reg);
                physical
            }
        }
    }

    fn emit(&mut self, inst: &Inst, opcode: Opcode, mut operands: Operands, mask: Option<Physical>) {
        if let Some(kind) = inst.immediate_kind {
            operands.push(Operand::Immediate(kind, inst.immediate.into()));
        }
        let code = choose(opcode, operands.needs_evex || mask.is_some());
        let mut instruction = instruction(code, &operands.list[..operands.count]);
        if let Some(mask) = mask {
            instruction.set_op_mask(mask.register(8));
            instruction.set_zeroing_masking(inst.form == Form::Load);
        }
        self.assembler.items.push(Item::Instruction(instruction));
    }

    /// Frees the operands that die, and finds the result a register, which may be one of theirs.
    fn place_result(&mut self, inst: &Inst) -> Physical {
        self.release_operands(inst);
        let physical = self.find_room(inst.result);
        self.assign(inst.result, physical);
        physical
    }

    fn plain(&mut self, inst: &Inst) {
        let [mut a, mut b, c, _] = inst.operands;
        if inst.fold == Fold::Either && self.physical(a).is_none() {
            (a, b) = (b, a);
        }
        let mask = self.fetch_mask(inst);
        let third = c.is_some().then(|| self.fetch(c));
        let first = a.is_some().then(|| self.fetch_last(a, if b.is_some() { Fold::Never } else { inst.fold }));
        let second = b.is_some().then(|| self.fetch_last(b, inst.fold));
        let mut operands = Operands::new();
        if inst.result.is_some() {
            operands.register(self.place_result(inst), inst.sizes[0]);
        } else {
            self.release_operands(inst);
        }
        for (place, size) in
            [(first, inst.sizes[1]), (second, inst.sizes[2]), (third.map(Place::Register), inst.sizes[2])]
        {
            if let Some(place) = place {
                operands.place(place, size);
            }
        }
        self.emit(inst, inst.opcode, operands, mask);
    }

    fn tied(&mut self, inst: &Inst) {
        let [mut a, mut b, c, _] = inst.operands;
        if inst.fold == Fold::Either && !self.dies_here(a) && self.dies_here(b) {
            (a, b) = (b, a);
        }
        let mask = self.fetch_mask(inst);
        let second = b.is_some().then(|| self.fetch_last(b, if c.is_some() { Fold::Never } else { inst.fold }));
        let third = c.is_some().then(|| self.fetch_last(c, inst.fold));
        let result = self.overwritable(a, inst.result);
        let mut operands = Operands::new();
        operands.register(result, inst.sizes[0]);
        [second, third].into_iter().flatten().for_each(|place| operands.place(place, inst.sizes[2]));
        self.emit(inst, inst.opcode, operands, mask);
        self.release_operands(inst);
        self.assign(inst.result, result);
    }

    fn fma(&mut self, inst: &Inst, kind: usize, format: usize) {
        let [a, b, c, _] = inst.operands;
        let wish = self.states[inst.result.at()].wish;
        // Overwrite an operand that dies, or else one that has to be loaded anyway.
        let merit = |reg| match self.physical(reg) {
            physical if self.dies_here(reg) => 2 + u8::from(physical == wish),
            physical => u8::from(physical.is_none()),
        };
        let (a, b) = if merit(b) > merit(a) { (b, a) } else { (a, b) };
        let is_in_memory = |reg| self.physical(reg).is_none();
        let (order, [target, second, third]) = match (merit(c) > merit(a), is_in_memory(b)) {
            (true, true) => (2, [c, a, b]),
            (true, false) => (2, [c, b, a]),
            (false, true) => (0, [a, c, b]),
            (false, false) => (1, [a, b, c]),
        };
        let (second, third) = (self.fetch(second), self.fetch_or_fold(third));
        let (result, size) = (self.overwritable(target, inst.result), inst.sizes[0]);
        let mut operands = Operands::new();
        [Place::Register(result), Place::Register(second), third].into_iter().for_each(|at| operands.place(at, size));
        self.emit(inst, FMA[kind][order][format].at(size), operands, None);
        self.release_operands(inst);
        self.assign(inst.result, result);
    }

    fn address(&mut self, inst: &Inst, index_size: u8) -> Operand {
        let [_, base, index, _] = inst.operands;
        let index = if index.is_some() { self.fetch(index).register(index_size) } else { Register::None };
        Operand::Memory(self.fetch(base).register(8), index, inst.scale, inst.displacement)
    }

    fn access(&mut self, inst: &Inst) {
        let (address, mask) = (self.address(inst, 8), self.fetch_mask(inst));
        // AVX2 has its mask in a vector, as an explicit operand.
        let (mask, explicit_mask) = if self.program.has_avx512 { (mask, None) } else { (None, mask) };
        let mut operands = Operands::new();
        if inst.form == Form::Load {
            operands.register(self.place_result(inst), inst.sizes[0]);
            explicit_mask.into_iter().for_each(|mask| operands.register(mask, inst.sizes[0]));
            operands.push(address);
        } else {
            operands.push(address);
            explicit_mask.into_iter().for_each(|mask| operands.register(mask, inst.sizes[1]));
            if inst.operands[0].is_some() {
                operands.register(self.fetch(inst.operands[0]), inst.sizes[1]);
            }
            self.release_operands(inst);
        }
        self.emit(inst, inst.opcode, operands, mask);
    }

    /// A gather clears its mask, and may share none of its registers.
    fn gather(&mut self, inst: &Inst) {
        let (address, mask) = (self.address(inst, inst.sizes[2]), inst.operands[3]);
        let own_mask = self.find_room(mask);
        self.copy(own_mask, mask);
        let result = self.find_room(inst.result);
        self.assembler.emit(choose(XOR.at(16), result.needs_evex()), &[result.sized(16); 3]);
        let mut operands = Operands::new();
        operands.register(result, inst.sizes[0]);
        operands.push(address);
        if self.info(mask).class == Class::Mask {
            self.emit(inst, inst.opcode, operands, Some(own_mask));
        } else {
            operands.register(own_mask, inst.sizes[0]);
            self.emit(inst, inst.opcode, operands, None);
        }
        self.release_operands(inst);
        self.assign(inst.result, result);
    }

    fn accumulator(&mut self, inst: &Inst) {
        let (code, [a, b, ..]) = (inst.opcode.plain, inst.operands);
        let other = self.fetch_or_fold(b);
        self.copy(Physical::RAX, a);
        match code {
            Code::Idiv_rm32 => self.assembler.emit(Code::Cdq, &[]),
            Code::Idiv_rm64 => self.assembler.emit(Code::Cqo, &[]),
            Code::Div_rm32 | Code::Div_rm64 => self.assembler.emit(Code::Xor_r32_rm32, &[Physical::RDX.sized(4); 2]),
            _ => {}
        }
        self.assembler.emit(code, &[other.operand(inst.sizes[0])]);
        if !matches!(code, Code::Mul_rm32 | Code::Mul_rm64) {
            self.assembler.emit(Code::Mov_r64_rm64, &[Physical::RDX.sized(8), Physical::RAX.sized(8)]);
        }
        self.release_operands(inst);
        self.assign(inst.result, Physical::RDX);
    }
}
