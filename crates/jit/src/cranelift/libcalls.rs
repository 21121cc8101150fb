//! The functions that Cranelift calls in place of instructions that an old CPU lacks.

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::{ExternalName, LibCall};
use cranelift_codegen::{FinalizedMachReloc, FinalizedRelocTarget};

use crate::{Error, Result};

macro_rules! address_of {
    ($function:ident($($argument:ident),*): $float:ty) => {{
        extern "C" fn call($($argument: $float),*) -> $float {
            libm::$function($($argument),*)
        }
        call as *const ()
    }};
}

/// Writes the address of a function into the code that calls it.
pub fn link(code: &mut [u8], relocation: &FinalizedMachReloc) -> Result<()> {
    let unknown = || Error::Backend(format!("unexpected relocation {relocation:?}"));
    let (Reloc::Abs8, FinalizedRelocTarget::ExternalName(ExternalName::LibCall(call))) =
        (relocation.kind, &relocation.target)
    else {
        return Err(unknown());
    };
    let address = match call {
        LibCall::FmaF32 => address_of!(fmaf(a, b, c): f32),
        LibCall::FmaF64 => address_of!(fma(a, b, c): f64),
        LibCall::FloorF32 => address_of!(floorf(a): f32),
        LibCall::FloorF64 => address_of!(floor(a): f64),
        LibCall::CeilF32 => address_of!(ceilf(a): f32),
        LibCall::CeilF64 => address_of!(ceil(a): f64),
        LibCall::TruncF32 => address_of!(truncf(a): f32),
        LibCall::TruncF64 => address_of!(trunc(a): f64),
        LibCall::NearestF32 => address_of!(roundevenf(a): f32),
        LibCall::NearestF64 => address_of!(roundeven(a): f64),
        _ => return Err(unknown()),
    };
    code[relocation.offset as usize..][..8].copy_from_slice(&(address as i64 + relocation.addend).to_ne_bytes());
    Ok(())
}
