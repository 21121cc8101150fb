//! Loops and cases that hold collectives, and so run on all devices at once.
//!
//! Devices may disagree on a condition or an index. Then all do the work, and each keeps only what it asked for.

use std::sync::Arc;

use pjrt_cpu_ir::{
    Builder, Computation, Direction, ElementType, Error, Instruction, Op, Region, Result, Shapes, Value, Values,
};

use super::unroll::{Lanes, Unroller};

/// Where each lane's values are in one flat list.
struct Packing {
    /// For each lane, the position of each of its values.
    positions: Vec<Vec<usize>>,
    /// For each position, the lane and the index of the value that fills it.
    sources: Vec<(usize, usize)>,
}

impl Packing {
    /// `owner` gives, for a lane and an index, the lane whose value it shares. That is itself or an earlier one.
    fn new(lanes: usize, width: usize, owner: impl Fn(usize, usize) -> usize) -> Self {
        let mut packing = Self { positions: vec![Vec::new(); lanes], sources: Vec::new() };
        for (lane, index) in (0..lanes).flat_map(|lane| (0..width).map(move |index| (lane, index))) {
            let position = packing.positions[owner(lane, index)].get(index).copied().unwrap_or_else(|| {
                packing.sources.push((lane, index));
                packing.sources.len() - 1
            });
            packing.positions[lane].push(position);
        }
        packing
    }

    fn pack(&self, values: &[Values]) -> Values {
        self.sources.iter().map(|&(lane, index)| values[lane][index]).collect()
    }

    fn unpack(&self, flat: &[Value]) -> Vec<Values> {
        self.positions.iter().map(|positions| positions.iter().map(|&position| flat[position]).collect()).collect()
    }

    /// A region that takes packed values of these shapes, and returns what `body` makes of each lane's.
    fn region(
        &self,
        shapes: &Shapes,
        body: impl FnOnce(&mut Builder, Vec<Values>) -> Result<Values>,
    ) -> Result<Region> {
        let mut builder = Builder::new();
        let parameters: Values = shapes.iter().map(|shape| builder.parameter(shape.clone())).collect();
        let results = body(&mut builder, self.unpack(&parameters))?;
        builder.finish(&results).map(Arc::new)
    }
}

fn shapes_of(builder: &Builder, values: &[Value]) -> Shapes {
    values.iter().map(|&value| builder.shape(value).clone()).collect()
}

fn all_same(values: &[Values], index: usize) -> bool {
    values.iter().all(|lane| lane[index] == values[0][index])
}

fn any(builder: &mut Builder, predicates: &[Value]) -> Value {
    predicates[1..].iter().fold(predicates[0], |either, &next| builder.or(either, next))
}

/// Replaces each of `old` by its counterpart in `new` if a scalar predicate holds.
fn take_if(builder: &mut Builder, predicate: Value, new: &[Value], old: &mut [Value]) {
    for (old, &new) in old.iter_mut().zip(new) {
        let shape = builder.shape(new).clone();
        if shape.element != ElementType::Token && *old != new {
            let mask = builder.broadcast(predicate, &shape.dims, &[]);
            *old = builder.select(mask, new, *old);
        }
    }
}

/// Fails for a region that must not run on devices that did not ask for it.
fn check_may_overrun(node: &Instruction) -> Result<()> {
    if node.has_side_effect() {
        let reason = "holds both a collective and a side effect, and its devices may take different paths";
        return Err(Error::unimplemented(format!("{} {reason}", node.describe())));
    }
    Ok(())
}

impl Unroller {
    /// Which results of a region may differ between devices, given which parameters do.
    fn varying_results(&mut self, region: &Computation, parameters: &[bool]) -> Vec<bool> {
        let mut varies: Vec<bool> = Vec::new();
        for node in region.instructions() {
            varies.push(match &node.op {
                Op::Parameter(index) => parameters[*index],
                Op::Collective(collective) if self.grid.gives_all_the_same(collective) => false,
                _ => self.survey.of(node).uses_devices || node.operands.iter().any(|value| varies[value.instruction()]),
            });
        }
        region.results().iter().map(|value| varies[value.instruction()]).collect()
    }

