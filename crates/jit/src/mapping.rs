//! Executable memory.

use region::Protection;

use crate::{Error, Result};

/// Bytes that share an aligned block of this size can all be read if one of them can, on any system.
pub const SMALLEST_PAGE: usize = 4096;

/// Pages that were filled once, and can now be read and run but not written.
///
/// They are never writable and executable at once, which macOS forbids on Arm.
pub struct Mapping {
    pages: Option<region::Allocation>,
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
            return Ok(Self { pages: None, len });
        }
        let failure = |error: region::Error| Error::Memory { bytes: len, source: error.into() };
        let mut pages = region::alloc(len, Protection::READ_WRITE).map_err(failure)?;
        let start = pages.as_mut_ptr::<u8>();
        // SAFETY: the pages are ours, writable, and at least `len` bytes long.
        unsafe {
            start.copy_from_nonoverlapping(image.as_ptr(), len);
            region::protect(start, len, Protection::READ_EXECUTE).map_err(failure)?;
            // Arm's instruction caches do not follow the data caches.
            #[cfg(not(target_arch = "x86_64"))]
            if !clear_cache::clear_cache(start, start.add(len)) {
                return Err(Error::Memory { bytes: len, source: std::io::Error::last_os_error() });
            }
        }
        Ok(Self { pages: Some(pages), len })
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the pages are readable and unchanging while they are ours.
        self.pages.as_ref().map_or(&[], |pages| unsafe { std::slice::from_raw_parts(pages.as_ptr(), self.len) })
    }
}

impl std::fmt::Debug for Mapping {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Mapping({:?})", self.bytes().as_ptr_range())
    }
}
