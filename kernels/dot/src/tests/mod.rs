//! Every kernel against naive references.
//!
//! Operands are small integers, so that every sum is exact in any order and results must match bit for bit.

mod conv;
mod dot;
mod gram;
mod long_sums;

use std::cell::Cell;
use std::sync::LazyLock;

use fastrand::Rng;
use half::{bf16, f16};
use pjrt_cpu_kernels_base::{Caches, Isa, Scratch, Target, Threads, Vendor};

use crate::Element::{self, *};
use crate::{Error, Layout, Packing};

/// Every instruction set, both sides of each vendor's quirk, and caches from the smallest to the largest.
///
/// An instruction set that the CPU lacks falls back to a narrower one, or to an emulation.
#[cfg(target_arch = "x86_64")]
const TARGETS: [Target; 5] = [
    Target::neon_server(),
    Target::avx2_laptop(),
    Target::avx512_server().with_isa(Isa::Avx2),
    Target::avx512_server(),
    Target::avx512_server().with_vendor(Vendor::Intel).with_caches(Caches {
        l1: 16 << 10,
        l2: 128 << 10,
        ..Caches::USUAL
    }),
];
/// Other architectures have one instruction set.
#[cfg(not(target_arch = "x86_64"))]
const TARGETS: [Target; 2] = [
    Target::neon_server(),
    Target::neon_server().with_vendor(Vendor::Amd).with_caches(Caches { l1: 16 << 10, l2: 128 << 10, ..Caches::USUAL }),
];
static THREADS: LazyLock<[Threads; 3]> = LazyLock::new(|| [1, 2, 7].map(Threads::new));

thread_local!(pub static CUTS_EAGERLY: Cell<bool> = const { Cell::new(false) });
thread_local!(static PACKED_PLANS: Cell<usize> = const { Cell::new(0) });

/// The left operand's type, the right's and the result's.
const TYPES: [[Element; 3]; 17] = [
    [F32, F32, F32],
    [F64, F64, F64],
    [C64, C64, C64],
    [C128, C128, C128],
    [Bf16, Bf16, F32],
    [Bf16, Bf16, Bf16],
    [F16, F16, F16],
    [F32, Bf16, F32],
    [F16, F32, F32],
    [F32, S8, F32],
    [S8, Bf16, F32],
    [S8, S8, S32],
    [U8, S8, S32],
    [S8, U8, S32],
    [U8, U8, S32],
    [S32, S32, S32],
    [S32, S8, S32],
];

fn random_types(rng: &mut Rng) -> [Element; 3] {
    TYPES[if rng.bool() { rng.usize(..2) } else { rng.usize(..TYPES.len()) }]
}

/// A real part and an imaginary part.
type Value = [i64; 2];

fn add_product(sum: &mut Value, a: Value, b: Value) {
    *sum = [sum[0] + a[0] * b[0] - a[1] * b[1], sum[1] + a[0] * b[1] + a[1] * b[0]];
}

fn encode(element: Element, [re, im]: Value, to: &mut [u8]) {
    match element {
        S8 | U8 => to[0] = re as u8,
        S32 => to.copy_from_slice(&(re as i32).to_ne_bytes()),
        F16 => to.copy_from_slice(&f16::from_f32(re as f32).to_ne_bytes()),
        Bf16 => to.copy_from_slice(&bf16::from_f32(re as f32).to_ne_bytes()),
        F32 => to.copy_from_slice(&(re as f32).to_ne_bytes()),
        F64 => to.copy_from_slice(&(re as f64).to_ne_bytes()),
        C64 => to.copy_from_slice(bytemuck::bytes_of(&[re as f32, im as f32])),
        C128 => to.copy_from_slice(bytemuck::bytes_of(&[re as f64, im as f64])),
    }
}

/// For each index into `sizes` in row-major order, its dot product with `strides`.
fn offsets(sizes: &[usize], strides: &[usize]) -> Vec<usize> {
    sizes.iter().zip(strides).fold(vec![0], |outer, (&size, &stride)| {
        outer.iter().flat_map(|start| (0..size).map(move |index| start + index * stride)).collect()
    })
}

struct Array {
    element: Element,
    sizes: Vec<usize>,
    strides: Vec<usize>,
    /// By offset. The gaps are `None`, and become all ones in memory, which is NaN.
    values: Vec<Option<Value>>,
}

