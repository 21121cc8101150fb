//! A quicksort of 32-bit keys in AVX2.
//!
//! Each partition moves a piece from one buffer to the same place in the other. Equal keys are
//! alike, so the sort need not be stable.

use std::arch::x86_64::*;

use bytemuck::{Zeroable, cast};
use pjrt_cpu_kernels_base::Threads;
use pulp::x86::V3;

use super::network;

/// A piece of this length is not split for the sake of other threads.
const TASK_LEN: usize = 8 << 10;

/// For each mask of the lanes that go right, the order of the lanes that puts those last.
static ORDERS: [[u8; 8]; 256] = {
    let mut orders = [[0; 8]; 256];
    let mut index = 0;
    while index < 256 * 8 {
        let (mask, lane) = (index / 8, index % 8);
        let right_before = (mask & ((1 << lane) - 1)) as u8;
        let place =
            if mask >> lane & 1 == 1 { 7 - right_before.count_ones() } else { lane as u32 - right_before.count_ones() };
        orders[mask][place as usize] = lane as u8;
        index += 1;
    }
    orders
};

/// Keys to sort, and as much room in the other buffer.
#[derive(Default)]
struct Piece<'a> {
    keys: &'a mut [u32],
    room: &'a mut [u32],
    /// Whether the result belongs in `room`.
    has_moved: bool,
    /// The partitions left before the pivots count as bad.
    budget: u32,
}

/// Sorts `keys`, using `spare` of the same length.
pub(super) fn sort(_: V3, threads: &Threads, keys: &mut [u32], spare: &mut [u32]) {
    let task_len = TASK_LEN.max(keys.len() / (4 * threads.count()));
    let whole = Piece { budget: 2 * keys.len().max(1).ilog2(), keys, room: spare, has_moved: false };
    if threads.count() == 1 || whole.keys.len() <= task_len {
        // SAFETY: the token shows that the CPU has the instructions.
        return unsafe { whole.sort() };
    }
    let mut pieces = vec![[whole, Piece::default()]];
    while !pieces.is_empty() {
        threads.for_each_chunk(&mut pieces, 1, |_, slot| {
            let piece = std::mem::take(&mut slot[0][0]);
            // SAFETY: as above.
            unsafe { if piece.keys.len() > task_len { slot[0] = piece.split() } else { piece.sort() } }
        });
        let halves = pieces.into_iter().flatten().filter(|piece| !piece.keys.is_empty());
        pieces = halves.map(|piece| [piece, Piece::default()]).collect();
    }
}

impl<'a> Piece<'a> {
    #[target_feature(enable = "avx2,popcnt")]
    fn sort(mut self) {
        while self.keys.len() > network::MAX_LEN {
            let [low, high] = self.split();
            low.sort();
            self = high;
        }
        if !self.keys.is_empty() {
            let mut buffer = Zeroable::zeroed();
            let sorted = network::sort(self.keys, &mut buffer);
            if self.has_moved { self.room } else { self.keys }.copy_from_slice(sorted);
        }
    }

    /// Returns the pieces that are still to sort.
    #[target_feature(enable = "avx2,popcnt")]
    #[inline]
    fn split(self) -> [Piece<'a>; 2] {
        let Piece { keys, room, has_moved, budget } = self;
        if budget == 0 {
            keys.sort_unstable();
            room.copy_from_slice(keys);
            return Default::default();
        }
        let pivot = pivot(keys);
        let mut middle = partition(keys, room, pivot);
        let mut end = keys.len();
        if middle == end {
            // The pivot is the largest key, and its copies are done.
            middle = pivot.checked_sub(1).map_or(0, |below| partition(keys, room, below));
            keys[middle..].fill(pivot);
            end = middle;
        }
        let ((low, high), (low_room, high_room)) = (room[..end].split_at_mut(middle), keys[..end].split_at_mut(middle));
        let piece = |keys, room| Piece { keys, room, has_moved: !has_moved, budget: budget - 1 };
        [piece(low, low_room), piece(high, high_room)]
    }
}

/// A key near the median.
#[target_feature(enable = "avx2")]
#[inline]
fn pivot(keys: &[u32]) -> u32 {
    if keys.len() >= 2048 {
        let samples: [u32; 63] = std::array::from_fn(|index| keys[index * ((keys.len() / 64 - 1) | 1)]);
        return network::sort(&samples, &mut Zeroable::zeroed())[31];
    }
    let median = |a: u32, b: u32, c: u32| a.min(b).max(a.max(b).min(c));
    let step = keys.len() / 9;
    let third = |first: usize| median(keys[first * step], keys[(first + 3) * step], keys[(first + 6) * step]);
    median(third(0), third(1), third(2))
}

/// Moves the keys up to `pivot` to the start of `dest` and the others to its end. Returns where they meet.
#[target_feature(enable = "avx2,popcnt")]
#[inline]
fn partition(keys: &[u32], dest: &mut [u32], pivot: u32) -> usize {
    let (dest, (vectors, rest)) = (&mut dest[..keys.len()], keys.as_chunks::<8>());
    // The gap between the two ends is as long as the keys that are left.
    let (mut low, mut high) = (0, keys.len());
    for &key in rest {
        (dest[low], dest[high - 1]) = (key, key);
        low += usize::from(key <= pivot);
        high -= usize::from(key > pivot);
    }
    let (dest, sign, pivot) =
        (dest.as_mut_ptr(), _mm256_set1_epi32(i32::MIN), _mm256_set1_epi32(pivot as i32 ^ i32::MIN));
    for &vector in vectors {
        let goes_right = _mm256_cmpgt_epi32(_mm256_xor_si256(cast(vector), sign), pivot);
        let mask = _mm256_movemask_ps(_mm256_castsi256_ps(goes_right)) as u8;
        let order = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(cast(ORDERS[usize::from(mask)])));
        let arranged = _mm256_permutevar8x32_epi32(cast(vector), order);
        // SAFETY: the gap holds at least this vector. If it holds no more, both stores are the same.
        unsafe {
            _mm256_storeu_si256(dest.add(low).cast(), arranged);
            _mm256_storeu_si256(dest.add(high - 8).cast(), arranged);
        }
        low += 8 - mask.count_ones() as usize;
        high -= mask.count_ones() as usize;
    }
    low
}
