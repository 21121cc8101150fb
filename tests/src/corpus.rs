//! Files of test programs.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use pjrt_cpu::{Array, Program};
use pjrt_cpu_ir::{Builder, Computation, Literal, Manual, Module, Op, Shape, Sharding};

use crate::backend::Backend;
use crate::checks::{self, Strictness};
use crate::compare::{Limits, expect_within, finite_or_zero, magnitude, typical_magnitude};
use crate::host::Mailboxes;
use crate::random::ordinary_array;
use crate::{Failure, Outcome, Tally, catch_panic, upstream};

/// The `.mlir` files of a folder in order, or the path itself if it is a file.
pub fn files(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = path.read_dir() else { return vec![path.to_owned()] };
    let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "mlir"));
    files.sort();
    files
}

/// Puts a place in front of a failure. An error of the backend keeps its kind.
pub fn in_context(failure: Failure, place: &str) -> Failure {
    match failure.downcast::<pjrt_cpu::Error>() {
        Ok(error) => error.context(place).into(),
        Err(other) => format!("{place}: {other}").into(),
    }
}

/// Runs the cases of a file of programs with `check.*` operations.
pub fn check_file(path: &Path, backend: &Backend, tally: &mut Tally) {
    let text = match std::fs::read_to_string(path) {
        Ok(text) => text,
        Err(error) => return tally.record(path.display(), Err(error.into())),
    };
    let is_recorded = path.parent().is_some_and(|folder| folder.ends_with("testdata"));
    let strictness = if is_recorded { Strictness::Recorded } else { Strictness::AsStated };
    for (index, case) in text.split("// -----").enumerate() {
        let is_parallel = case.contains("interpreter.run_parallel");
        // The rest test the printing and the probes of StableHLO's own interpreter.
        if !(case.contains("check.") || is_parallel)
            || ["interpreter.probe", "interpreter.print"].iter().any(|own| case.contains(own))
        {
            tally.skipped += 1;
            continue;
        }
        let outcome = match is_parallel {
            true => catch_panic(|| run_parallel(case, backend)),
            false => checks::run_text(case, backend, strictness),
        };
        let name = format!("{} #{index}", path.display());
        match outcome {
            Ok(0) => tally.record(name, Err("no check ran".into())),
            outcome => tally.record(name, outcome.map(drop)),
        }
    }
}

/// Runs a case whose `main` starts one function on a grid of replicas and partitions.
fn run_parallel(case: &str, backend: &Backend) -> Outcome<usize> {
    let (before, rest) = case.split_once("[[@").ok_or("it names no programs")?;
    let (grid, after) = rest.split_once("]]").ok_or("its list of programs has no end")?;
    let functions: Vec<&str> = grid.split('@').map(|own| own.trim_end_matches([',', ']', '[', ' '])).collect();
    let (function, replicas, devices) = (functions[0], grid.matches('[').count() + 1, functions.len());
    let text = format!("{before}0{after}");
    if ["infeed", "outfeed", "send", "recv"].iter().any(|name| case.contains(&format!("stablehlo.{name}"))) {
        return run_with_host(&text, &functions, backend);
    }
    let module = on_each_partition(checks::read(&text, function)?.entry, devices / replicas)?;
    let program = Program::from(module).with_devices(replicas, devices / replicas)?;
    run_main(&text, |operands, shapes| {
        let shards = operands.iter().map(|operand| operand.with_shape(stacked(operand.shape(), 1)));
        let results = backend.run_program(program.clone(), &shards.collect::<Result<Vec<_>, _>>()?)?;
        Ok(results
            .iter()
            .zip(shapes)
            .map(|(shard, shape)| shard.with_shape(shape.clone()))
            .collect::<Result<_, _>>()?)
    })
}

/// Runs the functions one after another, with a host that keeps what is sent until it is received.
fn run_with_host(text: &str, functions: &[&str], backend: &Backend) -> Outcome<usize> {
    let (host, mut fed) = (Arc::new(Mailboxes::default()), Vec::new());
    let queued = text.split_once("infeed=[").and_then(|(_, rest)| rest.split_once(']')).map_or("", |own| own.0);
    for name in queued.split('@').skip(1) {
        fed.extend(pjrt_cpu_eval::evaluate(&checks::read(text, name.trim_end_matches([',', ' ']))?.entry, &[])?);
    }
    fed.iter().for_each(|literal| host.post(None, literal.bytes()));
    let mut outfeeds = 0;
    let count = run_main(text, |mut operands, _| {
        let mut results = Vec::new();
        for function in functions {
            let module = checks::read(text, function)?;
            let own = operands.split_off(..module.parameters.len()).ok_or("arguments are missing")?;
            let arrays = own.iter().map(|own| Array::from_bytes(own.shape().clone(), own.bytes()));
            let arrays = arrays.collect::<Result<Vec<_>, _>>()?;
            for array in backend.compile(module.into())?.run_with_host(arrays, host.clone())? {
                results.push(Literal::from_bytes(array.shape().clone(), array.bytes().to_vec())?);
            }
            // The interpreter only prints an outfeed. Here it must be the function's argument.
            while let Some(bytes) = host.collect(None) {
                outfeeds += usize::from(own.first().is_some_and(|first| first.bytes() == bytes));
            }
        }
        Ok(results)
    })?;
    Ok(count + outfeeds)
}

