//! The back end for every CPU: scalars, and 128-bit vectors in lane loops.
//!
//! Cranelift's optimizer is off. It would put each chain of operations in one piece, and so undo the interleaving of
//! independent lanes. The kernel's invariants are hoisted already, and [`crate::analysis`] does the rest.

mod calls;
mod control;
mod expansions;
mod frame;
mod indices;
mod integers;
mod invariants;
mod lane_loops;
mod libcalls;
mod loads;
mod scalar;
mod shuffle;
mod stores;
mod translator;
mod variables;
mod vector;

use std::sync::OnceLock;

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::isa::{self, CallConv, OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{CompiledCode, Context, ir};
use pjrt_cpu_kernel_ir::Kernel;

use crate::analysis::{Facts, Machine, prepare};
use crate::code::Function;
use crate::{Error, Result};

const VECTOR_BYTES: usize = 16;
const MACHINE: Machine = Machine {
    vector_bytes: VECTOR_BYTES,
    registers: if cfg!(target_arch = "x86_64") { 15 } else { 30 },
    long_chain: 16,
    most_instructions: 3200,
};
/// That of [`crate::Entry`], where it may not be the system's own.
const ENTRY_CONVENTION: Option<CallConv> = if cfg!(target_arch = "x86_64") { Some(CallConv::SystemV) } else { None };

/// Compiles a kernel for this CPU.
pub fn compile(kernel: &Kernel) -> Result<Function> {
    assemble(translate(kernel, this_cpu()?)?, this_cpu()?)
}

/// Cranelift's own listing of the code that [`compile`] gives.
pub fn listing(kernel: &Kernel) -> Result<String> {
    Ok(run_cranelift(translate(kernel, this_cpu()?)?, this_cpu()?, true)?.vcode.unwrap_or_default())
}

/// Compiles a kernel for the oldest CPU of this architecture.
#[cfg(test)]
pub fn compile_for_baseline(kernel: &Kernel) -> Result<Function> {
    let target = target(cranelift_native::builder_with_options(false).unwrap()).unwrap();
    assemble(translate(kernel, &*target)?, &*target)
}

fn this_cpu() -> Result<&'static dyn TargetIsa> {
    static TARGET: OnceLock<std::result::Result<OwnedTargetIsa, String>> = OnceLock::new();
    let target = TARGET.get_or_init(|| target(cranelift_native::builder()?));
    target.as_deref().map_err(|reason| Error::Backend(reason.clone()))
}

fn target(cpu: isa::Builder) -> std::result::Result<OwnedTargetIsa, String> {
    let mut flags = settings::builder();
    for (name, value) in [
        ("opt_level", "none"),
        ("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }),
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
        ("unwind_info", "false"),
    ] {
        flags.set(name, value).map_err(|error| error.to_string())?;
    }
    cpu.finish(settings::Flags::new(flags)).map_err(|error| error.to_string())
}

fn translate(kernel: &Kernel, target: &dyn TargetIsa) -> Result<ir::Function> {
    translator::translate(&Facts::of(&prepare(kernel, expansions::expand)), target, calls::relay(target)?)
}

fn run_cranelift(function: ir::Function, target: &dyn TargetIsa, with_listing: bool) -> Result<CompiledCode> {
    let mut context = Context::for_function(function);
    context.set_disasm(with_listing);
    context
        .compile(target, &mut ControlPlane::default())
        .map_err(|error| Error::Backend(format!("{:?}", error.inner)))?;
    Ok(context.take_compiled_code().expect("it has just been compiled"))
}

fn assemble(function: ir::Function, target: &dyn TargetIsa) -> Result<Function> {
    let code = run_cranelift(function, target, false)?;
    Error::check_frame(code.buffer.frame_layout().map_or(0, |frame| frame.frame_to_fp_offset as usize))?;
    let mut bytes = code.code_buffer().to_vec();
    code.buffer.relocs().iter().try_for_each(|relocation| libcalls::link(&mut bytes, relocation))?;
    Ok(Function { bytes, entry: 0 })
}
