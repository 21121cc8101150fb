//! The parser. It checks the syntax and leaves the rest to the verifier.

use std::str::FromStr;

use super::names::Named;
use crate::{Address, Block, Index, IndexOp, Kernel, Op, Statement, Type, Value, Var};

/// How deeply blocks may nest. Whatever walks a kernel recurses into them.
const MAX_DEPTH: usize = 128;

/// The bound on the numbers in names, which are the sizes of tables.
const MAX_NAMES: u32 = 1 << 24;

const PUNCTUATION: &str = "{}[]():,=";

/// Why a text is not a kernel.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct ParseError {
    /// The line, counted from one.
    pub line: usize,
    /// What is wrong there.
    pub cause: String,
}

type Result<T> = std::result::Result<T, ParseError>;

impl FromStr for Kernel {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self> {
        let mut parser = Parser { tokens: tokens(text), next: 0, kernel: Kernel::default() };
        parser.expect("kernel")?;
        let lane_run = if parser.eat("lane_run") { parser.number()? } else { 0 };
        let footprint = if parser.eat("footprint") { parser.number()? } else { 0 };
        let body = parser.block(0)?;
        if parser.next < parser.tokens.len() {
            return Err(parser.expected("the end of the text"));
        }
        Ok(Kernel { body, lane_run, footprint, ..parser.kernel })
    }
}

/// The words and marks of a text, each with its line.
fn tokens(text: &str) -> Vec<(&str, usize)> {
    let mut tokens = Vec::new();
    for (line, number) in text.lines().zip(1..) {
        for mut rest in line.split_once("//").map_or(line, |(code, _)| code).split_whitespace() {
            while !rest.is_empty() {
                let length = rest.find(|c| PUNCTUATION.contains(c)).map_or(rest.len(), |at| at.max(1));
                tokens.push((&rest[..length], number));
                rest = &rest[length..];
            }
        }
    }
    tokens
}

fn numbered(word: &str, prefix: &str) -> Option<u32> {
    word.strip_prefix(prefix)?.parse().ok().filter(|&number| number < MAX_NAMES)
}

fn constant(word: &str, ty: Type) -> Option<u64> {
    if let Some(digits) = word.strip_prefix("0x") {
        return u64::from_str_radix(digits, 16).ok();
    }
    match ty {
        Type::F32 => word.parse().ok().map(|number: f32| number.to_bits().into()),
        Type::F64 => word.parse().ok().map(f64::to_bits),
        Type::I32 | Type::Mask32 => word.parse().ok().map(|number: i32| number.cast_unsigned().into()),
        Type::I64 | Type::Mask64 => word.parse().ok().map(i64::cast_unsigned),
    }
}

/// Enters a type in a table. Numbers that nothing defines have any type.
fn declare(types: &mut Vec<Type>, number: u32, ty: Type) {
    types.resize(types.len().max(number as usize + 1), Type::I32);
    types[number as usize] = ty;
}

struct Parser<'a> {
    tokens: Vec<(&'a str, usize)>,
    next: usize,
    kernel: Kernel,
}

