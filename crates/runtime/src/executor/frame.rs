//! One thread's state while it runs a function, and the thunks that have no regions.

use std::cell::Cell;
use std::ptr::null_mut;
use std::slice;
use std::sync::Arc;
use std::time::Instant;

use pjrt_cpu_ffi::Environment;
use pjrt_cpu_ir::Result;
use pjrt_cpu_jit::Entry;
use pjrt_cpu_kernels::base::Context;
use pjrt_cpu_schedule::{Action, Function, KernelCall, LibraryCall, Place, Thunk};
use smallvec::{SmallVec, smallvec};

use super::copy::copy_bytes;
use crate::Memory;
use crate::cancellation::State;
use crate::library::{Call, Routine};
use crate::profile::Timers;

/// What all frames of one run have in common.
#[derive(Clone, Copy)]
pub(crate) struct Shared<'a> {
    pub entries: &'a [Entry],
    pub routines: &'a [Box<dyn Routine>],
    /// Those of each profile that watches the run.
    pub timers: &'a [Arc<Timers>],
    pub state: &'a State,
    pub constants: &'a Memory,
    pub environment: &'a Environment<'a>,
    pub context: Context<'a>,
}

impl Shared<'_> {
    #[inline]
    pub(crate) fn start_timing(&self) -> Option<Instant> {
        (!self.timers.is_empty()).then(Instant::now)
    }

    /// Counts a call of a thunk, or else the whole run.
    #[inline]
    pub(crate) fn end_timing(&self, thunk: Option<usize>, start: Option<Instant>) {
        if let Some((start, time)) = start.map(|start| (start, start.elapsed())) {
            self.timers.iter().for_each(|timers| timers.add(thunk, start, time));
        }
    }
}

/// One thread's state while it runs a [`Function`].
pub(crate) struct Frame<'a> {
    pub(crate) shared: Shared<'a>,
    pub(super) slots: &'a [Pointer],
    /// The addresses that loops gather before their first trip.
    pub(super) gathered: &'a [Pointer],
    /// Where any other kernel's addresses are gathered.
    pub(super) buffers: &'a [Pointer],
}

pub(crate) type Pointer = Cell<*mut u8>;

/// Pointers that several threads use.
#[derive(Clone, Copy)]
pub(super) struct Pointers<'a>(pub &'a [Pointer]);

// SAFETY: tasks and streams write disjoint bytes, and read none that another writes. That goes for the pointers too: a
// stream that changes slots has copies, and the loops of each gather into a range of their own.
unsafe impl Sync for Pointers<'_> {}

impl<'a> Pointers<'a> {
    /// A method, so that a closure captures the whole value and not its field.
    pub(super) fn get(&self) -> &'a [Pointer] {
        self.0
    }
}

