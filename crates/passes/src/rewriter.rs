//! The forward rewrite. Each instruction of the source is emitted in turn, and emitting expands, simplifies, folds
//! and merges it at once. A rule emits its replacement the same way, so its output is simplified too.

use std::cell::{Cell, RefCell};
use std::hash::BuildHasher;
use std::rc::Rc;
use std::sync::Arc;

use pjrt_cpu_ir::{
    Computation, ElementType, Error, Headroom, Instruction, Location, Op, Region, Result, Shape, Shapes, Value,
    ValueMap, Values,
};
use pjrt_cpu_target::Target;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::liveness::{is_free, result_bytes, spare_bytes};
use crate::manager::{Pass, Rewrites};
use crate::prune::prune;
use crate::range::Range;

/// How deeply rules may call one another. It bounds the stack, and the work for one instruction.
const MAX_RULE_DEPTH: usize = 32;

/// About the memory that an emitted instruction takes, with its entries in the tables.
const NODE_BYTES: usize = 3 * size_of::<Instruction>();

/// Equal instructions with smaller results are always merged.
const LARGE_TWIN_BYTES: usize = 16 << 10;

/// What the rewriters of a program and its regions share in one round.
pub struct Session {
    pub rewrites: Rewrites,
    pub settings: Settings,
    /// Whether the body of a reduction, a scatter or a sort is being rewritten, where no library routine can run.
    pub in_scalar_region: Cell<bool>,
    /// The bytes of the large results of equal instructions that have been merged.
    pub merged_bytes: Cell<usize>,
    /// Whether another round may find more to do.
    pub revisit: Cell<bool>,
    /// The name of the call that is being inlined.
    scope: RefCell<Option<String>>,
    /// The rewritten form of each region that does not depend on its operands.
    regions: RefCell<FxHashMap<Region, Region>>,
}

/// How one round rewrites.
#[derive(Clone, Copy)]
pub struct Settings {
    pub target: Target,
    /// How many rounds came before.
    pub round: usize,
    /// Whether equal instructions with large results stay apart.
    pub keeps_large_twins: bool,
}

impl Session {
    pub fn new(rewrites: Rewrites, settings: Settings) -> Rc<Self> {
        let (in_scalar_region, merged_bytes, revisit, scope, regions) = Default::default();
        Rc::new(Self { rewrites, settings, in_scalar_region, merged_bytes, revisit, scope, regions })
    }

    /// The bytes that a rewrite may add to a region that needs so many. What the rounds add stays, so each may add less.
    pub fn spare_bytes(&self, needed: usize) -> usize {
        spare_bytes(needed) >> (3 * self.settings.round)
    }
}

/// An emitted instruction, and what is known about it.
struct Node {
    instruction: Rc<Instruction>,
    range: Range,
    /// How often the source uses what became this instruction. Rules take it as a hint only.
    uses: usize,
}

/// A computation under construction.
pub struct Rewriter {
    pub session: Rc<Session>,
    nodes: Vec<Node>,
    /// The position of an instruction, and the `step` in which it was emitted.
    by_hash: FxHashMap<u64, (usize, usize)>,
    /// What the rules made of an instruction. Without it, a rule that descends into shared operands takes exponential
    /// time. Each entry has the `step` in which it was made.
    replaced: FxHashMap<u64, (Instruction, Values, usize)>,
    /// How many instructions of the source have been begun.
    step: usize,
    parameter_count: usize,
    location: Location,
    depth: usize,
    error: Option<Error>,
    /// It counts the first `counted` nodes.
    headroom: Headroom,
    counted: usize,
}

/// One round over a computation.
pub fn rewrite(session: &Rc<Session>, computation: &Computation) -> Result<Computation> {
    let mut rewriter = Rewriter::new(session);
    let parameters: Values = computation.parameter_shapes().map(|shape| rewriter.parameter(shape, None)).collect();
    let results = rewriter.inline(computation, &parameters)?;
    rewriter.finish(&results)
}

fn count_uses(computation: &Computation) -> Vec<usize> {
    let mut uses = vec![0; computation.instructions().len()];
    let live = computation.instructions().iter().zip(computation.live_instructions()).filter(|(_, live)| *live);
    for value in live.flat_map(|(instruction, _)| &instruction.operands).chain(computation.results()) {
        uses[value.instruction()] += 1;
    }
    uses
}

pub fn one(value: Value) -> Values {
    Values::from_slice(&[value])
}

impl Rewriter {
    pub fn new(session: &Rc<Session>) -> Self {
        let (nodes, by_hash, replaced, location, error, headroom) = Default::default();
        let (session, [step, parameter_count, depth, counted]) = (session.clone(), [0; 4]);
        Self { session, nodes, by_hash, replaced, step, parameter_count, location, depth, error, headroom, counted }
    }

