//! Aligned working memory that each thread recycles.

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use bytemuck::Pod;

const ALIGNMENT: usize = 64;
const SMALLEST_BLOCK: usize = 4096;
/// From this size a block asks for huge pages. Small ones would map it unevenly onto the second-level cache.
const LARGE_BLOCK: usize = 256 << 10;
const HUGE_PAGE: usize = 2 << 20;
/// The most that one thread keeps for reuse.
const RETAINED_BYTES: usize = 64 << 20;
const RETAINED_BLOCKS: usize = 16;

/// Working memory could not be allocated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("could not allocate {bytes} bytes of working memory")]
pub struct OutOfMemory {
    /// The size that was asked for.
    pub bytes: usize,
}

/// An initialized allocation with spare bytes for alignment.
struct Block {
    start: NonNull<u8>,
    layout: Layout,
    alignment: usize,
}

impl Block {
    fn new(bytes: usize) -> Option<Block> {
        let alignment = if bytes >= LARGE_BLOCK { HUGE_PAGE } else { ALIGNMENT };
        let capacity = bytes.max(SMALLEST_BLOCK).checked_next_multiple_of(alignment)?;
        // Aligning by hand lets the allocator return untouched zero pages.
        let layout = Layout::array::<u8>(capacity.checked_add(alignment)?).ok()?;
        // SAFETY: the size is not zero.
        let block = Block { start: NonNull::new(unsafe { alloc_zeroed(layout) })?, layout, alignment };
        #[cfg(target_os = "linux")]
        if alignment == HUGE_PAGE {
            // SAFETY: the range is whole pages of the block, and the advice changes no contents.
            unsafe { libc::madvise(block.aligned().as_ptr().cast(), capacity, libc::MADV_HUGEPAGE) };
        }
        Some(block)
    }

    fn capacity(&self) -> usize {
        self.layout.size() - self.alignment
    }

    fn aligned(&self) -> NonNull<u8> {
        // SAFETY: the allocation has `alignment` spare bytes.
        unsafe { self.start.add(self.start.addr().get().wrapping_neg() & (self.alignment - 1)) }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: `new` allocated the block with this layout.
        unsafe { dealloc(self.start.as_ptr(), self.layout) }
    }
}

thread_local! {
    /// Ordered by capacity.
    static FREE_BLOCKS: RefCell<Vec<Block>> = const { RefCell::new(Vec::new()) };
}

fn take_block(bytes: usize) -> Option<Block> {
    let recycled = FREE_BLOCKS.try_with(|free| {
        let mut free = free.borrow_mut();
        free.iter().position(|block| block.capacity() >= bytes).map(|index| free.remove(index))
    });
    recycled.ok().flatten().or_else(|| Block::new(bytes))
}

fn return_block(block: Block) {
    if block.capacity() > RETAINED_BYTES {
        return;
    }
    // While the thread exits there is no list, and the block is simply freed.
    let _ = FREE_BLOCKS.try_with(|free| {
        let mut free = free.borrow_mut();
        let index = free.partition_point(|other| other.capacity() < block.capacity());
        free.insert(index, block);
        while free.len() > RETAINED_BLOCKS || free.iter().map(Block::capacity).sum::<usize>() > RETAINED_BYTES {
            free.remove(0);
        }
    });
}

/// A slice aligned to 64 bytes, whose memory goes back to the thread's own list when dropped.
///
/// The contents start out as whatever an earlier user left there.
pub struct Scratch<T> {
    data: NonNull<[T]>,
    block: Option<Block>,
    owns: PhantomData<T>,
}

// SAFETY: a `Scratch` owns its memory as a `Box<[T]>` does.
unsafe impl<T: Send> Send for Scratch<T> {}
// SAFETY: a shared `Scratch` gives out only `&[T]`.
unsafe impl<T: Sync> Sync for Scratch<T> {}

impl<T: Pod> Scratch<T> {
    /// Gets room for `len` elements.
    pub fn new(len: usize) -> Result<Self, OutOfMemory> {
        const { assert!(align_of::<T>() <= ALIGNMENT) };
        let bytes = len.saturating_mul(size_of::<T>());
        let block = if bytes == 0 { None } else { Some(take_block(bytes).ok_or(OutOfMemory { bytes })?) };
        let start = block.as_ref().map_or(NonNull::dangling(), |block| block.aligned().cast());
        Ok(Scratch { data: NonNull::slice_from_raw_parts(start, len), block, owns: PhantomData })
    }
}

impl<T> Deref for Scratch<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: `data` lies in the block, which is initialized, and any bits are a valid `T`.
        unsafe { self.data.as_ref() }
    }
}

impl<T> DerefMut for Scratch<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`, and `self` is the block's only owner.
        unsafe { self.data.as_mut() }
    }
}

impl<T> Drop for Scratch<T> {
    fn drop(&mut self) {
        if let Some(block) = self.block.take() {
            return_block(block);
        }
    }
}
