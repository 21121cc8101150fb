//! Convolutions on the tuned kernels.

use pjrt_cpu_ir::{self as ir, Result, WindowDim};
use pjrt_cpu_kernels::dot::{Convolution, ConvolutionDimensions, Packing, Window};

use super::dot::{from_kernels, layouts};
use super::{Call, Routine, Site};

pub(super) fn plan(site: &Site<'_>, conv: &ir::Convolution) -> Result<Convolution> {
    let [input, kernel, result] = layouts(site)?;
    let roles = |first: usize, second: usize, spatial: &[usize]| [&[first, second], spatial].concat();
    let dimensions = ConvolutionDimensions {
        input: &roles(conv.input_batch, conv.input_feature, &conv.input_spatial),
        kernel: &roles(conv.kernel_output_feature, conv.kernel_input_feature, &conv.kernel_spatial),
        result: &roles(conv.output_batch, conv.output_feature, &conv.output_spatial),
        windows: &conv.window.iter().map(window).collect::<Vec<_>>(),
        feature_groups: conv.feature_groups,
        batch_groups: conv.batch_groups,
    };
    let new = if site.owns_weights { Convolution::for_weights } else { Convolution::new };
    new(site.context.target(), &input, &kernel, &result, &dimensions).map_err(from_kernels)
}

fn window(dim: &WindowDim) -> Window {
    Window {
        stride: dim.stride,
        padding: [dim.low, dim.high],
        input_dilation: dim.base_dilation,
        kernel_dilation: dim.window_dilation,
        reversed: dim.reversed,
    }
}

impl Routine for Convolution {
    fn packing(&self) -> Option<&Packing> {
        Convolution::packing(self)
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        let (input, kernel) = (call.operands[0], call.operands[1]);
        Convolution::run(self, call.context.threads, input, kernel, call.results[0]).map_err(from_kernels)
    }
}
