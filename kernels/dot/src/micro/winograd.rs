//! The transforms of Winograd's F(2 × 2, 3 × 3), with a channel in each lane.
//!
//! Each turns a small square into sixteen *planes*, or back, by applying one line transform down and then across.

use std::marker::PhantomData;

use crate::simd::{Arithmetic, Register, Routine};

pub const PLANES: usize = 16;

/// The constants of the transforms. Multiplying by them is exact.
struct Lines<M: Arithmetic> {
    minus_one: M::Register,
    half: M::Register,
}

impl<M: Arithmetic<Scalar = f32>> Lines<M> {
    #[inline(always)]
    unsafe fn new() -> Self {
        // SAFETY: the caller promises the instructions, and each address is that of an `f32`.
        unsafe {
            let minus_one = M::Register::splat(std::ptr::from_ref(&-1f32).cast());
            Lines { minus_one, half: M::Register::splat(std::ptr::from_ref(&0.5f32).cast()) }
        }
    }

    #[inline(always)]
    unsafe fn subtract(&self, a: M::Register, b: M::Register) -> M::Register {
        // SAFETY: the caller promises the instructions.
        unsafe { M::add_product(a, b, self.minus_one) }
    }

    #[inline(always)]
    unsafe fn input(&self, [a, b, c, d]: [M::Register; 4]) -> [M::Register; 4] {
        // SAFETY: the caller promises the instructions.
        unsafe { [self.subtract(a, c), M::add(b, c), self.subtract(c, b), self.subtract(b, d)] }
    }

    #[inline(always)]
    unsafe fn kernel(&self, [a, b, c]: [M::Register; 3]) -> [M::Register; 4] {
        // SAFETY: the caller promises the instructions.
        unsafe {
            let (ends, zero) = (M::add(a, c), M::Register::zero());
            let (sum, difference) = (M::add(ends, b), self.subtract(ends, b));
            [a, M::add_product(zero, sum, self.half), M::add_product(zero, difference, self.half), c]
        }
    }

    #[inline(always)]
    unsafe fn output(&self, [a, b, c, d]: [M::Register; 4]) -> [M::Register; 2] {
        // SAFETY: the caller promises the instructions.
        unsafe { [M::add(a, M::add(b, c)), self.subtract(self.subtract(b, c), d)] }
    }
}

#[inline(always)]
unsafe fn store_planes<R: Register>(line: [R; 4], row: usize, to: *mut u8, plane_step: usize) {
    for (column, value) in line.iter().enumerate() {
        // SAFETY: the caller promises that the planes are in bounds.
        unsafe { value.store(to.add((4 * row + column) * plane_step)) };
    }
}

/// A 4 × 4 patch of the input, with a whole number of registers of channels.
pub struct InputPatch {
    /// The first channel of each pixel, row by row. Padding is null.
    pub pixels: [*const u8; PLANES],
    pub vectors: usize,
    /// The bytes from `TILE_VECTORS` registers of channels to the next.
    pub panel_step: usize,
    pub to: *mut u8,
    pub plane_step: usize,
}

pub struct InputKernel<M>(PhantomData<M>);

impl<M: Arithmetic<Scalar = f32>> Routine for InputKernel<M> {
    type Args = InputPatch;

    #[inline(always)]
    unsafe fn run(patch: &InputPatch) {
        // SAFETY: the caller's promise, and null pixels are not read.
        unsafe {
            if patch.pixels.iter().any(|pixel| pixel.is_null()) {
                Self::transform::<true>(patch)
            } else {
                Self::transform::<false>(patch)
            }
        }
    }
}

impl<M: Arithmetic<Scalar = f32>> InputKernel<M> {
    #[inline(always)]
    unsafe fn transform<const PADDED: bool>(patch: &InputPatch) {
        for vector in 0..patch.vectors {
            let offset = vector / M::TILE_VECTORS * patch.panel_step + vector % M::TILE_VECTORS * M::Register::BYTES;
            // SAFETY: the caller promises that the pixels and the planes are in bounds.
            unsafe {
                let (lines, mut columns) = (Lines::<M>::new(), [[M::Register::zero(); 4]; 4]);
                for (x, column) in columns.iter_mut().enumerate() {
                    for (y, value) in column.iter_mut().enumerate() {
                        let pixel = patch.pixels[4 * y + x];
                        if !(PADDED && pixel.is_null()) {
                            *value = M::Register::load(pixel.add(offset));
                        }
                    }
                    *column = lines.input(*column);
                }
                let ([a, b, c, d], to) = (columns, patch.to.add(vector * M::Register::BYTES));
                for y in 0..4 {
                    store_planes(lines.input([a[y], b[y], c[y], d[y]]), y, to, patch.plane_step);
                }
            }
        }
    }
}

