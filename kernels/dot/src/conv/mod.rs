//! Convolutions.

mod arrays;
mod window;

use bytemuck::Pod;
use pjrt_cpu_kernels_base::{Target, Threads};

use self::arrays::Arrays;
pub use self::window::Window;
use crate::operation::Operation;
use crate::pieces::{Dimension, Plan};
use crate::{Epilogue, Error, Finish, Layout, Packing};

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
pub struct Convolution(Operation);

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
        let arrays = Arrays { input, kernel, result, roles: dimensions, packing: None };
        let buffers = arrays.buffers()?;
        arrays.check()?;
        let planner = |[input, kernel, result]: &[Layout; 3]| {
            Ok(Arrays { input, kernel, result, ..arrays }.direct(target)?.into())
        };
        let plan = Plan::new([input, kernel, result], buffers, &dimensions.cuttable(), &planner)?;
        let names = ["input", "kernel", "result"];
        Ok(Convolution(Operation { isa: target.isa, names, buffers, plan, packing: None }))
    }

    /// As [`Convolution::new`], for a kernel that stays the same in many runs. If the plan has a
    /// [`Convolution::packing`], its runs take the kernel packed.
    pub fn for_weights(
        target: impl Into<Target>,
        input: &Layout,
        kernel: &Layout,
        result: &Layout,
        roles: &ConvolutionDimensions,
    ) -> Result<Convolution, Error> {
        let target = target.into();
        let mut convolution = Self::new(target, input, kernel, result, roles)?;
        let steps = input.order_of([&roles.input[1..], &roles.kernel[1..]]);
        if roles.feature_groups * roles.batch_groups == 1
            && let Some((packing, panel)) = Packing::new(target, kernel, roles.kernel[0], steps)
            && let Ok(direct) =
                (Arrays { input, kernel: &panel, result, roles, packing: Some(&packing) }).direct(target)
        {
            convolution.0.prefer_packed(packing, direct.into());
        }
        Ok(convolution)
    }

    /// How the kernel must be packed, if at all.
    pub fn packing(&self) -> Option<&Packing> {
        self.0.packing.as_ref()
    }

    /// Computes the convolution. Each slice holds its array as elements of its type, or as their aligned bytes.
    pub fn run(
        &self,
        threads: &Threads,
        input: &[impl Pod],
        kernel: &[impl Pod],
        result: &mut [impl Pod],
    ) -> Result<(), Error> {
        self.0.run(threads, (input, kernel), result, None)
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
        self.0.run(threads, (input, kernel), result, Some(epilogue))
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
        self.0.run_and_finish(threads, (input, kernel), result, finish)
    }
}
