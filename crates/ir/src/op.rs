//! The operations.

use smallvec::SmallVec;

use crate::{
    Constraint, Convolution, CustomCall, Dims, DotDims, ElementType, GatherDims, Literal, MeshAxes, PadDim, Scalar,
    ScatterDims, Sharding, SliceDim, WindowDim,
};

macro_rules! named_enum {
    ($(#[$doc:meta])* $type:ident { $($variant:ident $name:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $type {
            $(#[doc = concat!("`", $name, "`.")] $variant,)*
        }

        impl $type {
            /// Every variant.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name in StableHLO or CHLO.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The variant with this name in StableHLO or CHLO.
            pub fn from_name(name: &str) -> Option<Self> {
                match name { $($name => Some(Self::$variant),)* _ => None }
            }
        }
    };
}

named_enum! {
    /// An elementwise function of one array.
    UnaryOp {
        Abs "abs", Negate "negate", Sign "sign", Not "not", Popcnt "popcnt", CountLeadingZeros "count_leading_zeros",
        Floor "floor", Ceil "ceil", RoundAway "round_nearest_afz", RoundEven "round_nearest_even",
        IsFinite "is_finite", Real "real", Imag "imag", Sqrt "sqrt", Rsqrt "rsqrt", Cbrt "cbrt",
        Exp "exponential", Expm1 "exponential_minus_one", Exp2 "exp2", Log "log", Log1p "log_plus_one", Log2 "log2",
        Logistic "logistic", Tanh "tanh", Sin "sine", Cos "cosine", Tan "tan", Erf "erf", Lgamma "lgamma",
        Acos "acos", Acosh "acosh", Asin "asin", Asinh "asinh", Atan "atan", Atanh "atanh", Cosh "cosh", Sinh "sinh",
        Erfc "erfc", ErfInv "erf_inv", Digamma "digamma", BesselI1e "bessel_i1e",
    }
}

named_enum! {
    /// An elementwise function of two arrays of one shape.
    BinaryOp {
        Add "add", Subtract "subtract", Multiply "multiply", Divide "divide", Remainder "remainder",
        Maximum "maximum", Minimum "minimum", Power "power", Atan2 "atan2", Complex "complex",
        And "and", Or "or", Xor "xor", ShiftLeft "shift_left", ShiftRightArithmetic "shift_right_arithmetic",
        ShiftRightLogical "shift_right_logical", MulHi "mulhi", NextAfter "next_after", Zeta "zeta",
        Polygamma "polygamma",
    }
}

impl BinaryOp {
    /// For a sum, a product, an extreme or a bitwise function, the element that leaves any other as it is.
    pub fn identity(self, element: ElementType) -> Scalar {
        let extreme = |sign: f64| match element.real().float_format() {
            Some(format) if format.decode(format.encode(f64::INFINITY)).is_infinite() => (sign * f64::INFINITY).into(),
            Some(format) => (sign * format.decode(format.max_finite_bits())).into(),
            None => Scalar::Int(if sign < 0.0 { element.integer_range().0 } else { element.integer_range().1 }),
        };
        match self {
            Self::Add if element.real().is_float() => Scalar::Complex(-0.0, -0.0),
            Self::Multiply => Scalar::Int(1),
            Self::And => Scalar::Int(-1),
            Self::Maximum => extreme(-1.0),
            Self::Minimum => extreme(1.0),
            _ => Scalar::Int(0),
        }
    }
}

impl ElementType {
    /// The type in which many elements are combined by a function: `f32` for the sums and products of narrower floats.
    pub fn accumulator(self, op: BinaryOp) -> Self {
        let rounds = matches!(op, BinaryOp::Add | BinaryOp::Multiply);
        if rounds && self.is_float() && self.bits() < 32 { Self::F32 } else { self }
    }
}

named_enum! {
    /// The relation that a comparison tests.
    Direction { Eq "EQ", Ne "NE", Lt "LT", Le "LE", Gt "GT", Ge "GE", }
}

named_enum! {
    /// The direction and the domain of a Fourier transform.
    FftKind { Fft "FFT", Ifft "IFFT", Rfft "RFFT", Irfft "IRFFT", }
}

named_enum! {
    /// How a triangular solve reads its matrix.
    Transposition { None "NO_TRANSPOSE", Transpose "TRANSPOSE", Adjoint "ADJOINT", }
}

named_enum! {
    /// A generator of random bits.
    RngAlgorithm { Default "DEFAULT", ThreeFry "THREE_FRY", Philox "PHILOX", }
}

named_enum! {
    /// The distribution of [`Op::Rng`].
    RngDistribution { Uniform "UNIFORM", Normal "NORMAL", }
}

/// The attributes of a triangular solve.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TriangularSolve {
    /// Whether it solves `a · x = b` rather than `x · a = b`.
    pub left_side: bool,
    /// Whether the lower triangle of `a` is read.
    pub lower: bool,
    /// Whether the diagonal of `a` is taken to be one.
    pub unit_diagonal: bool,
    /// What is done to `a` first.
    pub transpose: Transposition,
}

