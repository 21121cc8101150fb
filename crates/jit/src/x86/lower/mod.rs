//! Chooses the instructions for a kernel.
//!
//! A value whose lanes differ takes several vector registers, its *parts*. Any other takes one register: a general
//! one, the first lane of a vector, or the first bit of a mask. It is moved between those, or spread over all lanes,
//! when a user first asks, and that happens beside its definition, so outside the loops that do not change it.

mod arithmetic;
mod control;
mod convert;
mod divide;
mod general;
mod indices;
mod masks;
mod memory;
mod patterns;
mod registers;
mod shuffle;
mod strided;
mod traffic;

use pjrt_cpu_kernel_ir::{Binary, Conversion, Kernel, Op, Statement, Type, Unary, Value, Var};
use pjrt_cpu_kernels_base::{Isa, Target};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use self::indices::IndexValue;
use self::masks::Test;
use self::registers::Derived;
use self::traffic::Traffic;
use super::program::{Class, Inst, Origin, Program, Reg, RegInfo};
use crate::analysis::{Facts, Machine, Needed, Outcome, Ranges, Shape, Shapes, WaitingStores};
use crate::{Error, Result};

type Parts = SmallVec<[Reg; 8]>;

/// Where an operation is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Unit {
    General,
    /// The first lane of a vector. The others hold anything.
    First,
    /// All lanes of a vector of the present width.
    Lanes,
}

/// Which lanes of the present pass through a lane loop are active.
#[derive(Clone, Debug)]
enum Active {
    All,
    First(usize),
    /// Those of these masks, for lanes of 32 bits and of 64.
    Masks([[Reg; 2]; 2]),
}

/// A region that is being written, or the kernel itself.
#[derive(Default)]
struct Scope {
    insts: Vec<Inst>,
    /// The variables that were first set here.
    vars: Vec<Var>,
}

struct Lowering<'a> {
    facts: &'a Facts<'a>,
    needed: &'a Needed,
    shapes: Shapes,
    has_avx512: bool,
    target: Target,
    program: Program,
    scopes: Vec<Scope>,
    /// The scope that is written to.
    depth: usize,
    shape: Shape,
    /// Whether a lane loop or a fold is open.
    is_in_lanes: bool,
    active: Active,
    /// For each value, where its registers start in `held`.
    values: Vec<u32>,
    held: Vec<Reg>,
    indices: Vec<IndexValue>,
    /// The registers of each variable, or none outside its scope.
    vars: Vec<Parts>,
    constants: FxHashMap<(u64, u8), Reg>,
    tables: FxHashMap<SmallVec<[u8; 64]>, Reg>,
    derived: FxHashMap<(Derived, Reg), Reg>,
    /// The comparisons that scalar masks come from.
    tests: FxHashMap<Reg, Test>,
    /// The frame offset of the block through which routines are called and masked accesses go nowhere.
    scratch: Option<i32>,
    ranges: Ranges,
    traffic: Traffic,
    waiting: WaitingStores,
}

pub fn lower(kernel: &Kernel, target: Target) -> Result<Program> {
    let has_avx512 = target.isa == Isa::Avx512;
    let (facts, needed) = (Facts::of(kernel), Needed::of(kernel));
    let (vector_bytes, registers, long_chain) = if has_avx512 { (64, 28, 8) } else { (32, 13, 16) };
    let shapes = Shapes::of(&facts, &needed, Machine { vector_bytes, registers, long_chain, most_instructions: 3200 });
    let fixed = RegInfo { class: Class::General, bytes: 8, depth: 0, origin: Origin::Computed };
    let mut regs = Vec::with_capacity(2 * kernel.value_types.len() + 32);
    regs.resize(Reg::END.at() + 1, fixed);
    let mut lowering = Lowering {
        facts: &facts,
        needed: &needed,
        shape: shapes.outside,
        shapes,
        has_avx512,
        target,
        program: Program {
            has_avx512,
            insts: Vec::new(),
            regs,
            regions: Vec::new(),
            pool: Vec::new(),
            local_bytes: 0,
            needs_fence: false,
        },
        scopes: vec![Scope::default()],
        depth: 0,
        is_in_lanes: false,
        active: Active::All,
        values: vec![0; kernel.value_types.len()],
        held: Vec::with_capacity(kernel.value_types.len()),
        indices: vec![IndexValue::constant(0); kernel.index_count],
        vars: vec![Parts::new(); kernel.var_types.len()],
        constants: FxHashMap::default(),
        tables: FxHashMap::default(),
        derived: FxHashMap::default(),
        tests: FxHashMap::default(),
        scratch: None,
        ranges: Ranges::of(&facts),
        traffic: Traffic::default(),
        waiting: WaitingStores::default(),
    };
    lowering.plan_traffic();
    lowering.block(&kernel.body);
    Error::check_frame(lowering.program.local_bytes)?;
    Ok(Program { insts: lowering.scopes.swap_remove(0).insts, ..lowering.program })
}

