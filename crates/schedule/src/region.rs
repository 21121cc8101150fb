//! Gives the values of a region their buffers, and writes its thunks.

use std::sync::Arc;

use pjrt_cpu_ir::{Computation, Error, FusionKind, Instruction, Literal, Op, Result};
use rustc_hash::FxHashMap;

use crate::analysis::{Analysis, Facts, Sharing, Work};
use crate::buffers::{Access, EMPTY};
use crate::cost::{self, Estimate};
use crate::kernels::Fusion;
use crate::label::Label;
use crate::layout::ALIGNMENT;
use crate::library::Needs;
use crate::order::schedule;
use crate::planner::Planner;
use crate::thunk::{Action, KernelCall, LibraryCall, Place, Span, Thunk};

/// The most instructions that a program may have, counting a region once for each use.
const MOST_INSTRUCTIONS: usize = 1 << 23;

/// An instruction whose operands and results have memory.
pub(crate) struct Placed<'a, 'c> {
    pub instruction: &'c Instruction,
    pub operands: Vec<Span>,
    pub results: Vec<Span>,
    pub facts: &'a [Facts],
}

impl Placed<'_, '_> {
    /// The operand whose memory this result has taken.
    pub(crate) fn donor(&self, result: usize) -> Option<usize> {
        let span = self.results[result];
        self.facts[result]
            .sharing
            .candidates()
            .iter()
            .copied()
            .find(|&operand| span.bytes > 0 && self.operands[operand] == span)
    }
}

impl<'c> Planner<'_, '_, 'c> {
    /// Plans a region whose parameters fill these buffers. Its results go to their targets where that costs nothing.
    /// Returns the thunks, and where the results are.
    pub(crate) fn region(
        &mut self,
        computation: &'c Computation,
        parameters: &[usize],
        targets: &[Option<usize>],
    ) -> Result<(Vec<Thunk>, Vec<Span>)> {
        self.compiler.planned += computation.instructions().len();
        if self.compiler.planned > MOST_INSTRUCTIONS {
            return Err(Error::exhausted(format!("the program expands to more than {MOST_INSTRUCTIONS} instructions")));
        }
        let analysis = self.compiler.analysis(computation, self.target.threads)?;
        let order = schedule(&analysis, &overwrites(parameters, targets), self.compiler.options.overlaps_exchanges);
        let wishes = wishes(&analysis, &order, targets);
        let mut spans = vec![EMPTY; analysis.values.len()];
        for (&value, &buffer) in computation.parameters().iter().zip(parameters) {
            spans[analysis.number(value)] = self.buffers.whole(buffer);
            self.buffers[buffer].pending += analysis.facts(value).uses;
        }
        let mut thunks = Vec::new();
        for position in order {
            let (instruction, numbers) = (&computation.instructions()[position], analysis.results_of(position));
            for shape in instruction.shapes.iter().filter(|shape| shape.count() > 1) {
                self.compiler.widest_element = self.compiler.widest_element.max(shape.element.real().size());
            }
            if !matches!(instruction.op, Op::Parameter(_)) {
                let operands = instruction.operands.iter().map(|&operand| spans[analysis.number(operand)]).collect();
                let mut placed =
                    Placed { instruction, operands, results: Vec::new(), facts: &analysis.values[numbers.clone()] };
                self.place_results(&mut placed, &wishes[numbers.clone()], &mut thunks);
                self.write_thunks(computation, &analysis.work[position], &placed, &mut thunks)?;
                self.release(&placed);
                spans[numbers].copy_from_slice(&placed.results);
            }
        }
        let results: Vec<Span> = computation.results().iter().map(|&value| spans[analysis.number(value)]).collect();
        results.iter().for_each(|span| self.buffers.touch(span.place.base));
        self.buffers.tick();
        Ok((thunks, results))
    }

