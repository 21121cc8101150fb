//! The rewrites that must happen: each replaces something that code generation does not serve.

mod bodies;
mod complex;
mod complex_ops;
mod empty;
mod formula;
mod integer;
mod inverse_trig;
mod lapack;
mod random;
mod real;
mod series;

use pjrt_cpu_ir::{BinaryOp, Dims, ElementType, Instruction, Op, Shape, UnaryOp, Value, Values};

use crate::axes::{argsort, long_axes, pick, positions_in, squeezed};
use crate::dot_route::library_widens;
use crate::emit::is_mappable;
use crate::rewriter::{Rewriter, one};
pub use bodies::BODY_ELEMENTS;
pub use random::NEXT_SEED;

impl Rewriter {
    pub fn expand(&mut self, node: &Instruction) -> Option<Values> {
        if let Op::RngBitGenerator(algorithm) = node.op {
            return Some(self.expand_random_bits(algorithm, node.operands[0], &node.shapes[1]));
        }
        if let Some(values) = self.expand_empty(node) {
            return Some(values);
        }
        let value = match &node.op {
            Op::CustomCall(call) => return self.expand_lapack(node, call),
            Op::Iota(axis) => self.expand_iota(*axis, node.shape()),
            Op::Broadcast(axes) => self.expand_broadcast(axes, node.operands[0], &node.shape().dims),
            Op::Dot(_) | Op::Convolution(_) => self.unify_factors(node),
            Op::Map if is_mappable(&node.regions[0]) => Some(self.map(&node.regions[0], &node.operands)[0]),
            Op::Map => return self.in_a_loop(node, None).map_err(|error| self.fail(node, error)).ok(),
            Op::Reduce(axes) if bodies::is_heavy(&node.regions[0]) => {
                return self.in_a_loop(node, Some(axes)).map_err(|error| self.fail(node, error)).ok();
            }
            Op::Rng(distribution) => self.expand_random(*distribution, node),
            op if op.is_elementwise() => self.expand_elementwise(node),
            _ => None,
        };
        value.map(one)
    }

    fn expand_elementwise(&mut self, node: &Instruction) -> Option<Value> {
        let (first, element) = (node.operands[0], self.element(node.operands[0]));
        match node.op {
            _ if element.is_complex() => self.expand_complex(node),
            Op::Unary(UnaryOp::Real) => Some(first),
            Op::Unary(UnaryOp::Imag) => Some(self.splat(node.shape(), 0)),
            Op::Binary(BinaryOp::MulHi) => Some(self.formula(&node.operands, &|x| integer::mul_hi(x[0], x[1]))),
            Op::Binary(BinaryOp::NextAfter) => {
                let format = element.float_format()?;
                Some(self.formula(&node.operands, &|x| match ElementType::integer(element.bits(), false) {
                    Some(bits) => integer::next_after(x[0], x[1], bits),
                    None => real::next_after_by_rounding(x[0], x[1], format),
                }))
            }
            _ => self.expand_real(node),
        }
    }

    fn expand_iota(&mut self, axis: usize, shape: &Shape) -> Option<Value> {
        let size = shape.dims[axis];
        if size == 1 {
            return Some(self.splat(shape, 0));
        }
        if shape.rank() == 1 && !shape.element.is_complex() {
            return None;
        }
        let line = self.iota(shape.element.real(), size);
        let line = self.convert(line, shape.element);
        Some(self.broadcast(line, &shape.dims, &[axis]))
    }

    fn expand_broadcast(&mut self, axes: &[usize], operand: Value, dims: &[usize]) -> Option<Value> {
        let from = self.dims(operand);
        if axes.is_sorted() && !dims.contains(&1) && !from.contains(&1) {
            return (axes.len() == dims.len()).then_some(operand);
        }
        let targets = positions_in(&pick::<_, Dims>(axes, &long_axes(&from)), &long_axes(dims));
        let order = argsort(&targets);
        let operand = self.squeeze(operand);
        let operand = self.transpose(operand, &order);
        let repeated = self.broadcast(operand, &squeezed(dims), &pick::<_, Dims>(&targets, &order));
        Some(self.reshape(repeated, dims))
    }

    fn unify_factors(&mut self, node: &Instruction) -> Option<Value> {
        let (lhs, rhs, element) = (node.operands[0], node.operands[1], node.shape().element);
        let from = self.element(lhs);
        if from == self.element(rhs) && (from == element || library_widens(from, element)) {
            return None;
        }
        let operands = [self.convert(lhs, element), self.convert(rhs, element)];
        Some(self.emit_copy(node, &operands)[0])
    }
}
