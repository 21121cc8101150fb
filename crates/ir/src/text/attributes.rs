//! How each type of attribute is written and read.

use smallvec::{Array, SmallVec};

use super::constant;
use super::cursor::Cursor;
use super::lists::{joined, list};
use crate::{
    Attribute, BinaryOp, Constraint, Convolution, CustomCall, Dims, Direction, DotDims, ElementType, Error, Factors,
    FftKind, FusionKind, GatherDims, GroupMode, Literal, Manual, Open, PadDim, Result, RngAlgorithm, RngDistribution,
    RowTiles, ScatterDims, Shape, Sharding, SliceDim, Transposition, TriangularSolve, WindowDim,
};

/// Something with a text form that stays on one line. `parse` gives back what `print` was given.
pub trait Text: Sized {
    fn print(&self) -> String;
    fn parse(cursor: &mut Cursor) -> Result<Self>;
}

/// Writes `key=value`.
pub fn keyed(key: &str, value: &impl Text) -> String {
    format!("{key}={}", value.print())
}

/// Reads `key=value`.
pub fn parse_keyed<T: Text>(cursor: &mut Cursor, key: &str) -> Result<T> {
    if cursor.eat_word(key) && cursor.eat("=") { T::parse(cursor) } else { Err(cursor.expected(&format!("`{key}=`"))) }
}

/// Types that are one word.
macro_rules! words {
    ($($type:ty: $what:literal, $print:expr, $parse:expr;)*) => {$(
        impl Text for $type {
            fn print(&self) -> String {
                $print(*self).to_string()
            }

            fn parse(cursor: &mut Cursor) -> Result<Self> {
                cursor.word($what, $parse)
            }
        }
    )*};
}

words! {
    usize: "a number that is not negative", usize::from, |word| word.parse().ok();
    u32: "a number that is not negative", u32::from, |word| word.parse().ok();
    i64: "an integer", i64::from, |word| word.parse().ok();
    bool: "`true` or `false`", bool::from, |word| word.parse().ok();
    BinaryOp: "a function of two arrays", BinaryOp::name, BinaryOp::from_name;
    Direction: "a direction of comparison", Direction::name, Direction::from_name;
    FftKind: "a kind of Fourier transform", FftKind::name, FftKind::from_name;
    Transposition: "a transposition", Transposition::name, Transposition::from_name;
    RngAlgorithm: "a generator of random bits", RngAlgorithm::name, RngAlgorithm::from_name;
    RngDistribution: "a distribution", RngDistribution::name, RngDistribution::from_name;
}

/// Enums that have no names in StableHLO.
macro_rules! keywords {
    ($($type:ident $what:literal { $($variant:ident $name:literal,)* })*) => {$(
        words! {
            $type: $what,
            |variant| match variant { $($type::$variant => $name,)* },
            |word| match word { $($name => Some($type::$variant),)* _ => None };
        }
    )*};
}

keywords! {
    FusionKind "a kind of fusion" { Loop "loop", Scalar "scalar", Dot "dot", Unset "unset", }
    GroupMode "a mode of groups" {
        CrossReplica "cross_replica", CrossPartition "cross_partition",
        CrossReplicaAndPartition "cross_replica_and_partition", FlattenedIds "flattened_ids",
    }
}

/// Structs that are `key=value` for each field that differs from that of a base, between two marks.
macro_rules! records {
    ($($type:ident $open:literal $close:literal { $($field:ident),* } = $base:expr;)*) => {$(
        impl Text for $type {
            fn print(&self) -> String {
                let (Self { $($field),* }, base) = (self, $base);
                let fields = [$((*$field != base.$field).then(|| keyed(stringify!($field), $field))),*];
                format!("{}{}{}", $open, joined(fields.into_iter().flatten(), " "), $close)
            }

            fn parse(cursor: &mut Cursor) -> Result<Self> {
                let mut record = $base;
                cursor.expect($open)?;
                while let Some(key) = cursor.key() {
                    match key {
                        $(stringify!($field) => record.$field = Text::parse(cursor)?,)*
                        _ => {
                            let keys = stringify!($($field),*).replace('\n', " ");
                            return Err(Error::invalid(format!("`{key}` is not one of the attributes {keys}")));
                        }
                    }
                }
                cursor.expect($close).map(|()| record)
            }
        }
    )*};
}

records! {
    PadDim "{" "}" { low, high, interior } = PadDim::default();
    WindowDim "{" "}" { size, stride, low, high, base_dilation, window_dilation, reversed } = WindowDim::UNIT;
    DotDims "" "" { lhs_batch, rhs_batch, lhs_contracting, rhs_contracting } = DotDims::default();
    GatherDims "" "" {
        offset_dims, collapsed_slice_dims, operand_batching_dims, start_indices_batching_dims, start_index_map,
        index_vector_dim, slice_sizes
    } = GatherDims::default();
    ScatterDims "" "" {
        update_window_dims, inserted_window_dims, input_batching_dims, scatter_indices_batching_dims,
        scatter_dims_to_operand_dims, index_vector_dim
    } = ScatterDims::default();
    Convolution "" "" {
        window, input_batch, input_feature, input_spatial, kernel_input_feature, kernel_output_feature, kernel_spatial,
        output_batch, output_feature, output_spatial, feature_groups, batch_groups
    } = base_convolution();
    TriangularSolve "" "" { left_side, lower, unit_diagonal, transpose } =
        TriangularSolve { left_side: false, lower: false, unit_diagonal: false, transpose: Transposition::None };
    CustomCall "" "" {
        target, api_version, attributes, opaque, has_side_effect, operand_layouts, result_layouts, aliases,
        partition, factors
    } = CustomCall::default();
    Factors "{" "}" { sizes, arrays, whole } = Factors::default();
    Manual "" "" { operands, results, axes } = Manual::default();
    Constraint "" "" { sharding, open } = Constraint::default();
    Open "{" "}" { dims, replicated } = Open::default();
    RowTiles "" "" { count, operand_steps } = RowTiles { count: 0, operand_steps: Vec::new() };
}

