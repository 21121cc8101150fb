//! Runs a function on each tile of some arrays, so that what it computes on the way stays in cache.

use pjrt_cpu_ir::Result;

use super::frame::Pointers;
use super::{Frame, Function, Place, Shared};

/// A `row_tiles`.
pub(crate) struct Tiles {
    pub body: Function,
    pub count: usize,
    /// How many tiles make one task for the threads.
    pub task_tiles: usize,
    /// The operands and then the results.
    pub arrays: Vec<TiledArray>,
    /// One arena for each worker.
    pub arenas: Place,
    pub arena_step: usize,
}

/// An array of which each tile has a part.
pub(crate) struct TiledArray {
    /// The body's slot for it, counted from the first parameter.
    pub port: usize,
    pub first: Place,
    /// The bytes from one tile's start to the next's.
    pub step: usize,
}

impl Tiles {
    /// The places that it names in the function around it.
    pub(super) fn places(&mut self) -> impl Iterator<Item = &mut Place> {
        self.arrays.iter_mut().map(|array| &mut array.first).chain([&mut self.arenas])
    }

    /// # Safety
    /// As for [`Frame::run`].
    pub(super) unsafe fn run(&self, outer: &Frame<'_>) -> Result<()> {
        let (slots, shared) = (Pointers(outer.slots), outer.shared);
        // SAFETY: the caller's promise, and no two tasks run as one worker at once.
        let work = |task, worker| unsafe { self.run_task(slots, shared, task, worker) };
        shared.context.threads.try_run(self.count.div_ceil(self.task_tiles), &work)
    }

    /// # Safety
    /// As for [`Frame::run`].
    pub(super) unsafe fn run_side_by_side(parts: &[Self], outer: &Frame<'_>) -> Result<()> {
        let (slots, shared) = (Pointers(outer.slots), outer.shared);
        // SAFETY: the caller's promise, and each part has one task and an arena of its own.
        shared.context.threads.try_run(parts.len(), &|part, _| unsafe { parts[part].run_task(slots, shared, 0, 0) })
    }

    /// # Safety
    /// As for [`Frame::run`], and nothing else uses the worker's arena.
    unsafe fn run_task(&self, slots: Pointers<'_>, shared: Shared<'_>, task: usize, worker: usize) -> Result<()> {
        let shared = Shared { context: shared.context.serial(), ..shared };
        let address = |place: Place, extra: usize| slots.get()[place.base].wrapping_add(place.offset + extra);
        Frame::with(&self.body, shared, address(self.arenas, worker * self.arena_step), |frame| {
            for tile in task * self.task_tiles..self.count.min((task + 1) * self.task_tiles) {
                let mut index = tile as i64;
                let ports = frame.ports(&self.body);
                ports[self.body.parameter_count - 1] = (&raw mut index).cast();
                for array in &self.arrays {
                    ports[array.port] = address(array.first, tile * array.step);
                }
                // SAFETY: the worker has its arena to itself, and the tile its parts of the results.
                unsafe { frame.run(&self.body.thunks)? };
            }
            Ok(())
        })
    }
}
