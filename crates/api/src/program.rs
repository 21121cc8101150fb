//! Programs that are yet to be compiled.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use pjrt_cpu_ir::{Computation, Headroom, Module, ensure};
use pjrt_cpu_partition::Grid;
use pjrt_cpu_stablehlo::{Options, Signature};

use crate::devices::Choices;
use crate::guard::with_room;
use crate::{Error, ErrorKind, Partitioner, Result, Shape};

/// The most devices that a program may be spread over.
pub const MAX_DEVICES: usize = 4096;

const BYTECODE_MAGIC: &[u8] = b"ML\xefR";
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// How a program is written down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// StableHLO as MLIR bytecode, as in `jax.export`'s `mlir_module_serialized`.
    StableHloBytecode,
    /// StableHLO as MLIR text, pretty or generic.
    StableHloText,
    /// A serialized `HloModuleProto`.
    HloProto,
    /// A serialized `HloModuleProtoWithConfig`.
    HloProtoWithConfig,
    /// HLO as text.
    HloText,
}

impl Format {
    /// The format that these bytes seem to have.
    pub fn detect(bytes: &[u8]) -> Self {
        if bytes.starts_with(BYTECODE_MAGIC) {
            return Self::StableHloBytecode;
        }
        // A module starts with the tag of one of its first fields, and has small numbers, which text does not.
        if matches!(bytes.first(), Some(0x0a | 0x12 | 0x1a))
            && bytes.iter().take(4096).any(|byte| *byte < b' ' && !byte.is_ascii_whitespace())
        {
            return Self::HloProto;
        }
        let lines = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes).split(|byte| b"\r\n".contains(byte));
        let is_hlo = |line: &[u8]| line.starts_with(b"HloModule") || line.starts_with(b"ENTRY");
        if lines.map(<[u8]>::trim_ascii_start).any(is_hlo) { Self::HloText } else { Self::StableHloText }
    }
}

#[derive(Clone)]
enum Source {
    Written(Format, Arc<Vec<u8>>),
    Built(Arc<Module>),
}

/// A program, and the number of devices that it is meant for. Clones share its bytes.
///
/// [`From`] makes one from what a [`Builder`](crate::Builder) has built.
#[derive(Clone)]
pub struct Program {
    source: Source,
    replicas: usize,
    partitions: usize,
    metadata: Vec<u8>,
    /// Whether it comes from a serialized executable. That must load even if it asks for a precision that is refused.
    pub(crate) was_compiled: bool,
    pub(crate) choices: Choices,
    pub(crate) argument_shapes: Option<Vec<Shape>>,
    pub(crate) has_layouts: bool,
}

impl Program {
    /// A program in a known format.
    pub fn new(format: Format, bytes: impl Into<Vec<u8>>) -> Self {
        Self::from_source(Source::Written(format, Arc::new(bytes.into())))
    }

    /// A program in the format that [`Format::detect`] finds.
    pub fn detect(bytes: impl Into<Vec<u8>>) -> Self {
        let bytes = bytes.into();
        Self::new(Format::detect(&bytes), bytes)
    }

