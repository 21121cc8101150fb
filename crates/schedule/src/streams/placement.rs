//! List scheduling: each thunk goes to the core on which it would end first, counting what its data cost to get there.

use pjrt_cpu_target::Target;
use rustc_hash::FxHashSet;

use super::graph::{Edge, Node, Window};

/// More streams than any machine has threads gain nothing.
const MOST_STREAMS: usize = 256;
/// A thunk of fewer handovers' time than this goes where its users or its operands are.
const SHORT_HANDOVERS: u64 = 3;
/// A loop with the work of so many tasks may take much longer or shorter than it seems.
const LONG_LOOP_TASKS: u64 = 6;

/// For each node, its core.
pub(super) fn cores(window: Window<'_>, target: Target) -> Vec<usize> {
    let leaders = leaders(window, target);
    let count = window.nodes.len();
    let (mut cores, mut ends, mut free) = (vec![0; count], vec![0u64; count], vec![0u64]);
    // What each leader has taken over from its followers so far.
    let (mut works, mut inputs) = (vec![0u64; count], vec![Vec::<Edge>::new(); count]);
    for (node, &leader) in leaders.iter().enumerate() {
        works[leader] = works[leader].saturating_add(window.nodes[node].estimate.work);
        inputs[leader].extend(window.edges(node).filter(|edge| leaders[edge.from] != leader));
        if leader != node {
            continue;
        }
        let (work, edges) = (works[node], std::mem::take(&mut inputs[node]));
        let end_on = |core: usize| {
            let start = edges.iter().map(|edge| ends[edge.from]).fold(free.get(core).copied().unwrap_or(0), u64::max);
            let foreign = edges.iter().filter(|edge| cores[edge.from] != core);
            start.saturating_add(work).saturating_add(fetch_cycles(foreign, work, target))
        };
        let latest = edges.iter().max_by_key(|edge| ends[edge.from]).map_or(0, |edge| cores[edge.from]);
        let unused = (free.len() < target.threads.min(MOST_STREAMS)).then_some(free.len());
        let idlest = (0..free.len()).min_by_key(|&core| free[core]);
        // Whoever uses the result is likely to be where the operands were, so a move must repay the way back too.
        let cost = |&core: &usize| end_on(core).saturating_add(u64::from(core != latest) * target.handover_cycles);
        let core = [latest].into_iter().chain(idlest).chain(unused).min_by_key(cost).unwrap_or(0);
        (ends[node], cores[node]) = (end_on(core), core);
        free.resize(free.len().max(core + 1), 0);
        free[core] = ends[node];
    }
    leaders.iter().map(|&leader| cores[leader]).collect()
}

/// For each node, the node whose core it shares: a short one follows its users, if they all have one leader.
fn leaders(window: Window<'_>, target: Target) -> Vec<usize> {
    #[derive(Clone, Copy, PartialEq)]
    enum Users {
        None,
        LedBy(usize),
        Several,
    }
    let count = window.nodes.len();
    let (mut users, mut leaders, mut followed) = (vec![Users::None; count], vec![0; count], vec![0; count]);
    let short = SHORT_HANDOVERS * target.handover_cycles;
    for node in (0..count).rev() {
        let work = window.nodes[node].estimate.work;
        leaders[node] = match users[node] {
            Users::LedBy(leader) if work < short.saturating_sub(followed[leader]) => {
                followed[leader] += work;
                leader
            }
            _ => node,
        };
        for edge in window.edges(node) {
            let own = Users::LedBy(leaders[node]);
            users[edge.from] = if [Users::None, own].contains(&users[edge.from]) { own } else { Users::Several };
        }
    }
    leaders
}

/// What it costs a thunk that these come from other cores. It cannot fetch much more than it has time to use.
fn fetch_cycles<'a>(edges: impl Iterator<Item = &'a Edge>, work: u64, target: Target) -> u64 {
    let (count, bytes) =
        edges.fold((0u64, 0usize), |(count, bytes), edge| (count + 1, bytes.saturating_add(edge.bytes)));
    // Several misses overlap.
    (count + u64::from(count > 0)) * target.handover_cycles / 2 + target.copy_cycles(bytes).min(work)
}

/// The cycles that the window takes with its nodes on these cores. Cores that wait help with the thunks that have tasks.
pub(super) fn span(window: Window<'_>, cores: &[usize], target: Target) -> u64 {
    let (mut ends, mut free, mut work) = (Vec::<u64>::new(), [0u64; MOST_STREAMS], 0u64);
    let mut visited = FxHashSet::default();
    for (node, &core) in cores.iter().enumerate() {
        let estimate = window.nodes[node].estimate;
        let foreign: Vec<Edge> = window.edges(node).filter(|edge| cores[edge.from] != core).collect();
        // What comes from before the window is in the first core's cache, and what stays is likely to go back there.
        let strange = window.nodes[node].changing.iter().filter(|own| core != 0 && visited.insert((core, own.0)));
        let moved = target.copy_cycles(strange.map(|own| own.1).fold(0, usize::saturating_add)).min(estimate.work);
        let fetch = fetch_cycles(foreign.iter(), estimate.work, target).max(moved);
        let start = foreign.iter().map(|edge| ends[edge.from]).fold(free[core], u64::max);
        free[core] = start.saturating_add(fetch).saturating_add(estimate.span);
        ends.push(free[core]);
        work = work.saturating_add(estimate.work).saturating_add(fetch);
    }
    free.into_iter().fold(work / target.threads as u64, u64::max).saturating_add(target.job_cycles())
}

/// For each node, its stream. Each further long loop of a core starts one, which falls to whichever thread is free first.
pub(super) fn streams(window: Window<'_>, cores: &[usize], target: Target) -> Vec<usize> {
    // Each core's present stream, and whether that has a long loop.
    let (mut current, mut count) = ([None; MOST_STREAMS], 0);
    let stream = |(node, &core): (&Node, &usize)| {
        let is_long = node.has_loop && node.estimate.work >= LONG_LOOP_TASKS * target.task_cycles();
        let (stream, had_long) = match current[core] {
            Some((stream, has_long)) if !(has_long && is_long) || count >= MOST_STREAMS => (stream, has_long),
            _ => {
                count += 1;
                (count - 1, false)
            }
        };
        current[core] = Some((stream, had_long || is_long));
        stream
    };
    window.nodes.iter().zip(cores).map(stream).collect()
}
