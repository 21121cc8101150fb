//! The part of a nest in which its guards have known values: away from the edges of pads, windows and rolls.

use rustc_hash::FxHashMap;

use super::{Affine, Graph, Node, NodeId};

/// A smaller nest is not worth a second copy of its body.
const SMALLEST_NEST: usize = 2048;

/// A box of the counters' ranges, and what is known inside it.
#[derive(Clone, Default)]
pub(crate) struct Interior {
    /// Each counter with its first value in the box, and the value at which it leaves it.
    pub ranges: Vec<(NodeId, i64, i64)>,
    pub guards: FxHashMap<NodeId, bool>,
}

impl Interior {
    /// A box over some of the counters that holds most of a nest's iterations, if any guard is settled in it.
    pub fn find(graph: &Graph, counters: &[NodeId], volume: usize) -> Option<Self> {
        let mut interior = Self::default();
        for (node, info) in graph.numbered_nodes().filter(|_| volume >= SMALLEST_NEST) {
            let Node::Within(position, length) = &info.node else { continue };
            let counted = position.terms.iter().map(|term| term.0).filter(|term| graph.extents.contains_key(term));
            let Some(counter) = counted.max_by_key(|&term| graph.size(term)) else { continue };
            if counters.contains(&counter)
                && let Some((start, end, holds)) = settle(graph, position, *length, counter)
            {
                interior.guards.insert(node, holds);
                match interior.ranges.iter_mut().find(|range| range.0 == counter) {
                    Some(range) => *range = (counter, range.1.max(start), range.2.min(end)),
                    None => interior.ranges.push((counter, start, end)),
                }
            }
        }
        let share =
            |&(counter, start, end): &(NodeId, i64, i64)| (end - start).max(0) as f64 / graph.size(counter) as f64;
        (!interior.ranges.is_empty() && interior.ranges.iter().map(share).product::<f64>() >= 0.4).then_some(interior)
    }
}

/// A range of most of a counter's values, in which a position is always within `0..length`, or never.
fn settle(graph: &Graph, position: &Affine, length: i64, counter: NodeId) -> Option<(i64, i64, bool)> {
    let (factor, size) = (i128::from(position.factor(counter)), graph.size(counter) as i128);
    let (mut low, mut high) = (i128::from(position.constant), i128::from(position.constant));
    for &(node, factor) in position.terms.iter().filter(|term| term.0 != counter) {
        let info = graph.info(node);
        let largest = if info.node == Node::Counter { graph.size(node) as i64 - 1 } else { info.largest };
        let reach = i128::from(largest) * i128::from(factor);
        (low, high) = (low.checked_add(reach.min(0))?, high.checked_add(reach.max(0))?);
    }
    // The counter's values for which `factor * counter` is in `first..=last`.
    let solve = |first: i128, last: i128| {
        let (first, last) = if factor < 0 { (-last, -first) } else { (first, last) };
        ((-(-first).div_euclid(factor.abs())).clamp(0, size), (last.div_euclid(factor.abs()) + 1).clamp(0, size))
    };
    i64::try_from(low).and(i64::try_from(high)).ok()?;
    let (always, sometimes) = (solve(-low, i128::from(length) - 1 - high), solve(-high, i128::from(length) - 1 - low));
    let choices = [(always.0, always.1, true), (0, sometimes.0, false), (sometimes.1, size, false)];
    let (start, end, holds) = choices.into_iter().find(|choice| 4 * (choice.1 - choice.0) >= 3 * size)?;
    Some((start as i64, end as i64, holds))
}
