//! Runs a plan: the executor, memory, library calls and the profile.
//!
//! [`Program::run`] takes the thunks of a [`Plan`](pjrt_cpu_schedule::Plan) on the calling thread. Other threads help
//! with the large ones, and take streams of independent ones. [`Program::run_on`] runs it on several devices.

mod cancellation;
mod devices;
mod error;
mod executor;
mod library;
mod memory;
mod profile;
mod program;

pub use cancellation::Cancellation;
pub use devices::{Engine, Meeting, Message, Placement, Transfer};
pub use library::Routines;
pub use memory::Memory;
pub use profile::{Profile, ProfileCall, ProfileRow, Thread};
pub use program::{MemoryStats, Options, Outlook, Program};
