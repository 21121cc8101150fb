//! The rule of each operation.

use pjrt_cpu_ir::{
    BinaryOp, CollectiveKind, Computation, Convolution, DotDims, ElementType, Factors, GatherDims, Instruction, Op,
    PadDim, ScatterDims, Shape, WindowDim,
};

use crate::rule::Kind::{self, Parallel, Reduced, Shifted, Whole};
use crate::rule::Rule;

/// Each operand of a concatenation costs a pass over the result's shard.
const MOST_JOINED: usize = 8;

/// The function of a region, if it has an identity and may be applied in any order.
pub fn monoid(region: &Computation) -> Option<BinaryOp> {
    use BinaryOp::*;
    let is_complex = region.parameter_shapes().any(|shape| shape.element.is_complex());
    region.plain_combiner().filter(|op| match op {
        Add | Multiply => true,
        Maximum | Minimum | And | Or | Xor => !is_complex,
        _ => false,
    })
}

/// The integers that have a type's bits, if there are any. One partition can then give a value, and the others zero.
pub fn bits_of(element: ElementType) -> Option<ElementType> {
    match element {
        _ if element == ElementType::Pred || element.is_integer() => Some(element),
        _ if element.is_float() && element.bits() >= 8 => ElementType::integer(element.bits(), false),
        _ => None,
    }
}

/// The rule of an instruction whose operands and results have these shapes. With no factors, it takes its arrays whole.
///
/// `repeats_initial` says that a reduction's initial values may enter any number of times.
pub fn rule(node: &Instruction, shapes: &[&Shape], repeats_initial: bool) -> Rule {
    let mut rule = Rule::new(shapes);
    let Some(first) = shapes.first() else { return rule };
    let (result, dims) = (node.operands.len(), first.dims.iter().copied().enumerate());
    let along = |rule: &mut Rule, kind: &dyn Fn(usize) -> Option<Kind>| {
        for (dim, size) in dims.clone() {
            kind(dim).map(|kind| rule.add_to_all(size, kind, dim));
        }
    };
    let unless = |is_special: bool, kind: Kind| Some(if is_special { kind } else { Parallel });
    let can_pad = || repeats_initial || monoid(&node.regions[0]).is_some();
    match &node.op {
        op if op.is_elementwise() || *op == Op::Map => return Rule::elementwise(shapes),
        _ if shapes.iter().any(|shape| shape.count() == 0) => {}
        Op::Bitcast => along(&mut rule, &|dim| (dim < shapes[1].rank()).then_some(Parallel)),
        Op::Broadcast(axes) => {
            for (dim, &size) in shapes[1].dims.iter().enumerate() {
                let source = axes.iter().position(|&own| own == dim).filter(|&source| first.dims[source] == size);
                rule.add(size, Parallel, source.map(|source| (0, source)).into_iter().chain([(1, dim)]));
            }
        }
        Op::Reshape => reshape(&mut rule, &first.dims, &shapes[1].dims),
        Op::Transpose(permutation) => {
            for (dim, &source) in permutation.iter().enumerate() {
                rule.add(first.dims[source], Parallel, [(0, source), (1, dim)]);
            }
        }
        Op::Reverse(axes) => along(&mut rule, &|dim| unless(axes.contains(&dim), Shifted)),
        Op::Slice(_) => along(&mut rule, &|dim| unless(first.dims[dim] != shapes[1].dims[dim], Shifted)),
        Op::Pad(pads) => along(&mut rule, &|dim| unless(pads[dim] != PadDim::default(), Shifted)),
        Op::Concatenate(axis) => {
            along(&mut rule, &|dim| unless(dim == *axis, if result <= MOST_JOINED { Shifted } else { Whole }));
        }
        Op::DynamicSlice => {
            for (dim, size) in dims {
                if shapes[result].dims[dim] == size {
                    rule.add_to_all(size, Parallel, dim);
                } else if bits_of(first.element).is_some() {
                    rule.add(size, Reduced, [(0, dim)]);
                }
            }
        }
        Op::DynamicUpdateSlice => {
            for (dim, size) in dims {
                let update = (shapes[1].dims[dim] == size).then_some((1, dim));
                rule.add(size, Parallel, update.into_iter().chain([(0, dim), (result, dim)]));
            }
        }
        Op::Gather(numbers) => gather(&mut rule, numbers, shapes),
        Op::Scatter(numbers) => scatter(&mut rule, numbers, node, shapes),
        Op::Reduce(axes) => {
            let (inputs, kept) = (0..result / 2, first.other_axes(axes));
            for (dim, size) in dims {
                let own = inputs.clone().map(|input| (input, dim));
                match kept.iter().position(|&other| other == dim) {
                    Some(at) => _ = rule.add(size, Parallel, own.chain(inputs.clone().map(|k| (result + k, at)))),
                    None => {
                        let factor = rule.add(size, if can_pad() { Reduced } else { Whole }, own);
                        factor.must_divide = monoid(&node.regions[0]).is_none();
                    }
                }
            }
        }
        Op::ReduceWindow(window) => along(&mut rule, &|dim| {
            let has_halo = is_short(&window[dim], first.dims[dim]) && can_pad();
            unless(window[dim] != WindowDim::UNIT, if has_halo { Shifted } else { Whole })
        }),
        Op::SelectAndScatter(window) => {
            for (dim, size) in dims {
                let own = window[dim];
                let is_tiling = own == WindowDim { size: own.size, stride: own.size, ..WindowDim::UNIT }
                    && size.is_multiple_of(own.size);
                let factor = rule.add_to_all(shapes[1].dims[dim], if is_tiling { Parallel } else { Whole }, dim);
                factor.must_divide = is_tiling && own.size > 1;
            }
        }
        Op::Scan { axis, .. } | Op::Sort(axis) => along(&mut rule, &|dim| unless(dim == *axis, Whole)),
        Op::TopK { .. } => along(&mut rule, &|dim| (dim + 1 < first.rank()).then_some(Parallel)),
        Op::Fft(_, lengths) => along(&mut rule, &|dim| unless(dim + lengths.len() >= first.rank(), Whole)),
        Op::Cholesky { .. } => along(&mut rule, &|dim| unless(dim + 2 >= first.rank(), Whole)),
        Op::TriangularSolve(solve) => {
            along(&mut rule, &|dim| (dim + 2 < first.rank()).then_some(Parallel));
            for dim in first.rank() - 2..first.rank() {
                let is_solved = (dim + 2 == first.rank()) == solve.left_side;
                rule.add(shapes[1].dims[dim], if is_solved { Whole } else { Parallel }, [(1, dim), (2, dim)]);
            }
        }
        Op::Dot(numbers) => dot(&mut rule, numbers, shapes),
        Op::Convolution(numbers) => convolution(&mut rule, numbers, shapes),
        Op::CustomCall(call) if !call.has_side_effect => declared(&mut rule, &call.factors),
        Op::Collective(collective) => {
            let changed = match collective.kind {
                CollectiveKind::AllGather(axis) | CollectiveKind::ReduceScatter(axis) => vec![axis],
                CollectiveKind::AllToAll { split, concat } => vec![split, concat],
                _ => Vec::new(),
            };
            for (operand, shape) in shapes[..result].iter().enumerate() {
                for dim in shape.other_axes(&changed) {
                    rule.add(shape.dims[dim], Parallel, [(operand, dim), (result + operand, dim)]);
                }
            }
        }
        _ => {}
    }
    rule
}

