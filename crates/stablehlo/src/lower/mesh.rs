//! From named axes of a mesh to lists of devices.

use pjrt_cpu_ir::{Constraint, Dims, Error, MeshAxes, Open, Result, Sharding, ensure};

use super::Lowering;
use crate::generic::Attr;
use crate::limits::{self, MAX_DEVICES};

/// An axis of a mesh, or a factor of one: a digit of a device's position.
#[derive(Clone, Copy)]
pub struct Axis {
    size: usize,
    stride: usize,
}

/// Devices arranged along named axes.
pub struct Mesh<'a> {
    axes: Vec<(&'a str, Axis)>,
    /// The device at each position.
    devices: Vec<usize>,
}

impl<'a> Mesh<'a> {
    fn new(attribute: &'a Attr) -> Result<Self> {
        let fields = attribute.fields()?;
        let (mut axes, mut count) = (Vec::new(), 1usize);
        for axis in fields.items("axes")?.iter().rev() {
            let (name, size) = (axis.fields()?.text("name")?, axis.fields()?.size("size")?);
            ensure!(size > 0, "the mesh's axis \"{name}\" is empty");
            axes.push((name, Axis { size, stride: count }));
            count = count.saturating_mul(size);
            limits::check("the number of devices", count, MAX_DEVICES)?;
        }
        let listed = fields.dims("device_ids")?;
        ensure!(listed.is_empty() || listed.len() == count, "a mesh of {count} lists {} devices", listed.len());
        Ok(Self { axes, devices: if listed.is_empty() { (0..count).collect() } else { listed.into_vec() } })
    }

    fn axis(&self, reference: &Attr) -> Result<Axis> {
        let (fields, name) = (reference.fields()?, reference.fields()?.text("name")?);
        let found = self.axes.iter().find(|(own, _)| *own == name);
        let (_, whole) = *found.ok_or_else(|| Error::invalid(format!("the mesh has no axis \"{name}\"")))?;
        let Some(factor) = fields.optional("sub_axis_info", Attr::fields)? else { return Ok(whole) };
        let size = factor.size("size")?;
        let through = factor.size("pre_size")?.saturating_mul(size);
        ensure!(through > 0 && whole.size.is_multiple_of(through), "a sub-axis does not divide the axis \"{name}\"");
        Ok(Axis { size, stride: whole.stride * (whole.size / through) })
    }

    /// The axes that these references name. They must not overlap.
    pub fn axes<'r>(&self, references: impl IntoIterator<Item = &'r Attr<'r>>) -> Result<Vec<Axis>> {
        let mut axes: Vec<Axis> = Vec::new();
        for reference in references {
            let axis = self.axis(reference)?;
            let above = |a: &Axis, b: &Axis| a.stride.is_multiple_of(b.stride * b.size);
            if axis.size > 1 {
                ensure!(axes.iter().all(|other| above(other, &axis) || above(&axis, other)), "an axis is used twice");
                axes.push(axis);
            }
        }
        Ok(axes)
    }

    /// For each device, in the order of the mesh: its index along these axes, and its position without them.
    fn split(&self, axes: &[Axis]) -> impl Iterator<Item = (usize, usize, usize)> {
        self.devices.iter().enumerate().map(move |(position, &device)| {
            let digit = |axis: &Axis| position / axis.stride % axis.size;
            let index = axes.iter().fold(0, |index, axis| index * axis.size + digit(axis));
            (index, position - axes.iter().map(|axis| digit(axis) * axis.stride).sum::<usize>(), device)
        })
    }

    /// The groups of devices that differ only along these axes.
    pub fn groups(&self, axes: &[Axis]) -> Vec<Vec<usize>> {
        let mut devices: Vec<_> = self.split(axes).map(|(index, rest, device)| (rest, index, device)).collect();
        devices.sort_unstable();
        devices.chunk_by(|a, b| a.0 == b.0).map(|group| group.iter().map(|&(.., device)| device).collect()).collect()
    }

    /// Its own axes, as far as their names pass the test.
    pub fn named(&self, counts: impl Fn(&str) -> bool) -> MeshAxes {
        self.spanned(&self.axes.iter().rev().filter(|own| counts(own.0)).map(|own| own.1).collect::<Vec<_>>())
    }

    /// The one device of a mesh that has no axes.
    pub fn only_device(&self) -> Option<usize> {
        self.devices.first().copied().filter(|_| self.axes.is_empty())
    }

    /// Whether one of its axes fails the test.
    pub fn has_other_axes(&self, counts: impl Fn(&str) -> bool) -> bool {
        self.axes.iter().any(|(name, axis)| axis.size > 1 && !counts(name))
    }

    fn spanned(&self, axes: &[Axis]) -> MeshAxes {
        let tiles = axes.iter().map(|axis| axis.size).collect();
        MeshAxes::Tiled { tiles, partitions: self.tile_order(axes, &[]), terms: 1 }
    }

    /// The devices in the order of the tiles that these axes make, with the unreduced axes changing fastest.
    fn tile_order(&self, axes: &[Axis], unreduced: &[Axis]) -> Vec<usize> {
        let terms: usize = unreduced.iter().map(|axis| axis.size).product();
        let both = [axes, unreduced].concat();
        let mut devices: Vec<_> = self.split(&both).collect();
        devices.sort_unstable_by_key(|&(index, rest, _)| (index / terms, rest, index));
        devices.into_iter().map(|(.., device)| device).collect()
    }
}

