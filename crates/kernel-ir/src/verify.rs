//! The verifier. It checks that:
//!
//! - each value, index and variable has its entry in the kernel's tables;
//! - each value and index is defined once;
//! - definitions dominate uses: a use comes later in the same block or in one inside it. The condition and the body
//!   of a `while` count as inside its test;
//! - the first `set` of a variable dominates all that reads or sets it;
//! - the operands and the result of each operation have types that it is defined for, a variable keeps its type, a
//!   stored value has the lane type of its memory, and a mask has the width of the lanes that it governs;
//! - a constant has no bits beyond its type;
//! - lane loops do not nest, and only they hold lane numbers and strides other than zero. A gather has no stride;
//! - a fold of lanes stands outside lane loops and other folds, and holds no loop and no store;
//! - an index is divided only by a positive constant.
//!
//! It cannot know whether an address is inside its buffer, or whether positions depend on one another through memory.

use rustc_hash::FxHashSet;

use crate::text::FirstLine;
use crate::{
    Address, Binary, Comparison, Conversion, Index, IndexBinary, IndexOp, Kernel, Op, Operand, Statement, Type, Unary,
    Value,
};

/// The first invariant that a kernel breaks.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{statement}`: {cause}")]
pub struct VerifyError {
    /// The first line of the statement, as the printer writes it.
    pub statement: String,
    /// What is wrong with it.
    pub cause: String,
}

/// Checks the invariants that the back ends rely on: dominance, types, and what may stand in and outside lane loops.
pub fn verify(kernel: &Kernel) -> Result<(), VerifyError> {
    let (defined, visible, definitions, divisors) = Default::default();
    Verifier { kernel, defined, visible, definitions, divisors }.block(&kernel.body, Place::Outside)
}

/// The outcome of a check, with the cause of its failure.
type Check = Result<(), String>;

macro_rules! ensure {
    ($condition:expr, $($cause:tt)+) => {
        if !$condition {
            return Err(format!($($cause)+));
        }
    };
}

/// Where a statement stands.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Outside,
    InLaneLoop,
    InFold,
}

struct Verifier<'a> {
    kernel: &'a Kernel,
    defined: FxHashSet<Operand>,
    visible: FxHashSet<Operand>,
    /// What is visible, in the order of definition.
    definitions: Vec<Operand>,
    /// The indices that are positive constants.
    divisors: FxHashSet<Index>,
}

fn is_integer(ty: Type) -> bool {
    ty == ty.integer()
}

fn unary_takes(op: Unary, ty: Type) -> bool {
    match op {
        Unary::Neg | Unary::Abs => !ty.is_mask(),
        Unary::Not => !ty.is_float(),
        Unary::Sqrt | Unary::Floor | Unary::Ceil | Unary::Trunc | Unary::RoundEven => ty.is_float(),
        Unary::Popcount | Unary::LeadingZeros => is_integer(ty),
    }
}

fn binary_takes(op: Binary, ty: Type) -> bool {
    use Binary::*;
    match op {
        And | Or | Xor => true,
        Add | Sub | Mul | Div | Min | Max => !ty.is_mask(),
        Scale => ty.is_float(),
        DivUnsigned | MinUnsigned | MaxUnsigned | ShiftLeft | ShiftRight | ShiftRightSigned => is_integer(ty),
    }
}

fn comparison_takes(comparison: Comparison, ty: Type) -> bool {
    match comparison {
        Comparison::Eq | Comparison::Ne | Comparison::Lt | Comparison::Le => !ty.is_mask(),
        Comparison::LtUnsigned | Comparison::LeUnsigned => is_integer(ty),
        Comparison::Unordered => ty.is_float(),
    }
}

fn converts(conversion: Conversion, from: Type, to: Type) -> bool {
    let is_same_kind = from.is_float() == to.is_float() && from.is_mask() == to.is_mask();
    match conversion {
        Conversion::Bitcast => from.bits() == to.bits() && !is_same_kind && !from.is_mask() && !to.is_mask(),
        Conversion::Resize => from.bits() != to.bits() && is_same_kind,
        Conversion::ZeroExtend => (from, to) == (Type::I32, Type::I64),
        Conversion::SignedToFloat | Conversion::UnsignedToFloat => is_integer(from) && to.is_float(),
        Conversion::FloatToSigned | Conversion::FloatToUnsigned => from.is_float() && is_integer(to),
        Conversion::HalfToFloat => (from, to) == (Type::I32, Type::F32),
        Conversion::FloatToHalf => (from, to) == (Type::F32, Type::I32),
    }
}

