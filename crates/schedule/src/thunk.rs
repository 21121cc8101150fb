//! Thunks, the steps of a plan.
//!
//! A thunk knows each array as a [`Place`]: an offset from one of a few base pointers, the *slots* of its function.

use std::sync::Arc;

use pjrt_cpu_kernels_base::Streams;

use crate::cost::Estimate;
use crate::label::Label;

/// Thunks with slots of their own: a whole program, or the body of a tile.
///
/// The slots are the arena, the constants, the run's status, the parameters, the results, and then those that the thunks set.
pub struct Function {
    /// The steps, in order.
    pub thunks: Vec<Thunk>,
    /// The number of its parameters.
    pub parameter_count: usize,
    /// The number of its results.
    pub result_count: usize,
    /// The number of all its slots.
    pub slot_count: usize,
    /// The most buffers that a kernel has.
    pub widest_call: usize,
    /// The room for the addresses that loops gather before their first trip.
    pub gathered_count: usize,
    /// The size of the arena, which holds the temporaries.
    pub arena_bytes: usize,
    /// In place of an arena, slots that each get so many bytes between guard pages.
    pub guarded: Vec<(usize, usize)>,
}

impl Function {
    /// The slot of the arena.
    pub const ARENA: usize = 0;
    /// The slot of the constants.
    pub const CONSTANTS: usize = 1;
    /// The slot of the status, which native loops poll.
    pub const STATUS: usize = 2;
    /// The slot of the first parameter.
    pub const FIRST_PARAMETER: usize = 3;
}

/// Where an array starts. The base is a buffer while the program is planned, and a slot afterwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// A buffer or a slot.
    pub base: usize,
    /// The bytes from there.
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
pub struct Span {
    /// Where it starts.
    pub place: Place,
    /// The size.
    pub bytes: usize,
}

/// One step of a program.
pub struct Thunk {
    /// What it does.
    pub action: Action,
    /// Its position in a [`walk`] of the whole program.
    pub number: usize,
    /// The instruction that it came from.
    pub label: Arc<Label>,
    /// How long it is likely to take.
    pub estimate: Estimate,
    /// When it starts, by the clock of the buffers' lifetimes.
    pub(crate) time: usize,
}

/// What a thunk does.
pub enum Action {
    /// Calls generated code.
    Kernel(KernelCall),
    /// Copies an array.
    Copy {
        /// The source.
        from: Place,
        /// The destination.
        to: Place,
        /// The size.
        bytes: usize,
    },
    /// Calls a routine.
    Library(Box<LibraryCall>),
    /// Runs a loop.
    While(Box<Loop>),
    /// Runs the branch that the `s32` names, or the last.
    Case {
        /// The `s32`.
        index: Place,
        /// The thunks of each branch.
        branches: Vec<Vec<Thunk>>,
    },
    /// Runs a function on each tile.
    Tiles(Box<Tiles>),
    /// Runs streams of thunks at the same time.
    Concurrent(Box<Concurrent>),
}

/// A call of generated code.
pub struct KernelCall {
    /// The kernel's position in the program's batch.
    pub kernel: usize,
    /// The operands, the results, the scratch, and the status if it polls that.
    pub buffers: Box<[Place]>,
    /// How many of those are operands.
    pub operand_count: usize,
    /// Whether it has loops of its own.
    pub polls: bool,
    /// The number of work items.
    pub items: usize,
    /// How many items make one task for the threads.
    pub task_items: usize,
    /// Where the loop around it has gathered the addresses of its buffers, once for all trips.
    pub gathered_at: Option<usize>,
}

/// A call of a tuned routine or a foreign handler.
pub struct LibraryCall {
    /// The number that the [`Library`](crate::Library) gave it.
    pub routine: usize,
    /// The operands. One that shares a result's memory is empty.
    pub operands: Vec<Span>,
    /// The results.
    pub results: Vec<Span>,
    /// Its working memory.
    pub scratch: Span,
    /// Whether it must run on the run's own thread, and at its place in the order of all thunks.
    pub is_ordered: bool,
    /// Whether it is an exchange between devices.
    pub is_exchange: bool,
    /// How many of the thunks behind an exchange may run before it has ended.
    pub overlapped: usize,
}

