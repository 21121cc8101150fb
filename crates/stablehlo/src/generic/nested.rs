//! Shared lists whose depth and written-out size are bounded, so that any walk over them is.

use std::ops::Deref;
use std::rc::Rc;

use pjrt_cpu_ir::Result;

use crate::limits::{self, MAX_ATTRIBUTE_NESTING, MAX_ATTRIBUTE_PARTS};

/// The measures of a tree.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Extent {
    depth: usize,
    parts: usize,
}

impl Extent {
    pub(super) const LEAF: Self = Self { depth: 0, parts: 1 };
}

/// The children of a tuple, a list or a dictionary.
#[derive(Clone, Debug, PartialEq)]
pub struct Nested<T> {
    items: Rc<Vec<T>>,
    pub(super) extent: Extent,
}

impl<T> Nested<T> {
    pub(super) fn new(items: Vec<T>, measure: impl Fn(&T) -> Extent) -> Result<Self> {
        let mut extent = Extent { depth: 1, parts: 1 };
        for child in items.iter().map(measure) {
            extent.depth = extent.depth.max(child.depth + 1);
            extent.parts = extent.parts.saturating_add(child.parts);
        }
        limits::check("the nesting of a tuple or an attribute", extent.depth, MAX_ATTRIBUTE_NESTING)?;
        limits::check("the size of a tuple or an attribute", extent.parts, MAX_ATTRIBUTE_PARTS)?;
        Ok(Self { items: Rc::new(items), extent })
    }
}

impl<T> Deref for Nested<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.items
    }
}
