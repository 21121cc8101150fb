//! Turns a graph into statements of the kernel IR.

use pjrt_cpu_ir::{BinaryOp, Error, Op, Result};
use pjrt_cpu_kernel_ir::{self as kir, Binary, Builder, Comparison, IndexBinary, Type};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::{Fold, Graph, Guard, Interior, Lanes, Node, NodeId, Storage, Store, Tracer};
use crate::arithmetic;
use crate::number::{Number, Variable, lane_type};

type Numbers = SmallVec<[Number; 2]>;

/// A loop that is being written.
pub(crate) struct OpenLoop {
    counter: NodeId,
    pub index: kir::Index,
    range: (kir::Index, kir::Index),
    /// How many nodes had been emitted outside it.
    outer_nodes: usize,
}

pub(crate) struct Emitter<'a> {
    pub b: &'a mut Builder,
    pub graph: &'a Graph,
    pub buffers: Vec<Storage>,
    /// The counter whose loop is spread over the lanes.
    pub(super) lanes: Option<NodeId>,
    /// The values of the counters whose loops are open.
    pub(super) counters: FxHashMap<NodeId, kir::Index>,
    numbers: FxHashMap<NodeId, Numbers>,
    /// The keys of `numbers` in the order of their arrival, so that closing a loop can forget its own.
    emitted: Vec<NodeId>,
    /// The box that gets code of its own, once its counters are all known.
    pub interior: Option<Interior>,
    /// The guards whose values are known in the code that is being written.
    settled: FxHashMap<NodeId, bool>,
}

/// Writes the statements in the innermost loop.
pub(crate) type Body<'f, 'a> = &'f dyn Fn(&mut Emitter<'a>) -> Result<()>;

/// A loop's counter, and its range if that is not the counter's own.
pub(crate) type Level = (NodeId, Option<(kir::Index, kir::Index)>);

impl<'a> Emitter<'a> {
    pub fn new(b: &'a mut Builder, graph: &'a Graph, buffers: Vec<Storage>, lanes: Option<NodeId>) -> Self {
        let (counters, numbers, emitted, interior, settled) = Default::default();
        Self { b, graph, buffers, lanes, counters, numbers, emitted, interior, settled }
    }

    /// An emitter of one instruction of scalar code, which may stand in the lane loop of a batch.
    pub fn in_scalar_code(b: &'a mut Builder, tracer: &'a Tracer, buffers: Vec<Storage>, lanes: Option<Lanes>) -> Self {
        let mut emitter = Self::new(b, &tracer.graph, buffers, tracer.member);
        emitter.counters.extend(tracer.member.zip(lanes.map(|lanes| lanes.first)));
        emitter
    }

    /// Gives a counter a value that the caller computes.
    pub fn bind(&mut self, counter: NodeId, index: kir::Index) {
        self.counters.insert(counter, index);
    }

    /// Opens a counter's loop, over its own range or the given one.
    pub fn open(&mut self, counter: NodeId, range: Option<(kir::Index, kir::Index)>) -> OpenLoop {
        let range = range.unwrap_or_else(|| self.range_of(counter));
        let index = if self.lanes == Some(counter) { self.b.begin_for_lanes() } else { self.b.begin_for() };
        self.bind(counter, index);
        OpenLoop { counter, index, range, outer_nodes: self.emitted.len() }
    }

    pub fn close(&mut self, open: OpenLoop) {
        let end = if self.lanes == Some(open.counter) { Builder::end_for_lanes } else { Builder::end_for };
        end(self.b, open.index, open.range.0, open.range.1);
        self.counters.remove(&open.counter);
        self.forget(open.outer_nodes);
    }

    /// Writes nested loops around a body that needs the roots.
    pub fn loops(&mut self, levels: &[Level], roots: &[NodeId], body: Body<'_, 'a>) -> Result<()> {
        let is_known = |range: &(NodeId, i64, i64)| self.counters.contains_key(&range.0);
        if let Some(interior) = self.interior.take_if(|interior| interior.ranges.iter().all(is_known)) {
            return self.branch_on(interior, &|emitter| emitter.loops(levels, roots, body));
        }
        let [(counter, range), inner @ ..] = levels else { return body(self) };
        self.hoist(roots.iter().copied())?;
        let open = self.open(*counter, *range);
        self.loops(inner, roots, body)?;
        self.close(open);
        Ok(())
    }

