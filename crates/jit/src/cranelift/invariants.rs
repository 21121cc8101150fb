//! Constants, and the scalars that a lane loop spreads over its lanes.
//!
//! Those that the loop uses most get the registers that it leaves free, and the others are loaded at each use. Inside
//! a loop a constant comes from a table on the stack, for Arm would build it from three to five instructions.

use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::{self, InstBuilder, StackSlot, types};
use pjrt_cpu_kernel_ir::{Binary, Op, Operand, Statement, Type, Value};
use rustc_hash::FxHashMap;

use super::VECTOR_BYTES;
use super::translator::{Held, Translator, scalar_type, vector_type};

/// The same in every lane and in every pass.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Invariant {
    Constant(Type, u64),
    Scalar(Type, ir::Value),
}

#[derive(Clone, Copy)]
enum Home {
    Register(ir::Value),
    Slot(StackSlot),
}

#[derive(Default)]
pub struct Invariants {
    /// The slot of each constant, by the bits that it has twice.
    table: FxHashMap<u64, StackSlot>,
    /// For the open lane loop.
    homes: FxHashMap<Invariant, Home>,
}

/// The bits of half a vector.
fn doubled(ty: Type, bits: u64) -> u64 {
    match ty {
        Type::Mask32 | Type::Mask64 => bits.wrapping_neg(),
        Type::I32 | Type::F32 => bits << 32 | bits & 0xffff_ffff,
        Type::I64 | Type::F64 => bits,
    }
}

impl Translator<'_> {
    pub fn literal(&mut self, ty: ir::Type, bytes: &[u8]) -> ir::Value {
        let constant = self.b.func.dfg.constants.insert(bytes.into());
        self.b.ins().vconst(ty, constant)
    }

    fn load_from_table(&mut self, ty: ir::Type, bits: u64) -> ir::Value {
        let slot = self.invariants.table.get(&bits).copied().unwrap_or_else(|| self.new_slot(VECTOR_BYTES));
        self.invariants.table.insert(bits, slot);
        self.b.ins().stack_load(types::I64, ty, slot, 0)
    }

    pub fn fill_constants(&mut self) {
        for (bits, slot) in std::mem::take(&mut self.invariants.table) {
            let vector = self.literal(types::I64X2, [bits.to_le_bytes(); 2].as_flattened());
            self.b.ins().stack_store(types::I64, vector, slot, 0);
        }
    }

    pub fn scalar_constant(&mut self, ty: Type, bits: u64) -> ir::Value {
        match ty {
            Type::F32 | Type::F64 if self.depth > 0 && bits != 0 => {
                self.load_from_table(scalar_type(ty), doubled(ty, bits))
            }
            Type::F32 => self.b.ins().f32const(Ieee32::with_bits(bits as u32)),
            Type::F64 => self.b.ins().f64const(Ieee64::with_bits(bits)),
            _ => self.int(scalar_type(ty), bits as i64),
        }
    }

    pub fn vector_constant(&mut self, ty: Type, bits: u64) -> ir::Value {
        match (self.invariants.homes.get(&Invariant::Constant(ty, bits)), doubled(ty, bits)) {
            (Some(&Home::Register(vector)), _) => vector,
            (_, bits) if self.depth > 0 && bits != 0 && bits != u64::MAX => self.load_from_table(vector_type(ty), bits),
            (_, bits) => self.literal(vector_type(ty), [bits.to_le_bytes(); 2].as_flattened()),
        }
    }

    /// A scalar in every lane.
    pub fn spread(&mut self, scalar: ir::Value, ty: Type) -> ir::Value {
        match self.invariants.homes.get(&Invariant::Scalar(ty, scalar)) {
            Some(&Home::Register(vector)) => vector,
            Some(&Home::Slot(slot)) => self.b.ins().stack_load(types::I64, vector_type(ty), slot, 0),
            None => self.splat(scalar, ty),
        }
    }

    /// Makes the invariants of a lane loop that is about to start, which leaves so many registers free.
    pub fn hoist_invariants(&mut self, body: &[Statement], free_registers: usize) {
        let mut uses = FxHashMap::default();
        self.count_uses(body, 1, &mut uses);
        let mut invariants: Vec<_> = uses.into_iter().collect();
        invariants.sort_unstable_by_key(|&(_, (count, order))| (std::cmp::Reverse(count), order));
        for (rank, (invariant, _)) in invariants.into_iter().enumerate() {
            let home = match (invariant, rank < free_registers) {
                (Invariant::Constant(ty, bits), true) => Home::Register(self.vector_constant(ty, bits)),
                (Invariant::Constant(..), false) => continue,
                (Invariant::Scalar(ty, scalar), true) => Home::Register(self.splat(scalar, ty)),
                (Invariant::Scalar(ty, scalar), false) => {
                    let (vector, slot) = (self.splat(scalar, ty), self.new_slot(VECTOR_BYTES));
                    self.b.ins().stack_store(types::I64, vector, slot, 0);
                    Home::Slot(slot)
                }
            };
            self.invariants.homes.insert(invariant, home);
        }
    }

    pub fn release_invariants(&mut self) {
        self.invariants.homes.clear();
    }

    /// Gives each invariant the weight of its uses, and its place among the first uses.
    fn count_uses(&self, block: &[Statement], weight: usize, uses: &mut FxHashMap<Invariant, (usize, usize)>) {
        const INNER_TRIPS: usize = 8;
        for statement in block {
            let mut note = |value: Value| {
                let ty = self.facts.type_of(value);
                let invariant = match (&self.values[value.0 as usize], self.facts.constant(value)) {
                    (&Some(Held::Constant(bits)), _) | (_, Some(bits)) => Invariant::Constant(ty, bits),
                    (&Some(Held::Scalar(scalar)), _) => Invariant::Scalar(ty, scalar),
                    _ => return,
                };
                let order = uses.len();
                let count = &mut uses.entry(invariant).or_insert((0, order)).0;
                *count = count.saturating_add(weight);
            };
            match *statement {
                Statement::Let(_, Op::Load(..) | Op::Gather(..)) => {}
                Statement::Let(
                    _,
                    Op::Binary(Binary::ShiftLeft | Binary::ShiftRight | Binary::ShiftRightSigned, ..),
                ) => {}
                Statement::Let(value, op) if self.facts.varies(value) => op.for_each_operand(&mut |operand| {
                    if let Operand::Value(value) = operand {
                        note(value);
                    }
                }),
                Statement::Store(address, value, _) if address.stride != 0 => note(value),
                Statement::If { rare: true, ref otherwise, .. } => self.count_uses(otherwise, weight, uses),
                _ => {
                    let trips = if matches!(statement, Statement::If { .. }) { 1 } else { INNER_TRIPS };
                    statement
                        .blocks()
                        .iter()
                        .for_each(|inner| self.count_uses(inner, weight.saturating_mul(trips), uses));
                }
            }
        }
    }
}
