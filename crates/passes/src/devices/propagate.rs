//! Carries shardings forward from the parameters, to choose those of the results that a program leaves open.

use pjrt_cpu_ir::{Computation, Dims, Instruction, Op, Shape, Sharding, Value};
use rustc_hash::FxHashMap;

use super::observes_shardings;
use super::tiling::Tiling;

/// For each axis that is cut, the number of tiles and each partition's tile.
type Cuts = Vec<Option<(usize, Vec<usize>)>>;

/// The shardings of the operands of the instructions that look at them. Those that are not here are replicated.
pub type Observed = FxHashMap<*const Instruction, Vec<Sharding>>;

/// The shardings of the results, and those that are observed on the way.
pub fn shardings(entry: &Computation, parameters: &[Sharding], partitions: usize) -> (Vec<Sharding>, Observed) {
    let mut observed = Observed::default();
    if partitions == 1 {
        return (vec![Sharding::Replicated; entry.results().len()], observed);
    }
    let cuts =
        parameters.iter().zip(entry.parameter_shapes()).map(|(sharding, shape)| cuts_of(sharding, shape, partitions));
    let results = propagate(entry, &cuts.collect::<Vec<_>>(), partitions, &mut observed);
    (shardings_of(&results, partitions), observed)
}

fn shardings_of(arrays: &[Cuts], partitions: usize) -> Vec<Sharding> {
    arrays.iter().map(|cuts| sharding_of(cuts, partitions).unwrap_or(Sharding::Replicated)).collect()
}

fn cuts_of(sharding: &Sharding, shape: &Shape, partitions: usize) -> Cuts {
    let (Sharding::Tiled { tiles, .. }, Ok(tiling)) = (sharding, Tiling::new(sharding, shape, partitions)) else {
        return vec![None; shape.rank()];
    };
    let along = |axis: usize| (0..partitions).map(|partition| tiling.coordinates(partition)[axis]).collect();
    tiles.iter().enumerate().map(|(axis, &count)| (count > 1).then(|| (count, along(axis)))).collect()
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

fn propagate(region: &Computation, parameters: &[Cuts], partitions: usize, observed: &mut Observed) -> Vec<Cuts> {
    let mut known: Vec<Vec<Cuts>> = Vec::new();
    let get = |known: &[Vec<Cuts>], values: &[Value]| -> Vec<Cuts> {
        values.iter().map(|value| known[value.instruction()][value.result()].clone()).collect()
    };
    for node in region.instructions() {
        let operands = get(&known, &node.operands);
        if observes_shardings(node) {
            observed.insert(node, shardings_of(&operands, partitions));
        }
        known.push(match &node.op {
            Op::Parameter(index) => vec![parameters[*index].clone()],
            Op::Call | Op::Fusion(_) => propagate(&node.regions[0], &operands, partitions, observed),
            Op::While => propagate(&node.regions[1], &operands, partitions, observed),
            Op::Case => {
                let branches =
                    node.regions.iter().map(|branch| propagate(branch, &operands[1..], partitions, observed));
                branches.reduce(|first, _| first).unwrap_or_default()
            }
            Op::Barrier => operands,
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
