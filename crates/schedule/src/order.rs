//! The order of a region's instructions.
//!
//! It stays as given, except that an instruction runs as soon as it frees more than it takes, and one that would
//! overwrite an array waits for the array's other readers. Where much memory is at stake, a depth-first order is tried
//! as the base too, and so is the given order with no change. Side effects keep their order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use smallvec::SmallVec;

use crate::analysis::{Analysis, Sharing};
use crate::overlap;

/// The peak from which a second order is tried.
const NOTABLE_BYTES: u128 = 256 << 10;
/// How much more than the given order another may take, to spare copies.
const WAITING_BYTES: u128 = 4 << 20;
/// How much more an order may take, beside an eighth, to let exchanges overlap other work.
const OVERLAP_BYTES: u128 = 16 << 20;

type List = SmallVec<[usize; 4]>;

#[derive(Clone, Default)]
struct Node {
    predecessors: List,
    successors: List,
    /// The roots that it reads or overwrites, each once, and whether it wants to be their last user.
    touches: SmallVec<[(usize, bool); 4]>,
    /// The size of the results that are not views.
    allocates: u128,
    /// The size of those that nothing reads.
    discards: u128,
}

#[derive(Clone, Default)]
struct Root {
    users: List,
    bytes: u128,
    /// Whether its memory comes free after its last user.
    is_temporary: bool,
    is_returned: bool,
}

struct Graph {
    live: Vec<usize>,
    nodes: Vec<Node>,
    roots: Vec<Root>,
}

/// The live instructions in the order in which they are to run. `overwrites` pairs a result with the parameter whose
/// memory it must end up in.
pub(crate) fn schedule(analysis: &Analysis<'_>, overwrites: &[(usize, usize)], overlaps_exchanges: bool) -> Vec<usize> {
    let graph = Graph::new(analysis, overwrites);
    let order = for_memory(&graph);
    if !overlaps_exchanges {
        return order;
    }
    let mut overlapping = order.clone();
    overlap::reorder(analysis, &mut overlapping);
    let peak = Simulation::peak_of(&graph, &order);
    if Simulation::peak_of(&graph, &overlapping) > peak + peak / 8 + OVERLAP_BYTES { order } else { overlapping }
}

fn for_memory(graph: &Graph) -> Vec<usize> {
    let (order, peak) = Simulation::run(graph, &graph.live);
    if peak < NOTABLE_BYTES {
        return order;
    }
    let (other_order, other_peak) = Simulation::run(graph, &graph.depth_first());
    let (order, peak) = if other_peak < peak { (other_order, other_peak) } else { (order, peak) };
    // Waiting to spare a copy can keep many arrays alive.
    if peak > Simulation::peak_of(graph, &graph.live) + WAITING_BYTES { graph.live.clone() } else { order }
}

impl Graph {
    fn new(analysis: &Analysis<'_>, overwrites: &[(usize, usize)]) -> Self {
        let computation = analysis.computation;
        let instructions = computation.instructions();
        let live = (0..instructions.len()).filter(|&position| analysis.is_live[position]).collect();
        let mut graph = Self { live, nodes: vec![Node::default(); instructions.len()], roots: Vec::new() };
        graph.roots.extend(analysis.values.iter().map(|facts| Root {
            bytes: facts.bytes as u128,
            is_temporary: !matches!(facts.sharing, Sharing::Given | Sharing::View { .. }),
            ..Root::default()
        }));
        for &value in computation.results() {
            graph.roots[analysis.facts(value).root].is_returned = true;
        }
        let mut last_effect = None;
        for position in graph.live.clone() {
            if instructions[position].has_side_effect() {
                graph.nodes[position].predecessors.extend(last_effect.replace(position));
            }
            graph.add_instruction(analysis, position);
        }
        for &(result, parameter) in overwrites {
            let root = analysis.facts(computation.results()[result]).root;
            if graph.roots[root].is_temporary {
                let overwritten = analysis.number(computation.parameters()[parameter]);
                graph.nodes[analysis.position_of(root)].touches.push((overwritten, true));
            }
        }
        graph.add_reverse_edges();
        graph
    }

    fn add_instruction(&mut self, analysis: &Analysis<'_>, position: usize) {
        let operands = &analysis.computation.instructions()[position].operands;
        let node = &mut self.nodes[position];
        node.predecessors.extend(operands.iter().map(|operand| operand.instruction()));
        node.touches.extend(operands.iter().map(|&operand| (analysis.facts(operand).root, false)));
        for number in analysis.results_of(position).filter(|&number| self.roots[number].is_temporary) {
            let facts = &analysis.values[number];
            node.allocates += facts.bytes as u128;
            node.discards += if facts.uses == 0 { facts.bytes as u128 } else { 0 };
            let updated = facts.sharing.updated().and_then(|operand| analysis.whole_root(operands[operand]));
            node.touches.extend(updated.map(|root| (root, true)));
        }
    }

