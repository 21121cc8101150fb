//! Gives out registers in one forward pass, and evicts the value whose next use is furthest away.
//!
//! A value is defined once, so it is stored at most once on a path, and its slot stays right. Where two paths meet,
//! the first decides where everything is, and the second moves its values there.

mod edges;
mod instructions;
mod machine;
mod regions;
mod slots;

use machine::{CALLEE_SAVED, PHYSICAL_COUNT, Physical, Place, Set, members};
use slots::Slots;

use super::assembler::{Assembler, Item, Label};
use super::liveness::{Liveness, Position};
use super::program::{Form, Origin, Program, Reg, RegInfo};
use crate::code::Function;
use crate::{Error, Result};

/// What each machine register holds.
#[derive(Clone, Copy)]
struct Assignment {
    holders: [Reg; PHYSICAL_COUNT],
    taken: Set,
}

impl Assignment {
    const EMPTY: Self = Self { holders: [Reg::NONE; PHYSICAL_COUNT], taken: 0 };

    fn put(&mut self, physical: Physical, reg: Reg) {
        self.holders[physical.at()] = reg;
        self.taken |= physical.bit();
    }
}

/// What the allocator knows of a virtual register.
#[derive(Clone, Copy)]
struct State {
    physical: Option<Physical>,
    /// Whether its slot holds it on every path to here. A constant needs none.
    is_saved: bool,
    /// The register that would spare a move at the end of a loop.
    wish: Option<Physical>,
    slot: Option<u32>,
    /// The phi on the stack that it becomes at the end of a loop.
    becomes: Reg,
}

struct Allocator<'a> {
    program: &'a Program,
    liveness: Liveness,
    assembler: Assembler,
    /// The way out of the kernel.
    exit: Label,
    position: Position,
    states: Vec<State>,
    assignment: Assignment,
    allocatable: [Set; 3],
    /// The registers that the present instruction needs.
    locked: Set,
    /// The registers of the innermost loop's phis.
    carried: Set,
    ever_used: Set,
    slots: Slots,
    /// Frame space for breaking a cycle of moves.
    spare: Option<i32>,
    /// The values in the order in which they were saved.
    trail: Vec<Reg>,
    open: Vec<regions::Open>,
}

pub fn allocate(program: &Program, liveness: Liveness) -> Result<Function> {
    let state = |info: &RegInfo| State {
        physical: None,
        is_saved: info.origin != Origin::Computed,
        wish: None,
        slot: None,
        becomes: Reg::NONE,
    };
    let mut assembler = Assembler::default();
    let mut allocator = Allocator {
        program,
        liveness,
        exit: assembler.new_label(),
        assembler,
        position: 0,
        states: program.regs.iter().map(state).collect(),
        assignment: Assignment::EMPTY,
        allocatable: machine::allocatable(program.has_avx512),
        locked: 0,
        carried: 0,
        ever_used: 0,
        slots: Slots::above(program.local_bytes),
        spare: None,
        trail: Vec::new(),
        open: Vec::new(),
    };
    allocator.assembler.items.reserve(program.insts.len() * 3 / 2);
    allocator.states[Reg::STACK.at()].physical = Some(Physical::RSP);
    for (reg, physical) in [(Reg::BUFFERS, Physical::RDI), (Reg::BEGIN, Physical::RSI), (Reg::END, Physical::RDX)] {
        allocator.assign(reg, physical);
    }
    allocator.release_dead();
    for inst in &program.insts {
        allocator.position += 1;
        allocator.locked = 0;
        match inst.form {
            Form::Dead => {}
            Form::Boundary(boundary) => allocator.boundary(boundary, inst.immediate as usize),
            _ => allocator.instruction(inst),
        }
    }
    let Allocator { mut assembler, exit, slots, ever_used, .. } = allocator;
    Error::check_frame(slots.top)?;
    assembler.items.push(Item::Bind(exit));
    if program.needs_fence {
        assembler.emit(iced_x86::Code::Sfence, &[]);
    }
    let prologue = machine::frame(&mut assembler, slots.top.next_multiple_of(8) as i32, ever_used);
    assembler.finish(&program.pool, &prologue)
}

