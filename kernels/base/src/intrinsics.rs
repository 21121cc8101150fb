//! Helps with writing kernels in intrinsics.

/// Declares inlined unsafe functions whose whole bodies rest on their trait's requirements.
#[macro_export]
macro_rules! intrinsics {
    ($(fn $name:ident($($parameters:tt)*) $(-> $result:ty)? $body:block)*) => {$(
        #[inline(always)]
        unsafe fn $name($($parameters)*) $(-> $result)? {
            // SAFETY: the caller promises that the CPU has the instructions and that the memory is in bounds.
            unsafe { $body }
        }
    )*};
}

/// A real number that was just loaded, and is about to multiply whole vectors.
///
/// Arm multiplies by one lane of a register. The compiler would at times load the number into every lane instead, which
/// takes a turn from the multipliers.
#[inline(always)]
pub fn as_factor<T: bytemuck::Pod>(number: T) -> T {
    #[cfg(target_arch = "aarch64")]
    // SAFETY: there is no instruction.
    unsafe {
        use std::arch::asm;

        use bytemuck::{cast, try_cast};

        if let Ok(mut single) = try_cast::<T, f32>(number) {
            asm!("/* {0:s} */", inout(vreg) single, options(pure, nomem, nostack, preserves_flags));
            return cast(single);
        } else if let Ok(mut double) = try_cast::<T, f64>(number) {
            asm!("/* {0:d} */", inout(vreg) double, options(pure, nomem, nostack, preserves_flags));
            return cast(double);
        }
    }
    number
}
