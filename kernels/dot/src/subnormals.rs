//! Tells whether a product of `bf16` could meet a subnormal number, which `vdpbf16ps` would take for zero.

use std::sync::atomic::{AtomicU16, Ordering};

use bytemuck::cast_slice;
use pjrt_cpu_kernels_base::{Context, Isa};

use crate::convert::for_each_chunk;

/// The least exponent among some `bf16` other than zero.
pub struct LeastExponent(AtomicU16);

impl LeastExponent {
    pub fn new() -> Self {
        LeastExponent(AtomicU16::new(u16::MAX))
    }

    pub fn include(&self, isa: Isa, values: &[u8]) {
        let found = isa.vectorize(
            #[inline(always)]
            || {
                // The shift drops the sign, and the subtraction makes zero the largest.
                let mut found = u16::MAX;
                for &bits in cast_slice::<u8, u16>(values) {
                    found = found.min((bits << 1).wrapping_sub(1));
                }
                found
            },
        );
        if found < self.0.load(Ordering::Relaxed) {
            self.0.fetch_min(found, Ordering::Relaxed);
        }
    }

    pub fn include_in_parallel(&self, cx: Context<'_>, values: &[u8]) {
        for_each_chunk(cx.threads, values.len() / 2, &|chunk| {
            self.include(cx.isa, &values[2 * chunk.start..2 * chunk.end])
        });
    }
}

/// Whether no `bf16` of the operands, and no sum of their products, is subnormal.
///
/// A normal `bf16` with exponent `e` is a multiple of `2^(e - 7)`. So every rounded sum is a multiple of
/// `2^(e₁ + e₂ - 14)` for the least exponents on each side, and it is enough that this power is normal.
pub fn stays_normal(operands: [LeastExponent; 2]) -> bool {
    let [left, right] = operands.map(|least| i32::from(least.0.into_inner().saturating_add(1) >> 8) - 127);
    left.min(right) >= -126 && left + right - 14 >= -126
}
