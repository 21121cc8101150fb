//! Takes out of a counted loop the work that needs no earlier trip, and does it for all trips at once.
//!
//! That is whatever depends only on counters and on state that never changes: the noise of a sampler, the product of a
//! recurrent network's inputs, or the whole body of a `lax.map`. It then runs in vectors and on threads, and the loop
//! reads a row of it in each trip. State that only collects such values leaves the loop too.

mod plan;
mod stack;

use pjrt_cpu_ir::{BinaryOp, Computation, ElementType, Op, Result, Scalar, Shape, Value, ValueMap, Values};

use self::plan::{Plan, Sink};
use self::stack::Stacks;
use super::counter::Counter;
use crate::rewriter::{Rewriter, one};

/// Fewer trips do not fill a vector.
const FEWEST_TRIPS: usize = 8;

/// A loop whose regions are rewritten, and its initial state.
pub(super) struct Loop {
    pub condition: Computation,
    pub body: Computation,
    pub state: Values,
}

impl Rewriter {
    /// Emits here what can leave the loop. Returns the final value of each slot that the loop need not compute any more.
    pub(super) fn split(
        &mut self,
        repeat: &mut Loop,
        counters: &[Option<Counter>],
        trips: usize,
    ) -> Result<Vec<Option<Value>>> {
        let is_worth = trips >= FEWEST_TRIPS && !self.session.in_scalar_region.get();
        let Some(plan) = is_worth.then(|| Plan::new(repeat, counters, trips)).flatten() else { return Ok(Vec::new()) };
        let mut stacks = Stacks::new(self, repeat, &plan);
        let mut finals = vec![None; repeat.state.len()];
        for (slot, counter) in counters.iter().enumerate() {
            finals[slot] =
                counter.map(|counter| self.splat_like(repeat.state[slot], Scalar::Int(counter.after(trips))));
        }
        for (slot, sink) in &plan.sinks {
            let initial = repeat.state[*slot];
            finals[*slot] = Some(match *sink {
                Sink::Rows { update, axis, first, step } => stacks.write_rows(self, initial, update, axis, first, step),
                Sink::Total { op, term } => stacks.total(self, initial, op, term),
            });
        }
        let tables: Values = plan.tables.iter().map(|&value| stacks.all_trips(self, value)).collect();
        self.read_tables(repeat, &plan, &tables)?;
        Ok(finals)
    }

    /// Gives the loop a count of its trips and the tables as more state, and makes its body read them.
    fn read_tables(&mut self, repeat: &mut Loop, plan: &Plan, tables: &[Value]) -> Result<()> {
        let (old_slots, count) = (repeat.state.len(), self.splat(&Shape::scalar(ElementType::S64), 0));
        repeat.state.extend([count].into_iter().chain(tables.iter().copied()));
        let [(mut test, tested), (mut step, state)] = [(); 2].map(|()| {
            let mut inner = Rewriter::new(&self.session);
            let state: Values = repeat.state.iter().map(|&value| inner.parameter(self.shape(value), None)).collect();
            (inner, state)
        });
        let goes_on = test.copy_all(&repeat.condition, &tested, &mut |_, _| None);
        let (trip, mut unread) = (state[old_slots], plan.tables.iter().zip(&state[old_slots + 1..]).peekable());
        let mut next = step.copy_all(&repeat.body, &state, &mut |step, value| {
            let (_, &table) = unread.next_if(|(read, _)| **read == value)?;
            let dims = &repeat.body.shape(value).dims;
            let mut starts = Values::from_elem(step.splat_like(trip, 0), 1 + dims.len());
            starts[0] = trip;
            let row = step.dynamic_slice(table, &starts, &[&[1], &dims[..]].concat());
            Some(step.reshape(row, dims))
        });
        plan.sinks.iter().for_each(|&(slot, _)| next[slot] = state[slot]);
        next.push(step.binary_with(BinaryOp::Add, trip, 1));
        next.extend_from_slice(&state[old_slots + 1..]);
        (repeat.condition, repeat.body) = (test.finish(&goes_on)?, step.finish(&next)?);
        Ok(())
    }

    /// Emits a rewritten region again. `replace` sees each value in order, and may give another to stand for it.
    fn copy_all(
        &mut self,
        region: &Computation,
        arguments: &[Value],
        replace: &mut dyn FnMut(&mut Self, Value) -> Option<Value>,
    ) -> Values {
        let mut map = ValueMap::default();
        for (position, node) in region.instructions().iter().enumerate() {
            let mut values = match node.op {
                Op::Parameter(index) => one(arguments[index]),
                _ => self.emit_copy(node, &map.all(&node.operands)),
            };
            for (result, value) in values.iter_mut().enumerate() {
                *value = replace(self, Value::new(position, result)).unwrap_or(*value);
            }
            map.push(&values);
        }
        map.all(region.results())
    }
}
