//! Indices, whose constant terms stay apart so that they end up in displacements.

use iced_x86::Code;
use pjrt_cpu_kernel_ir::{Address, Binary, Conversion, Index, IndexBinary, IndexOp, Type};

use super::registers::Derived;
use super::{Lowering, Unit};
use crate::analysis::{Integers, Outcome};
use crate::x86::program::{Inst, Mem, Reg};

#[derive(Clone, Copy, Debug)]
pub enum IndexValue {
    /// A buffer's address, which is loaded when it is first used.
    Buffer(usize),
    Sum(Sum),
}

/// A register, if there is one, plus a constant.
#[derive(Clone, Copy, Debug)]
pub struct Sum(pub Reg, pub i64);

impl IndexValue {
    pub fn constant(value: i64) -> Self {
        Self::Sum(Sum(Reg::NONE, value))
    }
}

impl Sum {
    pub fn as_constant(self) -> Option<i64> {
        (!self.0.is_some()).then_some(self.1)
    }

    pub fn plus(self, offset: i64) -> Self {
        Self(self.0, self.1.wrapping_add(offset))
    }
}

impl Lowering<'_> {
    pub(super) fn index(&mut self, index: Index) -> Sum {
        match self.indices[index.0 as usize] {
            IndexValue::Sum(sum) => sum,
            IndexValue::Buffer(number) => Sum(self.buffer(number), 0),
        }
    }

    pub(super) fn buffer(&mut self, number: usize) -> Reg {
        let load = Inst::load(Code::Mov_r64_rm64, 8, Mem::at(Reg::BUFFERS, 8 * number as i32));
        self.derive(Derived::Buffer(number), Reg::BUFFERS, &mut |this| this.general(load))
    }

    pub(super) fn index_reg(&mut self, index: Index) -> Reg {
        let sum = self.index(index);
        self.total(sum)
    }

    pub(super) fn total(&mut self, Sum(reg, offset): Sum) -> Reg {
        match (reg, offset) {
            (Reg::NONE, _) => self.immediate(offset as u64),
            (_, 0) if reg != Reg::STACK => reg,
            _ => self.derive(Derived::Plus(offset), reg, &mut |this| match i32::try_from(offset) {
                Ok(offset) => this.add_indices(Mem::at(reg, offset)),
                Err(_) => {
                    let index = this.immediate(offset as u64);
                    this.add_indices(Mem { index, ..Mem::at(reg, 0) })
                }
            }),
        }
    }

    /// The base plus either the index or the displacement.
    fn add_indices(&mut self, mem: Mem) -> Reg {
        self.general(Inst::load(Code::Lea_r64_m, 8, mem))
    }

    /// The first lane of an integer, sign-extended.
    pub(super) fn as_index(&mut self, reg: Reg, ty: Type) -> Sum {
        if let Some(value) = self.signed_of(reg, ty) {
            return Sum(Reg::NONE, value);
        }
        let reg = if ty == Type::I32 { self.convert_scalar(Conversion::Resize, reg, ty, Type::I64) } else { reg };
        Sum(self.in_general(reg, Type::I64), 0)
    }

    pub(super) fn define_index(&mut self, index: Index, op: IndexOp) {
        self.indices[index.0 as usize] = match self.ranges.index(index) {
            Some(Outcome::Constant(bits)) => IndexValue::constant(bits as i64),
            Some(Outcome::Same(operand)) => self.indices[operand.0 as usize],
            None => self.index_op(op),
        };
    }

    fn index_op(&mut self, op: IndexOp) -> IndexValue {
        IndexValue::Sum(match op {
            IndexOp::Buffer(number) => return IndexValue::Buffer(number),
            IndexOp::Const(value) => Sum(Reg::NONE, value),
            IndexOp::Local(bytes) => Sum(Reg::STACK, self.local(bytes).into()),
            IndexOp::Begin => Sum(Reg::BEGIN, 0),
            IndexOp::End => Sum(Reg::END, 0),
            IndexOp::FirstLane(value) => self.as_index(self.scalar(value), self.facts.type_of(value)),
            IndexOp::Binary(op, a, b) => {
                let (a, b) = (self.index(a), self.index(b));
                self.index_binary(op, a, b)
            }
        })
    }

    pub(super) fn index_binary(&mut self, op: IndexBinary, a: Sum, b: Sum) -> Sum {
        use IndexBinary::{Add, Div, Max, Min, Mul, Sub};
        let mut apply = |op, a, b| {
            let (a, b) = (self.total(a), self.total(b));
            Sum(self.binary(Unit::General, op, Type::I64, a, b), 0)
        };
        match (op, a.as_constant(), b.as_constant()) {
            (Add, _, Some(b)) => a.plus(b),
            (Add, Some(a), _) => b.plus(a),
            (Add, ..) => {
                let (base, index) = if b.0 == Reg::STACK { (b.0, a.0) } else { (a.0, b.0) };
                let mem = Mem { index: self.total(Sum(index, 0)), ..Mem::at(base, 0) };
                Sum(self.add_indices(mem), a.1).plus(b.1)
            }
            (Sub, _, Some(b)) => a.plus(b.wrapping_neg()),
            (Sub, ..) => apply(Binary::Sub, a, b),
            (Mul, Some(a), Some(b)) => Sum(Reg::NONE, a.wrapping_mul(b)),
            (Mul, _, Some(factor)) => apply(Binary::Mul, Sum(a.0, 0), b).plus(a.1.wrapping_mul(factor)),
            (Mul, Some(_), _) => self.index_binary(op, b, a),
            (Mul, ..) => apply(Binary::Mul, a, b),
            (Div, Some(a), Some(b)) => Sum(Reg::NONE, a.checked_div(b).unwrap_or(0)),
            (Div, _, Some(divisor @ 1..)) => {
                let dividend = self.total(a);
                Sum(self.integers(Unit::General, Type::I64).divide_magnitude(dividend, divisor as u64), 0)
            }
            (Div, ..) => apply(Binary::Div, a, b),
            (Min, Some(a), Some(b)) => Sum(Reg::NONE, a.min(b)),
            (Max, Some(a), Some(b)) => Sum(Reg::NONE, a.max(b)),
            (Min, ..) => apply(Binary::Min, a, b),
            (Max, ..) => apply(Binary::Max, a, b),
        }
    }

    /// The place of the element so many after an address's first.
    pub(super) fn mem(&mut self, address: Address, elements: i64) -> Mem {
        let pointer = self.index(address.pointer);
        let index = address.index.map_or(Sum(Reg::NONE, 0), |index| self.index(index));
        let size = address.memory.size() as u8;
        let bytes = index.1.wrapping_add(address.offset).wrapping_add(elements).wrapping_mul(size.into());
        let pointer = pointer.plus(bytes);
        let (base, displacement) = match i32::try_from(pointer.1) {
            Ok(displacement) if pointer.0.is_some() => (pointer.0, displacement),
            _ => (self.total(pointer), 0),
        };
        Mem { base, index: index.0, scale: if index.0.is_some() { size } else { 1 }, displacement }
    }

    /// The place with another index, of elements of this size.
    pub(super) fn indexed(&mut self, mem: Mem, index: Reg, size: usize) -> Mem {
        let mut base = mem.base;
        if mem.index.is_some() {
            base = self.general(Inst::load(Code::Lea_r64_m, 8, Mem { displacement: 0, ..mem }));
        }
        Mem { base, index, scale: size as u8, ..mem }
    }
}
