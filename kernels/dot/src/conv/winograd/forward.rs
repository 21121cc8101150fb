//! A kernel of 3 × 3 taps: a layer itself, or its gradient with respect to the input.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use pjrt_cpu_kernels_base::{OutOfMemory, Scratch, SharedSlice, Threads};

use super::images::{Images, pack_panel, patch};
use super::{Layer, PlaneRows, SKEW, Steps, WORD, Winograd, corners, offsets, patch_count};
use crate::axes::{Offsets, blocks};
use crate::micro::tile::{Panels, TILE_ROWS};
use crate::micro::winograd::{OutputPatch, PLANES, Transform, Weights};

/// The input channels whose weights are transformed together.
const CHANNEL_BLOCK: usize = 32;
/// The longest sum that stays in registers.
const DEPTH_BLOCK: usize = 512;
/// The weights that the patches of a block cross before they go on to others.
const WEIGHT_BYTES: usize = 32 << 10;
/// The size of a task's planes, and the patches that it takes even if they exceed that.
const TASK_BYTES: usize = 192 << 10;
const FEWEST_PATCHES: usize = 6 * TILE_ROWS;

pub struct Forward(pub(super) Layer);

impl Winograd for Forward {
    fn cycles(&self) -> f64 {
        let layer = &self.0;
        let [inputs, outputs, lanes] = [layer.inputs, layer.outputs, layer.kernels.lanes].map(|count| count as f64);
        let moving = |steps: Steps| 50.0 / lanes + if steps.channel == WORD { 0.0 } else { 3.0 };
        let transforms = inputs * moving(layer.input) + outputs * moving(layer.result);
        let products = PLANES as f64 * inputs * outputs / (2.0 * lanes);
        20_000.0 + 16.0 * inputs * outputs + self.patches() as f64 * (60.0 + transforms + 1.15 * products)
    }

    unsafe fn run(
        &self,
        threads: &Threads,
        input: &[u8],
        kernel: &[u8],
        result: &mut [u8],
    ) -> Result<bool, OutOfMemory> {
        let layer = &self.0;
        if self.is_masked(kernel) {
            return Ok(false);
        }
        // SAFETY: the caller's promise.
        let (images, weights) = unsafe {
            let counts = [layer.images, layer.inputs];
            let images = Images::new(layer.kernels, threads, input, counts, layer.input_size, layer.input)?;
            (images, self.transform_weights(threads, kernel)?)
        };
        let (result, is_finite) = (SharedSlice::new(result), AtomicBool::new(true));
        let (tiles, tasks) = (self.patches().div_ceil(TILE_ROWS), self.tasks(threads.count()));
        threads.try_run(tasks, &|task, _| {
            let boundary = |task: usize| self.patches().min(task * tiles / tasks * TILE_ROWS);
            // SAFETY: the caller's promise, and each task has its own patches.
            if !unsafe { self.convolve(&images, &weights, result.as_mut_ptr(), boundary(task)..boundary(task + 1))? } {
                is_finite.store(false, Ordering::Relaxed);
            }
            Ok(())
        })?;
        Ok(is_finite.into_inner())
    }
}

impl Forward {
    fn patches(&self) -> usize {
        patch_count(self.0.images, self.0.output_size)
    }

    /// Whether a tap is zero for all channels. The pixels under it must then leave no trace, not even in a rounding.
    fn is_masked(&self, kernel: &[u8]) -> bool {
        let (Layer { inputs, outputs, kernel: steps, .. }, weights) = (self.0, kernel.as_chunks::<WORD>().0);
        (0..9).any(|tap| {
            let at = |input: usize, output: usize| self.tap_offset(tap) + input * steps.channel + output * steps.image;
            (0..inputs).all(|i| (0..outputs).all(|o| f32::from_ne_bytes(weights[at(i, o) / WORD]) == 0.0))
        })
    }

    /// A task's planes should fit the cache, but it needs enough patches to pay for reading all the weights.
    fn tasks(&self, threads: usize) -> usize {
        let patch_bytes = PLANES * (self.0.inputs + self.0.outputs) * WORD;
        let patches = (TASK_BYTES / patch_bytes).max(FEWEST_PATCHES);
        self.patches().div_ceil(patches).next_multiple_of(threads).min(self.patches().div_ceil(TILE_ROWS))
    }

    fn panel_bytes(&self) -> usize {
        self.0.kernels.panel_width() * WORD
    }

    fn weight_plane_step(&self) -> usize {
        self.0.outputs.div_ceil(self.0.kernels.panel_width()) * self.0.inputs * self.panel_bytes() + SKEW
    }

