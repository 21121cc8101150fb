//! Operations that apply a scalar region: reductions, windows, scatter and sort.

use pjrt_cpu_ir::{
    Direction, ElementType, Error, Op, Region, Result, ScatterDims, Shape, Value, Values, WindowDim, ensure,
};

use super::site::Site;
use crate::generic::{Attr, Attributes, OPEN};

impl Site<'_, '_> {
    /// Converts the operands at these positions to the types of a region's parameters, which may be wider.
    pub fn promote(&mut self, positions: impl IntoIterator<Item = usize>, region: Option<&Region>) {
        let Some(region) = region else { return };
        for (position, parameter) in positions.into_iter().zip(region.parameter_shapes()) {
            if let Some(&operand) = self.operands.get(position)
                && is_promotion(self.element(operand), parameter.element)
            {
                self.operands[position] = self.builder.convert(operand, parameter.element);
            }
        }
    }

    /// Adds an operation whose operands, at these positions, are the arguments of its last region.
    fn emit_combining(&mut self, op: Op, positions: impl IntoIterator<Item = usize>) -> Result<Values> {
        let regions = self.scalar_regions()?;
        self.promote(positions, regions.last());
        self.emit_with(op, regions)
    }
}

fn is_promotion(from: ElementType, to: ElementType) -> bool {
    let kind = |element: ElementType| (element.is_integer(), element.is_float(), element.is_complex());
    kind(from) == kind(to) && from.bits() <= to.bits()
}

/// A window of these sizes. `names` are the attributes that dilate the base and the window.
pub fn window(attributes: Attributes, sizes: &[usize], padding: &[i64], names: [&str; 2]) -> Result<Vec<WindowDim>> {
    let rank = sizes.len();
    let per_axis = |name: &str, default: usize| {
        let mut values = attributes.dims(name)?;
        ensure!(values.is_empty() || values.len() == rank, "attribute `{name}` must have {rank} entries");
        values.resize(rank, default);
        Ok(values)
    };
    let (strides, reversal) = (per_axis("window_strides", 1)?, per_axis("window_reversal", 0)?);
    let (base_dilations, window_dilations) = (per_axis(names[0], 1)?, per_axis(names[1], 1)?);
    ensure!(padding.is_empty() || padding.len() == 2 * rank, "the padding must have {rank} pairs");
    let dimension = |axis: usize| WindowDim {
        size: sizes[axis],
        stride: strides[axis],
        low: padding.get(2 * axis).copied().unwrap_or(0),
        high: padding.get(2 * axis + 1).copied().unwrap_or(0),
        base_dilation: base_dilations[axis],
        window_dilation: window_dilations[axis],
        reversed: reversal[axis] != 0,
    };
    Ok((0..rank).map(dimension).collect())
}

fn pooling_window(attributes: Attributes) -> Result<Vec<WindowDim>> {
    let (sizes, padding) = (attributes.dims("window_dimensions")?, attributes.ints("padding")?);
    window(attributes, &sizes, &padding, ["base_dilations", "window_dilations"])
}

pub fn reduce(site: &mut Site) -> Result<Values> {
    site.emit_combining(Op::Reduce(site.attributes.dims("dimensions")?), 0..)
}

pub fn reduce_window(site: &mut Site) -> Result<Values> {
    site.emit_combining(Op::ReduceWindow(pooling_window(site.attributes)?), 0..)
}

pub fn select_and_scatter(site: &mut Site) -> Result<Values> {
    site.emit_combining(Op::SelectAndScatter(pooling_window(site.attributes)?), [1, 2])
}

pub fn scatter(site: &mut Site) -> Result<Values> {
    let attributes = site.attributes;
    let dims = ScatterDims {
        update_window_dims: attributes.dims("update_window_dims")?,
        inserted_window_dims: attributes.dims("inserted_window_dims")?,
        input_batching_dims: attributes.dims("input_batching_dims")?,
        scatter_indices_batching_dims: attributes.dims("scatter_indices_batching_dims")?,
        scatter_dims_to_operand_dims: attributes.dims("scatter_dims_to_operand_dims")?,
        index_vector_dim: attributes.size_or("index_vector_dim", 0)?,
    };
    let indices = site.operands.len() / 2;
    site.emit_combining(Op::Scatter(Box::new(dims)), (0..).filter(|&position| position != indices))
}

pub fn sort(site: &mut Site) -> Result<Values> {
    let axis = site.axis("dimension", site.shapes.first().map_or(0, Shape::rank))?;
    let regions = site.scalar_regions()?;
    site.emit_with(Op::Sort(axis), regions)
}

