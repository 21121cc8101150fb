//! [`Binary::Scale`](pjrt_cpu_kernel_ir::Binary::Scale) without an instruction for it.
//!
//! Adding a rounder to the exponent leaves it in the low bits of the sum, with twice the bias. Each half of that makes
//! a power of two. The product with the first is exact, and that with the second reaches subnormals and infinity.

use pjrt_cpu_kernel_ir::Type;

pub struct Scaling {
    /// The bits of the rounder.
    pub rounder: u64,
    pub mantissa_bits: u64,
}

impl Scaling {
    pub fn of(ty: Type) -> Self {
        if ty == Type::F32 {
            Self { rounder: (((3 << 22) + 2 * 127) as f32).to_bits().into(), mantissa_bits: 23 }
        } else {
            Self { rounder: (((3_i64 << 51) + 2 * 1023) as f64).to_bits(), mantissa_bits: 52 }
        }
    }
}
