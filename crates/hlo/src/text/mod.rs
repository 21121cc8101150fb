//! The parser of HLO text: modules, computations and instructions.
//!
//! An instruction's id is its offset in the text, by which later errors find their line.

mod attributes;
mod shapes;
mod shardings;

use hlo_proto::{
    AliasEntryProto, BufferDonorEntryProto, FrontendAttributes, HloComputationProto, HloInstructionProto,
    HloModuleProto,
};
use pjrt_cpu_ir::{Error, Headroom, Result};
use pjrt_cpu_stablehlo::internal::{Scan, Scanner};
use pjrt_cpu_stablehlo::limits::{self, MAX_PROGRAM_BYTES};
use rustc_hash::FxHashMap;

use crate::MAX_INSTRUCTIONS;
use crate::translate::leaves;

pub fn parse(source: &str) -> Result<HloModuleProto> {
    limits::check("the size of the program", source.len(), MAX_PROGRAM_BYTES)?;
    let (computations, instructions, positions) = Default::default();
    let mut parser = Parser {
        text: Scanner::new(source),
        computations,
        instructions,
        positions,
        instruction_count: 0,
        headroom: Headroom::default(),
    };
    let mut module = HloModuleProto::default();
    if parser.text.eat_word("HloModule") {
        parser.header(&mut module)?;
    }
    parser.skip_stack_frames()?;
    let mut entry = None;
    while module.computations.is_empty() || parser.text.peek().is_some() {
        let (start, id) = (parser.text.offset(), module.computations.len() as i64);
        if parser.text.eat_word("ENTRY") && entry.replace(id).is_some() {
            return Err(parser.invalid_at(start, "the module has two entry computations".into()));
        }
        module.computations.push(parser.computation(id)?);
        parser.skip_stack_frames()?;
    }
    module.entry_computation_id = entry.unwrap_or(module.computations.len() as i64 - 1);
    Ok(module)
}

struct Parser<'a> {
    text: Scanner<'a>,
    computations: FxHashMap<&'a str, i64>,
    /// Those of the computation that is being read.
    instructions: Vec<HloInstructionProto>,
    /// Where each name is among them.
    positions: FxHashMap<&'a str, usize>,
    instruction_count: usize,
    headroom: Headroom,
}

impl<'a> Scan<'a> for Parser<'a> {
    fn scanner(&mut self) -> &mut Scanner<'a> {
        &mut self.text
    }
}

impl<'a> Parser<'a> {
    fn invalid_at(&self, offset: usize, message: String) -> Error {
        self.text.error_at(offset, Error::invalid(message))
    }