impl Parser<'_> {
    fn error(&self, cause: String) -> ParseError {
        ParseError { line: self.tokens.get(self.next).or(self.tokens.last()).map_or(1, |token| token.1), cause }
    }

    fn expected(&self, what: &str) -> ParseError {
        self.error(match self.tokens.get(self.next) {
            Some((found, _)) => format!("expected {what}, found `{found}`"),
            None => format!("expected {what}, found the end of the text"),
        })
    }

    /// Takes the next token if `read` makes something of it.
    fn accept<T>(&mut self, read: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let item = read(self.tokens.get(self.next)?.0)?;
        self.next += 1;
        Some(item)
    }

    fn require<T>(&mut self, what: &str, read: impl FnOnce(&str) -> Option<T>) -> Result<T> {
        self.accept(read).ok_or_else(|| self.expected(what))
    }

    fn eat(&mut self, token: &str) -> bool {
        self.accept(|next| (next == token).then_some(())).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    /// Skips a token, so that what follows it can be read.
    fn after(&mut self, token: &str) -> Result<&mut Self> {
        self.expect(token).map(|()| self)
    }

    fn number<T: FromStr>(&mut self) -> Result<T> {
        self.require("a number in range", |word| word.parse().ok())
    }

    fn named<T: Named>(&mut self) -> Result<T> {
        self.require(T::KIND, T::from_name)
    }

    fn value(&mut self) -> Result<Value> {
        self.require("a value", |word| numbered(word, "v")).map(Value)
    }

    fn next_value(&mut self) -> Result<Value> {
        self.after(",")?.value()
    }

    fn var(&mut self) -> Result<Var> {
        self.require("a variable", |word| numbered(word, "var")).map(Var)
    }

    fn optional_index(&mut self) -> Option<Index> {
        let number = self.accept(|word| numbered(word, "i"))?;
        self.kernel.index_count = self.kernel.index_count.max(number as usize + 1);
        Some(Index(number))
    }

    fn index(&mut self) -> Result<Index> {
        self.optional_index().ok_or_else(|| self.expected("an index"))
    }

    fn address(&mut self) -> Result<Address> {
        let (memory, pointer) = (self.named()?, self.index()?);
        let index = self.after("[")?.optional_index();
        let offset = if index.is_none() || self.eat("+") { self.number()? } else { 0 };
        let stride = if self.after("]")?.eat("stride") { self.number()? } else { 0 };
        Ok(Address { memory, pointer, index, offset, stride })
    }

    /// The mask of a load or a store. An `if` on the next line starts a branch.
    fn mask(&mut self) -> Result<Option<Value>> {
        let is_same_line = self.tokens.get(self.next).is_some_and(|token| token.1 == self.tokens[self.next - 1].1);
        if is_same_line && self.eat("if") { self.value().map(Some) } else { Ok(None) }
    }

    fn op(&mut self, ty: Type) -> Result<Op> {
        Ok(if self.eat("const") {
            Op::Const(self.require(&format!("a constant of type {ty}"), |word| constant(word, ty))?)
        } else if self.eat("splat") {
            Op::Splat(self.index()?)
        } else if self.eat("lane_number") {
            Op::LaneNumber
        } else if self.eat("get") {
            Op::Get(self.var()?)
        } else if self.eat("load") {
            Op::Load(self.address()?, self.mask()?)
        } else if self.eat("gather") {
            Op::Gather(self.address()?, self.next_value()?, self.mask()?)
        } else if self.eat("fma") {
            Op::Fma(self.value()?, self.next_value()?, self.next_value()?)
        } else if self.eat("select") {
            Op::Select(self.value()?, self.next_value()?, self.next_value()?)
        } else if self.eat("compare") {
            Op::Compare(self.named()?, self.value()?, self.next_value()?)
        } else if self.eat("call") {
            Op::Call(self.named()?, self.value()?, self.next_value()?)
        } else if let Some(op) = self.accept(Named::from_name) {
            Op::Unary(op, self.value()?)
        } else if let Some(op) = self.accept(Named::from_name) {
            Op::Binary(op, self.value()?, self.next_value()?)
        } else {
            Op::Convert(self.require("an operation", Named::from_name)?, self.value()?)
        })
    }

    fn index_op(&mut self) -> Result<IndexOp> {
        Ok(if self.eat("const") {
            IndexOp::Const(self.number()?)
        } else if self.eat("buffer") {
            IndexOp::Buffer(self.number()?)
        } else if self.eat("local") {
            IndexOp::Local(self.number()?)
        } else if self.eat("begin") {
            IndexOp::Begin
        } else if self.eat("end") {
            IndexOp::End
        } else if self.eat("first_lane") {
            IndexOp::FirstLane(self.value()?)
        } else {
            IndexOp::Binary(self.named()?, self.index()?, self.after(",")?.index()?)
        })
    }

    /// A counter and its bounds.
    fn range(&mut self) -> Result<[Index; 3]> {
        Ok([self.index()?, self.after("from")?.index()?, self.after("to")?.index()?])
    }

    /// The variables of a fold. The value that goes with each has its type.
    fn pairs(&mut self) -> Result<Vec<(Var, Value)>> {
        let mut pairs = Vec::new();
        while self.eat("(") {
            let (var, other) = (self.var()?, self.next_value()?);
            self.expect(")")?;
            if let Some(&ty) = self.kernel.var_types.get(var.0 as usize) {
                declare(&mut self.kernel.value_types, other.0, ty);
            }
            pairs.push((var, other));
        }
        Ok(pairs)
    }

    /// A statement that holds no block. A variable has the type of the last value that it is set to.
    fn simple_statement(&mut self) -> Result<Statement> {
        if self.eat("store") {
            return Ok(Statement::Store(self.address()?, self.next_value()?, self.mask()?));
        }
        if self.eat("poll") {
            return Ok(Statement::Poll(self.index()?));
        }
        if self.eat("set") {
            let (var, value) = (self.var()?, self.next_value()?);
            if let Some(&ty) = self.kernel.value_types.get(value.0 as usize) {
                declare(&mut self.kernel.var_types, var.0, ty);
            }
            return Ok(Statement::Set(var, value));
        }
        if let Some(index) = self.optional_index() {
            return Ok(Statement::LetIndex(index, self.after("=")?.index_op()?));
        }
        let number = self.require("a statement or `}`", |word| numbered(word, "v"))?;
        let ty = self.after(":")?.named()?;
        declare(&mut self.kernel.value_types, number, ty);
        Ok(Statement::Let(Value(number), self.after("=")?.op(ty)?))
    }

    fn statement(&mut self, depth: usize) -> Result<Statement> {
        Ok(if self.eat("for") {
            let [counter, start, end] = self.range()?;
            Statement::For { counter, start, end, body: self.block(depth)? }
        } else if self.eat("for_lanes") {
            let [counter, start, end] = self.range()?;
            Statement::ForLanes { counter, start, end, body: self.block(depth)? }
        } else if self.eat("fold_lanes") {
            Statement::FoldLanes { pairs: self.pairs()?, body: self.block(depth)? }
        } else if self.eat("if") {
            let (condition, rare, then) = (self.value()?, self.eat("rare"), self.block(depth)?);
            let otherwise = if self.eat("else") { self.block(depth)? } else { Block::new() };
            Statement::If { condition, then, otherwise, rare }
        } else if self.eat("loop") {
            let (test, condition) = (self.block(depth)?, self.after("while")?.value()?);
            Statement::While { test, condition, body: self.block(depth)? }
        } else {
            self.simple_statement()?
        })
    }

    fn block(&mut self, depth: usize) -> Result<Block> {
        if depth > MAX_DEPTH {
            return Err(self.error(format!("blocks nest more than {MAX_DEPTH} deep")));
        }
        self.expect("{")?;
        let mut block = Block::new();
        while !self.eat("}") {
            block.push(self.statement(depth + 1)?);
        }
        Ok(block)
    }
}
