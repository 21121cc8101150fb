//! From the generic form to the IR: functions, blocks and values.

mod accuracy;
mod collective;
mod control;
mod custom_call;
mod dot_algorithm;
mod dynamic;
mod elementwise;
mod linear;
mod mesh;
mod movement;
mod normalization;
mod ports;
mod reduction;
mod sharding;
mod site;
mod table;

use std::sync::Arc;

use pjrt_cpu_ir::{Builder, Computation, Error, Headroom, Module, Region, Result, Shapes, Values, ensure};
use rustc_hash::FxHashMap;

pub use self::custom_call::TYPED_FFI;
use self::site::Site;
use crate::Options;
use crate::generic::{Block, Operation, Program, Type, ValueIds};
use crate::limits::{self, MAX_NESTING, MAX_VALUES};

/// Gives the entry function of a program its meaning.
pub fn module(program: &Program, options: &Options) -> Result<Module> {
    let mut lowering = Lowering::new(program, options)?;
    let name = entry_name(program, options, &lowering)?;
    let function = lowering.symbol(name, "func")?;
    let entry = lowering.function_body(function)?;
    let (parameters, results) = lowering.ports(function).map_err(|error| lowering.locate(error, function))?;
    let name = program.name.as_deref().unwrap_or(name).to_owned();
    Ok(Module { name, entry, parameters, results, meshes: lowering.meshes()? })
}

fn entry_name<'a>(program: &'a Program, options: &'a Options, lowering: &Lowering) -> Result<&'a str> {
    let mut public = program.public_functions();
    match (&options.entry, public.next(), public.next()) {
        (Some(name), ..) => Ok(name),
        (None, Some(only), None) if !lowering.symbols.contains_key("main") => Ok(only),
        _ => Ok("main"),
    }
}

/// Puts an operation and its place in front of an error, and its line of the text behind.
pub fn locate(error: Error, op: &Operation, source: Option<&str>) -> Error {
    let place = op.location.as_str().map(|place| format!(" at {place}")).unwrap_or_default();
    // The verifier has named the same place, and the IR's operation.
    let named = error.message().split_once(&format!("{place}: ")).filter(|(name, _)| !name.contains(' '));
    let reason = named.map_or(error.message(), |(_, reason)| reason);
    let error = Error::new(error.kind(), format!("{}.{}{place}: {reason}", op.dialect, op.name));
    match source {
        Some(source) => crate::text::with_excerpt(error, source, op.offset),
        None => error,
    }
}

struct Lowering<'a> {
    program: &'a Program<'a>,
    options: &'a Options,
    symbols: FxHashMap<&'a str, &'a Operation<'a>>,
    /// The functions that have been called. One without a body yet is still being lowered.
    functions: FxHashMap<&'a str, Option<Region>>,
    /// The arrays that each value flattens to, in the computation that is being built.
    bindings: Vec<Option<Values>>,
    depth: usize,
    array_count: usize,
    headroom: Headroom,
    /// Whether the error on its way out already names an operation.
    error_has_operation: bool,
}

impl<'a> Lowering<'a> {
    fn new(program: &'a Program<'a>, options: &'a Options) -> Result<Self> {
        let mut symbols = FxHashMap::default();
        for op in &program.symbols {
            if let Some(name) = op.symbol()
                && symbols.insert(name, op).is_some()
            {
                return Err(locate(Error::invalid(format!("@{name} is defined twice")), op, program.source));
            }
        }
        let (functions, bindings) = (FxHashMap::default(), vec![None; program.types.len()]);
        Ok(Self {
            program,
            options,
            symbols,
            functions,
            bindings,
            depth: 0,
            array_count: 0,
            headroom: Headroom::default(),
            error_has_operation: false,
        })
    }

    fn locate(&mut self, error: Error, op: &Operation) -> Error {
        if std::mem::replace(&mut self.error_has_operation, true) {
            error
        } else {
            locate(error, op, self.program.source)
        }
    }

    /// The top-level operation of this kind that defines a name.
    fn symbol(&self, name: &str, kind: &str) -> Result<&'a Operation<'a>> {
        let op = self.symbols.get(name).filter(|op| op.name == kind);
        op.copied().ok_or_else(|| Error::invalid(format!("the module has no {kind} named @{name}")))
    }

