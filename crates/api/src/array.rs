//! Arrays that own their memory, or share it.

use std::fmt;
use std::ptr::NonNull;
use std::sync::Arc;

use pjrt_cpu_ir::ensure;
use pjrt_cpu_runtime::Memory;

use crate::{Element, Error, Result, Shape};

/// A dense row-major array. Clones share the memory.
#[derive(Clone)]
pub struct Array {
    shape: Shape,
    storage: Arc<Storage>,
}

enum Storage {
    Own(Memory),
    Foreign { address: NonNull<u8>, len: usize, is_writable: bool, _owner: Box<dyn Send> },
}

// SAFETY: the bytes are written only through a unique `Array`, and the owner may be dropped on any thread.
unsafe impl Send for Storage {}
// SAFETY: a shared storage gives out only its bytes, never the owner.
unsafe impl Sync for Storage {}

impl Array {
    /// Takes over a vector of row-major elements, without a copy.
    pub fn from_vec<T: Element>(dims: &[usize], values: Vec<T>) -> Result<Self> {
        let shape = Shape::new(T::TYPE, dims);
        shape.check()?;
        ensure!(shape.count() == values.len(), "{shape} has {} elements, not {}", shape.count(), values.len());
        Ok(Self::wrap_vec(shape, values))
    }

    /// The shape must be that of the values.
    pub(crate) fn wrap_vec<T: Element>(shape: Shape, mut values: Vec<T>) -> Self {
        // The vector is only kept to be dropped, and its elements stay where they are when it moves.
        let (len, address) = (size_of_val(values.as_slice()), NonNull::from(values.as_mut_slice()).cast());
        Self {
            shape,
            storage: Arc::new(Storage::Foreign { address, len, is_writable: true, _owner: Box::new(values) }),
        }
    }

    /// Copies row-major, little-endian bytes. An element narrower than a byte takes a whole one.
    pub fn from_bytes(shape: Shape, bytes: &[u8]) -> Result<Self> {
        ensure!(shape.bytes() == bytes.len(), "{shape} takes {} bytes, not {}", shape.bytes(), bytes.len());
        Self::filled_by(shape, |memory| memory.copy_from_slice(bytes))
    }

    /// Allocates an array, and has `fill` overwrite its bytes, which start out arbitrary.
    pub fn filled_by(shape: Shape, fill: impl FnOnce(&mut [u8])) -> Result<Self> {
        shape.check()?;
        let mut memory = Memory::new(shape.bytes())?;
        fill(&mut memory);
        Ok(Self::from_memory(shape, memory))
    }

    /// Wraps memory that `owner` keeps alive. If it is writable, a program that the array is donated to may reuse it.
    ///
    /// # Safety
    ///
    /// Until `owner` is dropped, `address` is valid for the shape's bytes, also for writing if `is_writable`, and
    /// nothing else changes them while a program or a slice from this array uses them.
    pub unsafe fn from_foreign(
        shape: Shape,
        address: NonNull<u8>,
        is_writable: bool,
        owner: impl Send + 'static,
    ) -> Result<Self> {
        shape.check()?;
        let storage = Storage::Foreign { address, len: shape.bytes(), is_writable, _owner: Box::new(owner) };
        Ok(Self { shape, storage: Arc::new(storage) })
    }

    pub(crate) fn from_memory(shape: Shape, memory: Memory) -> Self {
        Self { shape, storage: Arc::new(Storage::Own(memory)) }
    }

    /// The element type and dimensions.
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// The same memory under another shape of the same size in bytes.
    pub fn with_shape(&self, shape: Shape) -> Result<Self> {
        shape.check()?;
        ensure!(shape.bytes() == self.shape.bytes(), "{} and {shape} differ in size", self.shape);
        Ok(Self { shape, storage: self.storage.clone() })
    }

    /// The address of the first byte.
    #[doc(hidden)]
    pub fn address(&self) -> *mut u8 {
        match &*self.storage {
            Storage::Own(memory) => memory.address(),
            Storage::Foreign { address, .. } => address.as_ptr(),
        }
    }

    /// The bytes.
    pub fn bytes(&self) -> &[u8] {
        match &*self.storage {
            Storage::Own(memory) => memory,
            // SAFETY: the owner keeps the bytes alive.
            Storage::Foreign { address, len, .. } => unsafe { std::slice::from_raw_parts(address.as_ptr(), *len) },
        }
    }

    /// The elements, if they are of this type.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        ensure!(self.shape.element == T::TYPE, "cannot read {} as {}", self.shape, T::TYPE);
        bytemuck::checked::try_cast_slice(self.bytes())
            .map_err(|error| Error::invalid(format!("cannot read {} in place: {error}", self.shape)))
    }

    /// Whether the memory may be written, and no other array can see that.
    pub(crate) fn is_exclusive(&mut self) -> bool {
        matches!(Arc::get_mut(&mut self.storage), Some(Storage::Own(_) | Storage::Foreign { is_writable: true, .. }))
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Array({} at {:p})", self.shape, self.address())
    }
}
