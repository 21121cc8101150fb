//! Thunks, the steps of a compiled program, and the executor that takes them.
//!
//! A thunk knows each array as a [`Place`]: an offset from one of a few base pointers, the *slots* of a [`Frame`].

mod copy;
mod explain;
mod frame;
mod label;
mod repeat;
mod tiles;

use std::sync::Arc;

use crate::library::Routine;
use crate::profile::Timer;

pub(crate) use copy::copy_bytes;
pub(crate) use frame::{Frame, Function, Shared};
pub(crate) use label::Label;
pub(crate) use repeat::{Loop, Ring, gather_ahead};
pub(crate) use tiles::{TiledArray, Tiles};

/// Where an array starts. The base is a buffer while the program is planned, and a slot afterwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    pub base: usize,
    pub offset: usize,
}

impl Place {
    pub(crate) const fn start_of(base: usize) -> Self {
        Self { base, offset: 0 }
    }

    /// Saturates: a plan that large never gets its memory.
    pub(crate) fn plus(self, bytes: usize) -> Self {
        Self { base: self.base, offset: self.offset.saturating_add(bytes) }
    }
}

/// An array's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub place: Place,
    pub bytes: usize,
}

/// One step of a program.
pub(crate) struct Thunk {
    pub action: Action,
    /// Set if the program is profiled.
    pub timer: Option<Arc<Timer>>,
    pub label: Arc<Label>,
}

/// What a thunk does.
pub(crate) enum Action {
    Kernel(KernelCall),
    Copy {
        from: Place,
        to: Place,
        bytes: usize,
    },
    Library(Box<LibraryCall>),
    While(Box<Loop>),
    /// Runs the branch that the `s32` names, or the last.
    Case {
        index: Place,
        branches: Vec<Vec<Thunk>>,
    },
    Tiles(Box<Tiles>),
    /// Runs independent functions, each a single tile, on threads of their own.
    SideBySide(Vec<Tiles>),
}

/// A call of generated code.
pub(crate) struct KernelCall {
    /// The kernel's position in the program's batch.
    pub kernel: usize,
    pub buffers: Box<[Place]>,
    pub items: usize,
    /// How many items make one task for the threads.
    pub task_items: usize,
    /// Where the loop around it has gathered the addresses of its buffers, once for all trips.
    pub gathered_at: Option<usize>,
}

/// A call of a tuned routine or a foreign handler.
pub(crate) struct LibraryCall {
    pub routine: Arc<dyn Routine>,
    pub operands: Vec<Span>,
    pub results: Vec<Span>,
    pub scratch: Span,
}

impl Thunk {
    pub(crate) fn new(action: Action, label: &Arc<Label>) -> Self {
        Self { action, timer: None, label: label.clone() }
    }
}

/// Replaces every place that the thunks name. A tile's body has slots of its own, and is left alone.
pub(crate) fn relocate(thunks: &mut [Thunk], new_place: &dyn Fn(Place) -> Place) {
    let update = |place: &mut Place| *place = new_place(*place);
    for thunk in thunks {
        match &mut thunk.action {
            Action::Kernel(call) => call.buffers.iter_mut().for_each(update),
            Action::Copy { from, to, .. } => [from, to].into_iter().for_each(update),
            Action::Library(call) => {
                let spans = call.operands.iter_mut().chain(&mut call.results).chain([&mut call.scratch]);
                spans.for_each(|span| update(&mut span.place));
            }
            Action::While(repeat) => {
                update(&mut repeat.predicate);
                repeat.rings.iter_mut().flat_map(|ring| &mut ring.homes).for_each(update);
                relocate(&mut repeat.condition, new_place);
                relocate(&mut repeat.body, new_place);
            }
            Action::Case { index, branches } => {
                update(index);
                branches.iter_mut().for_each(|branch| relocate(branch, new_place));
            }
            Action::Tiles(tiles) => tiles.places().for_each(update),
            Action::SideBySide(parts) => parts.iter_mut().flat_map(Tiles::places).for_each(update),
        }
    }
}

/// Calls `visit(thunk, depth)` for each thunk, and then for those inside it.
pub(crate) fn walk(thunks: &mut [Thunk], depth: usize, visit: &mut dyn FnMut(&mut Thunk, usize)) {
    for thunk in thunks {
        visit(thunk, depth);
        match &mut thunk.action {
            Action::Kernel(_) | Action::Copy { .. } | Action::Library(_) => {}
            Action::While(repeat) => {
                walk(&mut repeat.condition, depth + 1, visit);
                walk(&mut repeat.body, depth + 1, visit);
            }
            Action::Case { branches, .. } => branches.iter_mut().for_each(|branch| walk(branch, depth + 1, visit)),
            Action::Tiles(tiles) => walk(&mut tiles.body.thunks, depth + 1, visit),
            Action::SideBySide(parts) => {
                parts.iter_mut().for_each(|part| walk(&mut part.body.thunks, depth + 1, visit))
            }
        }
    }
}