    /// The body of a function, which all its callers share.
    fn function(&mut self, name: &'a str) -> Result<Region> {
        let region = match self.functions.get(name) {
            Some(Some(region)) => region.clone(),
            Some(None) => {
                return Err(Error::unimplemented(format!("@{name} calls itself: recursion is not supported")));
            }
            None => {
                self.functions.insert(name, None);
                let region = Arc::new(self.function_body(self.symbol(name, "func")?)?);
                self.functions.insert(name, Some(region.clone()));
                region
            }
        };
        limits::check("the nesting of regions and calls", self.depth + region.depth(), MAX_NESTING)?;
        Ok(region)
    }

    fn function_body(&mut self, function: &'a Operation<'a>) -> Result<Computation> {
        self.try_function_body(function).map_err(|error| self.locate(error, function))
    }

    fn try_function_body(&mut self, function: &'a Operation<'a>) -> Result<Computation> {
        let [body] = &function.regions[..] else { return Err(Error::invalid("a function must have one region")) };
        let mut builder = Builder::new();
        builder.set_location(function.location.clone());
        self.add_parameters(&mut builder, body)?;
        let results = self.block(&mut builder, body)?;
        let computation = builder.finish(&results)?;
        let declared = self.flatten(result_types(function)?)?;
        let returned: Shapes = computation.result_shapes().cloned().collect();
        ensure!(returned == declared, "returns {returned:?}, but is declared to return {declared:?}");
        Ok(computation)
    }

    fn add_parameters(&mut self, builder: &mut Builder, block: &Block) -> Result<Values> {
        let shapes = self.flatten(&self.program.types[block.arguments.clone()])?;
        let parameters: Values = shapes.into_iter().map(|shape| builder.parameter(shape)).collect();
        self.bind(block.arguments.clone(), &parameters);
        Ok(parameters)
    }

    /// Adds the operations of a block whose arguments are bound, and gives what it returns.
    fn block(&mut self, builder: &mut Builder, block: &'a Block<'a>) -> Result<Values> {
        self.depth += 1;
        limits::check("the nesting of regions and calls", self.depth, MAX_NESTING)?;
        let Some((last, operations)) = block.operations.split_last().filter(|(last, _)| last.name == "return") else {
            return Err(Error::invalid("a body must end with a return"));
        };
        for op in operations {
            self.operation(builder, op).map_err(|error| self.locate(error, op))?;
        }
        self.depth -= 1;
        self.operands(last)
    }

    fn operation(&mut self, builder: &mut Builder, op: &'a Operation<'a>) -> Result<()> {
        let meaning = table::meaning(op, self.options)?;
        let shapes = self.flatten(&self.program.types[op.results.clone()])?;
        let operands = self.operands(op)?;
        builder.set_location(op.location.clone());
        let mut site = Site { lowering: self, builder, op, attributes: op.attributes(), operands, shapes };
        let results = meaning(&mut site)?;
        site.check_results(&results)?;
        self.bind(op.results.clone(), &results);
        Ok(())
    }

    fn count_arrays(&mut self, count: usize) -> Result<()> {
        self.array_count += count;
        limits::check("the number of arrays that operations take and give", self.array_count, MAX_VALUES)?;
        self.headroom.take(count * 2 * size_of::<Shapes>())
    }

    /// Counts memory that a shared attribute takes anew each time it is used, in units of an array's bookkeeping.
    fn count_bytes(&mut self, bytes: usize) -> Result<()> {
        self.count_arrays(1 + bytes / size_of::<Shapes>())
    }

    fn flatten(&mut self, types: &[Type]) -> Result<Shapes> {
        let mut shapes = Shapes::new();
        for value_type in types {
            self.count_arrays(value_type.array_count())?;
            value_type.flatten_into(&mut shapes)?;
        }
        Ok(shapes)
    }

    fn operands(&mut self, op: &Operation) -> Result<Values> {
        let mut operands = Values::new();
        for &id in &op.operands {
            self.count_arrays(self.program.types[id].array_count())?;
            let arrays = self.bindings[id].as_ref();
            operands
                .extend_from_slice(arrays.ok_or_else(|| Error::invalid("an operand is not defined in this function"))?);
        }
        Ok(operands)
    }

    /// Deals arrays out to the values that flatten to them.
    fn bind(&mut self, ids: ValueIds, mut arrays: &[pjrt_cpu_ir::Value]) {
        for id in ids {
            let (own, rest) = arrays.split_at(self.program.types[id].array_count());
            self.bindings[id] = Some(Values::from_slice(own));
            arrays = rest;
        }
    }
}

fn result_types<'a>(function: &'a Operation) -> Result<&'a [Type]> {
    function.attributes().get("function_type", |attribute| match attribute {
        crate::generic::Attr::Type(declared) if let Type::Function(results) = &**declared => Ok(&results[..]),
        _ => Err(Error::invalid("expected the type of a function")),
    })
}
