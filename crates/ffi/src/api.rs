//! The functions that handlers call.
//!
//! Each `unsafe` block here rests on the FFI's contract: the arguments are valid, their context comes from the frame
//! of a call that is still running, and errors and futures come from this table.

use std::alloc::Layout;
use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

use pjrt_c_api::{PJRT_Error_Code as Code, XLA_FFI_ExecutionStage as Stage, *};

use crate::context::{Context, State};
use crate::outcome::{Failure, Future};
use crate::registry::find_deleter;
use crate::{Deleter, Handlers};

type Outcome = Result<(), Failure>;

/// Wraps a function from `&mut Args` to an [`Outcome`] for the table.
macro_rules! entry {
    ($function:ident: $args:ty) => {{
        unsafe extern "C" fn entry(args: *mut $args) -> *mut XLA_FFI_Error {
            // SAFETY: see the module's comment.
            report(unsafe { $function(&mut *args) })
        }
        Some(entry)
    }};
}

struct Table(XLA_FFI_Api);

// SAFETY: the table never changes, and its data pointers are null.
unsafe impl Send for Table {}
// SAFETY: as for `Send`.
unsafe impl Sync for Table {}

/// The table that every call frame points to. A library may also use it to register its handlers and types.
pub fn api() -> &'static XLA_FFI_Api {
    static TABLE: LazyLock<Table> = LazyLock::new(|| {
        let (major_version, minor_version) = (XLA_FFI_API_MAJOR, XLA_FFI_API_MINOR);
        Table(XLA_FFI_Api {
            api_version: XLA_FFI_Api_Version { major_version, minor_version, ..Versioned::new() },
            XLA_FFI_Error_Create: Some(create_error),
            XLA_FFI_Error_GetDetails: Some(read_error),
            XLA_FFI_Error_Destroy: Some(destroy_error),
            XLA_FFI_Handler_Register: Some(register_handler),
            XLA_FFI_Stream_Get: entry!(stream: XLA_FFI_Stream_Get_Args),
            XLA_FFI_Type_Register: Some(register_type),
            XLA_FFI_InvokeContext_Get: entry!(user_data: XLA_FFI_InvokeContext_Get_Args),
            XLA_FFI_State_Set: Some(set_state),
            XLA_FFI_State_Get: Some(get_state),
            XLA_FFI_DeviceMemory_Allocate: entry!(allocate: XLA_FFI_DeviceMemory_Allocate_Args),
            XLA_FFI_DeviceMemory_Free: entry!(free: XLA_FFI_DeviceMemory_Free_Args),
            XLA_FFI_ThreadPool_Schedule: entry!(schedule: XLA_FFI_ThreadPool_Schedule_Args),
            XLA_FFI_ThreadPool_NumThreads: entry!(thread_count: XLA_FFI_ThreadPool_NumThreads_Args),
            XLA_FFI_Future_Create: entry!(create_future: XLA_FFI_Future_Create_Args),
            XLA_FFI_Future_SetAvailable: entry!(complete_future: XLA_FFI_Future_SetAvailable_Args),
            XLA_FFI_Future_SetError: entry!(fail_future: XLA_FFI_Future_SetError_Args),
            XLA_FFI_RunId_Get: entry!(run_id: XLA_FFI_RunId_Get_Args),
            XLA_FFI_DeviceOrdinal_Get: entry!(device_ordinal: XLA_FFI_DeviceOrdinal_Get_Args),
            XLA_FFI_InvokeContext_FindExtension: entry!(extension: XLA_FFI_InvokeContext_FindExtension_Args),
            XLA_FFI_CustomOptions_Get: entry!(custom_options: XLA_FFI_CustomOptions_Get_Args),
            XLA_FFI_LogicalDeviceInfo_Get: entry!(logical_device: XLA_FFI_LogicalDeviceInfo_Get_Args),
            ..Versioned::new()
        })
    });
    &TABLE.0
}

