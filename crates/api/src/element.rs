//! Rust types that are element types.

use bytemuck::{CheckedBitPattern, NoUninit};
use half::{bf16, f16};
use num_complex::Complex;

use crate::ElementType;

/// A Rust type with the same bits as an [`ElementType`].
pub trait Element: NoUninit + CheckedBitPattern + Send + Sync {
    /// That element type.
    const TYPE: ElementType;
}

macro_rules! elements {
    ($($native:ty: $variant:ident,)*) => {
        $(impl Element for $native {
            const TYPE: ElementType = ElementType::$variant;
        })*
    };
}

elements! {
    bool: Pred,
    i8: S8, i16: S16, i32: S32, i64: S64,
    u8: U8, u16: U16, u32: U32, u64: U64,
    bf16: BF16, f16: F16, f32: F32, f64: F64,
    Complex<f32>: C64, Complex<f64>: C128,
}
