//! Checks of the promises in `docs/reliability.md` that take too long, or too much memory, for the test suite.

#![forbid(unsafe_code)]

mod extremes;
mod large;
mod load;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(about)]
enum Command {
    /// Has 16 threads compile, run, donate, cancel and delete at once, and checks every result.
    Threads {
        #[arg(default_value_t = 300)]
        seconds: u64,
    },
    /// Checks that compiling and running again and again adds under 5% of memory, and no mappings.
    Memory {
        #[arg(default_value_t = 20_000)]
        compiles: usize,
        #[arg(default_value_t = 1_000_000)]
        runs: usize,
    },
    /// Compiles and runs very long, wide and deep programs, from a thread with a small stack.
    Extremes {
        /// Only those with these names.
        names: Vec<String>,
    },
    /// Runs programs on arrays of more than 2^31 elements. It needs 10 GB.
    Large,
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Threads { seconds } => load::threads(seconds),
        Command::Memory { compiles, runs } => load::memory(compiles, runs),
        Command::Extremes { names } => extremes::check(&names),
        Command::Large => large::check(),
    };
    outcome.inspect_err(|failure| eprintln!("failed: {failure}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
