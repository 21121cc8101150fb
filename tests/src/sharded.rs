//! Spreads generated programs over random meshes, and checks that they still give what they give on one device.

use std::sync::Arc;

use fastrand::Rng;
use pjrt_cpu::Program;
use pjrt_cpu_ir::{
    BinaryOp, Builder, Computation, Constraint, Dims, Literal, Module, Op, Open, Shape, Sharding, ValueMap,
    row_major_strides,
};

use crate::backend::Backend;
use crate::compare::expect_identical;
use crate::oracle::Trace;
use crate::shrink::shrink;
use crate::{Case, Outcome, catch_panic, random};

const MESHES: [&[usize]; 10] = [&[2], &[3], &[4], &[2, 2], &[2, 3], &[3, 2], &[6], &[2, 2, 2], &[4, 3], &[7]];

/// Draws shardings over a mesh.
struct Spreader {
    rng: Rng,
    sizes: &'static [usize],
    /// The partition at each place of the mesh.
    partitions: Vec<usize>,
}

impl Spreader {
    fn over(&self, dims: &[Vec<usize>]) -> Sharding {
        let (strides, axes) = (row_major_strides(self.sizes), dims.concat());
        let mut places: Vec<usize> = (0..self.partitions.len()).collect();
        places.sort_by_key(|place| axes.iter().map(|&axis| place / strides[axis] % self.sizes[axis]).collect::<Dims>());
        let tiles = dims.iter().map(|own| own.iter().map(|&axis| self.sizes[axis]).product()).collect();
        Sharding::Tiled { tiles, partitions: places.iter().map(|&place| self.partitions[place]).collect(), terms: 1 }
    }

    /// Its tiles need not divide the array. Now and then it is from a mesh with another order.
    fn sharding(&mut self, shape: &Shape) -> Sharding {
        let (mut dims, mut axes) = (vec![Vec::new(); shape.rank()], (0..self.sizes.len()).collect::<Vec<_>>());
        self.rng.shuffle(&mut axes);
        for axis in axes {
            if shape.rank() > 0 && self.rng.usize(..5) > 0 {
                dims[self.rng.usize(..shape.rank())].push(axis);
            }
        }
        match self.over(&dims) {
            _ if dims.concat().is_empty() => Sharding::Replicated,
            Sharding::Tiled { tiles, mut partitions, terms } if self.rng.usize(..20) == 0 => {
                self.rng.shuffle(&mut partitions);
                Sharding::Tiled { tiles, partitions, terms }
            }
            sharding => sharding,
        }
    }

    /// The same computation, with constraints and groups on some of its arrays.
    fn annotate(&mut self, computation: &Computation) -> Outcome<Computation> {
        let (mut builder, mut map) = (Builder::new(), ValueMap::default());
        for instruction in computation.instructions() {
            let mut own = instruction.clone();
            if matches!(own.op, Op::While | Op::Case | Op::Call) {
                own.regions =
                    own.regions.iter().map(|region| self.annotate(region).map(Arc::new)).collect::<Outcome<_>>()?;
            }
            let mut operands = map.all(&own.operands);
            // The oracle knows one order for a scatter's sums, and partitions that share the updates take another.
            if matches!(own.op, Op::Scatter(_)) && own.shape().element.real().is_float() && rounds(&own.regions[0]) {
                for operand in &mut operands[1..] {
                    *operand =
                        builder.push(Op::Constraint(Box::default()), &[*operand], builder.shape(*operand).clone());
                }
            }
            let mut values = builder.copy(&own, &operands);
            for (value, shape) in values.iter_mut().zip(&own.shapes) {
                let op = match self.rng.usize(..40) {
                    0..4 => {
                        let open = Open {
                            dims: (0..shape.rank()).filter(|_| self.rng.usize(..4) == 0).collect(),
                            ..Open::default()
                        };
                        Op::Constraint(Box::new(Constraint { sharding: self.sharding(shape), open }))
                    }
                    4 => Op::ShardingGroup(shape.count()),
                    _ => continue,
                };
                *value = builder.push(op, &[*value], shape.clone());
            }
            map.push(&values);
        }
        Ok(builder.finish(&map.all(computation.results()))?)
    }
}

fn rounds(region: &Computation) -> bool {
    matches!(region.plain_combiner(), Some(BinaryOp::Add | BinaryOp::Multiply))
}

