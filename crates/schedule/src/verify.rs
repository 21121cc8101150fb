//! The verifier of plans. It goes by the thunks alone, not by the planner's own counts, and checks that:
//!
//! - no temporary and no result is read before it is written, on any path through the branches and loops;
//! - no two buffers that are live at once overlap. A temporary is live from its first use to its last, and for the whole
//!   of a loop that uses it if it is older than that loop. A result is live from its first use to the end, and the arrays of an
//!   exchange while it is under way;
//! - of two steps of different streams that touch the same bytes, and of which one writes them, one waits for the other.

use std::collections::BTreeMap;

use pjrt_cpu_ir::{Error, Result};

use crate::buffers::{Buffers, CONSTANTS};
use crate::thunk::{Action, Concurrent, Place, Thunk, Use};

/// Checks thunks whose places still name buffers, after those have been laid out. `results` are the buffers that the
/// function must fill.
pub(crate) fn verify(thunks: &[Thunk], buffers: &Buffers, results: &[usize]) -> Result<()> {
    let is_written = (0..buffers.count()).map(|buffer| buffers.starts_filled(buffer)).collect();
    let first_uses = vec![usize::MAX; buffers.count()];
    let mut walk = Walk { buffers, is_written, writes: Vec::new(), uses: Vec::new(), first_uses, clock: 0 };
    results.iter().for_each(|&result| walk.is_written[result] = buffers[result].is_unset || buffers[result].bytes == 0);
    walk.thunks(thunks)?;
    if let Some(result) = results.iter().position(|&result| !walk.is_written[result]) {
        return Err(Error::internal(format!("the plan leaves result {result} unwritten")));
    }
    let mut live_ranges = vec![None; buffers.count()];
    for &(buffer, time) in &walk.uses {
        let (first, last) = live_ranges[buffer].unwrap_or((time, time));
        live_ranges[buffer] = Some((first.min(time), last.max(time)));
    }
    results.iter().for_each(|&result| live_ranges[result] = live_ranges[result].map(|(first, _)| (first, usize::MAX)));
    let is_owned = |buffer: usize| buffers[buffer].is_temporary || results.contains(&buffer);
    check_apart(
        buffers,
        (0..buffers.count()).filter(|&own| is_owned(own)).filter_map(|own| Some((own, live_ranges[own]?))),
    )
}

fn check_apart(buffers: &Buffers, live_ranges: impl Iterator<Item = (usize, (usize, usize))>) -> Result<()> {
    // At one time, the buffers that start come before those that end.
    let mut events: Vec<(usize, bool, usize)> =
        live_ranges.flat_map(|(buffer, (first, last))| [(first, false, buffer), (last, true, buffer)]).collect();
    events.sort_unstable();
    // The end of each live buffer, by its slot and its start.
    let mut live: BTreeMap<(usize, usize), usize> = BTreeMap::new();
    for (_, ends, buffer) in events.into_iter().filter(|event| buffers[event.2].bytes > 0) {
        let Place { base, offset } = buffers.resolve(Place::start_of(buffer));
        let Some(end) = offset.checked_add(buffers[buffer].bytes) else { continue };
        if ends {
            live.remove(&(base, offset));
        } else if let Some((&(_, start), _)) =
            live.range((base, 0)..(base, end)).next_back().filter(|own| *own.1 > offset)
        {
            return Err(Error::internal(format!("live buffers overlap at bytes {start} and {offset} of slot {base}")));
        } else {
            live.insert((base, offset), end);
        }
    }
    Ok(())
}

/// `order` has each stream and step after those that it waits for.
fn check_races(buffers: &Buffers, all: &Concurrent, order: &[(usize, usize)]) -> Result<()> {
    // For each step, how many steps of each stream are known to have ended when it does.
    let mut ended: Vec<Vec<Vec<usize>>> = vec![Vec::new(); all.steps.len()];
    let mut touches = Vec::new();
    for &(stream, step) in order {
        let mut own = ended[stream].last().cloned().unwrap_or_else(|| vec![0; all.steps.len()]);
        for wait in &all.streams.steps(stream)[step] {
            own.iter_mut().zip(&ended[wait.stream][wait.step]).for_each(|(own, &theirs)| *own = theirs.max(*own));
        }
        own[stream] = step + 1;
        ended[stream].push(own);
        for thunk in &all.steps[stream][step].thunks {
            thunk.uses(&mut |place, usage| {
                let buffer = buffers.owner(place);
                let Place { base, offset } = buffers.resolve(Place::start_of(buffer));
                let end = offset.checked_add(buffers[buffer].bytes).filter(|_| buffer != CONSTANTS);
                touches.extend(end.map(|end| (base, offset, end, (stream, step), usage == Use::Write)));
            });
        }
    }
    touches.sort_unstable();
    touches.dedup();
    let precedes = |a: (usize, usize), b: (usize, usize)| a.1 < ended[b.0][b.1][a.0];
    for (at, &(base, _, end, one, writes)) in touches.iter().enumerate() {
        let mut overlapping = touches[at + 1..].iter().take_while(|other| other.0 == base && other.1 < end);
        let race = overlapping.find(|other| (writes || other.4) && !precedes(one, other.3) && !precedes(other.3, one));
        if let Some(&(_, offset, _, other, _)) = race {
            return Err(Error::internal(format!("steps {one:?} and {other:?} race for byte {offset} of slot {base}")));
        }
    }
    Ok(())
}

