//! The pipeline from a program to an executable.

use std::sync::Arc;

use pjrt_cpu_ir::{Computation, Donation, Module, Sharding};
use pjrt_cpu_kernels::base::{Context, FloatMode, Threads};
use pjrt_cpu_partition::{Partitioned, combine_all_reduces};
use pjrt_cpu_passes::{Pass, PassManager, optimize};
use pjrt_cpu_target::Target;

use crate::code::{compile_fused, plan_text};
use crate::devices::Lowered;
use crate::dump::Dump;
use crate::dynamic::dynamic_signature;
use crate::executable::Body;
use crate::guard::with_room;
use crate::layouts::{choose_layouts, laid_out};
use crate::observer::Watcher;
use crate::{Executable, Options, Port, Program, Result, Shape, devices};

/// A compiler, and the threads that its executables share. Clones share them too.
#[derive(Clone, Debug)]
pub struct Backend {
    options: Options,
    threads: Arc<Threads>,
}

impl Backend {
    /// A backend with these settings. Its threads start when they are first needed.
    pub fn new(mut options: Options) -> Self {
        options.isa = options.isa.or_narrower();
        Self { threads: Arc::new(Threads::new(options.threads)), options }
    }

    /// A backend on these threads, whatever number the options have.
    #[doc(hidden)]
    pub fn on_threads(options: Options, threads: Threads) -> Self {
        Self { threads: Arc::new(threads), ..Self::new(options) }
    }

    /// A backend with [`Options::from_env`].
    pub fn from_env() -> Result<Self> {
        Options::from_env().map(Self::new)
    }

    /// The settings.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// The machine that it compiles for: this one, with the instruction set and the threads of the options.
    pub fn target(&self) -> Target {
        Target::host().with_isa(self.options.isa).with_threads(self.threads.count())
    }

    /// The thunks and the memory that a program would have on another machine, for people to read.
    pub fn plan_for(&self, program: impl Into<Program>, target: Target) -> Result<String> {
        let program = program.into();
        with_room(|| {
            let passes = self.plain_passes(target);
            let (simplified, runners) = self.simplified(&program, &passes)?;
            let fused = pjrt_cpu_fusion::fuse(&simplified, &passes)?;
            plan_text(&fused, target, &self.runtime_options("", runners, &fused))
        })
    }

