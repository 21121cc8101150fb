//! Instructions, and the computations that hold them.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use rustc_hash::FxHasher;
use smallvec::SmallVec;

use crate::{BinaryOp, Op, Shape, Shapes};

/// One result of one instruction of a computation.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value {
    instruction: u32,
    result: u32,
}

/// A short list of values.
pub type Values = SmallVec<[Value; 3]>;

/// A computation inside an instruction.
pub type Region = Arc<Computation>;

impl Value {
    /// A result of the instruction at this position.
    pub fn new(instruction: usize, result: usize) -> Self {
        Self { instruction: instruction as u32, result: result as u32 }
    }

    /// The position of the instruction that defines it.
    pub fn instruction(self) -> usize {
        self.instruction as usize
    }

    /// Which result of that instruction it is.
    pub fn result(self) -> usize {
        self.result as usize
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.result {
            0 => write!(f, "%{}", self.instruction),
            result => write!(f, "%{}#{result}", self.instruction),
        }
    }
}

/// Where an instruction came from, such as `jit(f)/add (model.py:3:10)` or `line 4, column 7`.
///
/// It plays no part in equality, so that equal instructions from different places can be merged.
#[derive(Clone, Debug, Default)]
pub struct Location(Option<Arc<str>>);

impl Location {
    /// A place with this description.
    pub fn new(description: impl Into<Arc<str>>) -> Self {
        Self(Some(description.into()))
    }

    /// The description, if the place is known.
    pub fn as_str(&self) -> Option<&str> {
        self.0.as_deref()
    }

    /// The name that a call from here gives to what is inlined for it. A name is a path, which a position may follow.
    pub fn scope(&self) -> Option<&str> {
        /// So many bytes of the end of a name are kept.
        const LONGEST: usize = 200;
        let name = self.as_str().filter(|place| place.contains('/'))?.split(" (").next()?;
        Some(&name[name.ceil_char_boundary(name.len().saturating_sub(LONGEST))..])
    }

    /// The place behind the [name](Self::scope) of the call that it is inlined for.
    pub fn within(&self, scope: Option<&str>) -> Self {
        scope.zip(self.as_str()).map_or_else(|| self.clone(), |(scope, own)| Self::new([scope, "/", own].concat()))
    }
}

impl PartialEq for Location {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Location {}

impl Hash for Location {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

/// An operation applied to values.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Instruction {
    /// What it does.
    pub op: Op,
    /// The values that it reads.
    pub operands: Values,
    /// The computations that it runs.
    pub regions: Vec<Region>,
    /// The shapes of its results.
    pub shapes: Shapes,
    /// Where it came from.
    pub location: Location,
}

impl Instruction {
    /// The shape of the first result, which for most operations is the only one.
    pub fn shape(&self) -> &Shape {
        &self.shapes[0]
    }

    /// Whether it must run, and in program order, even if nothing uses its results.
    pub fn has_side_effect(&self) -> bool {
        matches!(&self.op, Op::CustomCall(call) if call.has_side_effect)
            || matches!(self.op, Op::Collective(_))
            || self.regions.iter().any(|region| region.has_side_effect())
    }

    /// The operation and its place, to put in front of an error.
    pub fn describe(&self) -> String {
        match self.location.as_str() {
            Some(place) => format!("{} at {place}", self.op.name()),
            None => self.op.name().to_owned(),
        }
    }
}

/// A function from arrays to arrays. Equality and hashing go by structure, and the hash is kept.
#[derive(Clone, PartialEq, Eq)]
pub struct Computation {
    // First, so that unequal computations are told apart at once.
    hash: u64,
    has_side_effect: bool,
    depth: usize,
    instructions: Vec<Instruction>,
    parameters: Vec<Value>,
    results: Vec<Value>,
}

impl Computation {
    pub(crate) fn new(instructions: Vec<Instruction>, parameters: Vec<Value>, results: Vec<Value>) -> Self {
        let mut hasher = FxHasher::default();
        (&instructions, &results).hash(&mut hasher);
        let has_side_effect = instructions.iter().any(Instruction::has_side_effect);
        let depth = instructions.iter().flat_map(|i| &i.regions).map(|region| region.depth + 1).max().unwrap_or(0);
        Self { hash: hasher.finish(), has_side_effect, depth, instructions, parameters, results }
    }

    /// The instructions, each after those that define its operands.
    pub fn instructions(&self) -> &[Instruction] {
        &self.instructions
    }

    /// The values of the parameters, in order.
    pub fn parameters(&self) -> &[Value] {
        &self.parameters
    }

    /// The values returned, in order.
    pub fn results(&self) -> &[Value] {
        &self.results
    }

    /// The instruction that defines a value.
    pub fn definition(&self, value: Value) -> &Instruction {
        &self.instructions[value.instruction()]
    }

    /// The shape of a value.
    pub fn shape(&self, value: Value) -> &Shape {
        &self.definition(value).shapes[value.result()]
    }

    /// The shapes of the parameters.
    pub fn parameter_shapes(&self) -> impl ExactSizeIterator<Item = &Shape> + Clone {
        self.parameters.iter().map(|&value| self.shape(value))
    }

    /// The shapes of the results.
    pub fn result_shapes(&self) -> impl ExactSizeIterator<Item = &Shape> + Clone {
        self.results.iter().map(|&value| self.shape(value))
    }

    /// Whether any instruction, at any depth, has a side effect.
    pub fn has_side_effect(&self) -> bool {
        self.has_side_effect
    }

    /// Whether, as the body of a loop, it returns this slot of the state as it got it.
    pub fn passes_on(&self, slot: usize) -> bool {
        self.results()[slot] == self.parameters()[slot]
    }

    /// The function that it applies, if it does nothing else with its two parameters.
    pub fn plain_combiner(&self) -> Option<BinaryOp> {
        let &[result] = self.results() else { return None };
        let Instruction { op: Op::Binary(op), operands, .. } = self.definition(result) else { return None };
        let commutes = matches!(op, BinaryOp::Add | BinaryOp::Multiply);
        let parameters = self.parameters();
        (operands[..] == *parameters || commutes && operands.iter().rev().eq(parameters)).then_some(*op)
    }

    /// How deeply regions nest inside it: zero if there are none.
    pub fn depth(&self) -> usize {
        self.depth
    }

    /// For each instruction, how often its results are operands or results of the computation.
    pub fn use_counts(&self) -> Vec<usize> {
        let mut uses = vec![0; self.instructions.len()];
        let read = self.instructions.iter().flat_map(|instruction| &instruction.operands).chain(&self.results);
        read.for_each(|value| uses[value.instruction()] += 1);
        uses
    }

    /// For each instruction, whether it is a parameter, has a side effect, or leads to one or to a result.
    pub fn live_instructions(&self) -> Vec<bool> {
        let mut live = vec![false; self.instructions.len()];
        for value in self.results.iter().chain(&self.parameters) {
            live[value.instruction()] = true;
        }
        for (position, instruction) in self.instructions.iter().enumerate().rev() {
            live[position] |= instruction.has_side_effect();
            if live[position] {
                for operand in &instruction.operands {
                    live[operand.instruction()] = true;
                }
            }
        }
        live
    }
}

impl Hash for Computation {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}