/// A case's program on the mesh that a seed stands for.
pub fn spread(case: &Case, seed: u64) -> Outcome<Program> {
    let mut rng = Rng::with_seed(!seed);
    let sizes = MESHES[rng.usize(..MESHES.len())];
    let mut partitions: Vec<usize> = (0..sizes.iter().product()).collect();
    if rng.usize(..3) == 0 {
        rng.shuffle(&mut partitions);
    }
    let mut spreader = Spreader { rng, sizes, partitions };
    let mut module = Module::new("sharded", spreader.annotate(&case.computation)?);
    module.meshes.push(spreader.over(&(0..sizes.len()).map(|axis| vec![axis]).collect::<Vec<_>>()));
    let parameters = module.parameters.iter_mut().zip(case.computation.parameter_shapes()).map(|own| (own, 80));
    let results = module.results.iter_mut().zip(case.computation.result_shapes()).map(|own| (own, 40));
    for ((port, shape), percent) in parameters.chain(results) {
        port.sharding = (spreader.rng.usize(..100) < percent).then(|| spreader.sharding(shape));
    }
    Ok(Program::from(module).with_devices(1, spreader.partitions.len())?.with_open_parameters(vec![true]))
}

/// For each element of a partition's shard, its position in the whole array, unless it is padding.
fn positions(shape: &Shape, sharding: &Sharding, partition: usize) -> Vec<Option<usize>> {
    let Sharding::Tiled { tiles, partitions, .. } = sharding else { return (0..shape.count()).map(Some).collect() };
    let (shard, place) = (sharding.shard_shape(shape), partitions.iter().take_while(|&&own| own != partition).count());
    let tile = place / (partitions.len() / tiles.iter().product::<usize>());
    let (tile_strides, shard_strides) = (row_major_strides(tiles), shard.strides());
    let position = |at: usize| {
        (0..shape.rank()).try_fold(0, |position, dim| {
            let index =
                tile / tile_strides[dim] % tiles[dim] * shard.dims[dim] + at / shard_strides[dim] % shard.dims[dim];
            (index < shape.dims[dim]).then(|| position * shape.dims[dim] + index)
        })
    };
    (0..shard.count()).map(position).collect()
}

/// Each partition's arguments in turn. Their padding holds NaN or other large numbers, which must not show.
pub fn shards(case: &Case, executable: &pjrt_cpu::Executable) -> Vec<Literal> {
    let of_partition = |partition: usize| {
        case.arguments.iter().zip(executable.parameters()).map(move |(whole, port)| {
            let (positions, bits) = (positions(whole.shape(), &port.sharding, partition), port.shape.element.bits());
            Literal::from_bits_fn(port.shape.clone(), |at| {
                positions[at].map_or(u128::MAX >> (128 - bits) >> 1 | 1, |at| whole.bits(at))
            })
        })
    };
    (0..executable.device_count()).flat_map(of_partition).collect()
}

/// The whole results. All partitions that have an element must have the same bits.
fn assemble(case: &Case, executable: &pjrt_cpu::Executable, shards: &[Literal]) -> Outcome<Vec<Literal>> {
    let ports = executable.results();
    let whole = |(index, shape): (usize, &Shape)| {
        let mut bits = vec![None; shape.count()];
        for (partition, shard) in shards.iter().skip(index).step_by(ports.len()).enumerate() {
            for (at, position) in positions(shape, &ports[index].sharding, partition).into_iter().enumerate() {
                if position.is_some_and(|position| *bits[position].get_or_insert(shard.bits(at)) != shard.bits(at)) {
                    return Err(format!("the partitions disagree on result {index}").into());
                }
            }
        }
        let bits: Vec<u128> = bits.into_iter().collect::<Option<_>>().ok_or("an element is on no partition")?;
        Ok(Literal::from_bits_fn(shape.clone(), |at| bits[at]))
    };
    case.computation.result_shapes().enumerate().map(whole).collect()
}

fn check_case(case: &Case, seed: u64) -> Outcome {
    catch_panic(|| {
        let sets = Backend::by_instruction_set();
        let ([alone, _, crowded], program) = (&sets[seed as usize % sets.len()], spread(case, seed)?);
        let executable = alone.compile(program.clone())?;
        let arguments = shards(case, &executable);
        let results = Backend::call(&executable, &arguments)?;
        Trace::judging(case, &assemble(case, &executable, &results)?)?;
        // This one never merges its devices, and lets exchanges overlap other work.
        let apart = Backend::distributed().run_program(program.clone(), &arguments)?;
        Trace::judging(case, &assemble(case, &executable, &apart)?)?;
        let again = crowded.run_program(program, &arguments)?;
        again
            .iter()
            .zip(&results)
            .try_for_each(|(a, b)| expect_identical(a, b).map_err(|why| format!("{why} ({crowded})").into()))
    })
}

/// Checks the program of a seed, spread as that seed says, against the evaluator. A failure is shrunk.
pub fn check_seed(seed: u64) -> Outcome {
    let case = random::generate(seed);
    let Err(first) = check_case(&case, seed) else { return Ok(()) };
    let small = shrink(case, |case| check_case(case, seed).is_err());
    let module = spread(&small, seed)?.to_module()?;
    let shardings: Vec<_> = module.parameters.iter().chain(&module.results).map(|port| &port.sharding).collect();
    Err(format!("{}\n{shardings:?}\n{}", check_case(&small, seed).err().unwrap_or(first), module.entry.abbreviated())
        .into())
}