    /// `%name` or `name`
    fn name(&mut self) -> Result<&'a str> {
        self.text.eat("%");
        self.text.name()
    }

    /// `name, setting=value, ...`
    fn header(&mut self, module: &mut HloModuleProto) -> Result<()> {
        module.name = self.name()?.into();
        let (mut is_compiled, mut partitions) = (false, 1);
        while self.text.eat(",") {
            let setting = self.text.name()?;
            self.text.expect("=")?;
            match setting {
                "input_output_alias" => module.input_output_alias.get_or_insert_default().entries = self.aliases()?,
                "buffer_donor" => module.buffer_donor.get_or_insert_default().entries = self.donors()?,
                "is_scheduled" => is_compiled = self.boolean()?,
                "num_partitions" => partitions = self.text.integer()?,
                "frontend_attributes" => module.frontend_attributes = Some(self.frontend_attributes()?),
                _ => self.skip_value()?,
            }
        }
        // This is how a proto shows that it is the program of one partition.
        module.spmd_output_sharding = (is_compiled && partitions > 1).then(Default::default);
        Ok(())
    }

    /// `{name="text", name={JSON}, ...}`
    fn frontend_attributes(&mut self) -> Result<FrontendAttributes> {
        let entries = self.list("{", "}", |parser| {
            let name = parser.text.run(|byte| !b"=,}".contains(&byte)).to_owned();
            parser.text.expect("=")?;
            let value = match parser.text.peek() {
                Some(b'"') => String::from_utf8_lossy(parser.text.string(8)?.bytes()?).into_owned(),
                Some(b'{') => parser.text.skip_group()?.to_owned(),
                _ => parser.text.name()?.to_owned(),
            };
            Ok((name, value))
        })?;
        Ok(FrontendAttributes { map: entries.into_iter().collect() })
    }

    /// `{ {result path}: (parameter, {path}, may-alias), ... }`
    fn aliases(&mut self) -> Result<Vec<AliasEntryProto>> {
        self.list("{", "}", |parser| {
            let output_shape_index = parser.integers()?;
            parser.text.expect(":")?;
            let (parameter_number, parameter_shape_index) = parser.place()?;
            Ok(AliasEntryProto { output_shape_index, parameter_number, parameter_shape_index, kind: 0 })
        })
    }

    fn donors(&mut self) -> Result<Vec<BufferDonorEntryProto>> {
        let entry = |(parameter_number, path)| BufferDonorEntryProto { parameter_number, parameter_shape_index: path };
        self.list("{", "}", |parser| parser.place().map(entry))
    }

    /// `(number, {path})`, perhaps with a kind of alias at the end.
    fn place(&mut self) -> Result<(i64, Vec<i64>)> {
        self.text.expect("(")?;
        let number = self.text.integer()?;
        self.text.expect(",")?;
        let path = self.integers()?;
        if self.text.eat(",") {
            self.text.name()?;
        }
        self.text.expect(")").map(|()| (number, path))
    }

    /// The tables of source locations, whose rows are a number and a string or a record.
    fn skip_stack_frames(&mut self) -> Result<()> {
        while ["FileNames", "FunctionNames", "FileLocations", "StackFrames"]
            .iter()
            .any(|title| self.text.eat_word(title))
        {
            while self.text.peek().is_some_and(|byte| byte.is_ascii_digit()) {
                self.text.integer()?;
                self.text.skip_group()?;
            }
        }
        Ok(())
    }

    /// `name (parameters) -> shape { instructions }`, where the signature may be left out.
    fn computation(&mut self, id: i64) -> Result<HloComputationProto> {
        let start = self.text.offset();
        let name = self.name()?;
        if self.text.sees("(") {
            self.text.skip_group()?;
            self.text.expect("->")?;
            self.shape()?;
        }
        self.text.expect("{")?;
        self.positions = FxHashMap::default();
        let mut root = None;
        while self.instructions.is_empty() || !self.text.eat("}") {
            let (is_root, start) = (self.text.eat_word("ROOT"), self.text.offset());
            if is_root && root.replace(start as i64).is_some() {
                return Err(self.invalid_at(start, format!("{name} has two roots")));
            }
            self.instruction()?;
        }
        while self.text.eat(",") {
            self.text.name()?;
            self.text.expect("=")?;
            self.skip_value()?;
        }
        if self.computations.insert(name, id).is_some() {
            return Err(self.invalid_at(start, format!("{name} is defined twice")));
        }
        let instructions: Vec<_> = self.instructions.drain(..).collect();
        let root_id = root.unwrap_or(instructions[instructions.len() - 1].id);
        Ok(HloComputationProto { name: name.into(), instructions, id, root_id, ..Default::default() })
    }

    /// `name = shape opcode(operands), attribute=value, ...`
    fn instruction(&mut self) -> Result<()> {
        let start = self.text.offset();
        let name = self.name()?;
        self.text.expect("=")?;
        let (shape, opcode) = (Some(self.shape()?), self.text.name()?);
        let mut instruction =
            HloInstructionProto { id: start as i64, shape, opcode: opcode.into(), ..Default::default() };
        self.operands_and_attributes(&mut instruction).map_err(|error| error.context(opcode))?;
        let position = self.add(instruction)?;
        match self.positions.insert(name, position) {
            Some(_) => Err(self.invalid_at(start, format!("{name} is defined twice"))),
            None => Ok(()),
        }
    }

    fn add(&mut self, instruction: HloInstructionProto) -> Result<usize> {
        self.instruction_count += 1;
        limits::check("the number of instructions", self.instruction_count, MAX_INSTRUCTIONS)?;
        self.headroom.take(size_of::<HloInstructionProto>())?;
        self.instructions.push(instruction);
        Ok(self.instructions.len() - 1)
    }

    fn operands_and_attributes(&mut self, instruction: &mut HloInstructionProto) -> Result<()> {
        match (&instruction.opcode[..], &instruction.shape) {
            ("parameter", _) => instruction.parameter_number = self.parenthesized(|parser| parser.text.integer())?,
            ("constant", Some(shape)) => {
                instruction.literal = Some(self.parenthesized(|parser| parser.literal(shape))?)
            }
            _ => instruction.operand_ids = self.list("(", ")", Self::operand)?,
        }
        self.attributes(instruction)
    }

    fn parenthesized<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.text.expect("(")?;
        let parsed = parse(self)?;
        self.text.expect(")").map(|()| parsed)
    }

    /// `shape name#index`, where the shape and the index may be left out.
    fn operand(&mut self) -> Result<i64> {
        let word = self.text.peek_word();
        if self.text.sees("(") || self.text.rest()[word.len()..].starts_with('[') {
            self.shape()?;
        }
        let start = self.text.offset();
        let name = self.name()?;
        let mut position =
            *self.positions.get(name).ok_or_else(|| self.invalid_at(start, format!("{name} is not defined")))?;
        while self.text.touches(b'#') {
            position = self.tuple_element(position)?;
        }
        Ok(self.instructions[position].id)
    }

    /// `#index`, which XLA's dumps have in the place of a `get-tuple-element`.
    fn tuple_element(&mut self, tuple: usize) -> Result<usize> {
        let start = self.text.offset();
        self.text.expect("#")?;
        let (tuple_index, tuple) = (self.text.integer()?, &self.instructions[tuple]);
        let shape = tuple.shape.as_ref().and_then(|shape| shape.tuple_shapes.get(tuple_index as usize));
        let shape = shape.ok_or_else(|| self.invalid_at(start, format!("the operand has no element {tuple_index}")))?;
        // The copy of a large tuple's shape takes as much memory as that many instructions.
        self.instruction_count += leaves(shape).len();
        let (shape, operand_ids, opcode) = (Some(shape.clone()), vec![tuple.id], "get-tuple-element".into());
        self.add(HloInstructionProto {
            id: start as i64,
            opcode,
            shape,
            operand_ids,
            tuple_index,
            ..Default::default()
        })
    }

    fn callee(&mut self) -> Result<i64> {
        let start = self.text.offset();
        let name = self.name()?;
        let undefined = || self.invalid_at(start, format!("no computation {name} is defined before this"));
        self.computations.get(name).copied().ok_or_else(undefined)
    }

    /// `{1, 2, 3}`
    fn integers(&mut self) -> Result<Vec<i64>> {
        self.text.list("{", "}", Scanner::integer)
    }

    fn boolean(&mut self) -> Result<bool> {
        self.choice(&["false", "true"]).map(|index| index == 1)
    }

    /// The position of the next word in a list, whatever its case.
    fn choice(&mut self, words: &[&str]) -> Result<i32> {
        let word = self.text.peek_word();
        match words.iter().position(|known| !word.is_empty() && known.eq_ignore_ascii_case(word)) {
            Some(index) => self.text.word().map(|_| index as i32),
            None => Err(self.text.expected(format_args!("one of {}", words.join(" ").trim()))),
        }
    }

    fn skip_value(&mut self) -> Result<()> {
        if matches!(self.text.peek(), Some(b'{' | b'"' | b'(' | b'[')) {
            self.text.skip_group().map(drop)
        } else {
            self.text.name().map(drop)
        }
    }
}
