//! Cumulative sums, products, maxima and minima of contiguous rows.
//!
//! A row is cut into blocks that are scanned on their own. Their totals are combined pairwise, which
//! keeps long sums accurate and lets threads share a row without changing a bit.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod monoid;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod narrow;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod vectors;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use bytemuck::{cast_slice, cast_slice_mut};
use pjrt_cpu_kernels_base::{Context, Isa, OutOfMemory, Scratch, SharedSlice, wait_until};

use crate::{PlanError, byte_size};
use monoid::{Add, Element, Max, Min, Monoid, Mul};

/// Longer blocks have fewer totals to combine, but round more.
const BLOCK_LEN: usize = 256;
/// Less does not fill a vector.
const SHORTEST_BLOCK: usize = 8;

/// The elements that are worth a task, at about a cycle each. They are whole blocks.
fn task_len(cx: Context<'_>) -> usize {
    cx.target().task_items(1).next_multiple_of(BLOCK_LEN)
}

/// How a [`Scan`] combines elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScanOp {
    /// The sum. Integers wrap.
    Add,
    /// The product. Integers wrap.
    Mul,
    /// The maximum, or NaN if an element is.
    Max,
    /// The minimum, or NaN if an element is.
    Min,
}

/// The element type of a [`Scan`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScanType {
    /// `f32`
    F32,
    /// `f64`
    F64,
    /// `i32`
    I32,
    /// `i64`
    I64,
    /// `u32`
    U32,
    /// `u64`
    U64,
}

type Kernel = fn(&Scan, Context<'_>, &[u8], &mut [u8]) -> Result<(), OutOfMemory>;

/// An inclusive scan of each row.
#[derive(Clone, Debug)]
pub struct Scan {
    rows: usize,
    len: usize,
    reverse: bool,
    kernel: Kernel,
}

impl Scan {
    /// Plans for `rows` rows of `len` elements each. A reverse scan starts from the end of a row.
    pub fn new(rows: usize, len: usize, element: ScanType, op: ScanOp, reverse: bool) -> Result<Scan, PlanError> {
        fn kernel<T: Element>(op: ScanOp) -> Kernel {
            match op {
                ScanOp::Add => Scan::run_rows::<T, Add>,
                ScanOp::Mul => Scan::run_rows::<T, Mul>,
                ScanOp::Max => Scan::run_rows::<T, Max>,
                ScanOp::Min => Scan::run_rows::<T, Min>,
            }
        }
        byte_size(&[rows, len], 8)?;
        let kernel = match element {
            ScanType::F32 => kernel::<f32>(op),
            ScanType::F64 => kernel::<f64>(op),
            ScanType::I32 => kernel::<i32>(op),
            ScanType::I64 => kernel::<i64>(op),
            ScanType::U32 => kernel::<u32>(op),
            ScanType::U64 => kernel::<u64>(op),
        };
        Ok(Scan { rows, len, reverse, kernel })
    }

    /// Scans `input` into `output`.
    ///
    /// # Panics
    /// If a slice is too short or misaligned.
    pub fn run(&self, cx: Context<'_>, input: &[u8], output: &mut [u8]) -> Result<(), OutOfMemory> {
        if self.rows * self.len == 0 { Ok(()) } else { (self.kernel)(self, cx, input, output) }
    }

    fn run_rows<T: Element, M: Monoid>(
        &self,
        cx: Context<'_>,
        input: &[u8],
        output: &mut [u8],
    ) -> Result<(), OutOfMemory> {
        let count = self.rows * self.len;
        let (input, output) = (&cast_slice(input)[..count], &mut cast_slice_mut(output)[..count]);
        if self.len < SHORTEST_BLOCK {
            let task_len = task_len(cx).next_multiple_of(self.len);
            cx.threads.for_each_chunk(output, task_len, |task, output| {
                for (input, output) in input[task * task_len..].chunks(self.len).zip(output.chunks_mut(self.len)) {
                    scan_one_by_one::<T, M>(self.reverse, M::identity(), M::identity(), input, output);
                }
            });
            return Ok(());
        }
        let scanner = Scanner::<T> {
            isa: cx.isa,
            reverse: self.reverse,
            identity: M::identity(),
            combine: M::combine,
            scan_block: scan_block::<T, M>,
            offset_block: |offset, block| block.iter_mut().for_each(|value| *value = M::combine(offset, *value)),
        };
        scanner.scan_rows(cx, self.len, input, output)
    }
}

/// Scans a block, puts `offset` before each result, and returns the block's own total.
type ScanBlock<T> = fn(Isa, bool, T, &[T], &mut [T]) -> T;

/// All but the innermost loop, which is then compiled once for all operations.
struct Scanner<T> {
    isa: Isa,
    reverse: bool,
    identity: T,
    combine: fn(T, T) -> T,
    scan_block: ScanBlock<T>,
    /// Puts an offset before each element.
    offset_block: fn(T, &mut [T]),
}

impl<T: Element> Scanner<T> {
    fn scan_rows(&self, cx: Context<'_>, len: usize, input: &[T], output: &mut [T]) -> Result<(), OutOfMemory> {
        // Sharing a row means going over it twice.
        if len > 4 * task_len(cx) && 2 * (input.len() / len) <= cx.threads.count() {
            let scan = |row: usize, output: &mut [T]| self.scan_shared_row(cx, &input[row * len..][..len], output);
            return cx.threads.try_for_each_chunk(output, len, scan);
        }
        let task_len = task_len(cx).next_multiple_of(len);
        cx.threads.for_each_chunk(output, task_len, |task, output| {
            let mut totals = Totals::new(self);
            for (input, output) in input[task * task_len..].chunks(len).zip(output.chunks_mut(len)) {
                totals.clear();
                let mut blocks = input.chunks(BLOCK_LEN).zip(output.chunks_mut(BLOCK_LEN));
                while let Some((input, output)) = if self.reverse { blocks.next_back() } else { blocks.next() } {
                    totals.push(self.scan(totals.so_far(), input, output));
                }
            }
        });
        Ok(())
    }

    /// Each task scans its blocks, waits for the total of those before them, and adds that while they are in its cache.
    fn scan_shared_row(&self, cx: Context<'_>, input: &[T], output: &mut [T]) -> Result<(), OutOfMemory> {
        let (task_len, len) = (task_len(cx), input.len());
        let (tasks, mut offsets) = (len.div_ceil(task_len), Scratch::<T>::new(len.div_ceil(BLOCK_LEN))?);
        let (offsets, output) = (SharedSlice::new(&mut offsets), SharedSlice::new(output));
        let (started, turn, totals) = (AtomicUsize::new(0), AtomicUsize::new(0), Mutex::new(Totals::new(self)));
        cx.threads.run(tasks, &|_, _| {
            // In the order of their start, so that none waits for one that no thread has.
            let place = started.fetch_add(1, Ordering::Relaxed);
            let first = task_len * if self.reverse { tasks - 1 - place } else { place };
            let end = len.min(first + task_len);
            // SAFETY: each place is taken once, and has blocks of its own.
            let (output, offsets) =
                unsafe { (output.part(first..end), offsets.part(first / BLOCK_LEN..end.div_ceil(BLOCK_LEN))) };
            let inputs = || input[first..end].chunks(BLOCK_LEN);
            for ((input, output), total) in inputs().zip(output.chunks_mut(BLOCK_LEN)).zip(offsets.iter_mut()) {
                *total = self.scan(self.identity, input, output);
            }

            wait_until(|| turn.load(Ordering::Acquire) == place);
            let (mut totals, mut blocks) = (totals.lock().unwrap_or_else(PoisonError::into_inner), offsets.iter_mut());
            while let Some(offset) = if self.reverse { blocks.next_back() } else { blocks.next() } {
                let so_far = totals.so_far();
                totals.push(std::mem::replace(offset, so_far));
            }
            drop(totals);
            turn.store(place + 1, Ordering::Release);

            for ((input, output), &offset) in inputs().zip(output.chunks_mut(BLOCK_LEN)).zip(offsets.iter()) {
                // Which of two NaNs survives depends on the instructions, so those must be the ones of a single thread.
                match offset.partial_cmp(&offset) {
                    Some(_) => (self.offset_block)(offset, output),
                    None => _ = self.scan(offset, input, output),
                }
            }
        });
        Ok(())
    }

    fn scan(&self, offset: T, input: &[T], output: &mut [T]) -> T {
        (self.scan_block)(self.isa, self.reverse, offset, input, output)
    }
}

/// Combines the totals of blocks pairwise, as a binary counter carries.
struct Totals<'a, T> {
    scanner: &'a Scanner<T>,
    count: usize,
    /// For each set bit of `count` from the top: the total of its blocks, and of all up to their end.
    runs: [(T, T); usize::BITS as usize],
    depth: usize,
}