    /// The computation that returns these values, without its dead code.
    pub fn finish(self, results: &[Value]) -> Result<Computation> {
        let instructions: Vec<_> = self.nodes.iter().map(|node| &*node.instruction).collect();
        self.error.map_or_else(|| prune(&instructions, &vec![true; self.parameter_count], results), Err)
    }

    /// Adds the next parameter, whose elements may be known to lie in a range.
    pub fn parameter(&mut self, shape: &Shape, range: Option<Range>) -> Value {
        let instruction = self.instruction(Op::Parameter(self.parameter_count), &[], shape.clone());
        self.parameter_count += 1;
        let value = self.append(instruction)[0];
        if let Some(range) = range {
            self.nodes[value.instruction()].range = range;
        }
        self.constant_if_empty(value)
    }

    /// Emits a computation's live instructions on these arguments, and returns its results.
    pub fn inline(&mut self, computation: &Computation, arguments: &[Value]) -> Result<Values> {
        let mut map = ValueMap::default();
        for (source, uses) in computation.instructions().iter().zip(count_uses(computation)) {
            if uses == 0 && !source.has_side_effect() {
                map.push(&[]);
                continue;
            }
            self.step += 1;
            let counted = std::mem::replace(&mut self.counted, self.nodes.len());
            self.headroom.take((self.counted - counted) * NODE_BYTES)?;
            let operands = map.all(&source.operands);
            self.location = source.location.within(self.session.scope.borrow().as_deref());
            let values = match source.op {
                Op::Parameter(index) => one(arguments[index]),
                Op::Call | Op::Fusion(_) => self.inline_call(&source.regions[0], &operands)?,
                Op::Constraint(_) | Op::ShardingGroup(_) => operands.clone(),
                Op::While => self.rewrite_while(&source.regions[0], &source.regions[1], &operands)?,
                Op::Case => self.rewrite_case(source, &operands)?,
                _ => self.emit_with_regions(source, &operands)?,
            };
            // A value that only passes through has had one of these uses counted.
            let passes =
                matches!(source.op, Op::Parameter(_) | Op::Call) || values.iter().any(|v| operands.contains(v));
            if let [value] = values[..] {
                self.add_uses(value, uses.saturating_sub(passes.into()));
            }
            map.push(&values);
        }
        Ok(map.all(computation.results()))
    }

    fn inline_call(&mut self, callee: &Computation, arguments: &[Value]) -> Result<Values> {
        let Some(name) = self.location.scope() else { return self.inline(callee, arguments) };
        let outer = self.session.scope.replace(Some(name.to_owned()));
        let results = self.inline(callee, arguments);
        self.session.scope.replace(outer);
        results
    }

    fn emit_with_regions(&mut self, source: &Instruction, operands: &[Value]) -> Result<Values> {
        let regions = source.regions.iter().map(|region| self.rewrite_region(region)).collect::<Result<Vec<_>>>()?;
        Ok(self.emit_many(source.op.clone(), operands, regions, source.shapes.clone()))
    }

    fn rewrite_region(&self, region: &Region) -> Result<Region> {
        if let Some(done) = self.session.regions.borrow().get(region) {
            return Ok(done.clone());
        }
        let outer = self.session.in_scalar_region.replace(true);
        let done = Arc::new(rewrite(&self.session, region)?);
        self.session.in_scalar_region.set(outer);
        self.session.regions.borrow_mut().insert(region.clone(), done.clone());
        Ok(done)
    }

    fn add_uses(&mut self, value: Value, uses: usize) {
        self.nodes[value.instruction()].uses += uses;
        // Rules look through what only moves elements, so all that such a shared value shows is shared too.
        let mut shared: Values = (self.nodes[value.instruction()].uses > 1).then_some(value).into_iter().collect();
        while let Some(value) = shared.pop() {
            let instruction = self.definition(value);
            let shown = match instruction.op {
                Op::Reshape | Op::Transpose(_) | Op::Broadcast(_) | Op::Reverse(_) | Op::Pad(_) => {
                    &instruction.operands[..1]
                }
                Op::DynamicUpdateSlice => &instruction.operands[1..2],
                Op::Concatenate(_) => &instruction.operands[..],
                _ => &[],
            };
            shared.extend(
                shown.iter().copied().filter(|own| std::mem::replace(&mut self.nodes[own.instruction()].uses, 2) <= 1),
            );
        }
    }

    /// Tells the rules that a rule's own result has several uses, for only those of the source are counted.
    pub fn mark_shared(&mut self, value: Value) {
        self.add_uses(value, 2);
    }

    /// Whether a rule may redo a value's work in another form, because nothing else seems to need it.
    pub fn has_one_use(&self, value: Value) -> bool {
        let alone = self.nodes[value.instruction()].uses <= 1;
        if !alone {
            self.session.revisit.set(true);
        }
        alone
    }