    /// Makes each plane a packed matrix of input channels by output channels.
    unsafe fn transform_weights(&self, threads: &Threads, kernel: &[u8]) -> Result<Scratch<u8>, OutOfMemory> {
        let Layer { kernels, transforms, inputs, outputs, kernel: steps, .. } = self.0;
        let (width, panel_bytes, plane_step) = (kernels.panel_width(), self.panel_bytes(), self.weight_plane_step());
        let mut planes = Scratch::<u8>::new(PLANES * plane_step)?;
        let (shared, panels) = (SharedSlice::new(&mut planes), outputs.div_ceil(width));
        threads.try_run(inputs.div_ceil(CHANNEL_BLOCK) * panels, &|task, _| {
            let (first, panel) = (task / panels * CHANNEL_BLOCK, task % panels);
            let channels = CHANNEL_BLOCK.min(inputs - first);
            let columns = offsets(panel * width..outputs.min((panel + 1) * width), steps.image)?;
            // Packing is quickest in the order of memory.
            let [tap_step, channel_step] = if steps.channel > steps.pixel[1] { [1, 9] } else { [channels, 1] };
            let mut depth = [0; 9 * CHANNEL_BLOCK];
            for (channel, tap) in (0..channels).flat_map(|channel| (0..9).map(move |tap| (channel, tap))) {
                depth[tap * tap_step + channel * channel_step] =
                    ((first + channel) * steps.channel + self.tap_offset(tap)) as isize;
            }
            let mut packed = Scratch::<u8>::new(9 * channels * panel_bytes)?;
            // SAFETY: the caller promises that the kernel is in bounds, and each task has its own part of the planes.
            unsafe {
                pack_panel(kernels, kernel.as_ptr(), &depth[..9 * channels], &columns, &mut packed);
                (transforms.weights)(&Weights {
                    from: packed.as_ptr(),
                    tap_step: tap_step * panel_bytes,
                    channel_step: channel_step * panel_bytes,
                    channels,
                    vectors: columns.len() / kernels.lanes,
                    to: shared.as_mut_ptr().add((panel * inputs + first) * panel_bytes),
                    plane_step,
                });
            }
            Ok(())
        })?;
        Ok(planes)
    }

    fn tap_offset(&self, tap: usize) -> usize {
        let Layer { kernel, reversed, .. } = &self.0;
        let along = |axis: usize, index: usize| kernel.pixel[axis] * if reversed[axis] { 2 - index } else { index };
        along(0, tap / 3) + along(1, tap % 3)
    }

    /// Computes some patches of the result, and says whether they are finite.
    unsafe fn convolve(
        &self,
        images: &Images<'_>,
        weights: &[u8],
        result: *mut u8,
        patches: Range<usize>,
    ) -> Result<bool, OutOfMemory> {
        let Layer { kernels, transforms, inputs, outputs, output_size, padding, result: steps, .. } = self.0;
        let [input_plane, output_plane] = [inputs, outputs].map(|channels| patches.len() * channels * WORD + SKEW);
        let mut planes = Scratch::<u8>::new(PLANES * (input_plane + output_plane))?;
        let ((transformed, sums), mut alarm) = (planes.split_at_mut(PLANES * input_plane), [0f32; 16]);
        let stride = Offsets { lhs: (inputs * WORD) as isize, rhs: 0, out: (outputs * WORD) as isize };
        let rows = PlaneRows::new(patches.len(), stride);
        // SAFETY: the caller promises that the arrays are in bounds, and the planes have a row for each patch.
        unsafe {
            for (row, (image, [y, x])) in corners(output_size, patches.clone()).enumerate() {
                let patch = images.patch::<4>(image, [y - padding[0], x - padding[1]], &(0..inputs));
                let planes = transformed.as_mut_ptr().add(row * inputs * WORD);
                (transforms.input)(&Transform { patch, planes, plane_step: input_plane });
            }
            let (share, vectors) = (patches.len().div_ceil(PLANES), outputs / kernels.lanes);
            let next = patches.end..patches.end + patches.len();
            let mut wanted = corners(output_size, patches.clone()).zip(corners(output_size, next));
            let planes = transformed.chunks(input_plane).zip(weights.chunks(self.weight_plane_step()));
            for ((transformed, weights), sums) in planes.zip(sums.chunks_mut(output_plane)) {
                // The products leave memory idle, so fetch these results and the next task's new pixels meanwhile.
                for (own, (image, [y, x])) in wanted.by_ref().take(share) {
                    images.fetch(image, [y + 2 - padding[0], x + 2 - padding[1]], &(0..inputs));
                    if steps.channel == WORD {
                        patch::<2>(result, steps, output_size, own, vectors, WORD).fetch(outputs * WORD);
                    }
                }
                self.multiply_plane(&rows, transformed, weights, sums);
            }
            for (row, corner) in corners(output_size, patches).enumerate() {
                let patch = patch::<2>(result, steps, output_size, corner, vectors, steps.channel);
                let planes = sums.as_mut_ptr().add(row * outputs * WORD);
                let transform = Transform { patch, planes, plane_step: output_plane };
                (transforms.output)(&OutputPatch { transform, alarm: alarm.as_mut_ptr().cast() });
            }
        }
        Ok(alarm.iter().all(|lane| lane.is_finite()))
    }

    /// Requires that the planes have the rows.
    unsafe fn multiply_plane(&self, rows: &PlaneRows, transformed: &[u8], weights: &[u8], sums: &mut [u8]) {
        static STEPS: [isize; DEPTH_BLOCK] = {
            let (mut steps, mut step) = ([0; DEPTH_BLOCK], 0);
            while step < DEPTH_BLOCK {
                steps[step] = (step * WORD) as isize;
                step += 1;
            }
            steps
        };
        let Layer { kernels, inputs, outputs, .. } = self.0;
        let (width, panel_bytes) = (kernels.panel_width(), self.panel_bytes());
        for depth in blocks(0..inputs, DEPTH_BLOCK) {
            for columns in blocks(0..outputs, WEIGHT_BYTES.div_ceil(depth.len() * panel_bytes) * width) {
                let panels = Panels {
                    start: weights[(columns.start / width * inputs + depth.start) * panel_bytes..].as_ptr(),
                    depth_step: panel_bytes as isize,
                    panel_step: (inputs * panel_bytes) as isize,
                    columns,
                    accumulate: depth.start > 0,
                };
                let lhs = transformed[depth.start * WORD..].as_ptr();
                // SAFETY: the caller's promise.
                unsafe { rows.multiply(kernels, lhs, &STEPS[..depth.len()], &panels, sums.as_mut_ptr()) };
            }
        }
    }
}
