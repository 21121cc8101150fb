//! Which thunks of a list must wait for which, by what they read and write.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::buffers::{Access, Buffers, CONSTANTS};
use crate::cost::Estimate;
use crate::thunk::{Action, Thunk, Use};

/// An earlier thunk that must have ended.
#[derive(Clone, Copy)]
pub(super) struct Edge {
    pub from: usize,
    /// The size of the buffers that the two have in common.
    pub bytes: usize,
}

pub(super) struct Node {
    /// The buffers that it uses and that the program writes, each once and with its size.
    pub changing: Vec<(usize, usize)>,
    pub edges: SmallVec<[Edge; 4]>,
    pub estimate: Estimate,
    pub has_loop: bool,
}

/// Who has used a buffer since it was last written.
#[derive(Default)]
struct Users {
    writer: Option<usize>,
    readers: SmallVec<[usize; 4]>,
}

/// A node for each thunk.
pub(super) fn nodes(thunks: &[Thunk], buffers: &Buffers) -> Vec<Node> {
    let mut users = FxHashMap::<usize, Users>::default();
    let node = |(position, thunk): (usize, &Thunk)| {
        let mut uses = Vec::new();
        thunk.uses(&mut |place, usage| uses.push((buffers.owner(place), usage)));
        uses.retain(|&(buffer, _)| buffer != CONSTANTS);
        uses.sort_unstable_by_key(|&(buffer, usage)| (buffer, usage == Use::Read));
        uses.dedup_by_key(|own| own.0);

        let mut edges = SmallVec::<[Edge; 4]>::new();
        for &(buffer, usage) in &uses {
            let (users, bytes) = (users.entry(buffer).or_default(), buffers[buffer].bytes);
            edges.extend(users.writer.map(|from| Edge { from, bytes }));
            match usage {
                Use::Read => users.readers.push(position),
                Use::Write => {
                    edges.extend(users.readers.drain(..).map(|from| Edge { from, bytes }));
                    users.writer = Some(position);
                }
            }
        }
        edges.sort_unstable_by_key(|edge| edge.from);
        edges.dedup_by(|next, kept| {
            let is_same = next.from == kept.from;
            kept.bytes = kept.bytes.saturating_add(if is_same { next.bytes } else { 0 });
            is_same
        });
        let changing = uses.iter().filter(|own| buffers[own.0].access != Access::ReadOnly);
        let changing = changing.map(|&(buffer, _)| (buffer, buffers[buffer].bytes)).collect();
        Node { changing, edges, estimate: thunk.estimate, has_loop: thunk.has(&Action::is_loop) }
    };
    thunks.iter().enumerate().map(node).collect()
}

/// Consecutive nodes, numbered from the first. What comes before them has ended when they start.
#[derive(Clone, Copy)]
pub(super) struct Window<'a> {
    pub start: usize,
    pub nodes: &'a [Node],
}

impl<'a> Window<'a> {
    pub fn edges(self, node: usize) -> impl Iterator<Item = Edge> + 'a {
        let edges = self.nodes[node].edges.iter();
        edges.filter_map(move |edge| Some(Edge { from: edge.from.checked_sub(self.start)?, ..*edge }))
    }

    pub fn halves(self) -> [Self; 2] {
        let (first, second) = self.nodes.split_at(self.nodes.len() / 2);
        [Self { nodes: first, ..self }, Self { start: self.start + first.len(), nodes: second }]
    }

    /// For the nodes one after another.
    pub fn estimate(self) -> Estimate {
        self.nodes.iter().fold(Estimate::default(), |sum, node| sum + node.estimate)
    }
}
