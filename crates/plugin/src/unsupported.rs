//! The functions that answer `UNIMPLEMENTED`: statistics, and transfers that finish after they return.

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
    PJRT_AsyncHostToDeviceTransferManager_AddMetadata_Args,
    PJRT_AsyncHostToDeviceTransferManager_BufferCount_Args,
    PJRT_AsyncHostToDeviceTransferManager_BufferSize_Args,
    PJRT_AsyncHostToDeviceTransferManager_Destroy_Args,
    PJRT_AsyncHostToDeviceTransferManager_Device_Args,
    PJRT_AsyncHostToDeviceTransferManager_RetrieveBuffer_Args,
    PJRT_AsyncHostToDeviceTransferManager_SetBufferError_Args,
    PJRT_AsyncHostToDeviceTransferManager_TransferData_Args,
    PJRT_AsyncHostToDeviceTransferManager_TransferLiteral_Args,
    PJRT_AsyncTrackingEvent_Destroy_Args,
    PJRT_Buffer_CopyRawToHostFuture_Args,
    PJRT_Buffer_DonateWithControlDependency_Args,
    PJRT_Client_CreateAliasBuffer_Args,
    PJRT_Client_CreateBuffersForAsyncHostToDevice_Args,
    PJRT_Client_CreateErrorBuffer_Args,
    PJRT_Client_FulfillAliasBuffer_Args,
    PJRT_CopyToDeviceStream_AddChunk_Args,
    PJRT_CopyToDeviceStream_CurrentBytes_Args,
    PJRT_CopyToDeviceStream_Destroy_Args,
    PJRT_CopyToDeviceStream_GranuleSize_Args,
    PJRT_CopyToDeviceStream_TotalBytes_Args,
    PJRT_Device_ClearMemoryStats_Args,
    PJRT_Device_CreateAsyncTrackingEvent_Args,
    PJRT_Device_MemoryStats_Args,
    PJRT_TopologyDescription_MakeCanonicalShapeForMemorySpace_Args,
}
