//! Runs a depthwise convolution and the pointwise layers around it on one band of an image after another.
//!
//! The wide arrays between them then stay in the cache of one core. The rows that neighbouring bands share, their
//! *halo*, are computed by both.

use std::collections::BTreeSet;

use pjrt_cpu_ir::{
    BinaryOp, Builder, Computation, Convolution, Dims, Direction, ElementType, Instruction, Op, Result, RowTiles,
    Shape, Value, ValueMap, Values, WindowDim,
};
use pjrt_cpu_target::Target;
use rustc_hash::FxHashMap;

/// How many instructions before and after the convolution may join it.
const REACH: usize = 32;
/// A band needs pixels enough to repay its pass over the weights.
const FEWEST_PIXELS: usize = 96;
/// It may have one row of halo for so many of its own.
const ROWS_PER_HALO: usize = 3;

/// A depthwise convolution and the work on single pixels that goes with it.
struct Chain {
    convolution: usize,
    /// Their positions. Only the last is read by others.
    members: BTreeSet<usize>,
    /// The bands of each image.
    bands: usize,
}

/// Whether a convolution's images are rows of pixels whose features come last.
fn has_pixels(own: &Convolution) -> bool {
    let [input, output] = [(own.input_batch, &own.input_spatial), (own.output_batch, &own.output_spatial)];
    [input, output].iter().all(|(batch, spatial)| *batch == 0 && spatial[..] == [1, 2]) && own.batch_groups == 1
}

/// The window over the rows, if an instruction is a depthwise convolution of such images.
fn row_window(instruction: &Instruction) -> Option<&WindowDim> {
    let Op::Convolution(own) = &instruction.op else { return None };
    let is_depthwise = has_pixels(own) && own.feature_groups > 1 && own.feature_groups == instruction.shape().dims[3];
    let meets_image = |rows: &WindowDim| [rows.low, rows.high].iter().all(|own| (0..extent(rows) as i64).contains(own));
    own.window.first().filter(|rows| is_depthwise && rows.base_dilation == 1 && meets_image(rows))
}

fn extent(window: &WindowDim) -> usize {
    (window.size - 1) * window.window_dilation + 1
}

/// The images, rows and columns of an array of pixels. A lone image may have lost its axis.
fn pixels(shape: &Shape) -> Option<[usize; 3]> {
    match shape.dims[..] {
        [images, rows, columns, _] => Some([images, rows, columns]),
        [rows, columns, _] => Some([1, rows, columns]),
        _ => None,
    }
}

fn is_product(instruction: &Instruction) -> bool {
    matches!(instruction.op, Op::Dot(_) | Op::Convolution(_))
}

/// Whether each pixel of an instruction's result needs only that pixel of its images.
fn is_pointwise(computation: &Computation, own: &Instruction) -> bool {
    let shape = |k: usize| computation.shape(own.operands[k]);
    let is_single = |dim: &WindowDim| (dim.size, dim.stride, dim.low, dim.high, dim.base_dilation) == (1, 1, 0, 0, 1);
    match &own.op {
        Op::Reshape => pixels(shape(0)).is_some() && pixels(shape(0)) == pixels(own.shape()),
        Op::Convolution(convolution) => has_pixels(convolution) && convolution.window.iter().all(is_single),
        Op::Dot(dims) => {
            dims.lhs_batch.is_empty() && dims.lhs_contracting[..] == [shape(0).rank() - 1] && shape(1).rank() == 2
        }
        op => op.is_elementwise(),
    }
}

