//! Buffers: arrays in a memory, which can be deleted, donated and lent out.

use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use pjrt_c_api::*;
use pjrt_cpu::{Array, Error, Result, Shape};

use crate::boundary::{give, lend};
use crate::device::Memory;
use crate::layout::Layout;
use crate::promise::Content;
use crate::shape::{buffer_type, lend_dims, read_shape};
use crate::{dispatch, event};

pub struct Buffer {
    pub shape: Shape,
    /// The order of its array's bytes.
    pub layout: Layout,
    pub memory: &'static Memory,
    /// Whether it lies in memory that the host still has, and no queued run has read it yet.
    is_new_view: AtomicBool,
    /// The last handle of an array is never dropped under this lock, for that may call the client.
    state: Mutex<State>,
}

handle!(PJRT_Buffer, Buffer);

struct State {
    /// Stays after deletion for as long as there are external references, which only a ready array has.
    content: Option<Content>,
    is_deleted: bool,
    external_references: usize,
}

impl State {
    fn live(&mut self) -> Result<&Content> {
        let content = self.content.as_mut().filter(|_| !self.is_deleted).ok_or_else(deleted)?;
        content.refresh();
        Ok(content)
    }

    /// The content, if nobody can reach it any more.
    fn take_if_unused(&mut self) -> Option<Content> {
        self.content.take_if(|_| self.is_deleted && self.external_references == 0)
    }
}

/// Clients' tests look for either half of this.
#[cold]
fn deleted() -> Error {
    Error::invalid("Buffer has been deleted or donated: a function was called on deleted or donated buffer")
}

impl Buffer {
    pub fn new(shape: Shape, layout: Layout, content: Content, memory: &'static Memory) -> Self {
        let state = Mutex::new(State { content: Some(content), is_deleted: false, external_references: 0 });
        Buffer { shape, layout, memory, is_new_view: false.into(), state }
    }

    /// A handle for the caller to destroy.
    pub fn give(array: Array, layout: Layout, memory: &'static Memory) -> *mut PJRT_Buffer {
        give(Self::new(array.shape().clone(), layout, Content::Ready(array), memory))
    }

    /// As [`Buffer::give`], for an array in the host's memory.
    pub fn give_view(array: Array, layout: Layout, memory: &'static Memory) -> *mut PJRT_Buffer {
        give(Buffer {
            is_new_view: true.into(),
            ..Self::new(array.shape().clone(), layout, Content::Ready(array), memory)
        })
    }

