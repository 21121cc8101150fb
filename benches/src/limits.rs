//! The most that the machine can compute and read.

use std::hint::black_box;
use std::time::Duration;

use pjrt_cpu_kernels_base::{Context, Scratch};
use pulp::{Simd, WithSimd};

use crate::{median_seconds, median_within};

/// Enough independent sums to keep every multiply-add unit busy.
const CHAINS: usize = 12;
const STEPS: usize = 20_000;
/// Many, so that a fast core makes up for a slow one, as it does in the kernels.
const TASKS_PER_THREAD: usize = 32;
const PEAK_TIME: Duration = Duration::from_millis(8);
const UNCACHED_BYTES: usize = 256 << 20;

/// Returns the number of operations that it did.
struct MultiplyAdds;

impl WithSimd for MultiplyAdds {
    type Output = usize;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> usize {
        let (mut sums, factor) = (black_box([simd.splat_f32s(1.0); CHAINS]), simd.splat_f32s(black_box(0.5)));
        for _ in 0..STEPS {
            for sum in &mut sums {
                *sum = simd.mul_add_e_f32s(*sum, factor, factor);
            }
        }
        black_box(sums);
        2 * STEPS * CHAINS * S::F32_LANES
    }
}

/// The `f32` GFLOP/s of nothing but multiply-adds on all the threads. For `f64` it is half.
pub fn peak_gflops(Context { isa, threads }: Context<'_>) -> f64 {
    let tasks = TASKS_PER_THREAD * threads.count();
    let operations = isa.dispatch(MultiplyAdds) * tasks;
    let seconds = median_within(PEAK_TIME, || threads.run(tasks, &|_, _| _ = isa.dispatch(MultiplyAdds)));
    operations as f64 / seconds / 1e9
}

/// Each thread reads several streams side by side, for one alone leaves the memory idle.
pub fn memory_bandwidth(Context { threads, .. }: Context<'_>) -> f64 {
    const CHUNK: usize = 1 << 18;
    const STREAMS: usize = 8;
    let mut words = Scratch::<u64>::new(UNCACHED_BYTES / 8).expect("room for the array");
    words.fill(1);
    let read = |_, chunk: &mut [u64]| {
        let line =
            |index: usize| (0..STREAMS).fold(0, |all, stream| all | chunk[stream * (CHUNK / STREAMS) + 8 * index]);
        black_box((0..CHUNK / STREAMS / 8).fold(0, |all, index| all | line(index)));
    };
    UNCACHED_BYTES as f64 / median_seconds(|| threads.for_each_chunk(&mut words, CHUNK, read)) / 1e9
}
