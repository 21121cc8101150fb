//! Generated programs agree with the reference evaluator.

use pjrt_cpu_kernels::base::{Target, Threads};
use pjrt_cpu_runtime::Options;

use crate::generate::program;
use crate::harness::check;

/// `PJRT_RUST_CPU_TEST_SEEDS` asks for a longer run.
fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("PJRT_RUST_CPU_TEST_SEEDS").map_or(300, |count| count.parse().unwrap())
}

#[test]
fn generated_programs_are_right_in_an_arena() {
    for (computation, donations) in seeds().map(program) {
        check(&computation, &donations, &Options::default());
    }
}

#[test]
fn generated_programs_stay_between_guard_pages() {
    for (computation, donations) in seeds().step_by(4).map(program) {
        check(&computation, &donations, &Options { guard_pages: true, ..Options::default() });
    }
}

#[test]
fn generated_programs_are_right_in_streams() {
    let threads = Threads::for_target(Target::host().with_threads(3).with_handover_cycles(0));
    let options = Options { threads: threads.into(), ..Options::default() };
    let plans =
        seeds().map(program).map(|(computation, donations)| check(&computation, &donations, &options).explain());
    assert!(plans.filter(|plan| plan.contains("concurrent")).count() as u64 > seeds().end / 4);
}
