//! What a module says about its arguments and results: shardings and donations.

use std::ops::Range;

use hlo_proto::{HloComputationProto, HloInstructionProto, HloModuleProto};
use pjrt_cpu_ir::{Donation, Error, Module, Port, Result, Sharding, ensure};
use pjrt_cpu_stablehlo::internal::Type;

use super::types::sizes;
use super::{leaves, parameters, shape_of, shardings, value_type};

pub fn describe(proto: &HloModuleProto, entry: &HloComputationProto, module: &mut Module) -> Result<()> {
    module.is_partitioned = proto.spmd_output_sharding.is_some() || !proto.spmd_parameters_shardings.is_empty();
    let parameters = parameters(entry)?;
    let root = entry.instructions.iter().find(|instruction| instruction.id == entry.root_id);
    let root = root.ok_or_else(|| Error::invalid("the entry computation has no root"))?;
    let types = parameters.iter().map(|parameter| value_type(shape_of(parameter)?)).collect::<Result<_>>()?;
    let (arguments, result) = (Type::tuple(types)?, value_type(shape_of(root)?)?);
    let arrays_at = |number: i64, path: &[i64]| -> Result<Range<usize>> {
        arguments.arrays_at(&sizes(&[&[number], path].concat())?).map_err(|error| error.context("a donated parameter"))
    };
    // The sizes of bounded parameters have no ports, so the places below would be wrong.
    if arguments.array_count() != module.parameters.len() {
        return Ok(());
    }
    if !module.is_partitioned {
        for (number, parameter) in parameters.iter().enumerate() {
            set_shardings(parameter, &mut module.parameters[arrays_at(number as i64, &[])?])?;
        }
        set_shardings(root, &mut module.results)?;
    }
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

fn set_shardings(instruction: &HloInstructionProto, ports: &mut [Port]) -> Result<()> {
    let Some(given) = &instruction.sharding else { return Ok(()) };
    for (index, (port, shape)) in ports.iter_mut().zip(leaves(shape_of(instruction)?)).enumerate() {
        port.sharding = shardings::tiles(shardings::of_array(given, index), shape.dimensions.len())?;
    }
    Ok(())
}
