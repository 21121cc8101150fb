//! A stable sort by 32-bit keys.
//!
//! Long slices are partitioned by their top digit, which gives pieces that fit in cache and can go to
//! different threads. Those are sorted from the bottom digit up, and short ones by counting ranks.
//! Where there is a vector quicksort, pieces of moderate length go to that instead.

use std::mem::{swap, take};

use bytemuck::Pod;
use pjrt_cpu_kernels_base::{Context, Isa, SharedSlice, Threads};

use super::quick;

/// Wider digits take fewer passes, but their counts and the lines that they write to outgrow the cache.
const DIGIT_BITS: u32 = 11;
const BUCKETS: usize = 1 << DIGIT_BITS;
/// The longest slices that are sorted by ranks, whose work grows with the square of the length.
const RANK_LEN: usize = 96;
/// A slice that is sorted without partitioning counts its digits in 16 bits.
const MOST_UNPARTITIONED: usize = 32 << 10;

/// The longest slice that is sorted without partitioning. Two copies of it take half of the second-level cache.
fn cached_len(cx: Context<'_>) -> usize {
    (cx.target().caches.l2 / 4 / size_of::<u64>()).min(MOST_UNPARTITIONED)
}

pub(super) trait Item: Pod + Send + Sync {
    fn key(self) -> u32;
}

impl Item for u32 {
    #[inline(always)]
    fn key(self) -> u32 {
        self
    }
}

impl Item for u64 {
    #[inline(always)]
    fn key(self) -> u32 {
        (self >> 32) as u32
    }
}

