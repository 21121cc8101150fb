//! The thread pool, working memory and instruction set choice that pjrt-rust-cpu's kernels share.
//!
//! ```
//! use pjrt_cpu_kernels_base::Threads;
//!
//! let mut squares = vec![0; 1000];
//! Threads::new(2).for_each_chunk(&mut squares, 100, |index, chunk| {
//!     for (i, square) in (index * 100..).zip(chunk) {
//!         *square = i * i;
//!     }
//! });
//! assert_eq!(squares[999], 998_001);
//! ```

#[cfg(target_arch = "x86_64")]
pub mod avx512;
mod float_mode;
mod fork;
mod intrinsics;
pub mod memory;
mod pool;
mod prefetch;
mod rehearsal;
mod shared_slice;
mod threads;

pub use float_mode::{FloatMode, FloatModeGuard};
pub use fork::{PerProcess, Process};
pub use intrinsics::as_factor;
pub use memory::scratch::{OutOfMemory, Scratch};
pub use pjrt_cpu_target::{Caches, Isa, ParseIsaError, Target, Vendor};
pub use pool::{STACK_BYTES, Streams, Tasks, Wait, wait_until};
pub use prefetch::prefetch;
#[doc(hidden)]
pub use rehearsal::Cue;
pub use shared_slice::SharedSlice;
pub use threads::{Threads, default_thread_count};

/// What a kernel may use of the machine.
#[derive(Clone, Copy, Debug)]
pub struct Context<'a> {
    /// The widest instruction set to use.
    pub isa: Isa,
    /// The threads to split work over.
    pub threads: &'a Threads,
}

impl<'a> Context<'a> {
    /// The machine that the threads are tuned for, with this instruction set.
    #[inline]
    pub fn target(self) -> Target {
        self.threads.target().with_isa(self.isa)
    }

    /// The same machine and instruction set on the calling thread only.
    #[inline]
    pub fn serial(self) -> Context<'a> {
        Context { isa: self.isa, threads: self.threads.serial() }
    }
}

impl Default for Context<'_> {
    /// The best instruction set, on the calling thread only.
    fn default() -> Self {
        Context { isa: Isa::best(), threads: Threads::single() }
    }
}
