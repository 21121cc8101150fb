//! Orders a nest's loops, divides them into work items and emits the kernel.

use pjrt_cpu_ir::Result;
use pjrt_cpu_kernel_ir::{Builder, IndexBinary, IndexOp};
use pjrt_cpu_target::Target;

use super::cost::choose_lanes;
use super::nest::{Loop, Nest, Role};
use crate::Stage;
use crate::graph::{Emitter, Graph, Guard, Interior, NodeId, Storage};

/// Loops with at most this many iterations between them may stand inside the lane loop.
const INSIDE_LANES: usize = 16;
/// Outer loops are flattened until they give each thread this many work items.
const ITEMS_PER_THREAD: usize = 32;
/// A thread's share of a lane loop starts at a multiple of this, which keeps threads off each other's cache lines.
const LANE_SHARE: usize = 64;
/// The shortest share of a lane loop that is worth a work item of its own.
const SHORTEST_SHARE: usize = 256;

/// If the loop at this level can have the lanes without moving innermost, the iterations that it then has inside.
pub(super) fn stays_in_place(nest: &Nest, level: usize) -> Option<usize> {
    let is_reduced = |level: &Loop| level.role == Role::Reduced;
    let inner = nest.loops[level + 1..].iter().filter(|inner| is_reduced(inner) == is_reduced(&nest.loops[level]));
    let volume = nest.graph.volume(&inner.map(|inner| inner.counter).collect::<Vec<_>>());
    (volume <= INSIDE_LANES).then_some(volume)
}

/// The nest's loops, with the lane loop moved inside those that are long.
pub(super) fn ordered_loops(nest: &Nest, lanes: Option<NodeId>) -> Vec<Loop> {
    let mut loops = nest.loops.clone();
    let level = loops.iter().position(|level| Some(level.counter) == lanes);
    if let Some(level) = level.filter(|&level| stays_in_place(nest, level).is_none()) {
        loops[level..].rotate_left(1);
    }
    loops
}

/// Which loops a kernel's `begin` and `end` cut short.
#[derive(Clone, Copy)]
enum Items {
    /// This many outer loops, flattened into one. With none, there is one item.
    Outer(usize),
    /// The lane loop, wherever it stands.
    Lanes(NodeId),
}

fn choose_items(graph: &Graph, loops: &[Loop], lanes: Option<NodeId>, target: Target) -> (Items, usize) {
    let (mut count, mut volume, enough) = (0, 1, ITEMS_PER_THREAD * target.threads.max(2));
    while let Some(level) = loops.get(count).filter(|level| level.role == Role::Free && Some(level.counter) != lanes) {
        if volume >= enough {
            break;
        }
        (count, volume) = (count + 1, volume * graph.size(level.counter));
    }
    let is_free = |lanes: &NodeId| {
        loops.iter().any(|level| level.counter == *lanes && matches!(level.role, Role::Free | Role::FreeInside))
    };
    match lanes.filter(is_free) {
        Some(lanes) if volume < enough / 2 && graph.size(lanes) / SHORTEST_SHARE > volume => {
            (Items::Lanes(lanes), graph.size(lanes))
        }
        // A short lane loop with much work in each position still feeds a few threads.
        Some(lanes) if count == 0 && graph.size(lanes) > LANE_SHARE && loops[0].counter == lanes => {
            (Items::Lanes(lanes), graph.size(lanes))
        }
        _ => (Items::Outer(count), volume),
    }
}

/// One kernel that runs the nests one after another. Several nests make one work item.
pub(super) fn stage(nests: &[Nest], buffer_count: usize, target: Target) -> Result<Stage> {
    let plans = nests.iter().map(|nest| {
        let (lanes, cycles) = choose_lanes(nest, target);
        (nest, lanes, cycles)
    });
    stage_with_lanes(&plans.collect::<Vec<_>>(), buffer_count, target)
}

