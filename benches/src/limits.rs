//! The most that the machine can compute and read.

use std::hint::black_box;

use pjrt_cpu_kernels_base::Context;
use pulp::{Simd, WithSimd};

use crate::median_seconds;

/// Enough independent sums to keep every multiply-add unit busy.
const CHAINS: usize = 12;
const STEPS: usize = 500_000;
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

pub fn peak_gflops(Context { isa, threads }: Context<'_>) -> f64 {
    let operations = isa.dispatch(MultiplyAdds) * threads.count();
    let seconds = median_seconds(|| threads.run(threads.count(), &|_, _| _ = isa.dispatch(MultiplyAdds)));
    operations as f64 / seconds / 1e9
}

pub fn memory_bandwidth(Context { threads, .. }: Context<'_>) -> f64 {
    let mut words = vec![1u64; UNCACHED_BYTES / 8];
    let read = |_, chunk: &mut [u64]| _ = black_box(chunk.iter().fold(0, |all, word| all | word));
    UNCACHED_BYTES as f64 / median_seconds(|| threads.for_each_chunk(&mut words, 1 << 18, read)) / 1e9
}
