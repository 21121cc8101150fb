//! Cuts a long reduction into blocks, by its shape alone. That keeps sums accurate, feeds threads, and gives the same
//! bits on any number of them.
//!
//! From the inside out, the reduced loops become nested folds, then loops that add to a partial result in place, and then
//! *parts*, which a later stage reduces. The partial results of the parts are all the memory that this takes. Unless they
//! are a small share of an array that the nest reads, their size has a fixed bound.

use pjrt_cpu_target::Target;

use super::nest::Nest;
use crate::graph::{Fold, Graph, Info, Node, NodeId, Nodes, SUM_BLOCK};

/// The elements in a block when the lanes run along the reduced axis.
const ROW_BLOCK: usize = 4096;
/// Costly elements make shorter blocks, so that few rows give tasks enough.
const SHORTEST_ROW_BLOCK: usize = 256;
const FEW_RESULTS: usize = 16;
/// A sum folds its lanes after so many of those, which leaves each lane a short sum.
const LANE_SUM: usize = 1024;
/// When the lanes run across it, a block has as many rows as fit in this many elements, within the bounds below.
const COLUMN_BLOCK: usize = 8192;
/// More long rows than this at once would overwhelm the prefetcher.
const FEWEST_ROWS: usize = 8;
const MOST_ROWS: usize = 256;
/// Partial results of up to so many bytes stay in cache, and give items enough for any number of threads.
const PARTIAL_BYTES: usize = 512 << 10;
/// More must be no greater a share than one in so many of the elements that the nest streams.
const PARTIAL_SHARE: usize = 8;

/// The reduced loops by their uses, each list with the outermost loop first.
#[derive(Default)]
pub(super) struct Blocks {
    /// The loops of each fold, the innermost fold first.
    pub folds: Vec<Nodes>,
    /// The loops whose iterations add to one partial result, one after another.
    pub in_place: Nodes,
    /// The loops that have a partial result for each iteration.
    pub parts: Nodes,
}

impl Blocks {
    /// Cuts the loops of a fold. `rounds` tells that the error grows with the number of terms in a row.
    pub fn cut(
        nest: &mut Nest,
        fold: usize,
        (lanes, cycles): (Option<NodeId>, u64),
        rounds: bool,
        target: Target,
    ) -> Self {
        let results = nest.graph.volume(&nest.counters(false));
        let graph = &mut nest.graph;
        let whole = graph.folds[fold].clone();
        if whole.merged.is_empty() {
            return Self { folds: vec![whole.counters], ..Self::default() };
        }
        let row_bytes = whole.initial.iter().map(|&node| graph.element(node).size()).sum::<usize>();
        let partial_bytes =
            |graph: &Graph, parts: &[NodeId]| graph.volume(parts).saturating_mul(results).saturating_mul(row_bytes);
        let is_along = lanes.is_some_and(|lanes| whole.counters.contains(&lanes));
        let streamed_lanes = lanes.filter(|&lanes| !is_along && streams(graph, &whole, lanes, results, target));
        let length = match streamed_lanes {
            Some(lanes) => (COLUMN_BLOCK / graph.size(lanes)).clamp(FEWEST_ROWS, MOST_ROWS),
            None if is_along && results < FEW_RESULTS && cycles >= target.task_cycles() => {
                let tasks = (cycles / target.dense_task_cycles()) as usize;
                (graph.volume(&whole.counters).saturating_mul(results) / tasks).clamp(SHORTEST_ROW_BLOCK, ROW_BLOCK)
            }
            None if is_along => ROW_BLOCK,
            None => MOST_ROWS,
        };

        let mut blocks = Self { parts: whole.counters, ..Self::default() };
        let sum_length = if is_along { LANE_SUM } else { SUM_BLOCK };
        if rounds && length > sum_length && graph.volume(&blocks.parts) > 2 * sum_length {
            blocks.add_fold(graph, sum_length, lanes);
            blocks.add_fold(graph, length / sum_length, lanes);
        } else {
            blocks.add_fold(graph, length, lanes);
        }
        if streamed_lanes.is_none() {
            while !blocks.parts.is_empty() && partial_bytes(graph, &blocks.parts) > PARTIAL_BYTES {
                blocks.add_fold(graph, SUM_BLOCK, lanes);
            }
        } else if !blocks.parts.is_empty() && partial_bytes(graph, &blocks.parts) > PARTIAL_BYTES {
            let sharing = partial_bytes(graph, &blocks.parts).div_ceil(PARTIAL_BYTES).min(SUM_BLOCK);
            blocks.in_place = graph.take_inner_loops(&mut blocks.parts, sharing, lanes);
        }
        blocks
    }

    fn add_fold(&mut self, graph: &mut Graph, length: usize, lanes: Option<NodeId>) {
        if length > 1 && !self.parts.is_empty() || self.folds.is_empty() {
            self.folds.push(graph.take_inner_loops(&mut self.parts, length, lanes));
        }
    }

    /// Whether a later stage has partial results to reduce.
    pub fn has_partial_results(&self) -> bool {
        !self.parts.is_empty() || !self.in_place.is_empty()
    }
}

/// Whether a fold whose lanes run across it has to take a few whole rows at a time, as they lie in memory.
fn streams(graph: &Graph, fold: &Fold, lanes: NodeId, results: usize, target: Target) -> bool {
    let rows = graph.volume(&fold.counters);
    let all = rows.saturating_mul(results);
    let read = |info: &Info| match info.node {
        Node::Load { count, .. }
            if info.counters.contains(&lanes) && fold.counters.iter().any(|own| info.counters.contains(own)) =>
        {
            count.min(all)
        }
        _ => 0,
    };
    let streamed = if fold.stores.is_empty() { graph.nodes().map(read).max().unwrap_or(0) } else { all };
    let partials = rows.div_ceil(FEWEST_ROWS * SUM_BLOCK).saturating_mul(results);
    // What stays in cache may be read in any order. An input that is read again and again may be further away.
    let cached_bytes = if streamed >= all / 2 { target.caches.l2_tile() } else { target.caches.l3_tile() };
    streamed > cached_bytes / size_of::<f32>() && partials <= streamed / PARTIAL_SHARE
}
