//! 3 × 3 convolutions of `f32` by Winograd's F(2 × 2, 3 × 3), which needs 16 multiplications for 36.
//!
//! Larger tiles would need fewer still, but this one only adds, subtracts and halves: it is about as accurate as
//! the direct sum, exact on small integers, and each result depends on no input outside its own window.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use pjrt_cpu_kernels_base::{Isa, OutOfMemory, Scratch, SharedSlice, Threads};

use super::arrays::Arrays;
use crate::Element::F32;
use crate::axes::{Axis, Offsets, Pointers, blocks};
use crate::micro::pack::Pack;
use crate::micro::tile::{Panels, Rows, TILE_ROWS, TileCalls};
use crate::micro::winograd::{InputPatch, OutputPatch, PLANES, Weights};
use crate::micro::{Kernels, WinogradKernels};

const WORD: usize = size_of::<f32>();
/// Added to the size of a plane, so that the planes do not share cache sets.
const SKEW: usize = 64;
/// The input channels whose weights are transformed together.
const CHANNEL_BLOCK: usize = 32;
/// The longest sum that stays in registers.
const DEPTH_BLOCK: usize = 512;
/// The weights that the patches of a block cross before they go on to others.
const WEIGHT_BYTES: usize = 64 << 10;

/// The strides in bytes of an array of images, or of a kernel, whose images are its output channels.
#[derive(Clone, Copy)]
struct Steps {
    image: usize,
    channel: usize,
    pixel: [usize; 2],
}

pub struct Winograd {
    kernels: &'static Kernels,
    transforms: &'static WinogradKernels,
    images: usize,
    inputs: usize,
    outputs: usize,
    input_size: [usize; 2],
    output_size: [usize; 2],
    padding: [isize; 2],
    reversed: [bool; 2],
    input: Steps,
    kernel: Steps,
    result: Steps,
}

/// An input whose channels are consecutive within each panel.
struct Images<'a> {
    bytes: &'a [u8],
    steps: Steps,
    panel_step: usize,
}

impl Winograd {
    /// `None` unless the convolution is of the right kind.
    pub(super) fn new(isa: Isa, arrays: &Arrays<'_>) -> Option<Winograd> {
        let [down, across] = <[_; 2]>::try_from(arrays.roles.windows).ok()?;
        let kernels = Kernels::of(isa, F32)?;
        let ([images, outputs, _], [inputs, ..]) = (arrays.sizes(0), arrays.sizes(1));
        let [input_size, taps, output_size] = [0, 1, 2].map(|array| [2, 3].map(|role| arrays.sizes(role)[array]));
        let is_plain = [down, across].iter().all(|w| [w.stride, w.input_dilation, w.kernel_dilation] == [1; 3]);
        let fits = [arrays.input, arrays.kernel, arrays.result].iter().all(|array| array.element == F32)
            && [arrays.roles.feature_groups, arrays.roles.batch_groups] == [1; 2]
            && inputs % kernels.lanes == 0
            && outputs % kernels.lanes == 0;
        let [input, kernel, result] = [0, 1, 2].map(|array| {
            let [image, channel, y, x] = [0, 1, 2, 3].map(|role| arrays.steps(role)[array] as usize);
            Steps { image, channel, pixel: [y, x] }
        });
        (is_plain && fits && !arrays.is_empty() && taps == [3, 3]).then_some(Winograd {
            kernels,
            transforms: kernels.winograd.as_ref()?,
            images,
            inputs,
            outputs,
            input_size,
            output_size,
            padding: [down, across].map(|window| window.padding[0] as isize),
            reversed: [down.reversed, across.reversed],
            input,
            kernel,
            result,
        })
    }

    fn patches(&self) -> usize {
        self.images * self.output_size[0].div_ceil(2) * self.output_size[1].div_ceil(2)
    }

    pub fn cycles(&self) -> f64 {
        let [inputs, outputs, lanes] = [self.inputs, self.outputs, self.kernels.lanes].map(|count| count as f64);
        let rearranging = |steps: Steps| if steps.channel == WORD { 0.0 } else { 4.0 };
        let transforms = inputs * (7.0 + rearranging(self.input)) + outputs * (7.0 + rearranging(self.result));
        let products = PLANES as f64 * inputs * outputs / (2.0 * lanes);
        20_000.0 + 16.0 * inputs * outputs + self.patches() as f64 * (150.0 + transforms + 1.15 * products)
    }

