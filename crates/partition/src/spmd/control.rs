//! Loops, branches, barriers and manual regions.

use std::sync::Arc;

use pjrt_cpu_ir::{Manual, Op, Region, Result, Sharding, Values};

use super::{Shard, Writer};
use crate::graph::{Block, Id, Node};
use crate::mesh::{Axes, Spec, without};

impl<'m> Writer<'m> {
    /// The form in which an array enters a region: as propagation has it, and in terms if it comes in terms.
    fn entering(&self, operand: Id, parameter: Id) -> Spec {
        let spec = &self.graph.slot(parameter).spec;
        let in_terms = spec.with_unreduced(&self.spec_of(operand).unreduced);
        let fits = self.graph.mesh.are_independent(in_terms.axes().chain(self.scope.manual.iter().copied()));
        if spec.unreduced.is_empty() && fits { in_terms } else { spec.clone() }
    }

    fn pass_all(&mut self, operands: &[Id], parameters: &[Id]) -> (Values, Vec<Spec>) {
        let pass = |(&operand, &parameter): (&Id, &Id)| {
            let shard = self.get(operand, &self.entering(operand, parameter));
            (shard.value, shard.spec)
        };
        operands.iter().zip(parameters).map(pass).unzip()
    }

    fn inner(&mut self, block: &Block<'m>, parameters: &[Spec], results: &[Spec]) -> Result<Region> {
        self.region(block, parameters, results, |_, shard| shard.value).map(Arc::new)
    }

    fn control(
        &mut self,
        node: &Node,
        operands: &[pjrt_cpu_ir::Value],
        regions: Vec<Region>,
        specs: Vec<Spec>,
    ) -> Vec<Shard> {
        let values = self.frame.builder.push_inferred(node.instruction.op.clone(), operands, regions, &[]);
        let shapes = node.instruction.shapes.iter().cloned();
        values.into_iter().zip(shapes).zip(specs).map(|((value, shape), spec)| Shard { value, shape, spec }).collect()
    }

    /// The results keep their terms, which [`Writer::nodes`] would add up.
    fn keep_forms(&mut self, node: &Node, specs: &[Spec]) {
        node.results.iter().zip(specs).for_each(|(&id, spec)| self.graph.slot_mut(id).spec = spec.clone());
    }

    pub(super) fn while_loop(&mut self, node: &Node<'m>) -> Result<Vec<Shard>> {
        let (state, specs) = self.pass_all(&node.operands, &node.results);
        let condition = self.inner(&node.blocks[0], &specs, &[Spec::replicated(0)])?;
        let body = self.inner(&node.blocks[1], &specs, &specs)?;
        self.keep_forms(node, &specs);
        Ok(self.control(node, &state, vec![condition, body], specs))
    }

    pub(super) fn case(&mut self, node: &Node<'m>) -> Result<Vec<Shard>> {
        let (mut operands, specs) = self.pass_all(&node.operands[1..], &node.blocks[0].parameters);
        operands.insert(0, self.get(node.operands[0], &Spec::replicated(0)).value);
        let results: Vec<Spec> = node.results.iter().map(|&id| self.graph.slot(id).spec.clone()).collect();
        let branches = node.blocks.iter().map(|block| self.inner(block, &specs, &results)).collect::<Result<_>>()?;
        Ok(self.control(node, &operands, branches, results))
    }

    pub(super) fn barrier(&mut self, node: &Node) -> Vec<Shard> {
        debug_assert_eq!(node.instruction.op, Op::Barrier);
        let (operands, specs) = self.pass_all(&node.operands, &node.results);
        self.keep_forms(node, &specs);
        self.control(node, &operands, Vec::new(), specs)
    }

    /// How an array is spread inside a manual region that cuts it in this way, and how it is then spread outside.
    fn inside(&mut self, outer: Id, manual: &Sharding) -> Result<(Spec, Spec)> {
        let (mut spec, shape) = (self.graph.slot(outer).spec.clone(), self.graph.shape(outer).clone());
        let manual = self.graph.mesh.spec(manual, &shape)?;
        for ((axes, own), &size) in spec.dims.iter_mut().zip(&manual.dims).zip(&shape.dims) {
            // Outside, all padding is at the end. Inside, each part would have its own.
            while !self.graph.mesh.leads_to(size, own, axes) && axes.pop().is_some() {}
        }
        let manual: Axes = manual.axes().collect();
        let dims = spec.dims.iter().map(|axes| without(axes, &manual)).collect();
        Ok((Spec { dims, unreduced: without(&spec.unreduced, &manual) }, spec))
    }

    /// The body takes the shards as they are, so it needs no region of its own.
    pub(super) fn manual(&mut self, node: &Node<'m>, manual: &Manual) -> Result<Vec<Shard>> {
        let (Some((inlets, scope)), [body]) = (&node.boundary, &node.blocks[..]) else {
            unreachable!("the graph gives a manual region its boundary and its body")
        };
        for (place, &id) in body.parameters.iter().enumerate() {
            let (spec, outer) = self.inside(inlets[place], &manual.operands[place])?;
            let value = self.get(node.operands[place], &outer).value;
            self.define(id, Shard { value, shape: self.graph.shape(id).clone(), spec });
        }
        let outside = std::mem::replace(&mut self.scope, scope.clone());
        self.nodes(body)?;
        self.locate(node.location.clone());
        let mut results = Vec::new();
        for (place, &id) in node.results.iter().enumerate() {
            let (inner, spec) = self.inside(id, &manual.results[place])?;
            let value = self.get(body.results[place], &inner).value;
            results.push(Shard { value, shape: self.graph.shape(id).clone(), spec });
        }
        self.scope = outside;
        Ok(results)
    }
}
