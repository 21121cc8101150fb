//! The table of functions that a plugin exports.

use crate::*;

/// The major version of the ABI.
pub const PJRT_API_MAJOR: i32 = 0;
/// The minor version of the ABI.
pub const PJRT_API_MINOR: i32 = 114;

/// A function that returns null, or an error that the caller must destroy.
#[expect(non_camel_case_types, reason = "the type keeps its C name")]
pub type PJRT_Function<A> = Option<unsafe extern "C" fn(args: *mut A) -> *mut PJRT_Error>;

/// A function that cannot fail.
#[expect(non_camel_case_types, reason = "the type keeps its C name")]
pub type PJRT_VoidFunction<A> = Option<unsafe extern "C" fn(args: *mut A)>;

/// The start of every extension: one link in a chain.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Extension_Base {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The type.
    pub r#type: PJRT_Extension_Type,
    /// The next extension, or null.
    pub next: *mut PJRT_Extension_Base,
}

/// The version of the ABI that a plugin was built for.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PJRT_Api_Version {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The major version.
    pub major_version: i32,
    /// The minor version.
    pub minor_version: i32,
}

/// What `GetPjrtApi` returns. An older plugin has a shorter table, as `struct_size` tells.
#[repr(C)]
#[derive(Clone, Copy)]
#[expect(non_snake_case, reason = "the functions keep their C names")]
pub struct PJRT_Api {
    /// How many bytes of this struct its maker knows.
    pub struct_size: usize,
    /// The first extension, or null.
    pub extension_start: *mut PJRT_Extension_Base,
    /// The version.
    pub pjrt_api_version: PJRT_Api_Version,
    /// Frees an error, which may be null.
    pub PJRT_Error_Destroy: PJRT_VoidFunction<PJRT_Error_Destroy_Args>,
    /// Reads the text of an error.
    pub PJRT_Error_Message: PJRT_VoidFunction<PJRT_Error_Message_Args>,
    /// Reads the kind of an error.
    pub PJRT_Error_GetCode: PJRT_Function<PJRT_Error_GetCode_Args>,
    /// Prepares the plugin. It may be called more than once.
    pub PJRT_Plugin_Initialize: PJRT_Function<PJRT_Plugin_Initialize_Args>,
    /// Lists facts about the plugin, which live as long as the process.
    pub PJRT_Plugin_Attributes: PJRT_Function<PJRT_Plugin_Attributes_Args>,
    /// Frees an event. Its callbacks still run.
    pub PJRT_Event_Destroy: PJRT_Function<PJRT_Event_Destroy_Args>,
    /// Tells whether an event is complete.
    pub PJRT_Event_IsReady: PJRT_Function<PJRT_Event_IsReady_Args>,
    /// Returns the error of a complete event.
    pub PJRT_Event_Error: PJRT_Function<PJRT_Event_Error_Args>,
    /// Waits for an event and returns its error.
    pub PJRT_Event_Await: PJRT_Function<PJRT_Event_Await_Args>,
    /// Has a function called once an event is complete.
    pub PJRT_Event_OnReady: PJRT_Function<PJRT_Event_OnReady_Args>,
    /// Makes a client.
    pub PJRT_Client_Create: PJRT_Function<PJRT_Client_Create_Args>,
    /// Frees a client.
    pub PJRT_Client_Destroy: PJRT_Function<PJRT_Client_Destroy_Args>,
    /// Names the platform, such as `cpu`.
    pub PJRT_Client_PlatformName: PJRT_Function<PJRT_Client_PlatformName_Args>,
    /// Tells which process of the job this is.
    pub PJRT_Client_ProcessIndex: PJRT_Function<PJRT_Client_ProcessIndex_Args>,
    /// Describes the version of the platform.
    pub PJRT_Client_PlatformVersion: PJRT_Function<PJRT_Client_PlatformVersion_Args>,
    /// Lists the devices of all processes.
    pub PJRT_Client_Devices: PJRT_Function<PJRT_Client_Devices_Args>,
    /// Lists the devices of this process.
    pub PJRT_Client_AddressableDevices: PJRT_Function<PJRT_Client_AddressableDevices_Args>,
    /// Finds a device by its global id.
    pub PJRT_Client_LookupDevice: PJRT_Function<PJRT_Client_LookupDevice_Args>,
    /// Finds a device of this process by its hardware id.
    pub PJRT_Client_LookupAddressableDevice: PJRT_Function<PJRT_Client_LookupAddressableDevice_Args>,
    /// Lists the memories of this process.
    pub PJRT_Client_AddressableMemories: PJRT_Function<PJRT_Client_AddressableMemories_Args>,
    /// Compiles a program for the devices of a client.
    pub PJRT_Client_Compile: PJRT_Function<PJRT_Client_Compile_Args>,
    /// Chooses a device for each replica and partition.
    pub PJRT_Client_DefaultDeviceAssignment: PJRT_Function<PJRT_Client_DefaultDeviceAssignment_Args>,
    /// Makes a buffer from host memory.
    pub PJRT_Client_BufferFromHostBuffer: PJRT_Function<PJRT_Client_BufferFromHostBuffer_Args>,
    /// Reads the global id of a device.
    pub PJRT_DeviceDescription_Id: PJRT_Function<PJRT_DeviceDescription_Id_Args>,
    /// Tells which process has a device.
    pub PJRT_DeviceDescription_ProcessIndex: PJRT_Function<PJRT_DeviceDescription_ProcessIndex_Args>,
    /// Lists facts about a device.
    pub PJRT_DeviceDescription_Attributes: PJRT_Function<PJRT_DeviceDescription_Attributes_Args>,
    /// Names the model of a device.
    pub PJRT_DeviceDescription_Kind: PJRT_Function<PJRT_DeviceDescription_Kind_Args>,
    /// Describes a device for logs.
    pub PJRT_DeviceDescription_DebugString: PJRT_Function<PJRT_DeviceDescription_DebugString_Args>,
    /// Describes a device for users.
    pub PJRT_DeviceDescription_ToString: PJRT_Function<PJRT_DeviceDescription_ToString_Args>,
    /// Lends the description of a device.
    pub PJRT_Device_GetDescription: PJRT_Function<PJRT_Device_GetDescription_Args>,
    /// Tells whether this process can use a device.
    pub PJRT_Device_IsAddressable: PJRT_Function<PJRT_Device_IsAddressable_Args>,
    /// Reads the number of a device on its host.
    pub PJRT_Device_LocalHardwareId: PJRT_Function<PJRT_Device_LocalHardwareId_Args>,
    /// Lists the memories that a device can reach.
    pub PJRT_Device_AddressableMemories: PJRT_Function<PJRT_Device_AddressableMemories_Args>,
    /// Lends the memory that a device uses unless told otherwise.
    pub PJRT_Device_DefaultMemory: PJRT_Function<PJRT_Device_DefaultMemory_Args>,
    /// Reads the statistics of the allocator of a device.
    pub PJRT_Device_MemoryStats: PJRT_Function<PJRT_Device_MemoryStats_Args>,
    /// Reads the id of a memory.
    pub PJRT_Memory_Id: PJRT_Function<PJRT_Memory_Id_Args>,
    /// Names the kind of a memory, such as `device`.
    pub PJRT_Memory_Kind: PJRT_Function<PJRT_Memory_Kind_Args>,
    /// Describes a memory for logs.
    pub PJRT_Memory_DebugString: PJRT_Function<PJRT_Memory_DebugString_Args>,
    /// Describes a memory for users.
    pub PJRT_Memory_ToString: PJRT_Function<PJRT_Memory_ToString_Args>,
    /// Lists the devices that can reach a memory.
    pub PJRT_Memory_AddressableByDevices: PJRT_Function<PJRT_Memory_AddressableByDevices_Args>,
    /// Frees an executable.
    pub PJRT_Executable_Destroy: PJRT_Function<PJRT_Executable_Destroy_Args>,
    /// Names an executable.
    pub PJRT_Executable_Name: PJRT_Function<PJRT_Executable_Name_Args>,
    /// Counts the replicas.
    pub PJRT_Executable_NumReplicas: PJRT_Function<PJRT_Executable_NumReplicas_Args>,
    /// Counts the partitions.
    pub PJRT_Executable_NumPartitions: PJRT_Function<PJRT_Executable_NumPartitions_Args>,
    /// Counts the outputs of one device.
    pub PJRT_Executable_NumOutputs: PJRT_Function<PJRT_Executable_NumOutputs_Args>,
    /// Measures the machine code.
    pub PJRT_Executable_SizeOfGeneratedCodeInBytes: PJRT_Function<PJRT_Executable_SizeOfGeneratedCodeInBytes_Args>,
    /// Estimates the work of one run.
    pub PJRT_Executable_GetCostAnalysis: PJRT_Function<PJRT_Executable_GetCostAnalysis_Args>,
    /// Lists the kind of memory of each output.
    pub PJRT_Executable_OutputMemoryKinds: PJRT_Function<PJRT_Executable_OutputMemoryKinds_Args>,
    /// Writes the optimized program, or only its size when its `code` is null.
    pub PJRT_Executable_OptimizedProgram: PJRT_Function<PJRT_Executable_OptimizedProgram_Args>,
    /// Writes an executable as bytes.
    pub PJRT_Executable_Serialize: PJRT_Function<PJRT_Executable_Serialize_Args>,
    /// Frees a loaded executable.
    pub PJRT_LoadedExecutable_Destroy: PJRT_Function<PJRT_LoadedExecutable_Destroy_Args>,
    /// Gives the compiled program, which the caller destroys.
    pub PJRT_LoadedExecutable_GetExecutable: PJRT_Function<PJRT_LoadedExecutable_GetExecutable_Args>,
    /// Lists the devices of this process that run a program.
    pub PJRT_LoadedExecutable_AddressableDevices: PJRT_Function<PJRT_LoadedExecutable_AddressableDevices_Args>,
    /// Releases the resources of a loaded executable and keeps the handle.
    pub PJRT_LoadedExecutable_Delete: PJRT_Function<PJRT_LoadedExecutable_Delete_Args>,
    /// Tells whether a loaded executable was deleted.
    pub PJRT_LoadedExecutable_IsDeleted: PJRT_Function<PJRT_LoadedExecutable_IsDeleted_Args>,
    /// Runs a program.
    pub PJRT_LoadedExecutable_Execute: PJRT_Function<PJRT_LoadedExecutable_Execute_Args>,
    /// Loads an executable from bytes.
    pub PJRT_Executable_DeserializeAndLoad: PJRT_Function<PJRT_Executable_DeserializeAndLoad_Args>,
    /// The older form of [`PJRT_Executable_Fingerprint_Args`].
    pub PJRT_LoadedExecutable_Fingerprint: PJRT_Function<PJRT_LoadedExecutable_Fingerprint_Args>,
    /// Frees a buffer.
    pub PJRT_Buffer_Destroy: PJRT_Function<PJRT_Buffer_Destroy_Args>,
    /// Reads the element type.
    pub PJRT_Buffer_ElementType: PJRT_Function<PJRT_Buffer_ElementType_Args>,
    /// Lends the dimensions.
    pub PJRT_Buffer_Dimensions: PJRT_Function<PJRT_Buffer_Dimensions_Args>,
    /// Lends the dimensions without the padding of dynamic ones.
    pub PJRT_Buffer_UnpaddedDimensions: PJRT_Function<PJRT_Buffer_UnpaddedDimensions_Args>,
    /// Tells which dimensions are dynamic.
    pub PJRT_Buffer_DynamicDimensionIndices: PJRT_Function<PJRT_Buffer_DynamicDimensionIndices_Args>,
    /// Describes the layout.
    pub PJRT_Buffer_GetMemoryLayout: PJRT_Function<PJRT_Buffer_GetMemoryLayout_Args>,
    /// Measures the storage.
    pub PJRT_Buffer_OnDeviceSizeInBytes: PJRT_Function<PJRT_Buffer_OnDeviceSizeInBytes_Args>,
    /// Lends the device of a buffer.
    pub PJRT_Buffer_Device: PJRT_Function<PJRT_Buffer_Device_Args>,
    /// Lends the memory of a buffer.
    pub PJRT_Buffer_Memory: PJRT_Function<PJRT_Buffer_Memory_Args>,
    /// Releases the storage and keeps the handle.
    pub PJRT_Buffer_Delete: PJRT_Function<PJRT_Buffer_Delete_Args>,
    /// Tells whether a buffer was deleted or donated.
    pub PJRT_Buffer_IsDeleted: PJRT_Function<PJRT_Buffer_IsDeleted_Args>,
    /// Copies a buffer to another device.
    pub PJRT_Buffer_CopyToDevice: PJRT_Function<PJRT_Buffer_CopyToDevice_Args>,
    /// Copies a buffer to the host, or gives only the size when `dst` is null.
    pub PJRT_Buffer_ToHostBuffer: PJRT_Function<PJRT_Buffer_ToHostBuffer_Args>,
    /// Tells whether the host can read the storage.
    pub PJRT_Buffer_IsOnCpu: PJRT_Function<PJRT_Buffer_IsOnCpu_Args>,
    /// Gives an event that completes when the contents are there.
    pub PJRT_Buffer_ReadyEvent: PJRT_Function<PJRT_Buffer_ReadyEvent_Args>,
    /// Reads the address of the storage.
    pub PJRT_Buffer_UnsafePointer: PJRT_Function<PJRT_Buffer_UnsafePointer_Args>,
    /// Keeps the storage alive and in place for an outside user.
    pub PJRT_Buffer_IncreaseExternalReferenceCount: PJRT_Function<PJRT_Buffer_IncreaseExternalReferenceCount_Args>,
    /// Ends one outside use of the storage.
    pub PJRT_Buffer_DecreaseExternalReferenceCount: PJRT_Function<PJRT_Buffer_DecreaseExternalReferenceCount_Args>,
    /// Reads the address of storage that has an outside user.
    pub PJRT_Buffer_OpaqueDeviceMemoryDataPointer: PJRT_Function<PJRT_Buffer_OpaqueDeviceMemoryDataPointer_Args>,
    /// Frees a stream.
    pub PJRT_CopyToDeviceStream_Destroy: PJRT_Function<PJRT_CopyToDeviceStream_Destroy_Args>,
    /// Appends a piece to a stream.
    pub PJRT_CopyToDeviceStream_AddChunk: PJRT_Function<PJRT_CopyToDeviceStream_AddChunk_Args>,
    /// Tells how many bytes a stream expects.
    pub PJRT_CopyToDeviceStream_TotalBytes: PJRT_Function<PJRT_CopyToDeviceStream_TotalBytes_Args>,
    /// Gives the size that every piece must be a multiple of.
    pub PJRT_CopyToDeviceStream_GranuleSize: PJRT_Function<PJRT_CopyToDeviceStream_GranuleSize_Args>,
    /// Tells how many bytes a stream has received.
    pub PJRT_CopyToDeviceStream_CurrentBytes: PJRT_Function<PJRT_CopyToDeviceStream_CurrentBytes_Args>,
    /// Makes a topology from its name.
    pub PJRT_TopologyDescription_Create: PJRT_Function<PJRT_TopologyDescription_Create_Args>,
    /// Frees a topology that the caller owns.
    pub PJRT_TopologyDescription_Destroy: PJRT_Function<PJRT_TopologyDescription_Destroy_Args>,
    /// Names the platform of a topology.
    pub PJRT_TopologyDescription_PlatformName: PJRT_Function<PJRT_TopologyDescription_PlatformName_Args>,
    /// Describes the platform version of a topology.
    pub PJRT_TopologyDescription_PlatformVersion: PJRT_Function<PJRT_TopologyDescription_PlatformVersion_Args>,
    /// Lists the devices of a topology.
    pub PJRT_TopologyDescription_GetDeviceDescriptions:
        PJRT_Function<PJRT_TopologyDescription_GetDeviceDescriptions_Args>,
    /// Writes a topology as bytes.
    pub PJRT_TopologyDescription_Serialize: PJRT_Function<PJRT_TopologyDescription_Serialize_Args>,
    /// Lists facts about a topology.
    pub PJRT_TopologyDescription_Attributes: PJRT_Function<PJRT_TopologyDescription_Attributes_Args>,
    /// Compiles a program for a topology.
    pub PJRT_Compile: PJRT_Function<PJRT_Compile_Args>,
    /// Lists the element type of each output.
    pub PJRT_Executable_OutputElementTypes: PJRT_Function<PJRT_Executable_OutputElementTypes_Args>,
    /// Lists the dimensions of all outputs, one after another.
    pub PJRT_Executable_OutputDimensions: PJRT_Function<PJRT_Executable_OutputDimensions_Args>,
    /// Copies a buffer to another memory.
    pub PJRT_Buffer_CopyToMemory: PJRT_Function<PJRT_Buffer_CopyToMemory_Args>,
    /// Wraps device memory that the caller owns.
    pub PJRT_Client_CreateViewOfDeviceBuffer: PJRT_Function<PJRT_Client_CreateViewOfDeviceBuffer_Args>,
    /// Gives a string that equal compilations share.
    pub PJRT_Executable_Fingerprint: PJRT_Function<PJRT_Executable_Fingerprint_Args>,
    /// Lends the topology of a client.
    pub PJRT_Client_TopologyDescription: PJRT_Function<PJRT_Client_TopologyDescription_Args>,
    /// Tells how much memory one run needs.
    pub PJRT_Executable_GetCompiledMemoryStats: PJRT_Function<PJRT_Executable_GetCompiledMemoryStats_Args>,
    /// Reads the number of the kind of a memory.
    pub PJRT_Memory_Kind_Id: PJRT_Function<PJRT_Memory_Kind_Id_Args>,
    /// Makes a context, which carries data to custom calls.
    pub PJRT_ExecuteContext_Create: PJRT_Function<PJRT_ExecuteContext_Create_Args>,
    /// Frees a context.
    pub PJRT_ExecuteContext_Destroy: PJRT_Function<PJRT_ExecuteContext_Destroy_Args>,
    /// Copies a range of bytes to the host.
    pub PJRT_Buffer_CopyRawToHost: PJRT_Function<PJRT_Buffer_CopyRawToHost_Args>,
    /// Frees a transfer manager.
    pub PJRT_AsyncHostToDeviceTransferManager_Destroy:
        PJRT_Function<PJRT_AsyncHostToDeviceTransferManager_Destroy_Args>,
    /// Fills a range of bytes of a buffer.
    pub PJRT_AsyncHostToDeviceTransferManager_TransferData:
        PJRT_Function<PJRT_AsyncHostToDeviceTransferManager_TransferData_Args>,
    /// Makes empty buffers and the manager that fills them.
    pub PJRT_Client_CreateBuffersForAsyncHostToDevice:
        PJRT_Function<PJRT_Client_CreateBuffersForAsyncHostToDevice_Args>,
    /// Takes one buffer from a transfer manager.
    pub PJRT_AsyncHostToDeviceTransferManager_RetrieveBuffer:
        PJRT_Function<PJRT_AsyncHostToDeviceTransferManager_RetrieveBuffer_Args>,
    /// Lends the device that the buffers are on.
    pub PJRT_AsyncHostToDeviceTransferManager_Device: PJRT_Function<PJRT_AsyncHostToDeviceTransferManager_Device_Args>,
    /// Counts the buffers of a transfer manager.
    pub PJRT_AsyncHostToDeviceTransferManager_BufferCount:
        PJRT_Function<PJRT_AsyncHostToDeviceTransferManager_BufferCount_Args>,
    /// Measures one buffer of a transfer manager.
    pub PJRT_AsyncHostToDeviceTransferManager_BufferSize:
        PJRT_Function<PJRT_AsyncHostToDeviceTransferManager_BufferSize_Args>,
    /// Makes one buffer of a transfer manager fail.
    pub PJRT_AsyncHostToDeviceTransferManager_SetBufferError:
        PJRT_Function<PJRT_AsyncHostToDeviceTransferManager_SetBufferError_Args>,
    /// Attaches facts to a transfer, for profilers.
    pub PJRT_AsyncHostToDeviceTransferManager_AddMetadata:
        PJRT_Function<PJRT_AsyncHostToDeviceTransferManager_AddMetadata_Args>,
    /// Registers host memory for direct transfers.
    pub PJRT_Client_DmaMap: PJRT_Function<PJRT_Client_DmaMap_Args>,
    /// Withdraws host memory from direct transfers.
    pub PJRT_Client_DmaUnmap: PJRT_Function<PJRT_Client_DmaUnmap_Args>,
    /// Allocates a buffer.
    pub PJRT_Client_CreateUninitializedBuffer: PJRT_Function<PJRT_Client_CreateUninitializedBuffer_Args>,
    /// Reports the state of the other processes.
    pub PJRT_Client_UpdateGlobalProcessInfo: PJRT_Function<PJRT_Client_UpdateGlobalProcessInfo_Args>,
    /// Reads a topology from bytes.
    pub PJRT_TopologyDescription_Deserialize: PJRT_Function<PJRT_TopologyDescription_Deserialize_Args>,
    /// Makes a buffer whose contents come later.
    pub PJRT_Client_CreateAliasBuffer: PJRT_Function<PJRT_Client_CreateAliasBuffer_Args>,
    /// Supplies the contents of an alias buffer.
    pub PJRT_Client_FulfillAliasBuffer: PJRT_Function<PJRT_Client_FulfillAliasBuffer_Args>,
    /// Writes the `DeviceAssignmentProto`, or nothing for a portable executable.
    pub PJRT_LoadedExecutable_GetDeviceAssignment: PJRT_Function<PJRT_LoadedExecutable_GetDeviceAssignment_Args>,
    /// Makes a buffer that holds a failure.
    pub PJRT_Client_CreateErrorBuffer: PJRT_Function<PJRT_Client_CreateErrorBuffer_Args>,
    /// Fills a whole buffer from an array.
    pub PJRT_AsyncHostToDeviceTransferManager_TransferLiteral:
        PJRT_Function<PJRT_AsyncHostToDeviceTransferManager_TransferLiteral_Args>,
    /// Copies a range of bytes to a place that the caller names later.
    pub PJRT_Buffer_CopyRawToHostFuture: PJRT_Function<PJRT_Buffer_CopyRawToHostFuture_Args>,
    /// Makes an unfinished execution fail.
    pub PJRT_Device_PoisonExecution: PJRT_Function<PJRT_Device_PoisonExecution_Args>,
    /// Marks the start of outside work on a device, for profilers.
    pub PJRT_Device_CreateAsyncTrackingEvent: PJRT_Function<PJRT_Device_CreateAsyncTrackingEvent_Args>,
    /// Marks the end of outside work on a device.
    pub PJRT_AsyncTrackingEvent_Destroy: PJRT_Function<PJRT_AsyncTrackingEvent_Destroy_Args>,
    /// Writes the `CompileOptionsProto` that an executable was made with.
    pub PJRT_Executable_GetCompileOptions: PJRT_Function<PJRT_Executable_GetCompileOptions_Args>,
    /// Moves the storage to a buffer that is ready only when the caller says so.
    pub PJRT_Buffer_DonateWithControlDependency: PJRT_Function<PJRT_Buffer_DonateWithControlDependency_Args>,
    /// Makes an event that the caller completes later.
    pub PJRT_Event_Create: PJRT_Function<PJRT_Event_Create_Args>,
    /// Completes an event made by the caller.
    pub PJRT_Event_Set: PJRT_Function<PJRT_Event_Set_Args>,
    /// Lists facts about a device, in storage that the caller frees.
    pub PJRT_Device_GetAttributes: PJRT_Function<PJRT_Device_GetAttributes_Args>,
    /// Loads a compiled program onto the devices of a client.
    pub PJRT_Client_Load: PJRT_Function<PJRT_Client_Load_Args>,
    /// Lists the replica and partition of each addressable device.
    pub PJRT_LoadedExecutable_AddressableDeviceLogicalIds:
        PJRT_Function<PJRT_LoadedExecutable_AddressableDeviceLogicalIds_Args>,
    /// Gives the storage another shape.
    pub PJRT_Buffer_Bitcast: PJRT_Function<PJRT_Buffer_Bitcast_Args>,
    /// Visits the key-value pairs attached to an error.
    pub PJRT_Error_ForEachPayload: PJRT_Function<PJRT_Error_ForEachPayload_Args>,
    /// Hashes a topology.
    pub PJRT_TopologyDescription_Fingerprint: PJRT_Function<PJRT_TopologyDescription_Fingerprint_Args>,
    /// Lists the kind of memory of each parameter.
    pub PJRT_Executable_ParameterMemoryKinds: PJRT_Function<PJRT_Executable_ParameterMemoryKinds_Args>,
    /// Resets the statistics of the allocator of a device.
    pub PJRT_Device_ClearMemoryStats: PJRT_Function<PJRT_Device_ClearMemoryStats_Args>,
    /// Gives the shape that an array has in one kind of memory.
    pub PJRT_TopologyDescription_MakeCanonicalShapeForMemorySpace:
        PJRT_Function<PJRT_TopologyDescription_MakeCanonicalShapeForMemorySpace_Args>,
    /// Lists the kinds of memory of a topology.
    pub PJRT_TopologyDescription_GetMemorySpaceKindIds:
        PJRT_Function<PJRT_TopologyDescription_GetMemorySpaceKindIds_Args>,
}

sized! {
    PJRT_Extension_Base: next,
    PJRT_Api_Version: minor_version,
    PJRT_Api: PJRT_TopologyDescription_GetMemorySpaceKindIds,
}