    /// Writes the body twice: without the settled guards for the interior, and with them for the rest.
    fn branch_on(&mut self, interior: Interior, body: Body<'_, 'a>) -> Result<()> {
        let mut margin = self.b.index_const(1);
        for &(counter, start, end) in &interior.ranges {
            let (at, before, end) = (self.counters[&counter], self.b.index_const(start - 1), self.b.index_const(end));
            for (high, low) in [(at, before), (end, at)] {
                let distance = self.b.index_binary(IndexBinary::Sub, high, low);
                margin = self.b.index_binary(IndexBinary::Min, margin, distance);
            }
        }
        let zero = self.b.index_const(0);
        let flag = self.b.index_binary(IndexBinary::Max, margin, zero);
        let (flag, zero) = (self.b.splat(Type::I32, flag), self.b.int(Type::I32, 0));
        let is_inside = self.b.compare(Comparison::Lt, zero, flag);
        let mut arm = |settled| {
            let (outer_nodes, token) = (self.emitted.len(), self.b.begin_arm());
            self.settled = settled;
            body(self)?;
            self.forget(outer_nodes);
            Ok::<_, Error>(self.b.end_arm(token))
        };
        let (inside, outside) = (arm(interior.guards)?, arm(FxHashMap::default())?);
        self.b.branch(is_inside, inside, outside);
        Ok(())
    }

    /// The value of a guard, if it is known here.
    pub(super) fn settled(&self, guard: NodeId) -> Option<bool> {
        match &self.graph.info(guard).node {
            _ if self.settled.is_empty() => None,
            Node::Apply(Op::Binary(BinaryOp::And), both) if both.iter().any(|&own| self.is_within(own)) => {
                match (self.settled(both[0]), self.settled(both[1])) {
                    (Some(false), _) | (_, Some(false)) => Some(false),
                    (first, second) => first.and(second),
                }
            }
            _ => self.settled.get(&guard).copied(),
        }
    }

    fn is_within(&self, node: NodeId) -> bool {
        matches!(self.graph.info(node).node, Node::Within(..))
    }

    fn range_of(&mut self, counter: NodeId) -> (kir::Index, kir::Index) {
        let extent = self.graph.extents[&counter];
        let size = self.b.index_const(extent.size as i64);
        let Some((block, length)) = extent.block else { return (self.b.index_const(0), size) };
        let length = self.b.index_const(length as i64);
        let start = self.b.index_binary(IndexBinary::Mul, self.counters[&block], length);
        let end = self.b.index_binary(IndexBinary::Add, start, length);
        (start, self.b.index_binary(IndexBinary::Min, end, size))
    }

    fn forget(&mut self, keep: usize) {
        for node in self.emitted.drain(keep..) {
            self.numbers.remove(&node);
        }
    }

    fn remember(&mut self, node: NodeId, numbers: Numbers) {
        self.numbers.insert(node, numbers);
        self.emitted.push(node);
    }

    /// Emits whatever the roots need that depends on no loop that is still to be opened.
    pub fn hoist(&mut self, roots: impl IntoIterator<Item = NodeId>) -> Result<()> {
        let mut pending: Vec<NodeId> = roots.into_iter().collect();
        let mut seen = FxHashSet::default();
        while let Some(node) = pending.pop() {
            let info = self.graph.info(node);
            if self.numbers.contains_key(&node) || !seen.insert(node) {
                continue;
            }
            let is_known = |counter| self.counters.contains_key(counter) || !self.graph.extents.contains_key(counter);
            let is_index = matches!(info.node, Node::Counter | Node::Quotient(..) | Node::Data(_) | Node::Placeholder);
            if !is_index && info.counters.iter().all(is_known) {
                self.emit(node)?;
            } else {
                pending.extend(self.graph.operands(&info.node).into_iter().rev());
            }
        }
        Ok(())
    }

    /// The element that a node stands for.
    pub fn number(&mut self, node: NodeId) -> Result<Number> {
        if let Some(holds) = self.settled(node) {
            return Ok(self.b.constant(Type::Mask32, holds.into()).into());
        }
        self.emit(node)?;
        Ok(self.numbers[&node][0])
    }

    fn numbers(&mut self, nodes: &[NodeId]) -> Result<Numbers> {
        nodes.iter().map(|&node| self.number(node)).collect()
    }

    /// Computes all the values before it writes any, for a result may lie where an operand does.
    pub fn stores(&mut self, stores: &[Store]) -> Result<()> {
        let values = stores.iter().map(|store| self.number(store.value)).collect::<Result<Numbers>>()?;
        stores.iter().zip(values).try_for_each(|(store, value)| self.store(store, value))
    }

    /// Writes a body behind a branch. The condition must be the same in all lanes.
    pub fn when(&mut self, condition: Guard, body: Body<'_, 'a>) -> Result<()> {
        let Some(condition) = condition else { return body(self) };
        let holds = self.number(condition)?.real;
        self.branch(holds, body)
    }

    /// As [`Emitter::when`], for a mask that has been computed.
    pub fn branch(&mut self, holds: kir::Value, body: Body<'_, 'a>) -> Result<()> {
        let (outer_nodes, token) = (self.emitted.len(), self.b.begin_arm());
        body(self)?;
        self.forget(outer_nodes);
        let (writes, token) = (self.b.end_arm(token), self.b.begin_arm());
        let nothing = self.b.end_arm(token);
        self.b.branch(holds, writes, nothing);
        Ok(())
    }

