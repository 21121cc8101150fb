//! Dynamic slices and updates.

use pjrt_cpu_ir::{BinaryOp, Dims, ElementType, Op, Shape, Value, Values};

use super::slice::stepped;
use crate::axes::{long_axes, pick};
use crate::rewriter::Rewriter;

impl Rewriter {
    /// Where a box starts once it is clamped to fit, if that is known.
    pub(super) fn known_starts(&self, starts: &[Value], dims: &[usize], sizes: &[usize]) -> Option<Dims> {
        let known = |axis: usize| {
            let (range, room) = (self.range(starts[axis]), (dims[axis] - sizes[axis]) as i128);
            (range.low.clamp(0, room) == range.high.clamp(0, room)).then_some(range.low.clamp(0, room) as usize)
        };
        (0..dims.len()).map(known).collect()
    }

    /// The starts, with zero wherever the box has no room to move, if that changes any.
    fn pin_starts(&mut self, starts: &[Value], dims: &[usize], sizes: &[usize]) -> Option<Values> {
        let pin = |axis: usize| if dims[axis] == sizes[axis] { self.splat_like(starts[axis], 0) } else { starts[axis] };
        Some((0..dims.len()).map(pin).collect::<Values>()).filter(|pinned| pinned[..] != *starts)
    }

    pub(super) fn simplify_dynamic_slice(
        &mut self,
        operand: Value,
        starts: &[Value],
        sizes: &[usize],
    ) -> Option<Value> {
        let (inner, from) = (self.definition(operand), self.dims(operand));
        if let Some(starts) = self.known_starts(starts, &from, sizes) {
            let dims: Vec<_> = starts.iter().zip(sizes).map(|(&start, &size)| stepped(start, size, 1)).collect();
            return Some(self.slice(operand, &dims));
        }
        if let Some(pinned) = self.pin_starts(starts, &from, sizes) {
            return Some(self.dynamic_slice(operand, &pinned, sizes));
        }
        let along = |this: &mut Self, source: Value, axes: &[usize]| {
            this.dynamic_slice(source, &pick::<_, Values>(starts, axes), &pick::<_, Dims>(sizes, axes))
        };
        match &inner.op {
            _ if from.contains(&1) => {
                let operand = self.squeeze(operand);
                let part = along(self, operand, &long_axes(&from));
                Some(self.reshape(part, sizes))
            }
            Op::Broadcast(axes) => {
                let part = along(self, inner.operands[0], axes);
                Some(self.broadcast(part, sizes, axes))
            }
            Op::Iota(_)
                if inner.shape().element.is_integer() && self.survives_conversion(starts[0], ElementType::S64) =>
            {
                let start = self.convert(starts[0], ElementType::S64);
                let start = self.binary_with(BinaryOp::Maximum, start, 0);
                let start = self.binary_with(BinaryOp::Minimum, start, (from[0] - sizes[0]) as i64);
                let start = self.convert(start, inner.shape().element);
                let (start, index) = (self.broadcast(start, sizes, &[]), self.iota(inner.shape().element, sizes[0]));
                Some(self.binary(BinaryOp::Add, index, start))
            }
            Op::DynamicUpdateSlice if inner.operands[2..] == *starts && self.dims(inner.operands[1])[..] == *sizes => {
                Some(inner.operands[1])
            }
            _ => None,
        }
    }

    pub(super) fn simplify_update(&mut self, operand: Value, update: Value, starts: &[Value]) -> Option<Value> {
        let (dims, sizes) = (self.dims(operand), self.dims(update));
        if dims == sizes {
            return Some(update);
        }
        if let Some(pinned) = self.pin_starts(starts, &dims, &sizes) {
            return Some(self.dynamic_update_slice(operand, update, &pinned));
        }
        let (old, new) = (self.definition(operand), self.definition(update));
        if new.op == Op::DynamicSlice && new.operands[0] == operand && new.operands[1..] == *starts {
            return Some(operand);
        }
        let same_box = |shape: &Shape| old.operands[2..] == *starts && shape.dims == sizes;
        (old.op == Op::DynamicUpdateSlice && same_box(self.shape(old.operands[1])) && self.has_one_use(operand))
            .then(|| self.dynamic_update_slice(old.operands[0], update, starts))
    }
}
