//! The buffers of a function while it is planned. A buffer holds one value after another, and views of them.

use std::ops::{Index, IndexMut};

use crate::layout::{ALIGNMENT, LiveRange, lay_out};
use crate::thunk::{Function, Place, Span};

/// The buffer of all constants.
pub(crate) const CONSTANTS: usize = 0;
/// The memory of an array with no bytes.
pub(crate) const EMPTY: Span = Span { place: Place::start_of(CONSTANTS), bytes: 0 };

/// Where a buffer's memory comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Binding {
    /// It is still to be found.
    Temporary,
    /// It starts at this slot.
    Slot(usize),
    /// It is part of another buffer: of an enclosing region's, or of the arena.
    Within(Place),
}

/// What the region that a buffer belongs to may do with it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    ReadOnly,
    /// It may write it.
    Local,
    /// It may write it, and must leave one of its results there.
    Target,
}

#[derive(Clone)]
pub(crate) struct Buffer {
    pub bytes: usize,
    pub binding: Binding,
    pub access: Access,
    /// How many uses of the values in it are still to come.
    pub pending: usize,
    /// Whether the function has to find memory for it.
    pub is_temporary: bool,
    /// Whether it is meant to be updated piece by piece, with no first contents.
    pub is_unset: bool,
    /// The first and the last time at which it is used.
    pub lifetime: Option<(usize, usize)>,
}

#[derive(Clone)]
pub(crate) struct Buffers {
    list: Vec<Buffer>,
    /// Advances with each instruction, at any depth. A loop's body counts once.
    clock: usize,
}

impl Buffers {
    pub(crate) fn new() -> Self {
        let mut buffers = Self { list: Vec::new(), clock: 0 };
        buffers.add(usize::MAX, Binding::Slot(Function::CONSTANTS), Access::ReadOnly);
        buffers
    }

    pub(crate) fn add(&mut self, bytes: usize, binding: Binding, access: Access) -> usize {
        let is_temporary = binding == Binding::Temporary;
        self.list.push(Buffer { bytes, binding, access, pending: 0, is_temporary, is_unset: false, lifetime: None });
        self.list.len() - 1
    }

    /// New memory that is in use from now on.
    pub(crate) fn temporary(&mut self, bytes: usize) -> Span {
        if bytes == 0 {
            return EMPTY;
        }
        let buffer = self.add(bytes, Binding::Temporary, Access::Local);
        self.touch(buffer);
        self.whole(buffer)
    }

    /// An inner region's name for memory of the enclosing one.
    pub(crate) fn alias(&mut self, span: Span, access: Access) -> usize {
        self.add(span.bytes, Binding::Within(span.place), access)
    }

    pub(crate) fn whole(&self, buffer: usize) -> Span {
        Span { place: Place::start_of(buffer), bytes: self[buffer].bytes }
    }

    pub(crate) fn is_whole(&self, span: Span) -> bool {
        span == self.whole(span.place.base)
    }

    /// Whether the current instruction, which takes this operand, may overwrite it: nothing else needs its buffer.
    pub(crate) fn is_dying(&self, operand: Span) -> bool {
        let buffer = &self[operand.place.base];
        buffer.access != Access::ReadOnly && buffer.pending == 1 && self.is_whole(operand)
    }

    /// Notes that a buffer is in use now.
    pub(crate) fn touch(&mut self, buffer: usize) {
        let first = self[buffer].lifetime.map_or(self.clock, |(first, _)| first);
        self[buffer].lifetime = Some((first, self.clock));
    }

    /// Notes that a new buffer has been in use from `start` until now.
    pub(crate) fn touch_since(&mut self, buffer: usize, start: usize) {
        self[buffer].lifetime = Some((start, self.clock));
    }

    pub(crate) fn now(&self) -> usize {
        self.clock
    }

    pub(crate) fn tick(&mut self) {
        self.clock += 1;
    }

    pub(crate) fn count(&self) -> usize {
        self.list.len()
    }

    /// The temporary or the slot's buffer in which a place lies, under whichever name.
    pub(crate) fn owner(&self, place: Place) -> usize {
        match self[place.base].binding {
            Binding::Within(outer) if !self[place.base].is_temporary => self.owner(outer),
            _ => place.base,
        }
    }

