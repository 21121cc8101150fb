//! The transforms of Winograd's F(2 × 2, 3 × 3), with a channel in each lane.
//!
//! Each turns a small square into sixteen *planes*, or back, by applying one line transform down and then across.

use std::marker::PhantomData;

use super::CACHE_LINE;
use crate::simd::{Arithmetic, Register, Routine, prefetch};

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

    /// The transpose of [`Lines::output`], but for the sign of the last entry.
    #[inline(always)]
    unsafe fn gradient(&self, [a, b]: [M::Register; 2]) -> [M::Register; 4] {
        // SAFETY: the caller promises the instructions.
        unsafe { [a, M::add(a, b), self.subtract(a, b), b] }
    }

    /// The transpose of [`Lines::kernel`], with that sign.
    #[inline(always)]
    unsafe fn taps(&self, [a, b, c, d]: [M::Register; 4]) -> [M::Register; 3] {
        // SAFETY: the caller promises the instructions.
        unsafe {
            let zero = M::Register::zero();
            let middle = M::add_product(zero, M::add(b, c), self.half);
            [M::add(a, middle), M::add_product(zero, self.subtract(b, c), self.half), self.subtract(middle, d)]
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

/// Column `column` of the square that the planes hold.
#[inline(always)]
unsafe fn load_planes<R: Register>(column: usize, from: *const u8, plane_step: usize) -> [R; 4] {
    let (top, down) = (from.wrapping_add(column * plane_step), 4 * plane_step);
    // SAFETY: the caller promises that the planes are in bounds.
    unsafe { [R::load(top), R::load(top.add(down)), R::load(top.add(2 * down)), R::load(top.add(3 * down))] }
}

/// A small square of an image, with a whole number of registers of channels.
#[derive(Clone, Copy)]
pub struct Patch {
    /// The first channel of the first pixel, which need not exist.
    pub start: *mut u8,
    pub pixel_steps: [usize; 2],
    /// A bit for each row, and for each column, that lies within the image.
    pub within: [u32; 2],
    pub vectors: usize,
    /// The bytes between channels if it is written, and between `TILE_VECTORS` registers of them if it is read.
    pub channel_step: usize,
}

impl Patch {
    #[inline(always)]
    fn pixel(&self, y: usize, x: usize) -> *mut u8 {
        self.start.wrapping_add(y * self.pixel_steps[0] + x * self.pixel_steps[1])
    }

    #[inline(always)]
    fn has(&self, y: usize, x: usize) -> bool {
        (self.within[0] >> y) & (self.within[1] >> x) & 1 != 0
    }

    /// Asks for `bytes` of each of the first 2 × 2 pixels, well before they are used.
    #[inline]
    pub fn fetch(&self, bytes: usize) {
        for line in 0..bytes.div_ceil(CACHE_LINE) {
            for (y, x) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
                prefetch(self.pixel(y, x).wrapping_add(line * CACHE_LINE));
            }
        }
    }

    /// One register of each pixel of column `x`. Unless the patch `IS_WHOLE`, missing pixels are zero.
    #[inline(always)]
    unsafe fn column<M: Arithmetic, const SIDE: usize, const IS_WHOLE: bool>(
        &self,
        x: usize,
        vector: usize,
    ) -> [M::Register; SIDE] {
        let offset = vector / M::TILE_VECTORS * self.channel_step + vector % M::TILE_VECTORS * M::Register::BYTES;
        // SAFETY: the caller promises that the pixels within the image are in bounds.
        unsafe {
            let mut column = [M::Register::zero(); SIDE];
            for (y, value) in column.iter_mut().enumerate() {
                if IS_WHOLE || self.has(y, x) {
                    *value = M::Register::load(self.pixel(y, x).add(offset));
                }
            }
            column
        }
    }
}

/// A patch, and its place in the planes.
#[derive(Clone, Copy)]
pub struct Transform {
    pub patch: Patch,
    pub planes: *mut u8,
    pub plane_step: usize,
}

/// Takes a 4 × 4 patch of the input to the planes.
pub struct InputKernel<M>(PhantomData<M>);

impl<M: Arithmetic<Scalar = f32>> Routine for InputKernel<M> {
    type Args = Transform;

    #[inline(always)]
    unsafe fn run(args: &Transform) {
        // SAFETY: the caller's promise.
        unsafe {
            if args.patch.within == [0xf; 2] { Self::transform::<true>(*args) } else { Self::transform::<false>(*args) }
        }
    }
}

impl<M: Arithmetic<Scalar = f32>> InputKernel<M> {
    #[inline(always)]
    unsafe fn transform<const IS_WHOLE: bool>(Transform { patch, planes, plane_step }: Transform) {
        for vector in 0..patch.vectors {
            // SAFETY: the caller promises that the pixels and the planes are in bounds.
            unsafe {
                let (lines, mut columns) = (Lines::<M>::new(), [[M::Register::zero(); 4]; 4]);
                for (x, column) in columns.iter_mut().enumerate() {
                    *column = lines.input(patch.column::<M, 4, IS_WHOLE>(x, vector));
                }
                let ([a, b, c, d], to) = (columns, planes.add(vector * M::Register::BYTES));
                for y in 0..4 {
                    store_planes(lines.input([a[y], b[y], c[y], d[y]]), y, to, plane_step);
                }
            }
        }
    }
}

/// Takes a 2 × 2 patch of the result's gradient to the planes.
pub struct GradientKernel<M>(PhantomData<M>);

impl<M: Arithmetic<Scalar = f32>> Routine for GradientKernel<M> {
    type Args = Transform;

    #[inline(always)]
    unsafe fn run(&Transform { patch, planes, plane_step }: &Transform) {
        for vector in 0..patch.vectors {
            // SAFETY: the caller promises that the pixels and the planes are in bounds.
            unsafe {
                let (lines, to) = (Lines::<M>::new(), planes.add(vector * M::Register::BYTES));
                let left = lines.gradient(patch.column::<M, 2, false>(0, vector));
                let right = lines.gradient(patch.column::<M, 2, false>(1, vector));
                for y in 0..4 {
                    store_planes(lines.gradient([left[y], right[y]]), y, to, plane_step);
                }
            }
        }
    }
}

/// Registers of the planes, which become the same registers of nine taps.
pub struct Taps {
    pub planes: *const u8,
    pub plane_step: usize,
    pub vectors: usize,
    pub to: *mut u8,
    pub tap_step: usize,
}

pub struct TapsKernel<M>(PhantomData<M>);

impl<M: Arithmetic<Scalar = f32>> Routine for TapsKernel<M> {
    type Args = Taps;

    #[inline(always)]
    unsafe fn run(args: &Taps) {
        for offset in (0..args.vectors).map(|vector| vector * M::Register::BYTES) {
            // SAFETY: the caller promises that the planes and the taps are in bounds.
            unsafe {
                let (lines, mut columns) = (Lines::<M>::new(), [[M::Register::zero(); 3]; 4]);
                for (x, column) in columns.iter_mut().enumerate() {
                    *column = lines.taps(load_planes(x, args.planes.add(offset), args.plane_step));
                }
                let [a, b, c, d] = columns;
                for y in 0..3 {
                    for (x, tap) in lines.taps([a[y], b[y], c[y], d[y]]).iter().enumerate() {
                        tap.store(args.to.add((3 * y + x) * args.tap_step + offset));
                    }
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

/// A 2 × 2 patch of the result, which comes from the planes.
pub struct OutputPatch {
    pub transform: Transform,
    /// One register, which turns to NaN in some lane if a result is not finite.
    pub alarm: *mut u8,
}

pub struct OutputKernel<M>(PhantomData<M>);

impl<M: Arithmetic<Scalar = f32>> Routine for OutputKernel<M> {
    type Args = OutputPatch;

    #[inline(always)]
    unsafe fn run(args: &OutputPatch) {
        let Transform { patch, planes, plane_step } = args.transform;
        // SAFETY: the caller promises that the planes, the pixels and the alarm are in bounds.
        unsafe {
            let (lines, zero, mut alarm) = (Lines::<M>::new(), M::Register::zero(), M::Register::load(args.alarm));
            for vector in 0..patch.vectors {
                let mut columns = [[zero; 2]; 4];
                for (x, column) in columns.iter_mut().enumerate() {
                    *column = lines.output(load_planes(x, planes.add(vector * M::Register::BYTES), plane_step));
                }
                let [a, b, c, d] = columns;
                for y in 0..2 {
                    let pair = lines.output([a[y], b[y], c[y], d[y]]);
                    alarm = M::add_product(alarm, M::add(pair[0], pair[1]), zero);
                    Self::store(&patch, y, vector, pair);
                }
            }
            alarm.store(args.alarm);
        }
    }
}

impl<M: Arithmetic<Scalar = f32>> OutputKernel<M> {
    /// Stores one register of both pixels in row `y`.
    #[inline(always)]
    unsafe fn store(patch: &Patch, y: usize, vector: usize, pair: [M::Register; 2]) {
        let (lanes, step) = (M::Register::LANES, patch.channel_step);
        let at = |x: usize, lane: usize| patch.pixel(y, x).wrapping_add((vector * lanes + lane) * step);
        // SAFETY: the caller promises that the channels of the pixels within the image are in bounds.
        unsafe {
            if step == size_of::<f32>() {
                for (x, value) in pair.iter().enumerate() {
                    if patch.has(y, x) {
                        value.store(at(x, 0));
                    }
                }
                return;
            }
            let values = pair;
            let value = |x: usize, lane: usize| (&raw const values[x]).cast::<f32>().add(lane).read();
            if patch.has(y, 1) && patch.pixel_steps[1] == size_of::<f32>() {
                (0..lanes).for_each(|lane| at(0, lane).cast::<[f32; 2]>().write([value(0, lane), value(1, lane)]));
            } else {
                for x in (0..2).filter(|&x| patch.has(y, x)) {
                    (0..lanes).for_each(|lane| at(x, lane).cast::<f32>().write(value(x, lane)));
                }
            }
        }
    }
}
