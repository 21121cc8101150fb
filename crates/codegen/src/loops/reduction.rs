//! Lowers elementwise results and long reductions that share one nest.
//!
//! A long reduction is cut into [blocks](super::blocks). A stage may leave partial results for the next to reduce.

use pjrt_cpu_ir::{Computation, Instruction, Op, Result, Shape, Value};

use super::blocks::Blocks;
use super::cost::choose_lanes;
use super::nest::{Loop, Nest, Role};
use super::{buffer_count, pack, reserve, schedule};
use crate::graph::{Affine, Combiner, Fold, Graph, Index, Node, NodeId, Nodes, Store, Tracer};
use crate::{InPlace, Lowered};
use pjrt_cpu_fusion::is_long_reduction;
use pjrt_cpu_target::Target;

/// The long reductions of a region, which run as one fold with all their accumulators in a row.
struct Reductions<'a> {
    members: Vec<(usize, &'a Instruction, Combiner)>,
}

pub(super) fn lower(region: &Computation, target: Target) -> Result<Lowered> {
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
        let (lanes, cycles) = choose_lanes(&nest, target);
        if let Some(lanes) = lanes.filter(|_| lowered.stages.is_empty()) {
            if has_ragged_rows(&nest, lanes) {
                lowered.in_place.fill(InPlace::May(Vec::new()));
            }
            pack::strided_operands(&mut nest, lanes, buffer_count(region), &mut lowered, target)?;
        }
        if let Some(fold) = fold {
            nest.loops = schedule::ordered_loops(&nest, lanes);
            nest.graph.folds[fold].counters = nest.counters(true).into();
            let blocks = Blocks::cut(&mut nest, fold, (lanes, cycles), reductions.round(), target);
            reductions.nest_folds(&mut nest, fold, &blocks);
            if blocks.has_partial_results() {
                let rest = reductions.reduce_parts(&mut nest, fold, &blocks, lanes, (region, &mut lowered));
                lowered.stages.push(schedule::stage_with_lanes(
                    &[(&nest, lanes, cycles)],
                    buffer_count(region),
                    target,
                )?);
                (nest.loops, nest.stores) = rest;
                continue;
            }
        }
        lowered.stages.push(schedule::stage_with_lanes(&[(&nest, lanes, cycles)], buffer_count(region), target)?);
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

impl Reductions<'_> {
    fn round(&self) -> bool {
        self.members.iter().any(|(_, instruction, combiner)| combiner.rounds(instruction))
    }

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

    /// Turns a fold into one over the outermost of the nested blocks, which merges the totals of those inside.
    fn nest_folds(&self, nest: &mut Nest, fold: usize, blocks: &Blocks) {
        let (kept, graph) = (nest.counters(false), &mut nest.graph);
        graph.folds[fold].counters = blocks.folds[0].clone();
        for counters in &blocks.folds[1..] {
            let inner = std::mem::take(&mut graph.folds[fold]);
            let initial = inner.initial.clone();
            let totals = graph.fold(inner, &[&kept[..], counters].concat());
            graph.folds[fold] = self.fold(graph, counters.clone(), (initial, &totals), Combiner::merge);
        }
    }

    /// Makes the nest write a partial result for each part into the scratch. Returns the loops and the stores of the nest
    /// that reduces those.
    fn reduce_parts(
        &self,
        nest: &mut Nest,
        fold: usize,
        Blocks { parts, in_place, .. }: &Blocks,
        lanes: Option<NodeId>,
        (region, lowered): (&Computation, &mut Lowered),
    ) -> (Vec<Loop>, Vec<Store>) {
        let (kept, reduced) = (nest.counters(false), nest.counters(true));
        let graph = &mut nest.graph;
        let part = graph.counter(graph.volume(parts));
        // The partial results keep the lanes' direction contiguous.
        let parts_inside = lanes.is_some_and(|lanes| reduced.contains(&lanes));
        let arranged = |parts: &[NodeId]| if parts_inside { [&kept, parts].concat() } else { [parts, &kept].concat() };
        let (written, read) = (graph.flatten(&arranged(parts)), graph.flatten(&arranged(&[part])));
        let (buffer, count) = (buffer_count(region) - 1, graph.volume(&arranged(parts)));
        let around = [&kept[..], parts, in_place].concat();

        let whole = std::mem::take(&mut graph.folds[fold]);
        let initial = whole.initial.clone();
        let mut partials = graph.fold(whole, &around);
        let starts: Vec<i64> =
            partials.iter().map(|&value| reserve(&mut lowered.scratch_bytes, count, graph.element(value))).collect();
        let loads = |graph: &mut Graph, position: &Affine, counters: &[NodeId]| -> Nodes {
            let load = |(&start, &like): (&i64, &NodeId)| {
                let load = Node::Load { buffer, position: position.shifted(start), count, guard: None };
                graph.fresh(load, graph.element(like), counters)
            };
            starts.iter().zip(&initial).map(load).collect()
        };
        if !in_place.is_empty() {
            let (earlier, is_first) = (loads(graph, &written, &around), graph.at_start(in_place));
            let merged = self.each(&earlier, &partials, |combiner, a, b| combiner.merge(graph, a, b));
            partials = partials.iter().zip(merged).map(|(&own, merged)| graph.guarded(is_first, own, merged)).collect();
        }
        let store = |(&start, value): (&i64, NodeId)| Store { buffer, position: written.shifted(start), value };
        let stores = starts.iter().zip(partials).map(store).collect();
        let elements = loads(graph, &read, &[]);
        graph.folds[fold] = self.fold(graph, Nodes::from_slice(&[part]), (initial, &elements), Combiner::merge);

        let loops = |groups: &[(&[NodeId], Role)]| -> Vec<Loop> {
            groups.iter().flat_map(|&(own, role)| own.iter().map(move |&counter| Loop { counter, role })).collect()
        };
        // The blocks are made in the order of the input, where a loop of blocks stands for the loop that was cut.
        let axis_of = |mut counter: NodeId| {
            while let Some((&cut, _)) = graph.extents.iter().find(|own| own.1.block.is_some_and(|own| own.0 == counter))
            {
                counter = cut;
            }
            counter
        };
        let inner: Vec<_> = reduced.iter().copied().filter(|counter| !around.contains(counter)).collect();
        nest.loops = if let Some(&first) = in_place.first() {
            let is_outside = |&&counter: &&NodeId| Some(counter) != lanes && counter < axis_of(first);
            let (outside, inside): (Vec<NodeId>, Vec<NodeId>) = kept.iter().partition(is_outside);
            let free = [&outside[..], parts].concat();
            loops(&[
                (&free, Role::Free),
                (in_place, Role::Ordered),
                (&inside, Role::FreeInside),
                (&inner, Role::Reduced),
            ])
        } else {
            let mut free = arranged(parts);
            if parts_inside {
                free.sort_by_key(|&counter| axis_of(counter));
            }
            loops(&[(&free, Role::Free), (&inner, Role::Reduced)])
        };
        (loops(&[(&kept, Role::Free), (&[part], Role::Reduced)]), std::mem::replace(&mut nest.stores, stores))
    }
}
