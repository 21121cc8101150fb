//! Writes the program of one partition.
//!
//! An operation's factors are cut as [`Choice`] finds best, its operands are resharded to match, and it runs on the
//! shards. A dimension that its tiles do not divide is padded at its end, with anything: whoever sums it masks that.

mod calls;
mod control;
mod halo;
mod indexing;
mod movement;
mod reduction;
mod reshard;

use pjrt_cpu_ir::{
    BinaryOp, Builder, Computation, ElementType, Literal, Location, Module, Op, Port, Result, Scalar, Shape, Sharding,
    UnaryOp, Value, Values,
};
use rustc_hash::{FxHashMap, FxHashSet};

pub use self::calls::observes_shardings;
use crate::choose::Choice;
use crate::graph::{Block, Graph, Id, Node, Scope};
use crate::mesh::{Axes, Axis, Spec};
use crate::rule::Kind;
use crate::{Client, Grid, Partitioned};

/// A partition's part of an array.
#[derive(Clone)]
struct Shard {
    value: Value,
    /// That of the whole array.
    shape: Shape,
    spec: Spec,
}

/// A region that is being written.
#[derive(Default)]
struct Frame {
    builder: Builder,
    /// The forms in which each array has been needed, after the one in which it was computed.
    shards: FxHashMap<Id, Vec<Shard>>,
    /// The partition's own entry of each table.
    entries: FxHashMap<Vec<i64>, Value>,
    location: Location,
}

struct Writer<'m> {
    graph: Graph<'m>,
    grid: Grid,
    client: Client<'m>,
    scope: Scope,
    frame: Frame,
}

/// An operation whose operands are spread as it needs them.
struct Local<'n> {
    node: &'n Node<'n>,
    operands: Vec<Shard>,
    /// How the results come out.
    results: Vec<Spec>,
    /// The axes along which they have yet to be combined.
    reduced: Axes,
}

impl Local<'_> {
    fn values(&self) -> Values {
        self.operands.iter().map(|shard| shard.value).collect()
    }

    fn result(&self, number: usize, value: Value) -> Shard {
        Shard { value, shape: self.node.instruction.shapes[number].clone(), spec: self.results[number].clone() }
    }
}

pub fn write<'m>(mut graph: Graph<'m>, module: &Module, grid: Grid, client: Client<'m>) -> Result<Partitioned> {
    let (entry, outlets) = (std::mem::take(&mut graph.entry), std::mem::take(&mut graph.outlets));
    let mut writer = Writer { graph, grid, client, scope: Scope::default(), frame: Frame::default() };
    let mut settle = |ids: &[Id], ports: &[Port]| -> Result<(Vec<Spec>, Vec<Sharding>)> {
        ids.iter().zip(ports).map(|(&id, port)| writer.settle(id, port)).collect()
    };
    let (parameter_specs, parameters) = settle(&entry.parameters, &module.parameters)?;
    let (result_specs, results) = settle(&outlets, &module.results)?;
    let computation = writer.region(&entry, &parameter_specs, &result_specs, |writer, shard| {
        let zero = writer.zero(shard.shape.element);
        writer.fill_padding(&shard, |_| true, zero)
    })?;
    Ok(Partitioned { computation, parameters, results })
}

impl<'m> Writer<'m> {
    /// The sharding of a parameter or a result: what is given, and as much more as a client can name.
    fn settle(&mut self, id: Id, port: &Port) -> Result<(Spec, Sharding)> {
        let (shape, mut spec) = (self.graph.shape(id).clone(), self.graph.slot(id).spec.clone());
        let given = port.sharding.clone().filter(|_| self.grid.partitions > 1).unwrap_or_default();
        let (least, mesh) = (self.graph.mesh.spec(&given, &shape)?, &self.graph.mesh);
        for ((axes, least), &size) in spec.dims.iter_mut().zip(&least.dims).zip(&shape.dims) {
            axes.truncate(mesh.nameable(size, axes).max(least.len()));
        }
        let sharding = if spec == least { given } else { mesh.sharding(&spec) };
        Ok((spec, sharding))
    }

    /// A block as a region of its own. `finish` has the last word on each result.
    fn region(
        &mut self,
        block: &Block<'m>,
        parameters: &[Spec],
        results: &[Spec],
        finish: fn(&mut Self, Shard) -> Value,
    ) -> Result<Computation> {
        let outer = std::mem::take(&mut self.frame);
        for (&id, spec) in block.parameters.iter().zip(parameters) {
            let shape = self.graph.shape(id).clone();
            let value = self.frame.builder.parameter(self.graph.mesh.shard_shape(&shape, spec));
            self.define(id, Shard { value, shape, spec: spec.clone() });
        }
        self.nodes(block)?;
        let mut values = Values::new();
        for (&id, spec) in block.results.iter().zip(results) {
            let shard = self.get(id, spec);
            values.push(finish(self, shard));
        }
        std::mem::replace(&mut self.frame, outer).builder.finish(&values)
    }

