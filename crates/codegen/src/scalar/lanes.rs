//! Runs the scalar code of a [batch](pjrt_cpu_fusion::batch)'s members side by side, one in each lane.

use pjrt_cpu_ir::{Computation, Error, Instruction, Result, Shape};
use pjrt_cpu_kernel_ir::{Builder, IndexOp};

use super::{Mode, Storages, elements, run, status_buffer, steps, tracer};
use crate::graph::{Emitter, Lanes, Storage};
use crate::{InPlace, Lowered, Stage};
use pjrt_cpu_fusion::batch::{self, Batch};
use pjrt_cpu_fusion::likely_trips;
use pjrt_cpu_fusion::scalar::placement::Placement;
use pjrt_cpu_fusion::scalar::placement_in_lanes;
use pjrt_cpu_fusion::scalar::residence::Residence;

/// A thread's share of the batch fills the widest vectors.
const SHARE: usize = 16;
/// A trip of fewer values than this waits for the rows that it writes. Threads then need long parts of those, for they
/// fight over the cache lines at the ends.
const LIGHT_TRIP: usize = 64;
const SHARE_OF_ROWS: usize = 256;

/// Lowers a loop fusion that is one `while`.
pub(crate) fn lower(region: &Computation) -> Result<Lowered> {
    let found = batch::find(region).and_then(|batch| Some((placement_in_lanes(&batch)?, batch)));
    let (Placement { residence, owners }, Batch { size, member, strides }) =
        found.ok_or_else(|| Error::internal("a loop has lost its batch"))?;
    let (mut b, operand_count) = (Builder::new(), member.parameters().len());
    let share = (b.index(IndexOp::Begin), b.index(IndexOp::End));
    let whole = (b.index_const(0), b.index_const(size as i64));
    let lanes = Lanes { first: b.begin_for_lanes(), count: size };
    let place = |b: &mut Builder, buffer: usize| {
        let pointer = b.index(IndexOp::Buffer(buffer));
        strides[buffer].map_or(Storage::Memory(pointer), |stride| Storage::Batched { pointer, stride, lanes })
    };
    let argument = |(operand, shape): (usize, &Shape)| {
        let result = owners.iter().position(|&owner| owner == Some(operand));
        match place(&mut b, result.map_or(operand, |result| operand_count + result)) {
            own @ Storage::Batched { .. } if !residence.is_large(shape) => {
                Storage::Registers(elements(&mut b, &own, shape).into())
            }
            storage => storage,
        }
    };
    let arguments: Vec<Storage> = member.parameter_shapes().enumerate().map(argument).collect();
    let results =
        run(&mut b, &member, &arguments, Mode { residence, lanes: Some(lanes), status: status_buffer(region) })?;
    let mut in_place = Vec::new();
    for (result, (storage, shape)) in results.iter().zip(member.result_shapes()).enumerate() {
        let stride = strides[operand_count + result];
        if let Some(owner) = owners[result] {
            in_place.push(InPlace::Must(owner));
            continue;
        }
        let numbers = elements(&mut b, storage, shape);
        place(&mut b, operand_count + result).set_all(&mut b, shape.element, &numbers);
        // A member has read all of its own small operands by now. Shared ones are still to be read by other members.
        let fits = |&(operand, own): &(usize, &Shape)| stride.is_some() && strides[operand] == stride && own == shape;
        in_place.push(InPlace::May(member.parameter_shapes().enumerate().filter(fits).map(|fit| fit.0).collect()));
    }
    let writes_rows = owners.iter().zip(&strides[operand_count..]).any(|own| matches!(own, (Some(_), Some(1))));
    let item_alignment = if writes_rows && b.value_count() < LIGHT_TRIP { SHARE_OF_ROWS } else { SHARE };
    // A batch that is never shared has constant bounds, and so can take all its lanes in one pass.
    let (start, end) = if size <= item_alignment { whole } else { share };
    b.end_for_lanes(lanes.first, start, end);
    let kernel = b.finish(size);
    let steps = (kernel.value_types.len() as u64).saturating_mul(likely_trips(member.definition(member.results()[0])));
    let cycles = steps.saturating_mul(size.div_ceil(SHARE) as u64);
    Ok(Lowered {
        stages: vec![Stage { kernel, items: size, item_alignment, cycles, polls: true }],
        scratch_bytes: 0,
        in_place,
    })
}

/// Updates an array whose elements differ from lane to lane.
pub(super) fn update(
    b: &mut Builder,
    computation: &Computation,
    instruction: &Instruction,
    operands: Storages,
    residence: Residence,
    lanes: Lanes,
) -> Result<Storages> {
    let target = |(operand, shape): (&Storage, &Shape)| match residence.is_large(shape) {
        true => operand.clone(),
        false => Storage::Registers(elements(b, operand, shape).into()),
    };
    let results: Storages = operands.iter().zip(&instruction.shapes).map(target).collect();
    let buffers: Vec<Storage> = operands.iter().chain(&results).cloned().collect();
    let mut tracer = tracer(computation, instruction, &buffers, Some(lanes));
    let steps = steps(&mut tracer, instruction)?;
    let mut emitter = Emitter::in_scalar_code(b, &tracer, buffers, Some(lanes));
    steps.iter().try_for_each(|stores| emitter.stores(stores))?;
    Ok(emitter.buffers.drain(operands.len()..).collect())
}