impl Allocator<'_> {
    fn info(&self, reg: Reg) -> &RegInfo {
        &self.program.regs[reg.at()]
    }

    fn death(&self, reg: Reg) -> Position {
        self.liveness.deaths[reg.at()]
    }

    fn physical(&self, reg: Reg) -> Option<Physical> {
        self.states[reg.at()].physical
    }

    /// The registers of a value's class.
    fn file_of(&self, reg: Reg) -> Set {
        self.allocatable[self.info(reg).class as usize]
    }

    /// Where a value is, if not in a register.
    fn home(&self, reg: Reg) -> Place {
        match self.info(reg).origin {
            Origin::Immediate(bits) => Place::Immediate(bits),
            Origin::Pool(offset) | Origin::Splat(offset) => Place::Pool(offset),
            Origin::Computed => {
                Place::Stack(self.slots.all[self.states[reg.at()].slot.expect("it was saved") as usize].offset)
            }
        }
    }

    /// The quickest place to read a value.
    fn place(&self, reg: Reg) -> Place {
        match (self.physical(reg), self.info(reg).origin) {
            (Some(physical), _) => Place::Register(physical),
            (_, Origin::Splat(offset)) if self.program.pool[offset as usize..][..8] == [0; 8] => Place::Zero,
            _ => self.home(reg),
        }
    }

    fn assign(&mut self, reg: Reg, physical: Physical) {
        self.states[reg.at()].physical = Some(physical);
        self.assignment.put(physical, reg);
        self.ever_used |= physical.bit();
    }

    fn release(&mut self, physical: Physical) {
        self.states[self.assignment.holders[physical.at()].at()].physical = None;
        self.assignment.taken &= !physical.bit();
    }

    fn release_dead(&mut self) {
        for physical in members(self.assignment.taken) {
            if self.death(self.assignment.holders[physical.at()]) <= self.position {
                self.release(physical);
            }
        }
    }

    /// Goes on with these contents of the registers.
    fn adopt(&mut self, assignment: &Assignment) {
        members(self.assignment.taken).for_each(|physical| self.release(physical));
        members(assignment.taken).for_each(|physical| self.assign(assignment.holders[physical.at()], physical));
        self.release_dead();
    }

    /// Counts a value as saved from here on, and returns the offset at which the caller is to store it.
    fn mark_saved(&mut self, reg: Reg) -> i32 {
        let (State { slot, becomes, .. }, bytes, death) =
            (self.states[reg.at()], self.info(reg).bytes, self.death(reg));
        let is_vacant = |&number: &u32| {
            let slot = &self.slots.all[number as usize];
            slot.reserved_for == becomes && slot.held_until < self.position && slot.bytes == bytes
        };
        let number = slot.or(self.states[becomes.at()].slot.filter(is_vacant));
        let number = number.unwrap_or_else(|| self.slots.take(bytes, self.position, death));
        let slot = &mut self.slots.all[number as usize];
        slot.held_until = slot.held_until.max(death);
        (self.states[reg.at()].slot, self.states[reg.at()].is_saved) = (Some(number), true);
        self.trail.push(reg);
        slot.offset
    }

    fn evict(&mut self, physical: Physical) {
        let reg = self.assignment.holders[physical.at()];
        if !self.states[reg.at()].is_saved {
            let (RegInfo { class, bytes, .. }, offset) = (*self.info(reg), self.mark_saved(reg));
            machine::store(&mut self.assembler, class, bytes, offset, physical);
        }
        self.release(physical);
    }

    /// The best of some free registers.
    fn best_of(&self, free: Set) -> Physical {
        let narrowed = |set: Set, unwanted: Set| if set & !unwanted == 0 { set } else { set & !unwanted };
        Physical(narrowed(narrowed(free, self.carried), CALLEE_SAVED & !self.ever_used).trailing_zeros() as u8)
    }

    /// Frees a register for a value, and locks it.
    fn find_room(&mut self, reg: Reg) -> Physical {
        let candidates = self.file_of(reg) & !self.locked;
        let free = candidates & !self.assignment.taken;
        let physical = match self.states[reg.at()].wish {
            Some(wish) if free & wish.bit() != 0 => wish,
            _ if free != 0 => self.best_of(free),
            _ => {
                let mut best = (0, Physical::RAX);
                for physical in members(candidates) {
                    let holder = self.assignment.holders[physical.at()];
                    let next = self.liveness.next_use(holder, self.position).unwrap_or(self.death(holder));
                    // Evicting what is saved already costs half as much.
                    let gain = u64::from(next - self.position + 1) << u32::from(self.states[holder.at()].is_saved);
                    if gain > best.0 {
                        best = (gain, physical);
                    }
                }
                self.evict(best.1);
                best.1
            }
        };
        self.locked |= physical.bit();
        self.ever_used |= physical.bit();
        physical
    }

    fn copy(&mut self, to: Physical, reg: Reg) {
        let (RegInfo { class, bytes, .. }, from) = (*self.info(reg), self.place(reg));
        machine::load(&mut self.assembler, class, bytes, to, from);
    }

    /// Brings a value into a register, and locks it.
    fn fetch(&mut self, reg: Reg) -> Physical {
        self.physical(reg).unwrap_or_else(|| {
            let physical = self.find_room(reg);
            self.copy(physical, reg);
            self.assign(reg, physical);
            physical
        })
    }
}