/// What the numbers in a collective's groups stand for, as in StableHLO's process groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum GroupMode {
    /// Replicas, within each partition.
    CrossReplica,
    /// Partitions, within each replica.
    CrossPartition,
    /// Replicas, each with all its partitions.
    CrossReplicaAndPartition,
    /// Devices, numbered `replica * partitions + partition`.
    FlattenedIds,
}

/// What a collective does within a group. It has one result for each operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CollectiveKind {
    /// Combines the operands with the region.
    AllReduce,
    /// Concatenates the operands along this axis.
    AllGather(usize),
    /// Combines the operands with the region, and deals the result out along this axis.
    ReduceScatter(usize),
    /// Deals each operand out along one axis, and concatenates what arrives along another.
    AllToAll {
        /// The axis that is dealt out.
        split: usize,
        /// The axis along which the parts are joined.
        concat: usize,
    },
    /// Sends from the first member of each group, a pair, to the second. Other devices get zeros.
    Permute,
    /// Sends from the first member of each group to all. Other devices get zeros.
    Broadcast,
}

/// An exchange between devices.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Collective {
    /// What happens within a group.
    pub kind: CollectiveKind,
    /// The groups. None at all means one group of everything.
    pub groups: Vec<Vec<usize>>,
    /// What the numbers in the groups stand for.
    pub mode: GroupMode,
}

/// The attributes of [`Op::Manual`]. The shardings cover the axes of the mesh that become manual, and no others.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Manual {
    /// Which tile of each operand a partition gets.
    pub operands: Vec<Sharding>,
    /// Which tile of each result a partition gives.
    pub results: Vec<Sharding>,
    /// The axes that become manual. `Replicated` stands for all.
    pub axes: MeshAxes,
}

/// How a fusion becomes code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FusionKind {
    /// Vector loops over the results.
    Loop,
    /// Scalar code over tiny arrays, with control flow.
    Scalar,
    /// One call of a dot kernel, which gets the slices and transposes around the dot as strides.
    Dot,
    /// Not at all: each element of the result is overwritten before anything reads it.
    Unset,
}

/// The attributes of [`Op::RowTiles`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RowTiles {
    /// The number of tiles.
    pub count: usize,
    /// For each operand, how many elements after one tile's start the next tile starts. Zero gives every tile the
    /// same data.
    pub operand_steps: Vec<usize>,
}

