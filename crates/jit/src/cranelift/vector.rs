//! Operations on whole vectors.

use cranelift_codegen::ir::{self, InstBuilder, types};
use pjrt_cpu_kernel_ir::{Binary, Conversion, Op, Type, Unary, Value};

use super::translator::{Parts, Translator, lanes_per_vector, vector_type};

impl Translator<'_> {
    /// The vectors of a result, unless the operation must go lane by lane.
    pub fn vector_op(&mut self, op: Op, ty: Type) -> Option<Parts> {
        Some(match op {
            Op::Get(var) => self.get_vectors(var),
            Op::LaneNumber => self.lane_numbers(ty),
            Op::Load(address, mask) => return self.load_vectors(address, mask),
            Op::Unary(Unary::Popcount | Unary::LeadingZeros, _) => return None,
            Op::Unary(op, a) => self.each([a], |this, [a]| this.unary(op, a, ty)),
            Op::Binary(Binary::Div | Binary::DivUnsigned, ..) if !ty.is_float() => return None,
            Op::Binary(Binary::Min | Binary::Max | Binary::MinUnsigned | Binary::MaxUnsigned, ..)
                if ty == Type::I64 =>
            {
                return None;
            }
            Op::Binary(op @ (Binary::ShiftLeft | Binary::ShiftRight | Binary::ShiftRightSigned), a, amount) => {
                let amount = self.facts.constant(amount).filter(|&amount| amount < ty.bits().into())?;
                let amount = self.int(types::I32, amount as i64);
                self.each([a], |this, [a]| this.wrapping_shift(op, a, amount))
            }
            Op::Binary(op, a, b) => self.each([a, b], |this, [a, b]| this.binary(op, a, b, ty)),
            Op::Fma(a, b, c) => self.each([a, b, c], |this, [a, b, c]| this.b.ins().fma(a, b, c)),
            Op::Compare(comparison, a, b) => self.each([a, b], |this, [a, b]| this.compare(comparison, a, b)),
            Op::Select(mask, a, b) => self.each([mask, a, b], |this, [mask, a, b]| this.select(mask, a, b)),
            Op::Convert(conversion, a) => return self.convert_vectors(conversion, a, ty),
            Op::Const(_) | Op::Splat(_) | Op::Gather(..) | Op::Call(..) => return None,
        })
    }

    fn each<const N: usize>(
        &mut self,
        operands: [Value; N],
        apply: impl Fn(&mut Self, [ir::Value; N]) -> ir::Value,
    ) -> Parts {
        let operands = operands.map(|operand| self.vectors(operand));
        (0..operands[0].len()).map(|part| apply(self, operands.each_ref().map(|parts| parts[part]))).collect()
    }

    fn lane_numbers(&mut self, ty: Type) -> Parts {
        let size = ty.bits() as usize / 8;
        let bytes: Vec<u8> =
            (0..self.lanes as u64).flat_map(|lane| lane.to_le_bytes().into_iter().take(size)).collect();
        let vector = |bytes: &[u8]| {
            let constant = self.b.func.dfg.constants.insert(bytes.into());
            self.b.ins().vconst(vector_type(ty), constant)
        };
        bytes.chunks(size * lanes_per_vector(ty)).map(vector).collect()
    }

    fn convert_vectors(&mut self, conversion: Conversion, a: Value, ty: Type) -> Option<Parts> {
        let to = vector_type(ty);
        Some(match (conversion, self.facts.type_of(a).bits(), ty.bits()) {
            (Conversion::Bitcast, ..) => self.each([a], |this, [a]| this.bitcast(a, to)),
            (_, 32, 32) => self.each([a], |this, [a]| this.convert_number(conversion, a, to)),
            (Conversion::Resize | Conversion::ZeroExtend, 32, 64) => {
                self.vectors(a).into_iter().flat_map(|part| self.widen(conversion, part)).collect()
            }
            (Conversion::Resize, 64, 32) => {
                self.vectors(a).chunks(2).map(|pair| self.narrow(pair[0], pair[1])).collect()
            }
            _ => return None,
        })
    }

    fn widen(&mut self, conversion: Conversion, a: ir::Value) -> [ir::Value; 2] {
        if self.type_in_ir(a) == types::F32X4 {
            let upper = self.shuffle(a, a, [2, 3, 2, 3], types::F32X4);
            [a, upper].map(|half| self.b.ins().fvpromote_low(half))
        } else if conversion == Conversion::ZeroExtend {
            [self.b.ins().uwiden_low(a), self.b.ins().uwiden_high(a)]
        } else {
            [self.b.ins().swiden_low(a), self.b.ins().swiden_high(a)]
        }
    }

    fn narrow(&mut self, low: ir::Value, high: ir::Value) -> ir::Value {
        if self.type_in_ir(low) != types::F64X2 {
            return self.shuffle(low, high, [0, 2, 4, 6], types::I32X4);
        }
        let [low, high] = [low, high].map(|half| self.b.ins().fvdemote(half));
        self.shuffle(low, high, [0, 1, 4, 5], types::F32X4)
    }

    /// Picks four of the eight 32-bit words of two vectors.
    fn shuffle(&mut self, a: ir::Value, b: ir::Value, words: [u8; 4], to: ir::Type) -> ir::Value {
        let bytes: Vec<u8> = words.into_iter().flat_map(|word| 4 * word..4 * word + 4).collect();
        let pattern = self.b.func.dfg.immediates.push(bytes.into());
        let [a, b] = [a, b].map(|vector| self.bitcast(vector, types::I8X16));
        let shuffled = self.b.ins().shuffle(a, b, pattern);
        self.bitcast(shuffled, to)
    }
}
