//! A sparse matrix in compressed rows times a dense one.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use num_complex::Complex;
use pjrt_cpu_kernels_base::Context;

use crate::Element;
use crate::blas::prefetch;
use crate::scalar::Scalar;

/// The entries that are added one after another. The totals of such blocks are added in pairs.
const BLOCK: usize = 256;
/// The rows of the dense matrix lie anywhere, so each is asked for so many entries ahead.
const LEAD: usize = 12;
/// What is summed in registers at once, and the cycles that an entry takes for a cache line of that.
const PANEL_BYTES: usize = 256;
const LINE_CYCLES: usize = 4;

/// The row pointers of a sparse matrix decrease, or point outside its entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the row pointers must ascend from 0 or more to at most the number of entries")]
pub struct BadRowPointers;

/// The product of a matrix in the CSR format and a dense, row-major one.
///
/// An entry whose column is out of range is padding, and adds nothing.
#[derive(Clone, Copy, Debug)]
pub struct SparseProduct {
    /// The type of the entries of all three matrices.
    pub element: Element,
    /// Whether the row pointers and the column indices are `i64`, and not `i32`.
    pub has_wide_indices: bool,
    /// The columns of the dense matrix and of the result.
    pub columns: usize,
}

impl SparseProduct {
    /// The operands are the entries, the row pointers, the entries' columns and the dense matrix.
    ///
    /// # Panics
    /// If the slices are not aligned for their types, or their sizes do not fit one another.
    pub fn run(&self, cx: Context<'_>, operands: [&[u8]; 4], result: &mut [u8]) -> Result<(), BadRowPointers> {
        let run = if self.has_wide_indices { self.routine::<i64>() } else { self.routine::<i32>() };
        if result.is_empty() { Ok(()) } else { run(cx, operands, self.columns, result) }
    }

    fn routine<I: Index>(&self) -> Routine {
        match self.element {
            Element::F32 => multiply::<f32, I>,
            Element::F64 => multiply::<f64, I>,
            Element::C64 => multiply::<Complex<f32>, I>,
            Element::C128 => multiply::<Complex<f64>, I>,
        }
    }
}

type Routine = fn(Context<'_>, [&[u8]; 4], usize, &mut [u8]) -> Result<(), BadRowPointers>;

trait Index: Pod + Sync + Into<i64> {
    /// A negative index becomes a huge one.
    #[inline(always)]
    fn position(self) -> usize {
        self.into() as usize
    }
}

impl Index for i32 {}
impl Index for i64 {}

struct Factors<'a, T, I> {
    entries: &'a [T],
    places: &'a [I],
    dense: &'a [T],
    depth: usize,
    columns: usize,
}

fn multiply<T: Scalar, I: Index>(
    cx: Context<'_>,
    [entries, pointers, places, dense]: [&[u8]; 4],
    columns: usize,
    result: &mut [u8],
) -> Result<(), BadRowPointers> {
    let (entries, dense, result) = (cast_slice::<_, T>(entries), cast_slice::<_, T>(dense), cast_slice_mut(result));
    let (pointers, places, rows) = (cast_slice::<_, I>(pointers), cast_slice(places), result.len() / columns);
    assert!(pointers.len() == rows + 1 && places.len() == entries.len());
    let ascends = pointers.iter().zip(&pointers[1..]).fold(true, |all, (a, b)| all & (a.position() <= b.position()));
    if !ascends || pointers[rows].position() > entries.len() {
        return Err(BadRowPointers);
    }
    let factors = Factors::<T, I> { entries, places, dense, depth: dense.len() / columns, columns };
    let lines = (columns * size_of::<T>()).div_ceil(cx.target().caches.line);
    let cycles = (pointers[rows].position() + rows).saturating_mul(lines * LINE_CYCLES);
    let task_rows = cx.target().task_size(rows, 1, cycles as u64);
    cx.threads.for_each_chunk(result, task_rows * columns, |task, result: &mut [T]| {
        cx.isa.vectorize(
            #[inline(always)]
            || {
                for (row, ends) in result.chunks_exact_mut(columns).zip(pointers[task * task_rows..].windows(2)) {
                    factors.row([ends[0].position(), ends[1].position()], row);
                }
            },
        );
    });
    Ok(())
}

impl<T: Scalar, I: Index> Factors<'_, T, I> {
    #[inline(always)]
    fn row(&self, ends: [usize; 2], row: &mut [T]) {
        let mut done = 0;
        macro_rules! panels {
            ($($width:literal),*) => {$(
                while const { $width * size_of::<T>() <= PANEL_BYTES } && row.len() - done >= $width {
                    row[done..][..$width].copy_from_slice(&self.panel::<$width>(ends, done));
                    done += $width;
                }
            )*};
        }
        panels!(64, 32, 16, 8, 4, 2, 1);
    }

    #[inline(always)]
    fn panel<const WIDTH: usize>(&self, [mut start, end]: [usize; 2], column: usize) -> [T; WIDTH] {
        // The totals of 2^k blocks, for each bit k of the number of blocks so far.
        let (mut totals, mut blocks) = (Vec::<[T; WIDTH]>::new(), 0usize);
        loop {
            let mut sums = self.block([start, end.min(start + BLOCK)], column);
            start += BLOCK;
            let joined = if start >= end { totals.len() } else { blocks.trailing_ones() as usize };
            for _ in 0..joined {
                sums.iter_mut().zip(totals.pop().into_iter().flatten()).for_each(|(sum, total)| *sum = total + *sum);
            }
            if start >= end {
                return sums;
            }
            totals.push(sums);
            blocks += 1;
        }
    }

    #[inline(always)]
    fn block<const WIDTH: usize>(&self, [start, end]: [usize; 2], column: usize) -> [T; WIDTH] {
        let mut sums = [T::ZERO; WIDTH];
        for (at, (&entry, place)) in (start..).zip(self.entries[start..end].iter().zip(&self.places[start..end])) {
            if let Some(later) = self.places.get(at + LEAD).filter(|_| WIDTH > 2) {
                let first = later.position().wrapping_mul(self.columns).wrapping_add(column);
                prefetch(self.dense.as_ptr().wrapping_add(first), WIDTH);
            }
            if place.position() < self.depth {
                let row = &self.dense[place.position() * self.columns + column..][..WIDTH];
                for index in 0..WIDTH {
                    sums[index] = sums[index] + entry * row[index];
                }
            }
        }
        sums
    }
}
