//! Arrays on a device.

use pjrt_c_api::*;

use crate::api::{Handle, slice};
use crate::host_array::byte_size;
use crate::{Device, ElementType, Error, HostArray, Result};

/// An array on a device, whose contents may still be on their way.
pub struct Buffer {
    pub(crate) device: Device,
    pub(crate) raw: Handle<PJRT_Buffer>,
}

impl Device {
    /// Copies an array to this device.
    pub fn upload(&self, array: &HostArray) -> Result<Buffer> {
        let dims: Vec<i64> = array.dims().iter().map(|&dim| dim as i64).collect();
        // SAFETY: the bytes match the shape, and are needed only during the call. The buffer and the event are ours.
        unsafe {
            let out = call!(
                self.api(),
                PJRT_Client_BufferFromHostBuffer,
                PJRT_Client_BufferFromHostBuffer_Args {
                    client: self.client.raw(),
                    data: array.bytes().as_ptr().cast(),
                    r#type: array.element_type().to_raw(),
                    dims: dims.as_ptr(),
                    num_dims: dims.len(),
                    host_buffer_semantics: PJRT_HostBufferSemantics::IMMUTABLE_ONLY_DURING_CALL,
                    device: self.raw.0,
                }
            )?;
            let buffer = Buffer { device: self.clone(), raw: Handle(out.buffer) };
            self.api().finish(out.done_with_host_buffer).map(|()| buffer)
        }
    }
}

impl Buffer {
    /// The type of the elements.
    pub fn element_type(&self) -> Result<ElementType> {
        let (api, buffer) = (self.device.api(), self.raw.0);
        // SAFETY: the buffer is alive.
        let raw = unsafe { call!(api, PJRT_Buffer_ElementType, PJRT_Buffer_ElementType_Args { buffer }) }?.r#type;
        ElementType::from_raw(raw)
            .ok_or_else(|| Error::Unsupported(format!("the elements of a buffer of type number {}", raw.0)))
    }

    /// The size of each dimension.
    pub fn dims(&self) -> Result<Vec<usize>> {
        let (api, buffer) = (self.device.api(), self.raw.0);
        // SAFETY: the buffer is alive, and owns the list.
        unsafe {
            let out = call!(api, PJRT_Buffer_Dimensions, PJRT_Buffer_Dimensions_Args { buffer })?;
            Ok(slice(out.dims, out.num_dims).iter().map(|&dim| dim as usize).collect())
        }
    }

    /// Waits for the contents and copies them to the host.
    pub fn download(&self) -> Result<HostArray> {
        let (api, element_type, dims) = (self.device.api(), self.element_type()?, self.dims()?);
        let mut bytes = vec![0u8; byte_size(element_type, &dims)?];
        let minor_to_major: Vec<i64> = (0..dims.len() as i64).rev().collect();
        let mut layout = layout_with_order(&minor_to_major);
        // SAFETY: the destination has `dst_size` bytes, and outlives the event that ends the copy.
        unsafe {
            let out = call!(
                api,
                PJRT_Buffer_ToHostBuffer,
                PJRT_Buffer_ToHostBuffer_Args {
                    src: self.raw.0,
                    host_layout: &raw mut layout,
                    dst: bytes.as_mut_ptr().cast(),
                    dst_size: bytes.len(),
                }
            )?;
            api.finish(out.event)?;
        }
        HostArray::new(element_type, &dims, bytes)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the buffer is ours, and its client is alive. A failure leaves nothing to do.
        let _ =
            unsafe { call!(self.device.api(), PJRT_Buffer_Destroy, PJRT_Buffer_Destroy_Args { buffer: self.raw.0 }) };
    }
}

/// The result points into `order`.
fn layout_with_order(order: &[i64]) -> PJRT_Buffer_MemoryLayout {
    let (minor_to_major, minor_to_major_size) = (order.as_ptr(), order.len());
    let tiled = PJRT_Buffer_MemoryLayout_Tiled { minor_to_major, minor_to_major_size, ..Versioned::new() };
    let value = PJRT_Buffer_MemoryLayout_Value { tiled };
    PJRT_Buffer_MemoryLayout { value, r#type: PJRT_Buffer_MemoryLayout_Type::TILED, ..Versioned::new() }
}
