//! Measuring runs.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::engine::Prepared;
use crate::failure::Result;
use crate::progress::with_progress;

/// Quick runs are timed in batches of about this length, which hides the cost of reading the clock.
const BATCH: Duration = Duration::from_micros(200);

/// Times in seconds.
pub struct Timing {
    compile: f64,
    runs: u64,
    fastest: f64,
    pub median: f64,
    slowest: f64,
}

impl Timing {
    /// Times runs for about `budget`, after one that warms up.
    pub fn measure(prepared: &Prepared, budget: Duration) -> Result<Timing> {
        with_progress(&format!("timing {}", prepared.engine_name), || {
            prepared.run_in_place()?;
            let (start, mut samples, mut runs, mut batch) = (Instant::now(), Vec::new(), 0, 1);
            while samples.is_empty() || start.elapsed() < budget {
                let batch_start = Instant::now();
                (0..batch).try_for_each(|_| prepared.run_in_place())?;
                let elapsed = batch_start.elapsed();
                samples.push(elapsed.as_secs_f64() / batch as f64);
                runs += batch;
                batch *= if elapsed < BATCH { 2 } else { 1 };
            }
            samples.sort_by(f64::total_cmp);
            let [fastest, median, slowest] = [0, samples.len() / 2, samples.len() - 1].map(|index| samples[index]);
            Ok(Timing { compile: prepared.compile_time.as_secs_f64(), runs, fastest, median, slowest })
        })
    }

    pub fn json(&self) -> Value {
        json!({
            "compile_seconds": self.compile,
            "runs": self.runs,
            "fastest_seconds": self.fastest,
            "median_seconds": self.median,
            "slowest_seconds": self.slowest,
        })
    }
}

impl std::fmt::Display for Timing {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [compile, fastest, median, slowest] =
            [self.compile, self.fastest, self.median, self.slowest].map(with_unit);
        write!(f, "compiled in {compile}; {median} a run (median of {} runs, from {fastest} to {slowest})", self.runs)
    }
}

fn with_unit(seconds: f64) -> String {
    match seconds {
        1.0.. => format!("{seconds:.2} s"),
        1e-3.. => format!("{:.2} ms", seconds * 1e3),
        _ => format!("{:.2} µs", seconds * 1e6),
    }
}
