//! The syntax of shardings and of groups of devices, as lists or by the named axes of a mesh.

use hlo_proto::{
    AxisRefProto, DimensionSharding, HloInstructionProto, MeshAxesReplicaGroupListProto, MeshAxis, MeshProto,
    NamedShardingProto, OpSharding, OpShardingType, ReplicaGroup, SubAxis,
};
use pjrt_cpu_ir::{Error, Result, Sharding};
use pjrt_cpu_stablehlo::internal::{Scan, hlo_shardings};

use super::Parser;

impl<'a> Parser<'a> {
    /// `{{0,1},{2,3}}`, `[2,2]<=[4]` or `mesh['x'=2,'y'=2] {'x'}`
    pub(super) fn replica_groups(&mut self, it: &mut HloInstructionProto) -> Result<()> {
        if self.text.eat_word("mesh") {
            let mesh = self.mesh()?;
            let axes = self.list("{", "}", |parser| parser.axis(&mesh))?;
            it.mesh_axes_replica_group_list = Some(MeshAxesReplicaGroupListProto { mesh: Some(mesh), axes });
        } else if self.text.sees("[") {
            let width = self.text.sizes("[", "]")?.last().copied().unwrap_or(1).max(1);
            self.text.expect("<=")?;
            let group = |ids: &[usize]| ReplicaGroup { replica_ids: ids.iter().map(|&id| id as i64).collect() };
            it.replica_groups = self.text.device_iota()?.chunks(width).map(group).collect();
        } else {
            it.replica_groups = self.list("{", "}", |parser| Ok(ReplicaGroup { replica_ids: parser.integers()? }))?;
        }
        Ok(())
    }

    /// The sharding of an array, or those of a tuple's arrays.
    pub(super) fn sharding(&mut self) -> Result<OpSharding> {
        let mut inside = self.text.clone();
        if !(inside.eat("{") && (inside.sees("{") || inside.sees("}"))) {
            return self.array_sharding();
        }
        let tuple_shardings = self.list("{", "}", Self::array_sharding)?;
        Ok(OpSharding { r#type: OpShardingType::Tuple.into(), tuple_shardings, ..Default::default() })
    }

    fn array_sharding(&mut self) -> Result<OpSharding> {
        let (start, mut inside) = (self.text.offset(), self.text.clone());
        if inside.eat("{") && inside.eat_word("mesh") {
            self.text = inside;
            return Ok(OpSharding { named_sharding: Some(self.named_sharding()?), ..Default::default() });
        }
        if inside.eat_word("unreduced") {
            self.text.skip_group()?;
            return Ok(OpSharding { r#type: OpShardingType::Unreduced.into(), ..Default::default() });
        }
        let mut shardings = hlo_shardings(self.text.skip_group()?).map_err(|error| {
            let reason = error.message().lines().next().unwrap_or_default();
            self.text.error_at(start, Error::new(error.kind(), format!("in the sharding: {reason}")))
        })?;
        Ok(sharding_proto(shardings.pop().flatten()))
    }

    /// `['x'=2,'y'=2], [{'x'}, {?}], manual={'y'}}`
    fn named_sharding(&mut self) -> Result<NamedShardingProto> {
        let (mesh, mut named) = (self.mesh()?, NamedShardingProto::default());
        while self.text.eat(",") {
            if self.text.sees("[") {
                named.dim_shardings = self.list("[", "]", |parser| parser.dimension_sharding(&mesh))?;
                continue;
            }
            let list = match self.choice(&["replicated", "unreduced", "manual", "metadata"])? {
                0 => &mut named.replicated_axes,
                1 => &mut named.unreduced_axes,
                2 => &mut named.manual_axes,
                _ => {
                    self.text.expect("=")?;
                    self.skip_value()?;
                    continue;
                }
            };
            let whole = |index: usize| AxisRefProto { mesh_axis_index: index as i64, sub_axis_info: None };
            *list = if self.text.eat("=") {
                self.list("{", "}", |parser| parser.axis(&mesh))?
            } else {
                (0..mesh.axes.len()).map(whole).collect()
            };
        }
        self.text.expect("}").map(|()| NamedShardingProto { mesh: Some(mesh), ..named })
    }

    /// `['x'=2,'y'=2], device_ids=(3,1,2,0)`, where the devices may be an iota or be left out.
    fn mesh(&mut self) -> Result<MeshProto> {
        let axes = self.list("[", "]", |parser| {
            let name = parser.axis_name()?.to_owned();
            parser.text.expect("=")?;
            Ok(MeshAxis { name, size: parser.text.integer()? })
        })?;
        let (mut after, mut devices) = (self.text.clone(), Vec::new());
        if after.eat(",") && after.eat("device_ids=") {
            self.text = after;
            devices = if self.text.sees("([") {
                self.parenthesized(|parser| parser.text.device_iota())?
            } else {
                self.text.sizes("(", ")")?.into_vec()
            };
        }
        Ok(MeshProto { axes, device_ids: devices.into_iter().map(|id| id as i64).collect(), iota_transform: None })
    }

    fn axis_name(&mut self) -> Result<&'a str> {
        self.text.expect("'")?;
        let name = self.text.run(|byte| byte != b'\'');
        self.text.expect("'").map(|()| name)
    }

    /// `'x'`, or its factor `'x':(2)4`
    fn axis(&mut self, mesh: &MeshProto) -> Result<AxisRefProto> {
        let (start, name) = (self.text.offset(), self.axis_name()?);
        let index = mesh.axes.iter().position(|axis| axis.name == name);
        let index = index.ok_or_else(|| self.invalid_at(start, format!("the mesh has no axis '{name:.40}'")))?;
        let mut sub_axis_info = None;
        if self.text.eat(":") {
            let pre_size = self.parenthesized(|parser| parser.text.integer())?;
            sub_axis_info = Some(SubAxis { pre_size, size: self.text.integer()? });
        }
        Ok(AxisRefProto { mesh_axis_index: index as i64, sub_axis_info })
    }

    /// `{'x', ?}`
    fn dimension_sharding(&mut self, mesh: &MeshProto) -> Result<DimensionSharding> {
        let axes = self.list("{", "}", |parser| (!parser.text.eat("?")).then(|| parser.axis(mesh)).transpose())?;
        Ok(DimensionSharding {
            is_closed: axes.iter().all(Option::is_some),
            axes: axes.into_iter().flatten().collect(),
        })
    }
}

fn sharding_proto(sharding: Option<Sharding>) -> OpSharding {
    let mut proto = OpSharding::default();
    match sharding {
        None => proto.set_type(OpShardingType::Unknown),
        Some(Sharding::Replicated) => {}
        Some(Sharding::Tiled { tiles, partitions, terms }) => {
            let copies = partitions.len() / tiles.iter().product::<usize>().max(1) / terms;
            proto.set_type(OpShardingType::Other);
            proto.last_tile_dims = vec![OpShardingType::Replicated.into(), OpShardingType::Unreduced.into()];
            proto.tile_assignment_dimensions =
                tiles.into_iter().chain([copies, terms]).map(|count| count as i64).collect();
            proto.tile_assignment_devices = partitions.into_iter().map(|id| id as i64).collect();
        }
    }
    proto
}
