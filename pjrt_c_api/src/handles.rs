//! Objects that one side owns and the other sees only through pointers.

#![expect(non_camel_case_types, reason = "the types keep their C names")]

/// The devices of one platform.
pub struct PJRT_Client(());

/// One processor.
pub struct PJRT_Device(());

/// The facts about a device.
pub struct PJRT_DeviceDescription(());

/// The owner of a list of attributes.
pub struct PJRT_Device_Attributes(());

/// A set of devices.
pub struct PJRT_TopologyDescription(());

/// The outcome of work that may be unfinished.
pub struct PJRT_Event(());

/// Outside work on a device.
pub struct PJRT_AsyncTrackingEvent(());

/// An array on a device.
pub struct PJRT_Buffer(());

/// The ticket that ties an alias buffer to its contents.
pub struct PJRT_FulfillAliasBufferCallback(());

/// Fills buffers that are already handed out.
pub struct PJRT_AsyncHostToDeviceTransferManager(());

/// Data on its way into a running program.
pub struct PJRT_CopyToDeviceStream(());

/// A compiled program.
pub struct PJRT_Executable(());

/// A compiled program on devices.
pub struct PJRT_LoadedExecutable(());

/// The user data of one run.
pub struct PJRT_ExecuteContext(());

/// The arrangement of several groups of accelerators.
pub struct PJRT_MultiSlice_Config(());

/// The owner of a serialized executable.
pub struct PJRT_SerializedExecutable(());

/// The owner of a serialized topology.
pub struct PJRT_SerializedTopology(());

/// The owner of serialized compile options.
pub struct PJRT_SerializedCompileOptions(());

/// The owner of a serialized device assignment.
pub struct PJRT_DeviceAssignmentSerialized(());

/// A layout.
pub struct PJRT_Layouts_MemoryLayout(());

/// The owner of the text of a layout.
pub struct PJRT_Layouts_SerializedLayout(());

/// A failure, made by the host.
pub struct XLA_FFI_Error(());

/// The outcome of a handler that finishes after it returns.
pub struct XLA_FFI_Future(());

/// What the host knows about one call.
pub struct XLA_FFI_InvokeContext(());

/// XLA's C++ interface, which only XLA offers.
pub struct XLA_FFI_InternalApi(());
