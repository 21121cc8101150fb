//! Maps numbers to unsigned integers that are ordered as they are.

use std::ops::{BitAnd, BitXor};

use bytemuck::Pod;

use crate::PlanError;

/// How the bytes of a number are ordered. Sizes are 1, 2, 4 or 8 bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Number {
    /// An unsigned integer of this size.
    Unsigned(usize),
    /// A two's complement integer of this size.
    Signed(usize),
    /// A float of this size in IEEE 754's total order: -NaN, -inf, -0, +0, +inf, +NaN.
    TotalOrder(usize),
    /// A float whose two zeros are equal, and whose NaNs are equal and above infinity.
    Canonical {
        /// The size in bytes.
        size: usize,
        /// The bits of positive infinity.
        infinity: u64,
    },
    /// One byte, ordered by its entry in a table.
    Ranked(Box<[u8; 256]>),
}

impl Number {
    /// The size in bytes.
    pub fn size(&self) -> usize {
        match *self {
            Number::Unsigned(size) | Number::Signed(size) | Number::TotalOrder(size) => size,
            Number::Canonical { size, .. } => size,
            Number::Ranked(_) => 1,
        }
    }
}

/// The unsigned integer that holds a number's bits.
pub(crate) trait Bits:
    Pod + Ord + Send + Sync + Into<u64> + BitAnd<Output = Self> + BitXor<Output = Self>
{
    fn truncate(bits: u64) -> Self;
    /// All ones if the top bit is set, and otherwise zero.
    fn sign_mask(self) -> Self;
}

macro_rules! impl_bits {
    ($($unsigned:ty, $signed:ty;)*) => {$(
        impl Bits for $unsigned {
            #[inline(always)]
            fn truncate(bits: u64) -> Self {
                bits as Self
            }

            #[inline(always)]
            fn sign_mask(self) -> Self {
                (self as $signed >> (Self::BITS - 1)) as Self
            }
        }
    )*};
}
impl_bits!(u8, i8; u16, i16; u32, i32; u64, i64;);

/// Evaluates `$body` with `$bits` naming the [`Bits`] type of `$size` bytes.
macro_rules! with_bits {
    ($size:expr, $bits:ident => $body:expr) => {
        match $size {
            1 => with_bits!(@ u8, $bits => $body),
            2 => with_bits!(@ u16, $bits => $body),
            4 => with_bits!(@ u32, $bits => $body),
            _ => with_bits!(@ u64, $bits => $body),
        }
    };
    (@ $type:ty, $bits:ident => $body:expr) => {{
        type $bits = $type;
        $body
    }};
}
pub(crate) use with_bits;

/// A [`Number`] and a direction, as constants for one branch-free formula.
#[derive(Clone, Debug)]
pub(crate) struct Codec {
    pub size: usize,
    /// The bits that a negative number inverts, and those that every number does.
    negative_flip: u64,
    flip: u64,
    /// The largest magnitude that is not a NaN, if zeros and NaNs are made canonical.
    infinity: Option<u64>,
    ranks: Box<[u8; 256]>,
}

impl Codec {
    pub fn new(number: &Number, descending: bool) -> Result<Codec, PlanError> {
        let size = number.size();
        if !matches!(size, 1 | 2 | 4 | 8) {
            return Err(PlanError::Invalid("a key must have 1, 2, 4 or 8 bytes"));
        }
        let sign = 1 << (8 * size - 1);
        let (negative_flip, flip, infinity) = match *number {
            Number::Unsigned(_) | Number::Ranked(_) => (0, 0, None),
            Number::Signed(_) => (0, sign, None),
            Number::TotalOrder(_) => (sign - 1, sign, None),
            Number::Canonical { infinity, .. } => (sign - 1, sign, Some(infinity)),
        };
        let ranks = match number {
            Number::Ranked(ranks) => ranks.clone(),
            _ => Box::new(std::array::from_fn(|byte| byte as u8)),
        };
        Ok(Codec { size, negative_flip, flip: if descending { !flip } else { flip }, infinity, ranks })
    }

    /// The function from a number to its key. Numbers that come first have smaller keys.
    #[inline(always)]
    pub fn encoder<T: Bits>(&self) -> impl Fn(T) -> T + Copy {
        let (magnitude_mask, zero) = (T::truncate(self.negative_flip), T::truncate(0));
        let (infinity, encode) = (self.infinity.map(T::truncate), self.exact_encoder());
        #[inline(always)]
        move |bits| {
            let magnitude = bits & magnitude_mask;
            encode(match infinity {
                Some(infinity) if magnitude > infinity => magnitude_mask,
                Some(_) if magnitude == zero => zero,
                _ => bits,
            })
        }
    }

    /// As [`Codec::encoder`], but leaving zeros and NaNs as they are.
    #[inline(always)]
    pub fn exact_encoder<T: Bits>(&self) -> impl Fn(T) -> T + Copy {
        let (negative_flip, flip, ranks) = (T::truncate(self.negative_flip), T::truncate(self.flip), &*self.ranks);
        #[inline(always)]
        move |bits: T| {
            let bits = if size_of::<T>() == 1 { T::truncate(ranks[bits.into() as usize].into()) } else { bits };
            bits ^ (bits.sign_mask() & negative_flip) ^ flip
        }
    }

    /// The inverse of [`Codec::encoder`], but for ranked bytes, negative zero and NaNs.
    #[inline(always)]
    pub fn decoder<T: Bits>(&self) -> impl Fn(T) -> T + Copy {
        let (negative_flip, flip) = (T::truncate(self.negative_flip), T::truncate(self.flip));
        #[inline(always)]
        move |key| key ^ flip ^ ((key ^ flip).sign_mask() & negative_flip)
    }
}
