//! Convolutions.

mod arrays;
mod padding;
mod window;
mod winograd;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use pjrt_cpu_kernels_base::{Isa, Threads};

use self::arrays::Arrays;
use self::padding::Padding;
pub use self::window::Window;
use self::winograd::Winograd;
use crate::contraction::Contraction;
use crate::layout::Buffer;
use crate::{Epilogue, Error, Layout};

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

/// The plan of a convolution. Many threads may run one at once.
///
/// An infinite or NaN weight may or may not reach the outputs where it meets only padding.
pub struct Convolution {
    buffers: [Buffer; 3],
    /// Tried first, where it is cheaper than the direct sums.
    winograd: Option<Box<dyn Winograd>>,
    padding: Option<Padding>,
    contraction: Contraction,
}

impl Convolution {
    /// Plans a convolution for instructions no wider than `isa`.
    pub fn new(
        isa: Isa,
        input: &Layout,
        kernel: &Layout,
        result: &Layout,
        dimensions: &ConvolutionDimensions,
    ) -> Result<Convolution, Error> {
        let arrays = Arrays { input, kernel, result, roles: dimensions };
        let buffers = arrays.buffers()?;
        arrays.check()?;
        let direct = arrays.direct(isa)?;
        let winograd = winograd::plan(isa, &arrays).filter(|winograd| winograd.cycles() <= direct.cycles);
        Ok(Convolution { buffers, winograd, padding: direct.padding, contraction: direct.lowering.into() })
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
        self.run_bytes(threads, cast_slice(input), cast_slice(kernel), cast_slice_mut(result), Some(epilogue))
    }

    fn run_bytes(
        &self,
        threads: &Threads,
        input: &[u8],
        kernel: &[u8],
        result: &mut [u8],
        epilogue: Option<&Epilogue<'_>>,
    ) -> Result<(), Error> {
        self.buffers[0].check("input", input)?;
        self.buffers[1].check("kernel", kernel)?;
        self.buffers[2].check("result", result)?;
        // An epilogue cannot be taken back if the results have to be computed again.
        if let Some(winograd) = self.winograd.as_ref().filter(|_| epilogue.is_none()) {
            // SAFETY: the slices were just checked.
            if unsafe { winograd.run(threads, input, kernel, result)? } {
                return Ok(());
            }
        }
        let padded = self.padding.as_ref().map(|padding| padding.apply(threads, input)).transpose()?;
        self.contraction.run(threads, [padded.as_deref().unwrap_or(input), kernel], result, epilogue)
    }
}