    fn nodes(&mut self, block: &Block<'m>) -> Result<()> {
        for node in self.live(block) {
            self.locate(node.location.clone());
            let shards = self.node(node).map_err(|error| error.context(node.instruction.describe()))?;
            for (&id, shard) in node.results.iter().zip(shards) {
                let shard = self.reshard(shard, &self.graph.slot(id).spec.clone());
                self.define(id, shard);
            }
        }
        Ok(())
    }

    /// The nodes that lead to a result or have an effect. Later passes keep every collective that is written.
    fn live<'b>(&self, block: &'b Block<'m>) -> Vec<&'b Node<'m>> {
        let (mut needed, mut pending, mut live) = (FxHashSet::default(), block.results.clone(), Vec::new());
        for node in block.nodes.iter().rev() {
            while let Some(id) = pending.pop() {
                if needed.insert(id) {
                    pending.extend(self.graph.recipes.get(&id).iter().flat_map(|recipe| &recipe.operands));
                }
            }
            if node.instruction.has_side_effect() || node.results.iter().any(|id| needed.contains(id)) {
                pending.extend(&node.operands);
                live.push(node);
            }
        }
        live.reverse();
        live
    }

    fn locate(&mut self, location: Location) -> Location {
        self.frame.builder.set_location(location.clone());
        std::mem::replace(&mut self.frame.location, location)
    }

    fn define(&mut self, id: Id, shard: Shard) {
        self.frame.shards.entry(id).or_default().push(shard);
    }

    /// How an array is spread where it is computed.
    fn spec_of(&self, id: Id) -> &Spec {
        let computed = self.frame.shards.get(&id).filter(|_| !self.graph.recipes.contains_key(&id));
        computed.map_or(&self.graph.slot(id).spec, |forms| &forms[0].spec)
    }

    /// An array, spread in this way.
    fn get(&mut self, id: Id, spec: &Spec) -> Shard {
        let forms = self.frame.shards.get(&id).map_or(&[][..], Vec::as_slice);
        if let Some(known) = forms.iter().find(|form| form.spec == *spec) {
            return known.clone();
        }
        let shard = match self.graph.recipes.get(&id).cloned() {
            Some(recipe) => self.follow_recipe(&recipe, spec),
            None => forms.iter().find(|form| self.only_slices(form, spec)).unwrap_or(&forms[0]).clone(),
        };
        let shard = self.reshard(shard, spec);
        self.define(id, shard.clone());
        shard
    }

    /// Computes a constant, an iota, a broadcast or a function of constants, as nearly in this form as it can.
    fn follow_recipe(&mut self, node: &Node, spec: &Spec) -> Shard {
        let outer = self.locate(node.location.clone());
        let (shape, op) = (node.instruction.shape().clone(), &node.instruction.op);
        let (local, mut spec) = (self.graph.mesh.shard_shape(&shape, spec), spec.clone());
        let unreduced = std::mem::take(&mut spec.unreduced);
        let value = match op {
            Op::Constant(literal) if local == shape || !literal.is_splat() || shape.count() == 0 => {
                spec = Spec::replicated(shape.rank());
                self.frame.builder.constant(literal.clone())
            }
            Op::Constant(literal) => {
                let one = Literal::from_bits_fn(Shape::scalar(shape.element), |_| literal.bits(0));
                let one = self.frame.builder.constant(one);
                self.frame.builder.broadcast(one, &local.dims, &[])
            }
            &Op::Iota(dim) if !spec.dims[dim].is_empty() => {
                let size = local.dims[dim];
                let first = self.own(&spec.dims[dim], |tile| (tile * size) as i64);
                let builder = &mut self.frame.builder;
                let places = builder.iota(Shape::new(ElementType::S64, &[size]), 0);
                let first = builder.broadcast(first, &[size], &[]);
                let places = builder.add(places, first);
                let places = builder.convert(places, shape.element);
                builder.broadcast(places, &local.dims, &[dim])
            }
            Op::Broadcast(axes) => {
                let sizes = axes.iter().zip(&self.graph.shape(node.operands[0]).dims);
                let kept = |(&dim, &size): (&usize, &usize)| {
                    if size == shape.dims[dim] { spec.dims[dim].clone() } else { Axes::new() }
                };
                let operand = Spec { dims: sizes.map(kept).collect(), unreduced: unreduced.clone() };
                let operand = self.get(node.operands[0], &operand).value;
                spec.unreduced = unreduced;
                self.frame.builder.push(op.clone(), &[operand], local)
            }
            _ => {
                let operands: Values = node.operands.iter().map(|&id| self.get(id, &spec).value).collect();
                self.frame.builder.push(op.clone(), &operands, local)
            }
        };
        self.locate(outer);
        Shard { value, shape, spec }
    }

    fn node(&mut self, node: &Node<'m>) -> Result<Vec<Shard>> {
        let local = match &node.instruction.op {
            _ if !node.instruction.has_side_effect()
                && node.instruction.shapes.iter().all(|shape| shape.count() == 0) =>
            {
                let empty = |shape: &Shape| Shard {
                    value: self.zeros(shape),
                    shape: shape.clone(),
                    spec: Spec::replicated(shape.rank()),
                };
                return Ok(node.instruction.shapes.iter().map(empty).collect());
            }
            Op::While => return self.while_loop(node),
            Op::Case => return self.case(node),
            Op::Manual(manual) => return self.manual(node, manual),
            Op::Barrier => return Ok(self.barrier(node)),
            Op::Constraint(_) => {
                return Ok(vec![self.get(node.operands[0], &self.graph.slot(node.results[0]).spec.clone())]);
            }
            Op::CustomCall(call) if let Some(shards) = self.special_call(node, call)? => return Ok(shards),
            _ => self.localize(node),
        };
        let is_cut = !local.reduced.is_empty() || local.results.iter().any(|spec| spec.cutting().next().is_some());
        Ok(match &node.instruction.op {
            Op::CustomCall(call) if call.has_side_effect || call.is_python_callback() => {
                self.call_once(&local, call.partition)?
            }
            Op::Rng(_) => self.call_once(&local, 0)?,
            op if !is_cut => self.as_it_is(&local, op.clone(), &local.values()),
            Op::Slice(dims) => self.slice(&local, dims),
            Op::Pad(dims) => self.pad(&local, dims),
            Op::Reverse(dims) => self.reverse(&local, dims),
            &Op::Concatenate(dim) if !local.results[0].dims[dim].is_empty() => self.concatenate(&local, dim),
            Op::DynamicSlice => self.dynamic_slice(&local),
            Op::DynamicUpdateSlice => self.dynamic_update_slice(&local),
            Op::Gather(numbers) => self.gather(&local, numbers),
            Op::Scatter(numbers) => self.scatter(&local, numbers),
            Op::Reduce(dims) if !local.reduced.is_empty() => self.reduce(&local, dims),
            Op::ReduceWindow(window) => self.reduce_window(&local, window),
            Op::Dot(_) if !local.reduced.is_empty() => self.dot(&local),
            Op::Convolution(numbers) => self.convolution(&local, numbers),
            op => self.as_it_is(&local, op.clone(), &local.values()),
        })
    }

    /// Chooses how to cut an operation, and brings its operands into that form.
    fn localize<'n>(&mut self, node: &'n Node<'n>) -> Local<'n> {
        let (carried, carriers) = self.carried_terms(node);
        let operands = node.operands.iter().map(|&id| (self.graph.shape(id), self.spec_of(id)));
        let results = node.results.iter().map(|&id| (self.graph.shape(id), &self.graph.slot(id).spec));
        let (rule, count) = (&*node.rule, node.operands.len());
        let choice = Choice {
            mesh: &self.graph.mesh,
            rule,
            arrays: operands.chain(results).collect(),
            operand_count: count,
            taken: self.scope.manual.iter().chain(&carried).copied().collect(),
            is_product: matches!(node.instruction.op, Op::Dot(_) | Op::Convolution(_)),
        };
        let cuts = choice.best();
        let mut operands = Vec::with_capacity(count);
        for (place, &id) in node.operands.iter().enumerate() {
            let spec = rule.spec(place, &cuts).with_unreduced(if carriers.contains(&place) { &carried } else { &[] });
            let needs_whole = |(factors, axes): (&pjrt_cpu_ir::Dims, &Axes)| {
                !axes.is_empty() && factors.iter().all(|&factor| rule.factors[factor].kind == Kind::Whole)
            };
            if let Some(dim) = rule.arrays[place].iter().zip(&self.spec_of(id).dims).position(needs_whole) {
                let reason = format!("{} needs all of dimension {dim} of operand {place}", node.instruction.op.name());
                self.locate(Location::new(format!("{} [{reason}]", node.location.as_str().unwrap_or_default())));
            }
            operands.push(self.get(id, &spec));
            self.locate(node.location.clone());
        }
        let results = (count..rule.arrays.len()).map(|place| rule.spec(place, &cuts).with_unreduced(&carried));
        Local { node, operands, results: results.collect(), reduced: rule.reduced(&cuts) }
    }

    /// The axes along which a linear operation works term by term, and the operands that are terms.
    fn carried_terms(&self, node: &Node) -> (Axes, std::ops::Range<usize>) {
        let wanted = node.results.first().map_or(&[][..], |&id| &self.graph.slot(id).spec.unreduced);
        let terms = |place: usize| &self.spec_of(node.operands[place]).unreduced;
        let is_float = |id: &Id| self.graph.shape(*id).element.real().is_float();
        let carriers = match &node.instruction.op {
            _ if wanted.is_empty() => 0..0,
            Op::Binary(BinaryOp::Add | BinaryOp::Subtract) | Op::Concatenate(_) | Op::Pad(_) => 0..node.operands.len(),
            Op::Unary(UnaryOp::Negate | UnaryOp::Real | UnaryOp::Imag) => 0..1,
            Op::Reshape | Op::Transpose(_) | Op::Slice(_) | Op::Reverse(_) => 0..1,
            Op::Convert | Op::Binary(BinaryOp::Divide) if node.operands.iter().chain(&node.results).all(is_float) => {
                0..1
            }
            Op::Reduce(_) if node.instruction.regions[0].plain_combiner() == Some(BinaryOp::Add) => 0..2,
            Op::Binary(BinaryOp::Multiply) | Op::Dot(_) | Op::Convolution(_) if terms(0).is_empty() => 1..2,
            Op::Binary(BinaryOp::Multiply) | Op::Dot(_) | Op::Convolution(_) => 0..1,
            Op::Select => 1..3,
            Op::DynamicUpdateSlice => 0..2,
            _ => 0..0,
        };
        let is_carried = |axis: &Axis| carriers.clone().any(|place| terms(place).contains(axis));
        (wanted.iter().copied().filter(is_carried).collect(), carriers)
    }

    fn shard_shapes(&self, local: &Local) -> pjrt_cpu_ir::Shapes {
        let shapes = local.node.instruction.shapes.iter().zip(&local.results);
        shapes.map(|(shape, spec)| self.graph.mesh.shard_shape(shape, spec)).collect()
    }

    /// An operation with the node's regions, whose results are the partition's shards.
    fn as_it_is(&mut self, local: &Local, op: Op, operands: &[Value]) -> Vec<Shard> {
        let (regions, shapes) = (local.node.instruction.regions.clone(), self.shard_shapes(local));
        let values = self.frame.builder.push_many(op, operands, regions, shapes);
        values.into_iter().enumerate().map(|(number, value)| local.result(number, value)).collect()
    }

    fn zero(&mut self, element: ElementType) -> Value {
        match element {
            ElementType::Token => self.frame.builder.push(Op::AfterAll, &[], Shape::token()),
            _ => self.frame.builder.constant(Literal::from_bits_fn(Shape::scalar(element), |_| 0)),
        }
    }

    fn zeros(&mut self, shape: &Shape) -> Value {
        let zero = self.zero(shape.element);
        self.frame.builder.broadcast(zero, &shape.dims, &[])
    }

    /// An `s64` that depends on the partition's index along some axes.
    fn own(&mut self, axes: &[Axis], number: impl Fn(usize) -> i64) -> Value {
        let mesh = &self.graph.mesh;
        self.own_entry((0..mesh.partitions).map(|partition| number(mesh.index(axes, partition))).collect())
    }

    /// The partition's entry of a table, so that no arithmetic on indices is left for the run.
    fn own_entry(&mut self, table: Vec<i64>) -> Value {
        let Frame { builder, entries, .. } = &mut self.frame;
        if table.iter().all(|&entry| entry == table[0]) {
            return builder.constant(Literal::scalar(ElementType::S64, table[0]));
        }
        *entries.entry(table).or_insert_with_key(|table| {
            let shape = Shape::new(ElementType::S64, &[table.len()]);
            let all = builder.constant(Literal::from_fn(shape, |at| Scalar::Int(table[at].into())));
            let partition = builder.push(Op::PartitionId, &[], Shape::scalar(ElementType::U32));
            let own = builder.dynamic_slice(all, &[partition], &[1]);
            builder.reshape(own, &[])
        })
    }

    /// The first value on the partitions that come first along some axes, and a scalar on the others.
    fn on_first(&mut self, axes: &[Axis], value: Value, otherwise: Value) -> Value {
        let is_first = self.own(axes, |index| (index == 0).into());
        let builder = &mut self.frame.builder;
        let dims = builder.shape(value).dims.clone();
        let is_first = builder.convert(is_first, ElementType::Pred);
        let [is_first, otherwise] = [is_first, otherwise].map(|scalar| builder.broadcast(scalar, &dims, &[]));
        builder.select(is_first, value, otherwise)
    }
}
