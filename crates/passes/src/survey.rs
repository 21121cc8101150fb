//! The size of a whole program, found without expanding its shared regions.

use pjrt_cpu_ir::{Computation, Error, Result};
use rustc_hash::FxHashMap;

/// The most instructions that a program may have once every call is inlined.
const MAX_INSTRUCTIONS: usize = 1 << 22;

/// How deeply regions and calls may nest. The passes recurse into them.
const MAX_NESTING: usize = 256;

/// The number of instructions, counting a region each time that it occurs, or an error if that is too much to compile.
pub fn inlined_size(computation: &Computation) -> Result<usize> {
    if computation.depth() > MAX_NESTING {
        return Err(Error::exhausted(format!("regions and calls nest more than {MAX_NESTING} deep")));
    }
    let size = size_of_region(computation, &mut FxHashMap::default());
    if size > MAX_INSTRUCTIONS {
        return Err(Error::exhausted(format!("inlining gives more than {MAX_INSTRUCTIONS} instructions")));
    }
    Ok(size)
}

fn size_of_region(region: &Computation, known: &mut FxHashMap<*const Computation, usize>) -> usize {
    if let Some(&size) = known.get(&std::ptr::from_ref(region)) {
        return size;
    }
    let inner = region.instructions().iter().flat_map(|node| &node.regions);
    let size = inner.fold(region.instructions().len(), |size, inner| size.saturating_add(size_of_region(inner, known)));
    known.insert(region, size);
    size
}