    /// Finds memory for the results, and copies the operands that are to be updated but cannot be overwritten.
    fn place_results(&mut self, placed: &mut Placed<'_, 'c>, wishes: &[Option<usize>], thunks: &mut Vec<Thunk>) {
        placed.results = vec![EMPTY; placed.facts.len()];
        // Views come first, for they keep their operand alive. Updates are next, for they lose most by not getting it.
        let mut order: Vec<usize> = (0..placed.facts.len()).collect();
        order.sort_by_key(|&result| match placed.facts[result].sharing {
            Sharing::View { .. } => 0,
            Sharing::Must(_) | Sharing::Should(_) => 1,
            Sharing::Given | Sharing::May(_) => 2,
        });
        for result in order {
            let facts = &placed.facts[result];
            let span = self.choose(placed, facts, wishes[result]);
            // One use more than it has, to keep the other results out even if nothing reads it.
            self.buffers[span.place.base].pending += facts.uses + 1;
            self.buffers.touch(span.place.base);
            placed.results[result] = span;
            if let Sharing::Must(operand) = facts.sharing {
                let label = || Label::copy(&placed.instruction.shapes[result], &placed.instruction.location);
                thunks.extend(self.copy(placed.operands[operand].place, span, label));
            }
        }
    }

    fn choose(&mut self, placed: &Placed<'_, 'c>, facts: &Facts, wish: Option<usize>) -> Span {
        let bytes = facts.bytes;
        match (&placed.instruction.op, &facts.sharing) {
            _ if bytes == 0 => return EMPTY,
            (Op::Constant(literal), _) => return self.compiler.constants.span_of(literal, None),
            (_, &Sharing::View { operand, offset }) => {
                return Span { place: placed.operands[operand].place.plus(offset), bytes };
            }
            _ => {}
        }
        let buffers = &self.buffers;
        let candidates = facts.sharing.candidates().iter().map(|&operand| placed.operands[operand]);
        let dying =
            candidates.filter(|&span| span.bytes == bytes && buffers.is_dying(span)).map(|span| span.place.base);
        let is_update = facts.sharing.updated().is_some();
        let buffer = (dying.clone().find(|&buffer| is_update || Some(buffer) == wish))
            .or(wish.filter(|&target| buffers[target].pending == 0))
            .or(dying.clone().find(|&buffer| buffers[buffer].access == Access::Local));
        match buffer {
            Some(buffer) => self.buffers.whole(buffer),
            None => self.buffers.temporary(bytes),
        }
    }

    /// Ends an instruction.
    fn release(&mut self, placed: &Placed<'_, 'c>) {
        for span in placed.operands.iter().chain(&placed.results) {
            self.buffers[span.place.base].pending -= 1;
            self.buffers.touch(span.place.base);
        }
        self.buffers.tick();
    }

    /// The thunk that fills `to`, unless the bytes are there already.
    pub(crate) fn copy(&mut self, from: Place, to: Span, label: impl FnOnce() -> Label) -> Option<Thunk> {
        (from != to.place && to.bytes > 0).then(|| {
            let tasks = to.bytes.div_ceil(self.target.task_bytes());
            let estimate = Estimate::in_tasks(self.target.copy_cycles(to.bytes), tasks, self.target);
            let action = Action::Copy { from, to: to.place, bytes: to.bytes };
            Thunk::new(action, &Arc::new(label()), estimate, self.buffers.now())
        })
    }

    fn write_thunks(
        &mut self,
        computation: &Computation,
        work: &Work<'c>,
        placed: &Placed<'_, 'c>,
        thunks: &mut Vec<Thunk>,
    ) -> Result<()> {
        let label = || Label::of(computation, placed.instruction);
        let time = self.buffers.now();
        let actions = match work {
            Work::None => return Ok(()),
            &Work::Extract(offset) => {
                thunks.extend(self.copy(placed.operands[0].place.plus(offset), placed.results[0], label));
                return Ok(());
            }
            Work::Fusion(fusion) => self.kernel_calls(fusion, placed),
            &Work::Library(ref needs, weights) => {
                let estimate = cost::library(computation, placed.instruction, self.target);
                vec![(self.library_call(needs, weights, placed), estimate)]
            }
            Work::While => vec![self.repeat(placed)?],
            Work::Case => vec![self.case(placed)?],
            Work::Tiles(tiles) => vec![self.tiles(tiles, placed)?],
        };
        let label = Arc::new(label());
        thunks.extend(actions.into_iter().map(|(action, estimate)| Thunk::new(action, &label, estimate, time)));
        Ok(())
    }

