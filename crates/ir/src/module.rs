//! A whole program, with what its client needs to know about its arguments and results.

use crate::{Computation, Dims, MeshAxes, Open, Sharding};

/// Whether a run may reuse an argument's memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Donation {
    /// It may not.
    #[default]
    None,
    /// For any result of the same size.
    Any,
    /// For the result with this index.
    Result(usize),
}

/// What a program says about one of its parameters or results.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Port {
    /// How it is spread over partitions, or `None` if the backend may choose.
    pub sharding: Option<Sharding>,
    /// What the backend may add to a sharding that is given.
    pub open: Open,
    /// The kind of memory that it asks for, such as `pinned_host`.
    pub memory_kind: Option<String>,
    /// The minor-to-major order that it asks for.
    pub layout: Option<Dims>,
    /// Whether it leaves that order to the backend.
    pub has_open_layout: bool,
    /// Whether a parameter is donated.
    pub donation: Donation,
    /// If a result only holds the true size of a bounded axis of the last array before it, that axis.
    pub size_of_axis: Option<usize>,
}

/// A program as a reader delivers it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Module {
    /// The program's name, for messages and dumps.
    pub name: String,
    /// The function to run, with global shapes.
    pub entry: Computation,
    /// One entry for each parameter of `entry`.
    pub parameters: Vec<Port>,
    /// One entry for each result of `entry`.
    pub results: Vec<Port>,
    /// The meshes by whose axes its shardings were written. Those that the backend chooses keep to them.
    pub meshes: Vec<MeshAxes>,
    /// Whether `entry` is already the program of one partition, with its own shapes and its collectives.
    pub is_partitioned: bool,
}

impl Module {
    /// A program that says nothing special about its parameters and results.
    pub fn new(name: impl Into<String>, entry: Computation) -> Self {
        let parameters = vec![Port::default(); entry.parameters().len()];
        let results = vec![Port::default(); entry.results().len()];
        Self { name: name.into(), entry, parameters, results, meshes: Vec::new(), is_partitioned: false }
    }
}
