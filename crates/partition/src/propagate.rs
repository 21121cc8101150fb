//! Carries shardings along the factors of each link, until none changes.
//!
//! A dimension only ever gains axes. Where two sources disagree, the one that comes first wins, so the links take part in
//! stages: from those that cost nothing to follow to those that say least.

use std::cmp::Reverse;
use std::collections::VecDeque;

use crate::graph::{Graph, Id, Link, LinkKind};
use crate::mesh::{Axes, Axis, common_prefix};
use crate::rule::Kind;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    /// Elementwise work, reshapes, transposes and the edges of regions.
    Plain,
    /// The factors of any operation that reach its results, and broadcasts backwards.
    Kept,
    /// The factors that are reduced, too.
    Reduced,
    /// Broadcasts forwards, too.
    All,
}

pub fn propagate(graph: &mut Graph) {
    let links = std::mem::take(&mut graph.links);
    let mut users = vec![Vec::new(); graph.arrays.len()];
    for (number, link) in links.iter().enumerate() {
        link.arrays.iter().for_each(|&id| users[graph.leader(id)].push(number));
    }
    for stage in [Stage::Plain, Stage::Kept, Stage::Reduced, Stage::All] {
        let mut pending: VecDeque<usize> = (0..links.len()).collect();
        let mut is_pending = vec![true; links.len()];
        while let Some(number) = pending.pop_front() {
            is_pending[number] = false;
            if stage == Stage::Plain && links[number].kind != LinkKind::Plain {
                continue;
            }
            for changed in follow(graph, &links[number], stage) {
                let users = users[graph.leader(changed)].iter().copied();
                pending.extend(users.filter(|&user| !std::mem::replace(&mut is_pending[user], true)));
            }
        }
    }
}

/// The axes on which a factor's arrays agree.
#[derive(Clone, Default)]
struct Agreement {
    axes: Axes,
    has_conflict: bool,
    /// The size of the largest array that has them, and its place. Where two factors want one axis, the larger gets it.
    source: (usize, Reverse<usize>),
}

impl Agreement {
    fn hear(&mut self, axes: &[Axis], source: (usize, Reverse<usize>)) {
        let common = common_prefix(&self.axes, axes);
        if common < self.axes.len().min(axes.len()) {
            self.axes.truncate(common);
            self.has_conflict = true;
        } else if axes.len() > self.axes.len() && !self.has_conflict {
            (self.axes, self.source) = (axes.into(), source);
        } else if axes.len() == self.axes.len() {
            self.source = self.source.max(source);
        }
    }
}

/// Extends the shardings of a link's arrays, and returns those that have changed.
fn follow(graph: &mut Graph, link: &Link, stage: Stage) -> Vec<Id> {
    let has_sharding = |&(_, id): &(usize, Id)| graph.arrays[id].steps_from_constants.is_none();
    let members: Vec<(usize, Id)> = link.arrays.iter().copied().enumerate().filter(has_sharding).collect();
    let mut agreements = vec![Agreement::default(); link.rule.factors.len()];
    for &(place, id) in &members {
        for (factor, _, axes) in link.rule.project(&graph.mesh, place, &graph.slot(id).spec) {
            if stage >= Stage::Reduced || link.rule.factors[factor].kind != Kind::Reduced {
                agreements[factor].hear(axes, (graph.shape(id).count(), Reverse(place)));
            }
        }
    }
    let mut changed = Vec::new();
    let last = link.arrays.len() - 1;
    for &(place, id) in members.iter().rev() {
        if place == last && link.kind == LinkKind::Broadcast && stage < Stage::All {
            continue;
        }
        if extend(graph, link, place, &agreements) {
            changed.push(id);
        }
        // An operand gains nothing from a sharding that the result has turned down.
        if place == last && link.kind == LinkKind::Plain {
            for (factor, _, axes) in link.rule.project(&graph.mesh, place, &graph.slot(id).spec) {
                let agreed = &mut agreements[factor].axes;
                agreed.truncate(common_prefix(agreed, axes));
            }
        }
    }
    changed
}

fn extend(graph: &mut Graph, link: &Link, place: usize, agreements: &[Agreement]) -> bool {
    let (id, mesh, rule) = (link.arrays[place], &graph.mesh, &link.rule);
    let slot = graph.slot(id);
    let mut shares = rule.project(mesh, place, &slot.spec);
    shares.retain(|&(factor, dim, own)| slot.is_open[dim] && own.len() < agreements[factor].axes.len());
    if shares.is_empty() {
        return false;
    }
    shares.sort_by_key(|&(factor, ..)| Reverse(agreements[factor].source));
    let mut spec = slot.spec.clone();
    for (factor, dim, own) in shares {
        // The factor's axes must be the dimension's last, after slower factors that are cut to single elements.
        let slower = rule.arrays[place][dim].iter().take_while(|&&other| other != factor);
        let before: usize = slower.map(|&other| rule.factors[other].size).product();
        let wanted = &agreements[factor].axes;
        if !wanted.starts_with(own) || mesh.count(&spec.dims[dim]) != before * mesh.count(own) {
            continue;
        }
        for (at, &axis) in wanted.iter().enumerate().skip(own.len()) {
            let is_free = mesh.are_independent(spec.axes().chain(slot.barred.iter().copied()).chain([axis]));
            if !is_free || !rule.factors[factor].takes(mesh, &wanted[..at], axis) {
                break;
            }
            spec.dims[dim].push(axis);
        }
    }
    let has_changed = spec != slot.spec;
    graph.slot_mut(id).spec = spec;
    has_changed
}
