//! Readers of HLO protos and HLO text.
//!
//! Text is parsed into the protos' messages. Those are translated into the generic form that the StableHLO readers
//! use, so that one table says what each operation means. Fusions become calls, and layouts count only where they
//! change a value: in bitcasts, in constants and at custom calls.
//!
//! ```
//! let module = pjrt_cpu_hlo::read_text(
//!     "HloModule double
//!      ENTRY main {
//!        x = f32[4] parameter(0)
//!        ROOT y = f32[4] add(x, x)
//!      }",
//! )?;
//! assert_eq!(module.entry.parameters().len(), 1);
//! # Ok::<(), pjrt_cpu_ir::Error>(())
//! ```
#![forbid(unsafe_code)]

mod proto;
mod text;
mod translate;

use hlo_proto::HloModuleProto;
use pjrt_cpu_ir::{Error, Module, Result};
use pjrt_cpu_stablehlo::{Options, Signature};

/// A module in one of HLO's forms.
#[derive(Clone, Copy, Debug)]
pub enum Source<'a> {
    /// As [`read_proto`] takes it.
    Proto(&'a [u8]),
    /// As [`read_proto_with_config`] takes it.
    ProtoWithConfig(&'a [u8]),
    /// As [`read_text`] takes it.
    Text(&'a str),
}

/// Reads an `HloModuleProto`, by itself or inside the `HloProto` that XLA dumps.
pub fn read_proto(bytes: &[u8]) -> Result<Module> {
    read_with(Source::Proto(bytes), &Options::default())
}

/// Reads the module of an `HloModuleProtoWithConfig`.
pub fn read_proto_with_config(bytes: &[u8]) -> Result<Module> {
    read_with(Source::ProtoWithConfig(bytes), &Options::default())
}

/// Reads HLO text, as XLA prints it before or after optimization.
pub fn read_text(text: &str) -> Result<Module> {
    read_with(Source::Text(text), &Options::default())
}

/// Reads any form, with options. The entry is always the module's own.
pub fn read_with(source: Source, options: &Options) -> Result<Module> {
    let (module, text) = parse(source)?;
    translate::module(&module, text, options)
}

/// What a module takes and gives, even if its shapes are dynamic.
pub fn signature(source: Source) -> Result<Signature> {
    let (module, text) = parse(source)?;
    translate::signature(&module, text)
}

fn parse(source: Source<'_>) -> Result<(HloModuleProto, Option<&str>)> {
    let no_module = || Error::invalid("malformed HloModuleProtoWithConfig: it holds no module");
    let (mut module, text) = match source {
        Source::Proto(bytes) => (proto::decode(proto::wrapped_module(bytes).unwrap_or(bytes))?, None),
        Source::ProtoWithConfig(bytes) => (proto::decode(proto::wrapped_module(bytes).ok_or_else(no_module)?)?, None),
        Source::Text(text) => (text::parse(text)?, Some(text)),
    };
    translate::normalize(&mut module);
    Ok((module, text))
}

/// The most instructions in a module.
const MAX_INSTRUCTIONS: usize = 1 << 22;