impl Verifier<'_> {
    fn block(&mut self, block: &[Statement], place: Place) -> Result<(), VerifyError> {
        block.iter().try_for_each(|statement| self.statement(statement, place))
    }

    fn statement(&mut self, statement: &Statement, place: Place) -> Result<(), VerifyError> {
        let kernel = self.kernel;
        let blame = |cause| VerifyError { statement: FirstLine(kernel, statement).to_string(), cause };
        let outer = self.definitions.len();
        if let Statement::While { test, .. } = statement {
            self.block(test, place)?;
        }
        self.check(statement, place).map_err(blame)?;
        match statement {
            Statement::Let(..)
            | Statement::LetIndex(..)
            | Statement::Set(..)
            | Statement::Store(..)
            | Statement::Poll(_) => return Ok(()),
            Statement::For { body, .. } | Statement::While { body, .. } => self.block(body, place)?,
            Statement::ForLanes { body, .. } => self.block(body, Place::InLaneLoop)?,
            Statement::FoldLanes { body, .. } => self.block(body, Place::InFold)?,
            Statement::If { then, otherwise, .. } => {
                self.block(then, place)?;
                self.forget_since(outer);
                self.block(otherwise, place)?;
            }
        }
        self.forget_since(outer);
        Ok(())
    }

    fn forget_since(&mut self, count: usize) {
        for operand in self.definitions.drain(count..) {
            self.visible.remove(&operand);
        }
    }

    fn define(&mut self, operand: Operand) -> Check {
        let (number, count) = match operand {
            Operand::Value(value) => (value.0, self.kernel.value_types.len()),
            Operand::Index(index) => (index.0, self.kernel.index_count),
            Operand::Var(var) => (var.0, self.kernel.var_types.len()),
        };
        ensure!((number as usize) < count, "{operand} is not in the kernel's tables");
        ensure!(self.defined.insert(operand), "{operand} is defined twice");
        self.visible.insert(operand);
        self.definitions.push(operand);
        Ok(())
    }

    fn type_of(&self, value: Value) -> Type {
        self.kernel.value_types[value.0 as usize]
    }

    fn expect_type(&self, values: &[Value], ty: Type) -> Check {
        for &value in values {
            ensure!(self.type_of(value) == ty, "{value} is {}, not {ty}", self.type_of(value));
        }
        Ok(())
    }

    fn expect_integer(&self, value: Value) -> Check {
        ensure!(is_integer(self.type_of(value)), "{value} is {}, not an integer", self.type_of(value));
        Ok(())
    }

    /// Checks a statement without its blocks, and makes what it defines visible.
    fn check(&mut self, statement: &Statement, place: Place) -> Check {
        let mut hidden = None;
        statement.for_each_operand(&mut |operand| {
            if !self.visible.contains(&operand) {
                hidden.get_or_insert(operand);
            }
        });
        if let Some(operand) = hidden {
            return Err(format!("no definition of {operand} dominates this use"));
        }
        check_place(statement, place)?;
        match *statement {
            Statement::Let(value, op) => {
                self.define(Operand::Value(value))?;
                self.check_op(value, op, place)
            }
            Statement::LetIndex(index, op) => {
                self.define(Operand::Index(index))?;
                self.check_index_op(index, op)
            }
            Statement::Set(var, value) => {
                if !self.visible.contains(&Operand::Var(var)) {
                    ensure!(!self.defined.contains(&Operand::Var(var)), "the first set of {var} does not dominate it");
                    self.define(Operand::Var(var))?;
                }
                self.expect_type(&[value], self.kernel.var_types[var.0 as usize])
            }
            Statement::Store(address, value, mask) => self.check_access(address, value, mask, place),
            Statement::Poll(_) => Ok(()),
            Statement::For { counter, .. } | Statement::ForLanes { counter, .. } => {
                self.define(Operand::Index(counter))
            }
            Statement::FoldLanes { ref pairs, .. } => pairs.iter().try_for_each(|&(var, other)| {
                self.define(Operand::Value(other))?;
                self.expect_type(&[other], self.kernel.var_types[var.0 as usize])
            }),
            Statement::If { condition, .. } | Statement::While { condition, .. } => {
                self.expect_type(&[condition], self.type_of(condition).mask())
            }
        }
    }

    fn check_index_op(&mut self, index: Index, op: IndexOp) -> Check {
        match op {
            IndexOp::Const(1..) => _ = self.divisors.insert(index),
            IndexOp::Binary(IndexBinary::Div, _, divisor) => {
                ensure!(self.divisors.contains(&divisor), "{divisor} is not a positive constant");
            }
            IndexOp::FirstLane(value) => self.expect_integer(value)?,
            _ => {}
        }
        Ok(())
    }

    /// Checks the load or the store of a value.
    fn check_access(&self, address: Address, value: Value, mask: Option<Value>, place: Place) -> Check {
        ensure!(address.stride == 0 || place == Place::InLaneLoop, "a stride needs a lane loop");
        self.expect_type(&[value], address.memory.lane_type())?;
        self.expect_type(mask.as_slice(), address.memory.lane_type().mask())
    }

    fn check_op(&self, result: Value, op: Op, place: Place) -> Check {
        let ty = self.type_of(result);
        let same_type = |operands: &[Value], is_defined: bool| {
            ensure!(is_defined, "the operation is not defined for {ty}");
            self.expect_type(operands, ty)
        };
        match op {
            Op::Const(bits) => {
                let width = if ty.is_mask() { 1 } else { ty.bits() };
                ensure!(bits.unbounded_shr(width) == 0, "the constant does not fit {ty}");
                Ok(())
            }
            Op::Splat(_) => self.expect_integer(result),
            Op::LaneNumber => {
                ensure!(place == Place::InLaneLoop, "a lane number needs a lane loop");
                self.expect_integer(result)
            }
            Op::Get(var) => self.expect_type(&[result], self.kernel.var_types[var.0 as usize]),
            Op::Load(address, mask) => self.check_access(address, result, mask, place),
            Op::Gather(address, offsets, mask) => {
                ensure!(address.stride == 0, "a gather has no stride");
                self.expect_integer(offsets)?;
                self.check_access(address, result, mask, place)
            }
            Op::Unary(op, a) => same_type(&[a], unary_takes(op, ty)),
            Op::Binary(op, a, b) => same_type(&[a, b], binary_takes(op, ty)),
            Op::Fma(a, b, c) => same_type(&[a, b, c], ty.is_float()),
            Op::Call(_, a, b) => same_type(&[a, b], ty.is_float()),
            Op::Compare(comparison, a, b) => {
                let compared = self.type_of(a);
                ensure!(comparison_takes(comparison, compared), "the operation is not defined for {compared}");
                self.expect_type(&[b], compared)?;
                self.expect_type(&[result], compared.mask())
            }
            Op::Select(mask, a, b) => {
                self.expect_type(&[mask], ty.mask())?;
                self.expect_type(&[a, b], ty)
            }
            Op::Convert(conversion, a) => {
                let from = self.type_of(a);
                ensure!(converts(conversion, from, ty), "{conversion} does not lead from {from} to {ty}");
                Ok(())
            }
        }
    }
}

fn check_place(statement: &Statement, place: Place) -> Check {
    use Statement::{FoldLanes, For, ForLanes, Store, While};
    let cause = match (statement, place) {
        (ForLanes { .. }, Place::InLaneLoop) => "lane loops do not nest",
        (FoldLanes { .. }, Place::InLaneLoop | Place::InFold) => "a fold stands outside lane loops and other folds",
        (For { .. } | ForLanes { .. } | While { .. } | Store(..), Place::InFold) => "a fold holds no loop and no store",
        _ => return Ok(()),
    };
    Err(cause.to_owned())
}
