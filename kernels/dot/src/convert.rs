//! Passes over whole arrays, before and after a product.

use std::ops::{Neg, Range};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use pjrt_cpu_kernels_base::{OutOfMemory, Scratch, Threads};

use crate::Element;
use crate::axes::{Axis, Pointers};
use crate::simd::Scalar;

/// The elements that are worth a task, at about a cycle each.
pub fn chunk_len(threads: &Threads) -> usize {
    threads.target().task_items(1)
}

/// Covers `0..len` with chunks, in parallel.
pub fn for_each_chunk(threads: &Threads, len: usize, work: &(dyn Fn(Range<usize>) + Sync)) {
    let chunk_len = chunk_len(threads);
    threads.run(len.div_ceil(chunk_len), &|index, _| work(index * chunk_len..len.min((index + 1) * chunk_len)));
}

fn map<From: Pod, To: Pod>(from: &[u8], to: &mut [u8], convert: impl Fn(From) -> To) {
    cast_slice_mut(to).iter_mut().zip(cast_slice(from)).for_each(|(to, &from)| *to = convert(from));
}

/// A copy of an array of narrow elements, with each made a word of the type `sum`.
pub fn widen(threads: &Threads, [element, sum]: [Element; 2], from: &[u8]) -> Result<Scratch<u8>, OutOfMemory> {
    let (size, chunk_len) = (element.size(), chunk_len(threads));
    let mut words = Scratch::new(from.len() / size * 4)?;
    threads.for_each_chunk(&mut words, chunk_len * 4, |index, to| {
        let from = &from[index * chunk_len * size..][..to.len() / 4 * size];
        match element {
            Element::F16 => cast_slice::<_, f16>(from).convert_to_f32_slice(cast_slice_mut(to)),
            Element::Bf16 => map(from, to, |bits: u16| u32::from(bits) << 16),
            Element::S8 if sum == Element::F32 => map(from, to, |value: i8| f32::from(value)),
            Element::S8 => map(from, to, |value: i8| i32::from(value)),
            _ => map(from, to, |value: u8| i32::from(value)),
        }
    });
    Ok(words)
}

/// What meets the real parts of the other operand, and what its imaginary ones, in place of `b`.
#[derive(Clone, Copy)]
pub enum Turn {
    /// `b` and `ib`.
    Plain,
    /// The same for the conjugate of `b`.
    Conjugated,
    /// `b` and `-ib`, which conjugates the other operand.
    Backwards,
}

/// An array of complex numbers, followed by the same array after a quarter turn.
pub fn with_quarter_turn(
    threads: &Threads,
    element: Element,
    turn: Turn,
    from: &[u8],
) -> Result<Scratch<u8>, OutOfMemory> {
    fn fill<T: Pod + Neg<Output = T>>(turn: Turn, is_turned: bool, from: &[u8], to: &mut [u8]) {
        match (turn, is_turned) {
            (Turn::Plain | Turn::Backwards, false) => to.copy_from_slice(from),
            (Turn::Plain, true) => map(from, to, |[re, im]: [T; 2]| [-im, re]),
            (Turn::Backwards, true) => map(from, to, |[re, im]: [T; 2]| [im, -re]),
            (Turn::Conjugated, false) => map(from, to, |[re, im]: [T; 2]| [re, -im]),
            (Turn::Conjugated, true) => map(from, to, |[re, im]: [T; 2]| [im, re]),
        }
    }
    let fill = if element == Element::C64 { fill::<f32> } else { fill::<f64> };
    let (mut planes, chunk_bytes) = (Scratch::new(2 * from.len())?, chunk_len(threads) * element.size());
    let (plain, turned) = planes.split_at_mut(from.len());
    for (plane, is_turned) in [(plain, false), (turned, true)] {
        threads.for_each_chunk(plane, chunk_bytes, |index, to| {
            fill(turn, is_turned, &from[index * chunk_bytes..][..to.len()], to);
        });
    }
    Ok(planes)
}

/// Adds to `total` each array of its size in `parts`, in order.
pub fn add_words(threads: &Threads, element: Element, total: &mut [u8], parts: &[u8]) {
    fn add<T: Pod + Scalar>(total: &mut [u8], part: &[u8]) {
        cast_slice_mut::<_, T>(total).iter_mut().zip(cast_slice(part)).for_each(|(sum, &x)| *sum = sum.plus(x));
    }
    let add = match element {
        Element::F32 => add::<f32>,
        Element::F64 => add::<f64>,
        _ => add::<i32>,
    };
    let (len, chunk_bytes) = (total.len(), chunk_len(threads));
    threads.for_each_chunk(total, chunk_bytes, |index, total| {
        for part in parts.chunks(len) {
            add(total, &part[index * chunk_bytes..][..total.len()]);
        }
    });
}

/// Rounds to nearest, with ties to even. Unlike `bf16::from_f32` it has no branch, so loops vectorize.
#[inline(always)]
fn round_to_bf16(value: f32) -> bf16 {
    let bits = value.to_bits();
    let rounded = if value.is_nan() { bits | 0x40_0000 } else { bits.wrapping_add(0x7fff + (bits >> 16 & 1)) };
    bf16::from_bits((rounded >> 16) as u16)
}

/// Copies a run of sums from `at.lhs` to `at.out`, as type `element`.
///
/// # Safety
/// Both runs must be aligned and in bounds, and nothing else may use the second.
#[inline(always)]
pub unsafe fn store_run(element: Element, at: Pointers, run: Axis) {
    #[inline(always)]
    unsafe fn store<From: Copy, To>(at: Pointers, run: Axis, convert: impl Fn(From) -> To) {
        let dense = Axis::new(run.size, size_of::<From>() as isize, 0, size_of::<To>() as isize);
        // SAFETY: the caller's promise.
        let copy = |at: Pointers| unsafe { at.out.cast::<To>().write(convert(at.lhs.cast::<From>().read())) };
        // With constant strides the loop vectorizes.
        if run.stride == dense.stride {
            for index in 0..run.size {
                copy(at + dense.stride * index);
            }
        } else {
            (0..run.size).for_each(|index| copy(at + run.stride * index));
        }
    }
    // SAFETY: the caller's promise.
    unsafe {
        match element {
            Element::F16 if (run.stride.lhs, run.stride.out) == (4, 2) => {
                let to = std::slice::from_raw_parts_mut(at.out.cast::<f16>(), run.size);
                to.convert_from_f32_slice(std::slice::from_raw_parts(at.lhs.cast(), run.size));
            }
            Element::F16 => store(at, run, f16::from_f32),
            Element::Bf16 => store(at, run, round_to_bf16),
            Element::F64 => store(at, run, |bits: u64| bits),
            _ => store(at, run, |bits: u32| bits),
        }
    }
}
