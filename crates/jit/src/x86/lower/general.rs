//! Integers and truths in general registers. The upper half of the register of an `I32` holds anything.

use iced_x86::Code::{self, *};
use pjrt_cpu_kernel_ir::{Binary, Comparison, Type, Unary};

use super::{Lowering, Unit, by_width, bytes_of};
use crate::analysis::Range;
use crate::x86::opcodes::following;
use crate::x86::program::{Condition, Fold, Inst, Mem, Reg};

/// An operation at 32 and 64 bits: with a register or memory, and with an immediate.
struct Forms([Code; 2], [Code; 2]);

const ADD: Forms = Forms([Add_r32_rm32, Add_r64_rm64], [Add_rm32_imm32, Add_rm64_imm32]);
const SUB: Forms = Forms([Sub_r32_rm32, Sub_r64_rm64], [Sub_rm32_imm32, Sub_rm64_imm32]);
const AND: Forms = Forms([And_r32_rm32, And_r64_rm64], [And_rm32_imm32, And_rm64_imm32]);
const OR: Forms = Forms([Or_r32_rm32, Or_r64_rm64], [Or_rm32_imm32, Or_rm64_imm32]);
const XOR: Forms = Forms([Xor_r32_rm32, Xor_r64_rm64], [Xor_rm32_imm32, Xor_rm64_imm32]);
const MUL: Forms = Forms([Imul_r32_rm32, Imul_r64_rm64], [Imul_r32_rm32_imm32, Imul_r64_rm64_imm32]);
const CMP: Forms = Forms([Cmp_r32_rm32, Cmp_r64_rm64], [Cmp_rm32_imm32, Cmp_rm64_imm32]);

/// The type whose instructions serve. Truths are `I32`s.
fn integer_of(ty: Type) -> Type {
    if ty.is_mask() { Type::I32 } else { ty.integer() }
}

