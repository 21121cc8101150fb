//! What the readers refuse, so that no input overflows the stack or fills the memory.

use pjrt_cpu_ir::{Error, Result};

/// The most bytes in a program.
pub const MAX_PROGRAM_BYTES: usize = 1 << 35;

/// How deeply regions and calls may nest, counted together.
pub const MAX_NESTING: usize = 128;

/// How deeply tuples and attributes may nest.
pub const MAX_ATTRIBUTE_NESTING: usize = 32;

/// The most parts in a tuple or an attribute, once shared parts are written out.
pub const MAX_ATTRIBUTE_PARTS: usize = 1 << 22;

/// The most arrays that the operations of a program may take and give, once tuples are flattened.
pub const MAX_VALUES: usize = 1 << 25;

/// The most devices in a mesh or a sharding.
pub const MAX_DEVICES: usize = 1 << 16;

/// Refuses an amount that is above a limit.
pub fn check(what: &str, amount: usize, limit: usize) -> Result<()> {
    if amount > limit {
        return Err(Error::exhausted(format!("{what} is above the limit of {limit}")));
    }
    Ok(())
}
