//! What a kernel means, with one lane.

use pjrt_cpu_kernel_ir::{
    Address, Binary, Comparison, Conversion, Index, IndexBinary, IndexOp, Kernel, Memory, Op, Routine, Statement, Type,
    Unary, Value,
};

/// An address is a buffer's number above this many bits of offset.
const OFFSET_BITS: u32 = 32;

/// Runs a kernel on buffers, and panics if it leaves them.
pub fn interpret(kernel: &Kernel, buffers: &mut Vec<Vec<u8>>, begin: i64, end: i64) {
    let count = buffers.len();
    let (values, vars) = (vec![0; kernel.value_types.len()], vec![0; kernel.var_types.len()]);
    Interpreter { kernel, buffers, begin, end, values, vars, indices: vec![0; kernel.index_count] }.block(&kernel.body);
    buffers.truncate(count);
}

struct Interpreter<'a> {
    kernel: &'a Kernel,
    buffers: &'a mut Vec<Vec<u8>>,
    begin: i64,
    end: i64,
    values: Vec<u64>,
    vars: Vec<u64>,
    indices: Vec<i64>,
}

/// Bits with their type.
#[derive(Clone, Copy)]
struct Number(u64, Type);

impl Number {
    fn signed(self) -> i64 {
        if self.1.bits() == 32 { i64::from(self.0 as i32) } else { self.0 as i64 }
    }

    fn float(self) -> f64 {
        if self.1 == Type::F32 { f32::from_bits(self.0 as u32).into() } else { f64::from_bits(self.0) }
    }
}

/// For sums, products, quotients and roots, rounding first to `f64` does not change an `f32` result.
fn round_to(ty: Type, x: f64) -> u64 {
    if ty == Type::F32 { (x as f32).to_bits().into() } else { x.to_bits() }
}

impl Interpreter<'_> {
    fn number(&self, value: Value) -> Number {
        Number(self.values[value.0 as usize], self.kernel.value_types[value.0 as usize])
    }

    fn index(&self, index: Index) -> i64 {
        self.indices[index.0 as usize]
    }

    fn holds(&self, mask: impl Into<Option<Value>>) -> bool {
        mask.into().is_none_or(|mask| self.number(mask).0 != 0)
    }

    fn block(&mut self, block: &[Statement]) {
        for statement in block {
            match *statement {
                Statement::Let(value, op) => {
                    let ty = self.number(value).1;
                    let used_bits = if ty.is_mask() { 1 } else { u64::MAX >> (64 - ty.bits()) };
                    self.values[value.0 as usize] = self.op(op, ty) & used_bits;
                }
                Statement::LetIndex(index, op) => self.indices[index.0 as usize] = self.index_op(op),
                Statement::Set(var, value) => self.vars[var.0 as usize] = self.number(value).0,
                Statement::Store(address, value, mask) if self.holds(mask) => {
                    let bytes = self.number(value).0.to_le_bytes();
                    self.element(address, 0).copy_from_slice(&bytes[..address.memory.size()]);
                }
                Statement::Store(..) | Statement::FoldLanes { .. } | Statement::Poll(_) => {}
                Statement::For { counter, start, end, ref body }
                | Statement::ForLanes { counter, start, end, ref body } => {
                    for position in self.index(start)..self.index(end) {
                        self.indices[counter.0 as usize] = position;
                        self.block(body);
                    }
                }
                Statement::If { condition, ref then, ref otherwise, .. } => {
                    self.block(if self.holds(condition) { then } else { otherwise });
                }
                Statement::While { ref test, condition, ref body } => {
                    self.block(test);
                    while self.holds(condition) {
                        self.block(body);
                        self.block(test);
                    }
                }
            }
        }
    }

    fn index_op(&mut self, op: IndexOp) -> i64 {
        match op {
            IndexOp::Const(value) => value,
            IndexOp::Buffer(number) => (number as i64) << OFFSET_BITS,
            IndexOp::Local(bytes) => {
                self.buffers.push(vec![0; bytes]);
                self.index_op(IndexOp::Buffer(self.buffers.len() - 1))
            }
            IndexOp::Begin => self.begin,
            IndexOp::End => self.end,
            IndexOp::FirstLane(value) => self.number(value).signed(),
            IndexOp::Binary(op, a, b) => {
                let (a, b) = (self.index(a), self.index(b));
                match op {
                    IndexBinary::Add => a.wrapping_add(b),
                    IndexBinary::Sub => a.wrapping_sub(b),
                    IndexBinary::Mul => a.wrapping_mul(b),
                    IndexBinary::Div => a / b,
                    IndexBinary::Min => a.min(b),
                    IndexBinary::Max => a.max(b),
                }
            }
        }
    }

    fn element(&mut self, address: Address, extra: i64) -> &mut [u8] {
        let elements = address.index.map_or(0, |index| self.index(index)) + address.offset + extra;
        let byte = self.index(address.pointer) + elements * address.memory.size() as i64;
        &mut self.buffers[(byte >> OFFSET_BITS) as usize][byte as u32 as usize..][..address.memory.size()]
    }

    fn load(&mut self, address: Address, extra: i64) -> u64 {
        let bits = self.element(address, extra).iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        match address.memory {
            Memory::S8 => bits as i8 as u64,
            Memory::S16 => bits as i16 as u64,
            _ => bits,
        }
    }

    fn op(&mut self, op: Op, ty: Type) -> u64 {
        match op {
            Op::Const(bits) => bits,
            Op::Splat(index) => self.index(index) as u64,
            Op::Get(var) => self.vars[var.0 as usize],
            Op::Load(address, mask) if self.holds(mask) => self.load(address, 0),
            Op::Gather(address, offsets, mask) if self.holds(mask) => self.load(address, self.number(offsets).signed()),
            Op::LaneNumber | Op::Load(..) | Op::Gather(..) => 0,
            Op::Unary(op, a) => unary(op, self.number(a)),
            Op::Binary(op, a, b) => binary(op, self.number(a), self.number(b)),
            Op::Fma(a, b, c) => {
                let [a, b, c] = [a, b, c].map(|value| self.number(value).float());
                round_to(
                    ty,
                    if ty == Type::F32 { libm::fmaf(a as f32, b as f32, c as f32).into() } else { libm::fma(a, b, c) },
                )
            }
            Op::Compare(comparison, a, b) => compare(comparison, self.number(a), self.number(b)).into(),
            Op::Select(mask, a, b) => self.number(if self.holds(mask) { a } else { b }).0,
            Op::Convert(conversion, a) => convert(conversion, self.number(a), ty),
            Op::Call(Routine::Remainder, a, b) => round_to(ty, self.number(a).float() % self.number(b).float()),
            Op::Call(..) => unreachable!("the other routines have no exact meaning, and are tested as math"),
        }
    }
}