impl<'a, T: Element> Totals<'a, T> {
    fn new(scanner: &'a Scanner<T>) -> Self {
        Totals { scanner, count: 0, runs: [(scanner.identity, scanner.identity); _], depth: 0 }
    }

    fn clear(&mut self) {
        (self.count, self.depth) = (0, 0);
    }

    fn so_far(&self) -> T {
        self.runs[..self.depth].last().map_or(self.scanner.identity, |run| run.1)
    }

    fn push(&mut self, mut total: T) {
        for _ in 0..self.count.trailing_ones() {
            self.depth -= 1;
            total = (self.scanner.combine)(self.runs[self.depth].0, total);
        }
        self.runs[self.depth] = (total, (self.scanner.combine)(self.so_far(), total));
        self.depth += 1;
        self.count += 1;
    }
}

fn scan_block<T: Element, M: Monoid>(isa: Isa, reverse: bool, offset: T, input: &[T], output: &mut [T]) -> T {
    #[cfg(target_arch = "x86_64")]
    if let Some(simd) = crate::avx2(isa).filter(|_| input.len() >= SHORTEST_BLOCK) {
        return simd.vectorize(
            #[inline(always)]
            || vectors::scan_block::<_, T, M>(simd, reverse, offset, input, output),
        );
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = isa;
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    if input.len() >= SHORTEST_BLOCK {
        return vectors::scan_block::<_, T, M>(narrow::Narrow, reverse, offset, input, output);
    }
    scan_one_by_one::<T, M>(reverse, offset, M::identity(), input, output)
}

/// Continues a block whose elements so far have `total`.
#[inline(always)]
fn scan_one_by_one<T: Element, M: Monoid>(reverse: bool, offset: T, mut total: T, input: &[T], output: &mut [T]) -> T {
    let step = |(&element, result): (&T, &mut T)| {
        total = M::combine(total, element);
        *result = M::combine(offset, total);
    };
    let pairs = input.iter().zip(output);
    if reverse {
        pairs.rev().for_each(step);
    } else {
        pairs.for_each(step);
    }
    total
}
