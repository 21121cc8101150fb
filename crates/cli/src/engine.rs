//! The built-in backend and the plugins, behind one interface.

use std::error::Error;
use std::path::Path;
use std::time::{Duration, Instant};

use pjrt_cpu::ir::Literal;
use pjrt_cpu::{Array, Backend, ElementType, Format, Options, Program, Shape, Signature};
use pjrt_loader::{Buffer, Client, HostArray, Plugin};

use crate::arguments::{Arguments, Fitting};
use crate::failure::{Blame, Result, Status};
use crate::progress::with_progress;

type Fallible<T> = std::result::Result<T, Box<dyn Error>>;

const BUILT_IN: &str = "pjrt-rust-cpu";

/// A program file.
pub struct Source {
    pub name: String,
    bytes: Vec<u8>,
    pub program: Program,
    pub signature: Signature,
}

impl Source {
    pub fn read(path: &Path, fitting: Fitting) -> Result<Source> {
        let name = path.display().to_string();
        let bytes = std::fs::read(path).blame(Status::BadProgram, &name)?;
        Self::new(name, bytes, fitting)
    }

    pub fn new(name: String, bytes: Vec<u8>, fitting: Fitting) -> Result<Source> {
        let program = Program::detect(bytes.clone()).with_devices(fitting.replicas, fitting.partitions);
        let program = program.map_err(|error| Status::Usage.because(error))?;
        Ok(Source { signature: program.signature().blame(Status::BadProgram, &name)?, name, bytes, program })
    }

    pub fn device_count(&self) -> usize {
        self.program.replicas() * self.program.partitions()
    }

    /// Plugins take neither HLO text, nor a byte-order mark, nor open sizes.
    fn compile_on(&self, device: &pjrt_loader::Device, shapes: &[Shape]) -> Fallible<pjrt_loader::Executable> {
        if self.device_count() > 1 {
            return Err("only the built-in backend runs a program on several devices".into());
        }
        let rewritten;
        let is_static = self.signature.parameters.iter().all(|own| own.dynamic_axes.is_empty());
        Ok(device.compile(match Format::detect(&self.bytes) {
            Format::HloProto if is_static => pjrt_loader::Program::Hlo(&self.bytes),
            Format::StableHloBytecode | Format::StableHloText if is_static => {
                pjrt_loader::Program::Mlir(self.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.bytes))
            }
            _ => {
                rewritten = pjrt_cpu_stablehlo::write(&self.program.clone().with_argument_shapes(shapes).to_module()?)?;
                pjrt_loader::Program::Mlir(rewritten.as_bytes())
            }
        })?)
    }
}

/// The built-in backend with the settings of the environment and the command line.
pub fn built_in(arguments: &Arguments) -> Result<Backend> {
    let mut options = Options::from_env().map_err(|error| Status::Usage.because(error))?;
    options.threads = arguments.threads.map_or(options.threads, usize::from);
    options.isa = arguments.isa.unwrap_or(options.isa);
    if arguments.isa.is_some_and(|isa| !isa.is_available()) {
        return Err(Status::Usage.because(format_args!("--isa: this CPU lacks {}", options.isa)));
    }
    Ok(Backend::new(options))
}

pub enum Engine {
    BuiltIn(Backend),
    Plugin { name: String, client: Client },
}

impl Engine {
    pub fn open(plugin: Option<&str>, arguments: &Arguments) -> Result<Engine> {
        let Some(name) = plugin else { return built_in(arguments).map(Engine::BuiltIn) };
        let client = with_progress(&format!("starting {name}"), || Plugin::load(name)?.create_client(&[]));
        Ok(Engine::Plugin { name: name.to_owned(), client: client.map_err(|error| Status::NoPlugin.because(error))? })
    }

    pub fn name(&self) -> &str {
        match self {
            Engine::BuiltIn(_) => BUILT_IN,
            Engine::Plugin { name, .. } => name,
        }
    }

