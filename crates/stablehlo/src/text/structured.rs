//! The pretty syntax of the operations that have regions.

use pjrt_cpu_ir::{Error, Result};

use super::{Parser, Scan, Types};
use crate::generic::{Attr, Block, Operation, Type};

impl<'a> Parser<'a> {
    /// `@name attributes {...} {...}`
    pub(super) fn module(&mut self, op: &mut Operation<'a>) -> Result<()> {
        if self.text.sees("@") {
            op.set("sym_name", self.symbol()?);
        }
        self.keyword_attributes(op)?;
        op.regions.push(self.region(Vec::new())?);
        Ok(())
    }

    /// `private @name(%a: type {...}) -> (type {...}) attributes {...} {...}`
    pub(super) fn function(&mut self, op: &mut Operation<'a>) -> Result<()> {
        if matches!(self.text.peek_word(), "public" | "private" | "nested") {
            op.set("sym_visibility", self.text.word()?);
        }
        op.set("sym_name", self.symbol()?);
        let mut attributes = Vec::new();
        let arguments = self.list("(", ")", |parser| {
            let argument = if parser.text.sees("%") { parser.argument()? } else { ("", parser.parse_type()?) };
            attributes.push(parser.optional_dictionary()?);
            parser.skip_location()?;
            Ok(argument)
        })?;
        op.set("arg_attrs", Attr::list(attributes)?);
        self.function_results(op)?;
        self.keyword_attributes(op)?;
        op.regions.push(if self.text.sees("{") { self.region(arguments)? } else { Block::default() });
        Ok(())
    }

    fn function_results(&mut self, op: &mut Operation<'a>) -> Result<()> {
        let (types, attributes) = if !self.text.eat("->") {
            (Vec::new(), Vec::new())
        } else if self.text.sees("(") {
            self.list("(", ")", |parser| Ok((parser.parse_type()?, parser.optional_dictionary()?)))?.into_iter().unzip()
        } else {
            (vec![self.parse_type()?], Vec::new())
        };
        op.set("function_type", Type::function(types)?);
        op.set("res_attrs", Attr::list(attributes)?);
        Ok(())
    }

    fn keyword_attributes(&mut self, op: &mut Operation<'a>) -> Result<()> {
        if self.text.eat_word("attributes") { self.attributes_of(op) } else { Ok(()) }
    }

    /// `(%state = %initial, ...) : types cond {...} do {...}`
    pub(super) fn while_loop(&mut self, op: &mut Operation<'a>) -> Result<Types> {
        let names = self.list("(", ")", |parser| {
            let name = parser.value_name()?;
            parser.text.expect("=")?;
            op.operands.push(parser.operand()?);
            Ok(name)
        })?;
        let start = self.text.offset();
        let types = if self.text.eat(":") { self.bare_type_list()? } else { Types::new() };
        self.check_operand_types(op, &types, start)?;
        self.keyword_attributes(op)?;
        for keyword in ["cond", "do"] {
            self.text.expect(keyword)?;
            op.regions.push(self.region(names.iter().copied().zip(types.iter().cloned()).collect())?);
        }
        Ok(types)
    }

    /// `(%input init: %initial), ... applies name across dimensions = [..] : signature`, or with a `reducer` region.
    pub(super) fn reduce(&mut self, op: &mut Operation<'a>) -> Result<Types> {
        let mut initial_values = Vec::new();
        while initial_values.is_empty() || self.text.eat(",") {
            self.text.expect("(")?;
            op.operands.push(self.operand()?);
            self.expect_all(&["init", ":"])?;
            initial_values.push(self.operand()?);
            self.text.expect(")")?;
        }
        op.operands.extend(initial_values);
        let applied = self.text.eat_word("applies").then(|| self.text.word()).transpose()?;
        self.expect_all(&["across", "dimensions", "="])?;
        op.set("dimensions", self.attribute()?);
        self.attributes_of(op)?;
        let types = self.signature(op)?;
        let body = match applied {
            Some(name) => self.applied_body(op, name)?,
            None => self.reducer()?,
        };
        op.regions.push(body);
        Ok(types)
    }

    pub(super) fn expect_all(&mut self, tokens: &[&str]) -> Result<()> {
        tokens.iter().try_for_each(|token| self.text.expect(token))
    }

    /// The body that applies one binary operation to scalars of the initial value's type.
    fn applied_body(&mut self, reduce: &Operation<'a>, name: &'a str) -> Result<Block<'a>> {
        let scalar = self.program.types[reduce.operands[1]].scalar()?;
        let arguments = self.program.define([scalar.clone(), scalar.clone()]);
        let results = self.program.define([scalar]);
        let (dialect, name) = name.split_once('.').unwrap_or(("stablehlo", name));
        let operation = |name, operands: &crate::generic::ValueIds, results| Operation {
            dialect,
            name,
            operands: operands.clone().collect(),
            results,
            location: reduce.location.clone(),
            offset: reduce.offset,
            ..Operation::default()
        };
        let operations = vec![operation(name, &arguments, results.clone()), operation("return", &results, 0..0)];
        Ok(Block { arguments, operations })
    }

    /// `reducer(%a0: type, %b0: type) (%a1: type, %b1: type) {...}`, whose arguments are `a0, a1, b0, b1`.
    fn reducer(&mut self) -> Result<Block<'a>> {
        self.text.expect("reducer")?;
        let (mut accumulators, mut elements) = (Vec::new(), Vec::new());
        while self.text.sees("(") {
            let pair = <[_; 2]>::try_from(self.list("(", ")", Self::argument)?);
            let [accumulator, element] =
                self.here(pair.map_err(|_| Error::invalid("a reducer's arguments come in pairs")))?;
            accumulators.push(accumulator);
            elements.push(element);
        }
        accumulators.append(&mut elements);
        self.region(accumulators)
    }
}
