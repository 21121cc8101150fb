//! From the shardings of protos to those of the IR and of Shardy.

use hlo_proto::{AxisRefProto, MeshProto, NamedShardingProto, OpSharding, OpShardingType};
use pjrt_cpu_ir::{Error, Result, Sharding};
use pjrt_cpu_stablehlo::internal::{Attr, tile_assignment, tiles_of, transposed_iota};

use super::types::sizes;

/// That of one array. A tuple has one sharding for each array, or one for all.
pub fn of_array(proto: &OpSharding, index: usize) -> &OpSharding {
    proto.tuple_shardings.get(index).or(proto.tuple_shardings.first()).unwrap_or(proto)
}

/// `None` if it is left to the backend.
pub fn tiles(proto: &OpSharding, rank: usize) -> Result<Option<Sharding>> {
    if let Some(named) = &proto.named_sharding {
        return tiles_of(&named_sharding(named, rank)?).map(Some);
    }
    match proto.r#type() {
        OpShardingType::Replicated | OpShardingType::Maximal => return Ok(Some(Sharding::Replicated)),
        OpShardingType::Other => {}
        OpShardingType::Unreduced => return Err(Error::unimplemented("an unreduced sharding must list its devices")),
        _ => return Ok(None),
    }
    let mut partitions = sizes(&proto.tile_assignment_devices)?.into_vec();
    if partitions.is_empty() {
        let permutation: Vec<usize> = proto.iota_transpose_perm.iter().map(|&axis| axis as usize).collect();
        partitions = transposed_iota(&sizes(&proto.iota_reshape_dims)?, &permutation)?;
    }
    let mut are_terms: Vec<bool> = proto.last_tile_dims().map(|kind| kind == OpShardingType::Unreduced).collect();
    are_terms.resize(are_terms.len().max(proto.replicate_on_last_tile_dim.into()), false);
    tile_assignment(sizes(&proto.tile_assignment_dimensions)?, partitions, &are_terms).map(Some)
}

pub fn mesh(proto: Option<&MeshProto>) -> Result<Attr<'_>> {
    let axes = proto.iter().flat_map(|mesh| &mesh.axes).map(|axis| Attr::mesh_axis(Attr::Text(&axis.name), axis.size));
    let devices = match proto.and_then(|mesh| mesh.iota_transform.as_ref()) {
        Some(iota) => {
            let devices = transposed_iota(&sizes(&iota.reshape_dims)?, &sizes(&iota.transpose_perm)?)?;
            devices.into_iter().map(|id| id as i64).collect()
        }
        None => proto.map(|mesh| mesh.device_ids.clone()).unwrap_or_default(),
    };
    Attr::mesh(Attr::list(axes.collect::<Result<_>>()?)?, Some(Attr::int_list(devices)?))
}

pub fn axis_name<'a>(mesh: Option<&'a MeshProto>, axis: &AxisRefProto) -> Result<Attr<'a>> {
    let found = mesh.and_then(|mesh| mesh.axes.get(axis.mesh_axis_index as usize));
    Ok(Attr::Text(&found.ok_or_else(|| Error::invalid(format!("the mesh has no axis {}", axis.mesh_axis_index)))?.name))
}

pub fn axes<'a>(mesh: Option<&'a MeshProto>, axes: &[AxisRefProto]) -> Result<Attr<'a>> {
    let reference = |axis: &AxisRefProto| {
        let factor = axis.sub_axis_info.as_ref().map(|factor| Attr::sub_axis(factor.pre_size, factor.size));
        Attr::axis_reference(axis_name(mesh, axis)?, factor.transpose()?)
    };
    Attr::list(axes.iter().map(reference).collect::<Result<_>>()?)
}

/// One that cuts nothing may leave its dimensions out.
pub fn named_sharding(proto: &NamedShardingProto, rank: usize) -> Result<Attr<'_>> {
    let (own, given) = (proto.mesh.as_ref(), &proto.dim_shardings);
    let dimension = |dim: usize| match given.get(dim) {
        Some(dimension) => Attr::dimension_sharding(axes(own, &dimension.axes)?, !dimension.is_closed),
        None => Attr::dimension_sharding(axes(own, &[])?, false),
    };
    let dimensions = Attr::list((0..rank.max(given.len())).map(dimension).collect::<Result<_>>()?)?;
    Attr::tensor_sharding(
        mesh(own)?,
        dimensions,
        axes(own, &proto.replicated_axes)?,
        Some(axes(own, &proto.unreduced_axes)?),
    )
}

/// The one axis of the meshes that [`on_own_mesh`] makes.
pub const WHOLE_MESH: &str = "devices";

/// Tiles as a sharding over a mesh that lists their devices. Each dimension is cut by a factor of its one axis.
pub fn on_own_mesh(sharding: &Sharding, rank: usize) -> Result<Attr<'static>> {
    let (tiles, partitions) = match sharding {
        Sharding::Tiled { tiles, partitions, terms: 1 } => (&tiles[..], &partitions[..]),
        Sharding::Tiled { .. } => {
            return Err(Error::unimplemented("an unreduced operand of a manual region must name its axes"));
        }
        Sharding::Replicated => (&[][..], &[0][..]),
    };
    let (mut dimensions, mut slower) = (Vec::new(), 1);
    for count in (0..rank.max(tiles.len())).map(|dim| tiles.get(dim).map_or(1, |&count| count as i64)) {
        let factor = Attr::axis_reference(WHOLE_MESH.into(), Some(Attr::sub_axis(slower, count)?))?;
        dimensions.push(Attr::dimension_sharding(Attr::list(vec![factor])?, false)?);
        slower *= count;
    }
    let axes = Attr::list(vec![Attr::mesh_axis(WHOLE_MESH.into(), partitions.len() as i64)?])?;
    let mesh = Attr::mesh(axes, Some(Attr::int_list(partitions.iter().map(|&id| id as i64))?))?;
    Attr::tensor_sharding(mesh, Attr::list(dimensions)?, Attr::list(Vec::new())?, None)
}
