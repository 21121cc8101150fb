//! This project's backend, in the settings that the tests run it in.

use std::sync::LazyLock;

use pjrt_cpu::kernels::base::Threads;
use pjrt_cpu::{Array, Executable, Isa, Options, Pass, Program, Target};
use pjrt_cpu_ir::{Donation, Literal, Module};

use crate::Outcome;

const THREAD_COUNTS: [usize; 3] = [1, 2, 7];
const MANY_THREADS: usize = 64;

/// A backend whose arrays end at guard pages, or on the most threads lie in an arena. On more than two it takes handovers
/// for free, so that even small programs get streams.
pub struct Backend(pjrt_cpu::Backend);

impl Backend {
    fn new(isa: Isa, threads: usize, disabled: Option<Pass>) -> Backend {
        let mut options = Options::default();
        (options.isa, options.threads, options.verify_each_pass) = (isa, threads, true);
        (options.guard_pages, options.disabled_passes) = (threads < MANY_THREADS, disabled.into_iter().collect());
        let target = Target::host().with_threads(threads);
        let target = if threads > 2 { target.with_handover_cycles(0) } else { target };
        Backend(pjrt_cpu::Backend::on_threads(options, Threads::for_target(target)))
    }

    /// For a backend with the best instruction set, the same on 64 threads.
    pub fn on_many_threads(&self) -> Option<&'static Backend> {
        static BACKEND: LazyLock<Backend> = LazyLock::new(|| Backend::new(Isa::best(), MANY_THREADS, None));
        (self.0.options().isa == Isa::best()).then(|| &*BACKEND)
    }

    /// The best instruction set on two threads, for devices that may be in other processes.
    pub fn distributed() -> &'static Backend {
        static BACKEND: LazyLock<Backend> = LazyLock::new(|| {
            let mut options = Options::default();
            (options.threads, options.verify_each_pass, options.is_distributed) = (2, true, true);
            Backend(pjrt_cpu::Backend::new(options))
        });
        &BACKEND
    }

    /// The best instruction set on two threads, with no constant folding.
    pub fn without_folding() -> &'static Backend {
        Backend::without(Pass::ConstantFolding)
    }

    /// The best instruction set on two threads, with an optional pass disabled.
    pub fn without(pass: Pass) -> &'static Backend {
        static BACKENDS: LazyLock<Vec<Backend>> =
            LazyLock::new(|| Pass::ALL.iter().map(|&pass| Backend::new(Isa::best(), 2, Some(pass))).collect());
        &BACKENDS[pass as usize]
    }

    /// For each instruction set that the CPU has, backends with 1, 2 and 7 threads.
    pub fn by_instruction_set() -> &'static [[Backend; 3]] {
        static BACKENDS: LazyLock<Vec<[Backend; 3]>> = LazyLock::new(|| {
            Isa::available()
                .into_iter()
                .map(|isa| THREAD_COUNTS.map(|threads| Backend::new(isa, threads, None)))
                .collect()
        });
        &BACKENDS
    }

    /// Compiles a program and runs it once.
    pub fn run(&self, module: &Module, arguments: &[Literal]) -> Outcome<Vec<Literal>> {
        self.run_program(module.clone().into(), arguments)
    }

    /// As [`run`](Self::run), for a program that may span several devices.
    pub fn run_program(&self, program: Program, arguments: &[Literal]) -> Outcome<Vec<Literal>> {
        Self::call(&self.compile(program)?, arguments)
    }

    /// Compiles a program.
    pub fn compile(&self, program: Program) -> Outcome<Executable> {
        Ok(self.0.compile(program)?)
    }

    /// Runs a program once. Fails if that changes an argument.
    pub fn call(executable: &Executable, arguments: &[Literal]) -> Outcome<Vec<Literal>> {
        let arrays = to_arrays(arguments)?;
        let results = executable.run(&arrays)?;
        if let Some(index) = arrays.iter().zip(arguments).position(|(after, before)| after.bytes() != before.bytes()) {
            return Err(format!("the run changed argument {index}").into());
        }
        to_literals(&results)
    }

    /// As [`run`](Self::run), but any result may take over the memory of any argument.
    pub fn run_donating(&self, module: &Module, arguments: &[Literal]) -> Outcome<Vec<Literal>> {
        let mut module = module.clone();
        module.parameters.iter_mut().for_each(|port| port.donation = Donation::Any);
        to_literals(&self.0.compile(module)?.run(to_arrays(arguments)?)?)
    }
}

fn to_arrays(literals: &[Literal]) -> Outcome<Vec<Array>> {
    literals.iter().map(|literal| Ok(Array::from_bytes(literal.shape().clone(), literal.bytes())?)).collect()
}

fn to_literals(arrays: &[Array]) -> Outcome<Vec<Literal>> {
    arrays.iter().map(|array| Ok(Literal::from_bytes(array.shape().clone(), array.bytes().to_vec())?)).collect()
}

impl std::fmt::Display for Backend {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let options = self.0.options();
        write!(f, "{}, threads: {}, disabled: [{:?}]", options.isa, options.threads, options.disabled_passes)
    }
}
