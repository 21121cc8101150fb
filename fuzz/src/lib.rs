//! What the fuzz targets share. A finding is a crash, a hang, an internal error or a wrong result.
#![forbid(unsafe_code)]

mod work;

use std::sync::LazyLock;

use pjrt_cpu::ir::{Literal, Module, Scalar};
use pjrt_cpu::{Array, Backend, Declared, ErrorKind, Executable, Options, Program, Result, Shape};
use pjrt_cpu_tests::random::{Extreme, generate_extreme};

use crate::work::{Work, with_short_loops};

/// A backend whose arrays end at guard pages. It folds no constants, so that every operation reaches a kernel.
pub fn backend() -> &'static Backend {
    static BACKEND: LazyLock<Backend> = LazyLock::new(|| {
        let mut options = Options::from_env().expect("the environment's settings are valid");
        (options.threads, options.guard_pages, options.verify_each_pass) = (1, true, true);
        options.disabled_passes = [pjrt_cpu::Pass::ConstantFolding].into_iter().collect();
        Backend::new(options)
    });
    &BACKEND
}

/// The value, unless the input was refused. An internal error is a finding.
pub fn accepted<T>(result: Result<T>) -> Option<T> {
    result.inspect_err(|error| assert!(error.kind() != ErrorKind::Internal, "{error}")).ok()
}

/// Reads a program, compiles it, and runs it for a few turns of each loop.
pub fn exercise(program: &Program) {
    let Some(signature) = accepted(program.signature()) else { return };
    let program = program.clone().with_argument_shapes(&signature.parameters.iter().map(fitting).collect::<Vec<_>>());
    let Some(module) = accepted(program.to_module()) else { return };
    let work = Work::of(&module.entry);
    if work.is_quick_to_compile() {
        let entry = with_short_loops(&module.entry).expect("a valid program stays valid");
        if let Some(executable) = accepted(backend().compile(Module { entry, ..module })) {
            run_within(&executable, work);
        }
    }
}

/// A shape with 3 for each dynamic size.
fn fitting(declared: &Declared) -> Shape {
    let mut shape = declared.shape.clone();
    declared.dynamic_axes.iter().for_each(|&axis| shape.dims[axis] = 3);
    shape
}

/// Runs an executable, if it has no loop and little to do.
pub fn run_if_small(executable: &Executable) {
    if executable.is_dynamic() {
        return exercise(executable.program());
    }
    let work = Work::of(&executable.program().to_module().expect("it has been read before").entry);
    if !work.has_loop && executable.device_count() <= 8 {
        run_within(executable, work);
    }
}

/// Turns any bytes into a valid program, which must compile and run.
pub fn exercise_generated(bytes: &[u8]) {
    let Some(Extreme { computation, is_exact }) = generate_extreme(bytes) else { return };
    if std::env::var_os("SHOW_PROGRAM").is_some() {
        eprintln!("{computation}");
    }
    let executable = match backend().compile(computation.clone()) {
        Err(error) if matches!(error.kind(), ErrorKind::ResourceExhausted | ErrorKind::Unimplemented) => return,
        compiled => compiled.unwrap_or_else(|error| panic!("{error}\n{computation}")),
    };
    if let Some(results) = run_within(&executable, Work::of(&computation)).filter(|_| is_exact) {
        let arguments: Vec<_> = computation.parameter_shapes().map(argument).collect();
        let expected = pjrt_cpu_eval::evaluate(&computation, &arguments).expect("exact operations have a value");
        for (index, (actual, expected)) in results.iter().zip(expected).enumerate() {
            let actual = Literal::from_bytes(actual.shape().clone(), actual.bytes().into()).expect("the sizes agree");
            assert!(actual == expected, "result {index} is {actual:?}, not {expected:?}\n{computation}");
        }
    }
}

/// Small numbers of both signs, which as indices fall inside an array and beyond either end.
fn argument(shape: &Shape) -> Literal {
    Literal::from_fn(shape.clone(), |position| Scalar::Int(((position * 7 + shape.count()) % 13) as i128 - 3))
}

fn run_within(executable: &Executable, work: Work) -> Option<Vec<Array>> {
    if !work.is_quick_to_run() {
        return None;
    }
    let ports = (0..executable.device_count()).flat_map(|_| executable.parameters());
    let arrays = ports.map(|port| Array::from_bytes(port.shape.clone(), argument(&port.shape).bytes()));
    accepted(executable.run(accepted(arrays.collect::<Result<Vec<_>>>())?))
}