    pub(super) fn while_in_lockstep(
        &mut self,
        builder: &mut Builder,
        node: &Instruction,
        lanes: &Lanes,
        initial: &[Values],
    ) -> Result<Vec<Values>> {
        let (condition, body, width) = (&node.regions[0], &node.regions[1], node.shapes.len());
        let mut varies: Vec<bool> = (0..width).map(|index| !all_same(initial, index)).collect();
        loop {
            let next: Vec<bool> =
                self.varying_results(body, &varies).iter().zip(&varies).map(|(new, old)| new | old).collect();
            if std::mem::replace(&mut varies, next) == varies {
                break;
            }
        }
        let runs_as_one = self.leader(lanes, initial.len() - 1) == 0;
        let diverges = !runs_as_one && self.varying_results(condition, &varies)[0];
        if diverges {
            check_may_overrun(node)?;
        }
        let owner = |lane, index: usize| if varies[index] || diverges { self.leader(lanes, lane) } else { 0 };
        let packing = Packing::new(initial.len(), width, owner);
        let state = packing.pack(initial);
        let shapes = shapes_of(builder, &state);

        let test = packing.region(&shapes, |builder, state| {
            let tests = self.unroll(builder, condition, lanes, &state)?.concat();
            Ok(Values::from_slice(&[if diverges { any(builder, &tests) } else { tests[0] }]))
        })?;
        let step = packing.region(&shapes, |builder, mut state| {
            let next = self.unroll(builder, body, lanes, &state)?;
            if !diverges {
                return Ok(packing.pack(&next));
            }
            for (lane, test) in self.unroll(builder, condition, lanes, &state)?.iter().enumerate() {
                take_if(builder, test[0], &next[lane], &mut state[lane]);
            }
            Ok(packing.pack(&state))
        })?;
        Ok(packing.unpack(&builder.push_many(Op::While, &state, vec![test, step], shapes)))
    }

    pub(super) fn case_in_lockstep(
        &mut self,
        builder: &mut Builder,
        node: &Instruction,
        lanes: &Lanes,
        operands: &[Values],
    ) -> Result<Vec<Values>> {
        let count = operands.len();
        let arguments: Vec<Values> = operands.iter().map(|lane| lane[1..].into()).collect();
        let owner = |lane, index| if all_same(&arguments, index) { 0 } else { self.leader(lanes, lane) };
        let inputs = Packing::new(count, node.operands.len() - 1, owner);
        let outputs = Packing::new(count, node.shapes.len(), |lane, _| self.leader(lanes, lane));
        let packed = inputs.pack(&arguments);
        let shapes = shapes_of(builder, &packed);
        let unroll = |branch: &Region| {
            inputs.region(&shapes, |builder, arguments| {
                Ok(outputs.pack(&self.unroll(builder, branch, lanes, &arguments)?))
            })
        };
        let branches = node.regions.iter().map(unroll).collect::<Result<Vec<_>>>()?;
        let result_shapes: Shapes = branches[0].result_shapes().cloned().collect();
        let run = |builder: &mut Builder, index: Value, branches: Vec<Region>| {
            outputs.unpack(&builder.push_many(
                Op::Case,
                &[&[index], &packed[..]].concat(),
                branches,
                result_shapes.clone(),
            ))
        };
        if all_same(operands, 0) || self.leader(lanes, count - 1) == 0 {
            return Ok(run(builder, operands[0][0], branches));
        }

        check_may_overrun(node)?;
        let idle = inputs.region(&shapes, |builder, _| {
            Ok(result_shapes.iter().map(|shape| placeholder(builder, shape)).collect())
        })?;
        let (last, mut results) = (branches.len() - 1, Vec::new());
        for (number, branch) in branches.into_iter().enumerate() {
            let asks = |lane: &Values| {
                let index = builder.convert(lane[0], ElementType::U32);
                let number_value = builder.splat_like(index, number as i64);
                builder.compare(if number == last { Direction::Ge } else { Direction::Eq }, index, number_value)
            };
            let asking: Values = operands.iter().map(asks).collect();
            let wanted = any(builder, &asking);
            let index = builder.convert(wanted, ElementType::S32);
            let values = run(builder, index, vec![idle.clone(), branch]);
            if results.is_empty() {
                results = values;
            } else {
                (0..count).for_each(|lane| take_if(builder, asking[lane], &values[lane], &mut results[lane]));
            }
        }
        Ok(results)
    }
}

/// A value of this shape that nothing will read.
fn placeholder(builder: &mut Builder, shape: &pjrt_cpu_ir::Shape) -> Value {
    if shape.element == ElementType::Token {
        builder.push(Op::AfterAll, &[], shape.clone())
    } else {
        builder.splat(shape, 0)
    }
}
