//! The other way for the devices of one process: join the shards, run the whole program once, and cut its results.
//!
//! That copies only the arguments and the results. The devices of a data-parallel step would each compute a whole
//! gradient, and then add those up.

use pjrt_cpu_ir::{Builder, Computation, Op, Result, Shape, Sharding, SliceDim, Value, Values, row_major_strides};

use crate::{Grid, Partitioned, uses_devices};

/// The merged program has a parameter for each shard, so it grows with the devices.
const MOST_DEVICES: usize = 16;
/// Each byte that arrives in an exchange is written, and read again.
const PASSES_PER_EXCHANGE: usize = 2;
/// Merging must spare more than this.
const LEAST_SAVED_BYTES: usize = 256 << 10;
/// What a loop is taken to repeat.
const TRIPS: usize = 4;

/// One computation for all devices, if it moves clearly fewer bytes than they would exchange. It takes the first device's
/// shard of each parameter, then the second's, and so on, and returns the shards of the results in the same order.
pub fn merge_devices(whole: &Computation, partitioned: &Partitioned, grid: Grid) -> Result<Option<Computation>> {
    let (count, Partitioned { computation, parameters, results }) = (grid.partitions, partitioned);
    let ports = || whole.parameter_shapes().zip(parameters).chain(whole.result_shapes().zip(results));
    if grid.replicas > 1 || !(2..=MOST_DEVICES).contains(&count) || !ports().all(is_plain) {
        return Ok(None);
    }
    let joined = whole.parameter_shapes().zip(parameters).filter(|own| *own.1 != Sharding::Replicated);
    let cut = computation.result_shapes().map(|shape| shape.bytes().saturating_mul(count));
    let copied = joined.map(|own| own.0.bytes()).chain(cut).fold(LEAST_SAVED_BYTES, usize::saturating_add);
    let exchanged = exchanged_bytes(computation).saturating_mul(count * PASSES_PER_EXCHANGE);
    if exchanged <= copied || uses_devices(whole) || calls_handlers(whole) {
        return Ok(None);
    }
    let mut builder = Builder::new();
    let declare = |_| computation.parameter_shapes().map(|shape| builder.parameter(shape.clone())).collect::<Values>();
    let shards: Vec<Values> = (0..count).map(declare).collect();
    let join = |(index, sharding)| join(&mut builder, sharding, |partition| shards[partition][index]);
    let arguments: Values = parameters.iter().enumerate().map(join).collect();
    let values = builder.inline(whole, &arguments);
    let each = (0..count).flat_map(|partition| values.iter().zip(results).map(move |own| (partition, own)));
    let outputs: Values =
        each.map(|(partition, (&value, sharding))| tile(&mut builder, value, sharding, partition)).collect();
    builder.finish(&outputs).map(Some)
}

/// Whether an array's shards are neither padded nor terms of a sum.
fn is_plain((shape, sharding): (&Shape, &Sharding)) -> bool {
    let Sharding::Tiled { tiles, terms, .. } = sharding else { return true };
    *terms == 1 && shape.dims.iter().zip(tiles).all(|(size, &count)| size.is_multiple_of(count))
}

/// A handler belongs to its device.
fn calls_handlers(computation: &Computation) -> bool {
    computation.instructions().iter().any(|node| {
        matches!(&node.op, Op::CustomCall(call) if !call.is_lapack())
            || node.regions.iter().any(|own| calls_handlers(own))
    })
}

/// The bytes that one device sends and receives.
fn exchanged_bytes(computation: &Computation) -> usize {
    let of = |node: &pjrt_cpu_ir::Instruction| {
        let shapes = node.operands.iter().map(|&own| computation.shape(own)).chain(&node.shapes);
        let inner = node.regions.iter().map(|region| exchanged_bytes(region));
        match node.op {
            Op::Collective(_) => shapes.map(Shape::bytes).fold(0, usize::saturating_add),
            Op::While => inner.fold(0, usize::saturating_add).saturating_mul(TRIPS),
            _ => inner.max().unwrap_or(0),
        }
    };
    computation.instructions().iter().map(of).fold(0, usize::saturating_add)
}

/// The whole array, from the first holder of each tile.
fn join(builder: &mut Builder, sharding: &Sharding, shard: impl Fn(usize) -> Value) -> Value {
    let Sharding::Tiled { tiles, partitions, .. } = sharding else { return shard(0) };
    let copies = partitions.len() / tiles.iter().product::<usize>();
    let mut parts: Values = partitions.iter().step_by(copies).map(|&partition| shard(partition)).collect();
    for (dim, &count) in tiles.iter().enumerate().rev() {
        parts = parts.chunks(count).map(|row| builder.concatenate(row, dim)).collect();
    }
    parts[0]
}

fn tile(builder: &mut Builder, whole: Value, sharding: &Sharding, partition: usize) -> Value {
    let Sharding::Tiled { tiles, partitions, .. } = sharding else { return whole };
    let copies = partitions.len() / tiles.iter().product::<usize>();
    let number = partitions.iter().take_while(|&&own| own != partition).count() / copies;
    let shard = sharding.shard_shape(builder.shape(whole));
    let range = |((stride, count), size): ((usize, &usize), usize)| {
        let start = number / stride % count * size;
        SliceDim::range(start, start + size)
    };
    let ranges: Vec<_> = row_major_strides(tiles).into_iter().zip(tiles).zip(shard.dims).map(range).collect();
    builder.slice(whole, &ranges)
}
