//! Dot fusions that hold a product with its bias, residual and rectifier.

use bytemuck::cast_slice;
use pjrt_cpu_fusion::Finished;
use pjrt_cpu_ir::{Error, Op, Result};
use pjrt_cpu_kernels::dot::{Convolution, Dot, Finish, Packing};

use super::dot::{self, from_kernels};
use super::{Call, Routine, Site, conv};

enum Product {
    Dot(Dot),
    Convolution(Convolution),
}

struct Layer {
    product: Product,
    has_bias: bool,
    has_residual: bool,
    ceiling: Option<f32>,
}

pub(super) fn prepare(site: &Site<'_>, finished: Finished<'_>) -> Result<Box<dyn Routine>> {
    let Finished { product, has_bias, has_residual, ceiling } = finished;
    let product = match &product.op {
        Op::Dot(dims) => Product::Dot(dot::plan(site, dims, dot::layouts(site)?)?),
        Op::Convolution(convolution) => Product::Convolution(conv::plan(site, convolution)?),
        other => return Err(Error::internal(format!("{} is no product", other.name()))),
    };
    Ok(Box::new(Layer { product, has_bias, has_residual, ceiling }))
}

impl Routine for Layer {
    fn packing(&self) -> Option<&Packing> {
        match &self.product {
            Product::Dot(dot) => dot.packing(),
            Product::Convolution(convolution) => convolution.packing(),
        }
    }

    fn run(&self, Call { operands, results, context, .. }: Call<'_, '_>) -> Result<()> {
        let finish = Finish {
            bias: self.has_bias.then(|| cast_slice(operands[2])),
            residual: self.has_residual.then(|| cast_slice(operands[operands.len() - 1])),
            ceiling: self.ceiling,
        };
        let (threads, lhs, rhs) = (context.threads, operands[0], operands[1]);
        let outcome = match &self.product {
            Product::Dot(dot) => dot.run_and_finish(threads, lhs, rhs, results[0], finish),
            Product::Convolution(convolution) => convolution.run_and_finish(threads, lhs, rhs, results[0], finish),
        };
        outcome.map_err(from_kernels)
    }
}
