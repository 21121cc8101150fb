//! What a backend's options ask to be done about each pass.

use std::cell::Cell;
use std::time::Duration;

use pjrt_cpu_ir::Computation;
use pjrt_cpu_passes::{Observer, Pass, PassManager, PassSet};

use crate::dump::Dump;
use crate::{Options, Result};

/// Times and dumps the passes of one program.
pub(crate) struct Watcher<'a> {
    options: &'a Options,
    dump: &'a Dump<'a>,
    /// How many computations the passes have made.
    count: Cell<usize>,
}

impl<'a> Watcher<'a> {
    pub(crate) fn new(options: &'a Options, dump: &'a Dump<'a>) -> Self {
        Self { options, dump, count: Cell::new(0) }
    }

    /// The manager, made to do what the options ask.
    pub(crate) fn watch<'w>(&'w self, mut passes: PassManager<'w>) -> PassManager<'w> {
        let options = self.options;
        let is_watched = options.profile.is_some() || options.dump_to.is_some() || options.tamper.is_some();
        (passes.verifies, passes.observer) = (options.verify_each_pass, is_watched.then_some(self as _));
        passes
    }
}

impl Observer for Watcher<'_> {
    fn timed(&self, pass: Pass, time: Duration) {
        if let Some(profile) = &self.options.profile {
            profile.record(pass.name(), time);
        }
    }

    fn made(&self, pass: Pass, rewrites: PassSet, computation: Computation) -> Result<Computation> {
        let (number, involved) = (self.count.replace(self.count.get() + 1), rewrites.with(pass));
        if involved.iter().any(|own| self.options.dumped_passes.contains(own)) {
            self.dump.write(&format!("{number:04}.after_{}", pass.name()), || {
                format!("// {involved:?}\n{}", computation.abbreviated())
            })?;
        }
        let tamper = self.options.tamper.filter(|&(culprit, _)| involved.contains(culprit));
        Ok(match tamper {
            Some((_, change)) => change(&computation),
            None => computation,
        })
    }
}
