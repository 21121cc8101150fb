//! Turns a program on whole arrays into the one program that each device runs on its shards.
//!
//! [`partition`] takes three steps:
//!
//! 1. `graph` inlines the calls, and gives each operation its *rule*: the factors that its arrays' dimensions share.
//! 2. `propagate` carries the given shardings along the factors, forwards and backwards, as Shardy does.
//! 3. `spmd` writes each operation on local shapes, with collectives where its arrays are not spread as it needs them.
//!
//! [`combine_all_reduces`] and [`lower_collectives`] then leave only exchanges that move blocks of bytes. All arithmetic
//! is the device's own, so any reducer works, and no engine has a say in the bits. Within one process,
//! [`merge_devices`] may find a cheaper way.
#![forbid(unsafe_code)]

mod choose;
mod exchanges;
mod graph;
mod merge;
mod mesh;
mod propagate;
mod rule;
mod rules;
mod spmd;

use pjrt_cpu_ir::{Computation, Module, Op, Result, Shape, Sharding, ensure};
use rustc_hash::FxHashSet;

pub use exchanges::{combine_all_reduces, lower_collectives};
pub use merge::merge_devices;
pub use spmd::observes_shardings;

/// The devices of a program. Device `replica * partitions + partition` holds that partition's shards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    /// How many copies of the program run, each on arguments of its own.
    pub replicas: usize,
    /// Among how many devices each copy is shared.
    pub partitions: usize,
}

impl Grid {
    /// The number of devices.
    pub fn count(self) -> usize {
        self.replicas * self.partitions
    }
}

/// A function on shards, and how its arrays are spread.
#[derive(Clone, Debug)]
pub struct Partitioned {
    /// What each device runs.
    pub computation: Computation,
    /// How each parameter is spread over the partitions.
    pub parameters: Vec<Sharding>,
    /// How each result is spread over the partitions.
    pub results: Vec<Sharding>,
}

/// A call that only the client can partition.
#[derive(Clone, Debug)]
pub struct Request<'a> {
    /// What the client knows it by.
    pub key: &'a [u8],
    /// The whole operands, and how they are spread.
    pub operands: Vec<(Shape, Sharding)>,
    /// The whole results, and how they are wanted.
    pub results: Vec<(Shape, Sharding)>,
}

/// Answers a [`Request`] with a function on shards, which may be spread in any way.
pub type Client<'a> = &'a dyn Fn(&Request) -> Result<Partitioned>;

/// Partitions a program. A parameter or a result that has no sharding gets the one that propagation finds.
pub fn partition(module: &Module, grid: Grid, client: Client) -> Result<Partitioned> {
    let entry = &module.entry;
    ensure!(
        module.parameters.len() == entry.parameters().len() && module.results.len() == entry.results().len(),
        "the module must describe each parameter and each result"
    );
    let mut graph = graph::Graph::new(module, grid.partitions)?;
    propagate::propagate(&mut graph);
    spmd::write(graph, module, grid, client)
}

/// Whether a program needs [`partition`] even on one device.
pub fn uses_devices(computation: &Computation) -> bool {
    let (mut pending, mut seen) = (vec![computation], FxHashSet::default());
    while let Some(region) = pending.pop() {
        for node in region.instructions() {
            if matches!(node.op, Op::Collective(_) | Op::Manual(_) | Op::ReplicaId | Op::PartitionId)
                || observes_shardings(node)
            {
                return true;
            }
            let inner = node.regions.iter().map(|inner| &**inner);
            pending.extend(inner.filter(|&inner| seen.insert(std::ptr::from_ref(inner))));
        }
    }
    false
}