    fn add_reverse_edges(&mut self) {
        for position in 0..self.nodes.len() {
            for predecessor in self.nodes[position].predecessors.clone() {
                self.nodes[predecessor].successors.push(position);
            }
            let touches = &mut self.nodes[position].touches;
            touches.retain(|&mut (root, _)| !self.roots[root].is_returned);
            touches.sort_unstable_by_key(|&(root, overwrites)| (root, !overwrites));
            touches.dedup_by_key(|&mut (root, _)| root);
            touches.iter().for_each(|&(root, _)| self.roots[root].users.push(position));
        }
    }

    /// An order in which each instruction comes just before the first that needs it.
    fn depth_first(&self) -> Vec<usize> {
        let (mut order, mut is_seen) = (Vec::new(), vec![false; self.nodes.len()]);
        let sinks = self.live.iter().rev().filter(|&&position| self.nodes[position].successors.is_empty());
        let mut stack: Vec<(usize, bool)> = sinks.map(|&position| (position, false)).collect();
        while let Some((position, is_expanded)) = stack.pop() {
            if is_expanded {
                order.push(position);
            } else if !std::mem::replace(&mut is_seen[position], true) {
                stack.push((position, true));
                // The latest operand tends to have the longest history, so it is visited first.
                let mut predecessors = self.nodes[position].predecessors.clone();
                predecessors.sort_unstable();
                stack.extend(predecessors.into_iter().map(|predecessor| (predecessor, false)));
            }
        }
        order
    }
}

#[derive(Clone, Default)]
struct Progress {
    rank: usize,
    missing_inputs: usize,
    /// The bytes that would come free if it ran now.
    frees: u128,
    /// The bytes that would have to be copied if it ran now.
    copies: u128,
    is_done: bool,
}

/// One pass of list scheduling.
struct Simulation<'g> {
    graph: &'g Graph,
    progress: Vec<Progress>,
    users_left: Vec<usize>,
    /// By bytes copied, whether it adds to the memory in use, and rank. An instruction is added anew when those change.
    ready: BinaryHeap<Reverse<(u128, bool, usize)>>,
}

impl<'g> Simulation<'g> {
    /// An order close to `base`, and the most temporary bytes that it has in use at once.
    fn run(graph: &'g Graph, base: &[usize]) -> (Vec<usize>, u128) {
        let mut simulation = Self::new(graph, base);
        let (mut order, mut in_use, mut peak) = (Vec::with_capacity(base.len()), 0, 0);
        while let Some(Reverse((_, _, rank))) = simulation.ready.pop() {
            let position = base[rank];
            if !simulation.progress[position].is_done {
                peak = peak.max(simulation.step(position, &mut in_use));
                order.push(position);
            }
        }
        (order, peak)
    }

    /// The most temporary bytes that an order has in use at once.
    fn peak_of(graph: &'g Graph, order: &[usize]) -> u128 {
        let (mut simulation, mut in_use, mut peak) = (Self::new(graph, order), 0, 0);
        order.iter().for_each(|&position| peak = peak.max(simulation.step(position, &mut in_use)));
        peak
    }

    /// Runs an instruction, and returns the bytes in use while it does.
    fn step(&mut self, position: usize, in_use: &mut u128) -> u128 {
        let node = &self.graph.nodes[position];
        let during = *in_use + node.allocates;
        *in_use = during - self.progress[position].frees - node.discards;
        self.finish(position);
        during
    }

    fn new(graph: &'g Graph, base: &[usize]) -> Self {
        let progress = vec![Progress::default(); graph.nodes.len()];
        let users_left = graph.roots.iter().map(|root| root.users.len()).collect();
        let mut simulation = Self { graph, progress, users_left, ready: BinaryHeap::new() };
        for (rank, &position) in base.iter().enumerate() {
            let (node, progress) = (&graph.nodes[position], &mut simulation.progress[position]);
            (progress.rank, progress.missing_inputs) = (rank, node.predecessors.len());
            for &(root, overwrites) in &node.touches {
                let root = &graph.roots[root];
                progress.copies += if overwrites && root.users.len() > 1 { root.bytes } else { 0 };
                progress.frees += if root.is_temporary && root.users.len() == 1 { root.bytes } else { 0 };
            }
            simulation.offer(position);
        }
        simulation
    }

    fn offer(&mut self, position: usize) {
        let progress = &self.progress[position];
        if progress.missing_inputs == 0 {
            let grows = self.graph.nodes[position].allocates > progress.frees;
            self.ready.push(Reverse((progress.copies, grows, progress.rank)));
        }
    }

    fn finish(&mut self, position: usize) {
        let node = &self.graph.nodes[position];
        self.progress[position].is_done = true;
        for &(root, _) in &node.touches {
            self.users_left[root] -= 1;
            if self.users_left[root] == 1 {
                self.hand_to_last_user(root);
            }
        }
        for &successor in &node.successors {
            self.progress[successor].missing_inputs -= 1;
            self.offer(successor);
        }
    }

    fn hand_to_last_user(&mut self, number: usize) {
        let root = &self.graph.roots[number];
        let Some(&user) = root.users.iter().find(|&&user| !self.progress[user].is_done) else { return };
        let touches = &self.graph.nodes[user].touches;
        if touches.binary_search(&(number, true)).is_ok() {
            self.progress[user].copies -= root.bytes;
        }
        self.progress[user].frees += if root.is_temporary { root.bytes } else { 0 };
        self.offer(user);
    }
}
