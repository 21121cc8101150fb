//! Changes of type.

use iced_x86::Code;
use pjrt_cpu_kernel_ir::Binary::{self, Add, And, Or, ShiftRight, Sub, Xor};
use pjrt_cpu_kernel_ir::Conversion::{
    self, Bitcast, FloatToHalf, FloatToSigned, FloatToUnsigned, HalfToFloat, Resize, SignedToFloat, UnsignedToFloat,
    ZeroExtend,
};
use pjrt_cpu_kernel_ir::Type::{self, F32, F64, I32, I64};
use pjrt_cpu_kernel_ir::{Comparison, Unary};

use super::{Lowering, Parts, Unit, by_width, bytes_of, sign_bit};
use crate::x86::opcodes::{self as op, Family};
use crate::x86::program::{Fold, Inst, Reg};

const LANES: Unit = Unit::Lanes;
const TWO_TO_31: f64 = 2_147_483_648.0;
const TWO_TO_63: f64 = 9_223_372_036_854_775_808.0;

impl Lowering<'_> {
    pub(super) fn convert_parts(&mut self, conversion: Conversion, parts: &[Reg], from: Type, to: Type) -> Parts {
        let mut converted = Parts::new();
        if from.bits() == to.bits() {
            converted.extend(parts.iter().map(|&part| self.convert_in_place(conversion, part, from, to)));
        } else if from.bits() < to.bits() {
            for &part in parts {
                converted.extend(self.halves(part).map(|half| self.widen(conversion, half, to)));
            }
        } else {
            converted.extend(parts.chunks(2).map(|pair| self.narrow(conversion, [pair[0], pair[1]], to)));
        }
        converted
    }

    fn same_width(&mut self, family: Family, a: Reg) -> Reg {
        self.apply(LANES, family, a, Reg::NONE, Fold::Last)
    }

    fn widening(&mut self, family: Family, half: Reg) -> Reg {
        let width = self.shape.width;
        self.vector(Inst::unary(family.at(width), width / 2, half).result_size(width))
    }

    pub(super) fn narrowing(&mut self, family: Family, a: Reg) -> Reg {
        let width = self.shape.width;
        self.vector(Inst::unary(family.at(width), width, a).result_size(width / 2))
    }

    fn convert_by_lanes(&mut self, conversion: Conversion, parts: &[Reg], from: Type, to: Type) -> Reg {
        let lanes = self.shape.lanes_in(from);
        self.by_lanes(to, &mut |this, lane| {
            let scalar = this.lanes_from(parts[lane / lanes], from, lane % lanes);
            this.convert_scalar(conversion, scalar, from, to)
        })
    }

    fn convert_in_place(&mut self, conversion: Conversion, a: Reg, from: Type, to: Type) -> Reg {
        let width = by_width(to);
        match conversion {
            Bitcast | Resize | ZeroExtend => a,
            HalfToFloat => {
                let halves = self.pack(a, 2, self.shape.width);
                self.widening(op::F16_TO_F32, halves)
            }
            FloatToHalf => {
                let width = self.shape.width;
                let halves =
                    self.vector(Inst::unary(op::F32_TO_F16.at(width), width, a).result_size(width / 2).byte(0));
                self.widening(op::U16_TO_32, halves)
            }
            SignedToFloat if self.has(op::SIGNED_TO_FLOAT[width]) => self.same_width(op::SIGNED_TO_FLOAT[width], a),
            UnsignedToFloat if self.has_avx512 => self.same_width(op::UNSIGNED_TO_FLOAT[width], a),
            SignedToFloat | UnsignedToFloat => self.float_from_halves(a, from, to, conversion == SignedToFloat),
            _ if !self.has(op::FLOAT_TO_SIGNED[width]) => self.convert_by_lanes(conversion, &[a], from, to),
            FloatToSigned => {
                let (number, limit) = (self.nan_to_zero(LANES, from, a), self.float(LANES, from, sign_bit(to) as f64));
                let converted = self.same_width(op::FLOAT_TO_SIGNED[width], number);
                let overflows = self.compare(LANES, Comparison::Le, from, limit, a);
                let largest = self.constant(LANES, to, !sign_bit(to));
                self.select(LANES, to, overflows, largest, converted)
            }
            FloatToUnsigned => {
                let number = self.with(LANES, Binary::Max, from, a, 0);
                if self.has_avx512 {
                    return self.same_width(op::FLOAT_TO_UNSIGNED[width], number);
                }
                let [middle, limit] = [TWO_TO_31, 2.0 * TWO_TO_31].map(|bound| self.float(LANES, from, bound));
                let excess = self.binary(LANES, Sub, from, number, middle);
                let [low, high] = [number, excess].map(|reg| self.same_width(op::FLOAT_TO_SIGNED[width], reg));
                let converted = self.add_excess(LANES, to, low, high);
                let overflows = self.compare(LANES, Comparison::Le, from, limit, number);
                self.binary(LANES, Or, to, converted, overflows)
            }
        }
    }

    /// An unsigned integer, from signed conversions of a float and of what it has above the sign bit's value.
    fn add_excess(&mut self, unit: Unit, ty: Type, low: Reg, high: Reg) -> Reg {
        let has_overflowed = self.sign_in_all_bits(unit, ty, low);
        let high = self.binary(unit, And, ty, high, has_overflowed);
        self.binary(unit, Or, ty, low, high)
    }

    fn nan_to_zero(&mut self, unit: Unit, ty: Type, a: Reg) -> Reg {
        let (is_nan, zero) = (self.compare(unit, Comparison::Unordered, ty, a, a), self.constant(unit, ty, 0));
        self.select(unit, ty, is_nan, zero, a)
    }

    /// Puts each half of an integer into the mantissa of a power of two. Only their sum is rounded.
    fn float_from_halves(&mut self, a: Reg, from: Type, to: Type, is_signed: bool) -> Reg {
        let half = from.bits() / 2;
        let low_power = if to == F32 { 2_f64.powi(23) } else { 2_f64.powi(52) };
        let high_power = low_power * 2_f64.powi(half as i32);
        let high_bias = high_power + if is_signed { sign_bit(from) as f64 } else { 0.0 };
        let [low_bits, high_bits, bias] =
            [low_power, high_bias, high_bias + low_power].map(|x| self.float(LANES, to, x));
        let (low, high) =
            (self.with(LANES, And, from, a, (1 << half) - 1), self.with(LANES, ShiftRight, from, a, half.into()));
        let (low, high) = (self.binary(LANES, Or, to, low, low_bits), self.binary(LANES, Xor, to, high, high_bits));
        let high = self.binary(LANES, Sub, to, high, bias);
        self.binary(LANES, Add, to, high, low)
    }

    fn widen(&mut self, conversion: Conversion, half: Reg, to: Type) -> Reg {
        match conversion {
            _ if to.is_mask() && self.has_avx512 => half,
            Resize if to == F64 => self.widening(op::F32_TO_F64, half),
            ZeroExtend => self.widening(op::U32_TO_64, half),
            SignedToFloat => self.widening(op::S32_TO_F64, half),
            UnsignedToFloat => {
                let (wide, power) = (self.widening(op::U32_TO_64, half), self.float(LANES, F64, 2_f64.powi(52)));
                let biased = self.binary(LANES, Or, F64, wide, power);
                self.binary(LANES, Sub, F64, biased, power)
            }
            FloatToSigned | FloatToUnsigned => {
                let double = self.widening(op::F32_TO_F64, half);
                self.convert_in_place(conversion, double, F64, to)
            }
            _ => self.widening(op::S32_TO_64, half),
        }
    }

    fn narrow(&mut self, conversion: Conversion, pair: [Reg; 2], to: Type) -> Reg {
        let [low, high] = match conversion {
            _ if to.is_mask() && self.has_avx512 => return self.join_masks(pair[0], pair[1]),
            Resize if to == F32 => pair.map(|part| self.narrowing(op::F64_TO_F32, part)),
            SignedToFloat if self.has_avx512 => pair.map(|part| self.narrowing(op::S64_TO_F32, part)),
            UnsignedToFloat if self.has_avx512 => pair.map(|part| self.narrowing(op::U64_TO_F32, part)),
            SignedToFloat | UnsignedToFloat => return self.convert_by_lanes(conversion, &pair, I64, to),
            FloatToSigned | FloatToUnsigned => pair.map(|part| {
                let mut number = self.clamp_to_32_bits(LANES, part, conversion == FloatToSigned);
                if conversion == FloatToUnsigned {
                    let whole = self.unary(LANES, Unary::Trunc, F64, number);
                    number = self.with(LANES, Sub, F64, whole, TWO_TO_31.to_bits());
                }
                self.narrowing(op::F64_TO_S32, number)
            }),
            _ => return self.shuffle(I32, &pair, &|lane| Some(2 * lane)),
        };
        let joined = self.join(low, high, self.shape.width);
        if conversion == FloatToUnsigned { self.with(LANES, Xor, I32, joined, sign_bit(I32)) } else { joined }
    }

    /// Brings a double into the range of a 32-bit integer, with zero for NaN.
    fn clamp_to_32_bits(&mut self, unit: Unit, a: Reg, is_signed: bool) -> Reg {
        let (a, lowest) = if is_signed { (self.nan_to_zero(unit, F64, a), -TWO_TO_31) } else { (a, 0.0) };
        let raised = self.with(unit, Binary::Max, F64, a, lowest.to_bits());
        self.with(unit, Binary::Min, F64, raised, (lowest + f64::from(u32::MAX)).to_bits())
    }

    pub(super) fn convert_scalar(&mut self, conversion: Conversion, a: Reg, from: Type, to: Type) -> Reg {
        if to.is_mask() {
            // A vector of AVX2 is a mask for lanes of one width only.
            return if self.has_avx512 || to.bits() == 32 { a } else { self.in_general(a, from) };
        } else if conversion == Bitcast || (conversion == Resize && to == I32) {
            return a;
        }
        let is_from_vector = from.is_float() || conversion == HalfToFloat;
        let a = if is_from_vector { self.in_first_lane(a, from) } else { self.in_general(a, from) };
        match conversion {
            Resize if to == I64 => match self.signed_of(a, from) {
                Some(number) => self.immediate(number as u64),
                None => self.general(Inst::unary(Code::Movsxd_r64_rm32, 4, a).result_size(8)),
            },
            ZeroExtend => self.general(Inst::unary(Code::Mov_r32_rm32, 4, a)),
            HalfToFloat => self.vector(Inst::unary(op::F16_TO_F32.at(16), 16, a)),
            FloatToHalf => {
                let halves = self.vector(Inst::unary(op::F32_TO_F16.at(16), 16, a).byte(0));
                self.vector(Inst::unary(op::U16_TO_32.at(16), 16, halves))
            }
            SignedToFloat => {
                let family = if from == I32 { op::I32_TO_ONE_FLOAT } else { op::I64_TO_ONE_FLOAT }[by_width(to)];
                let zero = self.constant(Unit::First, to, 0);
                self.vector(Inst::binary(family.at(16), 16, zero, a).second_size(bytes_of(from)))
            }
            UnsignedToFloat if from == I32 => {
                let wide = self.convert_scalar(ZeroExtend, a, from, I64);
                self.convert_scalar(SignedToFloat, wide, I64, to)
            }
            UnsignedToFloat => self.unsigned_to_one_float(a, to),
            FloatToSigned | FloatToUnsigned => {
                let double = if from == F32 { self.convert_scalar(Resize, a, F32, F64) } else { a };
                self.one_double_to_integer(double, to, conversion == FloatToSigned)
            }
            _ => self.vector(Inst::binary(op::RESIZE_ONE_FLOAT[by_width(to)].at(16), 16, a, a)),
        }
    }

    /// A number with its top bit set is halved first. Its lowest bit is kept, for it can decide the rounding.
    fn unsigned_to_one_float(&mut self, a: Reg, to: Type) -> Reg {
        let (half, odd) = (self.with(Unit::General, ShiftRight, I64, a, 1), self.with(Unit::General, And, I64, a, 1));
        let (half, zero) = (self.binary(Unit::General, Or, I64, half, odd), self.immediate(0));
        let [small, half] = [a, half].map(|reg| self.convert_scalar(SignedToFloat, reg, I64, to));
        let large = self.binary(Unit::First, Add, to, half, half);
        let is_large = self.compare(Unit::General, Comparison::Lt, I64, a, zero);
        let is_large = self.in_first_lane(is_large, to.mask());
        self.select(Unit::First, to, is_large, large, small)
    }

    fn one_double_to_integer(&mut self, a: Reg, to: Type, is_signed: bool) -> Reg {
        let truncate =
            |this: &mut Self, reg| this.general(Inst::unary(op::ONE_F64_TO_S64.at(16), 16, reg).result_size(8));
        let (converted, limit, largest) = match (to, is_signed) {
            (I32, _) => {
                let clamped = self.clamp_to_32_bits(Unit::First, a, is_signed);
                return truncate(self, clamped);
            }
            (_, true) => {
                let number = self.nan_to_zero(Unit::First, F64, a);
                (truncate(self, number), TWO_TO_63, !sign_bit(I64))
            }
            (_, false) => {
                let number = self.with(Unit::First, Binary::Max, F64, a, 0);
                let excess = self.with(Unit::First, Sub, F64, number, TWO_TO_63.to_bits());
                let [low, high] = [number, excess].map(|reg| truncate(self, reg));
                (self.add_excess(Unit::General, I64, low, high), 2.0 * TWO_TO_63, u64::MAX)
            }
        };
        let (limit, largest) = (self.float(Unit::First, F64, limit), self.immediate(largest));
        let overflows = self.compare(Unit::First, Comparison::Le, F64, limit, a);
        self.select(Unit::General, I64, overflows, largest, converted)
    }
}
