//! Lets a tile of attention leave out the columns that its mask removes, whether that is causal, banded or any other.
//!
//! The tile looks at its mask, and takes a branch that works on a window of the columns. Outside the window each value
//! after the mask is the same along a row, so one *spare* column stands for all of those. A maximum takes it in. Sums and
//! dots check that it is zero, as a softmax makes it, and otherwise the tile runs again on all the columns.

use pjrt_cpu_ir::{
    BinaryOp, Builder, Computation, Direction, ElementType, Instruction, Op, Region, Result, Shape, UnaryOp, Value,
    ValueMap, Values,
};
use pjrt_cpu_passes::dot_route::is_widening;
use rustc_hash::FxHashMap;

use crate::parallel_axes::ParallelAxes;

/// The widths of the windows, in sixteenths of a row. Each has code of its own.
const SIXTEENTHS: [usize; 5] = [1, 2, 4, 8, 12];
/// A narrower window saves too little to repay its code. Widths are multiples of half of this.
const NARROWEST: usize = 128;
const SHORTEST_ROW: usize = 4 * NARROWEST;

/// How an instruction folds the rows of a masked value.
#[derive(Clone, Copy)]
enum Fold {
    Maximum,
    Sum,
    /// With the operand that is masked.
    Dot(usize),
}

/// A tile's body in which a mask leaves nothing but folds of whole rows.
struct Masked<'a> {
    body: &'a Computation,
    mask: Value,
    /// The operand that a select on the mask takes for the columns that it removes.
    filling: usize,
    columns: usize,
    /// For each instruction, whether it is the same in all the columns that the mask removes.
    is_masked: Vec<bool>,
    folds: Vec<Option<Fold>>,
    /// The parameters that dots multiply by the spare column's zeros.
    must_be_finite: Vec<usize>,
}

/// The computation with such branches in its tiles, or `None` if it has no masked attention.
pub(crate) fn skip_masked_columns(computation: &Computation) -> Result<Option<Computation>> {
    let masked = |own| matches!(own, &Instruction { op: Op::RowTiles(_), .. }).then(|| Masked::of(&own.regions[0]))?;
    if !computation.instructions().iter().any(|own| masked(own).is_some()) {
        return Ok(None);
    }
    let (mut builder, mut map) = (Builder::new(), ValueMap::default());
    for instruction in computation.instructions() {
        let mut own = Instruction { operands: map.all(&instruction.operands), ..instruction.clone() };
        if let (Some(masked), Op::RowTiles(tiles)) = (masked(instruction), &mut own.op) {
            builder.set_location(own.location.clone());
            let mut are_finite = builder.splat(&Shape::scalar(ElementType::Pred), 1);
            for array in masked.must_be_finite.iter().map(|&k| own.operands[k]) {
                if builder.shape(array).element.is_float() {
                    let check = builder.all_finite(array);
                    are_finite = builder.binary(BinaryOp::And, are_finite, check);
                }
            }
            own.operands.insert(0, are_finite);
            tiles.operand_steps.insert(0, 0);
            let mut region = Builder::new();
            let are_finite = region.parameter(Shape::scalar(ElementType::Pred));
            let arguments: Values = masked.body.parameter_shapes().map(|own| region.parameter(own.clone())).collect();
            let results = masked.add(&mut region, &arguments, are_finite)?;
            own.regions = vec![region.finish(&results)?.into()];
        }
        map.push(&builder.copy(&own, &own.operands));
    }
    builder.finish(&map.all(computation.results())).map(Some)
}

/// Whether a value is the same along each row.
fn is_level(body: &Computation, value: Value) -> bool {
    matches!(&body.definition(value).op, Op::Broadcast(axes) if axes.iter().all(|axis| axis + 1 < body.shape(value).rank()))
}

/// The parameter from which a value's elements come.
fn source(body: &Computation, value: Value) -> Option<usize> {
    let own = body.definition(value);
    match own.op {
        Op::Parameter(index) => Some(index),
        Op::Reshape | Op::Transpose(_) | Op::Slice(_) | Op::DynamicSlice | Op::Broadcast(_) => {
            source(body, own.operands[0])
        }
        _ => is_widening(body, own).then(|| source(body, own.operands[0]))?,
    }
}

