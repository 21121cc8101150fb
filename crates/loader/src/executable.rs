//! Compiling and running programs.

use std::ptr::null_mut;

use hlo_proto::{CompileOptionsProto, ComputationDevice, DeviceAssignmentProto, ExecutableBuildOptionsProto};
use pjrt_c_api::*;
use prost::Message;

use crate::api::Handle;
use crate::{Buffer, Device, Error, HostArray, Result};

/// The source of a program.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Program<'a> {
    /// StableHLO, as text or as bytecode.
    Mlir(&'a [u8]),
    /// A serialized `HloModuleProto`.
    Hlo(&'a [u8]),
}

/// A program compiled for one device.
pub struct Executable {
    device: Device,
    raw: Handle<PJRT_LoadedExecutable>,
    output_count: usize,
}

impl Device {
    /// Compiles a program to run on this device alone.
    pub fn compile(&self, program: Program<'_>) -> Result<Executable> {
        let (format, code) = match program {
            Program::Mlir(code) => ("mlir", code),
            Program::Hlo(code) => ("hlo", code),
        };
        let program = PJRT_Program {
            code: code.as_ptr().cast_mut().cast(),
            code_size: code.len(),
            format: format.as_ptr().cast(),
            format_size: format.len(),
            ..Versioned::new()
        };
        let options = options_for_device(self.id()?).encode_to_vec();
        // SAFETY: the program and the options outlive the call, which only reads them.
        let out = unsafe {
            call!(
                self.api(),
                PJRT_Client_Compile,
                PJRT_Client_Compile_Args {
                    client: self.client.raw(),
                    program: &program,
                    compile_options: options.as_ptr().cast(),
                    compile_options_size: options.len(),
                }
            )
        }?;
        let mut executable = Executable { device: self.clone(), raw: Handle(out.executable), output_count: 0 };
        executable.output_count = executable.count_outputs()?;
        Ok(executable)
    }
}

impl Executable {
    /// The device that the program runs on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Copies the arguments to the device, runs the program and copies its results back.
    pub fn run(&self, arguments: &[HostArray]) -> Result<Vec<HostArray>> {
        let buffers = arguments.iter().map(|array| self.device.upload(array)).collect::<Result<Vec<_>>>()?;
        self.execute(&buffers.iter().collect::<Vec<_>>())?.iter().map(Buffer::download).collect()
    }

    /// Runs the program on buffers of its device, and waits for it. No argument is donated.
    pub fn execute(&self, arguments: &[&Buffer]) -> Result<Vec<Buffer>> {
        if let Some(index) = arguments.iter().position(|buffer| buffer.device != self.device) {
            return Err(Error::InvalidArgument(format!("argument {index} is not on the device of the program")));
        }
        let inputs: Vec<_> = arguments.iter().map(|buffer| buffer.raw.0).collect();
        let kept: Vec<i64> = (0..inputs.len() as i64).collect();
        let mut options = PJRT_ExecuteOptions {
            non_donatable_input_indices: kept.as_ptr(),
            num_non_donatable_input_indices: kept.len(),
            ..Versioned::new()
        };
        let mut outputs = vec![null_mut(); self.output_count];
        let (input_lists, output_lists, mut done) = ([inputs.as_ptr()], [outputs.as_mut_ptr()], null_mut());
        // SAFETY: the lists are for one device and have the stated lengths. The outputs and the event are ours.
        unsafe {
            call!(
                self.device.api(),
                PJRT_LoadedExecutable_Execute,
                PJRT_LoadedExecutable_Execute_Args {
                    executable: self.raw.0,
                    options: &raw mut options,
                    argument_lists: input_lists.as_ptr(),
                    num_devices: 1,
                    num_args: inputs.len(),
                    output_lists: output_lists.as_ptr(),
                    device_complete_events: &raw mut done,
                }
            )?;
            let results = outputs.iter().map(|&raw| Buffer { device: self.device.clone(), raw: Handle(raw) }).collect();
            self.device.api().finish(done).map(|()| results)
        }
    }

    fn count_outputs(&self) -> Result<usize> {
        let (api, loaded_executable) = (self.device.api(), self.raw.0);
        // SAFETY: the loaded executable is alive, and the unloaded one lives until the last call.
        unsafe {
            let PJRT_LoadedExecutable_GetExecutable_Args { executable, .. } = call!(
                api,
                PJRT_LoadedExecutable_GetExecutable,
                PJRT_LoadedExecutable_GetExecutable_Args { loaded_executable }
            )?;
            let counted = call!(api, PJRT_Executable_NumOutputs, PJRT_Executable_NumOutputs_Args { executable });
            call!(api, PJRT_Executable_Destroy, PJRT_Executable_Destroy_Args { executable })?;
            Ok(counted?.num_outputs)
        }
    }
}

impl Drop for Executable {
    fn drop(&mut self) {
        let (api, executable) = (self.device.api(), self.raw.0);
        // SAFETY: the executable is ours, and its client is alive. A failure leaves nothing to do.
        let _ = unsafe { call!(api, PJRT_LoadedExecutable_Destroy, PJRT_LoadedExecutable_Destroy_Args { executable }) };
    }
}

fn options_for_device(id: i32) -> CompileOptionsProto {
    let computation_devices = vec![ComputationDevice { replica_device_ids: vec![id.into()] }];
    let build_options = ExecutableBuildOptionsProto {
        device_ordinal: -1,
        num_replicas: 1,
        num_partitions: 1,
        device_assignment: Some(DeviceAssignmentProto { replica_count: 1, computation_count: 1, computation_devices }),
        ..Default::default()
    };
    CompileOptionsProto { executable_build_options: Some(build_options), ..Default::default() }
}