    /// Computes the convolution, and says whether every result is finite. If not, they may be wrong, for the
    /// transforms subtract an infinity from itself.
    ///
    /// # Safety
    /// The slices must be aligned and hold their arrays.
    pub unsafe fn run(
        &self,
        threads: &Threads,
        input: &[u8],
        kernel: &[u8],
        result: &mut [u8],
    ) -> Result<bool, OutOfMemory> {
        // SAFETY: the caller's promise.
        let (weights, packed) = unsafe {
            let packed = (self.input.channel != WORD).then(|| self.pack_images(threads, input)).transpose()?;
            (self.transform_weights(threads, kernel)?, packed)
        };
        let images = match &packed {
            Some(bytes) => self.packed_images(bytes),
            None => Images { bytes: input, steps: self.input, panel_step: self.panel_bytes() },
        };
        let (result, is_finite) = (SharedSlice::new(result), AtomicBool::new(true));
        let (tiles, tasks) = (self.patches().div_ceil(TILE_ROWS), self.tasks(threads.count()));
        threads.try_run(tasks, &|task, _| {
            let boundary =
                |task: usize| self.patches().min((task * (tiles / tasks) + task.min(tiles % tasks)) * TILE_ROWS);
            // SAFETY: the caller's promise, and each task has its own patches.
            if !unsafe { self.convolve(&images, &weights, result.as_mut_ptr(), boundary(task)..boundary(task + 1))? } {
                is_finite.store(false, Ordering::Relaxed);
            }
            Ok(())
        })?;
        Ok(is_finite.into_inner())
    }

    /// A task's planes should fit the cache, but it needs enough patches to pay for reading all the weights.
    fn tasks(&self, threads: usize) -> usize {
        let patch_bytes = PLANES * (self.inputs + self.outputs) * WORD;
        let patches =
            ((crate::method::knob("WB", 192) << 10) / patch_bytes).max(crate::method::knob("WT", 6) * TILE_ROWS);
        self.patches().div_ceil(patches).next_multiple_of(threads).min(self.patches().div_ceil(TILE_ROWS))
    }

    fn panel_bytes(&self) -> usize {
        self.kernels.panel_width() * WORD
    }

