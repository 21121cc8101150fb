//! Projects the speed-up of programs on more cores than this machine has.
//!
//! A program is planned for so many cores and rehearsed on one. The times of its tasks are then replayed, with their edges
//! and with the measured cost of a handover. That leaves out memory bandwidth, and what it costs to fetch data from
//! another core's cache. `benches/end_to_end/projection.py` writes the programs and calls this.

mod graph;
mod replay;

use std::collections::HashMap;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use clap::Parser;
use pjrt_cpu::{Array, Backend, Executable, Options, Profile, Program};
use pjrt_cpu_benches::median_seconds;
use pjrt_cpu_kernels_base::{Threads, wait_until};

use graph::{Mark, Stretch};
use replay::replay;

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

/// The least time of one turn's runs, beyond the first, which warms the caches.
const TURN_TIME: Duration = Duration::from_millis(20);

#[derive(Parser)]
struct Arguments {
    /// Folders with a `program` and its arguments' bytes in `0.bin`, `1.bin` and so on.
    folders: Vec<PathBuf>,
    /// The numbers of cores to project, beside this machine's.
    #[arg(long, value_delimiter = ',', default_value = "16,64")]
    cores: Vec<usize>,
    /// How often each measurement is taken.
    #[arg(long, default_value_t = 7)]
    turns: usize,
    /// Leaves out the programs that take fewer milliseconds on one thread.
    #[arg(long, default_value_t = 0.0)]
    shortest: f64,
    /// How many of the thunks that keep cores idle are listed, for the first number of cores.
    #[arg(long, default_value_t = 3)]
    limits: usize,
}

/// An executable that is planned for some cores and runs on one.
struct Rehearsal {
    executable: Executable,
    marks: Arc<Mutex<Vec<(Instant, Mark, Instant)>>>,
}

impl Rehearsal {
    fn new(program: &Program, cores: usize, options: Options) -> Outcome<Self> {
        let marks = Arc::new(Mutex::new(Vec::new()));
        let own = Arc::clone(&marks);
        let threads = Threads::rehearsing(
            cores,
            Box::new(move |cue| {
                let before = Instant::now();
                let (mark, mut marks) = (cue.into(), own.lock().unwrap());
                marks.reserve(1);
                marks.push((before, mark, Instant::now()));
            }),
        );
        Ok(Self { executable: Backend::on_threads(options, threads).compile(program.clone())?, marks })
    }

    fn run(&self, arguments: &[Array]) -> Outcome<Vec<Stretch>> {
        self.marks.lock().unwrap().clear();
        let start = Instant::now();
        self.executable.run(arguments)?;
        Ok(graph::stretches(start..Instant::now(), &self.marks.lock().unwrap()))
    }
}

fn nanoseconds(stretches: &[Stretch]) -> Vec<u64> {
    stretches.iter().map(|stretch| (stretch.period.end - stretch.period.start).as_nanos() as u64).collect()
}

fn median(mut values: Vec<u64>) -> u64 {
    values.sort_unstable();
    values[values.len() / 2]
}

/// The median time of some runs.
fn timed(executable: &Executable, arguments: &[Array]) -> Outcome<u64> {
    executable.run(arguments)?;
    let (start, mut times) = (Instant::now(), Vec::new());
    while start.elapsed() < TURN_TIME {
        let start = Instant::now();
        executable.run(arguments)?;
        times.push(start.elapsed().as_nanos() as u64);
    }
    Ok(median(times))
}

/// Half the time of a job that has nothing to do but to wait for one helper.
fn handover() -> u64 {
    let (threads, has_come) = (Threads::new(2), AtomicBool::new(false));
    let meet = |_, worker| match worker {
        0 => wait_until(|| has_come.load(Ordering::Relaxed)),
        _ => has_come.store(true, Ordering::Relaxed),
    };
    let job = || {
        has_come.store(false, Ordering::Relaxed);
        threads.run(2, &meet);
    };
    (median_seconds(job) * 0.5e9) as u64
}

