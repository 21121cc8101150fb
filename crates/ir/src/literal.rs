//! Arrays with known contents.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::{ElementType, Result, Shape, ensure};

/// One element, in a type wide enough for any element type of its kind.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    /// An integer, or a `pred` as 0 or 1.
    Int(i128),
    /// A real number.
    Float(f64),
    /// A complex number: the real and the imaginary part.
    Complex(f64, f64),
}

impl Scalar {
    /// The value of an element's bit pattern. A complex number has its real part in the low half.
    pub fn from_bits(element: ElementType, bits: u128) -> Self {
        let Some(format) = element.real().float_format() else {
            let unused = 128 - element.bits().max(1);
            return Self::Int(match element {
                ElementType::Pred => (bits != 0).into(),
                _ if element.is_signed() => (bits << unused) as i128 >> unused,
                _ => (bits << unused >> unused) as i128,
            });
        };
        let part_bits = element.real().bits();
        let part = |bits: u128| format.decode((bits & ((1 << part_bits) - 1)) as u64);
        if element.is_complex() { Self::Complex(part(bits), part(bits >> part_bits)) } else { Self::Float(part(bits)) }
    }

    /// The bit pattern of this value after a `convert` to the element type: integers wrap, floats round to nearest,
    /// and a float saturates to an integer, with NaN as zero.
    pub fn to_bits(self, element: ElementType) -> u128 {
        let imaginary = if let Self::Complex(_, imaginary) = self { imaginary } else { 0.0 };
        if let Some(format) = element.real().float_format() {
            let real = match self {
                // Through f64 a wide integer would be rounded twice.
                Self::Int(value) if element.real() != ElementType::F64 => f64::from(value as f32),
                _ => self.to_f64(),
            };
            let high = if element.is_complex() { format.encode(imaginary) } else { 0 };
            return u128::from(format.encode(real)) | u128::from(high) << element.real().bits();
        }
        if element == ElementType::Pred {
            return (self.to_f64() != 0.0).into();
        }
        let (low, high) = element.integer_range();
        let integer = if let Self::Int(value) = self { value } else { (self.to_f64() as i128).clamp(low, high) };
        integer as u128 & ((1 << element.bits()) - 1)
    }

    /// The nearest f64 to the value, or to its real part.
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Int(value) => value as f64,
            Self::Float(value) | Self::Complex(value, _) => value,
        }
    }
}

impl From<f64> for Scalar {
    fn from(value: f64) -> Self {
        Self::Float(value)
    }
}

impl From<i64> for Scalar {
    fn from(value: i64) -> Self {
        Self::Int(value.into())
    }
}

impl From<i32> for Scalar {
    fn from(value: i32) -> Self {
        Self::Int(value.into())
    }
}

/// A dense array of constants, in the bytes that it has in memory. Clones share them.
///
/// A large array of one repeated value is not a literal, but a broadcast of a scalar one.
#[derive(Clone, PartialEq, Eq)]
pub struct Literal {
    shape: Shape,
    bytes: Arc<Vec<u8>>,
}

impl Literal {
    /// An array with these row-major, little-endian bytes.
    pub fn from_bytes(shape: Shape, bytes: Vec<u8>) -> Result<Self> {
        shape.check()?;
        ensure!(bytes.len() == shape.bytes(), "{shape} takes {} bytes, but {} are given", shape.bytes(), bytes.len());
        Ok(Self { shape, bytes: Arc::new(bytes) })
    }

    /// An array whose elements have the bit patterns that the function gives for their row-major positions.
    pub fn from_bits_fn(shape: Shape, mut bits: impl FnMut(usize) -> u128) -> Self {
        let mut bytes = Vec::with_capacity(shape.bytes());
        for position in 0..shape.count() {
            bytes.extend_from_slice(&bits(position).to_le_bytes()[..shape.element.size()]);
        }
        Self { shape, bytes: Arc::new(bytes) }
    }

    /// An array of the values that the function gives for the row-major positions, converted to the element type.
    pub fn from_fn(shape: Shape, mut value: impl FnMut(usize) -> Scalar) -> Self {
        let element = shape.element;
        Self::from_bits_fn(shape, |position| value(position).to_bits(element))
    }

    /// One value, converted to the element type.
    pub fn scalar(element: ElementType, value: impl Into<Scalar>) -> Self {
        let value = value.into();
        Self::from_fn(Shape::scalar(element), |_| value)
    }

    /// The same bytes under another shape of the same size.
    pub fn with_shape(&self, shape: Shape) -> Result<Self> {
        ensure!(shape.bytes() == self.bytes.len(), "{} and {shape} differ in size", self.shape);
        Ok(Self { shape, bytes: self.bytes.clone() })
    }

    /// The element type and dimensions.
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// The bytes, with no particular alignment.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The bit pattern of the element at a row-major position.
    pub fn bits(&self, position: usize) -> u128 {
        let size = self.shape.element.size();
        let mut bytes = [0; 16];
        bytes[..size].copy_from_slice(&self.bytes[position * size..][..size]);
        u128::from_le_bytes(bytes)
    }

    /// The element at a row-major position.
    pub fn get(&self, position: usize) -> Scalar {
        Scalar::from_bits(self.shape.element, self.bits(position))
    }

    /// All elements, in row-major order.
    pub fn values(&self) -> impl ExactSizeIterator<Item = Scalar> {
        (0..self.shape.count()).map(|position| self.get(position))
    }

    /// Whether there are elements and all have the same bits.
    pub fn is_splat(&self) -> bool {
        let size = self.shape.element.size();
        !self.bytes.is_empty() && self.bytes[size..] == self.bytes[..self.bytes.len() - size]
    }
}

impl Hash for Literal {
    fn hash<H: Hasher>(&self, state: &mut H) {
        // A model's weights are too large to hash in every pass, and their start tells them apart.
        self.shape.hash(state);
        self.bytes[..self.bytes.len().min(512)].hash(state);
    }
}

impl fmt::Debug for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 16;
        let mut list = f.debug_list();
        for value in self.values().take(SHOWN) {
            match value {
                Scalar::Int(value) => list.entry(&value),
                Scalar::Float(value) => list.entry(&value),
                Scalar::Complex(real, imaginary) => list.entry(&(real, imaginary)),
            };
        }
        if self.shape.count() > SHOWN { list.finish_non_exhaustive() } else { list.finish() }
    }
}
