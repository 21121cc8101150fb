//! What both back ends need to know about a kernel, or to have done to it.

mod dead_code;
mod facts;
mod load;
mod rewrite;
mod scaling;

#[cfg(target_arch = "x86_64")]
pub use dead_code::Needed;
pub use facts::Facts;
pub use load::LoopLoad;
pub use rewrite::{Rewriter, prepare};
pub use scaling::Scaling;
