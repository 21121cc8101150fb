//! Back ends that turn the kernel IR into machine code.
//!
//! [`Code::compile`] is the way in. Cranelift compiles any kernel for any CPU. On x86-64 with AVX2 or AVX-512 an
//! emitter of our own takes its place, for it has the full vector width and needs a fraction of the time.
//! [`disassemble`] shows what either makes of a kernel.

mod analysis;
mod code;
mod cranelift;
mod error;
mod mapping;
mod routines;
mod status;
#[cfg(test)]
mod tests;
#[cfg(target_arch = "x86_64")]
mod x86;

pub use code::{Code, Entry, disassemble};
pub use error::{Error, Result};
pub use status::Status;
