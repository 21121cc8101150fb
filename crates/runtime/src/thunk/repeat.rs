//! Loops.

use std::ops::Range;

use pjrt_cpu_ir::Result;

use super::{Action, Frame, Place, Thunk, copy_bytes};

/// A `while`. Its state is in place before it starts, and the body leaves the next state there.
pub(crate) struct Loop {
    pub condition: Vec<Thunk>,
    /// The byte that the condition gives.
    pub predicate: Place,
    pub body: Vec<Thunk>,
    pub rings: Vec<Ring>,
    /// The buffers of the kernels inside it whose addresses are gathered before the first trip, and where.
    pub gathered: Vec<Place>,
    pub gathered_at: usize,
}

/// Lets each outermost loop gather, from a position on, the addresses that stay the same while it runs. A trip is then
/// little more than one call after another. Returns the room that all addresses need.
pub(crate) fn gather_ahead(thunks: &mut [Thunk], first: usize) -> usize {
    let room = |thunk: &mut Thunk| match &mut thunk.action {
        Action::While(repeat) => {
            repeat.gathered_at = first;
            let (mut moving, mut gathered) = (Vec::new(), Vec::new());
            repeat.collect(&mut moving, &mut gathered, first);
            repeat.gathered = gathered;
            first + repeat.gathered.len()
        }
        Action::Case { branches, .. } => {
            branches.iter_mut().map(|branch| gather_ahead(branch, first)).fold(first, usize::max)
        }
        _ => first,
    };
    thunks.iter_mut().map(room).fold(first, usize::max)
}

/// `moving` has the slots of the rings of the loops around the thunks.
fn collect(thunks: &mut [Thunk], moving: &mut Vec<Range<usize>>, gathered: &mut Vec<Place>, first: usize) {
    for thunk in thunks {
        match &mut thunk.action {
            Action::Kernel(call)
                if !call.buffers.iter().any(|place| moving.iter().any(|ring| ring.contains(&place.base))) =>
            {
                call.gathered_at = Some(first + gathered.len());
                gathered.extend(&call.buffers);
            }
            Action::While(repeat) => repeat.collect(moving, gathered, first),
            Action::Case { branches, .. } => {
                branches.iter_mut().for_each(|branch| collect(branch, moving, gathered, first))
            }
            _ => {}
        }
    }
}

/// Buffers of one size that trade places after each iteration, which spares the body a copy of each.
pub(crate) struct Ring {
    /// The first of consecutive slots, each of which takes over the memory of the next.
    pub first_slot: usize,
    /// The memory that each slot starts with, and where its contents must be after the loop.
    pub homes: Vec<Place>,
    pub bytes: usize,
    /// Whether the last slot is no part of the state, but where the body builds the next value of the one before.
    pub ends_in_spare: bool,
}

impl Loop {
    fn collect(&mut self, moving: &mut Vec<Range<usize>>, gathered: &mut Vec<Place>, first: usize) {
        let outer = moving.len();
        moving.extend(self.rings.iter().map(|ring| ring.first_slot..ring.first_slot + ring.homes.len()));
        collect(&mut self.condition, moving, gathered, first);
        collect(&mut self.body, moving, gathered, first);
        moving.truncate(outer);
    }

    /// # Safety
    /// As for [`Frame::run`].
    pub(super) unsafe fn run(&self, frame: &mut Frame<'_>) -> Result<()> {
        frame.gather(&self.gathered, self.gathered_at);
        for ring in &self.rings {
            for (slot, &home) in (ring.first_slot..).zip(&ring.homes) {
                frame.slots[slot] = frame.address(home);
            }
        }
        // SAFETY: the caller's promise, and the rings' slots are now set.
        unsafe {
            loop {
                frame.run(&self.condition)?;
                if frame.address(self.predicate).read() == 0 {
                    break;
                }
                frame.run(&self.body)?;
                for ring in &self.rings {
                    (ring.first_slot + 1..ring.first_slot + ring.homes.len())
                        .for_each(|slot| frame.slots.swap(slot - 1, slot));
                }
            }
            self.rings.iter().for_each(|ring| ring.send_home(frame));
        }
        Ok(())
    }
}

impl Ring {
    /// # Safety
    /// The ring's slots hold its homes, in any order.
    unsafe fn send_home(&self, frame: &mut Frame<'_>) {
        let end = self.first_slot + self.homes.len();
        for (slot, &home) in (self.first_slot..).zip(&self.homes) {
            let (current, home) = (frame.slots[slot], frame.address(home));
            let Some(lodger) = (slot + 1..end).find(|&other| frame.slots[other] == home) else { continue };
            // SAFETY: two slots of a ring are distinct buffers of its size.
            unsafe {
                if self.ends_in_spare && lodger == end - 1 {
                    copy_bytes(current, home, self.bytes, frame.shared.context.threads);
                } else {
                    std::ptr::swap_nonoverlapping(current, home, self.bytes);
                }
            }
            frame.slots.swap(slot, lodger);
        }
    }
}
