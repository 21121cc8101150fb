//! The parser of MLIR text: the file, regions, values and the generic syntax of operations.

mod attributes;
mod dense;
mod dimension_numbers;
mod hlo_sharding;
mod pretty;
mod scanner;
mod sdy;
mod structured;
mod types;

use pjrt_cpu_ir::{Error, Headroom, Result};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub use self::hlo_sharding::{hlo_shardings, tile_assignment, transposed_iota};
pub use self::scanner::{Scan, Scanner, with_excerpt};
use crate::generic::{Attr, Block, Operation, Program, Type, ValueId, ValueIds};
use crate::limits::{self, MAX_ATTRIBUTE_NESTING, MAX_NESTING, MAX_PROGRAM_BYTES};

type Types = SmallVec<[Type; 2]>;

/// The name and the type of a block's argument.
type Argument<'a> = (&'a str, Type);

pub fn parse(source: &str) -> Result<Program<'_>> {
    limits::check("the size of the program", source.len(), MAX_PROGRAM_BYTES)?;
    let mut parser = Parser::new(source);
    let mut operations = Vec::new();
    while let Some(first) = parser.text.peek() {
        match first {
            b'#' | b'!' => parser.alias_definition()?,
            b'{' if parser.text.sees("{-#") => drop(parser.text.skip_group()?),
            _ => operations.push(parser.operation()?),
        }
    }
    parser.program.source = Some(parser.text.source());
    parser.program.set_top_level(operations)?;
    Ok(parser.program)
}

pub fn parse_type(source: &str) -> Result<Type> {
    Parser::new(source).parse_type()
}

/// Parses an attribute that stands by itself.
pub fn parse_attribute(source: &str) -> Result<Attr<'_>> {
    Parser::new(source).attribute()
}

struct Parser<'a> {
    text: Scanner<'a>,
    program: Program<'a>,
    values: FxHashMap<&'a str, ValueIds>,
    /// Each name that an open region has defined, and what it meant before.
    shadowed: Vec<(&'a str, Option<ValueIds>)>,
    attribute_aliases: FxHashMap<&'a str, Attr<'a>>,
    type_aliases: FxHashMap<&'a str, Type>,
    region_depth: usize,
    attribute_depth: usize,
    headroom: Headroom,
    /// Whether the error on its way out already names an operation.
    error_has_operation: bool,
}

impl<'a> Scan<'a> for Parser<'a> {
    fn scanner(&mut self) -> &mut Scanner<'a> {
        &mut self.text
    }
}

impl<'a> Parser<'a> {
    fn new(source: &'a str) -> Self {
        Self {
            text: Scanner::new(source),
            program: Program::default(),
            values: FxHashMap::default(),
            shadowed: Vec::new(),
            attribute_aliases: FxHashMap::default(),
            type_aliases: FxHashMap::default(),
            region_depth: 0,
            attribute_depth: 0,
            headroom: Headroom::default(),
            error_has_operation: false,
        }
    }

    /// Parses a type or an attribute, which may hold others.
    fn nested<T>(&mut self, parse: fn(&mut Self) -> Result<T>) -> Result<T> {
        self.attribute_depth += 1;
        let within_limit =
            limits::check("the nesting of a tuple or an attribute", self.attribute_depth, MAX_ATTRIBUTE_NESTING);
        self.here(within_limit)?;
        let parsed = parse(self);
        self.attribute_depth -= 1;
        parsed
    }

    /// Gives an error the current place.
    fn here<T>(&mut self, result: Result<T>) -> Result<T> {
        result.map_err(|error| {
            let offset = self.text.offset();
            self.text.error_at(offset, error)
        })
    }

    fn alias_definition(&mut self) -> Result<()> {
        let is_type = self.text.eat("!");
        self.text.eat("#");
        let name = self.text.name()?;
        self.text.expect("=")?;
        if is_type {
            let value = self.parse_type()?;
            self.type_aliases.insert(name, value);
        } else {
            let value = self.attribute()?;
            self.attribute_aliases.insert(name, value);
        }
        Ok(())
    }

