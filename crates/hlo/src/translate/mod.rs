//! From the messages of HLO to the generic form of StableHLO: computations and values.

mod compound;
mod manual;
mod normalize;
mod operations;
mod ports;
mod precision;
mod shardings;
mod types;

use hlo_proto::{HloComputationProto, HloInstructionProto, HloModuleProto, ShapeProto};
use pjrt_cpu_ir::{Error, Location, Module, Result, ensure};
use pjrt_cpu_stablehlo::internal::{Attr, Block, Entry, Operation, Program, Scanner, Type, ValueId, locate, lower};
use pjrt_cpu_stablehlo::{Options, Signature};
use rustc_hash::FxHashMap;

use self::manual::Regions;
pub use self::normalize::normalize;
pub use self::types::{leaves, primitive_type, value_type};

/// Gives a module its meaning. If it was parsed from text, errors show their line.
pub fn module(proto: &HloModuleProto, source: Option<&str>, options: &Options) -> Result<Module> {
    let (program, entry) = generic_form(proto, source)?;
    let mut module = lower(&program, &Options { entry: Some(entry.name.clone()), ..options.clone() })?;
    ports::describe(proto, entry, &mut module)?;
    Ok(module)
}

pub fn signature(proto: &HloModuleProto, source: Option<&str>) -> Result<Signature> {
    let (program, entry) = generic_form(proto, source)?;
    pjrt_cpu_stablehlo::internal::signature(
        &program,
        &Options { entry: Some(entry.name.clone()), ..Options::default() },
    )
}

fn generic_form<'a>(
    proto: &'a HloModuleProto,
    source: Option<&'a str>,
) -> Result<(Program<'a>, &'a HloComputationProto)> {
    let entry = proto.computations.iter().find(|computation| computation.id == proto.entry_computation_id);
    let entry = entry.ok_or_else(|| Error::invalid("the HLO module has no entry computation"))?;
    let text = source.map(Scanner::new);
    let mut translator = Translator {
        module: proto,
        names: proto.computations.iter().map(|computation| (computation.id, &computation.name[..])).collect(),
        program: Program { source: text.as_ref().map(Scanner::source), ..Program::default() },
        text,
        values: FxHashMap::default(),
        regions: Regions::default(),
        operations: Vec::new(),
        place: Default::default(),
    };
    translator.program.name = Some(proto.name.clone()).filter(|name| !name.is_empty());
    translator.declare_meshes()?;
    for computation in &proto.computations {
        let function = translator.function(computation)?;
        translator.program.symbols.push(function);
    }
    Ok((translator.program, entry))
}

struct Translator<'a> {
    module: &'a HloModuleProto,
    names: FxHashMap<i64, &'a str>,
    text: Option<Scanner<'a>>,
    program: Program<'a>,
    /// The value and the declared shape of each instruction of the current computation.
    values: FxHashMap<i64, (ValueId, &'a ShapeProto)>,
    /// The manual regions of the current computation.
    regions: Regions<'a>,
    /// The operations of the current block.
    operations: Vec<Operation<'a>>,
    /// The location and the offset of the current instruction.
    place: (Location, usize),
}

fn shape_of(instruction: &HloInstructionProto) -> Result<&ShapeProto> {
    instruction.shape.as_ref().ok_or_else(|| Error::invalid("has no shape"))
}

/// The parameters of a computation, in the order of their numbers.
fn parameters(computation: &HloComputationProto) -> Result<Vec<&HloInstructionProto>> {
    let mut parameters: Vec<_> = computation.instructions.iter().filter(|it| it.opcode == "parameter").collect();
    parameters.sort_by_key(|parameter| parameter.parameter_number);
    let numbers = parameters.iter().map(|parameter| parameter.parameter_number);
    ensure!(
        numbers.eq(0..parameters.len() as i64),
        "the parameters of {} are not numbered from 0 on",
        computation.name
    );
    Ok(parameters)
}

