//! A result of 3 × 3 pixels: a layer's gradient with respect to its weights.
//!
//! Here the convolution's images are the layer's input channels, its inputs are the layer's images, and its kernel
//! is the gradient of the layer's result. Patches of both are transformed, and their products summed in each plane.

use std::ops::Range;

use bytemuck::cast_slice;
use pjrt_cpu_kernels_base::{OutOfMemory, Scratch, SharedSlice, Threads};

use super::images::Images;
use super::{Layer, PlaneRows, SKEW, Steps, WORD, Winograd, corners, offsets, patch_count};
use crate::Element::F32;
use crate::axes::{Axes, Axis, Offsets, Pointers, blocks};
use crate::convert::{add_words, store_run};
use crate::micro::tile::Panels;
use crate::micro::winograd::{PLANES, Taps, Transform};

/// The channels of a task on either side. Its sums and transformed patches then fit the second-level cache.
const CHANNEL_BLOCK: usize = 64;
const PATCH_BLOCK: usize = 48;
/// The sum over patches is cut into parts of at least this many, until there are `ENOUGH_TASKS`.
const SHORTEST_PART: usize = 192;
const ENOUGH_TASKS: usize = 16;

pub struct Gradient(pub(super) Layer);

impl Winograd for Gradient {
    fn cycles(&self) -> f64 {
        let layer = &self.0;
        let [rows, columns, lanes] = [layer.images, layer.outputs, layer.kernels.lanes].map(|count| count as f64);
        let [row_blocks, column_blocks] = self.blocks().map(|count| count as f64);
        let rearranging = |steps: Steps| if steps.image == WORD { 0.0 } else { 3.0 };
        let transforms = rows * (50.0 * column_blocks / lanes + rearranging(layer.input))
            + columns * (40.0 * row_blocks / lanes + rearranging(layer.kernel));
        let products = PLANES as f64 * rows * columns / (2.0 * lanes);
        let finishing = rows * columns * (15.0 + 5.0 * self.parts() as f64);
        20_000.0 + finishing + self.patches() as f64 * (60.0 + transforms + 1.2 * products)
    }

    unsafe fn run(
        &self,
        threads: &Threads,
        input: &[u8],
        kernel: &[u8],
        result: &mut [u8],
    ) -> Result<bool, OutOfMemory> {
        let layer = &self.0;
        let images = |bytes, channels: usize, size: [usize; 2], steps: Steps| {
            let steps = Steps { image: steps.channel, channel: steps.image, ..steps };
            // SAFETY: the caller's promise.
            unsafe { Images::new(layer.kernels, threads, bytes, [layer.inputs, channels], size, steps) }
        };
        let operands = [
            images(input, layer.images, layer.input_size, layer.input)?,
            images(kernel, layer.outputs, layer.taps, layer.kernel)?,
        ];
        let ([row_blocks, column_blocks], parts) = (self.blocks(), self.parts());
        let part_bytes = 9 * layer.images * layer.outputs * WORD;
        let mut sums = Scratch::<u8>::new(parts * part_bytes)?;
        let shared = SharedSlice::new(&mut sums);
        threads.try_run(parts * row_blocks * column_blocks, &|task, _| {
            let block = |index: usize, len: usize| index * CHANNEL_BLOCK..len.min((index + 1) * CHANNEL_BLOCK);
            let channels =
                [block(task / column_blocks % row_blocks, layer.images), block(task % column_blocks, layer.outputs)];
            let part = task / column_blocks / row_blocks;
            let patches = self.patches() * part / parts..self.patches() * (part + 1) / parts;
            // SAFETY: each task has its own channels in its part.
            unsafe { self.sum_patches(&operands, channels, patches, shared.as_mut_ptr().add(part * part_bytes)) }
        })?;
        let (total, others) = sums.split_at_mut(part_bytes);
        add_words(threads, F32, total, others);
        let Steps { image, channel, pixel: [down, across] } = layer.result;
        let mut step = part_bytes;
        let copy =
            Axes::new(&[(3, down), (3, across), (layer.images, image), (layer.outputs, channel)].map(|(size, out)| {
                step /= size;
                Axis::new(size, step as isize, 0, out as isize)
            }));
        let at = Pointers { lhs: total.as_ptr(), rhs: total.as_ptr(), out: result.as_mut_ptr() };
        // SAFETY: the loops read `total` and write each result once.
        copy.runs(0..copy.len).for_each(|(start, run)| unsafe { store_run(F32, at + start, run) });
        Ok(cast_slice::<u8, f32>(total).iter().fold(true, |all, sum| all & sum.is_finite()))
    }
}

