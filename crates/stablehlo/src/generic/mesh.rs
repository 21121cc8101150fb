//! Meshes and the shardings over them, as the dictionaries that StableHLO's own mesh attributes parse into.

use pjrt_cpu_ir::Result;

use super::{Attr, Entry};

fn record<'a>(mut fields: Vec<Entry<'a>>, name: &'a str, optional: Option<Attr<'a>>) -> Result<Attr<'a>> {
    fields.extend(optional.map(|value| (name, value)));
    Attr::dictionary(fields)
}

impl Attr<'_> {
    /// Devices arranged along a list of axes.
    pub fn mesh(axes: Self, device_ids: Option<Self>) -> Result<Self> {
        record(vec![("axes", axes)], "device_ids", device_ids)
    }

    /// One axis of a mesh.
    pub fn mesh_axis(name: Self, size: i64) -> Result<Self> {
        Self::dictionary(vec![("name", name), ("size", size.into())])
    }

    /// A factor of an axis, after slower factors whose product is `pre_size`.
    pub fn sub_axis(pre_size: i64, size: i64) -> Result<Self> {
        Self::dictionary(vec![("pre_size", pre_size.into()), ("size", size.into())])
    }

    /// An axis, or a factor of one.
    pub fn axis_reference(name: Self, sub_axis: Option<Self>) -> Result<Self> {
        record(vec![("name", name)], "sub_axis_info", sub_axis)
    }

    /// The axes that split one dimension, and whether the backend may add more.
    pub fn dimension_sharding(axes: Self, is_open: bool) -> Result<Self> {
        Self::dictionary(vec![("axes", axes), ("open", is_open.into())])
    }

    /// How a tensor is spread over a mesh, which is given in place or by its symbol.
    pub fn tensor_sharding(mesh: Self, dimensions: Self, replicated: Self, unreduced: Option<Self>) -> Result<Self> {
        record(vec![("mesh", mesh), ("dimensions", dimensions), ("replicated", replicated)], "unreduced", unreduced)
    }

    /// The factors of an operation: their sizes, those of each dimension of each array, and those that it needs whole.
    pub fn sharding_rule(sizes: Self, operands: Self, results: Self, whole: Self) -> Result<Self> {
        Self::dictionary(vec![("sizes", sizes), ("operands", operands), ("results", results), ("whole", whole)])
    }
}
