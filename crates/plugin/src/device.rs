//! Devices and their memories.
//!
//! They hold nothing but numbers, so all clients share them and they are never freed. Buffers and executables can
//! then outlive their client at no cost.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::ptr::{null, null_mut};
use std::sync::{Mutex, OnceLock, PoisonError};

use pjrt_c_api::*;
use pjrt_cpu::ir::ensure;
use pjrt_cpu::{Error, MAX_DEVICES, Result};

use crate::boundary::{Shared, borrow, lend, lend_all};
use crate::string::{Terminated, span};

/// The kinds of memory, all of them the host's. The first is the default, and a kind's id is its position.
pub const MEMORY_KINDS: [&CStr; 3] = [c"device", c"pinned_host", c"unpinned_host"];

/// In a job of several processes, the ids of each begin at a multiple of this, as upstream's do.
const IDS_PER_PROCESS: usize = 2048;

pub struct Device {
    pub id: usize,
    pub process: usize,
    /// Its number in its process, if that is this one.
    pub local_number: Option<usize>,
    name: Terminated,
    debug_name: Terminated,
    memories: OnceLock<[&'static Memory; MEMORY_KINDS.len()]>,
}

#[repr(C)]
pub struct Memory {
    /// Null: clients read this word, and would keep their own data in the memory if it named a table.
    table: Shared<*const PJRT_Memory_FunctionTable>,
    pub device: &'static Device,
    kind: usize,
    name: Terminated,
}

handle!(PJRT_Device, Device);
handle!(PJRT_DeviceDescription, Device);
handle!(PJRT_Memory, Memory);

/// The devices of each process, given their numbers and which process this is.
pub fn devices(counts: &[usize], own: usize) -> Result<Vec<&'static Device>> {
    static DEVICES: Mutex<BTreeMap<(usize, usize, bool), &'static Device>> = Mutex::new(BTreeMap::new());
    let most = if counts.len() > 1 { IDS_PER_PROCESS } else { MAX_DEVICES };
    let (mut known, mut devices) = (DEVICES.lock().unwrap_or_else(PoisonError::into_inner), Vec::new());
    for (process, &count) in counts.iter().enumerate() {
        ensure!((1..=most).contains(&count), "the number of CPU devices must be 1 to {most}, not {count}");
        devices.extend((0..count).map(|number| {
            *known.entry((process, number, process == own)).or_insert_with(|| {
                let (id, local_number) = (process * IDS_PER_PROCESS + number, (process == own).then_some(number));
                let [name, debug_name] = [format!("CpuDevice(id={id})"), format!("cpu:{id}")].map(Terminated::new);
                Box::leak(Box::new(Device { id, process, local_number, name, debug_name, memories: OnceLock::new() }))
            })
        }));
    }
    Ok(devices)
}

/// The position in [`MEMORY_KINDS`] of the kind that a program asks for.
pub fn memory_kind(name: Option<&str>) -> Result<usize> {
    let Some(name) = name else { return Ok(0) };
    let position = MEMORY_KINDS.iter().position(|kind| kind.to_bytes() == name.as_bytes());
    position.ok_or_else(|| Error::invalid(format!("there is no memory of the kind {name:?}, only {MEMORY_KINDS:?}")))
}

impl Device {
    pub fn memories(&'static self) -> &'static [&'static Memory] {
        self.memories.get_or_init(|| {
            std::array::from_fn(|kind| {
                let name =
                    Terminated::new(format!("CPU_{}_{}", MEMORY_KINDS[kind].to_string_lossy().to_uppercase(), self.id));
                &*Box::leak(Box::new(Memory { table: Shared(null()), device: self, kind, name }))
            })
        })
    }
}

/// The memory if one is given, and otherwise the device's default.
///
/// # Safety
///
/// Each handle is null or came from this plugin.
pub unsafe fn destination(memory: *const PJRT_Memory, device: *const PJRT_Device) -> Result<&'static Memory> {
    // SAFETY: the caller's promise, and these objects are never freed.
    let memory = unsafe { if memory.is_null() { borrow(device)?.memories()[0] } else { borrow(memory)? } };
    let Device { id, process, local_number, .. } = memory.device;
    ensure!(local_number.is_some(), "device {id} belongs to process {process}, so this one cannot put an array there");
    Ok(memory)
}

getter!(PJRT_DeviceDescription_Id_Args.device_description, |device, args| args.id = device.id as i32);
getter!(PJRT_DeviceDescription_ProcessIndex_Args.device_description, |device, args| args.process_index =
    device.process as i32);
getter!(PJRT_DeviceDescription_Attributes_Args.device_description, |_, args| {
    (args.attributes, args.num_attributes) = (null(), 0)
});
getter!(PJRT_DeviceDescription_Kind_Args.device_description, |_, args| {
    (args.device_kind, args.device_kind_size) = span(c"cpu")
});
getter!(PJRT_DeviceDescription_DebugString_Args.device_description, |device, args| {
    (args.debug_string, args.debug_string_size) = device.debug_name.span()
});
getter!(PJRT_DeviceDescription_ToString_Args.device_description, |device, args| {
    (args.to_string, args.to_string_size) = device.name.span()
});

getter!(PJRT_Device_GetDescription_Args.device, |device, args| args.device_description = lend(device));
getter!(PJRT_Device_IsAddressable_Args.device, |device, args| args.is_addressable = device.local_number.is_some());
getter!(PJRT_Device_LocalHardwareId_Args.device, |device, args| args.local_hardware_id =
    device.local_number.map_or(-1, |own| own as i32));
getter!(PJRT_Device_DefaultMemory_Args.device, |device, args| args.memory = lend(device.memories()[0]));
getter!(PJRT_Device_AddressableMemories_Args.device, |device, args| {
    (args.memories, args.num_memories) = lend_all(if device.local_number.is_some() { device.memories() } else { &[] })
});
getter!(PJRT_Device_GetAttributes_Args.device, |_, args| {
    extern "C" fn free_nothing(_: *mut PJRT_Device_Attributes) {}
    (args.attributes, args.num_attributes) = (null(), 0);
    args.device_attributes = null_mut();
    args.attributes_deleter = Some(free_nothing)
});
// Runs are not kept by their launch ids.
getter!(PJRT_Device_PoisonExecution_Args.device, grew_at = payload, |_, args| args.poisoned = false);

getter!(PJRT_Memory_Id_Args.memory, |memory, args| {
    args.id = (memory.device.id * MEMORY_KINDS.len() + memory.kind) as i32
});
getter!(PJRT_Memory_Kind_Args.memory, |memory, args| (args.kind, args.kind_size) = span(MEMORY_KINDS[memory.kind]));
getter!(PJRT_Memory_Kind_Id_Args.memory, |memory, args| args.kind_id = memory.kind as i32);
getter!(PJRT_Memory_DebugString_Args.memory, |memory, args| {
    (args.debug_string, args.debug_string_size) = memory.name.span()
});
getter!(PJRT_Memory_ToString_Args.memory, |memory, args| (args.to_string, args.to_string_size) = memory.name.span());
getter!(PJRT_Memory_AddressableByDevices_Args.memory, |memory, args| {
    (args.devices, args.num_devices) = lend_all(std::slice::from_ref(&memory.device))
});
