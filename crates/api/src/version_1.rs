//! The shardings that a serialized executable of format 1 stands for.
//!
//! It does not list them, yet its client has stored them and relies on them. A parameter that has none is replicated. Such a
//! result follows the parameters, constraints and manual regions that it is computed from, by the rules here.

use pjrt_cpu_ir::{Computation, Constraint, Dims, Instruction, Module, Op, Shape, Sharding, Value, row_major_strides};

/// For each axis that is cut, the number of tiles and each partition's tile.
type Cuts = Vec<Option<(usize, Vec<usize>)>>;

/// The shardings of the parameters and of the results.
pub(crate) fn shardings(module: &Module, partitions: usize) -> (Vec<Sharding>, Vec<Sharding>) {
    let parameters: Vec<_> = module.parameters.iter().map(|port| port.sharding.clone().unwrap_or_default()).collect();
    let cuts =
        parameters.iter().zip(module.entry.parameter_shapes()).map(|(own, shape)| cuts_of(own, shape, partitions));
    let found = propagate(&module.entry, &cuts.collect::<Vec<_>>(), partitions);
    let results = module
        .results
        .iter()
        .zip(&found)
        .map(|(port, cuts)| port.sharding.clone().or_else(|| sharding_of(cuts, partitions)));
    let results = results.map(Option::unwrap_or_default).collect();
    (parameters, results)
}

fn cuts_of(sharding: &Sharding, shape: &Shape, count: usize) -> Cuts {
    let mut cuts = vec![None; shape.rank()];
    let Sharding::Tiled { tiles, partitions, .. } = sharding else { return cuts };
    let run = count / tiles.iter().fold(1usize, |all, &along| all.saturating_mul(along)).max(1);
    let mut places: Vec<usize> = (0..partitions.len()).collect();
    places.sort_by_key(|&place| partitions[place]);
    for ((cut, &along), stride) in cuts.iter_mut().zip(tiles).zip(row_major_strides(tiles)) {
        if along > 1 && run > 0 && places.len() == count {
            *cut = Some((along, places.iter().map(|place| place / run / stride.max(1) % along).collect()));
        }
    }
    cuts
}

/// The sharding with these cuts, if there are any and they give each tile the same number of partitions.
fn sharding_of(cuts: &Cuts, partitions: usize) -> Option<Sharding> {
    let tiles: Dims = cuts.iter().map(|cut| cut.as_ref().map_or(1, |cut| cut.0)).collect();
    let count = tiles.iter().try_fold(1usize, |count, &along| count.checked_mul(along))?;
    if count == 1 || !partitions.is_multiple_of(count) {
        return None;
    }
    let tile =
        |partition: usize| cuts.iter().flatten().fold(0, |tile, (count, places)| tile * count + places[partition]);
    let mut order: Vec<usize> = (0..partitions).collect();
    order.sort_by_key(|&partition| tile(partition));
    let is_even = order.iter().enumerate().all(|(place, &partition)| tile(partition) == place / (partitions / count));
    is_even.then_some(Sharding::Tiled { tiles, partitions: order, terms: 1 })
}

fn propagate(region: &Computation, parameters: &[Cuts], partitions: usize) -> Vec<Cuts> {
    let mut known: Vec<Vec<Cuts>> = Vec::new();
    let get = |known: &[Vec<Cuts>], values: &[Value]| -> Vec<Cuts> {
        values.iter().map(|value| known[value.instruction()][value.result()].clone()).collect()
    };
    for node in region.instructions() {
        let operands = get(&known, &node.operands);
        // The reader puts constraints around a partly manual region, at its own place. Format 1 knew none.
        let is_outlet = || {
            let source = region.definition(node.operands[0]);
            matches!(source.op, Op::Manual(_)) && source.location.as_str() == node.location.as_str()
        };
        known.push(match &node.op {
            Op::Parameter(index) => vec![parameters[*index].clone()],
            Op::Call | Op::Fusion(_) => propagate(&node.regions[0], &operands, partitions),
            Op::While => propagate(&node.regions[1], &operands, partitions),
            Op::Case => {
                let branches = node.regions.iter().map(|branch| propagate(branch, &operands[1..], partitions));
                branches.reduce(|first, _| first).unwrap_or_default()
            }
            Op::Constraint(own) if is_heeded(own, node.shape()) && !is_outlet() => {
                vec![cuts_of(&own.sharding, node.shape(), partitions)]
            }
            Op::Barrier | Op::Constraint(_) | Op::ShardingGroup(_) => operands,
            Op::Manual(manual) => manual
                .results
                .iter()
                .zip(&node.shapes)
                .map(|(sharding, shape)| cuts_of(sharding, shape, partitions))
                .collect(),
            _ => node.shapes.iter().map(|shape| inherit(region, node, shape, &operands, partitions)).collect(),
        });
    }
    get(&known, region.results())
}

fn is_heeded(constraint: &Constraint, shape: &Shape) -> bool {
    match &constraint.sharding {
        Sharding::Replicated => constraint.open.dims.is_empty(),
        Sharding::Tiled { tiles, .. } => shape.dims.iter().zip(tiles).all(|(size, &count)| size.is_multiple_of(count)),
    }
}

/// Takes over each cut of an operand that fits the result and the cuts taken before.
fn inherit(region: &Computation, node: &Instruction, shape: &Shape, operands: &[Cuts], partitions: usize) -> Cuts {
    let mut cuts: Cuts = vec![None; shape.rank()];
    for (index, operand) in operands.iter().enumerate() {
        for (axis, cut) in operand.iter().enumerate() {
            let Some((count, _)) = cut else { continue };
            let Some(target) = result_axis(region, node, index, axis) else { continue };
            if cuts.get(target) == Some(&None) && shape.dims[target].is_multiple_of(*count) {
                cuts[target].clone_from(cut);
                if sharding_of(&cuts, partitions).is_none() {
                    cuts[target] = None;
                }
            }
        }
    }
    cuts
}

/// The axis of the results that an axis of an operand becomes.
fn result_axis(region: &Computation, node: &Instruction, operand: usize, axis: usize) -> Option<usize> {
    let shape = |index: usize| region.shape(node.operands[index]);
    let find = |axes: &[usize]| axes.iter().position(|&other| other == axis);
    match &node.op {
        Op::Broadcast(axes) => Some(axes[axis]),
        Op::Transpose(permutation) => find(permutation),
        Op::Reduce(axes) => find(&shape(operand).other_axes(axes)),
        Op::Reshape => {
            let before = |dims: &[usize], axis: usize| dims[..axis].iter().product::<usize>();
            let dims = &node.shape().dims;
            (0..dims.len()).rfind(|&target| before(dims, target) == before(&shape(0).dims, axis))
        }
        Op::Dot(dims) => {
            let (lhs_free, batch) = (dims.lhs_free(shape(0)), dims.lhs_batch.len());
            let after_left = || Some(batch + lhs_free.len() + find(&dims.rhs_free(shape(1)))?);
            if operand == 0 {
                find(&[&dims.lhs_batch[..], &lhs_free].concat())
            } else {
                find(&dims.rhs_batch).or_else(after_left)
            }
        }
        Op::Convolution(convolution) => {
            (operand == 0 && axis == convolution.input_batch).then_some(convolution.output_batch)
        }
        Op::Scatter(_) => (operand < node.shapes.len()).then_some(axis),
        Op::Gather(_) | Op::CustomCall(_) | Op::RngBitGenerator(_) | Op::RowTiles(_) => None,
        _ => Some(axis),
    }
}