/// Called on sorted pieces, with spare room as long. Items with equal keys are in the same piece.
type Finish<'a, T> = &'a (dyn Fn(Context<'_>, &mut [T], &mut [T]) + Sync);

/// Sorts `items`, using `spare` of the same length.
pub(super) fn sort<T: Item>(cx: Context<'_>, items: &mut [T], spare: &mut [T], finish: Finish<'_, T>) {
    sort_piece(cx, items, spare, false, finish);
}

/// Sorts `from`, leaving the result there or else in `to`.
fn sort_piece<'a, T: Item>(
    cx: Context<'_>,
    mut from: &'a mut [T],
    mut to: &'a mut [T],
    ends_in_to: bool,
    finish: Finish<'_, T>,
) {
    let passes = if try_sort_packed(cx.isa, from, to) {
        1
    } else if from.len() <= RANK_LEN {
        sort_by_rank(cx.isa, from, to);
        1
    } else {
        let keys = KeyRange::of(cx.isa, from);
        if keys.bits > 0 && from.len() > cached_len(cx) {
            let ends = partition(cx, keys, from, to);
            return sort_buckets(cx, &ends, to, from, !ends_in_to, finish);
        }
        sort_by_digits(keys, from, to)
    };
    if (passes % 2 == 1) != ends_in_to {
        if ends_in_to { to.copy_from_slice(from) } else { from.copy_from_slice(to) }
    }
    if ends_in_to {
        swap(&mut from, &mut to);
    }
    finish(cx, from, to);
}

/// Every key is `least` plus a number of at most `bits` bits.
#[derive(Clone, Copy)]
struct KeyRange {
    least: u32,
    bits: u32,
}

impl KeyRange {
    fn of<T: Item>(isa: Isa, items: &[T]) -> KeyRange {
        let (least, most) = isa.vectorize(
            #[inline(always)]
            || {
                let (mut least, mut most) = (u32::MAX, 0);
                for item in items {
                    (least, most) = (least.min(item.key()), most.max(item.key()));
                }
                (least, most)
            },
        );
        KeyRange { least, bits: u32::BITS - (most - least).leading_zeros() }
    }
}

/// Sorts items with indices into `to`, as 32-bit words that hold the top of a key and a position.
fn try_sort_packed<T: Item>(isa: Isa, from: &[T], to: &mut [T]) -> bool {
    let len = from.len();
    if size_of::<T>() != 8 || !quick::serves::<u32>(isa, len) || !(17..=4096).contains(&len) {
        return false;
    }
    let (keys, position_bits) = (KeyRange::of(isa, from), len.next_power_of_two().ilog2());
    if keys.bits <= 8 && len > RANK_LEN {
        return false;
    }
    let dropped = (keys.bits + position_bits).saturating_sub(u32::BITS);
    let top = move |key: u32| (key - keys.least) >> dropped;
    let (from, words) = (bytemuck::cast_slice::<T, u64>(from), bytemuck::cast_slice_mut::<T, u32>(to));
    let (spare, packed) = words.split_at_mut(len);
    isa.vectorize(
        #[inline(always)]
        || {
            let (top, position_bits) = ({ top }, { position_bits });
            for (position, (word, item)) in packed.iter_mut().zip(from).enumerate() {
                *word = top(item.key()) << position_bits | position as u32;
            }
        },
    );
    quick::sort(Context { isa, threads: Threads::single() }, packed, spare);
    // An item overwrites only words that have been read.
    for index in 0..len {
        let item = from[(words[len + index] & ((1 << position_bits) - 1)) as usize];
        words[2 * index..][..2].copy_from_slice(&bytemuck::cast::<u64, [u32; 2]>(item));
    }
    if dropped > 0 {
        sort_runs(bytemuck::cast_slice_mut(to), |item| top(item.key()));
    }
    true
}

/// Finishes items that are in the order of `top`. Their indices ascend among equal keys, so whole items can be compared.
fn sort_runs(items: &mut [u64], top: impl Fn(u64) -> u32) {
    // One branch-free bubble pass mends the runs of two, which are nearly all.
    let mut held = items[0];
    for index in 1..items.len() {
        (items[index - 1], held) = (held.min(items[index]), held.max(items[index]));
    }
    items[items.len() - 1] = held;
    let mut done = 0;
    while let Some(offset) = items[done..].windows(2).position(|pair| pair[0] > pair[1]) {
        let (at, run) = (done + offset, top(items[done + offset]));
        let start = items[..at].iter().rposition(|&item| top(item) != run).map_or(0, |before| before + 1);
        done = items[at..].iter().position(|&item| top(item) != run).map_or(items.len(), |len| at + len);
        items[start..done].sort_unstable();
    }
}

fn sort_by_rank<T: Item>(isa: Isa, from: &[T], to: &mut [T]) {
    const LANES: usize = 8;
    match *from {
        [only] => return to[0] = only,
        [a, b] => return to.copy_from_slice(&if b.key() < a.key() { [b, a] } else { [a, b] }),
        _ => {}
    }
    isa.vectorize(
        #[inline(always)]
        || {
            // Vector comparisons are signed.
            let mut keys = [0; RANK_LEN];
            keys.iter_mut().zip(from).for_each(|(key, item)| *key = item.key() as i32 ^ i32::MIN);
            for (chunk, (items, own)) in from.chunks(LANES).zip(keys.as_chunks::<LANES>().0).enumerate() {
                let first = (chunk * LANES) as i32;
                let mut ranks = [0i32; LANES];
                for (index, &other) in (-first..).zip(&keys[..from.len()]) {
                    for lane in 0..LANES {
                        let wins_tie = (other == own[lane]) & (index < lane as i32);
                        ranks[lane] += i32::from((other < own[lane]) | wins_tie);
                    }
                }
                items.iter().zip(ranks).for_each(|(&item, rank)| to[rank as usize] = item);
            }
        },
    );
}

/// Returns the number of passes, each of which moves the items from one slice to the other.
fn sort_by_digits<T: Item>(keys: KeyRange, from: &mut [T], to: &mut [T]) -> u32 {
    let is_long = from.len() >= BUCKETS / 2;
    let passes = keys.bits.div_ceil(if is_long { DIGIT_BITS } else { 8 });
    match (passes, is_long) {
        (0, _) => {}
        (1, true) => run_passes::<T, 1, BUCKETS>(keys, from, to),
        (2, true) => run_passes::<T, 2, BUCKETS>(keys, from, to),
        (_, true) => run_passes::<T, 3, BUCKETS>(keys, from, to),
        (1, false) => run_passes::<T, 1, 256>(keys, from, to),
        (2, false) => run_passes::<T, 2, 256>(keys, from, to),
        (3, false) => run_passes::<T, 3, 256>(keys, from, to),
        (_, false) => run_passes::<T, 4, 256>(keys, from, to),
    }
    passes
}

#[inline(never)]
fn run_passes<'a, T: Item, const PASSES: usize, const RADIX: usize>(
    keys: KeyRange,
    mut from: &'a mut [T],
    mut to: &'a mut [T],
) {
    const { assert!(MOST_UNPARTITIONED <= u16::MAX as usize) };
    let digit = |item: T, pass: usize| ((item.key() - keys.least) >> (pass as u32 * RADIX.ilog2())) as usize % RADIX;
    let mut starts = [[0u16; RADIX]; PASSES];
    for &item in &*from {
        for (pass, counts) in starts.iter_mut().enumerate() {
            counts[digit(item, pass)] += 1;
        }
    }
    for (pass, starts) in starts.iter_mut().enumerate() {
        counts_to_starts(starts);
        for &item in &*from {
            let start = &mut starts[digit(item, pass)];
            to[usize::from(*start)] = item;
            *start += 1;
        }
        swap(&mut from, &mut to);
    }
}

