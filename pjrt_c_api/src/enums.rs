//! The enumerations of PJRT, as integers, since a caller may send any value.

#![expect(non_camel_case_types, reason = "the types keep their C names")]

/// The kind of a failure.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PJRT_Error_Code(pub u32);

impl PJRT_Error_Code {
    /// No failure.
    pub const OK: PJRT_Error_Code = PJRT_Error_Code(0);
    /// The caller gave up.
    pub const CANCELLED: PJRT_Error_Code = PJRT_Error_Code(1);
    /// No other kind fits.
    pub const UNKNOWN: PJRT_Error_Code = PJRT_Error_Code(2);
    /// The request is wrong in any state.
    pub const INVALID_ARGUMENT: PJRT_Error_Code = PJRT_Error_Code(3);
    /// Time ran out.
    pub const DEADLINE_EXCEEDED: PJRT_Error_Code = PJRT_Error_Code(4);
    /// Something named does not exist.
    pub const NOT_FOUND: PJRT_Error_Code = PJRT_Error_Code(5);
    /// A name is taken.
    pub const ALREADY_EXISTS: PJRT_Error_Code = PJRT_Error_Code(6);
    /// The caller is not allowed.
    pub const PERMISSION_DENIED: PJRT_Error_Code = PJRT_Error_Code(7);
    /// Memory or another resource ran out.
    pub const RESOURCE_EXHAUSTED: PJRT_Error_Code = PJRT_Error_Code(8);
    /// The request is wrong in this state.
    pub const FAILED_PRECONDITION: PJRT_Error_Code = PJRT_Error_Code(9);
    /// The work was stopped.
    pub const ABORTED: PJRT_Error_Code = PJRT_Error_Code(10);
    /// A position lies past the end.
    pub const OUT_OF_RANGE: PJRT_Error_Code = PJRT_Error_Code(11);
    /// The feature is missing.
    pub const UNIMPLEMENTED: PJRT_Error_Code = PJRT_Error_Code(12);
    /// A bug.
    pub const INTERNAL: PJRT_Error_Code = PJRT_Error_Code(13);
    /// A later attempt may work.
    pub const UNAVAILABLE: PJRT_Error_Code = PJRT_Error_Code(14);
    /// Data is damaged.
    pub const DATA_LOSS: PJRT_Error_Code = PJRT_Error_Code(15);
    /// The caller is unknown.
    pub const UNAUTHENTICATED: PJRT_Error_Code = PJRT_Error_Code(16);
}

/// The type of the elements of an array.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PJRT_Buffer_Type(pub u32);

