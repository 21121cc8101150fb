//! `explain` and `devices`.

use std::path::Path;

use pjrt_cpu::{Port, Stage};
use serde_json::{Value, json};

use super::Report;
use crate::arguments::{Arguments, Fitting};
use crate::engine::{Engine, Source, built_in};
use crate::failure::{Blame, Result, Status};
use crate::inputs::assumed_shape;
use crate::progress::with_progress;

pub fn explain(path: &Path, fitting: Fitting, stage: Option<Stage>, arguments: &Arguments) -> Result<Report> {
    let (source, backend) = (Source::read(path, fitting)?, built_in(arguments)?);
    let shapes: Vec<_> = source.signature.parameters.iter().map(|own| assumed_shape(own, fitting)).collect();
    let program = source.program.clone().with_argument_shapes(&shapes);
    let executable = with_progress(&format!("compiling {}", source.name), || backend.compile(program))
        .blame(Status::BadProgram, &source.name)?;
    let show = |stage| executable.explain_stage(stage).blame(Status::BadProgram, &source.name);
    if let Some(text) = stage.map(show).transpose()? {
        return Ok(Report::new(text.clone(), json!({ "name": executable.name(), "text": text })));
    }
    let (plan, routes) = (show(Stage::Plan)?, show(Stage::Routes)?);
    let shapes = |ports: &[Port]| ports.iter().map(|port| port.shape.to_string()).collect::<Vec<_>>();
    let (parameters, results, memory) =
        (shapes(executable.parameters()), shapes(executable.results()), executable.memory_stats());
    let sizes = [
        ("arguments", memory.argument_bytes),
        ("results", memory.result_bytes),
        ("reused", memory.alias_bytes),
        ("temporary", memory.temporary_bytes),
        ("constants", memory.constant_bytes),
        ("code", memory.code_bytes),
    ];
    let (name, bytes) = (executable.name(), sizes.map(|(name, size)| format!("{name} {size}")).join(", "));
    let text =
        format!("{name}({}) -> ({})\nbytes: {bytes}\n{routes}\n{plan}", parameters.join(", "), results.join(", "));
    let bytes: Value = sizes.into_iter().collect();
    Ok(Report::new(
        text,
        json!({ "name": name, "parameters": parameters, "results": results, "bytes": bytes, "routes": routes, "plan": plan }),
    ))
}

pub fn devices(engine: &Engine) -> Result<Report> {
    let (platform, version, devices) = match engine {
        Engine::BuiltIn(backend) => {
            let (isa, threads) = (backend.options().isa, backend.options().threads);
            let version = format!("{} {}, {isa}, threads: {threads}", engine.name(), env!("CARGO_PKG_VERSION"));
            ("cpu".to_owned(), version, vec![(0, "cpu".to_owned())])
        }
        Engine::Plugin { name, client } => {
            let ask = || -> pjrt_loader::Result<_> {
                let devices: pjrt_loader::Result<Vec<_>> =
                    client.devices()?.iter().map(|device| Ok((device.id()?, device.kind()?))).collect();
                Ok((client.platform_name()?, client.platform_version()?, devices?))
            };
            ask().blame(Status::NoPlugin, name)?
        }
    };
    let mut text = format!("platform {platform} ({version})\n");
    text.extend(devices.iter().map(|(id, kind)| format!("  device {id}: {kind}\n")));
    let devices: Value = devices.iter().map(|(id, kind)| json!({ "id": id, "kind": kind })).collect();
    Ok(Report::new(text, json!({ "platform": platform, "version": version, "devices": devices })))
}
