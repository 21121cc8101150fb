//! The attributes of each operation, which follow its operands.

use super::attributes::{Text, keyed, parse_keyed};
use super::constant;
use super::cursor::Cursor;
use super::lists::joined;
use crate::{BinaryOp, Collective, CollectiveKind, Error, Op, Result, Shape, UnaryOp};

/// The attributes of an operation, with at most so many elements of a constant.
pub fn print(op: &Op, most_elements: usize) -> String {
    match op {
        Op::Parameter(number) | Op::Iota(number) | Op::Concatenate(number) | Op::Sort(number) => number.print(),
        Op::ShardingGroup(number) => number.print(),
        Op::Constant(literal) => constant::print(literal, most_elements),
        Op::Compare { direction, total_order: false } => direction.print(),
        Op::Compare { direction, total_order: true } => format!("{} total_order", direction.print()),
        Op::ReducePrecision { exponent_bits, mantissa_bits } => {
            joined([keyed("exponent_bits", exponent_bits), keyed("mantissa_bits", mantissa_bits)], " ")
        }
        Op::Broadcast(axes) | Op::Transpose(axes) | Op::Reverse(axes) | Op::Reduce(axes) => axes.print(),
        Op::Slice(dims) => dims.print(),
        Op::Pad(dims) => dims.print(),
        Op::Gather(dims) => dims.print(),
        Op::Scatter(dims) => dims.print(),
        Op::ReduceWindow(window) | Op::SelectAndScatter(window) => window.print(),
        Op::Scan { axis, reverse, combine } => {
            joined([keyed("axis", axis), keyed("reverse", reverse), keyed("combine", combine)], " ")
        }
        Op::TopK { largest } => keyed("largest", largest),
        Op::Dot(dims) => dims.print(),
        Op::Convolution(convolution) => convolution.print(),
        Op::Fft(kind, lengths) => joined([kind.print(), lengths.print()], " "),
        Op::Cholesky { lower } => keyed("lower", lower),
        Op::TriangularSolve(solve) => solve.print(),
        Op::RngBitGenerator(algorithm) => algorithm.print(),
        Op::Rng(distribution) => distribution.print(),
        Op::CustomCall(call) => call.print(),
        Op::Collective(collective) => print_collective(collective),
        Op::Manual(manual) => manual.print(),
        Op::Constraint(constraint) => constraint.print(),
        Op::Fusion(kind) => kind.print(),
        Op::RowTiles(tiles) => tiles.print(),
        Op::Unary(_) | Op::Binary(_) | Op::Select | Op::Clamp | Op::Fma | Op::Convert | Op::Bitcast => String::new(),
        Op::Map | Op::Reshape | Op::DynamicSlice | Op::DynamicUpdateSlice | Op::While | Op::Case => String::new(),
        Op::Call | Op::Barrier | Op::AfterAll | Op::ReplicaId | Op::PartitionId => String::new(),
    }
}

fn print_collective(Collective { kind, groups, mode }: &Collective) -> String {
    let axes = match kind {
        CollectiveKind::AllGather(axis) | CollectiveKind::ReduceScatter(axis) => vec![keyed("axis", axis)],
        CollectiveKind::AllToAll { split, concat } => vec![keyed("split", split), keyed("concat", concat)],
        CollectiveKind::AllReduce | CollectiveKind::Permute | CollectiveKind::Broadcast => Vec::new(),
    };
    joined(axes.into_iter().chain([keyed("groups", groups), keyed("mode", mode)]), " ")
}

