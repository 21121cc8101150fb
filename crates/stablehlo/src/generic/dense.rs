//! Constant tensors.

use pjrt_cpu_ir::{Builder, ElementType, Literal, Result, Shape, Value};

use crate::limits::{self, MAX_ATTRIBUTE_PARTS};

/// A constant tensor, which stores one element if all are the same.
#[derive(Clone, Debug)]
pub struct Dense {
    shape: Shape,
    stored: Literal,
}

impl Dense {
    /// A tensor from the bytes of all its elements, or of one that is repeated.
    pub fn from_elements(shape: Shape, mut bytes: Vec<u8>) -> Result<Self> {
        match shape.element.bits() {
            1 => bytes.iter_mut().for_each(|byte| *byte = (*byte != 0).into()),
            bits @ 2..8 => bytes.iter_mut().for_each(|byte| *byte &= (1 << bits) - 1),
            _ => {}
        }
        let is_splat = bytes.len() == shape.element.size();
        let stored = Literal::from_bytes(if is_splat { Shape::scalar(shape.element) } else { shape.clone() }, bytes)?;
        Ok(Self { shape, stored })
    }

    /// A tensor from MLIR's raw storage, in which booleans may be packed eight to a byte.
    pub(crate) fn from_raw(shape: Shape, raw: &[u8]) -> Result<Self> {
        let count = shape.count();
        let is_packed = shape.element == ElementType::Pred && count > 1 && raw.len() == count.div_ceil(8);
        if is_packed {
            return Self::from_elements(shape, (0..count).map(|bit| raw[bit / 8] >> (bit % 8) & 1).collect());
        }
        Self::from_elements(shape, raw.to_vec())
    }

    /// Its element type and dimensions.
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// All its elements. A repeated one is written out, within a limit.
    pub(crate) fn to_literal(&self) -> Result<Literal> {
        if *self.stored.shape() == self.shape {
            return Ok(self.stored.clone());
        }
        limits::check("the size of a repeated attribute", self.shape.count(), MAX_ATTRIBUTE_PARTS)?;
        Literal::from_bytes(self.shape.clone(), self.stored.bytes().repeat(self.shape.count()))
    }

    /// Adds it to a computation, as a broadcast if it repeats one element.
    pub(crate) fn emit(&self, builder: &mut Builder) -> Value {
        let stored = builder.constant(self.stored.clone());
        if *self.stored.shape() == self.shape { stored } else { builder.broadcast(stored, &self.shape.dims, &[]) }
    }
}
