//! A program with its calls inlined, in which each array has a place for its sharding.

use std::rc::Rc;

use pjrt_cpu_ir::{
    BinaryOp, Computation, Constraint, Error, Headroom, Instruction, Literal, Location, Manual, MeshAxes, Module, Op,
    Open, Port, Result, Shape, Sharding,
};
use rustc_hash::FxHashMap;

use crate::mesh::{Axes, Mesh, Spec, without};
use crate::rule::{Kind, Rule};
use crate::rules;

/// The most arrays that a program may have once every call is inlined.
const MAX_ARRAYS: usize = 1 << 22;
/// How deeply regions and calls may nest.
const MAX_NESTING: usize = 256;
/// About the memory that an array takes until the program is written.
const ARRAY_BYTES: usize = 1 << 10;
/// The longest chain of operations on constants that each user computes for itself.
const LONGEST_RECIPE: usize = 16;

/// An array of the graph.
pub type Id = usize;

pub struct Node<'m> {
    pub instruction: &'m Instruction,
    pub location: Location,
    pub operands: Vec<Id>,
    pub results: Vec<Id>,
    /// The regions of a loop, a branch or a manual region.
    pub blocks: Vec<Block<'m>>,
    /// For a manual region: its operands as they enter, and the axes that are manual inside.
    pub boundary: Option<(Vec<Id>, Scope)>,
    pub rule: Rc<Rule>,
    /// Whether the initial values of a reduction may enter any number of times.
    pub repeats_initial: bool,
}

#[derive(Default)]
pub struct Block<'m> {
    pub parameters: Vec<Id>,
    pub nodes: Vec<Node<'m>>,
    pub results: Vec<Id>,
}

/// The manual regions around some code.
#[derive(Clone, Default)]
pub struct Scope {
    /// The axes along which the partitions work on their own.
    pub manual: Axes,
    /// Whether that is every axis, even those that are not listed.
    pub is_all_manual: bool,
}

pub struct Array {
    pub shape: Shape,
    /// An array that has the same sharding, or itself if it holds the slot of all that do.
    leader: Id,
    slot: Slot,
    /// If it follows from constants alone, in how many steps. Then it has no sharding, for each user has its own.
    pub steps_from_constants: Option<usize>,
}

/// What is known of an array's sharding.
#[derive(Clone)]
pub struct Slot {
    pub spec: Spec,
    /// Whether each dimension may be cut further.
    pub is_open: Vec<bool>,
    /// The axes that it must not gain.
    pub barred: Axes,
    is_given: bool,
}

/// Arrays between which shardings propagate.
pub struct Link {
    pub rule: Rc<Rule>,
    pub arrays: Vec<Id>,
    pub kind: LinkKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LinkKind {
    /// It moves or maps elements one by one.
    Plain,
    Broadcast,
    Other,
}

pub struct Graph<'m> {
    pub mesh: Mesh,
    pub arrays: Vec<Array>,
    pub links: Vec<Link>,
    pub entry: Block<'m>,
    /// The results as they leave the program.
    pub outlets: Vec<Id>,
    /// The arrays that are computed where they are used, in the form that is needed there.
    pub recipes: FxHashMap<Id, Rc<Node<'m>>>,
    groups: FxHashMap<usize, Id>,
    scope: Scope,
    headroom: Headroom,
}

impl<'m> Graph<'m> {
    pub fn new(module: &'m Module, partitions: usize) -> Result<Self> {
        if module.entry.depth() > MAX_NESTING {
            return Err(Error::exhausted(format!("regions and calls nest more than {MAX_NESTING} deep")));
        }
        let (arrays, links, entry, outlets, recipes, groups, scope, headroom) = Default::default();
        let mesh = Mesh::new(partitions, &module.meshes);
        let mut graph = Self { mesh, arrays, links, entry, outlets, recipes, groups, scope, headroom };
        let mut ports = |ports: &[Port], shapes: &mut dyn Iterator<Item = &Shape>| {
            ports.iter().zip(shapes).map(|(port, shape)| graph.port(port, shape)).collect::<Result<Vec<_>>>()
        };
        let parameters = ports(&module.parameters, &mut module.entry.parameter_shapes())?;
        graph.outlets = ports(&module.results, &mut module.entry.result_shapes())?;
        graph.entry = graph.block(&module.entry, parameters, None)?;
        // The results have the first say.
        let inner = std::mem::take(&mut graph.links);
        graph.link_all(&graph.entry.results.clone(), &graph.outlets.clone());
        graph.links.extend(inner);
        Ok(graph)
    }

