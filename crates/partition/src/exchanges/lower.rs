//! Turns every collective into exchanges of whole rows and arithmetic, and the device's ids into a parameter.

use std::sync::Arc;

use pjrt_cpu_ir::{
    BinaryOp, Builder, Collective, CollectiveKind, Computation, Dims, ElementType, Error, GroupMode, Instruction,
    Literal, Op, PadDim, Region, Result, Shape, Value, ValueMap, Values, ensure,
};

use super::fold::fold_rows;
use crate::{Grid, uses_devices};

/// If a group's operands together are no larger, each member gets and folds them all, which takes one exchange for two.
const GATHERED_BYTES: usize = 64 << 10;

/// A computation for these devices in which only four collectives are left, each with one operand and with devices in its
/// groups: a gather and an all-to-all along a first dimension with a row for each member, a permutation and a broadcast.
///
/// For several devices it has a last parameter, the `u32` number of the device that runs it.
pub fn lower_collectives(computation: &Computation, grid: Grid) -> Result<Computation> {
    lower_region(computation, grid, false)
}

fn lower_region(region: &Computation, grid: Grid, returns_device: bool) -> Result<Computation> {
    let mut builder = Builder::new();
    let arguments: Values = region.parameter_shapes().map(|shape| builder.parameter(shape.clone())).collect();
    let number = Shape::scalar(ElementType::U32);
    let device = if grid.count() > 1 { builder.parameter(number) } else { builder.splat(&number, 0) };
    let mut lowering = Lowering { builder, grid, device };
    let mut map = ValueMap::default();
    for node in region.instructions() {
        let operands = map.all(&node.operands);
        lowering.builder.set_location(node.location.clone());
        map.push(&match node.op {
            Op::Parameter(index) => Values::from_elem(arguments[index], 1),
            _ => lowering.instruction(node, operands).map_err(|error| error.context(node.describe()))?,
        });
    }
    let mut results = map.all(region.results());
    results.extend((returns_device && grid.count() > 1).then_some(device));
    lowering.builder.finish(&results)
}

struct Lowering {
    builder: Builder,
    grid: Grid,
    device: Value,
}

impl Lowering {
    fn instruction(&mut self, node: &Instruction, mut operands: Values) -> Result<Values> {
        let (builder, grid) = (&mut self.builder, self.grid);
        match &node.op {
            Op::ReplicaId | Op::PartitionId => {
                let op = if node.op == Op::ReplicaId { BinaryOp::Divide } else { BinaryOp::Remainder };
                let partitions = builder.splat_like(self.device, grid.partitions as i64);
                Ok(Values::from_elem(builder.binary(op, self.device, partitions), 1))
            }
            Op::Collective(collective) => {
                let groups = grid.groups(collective)?;
                let each = operands.iter().zip(&node.shapes);
                each.map(|(&operand, shape)| self.collective(collective.kind, &groups, node, operand, shape)).collect()
            }
            Op::Manual(_) => Err(Error::unimplemented("a manual region cannot stand here")),
            _ if !node.regions.iter().any(|region| uses_devices(region)) => Ok(builder.copy(node, &operands)),
            _ if grid.count() > 1 && !matches!(node.op, Op::While | Op::Case | Op::Call | Op::Fusion(_)) => {
                Err(Error::unimplemented("its region holds a collective or a device's id"))
            }
            op => {
                let lower = |(place, region): (usize, &Region)| {
                    lower_region(region, grid, *op == Op::While && place == 1).map(Arc::new)
                };
                let regions = node.regions.iter().enumerate().map(lower).collect::<Result<_>>()?;
                operands.extend((grid.count() > 1).then_some(self.device));
                Ok(builder.push_inferred(op.clone(), &operands, regions, &node.shapes)[..node.shapes.len()].into())
            }
        }
    }

    fn collective(
        &mut self,
        kind: CollectiveKind,
        groups: &[Vec<usize>],
        node: &Instruction,
        operand: Value,
        result: &Shape,
    ) -> Result<Value> {
        let mut sizes: Dims = groups.iter().map(Vec::len).collect();
        sizes.sort_unstable();
        sizes.dedup();
        for &count in &sizes {
            check_shapes(kind, count, self.builder.shape(operand), result)?;
        }
        if result.count() == 0 || groups.is_empty() {
            return Ok(self.builder.splat(result, 0));
        }
        let count = sizes[0];
        Ok(match kind {
            _ if groups.len() == self.grid.count()
                && groups.iter().all(|group| group.iter().all(|&own| own == group[0])) =>
            {
                operand
            }
            CollectiveKind::Permute | CollectiveKind::Broadcast => self.exchange(kind, groups, operand, result.clone()),
            CollectiveKind::AllGather(axis) => {
                let rows = self.gather_rows(groups, operand);
                self.join(rows, axis, result)
            }
            CollectiveKind::AllToAll { split, concat } => {
                let rows = self.deal(groups, operand, split, count);
                self.join(rows, concat, result)
            }
            CollectiveKind::ReduceScatter(axis) => {
                let rows = self.deal(groups, operand, axis, count);
                fold_rows(&mut self.builder, rows, &node.regions[0])
            }
            CollectiveKind::AllReduce => {
                let of_size =
                    |size: usize| groups.iter().filter(|group| group.len() == size).cloned().collect::<Vec<_>>();
                let mut total = self.all_reduce(&of_size(count), operand, &node.regions[0]);
                for own in sizes[1..].iter().map(|&size| of_size(size)) {
                    let (other, is_member) = (self.all_reduce(&own, operand, &node.regions[0]), self.is_among(&own));
                    let is_member = self.builder.broadcast(is_member, &result.dims, &[]);
                    total = self.builder.select(is_member, other, total);
                }
                total
            }
        })
    }

