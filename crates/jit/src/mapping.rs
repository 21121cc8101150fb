//! Executable memory.

use std::ptr::NonNull;

use crate::{Error, Result};

/// Bytes that share an aligned block of this size can all be read if one of them can, on any system.
pub const SMALLEST_PAGE: usize = 4096;

/// Pages that were filled once, and can now be read and run but not written.
#[derive(Debug)]
pub struct Mapping {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: the pages belong to this value alone, and never change after `new`.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub fn new(image: &[u8]) -> Result<Self> {
        let len = image.len();
        if len == 0 {
            return Ok(Self { start: NonNull::dangling(), len });
        }
        let failure = || Error::Memory { bytes: len, source: std::io::Error::last_os_error() };
        let (writable, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANON);
        // SAFETY: a new anonymous mapping disturbs no other memory.
        let pages = unsafe { libc::mmap(std::ptr::null_mut(), len, writable, flags, -1, 0) };
        let start = NonNull::new(pages.cast::<u8>()).filter(|_| pages != libc::MAP_FAILED).ok_or_else(failure)?;
        let mapping = Self { start, len };
        // SAFETY: the pages are ours, writable, and `len` bytes long.
        let status = unsafe {
            start.as_ptr().copy_from_nonoverlapping(image.as_ptr(), len);
            libc::mprotect(pages, len, libc::PROT_READ | libc::PROT_EXEC)
        };
        if status != 0 {
            return Err(failure());
        }
        #[cfg(not(target_arch = "x86_64"))]
        mapping.flush_instruction_cache();
        Ok(mapping)
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the pages are readable and unchanging until `drop`.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }

    #[cfg(not(target_arch = "x86_64"))]
    fn flush_instruction_cache(&self) {
        unsafe extern "C" {
            #[cfg(target_vendor = "apple")]
            fn sys_icache_invalidate(start: *const u8, len: usize);
            #[cfg(not(target_vendor = "apple"))]
            fn __clear_cache(start: *const u8, end: *const u8);
        }
        let range = self.bytes().as_ptr_range();
        // SAFETY: the range is mapped, and the call changes no memory.
        unsafe {
            #[cfg(target_vendor = "apple")]
            sys_icache_invalidate(range.start, self.len);
            #[cfg(not(target_vendor = "apple"))]
            __clear_cache(range.start, range.end);
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if self.len != 0 {
            // SAFETY: the pages are ours, and whoever calls into them keeps this value alive.
            unsafe { libc::munmap(self.start.as_ptr().cast(), self.len) };
        }
    }
}
