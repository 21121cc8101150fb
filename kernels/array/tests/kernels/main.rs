//! Checks each kernel against a naive reference, on every instruction set and on one and several threads.

mod copy;
mod fft;
mod scan;
mod sort;

use std::sync::LazyLock;

use pjrt_cpu_kernels_base::{Context, Isa, Threads};

/// Pairs of contexts that differ only in their threads.
fn context_pairs() -> impl Iterator<Item = [Context<'static>; 2]> {
    static THREADS: LazyLock<Threads> = LazyLock::new(|| Threads::new(3));
    Isa::available().into_iter().map(|isa| [Threads::single(), &THREADS].map(|threads| Context { isa, threads }))
}

fn contexts() -> impl Iterator<Item = Context<'static>> {
    context_pairs().flatten()
}
