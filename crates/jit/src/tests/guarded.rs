//! Buffers that touch a page which may not be touched.

use region::Protection;

pub struct Guarded {
    _pages: region::Allocation,
    pub start: *mut u8,
    len: usize,
}

impl Guarded {
    /// A copy of some bytes, just before the guard page or just after it.
    pub fn new(bytes: &[u8], ends_at_guard: bool) -> Self {
        let page = region::page::size();
        let usable = bytes.len().max(1).next_multiple_of(page);
        let mut pages = region::alloc(usable + 2 * page, Protection::READ_WRITE).unwrap();
        // SAFETY: the pages are new and ours, and the copy lies in those that stay open.
        unsafe {
            let first = pages.as_mut_ptr::<u8>().add(page);
            for guard in [first.sub(page), first.add(usable)] {
                region::protect(guard, page, Protection::NONE).unwrap();
            }
            let start = first.add(if ends_at_guard { usable - bytes.len() } else { 0 });
            start.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            Self { _pages: pages, start, len: bytes.len() }
        }
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: `new` wrote them.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }
}
