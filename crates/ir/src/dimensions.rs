//! The attributes that say how an operation maps dimensions.

use crate::{Dims, Shape};

/// One dimension of a slice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SliceDim {
    /// The first index taken.
    pub start: usize,
    /// The index at which to stop, not taken.
    pub limit: usize,
    /// The step between indices.
    pub stride: usize,
}

impl SliceDim {
    /// Every index from `start` up to `limit`.
    pub fn range(start: usize, limit: usize) -> Self {
        Self { start, limit, stride: 1 }
    }
}

/// One dimension of a pad.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct PadDim {
    /// Elements added in front, or removed if negative.
    pub low: i64,
    /// Elements added behind, or removed if negative.
    pub high: i64,
    /// Elements added between neighbours.
    pub interior: usize,
}

/// One dimension of a sliding window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WindowDim {
    /// The number of taps.
    pub size: usize,
    /// The step between windows.
    pub stride: usize,
    /// Padding in front of the dilated input; may be negative.
    pub low: i64,
    /// Padding behind the dilated input; may be negative.
    pub high: i64,
    /// The step between input elements, with holes in between.
    pub base_dilation: usize,
    /// The step between taps.
    pub window_dilation: usize,
    /// Whether a convolution reads its kernel backwards.
    pub reversed: bool,
}

impl WindowDim {
    /// A window that takes each element alone.
    pub const UNIT: Self =
        Self { size: 1, stride: 1, low: 0, high: 0, base_dilation: 1, window_dilation: 1, reversed: false };
}

/// Which dimensions a dot pairs. The result has the batch dimensions, then the left's free ones, then the right's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct DotDims {
    /// The batch dimensions of the left operand.
    pub lhs_batch: Dims,
    /// The batch dimensions of the right operand.
    pub rhs_batch: Dims,
    /// The summed dimensions of the left operand.
    pub lhs_contracting: Dims,
    /// The summed dimensions of the right operand.
    pub rhs_contracting: Dims,
}

impl DotDims {
    /// The dimensions of the left operand that are neither batch nor summed.
    pub fn lhs_free(&self, lhs: &Shape) -> Dims {
        lhs.other_axes(&[&self.lhs_batch[..], &self.lhs_contracting].concat())
    }

    /// The dimensions of the right operand that are neither batch nor summed.
    pub fn rhs_free(&self, rhs: &Shape) -> Dims {
        rhs.other_axes(&[&self.rhs_batch[..], &self.rhs_contracting].concat())
    }
}

/// The attributes of a convolution. The numbers that are not counts are axes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Convolution {
    /// One entry for each spatial dimension. Its size is the kernel's.
    pub window: Vec<WindowDim>,
    /// The input's batch axis.
    pub input_batch: usize,
    /// The input's feature axis.
    pub input_feature: usize,
    /// The input's spatial axes.
    pub input_spatial: Dims,
    /// The kernel's input feature axis.
    pub kernel_input_feature: usize,
    /// The kernel's output feature axis.
    pub kernel_output_feature: usize,
    /// The kernel's spatial axes.
    pub kernel_spatial: Dims,
    /// The result's batch axis.
    pub output_batch: usize,
    /// The result's feature axis.
    pub output_feature: usize,
    /// The result's spatial axes.
    pub output_spatial: Dims,
    /// The number of groups into which the input's and the result's features fall.
    pub feature_groups: usize,
    /// The number of groups into which the input's batch and the result's features fall.
    pub batch_groups: usize,
}

/// The attributes of a gather, as StableHLO names them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct GatherDims {
    /// The result's axes that run within a slice.
    pub offset_dims: Dims,
    /// The operand's axes that a slice drops.
    pub collapsed_slice_dims: Dims,
    /// The operand's axes that are paired with axes of the indices.
    pub operand_batching_dims: Dims,
    /// The axes of the indices that are paired with the operand's.
    pub start_indices_batching_dims: Dims,
    /// The operand's axis for each entry of an index vector.
    pub start_index_map: Dims,
    /// The axis of the indices that holds an index vector, or their rank if there is none.
    pub index_vector_dim: usize,
    /// The size of a slice along each axis of the operand.
    pub slice_sizes: Dims,
}

/// The attributes of a scatter, as StableHLO names them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ScatterDims {
    /// The updates' axes that run within a window.
    pub update_window_dims: Dims,
    /// The inputs' axes that a window lacks.
    pub inserted_window_dims: Dims,
    /// The inputs' axes that are paired with axes of the indices.
    pub input_batching_dims: Dims,
    /// The axes of the indices that are paired with the inputs'.
    pub scatter_indices_batching_dims: Dims,
    /// The inputs' axis for each entry of an index vector.
    pub scatter_dims_to_operand_dims: Dims,
    /// The axis of the indices that holds an index vector, or their rank if there is none.
    pub index_vector_dim: usize,
}
