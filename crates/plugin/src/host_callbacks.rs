//! `send` and `recv` through the callbacks that a client passes to a run.

use std::collections::HashMap;
use std::ffi::{c_char, c_void};
use std::ptr::null_mut;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Mutex, MutexGuard, PoisonError};

use pjrt_c_api::*;
use pjrt_cpu::ir::ensure;
use pjrt_cpu::{Error, Host, Result, Shape, Transfer};

use crate::boundary::{Shared, give, list};
use crate::error::{export, import, outcome_of};
use crate::event;

/// The callbacks of one run, by device and channel.
#[derive(Default)]
pub struct Callbacks {
    sends: HashMap<Transfer, Shared<PJRT_SendCallbackInfo>>,
    receives: HashMap<Transfer, Shared<PJRT_RecvCallbackInfo>>,
}

impl Callbacks {
    /// Those of the options, which have a list for each of the devices with these numbers.
    ///
    /// # Safety
    ///
    /// The options keep to the contract, by which the callbacks' arguments live until the run has ended.
    pub unsafe fn read(options: &PJRT_ExecuteOptions, numbers: &[u32]) -> Result<Self> {
        let mut all = Self::default();
        let lists = |count: usize| if count == 0 { 0 } else { numbers.len() };
        // SAFETY: the caller's promise.
        unsafe {
            for (&infos, &number) in list(options.send_callbacks, lists(options.num_send_ops))?.iter().zip(numbers) {
                let entry = |info: &PJRT_SendCallbackInfo| {
                    (Transfer::new(Some(info.channel_id), number as usize), Shared(*info))
                };
                all.sends.extend(list(infos, options.num_send_ops)?.iter().map(entry));
            }
            for (&infos, &number) in list(options.recv_callbacks, lists(options.num_recv_ops))?.iter().zip(numbers) {
                let entry = |info: &PJRT_RecvCallbackInfo| {
                    (Transfer::new(Some(info.channel_id), number as usize), Shared(*info))
                };
                all.receives.extend(list(infos, options.num_recv_ops)?.iter().map(entry));
            }
        }
        Ok(all)
    }

    pub fn extend(&mut self, more: Self) {
        self.sends.extend(more.sends);
        self.receives.extend(more.receives);
    }

    pub fn is_empty(&self) -> bool {
        self.sends.is_empty() && self.receives.is_empty()
    }
}

fn no_callback(transfer: Transfer) -> Error {
    match transfer.channel {
        Some(channel) => Error::invalid(format!("device {} has no callback for channel {channel}", transfer.device)),
        None => Error::unimplemented("the PJRT C API has no infeed or outfeed: use send and recv, or the Rust API"),
    }
}

unsafe extern "C" fn free_chunk(_: *mut c_void, owner: *mut c_void) {
    // SAFETY: the client calls this once, with the box that `take` has made.
    drop(unsafe { Box::from_raw(owner.cast::<pjrt_cpu::Array>()) });
}

unsafe extern "C" fn make_error(code: PJRT_Error_Code, message: *const c_char, size: usize) -> *mut PJRT_Error {
    // SAFETY: the contract.
    unsafe { outcome_of(code, message, size) }.map_or_else(export, |()| null_mut())
}

impl Host for Callbacks {
    fn take(&self, transfer: Transfer, shape: &Shape, bytes: &[u8]) -> Result<()> {
        let callback = self.sends.get(&transfer).and_then(|Shared(info)| Some((info.send_callback?, info.user_arg)));
        let (send, user_arg) = callback.ok_or_else(|| no_callback(transfer))?;
        // The client may keep the chunk.
        let copy = Box::new(pjrt_cpu::Array::from_bytes(shape.clone(), bytes)?);
        let (data, size) = (copy.address().cast(), bytes.len());
        let mut chunk = PJRT_Chunk { data, size, deleter: Some(free_chunk), deleter_arg: Box::into_raw(copy).cast() };
        let mut callback_error: PJRT_CallbackError = Some(make_error);
        // SAFETY: the client gave us this function and its argument. An error comes from `make_error`.
        unsafe { import(send(&raw mut chunk, &raw mut callback_error, size, true, user_arg)) }
    }

    fn give(&self, transfer: Transfer, shape: &Shape, mut bytes: &mut [u8]) -> Result<()> {
        let callback = self.receives.get(&transfer).and_then(|Shared(info)| Some((info.recv_callback?, info.user_arg)));
        let (receive, user_arg) = callback.ok_or_else(|| no_callback(transfer))?;
        let (sender, chunks) = channel();
        let stream = Stream { total: bytes.len(), granule: shape.element.size(), current: Mutex::new(0), sender };
        // SAFETY: the client gave us this function and its argument, and destroys the stream.
        unsafe { receive(give(stream), user_arg) };
        while !bytes.is_empty() {
            let ended = |_| Error::invalid(format!("the stream of {shape} has ended {} bytes early", bytes.len()));
            let chunk = chunks.recv().map_err(ended)?;
            let data = chunk.bytes()?;
            bytes.split_off_mut(..data.len()).expect("the stream counts its bytes").copy_from_slice(data);
        }
        Ok(())
    }
}

/// A piece of the client's memory, which is ours to free.
struct Chunk(Shared<PJRT_Chunk>);

impl Chunk {
    fn bytes(&self) -> Result<&[u8]> {
        // SAFETY: by the contract, the data is valid until the deleter is called.
        unsafe { list(self.0.0.data.cast(), self.0.0.size) }
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        if let Chunk(Shared(PJRT_Chunk { data, deleter: Some(deleter), deleter_arg, .. })) = *self {
            // SAFETY: the client gave us this function to call once, with these arguments.
            unsafe { deleter(data, deleter_arg) }
        }
    }
}

/// What a `recv` is waiting for.
pub struct Stream {
    total: usize,
    granule: usize,
    current: Mutex<usize>,
    sender: Sender<Chunk>,
}

impl Stream {
    fn current(&self) -> MutexGuard<'_, usize> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn add(&self, chunk: Chunk) -> Result<()> {
        let (size, mut current) = (chunk.bytes()?.len(), self.current());
        ensure!(size.is_multiple_of(self.granule), "a chunk of {size} bytes is no multiple of {}", self.granule);
        ensure!(
            size <= self.total - *current,
            "a chunk of {size} bytes overflows the {} that are left",
            self.total - *current
        );
        *current += size;
        // Only an empty chunk can come after the run has stopped listening.
        drop(self.sender.send(chunk));
        Ok(())
    }
}

handle!(PJRT_CopyToDeviceStream, Stream);

destructor!(PJRT_CopyToDeviceStream_Destroy_Args.stream);

getter!(PJRT_CopyToDeviceStream_TotalBytes_Args.stream, |stream, args| args.total_bytes = stream.total as i64);
getter!(PJRT_CopyToDeviceStream_CurrentBytes_Args.stream, |stream, args| args.current_bytes = *stream.current() as i64);
getter!(PJRT_CopyToDeviceStream_GranuleSize_Args.stream, |stream, args| {
    args.granule_size_in_bytes = stream.granule as i64
});

method!(PJRT_CopyToDeviceStream_AddChunk_Args.stream, |stream, args| {
    // SAFETY: the contract.
    let chunk = unsafe { args.chunk.as_ref() }.ok_or_else(|| Error::invalid("the chunk is null"))?;
    args.transfer_complete = stream.add(Chunk(Shared(*chunk))).map_or_else(event::failed, |()| event::ready());
    Ok(())
});
