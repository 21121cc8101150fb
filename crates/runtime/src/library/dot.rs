//! Dots on the tuned kernels.

use pjrt_cpu_ir::{DotDims, ElementType, Error, Result, Shape};
use pjrt_cpu_kernels::dot::{self as kernels, Dot, DotDimensions, Element, Layout, Packing};

use super::{Call, Routine, Site};

pub(super) fn prepare(site: &Site<'_>, dims: &DotDims) -> Result<Box<dyn Routine>> {
    Ok(Box::new(plan(site, dims, layouts(site)?)?))
}

pub(super) fn plan(site: &Site<'_>, dims: &DotDims, [lhs, rhs, result]: [Layout; 3]) -> Result<Dot> {
    let dimensions = DotDimensions {
        batch: [&dims.lhs_batch, &dims.rhs_batch],
        contracting: [&dims.lhs_contracting, &dims.rhs_contracting],
    };
    let new = if site.owns_weights { Dot::for_weights } else { Dot::new };
    new(site.context.target(), &lhs, &rhs, &result, &dimensions).map_err(from_kernels)
}

impl Routine for Dot {
    fn packing(&self) -> Option<&Packing> {
        Dot::packing(self)
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        Dot::run(self, call.context.threads, call.operands[0], call.operands[1], call.results[0]).map_err(from_kernels)
    }
}

/// The layouts of the two operands and the result.
pub(super) fn layouts(site: &Site<'_>) -> Result<[Layout; 3]> {
    Ok([layout(site.operands[0])?, layout(site.operands[1])?, layout(&site.instruction.shapes[0])?])
}

fn layout(shape: &Shape) -> Result<Layout> {
    Ok(Layout::dense(element(shape)?, &shape.dims))
}

pub(super) fn element(shape: &Shape) -> Result<Element> {
    Ok(match shape.element {
        ElementType::S8 => Element::S8,
        ElementType::U8 => Element::U8,
        // Wrapping sums of products have the same bits whatever the sign.
        ElementType::S32 | ElementType::U32 => Element::S32,
        ElementType::F16 => Element::F16,
        ElementType::BF16 => Element::Bf16,
        ElementType::F32 => Element::F32,
        ElementType::F64 => Element::F64,
        ElementType::C64 => Element::C64,
        ElementType::C128 => Element::C128,
        other => return Err(Error::unimplemented(format!("no kernel multiplies arrays of {}", other.name()))),
    })
}

pub(super) fn from_kernels(error: kernels::Error) -> Error {
    match error {
        kernels::Error::OutOfMemory(_) => Error::exhausted(error.to_string()),
        kernels::Error::Unsupported(_) => Error::unimplemented(error.to_string()),
        _ => Error::invalid(error.to_string()),
    }
}
