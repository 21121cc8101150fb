//! The type of a value: an element type and static dimensions.

use std::fmt;

use smallvec::SmallVec;

use crate::{ElementType, Error, Result};

/// A list of sizes or of axes.
pub type Dims = SmallVec<[usize; 4]>;

/// The shapes of an instruction's results.
pub type Shapes = SmallVec<[Shape; 1]>;

/// The most dimensions that an array may have.
pub const MAX_RANK: usize = 256;

/// The most bytes that an array may have, counting an empty dimension as one. Sums and small multiples of sizes
/// then fit in an `i64`.
const MAX_BYTES: usize = 1 << 56;

/// An element type and dimensions. A token has no dimensions and takes no memory.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Shape {
    /// The type of each element.
    pub element: ElementType,
    /// The size of each dimension, the slowest first.
    pub dims: Dims,
}

impl Shape {
    /// An array shape.
    pub fn new(element: ElementType, dims: &[usize]) -> Self {
        Self { element, dims: Dims::from_slice(dims) }
    }

    /// A shape with no dimensions.
    pub fn scalar(element: ElementType) -> Self {
        Self::new(element, &[])
    }

    /// The shape of a token.
    pub fn token() -> Self {
        Self::scalar(ElementType::Token)
    }

    /// The same dimensions with another element type.
    pub fn with_element(&self, element: ElementType) -> Self {
        Self::new(element, &self.dims)
    }

    /// The number of dimensions.
    pub fn rank(&self) -> usize {
        self.dims.len()
    }

    /// The number of elements. It saturates for a shape that fails [`Shape::check`].
    pub fn count(&self) -> usize {
        self.dims.iter().fold(1, |count, &size| count.saturating_mul(size))
    }

    /// The size in memory. It saturates for a shape that fails [`Shape::check`].
    pub fn bytes(&self) -> usize {
        self.count().saturating_mul(self.element.size())
    }

    /// The distance, in elements, between neighbours along each dimension.
    pub fn strides(&self) -> Dims {
        row_major_strides(&self.dims)
    }

    /// The sizes of the given axes.
    pub fn sizes_of(&self, axes: &[usize]) -> Dims {
        axes.iter().map(|&axis| self.dims[axis]).collect()
    }

    /// The axes that are not among the given ones, in order.
    pub fn other_axes(&self, axes: &[usize]) -> Dims {
        (0..self.rank()).filter(|axis| !axes.contains(axis)).collect()
    }

    /// Fails if the rank or the size passes the limits.
    pub fn check(&self) -> Result<()> {
        if self.rank() > MAX_RANK {
            return Err(Error::exhausted(format!("rank {} is above the limit of {MAX_RANK}", self.rank())));
        }
        if self.dims.iter().fold(self.element.size(), |bytes, &size| bytes.saturating_mul(size.max(1))) > MAX_BYTES {
            return Err(Error::exhausted(format!("{self} is above the limit of 2^56 bytes")));
        }
        crate::ensure!(self.element != ElementType::Token || self.dims.is_empty(), "a token has no dimensions");
        Ok(())
    }
}

/// The distance, in elements, between neighbours along each dimension of a dense array.
pub fn row_major_strides(dims: &[usize]) -> Dims {
    let mut strides = Dims::from_elem(1, dims.len());
    for axis in (1..dims.len()).rev() {
        strides[axis - 1] = strides[axis].saturating_mul(dims[axis]);
    }
    strides
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dims: Vec<String> = self.dims.iter().map(usize::to_string).collect();
        write!(f, "{}[{}]", self.element, dims.join(","))
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
