//! A compact text form, for dumps, explanations and tests. Regions are printed once each, after their first user.

use std::fmt::{self, Write};

use rustc_hash::FxHashMap;

use crate::{Computation, Instruction, Op, SliceDim, Value, WindowDim};

fn joined<T>(items: impl IntoIterator<Item = T>, show: impl FnMut(T) -> String) -> String {
    items.into_iter().map(show).collect::<Vec<_>>().join(", ")
}

fn values(values: &[Value]) -> String {
    joined(values, |value| format!("{value:?}"))
}

fn window(dims: &[WindowDim]) -> String {
    let show = |dim: &WindowDim| {
        let WindowDim { size, stride, low, high, base_dilation, window_dilation, reversed } = dim;
        let reversed = if *reversed { " reversed" } else { "" };
        format!("{size}/{stride} pad {low}_{high} dilate {base_dilation}_{window_dilation}{reversed}")
    };
    format!("window [{}]", joined(dims, show))
}

fn attributes(op: &Op) -> String {
    match op {
        Op::Parameter(number) | Op::Iota(number) | Op::Concatenate(number) | Op::Sort(number) => number.to_string(),
        Op::Unary(_) | Op::Binary(_) => String::new(),
        Op::Constant(literal) => format!("{literal:?}"),
        Op::Compare { direction, total_order } => {
            format!("{}{}", direction.name(), if *total_order { " total" } else { "" })
        }
        Op::Broadcast(axes) | Op::Transpose(axes) | Op::Reverse(axes) | Op::Reduce(axes) => format!("{axes:?}"),
        Op::Slice(dims) => {
            format!("[{}]", joined(dims, |SliceDim { start, limit, stride }| format!("{start}:{limit}:{stride}")))
        }
        Op::Pad(dims) => format!("[{}]", joined(dims, |dim| format!("{}_{}_{}", dim.low, dim.high, dim.interior))),
        Op::ReduceWindow(dims) | Op::SelectAndScatter(dims) => window(dims),
        Op::Dot(dims) => format!(
            "batch {:?}x{:?} contract {:?}x{:?}",
            dims.lhs_batch, dims.rhs_batch, dims.lhs_contracting, dims.rhs_contracting
        ),
        Op::CustomCall(call) => format!("@{}", call.target),
        // The variant's name repeats the operation's, so only what follows it is shown.
        other => format!("{other:?}").trim_start_matches(char::is_alphanumeric).trim().to_owned(),
    }
}

/// The computations to print, numbered in the order in which they are first named.
#[derive(Default)]
struct Regions<'a> {
    numbers: FxHashMap<&'a Computation, usize>,
    order: Vec<&'a Computation>,
}

impl<'a> Regions<'a> {
    fn number(&mut self, region: &'a Computation) -> usize {
        *self.numbers.entry(region).or_insert_with(|| {
            self.order.push(region);
            self.order.len() - 1
        })
    }

    fn line(&mut self, position: usize, instruction: &'a Instruction) -> Result<String, fmt::Error> {
        let shapes = joined(&instruction.shapes, ToString::to_string);
        let mut line = format!("  %{position} = {shapes} {}({})", instruction.op.name(), values(&instruction.operands));
        match attributes(&instruction.op).as_str() {
            "" => {}
            text => write!(line, " {text}")?,
        }
        for region in &instruction.regions {
            write!(line, " ^{}", self.number(region))?;
        }
        Ok(line)
    }
}

impl fmt::Display for Computation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut regions = Regions::default();
        regions.number(self);
        let mut next = 0;
        while let Some(&computation) = regions.order.get(next) {
            writeln!(f, "^{next} {{")?;
            for (position, instruction) in computation.instructions().iter().enumerate() {
                writeln!(f, "{}", regions.line(position, instruction)?)?;
            }
            writeln!(f, "  return {}\n}}", values(computation.results()))?;
            next += 1;
        }
        Ok(())
    }
}

impl fmt::Debug for Computation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
