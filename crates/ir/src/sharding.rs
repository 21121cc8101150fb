//! The placement of an array on several devices.

use crate::{Dims, Shape};

/// How an array is spread over the partitions of a program.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Sharding {
    /// Every partition holds the whole array.
    #[default]
    Replicated,
    /// The array is cut into equal tiles, the last ones padded if they must be.
    Tiled {
        /// The number of tiles along each dimension.
        tiles: Dims,
        /// Every partition once, in the row-major order of the tiles. If there are more partitions than tiles, each
        /// tile takes a run of neighbours in this list, and the partitions at the same place in their runs hold one
        /// whole copy of the array between them.
        partitions: Vec<usize>,
        /// If more than one, the array is unreduced: it is the sum of what so many neighbours in a run hold.
        terms: usize,
    },
}

impl Sharding {
    /// The shape of each partition's part of an array.
    pub fn shard_shape(&self, shape: &Shape) -> Shape {
        let mut shard = shape.clone();
        if let Self::Tiled { tiles, .. } = self {
            shard.dims.iter_mut().zip(tiles).for_each(|(size, &count)| *size = size.div_ceil(count.max(1)));
        }
        shard
    }
}

/// Some axes of a mesh of partitions, as the sharding of an array that has a dimension for each of them.
pub type MeshAxes = Sharding;

/// What a sharding leaves to the backend. By default that is nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Open {
    /// The dimensions that may be cut further.
    pub dims: Dims,
    /// The axes along which they may not be.
    pub replicated: MeshAxes,
}

/// The attributes of [`Op::Constraint`](crate::Op::Constraint).
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Constraint {
    /// How the array is to be spread.
    pub sharding: Sharding,
    /// What the backend may add to that.
    pub open: Open,
}

/// Which dimensions of a custom call's arrays belong together, as the letters of an einsum say.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Factors {
    /// The size of each factor.
    pub sizes: Dims,
    /// For each operand and then each result, the factors of each dimension, the slowest first.
    pub arrays: Vec<Vec<Dims>>,
    /// The factors that the call needs whole.
    pub whole: Dims,
}