    pub fn leader(&self, mut id: Id) -> Id {
        while self.arrays[id].leader != id {
            id = self.arrays[id].leader;
        }
        id
    }

    pub fn slot(&self, id: Id) -> &Slot {
        &self.arrays[self.leader(id)].slot
    }

    pub fn slot_mut(&mut self, id: Id) -> &mut Slot {
        let leader = self.leader(id);
        &mut self.arrays[leader].slot
    }

    pub fn shape(&self, id: Id) -> &Shape {
        &self.arrays[id].shape
    }

    fn array(&mut self, shape: &Shape) -> Result<Id> {
        let id = self.arrays.len();
        if id == MAX_ARRAYS {
            return Err(Error::exhausted(format!("inlining gives more than {MAX_ARRAYS} instructions")));
        }
        self.headroom.take(ARRAY_BYTES)?;
        let (spec, is_open) = (Spec::replicated(shape.rank()), vec![!self.scope.is_all_manual; shape.rank()]);
        let slot = Slot { spec, is_open, barred: self.scope.manual.clone(), is_given: false };
        self.arrays.push(Array { shape: shape.clone(), leader: id, slot, steps_from_constants: None });
        Ok(id)
    }

    fn arrays_of<'s>(&mut self, shapes: impl IntoIterator<Item = &'s Shape>) -> Result<Vec<Id>> {
        shapes.into_iter().map(|shape| self.array(shape)).collect()
    }

    /// New arrays that always have the shardings of these.
    fn twins(&mut self, ids: &[Id]) -> Result<Vec<Id>> {
        let twin = |&id: &Id| {
            let twin = self.array(&self.shape(id).clone())?;
            self.arrays[twin].leader = id;
            Ok(twin)
        };
        ids.iter().map(twin).collect()
    }

    fn port(&mut self, port: &Port, shape: &Shape) -> Result<Id> {
        let id = self.array(shape)?;
        if let Some(sharding) = port.sharding.as_ref().filter(|_| self.mesh.partitions > 1) {
            self.give(id, sharding, &port.open)?;
        }
        Ok(id)
    }

    fn give(&mut self, id: Id, sharding: &Sharding, open: &Open) -> Result<()> {
        let spec = self.mesh.spec(sharding, &self.arrays[id].shape)?;
        let replicated = self.mesh.axes(&open.replicated)?;
        let manual = &self.scope.manual;
        let dims = spec.dims.iter().map(|axes| without(axes, manual)).collect();
        let spec = Spec { dims, unreduced: without(&spec.unreduced, manual) };
        if self.scope.is_all_manual || !self.mesh.are_independent(spec.axes().chain(manual.iter().copied())) {
            return Ok(());
        }
        let barred = manual.iter().copied().chain(without(&replicated, manual)).collect();
        let is_open = (0..spec.dims.len()).map(|dim| open.dims.contains(&dim)).collect();
        *self.slot_mut(id) = Slot { spec, is_open, barred, is_given: true };
        Ok(())
    }

    fn link_all(&mut self, from: &[Id], to: &[Id]) {
        for (&from, &to) in from.iter().zip(to) {
            let rule = Rule::elementwise(&[self.shape(from); 2]);
            self.link(Rc::new(rule), vec![from, to], LinkKind::Plain);
        }
    }

    fn link(&mut self, rule: Rc<Rule>, arrays: Vec<Id>, kind: LinkKind) {
        if !rule.factors.is_empty() && !self.scope.is_all_manual && self.mesh.partitions > 1 {
            self.links.push(Link { rule, arrays, kind });
        }
    }

    fn block(&mut self, region: &'m Computation, parameters: Vec<Id>, call: Option<&str>) -> Result<Block<'m>> {
        let mut nodes = Vec::new();
        let results = self.inline(region, &parameters, call, &mut nodes)?;
        Ok(Block { parameters, nodes, results })
    }

    /// Adds a region's instructions to the nodes, and returns its results. `call` names the call that it is part of.
    fn inline(
        &mut self,
        region: &'m Computation,
        arguments: &[Id],
        call: Option<&str>,
        nodes: &mut Vec<Node<'m>>,
    ) -> Result<Vec<Id>> {
        let mut known: Vec<Vec<Id>> = Vec::with_capacity(region.instructions().len());
        let ids = |known: &[Vec<Id>], values: &[pjrt_cpu_ir::Value]| -> Vec<Id> {
            values.iter().map(|value| known[value.instruction()][value.result()]).collect()
        };
        for instruction in region.instructions() {
            let (operands, location) = (ids(&known, &instruction.operands), instruction.location.within(call));
            known.push(match instruction.op {
                Op::Parameter(index) => vec![arguments[index]],
                Op::Call | Op::Fusion(_) => {
                    // Even an empty function counts towards the limit.
                    self.array(&Shape::token())?;
                    self.inline(&instruction.regions[0], &operands, location.scope().or(call), nodes)?
                }
                Op::ShardingGroup(number) => {
                    self.join_group(number, operands[0]);
                    operands
                }
                _ => {
                    let node = self.node(instruction, operands, location, call)?;
                    let results = node.results.clone();
                    if matches!(instruction.op, Op::Broadcast(_)) || self.follows_from_constants(&node) {
                        self.recipes.insert(results[0], Rc::new(node));
                    } else {
                        nodes.push(node);
                    }
                    results
                }
            });
        }
        Ok(ids(&known, region.results()))
    }

    fn follows_from_constants(&self, node: &Node) -> bool {
        node.results.first().is_some_and(|&id| self.arrays[id].steps_from_constants.is_some())
    }

    fn node(
        &mut self,
        instruction: &'m Instruction,
        operands: Vec<Id>,
        location: Location,
        call: Option<&str>,
    ) -> Result<Node<'m>> {
        let results = self.arrays_of(&instruction.shapes)?;
        let repeats_initial = self.repeats_initial(instruction, &operands);
        let shapes: Vec<&Shape> = operands.iter().chain(&results).map(|&id| self.shape(id)).collect();
        // Outside a manual region, a collective may join partitions that hold different shards.
        let is_stray = matches!(instruction.op, Op::Collective(_)) && self.scope.manual.is_empty();
        let rule = if is_stray { Rule::new(&shapes) } else { rules::rule(instruction, &shapes, repeats_initial) };
        let (rule, blocks) = (Rc::new(rule), Vec::new());
        let mut node = Node { instruction, location, operands, results, blocks, boundary: None, rule, repeats_initial };
        let (operands, results, regions) = (&node.operands, &node.results, &instruction.regions);
        match &instruction.op {
            Op::While => {
                self.link_all(operands, results);
                for region in regions {
                    let parameters = self.twins(results)?;
                    node.blocks.push(self.block(region, parameters, call)?);
                }
                self.link_all(&node.blocks[1].results, results);
            }
            Op::Case => {
                let passed = self.arrays_of(regions[0].parameter_shapes())?;
                self.link_all(&operands[1..], &passed);
                for region in regions {
                    let parameters = self.twins(&passed)?;
                    let block = self.block(region, parameters, call)?;
                    self.link_all(&block.results, results);
                    node.blocks.push(block);
                }
            }
            Op::Manual(manual) => {
                self.manual(&mut node, manual, call).map_err(|error| error.context(instruction.describe()))?;
            }
            Op::Barrier => self.link_all(operands, results),
            Op::Constraint(constraint) => self.constrain(operands[0], results[0], constraint),
            op => {
                let steps = |id: &Id| self.arrays[*id].steps_from_constants.filter(|&steps| steps < LONGEST_RECIPE);
                if can_be_repeated(instruction) {
                    let steps = operands.iter().try_fold(0, |most, id| Some(most.max(steps(id)? + 1)));
                    self.arrays[results[0]].steps_from_constants = steps;
                }
                let kind = match op {
                    Op::Broadcast(_) => LinkKind::Broadcast,
                    Op::Reshape | Op::Transpose(_) | Op::Bitcast => LinkKind::Plain,
                    _ if op.is_elementwise() => LinkKind::Plain,
                    _ => LinkKind::Other,
                };
                self.link(node.rule.clone(), [&operands[..], results].concat(), kind);
            }
        }
        Ok(node)
    }

    /// Whether a reduction's region makes its initial values of two copies of them.
    fn repeats_initial(&self, instruction: &Instruction, operands: &[Id]) -> bool {
        let (Op::Reduce(_) | Op::ReduceWindow(_), [region]) = (&instruction.op, &instruction.regions[..]) else {
            return false;
        };
        let literal = |id: &Id| match &self.recipes.get(id)?.instruction.op {
            Op::Constant(literal) => Some(literal.clone()),
            _ => None,
        };
        let initial: Option<Vec<Literal>> = operands[operands.len() / 2..].iter().map(literal).collect();
        // A loop might never end.
        initial.filter(|_| region.depth() == 0).is_some_and(|initial| {
            pjrt_cpu_eval::evaluate(region, &[&initial[..], &initial].concat()).is_ok_and(|twice| twice == initial)
        })
    }

    fn constrain(&mut self, operand: Id, result: Id, constraint: &Constraint) {
        // One for another number of partitions says nothing about these.
        _ = self.give(result, &constraint.sharding, &constraint.open);
        let slot = self.slot(result);
        let is_final = slot.is_given && !slot.is_open.contains(&true);
        if is_final && !self.slot(operand).is_given && self.arrays[operand].steps_from_constants.is_none() {
            *self.slot_mut(operand) = slot.clone();
        }
        self.link_all(&[operand], &[result]);
    }

    fn join_group(&mut self, number: usize, id: Id) {
        self.arrays[id].steps_from_constants = None;
        let first = *self.groups.entry(number).or_insert(id);
        let (a, b) = (self.leader(first), self.leader(id));
        if self.shape(a).dims != self.shape(b).dims || self.slot(a).barred != self.slot(b).barred {
            return;
        }
        match (self.slot(a).is_given, self.slot(b).is_given) {
            (true, true) => self.link_all(&[a], &[b]),
            (false, true) => self.arrays[a].leader = b,
            (_, false) => self.arrays[b].leader = a,
        }
    }

    fn manual(&mut self, node: &mut Node<'m>, manual: &Manual, call: Option<&str>) -> Result<()> {
        let body = &node.instruction.regions[0];
        let (added, mut inside) = (self.mesh.axes(&manual.axes)?, self.scope.clone());
        inside.manual.extend(without(&added, &self.scope.manual));
        inside.is_all_manual |= manual.axes == MeshAxes::Replicated
            || !self.mesh.are_independent(inside.manual.iter().copied())
            || self.mesh.count(&inside.manual) == self.mesh.partitions;
        if inside.is_all_manual {
            inside.manual.clear();
        }
        let shapes: Vec<Shape> = node.operands.iter().map(|&id| self.shape(id).clone()).collect();
        let inlets = self.arrays_of(&shapes)?;
        self.link_all(&node.operands, &inlets);
        let outside = std::mem::replace(&mut self.scope, inside.clone());
        let parameters = self.arrays_of(body.parameter_shapes())?;
        parameters.iter().for_each(|&id| self.slot_mut(id).is_given = true);
        let block = self.block(body, parameters, call)?;
        let outer = inlets.iter().zip(&manual.operands).chain(node.results.iter().zip(&manual.results));
        for ((&outer, sharding), &inner) in outer.zip(block.parameters.iter().chain(&block.results)) {
            self.cross_boundary(outer, inner, sharding, &outside)?;
        }
        self.scope = outside;
        node.blocks.push(block);
        node.boundary = Some((inlets, inside));
        Ok(())
    }

    /// Outside, each dimension is cut along the manual axes first, and then as it is inside.
    fn cross_boundary(&mut self, outer: Id, inner: Id, sharding: &Sharding, outside: &Scope) -> Result<()> {
        let spec = self.mesh.spec(sharding, &self.arrays[outer].shape)?;
        let is_valid = self.mesh.are_independent(spec.axes().chain(outside.manual.iter().copied()))
            && (self.scope.is_all_manual || spec.axes().all(|axis| self.scope.manual.contains(&axis)));
        pjrt_cpu_ir::ensure!(is_valid, "an array is cut along an axis that does not become manual here");
        let mut rule = Rule::new(&[self.shape(outer), self.shape(inner)]);
        for (dim, (axes, &size)) in spec.dims.iter().zip(&self.shape(inner).dims).enumerate() {
            if !axes.is_empty() {
                rule.add(self.mesh.count(axes), Kind::Whole, [(0, dim)]);
            }
            rule.add(size, Kind::Parallel, [(0, dim), (1, dim)]);
        }
        self.link(Rc::new(rule), vec![outer, inner], LinkKind::Plain);
        let barred = without(&self.scope.manual, &spec.axes().collect::<Axes>());
        let is_open = vec![!self.scope.is_all_manual; spec.dims.len()];
        *self.slot_mut(outer) = Slot { spec, is_open, barred, is_given: true };
        Ok(())
    }
}

/// Whether each user may compute an operation for itself. A function would not give all the same bits, for one use may be
/// folded and another not.
fn can_be_repeated(instruction: &Instruction) -> bool {
    use BinaryOp::{Add, Divide, Maximum, Minimum, Multiply, Subtract};
    match instruction.op {
        Op::Constant(_) | Op::Iota(_) | Op::Broadcast(_) | Op::Compare { .. } | Op::Select | Op::Convert => true,
        Op::Binary(Add | Subtract | Multiply | Divide | Maximum | Minimum) => !instruction.shape().element.is_complex(),
        Op::Unary(_) | Op::Binary(_) => !instruction.shape().element.real().is_float(),
        _ => false,
    }
}
