//! Loops over several strided dimensions, taken as one index.

use std::ops::{Add, Mul, Range};

/// A distance in bytes within each of the three arrays.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Offsets {
    pub lhs: isize,
    pub rhs: isize,
    pub out: isize,
}

impl Add for Offsets {
    type Output = Offsets;

    #[inline]
    fn add(self, other: Offsets) -> Offsets {
        Offsets { lhs: self.lhs + other.lhs, rhs: self.rhs + other.rhs, out: self.out + other.out }
    }
}

impl Mul<usize> for Offsets {
    type Output = Offsets;

    #[inline]
    fn mul(self, count: usize) -> Offsets {
        let count = count as isize;
        Offsets { lhs: self.lhs * count, rhs: self.rhs * count, out: self.out * count }
    }
}

/// An address for each of the three arrays. It may lie outside its array until more offsets are added.
#[derive(Clone, Copy)]
pub struct Pointers {
    pub lhs: *const u8,
    pub rhs: *const u8,
    pub out: *mut u8,
}

// SAFETY: only unsafe code follows the addresses, and it gives each result to one thread.
unsafe impl Sync for Pointers {}

impl Pointers {
    #[inline]
    pub fn swapped_if(self, swap: bool) -> Pointers {
        if swap { Pointers { lhs: self.rhs, rhs: self.lhs, out: self.out } } else { self }
    }
}

impl Add<Offsets> for Pointers {
    type Output = Pointers;

    #[inline]
    fn add(self, by: Offsets) -> Pointers {
        let (lhs, rhs) = (self.lhs.wrapping_offset(by.lhs), self.rhs.wrapping_offset(by.rhs));
        Pointers { lhs, rhs, out: self.out.wrapping_offset(by.out) }
    }
}

/// One loop.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub size: usize,
    pub stride: Offsets,
}

impl Axis {
    pub const ONCE: Axis = Axis { size: 1, stride: Offsets { lhs: 0, rhs: 0, out: 0 } };

    pub fn new(size: usize, lhs: isize, rhs: isize, out: isize) -> Axis {
        Axis { size, stride: Offsets { lhs, rhs, out } }
    }
}

/// The steps of nested loops.
pub fn count(axes: &[Axis]) -> usize {
    axes.iter().fold(1, |count, axis| count.saturating_mul(axis.size))
}

/// Drops loops of one step, and joins each loop to the one inside it where their strides allow.
pub fn merge(axes: &mut Vec<Axis>) {
    axes.retain(|axis| axis.size != 1);
    axes.dedup_by(|inner, outer| {
        let joins = outer.stride == inner.stride * inner.size;
        if joins {
            *outer = Axis { size: outer.size * inner.size, stride: inner.stride };
        }
        joins
    });
}

/// Puts the smallest stride innermost, and merges.
pub fn order_by(axes: &mut Vec<Axis>, stride: impl Fn(Offsets) -> isize) {
    axes.sort_by_key(|axis| std::cmp::Reverse(stride(axis.stride).abs()));
    merge(axes);
}

/// How many of the innermost loops together walk one array in even steps of `step`.
pub fn even_suffix(axes: &[Axis], mut step: isize, stride: impl Fn(Offsets) -> isize) -> usize {
    let continues = |axis: &&Axis| {
        let matches = stride(axis.stride) == step;
        step = step.saturating_mul(axis.size as isize);
        matches
    };
    axes.iter().rev().take_while(continues).count()
}

/// Whether the loops walk consecutive elements of `size` bytes in one array.
pub fn is_dense(axes: &[Axis], size: usize, stride: impl Fn(Offsets) -> isize) -> bool {
    even_suffix(axes, size as isize, stride) == axes.len()
}

/// Makes the loops walk one array in even steps of `step`, and returns the bytes that they then span.
pub fn make_dense(axes: &mut [Axis], step: isize, stride: impl Fn(&mut Offsets) -> &mut isize) -> isize {
    axes.iter_mut().rev().fold(step, |step, axis| {
        *stride(&mut axis.stride) = step;
        step.saturating_mul(axis.size as isize)
    })
}

