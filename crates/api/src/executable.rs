//! Compiled programs, and what can be learned about them.

use std::fmt;

use pjrt_cpu_ir::{Dims, Module, Sharding};
use sha2::{Digest, Sha256};

use crate::dynamic::Specializations;
use crate::guard::with_room;
use crate::{Backend, Cost, Error, MemoryStats, Outlook, Pass, Program, Result, Shape};

/// One parameter or result, as each device sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Port {
    /// The shape of one device's part.
    pub shape: Shape,
    /// How the whole array is spread over the partitions.
    pub sharding: Sharding,
    /// The kind of memory that the program asks for, such as `pinned_host`.
    pub memory_kind: Option<String>,
    /// Whether a run may reuse this parameter's memory.
    pub is_donated: bool,
    /// The axes whose sizes are known only at the call. The shape has their bounds there, or else 0.
    pub dynamic_axes: Vec<usize>,
    /// The minor-to-major order of its memory, unless that is row-major, as it is without [`Program::with_layouts`].
    #[doc(hidden)]
    pub layout: Option<Dims>,
    /// As for [`pjrt_cpu_ir::Port`].
    pub(crate) size_of_axis: Option<usize>,
}

impl Port {
    pub(crate) fn new(shape: Shape, sharding: Sharding) -> Self {
        Self {
            shape,
            sharding,
            memory_kind: None,
            is_donated: false,
            dynamic_axes: Vec::new(),
            layout: None,
            size_of_axis: None,
        }
    }
}

pub(crate) enum Body {
    Static(Box<pjrt_cpu_runtime::Program>),
    Dynamic(Specializations),
}

/// A compiled program. Any number of threads may run it at once.
pub struct Executable {
    pub(crate) backend: Backend,
    pub(crate) program: Program,
    pub(crate) name: String,
    pub(crate) parameters: Vec<Port>,
    pub(crate) results: Vec<Port>,
    pub(crate) body: Body,
    /// The numbers of all its devices.
    pub(crate) devices: Vec<u32>,
    pub(crate) signature: u64,
}

impl Executable {
    /// The code, which a dynamic executable has only in its specializations.
    #[inline]
    pub(crate) fn code(&self) -> Result<&pjrt_cpu_runtime::Program> {
        match &self.body {
            Body::Static(code) => Ok(code),
            Body::Dynamic(_) => Err(Error::invalid(format!("{} has dynamic shapes: specialize it first", self.name))),
        }
    }

    /// The program's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The program that was compiled.
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// The number of replicas times the number of partitions.
    pub fn device_count(&self) -> usize {
        self.program.replicas() * self.program.partitions()
    }

    /// The parameters of one device.
    pub fn parameters(&self) -> &[Port] {
        &self.parameters
    }

    /// The results of one device.
    pub fn results(&self) -> &[Port] {
        &self.results
    }

    /// The memory that one run needs, for all devices together. A dynamic executable has none of its own.
    pub fn memory_stats(&self) -> MemoryStats {
        let Ok(code) = self.code() else { return MemoryStats::default() };
        let mut stats = code.memory_stats();
        for bytes in
            [&mut stats.argument_bytes, &mut stats.result_bytes, &mut stats.alias_bytes, &mut stats.temporary_bytes]
        {
            *bytes = bytes.saturating_mul(code.devices());
        }
        stats
    }

    /// A number on which processes agree if they run the same program on several devices.
    #[doc(hidden)]
    pub fn signature(&self) -> u64 {
        self.signature
    }

    /// What its runs will be like.
    #[doc(hidden)]
    pub fn outlook(&self) -> Outlook {
        self.code().map(|code| code.outlook()).unwrap_or_default()
    }

    /// The same program with code that each device runs for itself, unless it has such code already.
    #[doc(hidden)]
    pub fn unmerged(&self) -> Result<Option<Self>> {
        let is_merged = self.code()?.devices() < self.device_count();
        is_merged.then(|| self.backend.clone().without(Pass::MergeDevices).compile(self.program.clone())).transpose()
    }

    /// An estimate of the work of one run, for all devices together.
    pub fn cost(&self) -> Result<Cost> {
        with_room(|| Ok(Cost::of(&self.backend.optimize_again(&self.program)?).times(self.device_count())))
    }

    /// The fusions, thunks and memory plan, for people to read.
    pub fn explain(&self) -> Result<String> {
        with_room(|| Ok(self.code()?.explain()))
    }

    /// The program of one device, after optimization and before fusion, as StableHLO text.
    pub fn optimized_text(&self) -> Result<String> {
        with_room(|| pjrt_cpu_stablehlo::write(&Module::new(&self.name, self.backend.optimize_again(&self.program)?)))
    }

    /// 64 hexadecimal digits that equal programs share, if one release compiled them with equal settings.
    pub fn fingerprint(&self) -> Result<String> {
        let (format, source) = self.program.written()?;
        let options = self.backend.options();
        let settings = (options.isa, options.flush_to_zero, options.disabled_passes);
        let shardings: Vec<_> = self.parameters.iter().chain(&self.results).map(|port| &port.sharding).collect();
        let devices = (self.program.grid(), shardings, &self.program.argument_shapes, self.program.has_layouts);
        let context = format!("{} {format:?} {settings:?} {devices:?}\n", env!("CARGO_PKG_VERSION"));
        let digest = Sha256::new().chain_update(context).chain_update(source).finalize();
        Ok(digest.iter().map(|byte| format!("{byte:02x}")).collect())
    }

    /// Bytes for [`Backend::load`]: the source program and its settings, with a format version and a checksum.
    pub fn serialize(&self) -> Result<Vec<u8>> {
        crate::serialize::encode(self, self.backend.options().flush_to_zero)
    }
}

impl fmt::Debug for Executable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Executable").field("name", &self.name).finish_non_exhaustive()
    }
}
