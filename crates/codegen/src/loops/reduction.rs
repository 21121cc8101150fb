//! Lowers elementwise results and long reductions that share one nest.
//!
//! A long reduction is cut into blocks by its shape alone. Each stage leaves one partial result for each block, and
//! the next stage reduces those. That keeps sums accurate, feeds threads, and gives the same bits on any number.

use pjrt_cpu_ir::{Computation, Instruction, Op, Result, Shape, Value};

use super::cost::choose_lanes;
use super::nest::{Loop, Nest, Role};
use super::{SCRATCH_ALIGNMENT, buffer_count, pack, schedule};
use crate::classify::is_long_reduction;
use crate::graph::{Affine, Combiner, Fold, Graph, Index, Node, NodeId, Nodes, Store, Tracer};
use crate::{InPlace, Lowered};

/// The elements in a block when the lanes run along the reduced axis.
const ROW_BLOCK: usize = 4096;
/// When the lanes run across it, a block has as many rows as fit in this many elements, within the bounds below.
const COLUMN_BLOCK: usize = 8192;
/// More long rows than this at once would overwhelm the prefetcher.
const FEWEST_ROWS: usize = 8;
const MOST_ROWS: usize = 256;
/// An input with at most this many elements is in cache, so its rows may be read in any order.
const CACHED_ELEMENTS: usize = 1 << 16;

/// The long reductions of a region, which run as one fold with all their accumulators in a row.
struct Reductions<'a> {
    members: Vec<(usize, &'a Instruction, Combiner)>,
}

pub(super) fn lower(region: &Computation) -> Result<Lowered> {
    let long =
        region.instructions().iter().enumerate().filter(|(_, instruction)| is_long_reduction(region, instruction));
    let members = long.map(|(at, instruction)| (at, instruction, Combiner::of(region, instruction))).collect();
    let reductions = Reductions { members };
    let (domain, axes) = match reductions.members.first() {
        Some((_, Instruction { op: Op::Reduce(axes), operands, .. }, _)) => (region.shape(operands[0]), &axes[..]),
        _ => (region.shape(region.results()[0]), &[][..]),
    };
    let roles: Vec<_> =
        (0..domain.rank()).map(|axis| if axes.contains(&axis) { Role::Reduced } else { Role::Free }).collect();
    let mut fold = None;
    let (inner, outer) =
        (results_at(region, |count| count == domain.count()), results_at(region, |count| count != domain.count()));
    let reducing = |tracer: &mut Tracer, index: &[Affine], loops: &[Loop]| {
        let inner = stores(tracer, &inner, index, &domain.dims)?;
        fold = Some(reductions.trace(tracer, index, loops, inner)?);
        let kept = domain.other_axes(axes);
        let index: Index = kept.iter().map(|&axis| index[axis].clone()).collect();
        stores(tracer, &outer, &index, &domain.sizes_of(&kept))
    };
    let mut nest = match reductions.members[..] {
        [] => Nest::trace_free(region, &domain.dims, |tracer, index| stores(tracer, &inner, index, &domain.dims))?,
        _ => Nest::trace(region, &domain.dims, &roles, reducing)?,
    };

    let mut lowered = Lowered { stages: Vec::new(), scratch_bytes: 0, in_place: in_place(region, &nest) };
    loop {
        let (lanes, cycles) = choose_lanes(&nest);
        if let Some(lanes) = lanes.filter(|_| lowered.stages.is_empty()) {
            if has_ragged_rows(&nest, lanes) {
                lowered.in_place.fill(InPlace::May(Vec::new()));
            }
            pack::strided_operands(&mut nest, lanes, buffer_count(region), &mut lowered)?;
        }
        if let Some(fold) = fold {
            nest.loops = schedule::ordered_loops(&nest, lanes);
            nest.graph.folds[fold].counters = nest.counters(true).into();
            if let Some(block) = choose_block(&nest, fold, lanes) {
                reductions.reduce_blocks(
                    &mut nest,
                    fold,
                    block,
                    (lanes, cycles),
                    buffer_count(region),
                    &mut lowered,
                )?;
                continue;
            }
        }
        lowered.stages.push(schedule::stage_with_lanes(&[(&nest, lanes, cycles)], buffer_count(region))?);
        if let [stage] = &mut lowered.stages[..] {
            stage.kernel.footprint = footprint(region);
        }
        return Ok(lowered);
    }
}

/// The bytes that one pass over a region's arrays goes through. It may read only a part of a large operand.
fn footprint(region: &Computation) -> usize {
    let written = region.result_shapes().fold(0, |sum, shape| shape.bytes().saturating_add(sum));
    region.parameter_shapes().fold(written, |sum, shape| sum.saturating_add(shape.bytes().min(written)))
}

