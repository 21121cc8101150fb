//! From collectives to the exchanges that a runtime serves.

mod combine;
mod fold;
mod groups;
mod lower;

pub use combine::combine_all_reduces;
pub use lower::lower_collectives;
