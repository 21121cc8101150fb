//! Eigenvalues of a real symmetric tridiagonal matrix whose entries are at most about one, by bisection.
//!
//! It does more arithmetic than QR sweeps, but each value has a lane of its own, so nothing waits for a division.

use pjrt_cpu_kernels_base::{Context, Isa};

use super::sweeps::NEGLIGIBLE;

/// The values that are found side by side: enough to keep the divider busy.
const LANES: usize = 32;

/// Whether bisection beats sweeps for this many values.
pub(super) fn pays(isa: Isa, values: usize) -> bool {
    isa.or_narrower() >= Isa::Avx2 && values >= 24
}

/// Writes the largest eigenvalues in ascending order, each to a relative error far below `roundoff`.
pub(super) fn largest_eigenvalues(cx: Context<'_>, main: &[f64], beside: &[f64], roundoff: f64, values: &mut [f64]) {
    let square = |&entry: &f64| if entry.abs() <= NEGLIGIBLE { 0.0 } else { entry * entry };
    let rows: Vec<(f64, f64)> = main.iter().copied().zip([0.0].iter().chain(beside).map(square)).collect();
    let first = main.len() - values.len();
    cx.threads.for_each_chunk(values, LANES, |chunk, values| {
        let found = cx.isa.vectorize(
            #[inline(always)]
            || bisect(&rows, first + chunk * LANES, roundoff),
        );
        values.copy_from_slice(&found[..values.len()]);
    });
}

/// Finds the sign of each eigenvalue from number `first` on, and then the bits of its magnitude from the top.
/// Halving the bits, not the interval, finds a tiny value as accurately as a large one.
#[inline(always)]
fn bisect(rows: &[(f64, f64)], first: usize, roundoff: f64) -> [f64; LANES] {
    /// The magnitude that no bits stand for. Nine bits of exponent reach from there to 2²⁵⁶.
    const FLOOR: u64 = (1023 - 256) << 52;
    let negatives = count_below(rows, &[0.0; LANES])[0];
    let value =
        |lane: usize, bits: u64| f64::from_bits((FLOOR + bits) | u64::from(((first + lane) as u64) < negatives) << 63);
    let last_bit = (roundoff / f64::EPSILON / 16.0).max(1.0) as u64;
    let (mut known, mut trials, mut bit) = ([0; LANES], [0.0; LANES], 1 << 60);
    while bit >= last_bit {
        // A negative value lies at or above the bound just beyond the trial.
        for lane in 0..LANES {
            trials[lane] = value(lane, known[lane] + bit - u64::from(((first + lane) as u64) < negatives));
        }
        let counts = count_below(rows, &trials);
        for lane in 0..LANES {
            let number = (first + lane) as u64;
            known[lane] += if (counts[lane] > number) == (number < negatives) { bit } else { 0 };
        }
        bit /= 2;
    }
    std::array::from_fn(|lane| if known[lane] == 0 { 0.0 } else { value(lane, known[lane]) })
}

/// How many eigenvalues lie below each bound: as many as the shifted matrix has negative pivots.
#[inline(always)]
fn count_below(rows: &[(f64, f64)], bounds: &[f64; LANES]) -> [u64; LANES] {
    let (mut pivots, mut counts) = ([1.0f64; LANES], [0; LANES]);
    for &(diagonal, coupling) in rows {
        // A zero pivot makes the next one infinite, which counts rightly. Only 0 / 0 must be kept out.
        if coupling == 0.0 {
            pivots = [1.0; LANES];
        }
        for lane in 0..LANES {
            pivots[lane] = (diagonal - bounds[lane]) - coupling / pivots[lane];
            counts[lane] += pivots[lane].to_bits() >> 63;
        }
    }
    counts
}
