//! What operations and statements read, and which blocks they hold.

use crate::{Address, Block, Index, IndexOp, Op, Statement, Value, Var};

/// Something that a statement reads or defines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    /// A value.
    Value(Value),
    /// An index.
    Index(Index),
    /// A variable.
    Var(Var),
}

impl Address {
    fn for_each_operand(&self, mask: Option<Value>, visit: &mut dyn FnMut(Operand)) {
        visit(Operand::Index(self.pointer));
        if let Some(index) = self.index {
            visit(Operand::Index(index));
        }
        if let Some(mask) = mask {
            visit(Operand::Value(mask));
        }
    }
}

impl Op {
    /// Visits all that it reads.
    pub fn for_each_operand(&self, visit: &mut dyn FnMut(Operand)) {
        let mut values = |values: &[Value]| values.iter().for_each(|&value| visit(Operand::Value(value)));
        match *self {
            Self::Const(_) | Self::LaneNumber => {}
            Self::Splat(index) => visit(Operand::Index(index)),
            Self::Get(var) => visit(Operand::Var(var)),
            Self::Load(address, mask) => address.for_each_operand(mask, visit),
            Self::Gather(address, offsets, mask) => {
                values(&[offsets]);
                address.for_each_operand(mask, visit);
            }
            Self::Unary(_, a) | Self::Convert(_, a) => values(&[a]),
            Self::Binary(_, a, b) | Self::Compare(_, a, b) | Self::Call(_, a, b) => values(&[a, b]),
            Self::Fma(a, b, c) | Self::Select(a, b, c) => values(&[a, b, c]),
        }
    }
}

impl Statement {
    /// Visits all that it reads, not counting the statements in its blocks.
    pub fn for_each_operand(&self, visit: &mut dyn FnMut(Operand)) {
        match *self {
            Self::Let(_, op) => op.for_each_operand(visit),
            Self::LetIndex(_, IndexOp::Binary(_, a, b))
            | Self::For { start: a, end: b, .. }
            | Self::ForLanes { start: a, end: b, .. } => {
                visit(Operand::Index(a));
                visit(Operand::Index(b));
            }
            Self::LetIndex(_, IndexOp::FirstLane(value))
            | Self::Set(_, value)
            | Self::If { condition: value, .. }
            | Self::While { condition: value, .. } => visit(Operand::Value(value)),
            Self::Poll(status) => visit(Operand::Index(status)),
            Self::LetIndex(..) => {}
            Self::Store(address, value, mask) => {
                visit(Operand::Value(value));
                address.for_each_operand(mask, visit);
            }
            Self::FoldLanes { ref pairs, .. } => pairs.iter().for_each(|&(var, _)| visit(Operand::Var(var))),
        }
    }

    /// The blocks that it holds, in order. Those that it lacks are empty.
    pub fn blocks(&self) -> [&[Statement]; 2] {
        match self {
            Self::For { body, .. } | Self::ForLanes { body, .. } | Self::FoldLanes { body, .. } => [body, &[]],
            Self::If { then: first, otherwise: second, .. } | Self::While { test: first, body: second, .. } => {
                [first, second]
            }
            _ => [&[], &[]],
        }
    }

    /// The blocks that it holds, to change.
    pub fn blocks_mut(&mut self) -> impl Iterator<Item = &mut Block> {
        let blocks = match self {
            Self::For { body, .. } | Self::ForLanes { body, .. } | Self::FoldLanes { body, .. } => [Some(body), None],
            Self::If { then: first, otherwise: second, .. } | Self::While { test: first, body: second, .. } => {
                [Some(first), Some(second)]
            }
            _ => [None, None],
        };
        blocks.into_iter().flatten()
    }

    /// Visits every statement of a block and of the blocks inside it, each before those that it holds.
    pub fn walk<'a>(block: &'a [Statement], visit: &mut dyn FnMut(&'a Statement)) {
        for statement in block {
            visit(statement);
            if !matches!(statement, Self::Let(..)) {
                statement.blocks().into_iter().for_each(|inner| Self::walk(inner, visit));
            }
        }
    }
}
