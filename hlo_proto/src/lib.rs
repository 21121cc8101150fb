//! The protocol buffer messages in which XLA's clients exchange programs, compile options, shardings and profiles.
//!
//! Messages and fields keep XLA's names, and nested ones are at the top level. Only the fields that matter to a CPU
//! backend are declared: decoding skips the others, so encoding again drops them.

#![forbid(unsafe_code)]

mod attributes;
mod instruction;
mod module;
mod options;
mod shape;
mod sharding;
mod xspace;

pub use attributes::*;
pub use instruction::*;
pub use module::*;
pub use options::*;
pub use shape::*;
pub use sharding::*;
pub use xspace::*;
