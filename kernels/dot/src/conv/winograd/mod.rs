//! 3 × 3 layers of `f32` by Winograd's F(2 × 2, 3 × 3), which needs 16 multiplications for 36.
//!
//! Larger tiles would need fewer still, but this one only adds, subtracts and halves: it is about as accurate as
//! the direct sum, exact on small integers, and each result depends on no input outside its own window.

mod forward;
mod gradient;
mod images;

use std::ops::Range;

use pjrt_cpu_kernels_base::{Isa, OutOfMemory, Scratch, Threads};

use self::forward::Forward;
use self::gradient::Gradient;
use super::arrays::Arrays;
use crate::Element::F32;
use crate::axes::{Axis, Offsets, Pointers};
use crate::micro::tile::{Panels, Rows, TILE_ROWS, TileCalls};
use crate::micro::{Kernels, WinogradKernels};

const WORD: usize = size_of::<f32>();
/// Added to the size of a plane, so that the planes do not share cache sets.
const SKEW: usize = 64;

/// The strides in bytes of the input, the kernel or the result, by role.
#[derive(Clone, Copy)]
struct Steps {
    image: usize,
    channel: usize,
    pixel: [usize; 2],
}

/// A convolution of `f32` in two dimensions, with no groups, strides or dilation.
#[derive(Clone, Copy)]
struct Layer {
    kernels: &'static Kernels,
    transforms: &'static WinogradKernels,
    images: usize,
    inputs: usize,
    outputs: usize,
    input_size: [usize; 2],
    taps: [usize; 2],
    output_size: [usize; 2],
    padding: [isize; 2],
    reversed: [bool; 2],
    input: Steps,
    kernel: Steps,
    result: Steps,
}

pub trait Winograd: Send + Sync {
    fn cycles(&self) -> f64;

    /// Computes the convolution, or returns false to leave it to the direct sums. It does so if a result is not
    /// finite, for the transforms subtract an infinity from itself.
    ///
    /// # Safety
    /// The slices must be aligned and hold their arrays.
    unsafe fn run(
        &self,
        threads: &Threads,
        input: &[u8],
        kernel: &[u8],
        result: &mut [u8],
    ) -> Result<bool, OutOfMemory>;
}

/// `None` unless the convolution is of the right kind.
pub(super) fn plan(isa: Isa, arrays: &Arrays<'_>) -> Option<Box<dyn Winograd>> {
    let [down, across] = <[_; 2]>::try_from(arrays.roles.windows).ok()?;
    let kernels = Kernels::of(isa, F32)?;
    let ([images, outputs, _], [inputs, ..]) = (arrays.sizes(0), arrays.sizes(1));
    let [input_size, taps, output_size] = [0, 1, 2].map(|array| [2, 3].map(|role| arrays.sizes(role)[array]));
    let is_plain = [down, across].iter().all(|w| [w.stride, w.input_dilation, w.kernel_dilation] == [1; 3])
        && [arrays.input, arrays.kernel, arrays.result].iter().all(|array| array.element == F32)
        && [arrays.roles.feature_groups, arrays.roles.batch_groups] == [1; 2];
    let transforms =
        kernels.winograd.as_ref().filter(|_| is_plain && !arrays.is_empty() && outputs % kernels.lanes == 0)?;
    let [input, kernel, result] = [0, 1, 2].map(|array| {
        let [image, channel, y, x] = [0, 1, 2, 3].map(|role| arrays.steps(role)[array] as usize);
        Steps { image, channel, pixel: [y, x] }
    });
    let padding = [down, across].map(|window| window.padding[0] as isize);
    let reversed = [down.reversed, across.reversed];
    let layer = Layer {
        kernels,
        transforms,
        images,
        inputs,
        outputs,
        input_size,
        taps,
        output_size,
        padding,
        reversed,
        input,
        kernel,
        result,
    };
    if taps == [3, 3] && inputs % kernels.lanes == 0 {
        Some(Box::new(Forward(layer)))
    } else if output_size == [3, 3] && images % kernels.lanes == 0 && reversed == [false; 2] {
        Some(Box::new(Gradient(layer)))
    } else {
        None
    }
}

/// The 2 × 2 patches that cover each of some images of `size`.
fn patch_count(images: usize, size: [usize; 2]) -> usize {
    images * size[0].div_ceil(2) * size[1].div_ceil(2)
}

/// The image of each patch in `range`, and the row and column of its first pixel.
fn corners(size: [usize; 2], range: Range<usize>) -> impl Iterator<Item = (usize, [isize; 2])> {
    let [down, across] = size.map(|size| size.div_ceil(2));
    let (mut image, mut y, mut x) = (range.start / across / down, range.start / across % down, range.start % across);
    range.map(move |_| {
        let corner = (image, [2 * y as isize, 2 * x as isize]);
        x += 1;
        if x == across {
            (image, y, x) = if y + 1 == down { (image + 1, 0, 0) } else { (image, y + 1, 0) };
        }
        corner
    })
}

/// The loop over the rows of a plane's product, as tiles.
struct PlaneRows {
    whole: Rows,
    repeat: Axis,
    last: Rows,
}

impl PlaneRows {
    fn new(count: usize, stride: Offsets) -> PlaneRows {
        let repeat = Axis { size: (count - 1) / TILE_ROWS, stride: stride * TILE_ROWS };
        PlaneRows {
            whole: Rows::even(TILE_ROWS, stride),
            repeat,
            last: Rows::even((count - 1) % TILE_ROWS + 1, stride),
        }
    }

    /// Requires what a microkernel does.
    unsafe fn multiply(
        &self,
        kernels: &'static Kernels,
        lhs: *const u8,
        depth: &[isize],
        panels: &Panels,
        out: *mut u8,
    ) {
        let mut calls = TileCalls::new(kernels, panels, depth, None);
        let end = Pointers { lhs, rhs: panels.start, out } + self.repeat.stride * self.repeat.size;
        // SAFETY: the caller's promise.
        unsafe {
            calls.multiply(lhs, out, &self.whole, self.repeat);
            calls.multiply(end.lhs, end.out, &self.last, Axis::ONCE);
        }
    }
}

fn offsets(indices: Range<usize>, step: usize) -> Result<Scratch<isize>, OutOfMemory> {
    let mut offsets = Scratch::new(indices.len())?;
    offsets.iter_mut().zip(indices).for_each(|(offset, index)| *offset = (index * step) as isize);
    Ok(offsets)
}