impl Chain {
    /// The chain around a convolution, from the instructions at `first` and later.
    fn around(
        computation: &Computation,
        uses: &[usize],
        first: usize,
        convolution: usize,
        target: Target,
    ) -> Option<Self> {
        let instructions = computation.instructions();
        let (own, rows) = (&instructions[convolution], row_window(&instructions[convolution])?);
        let mut members = Self::after(computation, uses, convolution);
        // The uses of each value by members that take it as an image.
        let mut inside = FxHashMap::from_iter([(own.operands[0].instruction(), 1)]);
        for position in (first.max(convolution.saturating_sub(REACH))..convolution).rev() {
            let before = &instructions[position];
            if inside.get(&position) == Some(&uses[position]) && is_pointwise(computation, before) {
                members.insert(position);
                let images = before
                    .operands
                    .iter()
                    .filter(|&&operand| !is_product(before) && computation.shape(operand).rank() > 0);
                images.for_each(|operand| *inside.entry(operand.instruction()).or_default() += 1);
            }
        }
        let products = |range| members.range::<usize, _>(range).any(|&member| is_product(&instructions[member]));
        let (recomputes, goes_on) = (products(0..convolution), products(convolution + 1..usize::MAX));
        if !recomputes {
            // The product before can finish its own results.
            members.retain(|&member| member >= convolution);
        }
        let (input, [images, height, width]) = (computation.shape(own.operands[0]), pixels(own.shape())?);
        let bytes = input.bytes() + own.shape().bytes();
        let halo = extent(rows).saturating_sub(rows.stride);
        let suits = |&bands: &usize| {
            let own_rows = height / bands * rows.stride;
            height.is_multiple_of(bands)
                && images * bands > 1
                && height / bands * width >= FEWEST_PIXELS
                && own_rows as i64 >= rows.low.max(rows.high)
                && (bands == 1 || !recomputes || own_rows >= ROWS_PER_HALO * halo)
        };
        let fewest = (bytes / images).div_ceil(target.caches.l2 / 4 * 3).max(1);
        let bands = (fewest..=2 * fewest).filter(suits).min_by_key(|bands| images * bands % 2)?;
        ((recomputes || goes_on) && bytes >= target.caches.l2 / 4).then_some(Self { convolution, members, bands })
    }

    /// The convolution and the most that can follow it with only one result, up to a second product.
    fn after(computation: &Computation, uses: &[usize], convolution: usize) -> BTreeSet<usize> {
        let (mut members, mut last) = (BTreeSet::from([convolution]), convolution);
        let (mut open_uses, mut has_product) = (uses[convolution], false);
        for (position, own) in computation.instructions().iter().enumerate().skip(convolution + 1).take(REACH) {
            let is_member = |operand: &&Value| members.contains(&operand.instruction());
            let reads = own.operands.iter().filter(is_member).count();
            if reads == 0 {
                continue;
            }
            if !is_pointwise(computation, own) || is_product(own) && (has_product || is_member(&&own.operands[1])) {
                break;
            }
            members.insert(position);
            (open_uses, has_product) = (open_uses - reads + uses[position], has_product || is_product(own));
            last = if open_uses == uses[position] { position } else { last };
        }
        members.retain(|&member| member <= last);
        members
    }

