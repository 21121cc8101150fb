//! Operations on whole vectors.

use cranelift_codegen::ir::{self, InstBuilder, types};
use pjrt_cpu_kernel_ir::{Binary, Conversion, Op, Type, Unary, Value};

use super::VECTOR_BYTES;
use super::translator::{Parts, Translator, lanes_per_vector, vector_type};

impl Translator<'_> {
    /// The vectors of a result, unless the operation must go lane by lane.
    pub fn vector_op(&mut self, op: Op, ty: Type) -> Option<Parts> {
        Some(match op {
            Op::Get(var) => self.get_vectors(var),
            Op::LaneNumber => self.lane_numbers(ty),
            Op::Load(address, mask) => self.load_vectors(address, mask),
            Op::Gather(address, offsets, mask) => self.gather(address, Some(offsets), mask),
            Op::Call(routine, a, b) => self.call_for_vectors(routine, [a, b], ty),
            Op::Unary(Unary::Popcount, a) => self.each([a], |this, [a]| this.popcount_vector(a, ty)),
            Op::Unary(Unary::LeadingZeros, a) => self.each([a], |this, [a]| this.leading_zeros_vector(a, ty)),
            Op::Unary(op, a) => self.each([a], |this, [a]| this.unary(op, a, ty)),
            Op::Binary(op @ (Binary::Div | Binary::DivUnsigned), a, b) if !ty.is_float() => {
                return self.divide_vectors(a, b, op == Binary::Div, ty);
            }
            Op::Binary(op @ (Binary::ShiftLeft | Binary::ShiftRight | Binary::ShiftRightSigned), a, amount) => {
                return self.shift_vectors(op, a, amount, ty);
            }
            Op::Binary(op, a, b) => self.each([a, b], |this, [a, b]| this.binary(op, a, b, ty)),
            Op::Fma(a, b, c) => self.each([a, b, c], |this, [a, b, c]| this.b.ins().fma(a, b, c)),
            Op::Compare(comparison, a, b) => self.each([a, b], |this, [a, b]| this.compare(comparison, a, b)),
            Op::Select(mask, a, b) => match self.constant_of(mask) {
                Some(truth) => self.vectors(if truth == 0 { b } else { a }),
                None => self.each([mask, a, b], |this, [mask, a, b]| this.select(mask, a, b)),
            },
            Op::Convert(conversion, a) => {
                let mut parts = self.convert_vectors(conversion, a, ty)?;
                parts.truncate(self.pass.parts(ty));
                parts
            }
            Op::Const(_) | Op::Splat(_) => return None,
        })
    }

    pub fn each<const N: usize>(
        &mut self,
        operands: [Value; N],
        apply: impl Fn(&mut Self, [ir::Value; N]) -> ir::Value,
    ) -> Parts {
        let operands = operands.map(|operand| self.vectors(operand));
        (0..operands[0].len()).map(|part| apply(self, operands.each_ref().map(|parts| parts[part]))).collect()
    }

    fn lane_numbers(&mut self, ty: Type) -> Parts {
        let (count, size) = (self.pass.parts(ty) * lanes_per_vector(ty), ty.bits() as usize / 8);
        let bytes: Vec<u8> = (0..count as u64).flat_map(|lane| lane.to_le_bytes().into_iter().take(size)).collect();
        bytes.chunks(VECTOR_BYTES).map(|bytes| self.literal(vector_type(ty), bytes)).collect()
    }

    /// There may be one vector too many.
    fn convert_vectors(&mut self, conversion: Conversion, a: Value, ty: Type) -> Option<Parts> {
        use Conversion::{Bitcast, FloatToSigned, FloatToUnsigned, Resize, SignedToFloat, UnsignedToFloat, ZeroExtend};
        let (from, to, parts) = (self.facts.type_of(a), vector_type(ty), self.vectors(a));
        let mut two_of_each = |widen: &dyn Fn(&mut Self, ir::Value) -> [ir::Value; 2]| {
            parts.iter().flat_map(|&part| widen(self, part)).collect::<Parts>()
        };
        // Of x86's vectors, only AVX-512 converts floats to integers of 64 bits.
        let has_wide_integers = !cfg!(target_arch = "x86_64");
        Some(match (conversion, from, ty) {
            (Bitcast, ..) => parts.iter().map(|&a| self.bitcast(a, to)).collect(),
            (Resize, Type::F32, _) => two_of_each(&Self::promote),
            (Resize | ZeroExtend, Type::I32 | Type::Mask32, _) => {
                two_of_each(&|this, a| this.widen(a, conversion == Resize))
            }
            (SignedToFloat | UnsignedToFloat, Type::I32, Type::F64) => {
                two_of_each(&|this, a| this.words_to_doubles(conversion, a))
            }
            (FloatToSigned | FloatToUnsigned, Type::F32, Type::I64) if has_wide_integers => {
                two_of_each(&|this, a| this.promote(a).map(|half| this.convert_number(conversion, half, to)))
            }
            (Resize, Type::I64 | Type::Mask64, _) => {
                self.lower_halves(&parts, 4).into_iter().map(|part| self.bitcast(part, to)).collect()
            }
            (_, Type::F64, Type::F32 | Type::I32) => {
                let halves: Parts = parts.iter().map(|&part| self.narrow_doubles(conversion, part)).collect();
                halves.chunks(2).map(|pair| self.shuffle(pair[0], pair[pair.len() - 1], 8, &|half| 2 * half)).collect()
            }
            (_, Type::F64, Type::I64) if !has_wide_integers => return None,
            // By way of a double, a long integer would be rounded twice.
            _ if from.bits() != ty.bits() => return None,
            _ => parts.iter().map(|&a| self.convert_number(conversion, a, to)).collect(),
        })
    }

    pub fn widen(&mut self, a: ir::Value, is_signed: bool) -> [ir::Value; 2] {
        match is_signed {
            true => [self.b.ins().swiden_low(a), self.b.ins().swiden_high(a)],
            false => [self.b.ins().uwiden_low(a), self.b.ins().uwiden_high(a)],
        }
    }

    /// The lower and the upper half, each at the start of a vector.
    fn halves(&mut self, a: ir::Value) -> [ir::Value; 2] {
        [a, self.shuffle(a, a, 8, &|_| 1)]
    }

    fn promote(&mut self, a: ir::Value) -> [ir::Value; 2] {
        self.halves(a).map(|half| self.b.ins().fvpromote_low(half))
    }

    /// The conversion of a widened lower half is one instruction on x86.
    pub fn words_to_doubles(&mut self, conversion: Conversion, a: ir::Value) -> [ir::Value; 2] {
        self.halves(a).map(|half| {
            let [wide, _] = self.widen(half, conversion == Conversion::SignedToFloat);
            self.convert_number(conversion, wide, types::F64X2)
        })
    }

    /// Two floats or integers of 32 bits, in the lower half of a vector. x86 has only these very patterns.
    fn narrow_doubles(&mut self, conversion: Conversion, a: ir::Value) -> ir::Value {
        if conversion == Conversion::Resize {
            return self.b.ins().fvdemote(a);
        }
        let (wide, zero) =
            (self.convert_number(conversion, a, types::I64X2), self.literal(types::I64X2, &[0; VECTOR_BYTES]));
        match conversion {
            Conversion::FloatToSigned => self.b.ins().snarrow(wide, zero),
            _ => self.b.ins().uunarrow(wide, zero),
        }
    }
}
