//! Drops dead code, and expands the operations that a back end lacks into those that it has.

use pjrt_cpu_kernel_ir::{Binary, Block, Comparison, Conversion, Kernel, Op, Statement, Type, Value};

use super::dead_code::Needed;

/// Writes an operation with a result of this type as other ones, the last of which gives that result; or declines.
pub type Rules = fn(&mut Rewriter, Op, Type) -> Option<Value>;

/// The kernel as a back end with these rules takes it.
pub fn prepare(kernel: &Kernel, rules: Rules) -> Kernel {
    let mut rewriter = Rewriter {
        kernel: Kernel {
            body: Block::new(),
            value_types: kernel.value_types.clone(),
            var_types: kernel.var_types.clone(),
            ..*kernel
        },
        rules,
    };
    let body = rewriter.block(&kernel.body, &Needed::of(kernel));
    Kernel { body, ..rewriter.kernel }
}

/// Appends operations to a block, and applies the rules to them in turn.
pub struct Rewriter {
    /// Its body is the block being written.
    kernel: Kernel,
    rules: Rules,
}

impl Rewriter {
    fn nested(&mut self, write: impl FnOnce(&mut Self)) -> Block {
        let outer = std::mem::take(&mut self.kernel.body);
        write(self);
        std::mem::replace(&mut self.kernel.body, outer)
    }

    fn block(&mut self, block: &[Statement], needed: &Needed) -> Block {
        self.nested(|this| {
            this.kernel.body.reserve(block.len());
            block.iter().for_each(|statement| this.statement(statement, needed));
        })
    }

    fn statement(&mut self, statement: &Statement, needed: &Needed) {
        if needed.has(statement) {
            match *statement {
                Statement::Let(value, op) => self.define(value, op),
                _ => self.kernel.body.push(statement.clone()),
            }
            return;
        }
        let [first, second] = statement.blocks().map(|block| self.block(block, needed));
        if first.is_empty() && second.is_empty() {
            return;
        }
        self.kernel.body.push(match *statement {
            Statement::For { counter, start, end, .. } => Statement::For { counter, start, end, body: first },
            Statement::ForLanes { counter, start, end, .. } => Statement::ForLanes { counter, start, end, body: first },
            Statement::FoldLanes { ref pairs, .. } => Statement::FoldLanes { pairs: pairs.clone(), body: first },
            Statement::If { condition, rare, .. } => Statement::If { condition, then: first, otherwise: second, rare },
            Statement::While { condition, .. } => Statement::While { test: first, condition, body: second },
            _ => unreachable!("no other statement holds a block"),
        });
    }

    fn define(&mut self, value: Value, op: Op) {
        match ((self.rules)(self, op, self.type_of(value)), self.kernel.body.last_mut()) {
            (None, _) => self.kernel.body.push(Statement::Let(value, op)),
            (Some(result), Some(Statement::Let(last, _))) if *last == result => *last = value,
            _ => unreachable!("an expansion ends with its result"),
        }
    }

    fn new_value(&mut self, ty: Type) -> Value {
        self.kernel.value_types.push(ty);
        Value(self.kernel.value_types.len() as u32 - 1)
    }

    pub fn type_of(&self, value: Value) -> Type {
        self.kernel.value_types[value.0 as usize]
    }

    pub fn op(&mut self, op: Op, ty: Type) -> Value {
        let value = self.new_value(ty);
        self.define(value, op);
        value
    }

    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.op(Op::Const(bits & (u64::MAX >> (64 - ty.bits()))), ty)
    }

    pub fn binary(&mut self, op: Binary, a: Value, b: Value) -> Value {
        self.op(Op::Binary(op, a, b), self.type_of(a))
    }

    /// A function of a value and a constant of its type.
    pub fn with(&mut self, op: Binary, a: Value, bits: u64) -> Value {
        let b = self.constant(self.type_of(a), bits);
        self.binary(op, a, b)
    }

    pub fn compare(&mut self, comparison: Comparison, a: Value, b: Value) -> Value {
        self.op(Op::Compare(comparison, a, b), self.type_of(a).mask())
    }

    /// Whether a value is less than a constant of its type.
    pub fn is_below(&mut self, a: Value, bits: u64) -> Value {
        let b = self.constant(self.type_of(a), bits);
        self.compare(Comparison::Lt, a, b)
    }

    pub fn select(&mut self, mask: Value, on_true: Value, on_false: Value) -> Value {
        self.op(Op::Select(mask, on_true, on_false), self.type_of(on_true))
    }

    pub fn convert(&mut self, conversion: Conversion, a: Value, to: Type) -> Value {
        self.op(Op::Convert(conversion, a), to)
    }

    pub fn bitcast(&mut self, a: Value, to: Type) -> Value {
        self.convert(Conversion::Bitcast, a, to)
    }
}
