//! Running a loaded executable on buffers.

use std::sync::Arc;

use pjrt_c_api::*;
use pjrt_cpu::ffi::UserData;
use pjrt_cpu::ir::ensure;
use pjrt_cpu::{Argument, Array, Error, ErrorKind, Result};

use crate::boundary::{borrow, give, list, list_mut, read_known};
use crate::buffer::Buffer;
use crate::compile::Loaded;
use crate::device::Device;
use crate::dispatch::{Call, List, Results};
use crate::executable::Ports;
use crate::host_callbacks::Callbacks;
use crate::layout::Layout;
use crate::promise::{Content, Future, Promise};
use crate::transfer::copy_in_layout;
use crate::{event, interpreter, sharded};

/// The largest array in the host's memory that a queued run takes a copy of.
const LARGEST_SNAPSHOT: usize = 64 << 20;

handle!(PJRT_ExecuteContext, UserData);

function!(PJRT_ExecuteContext_Create_Args, |args| {
    args.context = give(UserData::new());
    Ok(())
});

destructor!(PJRT_ExecuteContext_Destroy_Args.context);

struct Input<'a> {
    buffer: &'a Buffer,
    /// Among the arguments of its device.
    position: usize,
    is_donated: bool,
    /// The layout that the program takes it in, if that puts its elements in other places than the buffer does.
    conversion: Option<Layout>,
}

method!(PJRT_LoadedExecutable_Execute_Args.executable, |loaded, args| {
    ensure!(!loaded.is_deleted(), "the executable has been deleted");
    // SAFETY: the contract.
    let (options, chosen) = unsafe {
        let options = if args.options.is_null() { Versioned::new() } else { read_known(args.options) };
        (options, (!args.execute_device.is_null()).then(|| borrow(args.execute_device)).transpose()?)
    };
    let shard = chosen.filter(|_| loaded.devices.len() > 1);
    let alone = shard.map(|device| sharded::alone(loaded, device)).transpose()?.flatten();
    let (loaded, joining) = (alone.as_ref().unwrap_or(loaded), shard.filter(|_| alone.is_none()));
    let devices = devices(loaded, &chosen, args.num_devices)?;
    // A process may own none of a program's devices.
    let Some(first_device) = devices.first() else { return Ok(()) };
    let no_user_data = UserData::new();
    // SAFETY: the contract, which also covers the user data.
    unsafe {
        let kept = list(options.non_donatable_input_indices, options.num_non_donatable_input_indices)?;
        let inputs = read_inputs(loaded, devices, args, kept)?;
        let output_lists = output_lists(loaded, args)?;
        let user_data = if options.context.is_null() { &no_user_data } else { borrow(options.context)? };
        let all = if loaded.devices.len() > 1 { &loaded.devices } else { devices };
        let ordinals = || all.iter().map(|device| device.local_number.map_or(-1, |own| own as i32));
        let mut changed = ordinals().ne(0..all.len() as i32).then(|| user_data.on_devices(ordinals()));
        let results = if let Some(device) = joining {
            let (place, mut arguments) = (loaded.place_of(device)?, List::new());
            let callbacks = Callbacks::read(&options, &loaded.numbers[place..=place])?;
            let taken = take_arguments(&inputs, &mut arguments);
            if let Err(error) = taken.and_then(|()| prepare_to_wait(loaded, &inputs, &mut arguments)) {
                restore(&inputs, arguments);
                return Err(error);
            }
            sharded::join(loaded, place, arguments, changed.as_ref().unwrap_or(user_data), callbacks)
        } else {
            if options.num_send_ops > 0 || options.num_recv_ops > 0 {
                let callbacks = Callbacks::read(&options, &loaded.numbers)?;
                changed.get_or_insert_with(|| user_data.clone()).set_host(Arc::new(callbacks));
            }
            let user_data = changed.as_ref().unwrap_or(user_data);
            if loaded.compiled.executable.is_dynamic() {
                Results::Ready(run_dynamic(loaded, &inputs, user_data)?)
            } else {
                run(loaded, first_device, &inputs, user_data)?
            }
        };
        let (mut arrays, mut futures, promise) = match results {
            Results::Ready(arrays) => (arrays.into_iter(), Vec::new().into_iter(), None),
            Results::Later(promise, futures) => (Vec::new().into_iter(), futures.into_iter(), Some(promise)),
        };
        let (ports, Ports { memory_kinds, layouts, .. }) =
            (loaded.compiled.executable.results(), &loaded.compiled.results);
        for (&outputs, device) in output_lists.iter().zip(devices) {
            let contents = arrays.by_ref().map(Content::Ready).chain(futures.by_ref().map(Content::Later));
            for (position, (port, content)) in ports.iter().zip(contents).enumerate() {
                let memory = device.memories()[memory_kinds[position]];
                let shape = if let Content::Ready(array) = &content { array.shape() } else { &port.shape };
                outputs.add(position).write(give(Buffer::new(shape.clone(), layouts[position], content, memory)));
            }
        }
        if !args.device_complete_events.is_null() {
            let event = || promise.clone().map_or_else(event::ready, event::of);
            list_mut(args.device_complete_events, devices.len())?.fill_with(event);
        }
    }
    Ok(())
});

