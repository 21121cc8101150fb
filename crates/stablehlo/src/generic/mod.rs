//! The generic form of an MLIR program: operations with names, attributes and regions, but no meaning yet.
//!
//! Attributes have the flat names of VHLO, so the fields of `#stablehlo.gather<...>` are attributes of the operation.

mod attribute;
mod dense;
mod mesh;
mod nested;
mod quantization;
mod types;

use pjrt_cpu_ir::{Error, Location, Result};
use smallvec::SmallVec;

pub use attribute::{Attr, Attributes, Entry, Ints};
pub use dense::Dense;
pub use quantization::Quantization;
pub use types::{OPEN, Type, fits, is_open, show};

/// The index of a value in [`Program::types`]. A value has a lower index than any that is defined after it.
pub type ValueId = usize;

/// The values that one operation or block defines.
pub type ValueIds = std::ops::Range<ValueId>;

/// An operation.
#[derive(Debug, Default)]
pub struct Operation<'a> {
    /// The dialect, which is `stablehlo` for VHLO.
    pub dialect: &'a str,
    /// The name, without dialect or version.
    pub name: &'a str,
    /// The values that it reads.
    pub operands: SmallVec<[ValueId; 3]>,
    /// The values that it defines.
    pub results: ValueIds,
    /// Its attributes and properties.
    pub attributes: Vec<Entry<'a>>,
    /// The one block of each region.
    pub regions: Vec<Block<'a>>,
    /// Where it came from.
    pub location: Location,
    /// Where it starts in [`Program::source`].
    pub offset: usize,
}

/// The contents of a region.
#[derive(Debug, Default)]
pub struct Block<'a> {
    /// Its arguments. Values with lower indices are defined outside it.
    pub arguments: ValueIds,
    /// Its operations, the last of which returns.
    pub operations: Vec<Operation<'a>>,
}

/// A parsed module.
#[derive(Debug, Default)]
pub struct Program<'a> {
    /// The module's name.
    pub name: Option<String>,
    /// The functions and meshes.
    pub symbols: Vec<Operation<'a>>,
    /// The type of each value.
    pub types: Vec<Type>,
    /// The text that it was parsed from.
    pub source: Option<&'a str>,
}

impl<'a> Operation<'a> {
    /// Its attributes, to be looked up by name.
    pub fn attributes(&self) -> Attributes<'_> {
        Attributes(&self.attributes)
    }

    /// The name that it defines, if it is a function, a mesh or a module.
    pub fn symbol(&self) -> Option<&str> {
        self.attributes().find("sym_name")?.text().ok()
    }

    /// Adds an attribute.
    pub fn set(&mut self, name: &'a str, value: impl Into<Attr<'a>>) {
        self.attributes.push((name, value.into()));
    }
}

impl<'a> Program<'a> {
    /// Adds values of these types.
    pub fn define(&mut self, types: impl IntoIterator<Item = Type>) -> ValueIds {
        let start = self.types.len();
        self.types.extend(types);
        start..self.types.len()
    }

    /// Takes the operations of a file: one module, or the contents of one.
    pub(crate) fn set_top_level(&mut self, mut operations: Vec<Operation<'a>>) -> Result<()> {
        while let [module] = &mut operations[..]
            && module.name == "module"
        {
            self.name = module.symbol().map(str::to_owned);
            let body = module.regions.pop().ok_or_else(|| Error::invalid("the module has no body"))?;
            operations = body.operations;
        }
        self.symbols = operations;
        Ok(())
    }

    pub(crate) fn public_functions(&self) -> impl Iterator<Item = &str> {
        let is_private = |op: &Operation| op.attributes().text("sym_visibility").is_ok_and(|text| text == "private");
        self.symbols.iter().filter(move |op| op.name == "func" && !is_private(op)).filter_map(Operation::symbol)
    }
}
