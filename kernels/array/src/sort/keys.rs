//! Sorts by numeric keys.
//!
//! The keys of an element make a string of 32-bit words. Rows are radix-sorted by the first word, and
//! then each run of ties by the next.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytemuck::{cast_slice, cast_slice_mut};
use pjrt_cpu_kernels_base::{Context, OutOfMemory, Scratch};

use super::radix::{self, Item};
use super::{Group, Operands, Results, Sort, chunk_len, quick};
use crate::ordering::{Bits, Codec, with_bits};
use crate::{Number, PlanError};

/// The lengths at which packing items into 32 bits beats sorting all 64.
const PACKED_LENS: std::ops::RangeInclusive<usize> = 512..=4096;

/// One of the numbers by which elements are compared, in turn.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SortKey {
    /// The operand that holds the number.
    pub operand: usize,
    /// Which of an element's numbers it is: 1 for the imaginary part of a complex number, otherwise 0.
    pub part: usize,
    /// The number's type and order.
    pub number: Number,
    /// Whether larger numbers come first.
    pub descending: bool,
}

/// 32 bits of a key.
#[derive(Clone, Debug)]
struct Word {
    operand: usize,
    part: usize,
    parts: usize,
    codec: Codec,
    shift: u32,
}

/// A stable sort by numeric keys, made by [`Sort::by_keys`].
#[derive(Clone, Debug)]
pub struct KeySort {
    sort: Sort,
    words: Vec<Word>,
}

impl Sort {
    /// The most keys that [`Sort::by_keys`] takes.
    pub const MAX_KEYS: usize = 32;

    /// Orders elements by the first key, those that tie by the second, and so on.
    pub fn by_keys(self, keys: &[SortKey]) -> Result<KeySort, PlanError> {
        if !(1..=Self::MAX_KEYS).contains(&keys.len()) {
            return Err(PlanError::Invalid("a sort takes 1 to 32 keys"));
        }
        let mut words = Vec::new();
        for &SortKey { operand, part, ref number, descending } in keys {
            let codec = Codec::new(number, descending)?;
            let parts = self.element_sizes.get(operand).map_or(0, |size| size / codec.size);
            if part >= parts {
                return Err(PlanError::Invalid("a key lies outside the operands"));
            }
            let shifts: &[u32] = if codec.size == 8 { &[32, 0] } else { &[0] };
            words.extend(shifts.iter().map(|&shift| Word { operand, part, parts, codec: codec.clone(), shift }));
        }
        Ok(KeySort { sort: self, words })
    }
}

impl KeySort {
    /// Sorts `operands` into those `results` that are present.
    ///
    /// # Panics
    /// If a slice is too short or an operand with a key is misaligned.
    pub fn run(&self, cx: Context<'_>, operands: Operands<'_>, results: Results<'_, '_>) -> Result<(), OutOfMemory> {
        self.sort.run_groups(cx, operands, results, &|cx, mut group| {
            if !self.try_sort_values(cx, &mut group)? {
                self.sort_indices(cx, group)?;
            }
            Ok(())
        })
    }

    /// Sorts a lone operand with no indices, if its values can be recovered from their keys.
    fn try_sort_values(&self, cx: Context<'_>, group: &mut Group<'_>) -> Result<bool, OutOfMemory> {
        let ([Word { parts: 1, codec, .. }, later @ ..], [operand], [Some(result)]) =
            (&*self.words, &*group.operands, &mut *group.results)
        else {
            return Ok(false);
        };
        let len = self.sort.len;
        match (codec.size, later.len()) {
            (1, 0) if len >= COUNTED_LEN => count_values::<u8>(codec, len, operand, result),
            (2, 0) if len >= COUNTED_LEN => count_values::<u16>(codec, len, operand, result),
            (1, 0) => sort_values::<u8, u32>(cx, codec, len, operand, result),
            (2, 0) => sort_values::<u16, u32>(cx, codec, len, operand, result),
            (4, 0) => sort_values::<u32, u32>(cx, codec, len, operand, result),
            (8, 1) if quick::serves::<u64>(cx.isa, len) => sort_values::<u64, u64>(cx, codec, len, operand, result),
            _ => Ok(false),
        }
    }

    fn sort_indices(&self, cx: Context<'_>, group: Group<'_>) -> Result<(), OutOfMemory> {
        let mut items = Scratch::<u64>::new(group.rows.len() * self.sort.len)?;
        let mut spare = Scratch::new(self.sort.len)?;
        cx.threads.for_each_chunk(&mut items, chunk_len(cx), |chunk, items| {
            self.words[0].make_items(cx, &group.operands, chunk * chunk_len(cx), items);
        });
        let later = &self.words[1..];
        if quick::serves::<u64>(cx.isa, self.sort.len) && !PACKED_LENS.contains(&self.sort.len) {
            // Indices ascend, so the order of whole items is the stable one.
            quick::sort(cx, &mut items, &mut spare);
            for row in items.chunks_exact_mut(self.sort.len).filter(|_| !later.is_empty()) {
                break_ties(cx, &group.operands, later, row, &mut spare);
            }
        } else {
            for row in items.chunks_exact_mut(self.sort.len) {
                sort_items(cx, &group.operands, later, row, &mut spare);
            }
        }
        self.sort.gather(cx, &items, group);
        Ok(())
    }
}

/// Sorts by the word that the items hold, and breaks ties by `later` words.
fn sort_items(cx: Context<'_>, operands: Operands<'_>, later: &[Word], items: &mut [u64], spare: &mut [u64]) {
    radix::sort(cx, items, spare, &|cx, items, spare| break_ties(cx, operands, later, items, spare));
}

