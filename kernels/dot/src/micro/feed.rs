//! How the matrix microkernel gets each step of the right operand.

use std::marker::PhantomData;

use super::{CACHE_LINE, load_row};
use crate::simd::{Arithmetic, Native, Register, RegisterOf, Source, prefetch};

/// Where a panel goes on.
#[derive(Clone, Copy)]
pub struct Cursor {
    pub from: *const u8,
    /// The bytes between steps there.
    pub step: isize,
    /// As for [`Source::load_step`].
    pub second_row: isize,
    /// Where [`Packing`] leaves the step.
    pub to: *mut u8,
    /// The lanes in use in a partial panel's last register.
    pub last_lanes: usize,
}

pub trait Feed<M: Arithmetic> {
    /// The words between the steps of a left row, if that is known.
    const LHS_STEP: Option<usize> = None;

    /// The next step, which must be in bounds.
    unsafe fn next<const N: usize, const PARTIAL: bool>(cursor: &mut Cursor) -> [M::Register; N];
}

/// Reads words, packed or where they lie.
pub struct Words;

impl<M: Arithmetic> Feed<M> for Words {
    #[inline(always)]
    unsafe fn next<const N: usize, const PARTIAL: bool>(cursor: &mut Cursor) -> [M::Register; N] {
        const PREFETCH_STEPS: isize = 8;
        let from = cursor.from;
        for line in 0..N * M::Register::BYTES / CACHE_LINE {
            prefetch(from.wrapping_offset(PREFETCH_STEPS * cursor.step).wrapping_add(line * CACHE_LINE));
        }
        cursor.from = from.wrapping_offset(cursor.step);
        // SAFETY: the caller's promise.
        unsafe { load_row::<Native<M>, N, PARTIAL>(from, cursor.last_lanes) }
    }
}

/// Reads a packed panel, beside left rows whose steps are `LHS_STEP` words apart.
///
/// Known distances save a tenth of the instructions, which shows when another thread shares the core.
pub struct Regular<const LHS_STEP: usize>;

impl<M: Arithmetic, const LHS_STEP: usize> Feed<M> for Regular<LHS_STEP> {
    const LHS_STEP: Option<usize> = Some(LHS_STEP);

    #[inline(always)]
    unsafe fn next<const N: usize, const PARTIAL: bool>(cursor: &mut Cursor) -> [M::Register; N] {
        cursor.step = (N * M::Register::BYTES) as isize;
        // SAFETY: the caller's promise.
        unsafe { <Words as Feed<M>>::next::<N, PARTIAL>(cursor) }
    }
}

/// Reads a whole panel where it lies, and leaves it packed for the tiles that follow.
pub struct Packing<S>(PhantomData<S>);

impl<S: Source> Feed<S::Math> for Packing<S> {
    #[inline(always)]
    unsafe fn next<const N: usize, const PARTIAL: bool>(cursor: &mut Cursor) -> [RegisterOf<S>; N] {
        /// Rows a page apart share a cache set, so only a few can wait there.
        const PREFETCH_STEPS: isize = 5;
        const { assert!(!PARTIAL) };
        let ahead = cursor.from.wrapping_offset(PREFETCH_STEPS * cursor.step);
        for line in (0..N * S::BYTES).step_by(CACHE_LINE) {
            prefetch(ahead.wrapping_add(line));
            if S::PAIRS_ROWS {
                prefetch(ahead.wrapping_offset(cursor.second_row).wrapping_add(line));
            }
        }
        let Cursor { from, to, .. } = *cursor;
        (cursor.from, cursor.to) = (from.wrapping_offset(cursor.step), to.wrapping_add(N * RegisterOf::<S>::BYTES));
        // SAFETY: the caller promises that the step is in bounds on both sides.
        unsafe {
            let mut row = [RegisterOf::<S>::zero(); N];
            for (index, value) in row.iter_mut().enumerate() {
                *value = S::load_step(from.add(index * S::BYTES), cursor.second_row, None);
                value.store(to.add(index * RegisterOf::<S>::BYTES));
            }
            row
        }
    }
}
