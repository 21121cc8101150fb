//! Copies blocks of the operands into the order in which the matrix microkernel reads them.

use std::marker::PhantomData;

use super::CACHE_LINE;
use super::tile::{Rows, TILE_ROWS};
use crate::axes::{Axis, Offsets, Pointers, are_consecutive};
use crate::simd::{Arithmetic, Picks, Register, RegisterOf, Routine, Source, prefetch};

/// How many steps ahead a source row is prefetched. Rows are too short for the hardware to get going.
const PREFETCH_STEPS: usize = 4;

/// The tiles whose left rows are packed together.
pub const PACKED_TILES: usize = 8;

/// A block of the right operand. It becomes panels of `TILE_VECTORS` registers for each step.
pub struct Pack {
    pub from: *const u8,
    pub depth: *const [isize],
    /// As for [`Source::load_step`].
    pub second_row: isize,
    /// The offset of each column. [`PackRowsKernel`] takes them to be consecutive.
    pub columns: *const [isize],
    pub column_count: usize,
    pub to: *mut u8,
    pub panel_step: usize,
    /// The loop over blocks that are alike. Its `rhs` moves `from`, and its `out` moves `to`.
    pub repeat: Axis,
}

impl Pack {
    /// One panel of consecutive columns.
    pub fn rows(from: *const u8, depth: &[isize], second_row: isize, column_count: usize, to: *mut u8) -> Pack {
        Pack { from, depth, second_row, columns: &[], column_count, to, panel_step: 0, repeat: Axis::ONCE }
    }

    /// For each block, its `from`, and what corresponds to the first block's `to`.
    #[inline(always)]
    fn blocks(&self, to: *mut u8) -> impl Iterator<Item = (*const u8, *mut u8)> {
        let first = Pointers { lhs: self.from, rhs: self.from, out: to };
        (0..self.repeat.size).map(move |index| first + self.repeat.stride * index).map(|at| (at.rhs, at.out))
    }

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
        for (from, to) in pack.blocks(pack.to) {
            // SAFETY: the caller's promise.
            unsafe { Self::copy_block(pack, from, to) };
        }
    }
}

