//! Borrowed matrices of any strides. Every method panics on an index that is out of range.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

/// A shared view. Strides count entries, and may be negative.
pub(crate) struct MatRef<'a, T> {
    start: *const T,
    shape: (usize, usize),
    strides: (isize, isize),
    borrow: PhantomData<&'a T>,
}

/// A mutable view, whose entries are all distinct.
pub(crate) struct MatMut<'a, T>(MatRef<'a, T>, PhantomData<&'a mut T>);

// SAFETY: the views stand for `&[T]` and `&mut [T]`.
unsafe impl<T: Sync> Send for MatRef<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for MatRef<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Send> Send for MatMut<'_, T> {}

impl<T> Clone for MatRef<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for MatRef<'_, T> {}

impl<'a, T> MatRef<'a, T> {
    fn dense(entries: *const [T], rows: usize, columns: usize) -> Self {
        assert_eq!(rows.checked_mul(columns), Some(entries.len()));
        MatRef { start: entries.cast(), shape: (rows, columns), strides: (columns as isize, 1), borrow: PhantomData }
    }

    pub fn row_major(entries: &'a [T], rows: usize, columns: usize) -> Self {
        Self::dense(entries, rows, columns)
    }

    pub fn shape(self) -> (usize, usize) {
        self.shape
    }

    pub fn nrows(self) -> usize {
        self.shape.0
    }

    pub fn ncols(self) -> usize {
        self.shape.1
    }

    pub fn row_stride(self) -> isize {
        self.strides.0
    }

    pub fn col_stride(self) -> isize {
        self.strides.1
    }

    /// Where an entry would be, in range or not.
    pub fn ptr_at(self, row: usize, column: usize) -> *const T {
        self.start.wrapping_offset(row as isize * self.strides.0 + column as isize * self.strides.1)
    }

    pub fn transpose(self) -> Self {
        MatRef { shape: (self.shape.1, self.shape.0), strides: (self.strides.1, self.strides.0), ..self }
    }

    pub fn reverse_rows(self) -> Self {
        MatRef {
            start: self.ptr_at(self.shape.0.saturating_sub(1), 0),
            strides: (-self.strides.0, self.strides.1),
            ..self
        }
    }

    #[inline]
    pub fn submatrix(self, row: usize, column: usize, rows: usize, columns: usize) -> Self {
        assert!(
            row <= self.shape.0
                && rows <= self.shape.0 - row
                && column <= self.shape.1
                && columns <= self.shape.1 - column
        );
        MatRef { start: self.ptr_at(row, column), shape: (rows, columns), ..self }
    }

    pub fn subrows(self, first: usize, count: usize) -> Self {
        self.submatrix(first, 0, count, self.shape.1)
    }

    pub fn subcols(self, first: usize, count: usize) -> Self {
        self.submatrix(0, first, self.shape.0, count)
    }

    pub fn split_at_row(self, row: usize) -> (Self, Self) {
        (self.subrows(0, row), self.subrows(row, self.shape.0 - row))
    }

    pub fn split_at_col(self, column: usize) -> (Self, Self) {
        (self.subcols(0, column), self.subcols(column, self.shape.1 - column))
    }
}

impl<'a, T> MatMut<'a, T> {
    pub fn row_major(entries: &'a mut [T], rows: usize, columns: usize) -> Self {
        Self::wrap(MatRef::dense(&raw mut *entries, rows, columns))
    }

    /// `view` must come from a mutable view that is given up for it.
    fn wrap(view: MatRef<'a, T>) -> Self {
        MatMut(view, PhantomData)
    }

    /// Borrows the view to read it.
    pub fn rb(&self) -> MatRef<'_, T> {
        self.0
    }

    /// Borrows the view to write it.
    pub fn rb_mut(&mut self) -> MatMut<'_, T> {
        MatMut::wrap(self.0)
    }

    pub fn shape(&self) -> (usize, usize) {
        self.0.shape
    }

    pub fn nrows(&self) -> usize {
        self.0.shape.0
    }

    pub fn ncols(&self) -> usize {
        self.0.shape.1
    }

    pub fn row_stride(&self) -> isize {
        self.0.strides.0
    }

    pub fn col_stride(&self) -> isize {
        self.0.strides.1
    }

    pub fn ptr_at_mut(&mut self, row: usize, column: usize) -> *mut T {
        self.0.ptr_at(row, column).cast_mut()
    }

    pub fn transpose_mut(self) -> Self {
        Self::wrap(self.0.transpose())
    }

    pub fn reverse_rows_mut(self) -> Self {
        Self::wrap(self.0.reverse_rows())
    }

    pub fn submatrix_mut(self, row: usize, column: usize, rows: usize, columns: usize) -> Self {
        Self::wrap(self.0.submatrix(row, column, rows, columns))
    }

    pub fn subrows_mut(self, first: usize, count: usize) -> Self {
        Self::wrap(self.0.subrows(first, count))
    }

    pub fn subcols_mut(self, first: usize, count: usize) -> Self {
        Self::wrap(self.0.subcols(first, count))
    }

    pub fn split_at_row_mut(self, row: usize) -> (Self, Self) {
        let (top, bottom) = self.0.split_at_row(row);
        (Self::wrap(top), Self::wrap(bottom))
    }

    pub fn split_at_col_mut(self, column: usize) -> (Self, Self) {
        let (left, right) = self.0.split_at_col(column);
        (Self::wrap(left), Self::wrap(right))
    }

    /// The columns of a view in which they are contiguous.
    pub fn into_columns(self) -> impl Iterator<Item = &'a mut [T]> {
        let (view, (rows, columns)) = (self.0, self.shape());
        assert!(view.strides.0 == 1 && rows > 0);
        // SAFETY: each column is within the view, and is given out once.
        (0..columns)
            .map(move |column| unsafe { std::slice::from_raw_parts_mut(view.ptr_at(0, column).cast_mut(), rows) })
    }

    pub fn swap_rows(&mut self, a: usize, b: usize) {
        assert!(a != b && a.max(b) < self.nrows());
        // SAFETY: both rows are within the view, and differ.
        unsafe {
            if self.col_stride() == 1 {
                return std::ptr::swap_nonoverlapping(self.ptr_at_mut(a, 0), self.ptr_at_mut(b, 0), self.ncols());
            }
            for column in 0..self.ncols() {
                std::ptr::swap_nonoverlapping(self.ptr_at_mut(a, column), self.ptr_at_mut(b, column), 1);
            }
        }
    }
}

/// Borrows a view that may be absent to write it.
pub(crate) fn reborrow<'a, T>(view: &'a mut Option<MatMut<'_, T>>) -> Option<MatMut<'a, T>> {
    view.as_mut().map(MatMut::rb_mut)
}

impl<T> Index<(usize, usize)> for MatRef<'_, T> {
    type Output = T;

    fn index(&self, (row, column): (usize, usize)) -> &T {
        assert!(row < self.shape.0 && column < self.shape.1);
        // SAFETY: the entry is within the view.
        unsafe { &*self.ptr_at(row, column) }
    }
}

impl<T> Index<(usize, usize)> for MatMut<'_, T> {
    type Output = T;

    fn index(&self, at: (usize, usize)) -> &T {
        &self.0[at]
    }
}

impl<T> IndexMut<(usize, usize)> for MatMut<'_, T> {
    fn index_mut(&mut self, (row, column): (usize, usize)) -> &mut T {
        assert!(row < self.nrows() && column < self.ncols());
        // SAFETY: the entry is within the view.
        unsafe { &mut *self.ptr_at_mut(row, column) }
    }
}
