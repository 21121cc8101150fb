//! Builds the computation in which each group is a `row_tiles`.

use std::sync::Arc;

use pjrt_cpu_ir::{
    BinaryOp, Builder, Computation, ElementType, Error, Instruction, Op, Result, RowTiles, Shape, Value, Values,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::axes::{AxisCut, Cut, operand_cuts, tile_dims};
use super::grow::Group;
use super::runs::{self, Terms};
use super::{Step, Survey};
use crate::classify::Class;
use crate::parallel_axes::cut_to;
use pjrt_cpu_passes::forms::REGISTER_ELEMENTS;

/// The most instructions for each element that later fusions repeat, to spare the tiles a result.
const REPEATED_COST: usize = 4;
/// How far back the operations that make up an operand from nothing are followed.
const DEEPEST_REMAKE: usize = 12;

pub(super) fn build(survey: &Survey, steps: &[Step]) -> Result<Computation> {
    let computation = survey.computation;
    let mut outer = Outer { builder: Builder::new(), made: FxHashMap::default() };
    for &parameter in computation.parameters() {
        outer.copy(survey, parameter.instruction());
    }
    for step in steps {
        match step {
            &Step::Single(position) if !matches!(survey.instruction(position).op, Op::Parameter(_)) => {
                outer.copy(survey, position);
            }
            Step::Tiled(group) => outer.tiled(survey, group)?,
            _ => {}
        }
    }
    let results: Values = computation.results().iter().map(|result| outer.made[result]).collect();
    outer.builder.finish(&results)
}

fn results_of<'a>(survey: &Survey<'a>, position: usize) -> impl Iterator<Item = Value> + use<'a> {
    (0..survey.instruction(position).shapes.len()).map(move |k| Value::new(position, k))
}

fn terms(survey: &Survey, group: &Group, member: usize) -> Option<Terms> {
    group.sums.contains(&member).then(|| Terms::of(survey.computation, survey.instruction(member), group.tiles))?
}

struct Outer {
    builder: Builder,
    made: FxHashMap<Value, Value>,
}

impl Outer {
    fn copy(&mut self, survey: &Survey, position: usize) {
        let instruction = survey.instruction(position);
        let operands: Values = instruction.operands.iter().map(|operand| self.made[operand]).collect();
        self.made.extend(results_of(survey, position).zip(self.builder.copy(instruction, &operands)));
    }

    fn tiled(&mut self, survey: &Survey, group: &Group) -> Result<()> {
        let (written, repeated) = exits(survey, group);
        let results: Vec<Value> = written.iter().flat_map(|&member| results_of(survey, member)).collect();
        if let Some(&last) = written.last() {
            let (region, operands) = Inner::region(survey, &self.made, group, &results)?;
            let operand_steps = operands.iter().map(|operand| operand.step).collect();
            let values: Values = operands.iter().map(|operand| self.made[&operand.value]).collect();
            let tiles = RowTiles { count: group.tiles, operand_steps };
            let shapes = results.iter().map(|&result| survey.computation.shape(result).clone());
            self.builder.set_location(survey.instruction(last).location.clone());
            let made = if group.sums.is_empty() {
                self.builder.try_push(Op::RowTiles(Box::new(tiles)), &values, vec![region], shapes.collect())?
            } else {
                let terms = results.iter().map(|result| terms(survey, group, result.instruction()));
                runs::add(&mut self.builder, &tiles, &region, &values, &shapes.zip(terms).collect::<Vec<_>>())?
            };
            self.made.extend(results.into_iter().zip(made));
        }
        repeated.into_iter().for_each(|member| self.copy(survey, member));
        Ok(())
    }
}

