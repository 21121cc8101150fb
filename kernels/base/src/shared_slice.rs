//! A mutable slice that several tasks write at once.

use std::marker::PhantomData;
use std::ops::Range;

/// A mutable slice whose disjoint parts tasks may take. Where the parts are equal and consecutive,
/// [`Threads::for_each_chunk`](crate::Threads::for_each_chunk) does the same safely.
#[derive(Debug)]
pub struct SharedSlice<'a, T> {
    data: *mut [T],
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: the value stands for a `&mut [T]`.
unsafe impl<T: Send> Send for SharedSlice<'_, T> {}
// SAFETY: elements are reached only through unsafe code, which promises that each has one user.
unsafe impl<T: Send> Sync for SharedSlice<'_, T> {}

impl<'a, T> SharedSlice<'a, T> {
    /// Shares `slice`.
    pub fn new(slice: &'a mut [T]) -> Self {
        SharedSlice { data: slice, borrow: PhantomData }
    }

    /// The address of the first element.
    pub fn as_mut_ptr(&self) -> *mut T {
        self.data.cast()
    }

    /// Takes the elements in `range`. Panics if it is out of bounds.
    ///
    /// # Safety
    /// Nothing else may use those elements while the result lives.
    pub unsafe fn part(&self, range: Range<usize>) -> &'a mut [T] {
        assert!(range.start <= range.end && range.end <= self.data.len(), "{range:?} is outside the slice");
        // SAFETY: the range is in bounds, and the caller has it to itself.
        unsafe { std::slice::from_raw_parts_mut(self.as_mut_ptr().add(range.start), range.len()) }
    }
}
