//! Multiplies only the groups of a ragged dot, which JAX writes as a dot of rows that are repeated and masked for each.
//!
//! A loop over the groups takes the rows from the first to the last in each mask, a block at a time.

use pjrt_cpu_ir::{
    BinaryOp, Builder, Computation, Dims, Direction, DotDims, ElementType, Instruction, Op, Result, Shape, Value,
    Values,
};

/// Each group and each block may round a result once more.
const MOST_TERMS: usize = 256;
/// A shorter block waits for its weights. A longer one gains nothing, and leaves more to waste in a group's last.
const BLOCK_ROWS: [usize; 2] = [24, 288];
/// Smaller blocks take less time than the loops' own steps.
const FEWEST_PRODUCTS: usize = 1 << 15;

/// A dot of masked rows with the weights of their groups, or with the other masked rows of their groups.
pub(crate) struct Ragged {
    /// For each group, which rows are in it.
    mask: Value,
    rows: Value,
    other: Value,
    /// The summed axis of one group's weights, unless `other` has rows too.
    weights_axis: Option<usize>,
    block: usize,
}

/// The mask and the rows, if a value repeats the rows for each group with zeros for those outside it.
fn masked_rows(computation: &Computation, value: Value) -> Option<[Value; 2]> {
    let select = Some(computation.definition(value)).filter(|own| own.op == Op::Select && own.shape().rank() == 3)?;
    let source = |k: usize, axes: &[usize]| {
        let broadcast = computation.definition(select.operands[k]);
        matches!(&broadcast.op, Op::Broadcast(own) if own[..] == *axes).then(|| broadcast.operands[0])
    };
    let is_zero = matches!(&computation.definition(source(2, &[])?).op, Op::Constant(literal) if literal.bits(0) == 0);
    is_zero.then_some([source(0, &[0, 1])?, source(1, &[1, 2])?])
}

impl Ragged {
    pub(crate) fn of(computation: &Computation, dot: &Instruction, dims: &DotDims) -> Option<Self> {
        let [mask, rows] = masked_rows(computation, dot.operands[0])?;
        let (weights, result) = (computation.shape(dot.operands[1]), dot.shape());
        let axes = [&dims.lhs_batch[..], &dims.lhs_contracting, &dims.rhs_batch, &dims.rhs_contracting];
        let (other, weights_axis) = match axes {
            [[], [0, 2], [], &[0, axis]] if weights.rank() == 3 => (dot.operands[1], Some(axis - 1)),
            [[0], [1], [0], [1]] => (masked_rows(computation, dot.operands[1]).filter(|own| own[0] == mask)?[1], None),
            _ => return None,
        };
        let &[groups, count, depth] = &computation.shape(dot.operands[0]).dims[..] else { return None };
        let block = (count / groups / 2).clamp(BLOCK_ROWS[0], BLOCK_ROWS[1]).max(count.div_ceil(MOST_TERMS));
        let block = block.next_multiple_of(BLOCK_ROWS[0]);
        let is_large = count >= 2 * block && block * depth * result.dims[result.rank() - 1] >= FEWEST_PRODUCTS;
        (is_large && groups <= MOST_TERMS && !result.element.is_complex()).then_some(Self {
            mask,
            rows,
            other,
            weights_axis,
            block,
        })
    }

    /// Adds the loops. `made` gives what has become of a value.
    pub(super) fn multiply(
        &self,
        builder: &mut Builder,
        made: impl Fn(Value) -> Value,
        result: &Shape,
    ) -> Result<Value> {
        let [mask, rows, other] = [self.mask, self.rows, self.other].map(made);
        let is_narrow = result.element.is_float() && result.element.bits() < 32;
        let sums = builder.splat(&result.with_element(if is_narrow { ElementType::F32 } else { result.element }), 0);
        let [zero, groups] = [0, builder.shape(mask).dims[0]].map(|count| builder.index(count));
        let state = builder.repeat([zero, groups], 1, &[sums, mask, rows, other], |builder, group, state| {
            let range = self.range(builder, group, state[1], state[3]);
            let inner = [state, &[group]].concat();
            let mut next = builder.repeat(range, self.block, &inner, |builder, first, state| {
                let mut next = Values::from_slice(state);
                next[0] = self.add_block(builder, first, state);
                Ok(next)
            })?;
            next.pop();
            Ok(next)
        })?;
        Ok(builder.convert(state[0], result.element))
    }

