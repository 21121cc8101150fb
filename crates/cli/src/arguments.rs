//! The command line.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};
use pjrt_cpu::{Isa, Stage};

const EPILOGUE: &str = "\
Examples:
  pjrt-run run model.mlir x.npy w.npy --output y.npy
  pjrt-run bench model.mlir --threads 1
  pjrt-run compare model.mlir --with xla-cpu
  pjrt-run explain model.mlir --stage assembly

Exit codes:
  0  success
  1  the compared results differ
  2  the command line or an environment variable is wrong
  3  the program cannot be read or compiled
  4  an input or output file is unusable, or does not fit the program
  5  the plugin cannot be found or started
  6  the program failed while running";

/// Runs, times, compares and explains XLA programs.
#[derive(Parser)]
#[command(name = "pjrt-run", version, after_help = EPILOGUE)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Print one JSON object instead of text.
    #[arg(long, global = true)]
    pub json: bool,
    /// Threads of the built-in backend [default: PJRT_RUST_CPU_THREADS, or all that can run]
    #[arg(long, global = true, value_name = "COUNT")]
    pub threads: Option<NonZeroUsize>,
    /// Instruction set of the built-in backend: avx512, avx2 or portable [default: PJRT_RUST_CPU_ISA, or the best]
    #[arg(long, global = true)]
    pub isa: Option<Isa>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a program once, and print or save its results.
    Run {
        #[command(flatten)]
        job: Job,
        /// Save the results: one .safetensors file for all, or one .npy file for each (repeat the option).
        #[arg(short, long, value_name = "FILE")]
        output: Vec<PathBuf>,
    },
    /// Time the compilation and the runs of a program.
    Bench {
        #[command(flatten)]
        job: Job,
        #[command(flatten)]
        budget: Budget,
        /// Also print where the time goes: the costliest thunks, the totals by kind, and every thunk.
        #[arg(long, conflicts_with = "plugin")]
        profile: bool,
    },
    /// Compare the results and the speed with those of another plugin.
    Compare {
        #[command(flatten)]
        job: Job,
        #[command(flatten)]
        budget: Budget,
        /// The other plugin: a platform or the path of a library.
        #[arg(long, default_value = "xla-cpu", value_name = "PLUGIN")]
        with: String,
        #[command(flatten)]
        tolerance: Tolerance,
    },
    /// Show the fusions, thunks and memory plan of the built-in backend.
    Explain {
        /// StableHLO as text or bytecode, or HLO as text or proto.
        program: PathBuf,
        #[command(flatten)]
        fitting: Fitting,
        /// Show this instead: read, simplified, routes, fused, kernels, plan, assembly, or the name of a pass.
        #[arg(long)]
        stage: Option<Stage>,
    },
    /// Find the first pass of the built-in backend that changes a program's results.
    Bisect {
        #[command(flatten)]
        job: Job,
        #[command(flatten)]
        tolerance: Tolerance,
    },
    /// List the devices of the built-in backend or of a plugin.
    Devices {
        #[command(flatten)]
        target: Target,
    },
}

#[derive(Args)]
pub struct Target {
    /// Use a plugin, not the built-in backend: a platform (xla-cpu, cuda, rocm, tpu) or the path of a library.
    #[arg(short, long)]
    pub plugin: Option<String>,
}

/// A program, its arguments and where to run it.
#[derive(Args)]
pub struct Job {
    /// StableHLO as text or bytecode, or HLO as text or proto.
    pub program: PathBuf,
    /// The arguments, in order: FILE.npy, FILE.safetensors (all its arrays, by name) or FILE.safetensors:NAME.
    /// With none, the arguments are random.
    pub inputs: Vec<PathBuf>,
    /// The seed of the random arguments.
    #[arg(long, default_value_t = 0, conflicts_with = "inputs")]
    pub seed: u64,
    #[command(flatten)]
    pub fitting: Fitting,
    #[command(flatten)]
    pub target: Target,
}

/// What a program leaves to its caller.
#[derive(Args, Clone, Copy)]
pub struct Fitting {
    /// The size of each dynamic dimension, where no input gives it [default: its bound, or else 1]
    #[arg(long, value_name = "SIZE")]
    pub dynamic_size: Option<usize>,
    /// Run on so many replicas. The inputs and results are those of each device in turn.
    #[arg(long, default_value_t = 1, value_name = "COUNT")]
    pub replicas: usize,
    /// Run on so many partitions, likewise.
    #[arg(long, default_value_t = 1, value_name = "COUNT")]
    pub partitions: usize,
}

#[derive(Args)]
pub struct Budget {
    /// How long to keep timing. There is always at least one timed run.
    #[arg(long, default_value = "1", value_parser = duration)]
    pub seconds: Duration,
}

#[derive(Args, Clone, Copy)]
pub struct Tolerance {
    /// The relative difference allowed between floats [default: the square root of the type's epsilon]
    #[arg(long, value_parser = non_negative)]
    pub rtol: Option<f64>,
    /// The absolute difference allowed on top [default: rtol times the mean magnitude of the other's result]
    #[arg(long, value_parser = non_negative)]
    pub atol: Option<f64>,
}

fn non_negative(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number: &f64| *number >= 0.0 && number.is_finite()).ok_or("expected a number, 0 or more")
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    Duration::try_from_secs_f64(non_negative(text)?).map_err(|_| "that is too long")
}
