//! Shapes and constants.

/// The type of an element, or the kind of a shape that is not an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, prost::Enumeration)]
#[repr(i32)]
pub enum PrimitiveType {
    /// No type.
    Invalid = 0,
    /// `pred`.
    Pred = 1,
    /// `s8`.
    S8 = 2,
    /// `s16`.
    S16 = 3,
    /// `s32`.
    S32 = 4,
    /// `s64`.
    S64 = 5,
    /// `u8`.
    U8 = 6,
    /// `u16`.
    U16 = 7,
    /// `u32`.
    U32 = 8,
    /// `u64`.
    U64 = 9,
    /// `f16`.
    F16 = 10,
    /// `f32`.
    F32 = 11,
    /// `f64`.
    F64 = 12,
    /// A tuple.
    Tuple = 13,
    /// A handle of a backend.
    OpaqueType = 14,
    /// `c64`.
    C64 = 15,
    /// `bf16`.
    Bf16 = 16,
    /// An ordering token.
    Token = 17,
    /// `c128`.
    C128 = 18,
    /// `f8e5m2`.
    F8e5m2 = 19,
    /// `f8e4m3fn`.
    F8e4m3fn = 20,
    /// `s4`.
    S4 = 21,
    /// `u4`.
    U4 = 22,
    /// `f8e4m3b11fnuz`.
    F8e4m3b11fnuz = 23,
    /// `f8e5m2fnuz`.
    F8e5m2fnuz = 24,
    /// `f8e4m3fnuz`.
    F8e4m3fnuz = 25,
    /// `s2`.
    S2 = 26,
    /// `u2`.
    U2 = 27,
    /// `f8e4m3`.
    F8e4m3 = 28,
    /// `f8e3m4`.
    F8e3m4 = 29,
    /// `s1`.
    S1 = 30,
    /// `u1`.
    U1 = 31,
    /// `f4e2m1fn`.
    F4e2m1fn = 32,
    /// `f8e8m0fnu`.
    F8e8m0fnu = 33,
    /// A mutable reference to an array.
    Buffer = 34,
    /// `f6e3m2fn`.
    F6e3m2fn = 35,
    /// `f6e2m3fn`.
    F6e2m3fn = 36,
}

/// One level of tiling.
#[derive(Clone, PartialEq, prost::Message)]
pub struct TileProto {
    /// The size of a tile.
    #[prost(int64, repeated, tag = "1")]
    pub dimensions: Vec<i64>,
}

/// How an array lies in memory.
#[derive(Clone, PartialEq, prost::Message)]
pub struct LayoutProto {
    /// The dimensions, the fastest first.
    #[prost(int64, repeated, tag = "1")]
    pub minor_to_major: Vec<i64>,
    /// The tiling, which only accelerators use.
    #[prost(message, repeated, tag = "6")]
    pub tiles: Vec<TileProto>,
    /// The size of a packed element, or zero.
    #[prost(int64, tag = "7")]
    pub element_size_in_bits: i64,
    /// The memory, where zero is the default.
    #[prost(int64, tag = "8")]
    pub memory_space: i64,
}

/// The type of a value.
#[derive(Clone, PartialEq, prost::Message)]
pub struct ShapeProto {
    /// The type of the elements.
    #[prost(enumeration = "PrimitiveType", tag = "2")]
    pub element_type: i32,
    /// The size of each dimension.
    #[prost(int64, repeated, tag = "3")]
    pub dimensions: Vec<i64>,
    /// Whether each size is only a bound.
    #[prost(bool, repeated, tag = "6")]
    pub is_dynamic_dimension: Vec<bool>,
    /// The members of a tuple.
    #[prost(message, repeated, tag = "4")]
    pub tuple_shapes: Vec<ShapeProto>,
    /// The layout of an array.
    #[prost(message, optional, tag = "5")]
    pub layout: Option<LayoutProto>,
}

/// The signature of a computation.
#[derive(Clone, PartialEq, prost::Message)]
pub struct ProgramShapeProto {
    /// The parameters.
    #[prost(message, repeated, tag = "1")]
    pub parameters: Vec<ShapeProto>,
    /// The result.
    #[prost(message, optional, tag = "2")]
    pub result: Option<ShapeProto>,
    /// The names of the parameters.
    #[prost(string, repeated, tag = "3")]
    pub parameter_names: Vec<String>,
}

