//! `run` and `bench`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use pjrt_cpu::ir::{Literal, Scalar};
use pjrt_cpu::{Backend, ElementType, Profile, ProfileRow};
use serde_json::{Value, json};

use super::{Report, prepare};
use crate::arguments::{Arguments, Job};
use crate::engine::{Engine, Source, built_in};
use crate::failure::Result;
use crate::files::Destination;
use crate::inputs;
use crate::timing::Timing;

/// The most elements of a result that the text shows.
const SHOWN: usize = 12;

pub fn run(job: &Job, outputs: &[PathBuf], arguments: &Arguments) -> Result<Report> {
    let source = Source::read(&job.program, job.fitting)?;
    let count = source.signature.results.iter().filter(|own| own.shape.element != ElementType::Token).count();
    let destination = Destination::new(outputs, count * source.device_count())?;
    let mut results = prepare(job, &source, arguments)?.run()?;
    results.retain(|result| result.shape().element != ElementType::Token);
    if let Some(destination) = &destination {
        destination.write(&results)?;
    }
    let text = results.iter().enumerate().map(|(index, result)| format!("result {index}: {}\n", summary(result)));
    let entry = |result: &Literal| {
        let mut entry = json!({ "type": result.shape().element.name(), "dims": result.shape().dims[..] });
        if arguments.json && destination.is_none() {
            entry["values"] = result.values().map(to_json).collect();
        }
        entry
    };
    Ok(Report::new(text.collect(), json!({ "results": results.iter().map(entry).collect::<Value>() })))
}

pub fn bench(job: &Job, budget: Duration, has_profile: bool, arguments: &Arguments) -> Result<Report> {
    let source = Source::read(&job.program, job.fitting)?;
    let prepared = prepare(job, &source, arguments)?;
    let timing = Timing::measure(&prepared, budget)?;
    let name = &prepared.engine_name;
    let mut report = Report::new(format!("{name}: {timing}\n"), json!({ "plugin": name, "timing": timing.json() }));
    if has_profile {
        // Reading the clock slows short thunks, so these are runs of their own.
        let (profile, mut options) = (Arc::new(Profile::new()), built_in(arguments)?.options().clone());
        options.profile = Some(profile.clone());
        let prepared = Engine::BuiltIn(Backend::new(options)).prepare(&source, &inputs::arguments(job, &source)?)?;
        prepared.run_in_place()?;
        profile.clear();
        Timing::measure(&prepared, budget)?;
        let row = |row: ProfileRow| {
            let ProfileRow { name, location, kind, depth, calls, time, .. } = row;
            json!({ "name": name, "location": location, "kind": kind, "depth": depth, "calls": calls, "seconds": time.as_secs_f64() })
        };
        report.text += &format!("\n{}", profile.table());
        report.json["profile"] = profile.rows().into_iter().map(row).collect();
    }
    Ok(report)
}

fn summary(array: &Literal) -> String {
    let element = array.shape().element;
    let real = |x: f64| if element.real() == ElementType::F64 { format!("{x:?}") } else { format!("{:?}", x as f32) };
    let show = |value| match value {
        Scalar::Int(flag) if element == ElementType::Pred => (flag != 0).to_string(),
        Scalar::Int(number) => number.to_string(),
        Scalar::Float(number) => real(number),
        Scalar::Complex(re, im) => format!("({}, {})", real(re), real(im)),
    };
    let mut shown: Vec<_> = array.values().take(SHOWN).map(show).collect();
    if array.shape().count() > SHOWN {
        shown.push("...".into());
    }
    format!("{} = [{}]", array.shape(), shown.join(", "))
}

/// JSON has no NaN or infinity, so those become strings.
pub fn number(x: f64) -> Value {
    if x.is_finite() { json!(x) } else { json!(x.to_string()) }
}

fn to_json(value: Scalar) -> Value {
    match value {
        Scalar::Int(number) => json!(number),
        Scalar::Float(x) => number(x),
        Scalar::Complex(real, imaginary) => json!([number(real), number(imaginary)]),
    }
}
