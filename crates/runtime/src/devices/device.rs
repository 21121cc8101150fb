//! One device's run, which can stand still at a thunk and go on later, on any thread.

use std::cell::Cell;
use std::time::Instant;

use pjrt_cpu_ffi::Environment;
use pjrt_cpu_ir::Result;
use pjrt_cpu_schedule::{Action, LibraryCall, Loop, Thunk};

use crate::executor::{Frame, Pointer, Shared};
use crate::{Memory, Program};

/// What is left to do, the next step last.
enum Step<'p> {
    Take(&'p [Thunk]),
    /// The predicate of a loop has been computed.
    Test(&'p Loop),
    /// The body of a loop has run.
    Turn(&'p Loop),
    /// What follows needs the last exchange to have ended.
    Await(&'p Thunk),
    EndTiming(&'p Thunk, Instant),
}

#[derive(Clone, Copy)]
pub(super) enum State<'p> {
    /// It can go on, for about so many cycles.
    Ready(u64),
    /// It has come to a stop.
    Stopped(&'p Thunk, &'p LibraryCall),
    /// It waits for messages of other processes.
    InTransfer(&'p Thunk),
    Ended,
}

pub(super) struct Device<'p> {
    pub number: &'p u32,
    pub state: State<'p>,
    /// Whether messages of its last exchange are under way.
    pub is_in_transfer: bool,
    arguments: &'p [*const u8],
    results: &'p [*mut u8],
    /// Empty until it starts, so that devices which never stop can take turns with one arena.
    pointers: Vec<Pointer>,
    memory: Vec<Memory>,
    steps: Vec<Step<'p>>,
}

// SAFETY: one thread at a time has a device, and no other writes the memory that its pointers name.
unsafe impl Send for Device<'_> {}

impl<'p> Device<'p> {
    pub fn new(program: &Program, number: &'p u32, arguments: &'p [*const u8], results: &'p [*mut u8]) -> Self {
        let (state, pointers, memory, steps) = (State::Ready(program.stops.first_cycles), vec![], vec![], vec![]);
        Self { number, state, is_in_transfer: false, arguments, results, pointers, memory, steps }
    }

    /// Calls `work` with the device's frame.
    pub fn with_frame<R>(&self, program: &Program, shared: Shared<'_>, work: impl FnOnce(&Frame<'_>) -> R) -> R {
        let environment = &Environment { device: Some(*self.number as usize), ..*shared.environment };
        work(&Frame::over(&program.main, Shared { environment, ..shared }, &self.pointers))
    }

    /// # Safety
    /// As for [`Program::run`], with the device's own arguments and results.
    unsafe fn start(&mut self, program: &'p Program, shared: Shared<'_>) -> Result<()> {
        self.pointers.resize(Frame::pointer_count(&program.main), Cell::new(std::ptr::null_mut()));
        let arena = Memory::new(program.main.arena_bytes)?;
        self.memory = self.with_frame(program, shared, |frame| {
            let guarded = frame.set_up(&program.main, arena.address())?;
            let arguments = self.arguments.iter().copied().chain([std::ptr::from_ref(self.number).cast()]);
            // SAFETY: the caller's promise, and the last parameter is the device's number.
            unsafe { program.bind(frame, arguments, self.arguments, self.results) };
            Ok(guarded)
        })?;
        self.memory.push(arena);
        self.steps.push(Step::Take(&program.main.thunks));
        Ok(())
    }

    /// Runs up to the next stop, or to the end.
    ///
    /// # Safety
    /// As for [`Program::run`], with the device's own arguments and results.
    pub unsafe fn advance(&mut self, program: &'p Program, shared: Shared<'_>) -> Result<()> {
        if self.pointers.is_empty() {
            // SAFETY: the caller's promise.
            unsafe { self.start(program, shared) }?;
        }
        let mut steps = std::mem::take(&mut self.steps);
        // SAFETY: the caller's promise, and the steps are those that a run without stops would take.
        self.state =
            self.with_frame(program, shared, |frame| unsafe { take(program, frame, &mut steps, self.is_in_transfer) })?;
        self.steps = steps;
        if matches!(self.state, State::Ended) {
            self.memory.clear();
        }
        Ok(())
    }
}

/// # Safety
/// As for [`Frame::run`].
unsafe fn take<'p>(
    program: &Program,
    frame: &Frame<'_>,
    steps: &mut Vec<Step<'p>>,
    is_in_transfer: bool,
) -> Result<State<'p>> {
    while let Some(step) = steps.pop() {
        // SAFETY: the caller's promise.
        unsafe {
            match step {
                Step::Take(thunks) => {
                    let plain = thunks.iter().take_while(|thunk| program.stops.cycles_after(thunk).is_none()).count();
                    frame.run(&thunks[..plain])?;
                    let [thunk, rest @ ..] = &thunks[plain..] else { continue };
                    // A cancelled thunk may have left its results unwritten.
                    frame.shared.state.check()?;
                    match &thunk.action {
                        Action::Library(call) if call.overlapped > 0 => {
                            let (meanwhile, later) = rest.split_at(call.overlapped);
                            steps.extend([Step::Take(later), Step::Await(thunk), Step::Take(meanwhile)]);
                        }
                        _ => steps.push(Step::Take(rest)),
                    }
                    steps.extend(frame.shared.start_timing().map(|start| Step::EndTiming(thunk, start)));
                    match &thunk.action {
                        Action::Library(call) => return Ok(State::Stopped(thunk, call)),
                        Action::While(repeat) => {
                            frame.enter_loop(repeat);
                            steps.extend([Step::Test(repeat), Step::Take(&repeat.condition)]);
                        }
                        Action::Case { index, branches } => steps.push(Step::Take(frame.branch(*index, branches))),
                        _ => unreachable!("no other thunk holds a stop"),
                    }
                }
                Step::Test(repeat) if frame.goes_on(repeat)? => {
                    steps.extend([Step::Turn(repeat), Step::Take(&repeat.body)])
                }
                Step::Test(repeat) => frame.leave_loop(repeat),
                Step::Turn(repeat) => {
                    frame.turn_rings(repeat);
                    steps.extend([Step::Test(repeat), Step::Take(&repeat.condition)]);
                }
                Step::Await(thunk) if is_in_transfer => return Ok(State::InTransfer(thunk)),
                Step::Await(_) => {}
                Step::EndTiming(thunk, start) => frame.shared.end_timing(Some(thunk.number), Some(start)),
            }
        }
    }
    Ok(State::Ended)
}