/// Sorts each run of sorted items that hold the same word by `words`.
fn break_ties(cx: Context<'_>, operands: Operands<'_>, words: &[Word], items: &mut [u64], spare: &mut [u64]) {
    let Some((word, later)) = words.split_first() else { return };
    for ties in items.chunk_by_mut(|a, b| a.key() == b.key()).filter(|ties| ties.len() > 1) {
        cx.threads.for_each_chunk(ties, chunk_len(cx), |_, items| word.replace_keys(operands, items));
        sort_items(cx, operands, later, ties, &mut spare[..ties.len()]);
    }
}

impl Word {
    /// Fills `items` for the consecutive elements from `first`.
    fn make_items(&self, cx: Context<'_>, operands: Operands<'_>, first: usize, items: &mut [u64]) {
        if self.parts > 1 {
            items.iter_mut().zip(first as u64..).for_each(|(item, index)| *item = index);
            return self.replace_keys(operands, items);
        }
        with_bits!(self.codec.size, T => {
            let numbers: &[T] = &cast_slice(operands[self.operand])[first..][..items.len()];
            cx.isa.vectorize(#[inline(always)] || {
                let (encode, shift, first) = (self.codec.encoder(), self.shift, first);
                for (offset, (item, &number)) in items.iter_mut().zip(numbers).enumerate() {
                    *item = Into::<u64>::into(encode(number)) >> shift << 32 | (first + offset) as u64;
                }
            })
        })
    }

    fn replace_keys(&self, operands: Operands<'_>, items: &mut [u64]) {
        with_bits!(self.codec.size, T => {
            let (numbers, encode) = (cast_slice::<u8, T>(operands[self.operand]), self.codec.encoder());
            for item in items {
                let index = *item as u32;
                let key = encode(numbers[index as usize * self.parts + self.part]);
                *item = Into::<u64>::into(key) >> self.shift << 32 | u64::from(index);
            }
        })
    }
}

/// A row of narrow values that is this long is sorted by counting, for its keys would take several times its memory.
const COUNTED_LEN: usize = 1 << 18;

/// As [`sort_values`], with a count for each key.
fn count_values<T: Bits>(codec: &Codec, len: usize, operand: &[u8], result: &mut [u8]) -> Result<bool, OutOfMemory> {
    let (encode, decode) = (codec.encoder::<T>(), codec.decoder::<T>());
    let mut counts = Scratch::<u32>::new(1 << (8 * size_of::<T>()))?;
    for (values, mut rest) in cast_slice::<u8, T>(operand).chunks(len).zip(cast_slice_mut(result).chunks_mut(len)) {
        counts.fill(0);
        for &value in values {
            if decode(encode(value)) != value {
                return Ok(false);
            }
            counts[Into::<u64>::into(encode(value)) as usize] += 1;
        }
        for (key, &count) in (0..).zip(counts.iter()) {
            let equal = rest.split_off_mut(..count as usize).expect("the counts add up to the row");
            equal.fill(decode(T::truncate(key)));
        }
    }
    Ok(true)
}

/// Sorts rows of `len` values as bare keys. Returns false if a value cannot be decoded again.
fn sort_values<T: Bits, Key: Bits + Item>(
    cx: Context<'_>,
    codec: &Codec,
    len: usize,
    operand: &[u8],
    result: &mut [u8],
) -> Result<bool, OutOfMemory> {
    let (values, is_lossy) = (cast_slice::<u8, T>(operand), AtomicBool::new(false));
    // Keys of the values' size are sorted where the values will go.
    let is_in_place = size_of::<Key>() == size_of::<T>();
    let (mut widened, mut spare) =
        (Scratch::<Key>::new(if is_in_place { 0 } else { values.len() })?, Scratch::new(len)?);
    let keys = if is_in_place { cast_slice_mut(result) } else { &mut *widened };
    cx.threads.for_each_chunk(keys, chunk_len(cx), |chunk, keys| {
        let changed_bits = cx.isa.vectorize(
            #[inline(always)]
            || {
                let (encode, decode, mut changed_bits) = (codec.encoder(), codec.decoder(), Key::zeroed());
                for (key, &value) in keys.iter_mut().zip(&values[chunk * chunk_len(cx)..]) {
                    *key = Key::truncate(encode(value).into());
                    changed_bits = changed_bits.max(Key::truncate((decode(encode(value)) ^ value).into()));
                }
                changed_bits
            },
        );
        is_lossy.fetch_or(changed_bits != Key::zeroed(), Relaxed);
    });
    if is_lossy.into_inner() {
        return Ok(false);
    }
    if quick::serves::<Key>(cx.isa, len) {
        quick::sort(cx, keys, &mut spare);
    } else {
        keys.chunks_exact_mut(len).for_each(|row| radix::sort(cx, row, &mut spare, &|_, _, _| ()));
    }
    cx.threads.for_each_chunk(cast_slice_mut::<u8, T>(result), chunk_len(cx), |chunk, values| {
        cx.isa.vectorize(
            #[inline(always)]
            || {
                let decode = codec.decoder();
                if is_in_place {
                    return values.iter_mut().for_each(|value| *value = decode(*value));
                }
                for (value, &key) in values.iter_mut().zip(&widened[chunk * chunk_len(cx)..]) {
                    *value = decode(T::truncate(key.into()));
                }
            },
        );
    });
    Ok(true)
}
