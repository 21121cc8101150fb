//! Constant folding, bounded so that it never costs much time or memory.

use pjrt_cpu_eval::evaluate_instruction;
use pjrt_cpu_ir::{Instruction, Literal, Op, Scalar, Value, Values};

use crate::range::Range;
use crate::rewriter::{Rewriter, one};

/// The most elements that an operand or a result of a folded instruction may have.
const MAX_ELEMENTS: usize = 256;

/// The same, for instructions that run a region or a sum for each element.
const MAX_ELEMENTS_IF_COSTLY: usize = 36;

/// The most elements of a constant that can be folded into this instruction, if any can.
fn element_limit(node: &Instruction) -> Option<usize> {
    match node.op {
        // A broadcast or an iota is smaller and faster than its value.
        Op::Constant(_) | Op::Iota(_) | Op::Broadcast(_) | Op::Reshape => None,
        Op::While | Op::Case | Op::Barrier | Op::AfterAll | Op::CustomCall(_) | Op::RowTiles(_) => None,
        Op::Collective(_) | Op::ReplicaId | Op::PartitionId => None,
        // A window may be far larger than the operands, and a loop in a region may never end.
        Op::ReduceWindow(_) | Op::SelectAndScatter(_) | Op::Convolution(_) => None,
        _ if node.regions.iter().any(|region| region.depth() > 0 || region.has_side_effect()) => None,
        Op::Dot(_) | Op::Fft(..) | Op::Reduce(_) | Op::Sort(_) | Op::Scatter(_) => Some(MAX_ELEMENTS_IF_COSTLY),
        _ => Some(MAX_ELEMENTS),
    }
}

impl Rewriter {
    pub fn fold(&mut self, node: &Instruction) -> Option<Values> {
        let limit = element_limit(node)?;
        if let Some(value) = Range::of_result(node, |operand| self.range(operand)).point() {
            return Some(one(self.splat(node.shape(), Scalar::Int(value))));
        }
        // Taking a part of a constant costs nothing for the rest.
        let operand_limit = if matches!(node.op, Op::Slice(_)) { usize::MAX } else { limit };
        let known = |&value: &Value| match self.op(value) {
            Op::Constant(_) => self.shape(value).count() <= operand_limit,
            _ => self.shape(value).count() <= limit && self.is_known(value),
        };
        if !(node.operands.iter().all(known) && node.shapes.iter().all(|shape| shape.count() <= limit)) {
            return None;
        }
        let results = self.evaluate(node)?;
        Some(results.into_iter().map(|literal| self.constant(literal)).collect())
    }

    fn is_known(&self, value: Value) -> bool {
        match self.op(value) {
            Op::Constant(_) | Op::Iota(_) => true,
            Op::Broadcast(_) | Op::Reshape => self.is_known(self.definition(value).operands[0]),
            _ => false,
        }
    }

    fn evaluate(&self, node: &Instruction) -> Option<Vec<Literal>> {
        let operand = |&value: &Value| self.evaluate(&self.definition(value))?.pop();
        let operands: Vec<Literal> = node.operands.iter().map(operand).collect::<Option<_>>()?;
        evaluate_instruction(node, &operands.iter().collect::<Vec<_>>()).ok()
    }
}