impl<S: Source> PackRowsKernel<S> {
    #[inline(always)]
    unsafe fn copy_block(pack: &Pack, from: *const u8, to: *mut u8) {
        let (lanes, vectors) = (RegisterOf::<S>::LANES, S::Math::TILE_VECTORS);
        let whole_columns = pack.column_count - pack.column_count % (vectors * lanes);
        // SAFETY: the caller promises that the block and its panels are in bounds.
        unsafe {
            let depth = &*pack.depth;
            for (step, &offset) in depth.iter().enumerate() {
                let ahead = depth.get(step + PREFETCH_STEPS).map_or(0, |later| later - offset);
                let mut from = from.wrapping_offset(offset);
                let mut to = to.add(step * vectors * RegisterOf::<S>::BYTES);
                for _ in 0..whole_columns / (vectors * lanes) {
                    for vector in 0..vectors {
                        if vector * S::BYTES % CACHE_LINE == 0 {
                            prefetch(from.wrapping_offset(ahead));
                            if S::PAIRS_ROWS {
                                prefetch(from.wrapping_offset(ahead + pack.second_row));
                            }
                        }
                        S::load_step(from, pack.second_row, None).store(to.add(vector * RegisterOf::<S>::BYTES));
                        from = from.add(S::BYTES);
                    }
                    to = to.wrapping_add(pack.panel_step);
                }
                for vector in 0..(pack.column_count - whole_columns).div_ceil(lanes) {
                    let count = lanes.min(pack.column_count - whole_columns - vector * lanes);
                    S::load_step(from.add(vector * S::BYTES), pack.second_row, Some(count))
                        .store(to.add(vector * RegisterOf::<S>::BYTES));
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
            let is_dense = are_consecutive(&*pack.depth, M::Register::WORD);
            // The columns for which a merging was last sought, and what was found.
            let (mut pattern, mut merging) = (&[][..], None);
            for (index, columns) in (*pack.columns).chunks(M::Register::LANES).enumerate() {
                let (to, step) = pack.destination::<M>(index * M::Register::LANES);
                if are_consecutive(columns, M::Register::WORD) {
                    for (from, to) in pack.blocks(to) {
                        for (row, &offset) in (*pack.depth).iter().enumerate() {
                            let from = from.wrapping_offset(offset + columns[0]);
                            M::Register::load_first(from, columns.len()).store(to.add(row * step));
                        }
                    }
                    continue;
                }
                if !are_spaced_alike(pattern, columns) {
                    (pattern, merging) = (columns, Merging::new::<M::Register>(columns));
                }
                match &merging {
                    Some(merging) => Self::merge(pack, merging, columns[0], to, step),
                    None => Self::gather(pack, is_dense, columns, to, step),
                }
            }
        }
    }
}

/// The most loads that are merged into one register.
const MOST_LOADS: usize = 5;

/// A few loads of a register that cover some columns, as they do the pixels under a strided or narrow image's tap.
struct Merging {
    /// Each with its distance from the first column.
    loads: [(isize, Picks); MOST_LOADS],
    count: usize,
}

impl Merging {
    #[inline(always)]
    fn new<R: Register>(columns: &[isize]) -> Option<Merging> {
        if columns.get(MOST_LOADS).is_some_and(|later| later.abs_diff(columns[0]) >= MOST_LOADS * R::BYTES) {
            return None;
        }
        let (mut loads, mut count) = ([(0, Picks { sources: [-1; 16], written: 0, read: 0 }); MOST_LOADS], 0);
        let quarters = R::WORD / 4;
        for (lane, column) in columns.iter().map(|column| column - columns[0]).enumerate() {
            if count == 0 || (column - loads[count - 1].0) as usize >= R::BYTES {
                if count == MOST_LOADS.min(R::LANES / 3) {
                    return None;
                }
                loads[count].0 = column;
                count += 1;
            }
            let (start, picks) = &mut loads[count - 1];
            for quarter in 0..quarters {
                let (source, dest) = ((column - *start) as usize / 4 + quarter, lane * quarters + quarter);
                picks.sources[dest] = source as i32;
                (picks.written, picks.read) = (picks.written | 1 << dest, picks.read | 1 << source);
            }
        }
        Some(Merging { loads, count })
    }
}

/// `b` must not be empty.
#[inline(always)]
fn are_spaced_alike(a: &[isize], b: &[isize]) -> bool {
    a.len() == b.len() && a.iter().zip(b).fold(true, |all, (this, that)| all & (this - that == a[0] - b[0]))
}

impl<M: Arithmetic> PackAnyKernel<M> {
    #[inline(always)]
    unsafe fn merge(pack: &Pack, merging: &Merging, first_column: isize, to: *mut u8, step: usize) {
        // SAFETY: the caller promises that the columns, and so all between them, and their panel are in bounds.
        unsafe {
            for (from, to) in pack.blocks(to) {
                for (row, &offset) in (*pack.depth).iter().enumerate() {
                    let mut merged = M::Register::zero();
                    for (start, picks) in &merging.loads[..merging.count] {
                        merged = merged.merge(from.wrapping_offset(offset + first_column + start), picks);
                    }
                    merged.store(to.add(row * step));
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn gather(pack: &Pack, is_dense: bool, columns: &[isize], to: *mut u8, step: usize) {
        // Spare lanes repeat a real column.
        let mut lanes = [0; 16];
        for (index, lane) in lanes.iter_mut().enumerate() {
            *lane = columns[index.min(columns.len() - 1)];
        }
        let side = M::Register::LANES.max(4);
        let (lanes, word) = (&lanes[..M::Register::LANES], M::Register::WORD);
        // SAFETY: the caller promises that the columns and their panel are in bounds.
        unsafe {
            let (depth, mut done) = (&*pack.depth, 0);
            let are_neighbours = |first: usize, count: usize| {
                depth.get(first..first + count).is_some_and(|steps| is_dense || are_consecutive(steps, word))
            };
            while done < depth.len() {
                // The last few steps overlap those before.
                let (first, steps) = match done.min(depth.len().saturating_sub(4)) {
                    _ if are_neighbours(done, side) => (done, side),
                    first if are_neighbours(first, 4) => (first, 4),
                    _ => (done, 1),
                };
                for (from, to) in pack.blocks(to.add(first * step)) {
                    let from = from.wrapping_offset(depth[first]);
                    if steps == side {
                        M::Register::transpose_square(from, lanes, to, step);
                    } else if steps == 4 {
                        for (index, row) in M::Register::load_transposed(from, lanes).iter().enumerate() {
                            row.store(to.add(index * step));
                        }
                    } else {
                        M::Register::zero().store(to);
                        for (lane, &column) in columns.iter().enumerate() {
                            to.add(lane * word).copy_from_nonoverlapping(from.wrapping_offset(column), word);
                        }
                    }
                }
                done = first + steps;
            }
        }
    }
}

/// Words whose index `across` is consecutive at `from`, and whose index `along` is consecutive at `to`.
pub struct Transposition {
    pub from: *const u8,
    pub to: *mut u8,
    /// The count and the step at `from`.
    pub along: (usize, isize),
    /// The count, which is four or more, and the step at `to`.
    pub across: (usize, isize),
}

pub struct TransposeKernel<M>(PhantomData<M>);

impl<M: Arithmetic> Routine for TransposeKernel<M> {
    type Args = Transposition;

    #[inline(always)]
    unsafe fn run(&Transposition { from, to, along: (len, from_step), across: (width, to_step) }: &Transposition) {
        let (lanes, word) = (M::Register::LANES, M::Register::WORD);
        for first in (0..len).step_by(lanes) {
            // Spare lanes repeat the last line, and the last four words overlap those before.
            let (count, mut lines) = (lanes.min(len - first), [0; 16]);
            for (lane, line) in lines.iter_mut().enumerate() {
                *line = (first + lane).min(len - 1) as isize * from_step;
            }
            for start in (0..width).step_by(4).map(|start| start.min(width - 4)) {
                // SAFETY: the caller promises that the words are in bounds on both sides.
                unsafe {
                    for (index, row) in M::Register::load_transposed(from.add(start * word), &lines).iter().enumerate()
                    {
                        row.store_first(to.offset((start + index) as isize * to_step).add(first * word), count);
                    }
                }
            }
        }
    }
}

/// Copies the rows of each left tile to `TILE_ROWS` words for each step, one tile after the other.
///
/// # Safety
/// The rows must be in bounds at every offset, and `to` must have room for all the tiles: one to `PACKED_TILES`.
pub unsafe fn pack_tiles<Word: Copy>(lhs: *const u8, tiles: &[(Offsets, Rows)], depth: &[isize], to: *mut u8) {
    /// The steps that each tile takes in turn, so that tiles which share cache lines find them there.
    const GROUP: usize = 8;
    let (to, tile_bytes) = (to.cast::<[Word; TILE_ROWS]>(), size_of::<[Word; TILE_ROWS]>());
    let follows = |(index, (tile, rows)): (usize, &(Offsets, Rows))| {
        tile.lhs == tiles[0].0.lhs + (index * tile_bytes) as isize && are_consecutive(&rows.lhs, size_of::<Word>())
    };
    if tiles.iter().enumerate().all(follows) {
        // As in a transposed matrix, each step of all the tiles is one run.
        for (step, &offset) in depth.iter().enumerate() {
            let from = lhs.wrapping_offset(tiles[0].0.lhs + offset);
            let ahead = depth.get(step + 2 * GROUP).map_or(0, |later| later - offset);
            for index in 0..tiles.len().min(PACKED_TILES) {
                let from = from.wrapping_add(index * tile_bytes);
                prefetch(from.wrapping_offset(ahead).wrapping_add(tile_bytes - 1));
                // SAFETY: the caller's promise.
                unsafe { to.add(index * depth.len() + step).copy_from_nonoverlapping(from.cast(), 1) };
            }
            prefetch(from.wrapping_offset(ahead));
        }
        return;
    }
    for (group, offsets) in depth.chunks(GROUP).enumerate() {
        let next_offsets = depth.get((group + 1) * GROUP..).filter(|next| !next.is_empty());
        let ahead = next_offsets.map_or(0, |next| next[0] - offsets[0]);
        for (index, (tile, rows)) in tiles.iter().enumerate() {
            let consecutive = are_consecutive(&rows.lhs, size_of::<Word>());
            for (step, &offset) in offsets.iter().enumerate() {
                let from = lhs.wrapping_offset(tile.lhs + offset);
                prefetch(from.wrapping_offset(ahead));
                // SAFETY: the caller's promise.
                unsafe {
                    let to = to.add(index * depth.len() + group * GROUP + step);
                    if consecutive {
                        to.copy_from_nonoverlapping(from.cast(), 1);
                    } else {
                        to.write(rows.lhs.map(|row| from.offset(row).cast::<Word>().read()));
                    }
                }
            }
        }
    }
}
