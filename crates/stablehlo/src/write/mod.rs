//! The writer of StableHLO text, in MLIR's generic syntax: functions, regions and values.

mod operations;
mod substitute;
mod syntax;

use std::sync::Arc;

use pjrt_cpu_ir::{
    Computation, Donation, Error, Instruction, Module, Op, Port, Region, Result, Shape, Sharding, Value, ensure,
};
use rustc_hash::{FxHashMap, FxHashSet};

use self::syntax::{joined, quoted, tensor};
use crate::limits::{self, MAX_NESTING};

pub fn module(module: &Module) -> Result<String> {
    let entry = &module.entry;
    limits::check("the nesting of regions and calls", entry.depth(), MAX_NESTING)?;
    let is_complete =
        module.parameters.len() == entry.parameters().len() && module.results.len() == entry.results().len();
    ensure!(is_complete, "the module must have one port for each parameter and each result");
    let mut writer = Writer::default();
    let main = writer.function("public @main", entry, &module.parameters, &module.results)?;
    Ok(format!("module @{} {{\n{main}{}}}\n", quoted(module.name.as_bytes()), writer.private_functions))
}

#[derive(Default)]
struct Writer {
    private_functions: String,
    function_numbers: FxHashMap<Region, usize>,
    /// The deep regions that have been written in place once.
    written_in_place: FxHashSet<Region>,
    /// MLIR does not let a region reuse a name from around it, so all values are numbered together.
    value_count: usize,
}

/// The names of the values of one computation.
struct Scope<'a> {
    computation: &'a Computation,
    first_number: usize,
    parameters: Vec<String>,
    indent: String,
}

impl Scope<'_> {
    fn name(&self, value: Value) -> String {
        let (definition, number) = (self.computation.definition(value), self.first_number + value.instruction());
        match definition.op {
            Op::Parameter(index) => self.parameters[index].clone(),
            _ if definition.shapes.len() == 1 => format!("%{number}"),
            _ => format!("%{number}#{}", value.result()),
        }
    }

    fn names(&self, values: &[Value]) -> Vec<String> {
        values.iter().map(|&value| self.name(value)).collect()
    }

    fn types(&self, values: &[Value]) -> Vec<String> {
        values.iter().map(|&value| tensor(self.computation.shape(value))).collect()
    }
}

impl Writer {
    fn numbers(&mut self, count: usize) -> usize {
        self.value_count += count;
        self.value_count - count
    }

