//! Copies from any strided layout to the dense row-major one.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod narrow;
mod tile;

use std::ops::Range;

use pjrt_cpu_kernels_base::{Context, Isa, SharedSlice, Target};

use crate::{PlanError, byte_size};
use tile::{Axis, Tile};

/// The least that a tile writes in one run, where the array allows.
const RUN_BYTES: usize = 64;
/// The runs that a tile of a wide matrix reads and writes. Long writes let the hardware fetch their lines ahead.
const WIDE_RUNS: [usize; 2] = [256, 512];
/// The same for a transpose that does not stay in cache, and so is written past it.
const STREAMED_RUNS: [usize; 2] = [2048, 512];
/// Axes of length one are dropped, so no more fit in memory. Three more count the tiles.
const MAX_LOOPS: usize = usize::BITS as usize + 3;

/// A copy from a strided array to a dense row-major one. Neither needs any alignment.
#[derive(Clone, Debug)]
pub struct StridedCopy {
    /// The bytes that move as one: an element, or a run of them that is contiguous on both sides.
    unit: usize,
    /// The axes that tiles cut up: layers, rows and columns.
    tiled: [Axis; 3],
    tile_lens: [usize; 3],
    is_streamed: bool,
    /// The loops around a tile, of which the last three step along `tiled`.
    loops: Vec<Axis>,
    tiles: usize,
    origin: usize,
    source_len: usize,
    dest_len: usize,
}

impl StridedCopy {
    /// Plans to copy an array whose strides, in bytes, may also be zero or negative.
    pub fn new(dims: &[usize], byte_strides: &[isize], element_size: usize) -> Result<Self, PlanError> {
        if dims.len() != byte_strides.len() {
            return Err(PlanError::Invalid("there must be one stride for each dimension"));
        }
        let dest_len = byte_size(dims, element_size)?;
        if dest_len == 0 {
            return Ok(Self::from_axes(Vec::new(), 0, 0, 0, 0));
        }
        let (origin, source_len) = extent(dims, byte_strides, element_size).ok_or(PlanError::TooLarge)?;
        let mut axes = merged_axes(dims, byte_strides, element_size);
        let unit = axes.pop_if(|last| last.source == last.dest).map_or(1, |run| run.len) * element_size;
        Ok(Self::from_axes(axes, unit, origin, source_len, dest_len))
    }

    /// Plans to transpose a dense array of shape `dims`: axis `i` of the result is axis `permutation[i]`.
    pub fn transpose(dims: &[usize], permutation: &[usize], element_size: usize) -> Result<Self, PlanError> {
        let mut axes = permutation.to_vec();
        axes.sort_unstable();
        if !axes.into_iter().eq(0..dims.len()) {
            return Err(PlanError::Invalid("the permutation must name each axis once"));
        }
        byte_size(dims, element_size)?;
        let mut strides = vec![element_size as isize; dims.len()];
        for axis in (1..dims.len()).rev() {
            strides[axis - 1] = strides[axis] * dims[axis] as isize;
        }
        let (dims, strides): (Vec<_>, Vec<_>) = permutation.iter().map(|&axis| (dims[axis], strides[axis])).unzip();
        Self::new(&dims, &strides, element_size)
    }

    fn from_axes(mut loops: Vec<Axis>, unit: usize, origin: usize, source_len: usize, dest_len: usize) -> Self {
        let columns = loops.pop().unwrap_or(Axis::SINGLE);
        let densest = (0..loops.len()).rev().min_by_key(|&axis| loops[axis].source.unsigned_abs());
        let rows = densest.map_or(Axis::SINGLE, |axis| loops.remove(axis));
        // Short rows go on in the source along another axis, which a tile then needs for whole cache lines.
        let continues_rows = |axis: &Axis| Some(axis.source) == rows.source.checked_mul(rows.len as isize);
        let layers =
            loops.iter().rposition(continues_rows).filter(|_| is_short(rows, unit) && !is_short(columns, unit));
        let layers = layers.or(loops.len().checked_sub(1)).map_or(Axis::SINGLE, |axis| loops.remove(axis));
        let tiled = [layers, rows, columns];
        loops.extend(tiled);
        let untiled = StridedCopy {
            unit,
            tiled,
            tile_lens: [1; 3],
            is_streamed: false,
            loops,
            tiles: 0,
            origin,
            source_len,
            dest_len,
        };
        untiled.for_target(Target::host())
    }

