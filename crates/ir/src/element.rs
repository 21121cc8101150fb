//! Element types.

use std::fmt;

use crate::{FloatFormat, Specials};

macro_rules! element_types {
    ($($variant:ident $name:literal $bits:literal,)*) => {
        /// The type of an array's elements.
        ///
        /// An element narrower than a byte takes a whole byte in memory. Writers clear the unused high bits, and
        /// readers ignore them.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum ElementType {
            $(#[doc = concat!("XLA's `", $name, "`.")] $variant,)*
        }

        impl ElementType {
            /// Every element type.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name in HLO text, such as `f32`.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The number of bits that carry the value.
            pub const fn bits(self) -> u32 {
                match self { $(Self::$variant => $bits,)* }
            }
        }
    };
}

element_types! {
    Pred "pred" 1,
    S2 "s2" 2, S4 "s4" 4, S8 "s8" 8, S16 "s16" 16, S32 "s32" 32, S64 "s64" 64,
    U2 "u2" 2, U4 "u4" 4, U8 "u8" 8, U16 "u16" 16, U32 "u32" 32, U64 "u64" 64,
    F4E2M1FN "f4e2m1fn" 4, F6E2M3FN "f6e2m3fn" 6, F6E3M2FN "f6e3m2fn" 6,
    F8E3M4 "f8e3m4" 8, F8E4M3 "f8e4m3" 8, F8E4M3FN "f8e4m3fn" 8, F8E4M3FNUZ "f8e4m3fnuz" 8,
    F8E4M3B11FNUZ "f8e4m3b11fnuz" 8, F8E5M2 "f8e5m2" 8, F8E5M2FNUZ "f8e5m2fnuz" 8, F8E8M0FNU "f8e8m0fnu" 8,
    BF16 "bf16" 16, F16 "f16" 16, F32 "f32" 32, F64 "f64" 64,
    C64 "c64" 64, C128 "c128" 128,
    Token "token" 0,
}

impl ElementType {
    /// The type with this name in HLO text.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|element| element.name() == name)
    }

    /// The bytes that one element takes in memory.
    pub const fn size(self) -> usize {
        self.bits().div_ceil(8) as usize
    }

    /// Whether this is a signed integer.
    pub const fn is_signed(self) -> bool {
        matches!(self, Self::S2 | Self::S4 | Self::S8 | Self::S16 | Self::S32 | Self::S64)
    }

    /// Whether this is an unsigned integer. `pred` is not.
    pub const fn is_unsigned(self) -> bool {
        matches!(self, Self::U2 | Self::U4 | Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }

    /// Whether this is a signed or unsigned integer.
    pub const fn is_integer(self) -> bool {
        self.is_signed() || self.is_unsigned()
    }

    /// Whether this is a real floating-point type.
    pub const fn is_float(self) -> bool {
        self.float_format().is_some()
    }

    /// Whether this is a complex type.
    pub const fn is_complex(self) -> bool {
        matches!(self, Self::C64 | Self::C128)
    }

    /// The type of a complex number's parts. Any other type is its own.
    pub const fn real(self) -> Self {
        match self {
            Self::C64 => Self::F32,
            Self::C128 => Self::F64,
            other => other,
        }
    }

    /// The complex type with parts of this type.
    pub const fn complex(self) -> Option<Self> {
        match self {
            Self::F32 => Some(Self::C64),
            Self::F64 => Some(Self::C128),
            _ => None,
        }
    }

    /// The integer type with this many bits.
    pub fn integer(bits: u32, signed: bool) -> Option<Self> {
        Self::ALL.iter().copied().find(|e| e.is_integer() && e.bits() == bits && e.is_signed() == signed)
    }

    /// The smallest and the largest value of an integer type or `pred`.
    pub const fn integer_range(self) -> (i128, i128) {
        if self.is_signed() {
            (-(1 << (self.bits() - 1)), (1 << (self.bits() - 1)) - 1)
        } else {
            (0, (1 << self.bits()) - 1)
        }
    }

    /// How a real floating-point type is encoded.
    pub const fn float_format(self) -> Option<FloatFormat> {
        let (exponent_bits, mantissa_bits, bias, specials) = match self {
            Self::F4E2M1FN => (2, 1, 1, Specials::None),
            Self::F6E2M3FN => (2, 3, 1, Specials::None),
            Self::F6E3M2FN => (3, 2, 3, Specials::None),
            Self::F8E3M4 => (3, 4, 3, Specials::Ieee),
            Self::F8E4M3 => (4, 3, 7, Specials::Ieee),
            Self::F8E4M3FN => (4, 3, 7, Specials::NanAllOnes),
            Self::F8E4M3FNUZ => (4, 3, 8, Specials::NanNegativeZero),
            Self::F8E4M3B11FNUZ => (4, 3, 11, Specials::NanNegativeZero),
            Self::F8E5M2 => (5, 2, 15, Specials::Ieee),
            Self::F8E5M2FNUZ => (5, 2, 16, Specials::NanNegativeZero),
            Self::F8E8M0FNU => (8, 0, 127, Specials::ExponentOnly),
            Self::BF16 => (8, 7, 127, Specials::Ieee),
            Self::F16 => (5, 10, 15, Specials::Ieee),
            Self::F32 => (8, 23, 127, Specials::Ieee),
            Self::F64 => (11, 52, 1023, Specials::Ieee),
            _ => return None,
        };
        Some(FloatFormat { exponent_bits, mantissa_bits, bias, specials })
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