    fn operation(&mut self) -> Result<Operation<'a>> {
        self.headroom.take(2 * size_of::<Operation>())?;
        let names = self.result_names()?;
        let mut op = Operation { offset: self.text.offset(), location: self.text.location(), ..Operation::default() };
        let is_generic = self.text.sees("\"");
        let name = match self.text.peek() {
            Some(b'"') => self.text.raw_string()?,
            Some(b'a'..=b'z' | b'A'..=b'Z') => self.text.word()?,
            _ => return Err(self.text.expected("an operation")),
        };
        (op.dialect, op.name) = name.split_once('.').unwrap_or(("func", name));
        let count = names.iter().fold(0, |total: usize, (_, count)| total.saturating_add(*count));
        let types = if is_generic { self.generic_operation(&mut op) } else { self.pretty_operation(&mut op, count) };
        let types = types.map_err(|error| match std::mem::replace(&mut self.error_has_operation, true) {
            true => error,
            false => error.context(name),
        })?;
        self.skip_location()?;
        flatten_dimension_numbers(&mut op);
        op.results = self.program.define(types);
        self.name_results(&op, &names, count)?;
        Ok(op)
    }

    /// `%a, %b:2 =`
    fn result_names(&mut self) -> Result<SmallVec<[(&'a str, usize); 2]>> {
        let mut names = SmallVec::new();
        while self.text.sees("%") {
            let name = self.value_name()?;
            let count = if self.text.eat(":") { self.size()? } else { 1 };
            names.push((name, count));
            if !self.text.eat(",") {
                self.text.expect("=")?;
                break;
            }
        }
        Ok(names)
    }

    fn name_results(&mut self, op: &Operation, names: &[(&'a str, usize)], count: usize) -> Result<()> {
        if !names.is_empty() && count != op.results.len() {
            let message = format!("{} has {} results, but {count} are named", op.name, op.results.len());
            return Err(self.text.error_at(op.offset, Error::invalid(message)));
        }
        let mut next = op.results.start;
        for &(name, count) in names {
            self.bind(name, next..next + count);
            next += count;
        }
        Ok(())
    }

    fn bind(&mut self, name: &'a str, values: ValueIds) {
        self.shadowed.push((name, self.values.insert(name, values)));
    }

    /// `(operands) <{properties}> (regions) {attributes} : (types) -> types`
    fn generic_operation(&mut self, op: &mut Operation<'a>) -> Result<Types> {
        self.operand_list(op)?;
        if self.text.eat("<") {
            self.attributes_of(op)?;
            self.text.expect(">")?;
        }
        if self.text.sees("(") {
            op.regions = self.list("(", ")", |parser| parser.region(Vec::new()))?;
        }
        self.attributes_of(op)?;
        self.signature(op)
    }

    fn value_name(&mut self) -> Result<&'a str> {
        self.text.expect("%")?;
        self.text.name()
    }

    fn size(&mut self) -> Result<usize> {
        let size = Attr::size_of(self.text.integer()?);
        self.here(size)
    }

    /// `%name` or `%name#index`
    fn operand(&mut self) -> Result<ValueId> {
        let start = self.text.offset();
        let name = self.value_name()?;
        let index = if self.text.touches(b'#') && self.text.eat("#") { self.size()? } else { 0 };
        let value = match self.values.get(name) {
            Some(values) => values.clone().nth(index).ok_or_else(|| format!("%{name} has no result {index}")),
            None => Err(format!("%{name} is not defined")),
        };
        value.map_err(|message| self.text.error_at(start, Error::invalid(message)))
    }

    fn operand_list(&mut self, op: &mut Operation<'a>) -> Result<()> {
        self.each("(", ")", |parser| parser.operand().map(|value| op.operands.push(value)))
    }

    /// `: (types) -> types`, which gives the types of the results.
    fn signature(&mut self, op: &Operation<'a>) -> Result<Types> {
        self.text.expect(":")?;
        let start = self.text.offset();
        let declared = self.type_list()?;
        self.check_operand_types(op, &declared, start)?;
        self.text.expect("->")?;
        self.result_types()
    }

    fn check_operand_types(&self, op: &Operation, declared: &[Type], offset: usize) -> Result<()> {
        let actual = op.operands.iter().map(|&value| &self.program.types[value]);
        let message = match actual.zip(declared).enumerate().find(|(_, (actual, declared))| actual != declared) {
            Some((index, (actual, declared))) => format!("operand {index} is {actual}, but is declared as {declared}"),
            None if declared.len() == op.operands.len() => return Ok(()),
            None => format!("there are {} operands, but {} types", op.operands.len(), declared.len()),
        };
        Err(self.text.error_at(offset, Error::invalid(message)))
    }

    /// `%name: type loc(...)`
    fn argument(&mut self) -> Result<Argument<'a>> {
        let name = self.value_name()?;
        self.text.expect(":")?;
        let argument = (name, self.parse_type()?);
        self.skip_location()?;
        Ok(argument)
    }

    /// `{ ^label(arguments): operations }`, where the arguments may have come before.
    fn region(&mut self, mut arguments: Vec<Argument<'a>>) -> Result<Block<'a>> {
        self.region_depth += 1;
        self.here(limits::check("the nesting of regions", self.region_depth, MAX_NESTING))?;
        self.text.expect("{")?;
        if self.text.eat("^") {
            self.text.name()?;
            if self.text.sees("(") {
                arguments = self.list("(", ")", Self::argument)?;
            }
            self.text.expect(":")?;
        }
        let (outer_names, first) = (self.shadowed.len(), self.program.types.len());
        for (name, argument_type) in arguments {
            let value = self.program.define([argument_type]);
            self.bind(name, value);
        }
        let mut block = Block { arguments: first..self.program.types.len(), operations: Vec::new() };
        while !self.text.eat("}") {
            block.operations.push(self.operation()?);
        }
        for (name, before) in self.shadowed.drain(outer_names..).rev() {
            match before {
                Some(values) => self.values.insert(name, values),
                None => self.values.remove(name),
            };
        }
        self.region_depth -= 1;
        Ok(block)
    }

    fn skip_location(&mut self) -> Result<()> {
        if self.text.eat_word("loc") {
            self.text.skip_group()?;
        }
        Ok(())
    }
}

/// Makes the fields of structured attributes the operation's own, as they are in VHLO.
fn flatten_dimension_numbers(op: &mut Operation) {
    for index in 0..op.attributes.len() {
        let (name, Attr::Dictionary(fields)) = &op.attributes[index] else { continue };
        if name.ends_with("dimension_numbers") || matches!(*name, "channel_handle" | "algorithm") {
            let fields = fields.clone();
            let rename = |name| if name == "handle" { "channel_id" } else { name };
            op.attributes.extend(fields.iter().map(|(name, value)| (rename(*name), value.clone())));
        }
    }
}
