//! What a region's instructions do, and how their results relate to their operands' memory.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use pjrt_cpu_codegen::{InPlace, view_offset};
use pjrt_cpu_ir::{Computation, FusionKind, Instruction, Op, Result, RowTiles, Value};
use pjrt_cpu_kernels::base::Context;

use super::Compiler;
use super::kernels::Fusion;
use crate::library::{self, Routine, Site};

/// What an instruction needs at run time.
pub(super) enum Work<'c> {
    /// Nothing: it is dead, or its results are there already.
    None,
    /// A copy of the operand's bytes from this offset on.
    Extract(usize),
    Fusion(&'c Fusion),
    Library(Arc<dyn Routine>),
    While,
    Case,
    Tiles(&'c RowTiles),
    SideBySide,
}

/// How a value's memory relates to that of its instruction's operands, which are named by position.
#[derive(Clone)]
pub(super) enum Sharing {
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
    pub(super) fn updated(&self) -> Option<usize> {
        match *self {
            Self::Must(operand) | Self::Should(operand) => Some(operand),
            _ => None,
        }
    }

    /// The operands whose memory it can take.
    pub(super) fn candidates(&self) -> &[usize] {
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
pub(super) struct Facts {
    pub bytes: usize,
    pub sharing: Sharing,
    /// How often a live instruction takes it, or the region returns it.
    pub uses: usize,
    /// The value of which it is a view, or itself.
    pub root: usize,
    /// The parameter that it is, whole, after any number of updates in place.
    origin: Option<usize>,
}

/// The facts about a region that hold wherever it is used. Values are numbered in the order of their definitions.
pub(super) struct Analysis<'c> {
    pub computation: &'c Computation,
    pub is_live: Vec<bool>,
    pub work: Vec<Work<'c>>,
    pub values: Vec<Facts>,
    /// The number of each instruction's first result, and then the count of all.
    first_values: Vec<usize>,
}

impl<'c> Analysis<'c> {
    fn new(computation: &'c Computation) -> Self {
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

    pub(super) fn number(&self, value: Value) -> usize {
        self.first_values[value.instruction()] + value.result()
    }

    /// The numbers of an instruction's results.
    pub(super) fn results_of(&self, position: usize) -> Range<usize> {
        self.first_values[position]..self.first_values[position + 1]
    }

    /// The instruction that defines the value with this number.
    pub(super) fn position_of(&self, number: usize) -> usize {
        self.first_values.partition_point(|&first| first <= number) - 1
    }

    pub(super) fn facts(&self, value: Value) -> &Facts {
        &self.values[self.number(value)]
    }

    /// The value's root, if it has the same bytes.
    pub(super) fn whole_root(&self, value: Value) -> Option<usize> {
        let facts = self.facts(value);
        Some(facts.root).filter(|&root| self.values[root].bytes == facts.bytes)
    }

    /// The parameter that this result is, unchanged.
    fn passed_parameter(&self, result: usize) -> Option<usize> {
        let root = &self.values[self.whole_root(self.computation.results()[result])?];
        root.origin.filter(|_| matches!(root.sharing, Sharing::Given))
    }

    fn link_values(&mut self) {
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
    fn extract_views_of_updated_arrays(&mut self) {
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

impl<'c> Compiler<'c> {
    pub(super) fn analysis(&mut self, computation: &'c Computation, context: Context<'_>) -> Result<Rc<Analysis<'c>>> {
        let key = (std::ptr::from_ref(computation), context.threads.count());
        if let Some(analysis) = self.analyses.get(&key) {
            return Ok(analysis.clone());
        }
        let mut analysis = Analysis::new(computation);
        for position in 0..computation.instructions().len() {
            let (work, sharings) = self.classify(&analysis, position, context)?;
            analysis.work.push(work);
            for (number, sharing) in analysis.results_of(position).zip(sharings) {
                analysis.values[number].sharing = sharing;
            }
        }
        analysis.link_values();
        analysis.extract_views_of_updated_arrays();
        analysis.link_values();
        Ok(self.analyses.entry(key).or_insert(Rc::new(analysis)).clone())
    }

    /// An instruction's work, and the sharing of its results. Those left out share nothing.
    fn classify(
        &mut self,
        analysis: &Analysis<'c>,
        position: usize,
        context: Context<'_>,
    ) -> Result<(Work<'c>, Vec<Sharing>)> {
        let computation = analysis.computation;
        let instruction = &computation.instructions()[position];
        let results = 0..instruction.shapes.len();
        let same_as = |operand| Sharing::View { operand, offset: 0 };
        Ok(match &instruction.op {
            _ if !analysis.is_live[position] => (Work::None, Vec::new()),
            Op::Parameter(_) | Op::Constant(_) => (Work::None, vec![Sharing::Given]),
            Op::AfterAll => (Work::None, Vec::new()),
            Op::Barrier => (Work::None, results.map(same_as).collect()),
            Op::Fusion(FusionKind::SideBySide) => (Work::SideBySide, Vec::new()),
            &Op::Fusion(kind) if kind != FusionKind::Dot => {
                let fusion = self.kernels.get(kind, &instruction.regions[0]);
                (Work::Fusion(fusion), fusion.lowered.in_place.iter().cloned().map(Sharing::from).collect())
            }
            Op::While => {
                let body = self.analysis(&instruction.regions[1], context)?;
                let sharing = |k| if body.passed_parameter(k) == Some(k) { same_as(k) } else { Sharing::Must(k) };
                (Work::While, results.map(sharing).collect())
            }
            Op::Case => {
                let branches = instruction.regions.iter().map(|branch| self.analysis(branch, context));
                let branches = branches.collect::<Result<Vec<_>>>()?;
                (Work::Case, results.map(|result| case_sharing(&branches, result)).collect())
            }
            Op::RowTiles(tiles) => (
                Work::Tiles(tiles),
                results.map(|result| tile_sharing(computation, instruction, tiles, result)).collect(),
            ),
            _ => match view_offset(computation, instruction) {
                Some(offset) => (Work::None, vec![Sharing::View { operand: 0, offset }]),
                None => {
                    let is_read = analysis.values[analysis.results_of(position)].iter().map(|facts| facts.uses > 0);
                    let site = Site::new(computation, instruction, is_read.collect(), context);
                    let routine = library::prepare(&site).map_err(|error| error.context(instruction.describe()))?;
                    let sharings = results.map(|result| routine.in_place(result).into()).collect();
                    (Work::Library(routine.into()), sharings)
                }
            },
        })
    }
}

/// A case's first operand is its index, so a branch's parameter `p` is operand `p + 1`.
fn case_sharing(branches: &[Rc<Analysis<'_>>], result: usize) -> Sharing {
    let passed = branches[0].passed_parameter(result);
    let origin = branches.iter().find_map(|branch| branch.facts(branch.computation.results()[result]).origin);
    match origin {
        Some(parameter)
            if branches.iter().all(|branch| passed.is_some() && branch.passed_parameter(result) == passed) =>
        {
            Sharing::View { operand: parameter + 1, offset: 0 }
        }
        Some(parameter) => Sharing::Should(parameter + 1),
        None => Sharing::May(Vec::new()),
    }
}

/// A result can replace an operand of which each tile reads just the bytes that it writes.
fn tile_sharing(computation: &Computation, instruction: &Instruction, tiles: &RowTiles, result: usize) -> Sharing {
    let body = &instruction.regions[0];
    let tile = body.shape(body.results()[result]);
    let lines_up = |&operand: &usize| {
        let (whole, part) = (computation.shape(instruction.operands[operand]), body.shape(body.parameters()[operand]));
        whole.bytes() == instruction.shapes[result].bytes()
            && part.bytes() == tile.bytes()
            && tiles.operand_steps[operand] == part.count()
    };
    Sharing::May((0..instruction.operands.len()).filter(lines_up).collect())
}