/// A `while`. Its state is in place before it starts, and the body leaves the next state there.
pub struct Loop {
    /// The thunks that compute the predicate.
    pub condition: Vec<Thunk>,
    /// The byte that the condition gives.
    pub predicate: Place,
    /// The thunks of a trip.
    pub body: Vec<Thunk>,
    /// The buffers that trade places after each trip.
    pub rings: Vec<Ring>,
    /// The buffers of the kernels inside it whose addresses are gathered before the first trip.
    pub gathered: Vec<Place>,
    /// The position of the first of those addresses.
    pub gathered_at: usize,
}

/// Buffers of one size that trade places after each iteration, which spares the body a copy of each.
pub struct Ring {
    /// The first of consecutive slots, each of which takes over the memory of the next.
    pub first_slot: usize,
    /// The memory that each slot starts with, and where its contents must be after the loop.
    pub homes: Vec<Place>,
    /// The size.
    pub bytes: usize,
    /// Whether the last slot is no part of the state, but where the body builds the next value of the one before.
    pub ends_in_spare: bool,
}

/// A `row_tiles`.
pub struct Tiles {
    /// What one tile does.
    pub body: Function,
    /// The number of tiles.
    pub count: usize,
    /// How many tiles make one task for the threads.
    pub task_tiles: usize,
    /// The operands and then the results.
    pub arrays: Vec<TiledArray>,
    /// One arena for each worker.
    pub arenas: Place,
    /// The bytes from one worker's arena to the next's.
    pub arena_step: usize,
    /// Whether each tile keeps to one thread.
    pub is_serial: bool,
}

/// Thunks that run at the same time where none writes what another reads or writes.
pub struct Concurrent {
    /// What each step waits for.
    pub streams: Streams,
    /// The steps of each stream.
    pub steps: Vec<Vec<Step>>,
}

/// Thunks that one thread takes without waiting for another.
pub struct Step {
    /// The thunks, in order.
    pub thunks: Vec<Thunk>,
    /// Whether a loop in it has rings, so that it needs slots of its own.
    pub moves_slots: bool,
}

/// What a thunk does with an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Use {
    Read,
    /// It may read it too.
    Write,
}

/// An array of which each tile has a part.
pub struct TiledArray {
    /// The body's slot for it, counted from the first parameter.
    pub port: usize,
    /// The first tile's part.
    pub first: Place,
    /// The bytes from one tile's start to the next's.
    pub step: usize,
}

impl Tiles {
    /// The places that it names in the function around it.
    fn places(&mut self) -> impl Iterator<Item = &mut Place> {
        self.arrays.iter_mut().map(|array| &mut array.first).chain([&mut self.arenas])
    }
}

impl Thunk {
    pub(crate) fn new(action: Action, label: &Arc<Label>, estimate: Estimate, time: usize) -> Self {
        Self { action, number: 0, label: label.clone(), estimate, time }
    }

    /// The lists of thunks that it runs on the same slots. The body of a tile is not one.
    pub(crate) fn blocks(&self) -> Vec<&[Thunk]> {
        match &self.action {
            Action::Kernel(_) | Action::Copy { .. } | Action::Library(_) | Action::Tiles(_) => Vec::new(),
            Action::While(repeat) => vec![&repeat.condition, &repeat.body],
            Action::Case { branches, .. } => branches.iter().map(Vec::as_slice).collect(),
            Action::Concurrent(all) => all.steps.iter().flatten().map(|step| &step.thunks[..]).collect(),
        }
    }