impl PJRT_Buffer_Type {
    /// No type.
    pub const INVALID: PJRT_Buffer_Type = PJRT_Buffer_Type(0);
    /// A boolean, one byte.
    pub const PRED: PJRT_Buffer_Type = PJRT_Buffer_Type(1);
    /// `s8`.
    pub const S8: PJRT_Buffer_Type = PJRT_Buffer_Type(2);
    /// `s16`.
    pub const S16: PJRT_Buffer_Type = PJRT_Buffer_Type(3);
    /// `s32`.
    pub const S32: PJRT_Buffer_Type = PJRT_Buffer_Type(4);
    /// `s64`.
    pub const S64: PJRT_Buffer_Type = PJRT_Buffer_Type(5);
    /// `u8`.
    pub const U8: PJRT_Buffer_Type = PJRT_Buffer_Type(6);
    /// `u16`.
    pub const U16: PJRT_Buffer_Type = PJRT_Buffer_Type(7);
    /// `u32`.
    pub const U32: PJRT_Buffer_Type = PJRT_Buffer_Type(8);
    /// `u64`.
    pub const U64: PJRT_Buffer_Type = PJRT_Buffer_Type(9);
    /// `f16`.
    pub const F16: PJRT_Buffer_Type = PJRT_Buffer_Type(10);
    /// `f32`.
    pub const F32: PJRT_Buffer_Type = PJRT_Buffer_Type(11);
    /// `f64`.
    pub const F64: PJRT_Buffer_Type = PJRT_Buffer_Type(12);
    /// `bf16`.
    pub const BF16: PJRT_Buffer_Type = PJRT_Buffer_Type(13);
    /// `c64`.
    pub const C64: PJRT_Buffer_Type = PJRT_Buffer_Type(14);
    /// `c128`.
    pub const C128: PJRT_Buffer_Type = PJRT_Buffer_Type(15);
    /// `f8e5m2`.
    pub const F8E5M2: PJRT_Buffer_Type = PJRT_Buffer_Type(16);
    /// `f8e4m3fn`.
    pub const F8E4M3FN: PJRT_Buffer_Type = PJRT_Buffer_Type(17);
    /// `f8e4m3b11fnuz`.
    pub const F8E4M3B11FNUZ: PJRT_Buffer_Type = PJRT_Buffer_Type(18);
    /// `f8e5m2fnuz`.
    pub const F8E5M2FNUZ: PJRT_Buffer_Type = PJRT_Buffer_Type(19);
    /// `f8e4m3fnuz`.
    pub const F8E4M3FNUZ: PJRT_Buffer_Type = PJRT_Buffer_Type(20);
    /// `s4`.
    pub const S4: PJRT_Buffer_Type = PJRT_Buffer_Type(21);
    /// `u4`.
    pub const U4: PJRT_Buffer_Type = PJRT_Buffer_Type(22);
    /// An ordering token, which has no data.
    pub const TOKEN: PJRT_Buffer_Type = PJRT_Buffer_Type(23);
    /// `s2`.
    pub const S2: PJRT_Buffer_Type = PJRT_Buffer_Type(24);
    /// `u2`.
    pub const U2: PJRT_Buffer_Type = PJRT_Buffer_Type(25);
    /// `f8e4m3`.
    pub const F8E4M3: PJRT_Buffer_Type = PJRT_Buffer_Type(26);
    /// `f8e3m4`.
    pub const F8E3M4: PJRT_Buffer_Type = PJRT_Buffer_Type(27);
    /// `f8e8m0fnu`.
    pub const F8E8M0FNU: PJRT_Buffer_Type = PJRT_Buffer_Type(28);
    /// `f4e2m1fn`.
    pub const F4E2M1FN: PJRT_Buffer_Type = PJRT_Buffer_Type(29);
    /// `s1`.
    pub const S1: PJRT_Buffer_Type = PJRT_Buffer_Type(30);
    /// `u1`.
    pub const U1: PJRT_Buffer_Type = PJRT_Buffer_Type(31);
    /// `f6e2m3fn`.
    pub const F6E2M3FN: PJRT_Buffer_Type = PJRT_Buffer_Type(32);
    /// `f6e3m2fn`.
    pub const F6E3M2FN: PJRT_Buffer_Type = PJRT_Buffer_Type(33);
}

/// Which member of a named value is in use.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PJRT_NamedValue_Type(pub u32);

impl PJRT_NamedValue_Type {
    /// A string.
    pub const STRING: PJRT_NamedValue_Type = PJRT_NamedValue_Type(0);
    /// An integer.
    pub const INT64: PJRT_NamedValue_Type = PJRT_NamedValue_Type(1);
    /// A list of integers.
    pub const INT64_LIST: PJRT_NamedValue_Type = PJRT_NamedValue_Type(2);
    /// A float.
    pub const FLOAT: PJRT_NamedValue_Type = PJRT_NamedValue_Type(3);
    /// A boolean.
    pub const BOOL: PJRT_NamedValue_Type = PJRT_NamedValue_Type(4);
}

/// What a caller promises about host memory that it uploads.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PJRT_HostBufferSemantics(pub u32);

impl PJRT_HostBufferSemantics {
    /// The plugin must copy before it returns.
    pub const IMMUTABLE_ONLY_DURING_CALL: PJRT_HostBufferSemantics = PJRT_HostBufferSemantics(0);
    /// The plugin may copy after it returns.
    pub const IMMUTABLE_UNTIL_TRANSFER_COMPLETES: PJRT_HostBufferSemantics = PJRT_HostBufferSemantics(1);
    /// The buffer may read the memory for as long as it lives.
    pub const IMMUTABLE_ZERO_COPY: PJRT_HostBufferSemantics = PJRT_HostBufferSemantics(2);
    /// The buffer may read and write the memory for as long as it lives.
    pub const MUTABLE_ZERO_COPY: PJRT_HostBufferSemantics = PJRT_HostBufferSemantics(3);
}

/// Which member of a memory layout is in use.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PJRT_Buffer_MemoryLayout_Type(pub u32);

impl PJRT_Buffer_MemoryLayout_Type {
    /// An order of dimensions.
    pub const TILED: PJRT_Buffer_MemoryLayout_Type = PJRT_Buffer_MemoryLayout_Type(0);
    /// Strides.
    pub const STRIDES: PJRT_Buffer_MemoryLayout_Type = PJRT_Buffer_MemoryLayout_Type(1);
}

