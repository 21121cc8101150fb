//! Puts independent thunks into streams that run at the same time, where the target's costs say that it pays.
//!
//! A list of thunks is cut at those that must run alone. Each *window* between them is [placed](placement) on the cores.
//! If that gains too little or takes too much [memory], its halves are tried. Within a stream the thunks keep their order.

mod graph;
mod memory;
mod placement;

use std::sync::Arc;

use pjrt_cpu_kernels_base::{Streams, Wait};
use pjrt_cpu_target::Target;

use crate::buffers::Buffers;
use crate::cost::Estimate;
use crate::label::Label;
use crate::thunk::{Action, Concurrent, Step, Thunk};
use graph::Window;
use memory::Usage;

/// What streams may add to the temporaries. Those within a loop or a branch may add half of what those around it may.
const SPARE_BYTES: u128 = 4 << 20;
/// A routine on more bytes than this runs alone, for its working memory is not in the plan.
const LARGE_ROUTINE_BYTES: usize = 8 << 20;
/// A thunk that gives each thread the work of so many tasks gains nothing from company.
const FILLING_TASKS: u64 = 32;
/// The estimates are rough, so streams must save one part in so many of the time.
const LEAST_GAIN: u64 = 8;
/// Bounds the halvings, so that planning takes linear time.
const LONGEST_WINDOW: usize = 2048;

/// Replaces runs of thunks by [`Concurrent`] ones, at every depth, and keeps their buffers apart.
pub(crate) fn assign(thunks: &mut Vec<Thunk>, buffers: &mut Buffers, target: Target) {
    let end = buffers.now();
    Assigner { buffers, target }.block(thunks, end, SPARE_BYTES);
}

struct Assigner<'a> {
    buffers: &'a mut Buffers,
    target: Target,
}

/// A window that is to run in streams.
struct Choice<'a> {
    window: Window<'a>,
    streams: Vec<usize>,
    span: u64,
}

impl Assigner<'_> {
    /// The block has ended by the time `end`.
    fn block(&mut self, thunks: &mut Vec<Thunk>, end: usize, spare_bytes: u128) {
        let times: Vec<usize> = thunks.iter().map(|thunk| thunk.time).chain([end]).collect();
        for (thunk, &end) in thunks.iter_mut().zip(&times[1..]) {
            thunk.blocks_mut().into_iter().for_each(|inner| self.block(inner, end, spare_bytes / 2));
        }
        if thunks.len() < 2 || !self.has_room_to_gain(Estimate::of(thunks)) {
            return;
        }
        let (nodes, mut choices, mut start) = (graph::nodes(thunks, self.buffers), Vec::new(), 0);
        let is_alone: Vec<bool> = thunks.iter().map(|thunk| self.runs_alone(thunk)).collect();
        for run in is_alone.split(|&is_alone| is_alone) {
            let windows = nodes[start..][..run.len()].chunks(LONGEST_WINDOW).zip((start..).step_by(LONGEST_WINDOW));
            windows.for_each(|(nodes, start)| self.choose(Window { start, nodes }, &times, spare_bytes, &mut choices));
            start += run.len() + 1;
        }
        let (mut rest, mut position) = (std::mem::take(thunks).into_iter(), 0);
        for choice in choices {
            thunks.extend(rest.by_ref().take(choice.window.start - position));
            thunks.push(concurrent(&choice, rest.by_ref(), times[choice.window.start]));
            position = choice.window.start + choice.window.nodes.len();
        }
        thunks.extend(rest);
    }

    fn runs_alone(&self, thunk: &Thunk) -> bool {
        let Estimate { work, span } = thunk.estimate;
        let fills_machine = span >= FILLING_TASKS * self.target.task_cycles()
            && span - span / LEAST_GAIN <= work / self.target.threads as u64;
        let is_solitary = |action: &Action| {
            let Action::Library(call) = action else { return false };
            let bytes = call.operands.iter().chain(&call.results).map(|span| span.bytes);
            call.is_ordered || bytes.fold(0, usize::saturating_add) > LARGE_ROUTINE_BYTES
        };
        fills_machine || thunk.has(&is_solitary)
    }

    fn pays(&self, in_turn: u64, in_streams: u64) -> bool {
        in_turn.saturating_sub(in_streams) >= self.target.job_cycles().max(in_turn / LEAST_GAIN)
    }

    fn has_room_to_gain(&self, estimate: Estimate) -> bool {
        estimate.span.saturating_sub(estimate.work / self.target.threads as u64) >= 2 * self.target.job_cycles()
    }

    fn choose<'a>(&mut self, window: Window<'a>, times: &[usize], spare_bytes: u128, choices: &mut Vec<Choice<'a>>) {
        let in_turn = window.estimate();
        if window.nodes.len() < 2 || !self.has_room_to_gain(in_turn) {
            return;
        }
        let cores = placement::cores(window, self.target);
        if cores.iter().all(|&core| core == cores[0]) {
            return;
        }
        let span = placement::span(window, &cores, self.target);
        if self.pays(in_turn.span, span) {
            let streams = placement::streams(window, &cores, self.target);
            let period = (times[window.start], times[window.start + window.nodes.len()]);
            let usage = Usage::new(window, &streams, period, self.buffers);
            if usage.extra_bytes(self.buffers) <= spare_bytes {
                usage.reserve(self.buffers);
                return choices.push(Choice { window, streams, span });
            }
        }
        window.halves().into_iter().for_each(|half| self.choose(half, times, spare_bytes, choices));
    }
}