    /// Adds the `row_tiles`, and returns its result.
    fn add(&self, computation: &Computation, builder: &mut Builder, map: &ValueMap) -> Result<Value> {
        let own = &computation.instructions()[self.convolution];
        let count = own.shape().dims[0] * self.bands;
        let sources = self.sources(computation);
        let mut tile = Builder::new();
        let shape = |&(value, is_cut): &(Value, bool)| match computation.shape(value) {
            shape if is_cut => with_rows(shape, own.shape().dims[1] / self.bands),
            shape => shape.clone(),
        };
        let mut arguments: Values = sources.iter().map(|source| tile.parameter(shape(source))).collect();
        let (index, bands) = (tile.parameter(Shape::scalar(ElementType::S64)), tile.index(self.bands));
        let [image, band] = [BinaryOp::Divide, BinaryOp::Remainder].map(|op| tile.binary(op, index, bands));
        arguments.extend([image, band]);

        // The first band and the last have padding, so each has code of its own.
        let mut kinds = vec![0, 1.min(self.bands - 1), self.bands - 1];
        kinds.dedup();
        let mut choice = tile.splat(&Shape::scalar(ElementType::S32), 0);
        for &first in &kinds[1..] {
            let first = tile.index(first);
            let is_later = tile.compare(Direction::Ge, band, first);
            let is_later = tile.convert(is_later, ElementType::S32);
            choice = tile.add(choice, is_later);
        }
        let branch = |&like: &usize| {
            tile.region(&arguments, |builder, given| {
                let made = sources.iter().copied().zip(given.iter().copied()).collect();
                Ok([Band::new(
                    computation,
                    self,
                    builder,
                    made,
                    [given[given.len() - 2], given[given.len() - 1]],
                    like,
                )
                .result()][..]
                    .into())
            })
        };
        let regions = kinds.iter().map(branch).collect::<Result<_>>()?;
        let results = tile.push_inferred(Op::Case, &[&[choice], &arguments[..]].concat(), regions, &[]);

        let step = |&(value, is_cut): &(Value, bool)| if is_cut { computation.shape(value).count() / count } else { 0 };
        let op = Op::RowTiles(Box::new(RowTiles { count, operand_steps: sources.iter().map(step).collect() }));
        let operands: Values = sources.iter().map(|source| map.get(source.0)).collect();
        builder.set_location(own.location.clone());
        Ok(builder.try_push(
            op,
            &operands,
            vec![tile.finish(&results)?.into()],
            computation.instructions()[self.last()].shapes.clone(),
        )?[0])
    }

    fn last(&self) -> usize {
        self.members.last().copied().unwrap_or(self.convolution)
    }

    /// What the members take from outside, and whether a tile reads only its own band of that.
    fn sources(&self, computation: &Computation) -> Vec<(Value, bool)> {
        let mut sources = Vec::new();
        for &member in &self.members {
            let own = &computation.instructions()[member];
            for (k, &operand) in
                own.operands.iter().enumerate().filter(|(_, own)| !self.members.contains(&own.instruction()))
            {
                let is_image = computation.shape(operand).rank() > 0 && (k == 0 || !is_product(own));
                let source = match spread(computation, operand).filter(|_| is_image) {
                    Some((source, _)) => (source, false),
                    None => (operand, is_image && member > self.convolution),
                };
                let is_made_inside = !source.1 && matches!(computation.definition(source.0).op, Op::Constant(_));
                if !is_made_inside && !sources.contains(&source) {
                    sources.push(source);
                }
            }
        }
        sources
    }
}

/// The operand and the axes of a broadcast that is the same for all images and rows.
fn spread(computation: &Computation, value: Value) -> Option<(Value, &Dims)> {
    let own = computation.definition(value);
    let Op::Broadcast(axes) = &own.op else { return None };
    axes.iter().all(|axis| axis + 2 >= own.shape().rank()).then_some((own.operands[0], axes))
}

/// The shape of some rows of one image.
fn with_rows(images: &Shape, rows: usize) -> Shape {
    let (mut shape, axis) = (images.clone(), images.rank() - 3);
    shape.dims[..axis].fill(1);
    shape.dims[axis] = rows;
    shape
}

/// Builds what one band does.
struct Band<'a> {
    computation: &'a Computation,
    chain: &'a Chain,
    builder: &'a mut Builder,
    /// By the value, and whether it is cut to the band.
    made: FxHashMap<(Value, bool), Value>,
    image: Value,
    /// The first row that the convolution reads, their count, and the padding around them.
    start: Value,
    rows: usize,
    padding: [i64; 2],
}