/// The tiles of a Shardy sharding that has its mesh in place.
pub fn tiles_of(sharding: &Attr) -> Result<Sharding> {
    Lowering::new(&Default::default(), &Default::default())?.sharding(sharding, |_| true)
}

impl<'a> Lowering<'a> {
    /// A mesh that is given in place or by its symbol.
    pub(super) fn mesh<'m>(&'m self, attribute: &'m Attr) -> Result<Mesh<'m>> {
        match attribute.text() {
            Ok(name) => self.symbol(name, "mesh")?.attributes().get("mesh", Mesh::new),
            Err(_) => Mesh::new(attribute),
        }
    }

    /// The tiles of a Shardy sharding, as far as the axes that pass the test cut them.
    pub(super) fn sharding(&self, attribute: &Attr, counts: impl Fn(&str) -> bool) -> Result<Sharding> {
        let fields = attribute.fields()?;
        let mesh = fields.get("mesh", |mesh| self.mesh(mesh))?;
        let is_counted = |axis: &&Attr| axis.fields().and_then(|axis| axis.text("name")).is_ok_and(&counts);
        let (mut tiles, mut references) = (Dims::new(), Vec::new());
        for dimension in fields.items("dimensions")? {
            let own = dimension.fields()?.items("axes")?.iter().filter(is_counted);
            tiles.push(mesh.axes(own.clone())?.iter().map(|axis| axis.size).product());
            references.extend(own);
        }
        let cutting = mesh.axes(references.iter().copied())?.len();
        let all = mesh.axes(references.into_iter().chain(fields.items("unreduced")?.iter().filter(is_counted)))?;
        if all.is_empty() {
            return Ok(Sharding::Replicated);
        }
        let (axes, unreduced) = all.split_at(cutting);
        let terms = unreduced.iter().map(|axis| axis.size).product();
        Ok(Sharding::Tiled { tiles, partitions: mesh.tile_order(axes, unreduced), terms })
    }

    /// As [`Lowering::sharding`] for all axes, with what it leaves open. `None` if it is for a single device.
    pub(super) fn constraint(&self, attribute: &Attr) -> Result<Option<Constraint>> {
        let fields = attribute.fields()?;
        let mesh = fields.get("mesh", |mesh| self.mesh(mesh))?;
        let mut open = Open::default();
        for (dim, dimension) in fields.items("dimensions")?.iter().enumerate() {
            open.dims.extend(dimension.fields()?.flag("open")?.then_some(dim));
        }
        let replicated = mesh.axes(fields.items("replicated")?)?;
        if !replicated.is_empty() && !open.dims.is_empty() {
            open.replicated = mesh.spanned(&replicated);
        }
        let sharding = self.sharding(attribute, |_| true)?;
        Ok((mesh.devices.len() > 1).then_some(Constraint { sharding, open }))
    }

    /// The meshes that the program names.
    pub(super) fn meshes(&mut self) -> Result<Vec<MeshAxes>> {
        let (program, mut meshes) = (self.program, Vec::new());
        for op in program.symbols.iter().filter(|op| op.name == "mesh") {
            // One that is malformed is reported where it is used.
            let Ok(mesh) = op.attributes().get("mesh", Mesh::new).map(|mesh| mesh.named(|_| true)) else { continue };
            self.count_partitions(&mesh)?;
            meshes.push(mesh);
        }
        Ok(meshes)
    }

    pub(super) fn count_partitions(&mut self, sharding: &Sharding) -> Result<()> {
        match sharding {
            Sharding::Tiled { partitions, .. } => self.count_bytes(size_of_val(&partitions[..])),
            Sharding::Replicated => Ok(()),
        }
    }
}
