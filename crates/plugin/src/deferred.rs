//! Buffers whose contents come later: in pieces from the host, from another buffer, or never.

use std::ffi::c_char;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pjrt_c_api::*;
use pjrt_cpu::ir::ensure;
use pjrt_cpu::{Array, Error, Result, Shape};

use crate::boundary::{borrow, give, lend, list, take};
use crate::buffer::Buffer;
use crate::device::{Memory, destination};
use crate::error::outcome_of;
use crate::event;
use crate::layout::Layout;
use crate::promise::{Content, Pledge};
use crate::shape::{read_layout, read_shape};
use crate::transfer::{copy_from_host, copy_in_layout};

/// A buffer that is waiting for its contents.
pub struct Awaited {
    shape: Shape,
    layout: Layout,
    pledge: Pledge,
}

impl Awaited {
    fn new(shape: Shape, layout: Layout) -> Self {
        Self { shape, layout, pledge: Pledge::new() }
    }

    fn buffer(&self, memory: &'static Memory) -> Buffer {
        Buffer::new(self.shape.clone(), self.layout, self.pledge.content(), memory)
    }
}

/// One buffer of a transfer manager.
struct Slot {
    bytes: usize,
    /// Until the client retrieves it.
    buffer: Option<Buffer>,
    /// Until the last transfer.
    filling: Option<(Awaited, Array)>,
}

pub struct TransferManager {
    memory: &'static Memory,
    slots: Vec<Mutex<Slot>>,
}

handle!(PJRT_AsyncHostToDeviceTransferManager, TransferManager);

