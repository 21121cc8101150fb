//! Moving data into, out of and between buffers.

use std::cell::Cell;
use std::ffi::c_void;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use pjrt_c_api::*;
use pjrt_cpu::ir::ensure;
use pjrt_cpu::kernels::base::Context;
use pjrt_cpu::{Array, Error, Result, Shape};

use crate::boundary::{Shared, borrow, give, list, list_mut};
use crate::buffer::Buffer;
use crate::device::{Memory, destination};
use crate::error::outcome_of;
use crate::event::{self, Trigger};
use crate::layout::Layout;
use crate::promise::{Content, Promise};
use crate::shape::{agree, is_row_major, read_layout, read_shape, read_strides};

/// Host memory is shared only where upstream shares it. JAX's users change their NumPy arrays after a
/// transfer, and get away with it because most are not aligned this well.
const SHARED_ALIGNMENT: usize = 64;
/// What upstream asks of a view, and what `malloc` gives.
const VIEW_ALIGNMENT: usize = 16;

/// # Safety
///
/// `data` is null, or is the first element of an array with these strides.
pub unsafe fn copy_from_host(
    context: Context,
    shape: Shape,
    data: *const u8,
    strides: &[isize],
    layout: Layout,
) -> Result<Array> {
    if shape.bytes() == 0 {
        return Array::from_bytes(shape, &[]);
    }
    ensure!(!data.is_null(), "the data of {shape} is null");
    let copy = layout.copy_from(&shape, strides)?;
    // SAFETY: these are the bytes from the array's lowest address to its end.
    let source = unsafe { list(data.wrapping_sub(copy.origin()), copy.source_len()) }?;
    Array::filled_by(shape, |dest| copy.run(context, source, dest))
}

