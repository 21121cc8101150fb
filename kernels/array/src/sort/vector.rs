//! The vector operations that sorts are written in.

use bytemuck::Pod;

/// Vectors of `LEN` unsigned keys. Every function requires that the CPU has the instructions.
///
/// Lane numbers are constants once a caller is inlined, so the compiler picks the best shuffle for each.
pub(super) trait KeyVectors {
    type Key: Pod + Ord + Send + Sync + Into<u64> + TryFrom<u64>;
    type Vector: Pod;
    const LEN: usize;
    /// The most vectors that the network sorts.
    const ROWS: usize = 16;

    /// Runs `work`, which must be `#[inline(always)]`, in a function that has the instructions.
    unsafe fn enabled<R>(work: impl FnOnce() -> R) -> R;
    /// Loads `count` keys, at most `LEN`. The other lanes hold the largest key.
    unsafe fn load_first(from: *const Self::Key, count: usize) -> Self::Vector;
    unsafe fn store_first(keys: Self::Vector, to: *mut Self::Key, count: usize);
    unsafe fn min_max(a: Self::Vector, b: Self::Vector) -> [Self::Vector; 2];
    /// Lane `i` gets lane `i ^ flip`.
    unsafe fn exchange(keys: Self::Vector, flip: usize) -> Self::Vector;
    /// The lanes whose number has `bit` come from `b`, and the others from `a`.
    unsafe fn blend(a: Self::Vector, b: Self::Vector, bit: usize) -> Self::Vector;
    /// The lanes of `a` and `b` in turn.
    unsafe fn interleave(a: Self::Vector, b: Self::Vector) -> [Self::Vector; 2];
    /// Writes the keys up to `pivot` from `low` on and the others before `high`, and returns how many those are.
    /// It may spoil the rest of the gap between the two, which must have room for one vector or for two or more.
    unsafe fn partition(keys: Self::Vector, pivot: Self::Key, low: *mut Self::Key, high: *mut Self::Key) -> usize;
}

/// The order of `N` lanes that puts those of a mask last.
pub(super) const fn partition_order<const N: usize>(mask: usize) -> [u8; N] {
    let (mut order, mut lane) = ([0; N], 0);
    while lane < N {
        let right_before = (mask & ((1 << lane) - 1)).count_ones() as usize;
        order[if mask >> lane & 1 == 1 { N - 1 - right_before } else { lane - right_before }] = lane as u8;
        lane += 1;
    }
    order
}
