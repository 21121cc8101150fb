//! Batch normalization, in elementwise operations and sums.

use pjrt_cpu_ir::{BinaryOp, Builder, Literal, Result, Shape, UnaryOp, Value, Values, ensure};

use super::site::{Site, one};
use crate::generic::Attr;

/// Arithmetic between a batch and vectors that have one entry for each feature.
struct Batch<'b> {
    builder: &'b mut Builder,
    shape: Shape,
    feature_axis: usize,
    epsilon: f64,
}

impl<'b> Batch<'b> {
    fn new(site: &'b mut Site, operand: Value) -> Result<Self> {
        let (shape, feature_axis) = (site.shape(operand), site.attributes.size("feature_index")?);
        ensure!(feature_axis < shape.rank(), "{shape} has no axis {feature_axis}");
        ensure!(shape.element.is_float(), "takes floats, not {shape}");
        Ok(Self { epsilon: site.attributes.get("epsilon", Attr::float)?, builder: site.builder, shape, feature_axis })
    }

    fn apply(&mut self, op: BinaryOp, batch: Value, features: Value) -> Value {
        let spread = self.builder.broadcast(features, &self.shape.dims, &[self.feature_axis]);
        self.builder.binary(op, batch, spread)
    }

    fn sum(&mut self, batch: Value) -> Value {
        let zero = self.builder.constant(Literal::scalar(self.shape.element, 0));
        self.builder.reduce(BinaryOp::Add, batch, zero, &self.shape.other_axes(&[self.feature_axis]))
    }

    fn mean_from_sum(&mut self, sum: Value) -> Value {
        let count = self.shape.count() / self.shape.dims[self.feature_axis].max(1);
        let count = self.builder.splat_like(sum, count as f64);
        self.builder.div(sum, count)
    }

    fn mean(&mut self, batch: Value) -> Value {
        let sum = self.sum(batch);
        self.mean_from_sum(sum)
    }

    fn deviation(&mut self, variance: Value) -> Value {
        let epsilon = self.builder.splat_like(variance, self.epsilon);
        let guarded = self.builder.add(variance, epsilon);
        self.builder.unary(UnaryOp::Sqrt, guarded)
    }

    fn normalize(&mut self, centered: Value, scale: Value, offset: Value, variance: Value) -> Value {
        let deviation = self.deviation(variance);
        let normalized = self.apply(BinaryOp::Divide, centered, deviation);
        let scaled = self.apply(BinaryOp::Multiply, normalized, scale);
        self.apply(BinaryOp::Add, scaled, offset)
    }
}

pub fn inference(site: &mut Site) -> Result<Values> {
    let [operand, scale, offset, mean, variance] = site.exactly()?;
    let mut batch = Batch::new(site, operand)?;
    let centered = batch.apply(BinaryOp::Subtract, operand, mean);
    one(batch.normalize(centered, scale, offset, variance))
}

pub fn training(site: &mut Site) -> Result<Values> {
    let [operand, scale, offset] = site.exactly()?;
    let mut batch = Batch::new(site, operand)?;
    let mean = batch.mean(operand);
    let centered = batch.apply(BinaryOp::Subtract, operand, mean);
    let squares = batch.builder.mul(centered, centered);
    let variance = batch.mean(squares);
    Ok(Values::from_buf([batch.normalize(centered, scale, offset, variance), mean, variance]))
}

/// With `n` the normalized operand and `g` the incoming gradient, the operand's gradient is
/// `(g - mean(g) - n * mean(g * n)) * scale / deviation`.
pub fn gradient(site: &mut Site) -> Result<Values> {
    let [operand, scale, mean, variance, incoming] = site.exactly()?;
    let mut batch = Batch::new(site, operand)?;
    let (centered, deviation) = (batch.apply(BinaryOp::Subtract, operand, mean), batch.deviation(variance));
    let normalized = batch.apply(BinaryOp::Divide, centered, deviation);
    let weighted = batch.builder.mul(incoming, normalized);
    let (scale_gradient, offset_gradient) = (batch.sum(weighted), batch.sum(incoming));
    let (slope, shift) = (batch.mean_from_sum(scale_gradient), batch.mean_from_sum(offset_gradient));
    let shifted = batch.apply(BinaryOp::Subtract, incoming, shift);
    let projection = batch.apply(BinaryOp::Multiply, normalized, slope);
    let (residual, factor) = (batch.builder.sub(shifted, projection), batch.builder.div(scale, deviation));
    Ok(Values::from_buf([batch.apply(BinaryOp::Multiply, residual, factor), scale_gradient, offset_gradient]))
}
