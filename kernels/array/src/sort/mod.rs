//! Stable sorts of several arrays along one axis.
//!
//! A sort finds the order of each row, as items whose low half is an index, and then gathers every
//! operand by it. An axis other than the last is transposed there and back.

mod keys;
mod merge;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod narrow;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod network;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod quick;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod vector;
#[cfg(target_arch = "x86_64")]
mod wide;
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod quick {
    //! Other CPUs have no vector sort.

    use pjrt_cpu_kernels_base::{Context, Isa};

    pub(super) fn serves<Key>(_: Isa, _: usize) -> bool {
        false
    }

    pub(super) fn sort<Key: Ord>(_: Context<'_>, keys: &mut [Key], spare: &mut [Key]) {
        keys.chunks_exact_mut(spare.len()).for_each(<[Key]>::sort_unstable);
    }
}
mod radix;

use std::ops::Range;

use pjrt_cpu_kernels_base::{Context, OutOfMemory, Scratch, SharedSlice};

use crate::{PlanError, StridedCopy, byte_size};
pub use keys::{KeySort, SortKey};

/// Short rows are sorted in groups of about this many elements, which take some eight cycles each.
fn group_len(cx: Context<'_>) -> usize {
    cx.target().task_items(8)
}

/// Loops over a long row are split into tasks of this many elements, which take about a cycle each.
fn chunk_len(cx: Context<'_>) -> usize {
    cx.target().task_items(1)
}

/// The arrays to sort, and where to put them. A result that is `None` is not computed.
type Operands<'a> = &'a [&'a [u8]];
type Results<'a, 'b> = &'a mut [Option<&'b mut [u8]>];

/// A stable sort of arrays of one shape, each aligned to its elements, by any comparator.
///
/// [`Sort::by_keys`] gives a much faster one for comparators that order numbers.
#[derive(Clone, Debug)]
pub struct Sort {
    rows: usize,
    len: usize,
    /// The distance between neighbours along the axis.
    stride: usize,
    element_sizes: Vec<usize>,
    /// For each operand, if the stride is not one, the copies that move the axis last and back.
    transposes: Vec<[StridedCopy; 2]>,
}

/// Consecutive rows of every operand and result.
struct Group<'a> {
    rows: Range<usize>,
    operands: Vec<&'a [u8]>,
    results: Vec<Option<&'a mut [u8]>>,
}

type SortGroup<'a> = &'a (dyn Fn(Context<'_>, Group<'_>) -> Result<(), OutOfMemory> + Sync);

impl Sort {
    /// Plans to sort along `axis`. There is an element size of 1, 2, 4, 8 or 16 bytes for each operand.
    pub fn new(dims: &[usize], axis: usize, element_sizes: &[usize]) -> Result<Sort, PlanError> {
        let &len = dims.get(axis).ok_or(PlanError::Invalid("the axis is out of range"))?;
        if element_sizes.iter().any(|size| !matches!(size, 1 | 2 | 4 | 8 | 16)) {
            return Err(PlanError::Invalid("an element must have 1, 2, 4, 8 or 16 bytes"));
        }
        byte_size(dims, 16)?;
        u32::try_from(len).map_err(|_| PlanError::TooLarge)?;
        let (outer, stride): (usize, usize) = (dims[..axis].iter().product(), dims[axis + 1..].iter().product());
        let swap = |rows, columns, size| StridedCopy::transpose(&[outer, rows, columns], &[0, 2, 1], size);
        let transposes = (element_sizes.iter().filter(|_| stride > 1))
            .map(|&size| Ok([swap(len, stride, size)?, swap(stride, len, size)?]))
            .collect::<Result<_, PlanError>>()?;
        Ok(Sort { rows: outer * stride, len, stride, element_sizes: element_sizes.to_vec(), transposes })
    }