/// The results whose number of elements passes a test, each with its buffer.
fn results_at(region: &Computation, test: impl Fn(usize) -> bool) -> Vec<(usize, Value)> {
    let buffers = (region.parameters().len()..).zip(region.results().iter().copied());
    buffers.filter(|&(_, value)| test(region.shape(value).count())).collect()
}

fn stores(tracer: &mut Tracer, results: &[(usize, Value)], index: &[Affine], dims: &[usize]) -> Result<Vec<Store>> {
    let store = |&(buffer, value): &(usize, Value)| {
        let own_index = tracer.graph.reshape(index, dims, tracer.dims(value));
        Ok(Store { buffer, position: Affine::flatten(index, dims), value: tracer.element(value, &own_index, None)? })
    };
    results.iter().map(store).collect()
}

/// A result may replace the operands that are only read where it is written.
fn in_place(region: &Computation, nest: &Nest) -> Vec<InPlace> {
    let operands: Vec<&Shape> = region.parameter_shapes().collect();
    let mut choices = vec![InPlace::May(Vec::new()); region.results().len()];
    for store in nest.stores.iter().chain(nest.graph.folds.iter().flat_map(|fold| &fold.stores)) {
        let result = region.shape(region.results()[store.buffer - operands.len()]);
        let mut fits: Vec<bool> =
            operands.iter().map(|shape| shape.count() == result.count() && shape.bytes() == result.bytes()).collect();
        for info in nest.graph.nodes() {
            if let Node::Load { buffer, position, .. } = &info.node {
                fits[*buffer] &= *position == store.position;
            }
        }
        choices[store.buffer - operands.len()] =
            InPlace::May((0..operands.len()).filter(|&operand| fits[operand]).collect());
    }
    choices
}

/// Whether a nest has many short rows that end within a vector. In place, each row's first load would have to wait for
/// the store of the row before, which it overlaps.
fn has_ragged_rows(nest: &Nest, lanes: NodeId) -> bool {
    let (length, all) = (nest.graph.size(lanes), nest.counters(false));
    length < 128 && !length.is_multiple_of(8) && nest.graph.volume(&all) >= 64 * length
}

/// The reduced loop to cut, as its level among those, and the length of its blocks.
fn choose_block(nest: &Nest, fold: usize, lanes: Option<NodeId>) -> Option<(usize, usize)> {
    let (graph, fold) = (&nest.graph, &nest.graph.folds[fold]);
    let (reduced, results) = (graph.volume(&fold.counters), graph.volume(&nest.counters(false)));
    let limit = match lanes {
        Some(lanes) if fold.counters.contains(&lanes) => ROW_BLOCK,
        Some(lanes) if reduced * results > CACHED_ELEMENTS => {
            (COLUMN_BLOCK / graph.size(lanes)).clamp(FEWEST_ROWS, MOST_ROWS)
        }
        _ => MOST_ROWS,
    };
    if fold.merged.is_empty() || reduced <= 2 * limit {
        return None;
    }
    let level = (0..fold.counters.len()).rev().find(|&level| graph.volume(&fold.counters[level..]) > limit)?;
    let (size, longest) = (graph.size(fold.counters[level]), limit / graph.volume(&fold.counters[level + 1..]));
    let even = size.div_ceil(size.div_ceil(longest));
    Some((level, if lanes == Some(fold.counters[level]) { even.next_multiple_of(64) } else { even }))
}

