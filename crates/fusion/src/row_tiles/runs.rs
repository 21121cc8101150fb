//! Dots that sum over the rows which are cut, as those for the keys and values do in the gradient of attention.
//!
//! Each tile gives a term of such a sum. So the tiles run in *runs*: a loop takes those of one in order, and adds their
//! terms. The runs are the tiles that threads share.

use pjrt_cpu_ir::{
    BinaryOp, Builder, Computation, Dims, ElementType, Instruction, Op, Result, RowTiles, Shape, Value, Values,
};

use super::axes::{AxisCut, Cut, tile_dims};

/// Each tile of a run rounds the sum once more.
const LONGEST_RUN: usize = 256;
/// More runs feed more threads, but each has an array for its part of the sum. Together those may have one element for
/// so many of the larger operand.
const ENOUGH_RUNS: usize = 16;
const SHARE_OF_PARTS: usize = 16;

/// How a dot's sum is cut.
pub(super) struct Terms {
    /// The operand that is cut into contiguous tiles.
    pub large: usize,
    pub cuts: Vec<Cut>,
    /// The tiles, one after another, whose terms add up to the same results.
    pub count: usize,
    /// The tiles that a run should have, which divide those.
    pub length: usize,
    /// What each tile gives.
    pub shape: Shape,
}

impl Terms {
    /// `None` unless the tiles of the larger operand cut only its batch and then its sum.
    pub fn of(computation: &Computation, dot: &Instruction, tiles: usize) -> Option<Self> {
        let (Op::Dot(dims), result) = (&dot.op, dot.shapes.first()?) else { return None };
        let shapes = [0, 1].map(|k| computation.shape(dot.operands[k]));
        let sides = [[&dims.lhs_batch, &dims.lhs_contracting], [&dims.rhs_batch, &dims.rhs_contracting]];
        let large = usize::from(shapes[1].count() > shapes[0].count());
        let ([batch, summed], cut) = (sides[large], Cut::contiguous(&shapes[large].dims, tiles)?);
        let mut other = Cut(shapes[1 - large].dims.iter().map(|&size| AxisCut::whole(size)).collect());
        let pairs = sides[large].into_iter().flatten().zip(sides[1 - large].into_iter().flatten());
        pairs.for_each(|(&own, &theirs)| other.0[theirs] = cut.0[own]);
        let parts = |axes: &Dims| axes.iter().map(|&axis| cut.0[axis].parts).product::<usize>();
        let count = parts(summed);
        let following = Cut::contiguous(&result.dims, tiles / count)?;
        let is_in_step = batch.iter().zip(&following.0).all(|(&axis, theirs)| {
            let own = cut.0[axis];
            own.parts == theirs.parts && (own.parts == 1 || own.period == theirs.period * count)
        });
        let element = if result.element.bits() < 32 { ElementType::F32 } else { result.element };
        let shape = Shape::new(element, &tile_dims(&result.dims, tiles / count)?);
        let cuts = if large == 0 { vec![cut.clone(), other] } else { vec![other, cut.clone()] };
        let affordable = (shapes[large].count() / result.count().max(1) / SHARE_OF_PARTS).max(1);
        let most_parts = affordable.min(ENOUGH_RUNS.div_ceil(tiles / count)).max(count.div_ceil(LONGEST_RUN));
        let length = (count.div_ceil(most_parts)..=LONGEST_RUN).find(|&length| count.is_multiple_of(length))?;
        (count > 1 && count * parts(batch) == tiles && is_in_step && result.element.is_float()).then_some(Self {
            large,
            cuts,
            count,
            length,
            shape,
        })
    }
}

/// Adds a `row_tiles` of runs, given the body of one tile. Each result has its shape, and its terms if it is a sum.
/// The sums must have equal counts of those.
pub(super) fn add(
    builder: &mut Builder,
    tiles: &RowTiles,
    body: &Computation,
    operands: &[Value],
    results: &[(Shape, Option<Terms>)],
) -> Result<Values> {
    let sums = results.iter().flat_map(|own| &own.1);
    let (length, count) = sums.map(|terms| (terms.length, terms.count)).max().unwrap_or((1, 1));
    let (runs, mut region) = (tiles.count / length, Builder::new());
    let of_run = |part: &Shape, is_cut: bool| {
        if is_cut { Shape::new(part.element, &[length, part.count()]) } else { part.clone() }
    };
    let parts = body.parameter_shapes().zip(&tiles.operand_steps);
    let mut state: Values = parts.map(|(part, &step)| region.parameter(of_run(part, step > 0))).collect();
    let (run, [zero, end]) =
        (region.parameter(Shape::scalar(ElementType::S64)), [0, length].map(|own| region.index(own)));
    state.push(region.mul(run, end));
    let given = state.len();
    state.extend(body.result_shapes().zip(results).map(|(part, own)| region.splat(&of_run(part, own.1.is_none()), 0)));
    let state = region.repeat([zero, end], 1, &state, |region, tile, state| {
        let starts = [tile, region.index(0)];
        let argument = |((&whole, part), &step): ((&Value, &Shape), &usize)| match step {
            0 => whole,
            _ => {
                let row = region.dynamic_slice(whole, &starts, &[1, step]);
                region.reshape(row, &part.dims)
            }
        };
        let mut arguments: Values =
            state.iter().zip(body.parameter_shapes()).zip(&tiles.operand_steps).map(argument).collect();
        arguments.push(region.add(state[given - 1], tile));
        let mut next = Values::from_slice(state);
        for ((part, whole), (_, terms)) in
            region.inline(body, &arguments).into_iter().zip(&mut next[given..]).zip(results)
        {
            *whole = match terms {
                Some(_) => region.add(*whole, part),
                None => {
                    let row = region.reshape(part, &[1, region.shape(part).count()]);
                    region.dynamic_update_slice(*whole, row, &starts)
                }
            };
        }
        Ok(next)
    })?;
    let region = region.finish(&state[given..])?;

    let shape = |(part, (whole, terms)): (&Shape, &(Shape, Option<Terms>))| match terms {
        Some(_) if count > length => Shape::new(part.element, &[tiles.count / count, count / length, part.count()]),
        _ => whole.with_element(part.element),
    };
    let shapes = region.result_shapes().zip(results).map(shape).collect();
    let operand_steps = tiles.operand_steps.iter().map(|step| step * length).collect();
    let op = Op::RowTiles(Box::new(RowTiles { count: runs, operand_steps }));
    let values = builder.try_push(op, operands, vec![region.into()], shapes)?;
    let total = |(mut value, (whole, terms)): (Value, &(Shape, Option<Terms>))| {
        if terms.is_some() && count > length {
            let zero = builder.splat(&Shape::scalar(builder.shape(value).element), 0);
            value = builder.reduce(BinaryOp::Add, value, zero, &[1]);
        }
        let value = builder.reshape(value, &whole.dims);
        builder.convert(value, whole.element)
    };
    Ok(values.into_iter().zip(results).map(total).collect())
}