/// Evaluates a `main` that starts processes and checks their results. Gives the number of checks.
fn run_main(text: &str, mut start: impl FnMut(&[Literal], &[Shape]) -> Outcome<Vec<Literal>>) -> Outcome<usize> {
    let (mut values, mut count) = (Vec::<Vec<Literal>>::new(), 0);
    for instruction in checks::read(text, "main")?.entry.instructions() {
        let operands: Vec<_> =
            instruction.operands.iter().map(|v| values[v.instruction()][v.result()].clone()).collect();
        values.push(match &instruction.op {
            Op::CustomCall(call) if call.target.starts_with("check.") => {
                count += 1;
                checks::verify(call, &operands, Strictness::AsStated).map(|()| Vec::new())?
            }
            Op::CustomCall(_) => start(&operands, &instruction.shapes)?,
            _ => pjrt_cpu_eval::evaluate_instruction(instruction, &operands.iter().collect::<Vec<_>>())?,
        });
    }
    Ok(count)
}

fn stacked(shape: &Shape, count: usize) -> Shape {
    Shape::new(shape.element, &[&[count], &shape.dims[..]].concat())
}

/// The global program in which each partition runs a function on its own slice of a new first axis.
fn on_each_partition(function: Computation, partitions: usize) -> Outcome<Module> {
    let by_slices = |shape: &Shape| Sharding::Tiled {
        tiles: [partitions].into_iter().chain(shape.dims.iter().map(|_| 1)).collect(),
        partitions: (0..partitions).collect(),
        terms: 1,
    };
    let manual = Manual {
        operands: function.parameter_shapes().map(by_slices).collect(),
        results: function.result_shapes().map(by_slices).collect(),
        ..Manual::default()
    };
    let (mut inner, mut outer) = (Builder::new(), Builder::new());
    let (mut arguments, mut operands) = (Vec::new(), Vec::new());
    for shape in function.parameter_shapes() {
        let slice = inner.parameter(stacked(shape, 1));
        arguments.push(inner.reshape(slice, &shape.dims));
        operands.push(outer.parameter(stacked(shape, partitions)));
    }
    let results = inner.inline(&function, &arguments).into_iter().zip(function.result_shapes());
    let slices: Vec<_> = results.map(|(value, shape)| inner.reshape(value, &stacked(shape, 1).dims)).collect();
    let shapes = function.result_shapes().map(|shape| stacked(shape, partitions)).collect();
    let op = Op::Manual(Box::new(manual.clone()));
    let results = outer.push_many(op, &operands, vec![inner.finish(&slices)?.into()], shapes);
    let mut module = Module::new("partitioned", outer.finish(&results)?);
    let ports = module.parameters.iter_mut().chain(&mut module.results);
    ports.zip(manual.operands.into_iter().chain(manual.results)).for_each(|(port, own)| port.sharding = Some(own));
    Ok(module)
}

/// Runs a program on seeded arguments, on our backend and on upstream's plugin.
pub fn compare_with_upstream(path: &Path, tally: &mut Tally) {
    let outcome = catch_panic(|| {
        let text = std::fs::read_to_string(path)?;
        // These need handlers that R registers.
        if text.contains("custom_call") {
            return pjrt_cpu_stablehlo::read_text(&text).map(|_| false).map_err(Into::into);
        }
        compare_text(&text)
    });
    match outcome {
        Ok(false) => tally.skipped += 1,
        outcome => tally.record(path.display(), outcome.map(drop)),
    }
}

/// Gives `false` if both sides refuse the program.
fn compare_text(text: &str) -> Outcome<bool> {
    /// In units of epsilon. It covers chains of operations, and the coarser of upstream's special functions.
    const ERROR: f64 = 256.0;
    // Upstream's plugin ignores the layout that a download asks for.
    let row_major = text.replace(r#"layout_mode = "{0,1}""#, r#"layout_mode = "default""#);
    let program = pjrt_loader::Program::Mlir(row_major.as_bytes());
    let module = match pjrt_cpu_stablehlo::read_text(text) {
        Ok(module) => module,
        Err(_) if upstream::upstream().compile(program).is_err() => return Ok(false),
        Err(error) => return Err(error.into()),
    };
    let mut rng = fastrand::Rng::with_seed(1);
    let arguments: Vec<_> =
        module.entry.parameter_shapes().map(|shape| ordinary_array(&mut rng, shape.clone())).collect();
    let theirs = upstream::run(upstream::upstream(), program, &arguments).map_err(|e| in_context(e, "upstream"))?;
    let ours = Backend::without_folding().run(&module, &arguments)?;
    if ours.len() != theirs.len() {
        return Err(format!("there are {} results, not {}", ours.len(), theirs.len()).into());
    }
    for (ours, theirs) in ours.iter().zip(&theirs).filter(|(ours, theirs)| ours != theirs) {
        // Upstream gives random bits as unsigned integers, whatever the program declares.
        let is_relabelled = ours.shape().element.is_signed() && text.contains("rng_bit_generator");
        let theirs = &if is_relabelled { theirs.with_shape(ours.shape().clone())? } else { theirs.clone() };
        let relative = Limits::of(theirs.shape().element).map_or(0.0, |limits| ERROR * limits.epsilon);
        let typical = typical_magnitude(theirs);
        expect_within(ours, theirs, |_, value| relative * (finite_or_zero(magnitude(value)) + typical))?;
    }
    Ok(true)
}