impl Lowering<'_> {
    fn small(&self, reg: Reg, ty: Type) -> Option<i32> {
        self.signed_of(reg, ty).and_then(|value| value.try_into().ok())
    }

    pub(super) fn constants_of(&self, ty: Type, a: Reg, b: Reg) -> Option<[Range; 2]> {
        Some([self.signed_of(a, ty)?, self.signed_of(b, ty)?].map(Range::only))
    }

    pub(super) fn general_unary(&mut self, op: Unary, ty: Type, a: Reg) -> Reg {
        let (width, size) = (by_width(ty), bytes_of(ty));
        let inst = match op {
            Unary::Not if ty.is_mask() => return self.with(Unit::General, Binary::Xor, Type::I32, a, 1),
            Unary::Not => Inst::tied([Not_rm32, Not_rm64][width], size, a, Reg::NONE),
            Unary::Neg => Inst::tied([Neg_rm32, Neg_rm64][width], size, a, Reg::NONE),
            Unary::Popcount => Inst::unary([Popcnt_r32_rm32, Popcnt_r64_rm64][width], size, a),
            Unary::LeadingZeros => Inst::unary([Lzcnt_r32_rm32, Lzcnt_r64_rm64][width], size, a),
            Unary::Abs => {
                let negated = self.general_unary(Unary::Neg, ty, a);
                return self.general_binary(Binary::Max, ty, a, negated);
            }
            _ => unreachable!("{op:?} is for floats"),
        };
        self.general(inst)
    }

    pub(super) fn general_binary(&mut self, op: Binary, ty: Type, a: Reg, b: Reg) -> Reg {
        let ty = integer_of(ty);
        // The counter of a loop with one pass is a constant only here.
        if let Some(value) = self.constants_of(ty, a, b).and_then(|[a, b]| a.after(op, ty, b).as_constant()) {
            return self.constant(Unit::General, ty, value as u64);
        }
        let (width, size) = (by_width(ty), bytes_of(ty));
        let forms = match op {
            Binary::Add => ADD,
            Binary::Sub => SUB,
            Binary::Mul => MUL,
            Binary::And => AND,
            Binary::Or => OR,
            Binary::Xor => XOR,
            Binary::Scale => unreachable!("only floats are scaled"),
            Binary::Div | Binary::DivUnsigned => return self.divide(Unit::General, ty, a, b, op == Binary::Div),
            Binary::ShiftLeft | Binary::ShiftRight | Binary::ShiftRightSigned => {
                return self.general_shift(op, ty, a, b);
            }
            Binary::Min | Binary::Max | Binary::MinUnsigned | Binary::MaxUnsigned => {
                let less =
                    if matches!(op, Binary::Min | Binary::Max) { Comparison::Lt } else { Comparison::LtUnsigned };
                let is_less = self.compare_general(less, ty, a, b);
                let takes_first =
                    if matches!(op, Binary::Min | Binary::MinUnsigned) { is_less } else { is_less.negated() };
                return self.move_if(takes_first, ty, a, b);
            }
        };
        let commutes = op != Binary::Sub;
        let (a, b) = if commutes && self.bits_of(a).is_some() { (b, a) } else { (a, b) };
        let inst = match (op, self.small(b, ty)) {
            (Binary::Add | Binary::Sub | Binary::Or | Binary::Xor, Some(0)) | (Binary::Mul, Some(1)) => return a,
            (Binary::Add, Some(offset)) => Inst::load([Lea_r32_m, Lea_r64_m][width], size, Mem::at(a, offset)),
            (Binary::Mul, Some(2)) => {
                Inst::load([Lea_r32_m, Lea_r64_m][width], size, Mem { index: a, ..Mem::at(a, 0) })
            }
            (Binary::Mul, Some(factor @ 1..)) if factor.count_ones() == 1 => {
                return self.with(Unit::General, Binary::ShiftLeft, ty, a, factor.ilog2().into());
            }
            (Binary::Mul, Some(factor)) => Inst::unary(forms.1[width], size, a).word(factor).folding(Fold::Last),
            (_, Some(number)) => Inst::tied(forms.1[width], size, a, Reg::NONE).word(number),
            (_, None) => {
                Inst::tied(forms.0[width], size, a, b).folding(if commutes { Fold::Either } else { Fold::Last })
            }
        };
        self.general(inst)
    }

    fn general_shift(&mut self, op: Binary, ty: Type, a: Reg, amount: Reg) -> Reg {
        let (width, size, most) = (by_width(ty), bytes_of(ty), u64::from(ty.bits()) - 1);
        let Forms(by_register, by_immediate) = match op {
            Binary::ShiftLeft => Forms([VEX_Shlx_r32_rm32_r32, VEX_Shlx_r64_rm64_r64], [Shl_rm32_imm8, Shl_rm64_imm8]),
            Binary::ShiftRight => Forms([VEX_Shrx_r32_rm32_r32, VEX_Shrx_r64_rm64_r64], [Shr_rm32_imm8, Shr_rm64_imm8]),
            _ => Forms([VEX_Sarx_r32_rm32_r32, VEX_Sarx_r64_rm64_r64], [Sar_rm32_imm8, Sar_rm64_imm8]),
        };
        let (zero, limit) = (self.immediate(0), self.immediate(most));
        match (self.unsigned_of(amount, ty), op == Binary::ShiftRightSigned) {
            (Some(amount), false) if amount > most => zero,
            (Some(0), _) => a,
            (Some(amount), _) => {
                self.general(Inst::tied(by_immediate[width], size, a, Reg::NONE).byte(amount.min(most) as u8))
            }
            (None, true) => {
                let amount = self.general_binary(Binary::MinUnsigned, ty, amount, limit);
                self.general(Inst::binary(by_register[width], size, a, amount))
            }
            (None, false) => {
                let shifted = self.general(Inst::binary(by_register[width], size, a, amount));
                let fits = self.compare_general(Comparison::LeUnsigned, ty, amount, limit);
                self.move_if(fits, ty, shifted, zero)
            }
        }
    }

    pub(super) fn general_rotate(&mut self, ty: Type, a: Reg, left: u8) -> Reg {
        let code = [VEX_Rorx_r32_rm32_imm8, VEX_Rorx_r64_rm64_imm8][by_width(ty)];
        self.general(Inst::unary(code, bytes_of(ty), a).byte(ty.bits() as u8 - left))
    }

    /// Sets the flags, for the next instruction.
    pub(super) fn compare_general(&mut self, comparison: Comparison, ty: Type, a: Reg, b: Reg) -> Condition {
        let (direct, reversed) = match comparison {
            Comparison::Eq => (Condition::EQUAL, Condition::EQUAL),
            Comparison::Ne | Comparison::Unordered => (Condition::NOT_EQUAL, Condition::NOT_EQUAL),
            Comparison::Lt => (Condition::LESS, Condition::GREATER),
            Comparison::Le => (Condition::LESS_OR_EQUAL, Condition::GREATER_OR_EQUAL),
            Comparison::LtUnsigned => (Condition::BELOW, Condition::ABOVE),
            Comparison::LeUnsigned => (Condition::BELOW_OR_EQUAL, Condition::ABOVE_OR_EQUAL),
        };
        let (a, b, condition) = if self.bits_of(a).is_some() { (b, a, reversed) } else { (a, b, direct) };
        let (width, size) = (by_width(ty), bytes_of(ty));
        let inst = match self.small(b, ty) {
            Some(number) => Inst::unary(CMP.1[width], size, a).word(number),
            None => Inst::binary(CMP.0[width], size, a, b),
        };
        self.emit(inst.folding(Fold::Last));
        condition
    }

    /// Chooses by the flags that were just set.
    pub(super) fn move_if(&mut self, condition: Condition, ty: Type, on_true: Reg, on_false: Reg) -> Reg {
        // A constant has to be loaded anyway, so it is the one to overwrite.
        let (condition, moved, kept) = match self.bits_of(on_true) {
            Some(_) => (condition.negated(), on_false, on_true),
            None => (condition, on_true, on_false),
        };
        let ty = integer_of(ty);
        let code = following(Cmovo_r32_rm32, 3 * usize::from(condition.0) + by_width(ty));
        self.general(Inst { reads_flags: true, ..Inst::tied(code, bytes_of(ty), kept, moved).folding(Fold::Last) })
    }

    /// Zero or one, by the flags that were just set.
    pub(super) fn truth_of(&mut self, condition: Condition) -> Reg {
        let set = Inst::unary(following(Seto_rm8, condition.0.into()), 1, Reg::NONE);
        let byte = self.general(Inst { reads_flags: true, ..set });
        self.general(Inst::unary(Movzx_r32_rm8, 1, byte).result_size(4))
    }
}
