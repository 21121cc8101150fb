//! Compiled programs, and what can be learned about them.

use std::fmt;

use pjrt_cpu_ir::{Module, Sharding};
use sha2::{Digest, Sha256};

use crate::guard::with_room;
use crate::{Backend, Cost, MemoryStats, Outlook, Program, Result, Shape};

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
}

/// A compiled program. Any number of threads may run it at once.
pub struct Executable {
    pub(crate) backend: Backend,
    pub(crate) program: Program,
    pub(crate) name: String,
    pub(crate) parameters: Vec<Port>,
    pub(crate) results: Vec<Port>,
    pub(crate) code: pjrt_cpu_runtime::Program,
    /// The numbers of all its devices.
    pub(crate) devices: Vec<u32>,
    pub(crate) signature: u64,
}

impl Executable {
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

    /// The memory that one run needs, for all devices together.
    pub fn memory_stats(&self) -> MemoryStats {
        let mut stats = self.code.memory_stats();
        for bytes in
            [&mut stats.argument_bytes, &mut stats.result_bytes, &mut stats.alias_bytes, &mut stats.temporary_bytes]
        {
            *bytes = bytes.saturating_mul(self.code.devices());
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
        self.code.outlook()
    }

    /// An estimate of the work of one run, for all devices together.
    pub fn cost(&self) -> Result<Cost> {
        with_room(|| Ok(Cost::of(&self.backend.optimize_again(&self.program)?).times(self.device_count())))
    }

    /// The fusions, thunks and memory plan, for people to read.
    pub fn explain(&self) -> Result<String> {
        with_room(|| Ok(self.code.explain()))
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
        let devices = (self.program.grid(), shardings);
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
