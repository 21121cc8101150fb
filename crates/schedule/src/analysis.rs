//! What a region's instructions do, and how their results relate to their operands' memory.

use std::ops::Range;

use pjrt_cpu_codegen::InPlace;
use pjrt_cpu_ir::{Computation, Literal, Op, RowTiles, Value};

use crate::kernels::Fusion;
use crate::library::Needs;

/// What an instruction needs at run time.
pub(crate) enum Work<'c> {
    /// Nothing: it is dead, or its results are there already.
    None,
    /// A copy of the operand's bytes from this offset on.
    Extract(usize),
    Fusion(&'c Fusion),
    /// With the constant that it packs, if any.
    Library(Needs, Option<&'c Literal>),
    While,
    Case,
    Tiles(&'c RowTiles),
}

/// How a value's memory relates to that of its instruction's operands, which are named by position.
#[derive(Clone)]
pub(crate) enum Sharing {
    /// It is a parameter or a constant.
    Given,
    /// It lies in the operand.
    View { operand: usize, offset: usize },
    /// It starts out as the operand, which is copied if it cannot be overwritten.
    Must(usize),
    /// If it takes the operand's memory, that spares a copy inside the instruction.
    Should(usize),
    /// It can take the memory of one of these.
    May(Vec<usize>),
}

impl Sharing {
    /// The operand that is copied unless it can be overwritten.
    pub(crate) fn updated(&self) -> Option<usize> {
        match *self {
            Self::Must(operand) | Self::Should(operand) => Some(operand),
            _ => None,
        }
    }

    /// The operands whose memory it can take.
    pub(crate) fn candidates(&self) -> &[usize] {
        match self {
            Self::Given | Self::View { .. } => &[],
            Self::Must(operand) | Self::Should(operand) => std::slice::from_ref(operand),
            Self::May(operands) => operands,
        }
    }
}

impl From<InPlace> for Sharing {
    fn from(in_place: InPlace) -> Self {
        match in_place {
            InPlace::May(operands) => Self::May(operands),
            InPlace::Must(operand) => Self::Must(operand),
        }
    }
}

/// What is known about one value.
pub(crate) struct Facts {
    pub bytes: usize,
    pub sharing: Sharing,
    /// How often a live instruction takes it, or the region returns it.
    pub uses: usize,
    /// The value of which it is a view, or itself.
    pub root: usize,
    /// The parameter that it is, whole, after any number of updates in place.
    pub(crate) origin: Option<usize>,
}

/// The facts about a region that hold wherever it is used. Values are numbered in the order of their definitions.
pub(crate) struct Analysis<'c> {
    pub computation: &'c Computation,
    pub is_live: Vec<bool>,
    pub work: Vec<Work<'c>>,
    pub values: Vec<Facts>,
    /// The number of each instruction's first result, and then the count of all.
    first_values: Vec<usize>,
}

impl<'c> Analysis<'c> {
    pub(crate) fn new(computation: &'c Computation) -> Self {
        let (mut first_values, mut values) = (vec![0], Vec::new());
        for instruction in computation.instructions() {
            for shape in &instruction.shapes {
                let root = values.len();
                values.push(Facts {
                    bytes: shape.bytes(),
                    sharing: Sharing::May(Vec::new()),
                    uses: 0,
                    root,
                    origin: None,
                });
            }
            first_values.push(values.len());
        }
        let is_live = computation.live_instructions();
        let live = computation.instructions().iter().zip(&is_live).filter(|(_, is_live)| **is_live);
        for value in live.flat_map(|(instruction, _)| &instruction.operands).chain(computation.results()) {
            values[first_values[value.instruction()] + value.result()].uses += 1;
        }
        Self { computation, is_live, work: Vec::new(), values, first_values }
    }

    pub(crate) fn number(&self, value: Value) -> usize {
        self.first_values[value.instruction()] + value.result()
    }

    /// The numbers of an instruction's results.
    pub(crate) fn results_of(&self, position: usize) -> Range<usize> {
        self.first_values[position]..self.first_values[position + 1]
    }

    /// The instruction that defines the value with this number.
    pub(crate) fn position_of(&self, number: usize) -> usize {
        self.first_values.partition_point(|&first| first <= number) - 1
    }

    pub(crate) fn facts(&self, value: Value) -> &Facts {
        &self.values[self.number(value)]
    }

    /// The value's root, if it has the same bytes.
    pub(crate) fn whole_root(&self, value: Value) -> Option<usize> {
        let facts = self.facts(value);
        Some(facts.root).filter(|&root| self.values[root].bytes == facts.bytes)
    }

    /// The parameter that this result is, unchanged.
    pub(crate) fn passed_parameter(&self, result: usize) -> Option<usize> {
        let root = &self.values[self.whole_root(self.computation.results()[result])?];
        root.origin.filter(|_| matches!(root.sharing, Sharing::Given))
    }

    /// The constant that a value is, if it has one use, and the numbers of the values that hold it on the way.
    pub(crate) fn sole_constant(&self, mut value: Value) -> Option<(&'c Literal, Vec<usize>)> {
        let mut numbers = Vec::new();
        while self.facts(value).uses == 1 {
            numbers.push(self.number(value));
            let definition = self.computation.definition(value);
            match &definition.op {
                Op::Constant(literal) => return Some((literal, numbers)),
                Op::Reshape => value = definition.operands[0],
                _ => break,
            }
        }
        None
    }

    pub(crate) fn link_values(&mut self) {
        for (position, instruction) in self.computation.instructions().iter().enumerate() {
            for number in self.results_of(position) {
                let (sharing, bytes) = (&self.values[number].sharing, self.values[number].bytes);
                let operand = |index: usize| self.facts(instruction.operands[index]);
                let (root, origin) = match (sharing, &instruction.op) {
                    (_, &Op::Parameter(index)) => (number, Some(index)),
                    (&Sharing::View { operand: index, .. }, _) => {
                        (operand(index).root, operand(index).origin.filter(|_| operand(index).bytes == bytes))
                    }
                    _ => (number, sharing.updated().and_then(|index| operand(index).origin)),
                };
                (self.values[number].root, self.values[number].origin) = (root, origin);
            }
        }
    }

    /// A view of an array that is updated would force a copy of all of it. Copying the small part is cheaper.
    pub(crate) fn extract_views_of_updated_arrays(&mut self) {
        let instructions = self.computation.instructions();
        let mut is_updated = vec![false; self.values.len()];
        for (position, instruction) in instructions.iter().enumerate() {
            for operand in self.values[self.results_of(position)].iter().filter_map(|facts| facts.sharing.updated()) {
                if let Some(root) = self.whole_root(instruction.operands[operand]) {
                    is_updated[root] = true;
                }
            }
        }
        for (position, instruction) in instructions.iter().enumerate() {
            let number = self.first_values[position];
            if let [Facts { sharing: Sharing::View { operand, offset }, bytes, .. }] =
                self.values[self.results_of(position)]
                && let Some(root) = self.whole_root(instruction.operands[operand])
                && is_updated[root]
                && bytes <= self.values[root].bytes / 2
            {
                self.values[number].sharing = Sharing::May(Vec::new());
                self.work[position] = Work::Extract(offset);
            }
        }
    }
}