fn report(outcome: Outcome) -> *mut XLA_FFI_Error {
    outcome.map_or_else(Failure::into_raw, |()| null_mut())
}

unsafe fn context<'a>(raw: *mut XLA_FFI_InvokeContext) -> Result<&'a Context<'a>, Failure> {
    // SAFETY: see the module's comment.
    unsafe { raw.cast::<Context>().as_ref() }
        .ok_or_else(|| Failure::new(Code::FAILED_PRECONDITION, "no call is running"))
}

/// Copies the arguments of a caller that may know fewer fields. The rest are zero.
unsafe fn known_fields<A: Versioned>(args: *const A) -> A {
    let mut copy = A::new();
    // SAFETY: the caller's struct has `struct_size` bytes.
    unsafe {
        let size = args.cast::<usize>().read().min(size_of::<A>());
        args.cast::<u8>().copy_to_nonoverlapping((&raw mut copy).cast(), size);
    }
    copy
}

unsafe fn text(span: XLA_FFI_ByteSpan) -> String {
    // SAFETY: see the module's comment.
    let bytes = if span.len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(span.ptr.cast(), span.len) } };
    String::from_utf8_lossy(bytes).into_owned()
}

unsafe extern "C" fn create_error(args: *mut XLA_FFI_Error_Create_Args) -> *mut XLA_FFI_Error {
    // SAFETY: see the module's comment.
    unsafe {
        let message = if (*args).message.is_null() { c"" } else { CStr::from_ptr((*args).message) };
        Failure::new((*args).errc, message.to_bytes()).into_raw()
    }
}

unsafe extern "C" fn read_error(args: *mut XLA_FFI_Error_GetDetails_Args) {
    // SAFETY: see the module's comment. The code is written only if the caller has room for it.
    unsafe {
        let (code, message) = Failure::read((*args).error);
        (*args).message = message.as_ptr();
        if (*args).struct_size >= XLA_FFI_Error_GetDetails_Args::STRUCT_SIZE {
            (*args).errc = code;
        }
    }
}

unsafe extern "C" fn destroy_error(args: *mut XLA_FFI_Error_Destroy_Args) {
    // SAFETY: see the module's comment.
    let _ = unsafe { Failure::take((*args).error) };
}

unsafe extern "C" fn register_handler(args: *mut XLA_FFI_Handler_Register_Args) -> *mut XLA_FFI_Error {
    // SAFETY: see the module's comment. Only the fields that all versions agree on are used.
    unsafe {
        let XLA_FFI_Handler_Register_Args { name, platform, bundle, .. } = known_fields(args);
        let XLA_FFI_Handler_Bundle { instantiate, prepare, initialize, execute, .. } = bundle;
        let Some(execute) = execute else {
            return Failure::new(Code::INVALID_ARGUMENT, "an FFI handler needs an execute stage").into_raw();
        };
        let handlers = Handlers { instantiate, prepare, initialize, execute };
        let outcome = crate::register_handler(&text(name), &text(platform), handlers);
        report(outcome.map_err(|error| Failure::new(Code::INVALID_ARGUMENT, error.message())))
    }
}

unsafe extern "C" fn register_type(args: *mut XLA_FFI_Type_Register_Args) -> *mut XLA_FFI_Error {
    // SAFETY: see the module's comment. Since version 0.2 `type_info` is there, although `struct_size` leaves it out.
    unsafe {
        let deleter = (*args).type_info.as_ref().and_then(|info| info.deleter);
        let id = &mut (*(*args).type_id).type_id;
        *id = crate::register_type(&text((*args).name), *id, deleter);
    }
    null_mut()
}

fn stream(_: &mut XLA_FFI_Stream_Get_Args) -> Outcome {
    Err(Failure::new(Code::UNIMPLEMENTED, "a CPU has no stream"))
}