fn unary(op: Unary, a: Number) -> u64 {
    let float = |function: fn(f64) -> f64| round_to(a.1, function(a.float()));
    match op {
        Unary::Neg if a.1.is_float() => float(|x| -x),
        Unary::Neg => a.0.wrapping_neg(),
        Unary::Abs if a.1.is_float() => float(f64::abs),
        Unary::Abs => a.signed().unsigned_abs(),
        Unary::Not => !a.0,
        Unary::Sqrt => float(f64::sqrt),
        Unary::Floor => float(f64::floor),
        Unary::Ceil => float(f64::ceil),
        Unary::Trunc => float(f64::trunc),
        Unary::RoundEven => float(f64::round_ties_even),
        Unary::Popcount => a.0.count_ones().into(),
        Unary::LeadingZeros => (a.0.leading_zeros() + a.1.bits() - 64).into(),
    }
}

fn binary(op: Binary, a: Number, b: Number) -> u64 {
    let ty = a.1;
    let first_if = |holds| if holds { a.0 } else { b.0 };
    match op {
        Binary::Add if ty.is_float() => round_to(ty, a.float() + b.float()),
        Binary::Sub if ty.is_float() => round_to(ty, a.float() - b.float()),
        Binary::Mul if ty.is_float() => round_to(ty, a.float() * b.float()),
        Binary::Div if ty.is_float() => round_to(ty, a.float() / b.float()),
        Binary::Scale => round_to(ty, libm::scalbn(a.float(), b.float() as i32)),
        Binary::Add => a.0.wrapping_add(b.0),
        Binary::Sub => a.0.wrapping_sub(b.0),
        Binary::Mul => a.0.wrapping_mul(b.0),
        Binary::Div | Binary::DivUnsigned if b.0 == 0 => u64::MAX,
        Binary::Div => a.signed().wrapping_div(b.signed()) as u64,
        Binary::DivUnsigned => a.0 / b.0,
        Binary::Min => first_if(compare(Comparison::Lt, a, b)),
        Binary::Max => first_if(compare(Comparison::Lt, b, a)),
        Binary::MinUnsigned => a.0.min(b.0),
        Binary::MaxUnsigned => a.0.max(b.0),
        Binary::And => a.0 & b.0,
        Binary::Or => a.0 | b.0,
        Binary::Xor => a.0 ^ b.0,
        Binary::ShiftLeft | Binary::ShiftRight if b.0 >= ty.bits().into() => 0,
        Binary::ShiftLeft => a.0 << b.0,
        Binary::ShiftRight => a.0 >> b.0,
        Binary::ShiftRightSigned => (a.signed() >> b.0.min(63)) as u64,
    }
}

fn compare(comparison: Comparison, a: Number, b: Number) -> bool {
    let order = if a.1.is_float() { a.float().partial_cmp(&b.float()) } else { Some(a.signed().cmp(&b.signed())) };
    match comparison {
        Comparison::Eq => order.is_some_and(|order| order.is_eq()),
        Comparison::Ne => order.is_none_or(|order| order.is_ne()),
        Comparison::Lt => order.is_some_and(|order| order.is_lt()),
        Comparison::Le => order.is_some_and(|order| order.is_le()),
        Comparison::LtUnsigned => a.0 < b.0,
        Comparison::LeUnsigned => a.0 <= b.0,
        Comparison::Unordered => order.is_none(),
    }
}

fn convert(conversion: Conversion, a: Number, to: Type) -> u64 {
    match (conversion, to) {
        (Conversion::Resize, Type::F32 | Type::F64) => round_to(to, a.float()),
        (Conversion::Resize, _) => a.signed() as u64,
        (Conversion::Bitcast | Conversion::ZeroExtend, _) => a.0,
        (Conversion::SignedToFloat, Type::F32) => (a.signed() as f32).to_bits().into(),
        (Conversion::SignedToFloat, _) => (a.signed() as f64).to_bits(),
        (Conversion::UnsignedToFloat, Type::F32) => (a.0 as f32).to_bits().into(),
        (Conversion::UnsignedToFloat, _) => (a.0 as f64).to_bits(),
        (Conversion::FloatToSigned, Type::I32) => a.float() as i32 as u64,
        (Conversion::FloatToSigned, _) => a.float() as i64 as u64,
        (Conversion::FloatToUnsigned, Type::I32) => (a.float() as u32).into(),
        (Conversion::FloatToUnsigned, _) => a.float() as u64,
        (Conversion::HalfToFloat, _) => half::f16::from_bits(a.0 as u16).to_f32().to_bits().into(),
        (Conversion::FloatToHalf, _) => half::f16::from_f32(a.float() as f32).to_bits().into(),
    }
}
