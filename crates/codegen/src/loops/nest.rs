//! A nest of loops, with its axes split and merged until its positions are as simple as they can be.

use pjrt_cpu_ir::{Computation, Result};
use rustc_hash::FxHashMap;

use super::jam;
use crate::graph::{Affine, Graph, Guard, Index, Info, Node, NodeId, Store, Tracer, greatest_common_divisor};
use pjrt_cpu_passes::forms::{SHORT_ROW, SHUFFLED_ROW};

/// The most iterations of a fold inside a vector loop that are unrolled.
const UNROLL_LIMIT: usize = 9;

/// The fewest short rows that are worth unrolling, and the largest body that is.
pub(super) const FEWEST_ROWS: usize = 16;
const WRITTEN_OUT_NODES: usize = 256;

/// A shorter loop does not fill a vector, so it is merged even if the lanes then have to test a guard each.
const SHORTEST_LANE_LOOP: usize = 16;

/// How often a nest is traced again with finer axes.
const REFINEMENTS: usize = 4;

/// What may be done with a loop. An update in place has its loops in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    /// Its iterations are independent.
    Free,
    /// Its iterations run one after another.
    Ordered,
    /// Its iterations are independent, and it is best kept inside the ordered loops.
    FreeInside,
    /// Its iterations are independent within one iteration of the ordered loops, which stay outside it.
    Window,
    /// It belongs to the nest's long reductions.
    Reduced,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Loop {
    pub counter: NodeId,
    pub role: Role,
}

pub(super) struct Nest {
    pub graph: Graph,
    /// The loops, the outermost first. The reduced ones are opened by a fold, inside all the others.
    pub loops: Vec<Loop>,
    /// What each iteration of the loops that are not reduced writes.
    pub stores: Vec<Store>,
    /// An iteration in which this is false touches nothing at the places of its stores, which may be out of bounds.
    pub condition: Guard,
}

/// The positions in a node.
pub(super) fn position_of(node: &Node) -> Option<&Affine> {
    match node {
        Node::Quotient(position, _) | Node::Position(position) | Node::Within(position, _) => Some(position),
        Node::Load { position, .. } => Some(position),
        _ => None,
    }
}

impl Nest {
    /// Traces what `body` writes for each index of a box whose axes have these roles.
    pub fn trace(
        region: &Computation,
        dims: &[usize],
        roles: &[Role],
        mut body: impl FnMut(&mut Tracer, &[Affine], &[Loop]) -> Result<Vec<Store>>,
    ) -> Result<Self> {
        // The axis and the size of each loop.
        let mut factors: Vec<(usize, usize)> = dims.iter().copied().enumerate().filter(|factor| factor.1 > 1).collect();
        let mut refinements = 0;
        loop {
            let mut tracer = Tracer::new(region, &[], UNROLL_LIMIT);
            let (mut index, mut loops) = (Index::from_elem(Affine::default(), dims.len()), Vec::new());
            for &(axis, size) in &factors {
                let counter = tracer.graph.counter(size);
                index[axis] = Affine::of(counter).plus(&index[axis], size as i64);
                loops.push(Loop { counter, role: roles[axis] });
            }
            let stores = body(&mut tracer, &index, &loops)?;
            let mut nest = Self { graph: tracer.graph, loops, stores, condition: None };
            refinements += 1;
            if refinements > REFINEMENTS || !nest.refine(&mut factors) {
                nest.merge_loops();
                return Ok(nest);
            }
        }
    }

    /// Like [`Nest::trace`] for independent iterations. If the innermost loop is short, its iterations are unrolled:
    /// they then share their work, and choose among the pieces of a concatenation at compile time.
    pub fn trace_free(
        region: &Computation,
        dims: &[usize],
        mut body: impl FnMut(&mut Tracer, &[Affine]) -> Result<Vec<Store>>,
    ) -> Result<Self> {
        let roles = vec![Role::Free; dims.len()];
        let nest = Self::trace(region, dims, &roles, |tracer, index, _| body(tracer, index))?;
        if let Some(jammed) = jam::windows(region, dims, &nest, &mut body)? {
            return Ok(jammed);
        }
        let (Some(innermost), Some(axis)) = (nest.loops.last(), dims.iter().rposition(|&size| size > 1)) else {
            return Ok(nest);
        };
        let length = nest.graph.size(innermost.counter);
        let rows = dims.iter().product::<usize>() / length;
        if length > if nest.reads_from_afar(innermost.counter) { SHUFFLED_ROW } else { SHORT_ROW }
            || rows < FEWEST_ROWS
            || !dims[axis].is_multiple_of(length)
            || nest.graph.nodes().count() > WRITTEN_OUT_NODES
        {
            return Ok(nest);
        }
        let mut outer = dims.to_vec();
        outer[axis] /= length;
        Self::trace(region, &outer, &roles, |tracer, index, _| {
            let (mut stores, mut own): (_, Index) = (Vec::new(), index.iter().cloned().collect());
            for column in 0..length {
                own[axis] = index[axis].scaled(length as i64).shifted(column as i64);
                stores.extend(body(tracer, &own)?);
            }
            Ok(stores)
        })
    }

