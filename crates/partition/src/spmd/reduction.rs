//! Reductions, windows, dots and convolutions along dimensions that are cut.

use pjrt_cpu_ir::{BinaryOp, CollectiveKind, Convolution, ElementType, Literal, Op, Shape, Value, Values, WindowDim};

use super::halo::Stretch;
use super::movement::cut_dims;
use super::{Local, Shard, Writer};
use crate::mesh::without;
use crate::rules::monoid;

/// The input that so many results of a window read, where each partition's first is so far behind the one before.
fn under_window(window: &WindowDim, results: usize, step: usize, end: usize) -> Stretch {
    let length = (results - 1) * window.stride + (window.size - 1) * window.window_dilation + 1;
    Stretch { offset: -window.low, step, length, end }
}

/// The window over an input that has its padding and its holes already.
fn bare(window: WindowDim) -> WindowDim {
    WindowDim { low: 0, high: 0, base_dilation: 1, ..window }
}

impl Writer<'_> {
    pub(super) fn identity(&mut self, op: BinaryOp, element: ElementType) -> Value {
        self.frame.builder.constant(Literal::scalar(element, op.identity(element)))
    }

    /// Combines the partitions' parts of a result. A sum stays in terms along the axes where it is wanted so.
    pub(super) fn combine_result(&mut self, local: &Local, part: Value, op: BinaryOp) -> Shard {
        let (mut shard, wanted) = (local.result(0, part), self.graph.slot(local.node.results[0]).spec.clone());
        shard.shape.element = self.frame.builder.shape(part).element;
        shard.spec.unreduced.extend_from_slice(&local.reduced);
        let axes = without(&local.reduced, if op == BinaryOp::Add { &wanted.unreduced } else { &[] });
        self.combine(shard, &axes, op, &wanted)
    }

    /// As [`Writer::combine_result`], and rounds once to the result's type.
    pub(super) fn finish_result(&mut self, local: &Local, part: Value, op: BinaryOp) -> Shard {
        let (shard, shape) = (self.combine_result(local, part, op), local.node.instruction.shape().clone());
        Shard { value: self.frame.builder.convert(shard.value, shape.element), shape, spec: shard.spec }
    }

    pub(super) fn reduce(&mut self, local: &Local, dims: &[usize]) -> Vec<Shard> {
        let Some(op) = monoid(&local.node.instruction.regions[0]) else { return self.reduce_twice(local, dims) };
        let mut input = local.operands[0].clone();
        let element = input.shape.element.accumulator(op);
        let [value, mut initial] =
            [input.value, local.operands[1].value].map(|own| self.frame.builder.convert(own, element));
        let identity = self.identity(op, element);
        input.value = value;
        let value = self.fill_padding(&input, |axis| local.reduced.contains(axis), identity);
        if !local.node.repeats_initial {
            initial = self.on_first(&local.reduced, initial, identity);
        }
        let part = self.frame.builder.reduce(op, value, initial, dims);
        vec![self.finish_result(local, part, op)]
    }

    /// With any other region, as for `argmax`, each partition reduces the results of all.
    fn reduce_twice(&mut self, local: &Local, dims: &[usize]) -> Vec<Shard> {
        let mut operands = local.values();
        let groups = self.groups(&local.results[0], &local.reduced);
        for (operand, part) in self.as_it_is(local, Op::Reduce(dims.into()), &operands).into_iter().enumerate() {
            let row = [&[1], &self.frame.builder.shape(part.value).dims[..]].concat();
            let row = self.frame.builder.reshape(part.value, &row);
            operands[operand] = self.exchange(CollectiveKind::AllGather(0), groups.clone(), row, None);
        }
        self.as_it_is(local, Op::Reduce([0][..].into()), &operands)
    }

    pub(super) fn reduce_window(&mut self, local: &Local, window: &[WindowDim]) -> Vec<Shard> {
        let (count, sizes) = (local.results.len(), self.shard_shapes(local).remove(0).dims);
        let (mut operands, mut left) = (local.values(), window.to_vec());
        for (place, input) in local.operands[..count].iter().enumerate() {
            for dim in cut_dims(input).filter(|&dim| window[dim] != WindowDim::UNIT) {
                let padding = match monoid(&local.node.instruction.regions[0]) {
                    Some(op) if !local.node.repeats_initial => self.identity(op, input.shape.element),
                    _ => operands[count + place],
                };
                let own = &window[dim];
                let stretch = under_window(own, sizes[dim], sizes[dim] * own.stride, input.shape.dims[dim]);
                operands[place] =
                    self.fetch_padded(input, operands[place], dim, (own.base_dilation - 1, padding), stretch);
                left[dim] = bare(*own);
            }
        }
        self.as_it_is(local, Op::ReduceWindow(left), &operands)
    }

    /// The partition's part of a product, with the sums in the type in which they accumulate.
    fn product(&mut self, local: &Local, op: Op, mut operands: Values) -> Vec<Shard> {
        if local.reduced.is_empty() {
            return self.as_it_is(local, op, &operands);
        }
        let shape = self.shard_shapes(local).remove(0);
        let wide = shape.element.accumulator(BinaryOp::Add);
        if wide != shape.element {
            operands.iter_mut().for_each(|operand| *operand = self.frame.builder.convert(*operand, shape.element));
        }
        let part = self.frame.builder.push(op, &operands, Shape::new(wide, &shape.dims));
        vec![self.finish_result(local, part, BinaryOp::Add)]
    }

    /// The operands of a product, with zeros in the padding of the dimensions that it sums, except for some.
    fn factors(&mut self, local: &Local, except: &[usize]) -> Values {
        let filled = |(place, operand): (usize, &Shard)| {
            let (zero, mut operand) = (self.zero(operand.shape.element), operand.clone());
            except.iter().filter(|_| place == 0).for_each(|&dim| operand.spec.dims[dim].clear());
            self.fill_padding(&operand, |axis| local.reduced.contains(axis), zero)
        };
        local.operands.iter().enumerate().map(filled).collect()
    }

    pub(super) fn dot(&mut self, local: &Local) -> Vec<Shard> {
        let operands = self.factors(local, &[]);
        self.product(local, local.node.instruction.op.clone(), operands)
    }

    pub(super) fn convolution(&mut self, local: &Local, numbers: &Convolution) -> Vec<Shard> {
        let (mut operands, mut own) = (self.factors(local, &numbers.input_spatial), numbers.clone());
        let (input, result) = (&local.operands[0], self.shard_shapes(local).remove(0).dims);
        let [image, kernel] = [0, 1].map(|place| self.frame.builder.shape(operands[place]).dims.clone());
        own.feature_groups = image[own.input_feature] / kernel[own.kernel_input_feature];
        own.batch_groups = image[own.input_batch] / result[own.output_batch];
        for (at, window) in own.window.iter_mut().enumerate() {
            let (dim, count) = (numbers.input_spatial[at], result[numbers.output_spatial[at]]);
            if input.spec.dims[dim].is_empty() || *window == WindowDim::UNIT {
                continue;
            }
            let taps = std::mem::replace(&mut window.size, kernel[numbers.kernel_spatial[at]]);
            let step = if window.size < taps { window.size * window.window_dilation } else { count * window.stride };
            let (stretch, zero) =
                (under_window(window, count, step, input.shape.dims[dim]), self.zero(input.shape.element));
            operands[0] = self.fetch_padded(input, operands[0], dim, (window.base_dilation - 1, zero), stretch);
            *window = bare(*window);
        }
        self.product(local, Op::Convolution(Box::new(own)), operands)
    }
}
