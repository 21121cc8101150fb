//! Comparisons, choices and tests. A mask is a `k` register with AVX-512, whose bits beyond the lanes hold anything,
//! and otherwise a vector with all bits of a lane alike.

use iced_x86::Code;
use pjrt_cpu_kernel_ir::{Binary, Comparison, Type, Unary, Value};

use super::arithmetic::float_format;
use super::{Active, Lowering, Unit, by_width, sign_bit};
use crate::x86::opcodes as op;
use crate::x86::program::{Class, Condition, Fold, Inst, Reg};

/// A comparison of scalars, which a branch can repeat to have its outcome in the flags.
#[derive(Clone, Copy, Debug)]
pub struct Test {
    comparison: Comparison,
    ty: Type,
    operands: [Reg; 2],
}

/// The lanes of one part that an access may touch.
#[derive(Clone, Copy, Debug)]
pub enum Reach {
    /// So many, from the first on.
    First(usize),
    Mask(Reg),
}

impl Lowering<'_> {
    pub(super) fn compare(&mut self, unit: Unit, comparison: Comparison, ty: Type, a: Reg, b: Reg) -> Reg {
        let mask = if unit == Unit::General {
            if let Some(holds) = self.constants_of(ty, a, b).and_then(|[a, b]| a.compare(comparison, b)) {
                return self.immediate(holds.into());
            }
            let condition = self.compare_general(comparison, ty, a, b);
            self.truth_of(condition)
        } else if ty.is_float() || self.has_avx512 {
            let inst = self.comparison(unit, comparison, ty, a, b);
            self.define(if self.has_avx512 { Class::Mask } else { Class::Vector }, inst)
        } else {
            self.compare_integers_with_avx2(unit, comparison, ty, [a, b])
        };
        if unit != Unit::Lanes {
            self.tests.insert(mask, Test { comparison, ty, operands: [a, b] });
        }
        mask
    }

    /// The instruction that compares floats, or with AVX-512 also integers.
    pub(super) fn comparison(&self, unit: Unit, comparison: Comparison, ty: Type, a: Reg, b: Reg) -> Inst {
        let predicate = match comparison {
            Comparison::Eq => 0,
            Comparison::Lt | Comparison::LtUnsigned => 1,
            Comparison::Le | Comparison::LeUnsigned => 2,
            Comparison::Unordered => 3,
            Comparison::Ne => 4,
        };
        let family = match comparison {
            _ if ty.is_float() => op::FCMP[float_format(unit, ty)],
            Comparison::LtUnsigned | Comparison::LeUnsigned => op::COMPARE_UNSIGNED[by_width(ty)],
            _ => op::COMPARE[by_width(ty)],
        };
        let width = self.width(unit);
        Inst::binary(family.at(width), width, a, b).byte(predicate).folding(Fold::Last)
    }

    fn compare_integers_with_avx2(&mut self, unit: Unit, comparison: Comparison, ty: Type, mut pair: [Reg; 2]) -> Reg {
        use Comparison::{Eq, Le, LeUnsigned, Lt, LtUnsigned, Ne};
        if matches!(comparison, LtUnsigned | LeUnsigned) {
            pair = pair.map(|reg| match self.bits_of(reg) {
                Some(bits) => self.constant(unit, ty, bits ^ sign_bit(ty)),
                None => self.with(unit, Binary::Xor, ty, reg, sign_bit(ty)),
            });
        }
        let [a, b] = pair;
        let mask = match comparison {
            Eq | Ne => self.apply(unit, op::EQUAL[by_width(ty)], a, b, Fold::Either),
            Lt | LtUnsigned => self.apply(unit, op::GREATER[by_width(ty)], b, a, Fold::Last),
            _ => self.apply(unit, op::GREATER[by_width(ty)], a, b, Fold::Last),
        };
        if matches!(comparison, Ne | Le | LeUnsigned) { self.unary(unit, Unary::Not, ty, mask) } else { mask }
    }

    pub(super) fn combine_masks(&mut self, op: Binary, a: Reg, b: Reg) -> Reg {
        let code = match op {
            Binary::And => Code::VEX_Kandw_kr_kr_kr,
            Binary::Or => Code::VEX_Korw_kr_kr_kr,
            _ => Code::VEX_Kxorw_kr_kr_kr,
        };
        self.define(Class::Mask, Inst::binary(code, 8, a, b))
    }

    pub(super) fn select(&mut self, unit: Unit, ty: Type, mask: Reg, on_true: Reg, on_false: Reg) -> Reg {
        let width = self.width(unit);
        if unit == Unit::General {
            let condition = self.test(mask);
            self.move_if(condition, ty, on_true, on_false)
        } else if !self.has_avx512 {
            match [on_true, on_false].map(|reg| self.bits_of(reg) == Some(0)) {
                [_, true] => self.apply(unit, op::AND, mask, on_true, Fold::Either),
                [true, _] => self.apply(unit, op::AND_NOT, mask, on_false, Fold::Last),
                _ => {
                    let blend = Inst::binary(op::BLEND_BY_LANES[by_width(ty)].at(width), width, on_false, on_true);
                    self.vector(blend.third(mask).folding(Fold::Last))
                }
            }
        } else if ty.is_mask() {
            let taken = self.combine_masks(Binary::And, mask, on_true);
            let kept = self.define(Class::Mask, Inst::binary(Code::VEX_Kandnw_kr_kr_kr, 8, mask, on_false));
            self.combine_masks(Binary::Or, taken, kept)
        } else {
            let blend = Inst::binary(op::BLEND_BY_MASK[by_width(ty)].at(width), width, on_false, on_true);
            self.vector(blend.masked(mask).folding(Fold::Last))
        }
    }

    /// Sets the flags by the first lane of a mask.
    pub(super) fn test(&mut self, mask: Reg) -> Condition {
        if let Some(&Test { comparison, ty, operands: [a, b] }) = self.tests.get(&mask) {
            if !ty.is_float() {
                let [a, b] = [a, b].map(|reg| self.in_general(reg, ty));
                return self.compare_general(comparison, ty, a, b);
            }
            // With the operands swapped, NaN is on the false side.
            let condition = match comparison {
                Comparison::Lt => Some(Condition::ABOVE),
                Comparison::Le => Some(Condition::ABOVE_OR_EQUAL),
                Comparison::Unordered => Some(Condition::PARITY),
                _ => None,
            };
            if let Some(condition) = condition {
                self.emit(Inst::binary(op::ORDER[by_width(ty)].at(16), 16, b, a).folding(Fold::Last));
                return condition;
            }
        }
        let (truth, zero) = (self.in_general(mask, Type::Mask32), self.immediate(0));
        self.compare_general(Comparison::Ne, Type::I32, truth, zero)
    }

    /// Sets the flags by whether a mask is set in any active lane.
    pub(super) fn test_any(&mut self, mask: Value) -> Condition {
        if !self.facts.varies(mask) {
            return self.test(self.scalar(mask));
        }
        let (ty, mut parts) = (self.facts.type_of(mask), Vec::new());
        for part in 0..self.shape.parts(ty) {
            if let Reach::Mask(part) = self.reach(ty, Some(mask), part) {
                parts.push(part);
            }
        }
        self.test_any_of(ty, parts)
    }

    /// Sets the flags by whether any of some parts of a mask has a lane set.
    pub(super) fn test_any_of(&mut self, ty: Type, mut parts: Vec<Reg>) -> Condition {
        let last = parts.pop().expect("the first lane is active");
        let others = parts.into_iter().reduce(|a, b| self.binary(Unit::Lanes, Binary::Or, ty, a, b));
        let (lanes, width) = (self.shape.lanes_in(ty), self.shape.width);
        let inst = if self.has_avx512 && lanes >= 8 {
            let code = if lanes == 8 { Code::VEX_Kortestb_kr_kr } else { Code::VEX_Kortestw_kr_kr };
            Inst::binary(code, 8, others.unwrap_or(last), last)
        } else {
            let union = others.map_or(last, |others| self.binary(Unit::Lanes, Binary::Or, ty, others, last));
            match self.has_avx512 {
                true => Inst::binary(Code::VEX_Ktestw_kr_kr, 8, union, self.first_lanes(ty, lanes)),
                false => Inst::binary(op::TEST.at(width), width, union, union),
            }
        };
        self.emit(inst);
        Condition::NOT_EQUAL
    }

    /// A constant mask.
    pub(super) fn lanes_where(&mut self, ty: Type, is_set: &dyn Fn(usize) -> bool) -> Reg {
        if self.has_avx512 {
            return self.mask_bits((0..self.shape.lanes_in(ty)).map(|lane| u16::from(is_set(lane)) << lane).sum());
        }
        self.table(super::bytes_of(ty), &|lane| -i64::from(is_set(lane)))
    }

    pub(super) fn first_lanes(&mut self, ty: Type, count: usize) -> Reg {
        self.lanes_where(ty, &|lane| lane < count)
    }

    /// The lanes of a part that are active, and in the mask if there is one.
    pub(super) fn reach(&mut self, ty: Type, mask: Option<Value>, part: usize) -> Reach {
        let lanes = self.shape.lanes_in(ty);
        let active = match self.active {
            Active::All => Reach::First(lanes),
            Active::First(count) => Reach::First(count.saturating_sub(part * lanes).min(lanes)),
            Active::Masks(masks) => Reach::Mask(masks[by_width(ty)][part]),
        };
        let Some(mask) = mask.filter(|_| !matches!(active, Reach::First(0))) else { return active };
        let mask = self.part(mask, part);
        Reach::Mask(match self.mask_of(ty, active) {
            Some(active) => self.binary(Unit::Lanes, Binary::And, ty.mask(), mask, active),
            None => mask,
        })
    }

    /// `None` for all lanes.
    pub(super) fn mask_of(&mut self, ty: Type, reach: Reach) -> Option<Reg> {
        match reach {
            Reach::First(count) => (count < self.shape.lanes_in(ty)).then(|| self.first_lanes(ty, count)),
            Reach::Mask(mask) => Some(mask),
        }
    }

    pub(super) fn shift_mask(&mut self, code: Code, mask: Reg, lanes: usize) -> Reg {
        self.define(Class::Mask, Inst::unary(code, 8, mask).byte(lanes as u8))
    }

    /// The `k` register of 32-bit lanes whose halves are two of 64-bit lanes.
    pub(super) fn join_masks(&mut self, low: Reg, high: Reg) -> Reg {
        let lanes = self.shape.lanes_in(Type::Mask64);
        if lanes == 8 {
            return self.define(Class::Mask, Inst::binary(Code::VEX_Kunpckbw_kr_kr_kr, 8, high, low));
        }
        let own = self.first_lanes(Type::Mask64, lanes);
        let low = self.combine_masks(Binary::And, low, own);
        let high = self.shift_mask(Code::VEX_Kshiftlw_kr_kr_imm8, high, lanes);
        self.combine_masks(Binary::Or, low, high)
    }

    /// Applies a shuffle of lanes to a mask.
    pub(super) fn shuffle_mask(&mut self, ty: Type, mask: Reg, picks: &dyn Fn(usize) -> Option<usize>) -> Reg {
        let width = self.shape.width;
        if !self.has_avx512 {
            return self.shuffle(ty, &[mask], picks);
        }
        let lanes = self.vector(Inst::unary(op::MASK_TO_LANES[by_width(ty)].at(width), width, mask));
        let shuffled = self.shuffle(ty, &[lanes], picks);
        self.define(Class::Mask, Inst::unary(op::LANES_TO_MASK[by_width(ty)].at(width), width, shuffled))
    }
}