    /// As [`Thunk::blocks`], to change.
    pub(crate) fn blocks_mut(&mut self) -> Vec<&mut Vec<Thunk>> {
        match &mut self.action {
            Action::Kernel(_) | Action::Copy { .. } | Action::Library(_) | Action::Tiles(_) => Vec::new(),
            Action::While(repeat) => vec![&mut repeat.condition, &mut repeat.body],
            Action::Case { branches, .. } => branches.iter_mut().collect(),
            Action::Concurrent(all) => all.steps.iter_mut().flatten().map(|step| &mut step.thunks).collect(),
        }
    }

    /// Whether it or a thunk inside it, at any depth, does something of a kind.
    pub fn has(&self, is_of_kind: &dyn Fn(&Action) -> bool) -> bool {
        let inside = match &self.action {
            Action::Tiles(tiles) => vec![&tiles.body.thunks[..]],
            _ => self.blocks(),
        };
        is_of_kind(&self.action) || inside.into_iter().flatten().any(|inner| inner.has(is_of_kind))
    }

    /// Visits the arrays that it reads and writes itself, the reads first, without those of its blocks.
    pub(crate) fn own_uses(&self, visit: &mut dyn FnMut(Place, Use)) {
        let by_position =
            |position: usize, operand_count| if position < operand_count { Use::Read } else { Use::Write };
        match &self.action {
            Action::Kernel(call) => {
                let arrays = &call.buffers[..call.buffers.len() - usize::from(call.polls)];
                arrays.iter().zip(0..).for_each(|(&place, at)| visit(place, by_position(at, call.operand_count)));
            }
            &Action::Copy { from, to, .. } => {
                visit(from, Use::Read);
                visit(to, Use::Write);
            }
            Action::Library(call) => {
                let spans = call.operands.iter().chain(&call.results).chain([&call.scratch]);
                spans.zip(0..).for_each(|(span, at)| visit(span.place, by_position(at, call.operands.len())));
            }
            Action::While(repeat) => {
                visit(repeat.predicate, Use::Read);
                repeat.rings.iter().flat_map(|ring| &ring.homes).for_each(|&home| visit(home, Use::Write));
            }
            &Action::Case { index, .. } => visit(index, Use::Read),
            Action::Tiles(tiles) => {
                tiles.arrays.iter().for_each(|own| visit(own.first, by_position(own.port, tiles.body.parameter_count)));
                visit(tiles.arenas, Use::Write);
            }
            Action::Concurrent(_) => {}
        }
    }

    /// Visits all that it reads and writes.
    pub(crate) fn uses(&self, visit: &mut dyn FnMut(Place, Use)) {
        self.own_uses(visit);
        self.blocks().into_iter().flatten().for_each(|inner| inner.uses(visit));
    }
}

impl Action {
    /// Whether it repeats for as long as its data say.
    pub fn is_loop(&self) -> bool {
        matches!(self, Action::While(_) | Action::Kernel(KernelCall { polls: true, .. }))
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
            }
            Action::Case { index, .. } => update(index),
            Action::Tiles(tiles) => tiles.places().for_each(update),
            Action::Concurrent(_) => {}
        }
        thunk.blocks_mut().into_iter().for_each(|block| relocate(block, new_place));
    }
}

/// Calls `visit(thunk, depth)` for each thunk, and then for those inside it.
pub fn walk(thunks: &[Thunk], depth: usize, visit: &mut dyn FnMut(&Thunk, usize)) {
    for thunk in thunks {
        visit(thunk, depth);
        if let Action::Tiles(tiles) = &thunk.action {
            walk(&tiles.body.thunks, depth + 1, visit);
        }
        thunk.blocks().into_iter().for_each(|block| walk(block, depth + 1, visit));
    }
}

/// Numbers the thunks in the order of a [`walk`].
pub(crate) fn number(thunks: &mut [Thunk], next: &mut usize) {
    for thunk in thunks {
        thunk.number = std::mem::replace(next, *next + 1);
        if let Action::Tiles(tiles) = &mut thunk.action {
            number(&mut tiles.body.thunks, next);
        }
        thunk.blocks_mut().into_iter().for_each(|block| number(block, next));
    }
}