/// Whether a window is so short that halos are cheaper than whole rows. A running sum's is not.
fn is_short(window: &WindowDim, size: usize) -> bool {
    (window.size - 1) * window.window_dilation <= size * window.base_dilation / 2
}

/// The two shapes share a factor wherever equally many elements come before it in both.
fn reshape(rule: &mut Rule, from: &[usize], to: &[usize]) {
    let mut sides = [from, to].map(|dims| dims.iter().copied().enumerate().filter(|own| own.1 > 1).peekable());
    let mut before = [1, 1];
    while let [Some((a, left)), Some((b, right))] = sides.each_mut().map(|side| side.peek().copied()) {
        let shared = if before[0] == before[1] { gcd(left, right) } else { 1 };
        let taken = if shared > 1 {
            rule.add(shared, Parallel, [(0, a), (1, b)]).must_divide |= from[a] != shared || to[b] != shared;
            [shared, shared]
        } else if before[0] <= before[1] {
            rule.add(left, Whole, [(0, a)]);
            [left, 1]
        } else {
            rule.add(right, Whole, [(1, b)]);
            [1, right]
        };
        for ((side, before), taken) in sides.iter_mut().zip(&mut before).zip(taken) {
            *before *= taken;
            side.peek_mut().into_iter().for_each(|own| own.1 /= taken);
            side.next_if(|own| own.1 == 1);
        }
    }
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

fn dot(rule: &mut Rule, numbers: &DotDims, shapes: &[&Shape]) {
    let batch = numbers.lhs_batch.iter().zip(&numbers.rhs_batch).map(|(&lhs, &rhs)| vec![(0, lhs), (1, rhs)]);
    let lhs_free = numbers.lhs_free(shapes[0]).into_iter().map(|dim| vec![(0, dim)]);
    let rhs_free = numbers.rhs_free(shapes[1]).into_iter().map(|dim| vec![(1, dim)]);
    for (dim, places) in batch.chain(lhs_free).chain(rhs_free).enumerate() {
        rule.add(shapes[2].dims[dim], Parallel, places.into_iter().chain([(2, dim)]));
    }
    for (&lhs, &rhs) in numbers.lhs_contracting.iter().zip(&numbers.rhs_contracting) {
        rule.add(shapes[0].dims[lhs], Reduced, [(0, lhs), (1, rhs)]);
    }
}

fn convolution(rule: &mut Rule, numbers: &Convolution, shapes: &[&Shape]) {
    let (batch, feature) = ((0, numbers.input_batch), (0, numbers.input_feature));
    let outputs = [(1, numbers.kernel_output_feature), (2, numbers.output_feature)];
    let groups = numbers.feature_groups * numbers.batch_groups;
    if groups > 1 {
        rule.add(groups, Parallel, outputs.into_iter().chain([if numbers.batch_groups > 1 { batch } else { feature }]));
    }
    rule.add(shapes[2].dims[numbers.output_batch], Parallel, [batch, (2, numbers.output_batch)]);
    rule.add(shapes[2].dims[numbers.output_feature] / groups, Parallel, outputs);
    rule.add(shapes[1].dims[numbers.kernel_input_feature], Reduced, [feature, (1, numbers.kernel_input_feature)]);
    for (at, window) in numbers.window.iter().enumerate() {
        let (input, output) = ((0, numbers.input_spatial[at]), (2, numbers.output_spatial[at]));
        let count = shapes[2].dims[output.1];
        // In the gradient of a kernel, the window is an image and the result is small.
        if window.size > count && !window.reversed {
            rule.add(window.size, Reduced, [input, (1, numbers.kernel_spatial[at])]).must_divide = true;
        } else {
            rule.add(count, if *window == WindowDim::UNIT { Parallel } else { Shifted }, [input, output]);
        }
    }
}

fn gather(rule: &mut Rule, numbers: &GatherDims, shapes: &[&Shape]) {
    let (array, indices, result) = (shapes[0], shapes[1], shapes[2]);
    let listing = indices.other_axes(&[numbers.index_vector_dim]);
    for (&dim, at) in listing.iter().zip(result.other_axes(&numbers.offset_dims)) {
        let paired = numbers.start_indices_batching_dims.iter().position(|&own| own == dim);
        let paired = paired.map(|pair| (0, numbers.operand_batching_dims[pair]));
        rule.add(indices.dims[dim], Parallel, paired.into_iter().chain([(1, dim), (2, at)]));
    }
    let kept = array.other_axes(&[&numbers.collapsed_slice_dims[..], &numbers.operand_batching_dims].concat());
    for (&dim, &at) in kept.iter().zip(&numbers.offset_dims) {
        if numbers.slice_sizes[dim] == array.dims[dim] {
            rule.add(array.dims[dim], Parallel, [(0, dim), (2, at)]);
        }
    }
    for &dim in &numbers.start_index_map {
        if numbers.slice_sizes[dim] == 1 && array.dims[dim] > 1 && bits_of(array.element).is_some() {
            rule.add(array.dims[dim], Reduced, [(0, dim)]);
        }
    }
}

fn scatter(rule: &mut Rule, numbers: &ScatterDims, node: &Instruction, shapes: &[&Shape]) {
    let count = node.shapes.len();
    let (array, indices, update) = (shapes[0], shapes[count], shapes[count + 1]);
    let in_arrays = |dim: usize| (0..count).flat_map(move |k| [(k, dim), (2 * count + 1 + k, dim)]);
    let in_updates = |dim: usize| (0..count).map(move |k| (count + 1 + k, dim));
    let listing = indices.other_axes(&[numbers.index_vector_dim]);
    for (&dim, at) in listing.iter().zip(update.other_axes(&numbers.update_window_dims)) {
        let (size, listed) = (indices.dims[dim], in_updates(at).chain([(count, dim)]));
        match numbers.scatter_indices_batching_dims.iter().position(|&own| own == dim) {
            Some(pair) => _ = rule.add(size, Parallel, listed.chain(in_arrays(numbers.input_batching_dims[pair]))),
            None if monoid(&node.regions[0]).is_some() => rule.add(size, Reduced, listed).must_divide = true,
            None => _ = rule.add(size, Whole, listed),
        }
    }
    let kept = array.other_axes(&[&numbers.inserted_window_dims[..], &numbers.input_batching_dims].concat());
    for dim in array.other_axes(&numbers.input_batching_dims) {
        let at = kept.iter().position(|&own| own == dim).map(|at| numbers.update_window_dims[at]);
        match at.map_or(1, |at| update.dims[at]) {
            size if size == array.dims[dim] => {
                rule.add(size, Parallel, at.into_iter().flat_map(in_updates).chain(in_arrays(dim)))
            }
            1 if numbers.scatter_dims_to_operand_dims.contains(&dim) => {
                rule.add(array.dims[dim], Parallel, in_arrays(dim))
            }
            _ => rule.add(array.dims[dim], Whole, in_arrays(dim)),
        };
    }
}

/// A handler must not see the padding of an uneven shard.
fn declared(rule: &mut Rule, factors: &Factors) {
    for (number, &size) in factors.sizes.iter().enumerate() {
        rule.add(size, if factors.whole.contains(&number) { Whole } else { Parallel }, []).must_divide = true;
    }
    rule.arrays.iter_mut().zip(&factors.arrays).for_each(|(own, given)| own.clone_from(given));
}
