//! Sizes that a type leaves open. They follow from the arguments' shapes, operation by operation.
//!
//! The IR infers most results. This finds the others, whose dimensions are an operand or an attribute.

use pjrt_cpu_ir::{BinaryOp, Dims, Error, Op, Result, Shape, Value, ensure};

use super::site::Site;
use crate::generic::{Attr, OPEN, fits, is_open};

/// Fills in the declared shapes of an operation that the IR would take them from.
pub fn results(site: &mut Site) -> Result<()> {
    if !site.shapes.iter().any(is_open) {
        return Ok(());
    }
    let dims = match (site.op.name, &site.operands[..]) {
        ("dynamic_iota" | "dynamic_reshape" | "dynamic_broadcast_in_dim" | "rng", &[.., sizes]) => {
            site.constant_dims(sizes)?
        }
        ("real_dynamic_slice", &[_, starts, limits, strides]) => slice_sizes(site, starts, limits, strides)?,
        ("dynamic_slice", _) => site.attributes.dims("slice_sizes")?,
        ("broadcast", &[operand]) => {
            [site.attributes.dims("broadcast_sizes")?, site.shape(operand).dims].concat().into()
        }
        ("select" | "clamp", &[_, operand, _]) | ("constant_like", &[operand]) => site.shape(operand).dims,
        (name, operands) if site.op.dialect == "chlo" && name.starts_with("broadcast_") => {
            broadcast_sizes(site, operands)?
        }
        _ => return Ok(()),
    };
    site.refine(0, &dims)
}

impl Site<'_, '_> {
    /// Gives a result these dimensions, which must be the declared ones where those are known.
    pub fn refine(&mut self, result: usize, dims: &[usize]) -> Result<()> {
        let declared = self.shapes.get_mut(result).ok_or_else(|| Error::invalid(format!("has no result {result}")))?;
        let shape = Shape::new(declared.element, dims);
        shape.check()?;
        ensure!(
            fits(declared, &shape),
            "has the sizes {dims:?}, but is declared to give {}",
            crate::generic::show(declared)
        );
        *declared = shape;
        Ok(())
    }

    /// Gives a result the sizes of another array along the axes that are open.
    pub fn refine_like(&mut self, result: usize, dims: &[usize]) {
        for (size, &known) in self.shapes.get_mut(result).into_iter().flat_map(|own| &mut own.dims).zip(dims) {
            *size = if *size == OPEN { known } else { *size };
        }
    }

    /// Takes off the operands of a custom call that only hold the dimensions of its results.
    pub fn take_shape_operands(&mut self) -> Result<()> {
        let positions = self.attributes.dims("indices_of_shape_operands")?;
        let first = self.operands.len().saturating_sub(positions.len());
        ensure!(positions.iter().copied().eq(first..self.operands.len()), "the shape operands must be the last");
        for (result, sizes) in self.operands.drain(first..).collect::<Vec<_>>().into_iter().enumerate() {
            self.refine(result, &self.constant_dims(sizes)?)?;
        }
        Ok(())
    }
}

/// The starts may vary, if the limits are those plus constants.
fn slice_sizes(site: &Site, starts: Value, limits: Value, strides: Value) -> Result<Dims> {
    let sum = site.builder.definition(limits);
    let extents = match (&sum.op, &sum.operands[..]) {
        (Op::Binary(BinaryOp::Add), &[a, b]) if a == starts || b == starts => {
            site.constant_dims(if a == starts { b } else { a })?
        }
        _ => {
            let (starts, limits) = (site.constant_dims(starts)?, site.constant_dims(limits)?);
            limits.iter().zip(&starts).map(|(limit, start)| limit.saturating_sub(*start)).collect()
        }
    };
    Ok(extents
        .iter()
        .zip(site.constant_dims(strides)?)
        .map(|(extent, stride)| extent.div_ceil(stride.max(1)))
        .collect())
}

fn broadcast_sizes(site: &Site, operands: &[Value]) -> Result<Dims> {
    let rank = site.result()?.rank();
    let given_axes = site.attributes.optional("broadcast_dimensions", Attr::dims)?;
    let mut dims = Dims::from_elem(1, rank);
    for shape in operands.iter().map(|&operand| site.builder.shape(operand)) {
        for (axis, &size) in
            super::elementwise::aligned_axes(shape, rank, given_axes.as_ref())?.into_iter().zip(&shape.dims)
        {
            if let Some(known) = dims.get_mut(axis).filter(|_| size != 1) {
                *known = size;
            }
        }
    }
    Ok(dims)
}