/// The thunks by their share of the cores' idle time.
fn limits(program: &Program, arguments: &[Array], cores: usize, handover: u64) -> Outcome<Vec<(f64, String)>> {
    let (epoch, profile, mut options) = (Instant::now(), Arc::new(Profile::new()), Options::from_env()?);
    options.profile = Some(profile.clone());
    let rehearsal = Rehearsal::new(program, cores, options)?;
    rehearsal.run(arguments)?;
    profile.clear();
    let stretches = rehearsal.run(arguments)?;
    let times = nanoseconds(&stretches);
    let (idle, mut shares) = (replay(&stretches, &times, cores, handover).idle, HashMap::<String, f64>::new());
    profile.for_each_timeline(&mut |_, row, calls| {
        for call in calls.iter().filter(|_| row.kind.is_some()) {
            let (start, end) = (epoch + call.start, epoch + call.start + call.time);
            let first = stretches.partition_point(|stretch| stretch.period.end <= start);
            for at in (first..stretches.len()).take_while(|&at| stretches[at].period.start < end) {
                let overlap = stretches[at].period.end.min(end) - stretches[at].period.start.max(start);
                *shares.entry(row.name.clone()).or_default() +=
                    idle[at] * overlap.as_nanos() as f64 / times[at].max(1) as f64;
            }
        }
    });
    let total: f64 = shares.values().sum();
    let mut limits: Vec<_> = shares.into_iter().map(|(name, share)| (share / total, name)).collect();
    limits.sort_by(|a, b| b.0.total_cmp(&a.0));
    Ok(limits)
}

fn project(folder: &Path, settings: &Arguments, handover: u64) -> Outcome {
    let (program, options) = (Program::from_file(folder.join("program"))?, Options::from_env()?);
    let alone = Backend::on_threads(options.clone(), Threads::new(1)).compile(program.clone())?;
    let read = |(number, port): (usize, &pjrt_cpu::Port)| -> Outcome<Array> {
        Ok(Array::from_bytes(port.shape.clone(), &std::fs::read(folder.join(format!("{number}.bin")))?)?)
    };
    let arguments = alone.parameters().iter().enumerate().map(read).collect::<Outcome<Vec<_>>>()?;
    if (timed(&alone, &arguments)? as f64) < settings.shortest * 1e6 {
        return Ok(());
    }
    let shared = Backend::new(options.clone()).compile(program.clone())?;
    let counts: Vec<usize> = [options.threads].into_iter().chain(settings.cores.iter().copied()).collect();
    let rehearsals = counts.iter().map(|&cores| Rehearsal::new(&program, cores, options.clone()));
    let rehearsals = rehearsals.collect::<Outcome<Vec<_>>>()?;

    // They take turns, so that a machine whose speed drifts slows them all.
    let (mut one, mut all, mut takes) = (Vec::new(), Vec::new(), vec![Vec::new(); counts.len()]);
    for _ in 0..settings.turns {
        all.push(timed(&shared, &arguments)?);
        one.push(timed(&alone, &arguments)?);
        for (rehearsal, takes) in rehearsals.iter().zip(&mut takes) {
            rehearsal.run(&arguments)?;
            takes.push(nanoseconds(&rehearsal.run(&arguments)?));
        }
    }
    let (one, name) = (median(one) as f64, folder.file_name().unwrap_or_default().display());
    print!("{name:28}{:10.2}{:10.2}", one / 1e6, one / median(all) as f64);
    for ((rehearsal, takes), &cores) in rehearsals.iter().zip(takes).zip(&counts) {
        let stretches = rehearsal.run(&arguments)?;
        let times: Vec<u64> =
            (0..stretches.len()).map(|at| median(takes.iter().map(|take| take[at]).collect())).collect();
        print!("{:10.2}", one / replay(&stretches, &times, cores, handover).time as f64);
    }
    println!();
    if let Some(&cores) = settings.cores.first().filter(|_| settings.limits > 0) {
        for (share, thunk) in limits(&program, &arguments, cores, handover)?.iter().take(settings.limits) {
            println!("{:10.0}% of the idle time: {thunk:.150}", 100.0 * share);
        }
    }
    Ok(())
}

fn main() -> Outcome {
    let (settings, handover, host) = (Arguments::parse(), handover(), Options::from_env()?.threads);
    println!(
        "A handover takes {handover} ns. The first speed-up is measured on {host} threads, and the others are projected."
    );
    let counts = [host, host].into_iter().chain(settings.cores.iter().copied());
    println!("{:28}{:>10}{}", "", "ms on 1", counts.map(|cores| format!("{cores:10}")).collect::<String>());
    for folder in &settings.folders {
        if let Err(error) = project(folder, &settings, handover) {
            println!("{} does not run here: {error}", folder.display());
        }
    }
    Ok(())
}
