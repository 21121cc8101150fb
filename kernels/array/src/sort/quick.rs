//! A vector quicksort of unsigned keys.
//!
//! Each partition moves a piece from one buffer to the same place in the other. Equal keys are
//! alike, so the sort need not be stable.

use std::marker::PhantomData;

use bytemuck::{Pod, cast_slice_mut};
use pjrt_cpu_kernels_base::{Context, Isa, Threads};

use super::narrow::NarrowWords;
use super::network;
use super::vector::KeyVectors;
#[cfg(target_arch = "x86_64")]
use super::wide::{Avx2Words, Avx512Pairs, Avx512Words};

/// Beyond this, four lanes are slower than a radix sort.
const LONGEST_NARROW_ROW: usize = 512;

/// Whether [`sort`] takes rows of so many keys of this type.
pub(super) fn serves<Key>(isa: Isa, len: usize) -> bool {
    match isa.or_narrower() {
        Isa::Avx512 => true,
        Isa::Avx2 => size_of::<Key>() == 4,
        Isa::Portable => size_of::<Key>() == 4 && len <= LONGEST_NARROW_ROW && NarrowWords::is_available(),
    }
}

/// Sorts each row of `keys`, which are `u32` or `u64`. `spare` is one row.
pub(super) fn sort<Key: Pod>(cx: Context<'_>, keys: &mut [Key], spare: &mut [Key]) {
    assert!(serves::<Key>(cx.isa, spare.len()));
    // SAFETY: the CPU has the instructions.
    unsafe {
        match (size_of::<Key>(), cx.isa.or_narrower()) {
            #[cfg(target_arch = "x86_64")]
            (8, _) => sort_rows::<Avx512Pairs>(cx.threads, cast_slice_mut(keys), cast_slice_mut(spare)),
            #[cfg(target_arch = "x86_64")]
            (_, Isa::Avx512) => sort_rows::<Avx512Words>(cx.threads, cast_slice_mut(keys), cast_slice_mut(spare)),
            #[cfg(target_arch = "x86_64")]
            (_, Isa::Avx2) => sort_rows::<Avx2Words>(cx.threads, cast_slice_mut(keys), cast_slice_mut(spare)),
            _ => sort_rows::<NarrowWords>(cx.threads, cast_slice_mut(keys), cast_slice_mut(spare)),
        }
    }
}

/// Requires that the CPU has the instructions.
unsafe fn sort_rows<L: KeyVectors>(threads: &Threads, rows: &mut [L::Key], spare: &mut [L::Key]) {
    // A piece of this length, at some four cycles a key, is not split for the sake of other threads.
    let least_task_len = threads.target().task_items(4);
    let task_len = least_task_len.max(spare.len() / (4 * threads.count()));
    for keys in rows.chunks_exact_mut(spare.len()) {
        let whole =
            Piece::<L> { budget: 2 * keys.len().ilog2(), keys, room: spare, has_moved: false, cpu: PhantomData };
        if threads.count() == 1 || whole.keys.len() <= 4 * least_task_len {
            whole.sort();
            continue;
        }
        let mut pieces = vec![[Some(whole), None]];
        while !pieces.is_empty() {
            threads.for_each_chunk(&mut pieces, 1, |_, slot| match slot[0][0].take() {
                Some(piece) if piece.keys.len() > task_len => slot[0] = piece.split().map(Some),
                piece => piece.into_iter().for_each(Piece::sort),
            });
            pieces = pieces.into_iter().flatten().flatten().map(|piece| [Some(piece), None]).collect();
        }
    }
}

/// Keys to sort, and as much room in the other buffer. It exists only if the CPU has the instructions.
struct Piece<'a, L: KeyVectors> {
    keys: &'a mut [L::Key],
    room: &'a mut [L::Key],
    /// Whether the result belongs in `room`.
    has_moved: bool,
    /// The partitions left before the pivots count as bad.
    budget: u32,
    cpu: PhantomData<fn(L)>,
}

