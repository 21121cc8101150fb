//! What both back ends need to know about a kernel, or to have done to it.

mod dead_code;
mod division;
mod facts;
mod interleaving;
mod load;
mod ranges;
mod rewrite;
mod scaling;
mod shapes;

pub use dead_code::Needed;
pub use division::Integers;
pub use facts::Facts;
pub use interleaving::WaitingStores;
use load::LoopLoad;
#[cfg(target_arch = "x86_64")]
pub use ranges::Range;
pub use ranges::{Outcome, Ranges};
pub use rewrite::{Rewriter, prepare};
pub use scaling::Scaling;
pub use shapes::{Machine, Shape, Shapes};
