//! Runs a function on each tile of some arrays, so that what it computes on the way stays in cache.

use std::sync::OnceLock;

use pjrt_cpu_ir::Result;
use pjrt_cpu_schedule::{Place, Tiles};

use super::frame::{Frame, Pointers, Shared};

impl Frame<'_> {
    /// # Safety
    /// As for [`Frame::run`].
    pub(super) unsafe fn run_tiles(&self, tiles: &Tiles) -> Result<()> {
        let (slots, shared) = (Pointers(self.slots), self.shared);
        let failure = OnceLock::new();
        let work = |task, worker| {
            // SAFETY: the caller's promise, and no two tasks run as one worker at once.
            if let Err(error) = unsafe { run_task(tiles, slots, shared, task, worker) } {
                failure.get_or_init(|| error);
            }
        };
        let tasks = tiles.count.div_ceil(tiles.task_tiles);
        shared.context.threads.run_attending(tasks, &work, &|| _ = shared.state.must_stop());
        failure.into_inner().map_or(Ok(()), Err)
    }
}

/// # Safety
/// As for [`Frame::run`], and nothing else uses the worker's arena.
unsafe fn run_task(tiles: &Tiles, slots: Pointers<'_>, shared: Shared<'_>, task: usize, worker: usize) -> Result<()> {
    let shared = Shared { context: if tiles.is_serial { shared.context.serial() } else { shared.context }, ..shared };
    let address = |place: Place, extra: usize| slots.get()[place.base].get().wrapping_add(place.offset + extra);
    Frame::with(&tiles.body, shared, address(tiles.arenas, worker * tiles.arena_step), |frame| {
        for tile in task * tiles.task_tiles..tiles.count.min((task + 1) * tiles.task_tiles) {
            let mut index = tile as i64;
            let ports = frame.ports(&tiles.body);
            ports[tiles.body.parameter_count - 1].set((&raw mut index).cast());
            for array in &tiles.arrays {
                ports[array.port].set(address(array.first, tile * array.step));
            }
            // SAFETY: the worker has its arena to itself, and the tile its parts of the results.
            unsafe { frame.run(&tiles.body.thunks)? };
        }
        Ok(())
    })
}