struct Walk<'a> {
    buffers: &'a Buffers,
    is_written: Vec<bool>,
    /// The buffers that have become written, in order.
    writes: Vec<usize>,
    /// Each buffer with a time at which it is live.
    uses: Vec<(usize, usize)>,
    /// The earliest such time of each buffer.
    first_uses: Vec<usize>,
    clock: usize,
}

impl Walk<'_> {
    fn thunks(&mut self, thunks: &[Thunk]) -> Result<()> {
        let mut under_way = None;
        for (at, thunk) in thunks.iter().enumerate() {
            self.clock += 1;
            match &thunk.action {
                Action::Library(call) if call.overlapped > 0 => under_way = Some((call, at + call.overlapped)),
                _ if let Some((call, _)) = under_way.filter(|own| at <= own.1) => {
                    let spans = call.operands.iter().chain(&call.results);
                    spans.for_each(|span| self.note_use(self.buffers.owner(span.place)));
                }
                _ => {}
            }
            self.thunk(thunk).map_err(|error| thunk.label.blame(error))?;
        }
        Ok(())
    }

    fn thunk(&mut self, thunk: &Thunk) -> Result<()> {
        match &thunk.action {
            Action::Kernel(_) | Action::Copy { .. } | Action::Library(_) | Action::Tiles(_) => {
                let mut places = [Vec::new(), Vec::new()];
                thunk.own_uses(&mut |place, usage| places[usage as usize].push(place));
                let [read, written] = places;
                self.access(read, written)
            }
            Action::Concurrent(all) => {
                let mut order = Vec::new();
                all.streams.run_alone(|stream, step| order.push((stream, step)));
                check_races(self.buffers, all, &order)?;
                order.into_iter().try_for_each(|(stream, step)| self.thunks(&all.steps[stream][step].thunks))
            }
            Action::Case { index, branches } => {
                self.access([*index], [])?;
                let mut written = branches.iter().map(|branch| self.perhaps(branch)).collect::<Result<Vec<_>>>()?;
                let mut everywhere = written.pop().unwrap_or_default();
                everywhere.retain(|buffer| written.iter().all(|others| others.contains(buffer)));
                everywhere.into_iter().for_each(|buffer| self.note_written(buffer));
                Ok(())
            }
            Action::While(repeat) => {
                let (start, first_use) = (self.clock, self.uses.len());
                let mut homes = Vec::new();
                for ring in &repeat.rings {
                    let (state, spare) = ring.homes.split_at(ring.homes.len() - usize::from(ring.ends_in_spare));
                    self.access(state.iter().copied(), spare.iter().copied())?;
                    homes.extend(ring.homes.iter().map(|&home| self.buffers.owner(home)));
                }
                self.thunks(&repeat.condition)?;
                self.access([repeat.predicate], [])?;
                self.perhaps(&repeat.body)?;
                let carried =
                    self.uses[first_use..].iter().map(|own| own.0).filter(|&own| self.first_uses[own] < start);
                let carried: Vec<_> = carried.chain(homes).map(|buffer| (buffer, self.clock)).collect();
                self.uses.extend(carried);
                Ok(())
            }
        }
    }

    /// Walks thunks that may not run, and returns the buffers that only they have written.
    fn perhaps(&mut self, thunks: &[Thunk]) -> Result<Vec<usize>> {
        let before = self.writes.len();
        self.thunks(thunks)?;
        let written = self.writes.split_off(before);
        written.iter().for_each(|&buffer| self.is_written[buffer] = false);
        Ok(written)
    }

    fn access(
        &mut self,
        read: impl IntoIterator<Item = Place>,
        written: impl IntoIterator<Item = Place>,
    ) -> Result<()> {
        for (operand, place) in read.into_iter().enumerate() {
            let buffer = self.buffers.owner(place);
            if !self.is_written[buffer] {
                return Err(Error::internal(format!("operand {operand} is read before it is written")));
            }
            self.note_use(buffer);
        }
        for buffer in written.into_iter().map(|place| self.buffers.owner(place)) {
            self.note_use(buffer);
            self.note_written(buffer);
        }
        Ok(())
    }

    fn note_use(&mut self, buffer: usize) {
        self.uses.push((buffer, self.clock));
        self.first_uses[buffer] = self.first_uses[buffer].min(self.clock);
    }

    fn note_written(&mut self, buffer: usize) {
        if !std::mem::replace(&mut self.is_written[buffer], true) {
            self.writes.push(buffer);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use pjrt_cpu_ir::{Location, Shape};
    use pjrt_cpu_kernels_base::Streams;

    use super::*;
    use crate::buffers::Binding;
    use crate::{Label, Loop, Step};

    fn thunk(action: Action) -> Thunk {
        Thunk::new(action, &Arc::new(Label::copy(&Shape::token(), &Location::default())), Default::default(), 0)
    }

    fn copy(from: usize, to: usize) -> Thunk {
        thunk(Action::Copy { from: Place::start_of(from), to: Place::start_of(to), bytes: 8 })
    }

    fn repeat(body: Vec<Thunk>) -> Thunk {
        let (condition, rings, gathered) = Default::default();
        let predicate = Place::start_of(CONSTANTS);
        thunk(Action::While(Box::new(Loop { condition, predicate, body, rings, gathered, gathered_at: 0 })))
    }

    /// The verdict on thunks over the temporaries 1, 2 and 3, which have 8 bytes each at these offsets.
    fn verdict(offsets: [usize; 3], thunks: &[Thunk]) -> String {
        let mut buffers = Buffers::new();
        for offset in offsets {
            let buffer = buffers.temporary(8).place.base;
            buffers[buffer].binding = Binding::Within(Place { base: CONSTANTS, offset });
        }
        verify(thunks, &buffers, &[]).map_or_else(|error| error.to_string(), |()| "valid".into())
    }

    #[test]
    fn a_read_needs_a_write_on_every_path() {
        let case = |branches| thunk(Action::Case { index: Place::start_of(CONSTANTS), branches });
        let apart = [0, 8, 16];
        assert_eq!(verdict(apart, &[case(vec![vec![copy(0, 1)], vec![copy(0, 1)]]), copy(1, 2)]), "valid");
        assert!(verdict(apart, &[copy(1, 2)]).contains("before it is written"));
        assert!(verdict(apart, &[case(vec![vec![copy(0, 1)], vec![]]), copy(1, 2)]).contains("before it is written"));
        assert!(verdict(apart, &[repeat(vec![copy(0, 1)]), copy(1, 2)]).contains("before it is written"));
    }

    #[test]
    fn streams_that_touch_the_same_bytes_must_wait() {
        let pair = |first, second, waits: bool| {
            let mut streams = Streams::default();
            let earlier = [streams.push(0, &[])];
            streams.push(1, &earlier[..usize::from(waits)]);
            let steps = [first, second].map(|own| vec![Step { thunks: vec![own], moves_slots: false }]).into();
            [copy(0, 3), thunk(Action::Concurrent(Box::new(Concurrent { streams, steps })))]
        };
        assert_eq!(verdict([0, 8, 16], &pair(copy(3, 1), copy(3, 2), false)), "valid");
        assert_eq!(verdict([0, 8, 16], &pair(copy(3, 1), copy(1, 2), true)), "valid");
        assert!(verdict([0, 8, 16], &pair(copy(3, 1), copy(1, 2), false)).contains("race"));
        assert!(verdict([0, 0, 16], &pair(copy(3, 1), copy(3, 2), false)).contains("race"));
    }

    #[test]
    fn only_buffers_that_never_live_at_once_may_overlap() {
        let chain = || vec![copy(1, 2), copy(2, 3)];
        let after_write = |rest: Vec<Thunk>| [copy(0, 1)].into_iter().chain(rest).collect::<Vec<_>>();
        assert_eq!(verdict([0, 8, 0], &after_write(chain())), "valid");
        let branch = thunk(Action::Case { index: Place::start_of(CONSTANTS), branches: vec![after_write(chain())] });
        assert_eq!(verdict([0, 8, 0], &[branch]), "valid");
        assert!(verdict([0, 4, 16], &after_write(chain())).contains("overlap"));
        assert!(verdict([0, 8, 0], &after_write(vec![repeat(chain())])).contains("overlap"));
    }
}
