//! Custom calls that not every partition makes alike.

use pjrt_cpu_ir::{
    Attribute, CollectiveKind, CustomCall, ElementType, Error, Instruction, Literal, Op, Result, Shape, Sharding,
    Values, ensure,
};

use super::{Frame, Local, Shard, Writer};
use crate::Request;
use crate::graph::{Id, Node};

/// `jax.debug.inspect_array_sharding`.
const INSPECT: &str = "InspectSharding";
/// What that becomes. The Python package has its handler.
const REPORT: &str = "pjrt_rust_cpu_report_sharding";
/// `jax.debug.callback` with `partitioned=True`.
const ON_EACH_SHARD: &str = "xla_ffi_partitioned_python_cpu_callback";

/// Whether what an instruction does depends on the shardings of its operands.
pub fn observes_shardings(node: &Instruction) -> bool {
    let Op::CustomCall(call) = &node.op else { return false };
    match call.target.as_str() {
        INSPECT => node.operands.len() == 1 && node.shapes.len() == 1,
        ON_EACH_SHARD => node.shapes.is_empty(),
        target => target == CustomCall::PARTITIONED_BY_CLIENT,
    }
}

impl Writer<'_> {
    /// The results of a call that looks at shardings.
    pub(super) fn special_call(&mut self, node: &Node, call: &CustomCall) -> Result<Option<Vec<Shard>>> {
        if !observes_shardings(node.instruction) {
            return Ok(None);
        }
        if call.target == CustomCall::PARTITIONED_BY_CLIENT {
            return self.partitioned_by_client(node, call).map(Some);
        }
        let shards: Vec<Shard> =
            node.operands.iter().map(|&id| self.get(id, &self.spec_of(id).with_unreduced(&[]))).collect();
        if call.target == ON_EACH_SHARD {
            self.frame.builder.copy(node.instruction, &shards.iter().map(|shard| shard.value).collect::<Values>());
            return Ok(Some(Vec::new()));
        }
        let report = report(call, &shards[0].shape, &self.graph.mesh.sharding(&shards[0].spec));
        self.frame.builder.try_push(Op::CustomCall(Box::new(report)), &[], Vec::new(), Default::default())?;
        Ok(Some(shards))
    }

    fn partitioned_by_client(&mut self, node: &Node, call: &CustomCall) -> Result<Vec<Shard>> {
        if !self.scope.manual.is_empty() {
            return Err(Error::unimplemented("a custom partitioner cannot be used in a partly manual region"));
        }
        let described =
            |&id: &Id| (self.graph.shape(id).clone(), self.graph.mesh.sharding(&self.spec_of(id).with_unreduced(&[])));
        let [operands, results] = [&node.operands, &node.results].map(|ids| ids.iter().map(described).collect());
        let answer = (self.client)(&Request { key: &call.opaque, operands, results })?;
        let is_complete = answer.parameters.len() == node.operands.len() && answer.results.len() == node.results.len();
        ensure!(is_complete, "its partitioner must give a sharding for each operand and each result");
        let mut operands = Values::new();
        for (&id, sharding) in node.operands.iter().zip(&answer.parameters) {
            let spec = self.graph.mesh.spec(sharding, &self.graph.shape(id).clone())?;
            operands.push(self.get(id, &spec).value);
        }
        let wholes = node.instruction.shapes.iter().zip(&answer.results);
        let shapes = wholes.clone().map(|(shape, sharding)| sharding.shard_shape(shape)).collect();
        let values = self.frame.builder.try_push(Op::Call, &operands, vec![answer.computation.into()], shapes)?;
        let shard = |(value, (shape, sharding))| {
            Ok(Shard { value, spec: self.graph.mesh.spec(sharding, shape)?, shape: Shape::clone(shape) })
        };
        values.into_iter().zip(wholes).map(shard).collect()
    }

    /// An operation that one partition runs for all that hold the same arrays, and whose results it sends to them.
    pub(super) fn call_once(&mut self, local: &Local, chosen: usize) -> Result<Vec<Shard>> {
        let (instruction, operands) = (local.node.instruction, local.values());
        if self.scope.is_all_manual || self.grid.partitions == 1 {
            return Ok(self.as_it_is(local, instruction.op.clone(), &operands));
        }
        let (mut groups, mut calls) = (self.graph.mesh.holders(&self.scope.manual), vec![0; self.grid.partitions]);
        for group in &mut groups {
            let place = group.iter().position(|&partition| partition == chosen).unwrap_or(0);
            group.swap(0, place);
            calls[group[0]] = 1;
        }
        let call = self.frame.builder.region(&operands, |builder, own| Ok(builder.copy(instruction, own)))?;
        let outer = std::mem::take(&mut self.frame);
        operands.iter().for_each(|&operand| _ = self.frame.builder.parameter(outer.builder.shape(operand).clone()));
        let nothing: Values = instruction.shapes.iter().map(|shape| self.zeros(shape)).collect();
        let Frame { builder: skip, .. } = std::mem::replace(&mut self.frame, outer);
        let regions = vec![skip.finish(&nothing)?.into(), call];
        let index = self.own_entry(calls);
        let index = self.frame.builder.convert(index, ElementType::S32);
        let results = self.frame.builder.push_inferred(Op::Case, &[&[index], &operands[..]].concat(), regions, &[]);
        let shared = |(number, mut value): (usize, _)| {
            if instruction.shapes[number].element != ElementType::Token {
                value = self.exchange(CollectiveKind::Broadcast, groups.clone(), value, None);
            }
            local.result(number, value)
        };
        Ok(results.into_iter().enumerate().map(shared).collect())
    }
}

/// A call whose attributes are JAX's key, the number of tiles along each axis, and the partitions in their order.
fn report(call: &CustomCall, shape: &Shape, sharding: &Sharding) -> CustomCall {
    let (tiles, partitions) = match sharding {
        Sharding::Replicated => (vec![1; shape.rank()], &[][..]),
        Sharding::Tiled { tiles, partitions, .. } => (tiles.to_vec(), &partitions[..]),
    };
    let array = |numbers: &[usize]| {
        let shape = Shape::new(ElementType::S64, &[numbers.len()]);
        Attribute::Array(Literal::from_bits_fn(shape, |position| (numbers[position] as u64).into()))
    };
    let attributes =
        [("key", Attribute::String(call.opaque.clone())), ("partitions", array(partitions)), ("tiles", array(&tiles))];
    CustomCall {
        target: REPORT.into(),
        api_version: 4,
        attributes: attributes.map(|(name, value)| (name.to_owned(), value)).into(),
        has_side_effect: true,
        ..CustomCall::default()
    }
}
