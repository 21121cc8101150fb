//! Arrays of images, as the transforms read them.

use std::ops::Range;

use pjrt_cpu_kernels_base::{OutOfMemory, Scratch, Threads};

use super::{Steps, WORD, offsets};
use crate::axes::Axis;
use crate::axes::blocks;
use crate::micro::Kernels;
use crate::micro::pack::Pack;
use crate::micro::winograd::Patch;

/// Images whose channels are consecutive within each panel.
pub struct Images<'a> {
    original: &'a [u8],
    /// `[image, panel, y, x, channel]`, unless the original will do.
    packed: Option<Scratch<u8>>,
    steps: Steps,
    size: [usize; 2],
    kernels: &'static Kernels,
    panel_step: usize,
}

impl<'a> Images<'a> {
    /// # Safety
    /// `original` must be aligned, and hold `count` images with these sizes and steps.
    pub(super) unsafe fn new(
        kernels: &'static Kernels,
        threads: &Threads,
        original: &'a [u8],
        [count, channels]: [usize; 2],
        size: [usize; 2],
        steps: Steps,
    ) -> Result<Self, OutOfMemory> {
        let width = kernels.panel_width();
        if steps.channel == WORD {
            return Ok(Images { original, packed: None, steps, size, kernels, panel_step: width * WORD });
        }
        let (row_bytes, panels) = (size[1] * width * WORD, channels.div_ceil(width));
        let panel_step = size[0] * row_bytes;
        let mut packed = Scratch::<u8>::new((count * panels).saturating_mul(panel_step))?;
        let pixels = offsets(0..size[1], steps.pixel[1])?;
        let task_rows = (64usize << 10).div_ceil(row_bytes);
        threads.try_for_each_chunk(&mut packed, task_rows * row_bytes, |task, rows| {
            for (index, row) in (task * task_rows..).zip(rows.chunks_mut(row_bytes)) {
                let (image, first, y) = (index / size[0] / panels, index / size[0] % panels * width, index % size[0]);
                let channels = offsets(first..channels.min(first + width), steps.channel)?;
                let from = original[image * steps.image + y * steps.pixel[0]..].as_ptr();
                // SAFETY: the caller promises that the image is in bounds, and `row` is one panel of a row of it.
                unsafe { pack_panel(kernels, from, &pixels, &channels, row) };
            }
            Ok(())
        })?;
        let steps = Steps { image: panels * panel_step, channel: WORD, pixel: [row_bytes, width * WORD] };
        Ok(Images { original, packed: Some(packed), steps, size, kernels, panel_step })
    }

    /// Asks for the 2 × 2 pixels from `corner`, which need not exist.
    #[inline]
    pub fn fetch(&self, image: usize, corner: [isize; 2], channels: &Range<usize>) {
        let width = if self.packed.is_some() { self.kernels.panel_width() } else { channels.len() };
        for panel in blocks(channels.clone(), width) {
            self.patch::<2>(image, corner, &panel).fetch(panel.len() * WORD);
        }
    }

    /// The square of `SIDE` pixels from `corner`, for `channels`, which start a panel.
    #[inline]
    pub fn patch<const SIDE: usize>(&self, image: usize, corner: [isize; 2], channels: &Range<usize>) -> Patch {
        let start = self.packed.as_deref().unwrap_or(self.original).as_ptr().cast_mut();
        let start = start.wrapping_add((channels.start >> self.kernels.panel_width().ilog2()) * self.panel_step);
        let vectors = channels.len() >> self.kernels.lanes.ilog2();
        patch::<SIDE>(start, self.steps, self.size, (image, corner), vectors, self.panel_step)
    }
}

/// As [`Images::patch`] for any array.
#[inline]
pub(super) fn patch<const SIDE: usize>(
    start: *mut u8,
    steps: Steps,
    size: [usize; 2],
    (image, corner): (usize, [isize; 2]),
    vectors: usize,
    channel_step: usize,
) -> Patch {
    // A bit for each row or column that lies within the image.
    let within = |axis: usize| {
        let before = |index: isize| (1u32 << (index - corner[axis]).clamp(0, SIDE as isize)) - 1;
        before(size[axis] as isize) & !before(0)
    };
    let offset = |axis: usize| corner[axis].wrapping_mul(steps.pixel[axis] as isize);
    let start = start.wrapping_add(image * steps.image).wrapping_offset(offset(0)).wrapping_offset(offset(1));
    Patch { start, pixel_steps: steps.pixel, within: [within(0), within(1)], vectors, channel_step }
}

/// # Safety
/// The elements must be in bounds, and `to` must have room for a panel of them.
pub unsafe fn pack_panel(kernels: &Kernels, from: *const u8, depth: &[isize], columns: &[isize], to: &mut [u8]) {
    let (column_count, to) = (columns.len(), to.as_mut_ptr());
    let pack = Pack { from, depth, second_row: 0, columns, column_count, to, panel_step: 0, repeat: Axis::ONCE };
    // SAFETY: the caller's promise.
    unsafe { (kernels.pack_any)(&pack) }
}