impl TransferManager {
    fn slot(&self, index: i32) -> Result<MutexGuard<'_, Slot>> {
        let slot = self.slots.get(index as usize);
        let slot =
            slot.ok_or_else(|| Error::invalid(format!("there is no buffer {index} among {}", self.slots.len())))?;
        Ok(slot.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Ends the transfers into a buffer. It is fulfilled outside the lock, for that calls the client.
    fn close(&self, index: i32) -> Result<(Awaited, Array)> {
        self.slot(index)?.filling.take().ok_or_else(complete)
    }
}

fn complete() -> Error {
    Error::invalid("the buffer has had its last transfer")
}

method!(PJRT_Client_CreateBuffersForAsyncHostToDevice_Args.client, |_, args| {
    // SAFETY: the contract.
    unsafe {
        let memory = destination(args.memory, std::ptr::null())?;
        let layouts = list(args.device_layouts, args.num_device_layouts)?;
        let mut slots = Vec::new();
        for (index, spec) in list(args.shape_specs, args.num_shape_specs)?.iter().enumerate() {
            let shape = read_shape(spec.element_type, spec.dims, spec.num_dims)?;
            let layout = layouts.get(index).map(|&layout| Layout::read(&shape, layout)).transpose()?;
            // What no transfer reaches must not show an earlier array.
            let array = Array::filled_by(shape.clone(), |bytes| bytes.fill(0))?;
            let (bytes, awaited) = (shape.bytes(), Awaited::new(shape, layout.unwrap_or_default()));
            slots.push(Mutex::new(Slot {
                bytes,
                buffer: Some(awaited.buffer(memory)),
                filling: Some((awaited, array)),
            }));
        }
        args.transfer_manager = give(TransferManager { memory, slots });
    }
    Ok(())
});

destructor!(PJRT_AsyncHostToDeviceTransferManager_Destroy_Args.transfer_manager);

method!(PJRT_AsyncHostToDeviceTransferManager_AddMetadata_Args.transfer_manager, |_, _| Ok(()));
getter!(PJRT_AsyncHostToDeviceTransferManager_Device_Args.transfer_manager, |manager, args| {
    args.device_out = lend(manager.memory.device)
});
getter!(PJRT_AsyncHostToDeviceTransferManager_BufferCount_Args.transfer_manager, |manager, args| {
    args.buffer_count = manager.slots.len()
});
getter!(PJRT_AsyncHostToDeviceTransferManager_BufferSize_Args.transfer_manager, |manager, args| {
    args.buffer_size = manager.slot(args.buffer_index)?.bytes
});

method!(PJRT_AsyncHostToDeviceTransferManager_RetrieveBuffer_Args.transfer_manager, |manager, args| {
    let buffer = manager.slot(args.buffer_index)?.buffer.take();
    args.buffer_out = give(buffer.ok_or_else(|| Error::invalid("the buffer has been retrieved already"))?);
    Ok(())
});

method!(PJRT_AsyncHostToDeviceTransferManager_TransferData_Args.transfer_manager, |manager, args| {
    let (offset, size, mut slot) =
        (args.offset as usize, args.transfer_size as usize, manager.slot(args.buffer_index)?);
    let (_, array) = slot.filling.as_mut().ok_or_else(complete)?;
    let fits = offset.checked_add(size).is_some_and(|end| end <= array.shape().bytes());
    ensure!(fits, "{} has no {} bytes at {}", array.shape(), args.transfer_size, args.offset);
    // SAFETY: the contract. Nothing else has the array before its last transfer, and the lock is held.
    unsafe { array.address().add(offset).copy_from_nonoverlapping(list(args.data.cast(), size)?.as_ptr(), size) };
    let finished = slot.filling.take_if(|_| args.is_last_transfer);
    drop(slot);
    finished.into_iter().for_each(|(awaited, array)| awaited.pledge.fulfil(Ok(array)));
    args.done_with_h2d_transfer = event::ready();
    Ok(())
});

method!(PJRT_AsyncHostToDeviceTransferManager_TransferLiteral_Args.transfer_manager, |manager, args| {
    // SAFETY: the contract.
    let shape = unsafe { read_shape(args.shape_element_type, args.shape_dims, args.shape_num_dims) }?;
    let (Awaited { shape: expected, layout, pledge }, _) = manager.close(args.buffer_index)?;
    // SAFETY: the contract.
    let copy = || unsafe {
        ensure!(shape == expected, "cannot transfer {shape} into a buffer of {expected}");
        let strides = read_layout(&shape, args.shape_layout)?;
        copy_from_host(Default::default(), shape.clone(), args.data.cast(), &strides, layout)
    };
    let array = copy();
    let outcome = array.as_ref().map(drop).map_err(Error::clone);
    pledge.fulfil(array);
    outcome.map(|()| args.done_with_h2d_transfer = event::ready())
});

/// # Safety
///
/// The message keeps to the contract.
unsafe fn failure(code: PJRT_Error_Code, message: *const c_char, size: usize) -> Result<Error> {
    // SAFETY: the caller's promise.
    unsafe { outcome_of(code, message, size) }
        .err()
        .ok_or_else(|| Error::invalid("the code of an error must not be OK"))
}

method!(PJRT_AsyncHostToDeviceTransferManager_SetBufferError_Args.transfer_manager, |manager, args| {
    // SAFETY: the contract.
    let error = unsafe { failure(args.error_code, args.error_message, args.error_message_size) }?;
    manager.close(args.buffer_index)?.0.pledge.fulfil(Err(error));
    Ok(())
});

method!(PJRT_Client_CreateErrorBuffer_Args.client, grew_at = payload, |_, args| {
    // SAFETY: the contract.
    unsafe {
        let shape = read_shape(args.shape_element_type, args.shape_dims, args.shape_num_dims)?;
        let error = failure(args.error_code, args.error_message, args.error_message_size)?;
        let awaited = Awaited::new(shape.clone(), Layout::read(&shape, args.shape_layout)?);
        args.buffer = give(awaited.buffer(destination(args.memory, std::ptr::null())?));
        awaited.pledge.fulfil(Err(error));
    }
    Ok(())
});

handle!(PJRT_FulfillAliasBufferCallback, Awaited);

method!(PJRT_Client_CreateAliasBuffer_Args.client, |_, args| {
    // SAFETY: the contract.
    unsafe {
        let shape = read_shape(args.shape_element_type, args.shape_dims, args.shape_num_dims)?;
        let awaited = Awaited::new(shape.clone(), Layout::read(&shape, args.shape_layout)?);
        args.alias_buffer = give(awaited.buffer(destination(args.memory, std::ptr::null())?));
        args.fulfill_alias_buffer_cb = give(awaited);
    }
    Ok(())
});

// XLA's client leaves the field `client` unset.
function!(PJRT_Client_FulfillAliasBuffer_Args, |args| {
    // SAFETY: the contract, by which this call is the handle's last use.
    unsafe {
        let Awaited { shape, layout, pledge } = take(args.fulfill_alias_buffer_cb)?;
        if let Err(error) = outcome_of(args.status_code, args.error_message, args.error_message_size) {
            pledge.fulfil(Err(error));
            return Ok(());
        }
        let source = borrow(args.buffer)?;
        ensure!(source.shape == shape, "a buffer of {} cannot stand for one of {shape}", source.shape);
        copy_in_layout(source, layout)?.then(|array| pledge.fulfil(array));
    }
    Ok(())
});

/// The buffer that the client has donated, and the one that gets its contents when the client says so.
type Dependency = (Content, Pledge);

unsafe extern "C" fn dependency_is_ready(args: *mut PJRT_Buffer_DonateWithControlDependency_Callback_Args) {
    // SAFETY: the client calls this once, with the data that it was given.
    let ((content, pledge), outcome) = unsafe {
        let args = &*args;
        let outcome = outcome_of(args.error_code, args.error_message, args.error_message_size);
        (*Box::from_raw(args.callback_data.cast::<Dependency>()), outcome)
    };
    content.then(|array| pledge.fulfil(outcome.and(array)));
}

method!(PJRT_Buffer_DonateWithControlDependency_Args.buffer, |buffer, args| {
    let (content, awaited) = (buffer.donate()?, Awaited::new(buffer.shape.clone(), buffer.layout));
    args.out_buffer = give(awaited.buffer(buffer.memory));
    args.callback_data = Box::into_raw(Box::<Dependency>::new((content, awaited.pledge))).cast();
    args.dependency_ready_callback = Some(dependency_is_ready);
    Ok(())
});