fn devices<'a>(loaded: &'a Loaded, chosen: &'a Option<&'static Device>, given: usize) -> Result<&'a [&'static Device]> {
    let devices = if chosen.is_some() { chosen.as_slice() } else { &loaded.local_devices };
    ensure!(chosen.is_some() || !loaded.devices.is_empty(), "a portable executable needs an execute_device");
    ensure!(given == devices.len(), "the executable runs on {} devices, but got arguments for {given}", devices.len());
    Ok(devices)
}

/// # Safety
///
/// The contract.
unsafe fn read_inputs<'a>(
    loaded: &Loaded,
    devices: &[&'static Device],
    args: &PJRT_LoadedExecutable_Execute_Args,
    kept: &[i64],
) -> Result<List<Input<'a>>> {
    let executable = &loaded.compiled.executable;
    let (name, ports) = (executable.name(), executable.parameters());
    ensure!(args.num_args == ports.len(), "{name} takes {} arguments, but got {}", ports.len(), args.num_args);
    let mut inputs = List::with_capacity(ports.len() * devices.len());
    // SAFETY: the caller's promise. With no arguments, the lists may be null.
    let lists = unsafe { list(args.argument_lists, if ports.is_empty() { 0 } else { devices.len() }) }?;
    for (&handles, device) in lists.iter().zip(devices) {
        // SAFETY: the caller's promise.
        for (position, (&handle, port)) in unsafe { list(handles, ports.len()) }?.iter().zip(ports).enumerate() {
            // SAFETY: the caller's promise.
            let buffer =
                unsafe { borrow(handle) }.map_err(|error| error.context(format_args!("argument {position}")))?;
            let (found, wanted) = (buffer.memory.device.id, device.id);
            ensure!(
                found == wanted,
                "argument {position} of {name} is on device {found}, but must be on device {wanted}"
            );
            let layout = loaded.compiled.parameters.layouts[position];
            // A buffer of other dimensions is taken for the bytes that the program expects.
            let differs = layout != buffer.layout && buffer.shape == port.shape;
            let conversion = (differs && layout.conversion(&port.shape, buffer.layout)?.is_some()).then_some(layout);
            let is_donated = port.is_donated && conversion.is_none() && !kept.contains(&(position as i64));
            inputs.push(Input { buffer, position, is_donated, conversion });
        }
    }
    Ok(inputs)
}

/// Where each device's results go. None of the lists is null.
///
/// # Safety
///
/// The contract.
unsafe fn output_lists<'a>(
    loaded: &Loaded,
    args: &PJRT_LoadedExecutable_Execute_Args,
) -> Result<&'a [*mut *mut PJRT_Buffer]> {
    let has_results = !loaded.compiled.executable.results().is_empty();
    // SAFETY: the caller's promise.
    let lists = unsafe { list(args.output_lists, if has_results { args.num_devices } else { 0 }) }?;
    ensure!(lists.iter().all(|outputs| !outputs.is_null()), "a list of outputs is null");
    Ok(lists)
}