    /// Whether a load jumps by more than a loop's length with each step of it, or by what that step alone looks up.
    fn reads_from_afar(&self, counter: NodeId) -> bool {
        let jumps = |&(node, factor): &(NodeId, i64)| match self.graph.info(node) {
            Info { node: Node::Data(_), counters, .. } => counters[..] == [counter],
            _ => node == counter && factor.unsigned_abs() > self.graph.size(counter) as u64,
        };
        self.graph
            .nodes()
            .any(|info| matches!(&info.node, Node::Load { position, .. } if position.terms.iter().any(jumps)))
    }

    /// Splits the loops whose counters are divided by one of their size's factors. Tells whether there were any.
    fn refine(&self, factors: &mut Vec<(usize, usize)>) -> bool {
        let quotients = self.graph.nodes().filter_map(|info| match &info.node {
            Node::Quotient(position, divisor) => Some((position, *divisor as u64)),
            _ => None,
        });
        let quotients: Vec<_> = quotients.collect();
        for (level, Loop { counter, .. }) in self.loops.iter().enumerate().rev() {
            let (axis, size) = factors[level];
            let period = |&(position, divisor): &(&Affine, u64)| {
                (divisor / greatest_common_divisor(divisor, position.factor(*counter).unsigned_abs())) as usize
            };
            if let Some(inner) =
                quotients.iter().map(period).find(|&inner| 1 < inner && inner < size && size % inner == 0)
            {
                factors.splice(level..=level, [(axis, size / inner), (axis, inner)]);
            }
        }
        factors.len() > self.loops.len()
    }

    /// Makes one loop of neighbours that every position runs through in step.
    fn merge_loops(&mut self) {
        // What the inner loop counts, in the terms of the counters that it has taken in.
        let mut column = Affine::default();
        for level in (1..self.loops.len()).rev() {
            let (outer, inner) = (self.loops[level - 1], self.loops[level]);
            let size = self.graph.size(inner.counter);
            if column.factor(inner.counter) == 0 {
                column = Affine::of(inner.counter);
            }
            let guards = if size < SHORTEST_LANE_LOOP && inner.role == Role::Free {
                self.guards_of_whole_rows(outer.counter, inner.counter, &column)
            } else {
                FxHashMap::default()
            };
            let stores = self.stores.iter().chain(self.graph.folds.iter().flat_map(|fold| &fold.stores));
            let nodes = self.graph.numbered_nodes().filter(|(node, _)| !guards.contains_key(node));
            let positions = nodes.filter_map(|(_, info)| position_of(&info.node));
            let in_step =
                |at: &Affine| at.factor(inner.counter).checked_mul(size as i64) == Some(at.factor(outer.counter));
            if outer.role == inner.role && positions.chain(stores.map(|store| &store.position)).all(in_step) {
                guards.into_iter().for_each(|(node, guard)| self.graph.replace(node, guard));
                self.graph.merge_counters(outer.counter, inner.counter);
                self.loops.remove(level - 1);
                column = column.plus(&Affine::of(outer.counter), size as i64);
            }
        }
    }

    /// The guards that take or leave whole rows, each with the same guard on the position of an element in those rows.
    fn guards_of_whole_rows(&self, row: NodeId, inner: NodeId, column: &Affine) -> FxHashMap<NodeId, Node> {
        let size = self.graph.size(inner) as i64;
        let scaled = |(node, info): (NodeId, &Info)| {
            let Node::Within(position, length) = &info.node else { return None };
            let ((low, high), direction) = (self.graph.range(position), position.factor(row));
            let is_modest = [low, high, *length].iter().all(|bound| bound.checked_mul(2 * size).is_some());
            if !(is_modest && direction.abs() == 1 && position.factor(inner) == 0) {
                return None;
            }
            let first = position.scaled(size).shifted(if direction < 0 { size - 1 } else { 0 });
            Some((node, Node::Within(first.plus(column, direction), length * size)))
        };
        self.graph.numbered_nodes().filter_map(scaled).collect()
    }

    /// The counters of the loops that are reduced, or of those that are not.
    pub fn counters(&self, reduced: bool) -> Vec<NodeId> {
        self.loops.iter().filter(|level| (level.role == Role::Reduced) == reduced).map(|level| level.counter).collect()
    }
}
