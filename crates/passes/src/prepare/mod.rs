//! Rewrites the operations that have no direct lowering, and those that have a faster form.

mod bitcast;
mod complex_parts;
mod computed_matrix;
mod long_window;
mod loop_matrices;
mod loop_outputs;
mod loop_state;
mod ragged;
mod scan;
mod select_and_scatter;
mod tiny_linalg;
mod updates;

use std::sync::Arc;

use pjrt_cpu_ir::{Builder, Computation, Instruction, Op, Region, Result, ScatterDims, Value, ValueMap, Values};
use pjrt_cpu_target::Target;
use rustc_hash::FxHashMap;

pub(crate) use self::ragged::Ragged;
use self::scan::Scan;
use crate::dot_route::{Route, route};
use crate::forms::SHORT_ROW;
use crate::{Pass, PassManager, Rewrites, overwrites};

/// Adds a `while` or a `case` as one fusion and gives its results, if that suits it.
pub type NativeControl<'a> = &'a dyn Fn(&mut Builder, &Instruction) -> Result<Option<Values>>;

/// A simplified computation in the forms that fusion takes. Which control flow is native decides how its regions are
/// rewritten, so that is asked along the way.
pub fn prepare(computation: &Computation, passes: &PassManager, native: NativeControl) -> Result<Computation> {
    passes.run_with_rewrites(Pass::Prepare, |rewrites| {
        let prepared = Preparer { target: passes.target(), rewrites: &rewrites, native, done: FxHashMap::default() }
            .computation(computation, true)?;
        Ok((prepared, rewrites.made()))
    })
}

struct Preparer<'a> {
    target: Target,
    rewrites: &'a Rewrites,
    native: NativeControl<'a>,
    done: FxHashMap<(Region, bool), Region>,
}

