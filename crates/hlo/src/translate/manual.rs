//! Manual regions. In HLO one is a call between custom calls that go from whole arrays to one device's tiles and back.

use hlo_proto::{HloComputationProto, HloInstructionProto, OpShardingType};
use pjrt_cpu_ir::{Error, Result, ensure};
use pjrt_cpu_stablehlo::internal::{Attr, Operation, Type, ValueId, parse_attribute};
use rustc_hash::{FxHashMap, FxHashSet};

use super::shardings::{self, WHOLE_MESH};
use super::types::array_shape;
use super::{Translator, leaves, shape_of, value_type};

const ENTRIES: [&str; 2] = ["SPMDFullToShardShape", "xla.sdy.GlobalToLocalShape"];
const EXITS: [&str; 2] = ["SPMDShardToFullShape", "xla.sdy.LocalToGlobalShape"];

/// An array among an instruction's results.
type Place<'a> = (&'a HloInstructionProto, usize);

/// The manual regions of one computation.
#[derive(Default)]
pub struct Regions<'a> {
    instructions: FxHashMap<i64, &'a HloInstructionProto>,
    /// For each call, where each of its results leaves the region.
    exits: FxHashMap<i64, FxHashMap<usize, Place<'a>>>,
    /// The instructions that only carry tiles to or from such a call.
    carriers: FxHashSet<i64>,
}

fn calls(it: &HloInstructionProto, targets: &[&str]) -> bool {
    it.opcode == "custom_call" && targets.contains(&&it.custom_call_target[..])
}

fn malformed() -> Error {
    Error::unimplemented("a manual region must be one call, whose operands and results all cross its boundary")
}

impl<'a> Regions<'a> {
    pub fn find(computation: &'a HloComputationProto) -> Self {
        let (mut regions, all) = (Self::default(), &computation.instructions);
        if !all.iter().any(|it| calls(it, &EXITS)) {
            return regions;
        }
        // Each is known only to those after it, so no walk can go in a circle.
        for it in all {
            for (index, id) in it.operand_ids.iter().enumerate().filter(|_| calls(it, &EXITS)) {
                if let Some((call, result)) = regions.source(*id).filter(|(call, _)| call.opcode == "call") {
                    regions.exits.entry(call.id).or_default().insert(result, (it, index));
                }
            }
            let first = it.operand_ids.first().and_then(|id| regions.instructions.get(id));
            let is_from_entry = it.opcode == "get_tuple_element" && first.is_some_and(|own| calls(own, &ENTRIES));
            if calls(it, &ENTRIES) || is_from_entry {
                regions.carriers.insert(it.id);
            }
            regions.instructions.entry(it.id).or_insert(it);
        }
        for it in all.iter().filter(|it| it.opcode == "get_tuple_element" || calls(it, &["Sharding"])) {
            if regions.source(it.id).is_some_and(|(call, _)| regions.exits.contains_key(&call.id)) {
                regions.carriers.insert(it.id);
            }
        }
        regions
    }

    /// The array that an instruction is, behind a constraint and a `get-tuple-element`.
    fn source(&self, id: i64) -> Option<Place<'a>> {
        let operand = |it: &HloInstructionProto| self.instructions.get(it.operand_ids.first()?).copied();
        let it = *self.instructions.get(&id)?;
        let it = if calls(it, &["Sharding"]) { operand(it)? } else { it };
        Some(if it.opcode == "get_tuple_element" { (operand(it)?, it.tuple_index as usize) } else { (it, 0) })
    }

    pub fn is_carrier(&self, it: &HloInstructionProto) -> bool {
        self.carriers.contains(&it.id)
    }

    pub fn is_region(&self, it: &HloInstructionProto) -> bool {
        self.exits.contains_key(&it.id)
    }
}

pub fn is_entry(it: &HloInstructionProto) -> bool {
    calls(it, &ENTRIES)
}

pub fn is_exit(it: &HloInstructionProto) -> bool {
    calls(it, &EXITS)
}

/// One of Shardy's attributes, which older dumps have as text among the frontend attributes.
fn hidden<'a>(it: &'a HloInstructionProto, name: &str) -> Result<Option<Attr<'a>>> {
    it.frontend_attributes.as_ref().and_then(|own| own.map.get(name)).map(|text| parse_attribute(text)).transpose()
}

/// The sharding of a whole array: from a boundary's hidden list, or else from the instruction that gives the array.
fn sharding_at<'a>((boundary, index): Place<'a>, list: &str, (whole, place): Place<'a>) -> Result<Attr<'a>> {
    if let Some(list) = hidden(boundary, list)? {
        return list.items()?.get(index).cloned().ok_or_else(malformed);
    }
    let rank = array_shape(leaves(shape_of(whole)?).get(place).ok_or_else(malformed)?)?.rank();
    let given = shardings::of_array(whole.sharding.as_ref().ok_or_else(malformed)?, place);
    match &given.named_sharding {
        Some(named) => shardings::named_sharding(named, rank),
        None => shardings::on_own_mesh(&shardings::tiles(given, rank)?.ok_or_else(malformed)?, rank),
    }
}