/// The operation that has this name and the attributes at the cursor. `shapes` are those of its results.
pub fn parse(name: &str, shapes: &[Shape], c: &mut Cursor) -> Result<Op> {
    Ok(match name {
        "parameter" => Op::Parameter(Text::parse(c)?),
        "constant" => {
            let [shape] = shapes else { return Err(Error::invalid("a constant has one shape")) };
            Op::Constant(constant::parse(c, shape)?)
        }
        "iota" => Op::Iota(Text::parse(c)?),
        "compare" => Op::Compare { direction: Text::parse(c)?, total_order: c.eat_word("total_order") },
        "select" => Op::Select,
        "clamp" => Op::Clamp,
        "fma" => Op::Fma,
        "convert" => Op::Convert,
        "bitcast_convert" => Op::Bitcast,
        "reduce_precision" => Op::ReducePrecision {
            exponent_bits: parse_keyed(c, "exponent_bits")?,
            mantissa_bits: parse_keyed(c, "mantissa_bits")?,
        },
        "map" => Op::Map,
        "broadcast_in_dim" => Op::Broadcast(Text::parse(c)?),
        "reshape" => Op::Reshape,
        "transpose" => Op::Transpose(Text::parse(c)?),
        "reverse" => Op::Reverse(Text::parse(c)?),
        "slice" => Op::Slice(Text::parse(c)?),
        "pad" => Op::Pad(Text::parse(c)?),
        "concatenate" => Op::Concatenate(Text::parse(c)?),
        "dynamic_slice" => Op::DynamicSlice,
        "dynamic_update_slice" => Op::DynamicUpdateSlice,
        "gather" => Op::Gather(Text::parse(c)?),
        "scatter" => Op::Scatter(Text::parse(c)?),
        "reduce" => Op::Reduce(Text::parse(c)?),
        "reduce_window" => Op::ReduceWindow(Text::parse(c)?),
        "select_and_scatter" => Op::SelectAndScatter(Text::parse(c)?),
        "scan" => Op::Scan {
            axis: parse_keyed(c, "axis")?,
            reverse: parse_keyed(c, "reverse")?,
            combine: parse_keyed(c, "combine")?,
        },
        "sort" => Op::Sort(Text::parse(c)?),
        "top_k" => Op::TopK { largest: parse_keyed(c, "largest")? },
        "dot_general" => Op::Dot(Text::parse(c)?),
        "convolution" => Op::Convolution(Text::parse(c)?),
        "fft" => Op::Fft(Text::parse(c)?, Text::parse(c)?),
        "cholesky" => Op::Cholesky { lower: parse_keyed(c, "lower")? },
        "triangular_solve" => Op::TriangularSolve(Text::parse(c)?),
        "rng_bit_generator" => Op::RngBitGenerator(Text::parse(c)?),
        "rng" => Op::Rng(Text::parse(c)?),
        "while" => Op::While,
        "case" => Op::Case,
        "call" => Op::Call,
        "optimization_barrier" => Op::Barrier,
        "after_all" => Op::AfterAll,
        "custom_call" => Op::CustomCall(Text::parse(c)?),
        "replica_id" => Op::ReplicaId,
        "partition_id" => Op::PartitionId,
        "all_reduce" => parse_collective(CollectiveKind::AllReduce, c)?,
        "all_gather" => parse_collective(CollectiveKind::AllGather(parse_keyed(c, "axis")?), c)?,
        "reduce_scatter" => parse_collective(CollectiveKind::ReduceScatter(parse_keyed(c, "axis")?), c)?,
        "all_to_all" => {
            let kind = CollectiveKind::AllToAll { split: parse_keyed(c, "split")?, concat: parse_keyed(c, "concat")? };
            parse_collective(kind, c)?
        }
        "collective_permute" => parse_collective(CollectiveKind::Permute, c)?,
        "collective_broadcast" => parse_collective(CollectiveKind::Broadcast, c)?,
        "manual_computation" => Op::Manual(Text::parse(c)?),
        "sharding_constraint" => Op::Constraint(Text::parse(c)?),
        "sharding_group" => Op::ShardingGroup(Text::parse(c)?),
        "fusion" => Op::Fusion(Text::parse(c)?),
        "row_tiles" => Op::RowTiles(Text::parse(c)?),
        _ => match (UnaryOp::from_name(name), BinaryOp::from_name(name)) {
            (Some(op), _) => Op::Unary(op),
            (_, Some(op)) => Op::Binary(op),
            _ => return Err(Error::invalid(format!("there is no operation `{name}`"))),
        },
    })
}

fn parse_collective(kind: CollectiveKind, cursor: &mut Cursor) -> Result<Op> {
    let (groups, mode) = (parse_keyed(cursor, "groups")?, parse_keyed(cursor, "mode")?);
    Ok(Op::Collective(Box::new(Collective { kind, groups, mode })))
}
