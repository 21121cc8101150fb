//! Control flow, calls and exchanges between devices.

use super::{Signature, check_axes, check_combiner, check_region};
use crate::{
    Collective, CollectiveKind, CustomCall, Dims, ElementType, Error, Factors, Manual, Op, Result, RowTiles, Shape,
    Shapes, Sharding, ensure,
};

pub(super) fn while_loop(signature: Signature) -> Result<Shapes> {
    let [condition, body] = signature.regions()?;
    let state = signature.operands.iter().copied();
    check_region("the condition", condition, state.clone(), [&Shape::scalar(ElementType::Pred)].into_iter())?;
    check_region("the body", body, state.clone(), state.clone())?;
    Ok(state.cloned().collect())
}

pub(super) fn case(signature: Signature) -> Result<Shapes> {
    let [index, arguments @ ..] = signature.operands else { return Err(Error::invalid("has no index")) };
    ensure!(**index == Shape::scalar(ElementType::S32), "the index is {index}, not s32[]");
    let first = signature.regions.first().ok_or_else(|| Error::invalid("has no branch"))?;
    for branch in signature.regions {
        check_region("each branch", branch, arguments.iter().copied(), first.result_shapes())?;
    }
    Ok(first.result_shapes().cloned().collect())
}

pub(super) fn call(signature: Signature) -> Result<Shapes> {
    let [callee] = signature.regions()?;
    check_region("the callee", callee, signature.operands.iter().copied(), callee.result_shapes())?;
    Ok(callee.result_shapes().cloned().collect())
}

pub(super) fn after_all(signature: Signature) -> Result<Shapes> {
    ensure!(signature.operands.iter().all(|shape| shape.element == ElementType::Token), "takes only tokens");
    Ok(Shapes::from_buf([Shape::token()]))
}

pub(super) fn annotation(signature: Signature, op: &Op) -> Result<Shapes> {
    let [operand] = signature.exactly()?;
    if let Op::Constraint(constraint) = op {
        check_axes("the open dimensions", &constraint.open.dims, operand.rank())?;
        if let Sharding::Tiled { tiles, .. } = &constraint.sharding {
            ensure!(tiles.len() == operand.rank(), "{operand} cannot be cut into {tiles:?} tiles");
        }
    }
    Ok(Shapes::from_buf([operand.clone()]))
}

fn check_factors(factors: &Factors, shapes: &[&Shape]) -> Result<()> {
    let Factors { sizes, arrays, whole } = factors;
    check_axes("the whole factors", whole, sizes.len())?;
    ensure!(arrays.is_empty() || arrays.len() == shapes.len(), "has factors for {} arrays", arrays.len());
    for (dims, shape) in arrays.iter().zip(shapes) {
        check_axes("an array's factors", &dims.concat(), sizes.len())?;
        let product = |own: &Dims| own.iter().fold(1usize, |size, &factor| size.saturating_mul(sizes[factor]));
        let fits = dims.iter().zip(&shape.dims).all(|(own, &size)| own.len() < 2 || product(own) == size);
        ensure!(dims.len() == shape.rank() && fits, "the factors {dims:?} of sizes {sizes:?} do not fit {shape}");
    }
    Ok(())
}

fn check_layouts(layouts: &[Dims], shapes: &[&Shape]) -> Result<()> {
    ensure!(layouts.is_empty() || layouts.len() == shapes.len(), "has {} layouts for {shapes:?}", layouts.len());
    for (layout, shape) in layouts.iter().zip(shapes) {
        ensure!(layout.len() == shape.rank(), "{layout:?} is no layout of {shape}");
        check_axes("the layout's axes", layout, shape.rank())?;
    }
    Ok(())
}

pub(super) fn custom_call(signature: Signature, call: &CustomCall) -> Result<Shapes> {
    check_layouts(&call.operand_layouts, signature.operands)?;
    check_layouts(&call.result_layouts, &signature.declared.iter().collect::<Vec<_>>())?;
    check_factors(&call.factors, &signature.operands.iter().copied().chain(signature.declared).collect::<Vec<_>>())?;
    for (position, &(operand, result)) in call.aliases.iter().enumerate() {
        let shapes = signature.operands.get(operand).zip(signature.declared.get(result));
        ensure!(shapes.is_some_and(|(a, b)| a.bytes() == b.bytes()), "operand {operand} cannot be result {result}");
        ensure!(call.aliases[..position].iter().all(|earlier| earlier.1 != result), "result {result} has two aliases");
    }
    Ok(signature.declared.into())
}

