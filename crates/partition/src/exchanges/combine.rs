//! Joins small all-reduces, for an exchange costs a meeting of the devices however little it moves.
//!
//! An all-reduce waits, with all that depends on it, until another collective or an effect needs one of those values.

use std::sync::Arc;

use pjrt_cpu_ir::{Builder, CollectiveKind, Computation, Instruction, Op, Result, Value, Values};

/// The largest operand that is worth copying into a joint one, and the most that wait at a time.
const SMALL_BYTES: usize = 64 << 10;
const MOST_WAITING: usize = 256;

/// A computation in which small all-reduces with the same groups and region are one, if there are any such.
pub fn combine_all_reduces(computation: &Computation) -> Result<Option<Computation>> {
    if !computation.has_side_effect() {
        return Ok(None);
    }
    let instructions = computation.instructions();
    let (builder, waiting, delayed) = Default::default();
    let values = vec![None; instructions.len()];
    let mut combiner = Combiner { instructions, builder, values, waiting, delayed, has_changed: false };
    for (position, node) in instructions.iter().enumerate() {
        let is_small = matches!(&node.op, Op::Collective(own) if own.kind == CollectiveKind::AllReduce)
            && node.shapes.iter().all(|shape| shape.bytes() <= SMALL_BYTES)
            && !node.shapes.is_empty();
        let is_blocked = node.operands.iter().any(|operand| combiner.values[operand.instruction()].is_none());
        if is_blocked && !node.has_side_effect() {
            combiner.delayed.push(position);
            continue;
        }
        // Other effects do not pass an all-reduce, for one that they wait for could be behind it.
        let is_exchange = matches!(node.op, Op::Collective(_));
        if is_blocked || node.has_side_effect() && !is_exchange || combiner.waiting.len() == MOST_WAITING {
            combiner.flush()?;
        }
        if is_small { combiner.waiting.push(position) } else { combiner.copy(position)? }
    }
    combiner.flush()?;
    let results = combiner.get(computation.results());
    combiner.has_changed.then(|| combiner.builder.finish(&results)).transpose()
}

struct Combiner<'c> {
    instructions: &'c [Instruction],
    builder: Builder,
    /// The results of each instruction that has been written.
    values: Vec<Option<Values>>,
    waiting: Vec<usize>,
    /// The instructions that depend on those that wait.
    delayed: Vec<usize>,
    has_changed: bool,
}

impl Combiner<'_> {
    fn get(&self, values: &[Value]) -> Values {
        let written = |value: &Value| self.values[value.instruction()].as_ref().map(|own| own[value.result()]);
        values.iter().map(|value| written(value).expect("an operand is written before its user")).collect()
    }

    fn copy(&mut self, position: usize) -> Result<()> {
        let mut node = std::borrow::Cow::Borrowed(&self.instructions[position]);
        for place in 0..node.regions.len() {
            if let Some(combined) = combine_all_reduces(&node.regions[place])? {
                (node.to_mut().regions[place], self.has_changed) = (Arc::new(combined), true);
            }
        }
        self.values[position] = Some(self.builder.copy(&node, &self.get(&node.operands)));
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let instructions = self.instructions;
        while let Some(first) = self.waiting.first().map(|&position| &instructions[position]) {
            let is_alike = |&mut own: &mut usize| {
                (&instructions[own].op, &instructions[own].regions) == (&first.op, &first.regions)
            };
            let alike: Vec<usize> = self.waiting.extract_if(.., is_alike).collect();
            match alike[..] {
                [only] if first.operands.len() == 1 => self.copy(only)?,
                _ => self.join(&alike),
            }
        }
        std::mem::take(&mut self.delayed).into_iter().try_for_each(|position| self.copy(position))
    }

    fn join(&mut self, alike: &[usize]) {
        let first = &self.instructions[alike[0]];
        let operands: Values = alike.iter().flat_map(|&own| self.get(&self.instructions[own].operands)).collect();
        let builder = &mut self.builder;
        builder.set_location(first.location.clone());
        let flat: Values = operands.iter().map(|&own| builder.reshape(own, &[builder.shape(own).count()])).collect();
        let joint = builder.concatenate(&flat, 0);
        let shapes = [builder.shape(joint).clone()].into();
        let (total, mut start) = (builder.push_many(first.op.clone(), &[joint], first.regions.clone(), shapes)[0], 0);
        for &position in alike {
            let parts = self.instructions[position].shapes.iter().map(|shape| {
                start += shape.count();
                let part = builder.slice_axis(total, 0, start - shape.count(), start);
                builder.reshape(part, &shape.dims)
            });
            self.values[position] = Some(parts.collect());
        }
        self.has_changed = true;
    }
}
