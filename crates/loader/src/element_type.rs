//! The types of elements.

use pjrt_c_api::PJRT_Buffer_Type;

macro_rules! element_types {
    ($($variant:ident $raw:ident $name:literal $size:literal,)*) => {
        /// The type of the elements of an array.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum ElementType {
            $(#[doc = concat!("`", $name, "`.")] $variant,)*
        }

        /// In the order of the variants.
        const TYPES: &[(ElementType, PJRT_Buffer_Type, &str, usize)] =
            &[$((ElementType::$variant, PJRT_Buffer_Type::$raw, $name, $size),)*];
    };
}

element_types! {
    Pred PRED "pred" 1,
    S1 S1 "s1" 1,
    S2 S2 "s2" 1,
    S4 S4 "s4" 1,
    S8 S8 "s8" 1,
    S16 S16 "s16" 2,
    S32 S32 "s32" 4,
    S64 S64 "s64" 8,
    U1 U1 "u1" 1,
    U2 U2 "u2" 1,
    U4 U4 "u4" 1,
    U8 U8 "u8" 1,
    U16 U16 "u16" 2,
    U32 U32 "u32" 4,
    U64 U64 "u64" 8,
    F4e2m1fn F4E2M1FN "f4e2m1fn" 1,
    F6e2m3fn F6E2M3FN "f6e2m3fn" 1,
    F6e3m2fn F6E3M2FN "f6e3m2fn" 1,
    F8e3m4 F8E3M4 "f8e3m4" 1,
    F8e4m3 F8E4M3 "f8e4m3" 1,
    F8e4m3fn F8E4M3FN "f8e4m3fn" 1,
    F8e4m3fnuz F8E4M3FNUZ "f8e4m3fnuz" 1,
    F8e4m3b11fnuz F8E4M3B11FNUZ "f8e4m3b11fnuz" 1,
    F8e5m2 F8E5M2 "f8e5m2" 1,
    F8e5m2fnuz F8E5M2FNUZ "f8e5m2fnuz" 1,
    F8e8m0fnu F8E8M0FNU "f8e8m0fnu" 1,
    F16 F16 "f16" 2,
    Bf16 BF16 "bf16" 2,
    F32 F32 "f32" 4,
    F64 F64 "f64" 8,
    C64 C64 "c64" 8,
    C128 C128 "c128" 16,
}

impl ElementType {
    /// The name in HLO text, such as `f32`.
    pub fn name(self) -> &'static str {
        TYPES[self as usize].2
    }

    /// The type with this name in HLO text.
    pub fn from_name(name: &str) -> Option<ElementType> {
        TYPES.iter().find(|entry| entry.2 == name).map(|entry| entry.0)
    }

    /// The bytes that one element takes on the host, where types of under 8 bits take one.
    pub fn size(self) -> usize {
        TYPES[self as usize].3
    }

    pub(crate) fn to_raw(self) -> PJRT_Buffer_Type {
        TYPES[self as usize].1
    }

    pub(crate) fn from_raw(raw: PJRT_Buffer_Type) -> Option<ElementType> {
        TYPES.iter().find(|entry| entry.1 == raw).map(|entry| entry.0)
    }
}

impl std::fmt::Display for ElementType {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

/// A Rust type that is an element type.
pub trait Element: bytemuck::Pod {
    /// The element type.
    const TYPE: ElementType;
}

macro_rules! elements {
    ($($native:ty: $variant:ident),*) => {
        $(impl Element for $native {
            const TYPE: ElementType = ElementType::$variant;
        })*
    };
}

elements!(i8: S8, i16: S16, i32: S32, i64: S64, u8: U8, u16: U16, u32: U32, u64: U64, f32: F32, f64: F64);