impl Preparer<'_> {
    /// `has_thunks` is false inside scalar code, where control flow is native already.
    fn computation(&mut self, computation: &Computation, has_thunks: bool) -> Result<Computation> {
        let reordered = self.rewrites.try_attempt(Pass::ReadBeforeUpdate, || overwrites::read_first(computation))?;
        let computation = reordered.as_ref().unwrap_or(computation);
        let (mut builder, mut map) = (Builder::new(), ValueMap::default());
        let uses = computation.use_counts();
        for instruction in computation.instructions() {
            builder.set_location(instruction.location.clone());
            let operands = map.all(&instruction.operands);
            if let Op::Dot(dims) = &instruction.op {
                let rerouted = match route(computation, &uses, instruction, self.target).0 {
                    Route::Reduction(matrix) => self.rewrites.attempt(Pass::ReduceComputedMatrices, || {
                        Some(computed_matrix::reduce(&mut builder, dims, &operands, matrix))
                    }),
                    Route::Ragged if has_thunks => self.rewrites.try_attempt(Pass::MultiplyGroups, || {
                        let multiply =
                            |own: Ragged| own.multiply(&mut builder, |value| map.get(value), instruction.shape());
                        Ragged::of(computation, instruction, dims).map(multiply).transpose()
                    })?,
                    Route::Parts(matrix) if has_thunks => self.rewrites.attempt(Pass::SplitComplexVectors, || {
                        Some(complex_parts::multiply(&mut builder, dims, &operands, matrix, instruction.shape()))
                    }),
                    _ => None,
                };
                map.push(&[rerouted.unwrap_or_else(|| builder.copy(instruction, &operands)[0])]);
            } else {
                map.push(&self.instruction(&mut builder, instruction, &operands, has_thunks)?);
            }
        }
        builder.finish(&map.all(computation.results()))
    }

    fn with_regions(&mut self, instruction: &Instruction, has_thunks: bool) -> Result<Instruction> {
        let mut region = |region: &Region| {
            let key = (region.clone(), has_thunks);
            if !self.done.contains_key(&key) {
                let prepared = Arc::new(self.computation(region, has_thunks)?);
                self.done.insert(key.clone(), prepared);
            }
            Ok(self.done[&key].clone())
        };
        Ok(Instruction {
            regions: instruction.regions.iter().map(&mut region).collect::<Result<_>>()?,
            ..instruction.clone()
        })
    }

    fn instruction(
        &mut self,
        builder: &mut Builder,
        instruction: &Instruction,
        operands: &[Value],
        has_thunks: bool,
    ) -> Result<Values> {
        let (single, rewrites) = (|value| Ok(Values::from_slice(&[value])), self.rewrites);
        match &instruction.op {
            Op::Bitcast => single(bitcast::expand(builder, operands[0], instruction.shape(), has_thunks)?),
            &Op::Scan { axis, reverse, combine } => {
                single(Scan { axis, reverse, combine }.add(builder, operands[0], has_thunks))
            }
            Op::SelectAndScatter(window) => {
                single(select_and_scatter::expand(builder, &self.with_regions(instruction, false)?, window, operands)?)
            }
            Op::ReduceWindow(window) if has_thunks => {
                let reduction = self.with_regions(instruction, false)?;
                let scanned = || long_window::by_scans(builder, &reduction, window, operands);
                let scanned = rewrites.attempt(Pass::ScanLongWindows, scanned);
                Ok(scanned.map_or_else(|| builder.copy(&reduction, operands), |value| Values::from_slice(&[value])))
            }
            Op::While | Op::Case => {
                let mut results = self.control(builder, instruction, operands, has_thunks)?;
                results.truncate(instruction.shapes.len());
                Ok(results)
            }
            Op::CustomCall(_) | Op::TriangularSolve(_)
                if !has_thunks
                    && let Some(results) = rewrites
                        .attempt(Pass::UnrollTinyLinalg, || tiny_linalg::expand(builder, instruction, operands)) =>
            {
                Ok(results)
            }
            Op::DynamicUpdateSlice if has_thunks => {
                let staged = || updates::slice_from_target(builder, instruction, operands);
                let staged = rewrites.attempt(Pass::StageOverlappingUpdates, staged);
                single(staged.unwrap_or_else(|| builder.copy(instruction, operands)[0]))
            }
            Op::Scatter(dims) if has_thunks => self.scatter(builder, instruction, dims, operands),
            Op::Transpose(permutation) => {
                let stacked =
                    rewrites.attempt(Pass::StackAlongLastAxis, || stack_last(builder, operands[0], permutation));
                single(stacked.unwrap_or_else(|| builder.copy(instruction, operands)[0]))
            }
            _ if instruction.regions.is_empty() => Ok(builder.copy(instruction, operands)),
            _ => Ok(builder.copy(&self.with_regions(instruction, false)?, operands)),
        }
    }

    fn scatter(
        &mut self,
        builder: &mut Builder,
        scatter: &Instruction,
        dims: &ScatterDims,
        operands: &[Value],
    ) -> Result<Values> {
        let in_parts = || updates::scatter_in_parts(builder, scatter, dims, operands);
        if let Some(result) = self.rewrites.attempt(Pass::SplitScatters, in_parts) {
            return Ok(Values::from_slice(&[result]));
        }
        let hoisted = self
            .rewrites
            .attempt(Pass::HoistScatterIndices, || updates::indices_first(builder, scatter, dims, operands));
        Ok(builder.copy(&self.with_regions(scatter, false)?, hoisted.as_deref().unwrap_or(operands)))
    }

    /// Adds a `while` or a `case`, which may get more results than it had.
    fn control(
        &mut self,
        builder: &mut Builder,
        instruction: &Instruction,
        operands: &[Value],
        has_thunks: bool,
    ) -> Result<Values> {
        let (is_thunk_loop, rewrites) = (has_thunks && instruction.op == Op::While, self.rewrites);
        let unset = || if is_thunk_loop { loop_outputs::leave_unset(builder, instruction, operands) } else { Ok(None) };
        let unset = rewrites.try_attempt(Pass::LeaveOutputsUnset, unset)?;
        let operands = unset.as_deref().unwrap_or(operands);
        let native = loop_state::pass_tables(builder, &self.with_regions(instruction, false)?, operands)?;
        if !has_thunks {
            return Ok(builder.copy(&native, &native.operands));
        }
        if let Some(results) = rewrites.try_attempt(Pass::NativeControlFlow, || (self.native)(builder, &native))? {
            return Ok(results);
        }
        if !is_thunk_loop {
            return Ok(builder.copy(&self.with_regions(instruction, true)?, operands));
        }
        let rearranged = || loop_matrices::rearrange_once(builder, instruction, operands, self.target);
        let repeat = rewrites.try_attempt(Pass::TransposeLoopMatrices, rearranged)?;
        let repeat = repeat.unwrap_or_else(|| Instruction { operands: operands.into(), ..instruction.clone() });
        let repeat = self.with_regions(&repeat, true)?;
        let rotated = rewrites.try_attempt(Pass::RotateLoops, || loop_state::rotate(builder, &repeat))?;
        Ok(rotated.unwrap_or_else(|| builder.copy(&repeat, &repeat.operands)))
    }
}

/// Joins a few arrays along the last axis, in place of joining them along another and transposing that there.
fn stack_last(builder: &mut Builder, operand: Value, permutation: &[usize]) -> Option<Value> {
    let stack = builder.definition(operand);
    let &Op::Concatenate(axis) = &stack.op else { return None };
    let is_stack = stack.shape().dims[axis] == stack.operands.len();
    if permutation.last() != Some(&axis) || !is_stack || stack.operands.len() > SHORT_ROW {
        return None;
    }
    let pieces: Values =
        stack.operands.clone().into_iter().map(|piece| builder.transpose(piece, permutation)).collect();
    Some(builder.concatenate(&pieces, permutation.len() - 1))
}
