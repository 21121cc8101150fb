//! Reductions, windows and sorts.

use pjrt_cpu_ir::{
    BinaryOp, Computation, Dims, Direction, ElementType, Instruction, Op, Scalar, Shape, Shapes, SliceDim, Value,
    Values, WindowDim,
};

use super::arithmetic::is_right_identity;
use super::slice::stepped;
use crate::axes::{argsort, long_axes, pick, positions_in};
use crate::emit::is_mappable;
use crate::rewriter::{Rewriter, one};

/// The longest axis over which a running fold with an unusual body stays a window, which takes quadratic time.
const MAX_QUADRATIC_SCAN: usize = 32;

/// A sort stays a sort unless its slice keeps at most one element in so many.
const TOP_K_RATIO: usize = 4;

impl Rewriter {
    /// The reduction `node`, of other inputs and over other axes.
    fn reduce_again(&mut self, node: &Instruction, inputs: &[Value], mut axes: Dims) -> Values {
        axes.sort_unstable();
        let shape = self.shape(inputs[0]);
        let dims = shape.sizes_of(&shape.other_axes(&axes));
        let shapes = node.shapes.iter().map(|result| Shape::new(result.element, &dims)).collect();
        let operands = [inputs, &node.operands[inputs.len()..]].concat();
        self.emit_many(Op::Reduce(axes), &operands, node.regions.clone(), shapes)
    }

    /// Combines each element with the initial values of a reduction whose body is mappable.
    fn combine_with_initial(&mut self, node: &Instruction, values: &[Value]) -> Values {
        let initial = &node.operands[values.len()..];
        let mut arguments: Values =
            initial.iter().map(|&value| self.broadcast(value, &node.shape().dims, &[])).collect();
        arguments.extend_from_slice(values);
        self.map(&node.regions[0], &arguments)
    }

    pub(super) fn simplify_reduce(&mut self, axes: &[usize], node: &Instruction) -> Option<Values> {
        let (inputs, dims) = (&node.operands[..node.shapes.len()], &node.shape().dims);
        let shape = self.shape(inputs[0]).clone();
        if axes.is_empty() && is_mappable(&node.regions[0]) {
            return Some(self.combine_with_initial(node, inputs));
        }
        if shape.dims.contains(&1) || !axes.is_sorted() {
            let inputs: Values = inputs.iter().map(|&input| self.squeeze(input)).collect();
            let results = self.reduce_again(node, &inputs, positions_in(axes, &long_axes(&shape.dims)));
            return Some(self.reshape_all(&results, dims));
        }
        let kept = shape.other_axes(axes);
        // Only a sum or the like may take its elements in another order.
        let is_commutative = matches!(
            node.regions[0].plain_combiner(),
            Some(
                BinaryOp::Add
                    | BinaryOp::Multiply
                    | BinaryOp::Maximum
                    | BinaryOp::Minimum
                    | BinaryOp::And
                    | BinaryOp::Or
            )
        );
        if (axes.len() == 1 || is_commutative)
            && let Some((inputs, permutation)) = self.undo_transposes(inputs)
        {
            let results = self.reduce_again(node, &inputs, pick(&permutation, axes));
            let order = argsort(&argsort(&pick::<_, Dims>(&permutation, &kept)));
            return Some(results.iter().map(|&result| self.transpose(result, &order)).collect());
        }
        let &[input] = inputs else { return None };
        let inner = self.definition(input);
        let Op::Broadcast(varying) = &inner.op else { return None };
        let needed: Dims = (0..shape.rank()).filter(|axis| varying.contains(axis) || axes.contains(axis)).collect();
        if needed.len() == shape.rank() {
            return None;
        }
        let smaller = self.broadcast(inner.operands[0], &shape.sizes_of(&needed), &positions_in(varying, &needed));
        let result = self.reduce_again(node, &[smaller], positions_in(axes, &needed))[0];
        Some(one(self.broadcast(result, dims, &positions_in(&needed, &kept))))
    }

    /// Finds the windows that cover whole axes, or that run from one end of an axis up to each element.
    pub(super) fn simplify_reduce_window(&mut self, window: &[WindowDim], node: &Instruction) -> Option<Values> {
        let (inputs, region) = (&node.operands[..node.shapes.len()], &node.regions[0]);
        let sliding: Dims = (0..window.len()).filter(|&axis| window[axis] != WindowDim::UNIT).collect();
        let dims = self.dims(inputs[0]);
        let is_whole = |&axis: &usize| {
            window[axis] == WindowDim { size: dims[axis], stride: window[axis].stride, ..WindowDim::UNIT }
        };
        if !sliding.is_empty() && sliding.iter().all(is_whole) {
            let totals = self.reduce_again(node, inputs, sliding);
            return Some(self.reshape_all(&totals, &node.shape().dims));
        }
        let axis = match sliding[..] {
            [] => return is_mappable(region).then(|| self.combine_with_initial(node, inputs)),
            [axis] => axis,
            _ => return None,
        };
        let size = self.shape(inputs[0]).dims[axis];
        let reverse = window[axis].low == 0;
        let (low, high) = if reverse { (0, size as i64 - 1) } else { (size as i64 - 1, 0) };
        if window[axis] != (WindowDim { size, low, high, ..WindowDim::UNIT }) {
            return None;
        }
        match region.plain_combiner().filter(|_| !self.session.in_scalar_region.get()) {
            Some(combine @ (BinaryOp::Add | BinaryOp::Multiply | BinaryOp::Maximum | BinaryOp::Minimum)) => {
                let running = self.emit(Op::Scan { axis, reverse, combine }, inputs, node.shape().clone());
                // How often a sum takes its initial zero is open, so it need not take it at all.
                let is_idle = |initial: Scalar| match (combine, initial) {
                    (BinaryOp::Add, Scalar::Float(0.0) | Scalar::Complex(0.0, 0.0)) => true,
                    (BinaryOp::Multiply, Scalar::Complex(1.0, 0.0)) => true,
                    _ => is_right_identity(combine, node.shape().element, initial),
                };
                let idle = self.splat_value(node.operands[1]).is_some_and(is_idle);
                Some(if idle { one(running) } else { self.combine_with_initial(node, &[running]) })
            }
            _ if size > MAX_QUADRATIC_SCAN && is_mappable(region) => {
                let running = self.scan_by_pairs(region, inputs, axis, reverse);
                Some(self.combine_with_initial(node, &running))
            }
            _ => None,
        }
    }

