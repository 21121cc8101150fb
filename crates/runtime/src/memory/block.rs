//! Initialized memory from the system.

use std::alloc::{Layout, alloc, dealloc};
use std::ptr::NonNull;

/// The size from which a block is a mapping of its own.
const MAPPED_BYTES: usize = 1 << 20;

enum Source {
    Heap(Layout),
    Pages {
        /// Unmapped when dropped.
        _mapping: region::Allocation,
        is_guarded: bool,
    },
}

/// An allocation with no particular alignment.
pub(super) struct Block {
    start: NonNull<u8>,
    capacity: usize,
    source: Source,
}

// SAFETY: a block owns its bytes, and nothing in it belongs to one thread.
unsafe impl Send for Block {}

impl Block {
    pub(super) fn new(capacity: usize) -> Option<Self> {
        if capacity >= MAPPED_BYTES {
            let (mapping, start) = pages::huge(capacity)?;
            return Some(Self { start, capacity, source: Source::Pages { _mapping: mapping, is_guarded: false } });
        }
        let layout = Layout::array::<u8>(capacity.max(1)).ok()?;
        // Hidden from the optimizer, which would merge the two steps into `calloc`. That skips the thread's cache.
        // SAFETY: the size is not zero.
        let start = NonNull::new(std::hint::black_box(unsafe { alloc(layout) }))?;
        // SAFETY: the allocation has this size.
        unsafe { start.write_bytes(0, capacity) };
        Some(Self { start, capacity, source: Source::Heap(layout) })
    }

    /// Whole pages for at least `len` bytes, between two that cannot be touched.
    pub(super) fn guarded(len: usize) -> Option<Self> {
        let (mapping, start, capacity) = pages::guarded(len)?;
        Some(Self { start, capacity, source: Source::Pages { _mapping: mapping, is_guarded: true } })
    }

    pub(super) fn start(&self) -> NonNull<u8> {
        self.start
    }

    pub(super) fn capacity(&self) -> usize {
        self.capacity
    }

    pub(super) fn is_guarded(&self) -> bool {
        matches!(self.source, Source::Pages { is_guarded: true, .. })
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Source::Heap(layout) = self.source {
            // SAFETY: `new` allocated the block with this layout.
            unsafe { dealloc(self.start.as_ptr(), layout) };
        }
    }
}

mod pages {
    use std::ptr::NonNull;

    use region::{Allocation, Protection};

    const HUGE_PAGE: usize = 2 << 20;

    /// Zeroed memory that starts on a huge page. The addresses skipped for that are never touched, so they are free.
    pub(super) fn huge(len: usize) -> Option<(Allocation, NonNull<u8>)> {
        let mut mapping = region::alloc(
            len.checked_add(HUGE_PAGE).filter(|&len| isize::try_from(len).is_ok())?,
            Protection::READ_WRITE,
        )
        .ok()?;
        let first = mapping.as_mut_ptr::<u8>();
        let start = NonNull::new(first.wrapping_add(first.addr().wrapping_neg() % HUGE_PAGE))?;
        #[cfg(target_os = "linux")]
        if len >= HUGE_PAGE {
            // SAFETY: the range lies in the mapping. It is only advice, so a refusal does not matter.
            unsafe { libc::madvise(start.as_ptr().cast(), len, libc::MADV_HUGEPAGE) };
        }
        Some((mapping, start))
    }

    pub(super) fn guarded(len: usize) -> Option<(Allocation, NonNull<u8>, usize)> {
        let page = region::page::size();
        let capacity = len.checked_next_multiple_of(page)?;
        // Windows would not commit pages that start out closed.
        let mut mapping = region::alloc(capacity.checked_add(2 * page)?, Protection::READ_WRITE).ok()?;
        let first = mapping.as_mut_ptr::<u8>();
        let start = NonNull::new(first.wrapping_add(page))?;
        // SAFETY: the mapping has a page before and a page after `capacity` bytes, which nothing uses.
        let close = |offset| unsafe { region::protect(first.add(offset), page, Protection::NONE) }.is_ok();
        (close(0) && close(page + capacity)).then_some((mapping, start, capacity))
    }
}