/// An operation and its attributes. Whatever they leave open is read from the shapes of the results.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// The computation's parameter with this index.
    Parameter(usize),
    /// A known array.
    Constant(Literal),
    /// Each element's index along this axis.
    Iota(usize),

    /// An elementwise function of one array.
    Unary(UnaryOp),
    /// An elementwise function of two arrays.
    Binary(BinaryOp),
    /// An elementwise comparison.
    Compare {
        /// The relation tested.
        direction: Direction,
        /// Whether floats are ordered by IEEE 754's `totalOrder`.
        total_order: bool,
    },
    /// `(predicate, on_true, on_false)`.
    Select,
    /// `(low, value, high)`, which is `minimum(maximum(value, low), high)`.
    Clamp,
    /// `(a, b, c)`: `a * b + c`, rounded once.
    Fma,
    /// The nearest value of the result's element type. A real type, `pred` too, takes only a real part.
    Convert,
    /// The same bits as another element type. The narrower type has one more, last, dimension.
    Bitcast,
    /// Rounds to a narrower float, and keeps the type. With no mantissa bits there is no NaN, which becomes infinity.
    ReducePrecision {
        /// The exponent bits of the narrower float.
        exponent_bits: u32,
        /// The mantissa bits of the narrower float.
        mantissa_bits: u32,
    },
    /// Applies the scalar region to the operands' elements.
    Map,

    /// The result's axis for each axis of the operand, in any order. An axis of size one may grow.
    Broadcast(Dims),
    /// The same elements under other dimensions.
    Reshape,
    /// The operand's axis for each axis of the result.
    Transpose(Dims),
    /// Reverses these axes.
    Reverse(Dims),
    /// Takes a strided box.
    Slice(SmallVec<[SliceDim; 2]>),
    /// `(operand, scalar)`: surrounds and interleaves the operand with the scalar.
    Pad(SmallVec<[PadDim; 2]>),
    /// Joins the operands along this axis.
    Concatenate(usize),
    /// `(operand, starts...)`: takes a box at scalar starts, clamped so that it fits.
    DynamicSlice,
    /// `(operand, update, starts...)`: replaces a box at scalar starts, clamped so that it fits.
    DynamicUpdateSlice,
    /// `(operand, indices)`: takes slices at starts that are clamped so that they fit.
    Gather(Box<GatherDims>),
    /// `(inputs..., indices, updates...)`, and a region `(old..., update...)`. As in XLA, whole windows apply one
    /// after another, in the row-major order of their index vectors, and one that does not fit is dropped. A large
    /// scatter with a commutative region may fold its updates in parts.
    Scatter(Box<ScatterDims>),

    /// `(inputs..., initial...)`, and a region `(accumulated..., element...)`: folds these axes away. The initial
    /// values enter once, and every element type is the region's.
    Reduce(Dims),
    /// Like [`Op::Reduce`], over each window. As in XLA, padding and holes are skipped.
    ReduceWindow(Vec<WindowDim>),
    /// `(operand, source, initial)`, and the regions `select` and `scatter`. Padding is never selected.
    SelectAndScatter(Vec<WindowDim>),
    /// The running fold of one operand with an associative scalar function. The first element is the operand's own.
    Scan {
        /// The axis along which it runs.
        axis: usize,
        /// Whether it runs from the end.
        reverse: bool,
        /// `add`, `multiply`, `maximum` or `minimum`.
        combine: BinaryOp,
    },
    /// Sorts the operands together along this axis, stably. The region takes `(a0, b0, a1, b1, ...)` and tells
    /// whether `a` goes first.
    Sort(usize),
    /// The most extreme values along the last axis, in total order, and their `s32` indices. Ties go to the lower one.
    TopK {
        /// Whether the largest values are taken.
        largest: bool,
    },

    /// `dot_general`. The operands are converted to the result's element type first.
    Dot(Box<DotDims>),
    /// `(input, kernel)`. The operands are converted to the result's element type first.
    Convolution(Box<Convolution>),
    /// A Fourier transform over the last axes, with these lengths.
    Fft(FftKind, Dims),
    /// The Cholesky factor, with zeros in the other triangle, or all NaN if the matrix is not positive definite.
    Cholesky {
        /// Whether the lower triangle is read and written.
        lower: bool,
    },
    /// `(a, b)`.
    TriangularSolve(TriangularSolve),
    /// `(state)`, giving the next state and an array of random bits.
    RngBitGenerator(RngAlgorithm),
    /// `(a, b)`: random numbers from a stream of the backend's choice.
    Rng(RngDistribution),

    /// `(state...)`, and the regions `condition` and `body`, which take the state.
    While,
    /// `(s32 index, arguments...)`: runs one region on the arguments, the last if the index is out of range.
    Case,
    /// Runs the region on the operands.
    Call,
    /// Returns its operands, and hides them from the simplifier.
    Barrier,
    /// A token that follows the operands, all tokens.
    AfterAll,
    /// A routine that the IR does not define.
    CustomCall(Box<CustomCall>),

    /// The index of the replica that runs it, as `u32`.
    ReplicaId,
    /// The index of the partition that runs it, as `u32`.
    PartitionId,
    /// An exchange between devices. It counts as a side effect, so that all devices take their exchanges in one order.
    Collective(Box<Collective>),
    /// Runs the region on each partition, on its tiles of the operands.
    Manual(Box<Manual>),
    /// Returns its operand, spread over the partitions as it says.
    Constraint(Box<Constraint>),
    /// Returns its operand, which is to be spread like those of the other instructions with this number.
    ShardingGroup(usize),

    /// Runs the region on the operands, as one kernel.
    Fusion(FusionKind),
    /// Runs the region once for each tile, in any order and on any thread. Each parameter is a run of its operand's
    /// elements, and each result is the tiles' results one after another. A last parameter, `s64[]`, is the tile's
    /// index.
    RowTiles(Box<RowTiles>),
}