impl<'a> Translator<'a> {
    fn function(&mut self, computation: &'a HloComputationProto) -> Result<Operation<'a>> {
        (self.values, self.regions) = (FxHashMap::default(), Regions::find(computation));
        let first = self.program.types.len();
        for parameter in parameters(computation)? {
            self.bind(parameter, |this| Ok(this.program.define([value_type(shape_of(parameter)?)?]).start))?;
        }
        let arguments = first..self.program.types.len();
        for instruction in computation.instructions.iter().filter(|instruction| instruction.opcode != "parameter") {
            if !self.regions.is_carrier(instruction) {
                self.enter(instruction);
                self.bind(instruction, |this| this.instruction(instruction))?;
            }
        }
        let root = self.values.get(&computation.root_id);
        let &(root, _) = root.ok_or_else(|| Error::invalid(format!("{} has no root", computation.name)))?;
        let signature = Type::function(vec![self.program.types[root].clone()])?;
        let attributes = vec![("sym_name", Attr::Text(&computation.name)), ("function_type", signature.into())];
        let regions = vec![self.block(arguments, root)];
        Ok(Operation { attributes, regions, ..self.operation("func", &[]) })
    }

    /// Ends the current block.
    fn block(&mut self, arguments: std::ops::Range<ValueId>, result: ValueId) -> Block<'a> {
        self.operations.push(self.operation("return", &[result]));
        Block { arguments, operations: std::mem::take(&mut self.operations) }
    }

    /// Makes an instruction's place that of the operations that follow.
    fn enter(&mut self, instruction: &HloInstructionProto) {
        self.place = match (&mut self.text, instruction.metadata.as_ref().filter(|data| !data.op_name.is_empty())) {
            (Some(text), _) => {
                text.seek(instruction.id as usize);
                (text.location(), instruction.id as usize)
            }
            (None, Some(metadata)) => (Location::new(format!("{} ({:.200})", instruction.name, metadata.op_name)), 0),
            (None, None) => (Location::new(&instruction.name[..]), 0),
        };
    }

    fn bind(&mut self, it: &'a HloInstructionProto, define: impl FnOnce(&mut Self) -> Result<ValueId>) -> Result<()> {
        let bound = define(self).and_then(|value| {
            ensure!(self.values.insert(it.id, (value, shape_of(it)?)).is_none(), "its id is used twice");
            Ok(())
        });
        bound.map_err(|error| {
            self.enter(it);
            locate(error, &self.operation(&it.opcode, &[]), self.program.source)
        })
    }

    fn operation(&self, name: &'a str, operands: &[ValueId]) -> Operation<'a> {
        let (location, offset) = self.place.clone();
        Operation { dialect: "hlo", name, operands: operands.into(), location, offset, ..Operation::default() }
    }

    /// Adds an operation with one result.
    fn emit(&mut self, name: &'a str, operands: &[ValueId], attributes: Vec<Entry<'a>>, result: Type) -> ValueId {
        let results = self.program.define([result]);
        self.operations.push(Operation { attributes, results: results.clone(), ..self.operation(name, operands) });
        results.start
    }

    fn callee(&self, id: i64) -> Result<Attr<'a>> {
        let name = self.names.get(&id).ok_or_else(|| Error::invalid(format!("no computation has the id {id}")))?;
        Ok(Attr::Text(name))
    }

    fn instruction(&mut self, it: &'a HloInstructionProto) -> Result<ValueId> {
        if self.regions.is_region(it) {
            return self.manual_region(it);
        } else if manual::is_exit(it) {
            return self.manual_results(it);
        } else if manual::is_entry(it) {
            return Err(Error::unimplemented("a manual region must have a result"));
        }
        let undefined = || Error::invalid("an operand is not defined before it");
        let operand = |id| self.values.get(id).map(|&(value, _)| value).ok_or_else(undefined);
        let operands = it.operand_ids.iter().map(operand).collect::<Result<Vec<_>>>()?;
        let shape = shape_of(it)?;
        match (&it.opcode[..], &operands[..]) {
            ("constant", _) => self.constant(it.literal.as_ref().ok_or_else(|| Error::invalid("has no value"))?, shape),
            ("bitcast", &[operand]) => self.bitcast(operand, self.values[&it.operand_ids[0]].1, shape),
            ("conditional", _) => self.conditional(it, &operands),
            ("all_to_all", _) if it.dimensions.is_empty() => self.exchange_tuples(it, &operands),
            ("rng_get_and_update_state", _) => self.fresh_random_state(shape),
            ("async_update", &[started, ..]) => Ok(started),
            ("add_dependency" | "domain", &[operand, ..]) => {
                Ok(self.emit("copy", &[operand], vec![], value_type(shape)?))
            }
            _ => {
                let (name, attributes) = self.name_and_attributes(it)?;
                Ok(self.emit(name, &operands, attributes, value_type(shape)?))
            }
        }
    }
}