/// Runs the program or starts it. If that fails, the donated buffers that it has not overwritten come back to life.
///
/// # Safety
///
/// As for [`Call::dispatch`].
unsafe fn run(loaded: &Loaded, device: &Device, inputs: &[Input], user_data: &UserData) -> Result<Results> {
    let (compiled, donates) = (&loaded.compiled, inputs.iter().any(|input| input.is_donated));
    let arguments = List::with_capacity(inputs.len());
    let mut call = Call { loaded, device: device.id, user_data, donates, arguments };
    let before_queueing = |arguments: &mut [Option<Content>]| prepare_to_wait(loaded, inputs, arguments);
    // SAFETY: the caller's promise.
    let outcome = take_arguments(inputs, &mut call.arguments).and_then(|()| unsafe { call.dispatch(before_queueing) });
    outcome.or_else(|error| {
        restore(inputs, call.arguments);
        if error.kind() != ErrorKind::Cancelled || !interpreter::take_raised() {
            return Err(error);
        }
        // Python is about to raise what the signal's handler did. An error of the call would come in its place.
        let (promise, executable) = (Promise::failed(error), &compiled.executable);
        let futures = (0..executable.results().len() * loaded.numbers.len()).map(|_| Future::new(&promise)).collect();
        Ok(Results::Later(promise, futures))
    })
}

/// The shapes of a dynamic program's results are known only after its run, so that takes place at once.
///
/// # Safety
///
/// As for [`Call::dispatch`].
unsafe fn run_dynamic(loaded: &Loaded, inputs: &[Input], user_data: &UserData) -> Result<Vec<Array>> {
    let argument = |&Input { buffer, .. }: &Input| {
        let array = buffer.array()?;
        let is_row_major = buffer.layout == Layout::default();
        if is_row_major { Ok(array) } else { copy_in_layout(buffer, Layout::default())?.into_array() }
            .map(Argument::from)
    };
    let mut arguments = inputs.iter().map(argument).collect::<Result<List<_>>>()?;
    // SAFETY: the caller's promise.
    unsafe { loaded.compiled.executable.run_with(&mut arguments, user_data) }
}

/// Checks now what a later run would find, and copies what the host may change meanwhile.
fn prepare_to_wait(loaded: &Loaded, inputs: &[Input], arguments: &mut [Option<Content>]) -> Result<()> {
    loaded.compiled.executable.check_flat_arguments(inputs.iter().map(|input| &input.buffer.shape))?;
    inputs.iter().zip(arguments).try_for_each(|(input, argument)| snapshot(input, argument))
}

/// Gives the donated buffers back the contents that are intact.
fn restore(inputs: &[Input], arguments: List<Option<Content>>) {
    for (input, argument) in inputs.iter().zip(arguments).filter(|(input, _)| input.is_donated) {
        argument.into_iter().for_each(|content| input.buffer.restore(content));
    }
}

fn take_arguments(inputs: &[Input], arguments: &mut List<Option<Content>>) -> Result<()> {
    for (index, input) in inputs.iter().enumerate() {
        let content = match input.conversion {
            Some(layout) => copy_in_layout(input.buffer, layout),
            None if input.is_donated => input.buffer.donate(),
            None => input.buffer.content(),
        };
        arguments.push(Some(content.map_err(|error| explain_missing(&inputs[..index], input, error))?));
    }
    Ok(())
}

/// A NumPy array that is passed to a call is often refilled as soon as that returns, whatever JAX has promised for it. So
/// the first run that could see that gets a copy, as it would if the array were less well aligned.
fn snapshot(input: &Input, argument: &mut Option<Content>) -> Result<()> {
    if let Some(Content::Ready(array)) = argument
        && input.buffer.take_new_view()
        && array.shape().bytes() <= LARGEST_SNAPSHOT
    {
        *array = Array::from_bytes(array.shape().clone(), array.bytes())?;
    }
    Ok(())
}

#[cold]
fn explain_missing(earlier: &[Input], input: &Input, error: Error) -> Error {
    let Some(donor) = earlier.iter().find(|other| other.is_donated && std::ptr::eq(other.buffer, input.buffer)) else {
        return error.context(format_args!("argument {}", input.position));
    };
    let mistake =
        if input.is_donated { "donate the same buffer twice" } else { "use a buffer that was previously donated" };
    Error::invalid(format!("Attempt to {mistake} in Execute(): arguments {} and {}", donor.position, input.position))
}
