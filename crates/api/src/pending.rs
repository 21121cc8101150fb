//! Refusals in the place of the HLO readers and the StableHLO writer, until those crates have them.

use pjrt_cpu_ir::{Error, Module, Result};

pub(crate) fn write(_: &Module) -> Result<String> {
    Err(Error::unimplemented("writing StableHLO"))
}

pub(crate) fn read_proto(_: &[u8]) -> Result<Module> {
    Err(Error::unimplemented("reading HLO"))
}

pub(crate) fn read_proto_with_config(bytes: &[u8]) -> Result<Module> {
    read_proto(bytes)
}

pub(crate) fn read_text(text: &str) -> Result<Module> {
    read_proto(text.as_bytes())
}
