//! Folds, scans and sorts.

use pjrt_cpu_ir::{BinaryOp, Computation, Dims, Literal, Op, Region, Result, Scalar, Shape, WindowDim};

use crate::control::call_on_scalars;
use crate::elementwise::{binary, total_order_key};
use crate::index::{all, lines, pack, place, ravel, taps, unpack};
use crate::linear::wide_sum;

/// Whether the region adds its two parameters, and they are real or complex floats.
fn is_float_sum(region: &Computation) -> bool {
    let (&[result], &[a, b]) = (region.results(), region.parameters()) else { return false };
    let sum = region.definition(result);
    sum.op == Op::Binary(BinaryOp::Add)
        && sum.shape().element.real().is_float()
        && (sum.operands[..] == [a, b] || sum.operands[..] == [b, a])
}

/// For each index of the results, folds the inputs' elements at the positions that `members` gives.
fn fold(
    region: &Computation,
    operands: &[&Literal],
    shapes: &[Shape],
    members: &dyn Fn(&[usize]) -> Vec<usize>,
) -> Result<Vec<Literal>> {
    let (inputs, initial) = operands.split_at(shapes.len());
    let mut results = vec![Vec::new(); shapes.len()];
    for at in all(&shapes[0].dims) {
        let mut state: Vec<u128> = initial.iter().map(|value| value.bits(0)).collect();
        if is_float_sum(region) {
            let terms = members(&at).into_iter().map(|position| inputs[0].get(position));
            state[0] = terms.fold(initial[0].get(0), wide_sum).to_bits(shapes[0].element);
        } else {
            for position in members(&at) {
                state.extend(inputs.iter().map(|input| input.bits(position)));
                state = call_on_scalars(region, &state)?;
            }
        }
        results.iter_mut().zip(state).for_each(|(result, bits)| result.push(bits));
    }
    Ok(shapes.iter().zip(&results).map(|(shape, bits)| pack(shape, bits)).collect())
}

pub fn reduce(axes: &[usize], region: &Computation, operands: &[&Literal], shapes: &[Shape]) -> Result<Vec<Literal>> {
    let input = operands[0].shape();
    let kept = input.other_axes(axes);
    let folded = input.other_axes(&kept);
    fold(region, operands, shapes, &|at| {
        let mut index = Dims::from_elem(0, input.rank());
        place(&mut index, &kept, at);
        let position = |inner: Dims| {
            place(&mut index, &folded, &inner);
            ravel(&input.dims, &index)
        };
        all(&input.sizes_of(&folded)).map(position).collect()
    })
}

fn window_members(window: &[WindowDim], input: &Shape, at: &[usize]) -> Vec<usize> {
    taps(window, &input.dims, at).iter().map(|(_, index)| ravel(&input.dims, index)).collect()
}

pub fn reduce_window(
    window: &[WindowDim],
    region: &Computation,
    operands: &[&Literal],
    shapes: &[Shape],
) -> Result<Vec<Literal>> {
    fold(region, operands, shapes, &|at| window_members(window, operands[0].shape(), at))
}

pub fn select_and_scatter(
    window: &[WindowDim],
    regions: &[Region],
    operands: &[&Literal],
    shape: &Shape,
) -> Result<Literal> {
    let (operand, source) = (operands[0], operands[1]);
    let mut result = vec![operands[2].bits(0); shape.count()];
    for (from, at) in all(&source.shape().dims).enumerate() {
        let members = window_members(window, operand.shape(), &at);
        let Some((&(mut chosen), rivals)) = members.split_first() else { continue };
        for &rival in rivals {
            if call_on_scalars(&regions[0], &[operand.bits(chosen), operand.bits(rival)])?[0] == 0 {
                chosen = rival;
            }
        }
        result[chosen] = call_on_scalars(&regions[1], &[result[chosen], source.bits(from)])?[0];
    }
    Ok(pack(shape, &result))
}

pub fn scan(axis: usize, reverse: bool, combine: BinaryOp, operand: &Literal) -> Result<Literal> {
    let (shape, element) = (operand.shape(), operand.shape().element);
    let mut result = unpack(operand);
    for mut line in lines(shape, axis) {
        if reverse {
            line.reverse();
        }
        let mut running = operand.get(line[0]);
        for &position in &line[1..] {
            running = if combine == BinaryOp::Add && element.real().is_float() {
                wide_sum(running, operand.get(position))
            } else {
                Scalar::from_bits(element, binary(combine, element, running.to_bits(element), result[position])?)
            };
            result[position] = running.to_bits(element);
        }
    }
    Ok(pack(shape, &result))
}

/// A stable sort that, unlike the standard library's, puts up with a comparator that is no order.
fn merge_sort(items: &[usize], goes_first: &dyn Fn(usize, usize) -> Result<bool>) -> Result<Vec<usize>> {
    if items.len() < 2 {
        return Ok(items.to_vec());
    }
    let (left, right) = items.split_at(items.len() / 2);
    let (left, right) = (merge_sort(left, goes_first)?, merge_sort(right, goes_first)?);
    let (mut left, mut right, mut merged) = (&left[..], &right[..], Vec::new());
    while let (Some(&a), Some(&b)) = (left.first(), right.first()) {
        let side = if goes_first(b, a)? { &mut right } else { &mut left };
        merged.extend(side.split_off_first());
    }
    Ok([&merged, left, right].concat())
}

pub fn sort(axis: usize, comparator: &Computation, operands: &[&Literal]) -> Result<Vec<Literal>> {
    let goes_first = |a: usize, b: usize| {
        let arguments: Vec<_> = operands.iter().flat_map(|operand| [operand.bits(a), operand.bits(b)]).collect();
        Ok(call_on_scalars(comparator, &arguments)?[0] != 0)
    };
    let mut sources = vec![0; operands[0].shape().count()];
    for line in lines(operands[0].shape(), axis) {
        place(&mut sources, &line, &merge_sort(&line, &goes_first)?);
    }
    let permuted = |operand: &&Literal| Literal::from_bits_fn(operand.shape().clone(), |at| operand.bits(sources[at]));
    Ok(operands.iter().map(permuted).collect())
}

pub fn top_k(largest: bool, operand: &Literal, shapes: &[Shape]) -> Vec<Literal> {
    let (shape, last) = (operand.shape(), operand.shape().rank() - 1);
    let mut sources = Vec::new();
    for mut line in lines(shape, last) {
        line.sort_by_key(|&at| total_order_key(shape.element, operand.bits(at)) * if largest { -1 } else { 1 });
        sources.extend_from_slice(&line[..shapes[0].dims[last]]);
    }
    vec![
        Literal::from_bits_fn(shapes[0].clone(), |at| operand.bits(sources[at])),
        Literal::from_bits_fn(shapes[1].clone(), |at| (sources[at] % shape.dims[last]) as u128),
    ]
}
