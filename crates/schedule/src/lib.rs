//! Orders a fused computation and plans its memory. The result is a [`Plan`], which can be printed and verified.
//!
//! Each region is analysed once, and put in order. The planner then walks it, gives each value a buffer, and writes
//! *thunks*: steps that know the addresses of their arrays up to a few base pointers. It plans the regions of a loop or a
//! branch where they are used, on the buffers of their operands and results, so state crosses those borders with no copy.
//! Thunks that are independent go into *streams*, which run at the same time. Last, the temporary buffers are laid out
//! in one arena by their lifetimes.
#![forbid(unsafe_code)]

mod analysis;
mod buffers;
mod classify;
mod constants;
mod control;
mod cost;
mod donation;
mod gather;
mod kernels;
mod label;
mod layout;
mod library;
mod moves;
mod order;
mod overlap;
mod planner;
mod print;
mod region;
mod streams;
mod thunk;
mod verify;

pub use constants::Constant;
pub use cost::Estimate;
pub use kernels::Kernels;
pub use label::Label;
pub use layout::{ALIASING_PERIOD, ALIGNMENT, STAGGER, STAGGERED_BYTES};
pub use library::{Library, Needs, Packed, Site};
pub use pjrt_cpu_codegen::InPlace;
pub use planner::{Options, Plan, plan};
pub use thunk::{
    Action, Concurrent, Function, KernelCall, LibraryCall, Loop, Place, Ring, Span, Step, Thunk, TiledArray, Tiles,
    walk,
};