/// The custom call that JAX makes of a `reduce_window` whose window has symbolic sizes.
pub fn dynamic_reduce_window(site: &mut Site, regions: Vec<Region>) -> Result<Values> {
    let padding = site.pop_operand().and_then(|padding| site.constant_ints(padding))?;
    let mut lists = Vec::new();
    for name in ["window_dilations", "base_dilations", "window_strides", "window_dimensions"] {
        lists.push((name, Attr::int_list(site.pop_operand().and_then(|list| site.constant_ints(list))?)?));
    }
    lists.push(("padding", Attr::int_list(padding)?));
    site.emit_with(Op::ReduceWindow(pooling_window(Attributes(&lists))?), regions)
}

/// The custom call that JAX makes of a `top_k` whose `k` is symbolic.
pub fn dynamic_top_k(site: &mut Site) -> Result<Values> {
    let [operand, k] = site.exactly()?;
    let (mut dims, k) = (site.shape(operand).dims, site.constant_dims(k)?);
    dims.pop();
    dims.extend(k);
    (0..2).try_for_each(|result| site.refine(result, &dims))?;
    site.operands.truncate(1);
    top_k(site, Attributes::default())
}

pub fn top_k(site: &mut Site, attributes: Attributes) -> Result<Values> {
    let [operand] = site.exactly()?;
    let mut dims = site.shape(operand).dims;
    if let Some(last) = dims.last_mut() {
        *last = attributes.size_or("k", OPEN)?;
    }
    (0..2).for_each(|result| site.refine_like(result, &dims));
    let declared = site.shapes.first().and_then(|shape| shape.dims.last()).copied().unwrap_or(0);
    let k = attributes.size_or("k", declared)?;
    ensure!(k == declared, "k is {k}, but the result is declared to have {declared} entries");
    site.emit(Op::TopK { largest: attributes.optional("largest", Attr::int)? != Some(0) })
}

/// `ApproxTopK(arrays..., initial values...)`, computed exactly: the first entries in the comparator's order.
pub fn approximate_top_k(site: &mut Site, config: Attributes, comparator: Region) -> Result<Values> {
    let axis = config.size("reduction_dim")?;
    site.shapes.iter().try_for_each(Shape::check)?;
    site.operands.truncate(site.shapes.len());
    let k = site.shapes.first().and_then(|shape| shape.dims.get(axis)).copied();
    let k = k.ok_or_else(|| Error::invalid(format!("the result has no axis {axis}")))?;
    if let [values, indices] = site.operands[..]
        && let Some(largest) = plain_order(&comparator)
        && site.builder.definition(indices).op == Op::Iota(axis)
        && site.shape(indices) == site.shape(values).with_element(ElementType::S32)
    {
        return top_k_along(site, values, axis, k, largest);
    }
    let shapes = site.operands.iter().map(|&value| site.shape(value)).collect();
    let sorted = site.builder.try_push(Op::Sort(axis), &site.operands, vec![comparator], shapes)?;
    Ok(sorted.into_iter().map(|value| site.builder.slice_axis(value, axis, 0, k)).collect())
}

/// Whether a comparator puts the largest first, if all it does is compare its first two arguments.
fn plain_order(comparator: &Region) -> Option<bool> {
    let comparison = comparator.definition(*comparator.results().first()?);
    match comparison.op {
        _ if Some(&comparison.operands[..]) != comparator.parameters().get(..2) => None,
        Op::Compare { direction: Direction::Gt, .. } => Some(true),
        Op::Compare { direction: Direction::Lt, .. } => Some(false),
        _ => None,
    }
}

fn top_k_along(site: &mut Site, values: Value, axis: usize, k: usize, largest: bool) -> Result<Values> {
    let mut shape = site.shape(values);
    ensure!(axis < shape.rank(), "{shape} has no axis {axis}");
    let last = shape.rank() - 1;
    let mut swap = shape.other_axes(&[]);
    swap.swap(axis, last);
    shape.dims.swap(axis, last);
    shape.dims[last] = k;
    let shapes = [shape.clone(), shape.with_element(ElementType::S32)].into_iter().collect();
    let values = site.builder.transpose(values, &swap);
    let results = site.builder.try_push(Op::TopK { largest }, &[values], Vec::new(), shapes)?;
    Ok(results.into_iter().map(|value| site.builder.transpose(value, &swap)).collect())
}
