//! How an element of each type is held in lanes, loaded and stored.
//!
//! A `pred` is a mask. A narrow integer is extended to `I32`, with its sign if it has one. A float narrower than
//! `f32` stays its bit pattern, in an `I32`, so that moving it changes nothing. A complex number is two values.

use pjrt_cpu_ir::ElementType;
use pjrt_cpu_kernel_ir::{Address, Binary, Builder, Comparison, Memory, Type, Value, Var};
use smallvec::SmallVec;

/// One element in each lane.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Number {
    pub real: Value,
    pub imaginary: Option<Value>,
}

impl From<Value> for Number {
    fn from(real: Value) -> Self {
        Self { real, imaginary: None }
    }
}

impl Number {
    pub fn complex(real: Value, imaginary: Value) -> Self {
        Self { real, imaginary: Some(imaginary) }
    }

    /// A number of the element type, made of its parts: 0 is the real one.
    pub fn from_parts(element: ElementType, mut part: impl FnMut(usize) -> Value) -> Self {
        Self { real: part(0), imaginary: element.is_complex().then(|| part(1)) }
    }

    pub fn constant(b: &mut Builder, element: ElementType, bits: u128) -> Self {
        let width = element.real().bits();
        Self::from_parts(element, |part| {
            let unused = 64 - width;
            let high = ((bits >> (part as u32 * width)) as u64) << unused;
            let bits = if element.is_signed() { (high as i64 >> unused) as u64 } else { high >> unused };
            b.constant(lane_type(element), bits)
        })
    }

    pub fn parts(self) -> impl Iterator<Item = Value> {
        [self.real].into_iter().chain(self.imaginary)
    }

    /// Applies a function to the real parts of two numbers, and to their imaginary parts.
    pub fn zip(self, other: Self, mut f: impl FnMut(Value, Value) -> Value) -> Self {
        Self { real: f(self.real, other.real), imaginary: self.imaginary.zip(other.imaginary).map(|(a, b)| f(a, b)) }
    }
}

/// A [`Number`] that can be set again.
#[derive(Clone)]
pub(crate) struct Variable(pub SmallVec<[Var; 2]>);

impl Variable {
    pub fn new(b: &mut Builder, initial: Number) -> Self {
        Self(initial.parts().map(|part| b.var(part)).collect())
    }

    pub fn get(&self, b: &mut Builder) -> Number {
        Number { real: b.get(self.0[0]), imaginary: self.0.get(1).map(|&var| b.get(var)) }
    }

    pub fn set(&self, b: &mut Builder, number: Number) {
        self.0.iter().zip(number.parts()).for_each(|(&var, part)| b.set(var, part));
    }
}

/// The type of the lanes that hold an element, or each of its parts.
pub(crate) fn lane_type(element: ElementType) -> Type {
    if element == ElementType::Pred { Type::Mask32 } else { memory(element).lane_type() }
}

/// What an element, or each of its parts, is in memory.
pub(crate) fn memory(element: ElementType) -> Memory {
    match (element.real(), element.real().size()) {
        (ElementType::F32, _) => Memory::F32,
        (ElementType::F64, _) => Memory::F64,
        (ElementType::S8, _) => Memory::S8,
        (ElementType::S16, _) => Memory::S16,
        (_, 8) => Memory::I64,
        (_, 4) => Memory::I32,
        (_, 2) => Memory::U16,
        _ => Memory::U8,
    }
}

/// The number of values that hold one element.
pub(crate) fn part_count(element: ElementType) -> i64 {
    1 + i64::from(element.is_complex())
}

/// Keeps the bits that the element type has, and extends them again.
pub(crate) fn wrap(b: &mut Builder, element: ElementType, value: Value) -> Value {
    match element.bits() {
        32.. => value,
        bits if element.is_signed() => {
            let high = b.shift(Binary::ShiftLeft, value, 32 - bits);
            b.shift(Binary::ShiftRightSigned, high, 32 - bits)
        }
        bits => low_bits(b, value, bits),
    }
}

/// Clears all but the low bits.
pub(crate) fn low_bits(b: &mut Builder, value: Value, bits: u32) -> Value {
    let ty = b.type_of(value);
    if bits >= ty.bits() {
        return value;
    }
    let mask = b.int(ty, (1 << bits) - 1);
    b.and(value, mask)
}

/// One where a mask is set and zero elsewhere, as an integer or a float.
pub(crate) fn indicator(b: &mut Builder, mask: Value, ty: Type) -> Value {
    let one = if ty.is_float() { b.float(ty, 1.0) } else { b.int(ty, 1) };
    let zero = b.constant(ty, 0);
    b.select(mask, one, zero)
}

/// Where an integer or a float is not zero.
pub(crate) fn is_nonzero(b: &mut Builder, value: Value) -> Value {
    let zero = b.constant(b.type_of(value), 0);
    b.compare(Comparison::Ne, value, zero)
}

/// Reads an element whose first part is at the address, with the function that reads one part.
pub(crate) fn load(
    b: &mut Builder,
    element: ElementType,
    address: Address,
    read: impl Fn(&mut Builder, Address) -> Value,
) -> Number {
    Number::from_parts(element, |part| {
        let raw = read(b, Address { offset: address.offset + part as i64, ..address });
        match element.bits() {
            1 => is_nonzero(b, raw),
            2..8 => wrap(b, element, raw),
            _ => raw,
        }
    })
}

/// Writes an element whose first part goes to the address.
pub(crate) fn store(b: &mut Builder, element: ElementType, address: Address, number: Number) {
    for (part, value) in number.parts().enumerate() {
        let raw = match element.bits() {
            1 => indicator(b, value, Type::I32),
            bits @ 2..8 => low_bits(b, value, bits),
            _ => value,
        };
        b.store(Address { offset: address.offset + part as i64, ..address }, raw, None);
    }
}
