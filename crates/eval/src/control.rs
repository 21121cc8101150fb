//! Operations that run regions.

use pjrt_cpu_ir::{Computation, ElementType, Literal, Region, Result, RowTiles, Shape};

use crate::evaluate;
use crate::index::{integer_at, pack, try_fill};

/// Runs a region on the bits of scalars.
pub fn call_on_scalars(region: &Computation, arguments: &[u128]) -> Result<Vec<u128>> {
    let arguments: Vec<_> =
        region.parameter_shapes().zip(arguments).map(|(shape, &bits)| pack(shape, &[bits])).collect();
    Ok(evaluate(region, &arguments)?.iter().map(|result| result.bits(0)).collect())
}

pub fn map(region: &Computation, operands: &[&Literal], shape: &Shape) -> Result<Literal> {
    try_fill(shape, |position| {
        let arguments: Vec<_> = operands.iter().map(|operand| operand.bits(position)).collect();
        Ok(call_on_scalars(region, &arguments)?[0])
    })
}

pub fn run_while(condition: &Computation, body: &Computation, mut state: Vec<Literal>) -> Result<Vec<Literal>> {
    while evaluate(condition, &state)?[0].bits(0) != 0 {
        state = evaluate(body, &state)?;
    }
    Ok(state)
}

pub fn run_case(branches: &[Region], operands: &[Literal]) -> Result<Vec<Literal>> {
    let last = branches.len() - 1;
    let index = usize::try_from(integer_at(&operands[0], 0)).map_or(last, |index| index.min(last));
    evaluate(&branches[index], &operands[1..])
}

pub fn run_tiles(
    tiles: &RowTiles,
    body: &Computation,
    operands: &[&Literal],
    shapes: &[Shape],
) -> Result<Vec<Literal>> {
    let mut results = vec![Vec::new(); shapes.len()];
    for tile in 0..tiles.count {
        let run = |((operand, step), shape): ((&&Literal, &usize), &Shape)| {
            Literal::from_bits_fn(shape.clone(), |position| operand.bits(tile * step + position))
        };
        let mut arguments: Vec<_> =
            operands.iter().zip(&tiles.operand_steps).zip(body.parameter_shapes()).map(run).collect();
        arguments.push(Literal::scalar(ElementType::S64, tile as i64));
        for (bytes, part) in results.iter_mut().zip(evaluate(body, &arguments)?) {
            bytes.extend_from_slice(part.bytes());
        }
    }
    shapes.iter().zip(results).map(|(shape, bytes)| Literal::from_bytes(shape.clone(), bytes)).collect()
}
