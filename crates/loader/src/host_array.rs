//! Arrays in the memory of this process.

use crate::{Element, ElementType, Error, Result};

/// A dense, row-major array on the host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostArray {
    element_type: ElementType,
    dims: Vec<usize>,
    bytes: Vec<u8>,
}

impl HostArray {
    /// Makes an array from the bytes of its elements.
    pub fn new(element_type: ElementType, dims: &[usize], bytes: Vec<u8>) -> Result<HostArray> {
        let size = byte_size(element_type, dims)?;
        if size != bytes.len() {
            let given = bytes.len();
            return Err(Error::InvalidArgument(format!("{element_type}{dims:?} takes {size} bytes, not {given}")));
        }
        Ok(HostArray { element_type, dims: dims.to_vec(), bytes })
    }

    /// Makes an array from a copy of `values`.
    pub fn from_slice<T: Element>(dims: &[usize], values: &[T]) -> Result<HostArray> {
        HostArray::new(T::TYPE, dims, bytemuck::cast_slice(values).to_vec())
    }

    /// The type of the elements.
    pub fn element_type(&self) -> ElementType {
        self.element_type
    }

    /// The size of each dimension.
    pub fn dims(&self) -> &[usize] {
        &self.dims
    }

    /// The bytes of the elements.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// A copy of the elements, if they have the type `T`.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        if self.element_type != T::TYPE {
            return Err(Error::InvalidArgument(format!("the array holds {}, not {}", self.element_type, T::TYPE)));
        }
        Ok(bytemuck::pod_collect_to_vec(&self.bytes))
    }
}

/// The size of an array, whose dimensions then also fit an `i64`.
pub(crate) fn byte_size(element_type: ElementType, dims: &[usize]) -> Result<usize> {
    dims.iter()
        .try_fold(element_type.size(), |size, &dim| i64::try_from(dim).ok().and(size.checked_mul(dim)))
        .ok_or_else(|| Error::InvalidArgument(format!("{element_type}{dims:?} is too large")))
}