impl Gradient {
    fn patches(&self) -> usize {
        patch_count(self.0.inputs, self.0.taps)
    }

    fn blocks(&self) -> [usize; 2] {
        [self.0.images, self.0.outputs].map(|channels| channels.div_ceil(CHANNEL_BLOCK))
    }

    /// It changes bits, so it depends on nothing but the shape.
    fn parts(&self) -> usize {
        let wanted = ENOUGH_TASKS / self.blocks().iter().product::<usize>();
        1 << wanted.min(self.patches() / SHORTEST_PART).max(1).ilog2()
    }

    /// Writes the share of `patches` in some channels of `taps`, which is a dense `[3, 3, images, outputs]`.
    unsafe fn sum_patches(
        &self,
        [input, gradient]: &[Images<'_>; 2],
        [rows, columns]: [Range<usize>; 2],
        patches: Range<usize>,
        taps: *mut u8,
    ) -> Result<(), OutOfMemory> {
        let Layer { kernels, transforms, images, outputs, padding, .. } = self.0;
        let [row_bytes, column_bytes] = [rows.len() * WORD, columns.len() * WORD];
        let [left_plane, right_plane, sum_plane] =
            [PATCH_BLOCK * row_bytes, PATCH_BLOCK * column_bytes, rows.len() * column_bytes].map(|bytes| bytes + SKEW);
        let mut planes = Scratch::<u8>::new(PLANES * (left_plane + right_plane + sum_plane))?;
        let (left, depth) = (planes.as_mut_ptr(), offsets(0..PATCH_BLOCK, row_bytes)?);
        let tiles = PlaneRows::new(rows.len(), Offsets { lhs: WORD as isize, rhs: 0, out: column_bytes as isize });
        // SAFETY: the operands hold the patches, the planes have room for a block of them, and the caller has `taps`.
        unsafe {
            let (right, sums) = (left.add(PLANES * left_plane), left.add(PLANES * (left_plane + right_plane)));
            for block in blocks(patches.clone(), PATCH_BLOCK) {
                for (index, (image, [y, x])) in corners(self.0.taps, block.clone()).enumerate() {
                    let patch = input.patch::<4>(image, [y - padding[0], x - padding[1]], &rows);
                    (transforms.input)(&Transform {
                        patch,
                        planes: left.add(index * row_bytes),
                        plane_step: left_plane,
                    });
                    let (patch, planes) =
                        (gradient.patch::<2>(image, [y, x], &columns), right.add(index * column_bytes));
                    (transforms.gradient)(&Transform { patch, planes, plane_step: right_plane });
                }
                let mut next = corners(self.0.taps, block.end..patches.end);
                for plane in 0..PLANES {
                    for (image, [y, x]) in next.by_ref().take(PATCH_BLOCK / PLANES) {
                        input.fetch(image, [y + 2 - padding[0], x + 2 - padding[1]], &rows);
                        gradient.fetch(image, [y, x], &columns);
                    }
                    let panels = Panels {
                        start: right.add(plane * right_plane),
                        depth_step: column_bytes as isize,
                        panel_step: (kernels.panel_width() * WORD) as isize,
                        columns: 0..columns.len(),
                        accumulate: block.start > patches.start,
                    };
                    let (lhs, out) = (left.add(plane * left_plane), sums.add(plane * sum_plane));
                    tiles.multiply(kernels, lhs, &depth[..block.len()], &panels, out);
                }
            }
            for (index, row) in rows.enumerate() {
                (transforms.taps)(&Taps {
                    planes: sums.add(index * column_bytes),
                    plane_step: sum_plane,
                    vectors: columns.len() / kernels.lanes,
                    to: taps.add((row * outputs + columns.start) * WORD),
                    tap_step: images * outputs * WORD,
                });
            }
        }
        Ok(())
    }
}