/// The members that later instructions need: those that the tiles write, and those that are computed again.
pub(super) fn exits(survey: &Survey, group: &Group) -> (Vec<usize>, Vec<usize>) {
    let members: FxHashSet<usize> = group.members.iter().copied().collect();
    let mut costs = FxHashMap::default();
    for &member in &group.members {
        costs.extend(repeat_cost(survey, member, &members, &costs).map(|cost| (member, cost)));
    }
    let (mut written, mut repeated) = (Vec::new(), Vec::new());
    // For each member that is wanted outside, whether it is wanted in memory.
    let mut wanted: FxHashMap<usize, bool> = FxHashMap::default();
    for &member in group.members.iter().rev() {
        let outside = survey.users[member].iter().filter(|user| !members.contains(user));
        let wishes = outside.map(|&user| needs_memory(survey, user)).chain(survey.is_result[member].then_some(true));
        let Some(in_memory) = wishes.chain(wanted.get(&member).copied()).max() else { continue };
        let instruction = survey.instruction(member);
        if instruction.op == Op::Reshape || survey.is_expanded[member] || !in_memory && costs.contains_key(&member) {
            repeated.push(member);
            for operand in &instruction.operands {
                *wanted.entry(operand.instruction()).or_default() |= in_memory;
            }
        } else {
            written.push(member);
        }
    }
    written.reverse();
    repeated.reverse();
    (written, repeated)
}

fn needs_memory(survey: &Survey, user: usize) -> bool {
    let is_view = survey.instruction(user).op == Op::Reshape;
    survey.classes[user] == Class::Opaque
        || is_view && survey.is_result[user]
        || is_view && survey.users[user].iter().any(|&next| survey.classes[next] == Class::Opaque)
}

/// What an element of a member costs outside the tiles, if it is free or a cheap function of one outside array.
fn repeat_cost(
    survey: &Survey,
    member: usize,
    members: &FxHashSet<usize>,
    costs: &FxHashMap<usize, usize>,
) -> Option<usize> {
    let instruction = survey.instruction(member);
    let own = match survey.classes[member] {
        Class::Free => return Some(0),
        Class::Compute(cost) if instruction.op.is_elementwise() => cost,
        _ => return None,
    };
    let is_spread = |operand: &&Value| matches!(survey.computation.definition(**operand).op, Op::Broadcast(_));
    let mut large = instruction.operands.iter().filter(|operand| !is_spread(operand)).map(|value| value.instruction());
    let source = large.next().filter(|&first| large.all(|other| other == first))?;
    let theirs = if members.contains(&source) { *costs.get(&source).filter(|&&cost| cost > 0)? } else { 0 };
    Some(own.max(1) + theirs).filter(|&cost| cost <= REPEATED_COST)
}

/// An operand of a `row_tiles`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Operand {
    value: Value,
    /// The elements of each tile, or zero if all tiles get the whole array.
    step: usize,
}

/// Builds what one tile does.
struct Inner<'a> {
    survey: &'a Survey<'a>,
    /// The values that exist outside. What earlier tiles have kept to themselves is not among them.
    outside: &'a FxHashMap<Value, Value>,
    tiles: usize,
    builder: Builder,
    /// The first parameter while it is built, for the number of the others is not yet known.
    index: Value,
    operands: Vec<Operand>,
    parts: FxHashMap<(Value, Cut), Value>,
    /// By the value, and whether it is remade.
    wholes: FxHashMap<(Value, bool), Value>,
}

