//! Finds out that memory is running out while that can still be an error.
//!
//! Rust aborts the process if a collection cannot grow. So whatever builds large tables reserves their next stretch
//! first, and gives it back untouched.

use crate::{Error, Result};

/// A process that lacks less than this is lost anyway, and small programs should not pay for asking.
const SMALLEST_CHECK: usize = 2 << 20;

/// An estimate of the memory that some growing tables take.
#[derive(Default)]
pub struct Headroom {
    taken: usize,
    checked: usize,
}

impl Headroom {
    /// Fails unless so many bytes could be allocated now.
    pub fn require(bytes: usize) -> Result<()> {
        let mut reserve = Vec::<u8>::new();
        let fits = bytes < SMALLEST_CHECK || reserve.try_reserve_exact(bytes).is_ok();
        // The optimizer would drop an allocation that nothing uses.
        std::hint::black_box(&reserve);
        fits.then_some(())
            .ok_or_else(|| Error::exhausted(format!("could not allocate {bytes} bytes to compile the program")))
    }

    /// Counts so many more bytes. Each time that the total has doubled, it requires room to double again.
    #[inline]
    pub fn take(&mut self, bytes: usize) -> Result<()> {
        self.taken = self.taken.saturating_add(bytes);
        if self.taken > self.checked {
            self.checked = self.taken.saturating_mul(2);
            // A table that grows is copied, so for a moment there are two.
            Self::require(self.checked.saturating_add(self.taken))?;
        }
        Ok(())
    }
}
