//! The Layouts extension.

use pjrt_c_api::*;
use pjrt_cpu::Port;

use crate::boundary::Shared;
use crate::layout::Layout;
use crate::shape::read_shape;
use crate::string::{Terminated, give_bytes};

handle!(PJRT_Layouts_SerializedLayout, Terminated);

/// A list of layouts that an executable lends.
pub type Layouts = Shared<Vec<*mut PJRT_Layouts_MemoryLayout>>;

fn layouts_of(ports: &[Port]) -> Layouts {
    Shared(ports.iter().map(|port| Layout::of(port).handle(port.shape.rank())).collect())
}

function!(PJRT_Layouts_MemoryLayout_Destroy_Args, |_| Ok(()));

function!(PJRT_Layouts_MemoryLayout_Serialize_Args, |args| {
    // SAFETY: the contract.
    let axes: Vec<String> = unsafe { Layout::behind(args.layout) }?.iter().map(i64::to_string).collect();
    (args.serialized_bytes, args.serialized_bytes_size, args.serialized_layout, args.serialized_layout_deleter) =
        give_bytes(format!("{{{}}}", axes.join(",")).into_bytes());
    Ok(())
});

method!(PJRT_Layouts_PJRT_Client_GetDefaultLayout_Args.client, |_, args| {
    // SAFETY: the contract.
    args.layout = Layout::default().handle(unsafe { read_shape(args.r#type, args.dims, args.num_dims) }?.rank());
    Ok(())
});

method!(PJRT_Layouts_PJRT_Topology_GetDefaultLayout_Args.topology_description, |_, args| {
    // SAFETY: the contract.
    args.layout = Layout::default().handle(unsafe { read_shape(args.r#type, args.dims, args.num_dims) }?.rank());
    Ok(())
});

getter!(PJRT_Layouts_PJRT_Buffer_MemoryLayout_Args.buffer, |buffer, args| {
    args.layout = buffer.layout.handle(buffer.shape.rank())
});

getter!(PJRT_Layouts_PJRT_Executable_GetOutputLayouts_Args.executable, |compiled, args| {
    let Shared(layouts) = compiled.results.layout_handles.get_or_init(|| layouts_of(compiled.executable.results()));
    (args.num_outputs, args.layouts) = (layouts.len(), layouts.as_ptr().cast_mut())
});

getter!(PJRT_Layouts_PJRT_Executable_GetParameterLayouts_Args.executable, |compiled, args| {
    let Shared(layouts) =
        compiled.parameters.layout_handles.get_or_init(|| layouts_of(compiled.executable.parameters()));
    (args.num_parameters, args.layouts) = (layouts.len(), layouts.as_ptr().cast_mut())
});
