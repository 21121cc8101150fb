//! Programs from raw bytes. Types and attributes are chosen with no regard for sense, and the verifier keeps what it can.

use std::sync::Arc;

use libfuzzer_sys::arbitrary::Unstructured;
use pjrt_cpu::ir::{
    BinaryOp, Computation, Convolution, Dims, Direction, DotDims, FftKind, GatherDims, Op, PadDim, Region,
    RngAlgorithm, RngDistribution, ScatterDims, SliceDim, Transposition, TriangularSolve, UnaryOp, Value, Values,
    WindowDim,
};
use pjrt_cpu::{Builder, ElementType, Shape};

const MAX_STEPS: usize = 8;
const SIZES: [usize; 16] = [2, 1, 3, 0, 4, 2, 1, 5, 3, 7, 8, 17, 33, 70, 1 << 31 | 1, 1 << 40];
const STEPS: [usize; 12] = [1, 1, 1, 1, 2, 2, 3, 5, 64, 1 << 32, 1 << 55, i64::MAX as usize];
const OFFSETS: [i64; 14] = [0, 0, 0, 0, 1, 1, -1, 2, -2, 9, -9, 1 << 32, -(1 << 32), 1 << 55];

/// A program, and whether its results have only one right value.
pub fn program(bytes: &[u8]) -> Option<(Computation, bool)> {
    let (builder, pool) = Default::default();
    let mut generator = Generator { choices: Unstructured::new(bytes), builder, pool, is_exact: true };
    let shape = Shape { element: generator.element(), dims: generator.list(4, |g| g.pick(&SIZES)) };
    let first = generator.operand(shape)?;
    generator.pool.push(first);
    for _ in 0..MAX_STEPS {
        if !generator.choices.is_empty() {
            let results = generator.step();
            generator.pool.extend(results.into_iter().flatten());
        }
    }
    let used: Vec<_> = generator.builder.instructions().iter().flat_map(|node| node.operands.clone()).collect();
    generator.pool.retain(|value| !used.contains(value));
    Some((generator.builder.finish(&generator.pool).ok()?, generator.is_exact))
}

struct Generator<'a> {
    choices: Unstructured<'a>,
    builder: Builder,
    pool: Vec<Value>,
    is_exact: bool,
}