    /// Folds each pair of neighbours, scans those, and fills in the elements between: two combinations for each element.
    fn scan_by_pairs(&mut self, region: &Computation, inputs: &[Value], axis: usize, reverse: bool) -> Values {
        let size = self.shape(inputs[0]).dims[axis];
        if size < 2 {
            return inputs.into();
        }
        // Positions count from the end at which the scan starts.
        let take = |this: &mut Self, values: &[Value], first: usize, count: usize, stride: usize| -> Values {
            let part = |&value: &Value| {
                let (mut dims, span) = (this.whole(value), (count - 1) * stride + 1);
                let start = if reverse { dims[axis].limit - first - span } else { first };
                dims[axis] = stepped(start, count, stride);
                this.slice(value, &dims)
            };
            values.iter().map(part).collect()
        };
        let combine = |this: &mut Self, early: Values, late: Values| {
            let combined = this.map(region, &if reverse { [late, early] } else { [early, late] }.concat());
            combined.iter().for_each(|&value| this.mark_shared(value));
            combined
        };
        let join = |this: &mut Self, early: Values, late: Values, axis: usize| -> Values {
            let pieces = early.into_iter().zip(late).map(|(a, b)| if reverse { [b, a] } else { [a, b] });
            pieces.map(|pieces| this.concatenate(&pieces, axis)).collect()
        };
        let (pairs, between) = (size / 2, (size - 1) / 2);
        let [early, late] = [0, 1].map(|first| take(self, inputs, first, pairs, 2));
        let folded = combine(self, early, late);
        let mut odd = self.scan_by_pairs(region, &folded, axis, reverse);
        let mut even = take(self, inputs, 0, 1, 1);
        if between > 0 {
            let (before, own) = (take(self, &odd, 0, between, 1), take(self, inputs, 2, between, 2));
            let later = combine(self, before, own);
            even = join(self, even, later, axis);
        }
        if size % 2 == 1 {
            let filler = take(self, inputs, 0, 1, 1);
            odd = join(self, odd, filler, axis);
        }
        let mut dims = self.dims(even[0]);
        dims.insert(axis + 1, 1);
        let [even, odd] = [even, odd].map(|values| self.reshape_all(&values, &dims));
        let woven = join(self, even, odd, axis + 1);
        dims.remove(axis + 1);
        dims[axis] *= 2;
        let woven = self.reshape_all(&woven, &dims);
        take(self, &woven, 0, size, 1)
    }

    /// The first few of a sort's keys, or of their original positions, come from a top-k.
    pub(super) fn head_of_sort(
        &mut self,
        dims: &[SliceDim],
        axis: usize,
        sort: &Instruction,
        result: usize,
    ) -> Option<Value> {
        let (keys, comparator, shape) = (sort.operands[0], &sort.regions[0], sort.shape());
        let test = comparator.definition(comparator.results()[0]);
        let Op::Compare { direction: direction @ (Direction::Lt | Direction::Gt), total_order } = test.op else {
            return None;
        };
        let is_total = shape.element.is_integer() || (total_order && shape.element.is_float());
        let is_short = dims[axis].limit <= shape.dims[axis] / TOP_K_RATIO && i32::try_from(shape.dims[axis]).is_ok();
        if test.operands[..] != comparator.parameters()[..2] || !is_total || !is_short || axis + 1 != shape.rank() {
            return None;
        }
        if result > 0 && !self.counts_along(sort.operands[result], axis) {
            return None;
        }
        let mut head = shape.clone();
        head.dims[axis] = dims[axis].limit;
        let shapes: Shapes = [head.clone(), head.with_element(ElementType::S32)].into_iter().collect();
        let top = self.emit_many(Op::TopK { largest: direction == Direction::Gt }, &[keys], Vec::new(), shapes);
        let value = self.convert(top[result.min(1)], sort.shapes[result].element);
        Some(self.slice(value, dims))
    }

    /// Whether each element is its own index along an axis.
    fn counts_along(&self, value: Value, axis: usize) -> bool {
        let node = self.definition(value);
        match &node.op {
            Op::Iota(_) => true,
            Op::Broadcast(axes) => axes[..] == [axis] && matches!(self.op(node.operands[0]), Op::Iota(_)),
            _ => false,
        }
    }
}