    /// The rows to multiply for a group. Weights that are not finite reach all of them, for zero times those is NaN.
    fn range(&self, builder: &mut Builder, group: Value, mask: Value, other: Value) -> [Value; 2] {
        let (mut is_wanted, count) = (part(builder, mask, group, 1), builder.shape(mask).dims[1]);
        if self.weights_axis.is_some() && builder.shape(other).element.is_float() {
            let weights = part(builder, other, group, 1);
            let are_finite = builder.all_finite(weights);
            let are_finite = builder.broadcast(are_finite, &[1, count], &[]);
            let all = builder.splat_like(is_wanted, 1);
            is_wanted = builder.select(are_finite, is_wanted, all);
        }
        builder.true_range(is_wanted).map(|bound| {
            let bound = builder.reshape(bound, &[]);
            builder.convert(bound, ElementType::S64)
        })
    }

    fn add_block(&self, builder: &mut Builder, first: Value, state: &[Value]) -> Value {
        let &[sums, mask, rows, other, group] = state else { unreachable!("the loops keep their state") };
        // A last block that would overhang starts sooner, and leaves out the rows that have had their turn.
        let last_start = builder.index(builder.shape(rows).dims[0] - self.block);
        let start = builder.binary(BinaryOp::Minimum, first, last_start);
        let (repeated, places) =
            (builder.sub(first, start), builder.iota(Shape::new(ElementType::S64, &[self.block]), 0));
        let repeated = builder.broadcast(repeated, &[self.block], &[]);
        let is_new = builder.compare(Direction::Ge, places, repeated);
        let is_member = builder.dynamic_slice(mask, &[group, start], &[1, self.block]);
        let is_member = builder.reshape(is_member, &[self.block]);
        let counts = builder.binary(BinaryOp::And, is_member, is_new);
        let masked = |builder: &mut Builder, rows: Value| {
            let block = part(builder, rows, start, self.block);
            let (dims, zeros) = (builder.shape(block).dims.clone(), builder.splat_like(block, 0));
            let counts = builder.broadcast(counts, &dims, &[0]);
            builder.select(counts, block, zeros)
        };
        let lhs = masked(builder, rows);
        let (rhs, summed, place, length) = match self.weights_axis {
            Some(axis) => (part(builder, other, group, 1), [1, axis + 1], start, self.block),
            None => (masked(builder, other), [0, 0], group, 1),
        };
        let [lhs_contracting, rhs_contracting] = summed.map(|axis| Dims::from_slice(&[axis]));
        let dims = DotDims { lhs_contracting, rhs_contracting, ..DotDims::default() };
        let (product, before) =
            (builder.dot(lhs, rhs, dims, builder.shape(sums).element), part(builder, sums, place, length));
        let product = builder.reshape(product, &builder.shape(before).dims.clone());
        let (after, starts) = (builder.add(before, product), starts(builder, sums, place));
        builder.dynamic_update_slice(sums, after, &starts)
    }
}

fn starts(builder: &mut Builder, array: Value, first: Value) -> Values {
    let mut starts = Values::from_elem(builder.index(0), builder.shape(array).rank());
    starts[0] = first;
    starts
}

/// A stretch of an array's first axis.
fn part(builder: &mut Builder, array: Value, first: Value, length: usize) -> Value {
    let (starts, mut sizes) = (starts(builder, array, first), builder.shape(array).dims.clone());
    sizes[0] = length;
    builder.dynamic_slice(array, &starts, &sizes)
}
