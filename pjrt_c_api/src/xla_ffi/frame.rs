//! What a handler is called with.

use std::ffi::{c_char, c_void};

use crate::*;

/// One stage of a custom call. It returns null, or an error that the host destroys.
#[expect(non_camel_case_types, reason = "the type keeps its C name")]
pub type XLA_FFI_Handler = unsafe extern "C" fn(frame: *mut XLA_FFI_CallFrame) -> *mut XLA_FFI_Error;

/// The start of every extension of a struct: one link in a chain.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct XLA_FFI_InternalExtension {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The type.
    pub r#type: XLA_FFI_InternalExtension_Type,
    /// The next extension, or null.
    pub next: *mut XLA_FFI_InternalExtension,
}

/// A string that need not end in a zero byte.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct XLA_FFI_ByteSpan {
    /// The first byte.
    pub ptr: *const c_char,
    /// The number of bytes.
    pub len: usize,
}

/// An operand or a result.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct XLA_FFI_Buffer {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut XLA_FFI_InternalExtension,
    /// The element type.
    pub dtype: XLA_FFI_DataType,
    /// The data.
    pub data: *mut c_void,
    /// The rank.
    pub rank: i64,
    /// The size of each dimension.
    pub dims: *mut i64,
}

/// An attribute with one number.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct XLA_FFI_Scalar {
    /// The element type.
    pub dtype: XLA_FFI_DataType,
    /// The value.
    pub value: *mut c_void,
}

/// An attribute with a list of numbers.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct XLA_FFI_Array {
    /// The element type.
    pub dtype: XLA_FFI_DataType,
    /// The number of elements.
    pub size: usize,
    /// The data.
    pub data: *mut c_void,
}

/// The operands of a call.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct XLA_FFI_Args {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut XLA_FFI_InternalExtension,
    /// The number of operands.
    pub size: i64,
    /// The kind of each entry.
    pub types: *mut XLA_FFI_ArgType,
    /// The operands.
    pub args: *mut *mut c_void,
}

/// The results of a call.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct XLA_FFI_Rets {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut XLA_FFI_InternalExtension,
    /// The number of results.
    pub size: i64,
    /// The kind of each entry.
    pub types: *mut XLA_FFI_RetType,
    /// The results.
    pub rets: *mut *mut c_void,
}

/// The attributes of a call, or of a nested dictionary, sorted by name.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct XLA_FFI_Attrs {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut XLA_FFI_InternalExtension,
    /// The number of attributes.
    pub size: i64,
    /// The kind of each entry.
    pub types: *mut XLA_FFI_AttrType,
    /// The names.
    pub names: *mut *mut XLA_FFI_ByteSpan,
    /// The attributes.
    pub attrs: *mut *mut c_void,
}

/// One call of a handler. Handlers expect a `struct_size` that ends with `attrs`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct XLA_FFI_CallFrame {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut XLA_FFI_InternalExtension,
    /// The table of the host.
    pub api: *const XLA_FFI_Api,
    /// The context from the call frame.
    pub ctx: *mut XLA_FFI_InvokeContext,
    /// The stage.
    pub stage: XLA_FFI_ExecutionStage,
    /// The operands.
    pub args: XLA_FFI_Args,
    /// The results.
    pub rets: XLA_FFI_Rets,
    /// The attributes.
    pub attrs: XLA_FFI_Attrs,
    /// Out: set by a handler that finishes after it returns.
    pub future: *mut XLA_FFI_Future,
}

/// The handlers of one target, by stage. Before version 0.5 it has no `record`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct XLA_FFI_Handler_Bundle {
    /// Called once, when compiling.
    pub instantiate: XLA_FFI_Function<XLA_FFI_CallFrame>,
    /// Called before each run, to ask for resources.
    pub prepare: XLA_FFI_Function<XLA_FFI_CallFrame>,
    /// Called before each run, after `prepare`.
    pub initialize: XLA_FFI_Function<XLA_FFI_CallFrame>,
    /// Does the work.
    pub execute: XLA_FFI_Function<XLA_FFI_CallFrame>,
    /// Records the work for an accelerator.
    pub record: XLA_FFI_Function<XLA_FFI_CallFrame>,
}

/// The number of a registered type; zero is unknown.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct XLA_FFI_TypeId {
    /// The type id.
    pub type_id: i64,
}

/// How to handle the values of a registered type.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct XLA_FFI_TypeInfo {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut XLA_FFI_InternalExtension,
    /// Frees the data.
    pub deleter: Option<unsafe extern "C" fn(object: *mut c_void)>,
}

/// What a handler says about itself.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct XLA_FFI_Metadata {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// Out: the version.
    pub api_version: XLA_FFI_Api_Version,
    /// Out: flags that only matter to accelerators.
    pub traits: u32,
    /// Out: the state type id.
    pub state_type_id: XLA_FFI_TypeId,
}

/// Asks a handler for its metadata instead of running it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct XLA_FFI_Metadata_Extension {
    /// The link in the chain of extensions.
    pub extension_base: XLA_FFI_InternalExtension,
    /// The metadata.
    pub metadata: *mut XLA_FFI_Metadata,
}

sized! {
    XLA_FFI_InternalExtension: next,
    XLA_FFI_Buffer: dims,
    XLA_FFI_Args: args,
    XLA_FFI_Rets: rets,
    XLA_FFI_Attrs: attrs,
    XLA_FFI_CallFrame: attrs,
    XLA_FFI_TypeInfo: deleter,
    XLA_FFI_Metadata: state_type_id,
}