    fn emit(&mut self, node: NodeId) -> Result<()> {
        if self.numbers.contains_key(&node) {
            return Ok(());
        }
        let graph = self.graph;
        let numbers = match &graph.info(node).node {
            Node::Apply(Op::Binary(BinaryOp::And), both)
                if let Some(k) = both.iter().position(|&own| self.settled(own) == Some(true)) =>
            {
                Numbers::from_elem(self.number(both[1 - k])?, 1)
            }
            Node::Apply(op, operands) => {
                let (from, numbers) = (graph.element(operands[operands.len() - 1]), self.numbers(operands)?);
                Numbers::from_elem(arithmetic::apply(self.b, op, from, graph.element(node), &numbers)?, 1)
            }
            Node::Call(region, arguments) => {
                let arguments = self.numbers(arguments)?;
                crate::scalar::call(self.b, region, &arguments)?.into()
            }
            Node::Fold(fold) => self.fold(&graph.folds[*fold])?,
            _ => Numbers::from_elem(self.leaf(node)?, 1),
        };
        self.remember(node, numbers);
        Ok(())
    }

    fn leaf(&mut self, node: NodeId) -> Result<Number> {
        let (graph, element) = (self.graph, self.graph.element(node));
        Ok(match &graph.info(node).node {
            Node::Constant(bits) => Number::constant(self.b, element, *bits),
            Node::Load { buffer, position, count, guard } => self.load(element, *buffer, position, *count, *guard)?,
            Node::Position(position) => self.in_lanes(position, lane_type(element))?.into(),
            Node::Output(source, k) => {
                self.emit(*source)?;
                self.numbers[source][*k]
            }
            Node::Within(position, length) => {
                // With the sign bit flipped, one signed comparison rules out both ends.
                let ty = self.lane_type_for(position, *length);
                let sign = i64::MIN >> (64 - ty.bits());
                let flipped = self.in_lanes(&position.shifted(sign), ty)?;
                let limit = self.b.int(ty, sign + length);
                self.b.compare(Comparison::Lt, flipped, limit).into()
            }
            other => return Err(Error::internal(format!("{other:?} is used outside its loop"))),
        })
    }

    fn provide(&mut self, placeholders: &[NodeId], variables: &[Variable]) {
        for (&node, variable) in placeholders.iter().zip(variables) {
            let number = variable.get(self.b);
            self.remember(node, Numbers::from_elem(number, 1));
        }
    }

    fn assign(&mut self, variables: &[Variable], nodes: &[NodeId]) -> Result<()> {
        let numbers = self.numbers(nodes)?;
        variables.iter().zip(numbers).for_each(|(variable, number)| variable.set(self.b, number));
        Ok(())
    }

    fn fold(&mut self, fold: &Fold) -> Result<Numbers> {
        let initial = self.numbers(&fold.initial)?;
        let variables: Vec<Variable> = initial.into_iter().map(|number| Variable::new(self.b, number)).collect();
        let counted = fold.counters.iter().filter(|counter| self.graph.extents.contains_key(counter));
        let levels: Vec<Level> = counted.map(|&counter| (counter, None)).collect();
        let roots: Vec<NodeId> = fold.next.iter().copied().chain(Graph::stored(&fold.stores)).collect();
        self.loops(&levels, &roots, &|emitter| {
            emitter.provide(&fold.accumulators, &variables);
            emitter.assign(&variables, &fold.next)?;
            emitter.stores(&fold.stores)
        })?;
        if self.lanes.is_some_and(|lanes| fold.counters.contains(&lanes)) {
            self.fold_lanes(fold, &variables)?;
        }
        Ok(variables.iter().map(|variable| variable.get(self.b)).collect())
    }

    fn fold_lanes(&mut self, fold: &Fold, variables: &[Variable]) -> Result<()> {
        let outer_nodes = self.emitted.len();
        let pairs =
            self.b.begin_fold_lanes(&variables.iter().flat_map(|variable| variable.0.clone()).collect::<Vec<_>>());
        self.provide(&fold.accumulators, variables);
        let mut first_part = 0;
        for (&node, variable) in fold.other_lanes.iter().zip(variables) {
            let number = Number::from_parts(self.graph.element(node), |part| pairs[first_part + part].1);
            self.remember(node, Numbers::from_elem(number, 1));
            first_part += variable.0.len();
        }
        self.assign(variables, &fold.merged)?;
        self.b.end_fold_lanes(pairs);
        self.forget(outer_nodes);
        Ok(())
    }

    /// `value * factor`, in the cheapest way.
    pub(super) fn scale_lanes(&mut self, value: kir::Value, factor: i64) -> kir::Value {
        match factor {
            1 => value,
            2.. if factor.count_ones() == 1 => self.b.shift(Binary::ShiftLeft, value, factor.trailing_zeros()),
            _ => {
                let factor = self.b.int(self.b.type_of(value), factor);
                self.b.mul(value, factor)
            }
        }
    }
}
