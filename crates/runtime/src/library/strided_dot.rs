//! Dot fusions: dots on views of their operands.

use pjrt_cpu_fusion::{DotCall, Shift, View};
use pjrt_cpu_ir::{Computation, ElementType, Error, Result, Scalar, Shape, Value};
use pjrt_cpu_kernels::dot::{Dot, Layout, Packing};

use super::dot::{element, from_kernels, plan};
use super::{Call, Routine, Site};

struct StridedDot {
    dot: Dot,
    starts: [Start; 2],
}

/// Where a view starts in an operand.
struct Start {
    operand: usize,
    offset: usize,
    /// Each with the operand that holds its index.
    shifts: Vec<(usize, Shift)>,
    element_bytes: usize,
}

pub(super) fn prepare(site: &Site<'_>) -> Result<Box<dyn Routine>> {
    let region = &site.instruction.regions[0];
    let call = DotCall::of(region).ok_or_else(|| Error::internal("a dot fusion holds more than a dot and views"))?;
    let layout =
        |shape: &Shape, strides: &[usize]| Ok::<_, Error>(Layout::strided(element(shape)?, &shape.dims, strides));
    let [lhs, rhs] = call.operands.each_ref().map(|view| layout(&view.shape, &view.strides));
    let layouts = [lhs?, rhs?, layout(call.result, &call.result_strides)?];
    let starts = call.operands.map(|view| Start::new(region, view));
    let is_whole = matches!(&starts[1], Start { operand: 1, offset: 0, shifts, .. } if shifts.is_empty());
    let site = Site { owns_weights: site.owns_weights && is_whole, ..site.clone() };
    Ok(Box::new(StridedDot { dot: plan(&site, call.dims, layouts)?, starts }))
}

impl Start {
    fn new(region: &Computation, view: View) -> Self {
        let operand = |value: Value| region.parameters().iter().take_while(|&&parameter| parameter != value).count();
        let shifts = view.shifts.iter().map(|&shift| (operand(shift.index), shift)).collect();
        Self { operand: operand(view.base), offset: view.offset, shifts, element_bytes: view.shape.element.size() }
    }

    fn bytes<'m>(&self, operands: &[&'m [u8]]) -> &'m [u8] {
        let shifted = self.shifts.iter().map(|(operand, shift)| {
            let bytes = operands[*operand];
            let index = match shift.element {
                ElementType::S32 => bytemuck::pod_read_unaligned::<i32>(bytes).into(),
                ElementType::S64 => bytemuck::pod_read_unaligned::<i64>(bytes).into(),
                element => {
                    match Scalar::from_bits(element, bytes.iter().rfold(0, |bits, &byte| bits << 8 | u128::from(byte)))
                    {
                        Scalar::Int(index) => index,
                        _ => 0,
                    }
                }
            };
            index.clamp(0, shift.largest as i128) as usize * shift.stride
        });
        &operands[self.operand][(self.offset + shifted.sum::<usize>()) * self.element_bytes..]
    }
}

impl Routine for StridedDot {
    fn packing(&self) -> Option<&Packing> {
        self.dot.packing()
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        let [lhs, rhs] = self.starts.each_ref().map(|start| start.bytes(call.operands));
        self.dot.run(call.context.threads, lhs, rhs, call.results[0]).map_err(from_kernels)
    }
}
