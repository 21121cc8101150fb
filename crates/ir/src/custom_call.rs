//! Calls of routines that the IR does not define.

use crate::{Dims, Literal};

/// A typed attribute of a custom call.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Attribute {
    /// A number or a boolean, as a literal of rank 0.
    Scalar(Literal),
    /// An array of numbers or booleans.
    Array(Literal),
    /// A string, which need not be UTF-8.
    String(Vec<u8>),
    /// Named attributes, sorted by name.
    Dictionary(Vec<(String, Attribute)>),
}

/// The attributes of a custom call. The computations that it names are the instruction's regions.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct CustomCall {
    /// The name of the routine.
    pub target: String,
    /// XLA's `CustomCallApiVersion`. It is 4 for the typed FFI, also where JAX hides that in `mhlo.backend_config`.
    pub api_version: u32,
    /// The typed attributes, sorted by name.
    pub attributes: Vec<(String, Attribute)>,
    /// The untyped configuration of the older calling conventions.
    pub opaque: Vec<u8>,
    /// Whether the call must run, and in program order, even if nothing uses its results.
    pub has_side_effect: bool,
    /// The minor-to-major order in which the routine wants each operand. Empty if all are row-major.
    pub operand_layouts: Vec<Dims>,
    /// The minor-to-major order in which the routine writes each result. Empty if all are row-major.
    pub result_layouts: Vec<Dims>,
    /// Pairs of an operand and a result that the routine expects in one buffer.
    pub aliases: Vec<(usize, usize)>,
}

impl CustomCall {
    /// The typed attribute with this name.
    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|(key, _)| key == name).map(|(_, value)| value)
    }
}