/// The shape of one partition's part of an array.
fn tile(shape: &Shape, sharding: &Sharding) -> Result<Shape> {
    let Sharding::Tiled { tiles, .. } = sharding else { return Ok(shape.clone()) };
    let divides = tiles.iter().zip(&shape.dims).all(|(&count, size)| count > 0 && size.is_multiple_of(count));
    ensure!(tiles.len() == shape.rank() && divides, "{shape} cannot be cut into {tiles:?} tiles");
    Ok(Shape { element: shape.element, dims: shape.dims.iter().zip(tiles).map(|(size, count)| size / count).collect() })
}

pub(super) fn manual(signature: Signature, manual: &Manual) -> Result<Shapes> {
    let [body] = signature.regions()?;
    let complete =
        manual.operands.len() == signature.operands.len() && manual.results.len() == signature.declared.len();
    ensure!(complete, "needs one sharding for each operand and each result");
    let parameters = signature.operands.iter().zip(&manual.operands).map(|(shape, sharding)| tile(shape, sharding));
    let results = signature.declared.iter().zip(&manual.results).map(|(shape, sharding)| tile(shape, sharding));
    let (parameters, results) = (parameters.collect::<Result<Shapes>>()?, results.collect::<Result<Shapes>>()?);
    check_region("the body", body, parameters.iter(), results.iter())?;
    Ok(signature.declared.into())
}

pub(super) fn row_tiles(signature: Signature, tiles: &RowTiles) -> Result<Shapes> {
    let [body] = signature.regions()?;
    let count = signature.operands.len();
    ensure!(tiles.count > 0 && tiles.operand_steps.len() == count, "needs a tile, and a step for each operand");
    let indexed = body.parameter_shapes().skip(count).eq([&Shape::scalar(ElementType::S64)]);
    ensure!(indexed, "the body must take each operand and then s64[]");
    for ((operand, part), step) in signature.operands.iter().zip(body.parameter_shapes()).zip(&tiles.operand_steps) {
        let end = step.saturating_mul(tiles.count - 1).saturating_add(part.count());
        ensure!(part.element == operand.element && end <= operand.count(), "tiles of {part} do not fit in {operand}");
    }
    ensure!(body.results().len() == signature.declared.len(), "the body must give a tile of each result");
    for (result, part) in signature.declared.iter().zip(body.result_shapes()) {
        let fills = part.element == result.element && part.count().checked_mul(tiles.count) == Some(result.count());
        ensure!(fills, "tiles of {part} do not fill {result}");
    }
    Ok(signature.declared.into())
}

/// The size of a group depends on the devices, so the pass that lowers collectives checks the sizes of their axes.
pub(super) fn collective(signature: Signature, collective: &Collective) -> Result<Shapes> {
    let (axes, reduces) = match collective.kind {
        CollectiveKind::AllReduce => (vec![], true),
        CollectiveKind::ReduceScatter(axis) => (vec![axis], true),
        CollectiveKind::AllGather(axis) => (vec![axis], false),
        CollectiveKind::AllToAll { split, concat } => (vec![split, concat], false),
        CollectiveKind::Permute | CollectiveKind::Broadcast => (vec![], false),
    };
    ensure!(signature.regions.len() == usize::from(reduces), "has {} regions", signature.regions.len());
    ensure!(signature.declared.len() == signature.operands.len(), "must have one result for each operand");
    let pairs = collective.groups.iter().all(|group| group.len() == 2);
    ensure!(pairs || collective.kind != CollectiveKind::Permute, "its groups must be pairs");
    for (operand, result) in signature.operands.iter().zip(signature.declared) {
        signature.regions.iter().try_for_each(|body| check_combiner(body, &[operand]))?;
        axes.iter().try_for_each(|&axis| check_axes("the axes", &[axis], operand.rank()))?;
        let others = operand.other_axes(&axes);
        let alike = operand.element == result.element && operand.rank() == result.rank();
        ensure!(alike && operand.sizes_of(&others) == result.sizes_of(&others), "cannot make {result} of {operand}");
    }
    Ok(signature.declared.into())
}