/// The place of a type in the tables that have an entry for each width.
fn by_width(ty: Type) -> usize {
    usize::from(ty.bits() == 64)
}

fn bytes_of(ty: Type) -> u8 {
    (ty.bits() / 8) as u8
}

fn sign_bit(ty: Type) -> u64 {
    1 << (ty.bits() - 1)
}

impl Lowering<'_> {
    fn block(&mut self, block: &[Statement]) {
        for statement in block.iter().filter(|statement| self.needed.has_any(statement)) {
            if !self.waiting.lets_pass(statement) {
                self.flush_stores();
            }
            match *statement {
                Statement::Let(value, op) => self.define_value(value, op),
                Statement::LetIndex(index, op) => self.define_index(index, op),
                Statement::Set(var, value) => self.set(var, value),
                Statement::Store(address, value, mask) => self.store(address, value, mask),
                Statement::For { counter, start, end, ref body } => self.for_each(counter, start, end, body),
                Statement::ForLanes { counter, start, end, ref body } => self.for_lanes(counter, start, end, body),
                Statement::FoldLanes { ref pairs, ref body } => self.fold_lanes(pairs, body),
                Statement::If { condition, ref then, ref otherwise, rare } => {
                    self.branch(condition, [then, otherwise], rare);
                }
                Statement::While { ref test, condition, ref body } => self.repeat(test, condition, body),
                Statement::Poll(status) => self.poll(status),
            }
        }
        self.flush_stores();
    }

    fn hold(&mut self, value: Value, regs: &[Reg]) {
        self.values[value.0 as usize] = self.held.len() as u32;
        self.held.extend_from_slice(regs);
    }

    /// A register whose first lane is the value's.
    fn scalar(&self, value: Value) -> Reg {
        self.held[self.values[value.0 as usize] as usize]
    }

    fn part(&mut self, value: Value, part: usize) -> Reg {
        if self.facts.varies(value) {
            return self.held[self.values[value.0 as usize] as usize + part];
        }
        self.broadcast(self.scalar(value), self.facts.type_of(value))
    }

    fn parts(&mut self, value: Value) -> Parts {
        (0..self.shape.parts(self.facts.type_of(value))).map(|part| self.part(value, part)).collect()
    }

    fn operand(&mut self, unit: Unit, value: Value, part: usize) -> Reg {
        match unit {
            Unit::General => self.in_general(self.scalar(value), self.facts.type_of(value)),
            Unit::First => self.in_first_lane(self.scalar(value), self.facts.type_of(value)),
            Unit::Lanes => self.part(value, part),
        }
    }

    fn define_value(&mut self, value: Value, op: Op) {
        let ty = self.facts.type_of(value);
        if !self.facts.varies(value) {
            let reg = match self.ranges.value(value) {
                Some(Outcome::Constant(bits)) => self.immediate(bits),
                Some(Outcome::Same(operand)) => self.scalar(operand),
                None => self.uniform(op, ty),
            };
            return self.hold(value, &[reg]);
        }
        let count = self.shape.parts(ty);
        let parts = match op {
            Op::LaneNumber => (0..count).map(|part| self.lane_numbers(ty, part * self.shape.lanes_in(ty), 1)).collect(),
            Op::Get(var) => self.vars[var.0 as usize][..count].into(),
            Op::Load(address, mask) => (0..count).map(|part| self.load_part(address, mask, part)).collect(),
            Op::Gather(address, offsets, mask) => self.gather(address, offsets, mask),
            Op::Convert(conversion, a) => {
                let parts = self.parts(a);
                self.convert_parts(conversion, &parts, self.facts.type_of(a), ty)
            }
            Op::Call(routine, a, b) => self.call(routine, Unit::Lanes, [a, b]),
            _ => (0..count).map(|part| self.lanewise(Unit::Lanes, op, ty, part)).collect(),
        };
        self.hold(value, &parts);
    }

    fn uniform(&mut self, op: Op, ty: Type) -> Reg {
        match op {
            Op::Const(bits) => self.immediate(bits),
            Op::Splat(index) => self.index_reg(index),
            Op::Get(var) => self.first_lane_of(self.vars[var.0 as usize][0], ty),
            Op::Load(address, mask) => self.load_uniform(address, None, mask),
            Op::Gather(address, offsets, mask) => self.load_uniform(address, Some(offsets), mask),
            Op::Convert(Conversion::Bitcast, a) => self.scalar(a),
            Op::Convert(conversion, a) => self.convert_scalar(conversion, self.scalar(a), self.facts.type_of(a), ty),
            Op::Select(mask, a, b)
                if let Origin::Immediate(truth) = self.program.regs[self.scalar(mask).at()].origin =>
            {
                self.scalar(if truth == 0 { b } else { a })
            }
            Op::Call(routine, a, b) => self.call(routine, Unit::First, [a, b])[0],
            _ => self.lanewise(self.unit_for(op), op, ty, 0),
        }
    }

    /// Integers that are the bits of floats stay in vectors, for the way there and back is slow.
    fn unit_for(&self, op: Op) -> Unit {
        let (a, b, is_quick_in_vectors) = match op {
            Op::Unary(op, a) => (a, a, op == Unary::Not),
            Op::Binary(op, a, b) => {
                use Binary::{Add, And, Or, ShiftLeft, ShiftRight, Sub, Xor};
                (a, b, matches!(op, Add | Sub | And | Or | Xor | ShiftLeft | ShiftRight))
            }
            Op::Compare(_, a, b) | Op::Select(_, a, b) => (a, b, true),
            _ => return Unit::First,
        };
        let is_in_vector = [a, b].map(|value| self.class(self.scalar(value)) != Class::General);
        let is_constant = [a, b].map(|value| self.bits_of(self.scalar(value)).is_some());
        let stays = (0..2).all(|k| is_in_vector[k] || is_constant[k]) && is_constant != [true; 2];
        if self.facts.type_of(a).is_float() || (stays && is_quick_in_vectors) { Unit::First } else { Unit::General }
    }

    /// An operation whose operands all have the width of its result.
    fn lanewise(&mut self, unit: Unit, op: Op, ty: Type, part: usize) -> Reg {
        if let Some(reg) = self.combined(unit, op, ty, part) {
            return reg;
        }
        match op {
            Op::Unary(op, a) => {
                let a = self.operand(unit, a, part);
                self.unary(unit, op, ty, a)
            }
            Op::Binary(op, a, b) => {
                let [a, b] = [a, b].map(|value| self.operand(unit, value, part));
                self.binary(unit, op, ty, a, b)
            }
            Op::Fma(a, b, c) => {
                let (kind, values) = self.as_fma([a, b, c]);
                let operands = values.map(|value| self.operand(unit, value, part));
                self.fma(unit, kind, ty, operands)
            }
            Op::Compare(comparison, a, b) => {
                let ty = self.facts.type_of(a);
                let [a, b] = [a, b].map(|value| self.operand(unit, value, part));
                self.compare(unit, comparison, ty, a, b)
            }
            Op::Select(mask, a, b) => {
                let mask = if unit == Unit::General { self.scalar(mask) } else { self.operand(unit, mask, part) };
                let [a, b] = [a, b].map(|value| self.operand(unit, value, part));
                self.select(unit, ty, mask, a, b)
            }
            _ => unreachable!("{op:?} is lowered elsewhere"),
        }
    }
}
