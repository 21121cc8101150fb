//! `bisect`: finds the first pass that changes a program's results.

use pjrt_cpu::ir::Literal;
use pjrt_cpu::{Backend, Options, Pass};
use serde_json::json;

use super::Report;
use super::compare::compare_results;
use crate::arguments::{Arguments, Job, Tolerance};
use crate::engine::{Engine, Source, built_in};
use crate::failure::{Result, Status};
use crate::inputs;

pub fn bisect(job: &Job, tolerance: Tolerance, arguments: &Arguments) -> Result<Report> {
    if job.target.plugin.is_some() {
        return Err(Status::Usage.because("only the built-in backend has passes to search"));
    }
    let source = Source::read(&job.program, job.fitting)?;
    search(&source, &inputs::arguments(job, &source)?, built_in(arguments)?.options(), tolerance)
}

/// Runs the program with no optional pass, and then with one more at a time. A later pass can hide what an earlier one
/// did, so halving the list could name the wrong one.
fn search(source: &Source, inputs: &[Literal], options: &Options, tolerance: Tolerance) -> Result<Report> {
    let is_in_use = |pass: &Pass| pass.is_optional() && !options.disabled_passes.contains(*pass);
    let passes: Vec<Pass> = Pass::ALL.iter().copied().filter(is_in_use).collect();
    let run_with_first = |count: usize| {
        let mut options = options.clone();
        options.disabled_passes = options.disabled_passes.iter().chain(passes[count..].iter().copied()).collect();
        options.verify_each_pass = true;
        Engine::BuiltIn(Backend::new(options)).prepare(source, inputs)?.run()
    };
    let plain = run_with_first(0)?;
    for (position, pass) in passes.iter().enumerate() {
        let (text, json) = match run_with_first(position + 1) {
            Ok(results) => match compare_results(&results, &plain, tolerance)? {
                Report { status: Status::Success, .. } => continue,
                report => (report.text, report.json),
            },
            Err(failure) => (format!("{}\n", failure.message), json!({ "error": failure.message })),
        };
        let text = format!("the first pass that changes the results is {}: {}\n{text}", pass.name(), pass.summary());
        return Ok(Report {
            text,
            json: json!({ "pass": pass.name(), "change": json }),
            status: Status::ResultsDiffer,
        });
    }
    Ok(Report::new(
        format!("none of the {} optional passes changes the results\n", passes.len()),
        json!({ "pass": null }),
    ))
}

#[cfg(test)]
mod tests {
    use pjrt_cpu::ir::{Builder, Computation, UnaryOp, Values};
    use pjrt_cpu::{ElementType, Shape};

    use super::*;

    /// A loop that is short enough to unroll, after a transpose that cancels.
    const PROGRAM: &str = "func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
        %t = stablehlo.transpose %x, dims = [1, 0] : (tensor<2x3xf32>) -> tensor<3x2xf32>
        %u = stablehlo.transpose %t, dims = [1, 0] : (tensor<3x2xf32>) -> tensor<2x3xf32>
        %zero = stablehlo.constant dense<0> : tensor<i32>
        %r:2 = stablehlo.while(%i = %zero, %y = %u) : tensor<i32>, tensor<2x3xf32>
          cond {
            %end = stablehlo.constant dense<3> : tensor<i32>
            %more = stablehlo.compare LT, %i, %end : (tensor<i32>, tensor<i32>) -> tensor<i1>
            stablehlo.return %more : tensor<i1>
          } do {
            %one = stablehlo.constant dense<1> : tensor<i32>
            %j = stablehlo.add %i, %one : tensor<i32>
            %z = stablehlo.add %y, %y : tensor<2x3xf32>
            stablehlo.return %j, %z : tensor<i32>, tensor<2x3xf32>
          }
        return %r#1 : tensor<2x3xf32>
    }";

    fn negated(computation: &Computation) -> Computation {
        let mut builder = Builder::new();
        let arguments: Values = computation.parameter_shapes().map(|shape| builder.parameter(shape.clone())).collect();
        let result = builder.inline(computation, &arguments)[0];
        let wrong = builder.unary(UnaryOp::Negate, result);
        builder.finish(&[wrong]).unwrap()
    }

    #[test]
    fn a_wrong_pass_is_named() {
        let source = Source::new(
            "program".into(),
            PROGRAM.into(),
            crate::arguments::Fitting { dynamic_size: None, replicas: 1, partitions: 1 },
        )
        .unwrap_or_else(|failure| panic!("{}", failure.message));
        let inputs = [Literal::from_fn(Shape::new(ElementType::F32, &[2, 3]), |at| (at as f64 + 1.0).into())];
        for wrong in [None, Some(Pass::UnrollLoops), Some(Pass::SimplifyViews)] {
            let mut options = Options::default();
            options.tamper = wrong.map(|pass| (pass, negated as _));
            let Ok(report) = search(&source, &inputs, &options, Tolerance { rtol: None, atol: None }) else {
                panic!("the search failed");
            };
            assert_eq!(report.json["pass"], json!(wrong.map(Pass::name)));
        }
    }
}