impl Array {
    /// Random values, with the dimensions in memory in the order `nesting`, and `gap` elements after each.
    fn new(rng: &mut Rng, element: Element, sizes: &[usize], nesting: &[usize], gap: usize) -> Array {
        let mut strides = vec![0; sizes.len()];
        nesting.iter().rev().fold(1, |stride, &axis| {
            strides[axis] = stride;
            stride * sizes[axis] + gap
        });
        let offsets = offsets(sizes, &strides);
        let mut values = vec![None; offsets.iter().max().map_or(0, |last| last + 1)];
        for offset in offsets {
            values[offset] = Some(match element {
                S8 => [rng.i8(..).into(), 0],
                U8 => [rng.u8(..).into(), 0],
                S32 => [rng.i64(-1 << 20..1 << 20), 0],
                C64 | C128 => [rng.i64(-4..5), rng.i64(-4..5)],
                _ => [rng.i64(-4..5), 0],
            });
        }
        Array { element, sizes: sizes.to_vec(), strides, values }
    }

    /// As [`Array::new`], with the dimensions in any order and sometimes with gaps.
    fn scrambled(rng: &mut Rng, element: Element, sizes: &[usize]) -> Array {
        let mut nesting: Vec<usize> = (0..sizes.len()).collect();
        if rng.u8(..3) > 0 {
            rng.shuffle(&mut nesting);
        }
        let gap = usize::from(rng.u8(..5) == 0);
        Array::new(rng, element, sizes, &nesting, gap)
    }

    fn layout(&self) -> Layout {
        Layout::strided(self.element, &self.sizes, &self.strides)
    }

    fn offsets(&self, axes: std::ops::Range<usize>) -> Vec<usize> {
        offsets(&self.sizes[axes.clone()], &self.strides[axes])
    }

    fn at(&self, offset: usize) -> Value {
        self.values[offset].unwrap()
    }

    /// The array in memory, followed by a guard of all ones.
    fn bytes(&self) -> Scratch<u8> {
        let size = self.element.size();
        let mut bytes = Scratch::new(self.values.len() * size + 64).unwrap();
        bytes.fill(0xff);
        for (value, to) in self.values.iter().zip(bytes.chunks_mut(size)) {
            value.iter().for_each(|&value| encode(self.element, value, to));
        }
        bytes
    }
}

/// The weights as a plan with this packing takes them. What follows them is NaN.
fn packed(packing: &Packing, weights: &Array) -> Scratch<u8> {
    let mut bytes = Scratch::new(packing.bytes() + 512).unwrap();
    bytes.fill(0xff);
    packing.pack(&THREADS[1], &weights.bytes(), &mut bytes).unwrap();
    PACKED_PLANS.set(PACKED_PLANS.get() + 1);
    bytes
}

type Run<'a> = dyn Fn(&Threads, &[u8], &[u8], &mut [u8]) -> Result<(), Error> + 'a;

/// Checks that `run` gives `expected`, and writes nothing else, on one thread and on several.
fn assert_computes(lhs: &Array, rhs: &Array, expected: &Array, case: &dyn Fn() -> String, run: &Run<'_>) {
    let (lhs_bytes, rhs_bytes, expected_bytes) = (lhs.bytes(), rhs.bytes(), expected.bytes());
    let mut result = expected.bytes();
    for threads in [&THREADS[0], &THREADS[2]] {
        result.fill(0xff);
        run(threads, &lhs_bytes, &rhs_bytes, &mut result).unwrap();
        let wrong = result.iter().zip(expected_bytes.iter()).position(|(got, want)| got != want);
        let layouts = || [lhs, rhs, expected].map(Array::layout);
        assert!(wrong.is_none(), "byte {wrong:?} is wrong on {threads:?} for {} of {:?}", case(), layouts());
    }
}

/// Checks that `run`, on inexact `f32` sums, gives the same bits on 1, 2 and 7 threads.
fn assert_ignores_thread_count(lens: [usize; 3], run: &Run<'_>) {
    let mut rng = Rng::with_seed(0);
    let [lhs, rhs] = [0, 1].map(|side| (0..lens[side]).map(|_| rng.f32() - 0.5).collect::<Vec<_>>());
    let results = THREADS.each_ref().map(|threads| {
        let mut result = vec![0u32; lens[2]];
        run(threads, bytemuck::cast_slice(&lhs), bytemuck::cast_slice(&rhs), bytemuck::cast_slice_mut(&mut result))
            .unwrap();
        result
    });
    assert!(results[0] == results[1] && results[0] == results[2], "bits differ for arrays of {lens:?}");
}