/// The state of one process of a distributed job.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PJRT_ProcessState(pub u32);

impl PJRT_ProcessState {
    /// Nothing is known.
    pub const UNSPECIFIED: PJRT_ProcessState = PJRT_ProcessState(0);
    /// The process has not started.
    pub const UNINITIALIZED: PJRT_ProcessState = PJRT_ProcessState(1);
    /// The process cannot be reached.
    pub const DISCONNECTED: PJRT_ProcessState = PJRT_ProcessState(2);
    /// The process is running.
    pub const CONNECTED: PJRT_ProcessState = PJRT_ProcessState(3);
    /// The process failed.
    pub const ERROR: PJRT_ProcessState = PJRT_ProcessState(4);
}

/// The kind of a link in a chain of extensions.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PJRT_Extension_Type(pub u32);

impl PJRT_Extension_Type {
    /// The GPU custom call extension.
    pub const GPU_CUSTOM_CALL: PJRT_Extension_Type = PJRT_Extension_Type(0);
    /// The profiler extension.
    pub const PROFILER: PJRT_Extension_Type = PJRT_Extension_Type(1);
    /// The custom partitioner extension.
    pub const CUSTOM_PARTITIONER: PJRT_Extension_Type = PJRT_Extension_Type(2);
    /// The stream extension.
    pub const STREAM: PJRT_Extension_Type = PJRT_Extension_Type(3);
    /// The layouts extension.
    pub const LAYOUTS: PJRT_Extension_Type = PJRT_Extension_Type(4);
    /// The FFI extension.
    pub const FFI: PJRT_Extension_Type = PJRT_Extension_Type(5);
    /// The memory descriptions extension.
    pub const MEMORY_DESCRIPTIONS: PJRT_Extension_Type = PJRT_Extension_Type(6);
    /// The triton extension.
    pub const TRITON: PJRT_Extension_Type = PJRT_Extension_Type(7);
    /// The raw buffer extension.
    pub const RAW_BUFFER: PJRT_Extension_Type = PJRT_Extension_Type(8);
    /// The phase compile extension.
    pub const PHASE_COMPILE: PJRT_Extension_Type = PJRT_Extension_Type(9);
    /// The example extension.
    pub const EXAMPLE: PJRT_Extension_Type = PJRT_Extension_Type(10);
    /// The unknown extension.
    pub const UNKNOWN: PJRT_Extension_Type = PJRT_Extension_Type(11);
    /// The cross host transfers extension.
    pub const CROSS_HOST_TRANSFERS: PJRT_Extension_Type = PJRT_Extension_Type(12);
    /// The executable metadata extension.
    pub const EXECUTABLE_METADATA: PJRT_Extension_Type = PJRT_Extension_Type(13);
    /// The callback extension.
    pub const CALLBACK: PJRT_Extension_Type = PJRT_Extension_Type(14);
    /// The host allocator extension.
    pub const HOST_ALLOCATOR: PJRT_Extension_Type = PJRT_Extension_Type(15);
    /// The TPU topology extension.
    pub const TPU_TOPOLOGY: PJRT_Extension_Type = PJRT_Extension_Type(16);
    /// The TPU executable extension.
    pub const TPU_EXECUTABLE: PJRT_Extension_Type = PJRT_Extension_Type(17);
    /// The megascale extension.
    pub const MEGASCALE: PJRT_Extension_Type = PJRT_Extension_Type(18);
    /// The shardings extension.
    pub const SHARDINGS: PJRT_Extension_Type = PJRT_Extension_Type(19);
    /// The ABI version extension.
    pub const ABI_VERSION: PJRT_Extension_Type = PJRT_Extension_Type(20);
    /// The collectives extension.
    pub const COLLECTIVES: PJRT_Extension_Type = PJRT_Extension_Type(21);
    /// The multi slice extension.
    pub const MULTI_SLICE: PJRT_Extension_Type = PJRT_Extension_Type(22);
    /// The host memory allocator extension.
    pub const HOST_MEMORY_ALLOCATOR: PJRT_Extension_Type = PJRT_Extension_Type(23);
    /// The XLA transform extension.
    pub const XLA_TRANSFORM: PJRT_Extension_Type = PJRT_Extension_Type(24);
}
