//! Estimates a nest's time with each loop in the lanes, and picks the best.

use pjrt_cpu_ir::ElementType;
use rustc_hash::FxHashSet;

use super::nest::{Loop, Nest, Role};
use crate::graph::{Affine, Graph, Info, Node, NodeId, Store};
use pjrt_cpu_passes::cost::operation_cost;
use pjrt_cpu_target::Target;

/// The lanes that the estimates assume. It is fixed, so that the order of a sum does not depend on the estimate's
/// view of the machine.
const LANES: usize = 8;
/// Costs are in instructions, of which about this many finish in a cycle.
const INSTRUCTIONS_PER_CYCLE: f64 = 2.0;
const LOOP_ENTRY: f64 = 8.0;
const LANE_FOLD: f64 = 24.0;

/// The loop that gets the lanes, if any can, and the nest's cycles.
pub(super) fn choose_lanes(nest: &Nest, target: Target) -> (Option<NodeId>, u64) {
    let graph = &nest.graph;
    let (nodes, stores) = reachable(nest);
    let estimate = |lanes: Option<NodeId>| {
        let computing =
            nodes.iter().map(|info| node_runs(nest, info, lanes, target) * node_cost(graph, info, lanes, target));
        let storing = stores.iter().map(|store| {
            let counters: Vec<_> = nest.loops.iter().map(|level| level.counter).collect();
            let counters: Vec<_> =
                counters.into_iter().filter(|&counter| store.position.factor(counter) != 0).collect();
            runs(graph, &counters, lanes)
                * access_cost(graph, &store.position, graph.element(store.value), lanes, target)
        });
        computing.chain(storing).sum::<f64>() + lanes.map_or(0.0, |lanes| overhead(nest, lanes))
    };
    let candidates = nest.loops.iter().rev().filter(|level| level.role != Role::Ordered && !graph.needs_one_lane);
    let candidates = candidates.filter(|level| level.role != Role::Reduced || graph.folds_in_any_order(level.counter));
    // The kernel IR gathers, but does not scatter.
    let candidates =
        candidates.filter(|level| !stores.iter().any(|store| is_irregular(graph, &store.position, level.counter)));
    // Lanes across a scatter's rows would visit every row for each index, and rows often share their sets of the cache.
    let step = |level: &Loop| nest.stores.first().map_or(0, |store| store.position.factor(level.counter));
    let has_runs = nest.loops.iter().any(|level| level.role == Role::FreeInside && step(level) == 1);
    let candidates = candidates.filter(|level| !has_runs || level.role != Role::Free);
    let best =
        candidates.map(|level| (Some(level.counter), estimate(Some(level.counter)))).min_by(|a, b| a.1.total_cmp(&b.1));
    let (lanes, cost) = best.unwrap_or_else(|| (None, estimate(None)));
    (lanes, (cost / INSTRUCTIONS_PER_CYCLE) as u64)
}

fn reachable(nest: &Nest) -> (Vec<&Info>, Vec<&Store>) {
    let (mut nodes, mut stores) = (Vec::new(), nest.stores.iter().collect::<Vec<_>>());
    let (mut pending, mut seen) = (Graph::stored(&nest.stores).collect::<Vec<_>>(), FxHashSet::default());
    while let Some(node) = pending.pop() {
        if seen.insert(node) {
            let info = nest.graph.info(node);
            if let Node::Fold(fold) = info.node {
                stores.extend(&nest.graph.folds[fold].stores);
            }
            pending.extend(nest.graph.operands(&info.node));
            nodes.push(info);
        }
    }
    (nodes, stores)
}

/// How often a node runs. A strided load that is too large to [pack](super::pack) is paid for in every loop around it.
fn node_runs(nest: &Nest, info: &Info, lanes: Option<NodeId>, target: Target) -> f64 {
    if let (Node::Load { position, count, .. }, Some(lane_counter)) = (&info.node, lanes)
        && position.factor(lane_counter).unsigned_abs() > 1
        && count.saturating_mul(info.element.size()) > target.caches.l2_tile()
    {
        let mut around = nest.counters(false);
        if nest.counters(true).iter().any(|counter| info.counters.contains(counter)) {
            around.extend(nest.counters(true));
        }
        // Short folds have loops of their own.
        let own: Vec<_> = info.counters.iter().filter(|counter| !around.contains(counter)).copied().collect();
        return runs(&nest.graph, &[around, own].concat(), lanes);
    }
    runs(&nest.graph, &info.counters, lanes)
}

/// How often something runs that depends on these counters.
fn runs(graph: &Graph, counters: &[NodeId], lanes: Option<NodeId>) -> f64 {
    let steps = |&counter: &NodeId| graph.size(counter).div_ceil(if lanes == Some(counter) { LANES } else { 1 }) as f64;
    counters.iter().map(steps).product()
}

/// What entering and leaving the lane loop costs in all.
fn overhead(nest: &Nest, lanes: NodeId) -> f64 {
    let volume = |reduced| nest.graph.volume(&nest.counters(reduced)) as f64;
    let size = nest.graph.size(lanes);
    let tail = if size.is_multiple_of(LANES) { 1.0 } else { 2.0 };
    let level = nest.loops.iter().position(|level| level.counter == lanes).unwrap_or(0);
    let inside = super::schedule::stays_in_place(nest, level).map_or(1.0, |volume| volume as f64);
    if nest.counters(true).contains(&lanes) {
        volume(false) * (LANE_FOLD + volume(true) / size as f64 / inside * LOOP_ENTRY * tail)
    } else {
        volume(false) / size as f64 / inside * LOOP_ENTRY * tail
    }
}

fn node_cost(graph: &Graph, info: &Info, lanes: Option<NodeId>, target: Target) -> f64 {
    let registers = |element: ElementType| if element.real().size() == 8 && lanes.is_some() { 2.0 } else { 1.0 };
    match &info.node {
        Node::Load { position, .. } => access_cost(graph, position, info.element, lanes, target),
        Node::Apply(op, operands) => {
            let element = graph.element(operands[operands.len() - 1]);
            f64::from(operation_cost(op, element, target)) * registers(element)
        }
        Node::Call(region, _) => (region.instructions().len() - region.parameters().len()) as f64,
        Node::Quotient(_, divisor)
            if divisor.count_ones() > 1 && lanes.is_some_and(|lanes| info.counters.contains(&lanes)) =>
        {
            16.0
        }
        Node::Quotient(..) | Node::Position(_) | Node::Within(..) => 2.0,
        _ => 0.0,
    }
}

/// Whether the lanes of a position are not evenly spaced.
fn is_irregular(graph: &Graph, position: &Affine, lanes: NodeId) -> bool {
    position.terms.iter().any(|&(node, _)| node != lanes && graph.depends_on(node, lanes))
}

fn access_cost(graph: &Graph, position: &Affine, element: ElementType, lanes: Option<NodeId>, target: Target) -> f64 {
    let Some(lanes) = lanes else { return 1.0 };
    let per_lane = LANES.min(graph.size(lanes)) as f64;
    // Memory is slower than arithmetic, so a contiguous access counts by its bytes.
    let contiguous = (element.size() as f64).max(2.0);
    match position.factor(lanes) {
        _ if is_irregular(graph, position, lanes) => 4.0 * per_lane,
        0 => 1.0,
        1 => contiguous,
        -1 | 2 => 2.0 * contiguous,
        stride if stride.unsigned_abs().saturating_mul(element.size() as u64) < target.caches.line as u64 => {
            2.0 * per_lane
        }
        _ => 4.0 * per_lane,
    }
}
