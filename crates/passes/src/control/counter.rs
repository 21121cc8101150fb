//! Finds the state of a loop that never changes or counts, and from it the number of trips.

use pjrt_cpu_ir::{BinaryOp, Computation, Direction, Op, Scalar, Value};

use crate::range::Range;
use crate::rewriter::Rewriter;

/// A scalar integer that starts at a known value, and moves by a known step.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Counter {
    pub start: i128,
    pub step: i128,
}

impl Counter {
    /// Its value after so many trips, before any wrapping. It saturates far beyond every integer type.
    pub fn after(self, trips: usize) -> i128 {
        self.start.saturating_add(self.step.saturating_mul(trips as i128))
    }
}

/// What can be told about a loop before it is rewritten.
pub struct LoopFacts {
    pub is_invariant: Vec<bool>,
    pub counters: Vec<Option<Counter>>,
    /// The least and the most trips that the loop makes.
    pub trips: Option<Range>,
}

fn parameter_index(region: &Computation, value: Value) -> Option<usize> {
    if let Op::Parameter(index) = region.definition(value).op { Some(index) } else { None }
}

impl LoopFacts {
    pub fn new(outer: &Rewriter, condition: &Computation, body: &Computation, initial: &[Value]) -> Self {
        let unchanged = |slot: usize| body.passes_on(slot) || outer.shape(initial[slot]).count() == 0;
        let mut facts =
            Self { is_invariant: (0..initial.len()).map(unchanged).collect(), counters: Vec::new(), trips: None };
        facts.counters = (0..initial.len()).map(|slot| facts.counter(outer, body, initial, slot)).collect();
        facts.trips = facts.count_trips(outer, condition, initial);
        facts
    }

    /// The range of a scalar integer in a region, if it is the same on every trip.
    fn fixed_range(&self, outer: &Rewriter, region: &Computation, initial: &[Value], value: Value) -> Option<Range> {
        match &region.definition(value).op {
            Op::Constant(literal) => match literal.get(0) {
                Scalar::Int(value) => Some(Range::new(value, value)),
                _ => None,
            },
            &Op::Parameter(slot) if self.is_invariant[slot] => Some(outer.range(initial[slot])),
            _ => None,
        }
    }

    fn counter(&self, outer: &Rewriter, body: &Computation, initial: &[Value], slot: usize) -> Option<Counter> {
        let (shape, next) = (outer.shape(initial[slot]), body.definition(body.results()[slot]));
        if shape.rank() > 0 || !shape.element.is_integer() {
            return None;
        }
        let own = body.parameters()[slot];
        let (sign, amount) = match (&next.op, &next.operands[..]) {
            (Op::Binary(BinaryOp::Add), &[a, b] | &[b, a]) if a == own => (1, b),
            (Op::Binary(BinaryOp::Subtract), &[a, b]) if a == own => (-1, b),
            _ => return None,
        };
        let step = sign * self.fixed_range(outer, body, initial, amount)?.point()?;
        Some(Counter { start: outer.range(initial[slot]).point()?, step })
    }

    fn count_trips(&self, outer: &Rewriter, condition: &Computation, initial: &[Value]) -> Option<Range> {
        let result = condition.results()[0];
        if self.fixed_range(outer, condition, initial, result).and_then(Range::point) == Some(0) {
            return Some(Range::new(0, 0));
        }
        let test = condition.definition(result);
        let Op::Compare { direction, .. } = test.op else { return None };
        let slot = parameter_index(condition, test.operands[0])?;
        let Counter { start, step } = self.counters[slot]?;
        let bound = self.fixed_range(outer, condition, initial, test.operands[1])?;
        let inclusive = match direction {
            Direction::Lt | Direction::Le if step > 0 => direction == Direction::Le,
            Direction::Gt | Direction::Ge if step < 0 => direction == Direction::Ge,
            _ => return None,
        };
        let trips = |bound: i128| {
            (((bound - start) * step.signum() + i128::from(inclusive)).max(0) + step.abs() - 1) / step.abs()
        };
        let (least, most) = (trips(bound.low).min(trips(bound.high)), trips(bound.low).max(trips(bound.high)));
        // A counter that wraps may never meet its bound.
        let end = start + step * most;
        Range::new(end, end).within(Range::of_type(outer.element(initial[slot]))).then_some(Range::new(least, most))
    }

    /// The values that a counter has in the body, before any wrapping.
    pub fn range_in_body(&self, slot: usize) -> Option<Range> {
        let Counter { start, step } = self.counters[slot]?;
        let end = start.checked_add(step.checked_mul((self.trips?.high - 1).max(0))?)?;
        Some(Range::new(start.min(end), start.max(end)))
    }
}