/// Part of a packed panel of weights, which becomes the same part of a panel in each plane.
pub struct Weights {
    pub from: *const u8,
    /// The bytes between taps, taken row by row, and between input channels.
    pub tap_step: usize,
    pub channel_step: usize,
    pub channels: usize,
    pub vectors: usize,
    pub to: *mut u8,
    pub plane_step: usize,
}

pub struct WeightsKernel<M>(PhantomData<M>);

impl<M: Arithmetic<Scalar = f32>> Routine for WeightsKernel<M> {
    type Args = Weights;

    #[inline(always)]
    unsafe fn run(args: &Weights) {
        for channel in 0..args.channels {
            for vector in 0..args.vectors {
                // SAFETY: the caller promises that the weights and the planes are in bounds.
                unsafe {
                    let from = args.from.add(channel * args.channel_step + vector * M::Register::BYTES);
                    let (lines, mut columns) = (Lines::<M>::new(), [[M::Register::zero(); 4]; 3]);
                    for (x, column) in columns.iter_mut().enumerate() {
                        let (top, down) = (from.add(x * args.tap_step), 3 * args.tap_step);
                        let (first, second) = (M::Register::load(top), M::Register::load(top.add(down)));
                        *column = lines.kernel([first, second, M::Register::load(top.add(2 * down))]);
                    }
                    let [a, b, c] = columns;
                    let to = args.to.add((channel * M::TILE_VECTORS + vector) * M::Register::BYTES);
                    for y in 0..4 {
                        store_planes(lines.kernel([a[y], b[y], c[y]]), y, to, args.plane_step);
                    }
                }
            }
        }
    }
}

/// A 2 × 2 patch of the result, with a whole number of registers of channels.
pub struct OutputPatch {
    pub from: *const u8,
    pub plane_step: usize,
    pub vectors: usize,
    /// The first channel of each pixel, row by row. A pixel beyond the result is null.
    pub pixels: [*mut u8; 4],
    pub channel_step: usize,
    /// One register, which turns to NaN in some lane if a result is not finite.
    pub alarm: *mut u8,
}

pub struct OutputKernel<M>(PhantomData<M>);

impl<M: Arithmetic<Scalar = f32>> Routine for OutputKernel<M> {
    type Args = OutputPatch;

    #[inline(always)]
    unsafe fn run(patch: &OutputPatch) {
        // SAFETY: the caller promises that the planes, the pixels and the alarm are in bounds.
        unsafe {
            let (lines, zero, mut alarm) = (Lines::<M>::new(), M::Register::zero(), M::Register::load(patch.alarm));
            for vector in 0..patch.vectors {
                let mut columns = [[zero; 2]; 4];
                for (x, column) in columns.iter_mut().enumerate() {
                    let mut line = [zero; 4];
                    for (y, value) in line.iter_mut().enumerate() {
                        *value = M::Register::load(
                            patch.from.add((4 * y + x) * patch.plane_step + vector * M::Register::BYTES),
                        );
                    }
                    *column = lines.output(line);
                }
                let [a, b, c, d] = columns;
                for y in 0..2 {
                    let [left, right] = lines.output([a[y], b[y], c[y], d[y]]);
                    alarm = M::add_product(alarm, M::add(left, right), zero);
                    Self::store(patch, patch.pixels[2 * y], vector, left);
                    Self::store(patch, patch.pixels[2 * y + 1], vector, right);
                }
            }
            alarm.store(patch.alarm);
        }
    }
}

impl<M: Arithmetic<Scalar = f32>> OutputKernel<M> {
    #[inline(always)]
    unsafe fn store(patch: &OutputPatch, pixel: *mut u8, vector: usize, value: M::Register) {
        if pixel.is_null() {
            return;
        }
        // SAFETY: the caller promises that the pixel's channels are in bounds.
        unsafe {
            let to = pixel.add(vector * M::Register::LANES * patch.channel_step);
            if patch.channel_step == size_of::<f32>() {
                return value.store(to);
            }
            for lane in 0..M::Register::LANES {
                to.add(lane * patch.channel_step)
                    .cast::<f32>()
                    .write((&raw const value).cast::<f32>().add(lane).read());
            }
        }
    }
}