    /// The buffer whose memory a place lies in: its owner, or the outermost bundle around that.
    pub(crate) fn holder(&self, buffer: usize) -> usize {
        match self[buffer].binding {
            Binding::Within(outer) => self.holder(outer.base),
            _ => buffer,
        }
    }

    /// Keeps a buffer's memory from other uses from `start` on.
    pub(crate) fn reserve_from(&mut self, buffer: usize, start: usize) {
        self[buffer].lifetime = self[buffer].lifetime.map(|(first, last)| (first.min(start), last));
    }

    /// Keeps a buffer's memory from other uses until `end`.
    pub(crate) fn reserve_until(&mut self, buffer: usize, end: usize) {
        self[buffer].lifetime = self[buffer].lifetime.map(|(first, last)| (first, last.max(end)));
    }

    /// Lays some temporaries out in a new one, with `gap` bytes to spare, so that they reuse only each other's memory.
    pub(crate) fn bundle(&mut self, members: &[usize], gap: usize) -> usize {
        let ranges = self.live_ranges(members);
        let layout = lay_out(&ranges, &[]);
        let bytes = layout.arena_bytes.saturating_add(gap).checked_next_multiple_of(ALIGNMENT).unwrap_or(usize::MAX);
        let bundle = self.add(bytes, Binding::Temporary, Access::Local);
        let (firsts, lasts) = (ranges.iter().map(|range| range.first), ranges.iter().map(|range| range.last));
        self[bundle].lifetime = firsts.min().zip(lasts.max());
        for (&member, (_, offset)) in members.iter().zip(layout.addresses) {
            self[member].binding = Binding::Within(Place { base: bundle, offset });
        }
        bundle
    }

    pub(crate) fn live_ranges(&self, buffers: &[usize]) -> Vec<LiveRange> {
        let range = |buffer: &Buffer| {
            let (first, last) = buffer.lifetime.unwrap_or_default();
            LiveRange { bytes: buffer.bytes, first, last }
        };
        buffers.iter().map(|&buffer| range(&self[buffer])).collect()
    }

    /// Whether a buffer may be read before any thunk writes it. Those of a loop's rings get their contents by trading.
    pub(crate) fn starts_filled(&self, buffer: usize) -> bool {
        !self[buffer].is_temporary || self[buffer].is_unset
    }

    fn temporaries(&self) -> Vec<usize> {
        (0..self.list.len()).filter(|&buffer| self[buffer].binding == Binding::Temporary).collect()
    }

    /// Puts the temporaries in an arena, or in `hosts` before those are first used. Returns the arena's size.
    pub(crate) fn pack(&mut self, hosts: &[usize]) -> usize {
        let temporaries = self.temporaries();
        let layout = lay_out(&self.live_ranges(&temporaries), &self.live_ranges(hosts));
        let arena = self.add(layout.arena_bytes, Binding::Slot(Function::ARENA), Access::Local);
        for (buffer, (host, offset)) in temporaries.into_iter().zip(layout.addresses) {
            self[buffer].binding = Binding::Within(Place { base: host.map_or(arena, |host| hosts[host]), offset });
        }
        layout.arena_bytes
    }

    /// Gives each temporary a new slot instead. Returns the slots and their sizes.
    pub(crate) fn separate(&mut self, slot_count: &mut usize) -> Vec<(usize, usize)> {
        let mut slots = Vec::new();
        for buffer in (0..self.list.len()).filter(|&buffer| self.list[buffer].is_temporary).collect::<Vec<_>>() {
            self[buffer].binding = Binding::Slot(*slot_count);
            slots.push((*slot_count, self[buffer].bytes));
            *slot_count += 1;
        }
        slots
    }

    /// The slot and the offset of a place in a buffer, once all temporaries have memory.
    pub(crate) fn resolve(&self, mut place: Place) -> Place {
        loop {
            match self[place.base].binding {
                Binding::Slot(base) => return Place { base, ..place },
                Binding::Within(outer) => place = outer.plus(place.offset),
                Binding::Temporary => unreachable!("the temporaries have been packed or separated"),
            }
        }
    }
}

impl Index<usize> for Buffers {
    type Output = Buffer;

    fn index(&self, buffer: usize) -> &Buffer {
        &self.list[buffer]
    }
}

impl IndexMut<usize> for Buffers {
    fn index_mut(&mut self, buffer: usize) -> &mut Buffer {
        &mut self.list[buffer]
    }
}