    /// The same copy, with tiles that suit the caches of `target` and not those of this machine.
    #[must_use]
    pub fn for_target(mut self, target: Target) -> Self {
        let (unit, [_, rows, columns]) = (self.unit, self.tiled);
        let is_wide = matches!(unit, 1 | 2 | 4 | 8 | 16)
            && rows.source == unit as isize
            && (rows.len * unit.max(4)).min(columns.len * unit) >= STREAMED_RUNS[1];
        // The source and the destination together leave a quarter of the cache to everything else.
        self.is_streamed = is_wide && self.dest_len >= target.caches.l3_share() / 8 * 3;
        self.tile_lens = if is_wide {
            let [read, written] = if self.is_streamed { STREAMED_RUNS } else { WIDE_RUNS };
            // Narrow units get shorter reads, so that their tiles are no larger.
            [1, read / unit.max(4), written / unit]
        } else {
            tile_lens(self.tiled, unit.max(1), target.caches.l1_tile())
        };
        self.loops.truncate(self.loops.len() - self.tiled.len());
        self.loops.extend(self.tiled.iter().zip(self.tile_lens).map(|(axis, len)| axis.in_steps_of(len)));
        self.tiles = self.loops.iter().map(|axis| axis.len).product();
        self
    }

    /// How far the first element lies from the lowest address, which is not zero if a stride is negative.
    pub fn origin(&self) -> usize {
        self.origin
    }

    /// The number of bytes from the source's lowest address to its end.
    pub fn source_len(&self) -> usize {
        self.source_len
    }

    /// Copies `source`, which starts at the array's lowest address, to `dest`.
    ///
    /// # Panics
    /// If a slice is too short.
    pub fn run(&self, cx: Context<'_>, source: &[u8], dest: &mut [u8]) {
        let (source, dest) = (&source[..self.source_len], &mut dest[..self.dest_len]);
        let task_bytes = cx.target().task_bytes();
        if self.unit == self.dest_len {
            return cx.threads.for_each_chunk(dest, task_bytes, |index, chunk| {
                chunk.copy_from_slice(&source[index * task_bytes..][..chunk.len()]);
            });
        }
        // Tiles move at about a quarter of the speed of a plain copy.
        let tiles_per_task = self.tiles.div_ceil(self.dest_len.div_ceil(task_bytes / 4));
        let dest = SharedSlice::new(dest);
        cx.threads.run(self.tiles.div_ceil(tiles_per_task), &|task, _| {
            let tiles = task * tiles_per_task..self.tiles.min((task + 1) * tiles_per_task);
            // SAFETY: both slices have the planned lengths, and each tile belongs to one task.
            unsafe { self.copy_tiles(cx.isa, source.as_ptr().add(self.origin), dest.as_mut_ptr(), tiles) }
        });
    }

    /// # Safety
    /// The pointers are to the first elements of arrays as planned, and nobody else uses these tiles of `dest`.
    unsafe fn copy_tiles(&self, isa: Isa, source: *const u8, dest: *mut u8, tiles: Range<usize>) {
        let mut tile = Tile { source, dest, axes: self.tiled, unit: self.unit };
        let mut position = [0; MAX_LOOPS];
        let position = &mut position[..self.loops.len()];
        let mut rest = tiles.start;
        for (index, &axis) in position.iter_mut().zip(&self.loops).rev() {
            (*index, rest) = (rest % axis.len, rest / axis.len);
            tile.advance(axis, *index as isize);
        }
        for _ in tiles {
            for (axis, index) in position[position.len() - 3..].iter().enumerate() {
                tile.axes[axis].len = self.tile_lens[axis].min(self.tiled[axis].len - index * self.tile_lens[axis]);
            }
            // SAFETY: the tile lies within both arrays.
            unsafe { if self.is_streamed { tile.stream(isa) } else { tile.copy(isa) } };
            for (index, &axis) in position.iter_mut().zip(&self.loops).rev() {
                if *index + 1 < axis.len {
                    *index += 1;
                    tile.advance(axis, 1);
                    break;
                }
                tile.advance(axis, -(std::mem::take(index) as isize));
            }
        }
        if self.is_streamed {
            tile::store_fence();
        }
    }
}