impl<'a> Inner<'a> {
    fn region(
        survey: &'a Survey<'a>,
        outside: &'a FxHashMap<Value, Value>,
        group: &Group,
        results: &[Value],
    ) -> Result<(Arc<Computation>, Vec<Operand>)> {
        let mut needed: FxHashSet<usize> = results.iter().map(|result| result.instruction()).collect();
        for member in group.members.iter().rev() {
            if needed.contains(member) {
                needed.extend(survey.instruction(*member).operands.iter().map(|operand| operand.instruction()));
            }
        }
        let (mut builder, tiles) = (Builder::new(), group.tiles);
        let index = builder.parameter(Shape::scalar(ElementType::S64));
        let (operands, parts, wholes) = Default::default();
        let mut inner = Self { survey, outside, tiles, builder, index, operands, parts, wholes };
        let mut made = FxHashMap::default();
        for &member in group.members.iter().filter(|member| needed.contains(member)) {
            let values = match (survey.instruction(member), terms(survey, group, member)) {
                (dot, Some(Terms { cuts, shape, .. })) => {
                    let operands = inner.operands_of(dot, cuts, &made);
                    Values::from_slice(&[inner.builder.push(dot.op.clone(), &operands, shape)])
                }
                (instruction, None) => inner.member(instruction, &made)?,
            };
            made.extend(results_of(survey, member).zip(values));
        }
        let body = inner.builder.finish(&results.iter().map(|result| made[result]).collect::<Values>())?;

        let mut region = Builder::new();
        let mut arguments: Values = body.parameter_shapes().skip(1).map(|s| region.parameter(s.clone())).collect();
        arguments.insert(0, region.parameter(Shape::scalar(ElementType::S64)));
        let results = region.inline(&body, &arguments);
        Ok((Arc::new(region.finish(&results)?), inner.operands))
    }

    fn member(&mut self, instruction: &Instruction, made: &FxHashMap<Value, Value>) -> Result<Values> {
        let cuts = operand_cuts(self.survey.computation, instruction, self.tiles);
        let Some((cuts, dims)) = cuts.zip(tile_dims(&instruction.shape().dims, self.tiles)) else {
            return Err(Error::internal(format!("{} cannot be cut into tiles", instruction.describe())));
        };
        let operands = self.operands_of(instruction, cuts, made);
        let shapes = instruction.shapes.iter().map(|shape| Shape::new(shape.element, &dims)).collect();
        self.builder.try_push(
            cut_to(self.survey.computation, instruction, &dims),
            &operands,
            instruction.regions.clone(),
            shapes,
        )
    }

    fn operands_of(&mut self, instruction: &Instruction, cuts: Vec<Cut>, made: &FxHashMap<Value, Value>) -> Values {
        self.builder.set_location(instruction.location.clone());
        let operand = |(value, cut): (&Value, Cut)| made.get(value).copied().unwrap_or_else(|| self.part(*value, cut));
        instruction.operands.iter().zip(cuts).map(operand).collect()
    }

    /// This tile's part of a value from outside.
    fn part(&mut self, value: Value, cut: Cut) -> Value {
        if cut.is_whole() {
            return self.whole(value, 0);
        }
        let key = (value, cut);
        if let Some(&part) = self.parts.get(&key) {
            return part;
        }
        let part = self
            .remade_part(value, &key.1)
            .or_else(|| self.expanded_part(value, &key.1))
            .unwrap_or_else(|| self.read_part(value, &key.1));
        self.parts.insert(key, part);
        part
    }

    /// Makes only this tile's part of a broadcast, or of what comes from positions alone, such as a mask.
    fn remade_part(&mut self, value: Value, cut: &Cut) -> Option<Value> {
        let (instruction, dims) = (self.survey.computation.definition(value), cut.dims());
        let shape = Shape::new(instruction.shapes[value.result()].element, &dims);
        match &instruction.op {
            _ if !self.has_operands(value) => None,
            Op::Broadcast(axes) => {
                let source = self.survey.computation.shape(instruction.operands[0]);
                let own = |(&axis, &size): (&usize, &usize)| if size > 1 { cut.0[axis] } else { AxisCut::whole(1) };
                let part = self.part(instruction.operands[0], Cut(axes.iter().zip(&source.dims).map(own).collect()));
                Some(self.builder.broadcast(part, &dims, axes))
            }
            &Op::Iota(axis) if shape.element.is_integer() => {
                let start = self.start(&cut.0[axis]);
                let start = self.builder.convert(start, shape.element);
                let (start, offsets) = (self.builder.broadcast(start, &dims, &[]), self.builder.iota(shape, axis));
                Some(self.builder.binary(BinaryOp::Add, offsets, start))
            }
            op if op.is_elementwise() && self.is_made_up(value, &mut DEEPEST_REMAKE.clone()) => {
                let operands: Values = instruction.operands.iter().map(|&own| self.part(own, cut.clone())).collect();
                Some(self.builder.push(op.clone(), &operands, shape))
            }
            _ => None,
        }
    }