impl<'a> Masked<'a> {
    fn of(body: &'a Computation) -> Option<Self> {
        let is_mask = |own: &&Instruction| {
            own.op == Op::Select
                && own
                    .shape()
                    .dims
                    .last()
                    .is_some_and(|&columns| columns >= SHORTEST_ROW && columns <= i32::MAX as usize)
                && body.shape(own.operands[0]).rank() > 0
                && matches!([0, 1, 2].map(|k| is_level(body, own.operands[k])), [false, a, b] if a != b)
        };
        // Of several masks the last is the one whose filling counts.
        body.instructions().iter().rev().filter(is_mask).take(3).find_map(|select| Self::under(body, select))
    }

    fn under(body: &'a Computation, select: &Instruction) -> Option<Self> {
        let (mask, last) = (select.operands[0], select.shape().rank() - 1);
        let (is_masked, folds, must_be_finite) = Default::default();
        let (filling, columns) = (1 + usize::from(is_level(body, select.operands[2])), select.shape().dims[last]);
        let mut found = Self { body, mask, filling, columns, is_masked, folds, must_be_finite };
        for own in body.instructions() {
            let masked: Vec<bool> = own.operands.iter().map(|operand| found.is_masked[operand.instruction()]).collect();
            let follows = |k: usize| masked[k] || is_level(body, own.operands[k]);
            let is_masked = match own.op {
                Op::Select if own.operands[0] == mask => follows(filling),
                _ => own.op.is_elementwise() && masked.contains(&true) && (0..masked.len()).all(follows),
            };
            let fold = if masked.contains(&true) && !is_masked { Some(found.fold(own, &masked, last)?) } else { None };
            found.is_masked.push(is_masked);
            found.folds.push(fold);
        }
        let is_small = |result: &Value| 2 * body.shape(*result).count() < select.shape().count();
        let has = |wanted: fn(&Fold) -> bool| found.folds.iter().flatten().any(wanted);
        let is_attention = has(|fold| matches!(fold, Fold::Maximum)) && has(|fold| matches!(fold, Fold::Dot(_)));
        (is_attention && body.results().iter().all(is_small)).then_some(found)
    }

    fn fold(&mut self, own: &Instruction, masked: &[bool], last: usize) -> Option<Fold> {
        match (&own.op, masked) {
            _ if !own.shape().element.is_float() => None,
            (Op::Reduce(axes), [true, false]) if axes[..] == [last] => {
                let region = &own.regions[0];
                let step = region.definition(region.results()[0]);
                match step.op {
                    _ if !region.parameters().iter().all(|parameter| step.operands.contains(parameter)) => None,
                    Op::Binary(BinaryOp::Maximum) => Some(Fold::Maximum),
                    Op::Binary(BinaryOp::Add) => Some(Fold::Sum),
                    _ => None,
                }
            }
            (Op::Dot(dims), &[lhs, rhs]) if lhs != rhs => {
                let (k, summed) = if lhs { (0, &dims.lhs_contracting) } else { (1, &dims.rhs_contracting) };
                self.must_be_finite.push(source(self.body, own.operands[1 - k])?);
                (summed[..] == [last]).then_some(Fold::Dot(k))
            }
            _ => None,
        }
    }

