//! `compare`.

use std::time::Duration;

use pjrt_cpu::ir::Literal;
use serde_json::{Value, json};

use super::Report;
use super::run::number;
use crate::arguments::{Arguments, Job, Tolerance};
use crate::difference::Difference;
use crate::engine::{Engine, Source};
use crate::failure::{Result, Status};
use crate::inputs;
use crate::timing::Timing;

pub fn compare(
    job: &Job,
    other: &str,
    tolerance: Tolerance,
    budget: Duration,
    arguments: &Arguments,
) -> Result<Report> {
    let source = Source::read(&job.program, job.fitting)?;
    let inputs = inputs::arguments(job, &source)?;
    let [first, second] =
        [Engine::open(job.target.plugin.as_deref(), arguments)?, Engine::open(Some(other), arguments)?];
    let [first, second] = [first.prepare(&source, &inputs)?, second.prepare(&source, &inputs)?];
    let mut report = compare_results(&first.run()?, &second.run()?, tolerance)?;

    let timings = [Timing::measure(&first, budget)?, Timing::measure(&second, budget)?];
    let names = [&first.engine_name, &second.engine_name];
    let speedup = timings[1].median / timings[0].median;
    report.text.extend(names.iter().zip(&timings).map(|(name, timing)| format!("{name}: {timing}\n")));
    report.text += &format!("{} runs {speedup:.2} times as fast as {}\n", names[0], names[1]);
    report.json["plugins"] =
        names.iter().zip(&timings).map(|(name, timing)| json!({ "plugin": name, "timing": timing.json() })).collect();
    report.json["speedup"] = number(speedup);
    Ok(report)
}

pub(super) fn compare_results(ours: &[Literal], theirs: &[Literal], tolerance: Tolerance) -> Result<Report> {
    let shapes = |arrays: &[Literal]| arrays.iter().map(|array| array.shape().clone()).collect::<Vec<_>>();
    if shapes(ours) != shapes(theirs) {
        let message = format!("the results have other shapes: {:?} and {:?}", shapes(ours), shapes(theirs));
        return Err(Status::ResultsDiffer.because(message));
    }
    let (mut text, mut entries, mut agree) = (String::new(), Vec::<Value>::new(), true);
    for (index, (ours, theirs)) in ours.iter().zip(theirs).enumerate() {
        let (Difference { mismatches, largest }, shape) = (Difference::between(ours, theirs, tolerance), ours.shape());
        let verdict = match mismatches {
            0 => "agrees".to_owned(),
            _ => format!("DIFFERS in {mismatches} of {} elements", shape.count()),
        };
        text += &format!("result {index}: {shape} {verdict}; the largest difference is {largest:.2e}\n");
        entries.push(json!({ "mismatches": mismatches, "largest_difference": number(largest) }));
        agree &= mismatches == 0;
    }
    let status = if agree { Status::Success } else { Status::ResultsDiffer };
    Ok(Report { text, json: json!({ "agree": agree, "results": entries }), status })
}
