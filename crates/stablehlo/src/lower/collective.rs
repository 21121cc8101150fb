//! Exchanges between devices.

use pjrt_cpu_ir::{Collective, CollectiveKind, Direction, Error, GroupMode, Op, Region, Result, Values, ensure};

use super::site::Site;
use crate::generic::Attr;

pub fn lower(site: &mut Site, kind: CollectiveKind) -> Result<Values> {
    let collective = attributes(site, kind)?;
    if kind == CollectiveKind::Broadcast && site.attributes.flag("has_dynamic_root")? {
        return broadcast_from_chosen_roots(site, &collective);
    }
    let regions = site.scalar_regions()?;
    let members = collective.groups.first().map_or(1, Vec::len).max(1);
    for position in 0..site.operands.len() {
        let mut dims = site.shape(site.operands[position]).dims;
        for (axis, size) in dims.iter_mut().enumerate() {
            if matches!(kind, CollectiveKind::ReduceScatter(split) | CollectiveKind::AllToAll { split, .. } if split == axis)
            {
                *size /= members;
            }
            if matches!(kind, CollectiveKind::AllGather(concat) | CollectiveKind::AllToAll { concat, .. } if concat == axis)
            {
                *size = size.saturating_mul(members);
            }
        }
        site.refine_like(position, &dims);
        site.promote([position], regions.first());
    }
    site.emit_with(Op::Collective(Box::new(collective)), regions)
}

/// `collective_reduce`: an all-reduce whose result only the first of each group keeps.
pub fn reduce_to_root(site: &mut Site) -> Result<Values> {
    let Collective { groups, mode, .. } = attributes(site, CollectiveKind::AllReduce)?;
    if site.attributes.flag("has_dynamic_root")? || mode == GroupMode::CrossReplicaAndPartition {
        return Err(Error::unimplemented("only a fixed root among replicas or global device ids is supported"));
    }
    site.operands = lower(site, CollectiveKind::AllReduce)?;
    let roots =
        if groups.is_empty() { vec![0] } else { groups.iter().filter_map(|group| group.first().copied()).collect() };
    let groups = roots.into_iter().map(|root| vec![root, root]).collect();
    site.emit(Op::Collective(Box::new(Collective { kind: CollectiveKind::Permute, groups, mode })))
}

/// The last operand holds, for each of the others, the place of its root in the group. Every member broadcasts, and
/// each device selects.
fn broadcast_from_chosen_roots(site: &mut Site, collective: &Collective) -> Result<Values> {
    let roots = site.operands.pop().ok_or_else(|| Error::invalid("has no roots"))?;
    let count = site.operands.len();
    ensure!(site.shape(roots).dims[..] == [count], "the roots are {}, for {count} operands", site.shape(roots));
    let mut results = site.emit(Op::Collective(Box::new(collective.clone())))?;
    let size = collective.groups.iter().map(Vec::len).max().ok_or_else(|| Error::invalid("lists no groups"))?;
    for place in 1..size {
        site.lowering.count_arrays(collective.groups.iter().map(Vec::len).sum::<usize>() + count)?;
        let mut turned = collective.clone();
        turned.groups.iter_mut().filter(|group| place < group.len()).for_each(|group| group.swap(0, place));
        let sent = site.emit(Op::Collective(Box::new(turned)))?;
        let builder = &mut *site.builder;
        let places = builder.splat_like(roots, place as i64);
        let chosen = builder.compare(Direction::Eq, roots, places);
        for (index, (result, sent)) in results.iter_mut().zip(sent).enumerate() {
            let own = builder.slice_axis(chosen, 0, index, index + 1);
            let own = builder.reshape(own, &[]);
            let mask = builder.broadcast(own, &site.shapes[index].dims, &[]);
            *result = builder.select(mask, sent, *result);
        }
    }
    Ok(results)
}

fn attributes(site: &mut Site, kind: CollectiveKind) -> Result<Collective> {
    let name = if kind == CollectiveKind::Permute { "source_target_pairs" } else { "replica_groups" };
    let groups = site.attributes.optional(name, |groups| groups_of(site, groups))?.unwrap_or_default();
    site.lowering.count_arrays(groups.iter().map(Vec::len).sum())?;
    let has_channel = site.attributes.optional("channel_id", Attr::int)?.is_some_and(|channel| channel > 0);
    let mode = group_mode(kind, has_channel, site.attributes.flag("use_global_device_ids")?);
    Ok(Collective { kind, groups, mode })
}

fn group_mode(kind: CollectiveKind, has_channel: bool, has_global_ids: bool) -> GroupMode {
    match kind {
        _ if !has_channel => GroupMode::CrossReplica,
        CollectiveKind::AllToAll { .. } | CollectiveKind::Permute | CollectiveKind::Broadcast => {
            GroupMode::CrossPartition
        }
        _ if has_global_ids => GroupMode::FlattenedIds,
        _ => GroupMode::CrossReplicaAndPartition,
    }
}

pub fn all_to_all(site: &mut Site) -> Result<Values> {
    let (split, concat) = (site.attributes.size("split_dimension")?, site.attributes.size("concat_dimension")?);
    lower(site, CollectiveKind::AllToAll { split, concat })
}

/// The groups from the rows of a matrix, in which -1 is padding, from lists, or from the mesh axes that they span.
fn groups_of(site: &Site, groups: &Attr) -> Result<Vec<Vec<usize>>> {
    let members = |row: &[i64]| row.iter().filter(|&&id| id != -1).map(|&id| Attr::size_of(id)).collect();
    match groups {
        Attr::Dictionary(_) => {
            let fields = groups.fields()?;
            let mesh = fields.get("mesh", |mesh| site.lowering.mesh(mesh))?;
            Ok(mesh.groups(&mesh.axes(fields.items("axes")?)?))
        }
        Attr::List(rows) => rows.iter().map(|row| members(&row.ints()?)).collect(),
        _ => {
            let width = groups.dense()?.shape().dims.last().copied().unwrap_or(1);
            groups.ints()?.chunks(width.max(1)).map(members).collect()
        }
    }
}

/// The first half of one of JAX's asynchronous pairs, whose settings are JSON. It does the whole exchange.
pub fn start(site: &mut Site, name: &str, regions: Vec<Region>) -> Result<Values> {
    let frontend = site.attributes.get("mhlo.frontend_attributes", Attr::fields)?;
    let settings: Started = serde_json::from_str(frontend.text("async_collective_config")?)
        .map_err(|error| Error::invalid(format!("in `async_collective_config`: {error}")))?;
    let kind = match name {
        "all-reduce" => CollectiveKind::AllReduce,
        "all-gather" => CollectiveKind::AllGather(settings.all_gather_dimension),
        "reduce-scatter" => CollectiveKind::ReduceScatter(settings.scatter_dimension),
        "all-to-all" => CollectiveKind::AllToAll { split: settings.split_dimension, concat: settings.concat_dimension },
        _ => CollectiveKind::Permute,
    };
    let mode = group_mode(kind, settings.channel_id > 0, settings.use_global_device_ids);
    site.emit_with(Op::Collective(Box::new(Collective { kind, groups: settings.replica_groups, mode })), regions)
}

#[derive(Default, serde::Deserialize)]
#[serde(default)]
struct Started {
    #[serde(alias = "permutation")]
    replica_groups: Vec<Vec<usize>>,
    channel_id: i64,
    use_global_device_ids: bool,
    all_gather_dimension: usize,
    scatter_dimension: usize,
    split_dimension: usize,
    concat_dimension: usize,
}