    /// Adds the body with its branches. `are_finite` says whether [`Masked::must_be_finite`] holds.
    fn add(&self, builder: &mut Builder, arguments: &[Value], are_finite: Value) -> Result<Values> {
        let widths = SIXTEENTHS.map(|share| self.columns * share / 16).into_iter().filter(|&width| width >= NARROWEST);
        let widths: Vec<usize> = widths.map(|width| width.next_multiple_of(NARROWEST / 2)).collect();
        let [start, end] = self.range(builder, arguments);
        let (needed, everything) = (builder.sub(end, start), builder.splat_like(end, self.columns as i64));
        let needed = builder.select(are_finite, needed, everything);
        let mut choice = builder.splat_like(needed, 0);
        for &width in &widths {
            let width = builder.splat_like(needed, width as i64);
            let is_too_narrow = builder.compare(Direction::Gt, needed, width);
            let is_too_narrow = builder.convert(is_too_narrow, ElementType::S32);
            choice = builder.add(choice, is_too_narrow);
        }
        let operands = [&[choice], arguments, &[start]].concat();
        let windows = widths.iter().map(|&width| self.window(builder, &operands[1..], width));
        let give_up = builder.region(&operands[1..], |builder, _| {
            let shapes = self.body.result_shapes().cloned().chain([Shape::scalar(ElementType::Pred)]);
            Ok(shapes.map(|shape| builder.splat(&shape, 0)).collect())
        });
        let regions = windows.chain([give_up]).collect::<Result<_>>()?;
        let mut attempt = builder.push_inferred(Op::Case, &operands, regions, &[]);
        let is_right = attempt.pop().expect("each branch says whether it is right");

        let operands = [&[builder.convert(is_right, ElementType::S32)], arguments, &attempt].concat();
        let again = builder.region(&operands[1..], |builder, own| Ok(builder.inline(self.body, own)))?;
        let keep = builder.region(&operands[1..], |_, own| Ok(own[arguments.len()..].into()))?;
        Ok(builder.push_inferred(Op::Case, &operands, vec![again, keep], &[]))
    }

    /// The columns that some row needs. A softmax spreads evenly over a row that has none, so that needs all.
    fn range(&self, builder: &mut Builder, arguments: &[Value]) -> [Value; 2] {
        let mut mask = self.mask;
        while let Instruction { op: Op::Broadcast(_), operands, .. } = self.body.definition(mask)
            && !is_level(self.body, mask)
        {
            mask = operands[0];
        }
        let mask = Window::new(self, builder, arguments, None).whole(mask);
        let is_kept = if self.filling == 1 { builder.unary(UnaryOp::Not, mask) } else { mask };
        let [starts, ends] = builder.true_range(is_kept);
        let is_empty = builder.compare(Direction::Lt, ends, starts);
        let axes = builder.shape(starts).other_axes(&[]);
        [(BinaryOp::Minimum, [ends, starts], self.columns), (BinaryOp::Maximum, [starts, ends], 0)].map(
            |(op, [if_empty, own], none)| {
                let bounds = builder.select(is_empty, if_empty, own);
                let none = builder.splat(&Shape::scalar(ElementType::S32), none as i64);
                if axes.is_empty() { bounds } else { builder.reduce(op, bounds, none, &axes) }
            },
        )
    }

    /// The branch for a width. It takes the start last, and gives last whether its results are right.
    fn window(&self, outer: &Builder, like: &[Value], width: usize) -> Result<Region> {
        outer.region(like, |builder, own| {
            let wanted = own[own.len() - 1];
            let last_start = builder.splat_like(wanted, (self.columns - width) as i64);
            let start = builder.binary(BinaryOp::Minimum, wanted, last_start);
            let mut window = Window::new(self, builder, own, Some((start, width)));
            let mut results: Values = self.body.results().iter().map(|&result| window.whole(result)).collect();
            let is_right = window.checks.into_iter().reduce(|all, check| builder.binary(BinaryOp::And, all, check));
            results.push(is_right.unwrap_or_else(|| builder.splat(&Shape::scalar(ElementType::Pred), 1)));
            Ok(results)
        })
    }
}

/// What is wanted of a value.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Part {
    Whole,
    /// The window, along this axis.
    Within(usize),
    Spare,
}

/// Builds the body for one window, from the results back.
struct Window<'a> {
    masked: &'a Masked<'a>,
    builder: &'a mut Builder,
    arguments: &'a [Value],
    /// The start and the width. Without them, folds take whole rows.
    place: Option<(Value, usize)>,
    made: FxHashMap<(usize, Part), Values>,
    /// What must hold for the results to be right.
    checks: Vec<Value>,
}

impl<'a> Window<'a> {
    fn new(
        masked: &'a Masked,
        builder: &'a mut Builder,
        arguments: &'a [Value],
        place: Option<(Value, usize)>,
    ) -> Self {
        Self { masked, builder, arguments, place, made: FxHashMap::default(), checks: Vec::new() }
    }

    fn whole(&mut self, value: Value) -> Value {
        self.get(value, Part::Whole)
    }