    /// Sorts `operands` into those `results` that are present.
    ///
    /// `less` tells whether the element at one row-major index goes before that at another. Whatever it
    /// answers, each row of the results is a permutation of the operands' row.
    ///
    /// # Panics
    /// If a slice is too short.
    pub fn run(
        &self,
        cx: Context<'_>,
        operands: Operands<'_>,
        results: Results<'_, '_>,
        less: &(dyn Fn(usize, usize) -> bool + Sync),
    ) -> Result<(), OutOfMemory> {
        self.run_groups(cx, operands, results, &|cx, group| {
            let (mut items, mut spare) = (Scratch::new(group.rows.len() * self.len)?, Scratch::new(self.len)?);
            for (offset, (row, items)) in group.rows.clone().zip(items.chunks_exact_mut(self.len)).enumerate() {
                let start = row / self.stride * self.stride * self.len + row % self.stride;
                let first = offset * self.len;
                let index = |item: u64| start + (item as usize - first) * self.stride;
                items.iter_mut().zip(first as u64..).for_each(|(item, index)| *item = index);
                merge::sort(cx.threads, items, &mut spare, &|a, b| less(index(a), index(b)));
            }
            self.gather(cx, &items, group);
            Ok(())
        })
    }

    fn run_groups(
        &self,
        cx: Context<'_>,
        operands: Operands<'_>,
        results: Results<'_, '_>,
        sort: SortGroup<'_>,
    ) -> Result<(), OutOfMemory> {
        if self.rows * self.len == 0 {
            return Ok(());
        } else if self.transposes.is_empty() {
            return self.run_rows(cx, operands, results, sort);
        }
        let (mut moved_operands, mut moved_results) = (Vec::new(), Vec::new());
        for (index, [there, _]) in self.transposes.iter().enumerate() {
            let mut moved = Scratch::new(there.source_len())?;
            there.run(cx, operands[index], &mut moved);
            moved_results.push(results[index].as_ref().map(|_| Scratch::new(moved.len())).transpose()?);
            moved_operands.push(moved);
        }
        let operands: Vec<&[u8]> = moved_operands.iter().map(|operand| &**operand).collect();
        let mut sorted: Vec<_> = moved_results.iter_mut().map(Option::as_deref_mut).collect();
        self.run_rows(cx, &operands, &mut sorted, sort)?;
        for (([_, back], sorted), result) in self.transposes.iter().zip(sorted).zip(results) {
            if let (Some(sorted), Some(result)) = (sorted, result) {
                back.run(cx, sorted, result);
            }
        }
        Ok(())
    }

    fn run_rows(
        &self,
        cx: Context<'_>,
        operands: Operands<'_>,
        results: Results<'_, '_>,
        sort: SortGroup<'_>,
    ) -> Result<(), OutOfMemory> {
        let results: Vec<_> = results.iter_mut().map(|result| result.as_deref_mut().map(SharedSlice::new)).collect();
        let group_rows = group_len(cx).div_ceil(self.len);
        let groups = self.rows.div_ceil(group_rows);
        let run_group = |cx: Context<'_>, index: usize| {
            let rows = index * group_rows..self.rows.min((index + 1) * group_rows);
            let bytes = self.element_sizes.iter().map(|size| rows.start * self.len * size..rows.end * self.len * size);
            let operands = operands.iter().zip(bytes.clone()).map(|(operand, bytes)| &operand[bytes]).collect();
            // SAFETY: each group runs once, and no two have a row in common.
            let results = results.iter().zip(bytes).map(|(all, bytes)| Some(unsafe { all.as_ref()?.part(bytes) }));
            let results = results.collect();
            sort(cx, Group { rows, operands, results })
        };
        if groups < 2 * cx.threads.count() && self.len > 2 * chunk_len(cx) || groups == 1 {
            (0..groups).try_for_each(|index| run_group(cx, index))
        } else {
            cx.threads.try_run(groups, &|index, _| run_group(cx.serial(), index))
        }
    }

    fn gather(&self, cx: Context<'_>, items: &[u64], group: Group<'_>) {
        for ((operand, result), size) in group.operands.into_iter().zip(group.results).zip(&self.element_sizes) {
            let Some(result) = result else { continue };
            let gather = match size {
                1 => gather::<1>,
                2 => gather::<2>,
                4 => gather::<4>,
                8 => gather::<8>,
                _ => gather::<16>,
            };
            cx.threads.for_each_chunk(result, chunk_len(cx) * size, |chunk, result| {
                gather(&items[chunk * chunk_len(cx)..], operand, result);
            });
        }
    }
}

fn gather<const SIZE: usize>(items: &[u64], source: &[u8], dest: &mut [u8]) {
    let source = source.as_chunks::<SIZE>().0;
    for (dest, &item) in dest.as_chunks_mut::<SIZE>().0.iter_mut().zip(items) {
        *dest = source[item as u32 as usize];
    }
}