impl<'a> Band<'a> {
    /// For the bands that have the padding of the one with the number `like`.
    fn new(
        computation: &'a Computation,
        chain: &'a Chain,
        builder: &'a mut Builder,
        made: FxHashMap<(Value, bool), Value>,
        [image, band]: [Value; 2],
        like: usize,
    ) -> Self {
        let own = &computation.instructions()[chain.convolution];
        let (window, height) =
            (row_window(own).expect("chains are found so"), computation.shape(own.operands[0]).dims[1]);
        let step = own.shape().dims[1] / chain.bands * window.stride;
        let reach = (step - window.stride + extent(window)) as i64;
        let first = (like * step) as i64 - window.low;
        let padding = [(-first).max(0), (first + reach - height as i64).max(0)];
        let (step, shift) = (builder.index(step), builder.splat_like(band, padding[0] - window.low));
        let start = builder.mul(band, step);
        let (start, rows) = (builder.add(start, shift), (reach - padding[0] - padding[1]) as usize);
        Self { computation, chain, builder, made, image, start, rows, padding }
    }

    fn result(mut self) -> Value {
        let (instructions, convolution) = (self.computation.instructions(), self.chain.convolution);
        let mut result = self.start;
        for &member in &self.chain.members {
            let (own, mut op) = (&instructions[member], instructions[member].op.clone());
            self.builder.set_location(own.location.clone());
            let operand = |(k, &value): (usize, &Value)| match self.computation.shape(value).rank() > 0
                && (k == 0 || !is_product(own))
            {
                true => self.band(value, member <= convolution),
                false => self.whole(value),
            };
            let operands: Values = own.operands.iter().enumerate().map(operand).collect();
            if let (Op::Convolution(own), true) = (&mut op, member == convolution) {
                [own.window[0].low, own.window[0].high] = self.padding;
            }
            result = self.builder.push(op, &operands, self.shape(own.shape(), member < convolution));
            self.made.insert((Value::new(member, 0), true), result);
        }
        result
    }

    fn shape(&self, images: &Shape, has_halo: bool) -> Shape {
        with_rows(images, if has_halo { self.rows } else { images.dims[images.rank() - 3] / self.chain.bands })
    }

    fn whole(&mut self, value: Value) -> Value {
        *self
            .made
            .entry((value, false))
            .or_insert_with(|| self.builder.copy(self.computation.definition(value), &[])[0])
    }

    fn band(&mut self, value: Value, has_halo: bool) -> Value {
        let shape = self.shape(self.computation.shape(value), has_halo);
        if let Some((source, axes)) = spread(self.computation, value) {
            let source = self.whole(source);
            return self.builder.broadcast(source, &shape.dims, axes);
        }
        if !has_halo || self.chain.members.contains(&value.instruction()) {
            return self.made[&(value, true)];
        }
        let (whole, zero) = (self.whole(value), self.builder.index(0));
        self.builder.dynamic_slice(whole, &[self.image, self.start, zero, zero][4 - shape.rank()..], &shape.dims)
    }
}

/// The computation with its chains in bands, or `None` if it has none. What they replace stays behind, dead.
pub(crate) fn cut(computation: &Computation, target: Target) -> Result<Option<Computation>> {
    let instructions = computation.instructions();
    if !instructions.iter().any(|own| row_window(own).is_some()) {
        return Ok(None);
    }
    let (uses, mut chains, mut first) = (computation.use_counts(), FxHashMap::default(), 0);
    for position in 0..instructions.len() {
        if let Some(chain) =
            (position >= first).then(|| Chain::around(computation, &uses, first, position, target)).flatten()
        {
            first = chain.last() + 1;
            chains.insert(chain.last(), chain);
        }
    }
    if chains.is_empty() {
        return Ok(None);
    }
    let (mut builder, mut map) = (Builder::new(), ValueMap::default());
    for (position, instruction) in instructions.iter().enumerate() {
        match chains.get(&position) {
            Some(chain) => map.push(&[chain.add(computation, &mut builder, &map)?]),
            None => map.push(&builder.copy(instruction, &map.all(&instruction.operands))),
        }
    }
    builder.finish(&map.all(computation.results())).map(Some)
}
