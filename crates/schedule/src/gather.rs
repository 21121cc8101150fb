//! Gathers the addresses of a loop's kernels before its first trip.

use std::ops::Range;

use crate::thunk::{Action, Loop, Place, Thunk};

/// Keeps the addresses of one stream's loops off the cache lines of another's.
const STREAM_SPACING: usize = 16;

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
        Action::Concurrent(all) => all.steps.iter_mut().fold(first, |start, steps| {
            let end = steps.iter_mut().map(|step| gather_ahead(&mut step.thunks, start)).fold(start, usize::max);
            if end > start { end + STREAM_SPACING } else { end }
        }),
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
            _ => thunk.blocks_mut().into_iter().for_each(|block| collect(block, moving, gathered, first)),
        }
    }
}

impl Loop {
    fn collect(&mut self, moving: &mut Vec<Range<usize>>, gathered: &mut Vec<Place>, first: usize) {
        let outer = moving.len();
        moving.extend(self.rings.iter().map(|ring| ring.first_slot..ring.first_slot + ring.homes.len()));
        collect(&mut self.condition, moving, gathered, first);
        collect(&mut self.body, moving, gathered, first);
        moving.truncate(outer);
    }
}