    /// Compiles a program, and puts its arguments where it runs.
    pub fn prepare(&self, source: &Source, arguments: &[Literal]) -> Result<Prepared> {
        let culprit = format!("{} on {}", source.name, self.name());
        with_progress(&format!("compiling {culprit}"), || {
            let (start, compile_time);
            let shapes: Vec<Shape> = arguments.iter().map(|own| own.shape().clone()).collect();
            let loaded = match self {
                Engine::BuiltIn(backend) => {
                    start = Instant::now();
                    let executable = backend.compile(source.program.clone()).blame(Status::BadProgram, &culprit)?;
                    if executable.is_dynamic() {
                        executable.specialize(&shapes).blame(Status::BadProgram, &culprit)?;
                    }
                    compile_time = start.elapsed();
                    let arrays =
                        arguments.iter().map(|literal| Array::from_bytes(literal.shape().clone(), literal.bytes()));
                    let arrays = arrays.collect::<pjrt_cpu::Result<_>>().blame(Status::RunFailed, &culprit)?;
                    Loaded::BuiltIn(Box::new(executable), arrays)
                }
                Engine::Plugin { client, name } => {
                    let device = client.default_device().blame(Status::NoPlugin, name)?;
                    start = Instant::now();
                    let executable = source.compile_on(&device, &shapes).blame(Status::BadProgram, &culprit)?;
                    compile_time = start.elapsed();
                    let buffers = arguments.iter().map(|literal| Ok(device.upload(&to_host(literal)?)?));
                    Loaded::Plugin(executable, buffers.collect::<Fallible<_>>().blame(Status::RunFailed, &culprit)?)
                }
            };
            Ok(Prepared { engine_name: self.name().to_owned(), compile_time, loaded })
        })
    }
}

enum Loaded {
    BuiltIn(Box<pjrt_cpu::Executable>, Vec<Array>),
    Plugin(pjrt_loader::Executable, Vec<Buffer>),
}

/// A compiled program with its arguments.
pub struct Prepared {
    pub engine_name: String,
    pub compile_time: Duration,
    loaded: Loaded,
}

impl Prepared {
    /// Runs the program to its end, and leaves the results on the device.
    pub fn run_in_place(&self) -> Result<()> {
        let name = &self.engine_name;
        match &self.loaded {
            Loaded::BuiltIn(executable, arrays) => executable.run(arrays).map(drop).blame(Status::RunFailed, name),
            Loaded::Plugin(executable, buffers) => {
                executable.execute(&buffers.iter().collect::<Vec<_>>()).map(drop).blame(Status::RunFailed, name)
            }
        }
    }

    /// Runs the program, and fetches the results.
    pub fn run(&self) -> Result<Vec<Literal>> {
        let fetch = || -> Fallible<Vec<Literal>> {
            match &self.loaded {
                Loaded::BuiltIn(executable, arrays) => {
                    executable.run(arrays)?.iter().map(|array| literal(array.shape().clone(), array.bytes())).collect()
                }
                Loaded::Plugin(executable, buffers) => {
                    let results = executable.execute(&buffers.iter().collect::<Vec<_>>())?;
                    results.iter().map(|buffer| from_host(&buffer.download()?)).collect()
                }
            }
        };
        with_progress(&format!("running on {}", self.engine_name), fetch).blame(Status::RunFailed, &self.engine_name)
    }
}

fn literal(shape: Shape, bytes: &[u8]) -> Fallible<Literal> {
    Ok(Literal::from_bytes(shape, bytes.to_vec())?)
}

/// As in JAX, a token travels as an empty array of booleans.
fn to_host(literal: &Literal) -> Fallible<HostArray> {
    Ok(match pjrt_loader::ElementType::from_name(literal.shape().element.name()) {
        Some(element) => HostArray::new(element, &literal.shape().dims, literal.bytes().to_vec()),
        None => HostArray::new(pjrt_loader::ElementType::Pred, &[0], Vec::new()),
    }?)
}

fn from_host(array: &HostArray) -> Fallible<Literal> {
    let name = array.element_type().name();
    let element = ElementType::from_name(name).ok_or_else(|| format!("a result has the unsupported type {name}"))?;
    literal(Shape::new(element, array.dims()), array.bytes())
}
