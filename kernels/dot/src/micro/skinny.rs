//! The microkernel for a few rows times a large matrix.
//!
//! It is the matrix microkernel turned over: five steps of the right operand wait in registers while the sums
//! pass by. So the matrix is read once, in the order of memory, and needs no packing.

use std::marker::PhantomData;

use super::lookahead::Sweep;
use super::{load_row, store_row};
use crate::simd::{Arithmetic, Native, Register, RegisterOf, Routine, Source};

/// One more would leave the compiler no register to spare, and it would shuffle them all.
pub const SKINNY_STEPS: usize = 5;

pub struct Skinny {
    /// For each row, a word for each of `SKINNY_STEPS`. Those of missing steps are zero.
    pub weights: *const u8,
    pub rows: usize,
    pub matrix: *const u8,
    /// The offset of each step, of which there are at most `SKINNY_STEPS`.
    pub steps: *const [isize],
    /// As for [`Source::load_step`].
    pub second_row: isize,
    pub sweep: Sweep,
    pub columns: usize,
    /// For each panel of `TILE_VECTORS` registers, that many registers for each row.
    pub sums: *mut u8,
}

pub struct SkinnyKernel<S, const N: usize>(PhantomData<S>);

impl<S: Source, const N: usize> Routine for SkinnyKernel<S, N> {
    type Args = Skinny;

    #[inline(always)]
    unsafe fn run(args: &Skinny) {
        let (lanes, mut done, mut sums) = (RegisterOf::<S>::LANES, 0, args.sums);
        // SAFETY: the panels stay within `columns`, and the caller promises the rest.
        unsafe {
            if let Some(&steps) = (*args.steps).first_chunk::<SKINNY_STEPS>() {
                while args.columns - done >= N * lanes {
                    let mut right = [[RegisterOf::<S>::zero(); N]; SKINNY_STEPS];
                    for (step, row) in right.iter_mut().enumerate() {
                        let from = args.matrix.wrapping_offset(steps[step]).add(done * S::SIZE);
                        for (index, value) in row.iter_mut().enumerate() {
                            *value = S::load_step(from.add(index * S::BYTES), args.second_row, None);
                        }
                        args.sweep.fetch(from, done * S::SIZE, N * S::BYTES);
                        if S::PAIRS_ROWS {
                            args.sweep.fetch(from.wrapping_offset(args.second_row), done * S::SIZE, N * S::BYTES);
                        }
                    }
                    sums = Self::add_panel(args, right, sums);
                    done += N * lanes;
                }
            }
            while done < args.columns {
                sums = Self::add_panel(args, Self::load_edge(args, done), sums);
                done += N * lanes;
            }
        }
    }
}

impl<S: Source, const N: usize> SkinnyKernel<S, N> {
    /// A panel that lacks some steps or columns, with zeros in their place.
    #[inline(always)]
    unsafe fn load_edge(args: &Skinny, first_column: usize) -> [[RegisterOf<S>; N]; SKINNY_STEPS] {
        let lanes = RegisterOf::<S>::LANES;
        // SAFETY: only the steps and columns that exist are read.
        unsafe {
            let mut right = [[RegisterOf::<S>::zero(); N]; SKINNY_STEPS];
            for (row, &offset) in right.iter_mut().zip(&*args.steps) {
                for (value, column) in row.iter_mut().zip((first_column..args.columns).step_by(lanes)) {
                    let from = args.matrix.wrapping_offset(offset).add(column * S::SIZE);
                    *value = S::load_step(from, args.second_row, Some(lanes.min(args.columns - column)));
                }
            }
            right
        }
    }

    /// Adds a panel's products to its sums, and returns where those of the next panel are.
    #[inline(always)]
    unsafe fn add_panel(args: &Skinny, right: [[RegisterOf<S>; N]; SKINNY_STEPS], mut at: *mut u8) -> *mut u8 {
        let word = RegisterOf::<S>::WORD;
        for row in 0..args.rows {
            // SAFETY: the caller promises that the weights and the sums are in bounds.
            unsafe {
                let mut sums = load_row::<Native<S::Math>, N, false>(at, 0);
                for (step, right) in right.iter().enumerate() {
                    let left = RegisterOf::<S>::splat(args.weights.add((row * SKINNY_STEPS + step) * word));
                    for (index, sum) in sums.iter_mut().enumerate() {
                        *sum = S::Math::add_product(*sum, left, right[index]);
                    }
                }
                store_row::<S::Math, N, false>(sums, at, 0, false);
                at = at.add(N * RegisterOf::<S>::BYTES);
            }
        }
        at
    }
}

/// Moves the sums of one row from the panels of [`Skinny`] to the result, and leaves zeros behind.
pub struct Drain {
    pub sums: *mut u8,
    pub panel_step: usize,
    pub columns: usize,
    pub out: *mut u8,
    pub accumulate: bool,
}

pub struct DrainKernel<M>(PhantomData<M>);

impl<M: Arithmetic> Routine for DrainKernel<M> {
    type Args = Drain;

    #[inline(always)]
    unsafe fn run(args: &Drain) {
        let (lanes, bytes) = (M::Register::LANES, M::Register::BYTES);
        for vector in 0..args.columns.div_ceil(lanes) {
            // SAFETY: the caller promises that the row is in bounds on both sides.
            unsafe {
                let from = args.sums.add(vector / M::TILE_VECTORS * args.panel_step + vector % M::TILE_VECTORS * bytes);
                let (to, count) = (args.out.add(vector * bytes), lanes.min(args.columns - vector * lanes));
                store_row::<M, 1, true>([M::Register::load(from)], to, count, args.accumulate);
                M::Register::zero().store(from);
            }
        }
    }
}
