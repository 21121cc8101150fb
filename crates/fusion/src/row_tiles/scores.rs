//! Lets the gradient of attention compute its scores again, so that they never fill an array of full size.

use pjrt_cpu_ir::{Builder, Computation, Instruction, Op, Result, Value, ValueMap, Values};
use rustc_hash::FxHashMap;

/// Smaller scores come from a cache sooner than from a dot and an exponential.
pub(super) const LARGE_BYTES: usize = 16 << 20;
/// Scores have so many times the elements of each of their factors.
const GROWTH: usize = 4;
/// The most operations from a dot to a value that is computed again.
const LONGEST_CHAIN: usize = 24;

/// A dot that makes scores, and what has happened to them.
#[derive(Clone, Copy, Default)]
struct Scores {
    /// The position of the first dot that sums along their rows, which ends the forward pass.
    end: Option<usize>,
    /// Whether work that tiles cannot take comes after that, and then the gradient's scores meet them.
    is_needed_again: bool,
}

fn makes_scores(computation: &Computation, dot: &Instruction) -> bool {
    let is_small = |&factor: &Value| GROWTH * computation.shape(factor).count() <= dot.shape().count();
    matches!(dot.op, Op::Dot(_)) && dot.shape().bytes() >= LARGE_BYTES && dot.operands.iter().all(is_small)
}

/// The computation with each gradient on scores of its own, or `None` if it has no such gradient.
pub(crate) fn recompute_scores(computation: &Computation) -> Result<Option<Computation>> {
    let instructions = computation.instructions();
    if instructions.iter().filter(|own| makes_scores(computation, own)).count() < 2 {
        return Ok(None);
    }
    let (origins, scores) = survey(computation);
    if !scores.iter().any(|own| own.is_needed_again) {
        return Ok(None);
    }
    let end_of = |value: Value| {
        let own = scores[origins[value.instruction()]?];
        own.end.filter(|&end| own.is_needed_again && value.instruction() < end)
    };
    let mut ends: Vec<usize> = scores.iter().filter(|own| own.is_needed_again).filter_map(|own| own.end).collect();
    ends.sort_unstable();
    let mut copier = Copier {
        computation,
        end_of: &end_of,
        builder: Builder::new(),
        map: ValueMap::default(),
        again: FxHashMap::default(),
    };
    for (position, instruction) in instructions.iter().enumerate() {
        // The gradient's own scores may meet the rows' sums too, or a function of those.
        let spreads_earlier_rows = |value: Value| {
            let Instruction { op: Op::Broadcast(_), operands, .. } = computation.definition(value) else {
                return false;
            };
            let next = ends.partition_point(|&end| end <= operands[0].instruction());
            origins[position].is_some() && ends.get(next).is_some_and(|&end| end < position)
        };
        let is_late = |value: Value| end_of(value).is_some_and(|end| position > end) || spreads_earlier_rows(value);
        let operand = |&value: &Value| if is_late(value) { copier.again(value) } else { copier.map.get(value) };
        let operands: Values = instruction.operands.iter().map(operand).collect();
        copier.map.push(&copier.builder.copy(instruction, &operands));
    }
    copier.builder.finish(&copier.map.all(computation.results())).map(Some)
}

/// For each instruction, the number of the scores of which it is an elementwise function; and those scores.
fn survey(computation: &Computation) -> (Vec<Option<usize>>, Vec<Scores>) {
    let (mut origins, mut lengths, mut scores) = (Vec::new(), Vec::new(), Vec::<Scores>::new());
    let mut last_interruption = 0;
    for (position, own) in computation.instructions().iter().enumerate() {
        let sources: Vec<usize> = own.operands.iter().filter_map(|operand| origins[operand.instruction()]).collect();
        let length = 1 + own.operands.iter().map(|operand| lengths[operand.instruction()]).max().unwrap_or(0);
        let mut origin = None;
        match &own.op {
            _ if makes_scores(computation, own) => {
                origin = Some(scores.len());
                scores.push(Scores::default());
            }
            Op::Dot(dims) if !sources.is_empty() => {
                for (&operand, summed) in own.operands.iter().zip([&dims.lhs_contracting, &dims.rhs_contracting]) {
                    if let Some(source) = origins[operand.instruction()]
                        && summed[..] == [computation.shape(operand).rank() - 1]
                    {
                        scores[source].end.get_or_insert(position);
                    }
                }
            }
            op if op.is_elementwise() => {
                let (first, last) = (sources.iter().copied().min(), sources.iter().copied().max());
                if let Some(forward) = first.filter(|_| first != last).map(|first| &mut scores[first]) {
                    forward.is_needed_again |= forward.end.is_some_and(|end| end < last_interruption);
                }
                origin = last.filter(|_| length <= LONGEST_CHAIN);
            }
            Op::Dot(_) | Op::Convolution(_) | Op::While | Op::Case | Op::CustomCall(_) => last_interruption = position,
            _ => {}
        }
        lengths.push(if origin.is_some() && own.op.is_elementwise() { length } else { 0 });
        origins.push(origin);
    }
    (origins, scores)
}

struct Copier<'a> {
    computation: &'a Computation,
    /// Where the forward pass ends, for a value of it that is computed again.
    end_of: &'a dyn Fn(Value) -> Option<usize>,
    builder: Builder,
    map: ValueMap,
    again: FxHashMap<Value, Value>,
}

impl Copier<'_> {
    fn again(&mut self, value: Value) -> Value {
        if let Some(&known) = self.again.get(&value) {
            return known;
        }
        let instruction = self.computation.definition(value);
        let operands: Values = match &instruction.op {
            _ if (self.end_of)(value).is_some() => instruction.operands.iter().map(|&own| self.again(own)).collect(),
            // Without a barrier, the tiles that find each row's maximum and sum would take the copies in too.
            Op::Broadcast(axes) if axes.last().is_some_and(|axis| axis + 1 < instruction.shape().rank()) => {
                self.builder.push_inferred(Op::Barrier, &self.map.all(&instruction.operands), Vec::new(), &[])
            }
            _ => return self.map.get(value),
        };
        *self.again.entry(value).or_insert(self.builder.copy(instruction, &operands)[0])
    }
}
