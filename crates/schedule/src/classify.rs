//! Finds each instruction's work, and whose memory its results may take.

use std::rc::Rc;

use pjrt_cpu_fusion::view_offset;
use pjrt_cpu_ir::{Computation, FusionKind, Instruction, Op, Result, RowTiles};

use crate::analysis::{Analysis, Sharing, Work};
use crate::library::Site;
use crate::planner::Compiler;

impl<'c> Compiler<'_, 'c> {
    pub(crate) fn analysis(&mut self, computation: &'c Computation, threads: usize) -> Result<Rc<Analysis<'c>>> {
        let key = (std::ptr::from_ref(computation), threads);
        if let Some(analysis) = self.analyses.get(&key) {
            return Ok(analysis.clone());
        }
        let mut analysis = Analysis::new(computation);
        for position in 0..computation.instructions().len() {
            let (work, sharings) = self.classify(&mut analysis, position, threads)?;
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
        analysis: &mut Analysis<'c>,
        position: usize,
        threads: usize,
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
            &Op::Fusion(kind) if kind != FusionKind::Dot => {
                let fusion = self.kernels.get(kind, &instruction.regions[0]);
                (Work::Fusion(fusion), fusion.lowered.in_place.iter().cloned().map(Sharing::from).collect())
            }
            Op::While => {
                let body = self.analysis(&instruction.regions[1], threads)?;
                let sharing = |k| if body.passed_parameter(k) == Some(k) { same_as(k) } else { Sharing::Must(k) };
                (Work::While, results.map(sharing).collect())
            }
            Op::Case => {
                let branches = instruction.regions.iter().map(|branch| self.analysis(branch, threads));
                let branches = branches.collect::<Result<Vec<_>>>()?;
                (Work::Case, results.map(|result| case_sharing(&branches, result)).collect())
            }
            Op::RowTiles(tiles) => (
                Work::Tiles(tiles),
                results.map(|result| tile_sharing(computation, instruction, tiles, result)).collect(),
            ),
            _ => match view_offset(computation, instruction) {
                Some(offset) => (Work::None, vec![Sharing::View { operand: 0, offset }]),
                None => self.library_work(analysis, position, threads)?,
            },
        })
    }

    fn library_work(
        &mut self,
        analysis: &mut Analysis<'c>,
        position: usize,
        threads: usize,
    ) -> Result<(Work<'c>, Vec<Sharing>)> {
        let computation = analysis.computation;
        let instruction = &computation.instructions()[position];
        let weights = instruction.operands.get(1).and_then(|&operand| analysis.sole_constant(operand));
        let site = Site {
            instruction,
            operands: instruction.operands.iter().map(|&operand| computation.shape(operand)).collect(),
            is_read: analysis.values[analysis.results_of(position)].iter().map(|facts| facts.uses > 0).collect(),
            is_serial: threads == 1,
            owns_weights: weights.is_some(),
        };
        let needs = self.library.prepare(site).map_err(|error| error.context(instruction.describe()))?;
        let (weights, holders) = weights.filter(|_| needs.packed.is_some()).unzip();
        // The packed weights take the constant's place.
        holders.into_iter().flatten().for_each(|number| analysis.values[number].bytes = 0);
        let sharings = needs.in_place.iter().cloned().map(Sharing::from).collect();
        Ok((Work::Library(needs, weights), sharings))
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