    fn get(&mut self, value: Value, part: Part) -> Value {
        let (own, key) = (self.masked.body.definition(value), (value.instruction(), part));
        if !self.made.contains_key(&key) {
            self.builder.set_location(own.location.clone());
            let made = match (part, self.place, self.masked.folds[key.0]) {
                (Part::Within(axis), Some(place), _) => self.within(value, axis, place),
                (Part::Spare, ..) => [self.spare(own)][..].into(),
                (_, Some(_), Some(fold)) => [self.fold(own, fold)][..].into(),
                _ if let Op::Parameter(index) = own.op => self.arguments[index..=index].into(),
                _ => {
                    let operands: Values = own.operands.iter().map(|&operand| self.whole(operand)).collect();
                    self.builder.copy(own, &operands)
                }
            };
            self.made.insert(key, made);
        }
        self.made[&key][value.result()]
    }

    fn within(&mut self, value: Value, axis: usize, (start, width): (Value, usize)) -> Values {
        let (body, position) = (self.masked.body, value.instruction());
        let (own, mut shape) = (body.definition(value), body.shape(value).clone());
        shape.dims[axis] = width;
        if own.op == Op::Iota(axis) && matches!(shape.element, ElementType::S32 | ElementType::S64) {
            let start = self.builder.convert(start, shape.element);
            let (start, offsets) = (self.builder.broadcast(start, &shape.dims, &[]), self.builder.iota(shape, axis));
            return [self.builder.add(offsets, start)][..].into();
        }
        let computes = own.op.is_elementwise() || matches!(own.op, Op::Broadcast(_) | Op::Dot(_));
        if let Some(parallel) =
            ParallelAxes::of(body, own).filter(|_| computes && self.masked.folds[position].is_none())
        {
            let operands: Values = (own.operands.iter().zip(&parallel.operands))
                .map(|(&operand, pairs)| {
                    self.get(
                        operand,
                        pairs.iter().find(|pair| pair.1 == axis).map_or(Part::Whole, |pair| Part::Within(pair.0)),
                    )
                })
                .collect();
            return [self.builder.push(own.op.clone(), &operands, shape)][..].into();
        }
        let mut starts = Values::from_elem(self.builder.splat_like(start, 0), shape.rank());
        starts[axis] = start;
        let wholes: Values = (0..own.shapes.len()).map(|result| self.whole(Value::new(position, result))).collect();
        wholes.into_iter().map(|whole| self.builder.dynamic_slice(whole, &starts, &shape.dims)).collect()
    }

    fn spare(&mut self, own: &Instruction) -> Value {
        let shape = Shape::new(own.shape().element, &own.shape().dims[..own.shape().rank() - 1]);
        match &own.op {
            Op::Select if own.operands[0] == self.masked.mask => {
                self.get(own.operands[self.masked.filling], Part::Spare)
            }
            Op::Broadcast(axes) => {
                let source = self.whole(own.operands[0]);
                self.builder.broadcast(source, &shape.dims, axes)
            }
            op => {
                let operands: Values = own.operands.iter().map(|&operand| self.get(operand, Part::Spare)).collect();
                self.builder.push(op.clone(), &operands, shape)
            }
        }
    }

    fn fold(&mut self, own: &Instruction, fold: Fold) -> Value {
        let (parts, k) = match (&own.op, fold) {
            (Op::Dot(dims), Fold::Dot(k)) => ([dims.lhs_contracting[0], dims.rhs_contracting[0]].map(Part::Within), k),
            _ => ([Part::Within(own.shape().rank()), Part::Whole], 0),
        };
        let operands = [0, 1].map(|k| self.get(own.operands[k], parts[k]));
        let folded = self.builder.push_many(own.op.clone(), &operands, own.regions.clone(), own.shapes.clone())[0];
        let spare = self.get(own.operands[k], Part::Spare);
        if !matches!(fold, Fold::Maximum) {
            let zeros = self.builder.splat_like(spare, 0);
            let are_zero = self.builder.compare(Direction::Eq, spare, zeros);
            self.checks.push(self.builder.all(are_zero));
        }
        match fold {
            Fold::Maximum => self.builder.binary(BinaryOp::Maximum, folded, spare),
            // The sign of a zero may count.
            Fold::Sum => self.builder.add(folded, spare),
            Fold::Dot(_) => folded,
        }
    }
}
