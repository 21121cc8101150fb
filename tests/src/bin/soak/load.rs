//! Long runs of generated programs.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pjrt_cpu::{Array, Backend, Cancellation, ErrorKind, Executable, Program};
use pjrt_cpu_ir::{Donation, Literal, Module};
use pjrt_cpu_tests::{Outcome, random};

const THREADS: u64 = 16;

/// A program that donates all its arguments, and the results of its first run.
struct Job {
    program: Program,
    arguments: Vec<Literal>,
    expected: Vec<Array>,
    /// The latest executable, which any thread may replace while others run it.
    executable: Mutex<Arc<Executable>>,
}

fn arrays(literals: &[Literal]) -> Outcome<Vec<Array>> {
    literals.iter().map(|literal| Ok(Array::from_bytes(literal.shape().clone(), literal.bytes())?)).collect()
}

impl Job {
    fn new(backend: &Backend, seed: u64) -> Outcome<Self> {
        let case = random::generate(seed);
        let mut module = Module::new(format!("seed {seed}"), case.computation);
        module.parameters.iter_mut().for_each(|port| port.donation = Donation::Any);
        let program = Program::detect(pjrt_cpu_stablehlo::write(&module)?);
        let executable = backend.compile(program.clone())?;
        let expected = executable.run(&arrays(&case.arguments)?)?;
        Ok(Self { program, arguments: case.arguments, expected, executable: Mutex::new(executable.into()) })
    }

    fn compile(&self, backend: &Backend) -> Outcome {
        let executable = backend.compile(self.program.clone())?;
        *self.executable.lock().expect("no holder panics") = executable.into();
        Ok(())
    }

    fn run(&self, donates: bool, cancellation: &Cancellation) -> Outcome {
        let (executable, arguments) =
            (self.executable.lock().expect("no holder panics").clone(), arrays(&self.arguments)?);
        let outcome = match donates {
            true => executable.run_cancellable(arguments, cancellation),
            false => executable.run_cancellable(&arguments, cancellation),
        };
        let results = match outcome {
            Err(error) if error.kind() == ErrorKind::Cancelled && cancellation.is_cancelled() => return Ok(()),
            outcome => outcome?,
        };
        let is_right = results.iter().map(Array::bytes).eq(self.expected.iter().map(Array::bytes));
        if is_right { Ok(()) } else { Err(format!("the program of {} gave other results", executable.name()).into()) }
    }
}

fn jobs(backend: &Backend, count: u64) -> Outcome<Vec<Job>> {
    (0..count).map(|seed| Job::new(backend, seed)).collect()
}

pub fn threads(seconds: u64) -> Outcome {
    let backend = Backend::from_env()?;
    let (jobs, end) = (jobs(&backend, 300)?, Instant::now() + Duration::from_secs(seconds));
    let current = Mutex::new(Cancellation::new());
    let cancellation = || current.lock().expect("no holder panics");
    let work = |seed| -> Outcome<usize> {
        let (mut rng, mut rounds) = (fastrand::Rng::with_seed(seed), 0);
        while Instant::now() < end {
            jobs[rng.usize(..jobs.len())].compile(&backend)?;
            for _ in 0..20 {
                let own = cancellation().clone();
                jobs[rng.usize(..jobs.len())].run(rng.bool(), &own)?;
            }
            // This stops whatever runs the other threads have under way.
            if rounds % 8 == 0 {
                std::mem::take(&mut *cancellation()).cancel();
            }
            rounds += 1;
        }
        Ok(rounds)
    };
    let rounds = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS).map(|seed| scope.spawn(move || work(seed))).collect();
        threads.into_iter().map(|thread| thread.join().map_err(|_| "a thread panicked")?).sum::<Outcome<usize>>()
    })?;
    println!("{THREADS} threads, {seconds} s: {rounds} compiles and {} runs, all right", 20 * rounds);
    Ok(())
}

/// What this process holds.
#[derive(Debug)]
struct Footprint {
    resident_kb: usize,
    mapped_kb: usize,
    mappings: usize,
}

fn footprint() -> Outcome<Footprint> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let kilobytes = |name| -> Outcome<usize> {
        let line = status.lines().find_map(|line| line.strip_prefix(name)).ok_or("the system gives no sizes")?;
        Ok(line.trim_end_matches("kB").trim().parse()?)
    };
    let mappings = std::fs::read_to_string("/proc/self/maps")?.lines().count();
    Ok(Footprint { resident_kb: kilobytes("VmRSS:")?, mapped_kb: kilobytes("VmSize:")?, mappings })
}

pub fn memory(compiles: usize, runs: usize) -> Outcome {
    let backend = Backend::from_env()?;
    let jobs = jobs(&backend, 40)?;
    let work = |compiles: usize, runs: usize| -> Outcome<Footprint> {
        for (round, job) in jobs.iter().cycle().take(compiles).enumerate() {
            backend.compile(job.program.clone())?.run(arrays(&job.arguments)?)?;
            (0..runs / compiles).try_for_each(|run| job.run((round + run) % 2 == 0, &Cancellation::new()))?;
        }
        footprint()
    };
    let (before, after) = (work(1000, 10_000)?, work(compiles.max(1), runs)?);
    println!("after warm-up: {before:?}\nafter {compiles} compiles and {runs} runs: {after:?}");
    let grew = |size: fn(&Footprint) -> usize| 100 * size(&after) >= 105 * size(&before);
    let leaks = grew(|it| it.resident_kb) || grew(|it| it.mapped_kb) || after.mappings > before.mappings;
    if leaks { Err("the process grew".into()) } else { Ok(()) }
}
