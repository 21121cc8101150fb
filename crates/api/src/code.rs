//! The stages after fusion: kernel IR, the plan and machine code.

use pjrt_cpu_ir::{Computation, Donation, Error, Result, verify};
use pjrt_cpu_jit::Code;
use pjrt_cpu_kernels::base::{Context, FloatMode};
use pjrt_cpu_runtime::{Options, Program, Routines};
use pjrt_cpu_schedule::{Kernels, plan};
use pjrt_cpu_target::Target;

/// Verifies and compiles a fused computation. `donations` has an entry for each parameter, or none at all. If it
/// `verifies`, so is the plan.
pub fn compile_fused(
    fused: &Computation,
    donations: &[Donation],
    options: &Options,
    verifies: bool,
) -> Result<Program> {
    let _mode = FloatMode::IEEE.enter();
    let options = Options { isa: options.isa.or_narrower(), ..options.clone() };
    let context = options.context();
    let target = context.target();
    options.time("verify", || verify(fused))?;
    let kernels = options.time("lower fusions", || Kernels::lower(fused, target, context.threads))?;
    let compile_comparator = |region: &Computation| comparator(region, context);
    let mut routines = Routines::new(context, options.devices, &compile_comparator);
    let planning = pjrt_cpu_schedule::Options {
        target,
        guard_pages: options.guard_pages,
        verifies,
        has_streams: options.has_streams,
        overlaps_exchanges: options.overlaps_exchanges,
    };
    let plan = options.time("plan memory", || plan(fused, donations, &kernels, &mut routines, planning))?;
    let code = options.time("emit machine code", || emit(&kernels.batch(), context))?;
    // SAFETY: the plan is that of a verified computation, and was made with these kernels and routines.
    unsafe { Program::new(plan, code, routines, options.clone()) }
}

/// The verified plan of a fused computation for any machine, as text. It has no code, and cannot run.
pub(crate) fn plan_text(fused: &Computation, target: Target, options: &Options) -> Result<String> {
    let (context, has_streams) = (options.context(), options.has_streams);
    let kernels = Kernels::lower(fused, target, context.threads)?;
    let compile_comparator = |region: &Computation| comparator(region, context);
    let planning = pjrt_cpu_schedule::Options {
        target,
        guard_pages: false,
        verifies: true,
        has_streams,
        overlaps_exchanges: options.overlaps_exchanges,
    };
    Ok(plan(fused, &[], &kernels, &mut Routines::new(context, options.devices, &compile_comparator), planning)?
        .main
        .to_string())
}

fn comparator(region: &Computation, context: Context<'_>) -> Result<Code> {
    emit(&[&pjrt_cpu_codegen::lower_comparator(region)?], context.serial())
}

fn emit(kernels: &[&pjrt_cpu_kernel_ir::Kernel], context: Context<'_>) -> Result<Code> {
    Code::compile(kernels, context).map_err(from_jit)
}

pub(crate) fn from_jit(error: pjrt_cpu_jit::Error) -> Error {
    match error {
        pjrt_cpu_jit::Error::Memory { .. } => Error::exhausted(error.to_string()),
        _ => Error::internal(error.to_string()),
    }
}