/// A constant. The field of its type holds the elements in the order of its layout.
#[derive(Clone, PartialEq, prost::Message)]
pub struct LiteralProto {
    /// The type and the layout.
    #[prost(message, optional, tag = "1")]
    pub shape: Option<ShapeProto>,
    /// The members of a tuple.
    #[prost(message, repeated, tag = "10")]
    pub tuple_literals: Vec<LiteralProto>,
    /// `pred` elements.
    #[prost(bool, repeated, tag = "2")]
    pub preds: Vec<bool>,
    /// `s32` elements.
    #[prost(int32, repeated, tag = "4")]
    pub s32s: Vec<i32>,
    /// `s64` elements.
    #[prost(int64, repeated, tag = "5")]
    pub s64s: Vec<i64>,
    /// `u32` elements.
    #[prost(uint32, repeated, tag = "6")]
    pub u32s: Vec<u32>,
    /// `u64` elements.
    #[prost(uint64, repeated, tag = "7")]
    pub u64s: Vec<u64>,
    /// `f32` elements.
    #[prost(float, repeated, tag = "8")]
    pub f32s: Vec<f32>,
    /// `f64` elements.
    #[prost(double, repeated, tag = "9")]
    pub f64s: Vec<f64>,
    /// `c64` elements, each real part before its imaginary part.
    #[prost(float, repeated, tag = "12")]
    pub c64s: Vec<f32>,
    /// `c128` elements, each real part before its imaginary part.
    #[prost(double, repeated, tag = "18")]
    pub c128s: Vec<f64>,
    /// `s16` elements, little-endian.
    #[prost(bytes = "vec", tag = "17")]
    pub s16s: Vec<u8>,
    /// `u16` elements, little-endian.
    #[prost(bytes = "vec", tag = "16")]
    pub u16s: Vec<u8>,
    /// `f16` elements, little-endian.
    #[prost(bytes = "vec", tag = "11")]
    pub f16s: Vec<u8>,
    /// `bf16` elements, little-endian.
    #[prost(bytes = "vec", tag = "13")]
    pub bf16s: Vec<u8>,
    /// `s1` elements, as bytes.
    #[prost(bytes = "vec", tag = "30")]
    pub s1s: Vec<u8>,
    /// `s2` elements, as bytes.
    #[prost(bytes = "vec", tag = "26")]
    pub s2s: Vec<u8>,
    /// `s4` elements, as bytes.
    #[prost(bytes = "vec", tag = "21")]
    pub s4s: Vec<u8>,
    /// `s8` elements, as bytes.
    #[prost(bytes = "vec", tag = "15")]
    pub s8s: Vec<u8>,
    /// `u1` elements, as bytes.
    #[prost(bytes = "vec", tag = "31")]
    pub u1s: Vec<u8>,
    /// `u2` elements, as bytes.
    #[prost(bytes = "vec", tag = "27")]
    pub u2s: Vec<u8>,
    /// `u4` elements, as bytes.
    #[prost(bytes = "vec", tag = "22")]
    pub u4s: Vec<u8>,
    /// `u8` elements, as bytes.
    #[prost(bytes = "vec", tag = "3")]
    pub u8s: Vec<u8>,
    /// `f4e2m1fn` elements, as bytes.
    #[prost(bytes = "vec", tag = "32")]
    pub f4e2m1fns: Vec<u8>,
    /// `f6e2m3fn` elements, as bytes.
    #[prost(bytes = "vec", tag = "36")]
    pub f6e2m3fns: Vec<u8>,
    /// `f6e3m2fn` elements, as bytes.
    #[prost(bytes = "vec", tag = "35")]
    pub f6e3m2fns: Vec<u8>,
    /// `f8e3m4` elements, as bytes.
    #[prost(bytes = "vec", tag = "29")]
    pub f8e3m4s: Vec<u8>,
    /// `f8e4m3` elements, as bytes.
    #[prost(bytes = "vec", tag = "28")]
    pub f8e4m3s: Vec<u8>,
    /// `f8e4m3b11fnuz` elements, as bytes.
    #[prost(bytes = "vec", tag = "23")]
    pub f8e4m3b11fnuzs: Vec<u8>,
    /// `f8e4m3fn` elements, as bytes.
    #[prost(bytes = "vec", tag = "20")]
    pub f8e4m3fns: Vec<u8>,
    /// `f8e4m3fnuz` elements, as bytes.
    #[prost(bytes = "vec", tag = "25")]
    pub f8e4m3fnuzs: Vec<u8>,
    /// `f8e5m2` elements, as bytes.
    #[prost(bytes = "vec", tag = "19")]
    pub f8e5m2s: Vec<u8>,
    /// `f8e5m2fnuz` elements, as bytes.
    #[prost(bytes = "vec", tag = "24")]
    pub f8e5m2fnuzs: Vec<u8>,
    /// `f8e8m0fnu` elements, as bytes.
    #[prost(bytes = "vec", tag = "33")]
    pub f8e8m0fnus: Vec<u8>,
}