impl Op {
    /// The operation's name, StableHLO's where it has one.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Parameter(_) => "parameter",
            Self::Constant(_) => "constant",
            Self::Iota(_) => "iota",
            Self::Unary(op) => op.name(),
            Self::Binary(op) => op.name(),
            Self::Compare { .. } => "compare",
            Self::Select => "select",
            Self::Clamp => "clamp",
            Self::Fma => "fma",
            Self::Convert => "convert",
            Self::Bitcast => "bitcast_convert",
            Self::ReducePrecision { .. } => "reduce_precision",
            Self::Map => "map",
            Self::Broadcast(_) => "broadcast_in_dim",
            Self::Reshape => "reshape",
            Self::Transpose(_) => "transpose",
            Self::Reverse(_) => "reverse",
            Self::Slice(_) => "slice",
            Self::Pad(_) => "pad",
            Self::Concatenate(_) => "concatenate",
            Self::DynamicSlice => "dynamic_slice",
            Self::DynamicUpdateSlice => "dynamic_update_slice",
            Self::Gather(_) => "gather",
            Self::Scatter(_) => "scatter",
            Self::Reduce(_) => "reduce",
            Self::ReduceWindow(_) => "reduce_window",
            Self::SelectAndScatter(_) => "select_and_scatter",
            Self::Scan { .. } => "scan",
            Self::Sort(_) => "sort",
            Self::TopK { .. } => "top_k",
            Self::Dot(_) => "dot_general",
            Self::Convolution(_) => "convolution",
            Self::Fft(..) => "fft",
            Self::Cholesky { .. } => "cholesky",
            Self::TriangularSolve(_) => "triangular_solve",
            Self::RngBitGenerator(_) => "rng_bit_generator",
            Self::Rng(_) => "rng",
            Self::While => "while",
            Self::Case => "case",
            Self::Call => "call",
            Self::Barrier => "optimization_barrier",
            Self::AfterAll => "after_all",
            Self::CustomCall(_) => "custom_call",
            Self::ReplicaId => "replica_id",
            Self::PartitionId => "partition_id",
            Self::Collective(collective) => match collective.kind {
                CollectiveKind::AllReduce => "all_reduce",
                CollectiveKind::AllGather(_) => "all_gather",
                CollectiveKind::ReduceScatter(_) => "reduce_scatter",
                CollectiveKind::AllToAll { .. } => "all_to_all",
                CollectiveKind::Permute => "collective_permute",
                CollectiveKind::Broadcast => "collective_broadcast",
            },
            Self::Manual(_) => "manual_computation",
            Self::Constraint(_) => "sharding_constraint",
            Self::ShardingGroup(_) => "sharding_group",
            Self::Fusion(_) => "fusion",
            Self::RowTiles(_) => "row_tiles",
        }
    }

    /// Whether each element of the result comes from the operands' elements at its own index, with no region. A
    /// bitcast is left out, for it may change the dimensions.
    pub fn is_elementwise(&self) -> bool {
        matches!(
            self,
            Self::Unary(_)
                | Self::Binary(_)
                | Self::Compare { .. }
                | Self::Select
                | Self::Clamp
                | Self::Fma
                | Self::Convert
                | Self::ReducePrecision { .. }
        )
    }
}