impl Frame<'_> {
    /// Calls `work` with a frame for `function`, in which the parameters and results are still to be set.
    #[inline]
    pub(crate) fn with(
        function: &Function,
        shared: Shared<'_>,
        arena: *mut u8,
        work: impl FnOnce(&Frame<'_>) -> Result<()>,
    ) -> Result<()> {
        let pointers: SmallVec<[Pointer; 64]> = smallvec![Cell::new(null_mut()); Self::pointer_count(function)];
        let frame = Frame::over(function, shared, &pointers);
        let _guarded = frame.set_up(function, arena)?;
        work(&frame)
    }

    #[inline]
    pub(crate) fn pointer_count(function: &Function) -> usize {
        function.slot_count + function.widest_call + function.gathered_count
    }

    /// The frame whose state is in these pointers.
    #[inline]
    pub(crate) fn over<'a>(function: &Function, shared: Shared<'a>, pointers: &'a [Pointer]) -> Frame<'a> {
        let (slots, rest) = pointers.split_at(function.slot_count);
        let (buffers, gathered) = rest.split_at(function.widest_call);
        Frame { shared, slots, gathered, buffers }
    }

    /// Sets the slots but those of the parameters and results. Returns the memory between guard pages that some name.
    #[inline]
    pub(crate) fn set_up(&self, function: &Function, arena: *mut u8) -> Result<Vec<Memory>> {
        self.slots[Function::ARENA].set(arena);
        self.slots[Function::CONSTANTS].set(self.shared.constants.address());
        self.slots[Function::STATUS].set(std::ptr::from_ref(self.shared.state).cast_mut().cast());
        let mut guarded = Vec::new();
        for &(slot, bytes) in &function.guarded {
            let memory = Memory::guarded(bytes)?;
            self.slots[slot].set(memory.address());
            guarded.push(memory);
        }
        Ok(guarded)
    }

    /// The slots of the parameters and then of the results.
    #[inline]
    pub(crate) fn ports(&self, function: &Function) -> &[Pointer] {
        &self.slots[Function::FIRST_PARAMETER..][..function.parameter_count + function.result_count]
    }

    #[inline]
    pub(crate) fn address(&self, place: Place) -> *mut u8 {
        self.slots[place.base].get().wrapping_add(place.offset)
    }

    /// Writes the addresses of some places to the start of `list`.
    #[inline]
    pub(super) fn gather<'l>(&self, places: &[Place], list: &'l [Pointer]) -> &'l [Pointer] {
        list.iter().zip(places).for_each(|(pointer, &place)| pointer.set(self.address(place)));
        list
    }

    /// Takes the thunks in turn. A cancelled one may leave its results unwritten, so none starts after that.
    ///
    /// # Safety
    /// The thunks belong to the frame's function, and the arena, parameters and results are memory of the planned sizes
    /// that overlaps only as planned. The plan then keeps what a thunk writes apart from all else that is in use.
    #[inline]
    pub(crate) unsafe fn run(&self, thunks: &[Thunk]) -> Result<()> {
        let (state, is_timed) = (self.shared.state, !self.shared.timers.is_empty());
        for thunk in thunks {
            let is_plain = !is_timed && !state.is_flagged();
            // SAFETY: the caller's promise.
            unsafe {
                match &thunk.action {
                    Action::Kernel(call) if is_plain => self.call_kernel(call),
                    &Action::Copy { from, to, bytes: 8 } if is_plain => {
                        self.address(to).copy_from_nonoverlapping(self.address(from), 8);
                    }
                    _ => self.take(thunk)?,
                }
            }
        }
        Ok(())
    }

    /// # Safety
    /// As for [`Frame::run`].
    #[inline(never)]
    unsafe fn take(&self, thunk: &Thunk) -> Result<()> {
        self.shared.state.check()?;
        let start = self.shared.start_timing();
        // SAFETY: the caller's promise.
        unsafe {
            match &thunk.action {
                Action::Kernel(call) => self.call_kernel(call),
                &Action::Copy { from, to, bytes } => {
                    copy_bytes(self.address(from), self.address(to), bytes, self.shared.context.threads);
                }
                Action::Library(call) => self.call_library(call).map_err(|error| thunk.label.blame(error))?,
                Action::While(repeat) => self.run_loop(repeat)?,
                Action::Case { index, branches } => self.run(self.branch(*index, branches))?,
                Action::Tiles(tiles) => self.run_tiles(tiles)?,
                Action::Concurrent(all) => self.run_streams(all)?,
            }
        }
        self.shared.end_timing(Some(thunk.number), start);
        Ok(())
    }

    /// # Safety
    /// The index has been computed.
    pub(crate) unsafe fn branch<'t>(&self, index: Place, branches: &'t [Vec<Thunk>]) -> &'t [Thunk] {
        // SAFETY: the caller's promise.
        let index = unsafe { self.address(index).cast::<u32>().read_unaligned() } as usize;
        &branches[index.min(branches.len() - 1)]
    }

    /// # Safety
    /// As for [`Frame::run`].
    #[inline(always)]
    unsafe fn call_kernel(&self, call: &KernelCall) {
        let buffers = match call.gathered_at {
            Some(first) => &self.gathered[first..],
            None => self.gather(&call.buffers, self.buffers),
        };
        let entry = self.shared.entries[call.kernel];
        // SAFETY: the buffers are those that the kernel was lowered for.
        unsafe {
            if call.items <= call.task_items {
                entry(buffers.as_ptr().cast(), 0, call.items as i64);
            } else {
                self.split_kernel(call, entry, Pointers(buffers));
            }
        }
    }

    /// # Safety
    /// The buffers are those that the kernel was lowered for.
    #[inline(never)]
    unsafe fn split_kernel(&self, call: &KernelCall, entry: Entry, buffers: Pointers<'_>) {
        let (items, task_items, state) = (call.items, call.task_items, self.shared.state);
        let work = move |task: usize, _| {
            let begin = task * task_items;
            if !state.must_stop() {
                // SAFETY: the tasks cover each item once, which a kernel allows on any threads.
                unsafe { entry(buffers.get().as_ptr().cast(), begin as i64, items.min(begin + task_items) as i64) };
            }
        };
        self.shared.context.threads.run_attending(items.div_ceil(task_items), &work, &|| _ = state.must_stop());
    }

    /// # Safety
    /// As for [`Frame::run`].
    pub(crate) unsafe fn call_library(&self, call: &LibraryCall) -> Result<()> {
        let mut operands = SmallVec::<[&[u8]; 12]>::new();
        let mut results = SmallVec::<[&mut [u8]; 4]>::new();
        // SAFETY: the results and the scratch overlap nothing else, for an operand that shares a result is empty.
        let scratch = unsafe {
            for span in &call.operands {
                operands.push(slice::from_raw_parts(self.address(span.place), span.bytes));
            }
            for span in &call.results {
                results.push(slice::from_raw_parts_mut(self.address(span.place), span.bytes));
            }
            slice::from_raw_parts_mut(self.address(call.scratch.place), call.scratch.bytes)
        };
        let Shared { context, environment, .. } = self.shared;
        self.shared.routines[call.routine].run(Call {
            operands: &operands,
            results: &mut results,
            scratch,
            context,
            environment,
        })
    }
}
