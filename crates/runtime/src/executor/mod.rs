//! Takes the thunks of a plan.

mod copy;
mod frame;
mod repeat;
mod streams;
mod tiles;

pub(crate) use copy::copy_bytes;
pub(crate) use frame::{Frame, Pointer, Shared};