method!(PJRT_Client_BufferFromHostBuffer_Args.client, |client, args| {
    // SAFETY: the contract.
    let (layout, shape, strides, memory) = unsafe {
        let shape = read_shape(args.r#type, args.dims, args.num_dims)?;
        let strides = read_strides(&shape, args.byte_strides, args.num_byte_strides)?;
        (Layout::read(&shape, args.device_layout)?, shape, strides, destination(args.memory, args.device)?)
    };
    let is_writable = args.host_buffer_semantics == PJRT_HostBufferSemantics::MUTABLE_ZERO_COPY;
    let may_share = is_writable || args.host_buffer_semantics == PJRT_HostBufferSemantics::IMMUTABLE_ZERO_COPY;
    let data = args.data.cast::<u8>();
    let shares = may_share
        && shape.bytes() > 0
        && data.addr().is_multiple_of(SHARED_ALIGNMENT)
        && agree(&shape, &strides, &layout.strides(&shape));
    let array = if let Some(address) = NonNull::new(data.cast_mut()).filter(|_| shares) {
        let trigger = Trigger::default();
        args.done_with_host_buffer = give(trigger.event());
        // SAFETY: by the contract, the memory is ours until the event completes.
        unsafe { Array::from_foreign(shape, address, is_writable, trigger) }?
    } else {
        args.done_with_host_buffer = event::ready();
        // SAFETY: the contract.
        unsafe { copy_from_host(client.backend.context(), shape, data, &strides, layout) }?
    };
    // Memory that may be written has been handed over altogether.
    args.buffer = if shares && !is_writable {
        Buffer::give_view(array, layout, memory)
    } else {
        Buffer::give(array, layout, memory)
    };
    Ok(())
});

/// Tells the owner of viewed memory when the last user is gone.
struct ViewOwner(Option<unsafe extern "C" fn(*mut c_void, *mut c_void)>, Shared<[*mut c_void; 2]>);

impl Drop for ViewOwner {
    fn drop(&mut self) {
        if let ViewOwner(Some(on_delete), Shared([address, user_arg])) = *self {
            // SAFETY: the client gave us this function to call once, with these arguments.
            unsafe { on_delete(address, user_arg) }
        }
    }
}

thread_local! {
    /// Set by the Python package, for a jaxlib that has no other way to ask for a copy of a DLPack tensor.
    pub static COPIES_VIEWS: Cell<bool> = const { Cell::new(false) };
}

// On INVALID_ARGUMENT JAX makes a copy instead, and it reads the alignment from the message.
method!(PJRT_Client_CreateViewOfDeviceBuffer_Args.client, grew_at = memory, |client, args| {
    // SAFETY: the contract.
    let (shape, strides, memory) = unsafe {
        let shape = read_shape(args.element_type, args.dims, args.num_dims)?;
        let strides = read_layout(&shape, args.layout)?;
        (shape, strides, destination(args.memory, args.device)?)
    };
    let data = args.device_buffer_ptr.cast::<u8>();
    // SAFETY: the contract.
    let copy = || unsafe { copy_from_host(client.backend.context(), shape.clone(), data, &strides, Layout::default()) };
    let copy = (COPIES_VIEWS.get() || shape.bytes() == 0).then(copy).transpose()?;
    if copy.is_none() {
        ensure!(is_row_major(&shape, &strides), "a view of {shape} must be row-major");
        let is_aligned = data.addr().is_multiple_of(VIEW_ALIGNMENT);
        ensure!(is_aligned, "cannot view {shape}: its data is not aligned to {VIEW_ALIGNMENT} bytes.");
    }
    let address = NonNull::new(copy.as_ref().map_or(data, Array::address));
    let address = address.ok_or_else(|| Error::invalid(format!("the data of {shape} is null")))?;
    let owner = ViewOwner(args.on_delete_callback, Shared([args.device_buffer_ptr, args.on_delete_callback_arg]));
    // SAFETY: the memory is the copy's, or by the contract stays valid until the callback or the end of the buffer.
    args.buffer = Buffer::give_view(
        unsafe { Array::from_foreign(shape, address, false, (owner, copy)) }?,
        Layout::default(),
        memory,
    );
    Ok(())
});

method!(PJRT_Client_CreateUninitializedBuffer_Args.client, |_, args| {
    // SAFETY: the contract.
    let (layout, shape, memory) = unsafe {
        let shape = read_shape(args.shape_element_type, args.shape_dims, args.shape_num_dims)?;
        (Layout::read(&shape, args.shape_layout)?, shape, destination(args.memory, args.device)?)
    };
    args.buffer = Buffer::give(Array::filled_by(shape, |_| ())?, layout, memory);
    Ok(())
});

method!(PJRT_Buffer_ToHostBuffer_Args.src, |buffer, args| {
    let (shape, size) = (&buffer.shape, buffer.shape.bytes());
    args.event = std::ptr::null_mut();
    if args.dst.is_null() {
        args.dst_size = size;
        // With nothing to copy, a client's real destination may be null too, and it then waits for the event.
        if size > 0 {
            return Ok(());
        }
    }
    ensure!(args.dst_size >= size, "{shape} takes {size} bytes, but the destination has {}", args.dst_size);
    // SAFETY: the contract, by which the destination is ours until the event completes.
    let (asked, dest) = unsafe { (Layout::read(shape, args.host_layout)?, list_mut(args.dst.cast(), size)?) };
    let transpose = if args.host_layout.is_null() { None } else { asked.conversion(shape, buffer.layout)? };
    args.event = read_when_ready(buffer, move |source| match transpose {
        Some(transpose) => transpose.run(Context::default(), source, dest),
        None => dest.copy_from_slice(source),
    })?;
    Ok(())
});

fn byte_range(buffer: &Buffer, offset: i64, size: i64) -> Result<Range<usize>> {
    let end = (offset as usize).checked_add(size as usize).filter(|&end| end <= buffer.shape.bytes());
    Ok(offset as usize
        ..end.ok_or_else(|| Error::invalid(format!("{} has no {size} bytes at {offset}", buffer.shape)))?)
}

method!(PJRT_Buffer_CopyRawToHost_Args.buffer, |buffer, args| {
    let range = byte_range(buffer, args.offset, args.transfer_size)?;
    // SAFETY: by the contract, the destination is ours until the event completes.
    let dest = unsafe { list_mut(args.dst.cast(), range.len()) }?;
    args.event = read_when_ready(buffer, move |source| dest.copy_from_slice(&source[range]))?;
    Ok(())
});

/// A copy that is waiting for its destination, and the promise of its event.
type DeferredRead = (Content, Range<usize>, Arc<Promise>);

unsafe extern "C" fn destination_is_ready(args: *mut PJRT_Buffer_CopyRawToHostFuture_Callback_Args) {
    // SAFETY: the client calls this once, with the data that it was given. The destination is ours until the event.
    let (content, range, promise, dest) = unsafe {
        let args = &*args;
        let (content, range, promise) = *Box::from_raw(args.callback_data.cast::<DeferredRead>());
        let outcome = outcome_of(args.error_code, args.error_message, args.error_message_size);
        let dest = outcome.and_then(|()| list_mut(args.dst.cast::<u8>(), range.len()));
        (content, range, promise, dest)
    };
    content.then(move |array| {
        _ = promise.settle(dest.and_then(|dest| array.map(|array| dest.copy_from_slice(&array.bytes()[range]))))
    });
}

method!(PJRT_Buffer_CopyRawToHostFuture_Args.buffer, |buffer, args| {
    let read: DeferredRead = (buffer.content()?, byte_range(buffer, args.offset, args.transfer_size)?, Arc::default());
    args.event = event::of(read.2.clone());
    args.callback_data = Box::into_raw(Box::new(read)).cast();
    args.future_ready_callback = Some(destination_is_ready);
    Ok(())
});

/// Calls `read` with the buffer's bytes, at once or when they have been computed. The event ends after that.
fn read_when_ready(buffer: &Buffer, read: impl FnOnce(&[u8]) + Send + 'static) -> Result<*mut PJRT_Event> {
    let content = buffer.content()?;
    if let Content::Ready(array) = &content {
        read(array.bytes());
        return Ok(event::ready());
    }
    let promise = Promise::of_this_process();
    let event = event::of(promise.clone());
    content.then(move |array| _ = promise.settle(array.map(|array| read(array.bytes()))));
    Ok(event)
}

/// Never shares, for clients write to the memory of their buffers and free it without waiting for copies.
pub fn copy_in_layout(buffer: &Buffer, layout: Layout) -> Result<Content> {
    let (shape, conversion) = (buffer.shape.clone(), layout.conversion(&buffer.shape, buffer.layout)?);
    buffer.content()?.map(move |array| match conversion {
        Some(conversion) => Array::filled_by(shape, |dest| conversion.run(Context::default(), array.bytes(), dest)),
        None => Array::from_bytes(shape, array.bytes()),
    })
}

fn copy_to(buffer: &Buffer, memory: &'static Memory) -> Result<*mut PJRT_Buffer> {
    Ok(give(Buffer::new(buffer.shape.clone(), buffer.layout, copy_in_layout(buffer, buffer.layout)?, memory)))
}

method!(PJRT_Buffer_CopyToDevice_Args.buffer, |buffer, args| {
    // SAFETY: the contract.
    args.dst_buffer = copy_to(buffer, unsafe { borrow(args.dst_device) }?.memories()[0])?;
    Ok(())
});

method!(PJRT_Buffer_CopyToMemory_Args.buffer, |buffer, args| {
    // SAFETY: the contract.
    args.dst_buffer = copy_to(buffer, unsafe { borrow(args.dst_memory) }?)?;
    Ok(())
});
