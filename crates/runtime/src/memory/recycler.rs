//! Keeps freed blocks for reuse, because the first touch of a fresh page costs more than most kernels do.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use super::block::{Block, physical_bytes};

/// Smaller blocks come from the allocator's own caches.
const SMALLEST_KEPT: usize = 1024;
/// The most that is kept, unless that is more than [`SHARE_OF_MACHINE`] allows.
const MOST_BYTES: usize = 2 << 30;
const SHARE_OF_MACHINE: usize = 16;
const MOST_BLOCKS: usize = 4096;
/// How many capacities there are between two powers of two.
const CLASSES_PER_DOUBLING: usize = 16;
const LOCK_ATTEMPTS: usize = 256;

struct Shelf {
    /// By capacity, and then by the time of their return.
    blocks: BTreeMap<(usize, u64), Block>,
    /// The capacity of the block that was returned at each time.
    ages: BTreeMap<u64, usize>,
    clock: u64,
    bytes: usize,
    limit: Option<usize>,
}

static SHELF: Mutex<Shelf> =
    Mutex::new(Shelf { blocks: BTreeMap::new(), ages: BTreeMap::new(), clock: 0, bytes: 0, limit: None });

/// Never blocks: in a forked child the thread that holds the lock may not exist.
fn shelf() -> Option<MutexGuard<'static, Shelf>> {
    (0..LOCK_ATTEMPTS).find_map(|_| SHELF.try_lock().inspect_err(|_| std::hint::spin_loop()).ok())
}

impl Shelf {
    fn remove(&mut self, capacity: usize, time: u64) -> Option<Block> {
        self.ages.remove(&time);
        self.bytes -= capacity;
        self.blocks.remove(&(capacity, time))
    }

    /// The block of this capacity that is most likely to be in a cache.
    fn take(&mut self, capacity: usize) -> Option<Block> {
        let (&(_, time), _) = self.blocks.range((capacity, 0)..=(capacity, u64::MAX)).next_back()?;
        self.remove(capacity, time)
    }

    /// Returns the blocks that there is no room for.
    fn put(&mut self, block: Block) -> Vec<Block> {
        let limit = *self.limit.get_or_insert_with(|| {
            physical_bytes().map_or(MOST_BYTES, |machine| MOST_BYTES.min(machine / SHARE_OF_MACHINE))
        });
        if block.capacity() > limit {
            return vec![block];
        }
        self.clock += 1;
        self.bytes += block.capacity();
        self.ages.insert(self.clock, block.capacity());
        self.blocks.insert((block.capacity(), self.clock), block);
        self.shrink_to(limit)
    }

    /// Removes the oldest blocks.
    fn shrink_to(&mut self, bytes: usize) -> Vec<Block> {
        let mut removed = Vec::new();
        while (self.bytes > bytes || self.ages.len() > MOST_BLOCKS)
            && let Some((&time, &capacity)) = self.ages.first_key_value()
        {
            removed.extend(self.remove(capacity, time));
        }
        removed
    }
}

/// A block of at least `len` bytes.
pub(super) fn take(len: usize) -> Option<Block> {
    if len < SMALLEST_KEPT {
        return Block::new(len);
    }
    let capacity = len.checked_next_multiple_of((1 << len.ilog2()) / CLASSES_PER_DOUBLING)?;
    let recycled = shelf().and_then(|mut shelf| shelf.take(capacity));
    recycled.or_else(|| Block::new(capacity)).or_else(|| {
        clear();
        Block::new(capacity)
    })
}

pub(super) fn give_back(block: Block) {
    if block.capacity() >= SMALLEST_KEPT && !block.is_guarded() {
        // Freed after the lock is released.
        let surplus = shelf().map(|mut shelf| shelf.put(block));
        drop(surplus);
    }
}

pub(super) fn clear() {
    let surplus = shelf().map(|mut shelf| shelf.shrink_to(0));
    drop(surplus);
}