/// One group, and axes that no convolution has, so that all of them are written.
fn base_convolution() -> Convolution {
    Convolution {
        window: Vec::new(),
        input_batch: usize::MAX,
        input_feature: usize::MAX,
        input_spatial: Dims::new(),
        kernel_input_feature: usize::MAX,
        kernel_output_feature: usize::MAX,
        kernel_spatial: Dims::new(),
        output_batch: usize::MAX,
        output_feature: usize::MAX,
        output_spatial: Dims::new(),
        feature_groups: 1,
        batch_groups: 1,
    }
}

impl<T: Text> Text for Vec<T> {
    fn print(&self) -> String {
        list(self.iter().map(T::print))
    }

    fn parse(cursor: &mut Cursor) -> Result<Self> {
        cursor.list(["[", "]"], T::parse)
    }
}

impl<A: Array<Item: Text>> Text for SmallVec<A> {
    fn print(&self) -> String {
        list(self.iter().map(Text::print))
    }

    fn parse(cursor: &mut Cursor) -> Result<Self> {
        Vec::parse(cursor).map(Self::from_vec)
    }
}

impl<T: Text> Text for Box<T> {
    fn print(&self) -> String {
        T::print(self)
    }

    fn parse(cursor: &mut Cursor) -> Result<Self> {
        T::parse(cursor).map(Self::new)
    }
}

impl<T: Text> Text for Option<T> {
    fn print(&self) -> String {
        self.as_ref().map_or_else(|| "none".to_owned(), T::print)
    }

    fn parse(cursor: &mut Cursor) -> Result<Self> {
        if cursor.eat_word("none") { Ok(None) } else { T::parse(cursor).map(Some) }
    }
}

impl<K: Text, V: Text> Text for (K, V) {
    fn print(&self) -> String {
        format!("{}: {}", self.0.print(), self.1.print())
    }

    fn parse(cursor: &mut Cursor) -> Result<Self> {
        let key = K::parse(cursor)?;
        cursor.expect(":")?;
        Ok((key, V::parse(cursor)?))
    }
}

fn quoted(bytes: &[u8]) -> String {
    format!("\"{}\"", bytes.escape_ascii())
}

impl Text for Vec<u8> {
    fn print(&self) -> String {
        quoted(self)
    }

    fn parse(cursor: &mut Cursor) -> Result<Self> {
        cursor.string()
    }
}

impl Text for String {
    fn print(&self) -> String {
        quoted(self.as_bytes())
    }

    fn parse(cursor: &mut Cursor) -> Result<Self> {
        Self::from_utf8(cursor.string()?).map_err(|_| Error::invalid("a name is not UTF-8"))
    }
}

impl Text for Shape {
    fn print(&self) -> String {
        self.to_string()
    }

    fn parse(cursor: &mut Cursor) -> Result<Self> {
        let shape =
            Self { element: cursor.word("an element type", ElementType::from_name)?, dims: Text::parse(cursor)? };
        shape.check().map(|()| shape)
    }
}

impl Text for Literal {
    fn print(&self) -> String {
        format!("{} {}", self.shape(), constant::print(self, usize::MAX))
    }

    fn parse(cursor: &mut Cursor) -> Result<Self> {
        let shape = Shape::parse(cursor)?;
        constant::parse(cursor, &shape)
    }
}

impl Text for SliceDim {
    fn print(&self) -> String {
        match *self {
            Self { start, limit, stride: 1 } => format!("{start}:{limit}"),
            Self { start, limit, stride } => format!("{start}:{limit}:{stride}"),
        }
    }

    fn parse(cursor: &mut Cursor) -> Result<Self> {
        let (start, limit) = Text::parse(cursor)?;
        Ok(Self { start, limit, stride: if cursor.eat(":") { Text::parse(cursor)? } else { 1 } })
    }
}

impl Text for Sharding {
    fn print(&self) -> String {
        match self {
            Self::Replicated => "replicated".to_owned(),
            Self::Tiled { tiles, partitions, terms } => {
                joined([keyed("tiles", tiles), keyed("partitions", partitions), keyed("terms", terms)], " ")
            }
        }
    }

    fn parse(cursor: &mut Cursor) -> Result<Self> {
        if cursor.eat_word("replicated") {
            return Ok(Self::Replicated);
        }
        Ok(Self::Tiled {
            tiles: parse_keyed(cursor, "tiles")?,
            partitions: parse_keyed(cursor, "partitions")?,
            terms: parse_keyed(cursor, "terms")?,
        })
    }
}

impl Text for Attribute {
    fn print(&self) -> String {
        match self {
            Self::Scalar(literal) => literal.print(),
            Self::Array(literal) => format!("array {}", literal.print()),
            Self::String(bytes) => bytes.print(),
            Self::Dictionary(entries) => entries.print(),
        }
    }

    fn parse(cursor: &mut Cursor) -> Result<Self> {
        if cursor.is_at("\"") {
            Text::parse(cursor).map(Self::String)
        } else if cursor.is_at("[") {
            Text::parse(cursor).map(Self::Dictionary)
        } else if cursor.eat_word("array") {
            Text::parse(cursor).map(Self::Array)
        } else {
            Text::parse(cursor).map(Self::Scalar)
        }
    }
}
