//! The shuffles of a scan in the 128-bit registers that every x86-64 and AArch64 CPU has.

#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::uint32x4_t as Vector;
use std::arch::asm;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::__m128i as Vector;

use bytemuck::cast;

use super::monoid::{Element, Monoid};
use super::vectors::Shuffles;

#[derive(Clone, Copy)]
pub(super) struct Narrow;

/// Four of the eight words of two vectors. Between opaque vectors, the compiler finds the instruction for it.
#[inline(always)]
fn pick(a: Vector, b: Vector, words: [usize; 4]) -> Vector {
    let all: [u32; 8] = cast([a, b]);
    cast([all[words[0]], all[words[1]], all[words[2]], all[words[3]]])
}

impl Shuffles for Narrow {
    type Vector = Vector;

    #[inline(always)]
    fn opaque(self, mut vector: Vector) -> Vector {
        // SAFETY: there is no instruction.
        unsafe {
            #[cfg(target_arch = "aarch64")]
            asm!("/* {0:v} */", inout(vreg) vector, options(pure, nomem, nostack, preserves_flags));
            #[cfg(target_arch = "x86_64")]
            asm!("/* {0} */", inout(xmm_reg) vector, options(pure, nomem, nostack, preserves_flags));
        }
        vector
    }

    #[inline(always)]
    fn reversed<T>(self, vector: Vector) -> Vector {
        let vector = self.opaque(vector);
        self.opaque(pick(vector, vector, if size_of::<T>() == 8 { [2, 3, 0, 1] } else { [3, 2, 1, 0] }))
    }

    #[inline(always)]
    fn last<T>(self, vector: Vector) -> Vector {
        pick(vector, vector, if size_of::<T>() == 8 { [2, 3, 2, 3] } else { [3; 4] })
    }

    /// Lanes that have nothing to add get the identity.
    #[inline(always)]
    fn scan<T: Element, M: Monoid>(self, vector: Vector) -> Vector {
        let (identity, mut v) = (self.opaque(self.splat(M::identity::<T>())), self.opaque(vector));
        if size_of::<T>() == 8 {
            return self.combine::<T, M>(pick(identity, v, [0, 1, 4, 5]), v);
        }
        v = self.combine::<T, M>(pick(identity, v, [0, 4, 2, 6]), v);
        self.combine::<T, M>(pick(identity, v, [0, 1, 5, 5]), v)
    }
}
