//! The machinery of the conformance tests, which `docs/testing.md` describes.

#![deny(unsafe_code)]

pub mod backend;
pub mod checks;
pub mod compare;
pub mod compile_time;
pub mod corpus;
pub mod differential;
pub mod environment;
pub mod host;
pub mod memory;
pub mod oracle;
pub mod processes;
pub mod random;
pub mod replicas;
pub mod sharded;
pub mod shrink;
pub mod stages;
pub mod upstream;

use pjrt_cpu_ir::{Computation, Literal};

/// A program with the arguments to run it on.
#[derive(Clone)]
pub struct Case {
    /// The program.
    pub computation: Computation,
    /// One array for each of its parameters.
    pub arguments: Vec<Literal>,
}

/// Why a test failed, in words.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

/// The outcome of a step of a test.
pub type Outcome<T = ()> = Result<T, Failure>;

/// Runs `work`, and turns a panic into a failure.
pub fn catch_panic<T>(work: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(format!("panic: {}", message.unwrap_or("no message")).into())
    })
}

/// The outcomes of many cases.
#[derive(Debug, Default)]
pub struct Tally {
    /// The number of cases that passed.
    pub passed: usize,
    /// The number of cases that do not apply.
    pub skipped: usize,
    /// What went wrong in each of the others.
    pub failures: Vec<String>,
}

impl Tally {
    /// Counts one case.
    pub fn record(&mut self, name: impl std::fmt::Display, outcome: Outcome) {
        match outcome {
            Ok(()) => self.passed += 1,
            Err(failure) => self.failures.push(format!("{name}: {failure}")),
        }
    }

    /// Panics if a case failed, or if fewer than `least` passed.
    pub fn assert_passed(&self, least: usize) {
        assert!(self.failures.is_empty(), "{} failed:\n{}", self.failures.len(), self.failures.join("\n"));
        assert!(self.passed >= least, "only {} cases ran", self.passed);
    }
}