/// Like [`stage`], for nests that come with their lane loops and cycles.
pub(super) fn stage_with_lanes(
    plans: &[(&Nest, Option<NodeId>, u64)],
    buffer_count: usize,
    target: Target,
) -> Result<Stage> {
    let mut b = Builder::new();
    let mut buffers: Vec<_> =
        (0..buffer_count).map(|buffer| Storage::Memory(b.index(IndexOp::Buffer(buffer)))).collect();
    let (mut division, mut lane_run) = ((Items::Outer(0), 1), 0);
    for &(nest, lanes, cycles) in plans {
        let mut loops = ordered_loops(nest, lanes);
        loops.retain(|level| level.role != Role::Reduced);
        // A nest that is never worth threads gets loops with constant bounds.
        if plans.len() == 1 && cycles >= 2 * target.dense_task_cycles() {
            division = choose_items(&nest.graph, &loops, lanes, target);
        }
        if let Some(lanes) = lanes {
            let extent = nest.graph.extents[&lanes];
            lane_run = lane_run.max(extent.block.map_or(extent.size, |(_, length)| length));
        }
        let mut emitter = Emitter::new(&mut b, &nest.graph, buffers, lanes);
        emitter.interior = interior(nest, &loops, lanes);
        let is_invariant = |condition: &NodeId| nest.graph.info(*condition).counters.is_empty();
        let (outside, inside) = (nest.condition.filter(is_invariant), nest.condition.filter(|own| !is_invariant(own)));
        emitter.when(outside, &|emitter| emit(emitter, nest, &loops, division.0, inside))?;
        buffers = emitter.buffers;
    }
    let item_alignment = if let Items::Lanes(_) = division.0 { LANE_SHARE } else { 1 };
    let cycles = plans.iter().fold(0u64, |sum, plan| sum.saturating_add(plan.2));
    Ok(Stage { kernel: b.finish(lane_run), items: division.1, item_alignment, cycles, polls: false })
}

/// The interior of a nest, over the loops that stand outside the lane loop.
fn interior(nest: &Nest, free: &[Loop], lanes: Option<NodeId>) -> Option<Interior> {
    let all: Vec<NodeId> = free.iter().map(|level| level.counter).chain(nest.counters(true)).collect();
    let outside = all.iter().position(|&counter| Some(counter) == lanes).unwrap_or(all.len());
    Interior::find(&nest.graph, &all[..outside], nest.graph.volume(&all))
}

fn emit(emitter: &mut Emitter, nest: &Nest, loops: &[Loop], items: Items, condition: Guard) -> Result<()> {
    let share = (emitter.b.index(IndexOp::Begin), emitter.b.index(IndexOp::End));
    let (flattened, rest) = loops.split_at(if let Items::Outer(count) = items { count } else { 0 });
    let roots: Vec<NodeId> = Graph::stored(&nest.stores).collect();
    let mut open = None;
    if let [outermost, inner @ ..] = flattened {
        emitter.hoist(roots.iter().copied())?;
        let mut item = open.insert(emitter.open(outermost.counter, Some(share))).index;
        for level in inner.iter().rev() {
            let b = &mut *emitter.b;
            let size = b.index_const(nest.graph.size(level.counter) as i64);
            let outer = b.index_binary(IndexBinary::Div, item, size);
            let whole = b.index_binary(IndexBinary::Mul, outer, size);
            let own = b.index_binary(IndexBinary::Sub, item, whole);
            emitter.bind(level.counter, own);
            item = outer;
        }
        emitter.bind(outermost.counter, item);
    }
    let is_shared = |counter| matches!(items, Items::Lanes(lanes) if lanes == counter);
    let levels: Vec<_> = rest.iter().map(|level| (level.counter, is_shared(level.counter).then_some(share))).collect();
    emitter.loops(&levels, &roots, &|emitter| emitter.when(condition, &|emitter| emitter.stores(&nest.stores)))?;
    open.into_iter().for_each(|open| emitter.close(open));
    Ok(())
}
