//! What the benchmarks share: timing, and the measured limits of the machine.
//!
//! `cargo bench --bench dot -- skinny` runs the cases of one benchmark whose names contain a word.
//! `PJRT_RUST_CPU_THREADS` and `PJRT_RUST_CPU_ISA` work as they do for the plugin.
#![forbid(unsafe_code)]

mod limits;

use std::time::{Duration, Instant};

use pjrt_cpu_kernels_base::{Context, Isa, Threads};

const CASE_TIME: Duration = Duration::from_millis(80);
/// Calls are timed in groups of at least this long, so that reading the clock costs nothing.
const SAMPLE_TIME: Duration = Duration::from_micros(50);
const FEWEST_SAMPLES: usize = 3;
const TURNS: usize = 7;

/// The median seconds that a call of `work` takes, once it is warm.
pub fn median_seconds(work: impl FnMut()) -> f64 {
    median_within(CASE_TIME, work)
}

fn median_within(budget: Duration, mut work: impl FnMut()) -> f64 {
    let mut time = |calls: u32| {
        let start = Instant::now();
        (0..calls).for_each(|_| work());
        start.elapsed()
    };
    let mut calls = 1;
    while time(calls) < SAMPLE_TIME {
        calls *= 2;
    }
    let (start, mut samples) = (Instant::now(), Vec::new());
    while samples.len() < FEWEST_SAMPLES || start.elapsed() < budget {
        samples.push(time(calls));
    }
    samples.sort_unstable();
    samples[samples.len() / 2].as_secs_f64() / f64::from(calls)
}

/// The settings of one run of a benchmark, and the limits of the machine under them.
pub struct Bench {
    /// The instruction set to use.
    pub isa: Isa,
    /// The threads to use.
    pub threads: Threads,
    /// The GB/s at which all the threads read an array that no cache holds.
    pub memory_bandwidth: f64,
    filters: Vec<String>,
}

impl Bench {
    /// Reads the settings, and measures and prints the limits. Panics on a setting that makes no sense.
    pub fn start() -> Bench {
        fn setting<T: std::str::FromStr>(name: &str) -> Option<T> {
            std::env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} cannot be {text:?}")))
        }
        let isa = setting("PJRT_RUST_CPU_ISA").map_or_else(Isa::best, Isa::or_narrower);
        let threads = setting("PJRT_RUST_CPU_THREADS").map_or_else(Threads::default, Threads::new);
        let context = Context { isa, threads: &threads };
        let (peak_gflops, memory_bandwidth) = (limits::peak_gflops(context), limits::memory_bandwidth(context));
        let count = threads.count();
        println!("{isa} on {count} threads: f32 peak {peak_gflops:.0} GFLOP/s, memory {memory_bandwidth:.0} GB/s");
        let filters = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
        Bench { isa, threads, memory_bandwidth, filters }
    }

    /// The context to run kernels in.
    pub fn context(&self) -> Context<'_> {
        Context { isa: self.isa, threads: &self.threads }
    }

    /// Whether the command line asks for the case called `name`.
    pub fn wants(&self, name: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| name.contains(filter))
    }

    /// The name, time and rate of a case that moves `bytes` and computes little, as columns.
    pub fn traffic_row(&self, name: &str, seconds: f64, bytes: usize) -> String {
        let bandwidth = bytes as f64 / seconds / 1e9;
        let share = 100.0 * bandwidth / self.memory_bandwidth;
        format!("{name:<36} {:>11.3} µs {bandwidth:>6.1} GB/s {share:>4.0}% of memory", seconds * 1e6)
    }

    /// Times a case, and gives its name, time and rates as columns. `word` is the size of the numbers that it adds.
    ///
    /// The peak of a virtual machine changes from one second to the next. So the case takes turns with a measurement of
    /// it, and the columns are those of the turn with the median share.
    pub fn row(&self, name: &str, mut work: impl FnMut(), operations: usize, word: usize, bytes: usize) -> String {
        let mut turns = [(); TURNS]
            .map(|()| (median_within(CASE_TIME / TURNS as u32, &mut work), limits::peak_gflops(self.context())));
        turns.sort_by(|a, b| (a.0 * a.1).total_cmp(&(b.0 * b.1)));
        let (seconds, peak) = (turns[TURNS / 2].0, turns[TURNS / 2].1 * 4.0 / word as f64);
        let (gflops, bandwidth) = (operations as f64 / seconds / 1e9, bytes as f64 / seconds / 1e9);
        let share = 100.0 * gflops / peak;
        format!(
            "{name:<36} {:>11.3} µs {gflops:>7.1} GFLOP/s {share:>4.0}% of {peak:>3.0} {bandwidth:>6.1} GB/s",
            seconds * 1e6
        )
    }
}
