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
    /// # Safety
    /// As for [`Frame::run`].
    pub(super) unsafe fn run(&self, outer: &Frame<'_>) -> Result<()> {
        let slots = Pointers(outer.slots);
        let shared = Shared { context: outer.shared.context.serial(), ..outer.shared };
        outer.shared.context.threads.try_run(self.count.div_ceil(self.task_tiles), &|task, worker| {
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
        })
    }
}
