//! The first `k` elements of each row, in order.
//!
//! One vectorised pass finds the best key of each block of a row. The answer lies within the `k` best
//! blocks, so only those are read again, whatever the order of the data.

use std::ops::{BitOr, Shl};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use pjrt_cpu_kernels_base::{Context, Isa, OutOfMemory, Scratch, SharedSlice};

use crate::ordering::{Bits, Codec};
use crate::{Number, PlanError, byte_size};

const TASK_LEN: usize = 8 << 10;
const BLOCK_LEN: usize = 64;
/// Up to this `k`, the best are picked one by one without branches.
const PICKED: usize = 8;

/// Finds the `k` largest or smallest elements of each row. Of equal elements the earlier comes first.
#[derive(Clone, Debug)]
pub struct TopK {
    rows: usize,
    len: usize,
    k: usize,
    codec: Codec,
}

/// A key above a 32-bit index.
trait Candidate: Pod + Ord + From<u64> + Into<u128> + Shl<u32, Output = Self> + BitOr<Output = Self> {
    const WORST: Self;

    #[inline(always)]
    fn new(key: impl Bits, index: usize) -> Self {
        Self::from(key.into()) << 32 | Self::from(index as u64)
    }

    #[inline(always)]
    fn index(self) -> usize {
        self.into() as u32 as usize
    }
}

impl Candidate for u64 {
    const WORST: u64 = u64::MAX;
}

impl Candidate for u128 {
    const WORST: u128 = u128::MAX;
}

impl TopK {
    /// Plans for `rows` rows of `len` numbers each. Zeros and NaNs are never made canonical.
    pub fn new(rows: usize, len: usize, k: usize, number: &Number, largest: bool) -> Result<TopK, PlanError> {
        let codec = Codec::new(number, largest)?;
        byte_size(&[rows, len], codec.size.max(4))?;
        i32::try_from(len).map_err(|_| PlanError::TooLarge)?;
        if k > len {
            return Err(PlanError::Invalid("k exceeds the length of a row"));
        }
        Ok(TopK { rows, len, k, codec })
    }

    /// Writes `k` values for each row, and their 32-bit indices.
    ///
    /// # Panics
    /// If a slice is too short or misaligned.
    pub fn run(&self, cx: Context<'_>, input: &[u8], values: &mut [u8], indices: &mut [u8]) -> Result<(), OutOfMemory> {
        if self.rows * self.k == 0 {
            return Ok(());
        }
        let run = match self.codec.size {
            1 => Self::run_rows::<u8, u64>,
            2 => Self::run_rows::<u16, u64>,
            4 => Self::run_rows::<u32, u64>,
            _ => Self::run_rows::<u64, u128>,
        };
        run(self, cx, input, values, &mut cast_slice_mut(indices)[..self.rows * self.k])
    }

    fn run_rows<T: Bits, C: Candidate>(
        &self,
        cx: Context<'_>,
        input: &[u8],
        values: &mut [u8],
        indices: &mut [i32],
    ) -> Result<(), OutOfMemory> {
        let (input, values) = (cast_slice::<u8, T>(input), SharedSlice::new(cast_slice_mut::<u8, T>(values)));
        let task_rows = TASK_LEN.div_ceil(self.len);
        cx.threads.try_for_each_chunk(indices, task_rows * self.k, |task, indices| {
            let mut blocks = Scratch::<C>::new(self.len.div_ceil(BLOCK_LEN))?;
            let mut candidates = Scratch::<C>::new(self.len.min(2 * self.k * BLOCK_LEN))?;
            for (row, indices) in (task * task_rows..).zip(indices.chunks_exact_mut(self.k)) {
                let numbers = &input[row * self.len..][..self.len];
                let count = self.collect(cx.isa, numbers, &mut blocks, &mut candidates);
                move_best_first(cx.isa, &mut candidates[..count], self.k);
                // SAFETY: each row belongs to one task.
                let values = unsafe { values.part(row * self.k..(row + 1) * self.k) };
                for ((value, index), best) in values.iter_mut().zip(indices).zip(&*candidates) {
                    (*value, *index) = (numbers[best.index()], best.index() as i32);
                }
            }
            Ok(())
        })
    }

    /// Gathers candidates among which the `k` best are, and returns how many.
    fn collect<T: Bits, C: Candidate>(&self, isa: Isa, numbers: &[T], blocks: &mut [C], candidates: &mut [C]) -> usize {
        let encode = self.codec.exact_encoder();
        if numbers.len() < 2 * self.k * BLOCK_LEN {
            for (index, (candidate, &number)) in candidates.iter_mut().zip(numbers).enumerate() {
                *candidate = C::new(encode(number), index);
            }
            return numbers.len();
        }
        isa.vectorize(
            #[inline(always)]
            || {
                let encode = self.codec.exact_encoder();
                for (index, (best, block)) in blocks.iter_mut().zip(numbers.chunks(BLOCK_LEN)).enumerate() {
                    let mut key = T::truncate(u64::MAX);
                    for &number in block {
                        key = key.min(encode(number));
                    }
                    *best = C::new(key, index * BLOCK_LEN + BLOCK_LEN - 1);
                }
            },
        );
        // A block's index is that of its last element, so `k` elements at least are within the bound.
        let bound = *blocks.select_nth_unstable(self.k - 1).1;
        let mut count = 0;
        for block in &blocks[..self.k] {
            let start = block.index() + 1 - BLOCK_LEN;
            for (index, &number) in (start..).zip(&numbers[start..numbers.len().min(start + BLOCK_LEN)]) {
                let candidate = C::new(encode(number), index);
                candidates[count] = candidate;
                count += usize::from(candidate <= bound);
            }
        }
        count
    }
}

/// Puts the `k` smallest of the distinct `candidates` at the front, in order, and may spoil the rest.
fn move_best_first<C: Candidate>(isa: Isa, candidates: &mut [C], k: usize) {
    if k > PICKED {
        candidates.select_nth_unstable(k - 1);
        return candidates[..k].sort_unstable();
    }
    let mut best = [C::WORST; PICKED];
    isa.vectorize(
        #[inline(always)]
        || {
            let mut previous = None;
            for best in &mut best[..k] {
                let mut least = C::WORST;
                for &candidate in &*candidates {
                    least = least.min(if Some(candidate) > previous { candidate } else { C::WORST });
                }
                (*best, previous) = (least, Some(least));
            }
        },
    );
    candidates[..k].copy_from_slice(&best[..k]);
}
