//! Operations on one lane, and those that read the same on vectors.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{self, InstBuilder, types};
use pjrt_cpu_kernel_ir::{Binary, Comparison, Conversion, Op, Type, Unary};

use super::integers::InRegisters;
use super::translator::{Translator, scalar_type};
use crate::analysis::Integers;

impl Translator<'_> {
    pub fn scalar_op(&mut self, op: Op, ty: Type, lane: usize) -> ir::Value {
        if let Some((source, amount)) = self.facts.as_rotation(op) {
            let source = self.lane(source, lane);
            return self.b.ins().rotl_imm_u(source, i64::from(amount));
        }
        match op {
            Op::Const(bits) => self.scalar_constant(ty, bits),
            Op::Splat(index) => {
                let index = self.total(self.index(index));
                if ty == Type::I32 { self.b.ins().ireduce(types::I32, index) } else { index }
            }
            Op::LaneNumber => self.int(scalar_type(ty), lane as i64),
            Op::Get(var) => self.get_scalar(var),
            Op::Load(address, mask) => self.load_scalar(address, None, mask),
            Op::Gather(address, offsets, mask) => self.load_scalar(address, Some(offsets), mask),
            Op::Unary(op, a) => {
                let a = self.lane(a, lane);
                if ty.is_mask() { self.b.ins().bxor_imm_u(a, 1) } else { self.unary(op, a, ty) }
            }
            Op::Binary(op, a, b) => {
                let (constant, [a, b]) = (self.constant_of(b), [a, b].map(|value| self.lane(value, lane)));
                match (op, constant) {
                    (Binary::Div | Binary::DivUnsigned, Some(divisor)) if !ty.is_float() => {
                        InRegisters::scalars(self, ty).divide(a, divisor, op == Binary::Div)
                    }
                    (Binary::ShiftLeft | Binary::ShiftRight | Binary::ShiftRightSigned, Some(amount)) => {
                        self.shift_by(op, a, amount)
                    }
                    _ => self.binary(op, a, b, ty),
                }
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
                let operands = [a, b].map(|value| self.lane(value, lane));
                self.call_for_scalars(routine, operands, ty)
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
                self.select_bits(takes_first, a, b)
            }
            (Binary::Min | Binary::Max | Binary::MinUnsigned | Binary::MaxUnsigned, _)
                if self.type_in_ir(a) == types::I64X2 =>
            {
                let less =
                    if matches!(op, Binary::Min | Binary::Max) { Comparison::Lt } else { Comparison::LtUnsigned };
                let is_less = self.compare(less, a, b);
                let (on_true, on_false) = if matches!(op, Binary::Min | Binary::MinUnsigned) { (a, b) } else { (b, a) };
                self.select(is_less, on_true, on_false)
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
            (Binary::Div | Binary::DivUnsigned, _) => self.quotient(a, b, op == Binary::Div, ty),
            (Binary::ShiftLeft | Binary::ShiftRight | Binary::ShiftRightSigned, _) => self.shift(op, a, b, ty),
        }
    }

    pub fn compare(&mut self, comparison: Comparison, a: ir::Value, b: ir::Value) -> ir::Value {
        let (of_floats, of_integers) = match comparison {
            Comparison::Eq => (FloatCC::Equal, IntCC::Equal),
            Comparison::Ne => (FloatCC::NotEqual, IntCC::NotEqual),
            Comparison::Lt => (FloatCC::LessThan, IntCC::SignedLessThan),
            Comparison::Le => (FloatCC::LessThanOrEqual, IntCC::SignedLessThanOrEqual),
            Comparison::LtUnsigned => (FloatCC::LessThan, IntCC::UnsignedLessThan),
            Comparison::LeUnsigned => (FloatCC::LessThanOrEqual, IntCC::UnsignedLessThanOrEqual),
            Comparison::Unordered if cfg!(target_arch = "x86_64") => (FloatCC::Unordered, IntCC::NotEqual),
            // AArch64 has no test of vectors for order.
            Comparison::Unordered if a == b => (FloatCC::NotEqual, IntCC::NotEqual),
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
        let (ty, lanes) = (self.type_in_ir(a), self.type_in_ir(mask));
        if !ty.is_vector() || !self.target.has_blendv_lowering(lanes) {
            return self.select_bits(mask, a, b);
        }
        let [a, b] = [a, b].map(|vector| self.bitcast(vector, lanes));
        let blended = self.b.ins().blendv(mask, a, b);
        self.bitcast(blended, ty)
    }

    /// The form in which Cranelift knows x86's minimum and maximum.
    fn select_bits(&mut self, mask: ir::Value, a: ir::Value, b: ir::Value) -> ir::Value {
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
}
