//! What a CPU is and what work costs on it.
//!
//! Every stage that chooses between ways of doing something takes a [`Target`] by value, and asks it whether data fits
//! in a cache, whether work is worth a thread, and what an operation costs. So a test can plan for a machine that it
//! does not have.
//!
//! A choice that fixes the order of a sum must not depend on [`Target::threads`], nor on an answer that follows from it.
//!
//! ```
//! use pjrt_cpu_target::{Operation, Target};
//!
//! let items = 1 << 20;
//! let cycles = items as u64 * u64::from(Target::host().cost(Operation::Divide));
//! let [laptop, server] = [Target::avx2_laptop(), Target::avx512_server()];
//! assert!(laptop.task_size(items, 16, cycles) > server.task_size(items, 16, cycles));
//! assert_eq!(server.with_threads(1).task_size(items, 16, cycles), items);
//! ```
#![forbid(unsafe_code)]

mod caches;
mod cost;
mod grain;
mod isa;
mod vendor;

use std::sync::LazyLock;

pub use caches::Caches;
pub use cost::Operation;
pub use isa::{Isa, ParseIsaError};
pub use vendor::Vendor;

/// Two or three cache lines that go from one core to another.
const HANDOVER_CYCLES: u64 = 750;

/// A family of CPUs that run the same machine code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Architecture {
    /// x86-64.
    X86_64,
    /// 64-bit Arm.
    Aarch64,
    /// Any other.
    Other,
}

impl Architecture {
    /// The architecture that this library was built for.
    pub const HOST: Architecture = if cfg!(target_arch = "x86_64") {
        Architecture::X86_64
    } else if cfg!(target_arch = "aarch64") {
        Architecture::Aarch64
    } else {
        Architecture::Other
    };
}

/// A machine to plan for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Target {
    /// The family of the CPU.
    pub architecture: Architecture,
    /// The widest instruction set to use.
    pub isa: Isa,
    /// Who designed the CPU.
    pub vendor: Vendor,
    /// The sizes of its data caches.
    pub caches: Caches,
    /// The threads that share the work, counting the caller. At least one.
    pub threads: usize,
    /// What it costs one thread to learn that another has finished something, and to fetch the first of it.
    pub handover_cycles: u64,
}

impl Target {
    /// This machine, with its widest instruction set and all the threads that can run at once. It is examined once.
    #[inline]
    pub fn host() -> Target {
        static HOST: LazyLock<Target> = LazyLock::new(|| Target {
            architecture: Architecture::HOST,
            isa: Isa::best(),
            vendor: Vendor::detect(),
            caches: Caches::detect(),
            threads: std::thread::available_parallelism().map_or(1, usize::from),
            handover_cycles: HANDOVER_CYCLES,
        });
        *HOST
    }

    /// A laptop with two Intel cores, AVX2 and small caches.
    pub const fn avx2_laptop() -> Target {
        let caches = Caches { l1: 32 << 10, l2: 256 << 10, l3: 4 << 20, line: 64 };
        Target {
            architecture: Architecture::X86_64,
            isa: Isa::Avx2,
            vendor: Vendor::Intel,
            caches,
            threads: 2,
            handover_cycles: HANDOVER_CYCLES,
        }
    }

    /// A server with 64 AMD cores and AVX-512.
    pub const fn avx512_server() -> Target {
        let caches = Caches { l1: 48 << 10, l2: 1 << 20, l3: 32 << 20, line: 64 };
        Target {
            architecture: Architecture::X86_64,
            isa: Isa::Avx512,
            vendor: Vendor::Amd,
            caches,
            threads: 64,
            handover_cycles: HANDOVER_CYCLES,
        }
    }

    /// A server with 16 Arm cores and Neon.
    pub const fn neon_server() -> Target {
        let caches = Caches { l1: 64 << 10, l2: 2 << 20, l3: 32 << 20, line: 64 };
        Target {
            architecture: Architecture::Aarch64,
            isa: Isa::Portable,
            vendor: Vendor::Other,
            caches,
            threads: 16,
            handover_cycles: HANDOVER_CYCLES,
        }
    }

    /// The same machine with another instruction set, whether or not this CPU has it: see [`Isa::or_narrower`].
    #[must_use]
    pub const fn with_isa(self, isa: Isa) -> Target {
        Target { isa, ..self }
    }

    /// The same machine with another number of threads. Zero counts as one.
    #[must_use]
    pub const fn with_threads(self, threads: usize) -> Target {
        Target { threads: if threads == 0 { 1 } else { threads }, ..self }
    }

    /// The same machine from another vendor.
    #[must_use]
    pub const fn with_vendor(self, vendor: Vendor) -> Target {
        Target { vendor, ..self }
    }

    /// The same machine with other caches.
    #[must_use]
    pub const fn with_caches(self, caches: Caches) -> Target {
        Target { caches, ..self }
    }

    /// The same machine with another cost of a handover between threads.
    #[must_use]
    pub const fn with_handover_cycles(self, handover_cycles: u64) -> Target {
        Target { handover_cycles, ..self }
    }

    /// The size of a vector register.
    pub const fn vector_bytes(self) -> usize {
        match self.isa {
            Isa::Portable => 16,
            Isa::Avx2 => 32,
            Isa::Avx512 => 64,
        }
    }

    /// The bytes of a row of a dot's tile, whose six rows of sums leave a quarter of the registers for the operands.
    pub const fn panel_bytes(self) -> usize {
        self.vector_bytes() * self.vector_registers() / 8
    }

    /// The number of vector registers.
    pub const fn vector_registers(self) -> usize {
        match (self.architecture, self.isa) {
            (Architecture::Aarch64, _) | (_, Isa::Avx512) => 32,
            _ => 16,
        }
    }
}

impl From<Isa> for Target {
    /// This machine, with instructions no wider than `isa`.
    fn from(isa: Isa) -> Target {
        Target::host().with_isa(isa)
    }
}
