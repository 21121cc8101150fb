//! Measures the fixed costs of PJRT plugins through the C API: running a tiny program, and compiling small ones.
//!
//! ```sh
//! cargo run --release -p pjrt-loader --example overhead -- FOLDER target/release/libpjrt_rust_cpu.so xla-cpu
//! ```
//!
//! The folder holds StableHLO programs as `.mlir` files. Only those that every plugin compiles are counted.

use std::error::Error;
use std::process::ExitCode;
use std::time::Instant;

use pjrt_loader::{Device, HostArray, Plugin, Program};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const USAGE: &str = "give a folder of .mlir programs, and then plugins by platform or path";
const TINY: &str = "func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = stablehlo.add %x, %x : tensor<4xf32>
  return %y : tensor<4xf32>
}";
const BATCHES: usize = 200;
const CALLS_IN_BATCH: u32 = 500;

fn quantile(sorted: &[f64], fraction: f64) -> f64 {
    sorted[(sorted.len() as f64 * fraction) as usize]
}

/// The median seconds to execute, await the event, and destroy the event and the result.
fn call_time(device: &Device) -> Result<f64> {
    let executable = device.compile(Program::Mlir(TINY.as_bytes()))?;
    let argument = device.upload(&HostArray::from_slice(&[4], &[1.0f32; 4])?)?;
    let mut times = Vec::new();
    for _ in 0..BATCHES {
        let start = Instant::now();
        (0..CALLS_IN_BATCH).try_for_each(|_| executable.execute(&[&argument]).map(drop))?;
        times.push((start.elapsed() / CALLS_IN_BATCH).as_secs_f64());
    }
    times.sort_by(f64::total_cmp);
    Ok(quantile(&times, 0.5))
}

/// The seconds that the first compile of a program takes, if it succeeds.
fn compile_time(device: &Device, program: &[u8]) -> Option<f64> {
    let start = Instant::now();
    device.compile(Program::Mlir(program)).ok().map(|_| start.elapsed().as_secs_f64())
}

fn programs_in(folder: &str) -> Result<Vec<Vec<u8>>> {
    let entries = std::fs::read_dir(folder).map_err(|error| format!("{folder}: {error}"))?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "mlir"));
    paths.sort();
    paths.iter().map(|path| Ok(std::fs::read(path)?)).collect()
}

fn measure() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (folder, plugins) = arguments.split_first().filter(|(_, plugins)| !plugins.is_empty()).ok_or(USAGE)?;
    let programs = programs_in(folder)?;
    let (mut calls, mut compiles) = (Vec::new(), Vec::<Vec<_>>::new());
    for plugin in plugins {
        let device = Plugin::load(plugin)?.create_client(&[])?.default_device()?;
        calls.push(call_time(&device)?);
        compiles.push(programs.iter().map(|program| compile_time(&device, program)).collect());
    }

    let common: Vec<usize> = (0..programs.len()).filter(|&n| compiles.iter().all(|times| times[n].is_some())).collect();
    if common.is_empty() {
        return Err(format!("{folder} has no program that every plugin compiles").into());
    }
    println!("{} of {} programs compile on every plugin", common.len(), programs.len());
    println!("{:>9} {:>18} {:>18} {:>8}  plugin", "call, µs", "median compile, ms", "9th decile, ms", "refused");
    for ((plugin, call), all) in plugins.iter().zip(calls).zip(compiles) {
        let mut times: Vec<f64> = common.iter().filter_map(|&n| all[n]).collect();
        times.sort_by(f64::total_cmp);
        let [median, decile] = [0.5, 0.9].map(|fraction| quantile(&times, fraction) * 1e3);
        let refused = all.iter().filter(|time| time.is_none()).count();
        println!("{:9.3} {median:18.3} {decile:18.3} {refused:8}  {plugin}", call * 1e6);
    }
    Ok(())
}

fn main() -> ExitCode {
    measure().inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
