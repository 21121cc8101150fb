//! Buffers that touch a page which may not be touched.

pub struct Guarded {
    pages: *mut libc::c_void,
    mapped: usize,
    pub start: *mut u8,
    len: usize,
}

impl Guarded {
    /// A copy of some bytes, just before the guard page or just after it.
    pub fn new(bytes: &[u8], ends_at_guard: bool) -> Self {
        // SAFETY: the mapping is new and ours, and the copy lies in the part of it that is made writable.
        unsafe {
            let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let usable = bytes.len().next_multiple_of(page);
            let mapped = usable + 2 * page;
            let pages =
                libc::mmap(std::ptr::null_mut(), mapped, libc::PROT_NONE, libc::MAP_PRIVATE | libc::MAP_ANON, -1, 0);
            assert_ne!(pages, libc::MAP_FAILED);
            assert_eq!(libc::mprotect(pages.add(page), usable, libc::PROT_READ | libc::PROT_WRITE), 0);
            let start = pages.cast::<u8>().add(page + if ends_at_guard { usable - bytes.len() } else { 0 });
            start.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            Self { pages, mapped, start, len: bytes.len() }
        }
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: `new` wrote them.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing borrows from it now.
        unsafe { libc::munmap(self.pages, self.mapped) };
    }
}