    /// Whether it is a view of the host's memory, the first time that this is asked.
    pub fn take_new_view(&self) -> bool {
        self.is_new_view.swap(false, Ordering::Relaxed)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The content, which stays valid even if the buffer is deleted meanwhile.
    pub fn content(&self) -> Result<Content> {
        self.state().live().cloned()
    }

    /// As [`Buffer::content`], once it has been computed.
    pub fn array(&self) -> Result<Array> {
        let content = self.content()?;
        content.promise().map(|promise| dispatch::wait(promise)).transpose()?;
        content.into_array()
    }

    /// Deletes the buffer and gives its content. As upstream, a buffer that has external references is only shared.
    pub fn donate(&self) -> Result<Content> {
        let mut state = self.state();
        state.live()?;
        if state.external_references > 0 {
            return state.live().cloned();
        }
        state.is_deleted = true;
        state.content.take().ok_or_else(deleted)
    }

    /// Undoes [`Buffer::donate`].
    pub fn restore(&self, content: Content) {
        let mut state = self.state();
        if state.content.is_none() {
            (state.content, state.is_deleted) = (Some(content), false);
        }
    }

    fn delete(&self) {
        let mut state = self.state();
        state.is_deleted = true;
        let unused = state.take_if_unused();
        drop(state);
        drop(unused);
    }
}

destructor!(PJRT_Buffer_Destroy_Args.buffer);

getter!(PJRT_Buffer_Delete_Args.buffer, |buffer, _| buffer.delete());
getter!(PJRT_Buffer_IsDeleted_Args.buffer, |buffer, args| args.is_deleted = buffer.state().is_deleted);
getter!(PJRT_Buffer_IsOnCpu_Args.buffer, |_, args| args.is_on_cpu = true);
getter!(PJRT_Buffer_Device_Args.buffer, |buffer, args| args.device = lend(buffer.memory.device));
getter!(PJRT_Buffer_Memory_Args.buffer, |buffer, args| args.memory = lend(buffer.memory));
getter!(PJRT_Buffer_ElementType_Args.buffer, |buffer, args| args.r#type = buffer_type(buffer.shape.element));
getter!(PJRT_Buffer_Dimensions_Args.buffer, |buffer, args| (args.dims, args.num_dims) = lend_dims(&buffer.shape));
getter!(PJRT_Buffer_UnpaddedDimensions_Args.buffer, |buffer, args| {
    (args.unpadded_dims, args.num_dims) = lend_dims(&buffer.shape)
});
getter!(PJRT_Buffer_DynamicDimensionIndices_Args.buffer, |_, args| {
    (args.dynamic_dim_indices, args.num_dynamic_dims) = (null(), 0)
});
getter!(PJRT_Buffer_OnDeviceSizeInBytes_Args.buffer, |buffer, args| {
    args.on_device_size_in_bytes = buffer.shape.bytes()
});

getter!(PJRT_Buffer_GetMemoryLayout_Args.buffer, |buffer, args| {
    let order = buffer.layout.minor_to_major(buffer.shape.rank());
    let tiled = PJRT_Buffer_MemoryLayout_Tiled {
        minor_to_major: order.as_ptr(),
        minor_to_major_size: order.len(),
        ..Versioned::new()
    };
    args.layout = PJRT_Buffer_MemoryLayout {
        struct_size: PJRT_Buffer_MemoryLayout::STRUCT_SIZE,
        extension_start: null_mut(),
        value: PJRT_Buffer_MemoryLayout_Value { tiled },
        r#type: PJRT_Buffer_MemoryLayout_Type::TILED,
    }
});

// XLA's client aborts if this call fails, so a deleted buffer's error goes into the event.
getter!(PJRT_Buffer_ReadyEvent_Args.buffer, |buffer, args| {
    args.event = match buffer.state().live() {
        Ok(content) => content.promise().cloned().map_or_else(event::ready, event::of),
        Err(error) => event::failed(error),
    }
});

method!(PJRT_Buffer_UnsafePointer_Args.buffer, |buffer, args| {
    args.buffer_pointer = buffer.array()?.address().expose_provenance();
    Ok(())
});

method!(PJRT_Buffer_OpaqueDeviceMemoryDataPointer_Args.buffer, |buffer, args| {
    // A deleted buffer has its array for as long as there are external references.
    let held = if let Some(Content::Ready(array)) = &buffer.state().content { Some(array.address()) } else { None };
    args.device_memory_ptr = held.map_or_else(|| buffer.array().map(|array| array.address()), Ok)?.cast();
    Ok(())
});

method!(PJRT_Buffer_IncreaseExternalReferenceCount_Args.buffer, |buffer, _| {
    // Waits, for the caller is about to read it.
    buffer.array()?;
    let mut state = buffer.state();
    state.live()?;
    state.external_references += 1;
    Ok(())
});

method!(PJRT_Buffer_DecreaseExternalReferenceCount_Args.buffer, |buffer, _| {
    let mut state = buffer.state();
    let fewer = state.external_references.checked_sub(1);
    state.external_references = fewer.ok_or_else(|| Error::invalid("the buffer has no external reference to drop"))?;
    let unused = state.take_if_unused();
    drop(state);
    drop(unused);
    Ok(())
});

method!(PJRT_Buffer_Bitcast_Args.buffer, |buffer, args| {
    // SAFETY: the contract.
    let shape = unsafe { read_shape(args.element_type, args.dims, args.num_dims) }?;
    // SAFETY: the contract.
    let layout = unsafe { Layout::read(&shape, args.device_layout) }?;
    args.out_buffer = Buffer::give(buffer.array()?.with_shape(shape)?, layout, buffer.memory);
    buffer.delete();
    Ok(())
});