unsafe fn user_data(args: &mut XLA_FFI_InvokeContext_Get_Args) -> Outcome {
    // SAFETY: see the module's comment.
    let (context, type_id) = unsafe { (context(args.ctx)?, (*args.type_id).type_id) };
    let missing = || Failure::new(Code::NOT_FOUND, format!("User data with type id {type_id} not found"));
    args.data = context.environment.user_data.get(type_id).ok_or_else(missing)?;
    Ok(())
}

/// The arguments of `State_Set` and `State_Get` before they named a stage. Only some have the deleter.
#[repr(C)]
struct UnstagedStateArgs {
    struct_size: usize,
    extension_start: *mut c_void,
    ctx: *mut XLA_FFI_InvokeContext,
    type_id: *mut XLA_FFI_TypeId,
    state: *mut c_void,
    deleter: Deleter,
}

/// A request to set or get state, in whichever form it came.
struct StateRequest<'a> {
    slot: &'a std::sync::OnceLock<State>,
    type_id: i64,
    object: *mut *mut c_void,
    deleter: Deleter,
}

unsafe fn state_request<'a>(args: *mut XLA_FFI_State_Set_Args) -> Result<StateRequest<'a>, Failure> {
    const FIRST_VERSION_WITH_STAGES: i32 = 3;
    // SAFETY: see the module's comment. The version and the size tell the form.
    let (context, stage, type_id, object, deleter) = unsafe {
        let context = context((*args).ctx)?;
        let is_long = (*args).struct_size >= XLA_FFI_State_Set_Args::STRUCT_SIZE;
        if is_long && context.version >= FIRST_VERSION_WITH_STAGES {
            (context, (*args).stage, (*(*args).type_id).type_id, &raw mut (*args).state, None)
        } else {
            let args = args.cast::<UnstagedStateArgs>();
            let deleter = if is_long { (*args).deleter } else { None };
            (context, Stage::INSTANTIATE, (*(*args).type_id).type_id, &raw mut (*args).state, deleter)
        }
    };
    let slot = context.state(stage).ok_or_else(|| Failure::new(Code::INVALID_ARGUMENT, "this stage has no state"))?;
    Ok(StateRequest { slot, type_id, object, deleter })
}

unsafe extern "C" fn set_state(args: *mut XLA_FFI_State_Set_Args) -> *mut XLA_FFI_Error {
    // SAFETY: see the module's comment.
    report(unsafe { state_request(args) }.and_then(|StateRequest { slot, type_id, object, deleter }| {
        // SAFETY: `object` points into the arguments.
        let state = State { type_id, object: unsafe { *object }, deleter: deleter.or_else(|| find_deleter(type_id)) };
        slot.set(state).map_err(|_| Failure::new(Code::FAILED_PRECONDITION, "State is already set"))
    }))
}

unsafe extern "C" fn get_state(args: *mut XLA_FFI_State_Get_Args) -> *mut XLA_FFI_Error {
    // SAFETY: see the module's comment. The arguments of both functions have one layout.
    report(unsafe { state_request(args.cast()) }.and_then(|request| match request.slot.get() {
        Some(state) if state.type_id == request.type_id => {
            // SAFETY: `object` points into the arguments.
            unsafe { *request.object = state.object };
            Ok(())
        }
        Some(_) => Err(Failure::new(Code::INVALID_ARGUMENT, "State has another type")),
        None => Err(Failure::new(Code::NOT_FOUND, "State is not set")),
    }))
}

/// A block is freed without its alignment being known, so all blocks get the largest.
const SCRATCH_ALIGNMENT: usize = 4096;

fn scratch_layout(size: usize) -> Result<Layout, Failure> {
    Layout::from_size_align(size.max(1), SCRATCH_ALIGNMENT).map_err(|_| out_of_memory(size))
}

fn out_of_memory(size: usize) -> Failure {
    Failure::new(Code::RESOURCE_EXHAUSTED, format!("could not allocate {size} bytes of scratch memory"))
}