impl Reductions<'_> {
    /// Applies a function to each member's share of two lists of accumulators.
    fn each(&self, a: &[NodeId], b: &[NodeId], mut f: impl FnMut(&Combiner, &[NodeId], &[NodeId]) -> Nodes) -> Nodes {
        let mut start = 0;
        let mut share = |(_, instruction, combiner): &(usize, &Instruction, Combiner)| {
            let range = start..start + instruction.shapes.len();
            start = range.end;
            f(combiner, &a[range.clone()], &b[range])
        };
        self.members.iter().flat_map(&mut share).collect()
    }

    /// A fold over the counters that takes in the elements with `step`.
    fn fold(
        &self,
        graph: &mut Graph,
        counters: Nodes,
        (initial, elements): (Nodes, &[NodeId]),
        step: fn(&Combiner, &mut Graph, &[NodeId], &[NodeId]) -> Nodes,
    ) -> Fold {
        let (accumulators, other_lanes) =
            (graph.placeholders(&initial, &counters), graph.placeholders(&initial, &counters));
        let next = self.each(&accumulators, elements, |combiner, a, b| step(combiner, graph, a, b));
        let mut merged = Nodes::new();
        if self.members.iter().all(|member| member.2.is_unordered()) {
            merged = self.each(&accumulators, &other_lanes, |combiner, a, b| combiner.merge(graph, a, b));
        }
        Fold { counters, initial, accumulators, next, other_lanes, merged, stores: Vec::new() }
    }

    /// Adds the fold to the graph, makes its results known to the tracer, and returns its number.
    fn trace(&self, tracer: &mut Tracer, index: &[Affine], loops: &[Loop], stores: Vec<Store>) -> Result<usize> {
        let (mut initial, mut start, mut elements) = (Nodes::new(), Nodes::new(), Nodes::new());
        for (_, instruction, combiner) in &self.members {
            let (inputs, own) = instruction.operands.split_at(instruction.shapes.len());
            let (inputs, own) = (tracer.elements(inputs, index, None)?, tracer.elements(own, &[], None)?);
            elements.extend(combiner.widen(&mut tracer.graph, &inputs));
            start.extend(combiner.start(&mut tracer.graph, &own));
            initial.extend(own);
        }
        let counters = |reduced| {
            loops.iter().filter(move |level| (level.role == Role::Reduced) == reduced).map(|level| level.counter)
        };
        let graph = &mut tracer.graph;
        let fold = Fold { stores, ..self.fold(graph, counters(true).collect(), (start, &elements), Combiner::step) };
        let totals = graph.fold(fold, &counters(false).collect::<Nodes>());
        let number = graph.folds.len() - 1;
        let results = self.each(&initial, &totals, |combiner, initial, totals| combiner.finish(graph, initial, totals));
        let values = self
            .members
            .iter()
            .flat_map(|(at, instruction, _)| (0..instruction.shapes.len()).map(|k| Value::new(*at, k)));
        tracer.given.extend(values.zip(results));
        Ok(number)
    }

    /// Adds the stage that reduces each block into the scratch, and leaves in `nest` what reduces those.
    fn reduce_blocks(
        &self,
        nest: &mut Nest,
        fold: usize,
        (level, length): (usize, usize),
        (lanes, cycles): (Option<NodeId>, u64),
        buffer_count: usize,
        lowered: &mut Lowered,
    ) -> Result<()> {
        let (kept, reduced) = (nest.counters(false), nest.counters(true));
        let graph = &mut nest.graph;
        let block = graph.cut_into_blocks(reduced[level], length);
        let parts: Vec<NodeId> = reduced[..level].iter().copied().chain([block]).collect();
        let part = graph.counter(graph.volume(&parts));
        // The partial results keep the lanes' direction contiguous, and are made in the order of the input.
        let parts_inside = lanes.is_some_and(|lanes| reduced.contains(&lanes));
        let arranged = |parts: &[NodeId]| if parts_inside { [&kept, parts].concat() } else { [parts, &kept].concat() };
        let (written, read) = (graph.flatten(&arranged(&parts)), graph.flatten(&arranged(&[part])));
        let mut outer = arranged(&parts);
        if parts_inside {
            outer.sort_by_key(|&counter| if counter == block { reduced[level] } else { counter });
        }

        let whole = std::mem::take(&mut graph.folds[fold]);
        let initial = whole.initial.clone();
        let partials = graph.fold(Fold { counters: reduced[level..].into(), ..whole }, &outer);
        let (buffer, count) = (buffer_count - 1, graph.volume(&outer));
        let (mut stores, mut elements) = (Vec::new(), Nodes::new());
        for value in partials {
            let element = graph.element(value);
            let start = (lowered.scratch_bytes / element.size()) as i64;
            lowered.scratch_bytes += (count * element.size()).next_multiple_of(SCRATCH_ALIGNMENT);
            stores.push(Store { buffer, position: written.shifted(start), value });
            elements.push(graph.add(Node::Load { buffer, position: read.shifted(start), count, guard: None }, element));
        }
        graph.folds[fold] = self.fold(graph, Nodes::from_slice(&[part]), (initial, &elements), Combiner::merge);

        let loops = |free: &[NodeId], reduced: &[NodeId]| -> Vec<Loop> {
            let free = free.iter().map(|&counter| Loop { counter, role: Role::Free });
            free.chain(reduced.iter().map(|&counter| Loop { counter, role: Role::Reduced })).collect()
        };
        nest.loops = loops(&outer, &reduced[level..]);
        let last_stores = std::mem::replace(&mut nest.stores, stores);
        lowered.stages.push(schedule::stage_with_lanes(&[(nest, lanes, cycles)], buffer_count)?);
        (nest.loops, nest.stores) = (loops(&kept, &[part]), last_stores);
        Ok(())
    }
}
