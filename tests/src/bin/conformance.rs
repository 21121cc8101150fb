//! Long runs of the conformance tests.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use pjrt_cpu_tests::backend::Backend;
use pjrt_cpu_tests::{
    Outcome, Tally, catch_panic, compile_time, corpus, differential, memory, processes, random, sharded, shrink,
};

/// Long runs of the conformance tests.
#[derive(Parser)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Name each case on standard error before it runs, to find one that crashes.
    #[arg(long, global = true)]
    trace: bool,
}

#[derive(Args)]
struct Seeds {
    /// The first seed.
    first: u64,
    /// The number of programs.
    count: u64,
    /// The distance between seeds.
    #[arg(long, default_value_t = 1)]
    step: u64,
}

impl Seeds {
    fn range(&self) -> impl Iterator<Item = u64> {
        (0..self.count).map(|index| self.first.wrapping_add(index.wrapping_mul(self.step)))
    }
}

#[derive(Subcommand)]
enum Command {
    /// Check the values and the planned memory of random programs.
    Random(Seeds),
    /// Check random programs that are spread over random meshes.
    Sharded(Seeds),
    /// Check that such programs give the same bits across processes.
    Processes {
        #[command(flatten)]
        seeds: Seeds,
        /// How many processes there are.
        #[arg(long)]
        processes: usize,
        /// MPICH's libmpi_abi.
        #[arg(long)]
        mpi: PathBuf,
        /// Which of them this is. The first starts the others.
        #[arg(long, hide = true, default_value_t = 0)]
        process: usize,
        /// Where they meet.
        #[arg(long, hide = true)]
        folder: Option<PathBuf>,
    },
    /// Check the values of random programs with each optional pass disabled in turn.
    Passes(Seeds),
    /// Check only the planned memory, of large random programs.
    Memory(Seeds),
    /// Compare the evaluator with upstream's plugin on the operations of random programs.
    Upstream(Seeds),
    /// Print random programs as test files.
    Show(Seeds),
    /// Write random programs, small and large, into a folder, to compare what two builds make of them.
    Write {
        #[command(flatten)]
        seeds: Seeds,
        folder: PathBuf,
    },
    /// Run files, or folders of files, that state their results with `check.*`.
    Check { paths: Vec<PathBuf> },
    /// Compare with upstream's plugin on files, or folders of files, with seeded arguments.
    Compare { paths: Vec<PathBuf> },
    /// Time the built plugin's compiles of files, or folders of files.
    CompileTime {
        paths: Vec<PathBuf>,
        /// Time upstream's plugin too.
        #[arg(long)]
        upstream: bool,
    },
}

struct Run {
    tally: Tally,
    trace: bool,
}

impl Run {
    fn case(&mut self, name: &str, work: impl FnOnce(&mut Tally)) {
        if self.trace {
            eprintln!("{name}");
        }
        let known = self.tally.failures.len();
        work(&mut self.tally);
        self.tally.failures[known..].iter().for_each(|failure| println!("FAILED {failure}"));
    }

    fn seeds(&mut self, seeds: &Seeds, check: impl Fn(u64) -> Outcome) {
        for seed in seeds.range() {
            let name = format!("seed {seed}");
            self.case(&name, |tally| tally.record(&name, catch_panic(|| check(seed))));
        }
    }

    fn across_processes(
        &mut self,
        seeds: &Seeds,
        (process, count): (usize, usize),
        mpi: &Path,
        folder: Option<PathBuf>,
    ) -> Outcome {
        let (own_folder, mut others) = (tempfile::tempdir()?, Vec::new());
        for other in (1..count).filter(|_| process == 0) {
            let mut command = std::process::Command::new(std::env::current_exe()?);
            command.args(std::env::args_os().skip(1)).arg(format!("--process={other}"));
            others.push(command.arg("--folder").arg(own_folder.path()).spawn()?);
        }
        let cluster = processes::join(folder.as_deref().unwrap_or(own_folder.path()), process, count, mpi)?;
        self.seeds(seeds, |seed| processes::check_seed(&cluster, seed));
        let statuses = others.iter_mut().map(std::process::Child::wait).collect::<Result<Vec<_>, _>>()?;
        if statuses.iter().all(|status| status.success()) { Ok(()) } else { Err("another process has failed".into()) }
    }

    fn files(&mut self, paths: &[PathBuf], check: impl Fn(&Path, &mut Tally)) {
        for file in paths.iter().flat_map(|path| corpus::files(path)) {
            self.case(&file.display().to_string(), |tally| check(&file, tally));
        }
    }
}

fn main() -> ExitCode {
    let Arguments { command, trace } = Arguments::parse();
    let mut run = Run { tally: Tally::default(), trace };
    match command {
        Command::Random(seeds) => run.seeds(&seeds, differential::check_seed),
        Command::Sharded(seeds) => run.seeds(&seeds, sharded::check_seed),
        Command::Processes { seeds, processes, mpi, process, folder } => {
            let outcome = run.across_processes(&seeds, (process, processes), &mpi, folder);
            outcome.unwrap_or_else(|failure| run.case("the job", |tally| tally.record("the job", Err(failure))));
        }
        Command::Passes(seeds) => run.seeds(&seeds, differential::check_without_each_pass),
        Command::Memory(seeds) => run.seeds(&seeds, |seed| memory::expect_bounded(&random::generate_large(seed))),
        Command::Upstream(seeds) => {
            run.seeds(&seeds, |seed| differential::evaluator_against_upstream(&random::generate(seed)).map(drop));
        }
        Command::Show(seeds) => {
            run.seeds(&seeds, |seed| shrink::test_file(&random::generate(seed)).map(|text| println!("{text}// -----")));
        }
        Command::Write { seeds, folder } => run.seeds(&seeds, |seed| {
            for (size, program) in
                [("small", random::generate(seed).computation), ("large", random::generate_large(seed))]
            {
                let text = pjrt_cpu_stablehlo::write(&pjrt_cpu_ir::Module::new(size, program))?;
                std::fs::write(folder.join(format!("{size}-{seed}.mlir")), text)?;
            }
            Ok(())
        }),
        Command::Check { paths } => {
            run.files(&paths, |file, tally| corpus::check_file(file, Backend::without_folding(), tally));
        }
        Command::Compare { paths } => run.files(&paths, corpus::compare_with_upstream),
        Command::CompileTime { paths, upstream } => {
            let files: Vec<_> = paths.iter().flat_map(|path| corpus::files(path)).collect();
            run.case("timing", |tally| tally.record("timing", compile_time::report(&files, upstream)));
        }
    }
    let Tally { passed, skipped, failures } = run.tally;
    eprintln!("{passed} passed, {} failed, {skipped} do not apply", failures.len());
    if failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
