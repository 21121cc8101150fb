//! Keeps the memory of streams apart.
//!
//! Streams keep no pace with each other, so nothing that one uses may take the place of what another does. The
//! temporaries that a stream has to itself become one bundle, within which they still reuse memory. All else is reserved
//! from the start.

use std::collections::BTreeMap;

use super::graph::Window;
use crate::buffers::{Binding, Buffers};
use crate::layout::LiveRange;

/// Much of a smaller array shares cache lines with its neighbours, or is prefetched with them.
const CROWDED_BYTES: usize = 4096;
/// Enough for thunks that run once: a pair of cache lines.
const GAP_BYTES: usize = 128;

/// The buffers that the streams of a window use.
pub(super) struct Usage {
    start: usize,
    /// Those that share memory only with each other, and the bytes to leave free after them.
    bundles: Vec<(Vec<usize>, usize)>,
    others: Vec<usize>,
}

impl Usage {
    /// The window's thunks run from the time `start` until `end`.
    pub fn new(window: Window<'_>, streams: &[usize], (start, end): (usize, usize), buffers: &Buffers) -> Self {
        let (mut users, mut has_loop) = (BTreeMap::new(), vec![false; streams.len()]);
        for (node, &stream) in window.nodes.iter().zip(streams) {
            has_loop[stream] |= node.has_loop;
            for holder in node.changing.iter().map(|&(buffer, _)| buffers.holder(buffer)) {
                users
                    .entry(holder)
                    .and_modify(|user| *user = Some(stream).filter(|_| *user == Some(stream)))
                    .or_insert(Some(stream));
            }
        }
        let (mut bundles, mut others) = (BTreeMap::<_, Vec<usize>>::new(), Vec::new());
        for (holder, user) in users {
            let buffer = &buffers[holder];
            let is_local = buffer.lifetime.is_some_and(|(first, last)| start <= first && last <= end);
            match user.filter(|_| buffer.binding == Binding::Temporary) {
                // A loop writes its small state on every trip, which must not disturb the loop of another stream.
                Some(stream) if is_local || has_loop[stream] && buffer.bytes < CROWDED_BYTES => {
                    bundles.entry((stream, is_local)).or_default().push(holder);
                }
                _ => others.push(holder),
            }
        }
        let gap = |stream: usize| if has_loop[stream] { CROWDED_BYTES } else { GAP_BYTES };
        Self {
            start,
            bundles: bundles.into_iter().map(|((stream, _), members)| (members, gap(stream))).collect(),
            others,
        }
    }

    /// How much more memory the streams take than their thunks would in turn.
    pub fn extra_bytes(&self, buffers: &Buffers) -> u128 {
        let ranges = |members: &[usize]| {
            let mut ranges = buffers.live_ranges(members);
            // A result is never free again.
            let results = members.iter().zip(&mut ranges).filter(|own| !buffers[*own.0].is_temporary);
            results.for_each(|(_, range)| range.last = usize::MAX);
            ranges
        };
        let mut all = ranges(&self.others);
        let mut apart: u128 = all.iter().map(|range| range.bytes as u128).sum();
        for (members, gap) in &self.bundles {
            let own = ranges(members);
            apart += peak(&own) + *gap as u128;
            all.extend(own);
        }
        apart - peak(&all)
    }

    pub fn reserve(self, buffers: &mut Buffers) {
        let bundles: Vec<usize> = self.bundles.iter().map(|(members, gap)| buffers.bundle(members, *gap)).collect();
        bundles.into_iter().chain(self.others).for_each(|buffer| buffers.reserve_from(buffer, self.start));
    }
}

/// The most bytes that are live at once.
fn peak(ranges: &[LiveRange]) -> u128 {
    let mut events: Vec<_> =
        ranges.iter().flat_map(|own| [(own.first, false, own.bytes), (own.last, true, own.bytes)]).collect();
    events.sort_unstable();
    let totals = events.into_iter().scan(0u128, |live, (_, ends, bytes)| {
        *live = if ends { *live - bytes as u128 } else { *live + bytes as u128 };
        Some(*live)
    });
    totals.max().unwrap_or(0)
}