/// The offset of the first element from the lowest address, and the length from there, for a non-empty array.
fn extent(dims: &[usize], strides: &[isize], element_size: usize) -> Option<(usize, usize)> {
    let (mut origin, mut len) = (0, element_size as isize);
    for (&dim, &stride) in dims.iter().zip(strides) {
        let reach = stride.checked_mul(dim as isize - 1)?;
        len = len.checked_add(reach.checked_abs()?)?;
        origin -= reach.min(0);
    }
    Some((origin as usize, len as usize))
}

/// The axes longer than one, with neighbours joined where the source steps through them evenly.
fn merged_axes(dims: &[usize], strides: &[isize], element_size: usize) -> Vec<Axis> {
    let mut axes: Vec<Axis> = Vec::new();
    let mut dest = element_size as isize;
    for (&len, &source) in dims.iter().zip(strides).rev().filter(|&(&len, _)| len > 1) {
        match axes.last_mut() {
            Some(inner) if inner.source.checked_mul(inner.len as isize) == Some(source) => inner.len *= len,
            _ => axes.push(Axis { len, source, dest }),
        }
        dest *= len as isize;
    }
    axes.reverse();
    axes
}

fn tile_lens([layers, rows, columns]: [Axis; 3], unit: usize, tile_bytes: usize) -> [usize; 3] {
    let units = tile_bytes / unit;
    let fit = |axis: Axis, room: usize| axis.len.min(1 << room.max(1).ilog2());
    let reads_along_columns = columns.source.unsigned_abs() <= rows.source.unsigned_abs();
    let least_columns = fit(columns, if reads_along_columns { units } else { (RUN_BYTES / unit).max(16) });
    // The layers complete the cache lines of whichever side is short.
    let shortest = [rows, columns].into_iter().filter(|&axis| is_short(axis, unit)).map(|axis| axis.len).min();
    let least_layers = shortest.map_or(1, |len| layers.len.min((4 * RUN_BYTES).div_ceil(len * unit)));
    let least_layers = least_layers.min(units / least_columns).max(1);
    let rows = fit(rows, units / (least_columns * least_layers));
    let columns = fit(columns, units / (rows * least_layers)).max(least_columns);
    [fit(layers, units / (rows * columns)).max(least_layers), rows, columns]
}

fn is_short(axis: Axis, unit: usize) -> bool {
    axis.len * unit < RUN_BYTES
}

/// Transposes a matrix of shape `dims`. Each side is a first element and the distance between rows.
///
/// # Safety
/// The source can be read and the destination written, and they do not overlap.
pub(crate) unsafe fn transpose_matrix<T>(isa: Isa, dims: [usize; 2], source: (*const T, usize), dest: (*mut T, usize)) {
    let side = if dims[0].min(dims[1]) <= 8 { usize::MAX } else { 16 };
    let size = size_of::<T>() as isize;
    for column in (0..dims[0]).step_by(side) {
        for row in (0..dims[1]).step_by(side) {
            let rows = Axis { len: side.min(dims[1] - row), source: size, dest: dest.1 as isize * size };
            let columns = Axis { len: side.min(dims[0] - column), source: source.1 as isize * size, dest: size };
            let axes = [Axis::SINGLE, rows, columns];
            let mut tile = Tile { source: source.0.cast(), dest: dest.0.cast(), axes, unit: size_of::<T>() };
            tile.advance(rows, row as isize);
            tile.advance(columns, column as isize);
            // SAFETY: the tile lies within both matrices.
            unsafe { tile.copy(isa) };
        }
    }
}

/// Transposes each of `count` dense matrices of shape `dims`, which are few enough for the first-level cache.
pub(crate) fn transpose_each<T: Copy>(isa: Isa, count: usize, dims: [usize; 2], source: &[T], dest: &mut [T]) {
    let (len, size) = (dims[0] * dims[1], size_of::<T>() as isize);
    let (source, dest) = (&source[..count * len], &mut dest[..count * len]);
    let axes = [
        Axis { len: count, source: len as isize * size, dest: len as isize * size },
        Axis { len: dims[1], source: size, dest: dims[0] as isize * size },
        Axis { len: dims[0], source: dims[1] as isize * size, dest: size },
    ];
    // SAFETY: both slices hold the matrices.
    unsafe {
        Tile { source: source.as_ptr().cast(), dest: dest.as_mut_ptr().cast(), axes, unit: size_of::<T>() }.copy(isa)
    };
}
