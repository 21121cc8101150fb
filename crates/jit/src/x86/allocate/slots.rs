//! Stack slots, which are used again once their values have died.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::x86::liveness::Position;
use crate::x86::program::Reg;

pub struct Slot {
    pub offset: i32,
    pub bytes: u8,
    /// Where the value in it dies.
    pub held_until: Position,
    /// Until where a loop keeps it, even while it holds nothing.
    pub reserved_until: Position,
    /// The phi of the innermost loop that keeps it.
    pub reserved_for: Reg,
}

pub struct Slots {
    pub all: Vec<Slot>,
    /// For each size, the slots by when they were last expected to come free.
    queues: [BinaryHeap<Reverse<(Position, u32)>>; 4],
    /// The bytes of the frame so far.
    pub top: usize,
}

impl Slots {
    pub fn above(top: usize) -> Self {
        Self { all: Vec::new(), queues: Default::default(), top }
    }

    /// Frame space that is never given out again.
    pub fn grow(&mut self, bytes: u8) -> i32 {
        let offset = self.top.next_multiple_of(bytes.into());
        self.top = offset + usize::from(bytes);
        offset as i32
    }

    /// The number of a slot that is free from `now` to `death`.
    pub fn take(&mut self, bytes: u8, now: Position, death: Position) -> u32 {
        let size = bytes.ilog2() as usize - 3;
        while let Some(mut first) = self.queues[size].peek_mut().filter(|first| first.0.0 < now) {
            let number = first.0.1;
            let slot = &mut self.all[number as usize];
            first.0.0 = slot.held_until.max(slot.reserved_until);
            if first.0.0 < now {
                (first.0.0, slot.held_until, slot.reserved_for) = (death, death, Reg::NONE);
                return number;
            }
        }
        let (offset, number) = (self.grow(bytes), self.all.len() as u32);
        self.all.push(Slot { offset, bytes, held_until: death, reserved_until: 0, reserved_for: Reg::NONE });
        self.queues[size].push(Reverse((death, number)));
        number
    }
}
