//! Element types, and where an array's elements lie in a slice.

use crate::Error;
use crate::error::require;

/// No array spans more bytes or has more elements, which leaves offsets room to grow without overflow.
pub(crate) const SIZE_LIMIT: usize = isize::MAX as usize >> 6;

/// The type of an array's elements.
///
/// Operands of `F16`, `Bf16` and `F32`, in any mix, are summed in `F32` and give any of the three.
/// `S8` may stand for one of those operands, as quantized weights do.
/// Operands of `S8`, `U8` and `S32` give `S32`, which wraps. Each other type goes only with itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Element {
    /// `i8`.
    S8,
    /// `u8`.
    U8,
    /// `i32`.
    S32,
    /// IEEE half precision.
    F16,
    /// The upper half of an `f32`.
    Bf16,
    /// `f32`.
    F32,
    /// `f64`.
    F64,
    /// Two `f32`, the real part first.
    C64,
    /// Two `f64`, the real part first.
    C128,
}

impl Element {
    /// The bytes of one element.
    pub fn size(self) -> usize {
        match self {
            Element::S8 | Element::U8 => 1,
            Element::F16 | Element::Bf16 => 2,
            Element::S32 | Element::F32 => 4,
            Element::F64 | Element::C64 => 8,
            Element::C128 => 16,
        }
    }

    /// The type of one part of a complex number; any other type is its own.
    pub(crate) fn real(self) -> Element {
        match self {
            Element::C64 => Element::F32,
            Element::C128 => Element::F64,
            other => other,
        }
    }

    /// The type in which products of this one are summed.
    pub(crate) fn widened(self) -> Element {
        match self {
            Element::S8 | Element::U8 => Element::S32,
            Element::F16 | Element::Bf16 => Element::F32,
            other => other,
        }
    }
}

/// The type, sizes and strides of an array that starts at the beginning of a slice.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    pub(crate) element: Element,
    pub(crate) sizes: Vec<usize>,
    strides: Vec<usize>,
}

impl Layout {
    /// A row-major array with no gaps.
    pub fn dense(element: Element, sizes: &[usize]) -> Layout {
        let mut strides = vec![1usize; sizes.len()];
        for axis in (1..sizes.len()).rev() {
            strides[axis - 1] = strides[axis].saturating_mul(sizes[axis]);
        }
        Layout { element, sizes: sizes.to_vec(), strides }
    }

    /// An array with a stride, in elements, for each dimension. An operand's elements may overlap.
    pub fn strided(element: Element, sizes: &[usize], strides: &[usize]) -> Layout {
        Layout { element, sizes: sizes.to_vec(), strides: strides.to_vec() }
    }

    /// The dimensions in the order of memory, outermost first.
    fn nesting(&self) -> Vec<usize> {
        let mut axes: Vec<usize> = (0..self.sizes.len()).collect();
        axes.sort_by_key(|&axis| std::cmp::Reverse(self.strides[axis]));
        axes
    }

    /// The dimensions of another array, in the order of memory of those of this one that they are paired with.
    pub(crate) fn order_of(&self, [own, theirs]: [&[usize]; 2]) -> Vec<usize> {
        let partner = |axis: usize| Some(theirs[own.iter().position(|&own| own == axis)?]);
        self.nesting().into_iter().filter_map(partner).collect()
    }

    /// The same elements, with the dimensions renumbered in the order of memory.
    pub(crate) fn nested(&self) -> Layout {
        let (sizes, strides) = self.nesting().into_iter().map(|axis| (self.sizes[axis], self.strides[axis])).unzip();
        Layout { element: self.element, sizes, strides }
    }

    /// An array of `element` with no gaps, and these sizes in the same order of memory.
    pub(crate) fn packed(&self, element: Element) -> Layout {
        let (mut strides, mut stride) = (vec![0; self.sizes.len()], 1usize);
        for axis in self.nesting().into_iter().rev() {
            strides[axis] = stride;
            stride = stride.saturating_mul(self.sizes[axis]);
        }
        Layout { element, sizes: self.sizes.clone(), strides }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.sizes.contains(&0)
    }

    /// The stride in bytes, or zero if it is never taken. The layout must have passed [`Layout::buffer`].
    pub(crate) fn step(&self, axis: usize) -> isize {
        if self.sizes[axis] == 1 || self.is_empty() { 0 } else { (self.strides[axis] * self.element.size()) as isize }
    }

    /// Checks the layout of the array called `name`, and says what its slice must hold.
    pub(crate) fn buffer(&self, name: &str) -> Result<Buffer, Error> {
        require!(self.sizes.len() == self.strides.len(), "the {name} needs one stride for each dimension");
        if self.is_empty() {
            return Ok(Buffer { element: self.element, bytes: 0 });
        }
        let count = self.sizes.iter().fold(1usize, |count, &size| count.saturating_mul(size));
        let reach = |(size, stride): (&usize, &usize)| (size - 1).saturating_mul(*stride);
        let span = self.sizes.iter().zip(&self.strides).map(reach).fold(1, usize::saturating_add);
        let bytes = span.saturating_mul(self.element.size());
        require!(count.max(bytes) <= SIZE_LIMIT, "the {name} of sizes {:?} is too large", self.sizes);
        Ok(Buffer { element: self.element, bytes })
    }

    /// As [`Layout::buffer`] for a result, in which each stride must exceed the reach of the smaller ones.
    pub(crate) fn result_buffer(&self) -> Result<Buffer, Error> {
        let buffer = self.buffer("result")?;
        let mut axes: Vec<_> = self.strides.iter().zip(&self.sizes).filter(|(_, size)| **size > 1).collect();
        axes.sort_unstable();
        let mut reach = 0;
        for (stride, size) in axes.into_iter().filter(|_| !self.is_empty()) {
            require!(*stride > reach, "the result's strides {:?} make its dimensions overlap", self.strides);
            reach += stride * (size - 1);
        }
        Ok(buffer)
    }

    /// The dimensions that `groups` leave out. Those in `groups` must exist and differ.
    pub(crate) fn other_axes(&self, name: &str, groups: &[&[usize]]) -> Result<Vec<usize>, Error> {
        let mut unused = vec![true; self.sizes.len()];
        for &axis in groups.iter().copied().flatten() {
            require!(unused.get(axis) == Some(&true), "dimension {axis} of the {name} is missing or named twice");
            unused[axis] = false;
        }
        Ok((0..unused.len()).filter(|&axis| unused[axis]).collect())
    }
}

/// What an array's slice must hold.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Buffer {
    pub element: Element,
    pub bytes: usize,
}

impl Buffer {
    pub fn elements(self) -> usize {
        self.bytes / self.element.size()
    }

    #[inline]
    pub fn check(self, name: &str, slice: &[u8]) -> Result<(), Error> {
        let aligned = slice.as_ptr().addr() & (self.element.real().size() - 1) == 0 || self.bytes == 0;
        if aligned && slice.len() >= self.bytes { Ok(()) } else { Err(self.mismatch(name, slice)) }
    }

    #[cold]
    fn mismatch(self, name: &str, slice: &[u8]) -> Error {
        let (Buffer { element, bytes }, len) = (self, slice.len());
        Error::Invalid(format!("the {name} needs {bytes} bytes aligned for {element:?}, but has {len} at {slice:p}"))
    }
}
