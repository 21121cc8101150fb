//! Indices and addresses, whose constant terms stay apart so that they end up in displacements.

use cranelift_codegen::ir::{self, InstBuilder, MemFlagsData, types};
use pjrt_cpu_kernel_ir::{Address, Index, IndexBinary, IndexOp, Memory, Type, Value};

use super::VECTOR_BYTES;
use super::integers::InRegisters;
use super::translator::Translator;
use crate::analysis::{Integers, Outcome};

/// A register, if there is one, plus a constant.
#[derive(Clone, Copy)]
pub struct Sum(pub Option<ir::Value>, pub i64);

impl Sum {
    pub fn constant(value: i64) -> Self {
        Self(None, value)
    }

    pub fn of(value: ir::Value) -> Self {
        Self(Some(value), 0)
    }

    pub fn as_constant(self) -> Option<i64> {
        self.0.is_none().then_some(self.1)
    }

    pub fn plus(self, offset: i64) -> Self {
        Self(self.0, self.1.wrapping_add(offset))
    }
}

impl Translator<'_> {
    pub fn index(&self, index: Index) -> Sum {
        self.indices[index.0 as usize]
    }

    pub fn total(&mut self, sum: Sum) -> ir::Value {
        match sum {
            Sum(None, value) => self.int(types::I64, value),
            Sum(Some(value), 0) => value,
            Sum(Some(value), offset) => self.b.ins().iadd_imm_s(value, offset),
        }
    }

    pub fn define_index(&mut self, index: Index, op: IndexOp) {
        self.indices[index.0 as usize] = match (op, self.ranges.index(index)) {
            (_, Some(Outcome::Constant(bits))) => Sum::constant(bits as i64),
            (_, Some(Outcome::Same(operand))) => self.index(operand),
            (IndexOp::Const(value), _) => Sum::constant(value),
            (IndexOp::Buffer(number), _) => {
                let (table, offset) = self.split(Sum(Some(self.arguments[0]), 8 * number as i64));
                Sum::of(self.b.ins().load(types::I64, MemFlagsData::trusted(), table, offset))
            }
            (IndexOp::Local(bytes), _) => {
                let slot = self.new_slot(bytes.saturating_add(48));
                let start = self.b.ins().stack_addr(types::I64, slot, 0);
                let beyond = self.b.ins().iadd_imm_s(start, 48);
                Sum::of(self.b.ins().band_imm_s(beyond, -64))
            }
            (IndexOp::Begin, _) => Sum::of(self.arguments[1]),
            (IndexOp::End, _) => Sum::of(self.arguments[2]),
            (IndexOp::Binary(op, a, b), _) => self.index_binary(op, self.index(a), self.index(b)),
            (IndexOp::FirstLane(value), _) => Sum::of(self.lane_as_index(value, 0)),
        };
    }

    fn index_binary(&mut self, op: IndexBinary, a: Sum, b: Sum) -> Sum {
        use IndexBinary::{Add, Div, Max, Min, Mul, Sub};
        match (op, a, b) {
            (Add, Sum(None, offset), sum) | (Add, sum, Sum(None, offset)) => sum.plus(offset),
            (Add, Sum(Some(x), _), Sum(Some(y), _)) => Sum(Some(self.b.ins().iadd(x, y)), a.1).plus(b.1),
            (Sub, _, Sum(None, offset)) => a.plus(offset.wrapping_neg()),
            (Mul, Sum(None, factor), Sum(scaled, offset)) | (Mul, Sum(scaled, offset), Sum(None, factor)) => {
                let product = scaled.map(|value| match factor {
                    1.. if factor.count_ones() == 1 => self.b.ins().ishl_imm_u(value, i64::from(factor.ilog2())),
                    _ => self.b.ins().imul_imm_s(value, factor),
                });
                Sum(product, offset.wrapping_mul(factor))
            }
            (Div, _, Sum(None, divisor @ 1..)) => {
                let dividend = self.total(a);
                Sum::of(InRegisters::scalars(self, Type::I64).divide_magnitude(dividend, divisor as u64))
            }
            _ => {
                let (a, b) = (self.total(a), self.total(b));
                Sum::of(match op {
                    Sub => self.b.ins().isub(a, b),
                    Mul => self.b.ins().imul(a, b),
                    Min => self.b.ins().smin(a, b),
                    Max => self.b.ins().smax(a, b),
                    Add | Div => unreachable!("a divisor is a positive constant"),
                })
            }
        }
    }

    pub fn lane_as_index(&mut self, value: Value, lane: usize) -> ir::Value {
        let scalar = self.lane(value, lane);
        self.as_index(scalar)
    }

    pub fn as_index(&mut self, integer: ir::Value) -> ir::Value {
        if self.type_in_ir(integer) == types::I32 { self.b.ins().sextend(types::I64, integer) } else { integer }
    }

    /// The place so many elements further on.
    pub fn advance(&mut self, place: Sum, elements: ir::Value, memory: Memory) -> Sum {
        let bytes = match memory.size() {
            1 => elements,
            size => self.b.ins().ishl_imm_u(elements, i64::from(size.ilog2())),
        };
        self.index_binary(IndexBinary::Add, place, Sum::of(bytes))
    }

    /// Where the first lane is.
    pub fn place(&mut self, address: Address) -> Sum {
        let Sum(index, offset) = address.index.map_or(Sum::constant(0), |index| self.index(index));
        let place = self
            .index(address.pointer)
            .plus(offset.wrapping_add(address.offset).wrapping_mul(address.memory.size() as i64));
        index.map_or(place, |index| self.advance(place, index, address.memory))
    }

    /// The same place, as the start of some vectors. Arm displaces those by multiples of their size alone, and Cranelift
    /// would add any other displacement anew for each. It leaves a difference as it is.
    pub fn start_of_vectors(&mut self, place: Sum) -> Sum {
        const REACH: i64 = 1 << 15;
        let fits = place.1 % VECTOR_BYTES as i64 == 0 && (0..REACH).contains(&place.1);
        match place {
            Sum(Some(base), offset) if cfg!(target_arch = "aarch64") && !fits => {
                let negated = self.int(types::I64, offset.wrapping_neg());
                Sum::of(self.b.ins().isub(base, negated))
            }
            _ => place,
        }
    }

    /// A place as a base and a displacement.
    pub fn split(&mut self, place: Sum) -> (ir::Value, i32) {
        match (place.0, i32::try_from(place.1)) {
            (Some(base), Ok(displacement)) => (base, displacement),
            _ => (self.total(place), 0),
        }
    }
}