    /// Describes the array that [`Winograd::pack_images`] makes.
    fn packed_images<'a>(&self, bytes: &'a [u8]) -> Images<'a> {
        let row = self.input_size[1] * self.panel_bytes();
        let panel_step = self.input_size[0] * row;
        let image = self.inputs.div_ceil(self.kernels.panel_width()) * panel_step;
        Images { bytes, steps: Steps { image, channel: WORD, pixel: [row, self.panel_bytes()] }, panel_step }
    }

    /// Copies the input to `[image, panel, y, x, channel]`.
    unsafe fn pack_images(&self, threads: &Threads, input: &[u8]) -> Result<Scratch<u8>, OutOfMemory> {
        let (Images { steps, panel_step, .. }, width) = (self.packed_images(&[]), self.kernels.panel_width());
        let panels = self.inputs.div_ceil(width);
        let mut packed = Scratch::<u8>::new(self.images.saturating_mul(steps.image))?;
        let pixels = offsets(0..self.input_size[1], self.input.pixel[1])?;
        threads.try_for_each_chunk(&mut packed, panel_step, |index, panel| {
            let first = index % panels * width;
            let channels = offsets(first..self.inputs.min(first + width), self.input.channel)?;
            for (y, row) in panel.chunks_mut(steps.pixel[0]).enumerate() {
                let from = input[index / panels * self.input.image + y * self.input.pixel[0]..].as_ptr();
                // SAFETY: the caller promises that the input is in bounds, and `row` is one panel of a row of it.
                unsafe { self.pack_panel(from, &pixels, &channels, row) };
            }
            Ok(())
        })?;
        Ok(packed)
    }

    unsafe fn pack_panel(&self, from: *const u8, depth: &[isize], columns: &[isize], to: &mut [u8]) {
        let pack = Pack { from, depth, columns, column_count: columns.len(), to: to.as_mut_ptr(), panel_step: 0 };
        // SAFETY: the caller promises that the elements are in bounds and that `to` has room.
        unsafe { (self.kernels.pack_any)(&pack) }
    }

    fn weight_plane_step(&self) -> usize {
        self.outputs.div_ceil(self.kernels.panel_width()) * self.inputs * self.panel_bytes() + SKEW
    }

    /// Makes each plane a packed matrix of input channels by output channels.
    unsafe fn transform_weights(&self, threads: &Threads, kernel: &[u8]) -> Result<Scratch<u8>, OutOfMemory> {
        let (width, panel_bytes, plane_step) =
            (self.kernels.panel_width(), self.panel_bytes(), self.weight_plane_step());
        let mut planes = Scratch::<u8>::new(PLANES * plane_step)?;
        let (shared, panels) = (SharedSlice::new(&mut planes), self.outputs.div_ceil(width));
        threads.try_run(self.inputs.div_ceil(CHANNEL_BLOCK) * panels, &|task, _| {
            let (first, panel) = (task / panels * CHANNEL_BLOCK, task % panels);
            let channels = CHANNEL_BLOCK.min(self.inputs - first);
            let outputs = offsets(panel * width..self.outputs.min((panel + 1) * width), self.kernel.image)?;
            // Packing is quickest in the order of memory.
            let [tap_step, channel_step] =
                if self.kernel.channel > self.kernel.pixel[1] { [1, 9] } else { [channels, 1] };
            let mut depth = [0; 9 * CHANNEL_BLOCK];
            for (channel, tap) in (0..channels).flat_map(|channel| (0..9).map(move |tap| (channel, tap))) {
                depth[tap * tap_step + channel * channel_step] =
                    ((first + channel) * self.kernel.channel + self.tap_offset(tap)) as isize;
            }
            let mut packed = Scratch::<u8>::new(9 * channels * panel_bytes)?;
            // SAFETY: the caller promises that the kernel is in bounds, and each task has its own part of the planes.
            unsafe {
                self.pack_panel(kernel.as_ptr(), &depth[..9 * channels], &outputs, &mut packed);
                (self.transforms.weights)(&Weights {
                    from: packed.as_ptr(),
                    tap_step: tap_step * panel_bytes,
                    channel_step: channel_step * panel_bytes,
                    channels,
                    vectors: outputs.len() / self.kernels.lanes,
                    to: shared.as_mut_ptr().add((panel * self.inputs + first) * panel_bytes),
                    plane_step,
                });
            }
            Ok(())
        })?;
        Ok(planes)
    }

    fn tap_offset(&self, tap: usize) -> usize {
        let along =
            |axis: usize, index: usize| self.kernel.pixel[axis] * if self.reversed[axis] { 2 - index } else { index };
        along(0, tap / 3) + along(1, tap % 3)
    }

    /// The image of a patch, and the row and column of its first result.
    fn locate(&self, patch: usize) -> (usize, [usize; 2]) {
        let [down, across] = self.output_size.map(|size| size.div_ceil(2));
        (patch / across / down, [patch / across % down * 2, patch % across * 2])
    }

    /// Computes some patches of the result, and says whether they are finite.
    unsafe fn convolve(
        &self,
        images: &Images<'_>,
        weights: &[u8],
        result: *mut u8,
        patches: Range<usize>,
    ) -> Result<bool, OutOfMemory> {
        let [input_plane, output_plane] =
            [self.inputs, self.outputs].map(|channels| patches.len() * channels * WORD + SKEW);
        let (mut inputs, mut sums) =
            (Scratch::<u8>::new(PLANES * input_plane)?, Scratch::<u8>::new(PLANES * output_plane)?);
        let mut alarm = [0f32; 16];
        // SAFETY: the caller promises that the arrays are in bounds, and the planes have a row for each patch.
        unsafe {
            for (row, patch) in patches.clone().enumerate() {
                (self.transforms.input)(&InputPatch {
                    pixels: self.input_pixels(images, patch),
                    vectors: self.inputs / self.kernels.lanes,
                    panel_step: images.panel_step,
                    to: inputs[row * self.inputs * WORD..].as_mut_ptr(),
                    plane_step: input_plane,
                });
            }
            let planes = inputs.chunks(input_plane).zip(weights.chunks(self.weight_plane_step()));
            for ((inputs, weights), sums) in planes.zip(sums.chunks_mut(output_plane)) {
                self.multiply_plane(patches.len(), inputs, weights, sums);
            }
            for (row, patch) in patches.enumerate() {
                (self.transforms.output)(&OutputPatch {
                    from: sums[row * self.outputs * WORD..].as_ptr(),
                    plane_step: output_plane,
                    vectors: self.outputs / self.kernels.lanes,
                    pixels: self.output_pixels(result, patch),
                    channel_step: self.result.channel,
                    alarm: alarm.as_mut_ptr().cast(),
                });
            }
        }
        Ok(alarm.iter().all(|lane| lane.is_finite()))
    }

    #[inline]
    fn input_pixels(&self, images: &Images<'_>, patch: usize) -> [*const u8; PLANES] {
        let (image, corner) = self.locate(patch);
        let [rows, columns] = [0, 1].map(|axis| {
            [0, 1, 2, 3].map(|step| {
                let index = (corner[axis] + step).checked_add_signed(-self.padding[axis]);
                index.filter(|&index| index < self.input_size[axis]).map(|index| index * images.steps.pixel[axis])
            })
        });
        let image = images.bytes.as_ptr().wrapping_add(image * images.steps.image);
        std::array::from_fn(|pixel| {
            rows[pixel / 4].zip(columns[pixel % 4]).map_or(std::ptr::null(), |(y, x)| image.wrapping_add(y + x))
        })
    }

    #[inline]
    fn output_pixels(&self, result: *mut u8, patch: usize) -> [*mut u8; 4] {
        let ((image, [top, left]), Steps { pixel: [down, across], .. }) = (self.locate(patch), self.result);
        std::array::from_fn(|pixel| {
            let (y, x) = (top + pixel / 2, left + pixel % 2);
            let exists = y < self.output_size[0] && x < self.output_size[1];
            if exists {
                result.wrapping_add(image * self.result.image + y * down + x * across)
            } else {
                std::ptr::null_mut()
            }
        })
    }

    /// Requires that the planes have `patches` rows.
    unsafe fn multiply_plane(&self, patches: usize, inputs: &[u8], weights: &[u8], sums: &mut [u8]) {
        static STEPS: [isize; DEPTH_BLOCK] = {
            let (mut steps, mut step) = ([0; DEPTH_BLOCK], 0);
            while step < DEPTH_BLOCK {
                steps[step] = (step * WORD) as isize;
                step += 1;
            }
            steps
        };
        let stride = Offsets { lhs: (self.inputs * WORD) as isize, rhs: 0, out: (self.outputs * WORD) as isize };
        let (width, panel_bytes) = (self.kernels.panel_width(), self.panel_bytes());
        let (whole, last) = (Rows::even(TILE_ROWS, stride), Rows::even((patches - 1) % TILE_ROWS + 1, stride));
        for depth in blocks(0..self.inputs, DEPTH_BLOCK) {
            for columns in blocks(0..self.outputs, WEIGHT_BYTES.div_ceil(depth.len() * panel_bytes) * width) {
                let panels = Panels {
                    start: weights[(columns.start / width * self.inputs + depth.start) * panel_bytes..].as_ptr(),
                    depth_step: panel_bytes as isize,
                    panel_step: (self.inputs * panel_bytes) as isize,
                    columns,
                    accumulate: depth.start > 0,
                };
                let mut calls = TileCalls::new(self.kernels, &panels, &STEPS[..depth.len()], None);
                let at =
                    Pointers { lhs: inputs[depth.start * WORD..].as_ptr(), rhs: panels.start, out: sums.as_mut_ptr() };
                let repeat = Axis { size: (patches - 1) / TILE_ROWS, stride: stride * TILE_ROWS };
                let end = at + repeat.stride * repeat.size;
                // SAFETY: the caller's promise.
                unsafe {
                    calls.multiply(at.lhs, at.out, &whole, repeat);
                    calls.multiply(end.lhs, end.out, &last, Axis::ONCE);
                }
            }
        }
    }
}

fn offsets(indices: Range<usize>, step: usize) -> Result<Scratch<isize>, OutOfMemory> {
    let mut offsets = Scratch::new(indices.len())?;
    offsets.iter_mut().zip(indices).for_each(|(offset, index)| *offset = (index * step) as isize);
    Ok(offsets)
}