/// Takes the window's thunks, and cuts their streams into steps: before a thunk that waits, and after one that is awaited.
fn concurrent(choice: &Choice<'_>, thunks: impl Iterator<Item = Thunk>, time: usize) -> Thunk {
    let Choice { window, streams: homes, span } = choice;
    let count = homes.iter().max().map_or(0, |last| last + 1);
    let awaited = needed_waits(*window, homes, count);
    let mut is_awaited = vec![false; homes.len()];
    awaited.iter().flatten().for_each(|&node| is_awaited[node] = true);

    let mut all = Concurrent { streams: Streams::default(), steps: (0..count).map(|_| Vec::new()).collect() };
    let (mut places, mut is_open) = (Vec::<Wait>::new(), vec![false; count]);
    for ((node, &stream), thunk) in homes.iter().enumerate().zip(thunks) {
        let steps = &mut all.steps[stream];
        if !is_open[stream] || !awaited[node].is_empty() {
            all.streams.push(stream, &awaited[node].iter().map(|&other| places[other]).collect::<Vec<_>>());
            steps.push(Step { thunks: Vec::new(), moves_slots: false });
        }
        let step = steps.len() - 1;
        steps[step].moves_slots |= thunk.has(&|action| matches!(action, Action::While(own) if !own.rings.is_empty()));
        steps[step].thunks.push(thunk);
        places.push(Wait { stream, step });
        is_open[stream] = !is_awaited[node];
    }
    let estimate = Estimate { work: window.estimate().work, span: *span };
    Thunk::new(Action::Concurrent(Box::new(all)), &Arc::new(Label::concurrent()), estimate, time)
}

/// For each node, the nodes of other streams that it must wait for and that its own stream has not waited for yet.
fn needed_waits(window: Window<'_>, homes: &[usize], count: usize) -> Vec<Vec<usize>> {
    // For each pair of streams, the latest node of the second that the first has waited for.
    let mut seen = vec![None; count * count];
    let waits = |(node, &stream): (usize, &usize)| {
        let mut sources: Vec<usize> = window.edges(node).map(|edge| edge.from).collect();
        sources.reverse();
        sources.retain(|&source| {
            let latest = &mut seen[stream * count + homes[source]];
            let is_news = homes[source] != stream && *latest < Some(source);
            *latest = Some(source).max(*latest);
            is_news
        });
        sources
    };
    homes.iter().enumerate().map(waits).collect()
}
