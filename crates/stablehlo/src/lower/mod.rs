//! From the generic form to the IR: functions, blocks and values.

mod accuracy;
mod bounded;
mod collective;
mod control;
mod custom_call;
mod dot_algorithm;
mod dynamic;
mod elementwise;
mod host;
mod linear;
mod mesh;
mod movement;
mod normalization;
mod ports;
mod quantized;
mod quantized_product;
mod reduction;
mod refine;
mod sharding;
mod signature;
mod site;
mod table;

use std::sync::Arc;

use pjrt_cpu_ir::{
    Builder, Computation, Error, Headroom, Literal, Module, Region, Result, Shape, Shapes, Values, ensure,
};
use rustc_hash::FxHashMap;

pub use self::custom_call::TYPED_FFI;
pub use self::mesh::tiles_of;
pub use self::signature::{Declared, Signature, signature};
use self::site::Site;
use crate::Options;
use crate::generic::{Block, Operation, Program, Type, ValueIds, fits, is_open, show};
use crate::limits::{self, MAX_NESTING, MAX_VALUES};

/// Gives the entry function of a program its meaning.
pub fn module(program: &Program, options: &Options) -> Result<Module> {
    let mut lowering = Lowering::new(program, options)?;
    let name = entry_name(program, options, &lowering)?;
    let function = lowering.symbol(name, "func")?;
    let entry = lowering.function_body(function, None)?;
    let (parameters, results) = lowering.ports(function).map_err(|error| lowering.locate(error, function))?;
    let name = program.name.as_deref().unwrap_or(name).to_owned();
    Ok(Module { name, entry, parameters, results, meshes: lowering.meshes()?, is_partitioned: false })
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

/// The shape of an argument, and its value if that may be a size.
type Argument = (Shape, Option<Literal>);

struct Lowering<'a> {
    program: &'a Program<'a>,
    options: &'a Options,
    symbols: FxHashMap<&'a str, &'a Operation<'a>>,
    /// The functions that have been called. One without a body yet is still being lowered.
    functions: FxHashMap<(&'a str, Vec<Argument>), Option<Region>>,
    /// Whether any tensor has dynamic dimensions or quantized elements.
    has_rich_types: bool,
    /// Whether any has open sizes. Then a function has a body for each list of arguments that it is called with.
    has_open_sizes: bool,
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
            has_rich_types: program.types.iter().any(|own| matches!(own, Type::Tensor(_))),
            has_open_sizes: program.types.iter().any(|own| matches!(own, Type::Tensor(own) if is_open(&own.shape))),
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

    /// The body of a function, which all its callers share. Without arguments, it has the declared ones.
    fn function(&mut self, name: &'a str, arguments: Vec<Argument>) -> Result<Region> {
        let key = (name, arguments);
        let region = match self.functions.get(&key) {
            Some(Some(region)) => region.clone(),
            Some(None) => {
                return Err(Error::unimplemented(format!("@{name} calls itself: recursion is not supported")));
            }
            None => {
                self.functions.insert(key.clone(), None);
                let region = Arc::new(self.function_body(self.symbol(name, "func")?, Some(&key.1))?);
                self.functions.insert(key, Some(region.clone()));
                region
            }
        };
        limits::check("the nesting of regions and calls", self.depth + region.depth(), MAX_NESTING)?;
        Ok(region)
    }

    /// The body of a function that is called with these arguments, or of the entry function.
    fn function_body(&mut self, function: &'a Operation<'a>, arguments: Option<&[Argument]>) -> Result<Computation> {
        self.try_function_body(function, arguments).map_err(|error| self.locate(error, function))
    }

    fn try_function_body(
        &mut self,
        function: &'a Operation<'a>,
        arguments: Option<&[Argument]>,
    ) -> Result<Computation> {
        let [body] = &function.regions[..] else { return Err(Error::invalid("a function must have one region")) };
        let mut builder = Builder::new();
        builder.set_location(function.location.clone());
        match arguments {
            Some(arguments) => self.add_parameters(&mut builder, body, arguments)?,
            None => self.add_entry_parameters(&mut builder, body)?,
        }
        let mut results = self.block(&mut builder, body)?;
        for result in results.iter_mut().filter(|_| self.has_open_sizes) {
            *result = dynamic::known_size(&builder, *result).map_or(*result, |size| builder.constant(size));
        }
        let computation = builder.finish(&results)?;
        let declared = self.flatten(result_types(function)?)?;
        check_shapes("returns", computation.result_shapes(), "return", &declared)?;
        Ok(computation)
    }

    /// The arguments fill in what the declared types leave open. Any after the declared ones are not looked at.
    fn add_parameters(&mut self, builder: &mut Builder, block: &Block, arguments: &[Argument]) -> Result<()> {
        let mut arrays = Values::new();
        for (index, declared) in self.flatten(&self.program.types[block.arguments.clone()])?.into_iter().enumerate() {
            let (shape, size) = match arguments.get(index) {
                Some(argument) if fits(&declared, &argument.0) => argument.clone(),
                _ if !is_open(&declared) => (declared, None),
                _ => return Err(Error::invalid(format!("argument {index} does not fit {}", show(&declared)))),
            };
            let parameter = builder.parameter(shape);
            arrays.push(size.map_or(parameter, |size| builder.constant(size)));
        }
        self.bind(block.arguments.clone(), &arrays);
        Ok(())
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
        let results =
            if site.lowering.has_rich_types { bounded::lower(&mut site, meaning) } else { meaning(&mut site) }?;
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

fn check_shapes<'s>(
    does: &str,
    given: impl Iterator<Item = &'s Shape> + Clone,
    to: &str,
    declared: &[Shape],
) -> Result<()> {
    let are_alike =
        given.clone().count() == declared.len() && declared.iter().zip(given.clone()).all(|(a, b)| fits(a, b));
    let expected = || declared.iter().map(show).collect::<Vec<_>>().join(", ");
    ensure!(are_alike, "{does} {:?}, but is declared to {to} [{}]", given.collect::<Vec<_>>(), expected());
    Ok(())
}

fn result_types<'a>(function: &'a Operation) -> Result<&'a [Type]> {
    function.attributes().get("function_type", |attribute| match attribute {
        crate::generic::Attr::Type(declared) if let Type::Function(results) = &**declared => Ok(&results[..]),
        _ => Err(Error::invalid("expected the type of a function")),
    })
}