    fn scope<'a>(&mut self, computation: &'a Computation, indent: String) -> Scope<'a> {
        let first_number = self.numbers(computation.instructions().len());
        let name = |value: &Value| format!("%{}", first_number + value.instruction());
        Scope { computation, first_number, parameters: computation.parameters().iter().map(name).collect(), indent }
    }

    fn function(&mut self, head: &str, body: &Computation, parameters: &[Port], results: &[Port]) -> Result<String> {
        let scope = self.scope(body, "    ".into());
        let port = |shape: &Shape, port: Option<&Port>| tensor(shape) + &port.map(port_attributes).unwrap_or_default();
        let parameters = joined(body.parameter_shapes().enumerate(), |(index, shape)| {
            format!("{}: {}", scope.parameters[index], port(shape, parameters.get(index)))
        });
        let results = joined(body.result_shapes().enumerate(), |(index, shape)| port(shape, results.get(index)));
        let mut text = format!("  func.func {head}({parameters}) -> ({results}) {{\n");
        self.block(&scope, "func.return", &mut text)?;
        Ok(text + "  }\n")
    }

    /// The symbol of a private function with this body.
    fn callee(&mut self, body: &Region) -> Result<String> {
        if let Some(number) = self.function_numbers.get(body) {
            return Ok(format!("@f{number}"));
        }
        let number = self.function_numbers.len();
        self.function_numbers.insert(body.clone(), number);
        let text = self.function(&format!("private @f{number}"), body, &[], &[])?;
        self.private_functions.push_str(&text);
        Ok(format!("@f{number}"))
    }

    fn block(&mut self, scope: &Scope, terminator: &str, text: &mut String) -> Result<()> {
        for (position, instruction) in scope.computation.instructions().iter().enumerate() {
            if !matches!(instruction.op, Op::Parameter(_)) {
                self.instruction(scope, position, instruction, text)?;
            }
        }
        let results = scope.computation.results();
        let (names, types) = (scope.names(results).join(", "), scope.types(results).join(", "));
        text.push_str(&format!("{}\"{terminator}\"({names}) : ({types}) -> ()\n", scope.indent));
        Ok(())
    }

    fn instruction(
        &mut self,
        scope: &Scope,
        position: usize,
        instruction: &Instruction,
        text: &mut String,
    ) -> Result<()> {
        let shapes: Vec<&Shape> = instruction.operands.iter().map(|&value| scope.computation.shape(value)).collect();
        let locate = |error: Error| error.context(instruction.describe());
        let substituted = substitute::call_in_place_of(instruction, &shapes).map_err(locate)?;
        let instruction = substituted.as_ref().unwrap_or(instruction);
        let (mut operands, mut types) = (scope.names(&instruction.operands), scope.types(&instruction.operands));
        let (mut callees, mut regions) = (Vec::new(), Vec::new());
        for region in &instruction.regions {
            match instruction.op {
                Op::Call | Op::Fusion(_) | Op::CustomCall(_) => callees.push(self.callee(region)?),
                Op::Case => {
                    regions.push(self.region(region, Some(&operands[1..]), "stablehlo.return", &scope.indent)?)
                }
                Op::Manual(_) => regions.push(self.region(region, None, "sdy.return", &scope.indent)?),
                _ => regions.push(self.region(region, None, "stablehlo.return", &scope.indent)?),
            }
        }
        match instruction.op {
            // Branches capture their arguments.
            Op::Case => [&mut operands, &mut types].into_iter().for_each(|list| list.truncate(1)),
            Op::Rng(_) => {
                let (number, sizes) = (self.numbers(1), &instruction.shape().dims);
                let sizes_type = format!("tensor<{}xi64>", sizes.len());
                let listed = if sizes.is_empty() { String::new() } else { format!("{sizes:?}") };
                text.push_str(&format!(
                    "{}%{number} = stablehlo.constant dense<{listed}> : {sizes_type}\n",
                    scope.indent
                ));
                operands.push(format!("%{number}"));
                types.push(sizes_type);
            }
            _ => {}
        }
        let (name, attributes) = operations::describe(instruction, &shapes, &callees).map_err(locate)?;
        let results = match (instruction.shapes.len(), scope.first_number + position) {
            (0, _) => String::new(),
            (1, number) => format!("%{number} = "),
            (count, number) => format!("%{number}:{count} = "),
        };
        text.push_str(&format!("{}{results}\"{name}\"({})", scope.indent, operands.join(", ")));
        if !regions.is_empty() {
            text.push_str(&format!(" ({})", regions.join(", ")));
        }
        if !attributes.is_empty() {
            text.push_str(&format!(" {{{attributes}}}"));
        }
        text.push_str(&format!(" : ({}) -> ({})\n", types.join(", "), joined(&instruction.shapes, tensor)));
        Ok(())
    }

    /// A region that takes its parameters as arguments of its block, or else from these values around it.
    fn region(
        &mut self,
        region: &Region,
        captured: Option<&[String]>,
        terminator: &str,
        indent: &str,
    ) -> Result<String> {
        // Regions that share regions would grow exponentially if each were written out every time.
        let is_repeated = region.depth() > 1 && !self.written_in_place.insert(region.clone());
        let region = if is_repeated { &Arc::new(substitute::calling(region)?) } else { region };
        let mut scope = self.scope(region, format!("{indent}  "));
        let mut text = String::from("{\n");
        if let Some(captured) = captured {
            scope.parameters = captured.to_vec();
        } else {
            let arguments = scope.parameters.iter().zip(region.parameter_shapes());
            let arguments = joined(arguments, |(name, shape)| format!("{name}: {}", tensor(shape)));
            text.push_str(&format!("{indent}^bb0({arguments}):\n"));
        }
        self.block(&scope, terminator, &mut text)?;
        Ok(text + indent + "}")
    }
}

fn port_attributes(port: &Port) -> String {
    let attributes = [
        port.sharding.as_ref().map(|sharding| match sharding {
            Sharding::Tiled { tiles, terms: 2.., .. } => {
                format!("sdy.sharding = #sdy.sharding{}", syntax::shardy_sharding(sharding, tiles.len()))
            }
            _ => format!("mhlo.sharding = \"{}\"", syntax::hlo_sharding(sharding)),
        }),
        port.memory_kind.as_ref().map(|kind| format!("mhlo.memory_kind = {}", quoted(kind.as_bytes()))),
        port.layout.as_ref().map(|order| format!("mhlo.layout_mode = \"{{{}}}\"", joined(order, usize::to_string))),
        match port.donation {
            Donation::None => None,
            Donation::Any => Some("jax.buffer_donor = true".into()),
            Donation::Result(index) => Some(format!("tf.aliasing_output = {index} : i32")),
        },
    ];
    let attributes = joined(attributes.into_iter().flatten(), |attribute| attribute);
    if attributes.is_empty() { attributes } else { format!(" {{{attributes}}}") }
}
