//! The floating-point control register of a thread.

use std::marker::PhantomData;

/// A thread's rounding mode, exception masks and treatment of subnormal numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FloatMode(u32);

impl FloatMode {
    /// Rounds to nearest, traps nothing and keeps subnormal numbers.
    pub const IEEE: FloatMode = FloatMode(register::IEEE);
    /// As [`FloatMode::IEEE`], but subnormal operands and results become zero.
    pub const FLUSH_TO_ZERO: FloatMode = FloatMode(register::IEEE | register::FLUSH);

    /// The mode of the calling thread.
    #[inline]
    pub fn current() -> FloatMode {
        FloatMode(register::read())
    }

    /// Puts the calling thread in this mode until the guard is dropped.
    #[inline]
    pub fn enter(self) -> FloatModeGuard {
        let previous = Some(Self::current()).filter(|&mode| mode != self);
        if previous.is_some() {
            register::write(self.0);
        }
        FloatModeGuard { previous, not_send: PhantomData }
    }
}

/// Restores the thread's earlier [`FloatMode`] when dropped.
#[derive(Debug)]
#[must_use = "the mode is restored when the guard is dropped"]
pub struct FloatModeGuard {
    previous: Option<FloatMode>,
    not_send: PhantomData<*const ()>,
}

impl Drop for FloatModeGuard {
    #[inline]
    fn drop(&mut self) {
        if let Some(mode) = self.previous {
            register::write(mode.0);
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod register {
    use std::arch::asm;

    pub const IEEE: u32 = 0x1f80;
    pub const FLUSH: u32 = 0x8040;
    const EXCEPTION_FLAGS: u32 = 0x3f;

    #[inline]
    pub fn read() -> u32 {
        let mut bits = 0u32;
        // SAFETY: the instruction only stores four bytes to `bits`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut bits, options(nostack, preserves_flags)) };
        bits & !EXCEPTION_FLAGS
    }

    #[inline]
    pub fn write(bits: u32) {
        // SAFETY: `bits` came from this register or is a constant above, so no reserved bit is set.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const bits, options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod register {
    use std::arch::asm;

    pub const IEEE: u32 = 0;
    pub const FLUSH: u32 = 1 << 24;

    #[inline]
    pub fn read() -> u32 {
        let bits: u64;
        // SAFETY: reading the control register has no side effect.
        unsafe { asm!("mrs {}, fpcr", out(reg) bits, options(nostack, preserves_flags)) };
        bits as u32
    }

    #[inline]
    pub fn write(bits: u32) {
        // SAFETY: `bits` came from this register or is a constant above, so no reserved bit is set.
        unsafe { asm!("msr fpcr, {}", in(reg) u64::from(bits), options(nostack)) };
    }
}

/// Other architectures stay in the mode that they have.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod register {
    pub const IEEE: u32 = 0;
    pub const FLUSH: u32 = 0;

    pub fn read() -> u32 {
        IEEE
    }

    pub fn write(_: u32) {}
}
