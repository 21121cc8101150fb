//! The commands.

mod bisect;
mod compare;
mod inspect;
mod run;

use serde_json::Value;

use crate::arguments::{Arguments, Command, Job};
use crate::engine::{Engine, Prepared, Source};
use crate::failure::{Result, Status};
use crate::inputs;

/// What a command found, in both forms.
pub struct Report {
    pub text: String,
    pub json: Value,
    pub status: Status,
}

impl Report {
    fn new(text: String, json: Value) -> Report {
        Report { text, json, status: Status::Success }
    }
}

pub fn dispatch(arguments: &Arguments) -> Result<Report> {
    match &arguments.command {
        Command::Run { job, output } => run::run(job, output, arguments),
        Command::Bench { job, budget, profile } => run::bench(job, budget.seconds, *profile, arguments),
        Command::Compare { job, budget, with, tolerance } => {
            compare::compare(job, with, *tolerance, budget.seconds, arguments)
        }
        Command::Explain { program, fitting, stage } => inspect::explain(program, *fitting, *stage, arguments),
        Command::Bisect { job, tolerance } => bisect::bisect(job, *tolerance, arguments),
        Command::Devices { target } => inspect::devices(&Engine::open(target.plugin.as_deref(), arguments)?),
    }
}

fn prepare(job: &Job, source: &Source, arguments: &Arguments) -> Result<Prepared> {
    let inputs = inputs::arguments(job, source)?;
    Engine::open(job.target.plugin.as_deref(), arguments)?.prepare(source, &inputs)
}