impl<'a, L: KeyVectors> Piece<'a, L> {
    fn sort(mut self) {
        while self.keys.len() > L::ROWS * L::LEN {
            let [low, high] = self.split();
            low.sort();
            self = high;
        }
        let from = self.keys.as_mut_ptr();
        // SAFETY: the keys are few enough, and the room is as long.
        unsafe {
            network::sort::<L>(from, if self.has_moved { self.room.as_mut_ptr() } else { from }, self.keys.len())
        };
    }

    /// Returns the pieces that are still to sort.
    #[inline]
    fn split(self) -> [Piece<'a, L>; 2] {
        let (pivot, Piece { keys, room, has_moved, budget, cpu }) = (self.pivot(), self);
        // SAFETY: the piece shows that the CPU has the instructions.
        let mut partition = |keys: &[L::Key], pivot| unsafe { partition::<L>(keys, room, pivot) };
        let (middle, end) = if budget == 0 {
            keys.sort_unstable();
            room.copy_from_slice(keys);
            (0, 0)
        } else if let Some(middle) = Some(partition(keys, pivot)).filter(|&middle| middle < keys.len()) {
            (middle, keys.len())
        } else {
            // The pivot is the largest key, and its copies are done.
            let below = pivot.into().checked_sub(1).and_then(|below| below.try_into().ok());
            let middle = below.map_or(0, |below| partition(keys, below));
            keys[middle..].fill(pivot);
            (middle, middle)
        };
        let ((low, high), (low_room, high_room)) = (room[..end].split_at_mut(middle), keys[..end].split_at_mut(middle));
        let piece = |keys, room| Piece { keys, room, has_moved: !has_moved, budget: budget.saturating_sub(1), cpu };
        [piece(low, low_room), piece(high, high_room)]
    }

    /// A key near the median.
    #[inline]
    fn pivot(&self) -> L::Key {
        let keys = &*self.keys;
        if keys.len() >= 2048 {
            let mut samples: [L::Key; 63] = std::array::from_fn(|index| keys[index * ((keys.len() / 64 - 1) | 1)]);
            let start = samples.as_mut_ptr();
            // SAFETY: the samples are few enough.
            unsafe { network::sort::<L>(start, start, 63) };
            return samples[31];
        }
        let median = |a: L::Key, b: L::Key, c: L::Key| a.min(b).max(a.max(b).min(c));
        let step = keys.len() / 9;
        let third = |first: usize| median(keys[first * step], keys[(first + 3) * step], keys[(first + 6) * step]);
        median(third(0), third(1), third(2))
    }
}

/// Moves the keys up to `pivot` to the start of `dest` and the others to its end. Returns where they meet.
///
/// Requires that the CPU has the instructions.
#[inline(always)]
unsafe fn partition<L: KeyVectors>(keys: &[L::Key], dest: &mut [L::Key], pivot: L::Key) -> usize {
    let (dest, (vectors, rest)) = (&mut dest[..keys.len()], keys.split_at(keys.len() - keys.len() % L::LEN));
    // SAFETY: the gap between the two ends is as long as the keys that are left, so it holds whole vectors.
    unsafe {
        L::enabled(
            #[inline(always)]
            move || {
                let (mut low, mut high) = (0, dest.len());
                for &key in rest {
                    (dest[low], dest[high - 1]) = (key, key);
                    low += usize::from(key <= pivot);
                    high -= usize::from(key > pivot);
                }
                let dest = dest.as_mut_ptr();
                for vector in vectors.chunks_exact(L::LEN) {
                    let vector = vector.as_ptr().cast::<L::Vector>().read_unaligned();
                    let above = L::partition(vector, pivot, dest.add(low), dest.add(high));
                    (low, high) = (low + L::LEN - above, high - above);
                }
                low
            },
        )
    }
}
