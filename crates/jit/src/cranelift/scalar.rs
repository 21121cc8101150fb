//! Operations on one lane, and those that read the same on vectors.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::{self, InstBuilder, MemFlagsData, types};
use pjrt_cpu_kernel_ir::{Binary, Comparison, Conversion, Op, Routine, Type, Unary};

use super::translator::{Translator, scalar_type, stack_bytes};
use crate::routines;

impl Translator<'_> {
    pub fn scalar_op(&mut self, op: Op, ty: Type, lane: usize) -> ir::Value {
        match op {
            Op::Const(bits) => match ty {
                Type::F32 => self.b.ins().f32const(Ieee32::with_bits(bits as u32)),
                Type::F64 => self.b.ins().f64const(Ieee64::with_bits(bits)),
                _ => self.int(scalar_type(ty), bits as i64),
            },
            Op::Splat(index) => {
                let index = self.index(index);
                if ty == Type::I32 { self.b.ins().ireduce(types::I32, index) } else { index }
            }
            Op::LaneNumber => self.int(scalar_type(ty), lane as i64),
            Op::Get(var) => self.get_first_lane(var),
            Op::Load(address, mask) => self.load_lane(address, None, mask, lane),
            Op::Gather(address, offsets, mask) => self.load_lane(address, Some(offsets), mask, lane),
            Op::Unary(op, a) => {
                let a = self.lane(a, lane);
                if ty.is_mask() { self.b.ins().bxor_imm_u(a, 1) } else { self.unary(op, a, ty) }
            }
            Op::Binary(op, a, b) => {
                let [a, b] = [a, b].map(|value| self.lane(value, lane));
                self.binary(op, a, b, ty)
            }
            Op::Fma(a, b, c) => {
                let [a, b, c] = [a, b, c].map(|value| self.lane(value, lane));
                self.b.ins().fma(a, b, c)
            }
            Op::Compare(comparison, a, b) => {
                let [a, b] = [a, b].map(|value| self.lane(value, lane));
                self.compare(comparison, a, b)
            }
            Op::Select(mask, a, b) => {
                let [mask, a, b] = [mask, a, b].map(|value| self.lane(value, lane));
                self.select(mask, a, b)
            }
            Op::Convert(conversion, a) => {
                let a = self.lane(a, lane);
                self.convert_scalar(conversion, a, ty)
            }
            Op::Call(routine, a, b) => {
                let [a, b] = [a, b].map(|value| self.lane(value, lane));
                self.call(routine, a, b, ty)
            }
        }
    }

    pub fn unary(&mut self, op: Unary, a: ir::Value, ty: Type) -> ir::Value {
        let ins = self.b.ins();
        match op {
            Unary::Neg if ty.is_float() => ins.fneg(a),
            Unary::Neg => ins.ineg(a),
            Unary::Abs if ty.is_float() => ins.fabs(a),
            Unary::Abs => ins.iabs(a),
            Unary::Not => ins.bnot(a),
            Unary::Sqrt => ins.sqrt(a),
            Unary::Floor => ins.floor(a),
            Unary::Ceil => ins.ceil(a),
            Unary::Trunc => ins.trunc(a),
            Unary::RoundEven => ins.nearest(a),
            Unary::Popcount => ins.popcnt(a),
            Unary::LeadingZeros => ins.clz(a),
        }
    }

    /// Integer quotients and shifts are of scalars only.
    pub fn binary(&mut self, op: Binary, a: ir::Value, b: ir::Value, ty: Type) -> ir::Value {
        match (op, ty.is_float()) {
            (Binary::Add, true) => self.b.ins().fadd(a, b),
            (Binary::Sub, true) => self.b.ins().fsub(a, b),
            (Binary::Mul, true) => self.b.ins().fmul(a, b),
            (Binary::Div, true) => self.b.ins().fdiv(a, b),
            (Binary::Min | Binary::Max, true) => {
                let (smaller, larger) = if op == Binary::Min { (a, b) } else { (b, a) };
                let takes_first = self.compare(Comparison::Lt, smaller, larger);
                self.select(takes_first, a, b)
            }
            (Binary::And | Binary::Or | Binary::Xor, true) => {
                let float = self.type_in_ir(a);
                let [a, b] = [a, b].map(|value| self.bitcast(value, float.as_int()));
                let bits = self.binary(op, a, b, ty.integer());
                self.bitcast(bits, float)
            }
            (Binary::Scale, _) => unreachable!("scaling has been expanded"),
            (Binary::Add, _) => self.b.ins().iadd(a, b),
            (Binary::Sub, _) => self.b.ins().isub(a, b),
            (Binary::Mul, _) => self.b.ins().imul(a, b),
            (Binary::Min, _) => self.b.ins().smin(a, b),
            (Binary::Max, _) => self.b.ins().smax(a, b),
            (Binary::MinUnsigned, _) => self.b.ins().umin(a, b),
            (Binary::MaxUnsigned, _) => self.b.ins().umax(a, b),
            (Binary::And, _) => self.b.ins().band(a, b),
            (Binary::Or, _) => self.b.ins().bor(a, b),
            (Binary::Xor, _) => self.b.ins().bxor(a, b),
            (Binary::Div | Binary::DivUnsigned, _) => self.quotient(a, b, op == Binary::Div),
            (Binary::ShiftLeft | Binary::ShiftRight | Binary::ShiftRightSigned, _) => self.saturating_shift(op, a, b),
        }
    }

    /// A shift by a scalar, modulo the width.
    pub fn wrapping_shift(&mut self, op: Binary, a: ir::Value, amount: ir::Value) -> ir::Value {
        match op {
            Binary::ShiftLeft => self.b.ins().ishl(a, amount),
            Binary::ShiftRight => self.b.ins().ushr(a, amount),
            _ => self.b.ins().sshr(a, amount),
        }
    }

    fn saturating_shift(&mut self, op: Binary, a: ir::Value, amount: ir::Value) -> ir::Value {
        let ty = self.type_in_ir(a);
        let most = self.int(ty, i64::from(ty.bits()) - 1);
        let fits = self.b.ins().icmp(IntCC::UnsignedLessThanOrEqual, amount, most);
        let shifted = self.wrapping_shift(op, a, amount);
        let beyond = if op == Binary::ShiftRightSigned { self.b.ins().sshr(a, most) } else { self.int(ty, 0) };
        self.b.ins().select(fits, shifted, beyond)
    }

    fn quotient(&mut self, a: ir::Value, b: ir::Value, signed: bool) -> ir::Value {
        let ty = self.type_in_ir(a);
        let [zero, one, minus_one] = [0, 1, -1].map(|value| self.int(ty, value));
        let is_zero = self.b.ins().icmp(IntCC::Equal, b, zero);
        let divisor = self.b.ins().select(is_zero, one, b);
        let quotient = if signed {
            let negates = self.b.ins().icmp(IntCC::Equal, b, minus_one);
            let divisor = self.b.ins().select(negates, one, divisor);
            let (quotient, negated) = (self.b.ins().sdiv(a, divisor), self.b.ins().ineg(a));
            self.b.ins().select(negates, negated, quotient)
        } else {
            self.b.ins().udiv(a, divisor)
        };
        self.b.ins().select(is_zero, minus_one, quotient)
    }

    pub fn compare(&mut self, comparison: Comparison, a: ir::Value, b: ir::Value) -> ir::Value {
        let (of_floats, of_integers) = match comparison {
            Comparison::Eq => (FloatCC::Equal, IntCC::Equal),
            Comparison::Ne => (FloatCC::NotEqual, IntCC::NotEqual),
            Comparison::Lt => (FloatCC::LessThan, IntCC::SignedLessThan),
            Comparison::Le => (FloatCC::LessThanOrEqual, IntCC::SignedLessThanOrEqual),
            Comparison::LtUnsigned => (FloatCC::LessThan, IntCC::UnsignedLessThan),
            Comparison::LeUnsigned => (FloatCC::LessThanOrEqual, IntCC::UnsignedLessThanOrEqual),
            // AArch64 has no test of vectors for order.
            Comparison::Unordered => {
                let [a, b] = [a, b].map(|value| self.b.ins().fcmp(FloatCC::NotEqual, value, value));
                return self.b.ins().bor(a, b);
            }
        };
        if self.type_in_ir(a).lane_type().is_float() {
            self.b.ins().fcmp(of_floats, a, b)
        } else {
            self.b.ins().icmp(of_integers, a, b)
        }
    }

    pub fn select(&mut self, mask: ir::Value, a: ir::Value, b: ir::Value) -> ir::Value {
        let ty = self.type_in_ir(a);
        if !ty.is_vector() {
            return self.b.ins().select(mask, a, b);
        }
        let mask = self.bitcast(mask, ty);
        self.b.ins().bitselect(mask, a, b)
    }

    fn convert_scalar(&mut self, conversion: Conversion, a: ir::Value, ty: Type) -> ir::Value {
        let to = scalar_type(ty);
        match (conversion, ty) {
            (Conversion::Bitcast, _) | (_, Type::Mask32 | Type::Mask64) => self.bitcast(a, to),
            (Conversion::Resize, Type::F32) => self.b.ins().fdemote(to, a),
            (Conversion::Resize, Type::F64) => self.b.ins().fpromote(to, a),
            (Conversion::Resize, Type::I32) => self.b.ins().ireduce(to, a),
            (Conversion::Resize, _) => self.b.ins().sextend(to, a),
            (Conversion::ZeroExtend, _) => self.b.ins().uextend(to, a),
            _ => self.convert_number(conversion, a, to),
        }
    }

    /// Converts between integers and floats.
    pub fn convert_number(&mut self, conversion: Conversion, a: ir::Value, to: ir::Type) -> ir::Value {
        match conversion {
            Conversion::SignedToFloat => self.b.ins().fcvt_from_sint(to, a),
            Conversion::UnsignedToFloat => self.b.ins().fcvt_from_uint(to, a),
            Conversion::FloatToSigned => self.b.ins().fcvt_to_sint_sat(to, a),
            Conversion::FloatToUnsigned => self.b.ins().fcvt_to_uint_sat(to, a),
            _ => unreachable!("halves have been expanded"),
        }
    }

    fn call(&mut self, routine: Routine, a: ir::Value, b: ir::Value, ty: Type) -> ir::Value {
        let first = stack_bytes(&mut self.b, 16);
        let second = self.offset(first, 8);
        self.b.ins().store(MemFlagsData::trusted(), a, first, 0);
        self.b.ins().store(MemFlagsData::trusted(), b, second, 0);
        // A lane function has the same signature as a kernel: three words, and no result.
        let signature = self.b.import_signature(self.b.func.signature.clone());
        let function = self.int(types::I64, routines::of_floats(routine, ty) as usize as i64);
        let count = self.int(types::I64, 1);
        self.b.ins().call_indirect(signature, function, &[first, second, count]);
        self.b.ins().load(scalar_type(ty), MemFlagsData::trusted(), first, 0)
    }
}