    /// The instruction set and the threads, for calling kernels directly.
    #[doc(hidden)]
    pub fn context(&self) -> Context<'_> {
        Context { isa: self.options.isa, threads: &self.threads }
    }

    /// A backend on the same threads, with one of XLA's flags set. The name has no dashes.
    #[doc(hidden)]
    pub fn with_xla_flag(mut self, name: &str, value: &str) -> Result<Self> {
        pjrt_cpu_ir::ensure!(name.starts_with("xla_"), "No such compile option: '{name}'");
        self.options.apply_xla_flag(name, value).map(|()| self)
    }

    pub(crate) fn without(mut self, pass: Pass) -> Self {
        self.options.disabled_passes = self.options.disabled_passes.with(pass);
        self
    }

    /// Compiles a program. One with dynamic shapes is compiled anew for each list of shapes that it is run on.
    pub fn compile(&self, program: impl Into<Program>) -> Result<Executable> {
        let program = program.into();
        with_room(|| self.run_pipeline(program))
    }

    /// Compiles what [`Executable::serialize`] wrote, in this release or an earlier one and on any CPU.
    pub fn load(&self, serialized: &[u8]) -> Result<Executable> {
        let (program, flush_to_zero) = crate::serialize::decode(serialized)?;
        let mut backend = self.clone();
        backend.options.flush_to_zero = flush_to_zero;
        backend.compile(program)
    }

    fn run_pipeline(&self, program: Program) -> Result<Executable> {
        // The host's own mode must not change how constants are read and folded.
        let _mode = FloatMode::IEEE.enter();
        let module = self.timed("read", || program.to_module());
        if let Some(signature) = dynamic_signature(&program, &module) {
            return Executable::dynamic(self, program, signature);
        }
        let mut module = module?;
        choose_layouts(&mut module);
        let dump = Dump::new(self.options.dump_to.as_deref(), &module.name);
        dump.write("before_optimizations", || module.entry.abbreviated().to_string())?;

        let watcher = Watcher::new(&self.options, &dump);
        let passes = watcher.watch(self.plain_passes(self.target()));
        let (partitioned, lowered) = self.for_devices(&module, &program, &passes)?.unzip();
        let (computation, runners) = lowered.as_ref().map_or((&module.entry, 1), |own| (&own.computation, own.runners));
        let chosen = partitioned.map(|own| (own.parameters, own.results)).unwrap_or_default();
        let mut parameters = ports(module.entry.parameter_shapes(), &module.parameters, &chosen.0, &program);
        let results = ports(module.entry.result_shapes(), &module.results, &chosen.1, &program);
        let laid_out = laid_out(computation, &parameters, &results, program.grid().count() / runners)?;
        let optimized = self.optimize(laid_out.as_ref().unwrap_or(computation), &passes)?;
        let fused = pjrt_cpu_fusion::fuse(&optimized, &passes)?;
        dump.write("cpu_after_optimizations", || fused.abbreviated().to_string())?;

        let mut donations = donations(&module, &parameters, &results, program.grid().count() / runners);
        for (port, asked) in parameters.iter_mut().zip(&module.parameters) {
            // As upstream, a client keeps an argument that no result can use.
            port.is_donated &=
                asked.donation != Donation::Any || results.iter().any(|own| own.shape.bytes() == port.shape.bytes());
        }
        // A device's number is its last parameter.
        donations.resize(fused.parameters().len(), Donation::None);
        let options = self.runtime_options(&module.name, runners, &fused);
        let code = compile_fused(&fused, &donations, &options, self.options.verify_each_pass)?;
        dump.write("cpu_thunks", || code.explain())?;
        let devices = (0..program.grid().count() as u32).collect();
        let signature = if self.options.is_distributed && runners > 1 { devices::signature(computation) } else { 0 };
        Ok(Executable {
            backend: self.clone(),
            program,
            name: module.name,
            parameters,
            results,
            body: Body::Static(Box::new(code)),
            devices,
            signature,
        })
    }

    /// The program of one device after the passes, with its collectives as they were. Executables do not keep it.
    pub(crate) fn optimize_again(&self, program: &Program) -> Result<Computation> {
        let (_mode, passes) = (FloatMode::IEEE.enter(), self.plain_passes(self.target()));
        let module = program.to_module()?;
        let Some(partitioned) = devices::partitioned(&module, program, &passes)? else {
            return self.optimize(&module.entry, &passes);
        };
        let combined = passes.try_run(Pass::CombineAllReduces, || combine_all_reduces(&partitioned.computation))?;
        self.optimize(&combined.unwrap_or(partitioned.computation), &passes)
    }

    /// The passes of a compilation, with nobody watching.
    pub(crate) fn plain_passes(&self, target: Target) -> PassManager<'static> {
        let mut passes = PassManager::new(target);
        passes.disabled = self.options.disabled_passes;
        passes
    }

    fn for_devices(
        &self,
        module: &Module,
        program: &Program,
        passes: &PassManager,
    ) -> Result<Option<(Partitioned, Lowered)>> {
        let Some(own) = devices::partitioned(module, program, passes)? else { return Ok(None) };
        let lowered = devices::lowered(module, &own, program.grid(), self.options.is_distributed, passes)?;
        Ok(Some((own, lowered)))
    }

    /// The program after the passes, and how many devices run it.
    pub(crate) fn simplified(&self, program: &Program, passes: &PassManager) -> Result<(Computation, usize)> {
        let _mode = FloatMode::IEEE.enter();
        let module = program.to_module()?;
        let lowered = self.for_devices(&module, program, passes)?.map(|own| own.1);
        let (computation, runners) = lowered.map_or((module.entry, 1), |own| (own.computation, own.runners));
        Ok((self.optimize(&computation, passes)?, runners))
    }

    fn optimize(&self, computation: &Computation, passes: &PassManager) -> Result<Computation> {
        let _mode = self.options.flush_to_zero.then(|| FloatMode::FLUSH_TO_ZERO.enter());
        optimize(computation, passes)
    }

    fn runtime_options(&self, name: &str, devices: usize, fused: &Computation) -> pjrt_cpu_runtime::Options {
        let allows = |pass| !self.options.disabled_passes.contains(pass);
        pjrt_cpu_runtime::Options {
            isa: self.options.isa,
            threads: self.threads.clone(),
            flush_to_zero: self.options.flush_to_zero,
            guard_pages: self.options.guard_pages,
            profile: self.options.profile.clone(),
            name: name.to_owned(),
            // A device cannot stop inside a stream.
            has_streams: allows(Pass::AssignStreams) && (devices == 1 || !devices::has_stops(fused)),
            devices,
            overlaps_exchanges: allows(Pass::OverlapExchanges) && self.options.is_distributed && devices > 1,
        }
    }

    fn timed<T>(&self, stage: &str, work: impl FnOnce() -> T) -> T {
        match &self.options.profile {
            Some(profile) => profile.time(stage, work),
            None => work(),
        }
    }
}

fn ports<'a>(
    shapes: impl Iterator<Item = &'a Shape>,
    asked: &[pjrt_cpu_ir::Port],
    chosen: &[Sharding],
    program: &Program,
) -> Vec<Port> {
    let port = |(index, (shape, asked)): (usize, (&Shape, &pjrt_cpu_ir::Port))| {
        let sharding = chosen.get(index).cloned().unwrap_or(Sharding::Replicated);
        Port {
            memory_kind: asked.memory_kind.clone(),
            is_donated: asked.donation != Donation::None,
            layout: asked.layout.clone().filter(|order| program.has_layouts && !order.iter().rev().is_sorted()),
            size_of_axis: asked.size_of_axis,
            ..Port::new(sharding.shard_shape(shape), sharding)
        }
    };
    shapes.zip(asked).enumerate().map(port).collect()
}

/// The donations that still fit once the arrays are cut, for code that serves so many devices.
fn donations(module: &Module, parameters: &[Port], results: &[Port], devices: usize) -> Vec<Donation> {
    let on_device = |device: usize| {
        module.parameters.iter().zip(parameters).map(move |(asked, parameter)| match asked.donation {
            Donation::Result(index)
                if results.get(index).is_some_and(|own| own.shape.bytes() == parameter.shape.bytes()) =>
            {
                Donation::Result(device * results.len() + index)
            }
            Donation::Result(_) | Donation::None => Donation::None,
            Donation::Any => Donation::Any,
        })
    };
    (0..devices).flat_map(on_device).collect()
}