fn manual_axes<'a>(
    call: &'a HloInstructionProto,
    entry: Option<&'a HloInstructionProto>,
    exit: &'a HloInstructionProto,
) -> Result<Attr<'a>> {
    if let Some(axes) = hidden(exit, "xla.sdy.manual_axes")? {
        return Ok(axes);
    }
    let inside = call
        .sharding
        .as_ref()
        .or(entry.and_then(|entry| entry.sharding.as_ref()))
        .map(|own| shardings::of_array(own, 0));
    let Some(named) = inside.and_then(|own| own.named_sharding.as_ref()) else {
        // Tiles that are still cut inside the region.
        if inside.is_some_and(|own| own.r#type() == OpShardingType::Other) {
            return Err(Error::unimplemented("a region that is only partly manual must name the axes of a mesh"));
        }
        return Attr::list(vec![WHOLE_MESH.into()]);
    };
    let names = named.manual_axes.iter().map(|axis| shardings::axis_name(named.mesh.as_ref(), axis));
    Attr::list(names.collect::<Result<_>>()?)
}

impl<'a> Translator<'a> {
    /// Makes the meshes that the module's frontend attributes name known.
    pub(super) fn declare_meshes(&mut self) -> Result<()> {
        let text = self.module.frontend_attributes.as_ref().and_then(|own| own.map.get("xla.sdy.meshes"));
        let Some(Attr::Dictionary(meshes)) = text.map(|text| parse_attribute(text)).transpose()? else { return Ok(()) };
        for (name, mesh) in meshes.iter() {
            let attributes = vec![("sym_name", Attr::Text(name)), ("mesh", mesh.clone())];
            self.program.symbols.push(Operation { attributes, ..self.operation("mesh", &[]) });
        }
        Ok(())
    }

    /// The call of a manual region, as a tuple of its whole results.
    pub(super) fn manual_region(&mut self, call: &'a HloInstructionProto) -> Result<ValueId> {
        let (mut operands, mut tiles, mut inputs, mut first_entry) = (Vec::new(), Vec::new(), Vec::new(), None);
        for id in &call.operand_ids {
            let (entry, index) = self.regions.source(*id).filter(|(entry, _)| is_entry(entry)).ok_or_else(malformed)?;
            let whole =
                entry.operand_ids.get(index).and_then(|id| self.regions.instructions.get(id)).ok_or_else(malformed)?;
            operands.push(self.values.get(&whole.id).ok_or_else(malformed)?.0);
            tiles.push(value_type(shape_of(self.regions.instructions[id])?)?);
            inputs.push(sharding_at((entry, index), "xla.sdy.in_shardings", (whole, 0))?);
            first_entry.get_or_insert(entry);
        }
        let (exits, mut wholes, mut outputs) = (&self.regions.exits[&call.id], Vec::new(), Vec::new());
        for result in 0..leaves(shape_of(call)?).len() {
            let &(exit, index) = exits.get(&result).ok_or_else(malformed)?;
            wholes.push(value_type(leaves(shape_of(exit)?).get(index).ok_or_else(malformed)?)?);
            outputs.push(sharding_at((exit, index), "xla.sdy.out_shardings", (exit, index))?);
        }
        let axes = manual_axes(call, first_entry, exits.get(&0).ok_or_else(malformed)?.0)?;
        let attributes =
            vec![("in_shardings", Attr::list(inputs)?), ("out_shardings", Attr::list(outputs)?), ("manual_axes", axes)];

        let (outer, arguments) = (std::mem::take(&mut self.operations), self.program.define(tiles));
        let (name, callee) = self.name_and_attributes(call)?;
        let tiles = self.emit(name, &arguments.clone().collect::<Vec<_>>(), callee, value_type(shape_of(call)?)?);
        let regions = vec![self.block(arguments, tiles)];
        self.operations = outer;
        let results = self.program.define([Type::tuple(wholes)?]);
        let region = self.operation("manual_computation", &operands);
        self.operations.push(Operation { dialect: "sdy", attributes, regions, results: results.clone(), ..region });
        Ok(results.start)
    }

    /// The whole arrays that leave manual regions.
    pub(super) fn manual_results(&mut self, exit: &HloInstructionProto) -> Result<ValueId> {
        let (shapes, mut arrays) = (leaves(shape_of(exit)?), Vec::new());
        ensure!(shapes.len() == exit.operand_ids.len(), "must have a result for each operand");
        for (id, shape) in exit.operand_ids.iter().zip(shapes) {
            let (call, index) =
                self.regions.source(*id).filter(|(call, _)| self.regions.is_region(call)).ok_or_else(malformed)?;
            let whole = self.values.get(&call.id).ok_or_else(malformed)?.0;
            arrays.push(self.emit(
                "get_tuple_element",
                &[whole],
                vec![("index", (index as i64).into())],
                value_type(shape)?,
            ));
        }
        Ok(self.emit("tuple", &arrays, vec![], value_type(shape_of(exit)?)?))
    }
}