    /// Keeps the first error, for [`Rewriter::finish`] to return.
    pub fn fail(&mut self, node: &Instruction, error: Error) {
        self.error.get_or_insert(error.context(node.describe()));
    }

    pub fn definition(&self, value: Value) -> Rc<Instruction> {
        self.nodes[value.instruction()].instruction.clone()
    }

    pub fn op(&self, value: Value) -> &Op {
        &self.nodes[value.instruction()].instruction.op
    }

    pub fn shape(&self, value: Value) -> &Shape {
        &self.nodes[value.instruction()].instruction.shapes[value.result()]
    }

    pub fn element(&self, value: Value) -> ElementType {
        self.shape(value).element
    }

    /// Bounds on the elements of an array of integers or predicates.
    pub fn range(&self, value: Value) -> Range {
        let node = &self.nodes[value.instruction()];
        if node.instruction.shapes.len() == 1 { node.range } else { Range::of_type(self.element(value)) }
    }

    fn instruction(&self, op: Op, operands: &[Value], shape: Shape) -> Instruction {
        let (operands, shapes) = (Values::from_slice(operands), Shapes::from_buf([shape]));
        Instruction { op, operands, regions: Vec::new(), shapes, location: self.location.clone() }
    }

    /// Emits an operation with one result and no region.
    pub fn emit(&mut self, op: Op, operands: &[Value], shape: Shape) -> Value {
        self.emit_instruction(self.instruction(op, operands, shape))[0]
    }

    /// Emits any operation, whose regions are rewritten already.
    pub fn emit_many(&mut self, op: Op, operands: &[Value], regions: Vec<Region>, shapes: Shapes) -> Values {
        let (operands, location) = (Values::from_slice(operands), self.location.clone());
        self.emit_instruction(Instruction { op, operands, regions, shapes, location })
    }

    /// Emits a rewritten instruction again, on other operands of the same shapes.
    pub fn emit_copy(&mut self, node: &Instruction, operands: &[Value]) -> Values {
        self.emit_instruction(Instruction { operands: Values::from_slice(operands), ..node.clone() })
    }

    fn emit_instruction(&mut self, mut node: Instruction) -> Values {
        self.order_operands(&mut node);
        let hash = FxBuildHasher.hash_one(&node);
        let position = match self.by_hash.get(&hash) {
            Some(&(position, step)) if *self.nodes[position].instruction == node && self.merges(&node, step) => {
                position
            }
            _ => {
                if let Some((known, values, step)) = self.replaced.get(&hash)
                    && *known == node
                    && self.merges(&node, *step)
                {
                    return values.clone();
                }
                if let Some(values) = self.apply_rules(&node) {
                    if !(node.has_side_effect() || matches!(node.op, Op::Rng(_))) {
                        self.replaced.insert(hash, (node, values.clone(), self.step));
                    }
                    return values;
                }
                if !node.has_side_effect() {
                    self.by_hash.insert(hash, (self.nodes.len(), self.step));
                }
                self.append(node);
                self.nodes.len() - 1
            }
        };
        let count = self.nodes[position].instruction.shapes.len();
        (0..count).map(|result| self.constant_if_empty(Value::new(position, result))).collect()
    }

    /// Whether an instruction becomes its twin from an earlier step, whose results then have to live on.
    fn merges(&self, node: &Instruction, step: usize) -> bool {
        let bytes = result_bytes(node);
        if step == self.step || bytes < LARGE_TWIN_BYTES || is_free(&node.op) {
            return true;
        }
        self.session.merged_bytes.update(|merged| merged.saturating_add(bytes));
        !self.session.settings.keeps_large_twins
    }

    /// Tries a rewrite, unless it is disabled.
    pub fn attempt<T>(&mut self, rewrite: Pass, work: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let outcome = self.session.rewrites.allows(rewrite).then(|| work(self)).flatten();
        outcome.inspect(|_| self.session.rewrites.note(rewrite))
    }

    fn apply_rules(&mut self, node: &Instruction) -> Option<Values> {
        let expanded = self.expand(node);
        if expanded.is_some() || self.depth >= MAX_RULE_DEPTH {
            return expanded;
        }
        self.depth += 1;
        let values = self.simplify(node).or_else(|| self.attempt(Pass::ConstantFolding, |this| this.fold(node)));
        self.depth -= 1;
        values
    }

    fn append(&mut self, instruction: Instruction) -> Values {
        let values = (0..instruction.shapes.len()).map(|result| Value::new(self.nodes.len(), result)).collect();
        let range = Range::of_result(&instruction, |operand| self.range(operand));
        self.nodes.push(Node { range, instruction: Rc::new(instruction), uses: 0 });
        values
    }

    fn constant_if_empty(&mut self, value: Value) -> Value {
        if self.shape(value).count() > 0 || matches!(self.op(value), Op::Constant(_)) {
            return value;
        }
        self.splat(&self.shape(value).clone(), 0)
    }
}