/// Replaces each count by the sum of those before it, four at a time. The total must fit in 16 bits.
fn counts_to_starts(counts: &mut [u16]) {
    const ONES: u64 = 0x0001_0001_0001_0001;
    let mut total = 0;
    for four in counts.as_chunks_mut::<4>().0 {
        let packed = four.iter().rev().fold(0, |packed, &count| packed << 16 | u64::from(count));
        let sums = packed.wrapping_mul(ONES);
        let starts = (sums << 16) + total;
        *four = [0, 16, 32, 48].map(|shift| (starts >> shift) as u16);
        total += (sums >> 48) * ONES;
    }
}

/// Moves the items to `to` in the order of their top digit, and returns where each digit's items end.
fn partition<T: Item>(cx: Context<'_>, keys: KeyRange, from: &[T], to: &mut [T]) -> [u32; BUCKETS] {
    let shift = keys.bits.saturating_sub(DIGIT_BITS);
    let digit = move |item: T| ((item.key() - keys.least) >> shift) as usize % BUCKETS;
    let parts: Vec<&[T]> = from.chunks(from.len().div_ceil(cx.threads.count()).max(cached_len(cx) / 2)).collect();
    let mut starts = vec![[0u32; BUCKETS]; parts.len()];
    cx.threads.for_each_chunk(&mut starts, 1, |part, counts| {
        let (counts, digit) = (&mut counts[0], digit);
        parts[part].iter().for_each(|&item| counts[digit(item)] += 1);
    });
    let mut total = 0;
    let ends = std::array::from_fn(|bucket| {
        for counts in &mut starts {
            total += std::mem::replace(&mut counts[bucket], total);
        }
        total
    });
    let to = SharedSlice::new(&mut to[..from.len()]);
    cx.threads.run(parts.len(), &|part, _| {
        let (mut starts, digit, to) = (starts[part], digit, to.as_mut_ptr());
        for &item in parts[part] {
            let start = &mut starts[digit(item)];
            // SAFETY: the counts give each item a place of its own below `from.len()`.
            unsafe { to.add(*start as usize).write(item) };
            *start += 1;
        }
    });
    ends
}

fn sort_buckets<T: Item>(
    cx: Context<'_>,
    ends: &[u32],
    mut from: &mut [T],
    mut to: &mut [T],
    ends_in_to: bool,
    finish: Finish<'_, T>,
) {
    let needs_all_threads = cached_len(cx).max(from.len() / (2 * cx.threads.count()));
    let (mut buckets, mut start) = (Vec::new(), 0);
    for &end in ends {
        let len = (end - std::mem::replace(&mut start, end)) as usize;
        let (bucket, room);
        (bucket, from) = take(&mut from).split_at_mut(len);
        (room, to) = take(&mut to).split_at_mut(len);
        if len > needs_all_threads {
            sort_piece(cx, bucket, room, ends_in_to, finish);
        } else if len > 0 {
            buckets.push((bucket, room));
        }
    }
    cx.threads.for_each_chunk(&mut buckets, 1, |_, bucket| {
        let (from, to) = &mut bucket[0];
        sort_piece(cx.serial(), from, to, ends_in_to, finish);
    });
}