    /// Working memory for the current instruction, at a multiple of [`ALIGNMENT`].
    pub(crate) fn scratch(&mut self, bytes: usize) -> Span {
        Span { bytes, ..self.buffers.temporary(bytes.checked_next_multiple_of(ALIGNMENT).unwrap_or(usize::MAX)) }
    }

    fn kernel_calls(&mut self, fusion: &Fusion, placed: &Placed<'_, 'c>) -> Vec<(Action, Estimate)> {
        if placed.instruction.op == Op::Fusion(FusionKind::Unset) {
            let owner = self.buffers.owner(placed.results[0].place);
            self.buffers[owner].is_unset = true;
        }
        let scratch = self.scratch(fusion.lowered.scratch_bytes);
        let spans = placed.operands.iter().chain(&placed.results).chain([&scratch]);
        let bytes = spans.clone().map(|span| span.bytes).fold(0, usize::saturating_add);
        let mut actions = Vec::new();
        for (stage, kernel) in
            fusion.lowered.stages.iter().zip(fusion.first_kernel..).filter(|(stage, _)| stage.items > 0)
        {
            let status = stage.polls.then_some(Place::start_of(self.status));
            let buffers: Box<[Place]> = spans.clone().map(|span| span.place).chain(status).collect();
            self.widest_call = self.widest_call.max(buffers.len());
            let task_items = self.target.task_size_on(bytes, stage.items, stage.item_alignment, stage.cycles);
            let call = KernelCall {
                kernel,
                buffers,
                operand_count: placed.operands.len(),
                polls: stage.polls,
                items: stage.items,
                task_items,
                gathered_at: None,
            };
            let estimate = Estimate::in_tasks(stage.cycles, stage.items.div_ceil(task_items), self.target);
            actions.push((Action::Kernel(call), estimate));
        }
        actions
    }

    fn library_call(&mut self, needs: &Needs, weights: Option<&'c Literal>, placed: &Placed<'_, 'c>) -> Action {
        let mut operands = placed.operands.clone();
        if let Some(weights) = weights {
            operands[1] = self.compiler.constants.span_of(weights, needs.packed);
        }
        for (result, facts) in placed.facts.iter().enumerate() {
            if let Some(operand) = facts.sharing.updated().or_else(|| placed.donor(result)) {
                operands[operand] = EMPTY;
            }
        }
        let scratch = self.scratch(needs.scratch_bytes);
        Action::Library(Box::new(LibraryCall {
            routine: needs.routine,
            operands,
            results: placed.results.clone(),
            scratch,
            is_ordered: needs.is_ordered,
            is_exchange: matches!(placed.instruction.op, Op::Collective(_)),
            overlapped: 0,
        }))
    }
}

/// Each result whose target is a parameter's buffer, with that parameter.
fn overwrites(parameters: &[usize], targets: &[Option<usize>]) -> Vec<(usize, usize)> {
    let owners: FxHashMap<usize, usize> = parameters.iter().copied().zip(0..).collect();
    targets.iter().enumerate().filter_map(|(result, target)| Some((result, *owners.get(&(*target)?)?))).collect()
}

/// For each value, the target that it would best be computed in: a result's own, and for other values the wish of the
/// result that can replace them in place.
fn wishes(analysis: &Analysis<'_>, order: &[usize], targets: &[Option<usize>]) -> Vec<Option<usize>> {
    let computation = analysis.computation;
    let mut wishes = vec![None; analysis.values.len()];
    let mut is_needed_later = vec![false; analysis.values.len()];
    for (&value, &target) in computation.results().iter().zip(targets) {
        is_needed_later[analysis.facts(value).root] = true;
        if let Some(root) = analysis.whole_root(value) {
            wishes[root] = wishes[root].or(target);
        }
    }
    for &position in order.iter().rev() {
        let operands = &computation.instructions()[position].operands;
        for number in analysis.results_of(position) {
            let facts = &analysis.values[number];
            for root in facts.sharing.candidates().iter().filter_map(|&operand| analysis.whole_root(operands[operand]))
            {
                if !is_needed_later[root] && analysis.values[root].bytes == facts.bytes {
                    let is_update = facts.sharing.updated().is_some();
                    wishes[root] = if is_update { wishes[number] } else { wishes[root].or(wishes[number]) };
                }
            }
        }
        operands.iter().for_each(|&operand| is_needed_later[analysis.facts(operand).root] = true);
    }
    wishes
}
