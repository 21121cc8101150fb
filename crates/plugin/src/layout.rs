//! The order in which a buffer's axes lie in memory.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use pjrt_c_api::*;
use pjrt_cpu::ir::{Dims, MAX_RANK, ensure};
use pjrt_cpu::kernels::array::{PlanError, StridedCopy};
use pjrt_cpu::{Error, Port, Result, Shape};

use crate::shape::{Strides, agree, axis_order, dense_strides, read_layout, read_order, row_major};

/// A minor-to-major order, or `None` for the row-major one of any rank.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Layout(Option<&'static Vec<i64>>);

impl Layout {
    /// Each order is stored once and for good, so it does not matter who owns a handle, or what is lent from one.
    fn new(minor_to_major: Vec<i64>) -> Self {
        static KNOWN: Mutex<BTreeSet<&Vec<i64>>> = Mutex::new(BTreeSet::new());
        if minor_to_major == row_major(minor_to_major.len()) {
            return Self(None);
        }
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        let order = known.get(&minor_to_major).copied().unwrap_or_else(|| Box::leak(Box::new(minor_to_major)));
        known.insert(order);
        Self(Some(order))
    }

    pub fn of(port: &Port) -> Self {
        port.layout.as_ref().map_or(Self(None), |order| Self::new(order.iter().map(|&axis| axis as i64).collect()))
    }

    /// What a client asks for, where null means row-major.
    ///
    /// # Safety
    ///
    /// The layout keeps to the contract.
    pub unsafe fn read(shape: &Shape, layout: *const PJRT_Buffer_MemoryLayout) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe {
            let Some(given) = layout.as_ref() else { return Ok(Self(None)) };
            if let Some(order) = read_order(shape, given)? {
                return Ok(Self::new(order.to_vec()));
            }
            let order = axis_order(shape, &read_layout(shape, layout)?)?;
            Ok(Self::new(order.iter().rev().map(|&axis| axis as i64).collect()))
        }
    }

    pub fn minor_to_major(self, rank: usize) -> &'static [i64] {
        self.0.map_or(row_major(rank), Vec::as_slice)
    }

    fn major_to_minor(self, rank: usize) -> impl DoubleEndedIterator<Item = usize> {
        self.minor_to_major(rank).iter().rev().map(|&axis| axis as usize)
    }

    pub fn strides(self, shape: &Shape) -> Strides {
        dense_strides(shape, self.major_to_minor(shape.rank()))
    }

    /// The copy that puts an array with these strides into this layout.
    pub fn copy_from(self, shape: &Shape, strides: &[isize]) -> Result<StridedCopy> {
        let order: Dims = self.major_to_minor(shape.rank()).collect();
        let strides: Strides = order.iter().map(|&axis| strides[axis]).collect();
        let bad_strides = |error: PlanError| Error::invalid(format!("cannot copy the array: {error}"));
        StridedCopy::new(&shape.sizes_of(&order), &strides, shape.element.size()).map_err(bad_strides)
    }

    /// The copy from another layout into this one, unless both put every element in the same place.
    pub fn conversion(self, shape: &Shape, from: Self) -> Result<Option<StridedCopy>> {
        let strides = from.strides(shape);
        (!agree(shape, &strides, &self.strides(shape))).then(|| self.copy_from(shape, &strides)).transpose()
    }

    /// A row-major layout's handle is the rank plus one, and points to nothing.
    pub fn handle(self, rank: usize) -> *mut PJRT_Layouts_MemoryLayout {
        self.0.map_or(std::ptr::without_provenance_mut(rank + 1), |order| std::ptr::from_ref(order).cast_mut().cast())
    }

    /// The minor-to-major order behind a handle.
    ///
    /// # Safety
    ///
    /// It is null, or comes from [`Layout::handle`].
    pub unsafe fn behind(handle: *const PJRT_Layouts_MemoryLayout) -> Result<&'static [i64]> {
        ensure!(!handle.is_null(), "the layout is null");
        // No allocation has so low an address.
        if handle.addr() <= MAX_RANK + 1 {
            return Ok(row_major(handle.addr() - 1));
        }
        // SAFETY: the caller's promise.
        Ok(unsafe { &*handle.cast::<Vec<i64>>() })
    }
}
