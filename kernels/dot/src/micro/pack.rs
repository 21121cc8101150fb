//! Copies blocks of the operands into the order in which the matrix microkernel reads them.

use std::marker::PhantomData;

use super::tile::{Rows, TILE_ROWS};
use crate::axes::are_consecutive;
use crate::simd::{Arithmetic, Register, RegisterOf, Routine, Source};

/// Source rows that are copied side by side: few enough for the hardware to prefetch them all.
const STREAMS: usize = 8;

/// A block of the right operand. It becomes panels of `TILE_VECTORS` registers for each step.
pub struct Pack {
    pub from: *const u8,
    pub depth: *const [isize],
    /// The offset of each column. [`PackRowsKernel`] takes them to be consecutive.
    pub columns: *const [isize],
    pub column_count: usize,
    pub to: *mut u8,
    pub panel_step: usize,
}

impl Pack {
    /// Where the register that starts at `column` goes for step 0, and the bytes between steps.
    #[inline(always)]
    fn destination<M: Arithmetic>(&self, column: usize) -> (*mut u8, usize) {
        let width = M::TILE_VECTORS * M::Register::LANES;
        let offset = column / width * self.panel_step + column % width * M::Register::WORD;
        (self.to.wrapping_add(offset), width * M::Register::WORD)
    }
}

/// Packs a block whose columns are consecutive, widening its elements.
pub struct PackRowsKernel<S>(PhantomData<S>);

impl<S: Source> Routine for PackRowsKernel<S> {
    type Args = Pack;

    #[inline(always)]
    unsafe fn run(pack: &Pack) {
        let (lanes, vectors) = (RegisterOf::<S>::LANES, S::Math::TILE_VECTORS);
        // SAFETY: the caller promises that the block and its panels are in bounds.
        unsafe {
            for (group, offsets) in (*pack.depth).chunks(STREAMS).enumerate() {
                let mut column = 0;
                while column < pack.column_count {
                    let (to, step) = pack.destination::<S::Math>(column);
                    let whole_panel = pack.column_count - column >= vectors * lanes;
                    for (index, &offset) in offsets.iter().enumerate() {
                        let from = pack.from.wrapping_offset(offset).add(column * S::SIZE);
                        let to = to.add((group * STREAMS + index) * step);
                        if whole_panel {
                            for vector in 0..vectors {
                                S::load(from.add(vector * S::BYTES)).store(to.add(vector * RegisterOf::<S>::BYTES));
                            }
                        } else {
                            S::load_first(from, lanes.min(pack.column_count - column)).store(to);
                        }
                    }
                    column += if whole_panel { vectors * lanes } else { lanes };
                }
            }
        }
    }
}

/// Packs a block of words with any offsets, one register of columns at a time.
pub struct PackAnyKernel<M>(PhantomData<M>);

impl<M: Arithmetic> Routine for PackAnyKernel<M> {
    type Args = Pack;

    #[inline(always)]
    unsafe fn run(pack: &Pack) {
        // SAFETY: the caller promises that the block and its panels are in bounds.
        unsafe {
            for (index, columns) in (*pack.columns).chunks(M::Register::LANES).enumerate() {
                let (to, step) = pack.destination::<M>(index * M::Register::LANES);
                if are_consecutive(columns, M::Register::WORD) {
                    for (row, &offset) in (*pack.depth).iter().enumerate() {
                        let from = pack.from.wrapping_offset(offset + columns[0]);
                        M::Register::load_first(from, columns.len()).store(to.add(row * step));
                    }
                } else {
                    Self::gather(pack, columns, to, step);
                }
            }
        }
    }
}

impl<M: Arithmetic> PackAnyKernel<M> {
    #[inline(always)]
    unsafe fn gather(pack: &Pack, columns: &[isize], mut to: *mut u8, step: usize) {
        // Spare lanes repeat a real column.
        let mut lanes = [columns[0]; 16];
        lanes[..columns.len()].copy_from_slice(columns);
        let (lanes, word) = (&lanes[..M::Register::LANES], M::Register::WORD);
        // SAFETY: the caller promises that the columns and their panel are in bounds.
        unsafe {
            let mut depth = &*pack.depth;
            while let Some(&offset) = depth.first() {
                let from = pack.from.wrapping_offset(offset);
                let steps = if depth.first_chunk::<4>().is_some_and(|next| are_consecutive(next, word)) {
                    for (index, row) in M::Register::load_transposed(from, lanes).iter().enumerate() {
                        row.store(to.add(index * step));
                    }
                    4
                } else {
                    for (lane, &column) in lanes.iter().enumerate() {
                        to.add(lane * word).copy_from_nonoverlapping(from.wrapping_offset(column), word);
                    }
                    1
                };
                (depth, to) = (&depth[steps..], to.wrapping_add(steps * step));
            }
        }
    }
}

/// Copies the left rows of each tile into `TILE_ROWS` words for each step, and points the tile there.
///
/// # Safety
/// The rows must be in bounds at every offset, and `to` must have room for all the tiles.
pub unsafe fn pack_tiles<Word: Copy>(tiles: &mut [Rows], depth: &[isize], to: *mut u8) {
    let to = to.cast::<[Word; TILE_ROWS]>();
    for (group, offsets) in depth.chunks(2 * STREAMS).enumerate() {
        for (index, tile) in tiles.iter().enumerate() {
            let consecutive = are_consecutive(&tile.lhs.map(|row| row.addr() as isize), size_of::<Word>());
            for (step, &offset) in offsets.iter().enumerate() {
                // SAFETY: the caller's promise.
                unsafe {
                    to.add(index * depth.len() + group * 2 * STREAMS + step).write(if consecutive {
                        tile.lhs[0].wrapping_offset(offset).cast::<[Word; TILE_ROWS]>().read()
                    } else {
                        tile.lhs.map(|row| row.wrapping_offset(offset).cast::<Word>().read())
                    });
                }
            }
        }
    }
    for (index, tile) in tiles.iter_mut().enumerate() {
        let packed = to.wrapping_add(index * depth.len()).cast::<Word>().cast_const();
        tile.lhs = std::array::from_fn(|row| packed.wrapping_add(row).cast());
    }
}