    /// Computes this tile's part of a value that must not be stored, as if it were a member.
    fn expanded_part(&mut self, value: Value, cut: &Cut) -> Option<Value> {
        let instruction = self.survey.computation.definition(value);
        if !self.survey.is_expanded[value.instruction()] || !cut.is_contiguous(&instruction.shape().dims, self.tiles) {
            return None;
        }
        Some(self.member(instruction, &FxHashMap::default()).ok()?[value.result()])
    }

    fn read_part(&mut self, value: Value, cut: &Cut) -> Value {
        let (shape, dims) = (self.survey.computation.shape(value), cut.dims());
        // Scalar code would need all of a slice's operand in memory, so each tile would make all of it.
        let depth = if dims.iter().product::<usize>() <= REGISTER_ELEMENTS { DEEPEST_REMAKE } else { 0 };
        let is_view = self.survey.computation.definition(value).op == Op::Reshape;
        let is_stored = is_view && !self.survey.is_expanded[value.instruction()] || !self.is_remade(value, depth);
        if is_stored && cut.is_contiguous(&shape.dims, self.tiles) {
            self.operands.push(Operand { value, step: shape.count() / self.tiles });
            return self.builder.parameter(Shape::new(shape.element, &dims));
        }
        let whole = self.whole(value, depth);
        let starts: Values = cut.0.iter().map(|axis| self.start(axis)).collect();
        self.builder.dynamic_slice(whole, &starts, &dims)
    }

    fn start(&mut self, axis: &AxisCut) -> Value {
        if axis.parts == 1 {
            return self.builder.splat_like(self.index, 0);
        }
        let is_outermost = axis.period * axis.parts == self.tiles;
        let steps = [
            (BinaryOp::Divide, axis.period),
            (BinaryOp::Remainder, if is_outermost { 1 } else { axis.parts }),
            (BinaryOp::Multiply, axis.length),
        ];
        steps.into_iter().filter(|step| step.1 > 1).fold(self.index, |start, (op, amount)| {
            let amount = self.builder.splat_like(start, amount as i64);
            self.builder.binary(op, start, amount)
        })
    }

    /// Whether a value from outside is made again inside, where fusions take it in for nothing.
    fn is_remade(&self, value: Value, depth: usize) -> bool {
        let at = value.instruction();
        self.survey.is_expanded[at]
            || self.survey.classes[at] == Class::Free && depth < DEEPEST_REMAKE && self.has_operands(value)
    }

    fn has_operands(&self, value: Value) -> bool {
        self.survey.computation.definition(value).operands.iter().all(|operand| self.outside.contains_key(operand))
    }

    /// Whether a value comes from positions and constants alone, by no more cheap operations than the budget.
    fn is_made_up(&self, value: Value, budget: &mut usize) -> bool {
        let Some(left) = budget.checked_sub(1) else { return false };
        *budget = left;
        let instruction = self.survey.computation.definition(value);
        matches!(self.survey.classes[value.instruction()], Class::Free | Class::Compute(..=REPEATED_COST))
            && instruction.operands.iter().all(|&operand| self.is_made_up(operand, budget))
    }

    fn whole(&mut self, value: Value, depth: usize) -> Value {
        let key = (value, self.is_remade(value, depth));
        if let Some(&whole) = self.wholes.get(&key) {
            return whole;
        }
        let instruction = self.survey.computation.definition(value);
        let whole = if key.1 {
            let operands: Values = instruction.operands.iter().map(|&operand| self.whole(operand, depth + 1)).collect();
            self.builder.copy(instruction, &operands)[value.result()]
        } else {
            self.operands.push(Operand { value, step: 0 });
            self.builder.parameter(self.survey.computation.shape(value).clone())
        };
        self.wholes.insert(key, whole);
        whole
    }
}
