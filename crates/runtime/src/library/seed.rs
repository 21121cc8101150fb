//! The source of keys for random operations that carry no state of their own.

use std::sync::atomic::{AtomicU64, Ordering};

use pjrt_cpu_ir::{ElementType, Result, Shape, ensure};

use super::{Call, Routine, Site};

pub(super) const TARGET: &str = "pjrt_cpu_next_seed";

/// Gives a number that no earlier call in the process has given.
struct NextSeed;

pub(super) fn prepare(site: &Site<'_>) -> Result<Box<dyn Routine>> {
    ensure!(site.instruction.shapes[..] == [Shape::scalar(ElementType::U64)], "`{TARGET}` gives one u64[]");
    Ok(Box::new(NextSeed))
}

impl Routine for NextSeed {
    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        call.results[0].copy_from_slice(&NEXT.fetch_add(1, Ordering::Relaxed).to_le_bytes());
        Ok(())
    }
}