    /// The program in a file, in the format that [`Format::detect`] finds.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        std::fs::read(path).map(Self::detect).map_err(|error| {
            let is_missing = error.kind() == std::io::ErrorKind::NotFound;
            let kind = if is_missing { ErrorKind::NotFound } else { ErrorKind::InvalidArgument };
            Error::new(kind, format!("cannot read {}: {error}", path.display()))
        })
    }

    fn from_source(source: Source) -> Self {
        Self {
            source,
            replicas: 1,
            partitions: 1,
            metadata: Vec::new(),
            was_compiled: false,
            choices: Choices::default(),
            argument_shapes: None,
            has_layouts: false,
        }
    }

    /// Spreads the program over `replicas * partitions` devices. A run then takes the arguments of device 0, of
    /// device 1 and so on, with the partition changing fastest, and gives the results likewise.
    pub fn with_devices(self, replicas: usize, partitions: usize) -> Result<Self> {
        ensure!(
            (1..=MAX_DEVICES).contains(&replicas.saturating_mul(partitions)),
            "{replicas} replicas of {partitions} partitions are not between 1 and {MAX_DEVICES} devices"
        );
        Ok(Self { replicas, partitions, ..self })
    }

    /// Fixes the sizes that the program leaves open, by the shapes of its whole arguments.
    #[must_use]
    pub fn with_argument_shapes(self, shapes: &[Shape]) -> Self {
        Self { argument_shapes: Some(shapes.to_vec()), ..self }
    }

    /// Has the arguments and results lie in memory as the program asks. An [`Array`](crate::Array) does not know that.
    #[doc(hidden)]
    #[must_use]
    pub fn with_layouts(self) -> Self {
        Self { has_layouts: true, ..self }
    }

    /// Attaches bytes of the caller's own, which a serialized executable keeps.
    #[doc(hidden)]
    #[must_use]
    pub fn with_metadata(self, metadata: impl Into<Vec<u8>>) -> Self {
        Self { metadata: metadata.into(), ..self }
    }

    /// Lets the backend choose the shardings of those parameters that have none. One entry stands for all.
    #[doc(hidden)]
    #[must_use]
    pub fn with_open_parameters(mut self, are_open: Vec<bool>) -> Self {
        self.choices.open_parameters = are_open;
        self
    }

    /// Says whom to ask about the calls that only the client can partition.
    #[doc(hidden)]
    #[must_use]
    pub fn with_partitioner(mut self, partitioner: Partitioner) -> Self {
        self.choices.partitioner = Some(partitioner);
        self
    }

    pub(crate) fn grid(&self) -> Grid {
        Grid { replicas: self.replicas, partitions: self.partitions }
    }

    /// The number of replicas.
    pub fn replicas(&self) -> usize {
        self.replicas
    }

    /// The number of partitions.
    pub fn partitions(&self) -> usize {
        self.partitions
    }

    /// The bytes given to [`Program::with_metadata`].
    #[doc(hidden)]
    pub fn metadata(&self) -> &[u8] {
        &self.metadata
    }

    /// Reads and checks the program.
    pub fn to_module(&self) -> Result<Module> {
        with_room(|| match &self.source {
            Source::Written(format, bytes) => {
                let (settles_for_best, arguments) = (self.was_compiled, self.argument_shapes.clone());
                read(*format, bytes, &Options { settles_for_best, arguments, ..Options::default() })
            }
            Source::Built(module) => {
                let ports = (module.parameters.len(), module.results.len());
                let values = (module.entry.parameters().len(), module.entry.results().len());
                ensure!(ports == values, "the module must have one port for each parameter and each result");
                Ok(Module::clone(module))
            }
        })
    }

    /// What the program declares that it takes and gives. Unlike [`Program::to_module`], it allows dynamic shapes.
    pub fn signature(&self) -> Result<Signature> {
        let (format, bytes) = self.written()?;
        with_room(|| match hlo_source(format, &bytes)? {
            Some(source) => pjrt_cpu_hlo::signature(source),
            None => pjrt_cpu_stablehlo::signature(&bytes, &Options::default()),
        })
    }

    /// The program as it was given, or as StableHLO text if it was built.
    pub(crate) fn written(&self) -> Result<(Format, Cow<'_, [u8]>)> {
        match &self.source {
            Source::Written(format, bytes) => Ok((*format, bytes.as_slice().into())),
            Source::Built(module) => {
                Ok((Format::StableHloText, with_room(|| pjrt_cpu_stablehlo::write(module))?.into_bytes().into()))
            }
        }
    }
}

fn read(format: Format, bytes: &[u8], options: &Options) -> Result<Module> {
    match hlo_source(format, bytes)? {
        Some(source) => pjrt_cpu_hlo::read_with(source, options),
        None if format == Format::StableHloBytecode => pjrt_cpu_stablehlo::read_bytecode_with(bytes, options),
        None => pjrt_cpu_stablehlo::read_with(text(bytes)?.as_bytes(), options),
    }
}

fn text(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|error| Error::invalid(format!("the program is not text: {error}")))
}

/// Checks that a program can be read, and gives `None` if it is StableHLO.
fn hlo_source(format: Format, bytes: &[u8]) -> Result<Option<pjrt_cpu_hlo::Source<'_>>> {
    ensure!(!bytes.trim_ascii().is_empty(), "the program is empty");
    // Constants are copied as they are decoded.
    Headroom::require(2 * bytes.len())?;
    Ok(match format {
        Format::StableHloBytecode | Format::StableHloText => None,
        Format::HloProto => Some(pjrt_cpu_hlo::Source::Proto(bytes)),
        Format::HloProtoWithConfig => Some(pjrt_cpu_hlo::Source::ProtoWithConfig(bytes)),
        Format::HloText => Some(pjrt_cpu_hlo::Source::Text(text(bytes)?)),
    })
}

impl std::fmt::Debug for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.source {
            Source::Written(format, bytes) => write!(f, "Program({} bytes of {format:?})", bytes.len()),
            Source::Built(module) => write!(f, "Program({})", module.name),
        }
    }
}

impl From<Module> for Program {
    fn from(module: Module) -> Self {
        Self::from_source(Source::Built(Arc::new(module)))
    }
}

impl From<Computation> for Program {
    fn from(computation: Computation) -> Self {
        Module::new("main", computation).into()
    }
}
