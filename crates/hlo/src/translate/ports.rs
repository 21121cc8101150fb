//! What a module says about its arguments and results: shardings and donations.

use std::ops::Range;

use hlo_proto::{HloComputationProto, HloInstructionProto, HloModuleProto, OpSharding, OpShardingType};
use pjrt_cpu_ir::{Donation, Error, Module, Port, Result, Sharding, ensure};
use pjrt_cpu_stablehlo::internal::{Type, transposed_iota};

use super::types::sizes;
use super::{parameters, shape_of, value_type};

pub fn describe(proto: &HloModuleProto, entry: &HloComputationProto, module: &mut Module) -> Result<()> {
    let parameters = parameters(entry)?;
    let root = entry.instructions.iter().find(|instruction| instruction.id == entry.root_id);
    let root = root.ok_or_else(|| Error::invalid("the entry computation has no root"))?;
    let types = parameters.iter().map(|parameter| value_type(shape_of(parameter)?)).collect::<Result<_>>()?;
    let (arguments, result) = (Type::tuple(types)?, value_type(shape_of(root)?)?);
    let arrays_at = |number: i64, path: &[i64]| -> Result<Range<usize>> {
        arguments.arrays_at(&sizes(&[&[number], path].concat())?).map_err(|error| error.context("a donated parameter"))
    };
    for (number, parameter) in parameters.iter().enumerate() {
        set_shardings(parameter, &mut module.parameters[arrays_at(number as i64, &[])?])?;
    }
    set_shardings(root, &mut module.results)?;
    for donor in proto.buffer_donor.iter().flat_map(|donors| &donors.entries) {
        let ports = &mut module.parameters[arrays_at(donor.parameter_number, &donor.parameter_shape_index)?];
        ports.iter_mut().for_each(|port| port.donation = Donation::Any);
    }
    for alias in proto.input_output_alias.iter().flat_map(|aliases| &aliases.entries) {
        let results =
            result.arrays_at(&sizes(&alias.output_shape_index)?).map_err(|e| e.context("an aliased result"))?;
        for (parameter, result) in arrays_at(alias.parameter_number, &alias.parameter_shape_index)?.zip(results) {
            module.parameters[parameter].donation = Donation::Result(result);
        }
    }
    let ports = module.parameters.iter().chain(&module.results);
    for (port, shape) in ports.zip(module.entry.parameter_shapes().chain(module.entry.result_shapes())) {
        if let Some(Sharding::Tiled { tiles, .. }) = &port.sharding {
            ensure!(tiles.len() == shape.rank(), "{shape} cannot be cut into {tiles:?} tiles");
        }
    }
    Ok(())
}

/// A tuple has one sharding for each array, or one for all.
fn set_shardings(instruction: &HloInstructionProto, ports: &mut [Port]) -> Result<()> {
    let Some(given) = &instruction.sharding else { return Ok(()) };
    for (index, port) in ports.iter_mut().enumerate() {
        port.sharding = sharding(given.tuple_shardings.get(index).or(given.tuple_shardings.first()).unwrap_or(given))?;
    }
    Ok(())
}

fn sharding(proto: &OpSharding) -> Result<Option<Sharding>> {
    let is_unreduced = proto.last_tile_dims().chain([proto.r#type()]).any(|kind| kind == OpShardingType::Unreduced);
    let is_cut_by_name =
        proto.named_sharding.iter().flat_map(|named| &named.dim_shardings).any(|dim| !dim.axes.is_empty());
    if is_unreduced || is_cut_by_name {
        return Err(Error::unimplemented("unreduced and named shardings are not supported in HLO"));
    }
    match proto.r#type() {
        OpShardingType::Replicated | OpShardingType::Maximal => return Ok(Some(Sharding::Replicated)),
        OpShardingType::Other => {}
        _ => return Ok(None),
    }
    let mut tiles = sizes(&proto.tile_assignment_dimensions)?;
    let mut partitions = sizes(&proto.tile_assignment_devices)?.into_vec();
    if partitions.is_empty() {
        let permutation: Vec<usize> = proto.iota_transpose_perm.iter().map(|&axis| axis as usize).collect();
        partitions = transposed_iota(&sizes(&proto.iota_reshape_dims)?, &permutation)?;
    }
    let count = tiles.iter().fold(1usize, |count, &size| count.saturating_mul(size));
    ensure!(count == partitions.len(), "{tiles:?} tiles do not match {} devices", partitions.len());
    let copy_axes = proto.last_tile_dims.len().max(proto.replicate_on_last_tile_dim.into());
    tiles.truncate(tiles.len().saturating_sub(copy_axes));
    let is_whole = tiles.iter().all(|&count| count == 1);
    Ok(Some(if is_whole { Sharding::Replicated } else { Sharding::Tiled { tiles, partitions, terms: 1 } }))
}
