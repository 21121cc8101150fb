//! From a program on whole arrays to the program of one device.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex, PoisonError};

use pjrt_cpu_ir::{Computation, Module, Op, Open, Sharding, ensure};
use pjrt_cpu_partition::{
    Grid, Partitioned, Request, combine_all_reduces, lower_collectives, merge_devices, partition, uses_devices,
};
use pjrt_cpu_passes::{Pass, PassManager, inlined_size};

use crate::{Error, Program, Result, version_1};

/// How the client partitions a call that only it knows.
#[derive(Clone, Debug)]
pub struct Answer {
    /// StableHLO for one partition.
    pub program: Vec<u8>,
    /// How that takes each operand.
    pub operands: Vec<Sharding>,
    /// How it gives each result.
    pub results: Vec<Sharding>,
}

/// Answers for the client.
pub type Partitioner = fn(&Request) -> Result<Answer>;

/// The client's answers, each with the key of its call.
type Answers = Vec<(Vec<u8>, Answer)>;

/// What bears on a program's partitioning, beside the program.
#[derive(Clone, Default)]
pub(crate) struct Choices {
    /// Whether each parameter that has no sharding may get one. One entry stands for all.
    pub open_parameters: Vec<bool>,
    pub partitioner: Option<Partitioner>,
    /// They are stored with an executable, for the client's keys die with its process.
    pub answers: Arc<Mutex<Answers>>,
    pub stored: Stored,
}

/// The shardings on which the client of a serialized executable relies.
#[derive(Clone, Default)]
pub(crate) enum Stored {
    #[default]
    Nothing,
    /// Those that format 1 stands for.
    Version1,
    /// Those of the parameters, and those of the results.
    Listed(Vec<Sharding>, Vec<Sharding>),
}

/// The program of one device, with its collectives. `None` if the module is that already.
pub(crate) fn partitioned(module: &Module, program: &Program, passes: &PassManager) -> Result<Option<Partitioned>> {
    if program.grid().count() == 1 && !uses_devices(&module.entry) {
        return Ok(None);
    }
    inlined_size(&module.entry)?;
    if module.is_partitioned {
        let [parameters, results] =
            [&module.parameters, &module.results].map(|own| vec![Sharding::Replicated; own.len()]);
        return Ok(Some(Partitioned { computation: module.entry.clone(), parameters, results }));
    }
    let (mut parameters, mut results) = Default::default();
    let computation = passes.run(Pass::Partition, || {
        let partitioned = as_stored(module.clone(), program)?;
        (parameters, results) = (partitioned.parameters, partitioned.results);
        Ok(partitioned.computation)
    })?;
    Ok(Some(Partitioned { computation, parameters, results }))
}

fn as_stored(mut module: Module, program: &Program) -> Result<Partitioned> {
    let (Choices { open_parameters: open, stored, .. }, grid) = (&program.choices, program.grid());
    let stored = match stored {
        Stored::Nothing => None,
        Stored::Version1 => Some(version_1::shardings(&module, grid.partitions)),
        Stored::Listed(parameters, results) => Some((parameters.clone(), results.clone())),
    };
    for (index, port) in module.parameters.iter_mut().enumerate() {
        if open.get(index).or(open.first()) != Some(&true) {
            port.sharding.get_or_insert_default();
            port.open = Open::default();
        }
    }
    // A process that loads a program must come to the same exchanges as one that compiles it.
    let client = &|request: &Request| ask(&program.choices, request);
    let found = partition(&module, grid, client)?;
    let Some((parameters, results)) = stored.filter(|own| (&own.0, &own.1) != (&found.parameters, &found.results))
    else {
        return Ok(found);
    };
    let counts = (module.parameters.len(), module.results.len());
    ensure!(
        (parameters.len(), results.len()) == counts,
        "the serialized executable's shardings do not fit its program"
    );
    for (port, sharding) in
        module.parameters.iter_mut().chain(&mut module.results).zip(parameters.into_iter().chain(results))
    {
        (port.sharding, port.open) = (Some(sharding), Open::default());
    }
    partition(&module, grid, client)
}

fn ask(choices: &Choices, request: &Request) -> Result<Partitioned> {
    let answers = || choices.answers.lock().unwrap_or_else(PoisonError::into_inner);
    let known = answers().iter().find(|(key, _)| key == request.key).map(|(_, answer)| answer.clone());
    let answer = match (known, choices.partitioner) {
        (Some(answer), _) => answer,
        (None, Some(partitioner)) => {
            partitioner(request).inspect(|answer| answers().push((request.key.into(), answer.clone())))?
        }
        (None, None) => return Err(Error::unimplemented("only JAX, where it was traced, can partition this call")),
    };
    let computation = pjrt_cpu_stablehlo::read(&answer.program)?.entry;
    Ok(Partitioned { computation, parameters: answer.operands, results: answer.results })
}

/// What is compiled for a partitioned program.
pub(crate) struct Lowered {
    pub computation: Computation,
    /// How many devices run it: one, if it is the program of all.
    pub runners: usize,
}

/// The program of one device with only the exchanges that the runtime serves, or one program for all.
pub(crate) fn lowered(
    module: &Module,
    own: &Partitioned,
    grid: Grid,
    is_distributed: bool,
    passes: &PassManager,
) -> Result<Lowered> {
    inlined_size(&own.computation)?;
    let merge =
        || if is_distributed || module.is_partitioned { Ok(None) } else { merge_devices(&module.entry, own, grid) };
    if let Some(computation) = passes.try_run(Pass::MergeDevices, merge)? {
        return Ok(Lowered { computation, runners: 1 });
    }
    let combined = passes.try_run(Pass::CombineAllReduces, || combine_all_reduces(&own.computation))?;
    let lower = || lower_collectives(combined.as_ref().unwrap_or(&own.computation), grid);
    Ok(Lowered { computation: passes.run(Pass::LowerCollectives, lower)?, runners: grid.count() })
}

/// Whether devices that run a computation have to stop for each other, or for the client's thread.
pub(crate) fn has_stops(computation: &Computation) -> bool {
    computation.has_side_effect()
        || computation.instructions().iter().any(|node| {
            matches!(&node.op, Op::CustomCall(call) if call.is_python_callback())
                || node.regions.iter().any(|own| has_stops(own))
        })
}

/// A number on which processes agree if they run one program. The attributes of a custom call may hold addresses.
pub(crate) fn signature(computation: &Computation) -> u64 {
    let mut hasher = rustc_hash::FxHasher::default();
    for node in computation.instructions() {
        match &node.op {
            Op::CustomCall(call) => call.target.hash(&mut hasher),
            op => op.hash(&mut hasher),
        }
        (&node.operands, &node.shapes).hash(&mut hasher);
        node.regions.iter().for_each(|region| signature(region).hash(&mut hasher));
    }
    computation.results().hash(&mut hasher);
    hasher.finish()
}