impl Generator<'_> {
    fn below(&mut self, limit: usize) -> usize {
        self.choices.choose_index(limit).unwrap_or(0)
    }

    fn flag(&mut self) -> bool {
        self.below(2) == 1
    }

    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())]
    }

    fn list(&mut self, longest: usize, item: fn(&mut Self) -> usize) -> Dims {
        (0..self.below(longest + 1)).map(|_| item(self)).collect()
    }

    fn element(&mut self) -> ElementType {
        use ElementType::*;
        if self.flag() {
            self.pick(&ElementType::ALL[..ElementType::ALL.len() - 1])
        } else {
            self.pick(&[S32, F32, U8, S64])
        }
    }

    fn index_element(&mut self) -> ElementType {
        self.pick(&ElementType::ALL[1..13])
    }

    fn permutation(&mut self, rank: usize) -> Dims {
        let mut rest: Dims = (0..rank).collect();
        (0..rank).map(|taken| rest.remove(self.below(rank - taken))).collect()
    }

    fn some_axes(&mut self, rank: usize) -> Dims {
        self.permutation(rank)[..self.below(rank + 1)].into()
    }

    fn sorted_axes(&mut self, count: usize, rank: usize) -> Dims {
        let mut axes = Dims::from(&self.permutation(rank)[..count]);
        axes.sort_unstable();
        axes
    }

    /// An earlier value, a repeated constant or a new parameter.
    fn operand(&mut self, shape: Shape) -> Option<Value> {
        shape.check().ok()?;
        let earlier = self.pool.iter().copied().rfind(|&value| *self.builder.shape(value) == shape);
        Some(match (self.below(4), earlier) {
            (0 | 1, Some(value)) => value,
            (2, _) => {
                let value = self.pick(&[0, 1, -1, 2, 64, i64::from(i32::MIN), i64::MAX, i64::MIN]);
                self.builder.splat(&shape, value)
            }
            _ => self.builder.parameter(shape),
        })
    }

    fn starts(&mut self, rank: usize) -> Option<Values> {
        (0..rank).map(|_| Some(Shape::scalar(self.index_element())).and_then(|shape| self.operand(shape))).collect()
    }

    fn box_in(&mut self, shape: &Shape) -> Dims {
        shape.dims.iter().map(|&size| if self.flag() { size } else { self.pick(&SIZES).min(size) }).collect()
    }

    fn window(&mut self, rank: usize) -> Vec<WindowDim> {
        let dimension = |_| WindowDim {
            size: self.pick(&SIZES),
            stride: self.pick(&STEPS),
            low: self.pick(&OFFSETS),
            high: self.pick(&OFFSETS),
            base_dilation: self.pick(&STEPS),
            window_dilation: self.pick(&STEPS),
            reversed: false,
        };
        (0..rank).map(dimension).collect()
    }

    fn combiner(&mut self, element: ElementType) -> Option<Region> {
        use BinaryOp::*;
        Builder::new().binary_region(self.pick(&[Add, Maximum, Minimum, Multiply, Or, And, Xor]), element)
    }

    fn comparator(&mut self, element: ElementType) -> Option<Region> {
        let mut body = Builder::new();
        let [a, b] = [(); 2].map(|()| body.parameter(Shape::scalar(element)));
        let direction = self.pick(Direction::ALL);
        self.is_exact &= matches!(direction, Direction::Lt | Direction::Gt);
        let result = body.compare(direction, a, b);
        body.finish(&[result]).ok().map(Arc::new)
    }

    /// Adds an instruction if it is valid. `open` is as in [`Builder::push_inferred`].
    fn attempt(&mut self, op: Op, operands: &[Value], regions: &[Region], open: &[Shape]) -> Option<Values> {
        let mut trial = Builder::new();
        let parameters: Values =
            operands.iter().map(|&value| trial.parameter(self.builder.shape(value).clone())).collect();
        let results = trial.push_inferred(op.clone(), &parameters, regions.to_vec(), open);
        let trial = trial.finish(&results).ok()?;
        let has_floats =
            trial.parameter_shapes().chain(trial.result_shapes()).any(|shape| shape.element.real().is_float());
        let moves = matches!(op, Op::Broadcast(_) | Op::Reshape | Op::Transpose(_) | Op::Reverse(_) | Op::Slice(_))
            || matches!(
                op,
                Op::Pad(_) | Op::Concatenate(_) | Op::DynamicSlice | Op::DynamicUpdateSlice | Op::Gather(_)
            );
        self.is_exact &= (moves || !has_floats) && !matches!(op, Op::Rng(_));
        self.builder.try_push(op, operands, regions.to_vec(), trial.result_shapes().cloned().collect()).ok()
    }

    fn step(&mut self) -> Option<Values> {
        let age = self.below(self.pool.len().min(3));
        let x = self.pool[self.pool.len() - 1 - age];
        let shape = self.builder.shape(x).clone();
        match self.below(7) {
            0 => self.elementwise(x, shape),
            1 | 2 => self.movement(x, shape),
            3 => self.indexing(x, shape),
            4 => self.reduction(x, shape),
            5 => self.product(x, shape),
            _ => self.routine(x, shape),
        }
    }

    fn elementwise(&mut self, x: Value, shape: Shape) -> Option<Values> {
        let (op, mut operands) = match self.below(9) {
            0 => (Op::Unary(self.pick(UnaryOp::ALL)), vec![]),
            1 | 2 => (Op::Binary(self.pick(BinaryOp::ALL)), vec![self.operand(shape.clone())?]),
            3 => (
                Op::Compare { direction: self.pick(Direction::ALL), total_order: self.flag() },
                vec![self.operand(shape.clone())?],
            ),
            4 => (Op::Select, vec![self.operand(shape.with_element(ElementType::Pred))?, self.operand(shape.clone())?]),
            5 => (
                if self.flag() { Op::Clamp } else { Op::Fma },
                vec![self.operand(shape.clone())?, self.operand(shape.clone())?],
            ),
            6 => (
                Op::ReducePrecision {
                    exponent_bits: self.pick(&SIZES) as u32,
                    mantissa_bits: self.pick(&SIZES) as u32,
                },
                vec![],
            ),
            7 => (Op::Convert, vec![]),
            _ => (Op::Bitcast, vec![]),
        };
        operands.push(x);
        let open = shape.with_element(self.element());
        self.attempt(op, &operands, &[], &[open])
    }

    fn movement(&mut self, x: Value, mut shape: Shape) -> Option<Values> {
        let (rank, mut operands) = (shape.rank(), vec![x]);
        let op = match self.below(8) {
            0 => {
                let mut dims = Dims::from([self.list(2, |g| g.pick(&SIZES)).to_vec(), vec![3; rank]].concat());
                let axes = Dims::from(&self.permutation(dims.len())[..rank]);
                axes.iter()
                    .zip(&shape.dims)
                    .filter(|&(_, &size)| size != 1)
                    .for_each(|(&axis, &size)| dims[axis] = size);
                shape.dims = dims;
                Op::Broadcast(axes)
            }
            1 => {
                let mut dims = self.list(3, |g| g.pick(&SIZES));
                dims.insert(
                    self.below(dims.len() + 1),
                    shape.count() / Shape::new(shape.element, &dims).count().max(1),
                );
                shape.dims = dims;
                Op::Reshape
            }
            2 => Op::Transpose(self.permutation(rank)),
            3 => Op::Reverse(self.some_axes(rank)),
            4 => {
                let lengths = self.box_in(&shape);
                let range = |(length, &size): (usize, &usize)| {
                    let start = self.pick(&SIZES).min(size - length);
                    SliceDim { start, limit: start + length, stride: self.pick(&STEPS) }
                };
                Op::Slice(lengths.into_iter().zip(&shape.dims).map(range).collect())
            }
            5 => {
                operands.push(self.operand(Shape::scalar(shape.element))?);
                let pad =
                    |_| PadDim { low: self.pick(&OFFSETS), high: self.pick(&OFFSETS), interior: self.pick(&STEPS) - 1 };
                Op::Pad((0..rank).map(pad).collect())
            }
            6 => {
                let axis = self.below(rank);
                *shape.dims.get_mut(axis)? = self.pick(&SIZES);
                operands.insert(self.below(2), self.operand(shape.clone())?);
                Op::Concatenate(axis)
            }
            _ => {
                operands.clear();
                Op::Iota(self.below(rank))
            }
        };
        self.attempt(op, &operands, &[], &[shape])
    }

    fn indexing(&mut self, x: Value, shape: Shape) -> Option<Values> {
        let (kind, rank, mut part) = (self.below(4), shape.rank(), Shape::new(shape.element, &self.box_in(&shape)));
        if kind < 2 {
            let (op, front) = if kind == 0 {
                (Op::DynamicSlice, vec![x])
            } else {
                (Op::DynamicUpdateSlice, vec![x, self.operand(part.clone())?])
            };
            let starts = self.starts(rank)?;
            return self.attempt(op, &[&front[..], &starts].concat(), &[], &[part]);
        }
        let (order, batched) = (self.permutation(rank), self.below(rank.min(1) + 1));
        let (batching, others) = order.split_at(batched);
        let (mapped, dropped) = (&others[..self.below(others.len() + 1)], &others[self.below(others.len() + 1)..]);
        batching.iter().chain(dropped).for_each(|&axis| part.dims[axis] = part.dims[axis].min(1));
        let mut listed = shape.sizes_of(batching);
        listed.extend(self.list(2, |g| g.pick(&SIZES)));
        let (mut indices, index_vector_dim) = (listed.clone(), batched + self.below(listed.len() - batched + 1));
        indices.insert(index_vector_dim, mapped.len());
        let indices = Some(Shape::new(self.index_element(), &indices)).and_then(|shape| self.operand(shape))?;
        let kept = shape.other_axes(&[batching, dropped].concat());
        let window_axes = self.sorted_axes(kept.len(), kept.len() + listed.len());
        if kind == 2 {
            let dims = GatherDims {
                offset_dims: window_axes,
                collapsed_slice_dims: dropped.into(),
                operand_batching_dims: batching.into(),
                start_indices_batching_dims: (0..batched).collect(),
                start_index_map: mapped.into(),
                index_vector_dim,
                slice_sizes: part.dims,
            };
            return self.attempt(Op::Gather(dims.into()), &[x, indices], &[], &[]);
        }
        window_axes.iter().zip(&kept).for_each(|(&position, &axis)| listed.insert(position, part.dims[axis]));
        let (updates, body) = (self.operand(Shape::new(shape.element, &listed))?, self.combiner(shape.element)?);
        let dims = ScatterDims {
            update_window_dims: window_axes,
            inserted_window_dims: dropped.into(),
            input_batching_dims: batching.into(),
            scatter_indices_batching_dims: (0..batched).collect(),
            scatter_dims_to_operand_dims: mapped.into(),
            index_vector_dim,
        };
        self.attempt(Op::Scatter(dims.into()), &[x, indices, updates], &[body], &[])
    }

    fn reduction(&mut self, x: Value, shape: Shape) -> Option<Values> {
        let (initial, body) = (self.operand(Shape::scalar(shape.element))?, self.combiner(shape.element)?);
        let (kind, axes) = (self.below(4), self.some_axes(shape.rank()));
        if kind == 0 {
            return self.attempt(Op::Reduce(axes), &[x, initial], &[body], &[]);
        } else if kind == 1 {
            let comparator = self.comparator(shape.element)?;
            return self.attempt(Op::Sort(*axes.first()?), &[x], &[comparator], &[]);
        }
        let mut window = vec![WindowDim::UNIT; shape.rank()];
        axes.iter().zip(self.window(axes.len())).for_each(|(&axis, dim)| window[axis] = dim);
        let pooled = self.attempt(Op::ReduceWindow(window.clone()), &[x, initial], std::slice::from_ref(&body), &[])?;
        if kind == 2 {
            return Some(pooled);
        }
        let regions = [self.comparator(shape.element)?, body];
        self.attempt(Op::SelectAndScatter(window), &[x, pooled[0], initial], &regions, &[])
    }

    fn product(&mut self, x: Value, shape: Shape) -> Option<Values> {
        let [rhs_element, result] = [(); 2].map(|()| if self.flag() { self.element() } else { shape.element });
        let (op, sizes, order) = if self.flag() {
            let paired = self.some_axes(shape.rank());
            let sizes = [shape.sizes_of(&paired), self.list(2, |g| g.pick(&SIZES))].concat();
            let (order, batch) = (self.permutation(sizes.len()), self.below(paired.len() + 1));
            let dims = DotDims {
                lhs_batch: paired[..batch].into(),
                lhs_contracting: paired[batch..].into(),
                rhs_batch: order[..batch].into(),
                rhs_contracting: order[batch..paired.len()].into(),
            };
            (Op::Dot(dims.into()), sizes, order)
        } else {
            let mut window = self.window(shape.rank().checked_sub(2)?);
            window.iter_mut().for_each(|dim| dim.reversed = self.flag());
            let [input, kernel, output] = [(); 3].map(|()| self.permutation(shape.rank()));
            let groups = self.pick(&[1, 1, 2, shape.dims[input[0]], shape.dims[input[1]]]).max(1);
            let (feature_groups, batch_groups) = if self.flag() { (1, groups) } else { (groups, 1) };
            let features = [shape.dims[input[1]] / feature_groups, groups.checked_mul(self.pick(&SIZES))?];
            let sizes = features.into_iter().chain(window.iter().map(|dim| dim.size)).collect();
            let convolution = Convolution {
                window,
                input_batch: input[0],
                input_feature: input[1],
                input_spatial: input[2..].into(),
                kernel_input_feature: kernel[0],
                kernel_output_feature: kernel[1],
                kernel_spatial: kernel[2..].into(),
                output_batch: output[0],
                output_feature: output[1],
                output_spatial: output[2..].into(),
                feature_groups,
                batch_groups,
            };
            (Op::Convolution(convolution.into()), sizes, kernel)
        };
        let mut rhs = Shape::new(rhs_element, &sizes);
        order.iter().zip(sizes).for_each(|(&axis, size)| rhs.dims[axis] = size);
        let rhs = self.operand(rhs)?;
        self.attempt(op, &[x, rhs], &[], &[Shape::scalar(result)])
    }

    fn routine(&mut self, x: Value, shape: Shape) -> Option<Values> {
        let (part, scalar) = (Shape::new(shape.element, &self.box_in(&shape)), Shape::scalar(shape.element));
        let (op, operands, open) = match self.below(6) {
            0 => (Op::TopK { largest: self.flag() }, vec![x], vec![part]),
            1 => {
                let (kind, mut lengths) =
                    (self.pick(FftKind::ALL), Dims::from(&shape.dims[self.below(shape.rank())..]));
                if kind == FftKind::Irfft {
                    *lengths.last_mut()? = (2 * lengths.last()?).saturating_sub(1 + self.below(2));
                }
                (Op::Fft(kind, lengths), vec![x], vec![])
            }
            2 => (Op::Cholesky { lower: self.flag() }, vec![x], vec![]),
            3 => {
                let [left_side, lower, unit_diagonal] = [(); 3].map(|()| self.flag());
                let solve =
                    TriangularSolve { left_side, lower, unit_diagonal, transpose: self.pick(Transposition::ALL) };
                let mut square = shape.clone();
                let matrix = square.dims.last_chunk_mut::<2>()?;
                *matrix = [matrix[usize::from(!left_side)]; 2];
                (Op::TriangularSolve(solve), vec![self.operand(square)?, x], vec![])
            }
            4 => {
                let state = Shape::new(
                    self.pick(&[ElementType::U64, ElementType::U32, ElementType::S64]),
                    &[2 + self.below(5)],
                );
                (
                    Op::RngBitGenerator(self.pick(RngAlgorithm::ALL)),
                    vec![self.operand(state.clone())?],
                    vec![state, shape],
                )
            }
            _ => (
                Op::Rng(self.pick(RngDistribution::ALL)),
                vec![self.operand(scalar.clone())?, self.operand(scalar)?],
                vec![shape],
            ),
        };
        self.attempt(op, &operands, &[], &open)
    }
}
