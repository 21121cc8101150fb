//! Convolutions.

mod arrays;
mod window;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use pjrt_cpu_kernels_base::{Isa, Target, Threads};

use self::arrays::Arrays;
pub use self::window::Window;
use crate::finish::Ending;
use crate::layout::Buffer;
use crate::pieces::{Dimension, Plan, Whole};
use crate::{Epilogue, Error, Finish, Layout};

/// The roles of the dimensions in a [`Convolution`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConvolutionDimensions<'a> {
    /// The input's batch dimension, its feature dimension, and its spatial dimensions.
    pub input: &'a [usize],
    /// The kernel's output feature dimension, its input feature dimension, and its spatial dimensions.
    pub kernel: &'a [usize],
    /// The result's batch dimension, its feature dimension, and its spatial dimensions.
    pub result: &'a [usize],
    /// One window for each spatial dimension.
    pub windows: &'a [Window],
    /// The number of groups into which the input's features and the result's fall.
    pub feature_groups: usize,
    /// The number of groups into which the input's batch and the result's features fall.
    pub batch_groups: usize,
}

impl ConvolutionDimensions<'_> {
    /// The batch and the features, as far as a part of them has the same groups.
    fn cuttable(&self) -> Vec<Dimension> {
        let ConvolutionDimensions { input, kernel, result, feature_groups, batch_groups, .. } = *self;
        let dimensions = [
            (batch_groups == 1, [Some(input[0]), None, Some(result[0])]),
            (batch_groups * feature_groups == 1, [None, Some(kernel[0]), Some(result[1])]),
            (feature_groups == 1, [Some(input[1]), Some(kernel[1]), None]),
        ];
        dimensions.into_iter().filter_map(|(is_ungrouped, dimension)| is_ungrouped.then_some(dimension)).collect()
    }
}

/// The plan of a convolution. Many threads may run one at once.
///
/// An infinite or NaN weight may or may not reach the outputs where it meets only padding.
pub struct Convolution {
    isa: Isa,
    buffers: [Buffer; 3],
    plan: Plan,
}

impl Convolution {
    /// Plans a convolution for a machine, or for this one with instructions no wider than an `Isa`.
    pub fn new(
        target: impl Into<Target>,
        input: &Layout,
        kernel: &Layout,
        result: &Layout,
        dimensions: &ConvolutionDimensions,
    ) -> Result<Convolution, Error> {
        let target = target.into();
        let arrays = Arrays { input, kernel, result, roles: dimensions };
        let buffers = arrays.buffers()?;
        arrays.check()?;
        let planner = |[input, kernel, result]: &[Layout; 3]| {
            let direct = Arrays { input, kernel, result, roles: dimensions }.direct(target)?;
            Ok(Whole { padding: direct.padding, contraction: direct.lowering.into() })
        };
        let plan = Plan::new([input, kernel, result], buffers, &dimensions.cuttable(), &planner)?;
        Ok(Convolution { isa: target.isa, buffers, plan })
    }

    /// Computes the convolution. Each slice holds its array as elements of its type, or as their aligned bytes.
    pub fn run(
        &self,
        threads: &Threads,
        input: &[impl Pod],
        kernel: &[impl Pod],
        result: &mut [impl Pod],
    ) -> Result<(), Error> {
        self.run_bytes(threads, cast_slice(input), cast_slice(kernel), cast_slice_mut(result), None)
    }

    /// As [`Convolution::run`], and hands the results, which must be real floats, to `epilogue` as they are finished.
    pub fn run_with_epilogue(
        &self,
        threads: &Threads,
        input: &[impl Pod],
        kernel: &[impl Pod],
        result: &mut [impl Pod],
        epilogue: &Epilogue<'_>,
    ) -> Result<(), Error> {
        self.run_bytes(
            threads,
            cast_slice(input),
            cast_slice(kernel),
            cast_slice_mut(result),
            Some(&Ending { epilogue, finish: None }),
        )
    }

    /// As [`Convolution::run`], and finishes the results, where it can while they are still in registers.
    pub fn run_and_finish(
        &self,
        threads: &Threads,
        input: &[impl Pod],
        kernel: &[impl Pod],
        result: &mut [impl Pod],
        finish: Finish<'_>,
    ) -> Result<(), Error> {
        let result = cast_slice_mut(result);
        finish.end(self.isa, self.buffers[2], |ending| {
            self.run_bytes(threads, cast_slice(input), cast_slice(kernel), result, Some(ending))
        })
    }

    fn run_bytes(
        &self,
        threads: &Threads,
        input: &[u8],
        kernel: &[u8],
        result: &mut [u8],
        ending: Option<&Ending<'_>>,
    ) -> Result<(), Error> {
        self.buffers[0].check("input", input)?;
        self.buffers[1].check("kernel", kernel)?;
        self.buffers[2].check("result", result)?;
        self.plan.run(threads, [input, kernel], result, ending)
    }
}
