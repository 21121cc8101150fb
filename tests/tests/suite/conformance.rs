//! Right answers: the project's own programs, random ones, and the public corpus where it is present.

use pjrt_cpu_tests::backend::Backend;
use pjrt_cpu_tests::{Tally, corpus, differential, environment, random, sharded};

#[test]
fn the_programs_of_this_project_pass_on_every_instruction_set() {
    let mut tally = Tally::default();
    let folding = Backend::by_instruction_set().iter().map(|backends| &backends[1]);
    for backend in folding.chain([Backend::without_folding()]) {
        for file in corpus::files(&environment::root().join("tests/programs")) {
            corpus::check_file(&file, backend, &mut tally);
        }
    }
    tally.assert_passed(10);
}

#[test]
fn compiled_random_programs_agree_with_the_evaluator() {
    let mut tally = Tally::default();
    // A logarithm near one, and equal products or long sums of products beside work on all pairs.
    let rare = [9427, 17710, 18161, 19165];
    (0..500).chain(rare).for_each(|seed| tally.record(format_args!("seed {seed}"), differential::check_seed(seed)));
    tally.assert_passed(500);
}

#[test]
fn random_programs_agree_with_the_evaluator_on_random_meshes() {
    let mut tally = Tally::default();
    (0..600).for_each(|seed| tally.record(format_args!("seed {seed}"), sharded::check_seed(seed)));
    tally.assert_passed(600);
}

#[test]
fn random_programs_agree_with_any_one_optional_pass_disabled() {
    let mut tally = Tally::default();
    (0..200).for_each(|seed| tally.record(format_args!("seed {seed}"), differential::check_without_each_pass(seed)));
    tally.assert_passed(200);
}

#[test]
fn the_evaluator_agrees_with_upstream_on_random_operations() {
    let compare = |seed| {
        differential::evaluator_against_upstream(&random::generate(seed))
            .unwrap_or_else(|why| panic!("seed {seed}: {why}"))
    };
    let operations: usize = (0..60).map(compare).sum();
    assert!(operations > 300, "only {operations} operations were compared");
}

/// Runs a folder of the corpus, which is not part of the repository.
fn run_corpus(folder: &str, least: usize, check: impl Fn(&std::path::Path, &mut Tally)) {
    let root = environment::corpus().expect("there is no corpus. See docs/testing.md");
    let mut tally = Tally::default();
    corpus::files(&root.join(folder)).iter().for_each(|file| check(file, &mut tally));
    tally.assert_passed(least);
}

fn check(file: &std::path::Path, tally: &mut Tally) {
    corpus::check_file(file, Backend::without_folding(), tally);
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "there is no corpus: set PJRT_TEST_CORPUS")]
fn stablehlo_testdata() {
    run_corpus("stablehlo/testdata", 1765, check);
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "there is no corpus: set PJRT_TEST_CORPUS")]
fn stablehlo_interpret() {
    run_corpus("stablehlo/interpret", 494, check);
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "there is no corpus: set PJRT_TEST_CORPUS")]
fn stablehlo_quantized() {
    run_corpus("stablehlo/quantized", 95, check);
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "there is no corpus: set PJRT_TEST_CORPUS")]
fn stablehlo_math() {
    run_corpus("stablehlo/math", 47, check);
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "there is no corpus: set PJRT_TEST_CORPUS")]
fn programs_from_r_agree_with_upstream() {
    run_corpus("r-programs", 690, corpus::compare_with_upstream);
}
