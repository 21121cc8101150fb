//! Moving data into, out of and between buffers.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::NonNull;

use pjrt_c_api::*;
use pjrt_cpu::ir::ensure;
use pjrt_cpu::kernels::array::{PlanError, StridedCopy};
use pjrt_cpu::kernels::base::Context;
use pjrt_cpu::{Array, Error, Result, Shape};

use crate::boundary::{Shared, borrow, give, list, list_mut};
use crate::buffer::Buffer;
use crate::device::{Memory, destination};
use crate::event::{self, Trigger};
use crate::promise::{Content, Future, Promise};
use crate::shape::{axis_order, expect_row_major, is_row_major, read_layout, read_shape, read_strides};

/// Host memory is shared only where upstream shares it. JAX's users change their NumPy arrays after a
/// transfer, and get away with it because most are not aligned this well.
const SHARED_ALIGNMENT: usize = 64;
/// What upstream asks of a view, and what `malloc` gives.
const VIEW_ALIGNMENT: usize = 16;

fn bad_strides(error: PlanError) -> Error {
    Error::invalid(format!("cannot copy the array: {error}"))
}

/// # Safety
///
/// `data` is null, or is the first element of an array with these strides.
unsafe fn copy_from_host(context: Context, shape: Shape, data: *const u8, strides: &[isize]) -> Result<Array> {
    if shape.bytes() == 0 {
        return Array::from_bytes(shape, &[]);
    }
    ensure!(!data.is_null(), "the data of {shape} is null");
    let copy = StridedCopy::new(&shape.dims, strides, shape.element.size()).map_err(bad_strides)?;
    // SAFETY: these are the bytes from the array's lowest address to its end.
    let source = unsafe { list(data.wrapping_sub(copy.origin()), copy.source_len()) }?;
    Array::filled_by(shape, |dest| copy.run(context, source, dest))
}

method!(PJRT_Client_BufferFromHostBuffer_Args.client, |client, args| {
    // SAFETY: the contract.
    let (shape, strides, memory) = unsafe {
        let shape = read_shape(args.r#type, args.dims, args.num_dims)?;
        expect_row_major(&shape, args.device_layout)?;
        let strides = read_strides(&shape, args.byte_strides, args.num_byte_strides)?;
        (shape, strides, destination(args.memory, args.device)?)
    };
    let is_writable = args.host_buffer_semantics == PJRT_HostBufferSemantics::MUTABLE_ZERO_COPY;
    let may_share = is_writable || args.host_buffer_semantics == PJRT_HostBufferSemantics::IMMUTABLE_ZERO_COPY;
    let data = args.data.cast::<u8>();
    let shares = may_share
        && shape.bytes() > 0
        && data.addr().is_multiple_of(SHARED_ALIGNMENT)
        && is_row_major(&shape, &strides);
    let array = if let Some(address) = NonNull::new(data.cast_mut()).filter(|_| shares) {
        let trigger = Trigger::default();
        args.done_with_host_buffer = give(trigger.event());
        // SAFETY: by the contract, the memory is ours until the event completes.
        unsafe { Array::from_foreign(shape, address, is_writable, trigger) }?
    } else {
        args.done_with_host_buffer = event::ready();
        // SAFETY: the contract.
        unsafe { copy_from_host(client.backend.context(), shape, data, &strides) }?
    };
    // Memory that may be written has been handed over altogether.
    args.buffer = if shares && !is_writable { Buffer::give_view(array, memory) } else { Buffer::give(array, memory) };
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
    let copy = || unsafe { copy_from_host(client.backend.context(), shape.clone(), data, &strides) };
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
    args.buffer = Buffer::give_view(unsafe { Array::from_foreign(shape, address, false, (owner, copy)) }?, memory);
    Ok(())
});

method!(PJRT_Client_CreateUninitializedBuffer_Args.client, |_, args| {
    // SAFETY: the contract.
    let (shape, memory) = unsafe {
        let shape = read_shape(args.shape_element_type, args.shape_dims, args.shape_num_dims)?;
        expect_row_major(&shape, args.shape_layout)?;
        (shape, destination(args.memory, args.device)?)
    };
    args.buffer = Buffer::give(Array::filled_by(shape, |_| ())?, memory);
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
    let (strides, dest) = unsafe { (read_layout(shape, args.host_layout)?, list_mut(args.dst.cast(), size)?) };
    let order = (!is_row_major(shape, &strides)).then(|| axis_order(shape, &strides)).transpose()?;
    let transpose = order.map(|order| StridedCopy::transpose(&shape.dims, &order, shape.element.size()));
    let transpose = transpose.transpose().map_err(bad_strides)?;
    args.event = read_when_ready(buffer, move |source| match transpose {
        Some(transpose) => transpose.run(Context::default(), source, dest),
        None => dest.copy_from_slice(source),
    })?;
    Ok(())
});

method!(PJRT_Buffer_CopyRawToHost_Args.buffer, |buffer, args| {
    let (offset, size) = (args.offset as usize, args.transfer_size as usize);
    let fits = offset.checked_add(size).is_some_and(|end| end <= buffer.shape.bytes());
    ensure!(fits, "{} has no {} bytes at {}", buffer.shape, args.transfer_size, args.offset);
    // SAFETY: by the contract, the destination is ours until the event completes.
    let dest = unsafe { list_mut(args.dst.cast(), size) }?;
    args.event = read_when_ready(buffer, move |source| dest.copy_from_slice(&source[offset..][..size]))?;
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
fn copy_to(buffer: &Buffer, memory: &'static Memory) -> Result<*mut PJRT_Buffer> {
    let (shape, content) = (buffer.shape.clone(), buffer.content()?);
    if let Content::Ready(array) = &content {
        return Ok(Buffer::give(Array::from_bytes(shape, array.bytes())?, memory));
    }
    let promise = Promise::of_this_process();
    let future = Future::new(&promise);
    let copy = Buffer::give_content(shape.clone(), Content::Later(future.clone()), memory);
    content.then(move |array| {
        let copied = array.and_then(|array| Array::from_bytes(shape, array.bytes()));
        promise.settle(copied.map(move |array| _ = future.array.set(array)));
    });
    Ok(copy)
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
