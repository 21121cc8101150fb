//! Readers of StableHLO text and bytecode, and a writer of StableHLO text.
//!
//! Both readers parse into one generic form of MLIR, and one table says what each operation means in the IR.
//!
//! ```
//! let module = pjrt_cpu_stablehlo::read_text(
//!     "func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
//!        %y = stablehlo.add %x, %x : tensor<4xf32>
//!        return %y : tensor<4xf32>
//!      }",
//! )?;
//! assert_eq!(module.entry.parameters().len(), 1);
//! # Ok::<(), pjrt_cpu_ir::Error>(())
//! ```
#![forbid(unsafe_code)]

mod bytecode;
mod generic;
pub mod limits;
mod lower;
mod text;
mod write;

use pjrt_cpu_ir::{Error, Module, Result, Shape};

use crate::generic::Program;
pub use crate::lower::{Declared, Signature};

/// What the HLO readers share with these. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::generic::{Attr, Block, Dense, Entry, Operation, Program, Type, ValueId};
    pub use crate::lower::{locate, module as lower, signature, tiles_of};
    pub use crate::text::{Scan, Scanner, hlo_shardings, parse_attribute, tile_assignment, transposed_iota};
}

/// How to read a program.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The function to run. The default is `main`, or else the only public function.
    pub entry: Option<String>,
    /// Dialects whose operations are kept, as custom calls with a side effect that are named after them.
    pub foreign_dialects: Vec<String>,
    /// Whether an accuracy or an algorithm that cannot be had gives way to the most accurate one, in place of an error.
    pub settles_for_best: bool,
    /// The shapes of the arguments, from which all sizes follow that the program leaves open.
    pub arguments: Option<Vec<Shape>>,
}

/// Reads bytecode or text, whichever it is given.
pub fn read(program: &[u8]) -> Result<Module> {
    read_with(program, &Options::default())
}

/// Like [`read`], with options.
pub fn read_with(program: &[u8], options: &Options) -> Result<Module> {
    lower::module(&parse(program)?, options)
}

/// Reads MLIR bytecode that holds VHLO, the versioned form of StableHLO.
pub fn read_bytecode(program: &[u8]) -> Result<Module> {
    read_bytecode_with(program, &Options::default())
}

/// Like [`read_bytecode`], with options.
pub fn read_bytecode_with(program: &[u8], options: &Options) -> Result<Module> {
    lower::module(&bytecode::parse(program)?, options)
}

/// Reads StableHLO or CHLO text, in pretty or generic syntax.
pub fn read_text(program: &str) -> Result<Module> {
    lower::module(&text::parse(program)?, &Options::default())
}

/// Writes a module as StableHLO text, which [`read_text`] and XLA read.
///
/// An instruction that StableHLO lacks becomes a call of a function that does the same. Each sharding of a manual
/// region gets a mesh of its own, which only [`read_text`] takes.
pub fn write(module: &Module) -> Result<String> {
    write::module(module)
}

/// What a program in bytecode or text takes and gives, even if its shapes are dynamic.
pub fn signature(program: &[u8], options: &Options) -> Result<Signature> {
    lower::signature(&parse(program)?, options)
}

/// The names of the public functions of a program in bytecode or text.
pub fn function_names(program: &[u8]) -> Result<Vec<String>> {
    Ok(parse(program)?.public_functions().map(str::to_owned).collect())
}

fn parse(program: &[u8]) -> Result<Program<'_>> {
    if program.starts_with(bytecode::MAGIC) {
        return bytecode::parse(program);
    }
    let neither = |error| Error::invalid(format!("the program is neither MLIR bytecode nor UTF-8 text: {error}"));
    text::parse(str::from_utf8(program).map_err(neither)?)
}