fn allocate(args: &mut XLA_FFI_DeviceMemory_Allocate_Args) -> Outcome {
    if !SCRATCH_ALIGNMENT.is_multiple_of(args.alignment.max(1)) {
        return Err(Failure::new(Code::INVALID_ARGUMENT, format!("unsupported alignment {}", args.alignment)));
    }
    // SAFETY: the size is not zero.
    args.data = unsafe { std::alloc::alloc(scratch_layout(args.size)?) }.cast();
    if args.data.is_null() { Err(out_of_memory(args.size)) } else { Ok(()) }
}

unsafe fn free(args: &mut XLA_FFI_DeviceMemory_Free_Args) -> Outcome {
    if !args.data.is_null() {
        // SAFETY: `allocate` made the block with this size.
        unsafe { std::alloc::dealloc(args.data.cast(), scratch_layout(args.size)?) };
    }
    Ok(())
}

unsafe fn schedule(args: &mut XLA_FFI_ThreadPool_Schedule_Args) -> Outcome {
    let task = args.task.ok_or_else(|| Failure::new(Code::INVALID_ARGUMENT, "the task is null"))?;
    let address = args.data.expose_provenance();
    // SAFETY: see the module's comment. A task may run on any thread.
    unsafe {
        context(args.ctx)?.environment.threads.spawn(move || task(std::ptr::with_exposed_provenance_mut(address)));
    }
    Ok(())
}

unsafe fn thread_count(args: &mut XLA_FFI_ThreadPool_NumThreads_Args) -> Outcome {
    // SAFETY: see the module's comment.
    unsafe { *args.num_threads = context(args.ctx)?.environment.threads.count() as i64 };
    Ok(())
}

fn create_future(args: &mut XLA_FFI_Future_Create_Args) -> Outcome {
    args.future = Future::create();
    Ok(())
}

unsafe fn complete_future(args: &mut XLA_FFI_Future_SetAvailable_Args) -> Outcome {
    // SAFETY: see the module's comment.
    unsafe { Future::complete(args.future, Ok(())) };
    Ok(())
}

unsafe fn fail_future(args: &mut XLA_FFI_Future_SetError_Args) -> Outcome {
    // SAFETY: see the module's comment.
    unsafe { Future::complete(args.future, Failure::take(args.error)) };
    Ok(())
}

unsafe fn run_id(args: &mut XLA_FFI_RunId_Get_Args) -> Outcome {
    // SAFETY: see the module's comment.
    args.run_id = unsafe { context(args.ctx) }?.environment.run_id;
    Ok(())
}

unsafe fn device_ordinal(args: &mut XLA_FFI_DeviceOrdinal_Get_Args) -> Outcome {
    // SAFETY: see the module's comment.
    args.device_ordinal = unsafe { context(args.ctx) }?.environment.device_ordinal;
    Ok(())
}

unsafe fn logical_device(args: &mut XLA_FFI_LogicalDeviceInfo_Get_Args) -> Outcome {
    // SAFETY: see the module's comment.
    let environment = &unsafe { context(args.ctx) }?.environment;
    let device =
        environment.device.ok_or_else(|| Failure::new(Code::FAILED_PRECONDITION, "no device runs this call"))?;
    let (replicas, partitions) = environment.user_data.grid();
    [args.replica_id, args.partition_id, args.replica_count, args.partition_count] =
        [device / partitions, device % partitions, replicas, partitions].map(|number| number as i32);
    Ok(())
}

fn extension(args: &mut XLA_FFI_InvokeContext_FindExtension_Args) -> Outcome {
    args.extension = null();
    Ok(())
}

fn custom_options(args: &mut XLA_FFI_CustomOptions_Get_Args) -> Outcome {
    static NO_OPTIONS: LazyLock<crate::attributes::Attributes> = LazyLock::new(Default::default);
    args.attrs = NO_OPTIONS.table();
    Ok(())
}
