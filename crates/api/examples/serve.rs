//! Serves a model that was exported from JAX: each line of numbers on standard input gets a line of results.
//!
//! The model's batch size is symbolic, so a line may hold any number of inputs.
//!
//! ```sh
//! python examples/export_model.py circle.mlirbc
//! printf '0 0.5\n1.2 1  0 0  -3 0.1\n' | cargo run --release -p pjrt-cpu --example serve circle.mlirbc
//! ```

use std::error::Error;
use std::process::ExitCode;

use pjrt_cpu::{Backend, Executable, Program};

fn answer(model: &Executable, request: &str) -> Result<String, Box<dyn Error>> {
    let features: Vec<f32> = request.split_whitespace().map(str::parse).collect::<Result<_, _>>()?;
    let results = model.run([&features])?;
    let numbers = results.iter().map(|result| result.as_slice::<f32>()).collect::<Result<Vec<_>, _>>()?;
    Ok(numbers.concat().iter().map(|number| format!("{number:.4}")).collect::<Vec<_>>().join(" "))
}

fn serve() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os().nth(1).ok_or("give the path of a model with one f32 parameter")?;
    let model = Backend::from_env()?.compile(Program::from_file(path)?)?;
    for request in std::io::stdin().lines() {
        println!("{}", answer(&model, &request?).unwrap_or_else(|error| format!("error: {error}")));
    }
    Ok(())
}

fn main() -> ExitCode {
    serve().inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
