//! Runs streams of thunks at the same time.

use std::cell::Cell;
use std::sync::OnceLock;

use pjrt_cpu_ir::Result;
use pjrt_cpu_schedule::Concurrent;
use smallvec::{SmallVec, smallvec};

use super::frame::{Frame, Pointers};

impl Frame<'_> {
    /// # Safety
    /// As for [`Frame::run`].
    pub(super) unsafe fn run_streams(&self, all: &Concurrent) -> Result<()> {
        let (slots, gathered) = (Pointers(self.slots), Pointers(self.gathered));
        let (shared, widest_call, failure) = (self.shared, self.buffers.len(), OnceLock::new());
        let take = |stream: usize, step: usize| {
            let step = &all.steps[stream][step];
            if failure.get().is_some() {
                return;
            }
            let own_slots = step.moves_slots.then(|| slots.get().to_vec());
            let buffers: SmallVec<[_; 32]> = smallvec![Cell::new(std::ptr::null_mut()); widest_call];
            let slots = own_slots.as_deref().unwrap_or(slots.get());
            let frame = Frame { shared, slots, gathered: gathered.get(), buffers: &buffers };
            // SAFETY: the caller's promise, and a step waits for all with which it has written memory in common.
            if let Err(error) = unsafe { frame.run(&step.thunks) } {
                failure.get_or_init(|| error);
            }
        };
        shared.context.threads.run_streams(&all.streams, &take, &|| _ = shared.state.must_stop());
        failure.into_inner().map_or(Ok(()), Err)
    }
}