    fn is_among(&mut self, groups: &[Vec<usize>]) -> Value {
        let members = groups.concat();
        let table = Literal::from_bits_fn(Shape::new(ElementType::Pred, &[self.grid.count()]), |own| {
            members.contains(&own).into()
        });
        let table = self.builder.constant(table);
        let own = self.builder.dynamic_slice(table, &[self.device], &[1]);
        self.builder.reshape(own, &[])
    }

    fn exchange(&mut self, kind: CollectiveKind, groups: &[Vec<usize>], operand: Value, result: Shape) -> Value {
        let collective = Collective { kind, groups: groups.to_vec(), mode: GroupMode::FlattenedIds };
        self.builder.push(Op::Collective(Box::new(collective)), &[operand], result)
    }

    /// Each member's operand, as a row.
    fn gather_rows(&mut self, groups: &[Vec<usize>], operand: Value) -> Value {
        let mut shape = self.builder.shape(operand).clone();
        shape.dims.insert(0, 1);
        let row = self.builder.reshape(operand, &shape.dims);
        shape.dims[0] = groups[0].len();
        self.exchange(CollectiveKind::AllGather(0), groups, row, shape)
    }

    /// The device's part along an axis of each member's operand, as a row.
    fn deal(&mut self, groups: &[Vec<usize>], operand: Value, axis: usize, count: usize) -> Value {
        let mut dims = self.builder.shape(operand).dims.clone();
        dims[axis] /= count;
        dims.insert(axis, count);
        let parts = self.builder.reshape(operand, &dims);
        let order: Dims = [axis].into_iter().chain((0..dims.len()).filter(|&other| other != axis)).collect();
        let rows = self.builder.transpose(parts, &order);
        self.exchange(CollectiveKind::AllToAll { split: 0, concat: 0 }, groups, rows, self.builder.shape(rows).clone())
    }

    /// Joins rows along one of their axes.
    fn join(&mut self, rows: Value, axis: usize, result: &Shape) -> Value {
        let mut order: Dims = (1..=result.rank()).collect();
        order.insert(axis, 0);
        let parts = self.builder.transpose(rows, &order);
        self.builder.reshape(parts, &result.dims)
    }

    /// Of a large operand, each member folds one part for all.
    fn all_reduce(&mut self, groups: &[Vec<usize>], operand: Value, region: &Region) -> Value {
        let (shape, count) = (self.builder.shape(operand).clone(), groups[0].len());
        if shape.bytes().saturating_mul(count) <= GATHERED_BYTES {
            let rows = self.gather_rows(groups, operand);
            return fold_rows(&mut self.builder, rows, region);
        }
        let (length, padded) = (shape.count(), shape.count().next_multiple_of(count));
        let (flat, zero) =
            (self.builder.reshape(operand, &[length]), self.builder.splat(&Shape::scalar(shape.element), 0));
        let flat = self.builder.pad(flat, zero, &[PadDim { high: (padded - length) as i64, ..PadDim::default() }]);
        let rows = self.deal(groups, flat, 0, count);
        let part = fold_rows(&mut self.builder, rows, region);
        let parts = self.gather_rows(groups, part);
        let flat = self.builder.reshape(parts, &[padded]);
        let flat = self.builder.slice_axis(flat, 0, 0, length);
        self.builder.reshape(flat, &shape.dims)
    }
}

fn check_shapes(kind: CollectiveKind, count: usize, operand: &Shape, result: &Shape) -> Result<()> {
    let (split, concat) = match kind {
        CollectiveKind::AllGather(axis) => (None, Some(axis)),
        CollectiveKind::ReduceScatter(axis) => (Some(axis), None),
        CollectiveKind::AllToAll { split, concat } => (Some(split), Some(concat)),
        _ => (None, None),
    };
    let mut given = operand.clone();
    if let Some(axis) = split {
        ensure!(
            given.dims[axis].is_multiple_of(count),
            "axis {axis} of {operand} cannot be dealt out to {count} devices"
        );
        given.dims[axis] /= count;
    }
    concat.into_iter().for_each(|axis| given.dims[axis] = given.dims[axis].saturating_mul(count));
    ensure!(given == *result, "a group of {count} gives {given}, not {result}");
    Ok(())
}
