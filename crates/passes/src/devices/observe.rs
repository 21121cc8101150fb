//! JAX's custom calls that look at how their operands are spread over devices.

use pjrt_cpu_ir::{Attribute, Builder, CustomCall, Instruction, Literal, Op, Result, Shape, Sharding, Value, Values};

use super::tiling::{Origins, Tiling};

/// `jax.debug.inspect_array_sharding`.
const INSPECT: &str = "InspectSharding";
/// What that becomes. The Python package has its handler.
const REPORT: &str = "pjrt_rust_cpu_report_sharding";
/// `jax.debug.callback` with `partitioned=True`.
const ON_EACH_SHARD: &str = "xla_ffi_partitioned_python_cpu_callback";

/// Whether what an instruction does depends on the shardings of its operands.
pub fn observes_shardings(node: &Instruction) -> bool {
    let Op::CustomCall(call) = &node.op else { return false };
    match call.target.as_str() {
        INSPECT => node.operands.len() == 1 && node.shapes.len() == 1,
        ON_EACH_SHARD => node.shapes.is_empty(),
        _ => false,
    }
}

/// Emits such an instruction for operands that are spread over so many partitions.
pub fn emit(
    builder: &mut Builder,
    node: &Instruction,
    operands: &[Value],
    shardings: &[Sharding],
    partitions: usize,
) -> Result<Values> {
    if let Op::CustomCall(call) = &node.op
        && call.target == INSPECT
    {
        let report = report(call, builder.shape(operands[0]), &shardings[0]);
        builder.try_push(Op::CustomCall(Box::new(report)), &[], Vec::new(), [].into_iter().collect())?;
        return Ok(operands.into());
    }
    let tiling = |(&value, sharding): (&Value, &Sharding)| Tiling::new(sharding, builder.shape(value), partitions);
    let tilings = operands.iter().zip(shardings).map(tiling).collect::<Result<Vec<_>>>()?;
    for partition in 0..partitions {
        let cut = |(&value, tiling): (&Value, &Tiling)| tiling.cut(builder, &Origins::default(), value, partition);
        let shards: Values = operands.iter().zip(&tilings).map(cut).collect();
        builder.copy(node, &shards);
    }
    Ok(Values::new())
}

/// A call whose attributes are JAX's key, the number of tiles along each axis, and the partitions in their order.
fn report(call: &CustomCall, shape: &Shape, sharding: &Sharding) -> CustomCall {
    let (tiles, partitions) = match sharding {
        Sharding::Replicated => (vec![1; shape.rank()], &[][..]),
        Sharding::Tiled { tiles, partitions, .. } => (tiles.to_vec(), &partitions[..]),
    };
    let array = |numbers: &[usize]| {
        let shape = Shape::new(pjrt_cpu_ir::ElementType::S64, &[numbers.len()]);
        Attribute::Array(Literal::from_bits_fn(shape, |position| (numbers[position] as u64).into()))
    };
    let attributes =
        [("key", Attribute::String(call.opaque.clone())), ("partitions", array(partitions)), ("tiles", array(&tiles))];
    CustomCall {
        target: REPORT.into(),
        api_version: 4,
        attributes: attributes.map(|(name, value)| (name.to_owned(), value)).into(),
        has_side_effect: true,
        ..CustomCall::default()
    }
}
