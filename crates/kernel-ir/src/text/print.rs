//! The printer. It takes any kernel, also one that the verifier refuses.

use std::fmt::{self, Display, Formatter};

use crate::{Address, Index, IndexOp, Kernel, Op, Operand, Statement, Type, Value, Var};

impl Display for Value {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "v{}", self.0)
    }
}

impl Display for Index {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "i{}", self.0)
    }
}

impl Display for Var {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "var{}", self.0)
    }
}

impl Display for Operand {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Value(value) => value.fmt(f),
            Self::Index(index) => index.fmt(f),
            Self::Var(var) => var.fmt(f),
        }
    }
}

impl Display for Address {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}[", self.memory, self.pointer)?;
        match (self.index, self.offset) {
            (Some(index), 0) => write!(f, "{index}]")?,
            (Some(index), offset) => write!(f, "{index} + {offset}]")?,
            (None, offset) => write!(f, "{offset}]")?,
        }
        if self.stride != 0 {
            write!(f, " stride {}", self.stride)?;
        }
        Ok(())
    }
}

impl Display for IndexOp {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Const(value) => write!(f, "const {value}"),
            Self::Buffer(number) => write!(f, "buffer {number}"),
            Self::Local(bytes) => write!(f, "local {bytes}"),
            Self::Begin => f.write_str("begin"),
            Self::End => f.write_str("end"),
            Self::Binary(op, a, b) => write!(f, "{op} {a}, {b}"),
            Self::FirstLane(value) => write!(f, "first_lane {value}"),
        }
    }
}

fn mask_suffix(mask: Option<Value>) -> String {
    mask.map_or_else(String::new, |mask| format!(" if {mask}"))
}

/// A number in decimal, or its bits where that would lose some, as for a NaN.
fn constant(ty: Type, bits: u64) -> String {
    match (ty, u32::try_from(bits)) {
        (Type::F32, Ok(bits)) if !f32::from_bits(bits).is_nan() => format!("{:?}", f32::from_bits(bits)),
        (Type::F64, _) if !f64::from_bits(bits).is_nan() => format!("{:?}", f64::from_bits(bits)),
        (Type::I32 | Type::Mask32, Ok(bits)) => bits.cast_signed().to_string(),
        (Type::I64 | Type::Mask64, _) => bits.cast_signed().to_string(),
        _ => format!("{bits:#x}"),
    }
}

fn write_op(f: &mut Formatter<'_>, op: Op, ty: Type) -> fmt::Result {
    match op {
        Op::Const(bits) => write!(f, "const {}", constant(ty, bits)),
        Op::Splat(index) => write!(f, "splat {index}"),
        Op::LaneNumber => f.write_str("lane_number"),
        Op::Get(var) => write!(f, "get {var}"),
        Op::Load(address, mask) => write!(f, "load {address}{}", mask_suffix(mask)),
        Op::Gather(address, offsets, mask) => write!(f, "gather {address}, {offsets}{}", mask_suffix(mask)),
        Op::Unary(op, a) => write!(f, "{op} {a}"),
        Op::Binary(op, a, b) => write!(f, "{op} {a}, {b}"),
        Op::Fma(a, b, c) => write!(f, "fma {a}, {b}, {c}"),
        Op::Compare(comparison, a, b) => write!(f, "compare {comparison} {a}, {b}"),
        Op::Select(mask, a, b) => write!(f, "select {mask}, {a}, {b}"),
        Op::Convert(conversion, a) => write!(f, "{conversion} {a}"),
        Op::Call(routine, a, b) => write!(f, "call {routine} {a}, {b}"),
    }
}

/// A statement of a kernel, without its blocks.
pub struct FirstLine<'a>(pub &'a Kernel, pub &'a Statement);

impl Display for FirstLine<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self(kernel, statement) = *self;
        match *statement {
            Statement::Let(value, op) => match kernel.value_types.get(value.0 as usize) {
                Some(&ty) => write!(f, "{value}: {ty} = ").and_then(|()| write_op(f, op, ty)),
                None => write!(f, "{value}: ? = ").and_then(|()| write_op(f, op, Type::I64)),
            },
            Statement::LetIndex(index, op) => write!(f, "{index} = {op}"),
            Statement::Set(var, value) => write!(f, "set {var}, {value}"),
            Statement::Store(address, value, mask) => write!(f, "store {address}, {value}{}", mask_suffix(mask)),
            Statement::For { counter, start, end, .. } => write!(f, "for {counter} from {start} to {end}"),
            Statement::ForLanes { counter, start, end, .. } => write!(f, "for_lanes {counter} from {start} to {end}"),
            Statement::FoldLanes { ref pairs, .. } => {
                f.write_str("fold_lanes")?;
                pairs.iter().try_for_each(|(var, other)| write!(f, " ({var}, {other})"))
            }
            Statement::If { condition, rare, .. } => write!(f, "if {condition}{}", if rare { " rare" } else { "" }),
            Statement::While { .. } => f.write_str("loop"),
            Statement::Poll(status) => write!(f, "poll {status}"),
        }
    }
}

fn write_block(f: &mut Formatter<'_>, kernel: &Kernel, block: &[Statement], depth: usize) -> fmt::Result {
    let indent = "  ".repeat(depth);
    for statement in block {
        write!(f, "{indent}{}", FirstLine(kernel, statement))?;
        let between = match statement {
            Statement::Let(..)
            | Statement::LetIndex(..)
            | Statement::Set(..)
            | Statement::Store(..)
            | Statement::Poll(_) => {
                writeln!(f)?;
                continue;
            }
            Statement::If { otherwise, .. } if !otherwise.is_empty() => Some("else".to_owned()),
            Statement::While { condition, .. } => Some(format!("while {condition}")),
            _ => None,
        };
        let [first, second] = statement.blocks();
        writeln!(f, " {{")?;
        write_block(f, kernel, first, depth + 1)?;
        if let Some(between) = between {
            writeln!(f, "{indent}}} {between} {{")?;
            write_block(f, kernel, second, depth + 1)?;
        }
        writeln!(f, "{indent}}}")?;
    }
    Ok(())
}

impl Display for Kernel {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str("kernel")?;
        for (name, number) in [("lane_run", self.lane_run), ("footprint", self.footprint)] {
            if number != 0 {
                write!(f, " {name} {number}")?;
            }
        }
        writeln!(f, " {{")?;
        write_block(f, self, &self.body, 1)?;
        writeln!(f, "}}")
    }
}
