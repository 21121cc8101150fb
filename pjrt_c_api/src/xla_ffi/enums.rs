//! The enumerations of the XLA FFI, as integers, since a handler may send any value.

#![expect(non_camel_case_types, reason = "the types keep their C names")]

/// The kind of a failure. The values are those of PJRT.
pub type XLA_FFI_Error_Code = crate::PJRT_Error_Code;

/// The type of the elements of a buffer or an attribute. The values differ from those of PJRT.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct XLA_FFI_DataType(pub u32);

impl XLA_FFI_DataType {
    /// No type.
    pub const INVALID: XLA_FFI_DataType = XLA_FFI_DataType(0);
    /// A boolean, one byte.
    pub const PRED: XLA_FFI_DataType = XLA_FFI_DataType(1);
    /// `s1`.
    pub const S1: XLA_FFI_DataType = XLA_FFI_DataType(30);
    /// `s2`.
    pub const S2: XLA_FFI_DataType = XLA_FFI_DataType(26);
    /// `s4`.
    pub const S4: XLA_FFI_DataType = XLA_FFI_DataType(21);
    /// `s8`.
    pub const S8: XLA_FFI_DataType = XLA_FFI_DataType(2);
    /// `s16`.
    pub const S16: XLA_FFI_DataType = XLA_FFI_DataType(3);
    /// `s32`.
    pub const S32: XLA_FFI_DataType = XLA_FFI_DataType(4);
    /// `s64`.
    pub const S64: XLA_FFI_DataType = XLA_FFI_DataType(5);
    /// `u1`.
    pub const U1: XLA_FFI_DataType = XLA_FFI_DataType(31);
    /// `u2`.
    pub const U2: XLA_FFI_DataType = XLA_FFI_DataType(27);
    /// `u4`.
    pub const U4: XLA_FFI_DataType = XLA_FFI_DataType(22);
    /// `u8`.
    pub const U8: XLA_FFI_DataType = XLA_FFI_DataType(6);
    /// `u16`.
    pub const U16: XLA_FFI_DataType = XLA_FFI_DataType(7);
    /// `u32`.
    pub const U32: XLA_FFI_DataType = XLA_FFI_DataType(8);
    /// `u64`.
    pub const U64: XLA_FFI_DataType = XLA_FFI_DataType(9);
    /// `f16`.
    pub const F16: XLA_FFI_DataType = XLA_FFI_DataType(10);
    /// `f32`.
    pub const F32: XLA_FFI_DataType = XLA_FFI_DataType(11);
    /// `f64`.
    pub const F64: XLA_FFI_DataType = XLA_FFI_DataType(12);
    /// `bf16`.
    pub const BF16: XLA_FFI_DataType = XLA_FFI_DataType(16);
    /// `c64`.
    pub const C64: XLA_FFI_DataType = XLA_FFI_DataType(15);
    /// `c128`.
    pub const C128: XLA_FFI_DataType = XLA_FFI_DataType(18);
    /// An ordering token, which has no data.
    pub const TOKEN: XLA_FFI_DataType = XLA_FFI_DataType(17);
    /// `f8e5m2`.
    pub const F8E5M2: XLA_FFI_DataType = XLA_FFI_DataType(19);
    /// `f8e3m4`.
    pub const F8E3M4: XLA_FFI_DataType = XLA_FFI_DataType(29);
    /// `f8e4m3`.
    pub const F8E4M3: XLA_FFI_DataType = XLA_FFI_DataType(28);
    /// `f8e4m3fn`.
    pub const F8E4M3FN: XLA_FFI_DataType = XLA_FFI_DataType(20);
    /// `f8e4m3b11fnuz`.
    pub const F8E4M3B11FNUZ: XLA_FFI_DataType = XLA_FFI_DataType(23);
    /// `f8e5m2fnuz`.
    pub const F8E5M2FNUZ: XLA_FFI_DataType = XLA_FFI_DataType(24);
    /// `f8e4m3fnuz`.
    pub const F8E4M3FNUZ: XLA_FFI_DataType = XLA_FFI_DataType(25);
    /// `f4e2m1fn`.
    pub const F4E2M1FN: XLA_FFI_DataType = XLA_FFI_DataType(32);
    /// `f8e8m0fnu`.
    pub const F8E8M0FNU: XLA_FFI_DataType = XLA_FFI_DataType(33);
}

/// The kind of an operand.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct XLA_FFI_ArgType(pub u32);

impl XLA_FFI_ArgType {
    /// An `XLA_FFI_Buffer`.
    pub const BUFFER: XLA_FFI_ArgType = XLA_FFI_ArgType(1);
}

/// The kind of a result.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct XLA_FFI_RetType(pub u32);

impl XLA_FFI_RetType {
    /// An `XLA_FFI_Buffer`.
    pub const BUFFER: XLA_FFI_RetType = XLA_FFI_RetType(1);
}

/// The kind of an attribute.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct XLA_FFI_AttrType(pub u32);

impl XLA_FFI_AttrType {
    /// An `XLA_FFI_Array`.
    pub const ARRAY: XLA_FFI_AttrType = XLA_FFI_AttrType(1);
    /// An `XLA_FFI_Attrs`.
    pub const DICTIONARY: XLA_FFI_AttrType = XLA_FFI_AttrType(2);
    /// An `XLA_FFI_Scalar`.
    pub const SCALAR: XLA_FFI_AttrType = XLA_FFI_AttrType(3);
    /// A string.
    pub const STRING: XLA_FFI_AttrType = XLA_FFI_AttrType(4);
}

/// When a handler is called.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct XLA_FFI_ExecutionStage(pub u32);

impl XLA_FFI_ExecutionStage {
    /// Once, when compiling.
    pub const INSTANTIATE: XLA_FFI_ExecutionStage = XLA_FFI_ExecutionStage(0);
    /// Before each run.
    pub const PREPARE: XLA_FFI_ExecutionStage = XLA_FFI_ExecutionStage(1);
    /// Before each run, after preparing.
    pub const INITIALIZE: XLA_FFI_ExecutionStage = XLA_FFI_ExecutionStage(2);
    /// To do the work.
    pub const EXECUTE: XLA_FFI_ExecutionStage = XLA_FFI_ExecutionStage(3);
    /// To record the work for an accelerator.
    pub const RECORD: XLA_FFI_ExecutionStage = XLA_FFI_ExecutionStage(4);
}

/// The kind of a link in a chain of extensions.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct XLA_FFI_InternalExtension_Type(pub u32);

impl XLA_FFI_InternalExtension_Type {
    /// An `XLA_FFI_Metadata_Extension`.
    pub const METADATA: XLA_FFI_InternalExtension_Type = XLA_FFI_InternalExtension_Type(1);
}