/// Whether the offsets are those of consecutive elements of `size` bytes.
#[inline(always)]
pub fn are_consecutive(offsets: &[isize], size: usize) -> bool {
    // The ends rule out most lists at once, and a loop without exits vectorizes.
    let (Some(first), Some(last)) = (offsets.first(), offsets.last()) else { return true };
    last - first == ((offsets.len() - 1) * size) as isize
        && offsets.iter().zip(&offsets[1..]).fold(true, |all, (this, next)| all & (next - this == size as isize))
}

/// Cuts `range` into pieces of `size`. An empty range gives one empty piece, so that an empty sum is stored.
#[inline]
pub fn blocks(range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    let from = move |start: usize| start..range.end.min(start + size);
    std::iter::successors(Some(from(range.start)), move |last| (last.end < range.end).then(|| from(last.end)))
}

/// The size, a multiple of `granule`, that cuts `len` evenly into as few blocks as a size of `limit` would.
#[inline]
pub fn even_block(len: usize, limit: usize, granule: usize) -> usize {
    if len <= limit { limit } else { len.div_ceil(len.div_ceil(limit)).next_multiple_of(granule) }
}

/// Nested loops whose steps are numbered from zero.
#[derive(Clone, Debug)]
pub struct Axes {
    outer: Vec<Axis>,
    pub inner: Axis,
    pub len: usize,
}

impl Axes {
    /// `axes` has the outermost loop first.
    pub fn new(axes: &[Axis]) -> Axes {
        let mut outer = axes.to_vec();
        merge(&mut outer);
        let inner = outer.pop().unwrap_or(Axis::ONCE);
        Axes { outer, inner, len: count(axes) }
    }

    pub fn is_single(&self) -> bool {
        self.outer.is_empty()
    }

    /// The offsets of step `index`, and how many steps the inner loop has left from there.
    #[inline]
    pub fn locate(&self, index: usize) -> (Offsets, usize) {
        if self.is_single() { (self.inner.stride * index, self.inner.size - index) } else { self.locate_nested(index) }
    }

    fn locate_nested(&self, index: usize) -> (Offsets, usize) {
        let (mut rest, within) = (index / self.inner.size, index % self.inner.size);
        let mut offsets = self.inner.stride * within;
        for axis in self.outer[1..].iter().rev() {
            offsets = offsets + axis.stride * (rest % axis.size);
            rest /= axis.size;
        }
        (offsets + self.outer[0].stride * rest, self.inner.size - within)
    }

    /// The stretches of the inner loop within `range`: where each starts, and its steps.
    #[inline]
    pub fn runs(&self, mut range: Range<usize>) -> impl Iterator<Item = (Offsets, Axis)> {
        std::iter::from_fn(move || {
            let (start, left) = (!range.is_empty()).then(|| self.locate(range.start))?;
            let size = left.min(range.len());
            range.start += size;
            Some((start, Axis { size, stride: self.inner.stride }))
        })
    }

    /// The offsets of each step in `range`.
    #[inline]
    pub fn walk(&self, range: Range<usize>) -> Walk<'_> {
        Walk { axes: self, range, next: Offsets::default(), left_in_run: 0 }
    }
}

/// See [`Axes::walk`].
pub struct Walk<'a> {
    axes: &'a Axes,
    range: Range<usize>,
    next: Offsets,
    left_in_run: usize,
}

impl Walk<'_> {
    /// The steps that the inner loop has left after the last one taken, in range or not.
    #[inline]
    pub fn left_in_run(&self) -> usize {
        self.left_in_run
    }

    /// Passes over `count` steps, all in range and within the inner loop.
    #[inline]
    pub fn skip_within_run(&mut self, count: usize) {
        self.range.start += count;
        (self.next, self.left_in_run) = (self.next + self.axes.inner.stride * count, self.left_in_run - count);
    }
}

impl Iterator for Walk<'_> {
    type Item = Offsets;

    #[inline]
    fn next(&mut self) -> Option<Offsets> {
        let index = self.range.next()?;
        if self.left_in_run == 0 {
            (self.next, self.left_in_run) = self.axes.locate(index);
        }
        let offsets = self.next;
        (self.next, self.left_in_run) = (offsets + self.axes.inner.stride, self.left_in_run - 1);
        Some(offsets)
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.range.size_hint()
    }
}

impl ExactSizeIterator for Walk<'_> {}
