//! Plans the instructions that run regions.

use pjrt_cpu_fusion::likely_trips;
use pjrt_cpu_ir::{Result, RowTiles};

use crate::analysis::Sharing;
use crate::buffers::Access;
use crate::cost::Estimate;
use crate::moves::misplaced;
use crate::planner::{Planner, Results};
use crate::region::Placed;
use crate::thunk::{Action, Loop, Span, TiledArray, Tiles};

/// Workers' arenas start this far apart at least, so that they share no pair of cache lines.
const ARENA_SPACING: usize = 128;
/// So many tiles for each thread keep them all busy.
const TILES_PER_THREAD: usize = 4;

impl<'c> Planner<'_, '_, 'c> {
    fn read_only(&mut self, spans: &[Span]) -> Vec<usize> {
        spans.iter().map(|&span| self.buffers.alias(span, Access::ReadOnly)).collect()
    }

    /// A region's buffers for the instruction's results, other than those that are views of operands.
    fn targets(&mut self, placed: &Placed<'_, 'c>) -> Vec<Option<usize>> {
        let results = placed.results.iter().zip(placed.facts);
        results
            .map(|(&span, facts)| {
                (!matches!(facts.sharing, Sharing::View { .. })).then(|| self.buffers.alias(span, Access::Target))
            })
            .collect()
    }

    /// A `while`, whose results already hold the initial state.
    pub(crate) fn repeat(&mut self, placed: &Placed<'_, 'c>) -> Result<(Action, Estimate)> {
        let (condition, body) = (&*placed.instruction.regions[0], &*placed.instruction.regions[1]);
        let start = self.buffers.now();
        let targets = self.targets(placed);
        let state: Vec<usize> = (targets.iter().zip(&placed.results))
            .map(|(target, &span)| target.unwrap_or_else(|| self.buffers.alias(span, Access::ReadOnly)))
            .collect();

        let spans: Vec<Span> = state.iter().map(|&buffer| self.buffers.whole(buffer)).collect();
        let tested = self.read_only(&spans);
        let (condition, predicate) = self.region(condition, &tested, &[None])?;

        let (mut thunks, results) = self.region(body, &state, &targets)?;
        let mut moves = misplaced(body, &results, &targets);
        let chains = self.take_chains(&mut moves);
        self.copy_all(body, moves, &mut thunks);
        let rings = chains.iter().map(|chain| self.ring(chain, start)).collect();
        let estimate = (Estimate::of(&condition) + Estimate::of(&thunks)).times(likely_trips(placed.instruction));
        let predicate = predicate[0].place;
        let repeat = Loop { condition, predicate, body: thunks, rings, gathered: Vec::new(), gathered_at: 0 };
        Ok((Action::While(Box::new(repeat)), estimate))
    }

    pub(crate) fn case(&mut self, placed: &Placed<'_, 'c>) -> Result<(Action, Estimate)> {
        let mut branches = Vec::new();
        for branch in &placed.instruction.regions {
            let targets = self.targets(placed);
            let mut parameters = self.read_only(&placed.operands[1..]);
            for (result, target) in targets.iter().enumerate() {
                if let (Some(operand), &Some(target)) = (placed.donor(result), target) {
                    parameters[operand - 1] = target;
                }
            }
            branches.push(self.region_into(branch, &parameters, &targets)?);
        }
        let longest = branches.iter().map(|branch| Estimate::of(branch)).max_by_key(|estimate| estimate.span);
        Ok((Action::Case { index: placed.operands[0].place, branches }, longest.unwrap_or_default()))
    }

    pub(crate) fn tiles(&mut self, tiles: &RowTiles, placed: &Placed<'_, 'c>) -> Result<(Action, Estimate)> {
        let region = &*placed.instruction.regions[0];
        let donors: Vec<_> = (0..placed.results.len()).map(|result| placed.donor(result)).collect();
        let threads = self.target.threads;
        // Threads that have no tile left help within the others', unless that is a small part of the time.
        let is_serial = tiles.count.is_multiple_of(threads) || tiles.count >= TILES_PER_THREAD * threads;
        let inner_threads = if is_serial { 1 } else { threads.min(2 * threads.div_ceil(tiles.count)) };
        let body = self.compiler.function(region, &donors, self.target.with_threads(inner_threads), Results::Kept)?;
        let cycles = Estimate::of(&body.thunks).times(tiles.count as u64).work;

        let operand_steps =
            region.parameter_shapes().zip(&tiles.operand_steps).map(|(shape, step)| step * shape.element.size());
        let operands = placed.operands.iter().zip(operand_steps).zip(0..);
        let results =
            placed.results.iter().zip(region.result_shapes().map(|shape| shape.bytes())).zip(body.parameter_count..);
        let array = |((span, step), port): ((&Span, usize), usize)| TiledArray { port, first: span.place, step };
        let arrays = operands.map(array).chain(results.map(array)).collect();

        let task_tiles = self.target.task_size(tiles.count, 1, cycles);
        let arena_step = body.arena_bytes.checked_next_multiple_of(ARENA_SPACING).unwrap_or(usize::MAX);
        let tasks = tiles.count.div_ceil(task_tiles);
        let arenas = self.scratch(arena_step.saturating_mul(threads.min(tasks))).place;
        let tiles = Tiles { body, count: tiles.count, task_tiles, arrays, arenas, arena_step, is_serial };
        Ok((Action::Tiles(Box::new(tiles)), Estimate::in_tasks(cycles, tasks * inner_threads, self.target)))
    }
}
