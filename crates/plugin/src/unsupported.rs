//! The functions that answer `UNIMPLEMENTED`: statistics and tracking, which the CPU backend of XLA lacks too.

use pjrt_c_api::*;
use pjrt_cpu::Error;

use crate::boundary::{Function, c_name};

macro_rules! unsupported {
    ($($type:ident,)*) => {$(
        impl Function for $type {
            const OLDEST_SIZE: usize = size_of::<usize>();

            unsafe fn call(&mut self) -> pjrt_cpu::Result<()> {
                Err(refusal(c_name::<Self>()))
            }
        }
    )*};
}

fn refusal(args: &str) -> Error {
    Error::unimplemented(format!("pjrt-rust-cpu does not implement {}", args.trim_end_matches("_Args")))
}

unsupported! {
    PJRT_AsyncTrackingEvent_Destroy_Args,
    PJRT_Device_ClearMemoryStats_Args,
    PJRT_Device_CreateAsyncTrackingEvent_Args,
    PJRT_Device_MemoryStats_Args,
    PJRT_TopologyDescription_MakeCanonicalShapeForMemorySpace_Args,
}
